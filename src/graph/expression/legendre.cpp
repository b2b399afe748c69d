#include "graph/expression/legendre.hpp"

#include <cmath>
#include <utility>

#include "core/error_message.hpp"
#include "femtobarn/graph/legendre.hpp"
#include "graph/expression/node.hpp"

namespace femtobarn::graph {
namespace {

constexpr int max_legendre_degree = 100;

/// Returns `value` as an integer. Throws unless it is one from 0 to `max_value`.
int check_legendre_index(std::string_view name, double value, int max_value) {
  if (!(value >= 0 && value <= max_value && value == std::floor(value))) {
    throw_error("the ", name, " of a Legendre function is ", value, "; give an integer from 0 to ",
                max_value);
  }
  return static_cast<int>(value);
}

int check_legendre_index(std::string_view name, const Expr& value, int max_value) {
  if (!is_constant(value))
    throw_error("the ", name, " of a Legendre function is a formula; give an integer");
  return check_legendre_index(name, value.value(), max_value);
}

/// Calls `visit` with the function of `order` at `x`, for each degree from `order` to `max_degree`.
template <class T, class Visitor>
void visit_legendre_functions(int max_degree, int order, const T& x, const Visitor& visit) {
  using std::sqrt;
  T current = 1.0;
  if (order > 0) {
    const T sine_squared = 1.0 - x * x;
    if (order % 2 == 1) current = sqrt(sine_squared);
    double double_factorial = 1;
    for (int k = 1; k <= order; ++k) {
      double_factorial *= 2 * k - 1;
      if (k % 2 == 0) current = current * sine_squared;
    }
    current = double_factorial * current;
  }
  visit(current);
  T previous = 0.0;
  for (int degree = order + 1; degree <= max_degree; ++degree) {
    const double scale = 1.0 / (degree - order);
    T next = (2 * degree - 1) * scale * x * current;
    if (degree > order + 1) next = next - (degree + order - 1) * scale * previous;
    previous = std::exchange(current, next);
    visit(current);
  }
}

Expr make_legendre_function(const Expr& degree, const Expr& order, const Expr& x) {
  const int max_degree = check_legendre_index("degree", degree, max_legendre_degree);
  return list_legendre_functions(max_degree, check_legendre_index("order", order, max_degree), x)
      .back();
}

}  // namespace

std::vector<Expr> list_legendre_functions(int max_degree, int order, const Expr& x) {
  std::vector<Expr> functions;
  visit_legendre_functions(max_degree, order, x,
                           [&](const Expr& function) { functions.push_back(function); });
  return functions;
}

double compute_assoc_legendre(double degree, double order, double x) {
  const int max_degree = check_legendre_index("degree", degree, max_legendre_degree);
  double result = 0;
  visit_legendre_functions(max_degree, check_legendre_index("order", order, max_degree), x,
                           [&](double value) { result = value; });
  return result;
}

Expr legendre(const Expr& degree, const Expr& x) {
  return record_call(make_legendre_function(degree, 0.0, x), {"legendre", {degree, x}});
}

Expr assoc_legendre(const Expr& degree, const Expr& order, const Expr& x) {
  return record_call(make_legendre_function(degree, order, x),
                     {"assoc_legendre", {degree, order, x}});
}

}  // namespace femtobarn::graph
