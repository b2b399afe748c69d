// Functions on a grid of the plain or the square Dalitz plot. They use only public operations, so
// that they can be parts of users' formulas.

#include <algorithm>
#include <cmath>

#include "core/error_message.hpp"
#include "femtobarn/amplitudes/dalitz_plot.hpp"
#include "graph/expression/analysis.hpp"
#include "stats/amplitudes/model/fields.hpp"
#include "stats/amplitudes/model/interpolation.hpp"

namespace femtobarn::amplitudes {
namespace {

constexpr std::size_t max_interpolated_bins = 40'000;

Expr make_map_coordinate(const DalitzPlot& plot, const std::string& axis, Pair pair,
                         std::span<const double> edges) {
  if (axis == "m_prime") return plot.get_m_prime(pair);
  if (axis != "theta_prime") return plot.get_squared_mass({axis[1] - '0', axis[2] - '0'});
  const Expr angle = plot.get_theta_prime(pair);
  const auto is_identical = [&](int particle) {
    return std::ranges::count(plot.identical(), particle) > 0;
  };
  const bool is_folded =
      is_identical(pair.first) && is_identical(pair.second) && std::abs(edges.back() - 0.5) < 1e-9;
  return is_folded ? where(angle > 0.5, 1.0 - angle, angle) : angle;
}

std::vector<double> list_bin_centres(std::span<const double> edges) {
  std::vector<double> centres(edges.size() - 1);
  for (std::size_t k = 0; k < centres.size(); ++k) centres[k] = (edges[k] + edges[k + 1]) / 2;
  return centres;
}

/// Sets each empty bin whose centre lies outside the boundary to NaN. Such a bin has no
/// information, and would pull the interpolation towards 0.
void mark_unphysical_bins(std::vector<double>& values, const DalitzMap& map,
                          const DalitzPlot& plot) {
  const auto& axes = map.options().axes;
  const double total =
      replace_variables(plot.s23(), {{plot.s12().name(), 0.0}, {plot.s13().name(), 0.0}}).value();
  const Expr is_inside = plot.is_inside();
  const std::vector<double> second_centres = list_bin_centres(map.edges()[1]);
  auto value = values.begin();
  for (const double first : list_bin_centres(map.edges()[0])) {
    for (const double second : second_centres) {
      const auto get_coordinate = [&](std::string_view axis) {
        if (axis == axes[0]) return first;
        return axis == axes[1] ? second : total - first - second;
      };
      const auto is_physical = [&] {
        return replace_variables(is_inside, {{plot.s12().name(), get_coordinate("s12")},
                                             {plot.s13().name(), get_coordinate("s13")}})
                   .value() != 0;
      };
      if (*value == 0 && !is_physical()) *value = std::nan("");
      ++value;
    }
  }
}

/// Replaces each NaN by the mean of its known neighbours, layer by layer.
void fill_unknown_bins(std::vector<double>& values, std::size_t column_count) {
  for (bool is_changed = true; is_changed;) {
    is_changed = false;
    const std::vector<double> known = values;
    for (std::size_t bin = 0; bin < known.size(); ++bin) {
      if (!std::isnan(known[bin])) continue;
      double total = 0;
      int count = 0;
      const auto add_neighbour = [&](bool exists, std::size_t neighbour) {
        if (!exists || std::isnan(known[neighbour])) return;
        total += known[neighbour];
        ++count;
      };
      add_neighbour(bin % column_count > 0, bin - 1);
      add_neighbour((bin + 1) % column_count > 0, bin + 1);
      add_neighbour(bin >= column_count, bin - column_count);
      add_neighbour(bin + column_count < known.size(), bin + column_count);
      if (count > 0) values[bin] = total / count;
      is_changed = is_changed || count > 0;
    }
  }
}

/// The interpolation between the bin centres of one axis. Beyond the outermost centres, a cubic
/// continues and a linear interpolation is constant.
class MapAxis {
 public:
  MapAxis(std::span<const double> edges, bool is_cubic)
      : knots_(list_bin_centres(edges)), is_cubic_(is_cubic && knots_.size() > 1) {
    if (!is_cubic_) {
      knots_.insert(knots_.begin(), edges.front());
      knots_.push_back(edges.back());
    }
    panel_edges_ = knots_;
    panel_edges_.front() = edges.front();
    panel_edges_.back() = edges.back();
  }

  [[nodiscard]] const std::vector<double>& panel_edges() const { return panel_edges_; }
  [[nodiscard]] std::size_t term_count() const { return is_cubic_ ? 4 : 2; }

  /// Returns the polynomials through the `values` at the bin centres.
  [[nodiscard]] std::vector<CubicPanel> interpolate(std::vector<double> values) const {
    if (is_cubic_) return interpolate_values(knots_, values, Interpolation::not_a_knot_cubic);
    values.insert(values.begin(), double{values.front()});
    values.push_back(double{values.back()});
    return interpolate_values(knots_, values, Interpolation::linear);
  }

  /// Returns the variable of the polynomials.
  [[nodiscard]] Expr make_local_coordinate(const Expr& x) const {
    const std::vector<double> centres = list_bin_centres(knots_);
    return x - piecewise(x, panel_edges_, {centres.begin(), centres.end()});
  }

 private:
  std::vector<double> knots_;
  bool is_cubic_;
  std::vector<double> panel_edges_;
};

/// Returns the tensor product of the interpolations along the two axes.
Expr make_interpolated_map(std::span<const double> values, const std::vector<Expr>& coordinates,
                           const std::array<std::vector<double>, 2>& edges, bool is_cubic) {
  const MapAxis first(edges[0], is_cubic);
  const MapAxis second(edges[1], is_cubic);
  const std::size_t row_count = edges[0].size() - 1;
  const std::size_t column_count = edges[1].size() - 1;
  std::vector<std::vector<CubicPanel>> rows(row_count);
  for (std::size_t row = 0; row < row_count; ++row) {
    const auto row_values = values.subspan(row * column_count, column_count);
    rows[row] = second.interpolate({row_values.begin(), row_values.end()});
  }
  const Expr u = first.make_local_coordinate(coordinates[0]);
  const Expr v = second.make_local_coordinate(coordinates[1]);
  const std::size_t panel_count = rows[0].size();
  Expr result;
  for (std::size_t v_power = second.term_count(); v_power-- > 0;) {
    std::vector<std::vector<CubicPanel>> columns(panel_count);
    for (std::size_t panel = 0; panel < panel_count; ++panel) {
      std::vector<double> column(row_count);
      for (std::size_t row = 0; row < row_count; ++row) column[row] = rows[row][panel][v_power];
      columns[panel] = first.interpolate(std::move(column));
    }
    Expr polynomial;
    for (std::size_t u_power = first.term_count(); u_power-- > 0;) {
      std::vector<Expr> table(columns[0].size() * panel_count);
      for (std::size_t cell = 0; cell < table.size(); ++cell)
        table[cell] = columns[cell % panel_count][cell / panel_count][u_power];
      const Expr coefficient =
          piecewise(coordinates, {first.panel_edges(), second.panel_edges()}, table);
      polynomial = is_constant(polynomial) ? coefficient : polynomial * u + coefficient;
    }
    result = is_constant(result) ? polynomial : result * v + polynomial;
  }
  // A cubic can overshoot, and rounding can make a linear interpolation to 0 negative.
  const bool can_be_negative = is_cubic || std::ranges::count(values, 0.0) > 0;
  return can_be_negative ? where(result < 0.0, 0.0, result) : result;
}

}  // namespace

DalitzMap::DalitzMap(const std::vector<double>& values,
                     const std::array<std::vector<double>, 2>& edges,
                     const DalitzMapOptions& options)
    : DalitzMap(Record("DalitzMap", {{"values", values},
                                     {"first_axis", options.axes[0]},
                                     {"first_edges", edges[0]},
                                     {"second_axis", options.axes[1]},
                                     {"second_edges", edges[1]},
                                     {"pair", make_pair_field(options.pair)},
                                     {"interpolation", options.interpolation}})) {}

DalitzMap::DalitzMap(const Record& record) : Record(record) {
  check_record_kind(record, "DalitzMap");
  options_ = {{get_field<std::string>("first_axis"), get_field<std::string>("second_axis")},
              read_pair("DalitzMap", record).value_or(Pair{1, 2}),
              get_field<std::string>("interpolation")};
  edges_ = {get_field<std::vector<double>>("first_edges"),
            get_field<std::vector<double>>("second_edges")};
  const auto& axes = options_.axes;
  for (std::size_t k = 0; k < 2; ++k) {
    check_choice("DalitzMap: an axis", axes[k], {"s12", "s13", "s23", "m_prime", "theta_prime"});
    check_edges("DalitzMap's axis '" + axes[k] + "'", edges_[k]);
  }
  if (axes[0] == axes[1] || axes[0].starts_with('s') != axes[1].starts_with('s')) {
    throw_error("DalitzMap has the axes '", axes[0], "' and '", axes[1],
                "'; give two different squared masses, or 'm_prime' and 'theta_prime'");
  }
  check_choice("DalitzMap: `interpolation`", options_.interpolation,
               {"constant", "linear", "cubic"});
  const auto values = get_field<std::vector<double>>("values");
  const std::size_t bin_count = (edges_[0].size() - 1) * (edges_[1].size() - 1);
  if (values.size() != bin_count)
    throw_error("DalitzMap has ", values.size(), " values, but its edges make ", bin_count,
                " bins");
  if (options_.interpolation != "constant" && bin_count > max_interpolated_bins) {
    throw_error("DalitzMap has ", bin_count, " bins; with interpolation the limit is ",
                max_interpolated_bins);
  }
  for (std::size_t bin = 0; bin < bin_count; ++bin) {
    if (values[bin] < 0 || std::isinf(values[bin])) {
      throw_error("DalitzMap: the value at index ", bin, " is ", values[bin],
                  "; it must be finite and at least 0, or NaN if it is unknown");
    }
  }
  if (std::ranges::none_of(values, [](double value) { return value > 0; }))
    throw_error("DalitzMap has no positive value");
}

bool DalitzMap::is_square() const { return !options_.axes[0].starts_with('s'); }

Expr DalitzMap::make_expression(const DalitzPlot& plot) const {
  const std::vector coordinates{
      make_map_coordinate(plot, options_.axes[0], options_.pair, edges_[0]),
      make_map_coordinate(plot, options_.axes[1], options_.pair, edges_[1])};
  const bool is_interpolated = options_.interpolation != "constant";
  auto values = get_field<std::vector<double>>("values");
  if (is_interpolated && !is_square()) mark_unphysical_bins(values, *this, plot);
  fill_unknown_bins(values, edges_[1].size() - 1);
  if (is_interpolated)
    return make_interpolated_map(values, coordinates, edges_, options_.interpolation == "cubic");
  return piecewise(coordinates, {edges_[0], edges_[1]}, {values.begin(), values.end()});
}

}  // namespace femtobarn::amplitudes
