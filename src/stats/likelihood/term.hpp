#pragma once

// A negative log-likelihood is a sum of terms, which share parameters. Each kind of term has a
// builder in a file of its own: unbinned, binned, template, distributed and constraint.

#include <memory>
#include <optional>
#include <set>

#include "femtobarn/stats/distributed.hpp"
#include "graph/backend/evaluator.hpp"
#include "graph/expression/analysis.hpp"
#include "graph/expression/result_cache.hpp"
#include "stats/likelihood/positivity.hpp"

namespace femtobarn::stats {

class SWeightedEvents;

/// The sum of summand - weight * log(density) over the rows of one sample.
struct SampleSum {
  std::optional<Expr> density{};
  std::optional<Expr> summand{};
  std::optional<Expr> weight{};    ///< 1 if absent
  std::optional<Expr> variance{};  ///< of the weight; absent if the weight is a Poisson count
  bool may_be_empty = false;  ///< a sample without rows adds 0, even where `density` is undefined
};

/// The symbolic form of a term. Its value is the sum of its sample sums, its scalars, and the NLL
/// of each of its constraints. A direct term has a DirectEvaluator instead.
struct TermFormula {
  [[nodiscard]] bool is_direct() const { return direct_arguments.has_value(); }

  std::vector<Parameter> parameters{};   ///< need not list those of `constraints`
  std::vector<Expr> columns{};           ///< the variable that each column of the samples binds
  std::vector<SampleSum> sample_sums{};  ///< by sample
  std::vector<Expr> scalars{};           ///< independent of the data, such as an expected yield
  std::vector<Constraint> constraints{};
  std::vector<PositivityCondition> positivity_conditions{};  ///< numbering this term's samples
  bool is_distributed = false;  ///< other processes evaluate `sample_sums`
  /// The distinct arguments of a direct term: parameters, or expressions of `parameters`.
  std::optional<std::vector<Expr>> direct_arguments{};
  std::vector<int> kinks{};  ///< the indices of the direct arguments that have a kink at 0
};

/// The union of the parameters of `terms` and of their constraints, in order of first use.
template <class Term, class GetFormula = std::identity>
std::vector<Parameter> list_term_parameters(const std::vector<Term>& terms,
                                            const GetFormula& get_formula = {}) {
  std::vector<Expr> expressions;
  for (const Term& term : terms) {
    const TermFormula& formula = std::invoke(get_formula, term);
    expressions.insert(expressions.end(), formula.parameters.begin(), formula.parameters.end());
    for (const Constraint& constraint : formula.constraints)
      std::ranges::copy(constraint.quantities, std::back_inserter(expressions));
  }
  std::vector<Parameter> parameters;
  collect_variables(expressions, parameters);
  return parameters;
}

/// Where a DirectEvaluator adds its derivatives.
struct DerivativeTarget {
  std::span<const int> indices;  ///< by argument: its distinct row, or -1 if it is not needed
  int size;                      ///< the number of rows
  double* gradient;              ///< null if only the value is needed
  double* hessian;               ///< both triangles, row-major; may be null
};

/// The Poisson counts of one histogram, and their means.
struct PoissonBins {
  std::vector<double> observed;
  std::vector<double> expected;
};

/// The derivatives of a function of one of a direct term's conditions.
struct ConditionWeight {
  std::size_t condition;
  double first;
  double second;
};

/// A term whose derivatives are written by hand. One thread at a time may use an instance.
class DirectEvaluator {
 public:
  virtual ~DirectEvaluator() = default;

  /// Returns the value, or infinity where the term is undefined, and adds the derivatives to
  /// `target`. `arguments` are true values, without blinding offsets.
  virtual double evaluate(const double* arguments, const DerivativeTarget& target) = 0;

  /// At a minimum: the indices of the arguments that may have another minimum of opposite sign.
  virtual std::vector<int> list_multimodal_arguments(const double* /*arguments*/) { return {}; }

  /// The bins of each channel, for the goodness of fit.
  virtual std::vector<PoissonBins> list_bins(const double* /*arguments*/) { return {}; }

  // A condition is a number of events that must not be negative, and at whose zero the term is
  // finite, so that a minimum may lie there.
  [[nodiscard]] virtual bool has_conditions() const = 0;
  virtual std::vector<double> evaluate_conditions(const double* arguments) = 0;
  /// Adds the derivatives of a sum of functions of conditions, whose `weights` ascend by condition.
  virtual void add_condition_derivatives(const double* arguments,
                                         std::span<const ConditionWeight> weights,
                                         const DerivativeTarget& target) = 0;
  /// Whether `evaluate` continues smoothly to negative conditions, instead of being infinite.
  virtual void set_continuation(bool is_enabled) = 0;
  /// See minimize::InequalityConstraints::refine_continuation.
  virtual bool refine_continuation(const double* arguments) = 0;

  /// Why the term is infinite without the continuation; empty if that is not known.
  virtual std::string describe_undefined(const double* arguments) = 0;
};

/// A parameter that an auxiliary measurement constrains.
struct NuisanceParameter {
  std::string name;
  double nominal;  ///< the value at which the constraint alone has its minimum
  double width;    ///< the standard deviation before the fit
};

/// The quantities of `constraint` that are parameters or, if log-normal, their logarithms.
std::vector<NuisanceParameter> list_constrained_parameters(const Constraint& constraint);

/// The numbers of events that a term, or a whole likelihood, uses and excludes.
struct EventCounts {
  EventCounts& operator+=(const EventCounts& other) {
    in_range += other.in_range;
    sample_size += other.sample_size;
    excluded += other.excluded;
    excluded_by_category += other.excluded_by_category;
    for (const auto& [path, count] : other.by_category) by_category[path] += count;
    is_event_count_blinded |= other.is_event_count_blinded;
    is_excluded_count_blinded |= other.is_excluded_count_blinded;
    return *this;
  }

  std::size_t in_range = 0;
  double sample_size =
      0;  ///< `in_range` without rounding: a histogram's contents may be fractional
  std::size_t excluded = 0;
  std::size_t excluded_by_category = 0;
  CategoryCounts by_category{};
  bool is_event_count_blinded = false;     ///< see Result
  bool is_excluded_count_blinded = false;  ///< see Result
};

/// The data of a term. Samples and columns are numbered as in the term's formula.
class TermData {
 public:
  virtual ~TermData() = default;

  /// The approximate number of rows of each sample, for the selection of a device.
  [[nodiscard]] virtual std::vector<double> estimate_row_counts() const = 0;
  /// The GPU on which the caller has supplied the data, or `host`.
  [[nodiscard]] virtual int get_source_gpu() const { return host; }

  /// Copies sample k to the memory of gpus[k], completes `event_counts`, and throws if the data are
  /// unusable. This object owns the memory of the returned samples. Called once.
  virtual std::vector<Sample> load_samples(std::span<const int> gpus) = 0;

  /// The result of the first call of load_samples, which likelihoods that share the data reuse.
  const std::vector<Sample>& load_samples_once(std::span<const int> gpus) {
    return loaded_samples_ ? *loaded_samples_ : loaded_samples_.emplace(load_samples(gpus));
  }

  /// See Likelihood::copy_channel_data.
  [[nodiscard]] virtual std::vector<ChannelData> copy_channel_data() const = 0;

  /// Null unless other processes hold the rows.
  [[nodiscard]] virtual const Partitions* get_partitions() const { return nullptr; }

  /// Null unless the term is direct. This object must outlive the evaluator.
  [[nodiscard]] virtual std::unique_ptr<DirectEvaluator> make_direct_evaluator(
      InstructionSet /*instruction_set*/) const {
    return nullptr;
  }

  /// The parameters whose constraints are part of a direct term.
  [[nodiscard]] virtual std::vector<NuisanceParameter> list_nuisance_parameters() const {
    return {};
  }

  /// A copy without the constraints of `names`, which list_nuisance_parameters has listed.
  [[nodiscard]] virtual std::shared_ptr<TermData> omit_constraints(
      const std::set<std::string>& /*names*/) const {
    return nullptr;
  }

  /// The cached columns of the samples, which all likelihoods of these data share.
  std::shared_ptr<ResultCache> result_cache = std::make_shared<ResultCache>();
  EventCounts event_counts;
  std::shared_ptr<const SWeightedEvents> sweighted_events;  ///< null unless it has sWeights

 private:
  std::optional<std::vector<Sample>> loaded_samples_;
};

struct LikelihoodTerm {
  TermFormula formula;
  std::shared_ptr<TermData> data{};  ///< null if the formula has only constraints
};

/// The term of external measurements.
inline LikelihoodTerm make_constraint_term(std::vector<Constraint> constraints) {
  return {{.constraints = std::move(constraints)}};
}

}  // namespace femtobarn::stats
