#pragma once

#include <optional>

#include "core/fork_safe_mutex.hpp"
#include "graph/autodiff/forward.hpp"
#include "graph/autodiff/tape.hpp"
#include "graph/ir/lowering.hpp"
#include "graph/ir/plan.hpp"
#include "minimize/objective.hpp"
#include "stats/likelihood/correlated_constraint.hpp"
#include "stats/likelihood/direct_terms.hpp"

namespace femtobarn::stats {

using minimize::Bounds;
using minimize::Vector;

/// The columns of a sample whose rows differ only in one observable and a weight.
struct CompressibleColumns {
  int observable;
  int weight;        ///< the column from which the surrogate plan reads the weight
  bool is_weighted;  ///< whether the sample has that column
};

/// The sum of the formulas of a likelihood's terms, compiled into one graph. The graph holds no
/// data, and several threads may share it. Its samples are those of all terms, in order.
class LikelihoodGraph {
 public:
  struct Definition {
    std::vector<TermFormula> terms;
    /// Further parameters that the formulas read, which are treated as fixed. Their inputs follow
    /// those of the terms' parameters.
    std::vector<Parameter> external_parameters{};
    bool is_partition = false;         ///< only the sample sums count; see LikelihoodOptions
    std::set<std::string> released{};  ///< the names of fixed parameters that count as free
  };

  /// The outputs of a plan. Matrices are packed lower triangles, in row-major order.
  enum class Outputs : std::uint8_t {
    value,
    gradient,             ///< the value, then the gradient
    hessian,              ///< the value, the gradient, then the Hessian
    gradient_covariance,  ///< the sum of the outer products of the rows' scores
    weight_totals,        ///< the fields of WeightTotals, in order
    residuals,            ///< of the constraints, in standard deviations
    condition_rows,       ///< has no plan; see LikelihoodFunction::select_condition_rows
  };

  static constexpr std::size_t output_kind_count = 7;

  /// The first output of a tape is a value, and any others are the constraints' residuals.
  enum class TapeKind : std::uint8_t {
    value,
    gradient,
    hessian,
    score_products,   ///< of the logarithms of the densities
    summand_hessian,  ///< of the sample sums without a density
  };

  static constexpr std::size_t tape_kind_count = 5;

  explicit LikelihoodGraph(Definition definition);

  /// Builds the plan on first use. It omits the correlated constraints and, with
  /// `uses_reverse_mode`, is affordable only without derivatives.
  [[nodiscard]] const Plan& get_plan(Outputs outputs) const;
  /// The plan of the Hessian with coarse tables, and with a weight for each row of the samples that
  /// have `compressible_columns`.
  [[nodiscard]] const Plan& get_surrogate_plan() const;
  /// Builds the tape on first use.
  [[nodiscard]] const Tape& get_tape(TapeKind kind) const;
  /// Computes the inverse covariance matrix of correlated_constraints[index] on first use.
  [[nodiscard]] const Vector& get_precision_matrix(std::size_t index,
                                                   InstructionSet instruction_set) const;

  /// See Likelihood::start.
  [[nodiscard]] Vector get_initial_values(const Values& overrides) const;
  [[nodiscard]] int get_free_count() const { return static_cast<int>(free_parameters.size()); }
  /// The number of the first term's free parameters, which are the first of the graph's.
  [[nodiscard]] std::size_t count_first_term_parameters() const {
    return std::ranges::count(definition_.terms.front().parameters, false, &Parameter::fixed);
  }
  [[nodiscard]] int get_column_count() const { return static_cast<int>(columns_.size()); }
  [[nodiscard]] std::size_t get_residual_count() const { return residuals_.size(); }
  [[nodiscard]] bool has_sample_sums() const { return !sample_has_quadrature.empty(); }
  [[nodiscard]] const Definition& get_definition() const { return definition_; }
  [[nodiscard]] const std::set<std::string>& get_released_names() const {
    return definition_.released;
  }

  /// The index of the graph's column that binds `variable`; the number of columns if none does.
  [[nodiscard]] int find_column(const Expr& variable) const;

  std::vector<Parameter> parameters;
  std::vector<Parameter> free_parameters;
  /// Of the free parameters, including blinding offsets. A width's lower bound is at least 0.
  Bounds bounds;
  std::vector<GuardedCondition> positivity_conditions;  ///< those that `bounds` do not guarantee
  std::vector<int> free_inputs;                         ///< the input index of each free parameter
  std::vector<int> nonsmooth_parameters;                ///< indices into `free_parameters`
  std::vector<int> tail_exponents;  ///< indices of the free parameters n in (1 + z / n)^-n
  Vector initial_inputs;
  std::vector<OverlapInputs> overlap_inputs;  ///< they are NaN in `initial_inputs`
  std::vector<int> measurement_inputs;        ///< the input indices of the constraints' means
  std::vector<bool> sample_has_quadrature;    ///< by sample: whether each row needs a quadrature
  std::vector<std::optional<CompressibleColumns>> compressible_columns;  ///< by sample
  /// Whether the non-smooth parameters move only the support; see is_smooth_on_support.
  bool has_moving_support = false;
  bool is_weighted = false;  ///< whether the covariance needs the sandwich estimate
  /// False if all terms are direct, so that the plans would compute only zeros.
  bool has_compiled_terms = false;
  bool has_integrals = false;
  bool has_waves = false;
  /// Whether the derivatives come from the tapes, since those of the plans would cost too much.
  bool uses_reverse_mode = false;
  /// Their residuals in the plans and tapes are the deviations from their means.
  std::vector<CorrelatedConstraint> correlated_constraints;
  std::vector<ArgumentMap> direct_terms;  ///< which the plans omit
  std::vector<int> kinked_parameters;     ///< the free parameters that have a kink at 0

 private:
  struct LoweredSum {
    int sample;
    NodeId density;
    NodeId weight;
    NodeId variance;
    bool may_be_empty;
    NodeId negated_weight = Graph::zero;
    NodeId summand = Graph::zero;
    NodeId summand_total = Graph::zero;
    std::vector<NodeId> logarithms{};  ///< their sum is the logarithm of `density`
  };

  /// Sets the parameters, the free ones and `columns_` to the unions of those of the terms.
  void merge_variables();
  /// Lowers all terms that are not direct.
  void lower_terms();
  /// Sets `direct_terms` and `kinked_parameters`.
  void map_direct_terms();
  /// Appends the nodes whose sum is the value of one sample sum to `summands`.
  void lower_sample_sum(const SampleSum& sum, Lowering& lower, std::vector<NodeId>& summands);
  /// Records the inputs and the residuals of `constraint`, and returns its NLL.
  Expr add_constraint(const Constraint& constraint, Lowering& lower);
  Expr add_poisson_constraint(const Constraint& constraint, Lowering& lower);
  /// Sets the bounds and properties of the free parameters, and the positivity conditions.
  void analyse_parameters();
  /// `term`, or 0 if the sample of `sum` may be empty and is.
  [[nodiscard]] static NodeId guard_empty_sample(Graph& graph, const LoweredSum& sum, NodeId term);
  [[nodiscard]] std::optional<CompressibleColumns> find_compressible_columns(
      const LoweredSum& sum) const;
  /// Returns `*cached`, which is set to the result of `build()` on first use.
  template <class T, class Build>
  const T& get_or_build(std::unique_ptr<const T>& cached, const Build& build) const;
  [[nodiscard]] bool has_row_quadrature(NodeId id) const;
  [[nodiscard]] bool is_forward_mode_costly() const;
  [[nodiscard]] Plan build_plan(Outputs outputs) const;
  [[nodiscard]] Tape build_tape(TapeKind kind) const;
  [[nodiscard]] std::vector<NodeId> build_derivatives(Graph& graph, Outputs outputs) const;
  [[nodiscard]] std::vector<NodeId> build_gradient_covariance(Graph& graph) const;
  [[nodiscard]] std::vector<NodeId> build_weight_totals(Graph& graph) const;

  Definition definition_;
  std::vector<Expr> columns_;
  NodeId value_ = Graph::zero;
  NodeId scalar_value_ = Graph::zero;  // the part of `value_` that is not a sample sum
  std::vector<LoweredSum> lowered_sums_;
  std::vector<NodeId> residuals_;

  Graph graph_;

  // Each result is published by a single store, so a fork needs no recovery.
  mutable ForkSafeMutex mutex_;
  mutable std::array<std::unique_ptr<const Plan>, output_kind_count> plans_;
  mutable std::unique_ptr<const Plan> surrogate_plan_;
  mutable std::array<std::unique_ptr<const Tape>, tape_kind_count> tapes_;
  mutable std::vector<std::unique_ptr<const Vector>> precision_matrices_;
};

}  // namespace femtobarn::stats
