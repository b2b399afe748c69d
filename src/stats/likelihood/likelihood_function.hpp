#pragma once

#include "stats/likelihood/condition_rows.hpp"
#include "stats/likelihood/likelihood_graph.hpp"
#include "stats/likelihood/reverse_mode_function.hpp"

namespace femtobarn::stats {

class PositivityPenalty;

/// Sums over all rows of a likelihood.
struct WeightTotals {
  double absolute_weight = 0;
  double variance = 0;
  double weight = 0;
  double squared_variance_per_weight = 0;
};

/// A likelihood graph bound to data, as a function of the free parameters. One thread at a time may
/// use an instance.
class LikelihoodFunction final : public minimize::Objective {
 public:
  LikelihoodFunction(std::shared_ptr<const LikelihoodGraph> graph, InstructionSet instruction_set)
      : inputs(graph->initial_inputs),
        graph_(std::move(graph)),
        instruction_set_(instruction_set),
        bounds_(graph_->bounds),
        nonsmooth_parameters_(graph_->nonsmooth_parameters),
        tail_exponents_(graph_->tail_exponents) {}

  /// Sets both bounds of the graph's free parameter i to `value`.
  void fix_parameter(int i, double value);

  /// Sets the data of the graph's direct terms, which must outlive this object.
  void set_direct_data(std::vector<const TermData*> data);

  /// `event_count` is the number of events in `samples` and `partitions`. The samples of a
  /// distributed term are empty; `partitions` evaluates them, and must outlive this object.
  void set_data(std::vector<Sample> samples, double event_count,
                const Partitions* partitions = nullptr);

  [[nodiscard]] const LikelihoodGraph& get_graph() const { return *graph_; }
  [[nodiscard]] const std::vector<Sample>& get_samples() const { return samples_; }
  /// Null unless a term is distributed.
  [[nodiscard]] const Partitions* get_partitions() const { return partitions_; }
  /// Without weights, each total is the number of events.
  [[nodiscard]] const WeightTotals& get_weight_totals() const { return weight_totals_; }

  /// See Likelihood::start. A parameter that fix_parameter has fixed starts at that value.
  [[nodiscard]] Vector get_initial_values(const Values& overrides) const;

  // The Objective interface. `gradient` and `hessian` may be null, and a null `x` keeps `inputs`.
  double evaluate(const double* x, double* gradient, double* hessian) override {
    return evaluate_subsample(x, gradient, hessian, 1);
  }
  double evaluate_subsample(const double* x, double* gradient, double* hessian,
                            std::size_t stride) override;
  std::optional<Vector> compute_gradient_covariance(const double* x) override;
  minimize::InequalityConstraints* get_constraints() override;
  std::unique_ptr<minimize::Objective> make_surrogate() override;
  [[nodiscard]] bool should_subsample(std::size_t stride) const override;
  [[nodiscard]] const Bounds& get_bounds() const override { return bounds_; }
  [[nodiscard]] double get_error_scale() const override { return error_scale_; }
  [[nodiscard]] double get_sample_size() const override { return weight_totals_.absolute_weight; }
  [[nodiscard]] bool has_noisy_curvature() const override { return graph_->has_waves; }
  [[nodiscard]] bool has_moving_support() const override {
    return graph_->has_moving_support && !nonsmooth_parameters_.empty();
  }
  [[nodiscard]] std::span<const int> get_nonsmooth_parameters() const override {
    return nonsmooth_parameters_;
  }
  [[nodiscard]] std::span<const int> get_reciprocal_parameters() const override {
    return tail_exponents_;
  }
  [[nodiscard]] std::span<const int> get_kinked_parameters() const override {
    return graph_->kinked_parameters;
  }
  std::vector<int> list_multimodal_parameters(const double* x) override;
  [[nodiscard]] bool is_regular_at_bounds() const override { return !graph_->has_sample_sums(); }
  [[nodiscard]] InstructionSet get_instruction_set() const override { return instruction_set_; }

  /// Creates the functions of the direct terms on first use.
  std::vector<DirectTermFunction>& get_direct_functions();
  /// Copies the free parameters `x` to `inputs`, unless `x` is null. The first call also sets the
  /// graph's overlap inputs.
  void set_inputs(const double* x);

  /// The outputs of one of the graph's plans, valid until the next call. A null `x` keeps `inputs`.
  std::span<const double> compute_outputs(LikelihoodGraph::Outputs outputs, const double* x,
                                          std::size_t stride = 1);

  /// Creates the evaluator on first use.
  Evaluator& get_evaluator(LikelihoodGraph::Outputs outputs);
  /// Creates the penalty on first use, after which this object must not be moved.
  PositivityPenalty& get_penalty();

  /// Why a direct term is infinite at `x`; empty if none is.
  std::string describe_undefined_direct_term(const double* x);

  /// Representative values of the conditional `observables` in a sample, which may be distributed.
  ConditionRows select_condition_rows(int sample, std::span<const Expr> observables);

  /// Abandons all scratch state, which a thread that was lost in a fork may have partly written.
  void discard_evaluators();

  std::vector<const SWeightedEvents*> sweighted_terms;  ///< they must outlive this object
  Vector inputs;  ///< of the graph; each evaluation overwrites those of the free parameters

 private:
  /// Sets `outputs_` to records of a sample's index and the value of each column in one of its
  /// rows.
  void list_condition_rows();
  [[nodiscard]] std::vector<PartialSums> evaluate_partitions(LikelihoodGraph::Outputs outputs,
                                                             std::size_t stride) const;
  ReverseModeFunction& get_reverse_mode_function();
  void add_partial_sums(LikelihoodGraph::Outputs outputs, std::size_t stride);
  void unpack_symmetric(const double* lower_triangle, double* matrix) const;

  std::shared_ptr<const LikelihoodGraph> graph_;
  InstructionSet instruction_set_;
  Bounds bounds_;
  std::vector<int> nonsmooth_parameters_;
  std::vector<int> tail_exponents_;
  std::vector<const TermData*> direct_data_;
  std::vector<DirectTermFunction> direct_functions_;
  std::vector<Sample> samples_;
  std::vector<std::shared_ptr<ResultCache>> sample_caches_;  // of the samples that came without one
  int point_gpu_ = host;                                     // the device of the samples
  bool has_overlap_inputs_ = false;
  const Partitions* partitions_ = nullptr;
  Vector outputs_;
  WeightTotals weight_totals_;
  double error_scale_ = 1;
  std::shared_ptr<PositivityPenalty> penalty_;  // shared only because its type is incomplete here
  std::unique_ptr<minimize::InequalityConstraints> direct_penalty_;
  std::array<std::optional<Evaluator>, LikelihoodGraph::output_kind_count> evaluators_;
  std::optional<ReverseModeFunction> reverse_mode_function_;
};

}  // namespace femtobarn::stats
