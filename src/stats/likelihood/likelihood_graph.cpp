#include "stats/likelihood/likelihood_graph.hpp"

#include <algorithm>
#include <mutex>

#include "core/error_message.hpp"
#include "graph/expression/analysis.hpp"
#include "graph/expression/blinding.hpp"
#include "graph/ir/plan_rewriting.hpp"
#include "stats/pdf/node.hpp"

namespace femtobarn::stats {
namespace {

/// With more free parameters, the derivatives are always computed in reverse mode.
constexpr int max_forward_parameters = 32;

/// The names of the parameters n in terms n * log1p(f(n)), the logarithm of a power-law tail.
std::set<std::string> find_tail_exponents(const Expr& expr) {
  std::set<std::string> names;
  visit_nodes(expr, [&](const Expr& node) {
    const std::vector<Expr>& factors = node.node().operands;
    if (node.node().op == Op::multiply && factors[0].node().op == Op::parameter &&
        factors[1].node().op == Op::log1p) {
      visit_nodes(factors[1], [&](const Expr& inner) {
        if (&inner.node() == &factors[0].node()) names.insert(inner.node().variable->name);
        return true;
      });
    }
    return node.node().has_parameters && (node.node().is_varying || node.node().op == Op::integral);
  });
  return names;
}

/// Returns the factors of a `density` that is a product of so many shapes that it could underflow,
/// and otherwise the density itself.
std::vector<Expr> split_long_product(const Expr& density) {
  constexpr std::size_t min_factor_count = 64;
  constexpr std::size_t max_factor_count = 2000;  // shared operands could double it at each level
  std::vector<Expr> factors;
  std::vector<Expr> pending{density};
  while (!pending.empty() && factors.size() <= max_factor_count) {
    const Expr factor = std::move(pending.back());
    pending.pop_back();
    const std::vector<Expr>& operands = factor.node().operands;
    const auto is_varying = [](const Expr& operand) { return operand.node().is_varying; };
    // Only the root may have a scalar factor, the yield. Any other is the norm of one shape.
    if (factor.node().op == Op::multiply &&
        (&factor.node() == &density.node() || std::ranges::all_of(operands, is_varying))) {
      pending.insert(pending.end(), operands.begin(), operands.end());
    } else {
      factors.push_back(factor);
    }
  }
  return factors.size() >= min_factor_count && pending.empty() ? factors : std::vector{density};
}

}  // namespace

LikelihoodGraph::LikelihoodGraph(Definition definition) : definition_(std::move(definition)) {
  merge_variables();
  has_compiled_terms = std::ranges::any_of(definition_.terms, [](const TermFormula& term) {
    return !term.sample_sums.empty() || !term.scalars.empty() || !term.constraints.empty();
  });
  if (has_compiled_terms) {
    lower_terms();
  } else {
    initial_inputs = order_values(parameters, {});
  }
  analyse_parameters();
  map_direct_terms();
}

void LikelihoodGraph::lower_terms() {
  Lowering lower(graph_, parameters, definition_.external_parameters, columns_, free_inputs);
  lower.enable_overlap_inputs();
  std::vector<NodeId> summands;
  for (const TermFormula& term : definition_.terms) {
    for (const SampleSum& sum : term.sample_sums) {
      is_weighted = is_weighted || sum.variance;
      if (term.is_distributed) {
        sample_has_quadrature.push_back(false);
        compressible_columns.emplace_back();
      } else {
        lower_sample_sum(sum, lower, summands);
      }
    }
  }
  const std::size_t first_scalar = summands.size();
  for (const TermFormula& term : definition_.terms) {
    if (definition_.is_partition) break;
    for (const Expr& scalar : term.scalars) summands.push_back(lower(scalar));
    for (const Constraint& constraint : term.constraints)
      summands.push_back(lower(add_constraint(constraint, lower)));
  }
  value_ = graph_.add(summands);
  precision_matrices_.resize(correlated_constraints.size());
  initial_inputs = lower.inputs();
  has_integrals = !graph_.integrals.empty();
  has_waves = graph_.has_waves;
  overlap_inputs = lower.get_overlap_inputs();
  uses_reverse_mode = get_free_count() > max_forward_parameters || graph_.has_waves ||
                      !graph_.point_passes.empty() || !overlap_inputs.empty() ||
                      is_forward_mode_costly();
  if (uses_reverse_mode) scalar_value_ = graph_.add(std::span(summands).subspan(first_scalar));
}

// The symbolic Hessian has a few nodes for each pair of parameters that each node depends on.
bool LikelihoodGraph::is_forward_mode_costly() const {
  constexpr std::size_t max_pair_count = 300'000;
  std::size_t pair_count = 0;
  for (NodeId id = 0; id < graph_.size(); ++id) {
    const std::size_t count = graph_[id].parameters.count();
    if (!graph_.is_varying(id)) pair_count += count * (count + 1) / 2;
  }
  return pair_count > max_pair_count;
}

void LikelihoodGraph::map_direct_terms() {
  if (std::ranges::none_of(definition_.terms, &TermFormula::is_direct)) return;
  ArgumentMap::ParameterLookup lookup(parameters.size());
  for (int index = 0, i = 0; index < std::ssize(parameters); ++index) {
    const bool is_free = i < get_free_count() && free_inputs[i] == index;
    lookup.emplace(&parameters[index].node(),
                   ArgumentMap::ParameterIndex{index, is_free ? i++ : -1});
  }
  std::set<int> kinked;
  std::set<int> nonsmooth(nonsmooth_parameters.begin(), nonsmooth_parameters.end());
  for (const TermFormula& term : definition_.terms) {
    if (!term.direct_arguments) continue;
    const ArgumentMap& map =
        direct_terms.emplace_back(*term.direct_arguments, lookup, get_free_count());
    for (const int k : term.kinks) {
      if (map.inputs[k] >= 0) {
        kinked.insert(map.derivative_indices[k]);
        continue;
      }
      // The kink of an expression is not at a known value of its parameters.
      for (const Parameter& parameter : term.direct_arguments.value()[k].parameters())
        nonsmooth.insert(lookup.at(&parameter.node()).free);
    }
  }
  kinked_parameters.assign(kinked.lower_bound(0), kinked.end());
  nonsmooth_parameters.assign(nonsmooth.lower_bound(0), nonsmooth.end());
}

void LikelihoodGraph::merge_variables() {
  parameters = list_term_parameters(definition_.terms);
  for (int index = 0; index < std::ssize(parameters); ++index) {
    const Parameter& parameter = parameters[index];
    if (parameter.fixed() && !definition_.released.contains(parameter.name())) continue;
    free_parameters.push_back(parameter);
    free_inputs.push_back(index);
  }
  if (get_free_count() > max_parameters) {
    throw_error("the model has ", get_free_count(), " free parameters; the limit is ",
                max_parameters);
  }
  for (const TermFormula& term : definition_.terms) {
    for (const Expr& column : term.columns) {
      if (find_column(column) == std::ssize(columns_)) columns_.push_back(column);
    }
  }
}

void LikelihoodGraph::lower_sample_sum(const SampleSum& sum, Lowering& lower,
                                       std::vector<NodeId>& summands) {
  const auto lower_or = [&](const std::optional<Expr>& expr, NodeId default_node) {
    return expr ? lower(*expr) : default_node;
  };
  const auto sample = static_cast<int>(sample_has_quadrature.size());
  LoweredSum& lowered = lowered_sums_.emplace_back(
      LoweredSum{sample, lower_or(sum.density, Graph::one), lower_or(sum.weight, Graph::one),
                 lower_or(sum.variance, no_index), sum.may_be_empty});
  const NodeId summand = lowered.summand = lower_or(sum.summand, Graph::zero);
  lowered.summand_total = graph_.make_sum(sample, summand, Graph::one);
  summands.push_back(lowered.summand_total);
  for (const Expr& factor : sum.density ? split_long_product(*sum.density) : std::vector<Expr>())
    std::ranges::copy(lower.split_logarithm(lower(factor)), std::back_inserter(lowered.logarithms));
  NodeId log_likelihood = Graph::zero;
  for (const NodeId logarithm : lowered.logarithms)
    log_likelihood = graph_.add(log_likelihood, graph_.make_sum(sample, logarithm, lowered.weight));
  summands.push_back(graph_.negate(guard_empty_sample(graph_, lowered, log_likelihood)));
  sample_has_quadrature.push_back(has_row_quadrature(lowered.density) ||
                                  has_row_quadrature(summand));
  compressible_columns.push_back(find_compressible_columns(lowered));
  lowered.negated_weight = graph_.negate(lowered.weight);
}

std::optional<CompressibleColumns> LikelihoodGraph::find_compressible_columns(
    const LoweredSum& sum) const {
  const bool has_weights = graph_[sum.weight].op == Op::column;
  if (sum.summand != Graph::zero || !(has_weights || sum.weight == Graph::one)) return {};
  const std::vector<int> columns = graph_.list_columns({&sum.density, 1});
  if (columns.size() != 1) return {};
  return CompressibleColumns{columns[0], has_weights ? graph_[sum.weight].index : columns[0] + 1,
                             has_weights};
}

void LikelihoodGraph::analyse_parameters() {
  std::set<std::string> nonsmooth_names;
  std::set<std::string> exponent_names;
  std::vector<PositivityCondition> conditions;
  std::vector<SampleSum> sums;
  for (const TermFormula& term : definition_.terms) {
    for (const PositivityCondition& condition : term.positivity_conditions)
      conditions.emplace_back(condition).sample += static_cast<int>(sums.size());
    std::ranges::copy(term.sample_sums, std::back_inserter(sums));
  }
  for (const SampleSum& sum : sums) {
    for (const auto& expr : {sum.density, sum.summand}) {
      if (!expr) continue;
      nonsmooth_names.merge(find_nonsmooth_parameters(*expr));
      exponent_names.merge(find_tail_exponents(*expr));
    }
  }

  std::vector<Interval> limits;
  limits.reserve(parameters.size());
  for (const Parameter& parameter : parameters) {
    const double start = get_shifted_start(parameter);
    limits.push_back({start, start});
  }
  for (const int index : free_inputs) limits[index] = get_shifted_limits(parameters[index]);
  positivity_conditions = reduce_positivity_conditions(std::move(conditions), parameters, limits);

  for (int i = 0; i < get_free_count(); ++i) {
    bounds.lower.push_back(limits[free_inputs[i]].lower);
    bounds.upper.push_back(limits[free_inputs[i]].upper);
    if (nonsmooth_names.contains(free_parameters[i].name())) nonsmooth_parameters.push_back(i);
    if (exponent_names.contains(free_parameters[i].name())) tail_exponents.push_back(i);
  }
  has_moving_support =
      !nonsmooth_parameters.empty() && std::ranges::all_of(sums, [](const SampleSum& sum) {
        return !sum.summand && sum.density && is_smooth_on_support(*sum.density);
      });
}

Vector LikelihoodGraph::get_initial_values(const Values& overrides) const {
  const Vector values = order_values(parameters, overrides);
  Vector free_values;
  for (std::size_t k = 0; k < values.size(); ++k) {
    const Parameter& parameter = parameters[k];
    const bool is_fixed = !std::ranges::binary_search(free_inputs, static_cast<int>(k));
    if (is_fixed && values[k] != parameter.start()) {
      throw_error("parameter '", parameter.name(), "' is fixed at ", parameter.start(),
                  ", so it cannot start at ", values[k]);
    }
    if (is_fixed) continue;
    check_within_limits(parameter, values[k], "the start");
    if (values[k] < bounds.lower[free_values.size()]) {
      throw_error("the start of '", parameter.name(),
                  "' is negative, but a shape needs it to be positive");
    }
    free_values.push_back(values[k]);
  }
  return free_values;
}

int LikelihoodGraph::find_column(const Expr& variable) const {
  const auto match = std::ranges::find_if(columns_, [&](const Expr& column) {
    return is_same_variable(column.node(), variable.node());
  });
  return static_cast<int>(match - columns_.begin());
}

NodeId LikelihoodGraph::guard_empty_sample(Graph& graph, const LoweredSum& sum, NodeId term) {
  if (!sum.may_be_empty) return term;
  return graph.apply_operation(Op::select, graph.make_sum(sum.sample, Graph::one, Graph::one), term,
                               Graph::zero);
}

// The residual is that of the variance-stabilising square root, so the product of its derivatives
// is the Fisher information.
Expr LikelihoodGraph::add_poisson_constraint(const Constraint& constraint, Lowering& lower) {
  const Expr& mean = constraint.quantities[0];
  const Expr measured = constraint.means[0];
  measurement_inputs.push_back(graph_[lower(measured)].index);
  // Operations on the constant itself would be folded into constants that are not that input.
  const Expr count = make_expr({.op = Op::stop_gradient, .operands = {measured}});
  residuals_.push_back(lower(2.0 * (sqrt(mean) - sqrt(count))));
  const Expr deviance = mean - count - where(count, count * log(mean / count), 0.0);
  return where(mean < 0.0, infinity, deviance);
}

Expr LikelihoodGraph::add_constraint(const Constraint& constraint, Lowering& lower) {
  if (constraint.kind == Constraint::Kind::poisson)
    return add_poisson_constraint(constraint, lower);
  const std::size_t n = constraint.quantities.size();
  const bool is_matrix = get_free_count() > max_forward_parameters &&
                         n > CorrelatedConstraint::max_expanded_size &&
                         !constraint.is_independent();
  if (is_matrix)
    correlated_constraints.push_back({&constraint, static_cast<int>(residuals_.size())});
  std::vector<Expr> residuals;
  for (std::size_t i = 0; i < n; ++i) {
    const Expr measured = constraint.means[i];
    measurement_inputs.push_back(graph_[lower(measured)].index);
    // The unary operator would fold the negation into a new constant, which is not the recorded
    // input.
    std::vector<Expr> terms{constraint.quantities[i],
                            make_expr({.op = Op::negate, .operands = {measured}})};
    if (is_matrix) {
      residuals_.push_back(lower(sum_expressions(terms)));
      continue;
    }
    for (std::size_t k = 0; k < i && !constraint.is_independent(); ++k) {
      if (const double factor = constraint.get_factor(i, k); factor != 0)
        terms.push_back(-factor * residuals[k]);
    }
    residuals.push_back(sum_expressions(terms) / constraint.get_factor(i, i));
    residuals_.push_back(lower(residuals.back()));
  }
  for (Expr& residual : residuals) residual = square(residual);
  return 0.5 * sum_expressions(residuals);
}

bool LikelihoodGraph::has_row_quadrature(NodeId id) const {
  std::unordered_set<NodeId> visited;
  for (std::vector<NodeId> pending{id}; !pending.empty();) {
    const NodeId next = pending.back();
    pending.pop_back();
    if (next == no_index || !graph_.is_varying(next) || !visited.insert(next).second) continue;
    const Node& node = graph_[next];
    if (node.op == Op::integral) return true;
    pending.insert(pending.end(), {node.a, node.op == Op::lookup ? no_index : node.b, node.c});
  }
  return false;
}

template <class T, class Build>
const T& LikelihoodGraph::get_or_build(std::unique_ptr<const T>& cached, const Build& build) const {
  const std::scoped_lock lock(mutex_);
  if (!cached) cached = std::make_unique<const T>(build());
  return *cached;
}

const Plan& LikelihoodGraph::get_plan(Outputs outputs) const {
  return get_or_build(plans_[static_cast<int>(outputs)], [&] { return build_plan(outputs); });
}

const Plan& LikelihoodGraph::get_surrogate_plan() const {
  // The norm is the integral of the same table, so its errors do not add up over the events.
  constexpr double table_tolerance = 1e-3;
  const Plan& exact_plan = get_plan(Outputs::hessian);
  return get_or_build(surrogate_plan_, [&] {
    Plan plan = exact_plan;
    coarsen_tables(plan, table_tolerance);
    for (SamplePlan& sample : plan.samples) {
      const std::optional<CompressibleColumns>& columns = compressible_columns[sample.sample];
      if (columns && !columns->is_weighted) add_row_weights(sample.program, columns->weight);
    }
    return plan;
  });
}

const Tape& LikelihoodGraph::get_tape(TapeKind kind) const {
  return get_or_build(tapes_.at(static_cast<int>(kind)), [&] { return build_tape(kind); });
}

const Vector& LikelihoodGraph::get_precision_matrix(std::size_t index,
                                                    InstructionSet instruction_set) const {
  return get_or_build(precision_matrices_[index], [&] {
    return correlated_constraints[index].compute_precision_matrix(instruction_set);
  });
}

// The order of a graph's nodes sets that of the operations. Each plan therefore extends its own
// copy, so that its rounding errors do not depend on which plans were built before it.
Plan LikelihoodGraph::build_plan(Outputs outputs) const {
  Graph graph = graph_;
  if (outputs == Outputs::gradient_covariance)
    return make_plan(graph, build_gradient_covariance(graph));
  if (outputs == Outputs::weight_totals) return make_plan(graph, build_weight_totals(graph));
  if (outputs == Outputs::residuals) return make_plan(graph, residuals_);
  return make_plan(graph, build_derivatives(graph, outputs));
}

Tape LikelihoodGraph::build_tape(TapeKind kind) const {
  const bool is_score = kind == TapeKind::score_products;
  std::vector<RowSum> row_sums;
  for (const LoweredSum& sum : lowered_sums_) {
    RowSum row_sum{sum.sample};
    if (is_score) row_sum.product_weight = sum.variance == no_index ? sum.weight : sum.variance;
    if (!is_score && sum.summand != Graph::zero) row_sum.terms.push_back({Graph::one, sum.summand});
    for (const NodeId logarithm : sum.logarithms)
      row_sum.terms.push_back({is_score ? Graph::one : sum.negated_weight, logarithm});
    if (!row_sum.terms.empty() && (kind != TapeKind::summand_hessian || sum.density == Graph::one))
      row_sums.push_back(std::move(row_sum));
  }
  std::vector outputs{kind < TapeKind::score_products ? scalar_value_ : Graph::zero};
  if (is_score || (kind < TapeKind::score_products && !correlated_constraints.empty()))
    outputs.insert(outputs.end(), residuals_.begin(), residuals_.end());
  constexpr std::array orders{DerivativeOrder::value, DerivativeOrder::gradient,
                              DerivativeOrder::hessian, DerivativeOrder::gradient_products,
                              DerivativeOrder::hessian};
  return make_tape(graph_, get_free_count(), outputs, row_sums, orders.at(static_cast<int>(kind)));
}

std::vector<NodeId> LikelihoodGraph::build_derivatives(Graph& graph, Outputs outputs) const {
  Derivatives differentiate(graph);
  std::vector<NodeId> ids{value_};
  for (int i = 0; i < get_free_count() && outputs != Outputs::value; ++i)
    ids.push_back(differentiate(value_, i));
  for (int i = 0; i < get_free_count() && outputs == Outputs::hessian; ++i) {
    for (int j = 0; j <= i; ++j) ids.push_back(differentiate(ids[1 + i], j));
  }
  return ids;
}

std::vector<NodeId> LikelihoodGraph::build_gradient_covariance(Graph& graph) const {
  Derivatives differentiate(graph);
  std::vector<NodeId> ids;
  for (int i = 0; i < get_free_count(); ++i) {
    for (int j = 0; j <= i; ++j) {
      const auto multiply_derivatives = [&](NodeId id) {
        return graph.multiply(differentiate(id, i), differentiate(id, j));
      };
      NodeId total = Graph::zero;
      for (const LoweredSum& sum : lowered_sums_) {
        const NodeId variance = sum.variance == no_index ? sum.weight : sum.variance;
        const NodeId term = graph.make_sum(
            sum.sample, multiply_derivatives(graph.apply_operation(Op::log, sum.density)),
            variance);
        total = graph.add(total, guard_empty_sample(graph, sum, term));
      }
      // The variance of the gradient of a chi-square or a template likelihood is its Hessian.
      for (const LoweredSum& sum : lowered_sums_) {
        if (sum.density == Graph::one)
          total = graph.add(total, differentiate(differentiate(sum.summand_total, i), j));
      }
      for (const NodeId residual : residuals_)
        total = graph.add(total, multiply_derivatives(residual));
      ids.push_back(total);
    }
  }
  return ids;
}

std::vector<NodeId> LikelihoodGraph::build_weight_totals(Graph& graph) const {
  std::vector<NodeId> ids(4, Graph::zero);
  for (const LoweredSum& sum : lowered_sums_) {
    const NodeId magnitude =
        graph.apply_operation(Op::sqrt, graph.multiply(sum.weight, sum.weight));
    const NodeId variance = sum.variance == no_index ? magnitude : sum.variance;
    const NodeId ratio =
        graph.multiply(variance, graph.apply_operation(Op::reciprocal, sum.weight));
    const NodeId moment =
        graph.apply_operation(Op::select, sum.weight, graph.multiply(variance, ratio), Graph::zero);
    const std::array summands{magnitude, variance, sum.weight, moment};
    for (std::size_t k = 0; k < ids.size(); ++k)
      ids[k] = graph.add(ids[k], graph.make_sum(sum.sample, summands.at(k), Graph::one));
  }
  return ids;
}

}  // namespace femtobarn::stats
