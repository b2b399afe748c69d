// A piecewise constant function is two kinds of table lookups: from each argument to its part of
// the bin's index, and from that index to the value.

#include <algorithm>
#include <cmath>

#include "core/error_message.hpp"
#include "graph/expression/node.hpp"
#include "graph/expression/piecewise_polynomial.hpp"

namespace femtobarn::graph {
namespace {

constexpr double max_piecewise_bins = 1e6;
constexpr std::size_t max_varying_values = 1000;

void check_grid(const std::vector<Expr>& arguments, const std::vector<std::vector<double>>& edges,
                std::size_t value_count) {
  if (arguments.empty() || arguments.size() != edges.size()) {
    throw_error("piecewise has ", arguments.size(), " arguments and ", edges.size(),
                " lists of edges; give one list for each argument, and at least one");
  }
  double bin_count = 1;
  for (std::size_t axis = 0; axis < arguments.size(); ++axis) {
    if (arguments[axis].observables().empty())
      throw_error("piecewise's argument ", axis, " contains no observable");
    check_edges(format_message("piecewise's argument ", axis), edges[axis]);
    bin_count *= static_cast<double>(edges[axis].size() - 1);
  }
  if (bin_count > max_piecewise_bins)
    throw_error("piecewise has ", bin_count, " bins; the limit is ", max_piecewise_bins);
  if (bin_count != static_cast<double>(value_count))
    throw_error("piecewise has ", value_count, " values, but its edges make ", bin_count, " bins");
}

Expr make_bin_index(const std::vector<Expr>& arguments,
                    const std::vector<std::vector<double>>& edges) {
  std::vector<Expr> terms;
  double stride = 1;
  for (std::size_t axis = arguments.size(); axis-- > 0;) {
    std::vector<double> offsets(edges[axis].size() - 1);
    for (std::size_t bin = 0; bin < offsets.size(); ++bin)
      offsets[bin] = stride * static_cast<double>(bin);
    terms.push_back(make_step_function(arguments[axis], edges[axis], offsets));
    stride *= static_cast<double>(offsets.size());
  }
  return sum_expressions(terms);
}

Expr make_constant_array(const Expr& index, std::span<const double> values) {
  return make_spline(
      std::make_shared<const PiecewisePolynomial>(PiecewisePolynomial::make_array(values)), index,
      false);
}

}  // namespace

Expr make_step_function(const Expr& argument, std::span<const double> edges,
                        std::span<const double> values) {
  PiecewisePolynomial table(edges, 1, 1);
  for (int bin = 0; bin < table.panels; ++bin) table.at(bin, 0) = values[bin];
  return make_spline(std::make_shared<const PiecewisePolynomial>(std::move(table)), argument,
                     false);
}

void check_edges(std::string_view owner, std::span<const double> edges) {
  if (edges.size() < 2) throw_error(owner, " needs at least two edges");
  for (std::size_t k = 1; k < edges.size(); ++k) {
    if (!(edges[k - 1] < edges[k]) || std::isinf(edges[k] - edges[k - 1])) {
      throw_error(owner, " has the edges ", edges[k - 1], " and ", edges[k],
                  "; they must be finite and ascend");
    }
  }
}

Expr piecewise(const std::vector<Expr>& arguments, const std::vector<std::vector<double>>& edges,
               const std::vector<Expr>& values) {
  check_grid(arguments, edges, values.size());
  const Expr index = make_bin_index(arguments, edges);
  std::vector<double> constants(values.size());
  const auto is_scalar = [](const Expr& value) {
    return !is_constant(value) && !value.node().is_varying;
  };
  const auto scalar_count = std::ranges::count_if(values, is_scalar);
  const bool uses_gather = scalar_count > max_separate_steps;
  std::vector<Expr> terms;
  // The other bins read the first of the `scalars`, which is 0.
  std::vector<Expr> scalars{0.0};
  std::vector<double> scalar_indices(uses_gather ? values.size() : 0);
  for (std::size_t bin = 0; bin < values.size(); ++bin) {
    if (is_constant(values[bin])) {
      constants[bin] = values[bin].node().value;
      if (!std::isfinite(constants[bin]))
        throw_error("piecewise's value ", bin, " is ", constants[bin], "; it must be finite");
    } else if (uses_gather && is_scalar(values[bin])) {
      scalar_indices[bin] = static_cast<double>(scalars.size());
      scalars.push_back(values[bin]);
    } else if (terms.size() == max_varying_values) {
      throw_error("piecewise has more than ", max_varying_values,
                  " values that contain observables, which is the limit");
    } else {
      terms.push_back(where(abs(index - static_cast<double>(bin)) < 0.5, values[bin], 0.0));
    }
  }
  if (uses_gather)
    terms.push_back(make_gather(make_constant_array(index, scalar_indices), scalars));
  if (scalars.size() <= values.size()) terms.push_back(make_constant_array(index, constants));
  Expr result = sum_expressions(terms);
  for (std::size_t axis = 0; axis < arguments.size(); ++axis) {
    result = where(arguments[axis] < edges[axis].front(), 0.0,
                   where(arguments[axis] > edges[axis].back(), 0.0, result));
  }
  std::vector<Expr> all_arguments = arguments;
  all_arguments.insert(all_arguments.end(), values.begin(), values.end());
  return record_call(result, {"piecewise", std::move(all_arguments), edges});
}

Expr piecewise(const Expr& argument, const std::vector<double>& edges,
               const std::vector<Expr>& values) {
  return piecewise(std::vector{argument}, std::vector<std::vector<double>>{edges}, values);
}

}  // namespace femtobarn::graph
