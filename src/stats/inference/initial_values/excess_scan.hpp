#pragma once

// Finds the windows in which a spectrum has more events than a model expects.

#include "stats/inference/initial_values/spectrum.hpp"

namespace femtobarn::stats::initial_values {

/// A window with more events than expected.
struct Excess {
  double centre;
  double width;
  double event_count;  ///< above the expectation, scaled to the whole sample
  /// The decrease of the NLL, in effective entries, if the expectation is set to the count.
  double nll_reduction;
};

/// Selects excesses, or deficits, which are excesses with a negative `event_count`.
enum class ExcessSign : std::int8_t { positive, negative };

/// The centre of a peak, and the sigma of a Gaussian of about its width.
struct PeakExtent {
  double centre;
  double sigma;
};

/// Returns the additional gain that a peak of `width` needs: the look-elsewhere effect.
///
/// The penalty is the logarithm of the number of independent positions, relative to a wide peak.
/// All wide peaks count as equal, so that one that imitates the background is not preferred.
double compute_trials_penalty(const Spectrum& spectrum, double width);

/// Compares a spectrum with the expected counts of its bins, in windows of all widths.
class ExcessScan {
 public:
  ExcessScan(const Spectrum& spectrum, std::span<const double> expected_counts, ExcessSign sign);

  /// Returns the best windows that overlap `bounds`, the best first.
  [[nodiscard]] std::vector<Excess> find_excesses(Interval bounds) const;

  /// Returns the best windows that overlap `bounds` and are significant local maxima of the data.
  /// A model's imperfect tails leave excesses too, but no local maxima. A window must leave room
  /// for a minimum between itself and each of the `known_peaks`.
  [[nodiscard]] std::vector<Excess> find_maxima(Interval bounds,
                                                std::span<const PeakExtent> known_peaks) const;

 private:
  struct Window {
    Interval interval;
    double observed_count;
    double excess_count;
    double nll_reduction;
    double score;  ///< the gain less the trials penalty
  };

  [[nodiscard]] double interpolate_cumulative_count(double position) const;
  [[nodiscard]] bool exceeds_sideband(const Window& window, double edge, double direction) const;
  [[nodiscard]] std::vector<Excess> select_best(std::vector<const Window*> candidates) const;

  const Spectrum& spectrum_;
  std::vector<double> cumulative_counts_;
  std::vector<Window> windows_;
};

}  // namespace femtobarn::stats::initial_values
