#include <algorithm>
#include <cmath>

#include "core/error_message.hpp"
#include "core/linear_algebra.hpp"
#include "graph/expression/blinding.hpp"
#include "stats/likelihood/term.hpp"

namespace femtobarn::stats {
namespace {

void validate_measurement(std::size_t index, const Expr& quantity, double mean, double variance) {
  if (quantity.node().is_varying)
    throw_error("a Constraint cannot hold an observable, but quantity ", index, " does");
  if (!std::isfinite(mean + variance)) {
    throw_error("a Constraint's mean and error must be finite, but quantity ", index,
                " has the mean ", mean, " and the variance ", variance);
  }
}

[[noreturn]] void throw_indefinite_covariance() {
  throw_error("a Constraint's error must be positive, and its covariance positive definite");
}

double validate_count(double count) {
  if (!(count >= 0 && std::isfinite(count)))
    throw_error("a PoissonConstraint's count is ", count, "; it must be finite and not negative");
  return count;
}

Constraint make_log_constraint(const Expr& quantity, double median, double kappa) {
  if (!(median > 0 && std::isfinite(median)))
    throw_error("a LogNormalConstraint's median is ", median, "; it must be positive and finite");
  if (!(kappa > 1 && std::isfinite(kappa))) {
    throw_error(
        "a LogNormalConstraint's kappa is ", kappa,
        "; give the factor of one standard deviation, which is above 1, such as 1.2 for 20%");
  }
  return {log(quantity), std::log(median), std::log(kappa)};
}

/// The parameter p and the constant c of a `quantity` that is p, c * p or p * c.
std::optional<std::pair<Parameter, double>> match_scaled_parameter(const Expr& quantity) {
  const ExprNode& node = quantity.node();
  if (node.op == Op::parameter) return std::pair(Parameter(quantity), 1.0);
  for (std::size_t k = 0; node.op == Op::multiply && k < 2; ++k) {
    const Expr& scale = node.operands[1 - k];
    if (node.operands[k].node().op == Op::parameter && is_constant(scale) && scale.value() != 0)
      return std::pair(Parameter(node.operands[k]), scale.value());
  }
  return {};
}

}  // namespace

Constraint::Constraint(const Expr& quantity, double mean, double sigma)
    : Constraint(make_independent({quantity}, {mean}, {sigma})) {}

Constraint Constraint::make_independent(std::vector<Expr> quantities, std::vector<double> means,
                                        std::vector<double> sigmas) {
  const std::size_t n = quantities.size();
  if (means.size() != n || sigmas.size() != n) {
    throw_error("a Constraint on ", n, " quantities needs as many means and sigmas, but got ",
                means.size(), " and ", sigmas.size());
  }
  for (std::size_t i = 0; i < n; ++i) {
    validate_measurement(i, quantities[i], means[i], sigmas[i] * sigmas[i]);
    if (!(sigmas[i] > 0 && sigmas[i] * sigmas[i] > 0)) throw_indefinite_covariance();
  }
  Constraint constraint;
  constraint.quantities = std::move(quantities);
  constraint.means = std::move(means);
  constraint.factor = std::move(sigmas);
  return constraint;
}

Constraint::Constraint(std::vector<Expr> quantities, std::vector<double> means,
                       std::span<const double> covariance)
    : quantities(std::move(quantities)), means(std::move(means)) {
  const std::size_t n = this->quantities.size();
  if (this->means.size() != n || covariance.size() != n * n) {
    throw_error("a Constraint on ", n, " quantities needs ", n, " means and ", n * n,
                " covariance elements, but got ", this->means.size(), " and ", covariance.size());
  }
  for (std::size_t i = 0; i < n; ++i) {
    validate_measurement(i, this->quantities[i], this->means[i], covariance[i * n + i]);
    for (std::size_t j = 0; j < i; ++j) {
      const double asymmetry = std::abs(covariance[i * n + j] - covariance[j * n + i]);
      if (asymmetry > 1e-9 * std::sqrt(covariance[i * n + i] * covariance[j * n + j]))
        throw_error("a Constraint's covariance must be symmetric, but the elements (", i, ", ", j,
                    ") and (", j, ", ", i, ") differ");
    }
  }
  std::optional<std::vector<double>> cholesky_factor = compute_cholesky_factor(covariance, n);
  if (!cholesky_factor) throw_indefinite_covariance();
  factor = std::move(*cholesky_factor);
}

PoissonConstraint::PoissonConstraint(const Expr& quantity, double count)
    : Constraint(quantity, validate_count(count), std::sqrt(std::max(count, 1.0))) {
  kind = Kind::poisson;
}

LogNormalConstraint::LogNormalConstraint(const Expr& quantity, double median, double kappa)
    : Constraint(make_log_constraint(quantity, median, kappa)) {}

std::vector<NuisanceParameter> list_constrained_parameters(const Constraint& constraint) {
  std::vector<NuisanceParameter> list;
  for (std::size_t i = 0; i < constraint.quantities.size(); ++i) {
    const Expr& quantity = constraint.quantities[i];
    const bool is_logarithm = quantity.node().op == Op::log;
    const auto match =
        match_scaled_parameter(is_logarithm ? quantity.node().operands[0] : quantity);
    // The pull of a blinded parameter would reveal its value.
    if (!match || match->first.blind()) continue;
    double width = 0;
    for (std::size_t k = constraint.is_independent() ? i : 0; k <= i; ++k)
      width = std::hypot(width, constraint.get_factor(i, k));
    const double mean = is_logarithm ? std::exp(constraint.means[i]) : constraint.means[i];
    list.push_back({match->first.name(), mean / match->second,
                    (is_logarithm ? mean * width : width) / std::abs(match->second)});
  }
  return list;
}

}  // namespace femtobarn::stats
