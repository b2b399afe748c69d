#include "stats/amplitudes/integrals/implicit_curve.hpp"

#include <algorithm>
#include <cmath>

#include "femtobarn/core/interrupt.hpp"
#include "femtobarn/graph/expression.hpp"
#include "stats/amplitudes/integrals/function_scan.hpp"

namespace femtobarn::amplitudes {
namespace {

/// A wider peak is found by bisection.
constexpr double max_implicit_peak_width = 0.05;

/// Returns make_scan_grid() without the ends, at which a test of the boundary itself may flip.
std::vector<double> make_interior_grid(graph::Interval range) {
  const double margin = 1e-7 * (range.upper - range.lower);
  return make_scan_grid({range.lower + margin, range.upper - margin});
}

/// The searches for one curve on the slices of one pair.
class CurveSearch {
 public:
  CurveSearch(ImplicitCurve curve, const DalitzGeometry& geometry, int pair)
      : outer_grid(make_interior_grid(geometry.get_range(pair))),
        curve_(std::move(curve)),
        geometry_(geometry),
        pair_(pair) {}

  [[nodiscard]] std::vector<double> find_edges(double s) const {
    return find_crossings(make_scan(s, 1), make_inner_grid(s), curve_.levels);
  }

  [[nodiscard]] std::vector<ScanPeak> find_peaks(double s) const {
    return find_narrow_peaks(make_scan(s, -1), make_inner_grid(s));
  }

  /// Returns the peaks of the greatest value on each slice.
  [[nodiscard]] std::vector<ScanPeak> find_outer_peaks() const {
    const auto find_minimum = [&](double s) {
      const ScannedFunction scan = make_scan(s, -1);
      double minimum = graph::infinity;
      for (const double x : make_inner_grid(s)) minimum = std::fmin(minimum, scan(x));
      for (const ScanPeak peak : find_peaks(s)) minimum = std::fmin(minimum, scan(peak.position));
      return minimum;
    };
    return find_narrow_peaks(find_minimum, outer_grid);
  }

  /// Returns the slices between those that have an edge and those that have none. The distance from
  /// a level leads the search to a small closed curve.
  [[nodiscard]] std::vector<double> find_ends() const {
    const auto get_distance = [&](double s) {
      if (!find_edges(s).empty()) return -1.0;
      const ScannedFunction scan = make_scan(s, 1);
      double distance = graph::infinity;
      for (const double x : make_inner_grid(s)) {
        const double value = scan(x);
        for (const double level : curve_.levels)
          distance = std::fmin(distance, std::abs(value - level));
      }
      return distance;
    };
    return find_crossings(get_distance, outer_grid, std::array{0.0});
  }

  std::vector<double> outer_grid;

 private:
  static std::vector<ScanPeak> find_narrow_peaks(const ScannedFunction& function,
                                                 std::span<const double> grid) {
    std::vector<ScanPeak> peaks = find_scan_peaks(function, grid);
    std::erase_if(peaks, [&](ScanPeak peak) {
      return peak.width > max_implicit_peak_width * (grid.back() - grid.front());
    });
    return peaks;
  }

  [[nodiscard]] ScannedFunction make_scan(double s, double sign) const {
    return [this, s, sign](double x) {
      return sign * curve_.function(geometry_.get_invariants(pair_, s, x));
    };
  }

  [[nodiscard]] std::vector<double> make_inner_grid(double s) const {
    return make_interior_grid(geometry_.get_slice(pair_, s));
  }

  ImplicitCurve curve_;
  const DalitzGeometry& geometry_;
  int pair_;
};

/// For each edge of a curve on a slice, the number of other edges below it.
using EdgeRanks = std::vector<std::ptrdiff_t>;

/// Appends the positions between `lower` and `upper` at which `get_ranks` changes, by bisection.
void find_rank_changes(const std::function<EdgeRanks(double)>& get_ranks,
                       const std::pair<double, EdgeRanks>& lower,
                       const std::pair<double, EdgeRanks>& upper, std::vector<double>& changes) {
  constexpr std::size_t max_change_count = 2000;
  if (lower.second == upper.second || changes.size() >= max_change_count) return;
  InterruptScope::poll();
  const double s = 0.5 * (lower.first + upper.first);
  if (upper.first - lower.first < 1e-9 * s) {
    changes.push_back(s);
    return;
  }
  const std::pair middle(s, get_ranks(s));
  find_rank_changes(get_ranks, lower, middle, changes);
  find_rank_changes(get_ranks, middle, upper, changes);
}

}  // namespace

bool ImplicitCurve::is_present(const DalitzGeometry& geometry) const {
  const CurveSearch search(*this, geometry, DalitzGeometry::pair_12);
  const auto has_feature = [&](double s) {
    return levels.empty() ? !search.find_peaks(s).empty() : !search.find_edges(s).empty();
  };
  return std::ranges::any_of(search.outer_grid, has_feature) ||
         (levels.empty() ? !search.find_outer_peaks().empty() : !search.find_ends().empty());
}

void ImplicitCurve::add_to_inner_axis(const DalitzGeometry& geometry, int pair, double s,
                                      PanelAxis& axis) const {
  const CurveSearch search(*this, geometry, pair);
  if (!levels.empty()) {
    std::ranges::copy(search.find_edges(s), std::back_inserter(axis.edges));
    return;
  }
  for (const auto [position, width] : search.find_peaks(s))
    axis.singularities.push_back({position, width});
}

void ImplicitCurve::add_to_outer_axis(const DalitzGeometry& geometry, int pair,
                                      const std::function<std::vector<double>(double)>& list_edges,
                                      PanelAxis& axis) const {
  const CurveSearch search(*this, geometry, pair);
  if (levels.empty()) {
    for (const auto [position, width] : search.find_outer_peaks())
      axis.singularities.push_back({position, width});
    return;
  }
  std::vector<double> grid = search.outer_grid;
  const std::vector<double> ends = search.find_ends();
  for (std::size_t k = 1; k < ends.size(); ++k) grid.push_back(0.5 * (ends[k - 1] + ends[k]));
  std::ranges::sort(grid);
  const std::function<EdgeRanks(double)> get_ranks = [&](double s) {
    const std::vector<double> others = list_edges ? list_edges(s) : std::vector<double>();
    EdgeRanks ranks;
    for (const double edge : search.find_edges(s))
      ranks.push_back(std::ranges::count_if(others, [&](double other) { return other < edge; }));
    std::ranges::sort(ranks);
    return ranks;
  };
  std::vector<double> changes;
  std::pair lower(grid[0], get_ranks(grid[0]));
  for (const double s : std::span(grid).subspan(1)) {
    std::pair upper(s, get_ranks(s));
    find_rank_changes(get_ranks, lower, upper, changes);
    lower = std::move(upper);
  }
  // Where a slice touches the curve, its integral varies like the square root of the distance.
  for (const double s : changes) axis.singularities.push_back({s});
}

}  // namespace femtobarn::amplitudes
