#include "stats/likelihood/surrogate.hpp"

#include <algorithm>
#include <cmath>

#include "femtobarn/core/progress.hpp"
#include "stats/likelihood/event_compression.hpp"
#include "stats/likelihood/graph_cache.hpp"
#include "stats/likelihood/integral_adaptation.hpp"

namespace femtobarn::stats {
namespace {

/// Returns `graph` with a weight for the rows of each compressible sample that has none. The weight
/// is its last column, and its inputs are those of `graph`.
std::shared_ptr<const LikelihoodGraph> add_weight_column(const LikelihoodGraph& graph) {
  static const Expr weight = make_bound_variable();  // one node, by which the cache finds the graph
  LikelihoodGraph::Definition definition = graph.get_definition();
  definition.terms.back().columns.push_back(weight);
  auto columns = graph.compressible_columns.begin();
  for (TermFormula& term : definition.terms) {
    for (SampleSum& sum : term.sample_sums) {
      if (*columns++ && !sum.weight) sum.weight = weight;
    }
  }
  return get_or_compile_graph(std::move(definition));
}

class SurrogateFunction final : public minimize::Objective {
 public:
  explicit SurrogateFunction(LikelihoodFunction& function)
      : function_(function),
        samples_(function.get_samples()),
        events_(samples_.size()),
        caches_(function.get_graph().uses_reverse_mode ? samples_.size() : 0) {
    const LikelihoodGraph& graph = function.get_graph();
    if (graph.uses_reverse_mode) {
      weighted_graph_ = add_weight_column(graph);
      reverse_mode_function_.emplace(*weighted_graph_, function.get_instruction_set(), host);
    } else {
      evaluator_.emplace(graph.get_surrogate_plan(), function.get_instruction_set());
    }
    for (std::size_t k = 0; k < samples_.size(); ++k) {
      const std::optional<CompressibleColumns>& columns = graph.compressible_columns[k];
      if (!columns) continue;
      Sample& sample = samples_[k];
      events_[k] =
          compress_events({sample.columns[columns->observable], sample.count},
                          columns->is_weighted ? sample.columns[columns->weight] : nullptr);
      sample = {.count = events_[k].points.size(),
                .cache = caches_.empty() ? nullptr : &caches_[k]};
      sample.columns[columns->observable] = events_[k].points.data();
      const bool is_new_column = graph.uses_reverse_mode && !columns->is_weighted;
      sample.columns[is_new_column ? graph.get_column_count() : columns->weight] =
          events_[k].weights.data();
    }
  }

  double evaluate(const double* x, double* gradient, double* hessian) override {
    ProgressTask::advance(ProgressUnit::evaluation);
    function_.set_inputs(x);
    const double value =
        reverse_mode_function_
            ? reverse_mode_function_->evaluate(function_.inputs, samples_, 1, gradient, hessian)
            : run_plan(evaluator_.value(), gradient, hessian);
    return std::isfinite(value) ? value : infinity;
  }

  minimize::InequalityConstraints* get_constraints() override {
    return function_.get_constraints();
  }
  [[nodiscard]] const Bounds& get_bounds() const override { return function_.get_bounds(); }
  [[nodiscard]] double get_error_scale() const override { return function_.get_error_scale(); }
  [[nodiscard]] double get_sample_size() const override { return function_.get_sample_size(); }
  [[nodiscard]] std::span<const int> get_reciprocal_parameters() const override {
    return function_.get_reciprocal_parameters();
  }
  [[nodiscard]] InstructionSet get_instruction_set() const override {
    return function_.get_instruction_set();
  }

 private:
  double run_plan(Evaluator& evaluator, double* gradient, double* hessian) const {
    evaluator.run(function_.inputs, samples_);
    const int n = get_parameter_count();
    for (int i = 0; i < n && gradient != nullptr; ++i) gradient[i] = evaluator.output(1 + i);
    for (int i = 0, k = 1 + n; i < n && hessian != nullptr; ++i) {
      for (int j = 0; j <= i; ++j) hessian[i * n + j] = hessian[j * n + i] = evaluator.output(k++);
    }
    return evaluator.output(0);
  }

  LikelihoodFunction& function_;
  std::vector<Sample> samples_;
  std::vector<CompressedEvents> events_;                   // by sample
  std::vector<ResultCache> caches_;                        // by sample, in reverse mode
  std::optional<Evaluator> evaluator_;                     // in forward mode
  std::shared_ptr<const LikelihoodGraph> weighted_graph_;  // in reverse mode
  std::optional<ReverseModeFunction> reverse_mode_function_;
};

}  // namespace

std::unique_ptr<minimize::Objective> make_surrogate(LikelihoodFunction& function) {
  constexpr std::size_t min_compression_ratio = 5;
  const LikelihoodGraph& graph = function.get_graph();
  if (graph.has_waves || has_point_sums(graph) || !graph.direct_terms.empty() ||
      function.get_partitions() != nullptr || !function.get_nonsmooth_parameters().empty())
    return nullptr;
  std::size_t row_count = 0;
  std::size_t compressed_count = 0;
  for (std::size_t k = 0; k < function.get_samples().size(); ++k) {
    const Sample& sample = function.get_samples()[k];
    if (sample.gpu != host) return nullptr;
    row_count += sample.count;
    compressed_count +=
        graph.compressible_columns[k] ? estimate_compressed_size(sample.count) : sample.count;
  }
  if (row_count <= min_compression_ratio * compressed_count) return nullptr;
  // Reverse mode compiles a second graph, and spends much of a pass on the parameters.
  constexpr std::size_t min_rows_per_parameter = 1000;
  if (graph.uses_reverse_mode && row_count < min_rows_per_parameter * graph.free_parameters.size())
    return nullptr;
  return std::make_unique<SurrogateFunction>(function);
}

}  // namespace femtobarn::stats
