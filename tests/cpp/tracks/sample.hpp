#pragma once

// Simulated tracks for the tests and benchmarks.

#include <cmath>
#include <numbers>
#include <vector>

#include "core/random.hpp"
#include "femtobarn/sim/tracker.hpp"
#include "femtobarn/tracks/fit.hpp"

namespace femtobarn::tracks {

template <class Real>
struct Sample {
  std::vector<Real> position, covariance;
  std::vector<std::int64_t> offsets{0};
  std::vector<double> truth;

  [[nodiscard]] std::size_t size() const { return offsets.size() - 1; }
  [[nodiscard]] Hits<Real> hits() const { return {position, covariance, offsets}; }

  /// Appends the first `count` hits of another sample's track.
  void append_track(const Sample& source, std::size_t track, std::int64_t count) {
    const auto append = [](auto& target, const auto& values, std::int64_t first,
                           std::int64_t size) {
      target.insert(target.end(), values.begin() + first, values.begin() + first + size);
    };
    append(position, source.position, 3 * source.offsets[track], 3 * count);
    append(covariance, source.covariance, 6 * source.offsets[track], 6 * count);
    append(truth, source.truth, static_cast<std::int64_t>(parameter_count * track),
           parameter_count);
    offsets.push_back(offsets.back() + count);
  }
};

/// Simulates pions from the origin, with |eta| < 1.2 and log-uniform pT up to 100 GeV.
template <class Real>
Sample<Real> simulate_sample(const sim::Tracker& tracker, std::size_t count, double min_pt = 0.5) {
  Random random(1, 0);
  std::vector<double> momentum;
  std::vector<double> charge;
  for (std::size_t i = 0; i < count; ++i) {
    const double pt = min_pt * std::pow(100 / min_pt, random.uniform());
    const double phi = random.uniform(-std::numbers::pi, std::numbers::pi);
    const double pz = pt * std::sinh(random.uniform(-1.2, 1.2));
    momentum.insert(momentum.end(), {pt * std::cos(phi), pt * std::sin(phi), pz});
    charge.push_back(random.uniform() < 0.5 ? -1 : 1);
  }
  const std::vector<double> vertex(3 * count);
  const sim::TrackerHits hits = sim::simulate(tracker, {momentum, charge, vertex}, 2);
  const auto convert_to_real = [](const Array<double>& values) {
    return std::vector<Real>(values.data(), values.data() + values.size());
  };
  return {convert_to_real(hits.position), convert_to_real(hits.covariance), to_vector(hits.offsets),
          to_vector(hits.truth)};
}

/// Returns a barrel of 32 layers, which tracks of 0.5 GeV cross.
inline sim::Tracker make_dense_barrel() {
  std::vector<double> radii(max_hits_with_default_material);
  for (int i = 0; i < max_hits_with_default_material; ++i) radii[i] = 30 + 20 * i;
  return sim::Tracker::barrel(radii);
}

/// A sample's copy on a GPU, or on the host.
template <class Real>
struct DeviceSample {
  DeviceSample(const Sample<Real>& sample, int gpu)
      : position(sample.position, gpu),
        covariance(sample.covariance, gpu),
        offsets(sample.offsets, gpu) {}

  Array<Real> position, covariance;
  Array<std::int64_t> offsets;

  [[nodiscard]] Hits<Real> hits() const { return {position, covariance, offsets}; }
};

/// Returns the root mean square of the pulls of q/pT, or NaN if a fit failed.
template <class Real>
double compute_pull_rms(const Tracks<Real>& result, const Sample<Real>& sample) {
  const std::vector<Real> value = to_vector(result.q_over_pt);
  const std::vector<Real> covariance = to_vector(result.covariance);
  const std::vector<Status> status = to_vector(result.status);
  constexpr int variance_index = get_covariance_index(Parameter::q_over_pt, Parameter::q_over_pt);
  double sum = 0;
  for (std::size_t i = 0; i < value.size(); ++i) {
    if (status[i] != Status::ok) return std::nan("");
    sum += std::pow(value[i] -
                        sample.truth[parameter_count * i + static_cast<int>(Parameter::q_over_pt)],
                    2) /
           covariance[covariance_size * i + variance_index];
  }
  return std::sqrt(sum / static_cast<double>(value.size()));
}

}  // namespace femtobarn::tracks
