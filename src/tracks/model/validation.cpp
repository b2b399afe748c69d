#include "tracks/model/validation.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/error_message.hpp"

namespace femtobarn::tracks {
namespace {

void copy_point(double (&target)[3], const std::array<double, 3>& point, const char* name) {
  for (const double value : point) {
    if (!std::isfinite(value)) throw_error(name, " holds ", value, "; give finite numbers");
  }
  std::ranges::copy(point, target);
}

void set_beam_spot(Settings& settings, const BeamSpot& beam_spot) {
  settings.has_beam_spot = true;
  copy_point(settings.beam_position, beam_spot.position, "the beam spot's position");
  for (std::size_t axis = 0; axis < 3; ++axis) {
    const double sigma = beam_spot.sigma[axis];
    const bool is_free_z = axis == 2 && sigma == std::numeric_limits<double>::infinity();
    if (!(sigma > 0 && (std::isfinite(sigma) || is_free_z))) {
      throw_error("the beam spot's sigma in ", "xyz"[axis], " is ", sigma,
                  "; give a positive length in mm, which may be infinite only in z");
    }
    settings.beam_variance[axis] = is_free_z ? 0 : sigma * sigma;
    settings.beam_strip_length = is_free_z ? 1 : 0;
  }
}

template <class Real>
void set_material(Batch<Real>& batch, const ArrayValidator& per_hit,
                  const ThinLayers<Real>& layers) {
  const ScalarOrArray<Real>& thickness = layers.thickness;
  if (thickness.is_array) {
    batch.inputs.thickness = per_hit.require_array(thickness.array, "thickness", 1);
  } else if (!(thickness.scalar >= 0 && std::isfinite(thickness.scalar))) {
    throw_error("thickness is ", thickness.scalar, "; give 0 or more radiation lengths");
  }
  batch.settings.thickness = thickness.scalar;
  batch.settings.has_default_material =
      layers.is_default && !thickness.is_array && thickness.scalar == default_thickness;
  batch.settings.has_normals = !layers.normals.empty();
  if (batch.settings.has_normals) {
    batch.inputs.normals = per_hit.require_array(layers.normals, "normals", 3);
  }
}

template <class Real>
void set_material(Batch<Real>& batch, const ArrayValidator& /*per_hit*/,
                  const UniformMaterial& medium) {
  if (!(medium.radiation_length > 0)) {
    throw_error("radiation_length is ", medium.radiation_length, "; give a positive length in mm");
  }
  batch.settings.has_uniform_material = true;
  batch.settings.inverse_radiation_length = 1 / medium.radiation_length;
}

template <class Real>
void set_residual_options(Settings& settings, const Options<Real>& options) {
  if (!(options.outlier_chi2 > 0)) {
    throw_error("outlier_chi2 is ", options.outlier_chi2, "; give a positive number, such as 15");
  }
  if (options.max_outliers < 0) {
    throw_error("max_outliers is ", options.max_outliers, "; give 0 or more");
  }
  settings.has_unbiased_residuals = options.unbiased_residuals;
  settings.has_residuals =
      options.residuals || options.unbiased_residuals || std::isfinite(options.outlier_chi2);
  settings.outlier_chi2 = options.outlier_chi2;
  settings.max_outliers = std::min(options.max_outliers, max_hits);
  if (options.method == Method::prefit && (settings.has_residuals || options.beam_spot)) {
    throw_error("the pre-fit has no residuals, outliers or beam spot; use `method='broken_line'`");
  }
}

template <class Real>
void set_track_constants(Batch<Real>& batch, const ArrayValidator& per_track,
                         const Options<Real>& options) {
  Settings& settings = batch.settings;
  if (options.mass.is_array) {
    batch.inputs.mass = per_track.require_array(options.mass.array, "mass", 1);
  } else {
    check_mass(options.mass.scalar);
  }
  settings.mass = options.mass.scalar;
  copy_point(settings.reference, options.reference, "reference");
  if (!options.references.empty()) {
    if (options.reference != std::array<double, 3>{}) {
      throw_error("both `reference` and `references` are set; give only one of them");
    }
    batch.inputs.reference = per_track.require_array(options.references, "references", 3);
  }
  settings.has_track_constants = batch.inputs.mass != nullptr || batch.inputs.reference != nullptr;
}

/// Sets the flags of the features that only the broken line has, and rejects them for any other
/// method.
template <class Real>
void set_general_options(Settings& settings, const Hits<Real>& hits, const Options<Real>& options) {
  settings.has_field_map = options.field.map.has_value();
  settings.has_passive_layers = !options.passive.empty();
  settings.has_straggling = options.straggling;
  settings.has_drift_radii = !hits.drift_radius.empty();
  settings.has_hit_states = options.hit_states;
  settings.has_end_states = options.end_states || options.hit_states;
  const std::pair<bool, const char*> features[] = {
      {settings.has_field_map, "a `field` that is not uniform along z"},
      {settings.has_passive_layers, "`passive`"},
      {settings.has_straggling, "`straggling`"},
      {settings.has_drift_radii, "`drift_radius`"},
      {settings.has_hit_states, "`hit_states`"},
      {settings.has_end_states, "`end_states`"},
      {settings.has_unbiased_residuals, "`unbiased_residuals`"}};
  for (const auto& [is_set, name] : features) {
    if (is_set && options.method != Method::broken_line) {
      throw_error("method='", options.method == Method::riemann ? "riemann" : "prefit",
                  "' does not support ", name, "; use `method='broken_line'`");
    }
  }
  if (options.straggling && !options.energy_loss) {
    throw_error("straggling is on, but energy_loss is None; give a substance, such as SILICON");
  }
  if (settings.has_drift_radii && hits.strips.empty()) {
    throw_error("drift_radius is given without `strips`; give the vector along each wire there");
  }
  if (settings.has_field_map && (options.momentum.is_array || options.momentum.scalar != 0)) {
    throw_error("momentum is given with a field map, in which it is fitted; omit `momentum`");
  }
  if (options.energy_loss) check_substance(*options.energy_loss);
  check_passive_layers(options.passive);
}

}  // namespace

template <class Real>
Batch<Real> make_batch(const Hits<Real>& hits, const Options<Real>& options) {
  if (hits.offsets.empty()) {
    throw_error("offsets is empty; give one number more than there are tracks");
  }
  if (hits.position.size() % 3 != 0) {
    throw_error("position has ", hits.position.size(), " numbers; give 3 for each hit");
  }
  const ArrayValidator per_track{hits.offsets.size() - 1, "tracks", hits.offsets.gpu()};
  const ArrayValidator per_hit{hits.position.size() / 3, "hits", hits.offsets.gpu()};
  Batch<Real> batch{};
  batch.track_count = static_cast<std::int64_t>(per_track.row_count);
  batch.hit_count = static_cast<std::int64_t>(per_hit.row_count);
  Inputs<Real>& inputs = batch.inputs;
  inputs.offsets = hits.offsets.data();
  inputs.position = per_hit.require_array(hits.position, "position", 3);
  inputs.field = per_track.require_scalar_or_array(options.field, "field");
  inputs.momentum = per_track.require_scalar_or_array(options.momentum, "momentum");

  Settings& settings = batch.settings;
  settings.has_unknown_directions = !hits.unknown_direction.empty();
  if (settings.has_unknown_directions) {
    inputs.unknown_direction =
        per_track.require_array(hits.unknown_direction, "unknown_direction", 1);
  }
  settings.method = options.method;
  settings.field = options.field.scalar;
  settings.momentum = options.momentum.scalar;
  settings.has_momenta = options.momentum.is_array || options.momentum.scalar != 0;
  if (!options.field.map && !options.field.is_array && !options.momentum.is_array &&
      settings.field == 0 && settings.momentum == 0) {
    throw_error(
        "field is 0, so the momentum cannot be measured; give `field=` in tesla, or `momentum=` in "
        "GeV");
  }
  set_track_constants(batch, per_track, options);
  set_residual_options(settings, options);
  set_general_options(settings, hits, options);
  if (options.method == Method::prefit) return batch;

  inputs.covariance = per_hit.require_array(hits.covariance, "covariance", 6);
  settings.has_strips = !hits.strips.empty();
  if (settings.has_strips) inputs.strips = per_hit.require_array(hits.strips, "strips", 3);
  if (settings.has_drift_radii) {
    inputs.drift_radius = per_hit.require_array(hits.drift_radius, "drift_radius", 1);
  }
  settings.has_energy_loss = options.energy_loss.has_value();
  if (options.beam_spot) set_beam_spot(settings, *options.beam_spot);
  std::visit([&](const auto& material) { set_material(batch, per_hit, material); },
             options.material);
  return batch;
}

template Batch<float> make_batch(const Hits<float>&, const Options<float>&);
template Batch<double> make_batch(const Hits<double>&, const Options<double>&);

void check_default_material(const std::int64_t* offsets, std::int64_t first, std::int64_t end) {
  for (std::int64_t track = first; track < end; ++track) {
    if (const std::int64_t hit_count = offsets[track + 1] - offsets[track];
        needs_explicit_material(hit_count)) {
      throw_error("track ", track, " has ", hit_count, " hits, and ", missing_material_message);
    }
  }
}

void check_mass(double mass) {
  if (!(mass >= 0 && std::isfinite(mass))) throw_error("mass is ", mass, "; give 0 or more GeV");
}

}  // namespace femtobarn::tracks
