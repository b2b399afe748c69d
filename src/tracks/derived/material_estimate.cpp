// The scale of a detector's material, from the chi2 of its tracks.
//
// At the true scale, a track's chi2 probability P is uniform, so the sum of w (P - 1/2) vanishes
// for any weights w that are independent of P. The weight here is sqrt(ndf) times the sensitivity
// -d ln chi2 / d ln scale, which depends only on the direction of the track's vector of residuals.
// P is bounded, so a track with a wrong hit has little influence.

#include <algorithm>
#include <cmath>
#include <vector>

#include "core/error_message.hpp"
#include "core/loops.hpp"
#include "femtobarn/tracks/derived.hpp"
#include "femtobarn/tracks/diagnostics.hpp"

namespace femtobarn::tracks {
namespace {

constexpr double max_material_scale = 1e4;
constexpr double log_scale_difference = 0.0625;  ///< of the two fits that give the derivatives

/// The estimating equation at one scale.
struct ScaleEquation {
  double value = 0;
  double slope = 0;     ///< by the logarithm of the scale
  double variance = 0;  ///< of `value`
  std::int64_t track_count = 0;
};

/// Fits a batch with any scale of its material.
template <class Real>
class ScaledMaterialFit {
 public:
  ScaledMaterialFit(const Hits<Real>& hits, const Options<Real>& options)
      : hits_(hits), options_(options) {
    options_.residuals = options_.unbiased_residuals = options_.end_states = options_.hit_states =
        false;
  }

  ScaleEquation evaluate(double log_scale) {
    const Goodness lower = fit_with_scale(std::exp(log_scale - 0.5 * log_scale_difference));
    const Goodness upper = fit_with_scale(std::exp(log_scale + 0.5 * log_scale_difference));
    ScaleEquation equation;
    serial_loop(lower.ndf.size(), [&](std::size_t i) {
      if (lower.ndf[i] <= 0 || upper.ndf[i] != lower.ndf[i] || !(upper.chi2[i] > 0)) return;
      const double sensitivity = std::log(lower.chi2[i] / upper.chi2[i]) / log_scale_difference;
      const double weight = std::sqrt(lower.ndf[i]) * std::clamp(sensitivity, 0.0, 1.25);
      const double term = weight * (0.5 * (lower.probability[i] + upper.probability[i]) - 0.5);
      equation.value += term;
      equation.variance += term * term;
      equation.slope +=
          weight * (upper.probability[i] - lower.probability[i]) / log_scale_difference;
      ++equation.track_count;
    });
    return equation;
  }

 private:
  struct Goodness {
    std::vector<Real> chi2, probability;
    std::vector<std::int32_t> ndf;
  };

  Goodness fit_with_scale(double scale) {
    Options<Real> options = options_;
    Array<Real> thickness;
    if (auto* const medium = std::get_if<UniformMaterial>(&options.material)) {
      medium->radiation_length /= scale;
    } else if (auto& layers = std::get<ThinLayers<Real>>(options.material);
               layers.thickness.is_array) {
      std::vector<Real> values = to_vector(layers.thickness.array);
      for (Real& value : values) value *= scale;
      thickness = Array<Real>(values, layers.thickness.array.gpu());
      layers.thickness = View<const Real>(thickness);
    } else {
      layers.thickness.scalar *= scale;
    }
    fit(hits_, options, result_, workspace_);
    return {to_vector(result_.chi2), to_vector(compute_chi2_probability(result_)),
            to_vector(result_.ndf)};
  }

  Hits<Real> hits_;
  Options<Real> options_;
  Tracks<Real> result_;
  Workspace workspace_;
};

}  // namespace

template <class Real>
MaterialEstimate estimate_material(const Hits<Real>& hits, const Options<Real>& options) {
  if (options.method == Method::prefit) {
    throw_error("estimate_material needs a chi2, which the pre-fit lacks; use another `method`");
  }
  fit(hits, options);  // rejects invalid options with the values that were given
  if (const auto* layers = std::get_if<ThinLayers<Real>>(&options.material);
      layers != nullptr && !layers->thickness.is_array && layers->thickness.scalar == 0) {
    throw_error("estimate_material: thickness is 0, which cannot be scaled; give a positive guess");
  }
  ScaledMaterialFit<Real> scaled_fit(hits, options);

  // Newton's method, with bisection whenever it leaves the bracket.
  const double limit = std::log(max_material_scale);
  double lower = -limit;
  double upper = limit;
  double log_scale = 0;
  std::int64_t max_track_count = 0;
  while (upper - lower > 1e-3) {
    const ScaleEquation equation = scaled_fit.evaluate(log_scale);
    max_track_count = std::max(max_track_count, equation.track_count);
    // Far too much material stops the tracks, or hides their bending.
    const bool has_tracks = 2 * equation.track_count > max_track_count;
    const double step = -equation.value / equation.slope;
    const double log_error = std::sqrt(equation.variance) / equation.slope;
    if (has_tracks && equation.slope > 0 &&
        std::abs(step) < std::clamp(0.2 * log_error, 0.002, 0.02)) {
      const double scale = std::exp(log_scale + step);
      return {scale, scale * log_error, equation.track_count};
    }
    const bool is_too_thin = has_tracks && equation.value < 0;
    (is_too_thin ? lower : upper) = log_scale;
    const double max_step = is_too_thin ? 1.5 : -1.5;
    log_scale += has_tracks && equation.slope > 0 && step / max_step < 1 ? step : max_step;
    if (!(log_scale > lower && log_scale < upper)) log_scale = 0.5 * (lower + upper);
  }
  if (max_track_count == 0) {
    throw_error(
        "estimate_material: no track has the status ok and a degree of freedom; fit the "
        "tracks to see their statuses");
  }
  throw_error("estimate_material: no scale of `material` from ", 1 / max_material_scale, " to ",
              max_material_scale, " describes the tracks: ",
              upper < 1 - limit ? "their chi2 needs no scattering; check that the hit errors are "
                                  "not too large, and include tracks of lower momentum"
                                : "their chi2 stays too large; check the hit errors, the field and "
                                  "the mass");
}

template MaterialEstimate estimate_material(const Hits<float>&, const Options<float>&);
template MaterialEstimate estimate_material(const Hits<double>&, const Options<double>&);

}  // namespace femtobarn::tracks
