#include "calo/clustering/cuda/transfers.hpp"

#include <algorithm>
#include <mutex>
#include <span>

#include "core/loops.hpp"

namespace femtobarn::calo {
namespace {

/// The tables of a geometry on one GPU.
struct GpuTables : PooledWorkspace {
  ArrayCopies copies;
  GeometryTables tables{};
  Locator locator{};
};

}  // namespace

void bind_gpu_tables(const Detector& detector, int gpu, Job& job) {
  const std::scoped_lock lock(detector.gpu_mutex);
  std::unique_ptr<PooledWorkspace>& cache_entry = detector.gpu_tables[gpu];
  // An entry without cells is the remainder of a failed upload, and is discarded.
  if (!cache_entry || static_cast<GpuTables&>(*cache_entry).tables.cell_count == 0) {
    cache_entry = std::make_unique<GpuTables>();
  }
  auto& cached = static_cast<GpuTables&>(*cache_entry);
  const auto upload_table = [&]<class T>(const T*& pointer, std::size_t size) {
    pointer = cached.copies.ensure_on(gpu, View(pointer, size)).data();
  };
  if (cached.tables.cell_count == 0) {
    GeometryTables tables = job.tables;
    upload_table(tables.nodes, detector.link_table.nodes.size());
    upload_table(tables.links, detector.link_table.links.size());
    upload_table(tables.kinds, detector.link_table.kinds.size());
    upload_table(tables.properties, tables.cell_count);
    upload_table(tables.noise, tables.cell_count);
    upload_table(tables.crosstalk_ranges, tables.layer_count);
    upload_table(tables.two_gaussian_noise, detector.two_gaussian_noise.size());
    upload_table(tables.min_noise, detector.min_noise.size());
    upload_table(tables.id_slots, detector.id_slots.size());
    cached.tables = tables;
    detector.is_uploaded = true;
  }
  if (job.locator.grids != nullptr && cached.locator.grids == nullptr) {
    const LocatorData& host_locator = detector.get_locator();
    Locator locator = job.locator;
    upload_table(locator.grids, host_locator.grids.size());
    upload_table(locator.bin_offsets, host_locator.bin_offsets.size());
    upload_table(locator.bin_cells, host_locator.bin_cells.size());
    upload_table(locator.boxes, host_locator.boxes.size());
    upload_table(locator.front_layers, host_locator.front_layers.size());
    upload_table(locator.front_faces, host_locator.front_faces.size());
    cached.locator = locator;
  }
  job.tables = cached.tables;
  job.locator = cached.locator;
}

void upload_chunk(const Request& request, std::size_t first_event, std::size_t end_event,
                  cuda::ChunkUploader& uploader, Stream stream, GpuChunk& chunk) {
  uploader.begin_chunk(request.device.gpu(), stream);
  chunk.job = request.job;
  chunk.event_count = end_event - first_event;
  InputColumns& inputs = chunk.job.inputs;
  const std::size_t first_entry = request.get_first_entry(first_event);
  const std::size_t end_entry = request.get_first_entry(end_event);
  inputs.entry_count = static_cast<i64>(end_entry - first_entry);
  inputs.offsets = uploader.upload_offsets(request.events.offsets, first_event, end_event);
  for_each_event_column(request.events, inputs, [&](const char*, auto column, auto& pointer) {
    pointer = uploader.upload(column, first_entry, end_entry);
  });
  if (chunk.job.first_stage == FirstStage::grow) return;

  const ClusterLists& clusters = request.input_clusters;
  const std::size_t first_cluster = clusters.event_offsets[first_event];
  const std::size_t end_cluster = clusters.event_offsets[end_event];
  const std::size_t first_cell = clusters.cell_offsets[first_cluster];
  const std::size_t end_cell = clusters.cell_offsets[end_cluster];
  chunk.job.input_clusters = {
      uploader.upload_offsets(clusters.event_offsets, first_event, end_event),
      uploader.upload_offsets(clusters.cell_offsets, first_cluster, end_cluster),
      uploader.upload(clusters.cells, first_cell, end_cell),
      uploader.upload(clusters.weights, first_cell, end_cell)};
  chunk.capacity = {chunk.event_count, end_cluster - first_cluster, end_cell - first_cell};
}

void download_chunk(const GpuChunk& chunk, Array<float>& buffer, Stream stream,
                    ResultBuilder& builder) {
  const Clusters& source = chunk.result;
  const int gpu = source.status.gpu();
  const ResultSize size{chunk.event_count, source.size(), source.cells.size()};
  const ResultSize offset = builder.extend(size);
  Clusters& target = builder.result();
  const auto download = [&]<class T>(T* host_data, const T* gpu_data, std::size_t count) {
    copy_bytes(host_data, host, gpu_data, gpu, count * sizeof(T), stream);
  };
  cuda::download_offsets(target.event_offsets.data() + offset.events, source.event_offsets.data(),
                         size.events, static_cast<i64>(offset.clusters), gpu, stream);
  download(target.status.data() + offset.events, source.status.data(), size.events);
  download(target.non_finite_cells.data() + offset.events, source.non_finite_cells.data(),
           size.events);
  download(target.late_cells.data() + offset.events, source.late_cells.data(), size.events);
  for (std::size_t stage = 0; stage < target.seconds.size(); ++stage) {
    target.seconds[stage] += source.seconds[stage];
  }
  if (size.clusters == 0) return;
  cuda::download_offsets(target.cell_offsets.data() + offset.clusters, source.cell_offsets.data(),
                         size.clusters, static_cast<i64>(offset.cells), gpu, stream);
  download(target.cells.data() + offset.cells, source.cells.data(), size.cells);
  download(target.weights.data() + offset.cells, source.weights.data(), size.cells);

  // One copy of all columns is faster than one for each, unless most of their capacity is unused.
  if (source.values.size() >= (1 << 20) && source.stride > 2 * size.clusters) {
    builder.copy_moments(source.values.data(), source.stride, size.clusters, offset.clusters,
                         download);
    return;
  }
  buffer.reset(source.values.size());
  download(buffer.data(), source.values.data(), buffer.size());
  // The target columns are on different pages, so their page faults can be taken in parallel.
  std::vector<std::pair<std::span<const float>, float*>> columns;
  builder.copy_moments(buffer.data(), source.stride, size.clusters, offset.clusters,
                       [&](float* target_column, const float* source_column, std::size_t count) {
                         columns.emplace_back(std::span(source_column, count), target_column);
                       });
  parallel_loop(columns.size(), count_chunks(1 << 15, size.clusters),
                [&](std::size_t i) { std::ranges::copy(columns[i].first, columns[i].second); });
}

}  // namespace femtobarn::calo
