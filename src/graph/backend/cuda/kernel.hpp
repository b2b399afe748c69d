#pragma once

#include <cuda.h>

#include <string>

#include "core/cuda/runtime.hpp"

namespace femtobarn::graph::cuda {

/// A generated kernel on the current GPU. Each source is loaded once for each GPU, and stays loaded
/// until the process ends.
class Kernel {
 public:
  /// Each block gets `shared_bytes` of dynamic shared memory, which must be equal for equal
  /// sources.
  Kernel(const std::string& source, int gpu, int shared_bytes = 0);

  /// Returns the number of blocks of `block_size` threads that the GPU runs concurrently.
  [[nodiscard]] unsigned count_resident_blocks(int block_size) const;

  /// `argument` points to the kernel's single parameter. Each block gets `extra_shared_bytes`
  /// besides those of the constructor, if they are at most 48 kB together.
  void launch(unsigned block_count, int block_size, void* argument, cudaStream_t stream,
              int extra_shared_bytes = 0) const;

 private:
  CUfunction function_ = nullptr;
  int multiprocessor_count_ = 0;
  int shared_bytes_;
};

}  // namespace femtobarn::graph::cuda
