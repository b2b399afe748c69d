// The entry point of the search for primary vertices.

#include <algorithm>
#include <cmath>

#include "core/dispatch.hpp"
#include "tracks/derived/for_each_row.hpp"
#include "tracks/vertexing/primary_backends.hpp"
#include "tracks/vertexing/staged_tracks.hpp"

namespace femtobarn::tracks {
namespace {

constexpr std::int64_t max_event_tracks = std::int64_t{1} << 24;

void check_vertex_finding_options(const VertexFindingOptions& options) {
  if (!(options.min_log_likelihood_gain > 0 && options.min_log_likelihood_gain < 1e9)) {
    throw_error("min_log_likelihood_gain is ", options.min_log_likelihood_gain,
                "; give a finite number above 0, such as 2.5");
  }
  if (options.min_tracks < 2) throw_error("min_tracks is ", options.min_tracks, "; give 2 or more");
  if (!options.beam_spot) return;
  const auto [x, y, z] = options.beam_spot.value().position;
  const auto [sigma_x, sigma_y, sigma_z] = options.beam_spot.value().sigma;
  if (!std::isfinite(x + y + z)) {
    throw_error("the beam spot's position is (", x, ", ", y, ", ", z,
                "); give three finite numbers");
  }
  if (!(sigma_x >= 0 && sigma_y >= 0 && sigma_x + sigma_y < 1e5 && sigma_z > 0)) {
    throw_error(
        "the beam spot's sigma is (", sigma_x, ", ", sigma_y, ", ", sigma_z,
        "); give finite widths of 0 mm or more, and a length above 0, which may be infinite");
  }
}

BeamLine make_beam_line(const std::optional<BeamSpot>& beam_spot, const FitModel& model) {
  const BeamSpot spot = beam_spot.value_or(BeamSpot{model.reference, {0, 0, HUGE_VAL}});
  const auto get_variance = [&](int axis) { return square(std::max(spot.sigma[axis], 1e-6)); };
  return {{spot.position[0], spot.position[1], spot.position[2]},
          {get_variance(0), 0, get_variance(1)},
          get_variance(2)};
}

/// Points `arrays` at `memory`, which grows to hold the events from `first` to below `end`.
void assign_primary_arrays(PrimaryArrays& arrays, Array<std::byte>& memory, int gpu,
                           const std::vector<std::int64_t>& offsets, std::size_t first,
                           std::size_t end) {
  const std::size_t count = offsets[end] - offsets[first] + PrimaryArrays::padding * (end - first);
  const auto lay_out = [&](BumpAllocator allocator) {
    arrays.for_each_array(
        [&](auto*& array, std::size_t width) { allocator.allocate(array, width * count); });
    return allocator.used_bytes();
  };
  memory.reset(lay_out(BumpAllocator()), gpu);
  lay_out(BumpAllocator(memory.data()));
}

void run_primary_job(PrimaryJob job, const std::vector<std::int64_t>& offsets, int gpu,
                     InstructionSet instruction_set) {
  const std::size_t event_count = offsets.size() - 1;
  if (gpu == host) {
    std::vector<Array<std::byte>> memory(thread_count());
    parallel_for(event_count, [&](std::size_t event, int worker) {
      PrimaryJob event_job = job;
      event_job.first_event = static_cast<std::int64_t>(event);
      assign_primary_arrays(event_job.arrays, memory[worker], host, offsets, event, event + 1);
      dispatch_instruction_set(instruction_set,
                               [&]<InstructionSet Set>() { find_event_vertices<Set>(event_job); });
    });
  } else if constexpr (cuda::is_built) {
    constexpr std::int64_t max_launch_tracks = 1'500'000;  // about 0.8 GB of scratch memory
    constexpr std::size_t max_launch_events = 16'384;
    Array<std::byte> memory;
    for (std::size_t first = 0, end = 0; first < event_count; first = end) {
      InterruptScope::poll();
      for (++end; end < event_count && end - first < max_launch_events &&
                  offsets[end + 1] - offsets[first] <= max_launch_tracks;) {
        ++end;
      }
      job.first_event = static_cast<std::int64_t>(first);
      assign_primary_arrays(job.arrays, memory, gpu, offsets, first, end);
      gpu::find_event_vertices(job, static_cast<int>(end - first), gpu);
    }
  }
}

/// Fills the columns of `result` on `gpu` from the finished `job`, and those of the events on the
/// host.
void gather_primary_vertices(PrimaryVertices& result, const PrimaryJob& job,
                             const std::vector<PrimaryEventState>& states, std::size_t track_count,
                             int gpu) {
  result.event_offsets.reset(states.size() + 1);
  result.beam_spot.reset(6 * states.size());
  result.event_offsets[0] = 0;
  for (std::size_t i = 0; i < states.size(); ++i) {
    result.event_offsets[i + 1] = result.event_offsets[i] + states[i].vertex_count;
    const BeamLine& beam = states[i].beam;
    std::ranges::copy(
        std::array{beam.position.x, beam.position.y, beam.position.z, std::sqrt(beam.width.uu),
                   std::sqrt(beam.width.vv), std::sqrt(beam.z_variance)},
        &result.beam_spot[6 * i]);
  }
  const std::size_t count = result.event_offsets[states.size()];
  const auto allocate = [&](auto& column, std::size_t width) {
    column.reset(width * count, gpu);
    return column.data();
  };
  InputStager stager(gpu);
  for_each_row(
      PrimaryGatherOperation{
          job.records, job.track_offsets, stager.stage(result.event_offsets.view()),
          static_cast<std::int64_t>(states.size()),
          reinterpret_cast<Vector3<double>*>(allocate(result.position, 3)),
          reinterpret_cast<Symmetric3<double>*>(allocate(result.covariance, 6)),
          allocate(result.chi2, 1), allocate(result.ndf, 1), allocate(result.sum_pt2, 1),
          allocate(result.n_tracks, 1), allocate(result.status, 1), job.labels},
      track_count, gpu);
}

}  // namespace

template <class Real>
PrimaryVertices find_vertices(const Tracks<Real>& tracks, const VertexFindingOptions& options) {
  check_vertex_finding_options(options);
  prepare_vertexing_call(tracks, options.stream);
  const std::size_t track_count = tracks.size();
  const std::vector<std::int64_t> offsets =
      options.event_offsets.empty()
          ? std::vector<std::int64_t>{0, static_cast<std::int64_t>(track_count)}
          : copy_checked_offsets("event_offsets", options.event_offsets, track_count, "tracks");
  const std::size_t event_count = offsets.size() - 1;
  for (std::size_t i = 0; i < event_count; ++i) {
    if (offsets[i + 1] - offsets[i] <= max_event_tracks) continue;
    throw_error("event ", i, " has ", offsets[i + 1] - offsets[i], " tracks, and the limit is ",
                max_event_tracks, "; divide the tracks with `event_offsets=`");
  }

  const int input_gpu = tracks.status.gpu();
  const auto tracks_per_call = static_cast<double>(track_count);
  const auto task_count = static_cast<double>(std::max<std::size_t>(event_count, 1));
  // A block takes about as long for an event as a CPU thread, and a GPU has about 130 at once.
  const double thread_seconds = 2e-6 * tracks_per_call;
  const int gpu =
      device_cost::choose_device(
          options.device, input_gpu,
          {thread_seconds / device_cost::estimate_whole_task_speedup(task_count),
           thread_seconds / std::min(task_count, 130.0) + 30 * device_cost::gpu_allocation_seconds +
               device_cost::estimate_column_transfer_seconds(24 * sizeof(Real) * tracks_per_call)})
          .gpu();

  InputStager stager(gpu);
  FieldView field_view{};
  PrimaryVertices result;
  result.label.reset(track_count, gpu);
  result.weight.reset(track_count, gpu);
  Array<PrimaryEventState> states(event_count, gpu);
  Array<PrimaryRecord> records(track_count / 2, gpu);
  const PrimaryJob job{
      stage_track_columns(tracks, tracks.model.field_map, false, stager, gpu, field_view),
      stager.stage(offsets),
      options.beam_spot.has_value(),
      make_beam_line(options.beam_spot, tracks.model),
      static_cast<float>(options.min_log_likelihood_gain),
      static_cast<std::uint32_t>(options.min_tracks),
      0,
      {},
      states.data(),
      records.data(),
      result.label.data(),
      result.weight.data()};
  run_primary_job(job, offsets, gpu, options.device.instruction_set());
  gather_primary_vertices(result, job, to_vector(states), track_count, gpu);

  result.track_offsets = Array<std::int64_t>(offsets, input_gpu);
  [&](auto&... columns) { (move_to_memory(columns, input_gpu), ...); }(
      result.position, result.covariance, result.chi2, result.ndf, result.sum_pt2, result.n_tracks,
      result.status, result.label, result.weight, result.event_offsets, result.beam_spot);
  return result;
}

template PrimaryVertices find_vertices(const Tracks<float>&, const VertexFindingOptions&);
template PrimaryVertices find_vertices(const Tracks<double>&, const VertexFindingOptions&);

}  // namespace femtobarn::tracks
