#pragma once

// A validated call, as plain data that every device accepts.

#include <cstddef>
#include <cstdint>

#include "core/bump_allocator.hpp"
#include "femtobarn/tracks/fit.hpp"
#include "tracks/model/settings.hpp"

namespace femtobarn::tracks {

/// The arrays of Hits and Options. An array that was not given is null.
template <class Real>
struct Inputs {
  const Real *position, *covariance, *strips, *normals, *thickness, *drift_radius;
  const Real *field, *momentum, *mass, *reference;
  const std::int64_t* offsets;
  const bool* unknown_direction;
};

/// The arrays of Tracks. An array that the settings do not produce is null.
template <class Real>
struct Outputs {
  Real *d0, *z0, *phi, *cot_theta, *q_over_pt, *pt, *eta;
  std::int8_t* charge;
  Status* status;
  Real *covariance, *chi2, *chi2_circle, *chi2_line;
  std::int32_t* ndf;
  Method* method;
  Real *residual, *hit_chi2, *direction;
  bool* outlier;
  std::int8_t* drift_side;
  Real *unbiased_residual, *unbiased_residual_factor;
  Real *first_state, *first_covariance, *last_state, *last_covariance;
  Real* end_thickness;
  Real *hit_state, *hit_covariance, *hit_costs;
};

/// Consecutive tracks of a call. The per-hit arrays start at the call's hit `first_hit`.
template <class Real>
struct Batch {
  Settings settings;
  Inputs<Real> inputs;
  Outputs<Real> outputs;
  std::int64_t track_count, hit_count, first_hit;
};

/// The shape of one array of a batch.
struct ColumnShape {
  enum RowKind : std::uint8_t { per_track, per_hit, per_offset } row_kind;
  int width = 1;
  bool is_present = true;

  template <class Real>
  [[nodiscard]] std::size_t count_elements(const Batch<Real>& batch) const {
    if (!is_present) return 0;
    if (row_kind == per_hit) return batch.hit_count * width;
    return (batch.track_count + (row_kind == per_offset ? 1 : 0)) * width;
  }

  /// Returns the index of the first element of track `track`, whose first hit is `hit`.
  [[nodiscard]] std::size_t get_offset(std::int64_t track, std::int64_t hit) const {
    return (row_kind == per_hit ? hit : track) * width;
  }
};

/// Calls `visit(shape, source_array, target_array)` for each array that `source` has.
template <class Real, class Visitor>
void for_each_input(const Inputs<Real>& source, Inputs<Real>& target, const Visitor& visit) {
  const auto visit_member = [&](auto member, ColumnShape::RowKind row_kind, int width) {
    if (source.*member == nullptr) return;
    visit(ColumnShape{row_kind, width}, source.*member, target.*member);
  };
  visit_member(&Inputs<Real>::position, ColumnShape::per_hit, 3);
  visit_member(&Inputs<Real>::covariance, ColumnShape::per_hit, 6);
  visit_member(&Inputs<Real>::strips, ColumnShape::per_hit, 3);
  visit_member(&Inputs<Real>::normals, ColumnShape::per_hit, 3);
  visit_member(&Inputs<Real>::thickness, ColumnShape::per_hit, 1);
  visit_member(&Inputs<Real>::drift_radius, ColumnShape::per_hit, 1);
  visit_member(&Inputs<Real>::mass, ColumnShape::per_track, 1);
  visit_member(&Inputs<Real>::reference, ColumnShape::per_track, 3);
  visit_member(&Inputs<Real>::field, ColumnShape::per_track, 1);
  visit_member(&Inputs<Real>::momentum, ColumnShape::per_track, 1);
  visit_member(&Inputs<Real>::offsets, ColumnShape::per_offset, 1);
  visit_member(&Inputs<Real>::unknown_direction, ColumnShape::per_track, 1);
}

/// Calls `visit(shape, a.column, b.column)` for each column of two Outputs or Tracks.
template <class A, class B, class Visitor>
void for_each_output(const Settings& settings, A& a, B& b, const Visitor& visit) {
  using enum ColumnShape::RowKind;
  const bool has_errors = settings.method != Method::prefit;
  const ColumnShape helix_column{per_track};
  const ColumnShape fit_column{per_track, 1, has_errors};
  visit(helix_column, a.d0, b.d0);
  visit(helix_column, a.z0, b.z0);
  visit(helix_column, a.phi, b.phi);
  visit(helix_column, a.cot_theta, b.cot_theta);
  visit(helix_column, a.q_over_pt, b.q_over_pt);
  visit(helix_column, a.pt, b.pt);
  visit(helix_column, a.eta, b.eta);
  visit(helix_column, a.charge, b.charge);
  visit(helix_column, a.status, b.status);
  visit(helix_column, a.method, b.method);
  visit(ColumnShape{per_track, covariance_size, has_errors}, a.covariance, b.covariance);
  visit(fit_column, a.chi2, b.chi2);
  const ColumnShape projection_column{per_track, 1, has_errors && !settings.has_field_map};
  visit(projection_column, a.chi2_circle, b.chi2_circle);
  visit(projection_column, a.chi2_line, b.chi2_line);
  visit(fit_column, a.ndf, b.ndf);
  visit(ColumnShape{per_hit, 2, settings.has_residuals}, a.residual, b.residual);
  visit(ColumnShape{per_hit, 1, settings.has_residuals}, a.hit_chi2, b.hit_chi2);
  visit(ColumnShape{per_hit, 1, settings.has_residuals}, a.outlier, b.outlier);
  visit(ColumnShape{per_hit, 3, settings.has_residuals}, a.direction, b.direction);
  visit(ColumnShape{per_hit, 1, settings.has_residuals && settings.has_drift_radii}, a.drift_side,
        b.drift_side);
  visit(ColumnShape{per_hit, 2, settings.has_unbiased_residuals}, a.unbiased_residual,
        b.unbiased_residual);
  visit(ColumnShape{per_hit, 3, settings.has_unbiased_residuals}, a.unbiased_residual_factor,
        b.unbiased_residual_factor);
  const auto make_end_column = [&](int width) {
    return ColumnShape{per_track, width, settings.has_end_states};
  };
  visit(make_end_column(end_state_size), a.first_state, b.first_state);
  visit(make_end_column(covariance_size), a.first_covariance, b.first_covariance);
  visit(make_end_column(end_state_size), a.last_state, b.last_state);
  visit(make_end_column(covariance_size), a.last_covariance, b.last_covariance);
  visit(make_end_column(2), a.end_thickness, b.end_thickness);
  visit(ColumnShape{per_hit, end_state_size, settings.has_hit_states}, a.hit_state, b.hit_state);
  visit(ColumnShape{per_hit, covariance_size, settings.has_hit_states}, a.hit_covariance,
        b.hit_covariance);
  visit(ColumnShape{per_hit, hit_costs_size, settings.has_hit_states}, a.hit_costs, b.hit_costs);
}

/// Allocates an array for each input of `source`, with the size that `batch` needs.
template <class Real>
Inputs<Real> allocate_inputs(BumpAllocator& allocator, const Inputs<Real>& source,
                             const Batch<Real>& batch) {
  Inputs<Real> inputs{};
  for_each_input(source, inputs, [&]<class T>(ColumnShape shape, const T*, const T*& array) {
    array = allocator.allocate<T>(shape.count_elements(batch));
  });
  return inputs;
}

template <class Real>
Outputs<Real> allocate_outputs(BumpAllocator& allocator, const Batch<Real>& batch) {
  Outputs<Real> outputs{};
  for_each_output(batch.settings, outputs, outputs, [&]<class T>(ColumnShape shape, T*& array, T*) {
    array = allocator.allocate<T>(shape.count_elements(batch));
  });
  return outputs;
}

}  // namespace femtobarn::tracks
