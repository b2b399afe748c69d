#pragma once

// Buffers that pass a batch in host memory through a GPU in chunks, on the schedule of
// core/pipeline.hpp. The GPU's memory then does not limit the size of a batch.

#include <cstddef>
#include <cstdint>
#include <deque>
#include <vector>

#include "core/cuda/runtime.hpp"
#include "core/pipeline.hpp"
#include "femtobarn/core/array.hpp"

namespace femtobarn::cuda {

/// A pinned buffer, a GPU buffer of equal size, and the stream that copies between them.
struct PipelineSlot {
  /// `gpu` must be the current GPU.
  PipelineSlot(std::size_t bytes, int gpu);

  /// Queues the copy of the bytes [first, end) from `pinned` to `device`.
  void enqueue_upload(std::size_t first, std::size_t end) const;

  /// Queues the copy of the bytes [first, end) from `device` to `pinned`.
  void enqueue_download(std::size_t first, std::size_t end) const;

  Buffer pinned, device;
  OwnedStream stream;
};

/// A pipeline for chunks whose input and output fit into slots of a fixed size. Several threads
/// fill and drain the slots, which are kept between calls because pinning memory is slow.
class PinnedPipeline {
 public:
  PinnedPipeline(std::size_t slot_bytes, int gpu) : slot_bytes_(slot_bytes), gpu_(gpu) {}

  /// Calls run_pipeline with the GPU current in both stages. `finish` is called after the work on
  /// its slot's stream has completed. No work is in flight on return, even after an exception.
  void run(std::size_t chunk_count, int worker_count, const PipelineStage& start,
           const PipelineStage& finish);

  [[nodiscard]] const PipelineSlot& get_slot(int slot) const { return slots_[slot]; }

  /// The pinned and GPU memory of all slots.
  [[nodiscard]] std::size_t bytes() const { return 2 * slot_bytes_ * slots_.size(); }

 private:
  std::size_t slot_bytes_;
  int gpu_;
  std::deque<PipelineSlot> slots_;
};

/// The input of one pipeline slot, for chunks of any size. Each column has a GPU buffer that grows
/// as needed. Uploads are synchronous, and large ones are staged through pinned memory.
class ChunkUploader {
 public:
  /// Makes all buffers available again. The GPU must have finished with the previous chunk.
  void begin_chunk(int gpu, Stream stream) {
    gpu_ = gpu;
    stream_ = stream;
    used_buffer_count_ = 0;
  }

  /// Returns a GPU copy of the elements [first, end) of `column`, or null if `column` is empty.
  template <class T>
  const T* upload(View<const T> column, std::size_t first, std::size_t end) {
    if (column.empty()) return nullptr;
    return static_cast<const T*>(upload_bytes(column.data() + first, (end - first) * sizeof(T)));
  }

  /// Returns a GPU copy of offsets[first] to offsets[last], less offsets[first], or null if
  /// `offsets` is empty.
  const std::int64_t* upload_offsets(View<const std::int64_t> offsets, std::size_t first,
                                     std::size_t last);

 private:
  const void* upload_bytes(const void* source, std::size_t bytes);

  std::vector<Array<std::byte>> buffers_;
  std::size_t used_buffer_count_ = 0;
  int gpu_ = host;
  Stream stream_;
};

/// Copies `count` offsets of a chunk from `source` on `gpu` to `target` in host memory, and adds
/// `shift` to each.
void download_offsets(std::int64_t* target, const std::int64_t* source, std::size_t count,
                      std::int64_t shift, int gpu, Stream stream);

}  // namespace femtobarn::cuda
