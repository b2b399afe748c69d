#include "core/cuda/pipeline.hpp"

#include <iterator>

namespace femtobarn::cuda {
namespace {

void enqueue_slot_copy(const Buffer& target, const Buffer& source, std::size_t first,
                       std::size_t end, cudaStream_t stream) {
  const auto kind = target.gpu() == host ? cudaMemcpyDeviceToHost : cudaMemcpyHostToDevice;
  check_status(
      cudaMemcpyAsync(static_cast<char*>(target.data()) + first,
                      static_cast<const char*>(source.data()) + first, end - first, kind, stream),
      "copying a chunk");
}

}  // namespace

PipelineSlot::PipelineSlot(std::size_t bytes, int gpu)
    : pinned(Buffer::pinned(bytes)), device(bytes, gpu) {
  // Downloads include the padding between a chunk's columns, which no kernel initialises.
  check_status(cudaMemsetAsync(device.data(), 0, bytes, stream), "clearing memory");
}

void PipelineSlot::enqueue_upload(std::size_t first, std::size_t end) const {
  enqueue_slot_copy(device, pinned, first, end, stream);
}

void PipelineSlot::enqueue_download(std::size_t first, std::size_t end) const {
  enqueue_slot_copy(pinned, device, first, end, stream);
}

void PinnedPipeline::run(std::size_t chunk_count, int worker_count, const PipelineStage& start,
                         const PipelineStage& finish) {
  const DeviceScope scope(gpu_);
  while (std::ssize(slots_) < std::ptrdiff_t{slots_per_worker} * worker_count) {
    slots_.emplace_back(slot_bytes_, gpu_);
  }
  try {
    run_pipeline(
        chunk_count, worker_count,
        [&](std::size_t chunk, int slot) {
          const DeviceScope worker_scope(gpu_);
          start(chunk, slot);
        },
        [&](std::size_t chunk, int slot) {
          const DeviceScope worker_scope(gpu_);
          slots_[slot].stream.wait();
          finish(chunk, slot);
        });
  } catch (...) {
    for (const PipelineSlot& slot : slots_) cudaStreamSynchronize(slot.stream);
    throw;
  }
}

const std::int64_t* ChunkUploader::upload_offsets(View<const std::int64_t> offsets,
                                                  std::size_t first, std::size_t last) {
  if (offsets.empty()) return nullptr;
  std::vector<std::int64_t> rebased(offsets.data() + first, offsets.data() + last + 1);
  for (std::int64_t& offset : rebased) offset -= offsets[first];
  return upload<std::int64_t>(rebased, 0, rebased.size());
}

const void* ChunkUploader::upload_bytes(const void* source, std::size_t bytes) {
  if (used_buffer_count_ == buffers_.size()) buffers_.emplace_back();
  Array<std::byte>& buffer = buffers_[used_buffer_count_++];
  // Reallocation stalls the GPU, so a buffer grows by an eighth more than is needed.
  if (bytes >= buffer.size() || buffer.gpu() != gpu_) buffer.reset(bytes + bytes / 8 + 1, gpu_);
  copy_bytes(buffer.data(), gpu_, source, host, bytes, stream_);
  return buffer.data();
}

void download_offsets(std::int64_t* target, const std::int64_t* source, std::size_t count,
                      std::int64_t shift, int gpu, Stream stream) {
  copy_bytes(target, host, source, gpu, count * sizeof(std::int64_t), stream);
  for (std::size_t i = 0; i < count; ++i) target[i] += shift;
}

}  // namespace femtobarn::cuda
