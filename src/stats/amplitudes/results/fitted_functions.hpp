#pragma once

// Functions of parameters at the minimum of a fit. Unlike Result::evaluate_all, this adapts the
// integration points, and computes only those covariances that are asked for.

#include "femtobarn/stats/fit.hpp"

namespace femtobarn::amplitudes {

using namespace stats;

class FittedFunctions {
 public:
  /// Evaluates `expressions` at the values of `result` or, if that is null, at `exact_values`.
  /// Throws if they have a blinded parameter; `caller` opens the message.
  FittedFunctions(std::vector<Expr> expressions, const Result* result, const Values& exact_values,
                  std::string_view caller);

  [[nodiscard]] double get_covariance(std::size_t a, std::size_t b) const;
  [[nodiscard]] Estimate get_estimate(std::size_t index) const;

  /// Returns the change of a function for `shifts` of the parameters of Result::names.
  [[nodiscard]] double get_change(std::size_t index, std::span<const double> shifts) const;

  std::vector<Expr> functions;  ///< with the adapted points
  Values point;                 ///< the value of each of their parameters
  std::vector<double> values;

 private:
  const Result* result_;
  /// By function: the slopes by index into Result::names, for the parameters that have an error.
  std::vector<std::vector<std::pair<std::size_t, double>>> slopes_;
};

}  // namespace femtobarn::amplitudes
