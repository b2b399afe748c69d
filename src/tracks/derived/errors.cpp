// The errors of parameters and of unbiased residuals.

#include "core/error_message.hpp"
#include "femtobarn/tracks/diagnostics.hpp"
#include "tracks/derived/error_operations.hpp"
#include "tracks/derived/for_each_row.hpp"
#include "tracks/model/validation.hpp"

namespace femtobarn::tracks {
namespace {

template <class Real>
Array<Real> compute_scaled_error(const Tracks<Real>& tracks, Parameter parameter, const Real* pt) {
  if (tracks.covariance.size() != covariance_size * tracks.size()) {
    throw_error("a pre-fit has no errors; use `method='broken_line'`");
  }
  Array<Real> result(tracks.size(), tracks.status.gpu());
  for_each_row(
      ParameterErrorOperation<Real>{tracks.covariance.data(),
                                    get_covariance_index(parameter, parameter), pt, result.data()},
      tracks.size(), tracks.status.gpu());
  return result;
}

}  // namespace

template <class Real>
Array<Real> compute_error(const Tracks<Real>& tracks, Parameter parameter) {
  return compute_scaled_error<Real>(tracks, parameter, nullptr);
}

template <class Real>
Array<Real> compute_pt_error(const Tracks<Real>& tracks) {
  return compute_scaled_error<Real>(tracks, Parameter::q_over_pt, tracks.pt.data());
}

template <class Real>
UnbiasedResiduals<Real> compute_unbiased_residuals(const Tracks<Real>& tracks,
                                                   std::type_identity_t<View<const Real>> u,
                                                   std::type_identity_t<View<const Real>> v) {
  if (tracks.unbiased_residual.empty() && !u.empty()) {
    throw_error("the tracks have no unbiased residuals; fit them with `unbiased_residuals=True`");
  }
  const ArrayValidator validator{tracks.unbiased_residual.size() / 2, "hits", tracks.status.gpu()};
  UnbiasedResiduals<Real> result{Array<Real>(2 * validator.row_count, validator.gpu),
                                 Array<Real>(2 * validator.row_count, validator.gpu)};
  for_each_row(UnbiasedResidualOperation<Real>{get_column_pointers(tracks),
                                               validator.require_array(u, "u", 3),
                                               validator.require_array(v, "v", 3),
                                               result.residual.data(), result.error.data()},
               validator.row_count, validator.gpu);
  return result;
}

template Array<float> compute_error(const Tracks<float>&, Parameter);
template Array<double> compute_error(const Tracks<double>&, Parameter);
template Array<float> compute_pt_error(const Tracks<float>&);
template Array<double> compute_pt_error(const Tracks<double>&);
template UnbiasedResiduals<float> compute_unbiased_residuals(const Tracks<float>&,
                                                             View<const float>, View<const float>);
template UnbiasedResiduals<double> compute_unbiased_residuals(const Tracks<double>&,
                                                              View<const double>,
                                                              View<const double>);

}  // namespace femtobarn::tracks
