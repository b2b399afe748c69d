#pragma once

#include "femtobarn/stats/envelope.hpp"
#include "stats/inference/hypothesis_tests/likelihood_profile.hpp"

namespace femtobarn::stats {

/// The lowest of the penalised profiles of several models. Its pseudo-data come from the model that
/// is best at their value of the POI, and are fitted by all.
class EnvelopeProfile final : public PoiProfile {
 public:
  /// Throws ArgumentError if an alternative cannot be tested, or if the POI's ranges differ.
  EnvelopeProfile(const EnvelopeResult& envelope, const std::string& poi,
                  LikelihoodProfile::Region region = LikelihoodProfile::Region::from_zero);

  /// The profile of the Asimov data of the conditional fit of `original` at `poi`.
  EnvelopeProfile(EnvelopeProfile& original, double poi);

  [[nodiscard]] const std::string& get_name() const override {
    return branches_.front().profile->get_name();
  }
  [[nodiscard]] Interval get_range() const override {
    return branches_.front().profile->get_range();
  }
  [[nodiscard]] double get_step() const override { return get_lowest_branch().profile->get_step(); }
  [[nodiscard]] ProfilePoint get_minimum() const override {
    return get_lowest_branch().get_minimum();
  }
  ProfilePoint evaluate(double poi) override { return branches_[find_branch(poi)].evaluate(poi); }
  bool confirm_point(double poi) override;
  double compute_rise_scale(double poi) override {
    return branches_[find_branch(poi)].profile->compute_rise_scale(poi);
  }
  Values compute_conditional_values(double poi) override;
  std::unique_ptr<PoiProfile> make_asimov_profile(double poi) override {
    return std::make_unique<EnvelopeProfile>(*this, poi);
  }
  ToyFits run_toys(const ToyRequest& request, const TestOptions& options) override;
  void report_fits(InferenceStatus& status) const override;

 private:
  /// One alternative. The NLLs that its methods return include the penalty.
  struct Branch {
    [[nodiscard]] ProfilePoint get_minimum() const { return add_penalty(profile->get_minimum()); }
    [[nodiscard]] ProfilePoint evaluate(double poi) const {
      return add_penalty(profile->evaluate(poi));
    }
    [[nodiscard]] ProfilePoint add_penalty(ProfilePoint point) const {
      point.nll += penalty;
      return point;
    }

    std::string name;
    double penalty;
    std::unique_ptr<LikelihoodProfile> profile;
  };

  [[nodiscard]] const Branch& get_lowest_branch() const;
  /// The index of the branch that is lowest at `poi`. Those that cannot be are not fitted.
  std::size_t find_branch(double poi);

  std::vector<Branch> branches_;
  double result_nll_ = -infinity;  // penalised; stays infinite for Asimov data
};

}  // namespace femtobarn::stats
