#include <algorithm>

#include "core/eigen_batch.hpp"

namespace femtobarn {

template <InstructionSet>
void diagonalize_on_cpu(const EigenBatch& batch, std::size_t begin, std::size_t end) {
  using simd::Pack;
  for (std::size_t first = begin; first < end; first += simd::lanes) {
    const std::size_t count = std::min(simd::lanes, end - first);
    const auto make_row_writer = [&](double* rows, std::size_t width) {
      return [=](int k, const Pack& x) {
        for (std::size_t lane = 0; lane < count; ++lane) rows[(first + lane) * width + k] = x[lane];
      };
    };
    const auto load = [&](int k) {
      return Pack([&](std::size_t lane) {
        return batch.matrices[(first + std::min(lane, count - 1)) * 6 + k];
      });
    };
    diagonalize_matrix<Pack>(load, make_row_writer(batch.values, 3),
                             make_row_writer(batch.vectors, 9));
  }
}

template void diagonalize_on_cpu<simd::instruction_set>(const EigenBatch&, std::size_t,
                                                        std::size_t);

}  // namespace femtobarn
