// BSpline: a piecewise polynomial that is linear in its coefficients.

#include <algorithm>

#include "core/error_message.hpp"
#include "femtobarn/stats/oscillating_decay.hpp"
#include "graph/expression/piecewise_polynomial.hpp"
#include "graph/expression/spline_channel.hpp"
#include "stats/pdf/curve.hpp"

namespace femtobarn::stats {
namespace {

constexpr int max_b_spline_degree = 5;
constexpr std::size_t max_b_spline_knots = 200;

/// Returns the `degree` + 1 basis functions that are not 0 on `panel`, by the recursion of Cox and
/// de Boor. Each is a list of coefficients of the powers of the panel's local coordinate.
std::vector<std::vector<double>> expand_b_splines(const std::vector<double>& knots, int panel,
                                                  int degree) {
  const auto get_knot = [&](int index) {
    return knots[std::clamp(index, 0, static_cast<int>(knots.size()) - 1)];
  };
  const double centre = 0.5 * (knots[panel] + knots[panel + 1]);
  const double half_width = 0.5 * (knots[panel + 1] - knots[panel]);
  std::vector<std::vector<double>> functions{{1.0}};
  for (int order = 1; order <= degree; ++order) {
    std::vector raised(order + 1, std::vector<double>(order + 1));
    for (int k = 0; k < order; ++k) {
      const double lower = get_knot(panel + k + 1 - order);
      const double length = get_knot(panel + k + 1) - lower;
      for (int power = 0; power < order; ++power) {
        const double value = functions[k][power];
        raised[k + 1][power] += value * (centre - lower) / length;
        raised[k + 1][power + 1] += value * half_width / length;
        raised[k][power] += value * (1 - (centre - lower) / length);
        raised[k][power + 1] -= value * half_width / length;
      }
    }
    functions = std::move(raised);
  }
  return functions;
}

/// The constant coefficients share the last channel of one table, and each other has its own.
Curve make_b_spline(const Observable& x, const std::vector<double>& knots,
                    const std::vector<Expr>& coefficients, int degree) {
  if (degree < 1 || degree > max_b_spline_degree)
    throw_error("BSpline's degree is ", degree, "; give 1 to ", max_b_spline_degree);
  if (knots.size() < 2 || knots.size() > max_b_spline_knots)
    throw_error("BSpline has ", knots.size(), " knots; give 2 to ", max_b_spline_knots);
  check_edges("BSpline", knots);
  if (coefficients.size() != knots.size() + degree - 1) {
    throw_error("BSpline has ", coefficients.size(), " coefficients; with ", knots.size(),
                " knots and degree ", degree, ", give ", knots.size() + degree - 1);
  }
  std::vector<Expr> factors;
  std::vector<int> channels;
  channels.reserve(coefficients.size());
  for (const Expr& coefficient : coefficients) {
    channels.push_back(static_cast<int>(factors.size()));
    if (!is_constant(coefficient)) factors.push_back(coefficient);
  }
  const auto constant_channel = static_cast<int>(factors.size());
  const auto table = std::make_shared<PiecewisePolynomial>(knots, degree + 1, constant_channel + 1);
  for (int panel = 0; panel < table->panels; ++panel) {
    for (int index = panel; const auto& powers : expand_b_splines(knots, panel, degree)) {
      const bool is_number = is_constant(coefficients[index]);
      for (int power = 0; power <= degree; ++power) {
        table->at(panel, power, is_number ? constant_channel : channels[index]) +=
            powers[power] * (is_number ? coefficients[index].value() : 1);
      }
      ++index;
    }
  }
  const Expr spline = make_spline(table, x, true);
  std::vector terms{select_spline_channel(spline, constant_channel)};
  terms.reserve(factors.size() + 1);
  for (int k = 0; k < constant_channel; ++k)
    terms.push_back(factors[k] * select_spline_channel(spline, k));
  return {.value = sum_expressions(terms), .sign_guards = coefficients};
}

}  // namespace

void add_b_spline_kind(KindTable& table) {
  using enum ArgumentRole;
  table.push_back(define_curve(
      "BSpline", make_b_spline,
      {{"x", observable}, {"knots", other}, {"coefficients", coefficient}, {"degree", other}}));
}

BSpline::BSpline(const Observable& x, const std::vector<double>& knots,
                 const std::vector<Expr>& coefficients, int degree)
    : Shape(make_shape_from_list("BSpline", {x, knots, coefficients, degree})) {}

}  // namespace femtobarn::stats
