#pragma once

// Generation of device functions with which a group of threads evaluates a whole plan for one data
// set: its scalar steps, quadratures, tables and sums over rows.

#include <span>
#include <string>
#include <vector>

#include "graph/backend/cuda/function_arguments.hpp"
#include "graph/ir/plan.hpp"

namespace femtobarn::graph::cuda {

/// The functions of one kernel, whose plans belong to one graph.
class FunctionSource {
 public:
  /// `variable_inputs` are the input indices of the functions' variables, and `set_inputs` those of
  /// the inputs that may differ by data set.
  FunctionSource(std::vector<int> variable_inputs, std::vector<int> set_inputs);

  /// Defines `name::evaluate(set, variables, outputs)` for a DataSet of data_set.cuh. `plan` must
  /// outlive this object, and have no point sums. With `has_check`, the function supports
  /// DataSet::is_checking.
  void add_function(const std::string& name, const Plan& plan, bool has_check);

  /// Returns the definitions, after the headers that they need.
  [[nodiscard]] std::string get_source() const;

  [[nodiscard]] bool has_quadrature() const { return has_quadrature_; }

  /// Returns the scratch memory that a group of `group_size` threads needs.
  [[nodiscard]] ScratchLayout get_scratch_layout(int group_size) const;

  /// Returns FunctionArguments::constants for the graph's `inputs`: the results of the stages that
  /// are equal in all evaluations, which the host computes.
  [[nodiscard]] std::vector<double> compute_constants(std::span<const double> inputs,
                                                      std::size_t sample_count) const;

 private:
  class Writer;

  struct ConstantStage {
    const Plan* plan;
    const Stage* stage;
    std::size_t offset;  ///< of an integral's outputs, or of a table's description
  };

  std::vector<int> variable_inputs_;
  std::vector<int> set_inputs_;
  std::string definitions_;
  std::vector<ConstantStage> constant_stages_;
  std::size_t constant_count_ = 0;  // without the tables' contents
  bool has_quadrature_ = false;
  int max_thread_depth_ = 0;         // of the quadratures that single threads run
  int max_table_count_ = 0;          // that one function builds
  std::size_t max_table_size_ = 0;   // in doubles
  std::size_t max_series_size_ = 0;  // in doubles, while a table is built
};

}  // namespace femtobarn::graph::cuda
