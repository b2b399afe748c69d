#include "graph/backend/cuda/quadrature_source.hpp"

#include <algorithm>

#include "core/error_message.hpp"
#include "graph/backend/cuda/arguments.hpp"
#include "graph/backend/cuda/instruction_source.hpp"
#include "graph/backend/cuda/rules_source.hpp"
#include "graph/backend/quadrature_cost.hpp"

namespace femtobarn::graph::cuda {
namespace {

/// The first parameters of a generated function that may contain integrals.
constexpr const char* group_parameters =
    "ThreadGroup group, QuadratureContext context, const Workspace& workspace";

/// The signature of the function that evaluates the functions of searches.
constexpr const char* search_signature =
    "evaluate_points(int index, QuadratureContext context, const Workspace& workspace,\n"
    "      const double* outer, const double* point, int count, double* value)";

/// Returns the body of that function, given the `cases` of a switch on its `index`.
std::string format_search_switch(const std::string& cases) {
  return " {\n    const ThreadGroup group(1);\n#pragma unroll 1\n"
         "    for (; count > 0; --count, ++point, ++value) switch (index) {\n" +
         cases + "    }\n  }\n";
}

/// Returns a member function `name` that returns the element of `values` at its argument.
std::string format_array_getter(const char* name, std::span<const int> values) {
  std::string code =
      format_message("  static int ", name, "(int index) {\n    static const int values[] = {");
  for (const int value : values) code += std::to_string(value) + ',';
  return code + "};\n    return values[index];\n  }\n";
}

/// Returns the code that reads `column` within a function of `integral`.
std::string format_integral_column(const Integral& integral, int column) {
  if (column >= integral.point_column)
    return format_indexed("point[", column - integral.point_column, "]");
  const auto position = std::ranges::find(integral.outer_columns, column);
  return format_indexed("outer[", position - integral.outer_columns.begin(), "]");
}

/// Returns the definition of the array `inner`, with the outer columns of `inner` within `outer`.
std::string format_inner_columns(const Integral& outer, const Integral& inner) {
  std::string code = "const double inner[] = {";
  for (const int column : inner.outer_columns) code += format_integral_column(outer, column) + ", ";
  return code + "0}; ";
}

std::string format_register_copies(const Instruction& instruction, const char* prefix, int offset) {
  std::string code;
  for (const int output : instruction.outputs)
    code += format_operand(output) + format_indexed(prefix, offset++, "]; ");
  return code;
}

/// Returns the statements that size the list `breakpoints` and set the kinds of its items.
std::string format_breakpoint_kinds(std::span<const GraphBreakpoint> breakpoints) {
  std::string code = format_indexed("    breakpoints.resize(", breakpoints.size(),
                                    ");\n    if (workspace.has_overflowed()) return;\n"
                                    "    BreakpointValue* const list = breakpoints.data();\n");
  for (std::size_t k = 0; k < breakpoints.size(); ++k) {
    code +=
        format_indexed("    list[", k, "].breakpoint_kind = ") +
        format_indexed("BreakpointKind(", static_cast<int>(breakpoints[k].breakpoint_kind), ");\n");
  }
  return code;
}

}  // namespace

QuadratureSource::QuadratureSource(const Plan& plan, std::string name_prefix)
    : plan_(plan), name_prefix_(std::move(name_prefix)) {
  linked_.scalars = {0, 0};  // placeholders for Program::zero and Program::one, which are literals
}

int QuadratureSource::link_scalar(int slot) {
  const auto [entry, is_new] =
      scalar_indices_.try_emplace(slot, static_cast<int>(linked_.scalars.size()));
  if (is_new) linked_.scalars.push_back(slot);
  return entry->second;
}

Instruction QuadratureSource::link_instruction(const Program& program, Instruction instruction) {
  const auto link = [&](int scalar) {
    return scalar <= Program::one ? scalar : link_scalar(program.scalars[scalar]);
  };
  for (int& scalar : instruction.scalars) scalar = link(scalar);
  for (int& input : instruction.inputs) input = input >= 0 ? input : ~link(~input);
  if (instruction.opcode == OpCode::lookup) {
    const int table = program.tables[instruction.index];
    instruction.index =
        static_cast<int>(std::ranges::find(linked_.tables, table) - linked_.tables.begin());
    if (instruction.index == std::ssize(linked_.tables)) linked_.tables.push_back(table);
  }
  return instruction;
}

std::string QuadratureSource::format_integral_call(const Instruction& instruction) {
  std::string code = "{ const double inner[] = {";
  for (const int input : instruction.inputs) code += format_operand(input) + ", ";
  return code +
         format_indexed("0}; double c[", instruction.outputs.size(), "]; compute_integral<") +
         add_integral(instruction.index) + ">(group, context, workspace, inner, c); " +
         format_register_copies(instruction, " = c[", 0) + '}';
}

std::string QuadratureSource::format_program(const Program& program,
                                             const ProgramBindings& bindings) {
  std::string code =
      "    const double* const s = context.scalars;\n"
      "    const TableView* const table = context.tables;\n";
  for (int r = 0; r < program.register_count; ++r) {
    code += format_indexed("    double r", r);
    if (r < std::ssize(program.columns)) code += " = " + bindings.format_column(program.columns[r]);
    code += ";\n";
  }
  for (const Instruction& original : program.instructions) {
    const Instruction instruction = link_instruction(program, original);
    const auto get_input = [&](std::size_t k) { return format_operand(instruction.inputs[k]); };
    code += "    ";
    if (instruction.opcode == OpCode::dot) {
      for (std::size_t k = 0; k < instruction.sums.size(); ++k) {
        code += format_indexed("sum[", instruction.sums[k], "] += ") + get_input(0) + " * " +
                get_input(k + 1) + "; ";
      }
    } else if (instruction.opcode == OpCode::store) {
      code += bindings.format_output(instruction.index) + " = " + get_input(0) + ';';
    } else if (instruction.opcode != OpCode::integral) {
      code += format_computation(plan_, linked_, instruction);
    } else if (bindings.outer_positions.contains(instruction.index)) {
      code += format_register_copies(instruction, " = outer[",
                                     bindings.outer_positions.at(instruction.index));
    } else {
      code += format_integral_call(instruction);
    }
    code += '\n';
  }
  return code;
}

std::string QuadratureSource::format_breakpoint_function(const Integral& integral,
                                                         const Program& program) {
  std::string code =
      "  static __noinline__ void list_breakpoints(QuadratureContext context, Workspace& "
      "workspace,\n      const double* outer, ScratchList<BreakpointValue>& breakpoints) {\n"
      "    const ThreadGroup group(1);\n";
  code += format_breakpoint_kinds(integral.breakpoints);
  code +=
      format_program(program, {[&](int column) { return format_integral_column(integral, column); },
                               [](int output) {
                                 return format_indexed("list[", output / 2,
                                                       output % 2 == 0 ? "].position" : "].scale");
                               }});
  for (const int search : integral.breakpoint_searches) {
    code += "    { " + format_inner_columns(integral, plan_.integrals[search].integral) +
            "add_search_results<" + add_integral(search) +
            ">(context, workspace, inner, breakpoints); }\n";
  }
  return code + "  }\n";
}

std::string QuadratureSource::format_search_members(const IntegralPlan& integral_plan) {
  const Integral& search = integral_plan.integral;
  std::string code = format_indexed("  static constexpr SearchKind search_kind = SearchKind(",
                                    static_cast<int>(search.search.value()), ");\n");
  const std::string body = format_program(
      integral_plan.integrand, {[&](int column) { return format_integral_column(search, column); },
                                [](int) { return "*value"; }});
  const std::string function_case =
      format_indexed("    case ", search_count_, ": {\n") + body + "    } break;\n";
  code += format_constant("function_index", search_count_++);
  // NVRTC takes a second for each copy of the finder, so the searches share one. A function with
  // an integral needs its own, because the integral's searches would make the shared one recursive.
  if (integral_plan.integrand.has_quadrature) {
    code += format_message("  struct Functions {\n  static __noinline__ void ", search_signature,
                           format_search_switch(function_case), "  };\n");
  } else {
    code += format_message("  using Functions = ", name_prefix_, "SearchFunctions;\n");
    search_cases_ += function_case;
  }
  code +=
      "  static void select_outputs(std::span<const BreakpointValue> results, double* outputs) {\n";
  for (std::size_t k = 0; const int order : integral_plan.search_outputs) {
    code += format_indexed("    if (results.size() > ", order / 2, ") ") +
            format_indexed("outputs[", k++, "] = ") +
            format_indexed("results[", order / 2, order % 2 == 0 ? "].position;\n" : "].scale;\n");
  }
  return code + "  }\n";
}

std::string QuadratureSource::format_quadrature_members(const IntegralPlan& integral_plan) {
  const Integral& integral = integral_plan.integral;
  ProgramBindings bindings{[&](int column) { return format_integral_column(integral, column); },
                           [](int) { return "value"; }};
  auto outer_count = static_cast<int>(integral.outer_columns.size());
  std::string code =
      format_message("  static __forceinline__ void list_outer_values(", group_parameters,
                     ",\n      const double* columns, double* outer) {\n");
  for (int k = 0; k < outer_count; ++k)
    code += format_indexed("    outer[", k, "] = ") + format_indexed("columns[", k, "];\n");
  bool has_nested_integrals = false;
  for (const Program* program : list_point_programs(integral_plan)) {
    for (const Instruction& instruction : program->instructions) {
      if (instruction.opcode != OpCode::integral) continue;
      const Integral& inner = plan_.integrals[instruction.index].integral;
      if (varies_by_point(inner, integral)) {
        has_nested_integrals = true;
      } else if (bindings.outer_positions.try_emplace(instruction.index, outer_count).second) {
        code +=
            "    { " + format_inner_columns(integral, inner) + "compute_integral<" +
            add_integral(instruction.index) +
            format_indexed(">(group, context, workspace, inner, outer + ", outer_count, "); }\n");
        outer_count += static_cast<int>(instruction.outputs.size());
      }
    }
  }
  code += "  }\n";
  for (const auto& [name, program] : {std::pair("evaluate_probe", &integral_plan.probe),
                                      std::pair("evaluate_integrand", &integral_plan.integrand)}) {
    code += format_message("  static __forceinline__ double ", name, '(', group_parameters,
                           ",\n      const double* outer, const double* point) {\n"
                           "    double value = 0;\n");
    code += format_program(*program, bindings) + "    return value;\n  }\n";
  }
  // Sums that do not fit the registers compile several times as fast if they stay in memory.
  const bool is_inlined = integral_plan.monomial_sums.sum_count <= max_register_sums;
  code += format_message("  static ", is_inlined ? "__forceinline__" : "__noinline__",
                         " void add_monomials(", group_parameters,
                         ",\n      const double* outer, const double* point, double* sum) {\n");
  code += format_program(integral_plan.monomial_sums, bindings) + "  }\n";

  std::vector<int> hat_indices;
  hat_indices.reserve(integral.breakpoints.size());
  for (const GraphBreakpoint& breakpoint : integral.breakpoints) {
    hat_indices.push_back(breakpoint.hat_column == no_index
                              ? no_index
                              : (breakpoint.hat_column - integral.point_column) / 2 - 1);
  }
  return code + format_array_getter("get_hat_index", hat_indices) +
         format_constant("hat_count", std::ranges::max(hat_indices) + 1) +
         format_constant("outer_count", outer_count) +
         format_constant("min_panels", integral.min_panels) +
         format_constant("has_nested_integrals", has_nested_integrals ? 1 : 0) +
         format_constant("has_probe", integral_plan.probe.instructions.empty() ? 0 : 1) +
         format_constant("has_monomial_sums", integral_plan.monomial_sums.sum_count > 0 ? 1 : 0) +
         "  static constexpr double tolerance = " + format_exact(integral.tolerance) + ";\n";
}

std::string QuadratureSource::add_integral(int index) {
  // Names count the definitions, so that equal integrals of different plans have equal sources.
  const auto [entry, is_new] = integral_names_.try_emplace(
      index, name_prefix_ + format_indexed("Integral", integral_names_.size()));
  if (!is_new) return entry->second;
  const IntegralPlan& integral_plan = plan_.integrals[index];
  const Integral& integral = integral_plan.integral;
  // The members come first, because they add the definitions that they need.
  std::string members = format_breakpoint_function(integral, integral_plan.breakpoints);
  members += integral.search ? format_search_members(integral_plan)
                             : format_quadrature_members(integral_plan);
  definitions_ += "struct " + entry->second + " : Rules {\n" +
                  format_constant("is_search", integral.search ? 1 : 0) +
                  format_constant("column_count", integral.outer_columns.size()) +
                  format_constant("output_count", count_integral_outputs(integral_plan)) + members +
                  "};\n";
  return entry->second;
}

std::string QuadratureSource::add_table(int index) {
  const auto [entry, is_new] =
      table_names_.try_emplace(index, name_prefix_ + format_indexed("Table", table_names_.size()));
  if (!is_new) return entry->second;
  const TablePlan& table_plan = plan_.tables[index];
  const Table& table = table_plan.table;
  std::string members =
      "  static void list_breakpoints(QuadratureContext context, Workspace& workspace,\n"
      "      ScratchList<BreakpointValue>& breakpoints) {\n";
  members += format_breakpoint_kinds(table.breakpoints);
  for (std::size_t k = 0; k < table.breakpoints.size(); ++k) {
    for (const auto& [field, slot] : {std::pair("].position", table.breakpoints[k].position),
                                      std::pair("].scale", table.breakpoints[k].scale)}) {
      members += format_indexed("    list[", k, field) +
                 format_indexed(" = context.scalars[", link_scalar(slot), "];\n");
    }
  }
  members += format_message("  }\n  static __forceinline__ void evaluate(", group_parameters,
                            ",\n      const double* point, double* values) {\n");
  members += format_program(table_plan.body,
                            {[](int) { return "point[0]"; },
                             [](int output) { return format_indexed("values[", output, "]"); }});
  std::vector<int> sources;
  std::vector<int> orders;
  for (const auto [source, order] : table_plan.channels) {
    sources.push_back(source);
    orders.push_back(order);
  }
  definitions_ +=
      "struct " + entry->second + " : Rules {\n" + members + "  }\n" +
      format_array_getter("get_source", sources) + format_array_getter("get_order", orders) +
      format_constant("channel_count", table_plan.channels.size()) +
      format_constant("tabulated_count", table_plan.tabulated_count) +
      format_constant("min_panels", table.min_panels) +
      format_constant("refine", table.refine ? 1 : 0) +
      format_constant("has_nested_integrals", table_plan.body.has_quadrature ? 1 : 0) +
      "  static constexpr double tolerance = " + format_exact(table.tolerance) + ";\n};\n";
  return entry->second;
}

std::string QuadratureSource::get_source() const {
  const std::string search_functions =
      search_cases_.empty()
          ? ""
          : format_message("struct ", name_prefix_,
                           "SearchFunctions {\n  static __noinline__ void ", search_signature,
                           format_search_switch(search_cases_), "};\n");
  return format_message("#include \"graph/backend/cuda/",
                        table_names_.empty() ? "quadrature.cuh" : "table_builder.cuh", "\"\n",
                        get_rules_source(), search_functions, definitions_);
}

std::string generate_integral_source(const Plan& plan, int index, QuadratureSource& source) {
  const std::string name = source.add_integral(index);
  const auto format_size = [](const std::vector<int>& list) {
    return std::to_string(std::max<std::size_t>(list.size(), 1));
  };
  return format_message(
      source.get_source(), "#include \"graph/backend/cuda/integral_rows.cuh\"\n",
      "extern \"C\" __global__ void __launch_bounds__(ThreadGroup::max_size, 1) kernel(\n",
      "    const __grid_constant__ IntegralArguments<", format_size(source.get_table_indices()),
      ", ", format_size(plan.integrals[index].integral.outer_columns), ", ",
      format_size(source.get_scalar_slots()), "> arguments) {\n  integrate_rows<", name,
      ">(arguments);\n}\n");
}

}  // namespace femtobarn::graph::cuda
