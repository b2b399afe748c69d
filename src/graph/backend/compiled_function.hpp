#pragma once

#include "graph/backend/evaluator.hpp"
#include "graph/backend/input_columns.hpp"
#include "graph/ir/overlap_inputs.hpp"

namespace femtobarn::graph {

/// Expressions compiled for evaluation without derivatives, as scalars or as functions of columns.
class CompiledFunction {
 public:
  struct Definition {
    std::vector<Expr> scalars{};  ///< expressions of the parameters only
    std::vector<Expr> rows{};     ///< expressions that are evaluated for each row
    std::vector<Expr> columns{};  ///< the variables of `rows`, by column index
  };

  /// Compiles `definition` and evaluates its scalars at `values`. A parameter that `values` lacks
  /// takes its initial value. Integration points are adapted to `values`.
  CompiledFunction(const Definition& definition, const std::vector<Parameter>& parameters,
                   const Values& values, InstructionSet instruction_set);

  /// Evaluates the scalars at new `values`, in the order of the constructor's `parameters`.
  void set_values(std::span<const double> values);

  /// Returns an evaluator of the rows at `values`, which are ordered as for set_values(). Several
  /// threads may each use one at the same time. This object must outlive it.
  [[nodiscard]] std::unique_ptr<Evaluator> make_evaluator(std::span<const double> values) const;

  [[nodiscard]] const Plan& plan() const { return *plan_; }
  [[nodiscard]] double scalar(std::size_t index) const { return evaluator_.output(index); }

  /// Writes the row expressions to `outputs`, which are on the same device as `rows`.
  void evaluate_rows(const Sample& rows, std::span<double* const> outputs) {
    evaluator_.evaluate_rows(rows, outputs);
  }

  /// Evaluates the row expressions on `gpu` or on the host, and returns them on the device that
  /// holds `columns`.
  std::vector<Array<double>> operator()(std::span<const Column> columns, int gpu);

 private:
  std::size_t output_count_;
  std::vector<double> inputs_;
  std::vector<OverlapInputs> overlap_inputs_;
  std::unique_ptr<const Plan> plan_;
  Evaluator evaluator_;
};

}  // namespace femtobarn::graph
