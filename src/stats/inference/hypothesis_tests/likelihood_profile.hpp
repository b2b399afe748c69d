#pragma once

#include <map>

#include "stats/inference/hypothesis_tests/fitted_parameters.hpp"
#include "stats/inference/hypothesis_tests/poi_profile.hpp"

namespace femtobarn::stats {

/// The profile of one likelihood, which is locked only during each call.
class LikelihoodProfile final : public PoiProfile {
 public:
  /// Which values the POI may take, within its limits.
  enum class Region : std::uint8_t {
    from_zero,     ///< POI >= 0, and the limits must include 0
    non_negative,  ///< POI >= 0, unless the limits allow no positive value
    limits,
  };

  /// Finds the minimum of the likelihood of `result` within `region`. Throws ArgumentError if the
  /// result or the parameter `poi` cannot be tested.
  LikelihoodProfile(const Result& result, const std::string& poi,
                    Region region = Region::from_zero);

  /// The profile of `likelihood`, which has the parameters and the model of `original` and other
  /// data. Its minimisation starts at the conditional fit of `original` at `poi`.
  LikelihoodProfile(LikelihoodProfile& original, Likelihood likelihood, double poi);

  [[nodiscard]] const std::string& get_name() const override { return name_; }
  [[nodiscard]] Interval get_range() const override {
    return {bounds_.lower[index_], bounds_.upper[index_]};
  }
  [[nodiscard]] double get_step() const override { return step_; }
  [[nodiscard]] ProfilePoint get_minimum() const override { return minimum_.point; }
  ProfilePoint evaluate(double poi) override { return find_fit(poi).point; }
  bool confirm_point(double poi) override;
  double compute_rise_scale(double poi) override;
  Values compute_conditional_values(double poi) override;
  ToyFits run_toys(const ToyRequest& request, const TestOptions& options) override {
    return options.toy_runner ? options.toy_runner(request)
                              : fit_toys(likelihood_, request, options.device);
  }
  std::unique_ptr<PoiProfile> make_asimov_profile(double poi) override;
  void report_fits(InferenceStatus& status) const override;

  [[nodiscard]] const Likelihood& get_likelihood() const { return likelihood_; }

 private:
  struct Fit {
    ProfilePoint point;
    Vector x;
    bool has_failed = false;
    bool is_confirmed = false;  ///< see confirm_point
  };

  LikelihoodProfile(const Result& result, const FittedParameters& parameters,
                    const std::string& poi, Region region);

  /// Minimises within `bounds` from each of `starts` in turn, and then from the initial values with
  /// up to `retries` restarts, until a minimum is found.
  Fit minimize(const std::vector<Vector>& starts, const Bounds& bounds,
               int retries = FitOptions().retries);
  /// Records `fit` for report_fits if it has failed.
  void report_failure(const Fit& fit);
  /// compute_conditional_values in the order of the function's arguments.
  Vector compute_conditional_point(double poi);
  /// The cached conditional fit at `poi`, which is run on first use.
  Fit& find_fit(double poi);
  /// The starts for a fit at `poi`: a linear prediction, and the nearest fit.
  [[nodiscard]] std::vector<Vector> predict_starts(double poi) const;
  /// Releases the POI from `fit`, and keeps the result if it lies below the minimum.
  void release_poi(const Fit& fit);
  [[nodiscard]] Bounds fix_poi(double poi) const;

  Likelihood likelihood_;
  std::string name_;
  int index_ = 0;  // of the POI among the free parameters
  Bounds bounds_;
  double step_ = 1;
  Vector direction_;  // the shift of each parameter per unit of the POI, from the covariance
  /// The covariance of a valid fit, with which a large model is refitted from gradients alone.
  Vector preconditioner_;
  Vector covariance_;              // only for a likelihood whose delta NLL needs a scale
  double result_nll_ = -infinity;  // stays infinite for Asimov data
  std::string result_problem_;
  Fit minimum_;
  std::map<double, Fit> fits_;
  std::size_t fit_count_ = 0;
  std::vector<double> failed_values_;  // of the POI
};

}  // namespace femtobarn::stats
