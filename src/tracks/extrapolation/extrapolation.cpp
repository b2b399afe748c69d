#include "femtobarn/tracks/extrapolation.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "core/error_message.hpp"
#include "tracks/derived/for_each_row.hpp"
#include "tracks/extrapolation/extrapolation_operation.hpp"
#include "tracks/extrapolation/staging.hpp"

namespace femtobarn::tracks {
namespace {

constexpr std::size_t extrapolation_chunk_size = 128;

void check_extrapolation_options(const ExtrapolationOptions& options) {
  if (!(options.max_turns > 0 && options.max_turns <= 100)) {
    throw_error("max_turns is ", options.max_turns, "; give a number above 0 and up to 100");
  }
  if (!(options.max_path_length > 0 && options.max_path_length <= 1e12)) {
    throw_error("max_path_length is ", options.max_path_length,
                "; give a length above 0 and up to 1e12 mm");
  }
  if (options.medium && !(options.medium->radiation_length > 0)) {
    throw_error("the medium's radiation_length is ", options.medium->radiation_length,
                "; give a length above 0 mm, or infinity for vacuum");
  }
}

BroadcastVector stage_vector(const VectorOrArray& values, std::string_view name,
                             std::size_t track_count, InputStager& stager) {
  const auto [x, y, z] = values.vector;
  if (values.is_array && values.array.size() != 3 * track_count) {
    throw_error(name, " has ", values.array.size(), " numbers; give 3, or 3 for each of the ",
                track_count, " tracks");
  }
  if (!std::isfinite(x * x + y * y + z * z)) {
    throw_error(name, " is (", x, ", ", y, ", ", z, "); give three finite numbers");
  }
  return {{x, y, z}, values.is_array ? stager.stage(values.array) : nullptr};
}

TargetColumn make_target_column(const Surface& surface, std::size_t track_count,
                                InputStager& stager) {
  const char* const axis_name =
      surface.kind == SurfaceKind::plane ? "the surface's normal" : "the surface's axis";
  TargetColumn column{surface.kind,
                      stage_vector(surface.origin, "the surface's point", track_count, stager),
                      stage_vector(surface.axis, axis_name, track_count, stager),
                      stage_vector(surface.u_axis, "the surface's u", track_count, stager),
                      surface.radius,
                      surface.extent[0],
                      surface.extent[1]};
  if (surface.kind == SurfaceKind::cylinder &&
      !(surface.radius > 0 && std::isfinite(surface.radius))) {
    throw_error("the cylinder's radius is ", surface.radius, "; give a finite length above 0 mm");
  }
  if (!(column.lower < column.upper)) {
    throw_error("the surface's range is (", column.lower, ", ", column.upper,
                "); give a lower limit below the upper one, in mm");
  }
  if (surface.axis.is_array) return column;
  if (!(dot(column.axis.vector, column.axis.vector) > 0)) {
    throw_error(axis_name, " is (0, 0, 0); give a direction");
  }
  column.axis.vector = normalize_vector(column.axis.vector);
  if (!Target{surface.kind, {}, column.axis.vector, column.u_axis.vector, 0, 0, 0}.is_valid()) {
    throw_error("the surface's u is parallel to ", axis_name, "; give a direction across it");
  }
  return column;
}

/// Returns the environment of the fit itself, which holds between the hits.
PathEnvironment make_inner_environment(const FitModel& model, int gpu) {
  const LossModel loss = make_loss_model(model.energy_loss);
  return {.field = model.field_map ? get_field_view(*model.field_map, gpu) : FieldView{},
          .has_field_map = model.field_map.has_value(),
          .layers = {},
          .inverse_radiation_length = 1 / model.radiation_length,
          .medium_loss = loss,
          .hit_loss = loss,
          .has_straggling = model.straggling};
}

PathEnvironment make_outer_environment(const FitModel& model, const ExtrapolationOptions& options,
                                       int gpu) {
  PathEnvironment environment = make_inner_environment(model, gpu);
  if (options.field) {
    environment.field = get_field_view(*options.field, gpu);
    environment.has_field_map = true;
  }
  if (options.medium) {
    environment.inverse_radiation_length = 1 / options.medium->radiation_length;
    if (model.energy_loss && options.medium->substance) {
      environment.medium_loss = make_loss_model(options.medium->substance);
    }
  }
  return environment;
}

/// Returns the fit's layers, followed by those of `added` that the fit did not have.
std::vector<PassiveSurface> join_passive_layers(const FitModel& model,
                                                const std::vector<PassiveLayer>& added) {
  std::vector<PassiveLayer> layers = model.passive;
  for (const PassiveLayer& layer : added) {
    const auto is_same = [&](const PassiveLayer& other) {
      return other.is_disc == layer.is_disc && other.position == layer.position &&
             other.thickness == layer.thickness && other.extent == layer.extent;
    };
    if (std::ranges::none_of(model.passive, is_same)) layers.push_back(layer);
  }
  return make_passive_surfaces(layers, model.energy_loss);
}

BeamConstraint stage_beam_spot(const std::vector<TargetColumn>& line, const BeamSpot& beam_spot,
                               InputStager& stager) {
  const auto [x, y, z] = beam_spot.sigma;
  const bool is_free_z = std::isinf(z);
  return {stager.stage(line),
          {{x * x, 0, y * y, 0, 0, is_free_z ? 0 : z * z}, {0, 0, is_free_z ? 1.0 : 0.0}}};
}

template <class Real>
FittedStates stage_fitted_states(const Tracks<Real>& tracks, bool needs_hit_states,
                                 InputStager& stager) {
  const FitModel& model = tracks.model;
  return {stager.stage(tracks.status),
          stager.stage(tracks.first_state),
          stager.stage(tracks.first_covariance),
          stager.stage(tracks.last_state),
          stager.stage(tracks.last_covariance),
          stager.stage(tracks.end_thickness),
          needs_hit_states ? stager.stage(tracks.hit_state) : nullptr,
          needs_hit_states ? stager.stage(tracks.hit_covariance) : nullptr,
          needs_hit_states ? stager.stage(tracks.hit_costs) : nullptr,
          needs_hit_states ? stager.stage(tracks.offsets) : nullptr,
          stager.stage(tracks.field),
          stager.stage(tracks.mass),
          stager.stage(tracks.reference),
          model.field,
          model.mass,
          {model.reference[0], model.reference[1], model.reference[2]}};
}

template <class Real>
ExtrapolatedColumns allocate_columns(ExtrapolatedTracks<Real>& result, std::size_t track_count,
                                     int gpu) {
  result.status.reset(track_count, gpu);
  result.surface.reset(track_count, gpu);
  result.for_each_real_column([&](const char* /*name*/, Array<Real>& column, std::size_t width) {
    column.reset(width * track_count, gpu);
  });
  return {result.status.data(),
          result.surface.data(),
          result.path_length.data(),
          result.position.data(),
          result.direction.data(),
          result.momentum.data(),
          {result.u.data(), result.v.data(), result.phi.data(), result.theta.data(),
           result.q_over_p.data()},
          {result.u_error.data(), result.v_error.data(), result.phi_error.data(),
           result.theta_error.data(), result.q_over_p_error.data()},
          result.covariance.data(),
          result.curvilinear_covariance.data(),
          result.position_covariance.data(),
          result.momentum_covariance.data()};
}

}  // namespace

template <class Real>
ExtrapolatedTracks<Real> extrapolate(const Tracks<Real>& tracks,
                                     const std::vector<Surface>& surfaces,
                                     const ExtrapolationOptions& options) {
  const std::size_t track_count = tracks.size();
  if (tracks.first_state.size() != end_state_size * track_count) {
    throw_error("the tracks have no states at their hits; fit them with `end_states=True`");
  }
  if (surfaces.empty()) throw_error("surfaces is empty; give at least one surface");
  check_extrapolation_options(options);
  const int input_gpu = tracks.status.gpu();
  const auto count = static_cast<double>(track_count);
  const int gpu =
      choose_row_device(options.device, input_gpu, 5e-6 * count,
                        std::ceil(count / extrapolation_chunk_size), 110 * sizeof(Real) * count);

  InputStager stager(gpu);
  std::vector<TargetColumn> targets;
  for (const Surface& surface : surfaces) {
    if (surfaces.size() > 1 &&
        (surface.kind == SurfaceKind::point || surface.kind == SurfaceKind::line)) {
      throw_error("surfaces has a point or a line among ", surfaces.size(),
                  " items; extrapolate to it in a call of its own");
    }
    targets.push_back(make_target_column(surface, track_count, stager));
  }
  const FitModel& model = tracks.model;
  const std::vector<PassiveSurface> layers = join_passive_layers(model, options.passive);
  std::vector environments{make_inner_environment(model, gpu),
                           make_outer_environment(model, options, gpu)};
  const PassiveSurface* const staged_layers = stager.stage(layers);
  environments[0].layers = {staged_layers, static_cast<int>(model.passive.size())};
  environments[1].layers = {staged_layers, static_cast<int>(layers.size())};
  const PathEnvironment* const staged_environments = stager.stage(environments);

  std::vector<TargetColumn> beam_line;
  BeamConstraint beam;
  if (model.beam_spot) {
    const auto [x, y, z] = model.beam_spot.value().position;
    beam_line.push_back(
        {SurfaceKind::line, {{x, y, z}, nullptr}, {{0, 0, 1}, nullptr}, {}, 0, 0, 0});
    beam = stage_beam_spot(beam_line, model.beam_spot.value(), stager);
  }

  ExtrapolatedTracks<Real> result;
  for_each_row(
      ExtrapolationOperation{
          stage_fitted_states(tracks, options.direction == SearchDirection::automatic, stager),
          staged_environments, staged_environments + 1, stager.stage(targets),
          static_cast<int>(targets.size()), options.direction, options.max_path_length,
          2 * std::numbers::pi * options.max_turns, allocate_columns(result, track_count, gpu),
          beam},
      track_count, gpu, extrapolation_chunk_size);
  move_to_memory(result.status, input_gpu);
  move_to_memory(result.surface, input_gpu);
  result.for_each_real_column([&](const char* /*name*/, Array<Real>& column, int /*width*/) {
    move_to_memory(column, input_gpu);
  });
  return result;
}

template ExtrapolatedTracks<float> extrapolate(const Tracks<float>&, const std::vector<Surface>&,
                                               const ExtrapolationOptions&);
template ExtrapolatedTracks<double> extrapolate(const Tracks<double>&, const std::vector<Surface>&,
                                                const ExtrapolationOptions&);

}  // namespace femtobarn::tracks
