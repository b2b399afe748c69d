// Initial values for any model, from searches of its marginals.

#include <cmath>

#include "femtobarn/core/error.hpp"
#include "femtobarn/stats/initial_values.hpp"
#include "femtobarn/stats/shapes.hpp"
#include "graph/expression/analysis.hpp"
#include "graph/expression/blinding.hpp"
#include "stats/inference/initial_values/marginals.hpp"
#include "stats/inference/initial_values/peak_search.hpp"
#include "stats/inference/initial_values/shape_rewriting.hpp"

namespace femtobarn::stats {
namespace initial_values {
namespace {

/// Returns the interval that the rows occupy; for events, widened by about their mean spacing.
Interval estimate_support(const SpectrumData& data) {
  const Interval extent = find_occupied_interval(data);
  if (!data.bin_edges.empty()) return extent;
  const double margin = get_length(data.range()) / std::max<std::size_t>(data.values.size(), 100);
  return {extent.lower - margin, extent.upper + margin};
}

/// Calls `visit(role, formula)` for each formula among the arguments in the tree of `shape`.
void visit_formulas(const Shape& shape,
                    const std::function<void(ArgumentRole, const Expr&)>& visit) {
  for (const ShapeArgument& argument : shape.arguments()) {
    for (const Expr& formula : list_formulas(argument)) visit(argument.role, formula);
  }
  for (const Shape& child : shape.children()) visit_formulas(child, visit);
}

/// The outcome of the search in one marginal.
struct MarginalFit {
  const Marginal* marginal;
  Shape shape;  ///< that of the marginal, with the parameters that were held replaced by constants
  Values values{};  ///< of its free parameters
  std::set<std::string> determined_names{};
  double nll_reduction = 0;  ///< of the most significant peak
};

MarginalFit fit_marginal(const Marginal& marginal, const Replacements& held,
                         const Histogram* histogram) {
  MarginalFit result{&marginal, marginal.shape};
  try {
    result.shape = replace_shape_variables(marginal.shape, held);
    if (list_free_parameters(result.shape.parameters()).empty()) return result;
    const SpectrumData data = make_spectrum_data(*marginal.rows, marginal.x, histogram);
    const PeakModel model(result.shape, data.range(), {}, estimate_support(data));
    const auto [spectrum, best, nll_reduction] = search_peaks(model, data);
    // If every trial fit has failed, the trial model still has the direct estimates.
    const TrialModel trial = build_trial_model(model, spectrum, best.peaks, best.values);
    for (const Parameter& parameter : trial.shape.parameters())
      result.values[parameter.name()] = parameter.start();
    result.determined_names = best.determined_names;
    result.nll_reduction = nll_reduction;
  } catch (const ArgumentError&) {
    result.values.clear();  // the shape is invalid at the estimates, so the own starts remain
  }
  return result;
}

/// Combines the fits of the marginals. All values are true values, without blinding offsets.
class StartEstimator {
 public:
  StartEstimator(const Shape& model, const std::vector<Constraint>& constraints) {
    for (const Parameter& parameter : model.parameters()) {
      values_[parameter.name()] = parameter.start();
      if (!parameter.blind()) continue;
      replacements_.emplace(parameter.name(), Parameter(parameter.name(), parameter.start(),
                                                        parameter.lower(), parameter.upper()));
    }
    for (const Constraint& constraint : constraints) {
      for (std::size_t k = 0; k < constraint.quantities.size(); ++k) {
        const std::optional<Parameter> parameter = get_free_parameter(constraint.quantities[k]);
        if (!parameter) continue;
        const double mean = std::clamp(constraint.means[k], parameter->lower(), parameter->upper());
        replacements_.insert_or_assign(parameter->name(), values_[parameter->name()] = mean);
        assigned_names_.insert(parameter->name());
      }
    }
  }

  void add_marginals(const Marginals& marginals, const Histogram* histogram) {
    std::vector<MarginalFit> fits;
    fits.reserve(marginals.list.size());
    for (const Marginal& marginal : marginals.list)
      fits.push_back(fit_marginal(marginal, replacements_, histogram));
    // A shared parameter comes from the marginal with the most significant peak. It is then held in
    // the others, whose own search could mistake a fluctuation for a weak peak.
    std::ranges::stable_sort(fits, std::greater(), [](const MarginalFit& fit) {
      return std::pair(fit.nll_reduction, sum_weights(*fit.marginal->rows));
    });
    for (MarginalFit& fit : fits) {
      const auto is_held = [&](const Parameter& parameter) {
        return known_names_.contains(parameter.name()) && replacements_.contains(parameter.name());
      };
      if (std::ranges::any_of(fit.shape.parameters(), is_held))
        fit = fit_marginal(*fit.marginal, replacements_, histogram);
      if (!fit.values.empty()) add_fit(fit);
    }
    for (const Equation& equation : marginals.equations)
      equations_.push_back({replace_variables(equation.formula, replacements_), equation.target});
    // Yields such as n * f and n * (1 - f) determine their parameters only together.
    const Values unsolved = values_;
    solve_equations(equations_, known_names_, values_);
    for (const auto& [name, value] : unsolved) {
      if (values_.at(name) != value) determined_names_.insert(name);
    }
  }

  /// Returns the values of `parameters` as a fit takes them, with blinding offsets.
  [[nodiscard]] Values get_start(const std::vector<Parameter>& parameters) const {
    Values start;
    for (const Parameter& parameter : parameters) {
      const auto entry = values_.find(parameter.name());
      const double estimate = entry == values_.end() ? parameter.start() : entry->second;
      const double value = std::clamp(estimate, parameter.lower(), parameter.upper());
      // A value that the user knows, such as a start or a limit, would reveal the offset.
      const bool is_known = value == parameter.start() || value == parameter.lower() ||
                            value == parameter.upper() ||
                            !determined_names_.contains(parameter.name());
      if (!parameter.blind() || !is_known)
        start[parameter.name()] = value + get_blinding_offset(parameter);
    }
    return start;
  }

 private:
  void add_fit(const MarginalFit& fit) {
    for (const auto& [name, value] : fit.values) {
      const bool is_determined = fit.determined_names.contains(name);
      const bool is_first_determined = is_determined && determined_names_.insert(name).second;
      if (assigned_names_.insert(name).second || is_first_determined) values_[name] = value;
    }
    visit_formulas(fit.shape, [&](ArgumentRole role, const Expr& formula) {
      const std::optional<Parameter> parameter = get_free_parameter(formula);
      if (!parameter) {
        if (formula.observables().empty() && !list_free_parameters(formula.parameters()).empty())
          equations_.push_back({formula, formula.evaluate(fit.values)});
        return;
      }
      const std::string& name = parameter->name();
      if (!fit.determined_names.contains(name)) return;
      known_names_.insert(name);
      // A background that is held at an imprecise value would leave excesses that mimic peaks.
      if (role != ArgumentRole::slope && role != ArgumentRole::coefficient)
        replacements_.insert_or_assign(name, values_.at(name));
    });
  }

  Values values_;
  /// Constants for the parameters that are held, and copies of blinded ones without their offset.
  Replacements replacements_;
  std::set<std::string> assigned_names_;    ///< have a value from a fit or from a constraint
  std::set<std::string> determined_names_;  ///< have a value that the data determine
  std::set<std::string> known_names_;       ///< are determined as a whole argument of a shape
  std::vector<Equation> equations_;         ///< for the arguments that are formulas
};

/// Returns the NLL at `start`, which may omit parameters.
double evaluate_start(const Likelihood& likelihood, const Values& start) {
  std::vector<double> point;
  for (const Parameter& parameter : likelihood.free_parameters()) {
    const auto entry = start.find(parameter.name());
    point.push_back(entry == start.end() ? get_shifted_start(parameter) : entry->second);
  }
  const double value = likelihood(point);
  return std::isnan(value) ? infinity : value;
}

Values estimate_likelihood_start(const Likelihood& likelihood, const Shape& model,
                                 const Histogram* histogram, const LikelihoodOptions& options) {
  StartEstimator estimator(model, options.constraints);
  estimator.add_marginals(list_marginals(likelihood.copy_channel_data()), histogram);
  Values estimate = estimator.get_start(likelihood.parameters());
  // The marginals only approximate the model, so the parameters' own starts can be better.
  Values declared = StartEstimator(model, {}).get_start(likelihood.parameters());
  const bool is_worse = evaluate_start(likelihood, estimate) > evaluate_start(likelihood, declared);
  return is_worse ? declared : estimate;
}

}  // namespace
}  // namespace initial_values

Values estimate_start(const Shape& model, const Data& data, const LikelihoodOptions& options) {
  return initial_values::estimate_likelihood_start({model, data, options}, model, nullptr, options);
}

Values estimate_start(const Shape& model, const Histogram& histogram,
                      const LikelihoodOptions& options) {
  return initial_values::estimate_likelihood_start({model, histogram, options}, model, &histogram,
                                                   options);
}

// Without their statistical errors, the templates are a sum of shapes in the index of the bin.
Values estimate_start(const std::vector<Template>& templates, const Histogram& histogram,
                      const LikelihoodOptions& options) {
  std::ignore = Likelihood(templates, histogram, options);  // validates the arguments
  std::vector<double> edges(histogram.counts.size() + 1);
  std::iota(edges.begin(), edges.end(), 0.0);
  const Observable index("(bin index)", 0, edges.back());
  std::vector<Shape> shapes;
  Yields yields;
  for (const auto& [simulated, yield] : templates) {
    const double min_content = 1e-9 * std::ranges::max(simulated.counts);
    std::vector<Expr> contents;
    contents.reserve(simulated.counts.size());
    for (const double count : simulated.counts) contents.emplace_back(std::max(count, min_content));
    shapes.push_back(HistogramShape(index, edges, contents));
    yields.values.push_back(yield);
  }
  const Histogram flattened{{{index.name(), edges}}, histogram.counts, histogram.variances};
  return estimate_start(Sum(shapes, yields), flattened,
                        {.device = options.device, .constraints = options.constraints});
}

}  // namespace femtobarn::stats
