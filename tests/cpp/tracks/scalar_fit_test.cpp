// The general fit with one track at a time, as a GPU's thread runs it, against the CPU's packs.

#include <gtest/gtest.h>

#include "sample.hpp"
#include "tracks/fit/general/general_fitter.hpp"
#include "tracks/model/validation.hpp"

namespace femtobarn::tracks {
namespace {

/// The GeneralTrackInput of one track of a batch in host memory.
struct ScalarTrack {
  const Batch<double>& batch;
  std::int64_t first_hit;
  int hit_count;

  [[nodiscard]] Vector3<double> load_vector(const double* array, int i) const {
    const double* v = array + 3 * (first_hit + i);
    return {v[0], v[1], v[2]};
  }
  [[nodiscard]] Vector3<double> position(int i) const {
    return load_vector(batch.inputs.position, i);
  }
  [[nodiscard]] Vector3<double> strip(int i) const { return load_vector(batch.inputs.strips, i); }
  [[nodiscard]] Vector3<double> normal(int i) const { return load_vector(batch.inputs.normals, i); }
  [[nodiscard]] Symmetric3<double> covariance(int i) const {
    const double* c = batch.inputs.covariance + 6 * (first_hit + i);
    return {c[0], c[1], c[2], c[3], c[4], c[5]};
  }
  [[nodiscard]] double drift_radius(int i) const {
    return batch.inputs.drift_radius[first_hit + i];
  }
  [[nodiscard]] double thickness(int /*hit_index*/) const { return batch.settings.thickness; }
  [[nodiscard]] double field() const { return batch.settings.field; }
  [[nodiscard]] double momentum() const { return batch.settings.momentum; }
  [[nodiscard]] double mass() const { return batch.settings.mass; }
  [[nodiscard]] static Vector3<double> reference() { return {0, 0, 0}; }
};

struct ScalarTape {
  std::vector<double> values;

  double& operator()(int hit_index, int field) {
    return values.at(record::get_index(hit_index, field));
  }
};

/// Fits each track as the GPU's kernels do, and compares it with the result of fit.
void expect_scalar_fit_agrees(const Hits<double>& hits, Options<double> options) {
  options.device = "cpu";
  const Tracks<double> expected = fit(hits, options);
  Batch<double> batch = make_batch(hits, options);
  batch.settings.loss_model = make_loss_model(options.energy_loss);
  const Settings& settings = batch.settings;
  const HostEnvironment host_environment(expected.model, host);
  const Environment& environment = host_environment.environment;
  for (std::size_t i = 0; i < expected.size(); ++i) {
    const ScalarTrack track{batch, hits.offsets[i],
                            static_cast<int>(hits.offsets[i + 1] - hits.offsets[i])};
    ScalarTape tape{std::vector<double>(
        record::get_index(count_general_records(settings, track.hit_count), 0), std::nan(""))};
    ResultRow<double> row{};
    row.status = encode_enum(deferred_status);
    if (allows_single_pass(settings)) {
      const SinglePassSettings single_pass{settings};
      row = GeneralFitter<double, ScalarTrack, SinglePassSettings, ScalarTape>(track, single_pass,
                                                                               environment, nullptr)
                .fit_in_one_pass();
    }
    if (row.status == encode_enum(deferred_status)) {
      row = GeneralFitter<double, ScalarTrack, Settings, ScalarTape>(
                track, settings, environment, needs_general_tape(settings) ? &tape : nullptr)
                .fit();
    }
    ASSERT_EQ(row.status, encode_enum(expected.status[i])) << i;
    const double error = std::sqrt(row.covariance(parameter::q_over_pt, parameter::q_over_pt));
    EXPECT_NEAR(row.q_over_pt, expected.q_over_pt[i], 1e-3 * error) << i;
    EXPECT_NEAR(row.chi2, expected.chi2[i], 1e-2) << i;
  }
}

TEST(ScalarGeneralFit, AgreesWithThePackedFit) {
  sim::Tracker tracker = sim::Tracker::barrel(sim::full_radii);
  tracker.field_map = FieldMap::uniform({0.2, -0.1, 3});
  tracker.passive = {PassiveLayer::cylinder(22, 0.01)};
  const Sample<double> sample = simulate_sample<double>(tracker, 60);
  Options<double> options{.field = *tracker.field_map, .passive = tracker.passive};
  expect_scalar_fit_agrees(sample.hits(), options);
  options.mass = proton_mass;  // a large loss defers the slow tracks
  expect_scalar_fit_agrees(sample.hits(), options);

  // Turns the outer hits into axial wires at a distance of about 1 mm.
  std::vector<double> position = sample.position;
  std::vector<double> wires(position.size()), radii(position.size() / 3);
  for (std::size_t i = 0; i < radii.size(); ++i) {
    if (i % 10 < 5) continue;
    const double angle = 1 / std::hypot(position[3 * i], position[3 * i + 1]);
    position[3 * i] -= angle * sample.position[3 * i + 1];
    position[3 * i + 1] += angle * sample.position[3 * i];
    wires[3 * i + 2] = 1000;
    radii[i] = 1;
  }
  options.mass = pion_mass;
  options.outlier_chi2 = 25;
  expect_scalar_fit_agrees({.position = position,
                            .covariance = sample.covariance,
                            .offsets = sample.offsets,
                            .strips = wires,
                            .drift_radius = radii},
                           options);
}

}  // namespace
}  // namespace femtobarn::tracks
