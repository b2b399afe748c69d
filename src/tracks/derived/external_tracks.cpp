#include "femtobarn/tracks/external_tracks.hpp"

#include <cmath>
#include <numbers>

#include "core/loops.hpp"
#include "tracks/extrapolation/staging.hpp"
#include "tracks/model/parameters.hpp"
#include "tracks/model/validation.hpp"

namespace femtobarn::tracks {
namespace {

/// Tolerates the rounding of a float32 matrix whose parameters are almost fully correlated.
bool is_valid_track_covariance(TrackCovariance<double> covariance) {
  for (int i = 0; i < parameter_count; ++i) covariance(i, i) *= 1 + 1e-6;
  double& last_variance = covariance(parameter::q_over_pt, parameter::q_over_pt);
  if (last_variance == 0) last_variance = 1e-200;
  return covariance.sweep<parameter_count>();
}

/// Assigns the columns of `result` to `memory`, and returns their size in bytes.
template <class Real>
std::size_t lay_out_external_tracks(Tracks<Real>& result, std::size_t track_count,
                                    const ExternalFit<Real>& fit, void* memory, int gpu) {
  BumpAllocator allocator(memory);
  const auto assign = [&]<class T>(View<T>& column, std::size_t width) {
    column = {allocator.allocate<T>(width * track_count), width * track_count, gpu};
  };
  for (View<Real>* column : {&result.d0, &result.z0, &result.phi, &result.cot_theta,
                             &result.q_over_pt, &result.pt, &result.eta}) {
    assign(*column, 1);
  }
  assign(result.charge, 1);
  assign(result.status, 1);
  assign(result.covariance, covariance_size);
  assign(result.field, fit.field.is_array ? 1 : 0);
  assign(result.reference, fit.references.empty() ? 0 : 3);
  return allocator.used_bytes();
}

}  // namespace

template <class Real>
Tracks<Real> from_parameters(View<const Real> parameters, View<const Real> covariance,
                             const ExternalFit<Real>& fit) {
  const int gpu = parameters.gpu();
  const ArrayValidator validator{parameters.size() / parameter_count, "tracks", gpu};
  validator.require_array(parameters, "parameters", parameter_count);
  validator.require_array(covariance, "covariance", covariance_size);
  validator.require_scalar_or_array(fit.field, "field");
  if (!fit.references.empty()) validator.require_array(fit.references, "reference", 3);
  const auto [x, y, z] = fit.reference;
  if (!std::isfinite(x + y + z)) {
    throw_error("reference is (", x, ", ", y, ", ", z, "); give three finite numbers");
  }

  InputStager stager(host);
  const Real* const values = stager.stage(parameters);
  const Real* const matrices = stager.stage(covariance);
  const Real* const fields = fit.field.is_array ? stager.stage(fit.field.array) : nullptr;
  const Real* const references = stager.stage(fit.references);
  const std::size_t track_count = validator.row_count;
  Tracks<Real> result;
  const std::size_t bytes = lay_out_external_tracks(result, track_count, fit, nullptr, host);
  result.memory = std::make_shared<Buffer>(bytes, host);
  lay_out_external_tracks(result, track_count, fit, result.memory->data(), host);

  parallel_loop(track_count, 4096, [&](std::size_t row) {
    const Real* const track = values + parameter_count * row;
    TrackCovariance<double> matrix{};
    double checksum = fields == nullptr ? 0 : result.field[row] = fields[row];
    for (int i = 0; i < parameter_count; ++i) checksum += track[i];
    for (int i = 0; i < covariance_size; ++i)
      checksum += matrix.elements[i] = matrices[covariance_size * row + i];
    for (int i = 0; references != nullptr && i < 3; ++i)
      checksum += result.reference[3 * row + i] = references[3 * row + i];
    result.status[row] = !std::isfinite(checksum)            ? Status::not_finite
                         : is_valid_track_covariance(matrix) ? Status::ok
                                                             : Status::bad_covariance;
    const auto store = [&](View<Real> column, std::size_t index, double value) {
      column[index] = static_cast<Real>(result.status[row] == Status::ok ? value : 0);
    };
    const double q_over_pt = track[parameter::q_over_pt];
    store(result.d0, row, track[parameter::d0]);
    store(result.z0, row, track[parameter::z0]);
    store(result.phi, row, std::remainder(track[parameter::phi], 2 * std::numbers::pi));
    store(result.cot_theta, row, track[parameter::cot_theta]);
    store(result.q_over_pt, row, q_over_pt);
    store(result.pt, row, 1 / std::max(std::abs(q_over_pt), 1e-12));
    store(result.eta, row, std::asinh(track[parameter::cot_theta]));
    result.charge[row] = static_cast<std::int8_t>(result.status[row] != Status::ok ? 0
                                                  : q_over_pt < 0                  ? -1
                                                                                   : 1);
    for (int i = 0; i < covariance_size; ++i)
      store(result.covariance, covariance_size * row + i, matrix.elements[i]);
  });

  result.device = "cpu";
  if (gpu != host) {
    auto memory = std::make_shared<Buffer>(bytes, gpu);
    copy_bytes(memory->data(), gpu, result.memory->data(), host, bytes);
    lay_out_external_tracks(result, track_count, fit, memory->data(), gpu);
    result.memory = std::move(memory);
    result.device = format_message("cuda:", gpu);
  }
  result.model.field_map = fit.field.map;
  result.model.field = fit.field.scalar;
  result.model.reference = fit.reference;
  return result;
}

template Tracks<float> from_parameters(View<const float>, View<const float>,
                                       const ExternalFit<float>&);
template Tracks<double> from_parameters(View<const double>, View<const double>,
                                        const ExternalFit<double>&);

}  // namespace femtobarn::tracks
