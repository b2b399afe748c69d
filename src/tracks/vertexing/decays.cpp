// The search for two-body decays. A device tests and fits pairs; the host lists them in between,
// in portions of bounded size.

#include <algorithm>
#include <bit>
#include <tuple>

#include "tracks/derived/for_each_row.hpp"
#include "tracks/model/validation.hpp"
#include "tracks/vertexing/decay_operations.hpp"
#include "tracks/vertexing/staged_context.hpp"

namespace femtobarn::tracks {
namespace {

void check_decay_options(const DecayOptions& options) {
  for (const double mass : options.mass) check_mass(mass);
  if (!(options.max_chi2 > 0))
    throw_error("max_chi2 is ", options.max_chi2, "; give a number above 0");
  if (!(options.min_significance >= 0))
    throw_error("min_significance is ", options.min_significance, "; give 0 or more");
  if (!(options.mass_range[0] < options.mass_range[1])) {
    throw_error("mass_range is (", options.mass_range[0], ", ", options.mass_range[1],
                "); give a lower limit below the upper one, in GeV");
  }
  if (!(options.max_pointing_chi2 > 0))
    throw_error("max_pointing_chi2 is ", options.max_pointing_chi2, "; give a number above 0");
}

/// The fitted tracks of a batch, event by event, in four groups.
struct DecayTrackGroups {
  enum Group : std::uint8_t { free_positive, primary_positive, free_negative, primary_negative };
  static constexpr std::size_t group_count = 4;

  std::vector<std::int64_t> labels;  ///< see PrimaryVertices::label
  std::vector<std::int64_t> rows;
  std::vector<std::int32_t> events;  ///< of each of `rows`
  std::vector<std::int64_t> starts;  ///< in `rows`, of each group of each event, and the total
  double pair_count = 0;

  DecayTrackGroups(const std::vector<std::int8_t>& charges, std::vector<std::int64_t> track_labels,
                   const std::vector<std::int64_t>& track_offsets)
      : labels(std::move(track_labels)) {
    const std::size_t event_count = track_offsets.size() - 1;
    rows.reserve(charges.size());
    starts.reserve(group_count * event_count + 1);
    serial_loop(event_count, [&](std::size_t event) {
      std::array<double, group_count> sizes{};
      for (std::size_t group = 0; group < group_count; ++group) {
        starts.push_back(std::ssize(rows));
        for (std::int64_t row = track_offsets[event]; row < track_offsets[event + 1]; ++row) {
          const std::size_t own_group = (charges[row] < 0 ? 2 : 0) + (labels[row] >= 0 ? 1 : 0);
          if (charges[row] != 0 && own_group == group) rows.push_back(row);
        }
        sizes[group] = static_cast<double>(std::ssize(rows) - starts.back());
      }
      events.resize(rows.size(), static_cast<std::int32_t>(event));
      pair_count += sizes[free_positive] * (sizes[free_negative] + sizes[primary_negative]) +
                    sizes[free_negative] * sizes[primary_positive];
    });
    starts.push_back(std::ssize(rows));
  }

  [[nodiscard]] std::int64_t get_start(std::size_t event, std::size_t group) const {
    return starts[group_count * event + group];
  }
};

/// Passes the pairs of a batch through the filter of crossings, the fit and the cuts.
class DecaySelector {
 public:
  DecaySelector(const DecayTrackGroups& groups, const DecayOperation& operation, int gpu)
      : groups_(groups), operation_(operation), gpu_(gpu), tracks_(groups.rows.size(), gpu) {
    InputStager stager(gpu);
    for_each_row(DecayTrackOperation{operation.context, stager.stage(groups.rows),
                                     stager.stage(groups.events), operation.primaries.beam_spot,
                                     tracks_.data()},
                 groups.rows.size(), gpu, 1024);
  }

  std::vector<DecayPair> select_pairs() {
    using enum DecayTrackGroups::Group;
    for (std::size_t event = 0; event < groups_.starts.size() / groups_.group_count; ++event) {
      add_tasks(event, free_positive, free_negative);
      add_tasks(event, free_positive, primary_negative);
      add_tasks(event, free_negative, primary_positive);
    }
    run_tasks();
    std::ranges::sort(accepted_, {}, [](const DecayPair& pair) {
      return std::tuple(pair.positive, pair.negative);
    });
    return std::move(accepted_);
  }

 private:
  static constexpr std::int64_t task_size = 64;
  static constexpr std::size_t max_task_count = 1 << 18;

  void add_tasks(std::size_t event, std::size_t group, std::size_t partner_group) {
    const bool has_primary_partners = partner_group != DecayTrackGroups::free_negative;
    const std::int64_t end = groups_.get_start(event, partner_group + 1);
    for (std::int64_t first = groups_.get_start(event, partner_group); first < end;
         first += task_size) {
      for (std::int64_t track = groups_.get_start(event, group);
           track < groups_.get_start(event, group + 1); ++track) {
        tasks_.push_back({track, first, static_cast<std::int32_t>(std::min(end - first, task_size)),
                          static_cast<std::int32_t>(event), has_primary_partners});
        if (tasks_.size() == max_task_count) run_tasks();
      }
    }
  }

  void run_tasks() {
    InterruptScope::poll();
    InputStager stager(gpu_);
    Array<std::uint64_t> masks(tasks_.size(), gpu_);
    for_each_row(
        CrossingFilterOperation{tracks_.data(), stager.stage(tasks_),
                                std::sqrt(operation_.max_chi2) + 0.5,
                                square(std::min(operation_.masses[0], operation_.masses[1])),
                                square(1.1 * operation_.mass_range[1] + 0.1), masks.data()},
        tasks_.size(), gpu_, 64);
    move_to_memory(masks, host);
    std::vector<DecayPair> pairs;
    for (std::size_t i = 0; i < tasks_.size(); ++i) {
      for (std::uint64_t mask = masks[i]; mask != 0; mask &= mask - 1)
        pairs.push_back(make_pair(tasks_[i], std::countr_zero(mask)));
    }
    tasks_.clear();

    Array<bool> is_accepted(pairs.size(), gpu_);
    operation_.pairs = stager.stage(pairs);
    operation_.is_accepted = is_accepted.data();
    for_each_row(operation_, pairs.size(), gpu_, 256);
    move_to_memory(is_accepted, host);
    for (std::size_t i = 0; i < pairs.size(); ++i) {
      if (is_accepted[i]) accepted_.push_back(pairs[i]);
    }
  }

  [[nodiscard]] DecayPair make_pair(const PairTask& task, int partner_index) const {
    const std::int64_t partner = task.first_partner + partner_index;
    const std::int64_t track_row = groups_.rows[task.track];
    const std::int64_t partner_row = groups_.rows[partner];
    const std::int64_t primary = groups_.labels[partner_row];
    if (partner < task.track) return {partner_row, track_row, task.event, primary};
    return {track_row, partner_row, task.event, primary};
  }

  const DecayTrackGroups& groups_;
  DecayOperation operation_;
  int gpu_;
  Array<DecayTrack> tracks_;
  std::vector<PairTask> tasks_;
  std::vector<DecayPair> accepted_;
};

Decays fit_selected_decays(DecayOperation operation, const std::vector<DecayPair>& pairs,
                           std::size_t event_count, int gpu, int output_gpu) {
  Decays result;
  const auto allocate = [&](auto& column) {
    column.reset(pairs.size(), gpu);
    return column.data();
  };
  InputStager stager(gpu);
  operation.pairs = stager.stage(pairs);
  operation.columns = allocate_secondary_columns(result, pairs.size(), 2 * pairs.size(), gpu);
  operation.primary = allocate(result.primary);
  operation.pointing_chi2 = allocate(result.pointing_chi2);
  operation.decay_length = allocate(result.decay_length);
  operation.decay_length_error = allocate(result.decay_length_error);
  operation.significance = allocate(result.significance);
  for_each_row(operation, pairs.size(), gpu, 256);

  result.members.reset(2 * pairs.size());
  for (std::size_t i = 0; i < pairs.size(); ++i) {
    result.members[2 * i] = pairs[i].positive;
    result.members[2 * i + 1] = pairs[i].negative;
  }
  result.event_offsets.reset(event_count + 1);
  for (std::size_t event = 0; event <= event_count; ++event) {
    result.event_offsets[event] =
        std::ranges::lower_bound(pairs, static_cast<std::int32_t>(event), {}, &DecayPair::event) -
        pairs.begin();
  }
  move_secondary_columns(result, output_gpu);
  [&](auto&... columns) {
    (move_to_memory(columns, output_gpu), ...);
  }(result.members, result.event_offsets, result.primary, result.pointing_chi2, result.decay_length,
    result.decay_length_error, result.significance);
  return result;
}

}  // namespace

template <class Real>
Decays find_decays(const Tracks<Real>& tracks, const PrimaryVerticesView& vertices,
                   const DecayOptions& options) {
  check_decay_options(options);
  prepare_vertexing_call(tracks, options.stream);
  if (vertices.label.size() != tracks.size()) {
    throw_error("vertices was found from ", vertices.label.size(), " tracks, but there are ",
                tracks.size(), "; give the tracks that find_vertices was given");
  }
  const std::vector<std::int64_t> track_offsets =
      copy_checked_offsets("track_offsets", vertices.track_offsets, tracks.size(), "tracks");
  const std::size_t event_count = track_offsets.size() - 1;
  const std::size_t vertex_count = vertices.position.size() / 3;
  const std::vector<std::int64_t> vertex_offsets =
      copy_checked_offsets("event_offsets", vertices.event_offsets, vertex_count, "vertices");
  if (vertex_offsets.size() != event_count + 1 || vertices.beam_spot.size() != 6 * event_count ||
      vertices.covariance.size() != 6 * vertex_count) {
    throw_error("the columns of vertices do not match its ", event_count, " events and ",
                vertex_count, " vertices; give the result of find_vertices");
  }
  const DecayTrackGroups groups(to_vector(tracks.charge), to_vector(vertices.label), track_offsets);
  if (std::ranges::any_of(groups.labels,
                          [&](auto label) { return label >= vertex_offsets.back(); })) {
    throw_error("vertices has a label beyond its ", vertex_count,
                " vertices; give the result of find_vertices");
  }
  const int input_gpu = tracks.status.gpu();
  const int gpu = choose_row_device(options.device, input_gpu, 2e-7 * groups.pair_count,
                                    std::ceil(groups.pair_count / 4096) + 1,
                                    42 * sizeof(Real) * static_cast<double>(tracks.size()));

  StagedContext context(tracks, options.field, gpu);
  InputStager& stager = context.get_stager();
  DecayOperation operation{
      .context = context.get(),
      .pairs = nullptr,
      .primaries = {reinterpret_cast<const Vector3<double>*>(stager.stage(vertices.position)),
                    reinterpret_cast<const Symmetric3<double>*>(stager.stage(vertices.covariance)),
                    0, 0, stager.stage(vertices.beam_spot)},
      .primary_offsets = stager.stage(vertex_offsets),
      .masses = {options.mass[0], options.mass[1]},
      .assignment = options.assignment,
      .max_chi2 = options.max_chi2,
      .min_significance = options.min_significance,
      .max_pointing_chi2 = options.max_pointing_chi2,
      .mass_range = {options.mass_range[0], options.mass_range[1]}};
  // Local helices lack the scattering in material before the first hits.
  const bool has_material =
      !tracks.model.passive.empty() || std::isfinite(tracks.model.radiation_length);
  if (!has_material) operation.context.max_local_chi2 = 2 * options.max_chi2;
  return fit_selected_decays(operation, DecaySelector(groups, operation, gpu).select_pairs(),
                             event_count, gpu, input_gpu);
}

template Decays find_decays(const Tracks<float>&, const PrimaryVerticesView&, const DecayOptions&);
template Decays find_decays(const Tracks<double>&, const PrimaryVerticesView&, const DecayOptions&);

}  // namespace femtobarn::tracks
