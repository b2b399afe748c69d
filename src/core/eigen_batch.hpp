#pragma once

// The part of the batched eigen-solver that is common to the CPU and the GPU.

#include <cstddef>

#include "core/symmetric_eigen.hpp"
#include "femtobarn/core/device.hpp"

namespace femtobarn {

struct EigenBatch {
  const double* matrices;
  double* values;
  double* vectors;
  std::size_t size;
};

/// `load(k)` returns entry k of the packed matrix. `store_value(k, x)` and `store_vector(k, x)`
/// store entry k of the results.
template <class T, class Load, class StoreValue, class StoreVector>
FEMTOBARN_HOST_DEVICE void diagonalize_matrix(const Load& load, const StoreValue& store_value,
                                              const StoreVector& store_vector) {
  const Symmetric3<T> m{load(0), load(1), load(2), load(3), load(4), load(5)};
  // This sum is NaN if any entry is not finite, and otherwise 0.
  const T nan_if_invalid = 0 * m.xx + 0 * m.xy + 0 * m.yy + 0 * m.xz + 0 * m.yz + 0 * m.zz;
  const EigenSystem<T> system = symmetric_eigen(m);
  for (int i = 0; i < 3; ++i) {
    store_value(i, system.values[i] + nan_if_invalid);
    store_vector(3 * i, system.vectors[i].x + nan_if_invalid);
    store_vector(3 * i + 1, system.vectors[i].y + nan_if_invalid);
    store_vector(3 * i + 2, system.vectors[i].z + nan_if_invalid);
  }
}

template <InstructionSet>
void diagonalize_on_cpu(const EigenBatch& batch, std::size_t begin, std::size_t end);

void diagonalize_on_gpu(const EigenBatch& batch, int gpu, Stream stream);

}  // namespace femtobarn
