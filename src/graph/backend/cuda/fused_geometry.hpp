#pragma once

// The tuning constants and the block geometry of a fused kernel. NVRTC compiles this file too, so
// it includes no standard header.

namespace femtobarn::graph::cuda {

/// A warp computes a square tile of a matrix product with this many rows and columns at a time.
constexpr int product_tile_size = 16;
constexpr int product_tile_elements = product_tile_size * product_tile_size;

/// How a block of a fused kernel holds the factors of one batch of rows.
struct FusedGeometry {
  int block_size;           ///< in threads
  int batch_rows;           ///< thread k < `batch_rows` evaluates row k of a batch
  bool uses_shared_memory;  ///< otherwise the factors are in the GPU's main memory

  /// Returns the distance between two factors, in doubles. The padding puts the 16-byte loads of
  /// neighbouring factors in different memory banks.
  [[nodiscard]] constexpr int get_pitch() const { return batch_rows + 8; }
};

/// Returns the shared memory that a block can have at the compute `capability`, in bytes.
constexpr int get_max_shared_bytes(int capability) {
  if (capability < 80) return 64 * 1024;
  if (capability == 80 || capability == 87) return 163 * 1024;
  return capability >= 90 && capability < 120 ? 227 * 1024 : 99 * 1024;
}

/// The time of the rows' evaluation is set by latency, so a multiprocessor gets as many rows as its
/// shared memory holds, up to the limit of its registers.
constexpr FusedGeometry select_fused_geometry(int factor_count, int capability) {
  const auto count_resident_blocks = [&](FusedGeometry geometry) {
    const int factor_bytes = geometry.get_pitch() * static_cast<int>(sizeof(double));
    return get_max_shared_bytes(capability) / (factor_count * factor_bytes + 1024);
  };
  if (count_resident_blocks({128, 128, true}) >= 2) return {128, 128, true};
  for (int batch_rows = 256; batch_rows >= 64; batch_rows -= 32) {
    if (count_resident_blocks({256, batch_rows, true}) >= 1) return {256, batch_rows, true};
  }
  return {128, 128, false};
}

}  // namespace femtobarn::graph::cuda
