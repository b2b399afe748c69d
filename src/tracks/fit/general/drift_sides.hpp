#pragma once

// The left-right ambiguity of drift circles, resolved by a beam search.
//
// A fit of the wires alone, with the radii as errors, passes within about a radius of the track.
// The deviation from that fit is linear, so all choices of sides share one Kalman filter's
// covariance, and differ only in their states. From the last hit to the first, each hypothesis is
// split in two, and the best are kept. The search branches freely, so it handles one lane at a
// time.

#include <cstdint>

#include "tracks/fit/general/filter_pass.hpp"

namespace femtobarn::tracks {

namespace drift_detail {

inline constexpr int beam_width = 48;
inline constexpr double max_chi2_excess = 30;  ///< over the best hypothesis
inline constexpr double outlier_chi2 = 36;     ///< a hit beyond it on both sides changes no state
inline constexpr int history_length = 64;
inline constexpr int starting_hit_count = 10;
inline constexpr double skipped_hit_chi2 = 16;

struct Hypothesis {
  double deviation[state::size];
  double chi2;
  std::uint64_t history;  ///< bit j is set if the side was +1, j hits ago
};

inline constexpr int hypothesis_size = state::size + 2;

/// The values of one lane of a tape.
template <class T, FilterTape<T> Tape>
struct TapeLane {
  Tape& tape;
  int lane;

  FEMTOBARN_HOST_DEVICE double& operator()(int hit_index, int field) const {
    return reinterpret_cast<double*>(&tape(hit_index, field))[lane];
  }
};

/// The hypotheses are stored on the tape, from the record `first_record` on. As local variables,
/// they would make a GPU reserve over a gigabyte for stacks.
template <FilterTape<double> Lane>
class SideSearch {
 public:
  FEMTOBARN_HOST_DEVICE SideSearch(const TrackCovariance<double>& prior, Lane tape,
                                   int first_record)
      : covariance_(prior), tape_(tape), first_record_(first_record) {
    store(0, {});
  }

  FEMTOBARN_HOST_DEVICE void cross_gap(const Jacobian<double>& jacobian, double kink_variance) {
    transform_covariance(covariance_, jacobian);
    covariance_(state::psi, state::psi) += kink_variance;
    covariance_(state::tau, state::tau) += kink_variance;
    for (int h = 0; h < count_; ++h) {
      const Hypothesis before = load(h);
      FEMTOBARN_UNROLL
      for (int row = 0; row < geometric_size; ++row) {
        double sum = 0;
        FEMTOBARN_UNROLL
        for (int i = 0; i < state::size; ++i)
          sum += jacobian.elements[row][i] * before.deviation[i];
        get_field(h, row) = sum;
      }
    }
  }

  /// Adds a hit at `residual` + or - `offset`, with the weight `w`.
  FEMTOBARN_HOST_DEVICE void add_hit(const double (&residual)[2], const double (&offset)[2],
                                     const Symmetric2<double>& w) {
    // The weight of an innovation is w (1 + c w)^-1.
    const TrackCovariance<double> c = covariance_;
    const Matrix2<double> m = compute_residual_scale<double>(
        1, w, {c(state::u, state::u), c(state::u, state::v), c(state::v, state::v)});
    const double scale = 1 / (m.uu * m.vv - m.uv * m.vu);
    const Symmetric2<double> weight{scale * (w.uu * m.vv - w.uv * m.vu),
                                    scale * (w.uv * m.uu - w.uu * m.uv),
                                    scale * (w.vv * m.uu - w.uv * m.uv)};
    double gain[state::size][2];
    FEMTOBARN_UNROLL
    for (int i = 0; i < state::size; ++i) {
      gain[i][0] = c(i, state::u) * weight.uu + c(i, state::v) * weight.uv;
      gain[i][1] = c(i, state::u) * weight.uv + c(i, state::v) * weight.vv;
      FEMTOBARN_UNROLL
      for (int j = i; j < state::size; ++j) {
        covariance_(i, j) -= gain[i][0] * c(j, state::u) + gain[i][1] * c(j, state::v);
      }
    }

    const int parent_count = count_;
    for (int h = 0; h < parent_count; ++h) {
      Hypothesis children[2];
      double hit_chi2[2];
      FEMTOBARN_UNROLL
      for (int is_positive = 0; is_positive < 2; ++is_positive) {
        Hypothesis& child = children[is_positive] = load(h);
        const double side = 2 * is_positive - 1;
        const double u = residual[0] + side * offset[0] - child.deviation[state::u];
        const double v = residual[1] + side * offset[1] - child.deviation[state::v];
        hit_chi2[is_positive] = u * (weight.uu * u + 2 * weight.uv * v) + weight.vv * v * v;
        child.chi2 += math::min(hit_chi2[is_positive], outlier_chi2);
        child.history = child.history << 1U | static_cast<std::uint64_t>(is_positive);
        if (hit_chi2[is_positive] > outlier_chi2) continue;
        FEMTOBARN_UNROLL
        for (int i = 0; i < state::size; ++i) child.deviation[i] += gain[i][0] * u + gain[i][1] * v;
      }
      const bool is_positive_better = hit_chi2[1] < hit_chi2[0];
      store(h, is_positive_better ? children[1] : children[0]);
      if (math::max(hit_chi2[0], hit_chi2[1]) < outlier_chi2 && hit_chi2[0] != hit_chi2[1]) {
        store(count_++, is_positive_better ? children[0] : children[1]);
      }
    }
    prune_hypotheses();
  }

  /// The hypotheses are sorted by this value.
  [[nodiscard]] FEMTOBARN_HOST_DEVICE double get_chi2(int index) const {
    return get_field(index, state::size);
  }

  /// Returns the side of the best hypothesis at the hit that was added `age` hits ago.
  [[nodiscard]] FEMTOBARN_HOST_DEVICE double get_side(int age) const {
    return (load(0).history >> static_cast<unsigned>(age) & 1U) != 0 ? 1 : -1;
  }

  /// Whether a hypothesis beyond 4 sigma from the best has over 5% of its likelihood.
  [[nodiscard]] FEMTOBARN_HOST_DEVICE bool is_ambiguous() const {
    for (int h = 1; h < count_ && get_chi2(h) < get_chi2(0) + 6; ++h) {
      if (compute_distance2(load(h), load(0)) > 16) return true;
    }
    return false;
  }

 private:
  [[nodiscard]] FEMTOBARN_HOST_DEVICE double& get_field(int hypothesis, int field) const {
    return tape_(first_record_, hypothesis * hypothesis_size + field);
  }

  [[nodiscard]] FEMTOBARN_HOST_DEVICE Hypothesis load(int index) const {
    Hypothesis hypothesis;
    FEMTOBARN_UNROLL
    for (int i = 0; i < state::size; ++i) hypothesis.deviation[i] = get_field(index, i);
    hypothesis.chi2 = get_chi2(index);
    hypothesis.history = __builtin_bit_cast(std::uint64_t, get_field(index, state::size + 1));
    return hypothesis;
  }

  FEMTOBARN_HOST_DEVICE void store(int index, const Hypothesis& hypothesis) {
    FEMTOBARN_UNROLL
    for (int i = 0; i < state::size; ++i) get_field(index, i) = hypothesis.deviation[i];
    get_field(index, state::size) = hypothesis.chi2;
    get_field(index, state::size + 1) = __builtin_bit_cast(double, hypothesis.history);
  }

  /// Returns the largest squared difference in a component, over its variance.
  [[nodiscard]] FEMTOBARN_HOST_DEVICE double compute_distance2(const Hypothesis& a,
                                                               const Hypothesis& b) const {
    double distance2 = 0;
    FEMTOBARN_UNROLL
    for (int i = 0; i < state::size; ++i) {
      distance2 =
          math::max(distance2, square(a.deviation[i] - b.deviation[i]) * inverse_variance_[i]);
    }
    return distance2;
  }

  /// Sorts the hypotheses by chi2, and drops the unlikely ones and near copies of better ones.
  FEMTOBARN_HOST_DEVICE void prune_hypotheses() {
    // A copy agrees even in the best measured combinations, so the variances are conditional.
    TrackCovariance<double> inverse = covariance_;
    FEMTOBARN_UNROLL
    for (int i = 0; i < state::size; ++i) {
      inverse(i, i) += 1e-30;
      inverse_variance_[i] = 1 / inverse(i, i);
    }
    inverse.sweep<state::size>();
    const auto is_copy = [&](const Hypothesis& a, const Hypothesis& b) {
      if (compute_distance2(a, b) > 1) return false;
      double distance2 = 0;
      FEMTOBARN_UNROLL
      for (int i = 0; i < state::size * state::size; ++i) {
        const int row = i / state::size;
        const int column = i % state::size;
        distance2 -= (a.deviation[row] - b.deviation[row]) * inverse(row, column) *
                     (a.deviation[column] - b.deviation[column]);
      }
      return distance2 < 1;
    };

    int kept_count = 0;
    for (int next = 0; next < count_ && kept_count < beam_width; ++next) {
      int best = next;
      double best_chi2 = get_chi2(best);
      for (int h = next + 1; h < count_; ++h) {
        const double chi2 = get_chi2(h);
        best = chi2 < best_chi2 ? h : best;
        best_chi2 = chi2 < best_chi2 ? chi2 : best_chi2;
      }
      const Hypothesis candidate = load(best);
      store(best, load(next));
      if (kept_count > 0 && !(candidate.chi2 < get_chi2(0) + max_chi2_excess)) break;
      int kept = 0;
      while (kept < kept_count && !is_copy(candidate, load(kept))) ++kept;
      if (kept == kept_count) store(kept_count++, candidate);
    }
    count_ = kept_count;
  }

  TrackCovariance<double> covariance_;
  double inverse_variance_[state::size] = {};
  Lane tape_;
  int first_record_;
  int count_ = 1;
};

struct SearchResult {
  double chi2;
  bool is_ambiguous;
};

/// Sets the sides of one track, without using the hit `skipped_index`, which may be -1.
template <FilterTape<double> Lane>
FEMTOBARN_OUT_OF_LINE SearchResult run_search(Lane tape, int hit_count, int skipped_index) {
  // The wires' errors are correlated along the track, and the search uses their information again.
  TrackCovariance<double> prior;
  FEMTOBARN_UNROLL
  for (int i = 0; i < covariance_size; ++i) {
    prior.elements[i] = 16 * tape(hit_count + 1, record::end_covariance + i);
  }
  SideSearch<Lane> search(prior, tape, hit_count + record::end_count);
  FEMTOBARN_NO_UNROLL
  for (int i = hit_count - 1; i >= 0; --i) {
    if (i != hit_count - 1) {
      const CurvilinearPoint<double> inner = pass_detail::read_reference<double>(tape, i);
      const Vector3<double> field = pass_detail::read_vector<double>(tape, i, record::field);
      const FieldStep<double> step =
          reverse_step(take_helix_step(inner.state, field, -tape(i, record::gap_length)), field);
      const CurvilinearFrame<double> outer = pass_detail::read_reference<double>(tape, i + 1).frame;
      search.cross_gap(compute_curvilinear_jacobian(step, outer, inner.frame),
                       tape(i, record::gap_variance));
    }
    const auto [uu, uv, vv] = (i == skipped_index ? 0.0 : 1.0) *
                              pass_detail::read_vector<double>(tape, i, record::drift_weight);
    search.add_hit(
        {tape(i, record::curvilinear_residual), tape(i, record::curvilinear_residual + 1)},
        {tape(i, record::drift_offset), tape(i, record::drift_offset + 1)}, {uu, uv, vv});
    for (int age = i == 0 ? 0 : history_length - 1; age < history_length && i + age < hit_count;
         ++age) {
      const bool has_radius =
          tape(i + age, record::drift_offset) != 0 || tape(i + age, record::drift_offset + 1) != 0;
      tape(i + age, record::drift_side) = has_radius ? search.get_side(age) : 0;
    }
  }
  return {search.get_chi2(0) + (skipped_index < 0 ? 0 : skipped_hit_chi2), search.is_ambiguous()};
}

/// Sets the sides of one track, and returns whether they are ambiguous.
///
/// The search cannot recognise an outlier among the hits at which it starts, since these define the
/// track. After a poor result, it is therefore repeated without each of them.
template <FilterTape<double> Lane>
FEMTOBARN_HOST_DEVICE bool search_sides(Lane tape, int hit_count) {
  SearchResult best = run_search(tape, hit_count, -1);
  if (!(best.chi2 > hit_count + skipped_hit_chi2)) return best.is_ambiguous;
  int best_index = -1;
  FEMTOBARN_NO_UNROLL
  for (int i = math::max(hit_count - starting_hit_count, 0); i < hit_count; ++i) {
    const SearchResult result = run_search(tape, hit_count, i);
    if (!(result.chi2 < best.chi2)) continue;
    best = result;
    best_index = i;
  }
  return run_search(tape, hit_count, best_index).is_ambiguous;
}

}  // namespace drift_detail

namespace record {
/// The number of records that the search needs after the end states.
inline constexpr int hypothesis_count =
    (2 * drift_detail::beam_width * drift_detail::hypothesis_size + size - 1) / size;
}  // namespace record

/// Sets record::drift_side, after a smoothing pass with unknown sides. Returns whether distinct
/// tracks fit about equally well.
template <class T, FilterTape<T> Tape>
FEMTOBARN_HOST_DEVICE Mask<T> resolve_drift_sides(Tape& tape, int hit_count) {
  return generate_lanes<T>([&](int lane) {
           return drift_detail::search_sides(drift_detail::TapeLane<T, Tape>{tape, lane},
                                             hit_count);
         }) != 0;
}

/// Replaces each side by its expectation given the other hits, after a smoothing pass. The nearer
/// side of a small circle follows the track's own error, and would make the errors too small.
template <class T, FilterTape<T> Tape>
FEMTOBARN_HOST_DEVICE void soften_drift_sides(Tape& tape, int hit_count) {
  FEMTOBARN_NO_UNROLL
  for (int i = 0; i < hit_count; ++i) {
    const T u = tape(i, record::drift_offset);
    const T v = tape(i, record::drift_offset + 1);
    const T weight = tape(i, record::drift_weight) + tape(i, record::drift_weight + 2);
    const auto [uu, uv, vv] = pass_detail::read_vector<T>(tape, i, record::track_covariance);
    const T separation =
        u * u + v * v -
        tape(i, record::is_used) * weight * (u * (uu * u + 2 * uv * v) + vv * v * v);
    const T residual =
        u * tape(i, record::curvilinear_residual) + v * tape(i, record::curvilinear_residual + 1);
    // The expectation is tanh x, for half the logarithm x of the sides' likelihood ratio.
    const T x = weight * (tape(i, record::drift_side) * separation - residual);
    const T sinh = x * (1 + square(x) * (1. / 6 + (1. / 100) * square(x)));
    const T side = math::min(math::max(sinh, T(-1e8)), T(1e8));
    tape(i, record::drift_side) = side * reciprocal_sqrt(1 + square(side));
  }
}

/// Replaces each expectation of a side by its sign.
template <class T, FilterTape<T> Tape>
FEMTOBARN_HOST_DEVICE void round_drift_sides(Tape& tape, int hit_count) {
  FEMTOBARN_NO_UNROLL
  for (int i = 0; i < hit_count; ++i) {
    T& side = tape(i, record::drift_side);
    side = math::select(side > 0, T(1), math::select(side < 0, T(-1), T(0)));
  }
}

}  // namespace femtobarn::tracks
