// The GPU back end, for batches in GPU memory and in host memory.

#include <algorithm>
#include <utility>

#include "calo/clustering/cuda/transfers.hpp"
#include "core/pipeline.hpp"

namespace femtobarn::calo {
namespace {

class GpuCall : public PendingCall {
 protected:
  explicit GpuCall(Request request)
      : request_(std::move(request)),
        gpu_(request_.device.gpu()),
        stream_(cuda::to_cuda_stream(request_.stream)) {
    const cuda::DeviceScope scope(gpu_);
    const Detector& detector = request_.geometry.detector();
    bind_gpu_tables(detector, gpu_, request_.job);
    workspace_ = detector.workspaces.acquire<GpuWorkspace>(gpu_, gpu_);
  }

  void release_workspace() {
    request_.geometry.detector().workspaces.release(gpu_, std::move(workspace_));
  }

  Request request_;
  int gpu_;
  cudaStream_t stream_;
  ArrayCopies copies_;
  std::unique_ptr<GpuWorkspace> workspace_;
};

/// A batch in GPU memory is a single chunk, whose result stays on the GPU.
class ResidentCall : public GpuCall {
 public:
  explicit ResidentCall(Request request) : GpuCall(std::move(request)) {
    const cuda::DeviceScope scope(gpu_);
    GpuChunk& chunk = workspace_->resident_chunk;
    chunk.job = request_.job;
    chunk.event_count = request_.event_count;
    chunk.result = request_.make_empty_result();
    if (chunk.job.first_stage != FirstStage::grow) {
      const ClusterLists clusters =
          copies_.ensure_on(gpu_, request_.input_clusters, request_.stream);
      chunk.job.input_clusters = to_input_clusters(clusters);
      chunk.capacity = {chunk.event_count, clusters.cell_offsets.size() - 1, clusters.cells.size()};
    }
    workspace_->start_chunk(chunk, stream_);
  }

  Clusters finish() override {
    const cuda::DeviceScope scope(gpu_);
    workspace_->finish_chunk(workspace_->resident_chunk, stream_);
    Clusters result = std::move(workspace_->resident_chunk.result);
    release_workspace();
    return result;
  }
};

/// A batch in host memory is streamed in chunks, so the GPU's memory does not limit its size. While
/// the GPU processes one chunk, the host downloads the previous chunk and uploads the next.
class StreamedCall : public GpuCall {
 public:
  explicit StreamedCall(Request request) : GpuCall(std::move(request)) {}

  Clusters finish() override {
    const cuda::DeviceScope scope(gpu_);
    request_.input_clusters = copies_.ensure_on(host, request_.input_clusters, request_.stream);
    GpuWorkspace& workspace = *workspace_;
    ResultBuilder builder(request_);
    std::vector<std::size_t> boundaries{0};
    while (boundaries.back() < request_.event_count) {
      boundaries.push_back(find_chunk_end(boundaries.back()));
    }
    const auto start_chunk = [&](std::size_t index, int slot) {
      GpuChunk& chunk = workspace.streamed_chunks[slot];
      upload_chunk(request_, boundaries[index], boundaries[index + 1], workspace.uploaders[slot],
                   workspace.copy_stream, chunk);
      workspace.start_chunk(chunk, stream_);
    };
    const auto finish_chunk = [&](std::size_t, int slot) {
      GpuChunk& chunk = workspace.streamed_chunks[slot];
      workspace.finish_chunk(chunk, stream_);
      download_chunk(chunk, workspace.download_buffer, workspace.copy_stream, builder);
    };
    run_pipeline(boundaries.size() - 1, 1, start_chunk, finish_chunk);
    release_workspace();
    return std::move(builder).finish();
  }

 private:
  /// A chunk is the smallest number of whole waves whose entries amortise the copies' latency.
  [[nodiscard]] std::size_t find_chunk_end(std::size_t first_event) const {
    const std::size_t min_entry_count = std::size_t{request_.events.offsets.empty() ? 12U : 2U}
                                        << 20;
    constexpr std::size_t max_wave_count = 256;
    const std::size_t wave_size = workspace_->get_wave_size(request_.job);
    const std::size_t max_end =
        std::min(request_.event_count, first_event + max_wave_count * wave_size);
    std::size_t end = first_event;
    do {
      end = std::min(end + wave_size, request_.event_count);
    } while (end < max_end &&
             request_.get_first_entry(end) - request_.get_first_entry(first_event) <
                 min_entry_count);
    return end;
  }
};

}  // namespace

std::unique_ptr<PendingCall> start_on_gpu(Request request) {
  if (request.events.energy.on_host()) return std::make_unique<StreamedCall>(std::move(request));
  return std::make_unique<ResidentCall>(std::move(request));
}

}  // namespace femtobarn::calo
