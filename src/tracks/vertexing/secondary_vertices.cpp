// The entry point of vertex fits, and what it shares with the search for decays.

#include <algorithm>
#include <array>

#include "tracks/derived/for_each_row.hpp"
#include "tracks/model/validation.hpp"
#include "tracks/vertexing/staged_context.hpp"

namespace femtobarn::tracks {
namespace {

constexpr std::size_t vertex_chunk_size = 128;

Vector3<double> evaluate_reference_field(const FitModel& model,
                                         const std::optional<FieldMap>& field_map) {
  if (!field_map) return {0, 0, model.field};
  const std::vector<double> value = field_map.value().evaluate(model.reference);
  return {value[0], value[1], value[2]};
}

/// Validates the indices and the masses of fit_vertices.
void check_members(View<const std::int64_t> members, std::size_t track_count,
                   const ScalarOrArray<double>& mass) {
  InputStager stager(host);
  const std::int64_t* const indices = stager.stage(members);
  const ArrayValidator validator{members.size(), "members", mass.array.gpu()};
  validator.require_scalar_or_array(mass, "mass");
  const double* const masses = mass.is_array ? stager.stage(mass.array) : nullptr;
  check_mass(mass.scalar);
  serial_loop(members.size(), [&](std::size_t i) {
    if (indices[i] < 0 || indices[i] >= static_cast<std::int64_t>(track_count)) {
      throw_error("members[", i, "] is ", indices[i], "; give the index of one of the ",
                  track_count, " tracks");
    }
    if (masses != nullptr) check_mass(masses[i]);
  });
}

}  // namespace

std::string_view get_status_name(VertexStatus status) {
  constexpr std::array<std::string_view, 9> names{"ok",
                                                  "too_few_tracks",
                                                  "too_many_tracks",
                                                  "bad_track",
                                                  "repeated_track",
                                                  "underdetermined",
                                                  "not_converged",
                                                  "outside_field_map",
                                                  "beyond_first_hit"};
  static_assert(names.size() == static_cast<std::size_t>(VertexStatus::beyond_first_hit) + 1);
  return names.at(static_cast<std::size_t>(status));
}

std::optional<FieldMap> StagedContext::resolve_field_map(const FitModel& model,
                                                         bool has_track_fields,
                                                         const std::optional<FieldMap>& field) {
  if (!field) return model.field_map;
  if (has_track_fields) {
    throw_error("field is given, but each track was fitted with a field of its own; omit `field`");
  }
  const Vector3<double> fitted = evaluate_reference_field(model, model.field_map);
  const Vector3<double> given = evaluate_reference_field(model, field);
  if (dot(given - fitted, given - fitted) > square(0.05) * dot(fitted, fitted) + 1e-6) {
    throw_error("field is (", given.x, ", ", given.y, ", ", given.z,
                ") T at the reference point, but the tracks were fitted in (", fitted.x, ", ",
                fitted.y, ", ", fitted.z, ") T; omit `field` to use the fit's");
  }
  return field.value().get_solenoid_field() ? model.field_map : field;
}

void StagedContext::stage_environment(const FitModel& model) {
  layers_ = make_passive_surfaces(model.passive, model.energy_loss);
  environment_.has_field_map = field_map_.has_value();
  environment_.layers = {stager_.stage(layers_), static_cast<int>(layers_.size())};
  environment_.inverse_radiation_length = 1 / model.radiation_length;
  environment_.medium_loss = environment_.hit_loss = make_loss_model(model.energy_loss);
  environment_.has_straggling = model.straggling;
  if (field_map_ || !layers_.empty() || environment_.inverse_radiation_length > 0) {
    context_.environment = stager_.stage(View<const PathEnvironment>(&environment_, 1));
  }
  const Vector3<double> field = evaluate_reference_field(model, field_map_);
  const bool is_along_z = square(field.x) + square(field.y) <= 1e-4 * square(field.z) + 1e-6;
  const Vector3<double> axis = is_along_z ? Vector3<double>{0, 0, 1} : normalize_vector(field);
  const CurvilinearFrame<double> frame = make_curvilinear_frame(axis);
  context_.axes[0] = frame.u;
  context_.axes[1] = frame.v;
  context_.axes[2] = axis;
}

SecondaryColumns allocate_secondary_columns(SecondaryVertices& result, std::size_t vertex_count,
                                            std::size_t member_count, int gpu) {
  result.status.reset(vertex_count, gpu);
  result.for_each_real_column(
      [&](const char* /*name*/, Array<double>& column, std::size_t width, bool is_per_track) {
        column.reset(width * (is_per_track ? member_count : vertex_count), gpu);
      });
  const auto as_vectors = [](Array<double>& column) {
    return reinterpret_cast<Vector3<double>*>(column.data());
  };
  const auto as_symmetric = [](Array<double>& column) {
    return reinterpret_cast<Symmetric3<double>*>(column.data());
  };
  const auto as_matrices = [](Array<double>& column) {
    return reinterpret_cast<Matrix3*>(column.data());
  };
  return {result.status.data(),
          as_vectors(result.position),
          as_symmetric(result.covariance),
          result.chi2.data(),
          result.ndf.data(),
          result.ambiguity.data(),
          result.charge.data(),
          as_vectors(result.momentum),
          as_symmetric(result.momentum_covariance),
          as_matrices(result.momentum_position_covariance),
          result.mass.data(),
          result.mass_error.data(),
          result.track_weight.data(),
          as_vectors(result.track_momentum),
          as_symmetric(result.track_momentum_covariance),
          as_matrices(result.track_momentum_position_covariance)};
}

void move_secondary_columns(SecondaryVertices& result, int gpu) {
  move_to_memory(result.status, gpu);
  result.for_each_real_column([&](const char* /*name*/, Array<double>& column, int /*width*/,
                                  bool /*is_per_track*/) { move_to_memory(column, gpu); });
}

template <class Real>
SecondaryVertices fit_vertices(const Tracks<Real>& tracks, View<const std::int64_t> members,
                               View<const std::int64_t> offsets, const VertexFitOptions& options) {
  prepare_vertexing_call(tracks, options.stream);
  const std::vector<std::int64_t> host_offsets =
      copy_checked_offsets("offsets", offsets, members.size(), "members");
  check_members(members, tracks.size(), options.mass);
  const std::size_t vertex_count = host_offsets.size() - 1;
  const auto member_count = static_cast<double>(members.size());
  const int input_gpu = tracks.status.gpu();
  // A GPU needs tens of thousands of vertices to fill its threads.
  const bool fills_gpu = vertex_count > 5000 || input_gpu != host || !options.device.is_auto();
  const int gpu =
      !fills_gpu ? host
                 : choose_row_device(
                       options.device, input_gpu, 1.5e-6 * member_count,
                       static_cast<double>(count_chunks(vertex_count, vertex_chunk_size)),
                       300 * member_count + 42 * sizeof(Real) * static_cast<double>(tracks.size()));

  StagedContext context(tracks, options.field, gpu);
  InputStager& stager = context.get_stager();
  const bool has_large_vertex = std::ranges::adjacent_find(host_offsets, [](auto begin, auto end) {
                                  return end - begin > 2;
                                }) != host_offsets.end();
  Array<Daughter> scratch(has_large_vertex ? members.size() : 0, gpu);
  SecondaryVertices result;
  for_each_row(
      VertexFitOperation{
          context.get(),
          stager.stage(members),
          stager.stage(offsets),
          {options.mass.scalar, options.mass.is_array ? stager.stage(options.mass.array) : nullptr},
          options.adaptive,
          scratch.data(),
          allocate_secondary_columns(result, vertex_count, members.size(), gpu)},
      vertex_count, gpu, has_large_vertex ? 8 : vertex_chunk_size);
  move_secondary_columns(result, input_gpu);
  return result;
}

template SecondaryVertices fit_vertices(const Tracks<float>&, View<const std::int64_t>,
                                        View<const std::int64_t>, const VertexFitOptions&);
template SecondaryVertices fit_vertices(const Tracks<double>&, View<const std::int64_t>,
                                        View<const std::int64_t>, const VertexFitOptions&);

}  // namespace femtobarn::tracks
