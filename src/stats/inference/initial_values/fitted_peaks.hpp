#pragma once

// The search for `femtobarn fit`, which also takes its limits from the data, and checks of the fit
// that follows the search.

#include "stats/inference/initial_values/peak_search.hpp"

namespace femtobarn::stats::initial_values {

/// A model in one observable, with the peaks that the search has found for it.
class FittedPeaks {
 public:
  /// Searches `values`, at least one of which is in the range of the observable of `shape`.
  FittedPeaks(const Shape& shape, std::span<const double> values, ParameterOverrides overrides);

  [[nodiscard]] const Spectrum& spectrum() const { return search_.spectrum; }

  /// Returns the model's parameters, with limits that suit the data. They start at `values`, the
  /// result of a fit of the model, or by default at the result of the search.
  [[nodiscard]] std::vector<Parameter> make_parameters(const std::optional<Values>& values) const;

  /// Returns the names of the parameters that set the widths of the peaks.
  [[nodiscard]] std::set<std::string> list_width_names() const;

  /// Whether, at the parameter `values`, each peak is still where the search found it.
  [[nodiscard]] bool keeps_positions(const Values& values) const;

  /// Whether rounding biases the width of a peak, or of the whole spectrum, in an unbinned fit that
  /// ends at `values`.
  [[nodiscard]] bool has_rounding_bias(const Values& values) const;

 private:
  PeakModel model_;
  SearchResult search_;
  TrialModel trial_;  ///< starts at the result of the search
};

/// Returns the histogram of all `values` in the bins of `spectrum`.
std::vector<double> count_in_bins(const Spectrum& spectrum, std::span<const double> values);

/// Returns the unbinned NLL of a density that equals the histogram `counts` in the bins of
/// `spectrum`. A binned fit subtracts this value.
double compute_saturated_nll(const Spectrum& spectrum, std::span<const double> counts,
                             bool is_extended);

/// Returns the data of an unweighted fit of `values` on the range of `x`.
inline SpectrumData make_spectrum_data(std::span<const double> values, const Observable& x) {
  return {x, {{x.lower(), x.upper()}}, values};
}

}  // namespace femtobarn::stats::initial_values
