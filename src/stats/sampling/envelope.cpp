#include "stats/sampling/envelope.hpp"

#include <algorithm>
#include <cmath>

#include "core/error_message.hpp"
#include "graph/quadrature/partition.hpp"

namespace femtobarn::stats {
namespace {

double get_width(const EnvelopeCell& cell) { return cell.interval.upper - cell.interval.lower; }
double get_area(const EnvelopeCell& cell) {
  return get_width(cell) > 0 ? get_width(cell) * cell.height : cell.height;
}

}  // namespace

double sum_areas(std::span<const EnvelopeCell> cells) {
  double total_area = 0;
  for (const EnvelopeCell& cell : cells) total_area += get_area(cell);
  return total_area;
}

std::vector<double> list_cell_positions(std::span<const EnvelopeCell> cells) {
  std::vector<double> positions;
  positions.reserve(cells.size() * envelope_cell_fractions.size());
  for (const EnvelopeCell& cell : cells) {
    for (const double fraction : envelope_cell_fractions)
      positions.push_back(std::lerp(cell.interval.lower, cell.interval.upper, fraction));
  }
  return positions;
}

void validate_pdf_values(std::span<double> values, std::span<const double> positions,
                         const Observable& x) {
  constexpr double relative_rounding_error = 1e-13;
  std::optional<double> highest;
  for (std::size_t k = 0; k < values.size(); ++k) {
    if (values[k] >= 0 && values[k] < infinity) continue;
    if (!highest) highest = std::ranges::max(values);
    if (!(values[k] < 0 && -values[k] < relative_rounding_error * highest.value())) {
      throw_error("the PDF is ", values[k], " at ", x.name(), " = ", positions[k],
                  ", so no events can be drawn; give values for which it is finite and >= 0");
    }
    values[k] = 0;
  }
}

std::vector<EnvelopeCell> fit_envelope_cells(const EnvelopeFunction& function,
                                             const std::vector<Interval>& intervals,
                                             std::span<const BreakpointValue> breakpoints,
                                             const EnvelopeResolution& resolution) {
  constexpr int max_rounds = 60;
  std::vector<EnvelopeCell> pending;
  for (const auto [lower, upper] : intervals) {
    const std::vector<double> cuts = PanelPartitioner()(
        lower, upper, breakpoints, PanelGrowth(resolution.panel_growth), resolution.min_cell_count);
    for (std::size_t k = 1; k < cuts.size(); ++k) pending.push_back({{cuts[k - 1], cuts[k]}, 0});
  }
  std::vector<EnvelopeCell> cells;
  for (int round = 0; !pending.empty(); ++round) {
    const std::vector<double> values = function(list_cell_positions(pending));
    const auto get_values = [&](std::size_t k) {
      return std::span(values).subspan(k * envelope_cell_fractions.size(),
                                       envelope_cell_fractions.size());
    };
    for (std::size_t k = 0; k < pending.size(); ++k)
      pending[k].height = std::ranges::max(get_values(k));
    const double total_area = sum_areas(cells) + sum_areas(pending);
    std::vector<EnvelopeCell> halves;
    for (std::size_t k = 0; k < pending.size(); ++k) {
      const auto [lower, upper] = pending[k].interval;
      const bool is_divisible = round < max_rounds &&
                                get_width(pending[k]) > 1e-9 * std::abs(lower) &&
                                cells.size() < 100'000;
      const double excess =
          (pending[k].height - std::ranges::min(get_values(k))) * get_width(pending[k]);
      if (is_divisible && excess > resolution.max_excess_fraction * total_area) {
        halves.insert(halves.end(),
                      {{{lower, 0.5 * (lower + upper)}, 0}, {{0.5 * (lower + upper), upper}, 0}});
      } else {
        cells.push_back(pending[k]);
      }
    }
    pending = std::move(halves);
  }
  return cells;
}

void add_envelope_floor(std::span<EnvelopeCell> cells, double floor_fraction, const Observable& x) {
  const double total_area = sum_areas(cells);
  if (!(total_area > 0))
    throw_error("the PDF is 0 on the whole range of '", x.name(), "', so no events can be drawn");
  // This area is added once by cell and once by length.
  const double floor_area = 0.5 * floor_fraction * total_area;
  const auto cell_count = static_cast<double>(cells.size());
  Interval hull{infinity, -infinity};
  for (const EnvelopeCell& cell : cells)
    hull = {std::min(hull.lower, cell.interval.lower), std::max(hull.upper, cell.interval.upper)};
  for (EnvelopeCell& cell : cells) {
    cell.height += get_width(cell) > 0 ? floor_area / (get_width(cell) * cell_count) +
                                             floor_area / (hull.upper - hull.lower)
                                       : 2 * floor_area / cell_count;
  }
}

std::vector<AliasSlot> build_alias_table(const std::vector<EnvelopeCell>& cells) {
  const double mean_area = sum_areas(cells) / static_cast<double>(cells.size());
  std::vector<double> relative_areas;
  std::vector<std::size_t> underfull;
  std::vector<std::size_t> overfull;
  for (const EnvelopeCell& cell : cells) {
    (get_area(cell) < mean_area ? underfull : overfull).push_back(relative_areas.size());
    relative_areas.push_back(get_area(cell) / mean_area);
  }
  // Maps the fractions from `start` to `end` linearly onto cell `k`.
  const auto make_slot_cell = [&](std::size_t k, double start, double end) -> AliasSlot::Cell {
    const double slope = end > start ? get_width(cells[k]) / (end - start) : 0;
    return {cells[k].interval.lower - slope * start, slope, cells[k].height};
  };
  std::vector<AliasSlot> slots;
  while (!underfull.empty() && !overfull.empty()) {
    const std::size_t k = underfull.back();
    const std::size_t alias = overfull.back();
    underfull.pop_back();
    slots.push_back(
        {relative_areas[k],
         {make_slot_cell(k, 0, relative_areas[k]), make_slot_cell(alias, relative_areas[k], 1)}});
    relative_areas[alias] -= 1 - relative_areas[k];
    if (relative_areas[alias] < 1) {
      underfull.push_back(alias);
      overfull.pop_back();
    }
  }
  for (const std::size_t k : underfull.empty() ? overfull : underfull)
    slots.push_back({1, {make_slot_cell(k, 0, 1), make_slot_cell(k, 0, 1)}});
  return slots;
}

}  // namespace femtobarn::stats
