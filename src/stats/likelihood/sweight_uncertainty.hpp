#pragma once

// The uncertainty that sWeights add to a weighted fit. The yields, the shapes, the weights and the
// weighted fit solve one system of estimating equations, whose sandwich covariance is that of
// Dembinski, Kenzie, Langenbruch and Schmelling (arXiv:2112.04574).
//
// An event with the densities g has the ratios r = g / (N . g) and the weight w = a . r. The
// estimates are the yields N, the shape parameters and the coefficients a, in that order. The sum
// of r over the events is 1 for each component, and that of r w selects the weighted component.

#include <map>

#include "core/fork_safe_mutex.hpp"
#include "stats/likelihood/unbinned_term.hpp"

namespace femtobarn::stats {

/// The fit from which the sWeights of all components of a sum derive.
class SWeightFit {
 public:
  struct Definition {
    std::vector<Observable> observables;
    std::vector<Array<double>> columns;  ///< by observable
    Region region;
    std::vector<Expr> densities;        ///< normalised, by component
    std::vector<Parameter> parameters;  ///< of `densities`
    Vector values;                      ///< by parameter
    std::vector<int> fitted_indices;    ///< of the parameters that have an uncertainty, ascending
    Vector yields;
    Vector yield_covariance;  ///< at fixed shapes
    /// Of the yields and the fitted parameters. If empty, it is the inverse of the information in
    /// `columns`.
    Vector covariance;
    InstructionSet instruction_set;
  };

  explicit SWeightFit(Definition fit_definition) : definition(std::move(fit_definition)) {}

  /// The number of estimates.
  [[nodiscard]] std::size_t get_estimate_count() const {
    return 2 * definition.yields.size() + definition.fitted_indices.size();
  }

  /// The matrix [[V, R], [R', 0]] for the weights that are the sum over the components with the
  /// factors `selection`. V is the covariance of the estimates, and R their derivative by the sums
  /// of the events' estimating functions. It is computed on first use.
  [[nodiscard]] Vector get_propagation_matrix(const Vector& selection) const;

  const Definition definition;

 private:
  mutable ForkSafeMutex mutex_{[this] { reconstruct_object(propagation_matrices_); }};
  mutable std::map<Vector, Vector> propagation_matrices_;
};

/// The origin of a column of sWeights.
class SWeightSource {
 public:
  std::shared_ptr<const SWeightFit> fit;
  Vector selection;  ///< the factor of each component
  /// The row of the fit's columns for each weight. If absent, the weights have all rows in order.
  std::optional<std::vector<std::size_t>> rows{};
};

/// The events of a term that has sWeights, together with the observables of their weights.
class SWeightedEvents {
 public:
  /// Copies the rows of `data` that `model` selects. `options.weights` must have a source.
  SWeightedEvents(const UnbinnedModel& model, const Data& data, const LikelihoodOptions& options);

  /// Adds the uncertainty of the weights of `terms` to `matrix`, the covariance of the gradient of
  /// `graph` at `inputs`.
  static void add_gradient_covariance(std::span<const SWeightedEvents* const> terms,
                                      const LikelihoodGraph& graph, const Vector& inputs,
                                      Vector& matrix);

 private:
  /// For each free parameter of `graph`: the derivative of the term's score by each estimate, and
  /// then the covariance of that score with each estimating function.
  [[nodiscard]] Vector compute_sensitivities(const LikelihoodGraph& graph,
                                             const Vector& inputs) const;

  std::shared_ptr<const SWeightFit> fit_;
  Vector selection_;
  TermFormula formula_;
  std::vector<Array<double>> storage_;
  std::vector<Sample> samples_;  // the columns of `formula_`, then the observables of `fit_`
};

}  // namespace femtobarn::stats
