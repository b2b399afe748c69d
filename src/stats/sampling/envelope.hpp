#pragma once

// Step functions that lie above a function of one observable.

#include <array>
#include <functional>

#include "graph/quadrature/partition.hpp"
#include "stats/pdf/node.hpp"
#include "stats/sampling/trials.hpp"

namespace femtobarn::stats {

struct EnvelopeCell {
  Interval interval;
  double height;  ///< for a cell of zero width, its probability
};

/// How closely an envelope follows its function.
struct EnvelopeResolution {
  double max_excess_fraction;  ///< of the total area, in one cell
  double panel_growth;         ///< of the initial cells around a peak; see PanelGrowth
  int min_cell_count;          ///< in each interval
  double floor_fraction;       ///< see add_envelope_floor()
};

/// The positions within a cell at which a function is evaluated, as fractions of its width.
inline constexpr std::array envelope_cell_fractions{1e-6, 0.5, 1 - 1e-6};

/// Returns the non-negative values of a function at `positions`.
using EnvelopeFunction = std::function<std::vector<double>(std::span<const double> positions)>;

/// Returns the positions of `envelope_cell_fractions` in each of `cells`.
std::vector<double> list_cell_positions(std::span<const EnvelopeCell> cells);

/// Returns cells that cover `intervals`, each with the greatest value that `function` has at its
/// positions.
std::vector<EnvelopeCell> fit_envelope_cells(const EnvelopeFunction& function,
                                             const std::vector<Interval>& intervals,
                                             std::span<const BreakpointValue> breakpoints,
                                             const EnvelopeResolution& resolution);

double sum_areas(std::span<const EnvelopeCell> cells);

/// Raises each of `cells` of `x`, so that their area grows by `floor_fraction`. Throws if their
/// area is 0.
void add_envelope_floor(std::span<EnvelopeCell> cells, double floor_fraction, const Observable& x);

/// Throws if one of `values` of a PDF is not finite, or is negative beyond rounding errors.
/// Otherwise replaces negative values by 0. values[k] is at x = positions[k].
void validate_pdf_values(std::span<double> values, std::span<const double> positions,
                         const Observable& x);

/// Returns the alias table that selects each of `cells` in proportion to its area.
std::vector<AliasSlot> build_alias_table(const std::vector<EnvelopeCell>& cells);

}  // namespace femtobarn::stats
