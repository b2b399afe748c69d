#include "femtobarn/stats/impacts.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/error_message.hpp"
#include "core/linear_algebra.hpp"
#include "graph/expression/blinding.hpp"
#include "minimize/covariance.hpp"
#include "stats/inference/hypothesis_tests/impact_refits.hpp"
#include "stats/inference/hypothesis_tests/name_patterns.hpp"

namespace femtobarn::stats {
namespace {

constexpr double undefined = std::numeric_limits<double>::quiet_NaN();

/// A Pull for each argument of the likelihood's function.
std::vector<Pull> list_all_pulls(const FittedParameters& parameters) {
  std::map<std::string, NuisanceParameter> constraints;
  for (NuisanceParameter& constraint : parameters.likelihood.state().list_nuisance_parameters())
    constraints[constraint.name] = constraint;
  std::vector<Pull> pulls;
  for (int i = 0; i < parameters.get_count(); ++i) {
    const Parameter& parameter = parameters.get_parameter(i);
    const auto match = constraints.find(parameter.name());
    const double nominal = match == constraints.end() ? undefined : match->second.nominal;
    const double width = match == constraints.end() ? undefined : match->second.width;
    const double error = std::sqrt(parameters.get_covariance(i, i));
    pulls.push_back({parameter.name(), parameters.x[i], error, nominal, width,
                     parameter.blind() ? undefined : (parameters.x[i] - nominal) / width,
                     error / width});
  }
  return pulls;
}

/// The change of the POI for a shift of one auxiliary datum by its standard deviation.
struct AuxiliaryImpact {
  std::vector<std::string> parameter_names;  ///< of the free parameters that the datum constrains
  double impact;
};

/// The impacts and uncertainties that follow from the covariance.
class ImpactCalculator {
 public:
  ImpactCalculator(const Result& result, const std::string& poi, const ImpactOptions& options)
      : result_(result),
        options_(options),
        parameters_(result),
        poi_index_(parameters_.find_poi(poi)),
        pulls_(list_all_pulls(parameters_)),
        inverse_hessian_(compute_inverse_hessian()) {
    for (int i = 0; i < parameters_.get_count(); ++i) {
      if (!parameters_.bounds.is_fixed(i)) free_indices_[pulls_[i].name] = i;
    }
  }

  /// Sets `impacts`, and returns the point of a refit that lies below the minimum, if any.
  std::optional<Values> run(const ProgressCallback& progress, Impacts& impacts) {
    const Pull& poi = pulls_[poi_index_];
    impacts = {{}, poi.name, options_.method, poi.value, poi.error};
    if (std::ranges::count(result_.parameters_at_limit, poi.name) > 0) {
      impacts.notes.push_back("'" + poi.name + "' is at a limit, which no refit can pass; " +
                              "`method=linear` and the uncertainties disregard that limit");
    }
    const std::set<std::string> selection = match_names(
        result_.names, options_.parameters.empty() ? NamePatterns{"*"} : options_.parameters,
        "parameters");
    if (options_.method == ImpactMethod::auxiliary) {
      add_auxiliary_impacts(selection, impacts);
      return {};
    }
    add_conditional_uncertainties(impacts);
    std::vector<int> indices = list_indices(selection);
    for (const int i : indices) impacts.rows.push_back(make_linear_row(i));
    if (options_.method == ImpactMethod::linear) return {};
    const std::optional<Vector> lower_point =
        refit_impacts(result_, parameters_, inverse_hessian_, indices, progress, impacts);
    if (!lower_point) return {};
    Values start;
    for (const auto& [name, i] : free_indices_) start[name] = (*lower_point)[i];
    return start;
  }

 private:
  [[nodiscard]] Vector compute_inverse_hessian() const {
    if (!result_.weighted || !result_.converged) return parameters_.copy_covariance();
    const std::unique_ptr<LikelihoodFunction> function =
        parameters_.likelihood.state().make_function();
    minimize::Minimizer minimizer(*function, FitOptions().max_evaluations);
    const minimize::Minimum minimum = minimizer.minimize_smooth(parameters_.x, parameters_.bounds);
    return minimize::estimate_covariance(minimizer, minimum).inverse_hessian;
  }

  /// The ascending indices of the free parameters among `names`, without the POI.
  [[nodiscard]] std::vector<int> list_indices(const std::set<std::string>& names) const {
    std::vector<int> indices;
    for (int i = 0; i < parameters_.get_count(); ++i) {
      if (i != poi_index_ && !parameters_.bounds.is_fixed(i) && names.contains(pulls_[i].name))
        indices.push_back(i);
    }
    return indices;
  }

  [[nodiscard]] std::set<std::string> match_group(const std::string& name,
                                                  const NamePatterns& patterns) const {
    if (patterns.empty()) throw_error("the group '", name, "' is empty; give at least one pattern");
    return match_names(result_.names, patterns, "the group '" + name + "'");
  }

  [[nodiscard]] Impact make_linear_row(int i) const {
    const Pull& pull = pulls_[i];
    const double linear = parameters_.get_covariance(poi_index_, i) / pull.error;
    const double prefit = options_.prefit ? linear / pull.pull_error : undefined;
    return {pull, linear, -linear, prefit, -prefit, linear};
  }

  /// What the POI's variance loses if the parameters `indices` are fixed.
  [[nodiscard]] double compute_explained_variance(std::span<const int> indices) const {
    if (indices.empty()) return 0;
    Vector block;
    Vector covariances;
    for (const int i : indices) {
      covariances.push_back(parameters_.get_covariance(poi_index_, i));
      for (const int j : indices) block.push_back(parameters_.get_covariance(i, j));
    }
    const std::optional<Vector> slopes = solve_positive_definite(block, covariances);
    return slopes ? std::inner_product(slopes->begin(), slopes->end(), covariances.begin(), 0.0)
                  : undefined;
  }

  static void split_error(double systematic_variance, Impacts& impacts) {
    impacts.systematic_error = std::sqrt(systematic_variance);
    impacts.statistical_error =
        std::sqrt(std::max(impacts.error * impacts.error - systematic_variance, 0.0));
  }

  void add_conditional_uncertainties(Impacts& impacts) const {
    for (const auto& [name, patterns] : options_.groups) {
      impacts.groups.emplace_back(
          name, std::sqrt(compute_explained_variance(list_indices(match_group(name, patterns)))));
    }
    std::set<std::string> constrained_names;
    for (const AuxiliaryImpact& datum : list_auxiliary_impacts())
      constrained_names.insert(datum.parameter_names.begin(), datum.parameter_names.end());
    split_error(compute_explained_variance(list_indices(constrained_names)), impacts);
  }

  /// The element (POI, i) of the inverse Hessian, which is the POI's response to a gradient in i.
  [[nodiscard]] double get_response(int i) const {
    return inverse_hessian_[poi_index_ * pulls_.size() + i];
  }

  /// The POI's response to the gradient of `quantity`, by a central difference.
  [[nodiscard]] AuxiliaryImpact compute_quantity_response(const Expr& quantity) const {
    const double step = 1e-5 / std::sqrt(get_response(poi_index_));
    AuxiliaryImpact response{{}, 0};
    std::array<Values, 2> points;
    for (const Parameter& parameter : quantity.parameters()) {
      const auto match = free_indices_.find(parameter.name());
      const bool is_free = match != free_indices_.end();
      if (is_free) response.parameter_names.push_back(parameter.name());
      response.impact = is_free ? get_response(match->second) : 0;
      points[0][parameter.name()] = result_.values.at(parameter.name()) - step * response.impact;
      points[1][parameter.name()] = result_.values.at(parameter.name()) + step * response.impact;
    }
    if (quantity.kind() != ExprKind::parameter && std::isfinite(step * response.impact)) {
      response.impact =
          (evaluate_unblinded(quantity, points[1]) - evaluate_unblinded(quantity, points[0])) /
          (2 * step);
    }
    return response;
  }

  /// Correlated measurements are shifted along the columns of their Cholesky factor.
  void append_auxiliary_impacts(const Constraint& constraint,
                                std::vector<AuxiliaryImpact>& data) const {
    const std::size_t first = data.size();
    for (std::size_t k = 0; k < constraint.quantities.size(); ++k) {
      AuxiliaryImpact datum = compute_quantity_response(constraint.quantities[k]);
      if (constraint.kind == Constraint::Kind::poisson) {
        // The standard deviation of an empty count is taken to be that of one event.
        datum.impact /= constraint.means[k] > 0 ? std::sqrt(constraint.means[k]) : 1;
      } else {
        for (std::size_t j = 0; j < k && !constraint.is_independent(); ++j)
          datum.impact -= constraint.get_factor(k, j) * data[first + j].impact;
        datum.impact /= constraint.get_factor(k, k);
      }
      data.push_back(std::move(datum));
    }
  }

  [[nodiscard]] std::vector<AuxiliaryImpact> list_auxiliary_impacts() const {
    std::vector<AuxiliaryImpact> data;
    for (const LikelihoodTerm& term : parameters_.likelihood.state().terms) {
      for (const Constraint& constraint : term.formula.constraints)
        append_auxiliary_impacts(constraint, data);
      if (!term.data) continue;
      for (const NuisanceParameter& nuisance : term.data->list_nuisance_parameters()) {
        if (const auto match = free_indices_.find(nuisance.name); match != free_indices_.end())
          data.push_back({{nuisance.name}, get_response(match->second) / nuisance.width});
      }
    }
    std::erase_if(data, [](const AuxiliaryImpact& datum) { return datum.parameter_names.empty(); });
    return data;
  }

  void add_auxiliary_impacts(const std::set<std::string>& selection, Impacts& impacts) const {
    // The data that constrain the same parameters share a row.
    std::map<std::vector<std::string>, double> merged;
    for (const auto& [names, impact] : list_auxiliary_impacts()) {
      double& total = merged[names];
      total = std::copysign(std::hypot(total, impact), total + impact);
    }
    const auto is_listed = [](const auto& names, const std::set<std::string>& members) {
      return std::ranges::any_of(names, [&](const auto& name) { return members.contains(name); });
    };
    const auto sum_variances = [&](const std::set<std::string>& members) {
      double variance = 0;
      for (const auto& [names, impact] : merged)
        variance += is_listed(names, members) ? impact * impact : 0;
      return variance;
    };
    std::set<std::string> constrained_names;
    for (const auto& [names, impact] : merged) constrained_names.insert(names.begin(), names.end());
    for (const auto& [name, patterns] : options_.groups) {
      const std::set<std::string> members = match_group(name, patterns);
      impacts.groups.emplace_back(name, std::sqrt(sum_variances(members)));
      for (const int i : list_indices(members)) {
        if (constrained_names.contains(pulls_[i].name)) continue;
        impacts.notes.push_back(
            format_message("the group '", name, "' omits its unconstrained members, such as '",
                           pulls_[i].name, "', which count towards the statistical error"));
        break;
      }
    }
    split_error(sum_variances({result_.names.begin(), result_.names.end()}), impacts);
    for (const auto& [names, impact] : merged) {
      if (!is_listed(names, selection)) continue;
      Impact row = make_linear_row(free_indices_.at(names.front()));
      for (std::size_t k = 1; k < names.size(); ++k) row.name += ", " + names[k];
      if (names.size() > 1) {
        row.value = row.error = row.nominal = row.prefit_error = undefined;
        row.pull = row.pull_error = row.linear = undefined;
      }
      row.up = impact;
      row.down = -impact;
      row.prefit_up = row.prefit_down = undefined;
      impacts.rows.push_back(std::move(row));
    }
  }

  const Result& result_;
  const ImpactOptions& options_;
  FittedParameters parameters_;
  int poi_index_;
  std::vector<Pull> pulls_;
  Vector inverse_hessian_;
  std::map<std::string, int> free_indices_;
};

}  // namespace

const Impact& Impacts::get_row(const std::string& name) const {
  const auto match = std::ranges::find(rows, name, &Impact::name);
  if (match == rows.end()) throw_error("there is no impact of a parameter '", name, "'");
  return *match;
}

std::vector<Pull> compute_pulls(const Result& result, const NamePatterns& parameters) {
  const std::set<std::string> selection =
      match_names(result.names, parameters.empty() ? NamePatterns{"*"} : parameters, "parameters");
  std::vector<Pull> pulls = list_all_pulls(FittedParameters(result));
  std::erase_if(pulls, [&](const Pull& pull) {
    return std::isnan(pull.nominal) || pull.error == 0 || !selection.contains(pull.name);
  });
  return pulls;
}

Impacts compute_impacts(const Result& result, const std::string& poi,
                        const ImpactOptions& options) {
  constexpr int max_attempts = 5;
  double reported_fraction = 0;
  const ProgressCallback progress = [&](double fraction) {
    if (options.progress && fraction > reported_fraction)
      options.progress(reported_fraction = fraction);
  };
  Impacts impacts;
  std::optional<Result> lower_result;
  for (int attempt = 1;; ++attempt) {
    const Result& current = lower_result ? *lower_result : result;
    const std::optional<Values> start =
        ImpactCalculator(current, poi, options).run(progress, impacts);
    if (!start) break;
    Result candidate = fit(FittedParameters(current).likelihood, {.start = *start});
    if (attempt == max_attempts || !(candidate.nll < current.nll)) {
      impacts.add_problem("the refits keep finding lower minima");
      break;
    }
    lower_result = std::move(candidate);
  }
  if (const Result& checked = lower_result && result.valid ? *lower_result : result; !checked.valid)
    impacts.add_problem("the fit is not valid: " + checked.problem);
  if (lower_result) {
    impacts.minimum_improvement = result.nll - lower_result->nll;
    impacts.notes.push_back(describe_lower_minimum(impacts.minimum_improvement));
  }
  std::ranges::stable_sort(impacts.rows, std::greater(), [](const Impact& row) {
    // The linear impacts rank the refits that a limit of the POI holds at 0.
    return std::pair(std::fmax(std::fmax(std::abs(row.up), std::abs(row.down)), -1),
                     std::fmax(std::abs(row.linear), -1));
  });
  progress(1);
  return impacts;
}

}  // namespace femtobarn::stats
