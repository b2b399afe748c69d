#pragma once

#include "femtobarn/core/progress.hpp"
#include "stats/inference/hypothesis_tests/poi_profile.hpp"

namespace femtobarn::stats {

/// A fraction of the valid toys.
struct TailFraction {
  double value = 1;
  double error = 0;  ///< binomial; at least that of one toy
  /// Whether so many fits have failed that they could move `value` by more than `error`.
  bool is_biased = false;
};

/// The distribution of a test statistic over toys.
class ToyDistribution {
 public:
  /// `statistics` has NaN for each toy whose fit has failed.
  ToyDistribution(std::vector<double> statistics, double spread);

  [[nodiscard]] const std::vector<double>& get_statistics() const { return statistics_; }
  /// The statistics of the valid toys, ascending.
  [[nodiscard]] const std::vector<double>& get_sorted_statistics() const { return sorted_; }
  /// The root mean square of the fitted minus the true POI.
  [[nodiscard]] double get_spread() const { return spread_; }

  /// The fraction with at least the given statistic, including ties.
  [[nodiscard]] TailFraction compute_tail(double statistic) const;

 private:
  std::vector<double> statistics_;
  std::vector<double> sorted_;
  double spread_;
};

/// Draws toys at the conditional fits of a profile, all from the same random numbers, and computes
/// their test statistics.
class ToyEnsembles {
 public:
  enum class Statistic : std::uint8_t {
    two_sided,  ///< t-tilde
    limit,      ///< q-tilde
  };

  /// `expected_count` is an estimate of the number of distributions, for the progress callback.
  ToyEnsembles(PoiProfile& profile, const TestOptions& options, int expected_count);

  [[nodiscard]] PoiProfile& get_profile() const { return profile_; }
  [[nodiscard]] double get_toy_count() const { return static_cast<double>(toy_count_); }

  /// The distribution of the statistic that tests the POI value `tested`, if `truth` is true.
  ToyDistribution compute_distribution(Statistic statistic, double tested, double truth);

  /// Marks `status` as not valid if failed fits have biased `tail`.
  static void check_bias(const TailFraction& tail, InferenceStatus& status);

  /// Adds the toys' settings and the numbers of their fits to `answer`.
  void report_fits(TestResult& answer) const;

 private:
  /// Answers `request` in parts, and reports the progress after each.
  ToyFits run_request(ToyRequest request);

  PoiProfile& profile_;
  const TestOptions& options_;
  std::size_t toy_count_;
  std::uint64_t seed_;
  int expected_count_;
  ProgressTask task_{"Toys", ProgressUnit::data_set, toy_count_ * expected_count_};
  int distribution_count_ = 0;
  std::size_t fit_count_ = 0;
  std::size_t failed_fit_count_ = 0;
};

}  // namespace femtobarn::stats
