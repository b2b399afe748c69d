#pragma once

// Each option of the fit, with a value that is correct for one simulated sample.

#include <string>

#include "sample.hpp"

namespace femtobarn::tracks {

/// Tracks in ten barrel layers with each optional array, on a GPU or on the host.
template <class Real>
class SampleWithOptionalArrays {
 public:
  struct Variant {
    std::string name;
    Hits<Real> hits;
    Options<Real> options;
  };

  SampleWithOptionalArrays(std::size_t count, int gpu)
      : sample(simulate_sample<Real>(sim::Tracker::barrel(sim::full_radii), count)),
        device_sample(sample, gpu) {
    const std::size_t hit_count = sample.position.size() / 3;
    std::vector<Real> normals = sample.position;
    std::vector<Real> strips(3 * hit_count);
    for (std::size_t i = 0; i < hit_count; ++i) {
      normals[3 * i + 2] = 0;
      strips[3 * i + 2] = i % 10 < 4 ? 0 : 50;
    }
    normals_ = {normals, gpu};
    strips_ = {strips, gpu};
    thickness_ = {std::vector<Real>(hit_count, static_cast<Real>(0.015)), gpu};
    field_ = {std::vector<Real>(count, static_cast<Real>(3.8)), gpu};
  }

  [[nodiscard]] std::vector<Variant> list_variants() const {
    const Hits<Real> hits = device_sample.hits();
    const Hits<Real> with_strips{hits.position, hits.covariance, hits.offsets, strips_};
    return {
        {"defaults", hits, {.field = 3.8}},
        {"field_of_each", hits, {.field = field_.view(), .momentum = field_.view()}},
        {"thickness_of_each",
         hits,
         {.field = 3.8, .material = ThinLayers<Real>{thickness_.view()}}},
        {"normals", hits, {.field = 3.8, .material = ThinLayers<Real>{0.015, normals_}}},
        {"medium", hits, {.field = 3.8, .material = UniformMaterial{4500}}},
        {"mass", hits, {.field = 3.8, .mass = muon_mass}},
        {"reference", hits, {.field = 3.8, .reference = {0.1, -0.2, 3}}},
        {"beam_spot", hits, {.field = 3.8, .beam_spot = BeamSpot{{}, {0.01, 0.01, HUGE_VAL}}}},
        {"residuals", hits, {.field = 3.8, .residuals = true}},
        {"outliers", hits, {.field = 3.8, .outlier_chi2 = 12, .max_outliers = 3}},
        {"strips", with_strips, {.field = 3.8}},
    };
  }

  Sample<Real> sample;
  DeviceSample<Real> device_sample;

 private:
  Array<Real> normals_, strips_, thickness_, field_;
};

}  // namespace femtobarn::tracks
