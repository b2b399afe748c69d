#pragma once

#include "tracks/fit/general/environment.hpp"
#include "tracks/model/batch.hpp"

namespace femtobarn::tracks::gpu {

inline constexpr int threads_per_block = 128;

/// The defects of a call that only a kernel can see. It sets a flag to 1.
struct ErrorFlags {
  int has_invalid_offsets;
  int has_missing_material;  ///< see needs_explicit_material
};

/// The arguments of a launch besides the batch.
struct LaunchResources {
  int multiprocessor_count;
  ErrorFlags* error_flags;

  /// For needs_general_tape: get_block_tape_bytes() for each of `tape_block_count` blocks.
  double* tape;
  int tape_block_count;
};

std::size_t get_block_tape_bytes();

/// Queues the helix fit of a batch with at least one track on the current GPU. A track with a large
/// energy loss gets deferred_status.
template <class Real>
void launch_helix_fit(const Batch<Real>& batch, const LaunchResources& resources, Stream stream);

/// Queues the general fit of all tracks if the settings need it, and otherwise of those that the
/// helix fit defers.
template <class Real>
void launch_general_fit(const Batch<Real>& batch, const Environment& environment,
                        const LaunchResources& resources, Stream stream);

}  // namespace femtobarn::tracks::gpu
