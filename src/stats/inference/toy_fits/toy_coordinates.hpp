#pragma once

#include "femtobarn/stats/toys.hpp"

namespace femtobarn::stats {

/// The values of ToyOptions in the fit coordinates. Toys are simulated, so they need no blinding,
/// and shifted results beside a known truth would reveal the offset.
class ToyCoordinates {
 public:
  /// Throws if `options.fixed` has an unknown name, or a value outside its limits.
  ToyCoordinates(const ToyOptions& options, std::vector<Parameter> fitted_parameters,
                 std::vector<Parameter> generator_parameters);

  /// Sets `study.truth` from `complete_truth`, and removes the offsets from the study.
  void report_truth(const Values& complete_truth, Study& study) const;

  Values truth;
  FixedValues fixed;
  FitOptions fit;

 private:
  const ToyOptions& options_;
  std::vector<Parameter> fitted_parameters_;
  std::vector<Parameter> generator_parameters_;
};

}  // namespace femtobarn::stats
