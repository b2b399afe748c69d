#pragma once

// Generation of the structs with which quadrature.cuh and table_builder.cuh compute the integrals
// and tables of a plan.

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "graph/ir/plan.hpp"

namespace femtobarn::graph::cuda {

class QuadratureSource {
 public:
  /// `plan` must outlive this object. `name_prefix` distinguishes several objects in one kernel.
  explicit QuadratureSource(const Plan& plan, std::string name_prefix = "");

  /// Defines the integral `index` and all that are nested in it, and returns the struct's name.
  std::string add_integral(int index);
  /// Defines the table `index`, which must have a body, and returns the struct's name.
  std::string add_table(int index);

  /// Returns the statement of an OpCode::integral `instruction`, and adds its integral. The
  /// statement reads the variables `group`, `context` and `workspace`.
  std::string format_integral_call(const Instruction& instruction);

  /// Returns the definitions so far, after the headers that they need.
  [[nodiscard]] std::string get_source() const;
  /// The plan's slot of each of QuadratureContext::scalars.
  [[nodiscard]] const std::vector<int>& get_scalar_slots() const { return linked_.scalars; }
  /// The plan's index of each of QuadratureContext::tables.
  [[nodiscard]] const std::vector<int>& get_table_indices() const { return linked_.tables; }

 private:
  /// The code that connects a program to the function that contains it.
  struct ProgramBindings {
    std::function<std::string(int column)> format_column;
    std::function<std::string(int output)> format_output{};
    /// By index of an integral that is already computed, the position of its outputs in `outer`.
    std::map<int, int> outer_positions{};
  };

  /// Returns the index of the plan's `slot` in QuadratureContext::scalars.
  int link_scalar(int slot);
  /// Returns `instruction` of `program`, with the indices of QuadratureContext.
  Instruction link_instruction(const Program& program, Instruction instruction);
  std::string format_program(const Program& program, const ProgramBindings& bindings);
  std::string format_breakpoint_function(const Integral& integral, const Program& program);
  std::string format_search_members(const IntegralPlan& integral_plan);
  std::string format_quadrature_members(const IntegralPlan& integral_plan);

  const Plan& plan_;
  std::string name_prefix_;
  Program linked_;                     // has only the lists of scalars and tables
  std::map<int, int> scalar_indices_;  // by slot
  std::map<int, std::string> integral_names_;
  std::map<int, std::string> table_names_;
  std::string definitions_;
  int search_count_ = 0;
  std::string search_cases_;  // of the searches that share one finder
};

/// Returns the source of the kernel of integral_rows.cuh for the integral `index`, which it adds to
/// `source`.
std::string generate_integral_source(const Plan& plan, int index, QuadratureSource& source);

}  // namespace femtobarn::graph::cuda
