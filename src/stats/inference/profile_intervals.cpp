// The methods of a result that use the profile likelihood: Minos intervals, scans, contours and
// significances.

#include <algorithm>
#include <cmath>
#include <numbers>

#include "core/error_message.hpp"
#include "femtobarn/core/progress.hpp"
#include "femtobarn/stats/fit.hpp"
#include "graph/expression/blinding.hpp"
#include "minimize/covariance.hpp"
#include "minimize/profile.hpp"
#include "stats/inference/locked_likelihood.hpp"
#include "stats/inference/template_errors.hpp"

namespace femtobarn::stats {
namespace {

using minimize::Profile;

/// The state for profiling the likelihood around the minimum of a result.
class ProfileContext {
 public:
  explicit ProfileContext(const Result& result)
      : result_(result),
        locked_(result),
        minimizer_(locked_.function, FitOptions().max_evaluations),
        inverse_hessian_(compute_inverse_hessian()),
        // The integration points may not be those of the fit, which shifts the NLL slightly.
        min_nll_(has_point_sums(*locked_.state.graph)
                     ? locked_.function.evaluate(locked_.x.data(), nullptr, nullptr)
                     : result.nll),
        profile_(minimizer_, locked_.x, min_nll_, inverse_hessian_),
        template_errors_(TemplateErrors::create(locked_.state)) {}

  [[nodiscard]] int find_free_index(const std::string& name) const {
    const std::vector<Parameter>& free_parameters = locked_.function.get_graph().free_parameters;
    const auto match = std::ranges::find(free_parameters, name, &Parameter::name);
    const auto i = static_cast<int>(match - free_parameters.begin());
    if (match != free_parameters.end() && !locked_.function.get_bounds().is_fixed(i)) return i;
    throw_error(result_.values.contains(name)
                    ? "parameter '" + name + "' is fixed, so it has no profile"
                    : "the model has no parameter '" + name + "'");
  }

  [[nodiscard]] double get_value(int i) const { return locked_.x[i]; }

  [[nodiscard]] double get_covariance(int i, int j) const {
    const std::vector<int>& inputs = locked_.function.get_graph().free_inputs;
    return result_.covariance.at(inputs[i] * result_.names.size() + inputs[j]);
  }

  /// The error of parameter i, or 1% of its range if it has none.
  [[nodiscard]] double get_initial_step(int i) const {
    const double error = std::sqrt(get_covariance(i, i));
    return error > 0 ? error : 1e-2 * locked_.function.get_bounds().get_width(i, get_value(i));
  }

  /// The factor by which weights, or the totals of templates, scale the delta NLL at the point `x`,
  /// which lies along `direction` in the parameters `indices`.
  double get_rise_scale(std::span<const int> indices, std::span<const double> direction,
                        const Vector& x) {
    const LikelihoodGraph& graph = locked_.function.get_graph();
    TemplateErrors::Covariances matrices;
    if (template_errors_) {
      std::vector<bool> active;
      active.reserve(x.size());
      for (const Parameter& parameter : graph.free_parameters)
        active.push_back(std::ranges::count(result_.parameters_at_limit, parameter.name()) == 0 &&
                         std::ranges::count(result_.fixed, parameter.name()) == 0);
      for (const int i : indices) active[i] = true;
      matrices = template_errors_->compute_covariances(x, get_covariance_matrix(), active,
                                                       TemplateErrors::DataVariance::expected);
    } else if (graph.is_weighted) {
      matrices = {inverse_hessian_, get_covariance_matrix()};
    } else {
      return locked_.function.get_error_scale();
    }
    const double ratio = compute_chi_square(matrices.inverse_hessian, indices, direction) /
                         compute_chi_square(matrices.sandwich, indices, direction);
    return ratio > 0 && std::isfinite(ratio) ? ratio : locked_.function.get_error_scale();
  }

  /// Finds where the profile, divided by its scale, has risen by `rise`.
  Profile::Crossing find_crossing(std::span<const int> indices, std::span<const double> direction,
                                  double rise) {
    double scale = get_rise_scale(indices, direction, locked_.x);
    Profile::Crossing crossing = profile_.find_crossing(indices, direction, rise * scale);
    // The scale of a template fit depends on the point.
    constexpr int max_iterations = 20;
    for (int k = 0; template_errors_ && k < max_iterations && std::isfinite(crossing.point.rise);
         ++k) {
      const double next_scale = get_rise_scale(indices, direction, crossing.point.x);
      if (std::abs(next_scale - scale) < 1e-3 * scale) break;
      scale = next_scale;
      crossing = profile_.find_crossing(indices, direction, rise * scale);
    }
    validate_profile(indices[0], crossing.point);
    if (adapt_to_point(crossing.point, 0.02 * rise * scale)) {
      throw_error<Error>(
          "the interval extends to masses or widths at which the fit's integrals over phase space "
          "are inaccurate; use scan, which recomputes them");
    }
    for (const int i : indices) {
      const Parameter& parameter = locked_.function.get_graph().free_parameters[i];
      if (crossing.is_at_bound && parameter.blind()) {
        throw_error("parameter '", parameter.name(),
                    "' is blinded, and an interval that ends at a limit would reveal its value");
      }
    }
    return crossing;
  }

  void validate_point(int i, double point) const {
    const Parameter& parameter = locked_.function.get_graph().free_parameters[i];
    check_within_limits(parameter, point, "the point");
    if (point < locked_.function.get_bounds().lower[i])
      throw_error("the point ", point, " is outside the limits of '", parameter.name(),
                  "', which a shape needs to be positive");
  }

  Profile::Point evaluate_profile(int i, double offset, const Profile::Point* warm_start) {
    return profile_.evaluate_point({&i, 1}, {&offset, 1}, warm_start);
  }

  /// Minimises `point` of the profile of parameter i again if its integrals are inaccurate.
  void correct_integrals(int i, Profile::Point& point) const {
    const std::optional<Likelihood> adapted =
        adapt_to_point(point, 1e-3 * locked_.function.get_error_scale());
    if (!adapted) return;
    const std::vector<Parameter>& parameters = locked_.function.get_graph().free_parameters;
    FitOptions options{.retries = 0};
    for (std::size_t k = 0; k < parameters.size(); ++k)
      options.start[parameters[k].name()] = point.x[k];
    const Result refit = fit(adapted->with_fixed({{parameters[i].name(), point.x[i]}}), options);
    point.rise = refit.nll - min_nll_;
    point.reason = refit.converged ? TerminationReason::converged : TerminationReason::stalled;
    point.edm = refit.edm;
  }

  /// Throws if the profile has found a lower minimum, or if the minimisation at `point` has not
  /// converged.
  void validate_profile(int i, const Profile::Point& point) const {
    const Parameter& parameter = locked_.function.get_graph().free_parameters[i];
    // A blinded parameter's point may be its limit, which would reveal the offset.
    const auto describe_point = [&](const Profile::Point& profiled) {
      return parameter.blind() ? format_message("along '", parameter.name(), "'")
                               : format_message("at '", parameter.name(), "' = ", profiled.x[i]);
    };
    const double error_scale = locked_.function.get_error_scale();
    if (const Profile::Point* lower = profile_.find_lower_point()) {
      throw_error<Error>("the profile falls ", -lower->rise, " below the fit's minimum, ",
                         describe_point(*lower), "; fit again with a start there");
    }
    const bool has_failed = point.reason == TerminationReason::stalled ||
                            point.reason == TerminationReason::evaluation_limit;
    if (has_failed && point.edm > 0.05 * std::max(1.0, point.rise / error_scale)) {
      throw_error<Error>("the minimisation over the other parameters did not converge ",
                         describe_point(point));
    }
  }

 private:
  /// Returns the likelihood with integration points that suit `point`, if they change its NLL by
  /// more than `tolerance`.
  [[nodiscard]] std::optional<Likelihood> adapt_to_point(const Profile::Point& point,
                                                         double tolerance) const {
    auto graph = std::isfinite(point.rise) ? adapt_graph(*locked_.state.graph, point.x) : nullptr;
    if (!graph) return {};
    Likelihood adapted = replace_graph(locked_.state, std::move(graph), point.x);
    const double nll = adapted.state().function.evaluate(point.x.data(), nullptr, nullptr);
    if (std::abs(nll - min_nll_ - point.rise) <= tolerance) return {};
    return adapted;
  }

  [[nodiscard]] Vector get_covariance_matrix() const {
    const int n = locked_.function.get_parameter_count();
    Vector matrix(static_cast<std::size_t>(n) * n);
    for (int k = 0; k < n * n; ++k) matrix[k] = get_covariance(k / n, k % n);
    return matrix;
  }

  /// The chi-square of the offsets `direction` of the parameters `indices`, given the covariance
  /// `matrix` of all parameters.
  [[nodiscard]] double compute_chi_square(const Vector& matrix, std::span<const int> indices,
                                          std::span<const double> direction) const {
    const std::size_t size = indices.size();
    Vector block(size * size);
    for (std::size_t k = 0; k < block.size(); ++k)
      block[k] = matrix[indices[k / size] * locked_.x.size() + indices[k % size]];
    invert_active_block(block, std::vector<bool>(size, true));
    double chi_square = 0;
    for (std::size_t k = 0; k < block.size(); ++k)
      chi_square += direction[k / size] * block[k] * direction[k % size];
    return chi_square;
  }

  Vector compute_inverse_hessian() {
    if (!locked_.function.get_graph().is_weighted) return get_covariance_matrix();
    const Minimum minimum = minimizer_.minimize_smooth(locked_.x, locked_.function.get_bounds());
    return minimize::estimate_covariance(minimizer_, minimum).inverse_hessian;
  }

  const Result& result_;
  LockedLikelihood locked_;
  Minimizer minimizer_;
  Vector inverse_hessian_;
  double min_nll_;
  Profile profile_;
  std::optional<TemplateErrors> template_errors_;
};

}  // namespace

MinosInterval Result::minos(const std::string& name, double sigmas) const {
  if (!(sigmas > 0 && sigmas < 100))
    throw_error("sigmas is ", sigmas, "; give more than 0 and less than 100");
  const ProgressTask progress("Minos", ProgressUnit::evaluation);
  ProfileContext context(*this);
  const int i = context.find_free_index(name);
  const auto find_end = [&](double step) {
    return context.find_crossing({&i, 1}, {&step, 1}, 0.5 * sigmas * sigmas);
  };
  const double step = sigmas * context.get_initial_step(i);
  const Profile::Crossing lower = find_end(-step);
  const Profile::Crossing upper = find_end(step);
  return {{-step * lower.factor, step * upper.factor}, lower.is_at_bound, upper.is_at_bound};
}

std::vector<double> Result::scan(const std::string& name, std::span<const double> points) const {
  ProgressTask progress("Scan", ProgressUnit::step, points.size());
  ProfileContext context(*this);
  const int i = context.find_free_index(name);
  for (std::size_t k = 0; k < points.size(); ++k) {
    if (!std::isfinite(points[k]))
      throw_error("points[", k, "] is ", points[k], "; the points of a scan must be finite");
    context.validate_point(i, points[k]);
  }
  // Each scan point is warm-started from the nearest inner profile at 3^k standard errors, so its
  // result does not depend on the other points.
  constexpr double growth = 3;  // the first warm start is at this many standard errors
  constexpr std::size_t max_warm_starts = 12;
  std::array<std::vector<Profile::Point>, 2> warm_starts_by_side;
  std::vector<double> rises;
  for (const double point : points) {
    const double offset = point - context.get_value(i);
    std::vector<Profile::Point>& warm_starts = warm_starts_by_side.at(offset < 0 ? 0 : 1);
    const Profile::Point* warm_start = nullptr;
    double warm_start_offset = std::copysign(growth * context.get_initial_step(i), offset);
    for (std::size_t k = 0;
         k < max_warm_starts && std::abs(1.2 * warm_start_offset) < std::abs(offset); ++k) {
      if (k == warm_starts.size())
        warm_starts.push_back(context.evaluate_profile(i, warm_start_offset, warm_start));
      warm_start = &warm_starts[k];
      warm_start_offset *= growth;
    }
    Profile::Point profiled = context.evaluate_profile(i, offset, warm_start);
    context.correct_integrals(i, profiled);
    context.validate_profile(i, profiled);
    rises.push_back(std::isfinite(profiled.rise)
                        ? profiled.rise /
                              context.get_rise_scale({&i, 1}, std::array{1.0}, profiled.x)
                        : profiled.rise);
    progress.advance_own();
  }
  return rises;
}

std::vector<std::pair<double, double>> Result::contour(const std::string& x, const std::string& y,
                                                       double level, int points, int first,
                                                       int step) const {
  if (!(level > 0 && level < 1))
    throw_error("the contour's level is ", level, "; give a probability between 0 and 1");
  if (points < 3 || points > 10'000)
    throw_error("the contour has ", points, " points; give 3 to 10000");
  if (first < 0 || step < 1 || step > points)
    throw_error("first is ", first, " and step is ", step,
                "; first must be at least 0, and step from 1 to points, which is ", points);
  if (x == y) throw_error("a contour needs two different parameters, not '", x, "' twice");
  ProgressTask progress("Contour", ProgressUnit::step, points / step);
  ProfileContext context(*this);
  const std::array indices{context.find_free_index(x), context.find_free_index(y)};
  const double rise = -std::log1p(-level);
  const std::array steps{context.get_initial_step(indices[0]),
                         context.get_initial_step(indices[1])};
  const double correlation = context.get_covariance(indices[0], indices[1]) / (steps[0] * steps[1]);
  const double phase = std::abs(correlation) < 1 ? std::acos(correlation) : std::numbers::pi / 2;
  std::vector<std::pair<double, double>> result;
  for (int k = first; k < points; k += step) {
    const double angle = 2 * std::numbers::pi * k / points;  // around the covariance ellipse
    const std::array direction{std::sqrt(2 * rise) * steps[0] * std::cos(angle),
                               std::sqrt(2 * rise) * steps[1] * std::cos(angle - phase)};
    const double factor = context.find_crossing(indices, direction, rise).factor;
    result.emplace_back(context.get_value(indices[0]) + factor * direction[0],
                        context.get_value(indices[1]) + factor * direction[1]);
    progress.advance_own();
  }
  return result;
}

double Result::significance(const std::string& name, double null) const {
  if (std::ranges::count(blinded, name) > 0)
    throw_error("parameter '", name, "' is blinded, so it has no significance");
  const double rise = scan(name, {&null, 1})[0];
  return std::copysign(std::sqrt(2 * std::max(rise, 0.0)), values.at(name) - null);
}

}  // namespace femtobarn::stats
