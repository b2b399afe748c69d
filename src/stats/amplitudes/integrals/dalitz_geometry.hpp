#pragma once

// The coordinates of a Dalitz plot, for doubles and for expressions. Squared masses are in GeV^2.

#include <array>
#include <cmath>

#include "femtobarn/graph/columns.hpp"

namespace femtobarn::amplitudes {

/// A pair of particles is identified by the index of its bachelor: 0 for (2, 3), 1 for (3, 1) and 2
/// for (1, 2). A slice is a line of constant squared mass `s` of one pair. The position along it is
/// `x`, the squared mass of the pair get_inner_pair().
class DalitzGeometry {
 public:
  static constexpr int pair_count = 3;
  static constexpr int pair_12 = 2;
  static constexpr int pair_13 = 1;

  DalitzGeometry(double parent_mass, const std::array<double, 3>& masses)
      : parent_mass_(parent_mass), masses_(masses), invariant_sum_(parent_mass * parent_mass) {
    for (const double mass : masses) invariant_sum_ += mass * mass;
  }

  static int get_inner_pair(int pair) { return (pair + 2) % pair_count; }
  static int get_remaining_pair(int pair) { return (pair + 1) % pair_count; }

  /// s12 + s13 + s23.
  [[nodiscard]] double get_invariant_sum() const { return invariant_sum_; }

  /// The limits of the squared mass of `pair`.
  [[nodiscard]] graph::Interval get_range(int pair) const {
    const double lower = masses_[get_remaining_pair(pair)] + masses_[get_inner_pair(pair)];
    const double upper = parent_mass_ - masses_[pair];
    return {lower * lower, upper * upper};
  }

  /// The midpoint of a slice.
  template <class Number>
  [[nodiscard]] Number get_centre(int pair, const Number& s) const {
    const double first = masses_[get_remaining_pair(pair)];
    const double second = masses_[get_inner_pair(pair)];
    const double asymmetry = (parent_mass_ * parent_mass_ - masses_[pair] * masses_[pair]) *
                             (first * first - second * second);
    const Number symmetric_centre = 0.5 * (invariant_sum_ - s);
    return asymmetry == 0 ? symmetric_centre : symmetric_centre + 0.5 * asymmetry / s;
  }

  /// The square of half the length of a slice, (2 p q)^2. It is negative just outside get_range().
  template <class Number>
  [[nodiscard]] Number get_squared_half_length(int pair, const Number& s) const {
    const auto [lower, upper] = get_range(pair);
    const double difference = masses_[get_remaining_pair(pair)] - masses_[get_inner_pair(pair)];
    const double sum = parent_mass_ + masses_[pair];
    Number bachelor_factor = 0.25 * (upper - s) * (sum * sum - s);
    if (lower == 0) return bachelor_factor;
    return bachelor_factor * (s - lower) * (s - difference * difference) / (s * s);
  }

  /// The limits of `x` on a slice.
  [[nodiscard]] graph::Interval get_slice(int pair, double s) const {
    const double centre = get_centre(pair, s);
    const double half_length = std::sqrt(std::fmax(get_squared_half_length(pair, s), 0.0));
    return {centre - half_length, centre + half_length};
  }

  /// The position on a slice at `cosine`, which runs from -1 to 1 and is -cos(theta).
  [[nodiscard]] double get_position(int pair, double s, double cosine) const {
    const auto [lower, upper] = get_slice(pair, s);
    return lower + 0.5 * (1 + cosine) * (upper - lower);
  }

  /// The squared masses of all pairs at a position on a slice.
  template <class Number>
  [[nodiscard]] std::array<Number, pair_count> get_invariants(int pair, const Number& s,
                                                              const Number& x) const {
    std::array<Number, pair_count> invariants{};
    invariants[pair] = s;
    invariants[get_inner_pair(pair)] = x;
    invariants[get_remaining_pair(pair)] = invariant_sum_ - s - x;
    return invariants;
  }

  /// The derivatives of get_invariants() with respect to the position.
  static std::array<double, pair_count> get_slopes(int pair) {
    std::array<double, pair_count> slopes{};
    slopes[get_inner_pair(pair)] = 1;
    slopes[get_remaining_pair(pair)] = -1;
    return slopes;
  }

 private:
  double parent_mass_;
  std::array<double, 3> masses_;
  double invariant_sum_;
};

}  // namespace femtobarn::amplitudes
