// The GPU back end for hits. A batch is processed in chunks, so that the GPU's memory does not
// limit its size.

#include <algorithm>
#include <utility>

#include "calo/clustering/cuda/hit_kernels.hpp"
#include "calo/clustering/cuda/transfers.hpp"
#include "calo/clustering/hit_request.hpp"
#include "calo/hits/hit_links.hpp"
#include "core/threads.hpp"
#include "femtobarn/core/interrupt.hpp"

namespace femtobarn::calo {
namespace {

/// Returns the end of the chunk that starts at `first_event`.
std::size_t find_hit_chunk_end(const HitRequest& request, std::size_t first_event) {
  constexpr std::size_t max_event_count = 1 << 15;
  constexpr i64 max_hit_count = 1 << 21;  // so that 32 bits can index the links
  const std::size_t max_end = std::min(request.event_count, first_event + max_event_count);
  std::size_t end = std::min(first_event + 1, max_end);
  while (end < max_end &&
         request.offsets[end + 1] - request.offsets[first_event] <= max_hit_count) {
    ++end;
  }
  return end;
}

/// Returns a copy of `source`, a result in host memory, on `gpu`.
Clusters upload_result(Clusters source, int gpu, Stream stream) {
  const auto upload = [&]<class T>(Array<T>& array) { array = Array<T>(array, gpu, stream); };
  // JAX requires aligned columns.
  const std::size_t stride = count_chunks(source.size(), 64) * 64;
  const std::size_t column_count = source.stride == 0 ? 0 : source.values.size() / source.stride;
  Array<float> values(stride * column_count, gpu);
  std::size_t column = 0;
  for (const Moment moment : source.moments) {
    if (source.size() == 0) break;
    const View<const float> rows = source[moment];
    copy_bytes(values.data() + column * stride, gpu, rows.data(), host, rows.size() * sizeof(float),
               stream);
    column += is_per_layer(moment) ? source.n_layers : 1;
  }
  source.values = std::move(values);
  source.stride = stride;
  upload(source.event_offsets);
  upload(source.cell_offsets);
  upload(source.cells);
  upload(source.weights);
  upload(source.status);
  upload(source.non_finite_cells);
  upload(source.late_cells);
  return source;
}

class GpuHitCall {
 public:
  explicit GpuHitCall(const HitRequest& request)
      : request_(request),
        gpu_(request.device.gpu()),
        stream_(cuda::to_cuda_stream(request.stream)),
        workspace_(gpu_) {
    workspace_.set_expected_size(0.25, 1);
  }

  Clusters run() {
    const bool is_resident = !request_.hits.energy.on_host();
    GpuChunk& chunk = workspace_.resident_chunk;
    if (is_resident && find_hit_chunk_end(request_, 0) == request_.event_count) {
      process_chunk(0, request_.event_count, chunk);
      return std::move(chunk.result);
    }
    ResultBuilder builder(request_);
    for (std::size_t first = 0; first < request_.event_count;) {
      InterruptScope::poll();
      const std::size_t end = find_hit_chunk_end(request_, first);
      process_chunk(first, end, chunk);
      download_chunk(chunk, workspace_.download_buffer, request_.stream, builder);
      first = end;
    }
    Clusters result = std::move(builder).finish();
    return is_resident ? upload_result(std::move(result), gpu_, request_.stream)
                       : std::move(result);
  }

 private:
  void process_chunk(std::size_t first_event, std::size_t end_event, GpuChunk& chunk) {
    chunk.job = first_event == end_event ? request_.job : link_hits(first_event, end_event);
    chunk.event_count = end_event - first_event;
    chunk.result.device = request_.device;
    chunk.result.moments = request_.moments;
    chunk.result.n_layers = request_.job.tables.layer_count;
    workspace_.start_chunk(chunk, stream_);
    workspace_.finish_chunk(chunk, stream_);
    // The kernel that resets the cell states still reads the chunk's offsets.
    cuda::check_status(cudaStreamSynchronize(stream_), "clustering hits");
  }

  /// Returns the job that clusters the events [first_event, end_event).
  Job link_hits(std::size_t first_event, std::size_t end_event) {
    const std::size_t first_hit = request_.offsets[first_event];
    const std::size_t end_hit = request_.offsets[end_event];
    const HitJobSize size{static_cast<u32>(end_event - first_event),
                          static_cast<u32>(end_hit - first_hit)};
    HitJob job{request_.inputs, {}};
    uploader_.begin_chunk(gpu_, request_.stream);
    job.inputs.offsets = uploader_.upload_offsets(request_.offsets, first_event, end_event);
    for_each_hit_column(
        request_.hits, job.inputs, [&](const char*, auto column, auto& pointer, std::size_t width) {
          pointer = column.on_host() ? uploader_.upload(column, width * first_hit, width * end_hit)
                                     : column.data() + width * first_hit;
        });
    memory_.reset(job.scratch.assign_buffers(nullptr, size.hit_count, size.event_count), gpu_);
    job.scratch.assign_buffers(memory_.data(), size.hit_count, size.event_count);
    cuda::check_status(
        cudaMemsetAsync(job.scratch.counters, 0, size.event_count * sizeof(HitCounters), stream_),
        "clearing memory");
    launch_hit_counting(job, size, stream_);

    std::vector<u32> words;  // the status of each event, and the link cursor
    std::size_t link_count = 0;
    for (const HitCounters& counters :
         to_vector(View(job.scratch.counters, size.event_count, gpu_), request_.stream)) {
      const bool has_too_many = counters.link_count > get_max_link_count(counters.active_count);
      words.push_back(counters.status | (has_too_many ? status::too_many_neighbours : 0));
      link_count += words.back() == 0 ? counters.link_count : 0;
    }
    words.push_back(0);
    words_.reset(words.size(), gpu_);
    copy_bytes(words_.data(), gpu_, words.data(), host, words.size() * sizeof(u32),
               request_.stream);
    if (link_count >= links_.size()) links_.reset(link_count + link_count / 8 + 1, gpu_);
    launch_hit_linking(job, size, words_.data(), words_.data() + size.event_count, links_.data(),
                       stream_);
    return job.make_clustering_job(request_.job, size.hit_count, links_.data(), words_.data());
  }

  const HitRequest& request_;
  int gpu_;
  cudaStream_t stream_;
  GpuWorkspace workspace_;
  cuda::ChunkUploader uploader_;
  Array<std::byte> memory_;
  Array<u32> words_, links_;
};

}  // namespace

Clusters cluster_hits_on_gpu(const HitRequest& request) {
  const cuda::DeviceScope scope(request.device.gpu());
  return GpuHitCall(request).run();
}

}  // namespace femtobarn::calo
