// Validates the arrays of a call.

#include <algorithm>
#include <span>

#include "calo/clustering/request.hpp"
#include "calo/event/scratch.hpp"
#include "core/error_message.hpp"
#include "core/loops.hpp"
#include "core/offsets.hpp"

namespace femtobarn::calo {
namespace {

/// Calls `body` with the elements, which are first copied to the host if they are on a GPU.
template <class T, class Body>
void visit_on_host(View<const T> view, Stream stream, const Body& body) {
  if (view.on_host()) {
    body(std::span(view.data(), view.size()));
  } else {
    body(std::span<const T>(to_vector(view, stream)));
  }
}

/// Validates `events`, points `inputs` at them, and returns their number.
std::size_t check_events(const Events& events, const Detector& detector, InputColumns& inputs) {
  const std::size_t size = events.energy.size();
  const int gpu = events.energy.gpu();
  for_each_event_column(events, inputs, [&](const char* name, auto view, auto& pointer) {
    if (view.empty()) return;
    if (view.size() != size)
      throw_error(name, " has ", view.size(), " entries, but energy has ", size);
    if (view.gpu() != gpu)
      throw_error(name, " is in ", describe_memory(view.gpu()), ", but energy is in ",
                  describe_memory(gpu));
    pointer = view.data();
  });
  inputs.entry_count = static_cast<i64>(size);

  const std::size_t cell_count = detector.properties.size();
  const int identifier_count = (events.cells.empty() ? 0 : 1) + (events.ids.empty() ? 0 : 1);
  if (events.offsets.empty()) {
    if (identifier_count != 0)
      throw_error("sparse events need offsets, with one entry more than there are events");
    if (size % cell_count != 0) {
      throw_error("energy has ", size, " entries, which is not a multiple of the geometry's ",
                  cell_count, " cells");
    }
    return size / cell_count;
  }
  if (identifier_count != 1 && size != 0)
    throw_error("sparse events need either cells or ids, and not both");
  if (!events.ids.empty() && detector.id_slots.empty()) {
    throw_error("the events name cells by ids, but the geometry has none; build it with ids");
  }
  if (events.offsets.gpu() != gpu) {
    throw_error("offsets is in ", describe_memory(events.offsets.gpu()), ", but energy is in ",
                describe_memory(gpu));
  }
  if (gpu == host)
    check_offsets("offsets", {events.offsets.data(), events.offsets.size()}, size, "entries");
  inputs.offsets = events.offsets.data();
  return events.offsets.size() - 1;
}

/// Rejects a call in which no cell can be a seed, whatever its energy.
void check_noise(const Events& events, const Detector& detector, const Plan& plan) {
  const View<const float> noise = events.noise;
  if (noise.empty()) {
    const bool is_usable = plan.two_gaussian_noise ? detector.has_usable_two_gaussian_noise
                                                   : detector.has_usable_noise;
    if (is_usable || events.energy.empty()) return;
    throw_error("no cell of the geometry has a finite, positive ",
                plan.two_gaussian_noise ? "two-Gaussian noise" : "noise",
                ", so no cell can seed a cluster; give noise with the events");
  }
  // A few entries of a sparse event may all be dead cells.
  const std::size_t min_entry_count = std::min<std::size_t>(detector.properties.size(), 16);
  if (noise.on_host() && noise.size() >= min_entry_count &&
      std::none_of(noise.data(), noise.data() + noise.size(), is_usable_noise)) {
    throw_error(
        "no entry of the events' noise is finite and positive, so no cell can seed a cluster; ",
        "correct the noise, or omit it to use the geometry's");
  }
}

void check_input_clusters(const ClusterLists& input_clusters, std::size_t event_count,
                          std::size_t cell_count, Stream stream) {
  if (input_clusters.event_offsets.size() != event_count + 1) {
    throw_error("event_offsets has ", input_clusters.event_offsets.size(), " entries; ",
                event_count, " events need ", event_count + 1);
  }
  if (!input_clusters.weights.empty() &&
      input_clusters.weights.size() != input_clusters.cells.size()) {
    throw_error("there are ", input_clusters.weights.size(), " weights for ",
                input_clusters.cells.size(), " cells; give one weight for each cell");
  }
  visit_on_host(input_clusters.cell_offsets, stream, [&](auto cell_offsets) {
    check_offsets("cell_offsets", cell_offsets, input_clusters.cells.size(), "cells");
    visit_on_host(input_clusters.event_offsets, stream, [&](auto event_offsets) {
      check_offsets("event_offsets", event_offsets, cell_offsets.size() - 1, "clusters");
      for (std::size_t event = 0; event < event_count; ++event) {
        const i64 first = event_offsets[event];
        const i64 last = event_offsets[event + 1];
        if (last - first > i64{max_cells} || cell_offsets[last] - cell_offsets[first] > INT32_MAX) {
          throw_error("event ", event, " has ", last - first, " input clusters with ",
                      cell_offsets[last] - cell_offsets[first],
                      " cells; the limits are 2^25 clusters and 2^31 - 1 cells");
        }
      }
    });
  });
  constexpr std::size_t chunk_size = 1 << 18;
  visit_on_host(input_clusters.cells, stream, [&](auto cells) {
    parallel_loop(cells.size(), chunk_size, [&](std::size_t i) {
      if (static_cast<std::size_t>(cells[i]) >= cell_count) {
        throw_error("a cluster holds cell ", cells[i], "; the geometry's cells are 0 to ",
                    cell_count - 1);
      }
    });
  });
  visit_on_host(input_clusters.weights, stream, [&](auto weights) {
    parallel_loop(weights.size(), chunk_size, [&](std::size_t i) {
      if (const float weight = weights[i]; !(weight >= 0 && std::isfinite(weight))) {
        throw_error("a cluster holds the weight ", weight,
                    "; give finite weights that are not negative");
      }
    });
  });
}

}  // namespace

std::string describe_memory(int gpu) {
  return gpu == host ? "host memory" : format_message("cuda:", gpu);
}

Request::Request(const Geometry& geometry, const Events& events, const ClusterLists& input_clusters,
                 FirstStage first_stage, const Options& options, Stream stream)
    : geometry(geometry), events(events), input_clusters(input_clusters), stream(stream) {
  const Detector& detector = geometry.detector();
  event_count = check_events(events, detector, job.inputs);
  if (first_stage != FirstStage::grow)
    check_input_clusters(input_clusters, event_count, geometry.n_cells(), stream);
  job.plan = make_plan(detector, events, options, first_stage, moments);
  if (first_stage == FirstStage::grow) check_noise(events, detector, job.plan);
  job.tables = detector.get_tables();
  if (job.plan.requests(Moment::center_lambda)) job.locator = detector.get_locator().view();
  job.first_stage = first_stage;
  job.scratch_cell_count = job.tables.cell_count;
  job.min_group_capacity = get_initial_group_capacity(job.scratch_cell_count);
}

Clusters Request::make_empty_result() const {
  Clusters result;
  result.device = device;
  result.moments = moments;
  result.n_layers = job.tables.layer_count;
  return result;
}

}  // namespace femtobarn::calo
