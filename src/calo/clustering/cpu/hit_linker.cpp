#include "calo/clustering/cpu/hit_linker.hpp"

#include <algorithm>

#include "calo/hits/hit_links.hpp"
#include "calo/hits/hit_ranges.hpp"
#include "calo/hits/sort_hits.hpp"

namespace femtobarn::calo {
namespace {

/// Calls `body(hit)` for each hit of `tree`, and polls for interrupts.
template <class Body>
[[gnu::noinline, gnu::flatten]] void for_each_active_hit(const PointTree& tree, const Body& body) {
  for (u32 hit = 0; hit < tree.size(); ++hit) {
    if (hit % 1024 == 1023) InterruptScope::poll();
    body(hit);
  }
}

}  // namespace

const Job& HitLinker::link_event(const HitRequest& request, std::size_t event_index) {
  const i64 first_hit = request.offsets[event_index];
  const auto hit_count = static_cast<u32>(request.offsets[event_index + 1] - first_hit);
  offsets_ = {0, hit_count};
  HitJob job{request.inputs, {}};
  job.inputs.offsets = offsets_.data();
  for_each_hit_column(request.hits, job.inputs,
                      [&](const char*, auto column, auto& pointer, std::size_t width) {
                        if (!column.empty()) pointer = column.data() + width * first_hit;
                      });
  memory_.reset(job.scratch.assign_buffers(nullptr, hit_count, 1));
  job.scratch.assign_buffers(memory_.data(), hit_count, 1);
  const HitEvent event(job, 0);
  event.counters = {};

  SerialThreadGroup threads;
  HitSorter(threads, event).sort_hits();
  const PointTree tree = event.get_tree();
  const RangeEstimator estimator(event);
  if (job.inputs.infers_distance) {
    for_each_active_hit(tree, [&](u32 hit) { estimator.find_nearest_hits(hit); });
  }
  for_each_active_hit(tree, [&](u32 hit) { estimator.measure_range(hit); });
  for_each_active_hit(tree, [&](u32 hit) { estimator.assign_range(hit); });
  tree.fit_boxes(threads);
  if (!store_links(event)) event.counters.status |= status::too_many_neighbours;

  job_ = job.make_clustering_job(request.job, hit_count, links_.data(), &event.counters.status);
  // A thread that has only small events needs no scratch memory for the batch's largest.
  job_.scratch_cell_count = std::min(job_.scratch_cell_count, std::bit_ceil(hit_count));
  job_.min_group_capacity = std::min(job_.min_group_capacity, job_.scratch_cell_count + 64);
  return job_;
}

bool HitLinker::store_links(const HitEvent& event) {
  const PointTree tree = event.get_tree();
  std::size_t link_count = 0;
  bool is_within_limits = true;
  for_each_active_hit(tree, [&](u32 hit) {
    if (!is_within_limits) return;
    if (links_.size() < link_count + max_hit_neighbours) {
      links_.resize(link_count + link_count / 2 + max_hit_neighbours);
    }
    u32* const links = links_.data() + link_count;
    const u32 count =
        for_each_hit_link(event, tree, hit, [&](u32 i, u32 link) { links[i] = link; });
    CellNode& node = event.scratch.nodes[hit];
    node.first_link = static_cast<u32>(link_count);
    node.saturating_link_count = count;
    link_count += count;
    is_within_limits = count <= max_hit_neighbours && link_count <= get_max_link_count(tree.size());
  });
  return is_within_limits;
}

}  // namespace femtobarn::calo
