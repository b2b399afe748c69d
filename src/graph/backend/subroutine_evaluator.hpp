#pragma once

#include <optional>
#include <span>
#include <vector>

#include "graph/autodiff/hessian_accumulator.hpp"
#include "graph/autodiff/subroutine.hpp"
#include "graph/backend/evaluator.hpp"

namespace femtobarn::graph {

/// The derivatives of a call with respect to the slots of a tape. See Subroutine for the half
/// Hessian. Entries with the same indices add up.
struct CallDerivatives {
  struct MatrixEntry {
    int row;
    int column;
    double value;
  };

  /// The results of the matrix products of `subroutine`, without the factor `scale`.
  struct Products {
    const Subroutine* subroutine;
    std::vector<std::vector<double>> matrices;
    double scale;
    std::vector<double> operand_scales;  ///< see Subroutine::ScaledOperand
  };

  void clear();
  /// Adds up the entries that have the same indices.
  void merge_entries();

  SparseVector gradient;
  std::vector<MatrixEntry> half_hessian;
  std::vector<Products> products;
};

/// Evaluates the calls of one subroutine. Not thread-safe.
class SubroutineEvaluator {
 public:
  struct Call {
    std::span<const double> operands;
    std::span<const int> operand_slots;
    CallDerivatives& derivatives;  ///< the call adds to them
  };

  /// `subroutine` must outlive the evaluator. Its quadratures and tables run on `gpu`.
  SubroutineEvaluator(const Subroutine& subroutine, InstructionSet instruction_set, int gpu);

  /// Calls a subroutine of compile_scalars(), and writes its values to `values`.
  void compute_scalars(const Call& call, double* values);

  /// Calls a subroutine of compile_row_sum(), and returns its value. With a `stride` above 1, the
  /// results are estimated from a subsample.
  double sum_rows(const Call& call, const Sample& sample, std::size_t stride);

 private:
  /// Like sum_rows, for the `points` of quadratures, which are in host memory.
  void sum_points(const Call& call, const Sample& points);
  void collect_derivatives(const Call& call);
  void differentiate_row_integrals(const Call& call, const Sample& sample, std::size_t stride);
  /// Adds the derivatives of Subroutine::row_integrals[index] in each of `rows`, times `weights`.
  void differentiate_row_integral(const Call& call, std::size_t index, const Sample& rows,
                                  std::span<const double> weights);
  /// The columns that the subroutine reads from its rows.
  [[nodiscard]] const std::vector<int>& get_columns() const {
    return subroutine_.plan.samples.at(0).program.columns;
  }

  const Subroutine& subroutine_;
  int gpu_;
  Evaluator evaluator_;
  std::optional<Evaluator> quadrature_evaluator_;
  std::optional<Evaluator> weight_evaluator_;
  std::vector<SubroutineEvaluator> row_integrals_;
};

}  // namespace femtobarn::graph
