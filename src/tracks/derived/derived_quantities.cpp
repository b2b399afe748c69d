#include "femtobarn/tracks/derived.hpp"

#include "core/error_message.hpp"
#include "femtobarn/tracks/hits.hpp"
#include "tracks/derived/for_each_row.hpp"
#include "tracks/derived/row_operations.hpp"
#include "tracks/model/validation.hpp"

namespace femtobarn::tracks {
namespace {

template <class Real>
BroadcastColumn<Real> make_broadcast_column(const ScalarOrArray<Real>& values, const char* name,
                                            const ArrayValidator& validator) {
  return {values.scalar, validator.require_scalar_or_array(values, name)};
}

}  // namespace

template <class Real>
ConvertedTracks<Real> convert(const Tracks<Real>& tracks, Convention convention,
                              const std::type_identity_t<ScalarOrArray<Real>>& field) {
  const ArrayValidator validator{tracks.size(), "tracks", tracks.status.gpu()};
  const FitModel& model = tracks.model;
  if (convention == Convention::edm4hep && !model.field_map && !field.is_array &&
      field.scalar == 0) {
    throw_error("field is 0, but EDM4hep's omega is a curvature; give `field=` in tesla");
  }
  const PerigeeField<Real> perigee_field{
      make_broadcast_column(field, "field", validator),
      model.field_map.has_value(),
      model.field_map ? get_field_view(*model.field_map, validator.gpu) : FieldView{},
      {model.reference[0], model.reference[1], model.reference[2]},
      tracks.reference.empty() ? nullptr : tracks.reference.data()};
  ConvertedTracks<Real> result{
      Array<Real>(parameter_count * validator.row_count, validator.gpu),
      Array<Real>(parameter_count * parameter_count * validator.row_count, validator.gpu)};
  for_each_row(ConversionOperation<Real>{get_column_pointers(tracks), convention, perigee_field,
                                         result.parameters.data(), result.covariance.data()},
               validator.row_count, validator.gpu);
  return result;
}

template <class Real>
Momenta<Real> momentum(const Tracks<Real>& tracks) {
  const int gpu = tracks.status.gpu();
  Momenta<Real> result{Array<Real>(3 * tracks.size(), gpu), Array<Real>(6 * tracks.size(), gpu)};
  for_each_row(MomentumOperation<Real>{get_column_pointers(tracks), result.momentum.data(),
                                       result.covariance.data()},
               tracks.size(), gpu);
  return result;
}

template <class Real>
Array<Real> compute_chi2_probability(const Tracks<Real>& tracks) {
  if (tracks.chi2.size() != tracks.size())
    throw_error(
        "a pre-fit has no chi2; use `method='broken_line'`. Tracks from parameters have none "
        "either");
  Array<Real> result(tracks.size(), tracks.status.gpu());
  for_each_row(Chi2ProbabilityOperation<Real>{get_column_pointers(tracks), result.data()},
               tracks.size(), result.gpu());
  return result;
}

template <class Real>
Array<Real> compute_sensor_residuals(const Tracks<Real>& tracks,
                                     std::type_identity_t<View<const Real>> u,
                                     std::type_identity_t<View<const Real>> v) {
  if (tracks.direction.empty() && !u.empty()) {
    throw_error("the tracks have no residuals; fit them with `residuals=True`");
  }
  const ArrayValidator validator{tracks.direction.size() / 3, "hits", tracks.status.gpu()};
  Array<Real> result(2 * validator.row_count, validator.gpu);
  for_each_row(
      SensorResidualOperation<Real>{get_column_pointers(tracks), validator.require_array(u, "u", 3),
                                    validator.require_array(v, "v", 3), result.data()},
      validator.row_count, validator.gpu);
  return result;
}

template <class Real>
Array<Real> global_covariance(const LocalErrors<Real>& errors) {
  if (errors.u.empty() && errors.v.empty() && !errors.position.empty()) {
    const SensorAxes<Real> axes = infer_sensor_axes(errors);
    LocalErrors<Real> with_axes = errors;
    with_axes.u = axes.u;
    with_axes.v = axes.v;
    return global_covariance(with_axes);
  }
  const ArrayValidator validator{errors.u.size() / 3, "hits", errors.u.gpu()};
  if (errors.sigma_u.scalar < 0 || errors.sigma_v.scalar < 0 ||
      std::abs(errors.correlation.scalar) > 1) {
    throw_error("sigma_u is ", errors.sigma_u.scalar, ", sigma_v ", errors.sigma_v.scalar,
                " and correlation ", errors.correlation.scalar,
                "; give errors of 0 or more, and a correlation from -1 to 1");
  }
  const Real* const strip_length =
      errors.strip_length.empty() ? nullptr
                                  : validator.require_array(errors.strip_length, "strip_length", 1);
  Array<Real> result(6 * validator.row_count, validator.gpu);
  for_each_row(
      GlobalCovarianceOperation<Real>{
          validator.require_array(errors.u, "u", 3),
          validator.require_array(errors.v, "v", 3),
          make_broadcast_column(errors.sigma_u, "sigma_u", validator),
          make_broadcast_column(errors.sigma_v, "sigma_v", validator),
          make_broadcast_column(errors.correlation, "correlation", validator),
          {0, strip_length},
          result.data()},
      validator.row_count, validator.gpu);
  return result;
}

template ConvertedTracks<float> convert(const Tracks<float>&, Convention,
                                        const ScalarOrArray<float>&);
template ConvertedTracks<double> convert(const Tracks<double>&, Convention,
                                         const ScalarOrArray<double>&);
template Momenta<float> momentum(const Tracks<float>&);
template Momenta<double> momentum(const Tracks<double>&);
template Array<float> compute_chi2_probability(const Tracks<float>&);
template Array<double> compute_chi2_probability(const Tracks<double>&);
template Array<float> compute_sensor_residuals(const Tracks<float>&, View<const float>,
                                               View<const float>);
template Array<double> compute_sensor_residuals(const Tracks<double>&, View<const double>,
                                                View<const double>);
template Array<float> global_covariance(const LocalErrors<float>&);
template Array<double> global_covariance(const LocalErrors<double>&);

}  // namespace femtobarn::tracks
