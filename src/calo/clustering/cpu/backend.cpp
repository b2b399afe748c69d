// The CPU back end. Each thread processes whole events, and the results of each wave of events are
// appended to the batch's.

#include <algorithm>
#include <span>
#include <utility>

#include "calo/clustering/cpu/hit_linker.hpp"
#include "calo/clustering/cpu/thread_group.hpp"
#include "calo/clustering/find_clusters.hpp"
#include "calo/clustering/result_builder.hpp"
#include "calo/moments/cell_reader.hpp"
#include "core/bump_allocator.hpp"
#include "core/loops.hpp"

namespace femtobarn::calo {
namespace {

/// The result of one event, until its position in the batch's result is known. All its pointers,
/// including those of `counters`, point into a worker's arena.
struct EventResult {
  EventCounters counters;
  const u32* cell_offsets;
  const float* values;
};

/// The scratch memory and the result arena of one thread.
class alignas(128) Worker {
 public:
  EventResult process_event(const Job& job, std::size_t event_index,
                            InstructionSet instruction_set) {
    if (cell_capacity_ < job.scratch_cell_count) {
      cell_capacity_ = job.scratch_cell_count;
      allocate_scratch(cell_capacity_, job.min_group_capacity);
    }
    const u32 cell_count = cell_capacity_;
    while (true) {
      if (job.inputs.offsets != nullptr) {
        scratch_.epoch =
            epochs_.advance(cell_count, [&] { std::fill_n(scratch_.entry_map, cell_count, 0); });
      }
      EventResult result{};
      EventCounters& counters = result.counters;
      const Event event(job, scratch_, counters, static_cast<i64>(event_index));
      CpuClusteringGroup threads(instruction_set, job.plan.timings);
      find_clusters(threads, event);
      if (counters.has_overflowed == 0) {
        store_result(event, instruction_set, result);
        reset_cell_states(threads, scratch_, counters);
        threads.record_stage_time(counters, Stage::moments);
        return result;
      }
      allocate_scratch(cell_count,
                       grow_group_capacity(scratch_.group_capacity, counters.group_count));
    }
  }

  EventResult process_hits(const HitRequest& request, std::size_t event_index,
                           InstructionSet instruction_set) {
    return process_event(hit_linker_.link_event(request, event_index), 0, instruction_set);
  }

  /// Invalidates every EventResult of this worker.
  void discard_results() { arena_.reset(); }

 private:
  void allocate_scratch(u32 cell_count, u32 group_capacity) {
    memory_ = Buffer();
    memory_ = Buffer(Scratch::count_bytes(cell_count, group_capacity), host);
    scratch_.assign_buffers(memory_.data(), cell_count, group_capacity);
    serial_loop(cell_count, [scratch = scratch_](std::size_t cell) {
      scratch.states[cell] = {};
      scratch.marks[cell] = 0;
      scratch.entry_map[cell] = 0;
    });
  }

  /// Computes the moments, and copies the clusters from the scratch memory to the arena.
  void store_result(const Event& event, InstructionSet instruction_set, EventResult& result) {
    EventCounters& counters = result.counters;
    auto* values =
        arena_.allocate<float>(std::size_t{counters.cluster_count} * event.job.plan.column_count);
    dispatch_instruction_set(instruction_set,
                             [&]<InstructionSet I>() { compute_event_moments<I>(event, values); });
    auto* cell_offsets = arena_.allocate<u32>(counters.cluster_count);
    auto* cells = arena_.allocate<u32>(counters.entry_count);
    auto* weights = arena_.allocate<float>(counters.entry_count);
    for (u32 rank = 0; rank < counters.cluster_count; ++rank) {
      const ClusterRange& range = scratch_.cluster_ranges[rank];
      const ClusterCells cluster(counters, scratch_.cluster_ranges, rank);
      cell_offsets[rank] = range.output_offset;
      std::copy_n(cluster.cells, range.count, cells + range.output_offset);
      for (u32 i = 0; i < range.count; ++i)
        weights[range.output_offset + i] = cluster.get_weight(i);
    }
    if (event.job.hit_indices != nullptr) {
      for (u32 i = 0; i < counters.entry_count; ++i)
        cells[i] = event.job.get_output_index(cells[i]);
    }
    counters.cells = cells;
    counters.weights = weights;
    result.cell_offsets = cell_offsets;
    result.values = values;
  }

  Buffer memory_;
  u32 cell_capacity_ = 0;
  Scratch scratch_{};
  EpochCounter epochs_;
  Arena arena_;
  HitLinker hit_linker_;
};

struct CpuWorkspace : PooledWorkspace {
  std::vector<Worker> workers;
  std::vector<EventResult> event_results;
};

/// Returns how many events form one task of a thread: one, unless the events are small.
std::size_t count_events_per_task(const Request& request) {
  // The unit of cost is the time for one entry of a dense event.
  constexpr std::size_t min_task_cost = 8192, event_cost = 256, sparse_entry_cost = 32;
  const std::size_t total_cost =
      request.events.energy.size() * (request.events.offsets.empty() ? 1 : sparse_entry_cost) +
      request.input_clusters.cells.size() * sparse_entry_cost;
  return count_chunks(min_task_cost,
                      total_cost / std::max<std::size_t>(request.event_count, 1) + event_cost);
}

/// Calls `body(i, worker)` for each i in [0, event_count), on all threads.
template <class Body>
void for_each_event(const Request& request, std::size_t event_count, const Body& body) {
  const std::size_t task_size = count_events_per_task(request);
  parallel_for(count_chunks(event_count, task_size), [&](std::size_t task, int worker) {
    const std::size_t end = std::min(event_count, (task + 1) * task_size);
    for (std::size_t i = task * task_size; i < end; ++i) body(i, worker);
  });
}

/// Copies the result of one event into the batch's, after the `offset` of the preceding events.
void copy_event_result(const EventResult& event, const ResultSize& offset, ResultBuilder& builder) {
  const EventCounters& counters = event.counters;
  Clusters& result = builder.result();
  result.event_offsets[offset.events] = static_cast<i64>(offset.clusters);
  result.status[offset.events] = get_event_status(counters);
  result.non_finite_cells[offset.events] = static_cast<std::int32_t>(counters.non_finite_count);
  result.late_cells[offset.events] = static_cast<std::int32_t>(counters.late_count);
  if (counters.cluster_count == 0) return;
  for (std::size_t i = 0; i < counters.cluster_count; ++i) {
    result.cell_offsets[offset.clusters + i] =
        static_cast<i64>(offset.cells + event.cell_offsets[i]);
  }
  std::copy_n(counters.cells, counters.entry_count, result.cells.data() + offset.cells);
  std::copy_n(counters.weights, counters.entry_count, result.weights.data() + offset.cells);
  builder.copy_moments(event.values, counters.cluster_count, counters.cluster_count,
                       offset.clusters, [](float* target, const float* source, std::size_t count) {
                         std::copy_n(source, count, target);
                       });
}

void append_wave(const Request& request, std::span<const EventResult> wave,
                 ResultBuilder& builder) {
  std::vector<ResultSize> offsets(1);
  auto& seconds = builder.result().seconds;
  for (const EventResult& event : wave) {
    const EventCounters& counters = event.counters;
    const ResultSize previous = offsets.back();
    offsets.push_back({previous.events + 1, previous.clusters + counters.cluster_count,
                       previous.cells + counters.entry_count});
    for (std::size_t stage = 0; stage < seconds.size(); ++stage) {
      seconds[stage] += 1e-9 * static_cast<double>(counters.stage_ticks[stage]);
    }
  }
  const ResultSize base = builder.extend(offsets.back());
  for_each_event(request, wave.size(), [&](std::size_t i, int) {
    copy_event_result(
        wave[i],
        {base.events + i, base.clusters + offsets[i].clusters, base.cells + offsets[i].cells},
        builder);
  });
}

/// Returns the batch's result, given `process_event(worker, event_index)` for each event's.
template <class ProcessEvent>
Clusters process_batch(const Request& request, CpuWorkspace& workspace,
                       const ProcessEvent& process_event) {
  std::vector<Worker>& workers = workspace.workers;
  std::vector<EventResult>& event_results = workspace.event_results;
  workers.resize(std::max<std::size_t>(workers.size(), thread_count()));
  // A wave's results fit the blocks that the arenas retain, so only the batch's need new memory.
  const std::size_t wave_size = std::size_t{48} * thread_count() * count_events_per_task(request);
  ResultBuilder builder(request);
  for (std::size_t first = 0; first < request.event_count; first += wave_size) {
    event_results.resize(std::min(wave_size, request.event_count - first));
    for_each_event(request, event_results.size(), [&](std::size_t i, int worker) {
      event_results[i] = process_event(workers[worker], first + i);
    });
    append_wave(request, event_results, builder);
    for (Worker& worker : workers) worker.discard_results();
  }
  return std::move(builder).finish();
}

class CpuCall : public PendingCall {
 public:
  explicit CpuCall(Request request)
      : request_(std::move(request)), instruction_set_(request_.device.instruction_set()) {}

  Clusters finish() override {
    Job& job = request_.job;
    job.input_clusters =
        to_input_clusters(copies_.ensure_on(host, request_.input_clusters, request_.stream));
    WorkspacePool& pool = request_.geometry.detector().workspaces;
    auto workspace = pool.acquire<CpuWorkspace>(host);
    Clusters result = process_batch(request_, *workspace, [&](Worker& worker, std::size_t event) {
      return worker.process_event(job, event, instruction_set_);
    });
    pool.release(host, std::move(workspace));
    return result;
  }

 private:
  Request request_;
  InstructionSet instruction_set_;
  ArrayCopies copies_;
};

}  // namespace

std::unique_ptr<PendingCall> start_on_cpu(Request request) {
  return std::make_unique<CpuCall>(std::move(request));
}

Clusters cluster_hits_on_cpu(const HitRequest& request) {
  const InstructionSet instruction_set = request.device.instruction_set();
  CpuWorkspace workspace;
  return process_batch(request, workspace, [&](Worker& worker, std::size_t event) {
    return worker.process_hits(request, event, instruction_set);
  });
}

}  // namespace femtobarn::calo
