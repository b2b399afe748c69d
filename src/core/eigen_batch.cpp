#include "core/eigen_batch.hpp"

#include <algorithm>

#include "core/device_cost.hpp"
#include "core/dispatch.hpp"
#include "core/error_message.hpp"
#include "core/gpu.hpp"
#include "core/threads.hpp"
#include "femtobarn/core/symmetric_eigen.hpp"

namespace femtobarn {

EigenSystems symmetric_eigen(View<const double> matrices, Device device, Stream stream) {
  if (matrices.size() % 6 != 0) {
    throw_error("matrices has ", matrices.size(), " entries; give six for each matrix");
  }
  const std::size_t size = matrices.size() / 6;
  // Copying matrices to a GPU takes longer than diagonalising them on the CPU.
  device = device_cost::choose_device(device, matrices.gpu(), {.cpu_seconds = 0, .gpu_seconds = 1});
  const int gpu = device.gpu();
  Array<double> matrices_copy;
  if (matrices.gpu() != gpu) matrices_copy = Array<double>(matrices, gpu, stream);
  EigenSystems result{Array<double>(3 * size, gpu), Array<double>(9 * size, gpu)};
  const EigenBatch batch{matrices_copy.empty() ? matrices.data() : matrices_copy.data(),
                         result.values.data(), result.vectors.data(), size};
  if (gpu == host) {
    constexpr std::size_t chunk_size = 8192;
    parallel_for(count_chunks(size, chunk_size), [&](std::size_t task, int) {
      dispatch_instruction_set(device.instruction_set(), [&]<InstructionSet I>() {
        diagonalize_on_cpu<I>(batch, task * chunk_size, std::min(size, (task + 1) * chunk_size));
      });
    });
  } else if constexpr (cuda::is_built) {
    diagonalize_on_gpu(batch, gpu, stream);
  }
  if (matrices.gpu() == gpu) return result;
  return {Array<double>(result.values, matrices.gpu(), stream),
          Array<double>(result.vectors, matrices.gpu(), stream)};
}

}  // namespace femtobarn
