#pragma once

#include "core/cuda/warp.cuh"

namespace femtobarn::graph::cuda {

/// Returns the sum of `value` over all lanes of a warp, in a fixed order.
__device__ __forceinline__ double sum_over_warp(double value) {
#pragma unroll
  for (unsigned offset = femtobarn::cuda::warp_size / 2; offset > 0; offset /= 2)
    value += __shfl_xor_sync(femtobarn::cuda::full_warp_mask, value, offset);
  return value;
}

}  // namespace femtobarn::graph::cuda
