#include "stats/sampling/sequential_envelope.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <tuple>

#include "core/error_message.hpp"
#include "graph/reduction/variable_masks.hpp"

namespace femtobarn::stats {
namespace {

/// A function of one variable at each of the typical points of the earlier variables.
class AxisProfile {
 public:
  AxisProfile(CompiledFunction& function, const TypicalPoints& points, const Observable& x,
              std::size_t index, std::vector<double> shifts)
      : shifts(std::move(shifts)), function_(function), points_(points), x_(x), index_(index) {}

  /// Returns the weighted function, by point and then by position.
  [[nodiscard]] std::vector<double> evaluate_grid(std::span<const double> positions) const {
    const std::size_t length = positions.size();
    Sample rows{.count = shifts.size() * length};
    std::vector<double> storage((points_.columns.size() + 1) * rows.count);
    const auto get_row = [&](std::size_t column, std::size_t point) {
      return storage.data() + column * rows.count + point * length;
    };
    for (std::size_t column = 0; column < points_.columns.size(); ++column) {
      rows.columns[column] = get_row(column, 0);
      for (std::size_t point = 0; point < points_.columns[column].size(); ++point)
        std::fill_n(get_row(column, point), length, points_.columns[column][point]);
    }
    for (std::size_t point = 0; point < shifts.size(); ++point) {
      std::ranges::transform(positions, get_row(index_, point),
                             [&](double position) { return position + shifts[point]; });
    }
    std::vector<double> values(rows.count);
    function_.evaluate_rows(rows, std::array{values.data()});
    validate_pdf_values(values, {get_row(index_, 0), rows.count}, x_);
    for (std::size_t point = 0; point < shifts.size(); ++point) {
      for (double& value : std::span(values).subspan(point * length, length))
        value *= points_.weights[point];
    }
    return values;
  }

  /// Returns the maximum over the points at each of `positions`.
  [[nodiscard]] std::vector<double> evaluate_maxima(std::span<const double> positions) const {
    const std::vector<double> values = evaluate_grid(positions);
    std::vector<double> maxima(positions.size());
    for (auto row = values.begin(); row != values.end(); row += std::ssize(maxima))
      std::transform(maxima.begin(), maxima.end(), row, maxima.begin(), std::ranges::max);
    return maxima;
  }

  std::vector<double> shifts;  ///< by point, the variable minus the position

 private:
  CompiledFunction& function_;
  const TypicalPoints& points_;
  const Observable& x_;
  std::size_t index_;
};

/// A breakpoint's position and scale at each of the typical points.
struct BreakpointTrack {
  Breakpoint breakpoint;
  bool is_varying;
  std::vector<double> positions{};
  std::vector<double> scales{};
};

std::vector<BreakpointValue> list_shifted_breakpoints(std::span<const BreakpointTrack> tracks,
                                                      std::span<const double> shifts) {
  constexpr std::size_t max_breakpoint_count = 512;
  const std::size_t stride = tracks.size() * shifts.size() / max_breakpoint_count + 1;
  std::vector<BreakpointValue> breakpoints;
  for (const BreakpointTrack& track : tracks) {
    const std::size_t first = breakpoints.size();
    for (std::size_t point = 0; point < shifts.size(); point += stride) {
      const BreakpointValue value{track.breakpoint.breakpoint_kind,
                                  track.positions[point] - shifts[point], track.scales[point]};
      // Of the peaks at one position, the narrowest determines the cells.
      const auto same = std::find_if(
          breakpoints.begin() + static_cast<std::ptrdiff_t>(first), breakpoints.end(),
          [&](const BreakpointValue& other) { return other.position == value.position; });
      if (same == breakpoints.end()) {
        if (!std::isnan(value.position)) breakpoints.push_back(value);
      } else if (std::abs(value.scale) < std::abs(same->scale)) {
        *same = value;
      }
    }
  }
  return breakpoints;
}

/// Returns the tracks of the breakpoints that move from point to point, peaks first.
std::vector<const BreakpointTrack*> select_moving_tracks(std::span<const BreakpointTrack> tracks) {
  constexpr std::size_t max_candidate_count = 3;
  std::vector<const BreakpointTrack*> candidates;
  for (const BreakpointTrack& track : tracks) {
    const auto is_same = [&](const BreakpointTrack* other) {
      return other->positions == track.positions;
    };
    const auto [lowest, highest] = std::ranges::minmax(track.positions);
    if (lowest < highest && track.breakpoint.position.node().op != Op::search_result &&
        std::isfinite(std::reduce(track.positions.begin(), track.positions.end())) &&
        std::ranges::none_of(candidates, is_same))
      candidates.push_back(&track);
  }
  std::ranges::stable_sort(candidates, {}, [](const BreakpointTrack* track) {
    return track->breakpoint.breakpoint_kind;
  });
  candidates.resize(std::min(candidates.size(), max_candidate_count));
  return candidates;
}

std::vector<EnvelopeCell> fit_label_cells(const AxisProfile& profile, const Observable& x,
                                          const std::vector<Interval>& intervals) {
  std::vector<double> labels;
  for (const double label : x.node().variable->labels) {
    if (std::ranges::any_of(intervals, [&](Interval range) {
          return range.lower <= label && label <= range.upper;
        }))
      labels.push_back(label);
  }
  if (labels.empty()) throw_error("the range of '", x.name(), "' contains none of its labels");
  const std::vector<double> heights = profile.evaluate_maxima(labels);
  std::vector<EnvelopeCell> cells(labels.size());
  for (std::size_t k = 0; k < cells.size(); ++k) cells[k] = {{labels[k], labels[k]}, heights[k]};
  return cells;
}

/// Returns `points` with values of the variable `index`. They are spread over the `cells` in which
/// the envelope is tight, whatever the widths of those, so that they include each narrow peak.
TypicalPoints extend_points(const TypicalPoints& points, const AxisProfile& profile,
                            std::span<const EnvelopeCell> cells, std::size_t index) {
  constexpr std::size_t min_point_count = 24;
  const std::size_t copy_count = std::max<std::size_t>(min_point_count / points.weights.size(), 1);
  const std::vector<double> positions = list_cell_positions(cells);
  const std::vector<double> values = profile.evaluate_grid(positions);
  const auto get_height = [&](std::size_t k) {
    return cells[k / envelope_cell_fractions.size()].height;
  };
  TypicalPoints result{std::vector<std::vector<double>>(points.columns.size()), {}};
  std::vector<double> cumulative(positions.size());
  for (std::size_t point = 0; point < points.weights.size(); ++point) {
    double total = 0;
    for (std::size_t k = 0; k < positions.size(); ++k)
      cumulative[k] = total += values[point * positions.size() + k] / get_height(k);
    for (std::size_t copy = 0; copy < copy_count && total > 0; ++copy) {
      const double fraction = copy_count > 1
                                  ? static_cast<double>(copy) / static_cast<double>(copy_count - 1)
                                  : std::fmod(0.618034 * static_cast<double>(point), 1.0);
      const auto k = static_cast<std::size_t>(
          std::ranges::lower_bound(cumulative, std::clamp(fraction, 1e-3, 1 - 1e-3) * total) -
          cumulative.begin());
      for (std::size_t column = 0; column < points.columns.size(); ++column) {
        if (!points.columns[column].empty())
          result.columns[column].push_back(points.columns[column][point]);
      }
      result.columns[index].push_back(positions[k] + profile.shifts[point]);
      result.weights.push_back(points.weights[point] / get_height(k));
    }
  }
  return result;
}

/// Compiles `marginal` into `function`, and returns its breakpoints along `x` at `points`.
std::vector<BreakpointTrack> compile_marginal(const Expr& marginal, const Observable& x,
                                              const std::vector<Observable>& variables,
                                              const TypicalPoints& points,
                                              const std::vector<Parameter>& parameters,
                                              const Values& values,
                                              std::unique_ptr<CompiledFunction>& function) {
  const std::vector<Expr> columns(variables.begin(), variables.end());
  CompiledFunction::Definition definition{.rows = {marginal}, .columns = columns};
  CompiledFunction::Definition varying{.columns = columns};
  std::vector<BreakpointTrack> tracks;
  VariableMasks masks(x);
  for (const Breakpoint& breakpoint : find_breakpoints(marginal, x).list) {
    const VariableMask mask =
        masks.get_mask(breakpoint.position) | masks.get_mask(breakpoint.scale);
    const bool is_varying = mask > VariableMasks::parameter_bit;
    tracks.push_back({breakpoint, is_varying});
    std::vector<Expr>& outputs = is_varying ? varying.rows : definition.scalars;
    outputs.insert(outputs.end(), {breakpoint.position, breakpoint.scale});
  }
  const InstructionSet instruction_set = Device().instruction_set();
  function = std::make_unique<CompiledFunction>(definition, parameters, values, instruction_set);

  Sample rows{.count = points.weights.size()};
  std::vector<double*> outputs;
  for (std::size_t scalar_index = 0; BreakpointTrack& track : tracks) {
    for (std::vector<double>* field : {&track.positions, &track.scales}) {
      field->assign(rows.count, track.is_varying ? 0 : function->scalar(scalar_index++));
      if (track.is_varying) outputs.push_back(field->data());
    }
  }
  if (outputs.empty()) return tracks;
  const std::vector<double> zeros(rows.count);
  for (std::size_t k = 0; k < columns.size(); ++k)
    rows.columns[k] = points.columns[k].empty() ? zeros.data() : points.columns[k].data();
  CompiledFunction(varying, parameters, values, instruction_set).evaluate_rows(rows, outputs);
  return tracks;
}

void raise_conditioning_ranks(const Shape& shape, std::map<std::string, int>& ranks) {
  for (const Shape& part : shape.node().parts) raise_conditioning_ranks(part, ranks);
  if (!shape.node().parts.empty()) return;
  for (const Observable& x : shape.observables()) {
    for (const Observable& condition : shape.conditions())
      ranks[x.name()] = std::max(ranks[x.name()], ranks[condition.name()] + 1);
  }
}

}  // namespace

AxisEnvelope SequentialEnvelope::add_axis(const Expr& marginal, std::size_t index,
                                          const std::vector<Interval>& intervals,
                                          const EnvelopeResolution& resolution, bool is_last) {
  constexpr double max_tight_area = 1.5;
  // A larger area shows that the density differs so much between the points that it may also be
  // large elsewhere.
  constexpr double max_resolved_area = 6;
  const Observable& x = variables_[index];
  AxisEnvelope result;
  const std::vector<BreakpointTrack> tracks =
      compile_marginal(marginal, x, variables_, points_, parameters_, values_, result.function);
  AxisProfile profile(*result.function, points_, x, index,
                      std::vector<double>(points_.weights.size()));
  const auto fit_cells = [&](const std::vector<Interval>& shifted_intervals) {
    return fit_envelope_cells(
        [&](std::span<const double> positions) { return profile.evaluate_maxima(positions); },
        shifted_intervals, list_shifted_breakpoints(tracks, profile.shifts), resolution);
  };

  double area = infinity;
  std::vector<double> best_shifts = profile.shifts;
  const auto keep_if_smaller = [&](std::vector<EnvelopeCell> cells, std::optional<Expr> shift) {
    if (sum_areas(cells) >= area) return;
    area = sum_areas(cells);
    result.cells = std::move(cells);
    result.shift = std::move(shift);
    best_shifts = profile.shifts;
  };
  if (!x.node().variable->labels.empty()) {
    keep_if_smaller(fit_label_cells(profile, x, intervals), {});
  } else {
    for (const BreakpointTrack* track : select_moving_tracks(tracks)) {
      const Interval limits{std::ranges::min(track->positions), std::ranges::max(track->positions)};
      // The shift stays within `limits`, even if it is NaN, so that the cells cover the range.
      const Expr shift =
          smooth_min(smooth_max(limits.lower, track->breakpoint.position), limits.upper);
      const Interval range{intervals.front().lower, intervals.back().upper};
      if (limits.lower < 2 * range.lower - range.upper ||
          limits.upper > 2 * range.upper - range.lower)
        continue;
      profile.shifts = track->positions;
      keep_if_smaller(fit_cells({{range.lower - limits.upper, range.upper - limits.lower}}), shift);
      if (area < max_tight_area) break;
    }
    std::ranges::fill(profile.shifts, 0);
    if (area >= max_tight_area) keep_if_smaller(fit_cells(intervals), {});
  }
  const bool is_unresolved = area > max_resolved_area && profile.shifts.size() > 1;
  add_envelope_floor(result.cells, is_unresolved ? 1 : resolution.floor_fraction, x);
  profile.shifts = std::move(best_shifts);
  if (!is_last) points_ = extend_points(points_, profile, result.cells, index);
  return result;
}

std::vector<EnvelopeCell> build_envelope(const Expr& function, const Observable& x,
                                         const std::vector<Interval>& intervals,
                                         const std::vector<Parameter>& parameters,
                                         const Values& values, bool is_coarse) {
  return SequentialEnvelope({x}, {std::vector<std::vector<double>>(1), {1.0}}, parameters, values)
      .add_axis(function, 0, intervals, is_coarse ? coarse_envelope : fine_envelope, true)
      .cells;
}

std::vector<Observable> order_by_conditioning(const Shape& model) {
  std::vector<Observable> observables = model.observables();
  std::map<std::string, int> ranks;
  for (std::size_t pass = 1; pass < observables.size(); ++pass)
    raise_conditioning_ranks(model, ranks);
  std::ranges::stable_sort(observables, {}, [&](const Observable& x) { return ranks[x.name()]; });
  return observables;
}

}  // namespace femtobarn::stats
