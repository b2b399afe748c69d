#pragma once

// The coefficients of the waves as a function of a likelihood's parameters: their random starts,
// and the distance between two solutions.

#include "core/random.hpp"
#include "graph/backend/compiled_function.hpp"
#include "stats/likelihood/likelihood_graph.hpp"

namespace femtobarn::amplitudes {

using namespace stats;

/// All values are in the fit coordinates.
class CoefficientSpace {
 public:
  /// `models` hold a Model. `initial_values` has all their parameters. Only `varied_names` are
  /// drawn.
  CoefficientSpace(std::span<const Shape> models, const Values& initial_values,
                   const std::set<std::string>& varied_names);

  /// Returns random values of the varied parameters, within their limits. Each wave then has an
  /// intensity of the order of the reference wave's, and a uniform phase.
  [[nodiscard]] Values draw_start(Random& random) const;

  /// Returns the real and the imaginary part of each coefficient, times the norm of its wave.
  std::vector<double> evaluate(const Values& values);

 private:
  struct Range {
    Parameter parameter;
    bool is_phase;
    double scale;  ///< the period of a phase, or else the standard deviation of the draws
  };

  std::vector<Parameter> parameters_;
  std::unique_ptr<CompiledFunction> coefficients_;
  std::vector<double> norms_;  // by part
  std::vector<Range> ranges_;
};

}  // namespace femtobarn::amplitudes
