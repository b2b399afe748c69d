#pragma once

// A result in the coordinates of its likelihood's function, and the judgement of inner fits.

#include "femtobarn/stats/fit.hpp"
#include "minimize/minimizer.hpp"
#include "stats/likelihood/likelihood_state.hpp"

namespace femtobarn::stats {

/// The parameters of a result that are arguments of its likelihood's function, in their order.
class FittedParameters {
 public:
  /// `result` must outlive this object. Throws ArgumentError if it has no likelihood.
  explicit FittedParameters(const Result& result);

  [[nodiscard]] int get_count() const { return static_cast<int>(x.size()); }
  [[nodiscard]] const Parameter& get_parameter(int i) const { return graph_.free_parameters[i]; }

  /// The index of the parameter of interest. Throws ArgumentError unless it is free.
  [[nodiscard]] int find_poi(const std::string& name) const;

  [[nodiscard]] double get_covariance(int i, int j) const;
  /// The covariance matrix, row-major.
  [[nodiscard]] Vector copy_covariance() const;

  const Likelihood& likelihood;
  Vector x;       ///< the fitted values
  Bounds bounds;  ///< equal for a parameter that Likelihood::with_fixed has fixed

 private:
  const Result& result_;
  const LikelihoodGraph& graph_;
};

/// Whether an inner fit has ended at a minimum, to the precision that its `delta_nll` above
/// the best fit needs.
bool is_minimum_found(minimize::TerminationReason reason, double edm, double delta_nll);

/// The note on a minimum that lies `improvement` below that of the result.
std::string describe_lower_minimum(double improvement);

}  // namespace femtobarn::stats
