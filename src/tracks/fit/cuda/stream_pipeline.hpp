#pragma once

// Fits of batches on a GPU, declared without CUDA's headers.

#include <functional>
#include <memory>

#include "tracks/fit/cuda/kernel.hpp"
#include "tracks/model/batch.hpp"

namespace femtobarn::tracks::gpu {

/// The buffers and streams that fits on one GPU reuse.
struct Scratch;

/// Returns `*scratch`, after replacing it if it is null or belongs to another GPU than `gpu`.
Scratch& ensure_scratch(int gpu, std::shared_ptr<Scratch>& scratch);

/// Calls `body` with scratch memory of `gpu` from the process's pool.
void run_with_pooled_scratch(int gpu, const std::function<void(Scratch&)>& body);

/// Returns the GPU and pinned memory of `scratch`.
std::size_t count_bytes(const Scratch& scratch);

/// Queues a copy within the GPU's memory, which a following enqueue_batch on `stream` covers.
void enqueue_copy(void* target, const void* source, std::size_t bytes, const Scratch& scratch,
                  Stream stream);

/// Queues the fit of a batch in GPU memory.
template <class Real>
void enqueue_batch(const Batch<Real>& batch, const FitModel& model, Scratch& scratch,
                   Stream stream);

/// Waits for the queued batches. Returns and clears the errors of all batches so far.
ErrorFlags wait_for_batches(Scratch& scratch);

/// Fits a batch of any size in host memory. Its offsets must be valid; wait_for_batches reports
/// any other error.
template <class Real>
void stream_batch(const Batch<Real>& batch, const FitModel& model, Scratch& scratch);

}  // namespace femtobarn::tracks::gpu
