#include "stats/pdf/tensor_spline.hpp"

#include <memory>
#include <numeric>
#include <span>

#include "graph/expression/node.hpp"
#include "graph/expression/piecewise_polynomial.hpp"

namespace femtobarn::stats {
namespace {

using PolynomialTable = std::shared_ptr<const PiecewisePolynomial>;

/// Returns the power coefficients of each B-spline that is not 0 on `panel`, in a variable that
/// runs from -1 to 1 there. This is the Cox-de Boor recurrence.
std::vector<std::vector<double>> expand_basis(const SplineBasis& basis, int panel) {
  const double* const knots = &basis.knots[panel + basis.degree];
  const double centre = std::midpoint(knots[0], knots[1]);
  const double half_width = 0.5 * (knots[1] - knots[0]);
  std::vector<std::vector<double>> splines{{1.0}};
  for (int degree = 1; degree <= basis.degree; ++degree) {
    std::vector next(degree + 1, std::vector<double>(degree + 1));
    for (int k = 0; k < degree; ++k) {
      const double lower = knots[k + 1 - degree];
      const double upper = knots[k + 1];
      for (int power = 0; power < degree; ++power) {
        const double scaled = splines[k][power] / (upper - lower);
        next[k][power] += scaled * (upper - centre);
        next[k][power + 1] -= scaled * half_width;
        next[k + 1][power] += scaled * (centre - lower);
        next[k + 1][power + 1] += scaled * half_width;
      }
    }
    splines = std::move(next);
  }
  return splines;
}

/// The index of the first B-spline that is not 0 at an argument, and the values from that one on.
struct BasisValues {
  Expr first_index;
  std::vector<Expr> values;
};

BasisValues evaluate_basis(const SplineBasis& basis, const Expr& argument) {
  const std::span<const double> edges = basis.get_panel_edges();
  std::vector<double> indices(edges.size() - 1);
  std::iota(indices.begin(), indices.end(), 0.0);
  BasisValues result{make_step_function(argument, edges, indices), {}};
  if (basis.degree == 0) return {result.first_index, {1.0}};
  std::vector<std::shared_ptr<PiecewisePolynomial>> tables(basis.degree + 1);
  for (auto& table : tables)
    table = std::make_shared<PiecewisePolynomial>(edges, basis.degree + 1, 1);
  for (int panel = 0; panel < std::ssize(indices); ++panel) {
    const std::vector<std::vector<double>> splines = expand_basis(basis, panel);
    for (int k = 0; k <= basis.degree; ++k) {
      for (int power = 0; power <= basis.degree; ++power)
        tables[k]->at(panel, power) = splines[k][power];
    }
  }
  result.values.reserve(tables.size());
  for (const auto& table : tables)
    result.values.push_back(make_spline(table, argument, basis.degree > 1));
  return result;
}

/// A spline with its coefficients as a table of the graph.
class SplineFunction {
 public:
  explicit SplineFunction(const TensorSpline& spline)
      : bases_(spline.bases),
        table_(std::make_shared<const PiecewisePolynomial>(
            PiecewisePolynomial::make_array(spline.coefficients))) {}

  /// The arguments are clamped to the domain.
  [[nodiscard]] Expr evaluate(const Expr& x, const Expr& y) const {
    const BasisValues rows = evaluate_basis(bases_[0], x);
    const BasisValues columns = evaluate_basis(bases_[1], y);
    const std::size_t stride = bases_[1].size();
    const Expr first_index = static_cast<double>(stride) * rows.first_index + columns.first_index;
    std::vector<Expr> row_terms(rows.values.size());
    std::vector<Expr> terms(columns.values.size());
    for (std::size_t row = 0; row < row_terms.size(); ++row) {
      for (std::size_t column = 0; column < terms.size(); ++column) {
        const Expr index = first_index + static_cast<double>(row * stride + column);
        terms[column] = columns.values[column] * make_spline(table_, index, false);
      }
      row_terms[row] = rows.values[row] * sum_expressions(terms);
    }
    return sum_expressions(row_terms);
  }

 private:
  std::array<SplineBasis, 2> bases_;
  PolynomialTable table_;
};

/// Returns an antiderivative of `spline` along `axis`.
TensorSpline integrate_spline(const TensorSpline& spline, std::size_t axis) {
  const SplineBasis& basis = spline.bases[axis];
  TensorSpline result{spline.bases, {}};
  SplineBasis& raised = result.bases[axis];
  raised.knots.insert(raised.knots.begin(), basis.knots.front());
  raised.knots.push_back(basis.knots.back());
  ++raised.degree;
  result.coefficients.resize(result.bases[0].size() * result.bases[1].size());
  const auto get_offset = [axis](const TensorSpline& owner, std::size_t index, std::size_t other) {
    return axis == 0 ? index * owner.bases[1].size() + other
                     : other * owner.bases[1].size() + index;
  };
  for (std::size_t index = 0; index < basis.size(); ++index) {
    const double area = (basis.knots[index + raised.degree] - basis.knots[index]) / raised.degree;
    for (std::size_t other = 0; other < spline.bases[1 - axis].size(); ++other) {
      result.coefficients[get_offset(result, index + 1, other)] =
          result.coefficients[get_offset(result, index, other)] +
          area * spline.coefficients[get_offset(spline, index, other)];
    }
  }
  return result;
}

Expr restrict_to_domain(const Expr& value, const Expr& argument, const SplineBasis& basis) {
  const std::span<const double> edges = basis.get_panel_edges();
  return where(argument < edges.front(), 0.0, where(argument > edges.back(), 0.0, value));
}

}  // namespace

Density make_spline_density(TensorSpline spline, const Observable& x, const Observable& y) {
  const auto shared = std::make_shared<const TensorSpline>(std::move(spline));
  const auto integrate_box = [shared, x, y](const Box& box) {
    const std::array sides{find_side(box, x), find_side(box, y)};
    TensorSpline antiderivative = *shared;
    for (const std::size_t axis : {0, 1}) {
      if (sides[axis] != nullptr) antiderivative = integrate_spline(antiderivative, axis);
    }
    const SplineFunction function(antiderivative);
    const auto integrate_along_y = [&](const Expr& at) {
      if (sides[1] == nullptr)
        return restrict_to_domain(function.evaluate(at, y), y, shared->bases[1]);
      return function.evaluate(at, sides[1]->upper) - function.evaluate(at, sides[1]->lower);
    };
    const Expr integral =
        sides[0] == nullptr
            ? restrict_to_domain(integrate_along_y(x), x, shared->bases[0])
            : integrate_along_y(sides[0]->upper) - integrate_along_y(sides[0]->lower);
    return smooth_max(integral, 0.0);  // a difference may round to below 0
  };
  return {integrate_box({}), integrate_box};
}

}  // namespace femtobarn::stats
