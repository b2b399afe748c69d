#include "stats/amplitudes/integrals/dalitz_features.hpp"

#include <algorithm>
#include <set>
#include <tuple>

#include "graph/expression/dependence.hpp"
#include "graph/expression/piecewise_polynomial.hpp"
#include "stats/amplitudes/integrals/function_scan.hpp"
#include "stats/amplitudes/integrals/point_program.hpp"

namespace femtobarn::amplitudes {
namespace {

using FeatureCoordinate = DalitzFeature::Coordinate;

/// Whether `a` and `b` differ by rounding errors, compared with a function's `variation`.
bool is_rounding_difference(double a, double b, double variation) {
  return std::abs(a - b) <= 1e-9 * std::min(variation, 1e3 * (std::abs(a) + std::abs(b)));
}

class FeatureFinder {
 public:
  FeatureFinder(const DalitzSpace& space, const Values& values) : space_(space), scalars_(values) {
    for (int pair = 0; pair < DalitzGeometry::pair_count; ++pair) {
      const auto [lower, upper] = space.geometry.get_range(pair);
      mass_grids_[pair] = make_scan_grid({std::sqrt(lower), std::sqrt(upper)});
      for (double& mass : mass_grids_[pair]) mass *= mass;
    }
  }

  DalitzFeatures find_features(std::span<const Expr> functions) && {
    std::vector<Expr> radicands;
    visit_nodes(functions, [&](const Expr& expr) {
      const ExprNode& node = expr.node();
      if (!node.is_varying || node.op == Op::search || node.op == Op::table ||
          node.op == Op::integral)
        return false;
      if (node.op == Op::sqrt || node.op == Op::log) radicands.push_back(node.operands[0]);
      add_node(node);
      return true;
    });
    remove_duplicates();
    mark_thresholds(radicands);
    return std::move(result_);
  }

 private:
  using Visitor = std::function<void(PointProgram&, const DalitzFeature&)>;

  void add_node(const ExprNode& node) {
    const std::vector<Expr>& operands = node.operands;
    if (node.op == Op::less) {
      add_edges(differences_.emplace_back(operands[0] - operands[1]), std::array{0.0},
                operands[0].node().op != Op::stop_gradient);
    } else if (node.op == Op::spline && !node.spline->is_array) {
      add_edges(operands[0], node.spline->edges(), node.order == 0);
    } else if (node.op == Op::floor) {
      add_edges(operands[0], {}, true);
    } else if (node.op == Op::reciprocal) {
      add_peaks(operands[0], [](double value) { return std::log(std::abs(value)); });
    } else if (node.op == Op::exp) {
      // Unlike a pole, an exponential peak has no tails that would lead a bisection to it.
      const std::size_t count = result_.list.size() + result_.implicit_curves.size();
      if (!add_peaks(operands[0], [](double value) { return -value; }))
        add_implicit_curve(operands[0], {});
      result_.has_exponential_peak |= result_.list.size() + result_.implicit_curves.size() > count;
    }
  }

  /// `fraction` is the position in the range of the pair's squared mass.
  [[nodiscard]] std::array<double, 3> get_probe(int pair, double fraction, double cosine) const {
    const auto [lower, upper] = space_.geometry.get_range(pair);
    return get_point(pair, std::lerp(lower, upper, fraction), cosine);
  }

  [[nodiscard]] std::array<double, 3> get_point(int pair, double s, double cosine) const {
    return space_.geometry.get_invariants(pair, s, space_.geometry.get_position(pair, s, cosine));
  }

  static double evaluate_at(PointProgram& program, const std::array<double, 3>& point) {
    return program(point[DalitzGeometry::pair_12], point[DalitzGeometry::pair_13]);
  }

  /// Whether `program` varies with one `coordinate` of `pair`, but not with its other one.
  bool is_function_of(PointProgram& program, FeatureCoordinate coordinate, int pair) const {
    const auto evaluate = [&](double varied, double other) {
      return evaluate_at(program, coordinate == FeatureCoordinate::mass
                                      ? get_probe(pair, varied, 2 * other - 1)
                                      : get_probe(pair, other, 2 * varied - 1));
    };
    const std::array values{evaluate(0.071, 0.53), evaluate(0.867, 0.53)};
    const double variation = std::abs(values[1] - values[0]);
    return variation > 0 && std::isfinite(variation) &&
           is_rounding_difference(values[0], evaluate(0.071, 0.03), variation) &&
           is_rounding_difference(values[0], evaluate(0.071, 0.96), variation) &&
           is_rounding_difference(values[1], evaluate(0.867, 0.04), variation) &&
           is_rounding_difference(values[1], evaluate(0.867, 0.97), variation);
  }

  /// If `program` is linear in the squared masses, returns the curve on which it is 0.
  std::optional<DalitzFeature> find_linear_form(PointProgram& program) const {
    constexpr int pair = DalitzGeometry::pair_12;
    constexpr int inner = DalitzGeometry::pair_13;
    const std::array origin = get_probe(pair, 0.31, -0.6);
    const std::array along_inner = get_probe(pair, 0.31, 0.7);
    const std::array along_both = get_probe(pair, 0.77, 0.1);
    const double value = evaluate_at(program, origin);
    const double inner_change = evaluate_at(program, along_inner) - value;
    const double change = evaluate_at(program, along_both) - value;
    DalitzFeature form{DalitzFeature::Kind::edge, FeatureCoordinate::linear};
    std::array<double, 3>& slopes = form.coefficients;
    slopes[inner] = inner_change / (along_inner[inner] - origin[inner]);
    slopes[pair] = (change - slopes[inner] * (along_both[inner] - origin[inner])) /
                   (along_both[pair] - origin[pair]);
    form.position = slopes[pair] * origin[pair] + slopes[inner] * origin[inner] - value;
    const double variation = std::abs(inner_change) + std::abs(change);
    if (!(variation > 0 && std::isfinite(variation))) return {};
    for (int other = 0; other < DalitzGeometry::pair_count; ++other) {
      for (const std::array point : {get_probe(other, 0.03, 0.23), get_probe(other, 0.95, -0.4)}) {
        const double predicted =
            slopes[pair] * point[pair] + slopes[inner] * point[inner] - form.position;
        if (!(std::abs(evaluate_at(program, point) - predicted) <= 1e-9 * variation)) return {};
      }
    }
    return form;
  }

  /// Returns the coordinate of which `program` is a function, with the position 0.
  std::optional<DalitzFeature> classify(PointProgram& program) const {
    for (const FeatureCoordinate coordinate : {FeatureCoordinate::mass, FeatureCoordinate::angle}) {
      for (int pair = 0; pair < DalitzGeometry::pair_count; ++pair) {
        if (!is_function_of(program, coordinate, pair)) continue;
        DalitzFeature form = make_mass_edge(pair, 0);
        form.coordinate = coordinate;
        return form;
      }
    }
    return find_linear_form(program);
  }

  /// Calls `visit` if `function` depends on one coordinate. Otherwise calls it for each branch of a
  /// function such as min(s13, s23) that does. Returns whether that covers all branches.
  bool visit_forms(const Expr& function, const Visitor& visit) {
    constexpr std::size_t max_branch_patterns = 12;
    if (!function.node().is_varying) return true;
    PointProgram program(function, space_.s12, space_.s13, scalars_);
    if (const std::optional<DalitzFeature> form = classify(program)) {
      visit(program, *form);
      return true;
    }
    if (!program.has_branches()) return false;
    std::set<std::uint64_t> patterns;
    for (int pair = 0; pair < DalitzGeometry::pair_count; ++pair) {
      for (const double fraction : {0.04, 0.45, 0.93}) {
        for (const double cosine : {-0.8, -0.1, 0.1, 0.8}) {
          evaluate_at(program, get_probe(pair, fraction, cosine));
          patterns.insert(program.get_branches());
        }
      }
    }
    if (patterns.size() == 1 || patterns.size() > max_branch_patterns) return false;
    bool is_covered = true;
    for (const std::uint64_t pattern : patterns) {
      program.force_branches(pattern);
      const std::optional<DalitzFeature> form = classify(program);
      if (form) visit(program, *form);
      is_covered = is_covered && form;
    }
    return is_covered;
  }

  void add_implicit_curve(const Expr& function, std::vector<double> levels) {
    PointProgram program(function, space_.s12, space_.s13, scalars_);
    if (!std::isfinite(evaluate_at(program, get_probe(0, 0.4, 0.1))) ||
        (DependenceAnalysis(space_.s12).is_piecewise_constant(function) &&
         DependenceAnalysis(space_.s13).is_piecewise_constant(function)))
      return;
    // The capture of `function` keeps the program's nodes alive.
    ImplicitCurve curve{[function, program](const std::array<double, 3>& point) mutable {
                          return evaluate_at(program, point);
                        },
                        std::move(levels)};
    if (curve.is_present(space_.geometry)) result_.implicit_curves.push_back(std::move(curve));
  }

  /// Returns `program` as a function of the coordinate of `form`, which is a mass or an angle.
  ScannedFunction make_scan(PointProgram& program, const DalitzFeature& form) const {
    return [this, &program, form](double position) {
      return evaluate_at(program, form.coordinate == FeatureCoordinate::mass
                                      ? get_point(form.pair, position, 0.06)
                                      : get_probe(form.pair, 0.53, position));
    };
  }

  [[nodiscard]] std::span<const double> get_grid(const DalitzFeature& form) const {
    return form.coordinate == FeatureCoordinate::mass ? mass_grids_[form.pair] : angle_grid_;
  }

  /// Returns the integers between the least and the greatest value of `program`, unless they are
  /// too many for a quadrature.
  std::vector<double> list_integer_levels(PointProgram& program) const {
    constexpr double max_level_count = 1000;
    double least = infinity;
    double greatest = -infinity;
    for (int pair = 0; pair < DalitzGeometry::pair_count; ++pair) {
      for (const double s : mass_grids_[pair]) {
        for (const double cosine : {-1 + 1e-9, 1 - 1e-9}) {
          const double value = evaluate_at(program, get_point(pair, s, cosine));
          least = std::fmin(least, std::floor(value));
          greatest = std::fmax(greatest, std::ceil(value));
        }
      }
    }
    if (!(greatest >= least && greatest - least < max_level_count)) return {};
    std::vector<double> levels(static_cast<std::size_t>(greatest - least) + 1);
    for (std::size_t k = 0; k < levels.size(); ++k) levels[k] = least + static_cast<double>(k);
    return levels;
  }

  /// Adds the curves on which `function` crosses one of `levels`, or an integer if there are none.
  /// Unless `is_sharp`, only a higher derivative jumps there, and a search is not worth its time.
  void add_edges(const Expr& function, std::span<const double> given_levels, bool is_sharp) {
    std::vector<double> levels(given_levels.begin(), given_levels.end());
    if (levels.empty()) {
      PointProgram program(function, space_.s12, space_.s13, scalars_);
      levels = list_integer_levels(program);
    }
    const bool is_covered = visit_forms(function, [&](PointProgram& program, DalitzFeature form) {
      const bool is_linear = form.coordinate == FeatureCoordinate::linear;
      const double origin = form.position;
      for (const double position :
           is_linear ? levels : find_crossings(make_scan(program, form), get_grid(form), levels)) {
        form.position = origin + position;
        result_.list.push_back(form);
      }
    });
    if (!is_covered && is_sharp && !levels.empty()) add_implicit_curve(function, std::move(levels));
  }

  /// Adds the peaks of exp(-transform(function)). Returns whether they are all of a simple form.
  bool add_peaks(const Expr& function, double (*transform)(double)) {
    return visit_forms(function, [&](PointProgram& program, DalitzFeature form) {
      if (form.coordinate == FeatureCoordinate::linear) return;
      const ScannedFunction scan = make_scan(program, form);
      const std::span<const double> grid = get_grid(form);
      form.kind = DalitzFeature::Kind::peak;
      for (const auto [position, width] :
           find_scan_peaks([&](double x) { return transform(scan(x)); }, grid)) {
        form.position = position;
        form.width = width;
        if (width < max_relative_width * (grid.back() - grid.front())) result_.list.push_back(form);
      }
    });
  }

  void remove_duplicates() {
    const auto get_family = [](const DalitzFeature& feature) {
      return std::tie(feature.kind, feature.coordinate, feature.pair, feature.coefficients);
    };
    std::ranges::sort(result_.list, [&](const DalitzFeature& a, const DalitzFeature& b) {
      return std::tuple(get_family(a), a.position) < std::tuple(get_family(b), b.position);
    });
    const auto are_equal = [&](const DalitzFeature& a, const DalitzFeature& b) {
      const double tolerance = 0.2 * std::min(a.width, b.width) + 1e-11 * std::abs(a.position);
      return get_family(a) == get_family(b) && std::abs(a.position - b.position) <= tolerance &&
             std::abs(a.width - b.width) <= tolerance;
    };
    const auto duplicates = std::ranges::unique(result_.list, are_equal);
    result_.list.erase(duplicates.begin(), duplicates.end());
  }

  /// Turns each edge in a mass at which one of `radicands` vanishes into a threshold.
  void mark_thresholds(std::span<const Expr> radicands) {
    const auto is_candidate = [](const DalitzFeature& feature) {
      return feature.kind == DalitzFeature::Kind::edge &&
             feature.coordinate == FeatureCoordinate::mass;
    };
    if (std::ranges::none_of(result_.list, is_candidate)) return;
    for (const Expr& radicand : radicands) {
      visit_forms(radicand, [&](PointProgram& program, const DalitzFeature& form) {
        if (form.coordinate != FeatureCoordinate::mass) return;
        const ScannedFunction scan = make_scan(program, form);
        for (DalitzFeature& feature : result_.list) {
          if (!is_candidate(feature) || feature.pair != form.pair) continue;
          const auto vanishes_from = [&](double side) {
            const double distant = std::abs(scan(feature.position * (1 + 1e-5 * side)));
            return std::abs(scan(feature.position * (1 + 1e-9 * side))) < 0.1 * distant;
          };
          if (vanishes_from(1) || vanishes_from(-1)) feature.kind = DalitzFeature::Kind::threshold;
        }
      });
    }
  }

  /// A peak that is wider than this fraction of its coordinate's range needs no special panels.
  static constexpr double max_relative_width = 0.15;

  const DalitzSpace& space_;
  ScalarCache scalars_;
  std::array<std::vector<double>, DalitzGeometry::pair_count> mass_grids_;
  std::vector<double> angle_grid_ = make_scan_grid({-1, 1});
  std::vector<Expr> differences_;  // kept alive for `scalars_`
  DalitzFeatures result_;
};

}  // namespace

DalitzFeatures find_dalitz_features(const DalitzSpace& space, std::span<const Expr> functions,
                                    const Values& values) {
  return FeatureFinder(space, values).find_features(functions);
}

DalitzFeature make_mass_edge(int pair, double position) {
  DalitzFeature edge{DalitzFeature::Kind::edge, DalitzFeature::Coordinate::mass, pair};
  edge.coefficients[pair] = 1;
  edge.position = position;
  return edge;
}

}  // namespace femtobarn::amplitudes
