#include "graph/backend/cuda/function_source.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <optional>

#include "core/error_message.hpp"
#include "graph/backend/cuda/device_tables.hpp"
#include "graph/backend/cuda/instruction_source.hpp"
#include "graph/backend/cuda/quadrature_source.hpp"
#include "graph/backend/cuda/source.hpp"
#include "graph/backend/evaluator.hpp"
#include "graph/quadrature/rules.hpp"

namespace femtobarn::graph::cuda {
namespace {

constexpr std::size_t table_description_size = 3;  // see DataSet::get_constant_table

std::string format_slot(int slot) { return format_indexed("v", slot); }

std::string format_literal(double value) {
  if (std::isnan(value)) return "nan(\"\")";
  if (std::isinf(value)) return value > 0 ? "exp(1e3)" : "-exp(1e3)";
  std::array<char, 32> text{};
  return {text.data(), std::to_chars(text.data(), text.data() + text.size(), value,
                                     std::chars_format::scientific)
                           .ptr};
}

/// Returns an initialiser list of the variables `prefix`k for k in `indices`. It is never empty.
std::string format_list(const char* prefix, std::span<const int> indices, const char* suffix = "") {
  std::string code = "{";
  for (const int index : indices) code += format_indexed(prefix, index, suffix) + ", ";
  return code + (indices.empty() ? "{}}" : "}");
}

/// Returns the number of nested levels of quadrature in `program`.
int count_quadrature_levels(const Plan& plan, const Program& program) {
  int depth = 0;
  for (const Instruction& instruction : program.instructions) {
    if (instruction.opcode != OpCode::integral) continue;
    const IntegralPlan& inner = plan.integrals[instruction.index];
    depth = std::max(depth, 1 + count_quadrature_levels(plan, inner.integrand));
  }
  return depth;
}

}  // namespace

/// Writes one function. Slot k is the variable vk, and table k is tk.
class FunctionSource::Writer {
 public:
  Writer(FunctionSource& source, std::string name, const Plan& plan, bool has_check)
      : source_(source),
        name_(std::move(name)),
        plan_(plan),
        has_check_(has_check),
        is_slot_variable_(plan.slots.size()),
        is_table_variable_(plan.tables.size()) {}

  void write_function() && {
    for (int slot = 0; slot < std::ssize(plan_.slots); ++slot)
      write_line("double " + format_slot(slot) + " = " + format_literal(plan_.slots[slot]) + ';');
    std::size_t next_step = 0;
    for (const Stage& stage : plan_.stages) {
      for (; next_step < stage.steps_end; ++next_step) write_step(plan_.steps[next_step]);
      write_stage(stage);
    }
    for (std::size_t k = 0; k < plan_.outputs.size(); ++k)
      write_line(format_indexed("outputs[", k, "] = ") + format_slot(plan_.outputs[k]) + ';');
    source_.max_table_count_ = std::max(source_.max_table_count_, built_table_count_);
    source_.definitions_ += "struct " + name_ +
                            " {\n  static __noinline__ void evaluate(DataSet& set, const double* "
                            "x, double* outputs) {\n" +
                            body_ + "  }\n};\n";
  }

 private:
  void write_line(const std::string& code) { ((body_ += "    ") += code) += '\n'; }

  void write_step(const ScalarStep& step) {
    if (step.op == Op::input) return write_input(step);
    const std::string output = format_slot(step.output_slot);
    const std::string a = format_slot(step.a);
    if (step.op == Op::lookup) {
      is_slot_variable_[step.output_slot] = is_slot_variable_[step.a] || is_table_variable_[step.b];
      return write_line(format_message("{ double c[", plan_.tables[step.b].channels.size(),
                                       "]; evaluate_table<", get_table_term_count(plan_, step.b),
                                       ">(t", std::to_string(step.b), ", ", a, ", c); ", output,
                                       " = c[", step.order, "]; }"));
    }
    is_slot_variable_[step.output_slot] =
        is_slot_variable_[step.a] || is_slot_variable_[step.b] || is_slot_variable_[step.c];
    write_line(output + " = " + format_operation(step, a, format_slot(step.b)) + ';');
  }

  static std::string format_operation(const ScalarStep& step, const std::string& a,
                                      const std::string& b) {
    switch (step.op) {
      case Op::add:
        return a + " + " + b;
      case Op::multiply:
        return a + " * " + b;
      case Op::less:
        return a + " < " + b;
      case Op::select:
        return a + " != 0 ? " + b + " : " + format_slot(step.c);
      case Op::stop_gradient:
        return a;
      case Op::faddeeva:
        return format_message("fn::faddeeva(", a, ", ", b, ").part[", step.order, ']');
      case Op::scaled_erfc:
        return format_message("fn::scaled_erfc(", a, ", ", b, ')');
      default:
        return format_message("fn::", get_function_name(step.op), '(', a, ')');
    }
  }

  void write_input(const ScalarStep& step) {
    const std::vector<int>& variables = source_.variable_inputs_;
    const std::vector<int>& set_inputs = source_.set_inputs_;
    const auto variable = std::ranges::find(variables, step.a);
    const auto set_input = std::ranges::find(set_inputs, step.a);
    std::string value = format_indexed("set.arguments.inputs[", step.a, "]");
    if (variable != variables.end()) {
      value = format_indexed("x[", variable - variables.begin(), "]");
    } else if (set_input != set_inputs.end()) {
      value = format_indexed("set.get_set_input(", set_input - set_inputs.begin(), ", ") +
              std::to_string(set_inputs.size()) + format_indexed(", ", step.a, ")");
    }
    is_slot_variable_[step.output_slot] =
        variable != variables.end() || set_input != set_inputs.end();
    write_line(format_slot(step.output_slot) + " = " + value + ';');
  }

  void write_stage(const Stage& stage) {
    if (stage.kind == Stage::Kind::samples) {
      for (const SamplePlan& sample : plan_.samples) write_sample(sample);
    }
    if (stage.kind != Stage::Kind::integral && stage.kind != Stage::Kind::table) return;
    const bool is_variable =
        std::ranges::any_of(stage.input_slots, [&](int slot) { return is_slot_variable_[slot]; });
    for (const int slot : stage.output_slots) is_slot_variable_[slot] = is_variable;
    if (!is_variable) write_constant_stage(stage);
    if (stage.kind == Stage::Kind::integral) return write_integral(stage, is_variable);
    is_table_variable_[stage.index] = is_variable;
    const Table& table = plan_.tables[stage.index].table;
    if (table.body != no_index) {
      write_table(stage.index, is_variable);
    } else if (is_variable) {
      const std::string name = format_indexed("t", stage.index);
      write_line("double " + name +
                 format_indexed("_storage[", 3 * table.elements.size() + 1, "];"));
      write_line(format_message("const TableView ", name, " = make_array_table<",
                                std::to_string(table.elements.size()), ">(",
                                format_list("v", table.elements), ", ",
                                std::to_string(table.first_index), ", ", name, "_storage);"));
    }
  }

  void write_constant_stage(const Stage& stage) {
    std::size_t& offset = source_.constant_count_;
    source_.constant_stages_.push_back({&plan_, &stage, offset});
    if (stage.kind == Stage::Kind::table) {
      write_line(format_indexed("const TableView t", stage.index) +
                 format_indexed(" = set.get_constant_table(", offset, ");"));
      offset += table_description_size;
    }
    for (const int slot : stage.output_slots)
      write_line(format_slot(slot) + format_indexed(" = set.arguments.constants[", offset++, "];"));
  }

  QuadratureSource make_quadrature_source() {
    return QuadratureSource(plan_, name_ + std::to_string(struct_count_++));
  }

  /// Adds the definitions of `quadratures`, and opens a block that defines their `context`.
  void open_block(const QuadratureSource& quadratures, int thread_depth) {
    source_.has_quadrature_ = true;
    source_.max_thread_depth_ = std::max(source_.max_thread_depth_, thread_depth);
    source_.definitions_ += quadratures.get_source();
    write_line(format_message(
        "{ const double scalars[] = ", format_list("v", quadratures.get_scalar_slots()),
        "; const TableView tables[] = ", format_list("t", quadratures.get_table_indices()),
        "; const QuadratureContext context{scalars, tables};"));
  }

  void write_integral(const Stage& stage, bool is_variable) {
    const IntegralPlan& integral = plan_.integrals[stage.index];
    if (!is_variable && (!has_check_ || integral.integral.search)) return;
    QuadratureSource quadratures = make_quadrature_source();
    const std::string name = quadratures.add_integral(stage.index);
    open_block(quadratures, count_quadrature_levels(plan_, integral.integrand));
    if (is_variable) {
      write_line(format_indexed("double results[", stage.output_slots.size(), "]; ") +
                 "compute_integral<" + name +
                 ">(set.group, context, make_workspace(set), nullptr, results);");
      for (std::size_t k = 0; k < stage.output_slots.size(); ++k)
        write_line(format_slot(stage.output_slots[k]) + format_indexed(" = results[", k, "];"));
    }
    if (has_check_)
      write_line("if (set.is_checking) { " + format_check(quadratures, stage.index, {}) + " }");
    write_line("}");
  }

  void write_table(int index, bool is_variable) {
    if (!is_variable && !has_check_) return;
    const TablePlan& table = plan_.tables[index];
    const std::string view = format_indexed("t", index);
    QuadratureSource quadratures = make_quadrature_source();
    const std::string name = quadratures.add_table(index);
    if (is_variable) write_line("TableView " + view + ';');
    open_block(quadratures, count_quadrature_levels(plan_, table.body));
    if (is_variable) {
      write_line(view + " = update_table<" + name +
                 format_indexed(">(set, ", built_table_count_++, ", context);"));
      // A table with more panels does not fit, and its data set is left to the host.
      const std::size_t max_panels =
          128 + 2 * std::size_t(table.table.min_panels) + 8 * table.table.breakpoints.size();
      const int pitch = get_table_pitch(panel_points * static_cast<int>(table.channels.size()));
      source_.max_table_size_ = std::max(source_.max_table_size_, max_panels * (pitch + 2) + 2);
      source_.max_series_size_ = std::max(source_.max_series_size_,
                                          max_panels * panel_points * (table.tabulated_count + 2));
    }
    if (has_check_) {
      const auto find_channel = [&](int source) {
        const auto match = std::ranges::find_if(table.channels, [&](const auto& channel) {
          return channel.source == source && channel.order == 0;
        });
        return std::to_string(match == table.channels.end() ? -1 : match - table.channels.begin());
      };
      write_line(format_message("if (set.is_checking) { const double c0 = check_table<", name,
                                ">(set, context, ", view, ", ",
                                std::to_string(table.table.data_column), ", ", find_channel(0),
                                ", ", find_channel(table.tabulated_count), "); ",
                                format_nested_checks(quadratures, table.body, {0}), " }"));
    }
    write_line("}");
  }

  void write_sample(const SamplePlan& sample) {
    const Program& program = sample.program;
    const std::string name = name_ + format_indexed("Program", sample.sample);
    QuadratureSource quadratures = make_quadrature_source();
    const std::string definition =
        generate_program_struct(plan_, program, name, [&](const Instruction& instruction) {
          return quadratures.format_integral_call(instruction);
        });
    const std::string sample_index = std::to_string(sample.sample);
    if (program.has_quadrature) {
      open_block(quadratures, count_quadrature_levels(plan_, program));
    } else {
      write_line("{");
    }
    source_.definitions_ += definition;
    if (has_check_ && program.has_quadrature) {
      write_line("for (int k = 0; set.is_checking && k < checked_row_count; ++k) {");
      for (const int column : program.columns) {
        write_line(format_indexed("const double c", column, " = read_spaced_row(set, ") +
                   sample_index + format_indexed(", ", column, ", k, checked_row_count);"));
      }
      write_line(format_nested_checks(quadratures, program, program.columns) + " }");
    }
    write_line(format_message(
        "if (!set.is_checking) { const int columns[] = ", format_list("", program.columns),
        "; const double s[] = ", format_list("v", program.scalars), "; const TableView table[] = ",
        format_list("t", program.tables), "; double sum[", name, "::sum_count];"));
    write_line(format_message(
        "set.sum_rows<", name, ">(", sample_index, ", columns, s, table, sum",
        program.has_quadrature
            ? ", ThreadGroup(1), context, make_workspace(set).split(set.group.rank, set.group.size)"
            : "",
        ");"));
    for (std::size_t k = 0; k < sample.output_slots.size(); ++k) {
      write_line(format_slot(sample.output_slots[k]) + format_indexed(" = sum[", k, "];"));
      is_slot_variable_[sample.output_slots[k]] = true;
    }
    write_line("} }");
  }

  /// Returns the statements that check the integral `index` and those within it. Each k of
  /// `columns` has the value ck, and any other column is 0.
  std::string format_check(QuadratureSource& quadratures, int index, std::vector<int> columns) {
    const IntegralPlan& plan = plan_.integrals[index];
    const Integral& integral = plan.integral;
    if (integral.search) return {};
    std::erase_if(columns, [&](int column) { return column >= integral.point_column; });
    std::string code = "{ const double outer[] = {";
    for (const int column : integral.outer_columns)
      code += std::ranges::count(columns, column) > 0 ? format_indexed("c", column, ", ") : "0, ";
    code += format_message("0}; double points[", plan.integrand.has_quadrature ? 3 : 12,
                           "]; check_integral<", quadratures.add_integral(index),
                           ">(set, context, outer, ", std::to_string(integral.data_column),
                           ", points); ");
    if (plan.integrand.has_quadrature) {
      columns.push_back(integral.point_column);
      code += format_indexed("for (const double c", integral.point_column, " : points) { ") +
              format_nested_checks(quadratures, plan.integrand, columns) + " } ";
    }
    return code + '}';
  }

  std::string format_nested_checks(QuadratureSource& quadratures, const Program& program,
                                   const std::vector<int>& columns) {
    std::string code;
    for (const Instruction& instruction : program.instructions) {
      if (instruction.opcode == OpCode::integral)
        code += format_check(quadratures, instruction.index, columns);
    }
    return code;
  }

  FunctionSource& source_;
  std::string name_;
  const Plan& plan_;
  bool has_check_;
  std::vector<bool> is_slot_variable_;  // whether it can differ between evaluations
  std::vector<bool> is_table_variable_;
  std::string body_;
  int struct_count_ = 0;
  int built_table_count_ = 0;
};

FunctionSource::FunctionSource(std::vector<int> variable_inputs, std::vector<int> set_inputs)
    : variable_inputs_(std::move(variable_inputs)), set_inputs_(std::move(set_inputs)) {}

void FunctionSource::add_function(const std::string& name, const Plan& plan, bool has_check) {
  Writer(*this, name, plan, has_check).write_function();
}

std::string FunctionSource::get_source() const {
  return format_message(
      "#include \"graph/backend/cuda/", has_quadrature_ ? "data_set_integrals.cuh" : "data_set.cuh",
      "\"\nusing namespace femtobarn::graph;\nusing namespace femtobarn::graph::cuda;\n",
      definitions_);
}

ScratchLayout FunctionSource::get_scratch_layout(int group_size) const {
  constexpr Size group_bytes = 64 << 10;
  constexpr Size thread_bytes = 6 << 10;  // for each level of quadrature
  if (!has_quadrature_) return {};
  // A list that grows leaves its earlier copies in the workspace.
  return {.workspace_bytes = group_bytes + thread_bytes * max_thread_depth_ * group_size +
                             2 * max_series_size_ * sizeof(double),
          .table_capacity = static_cast<int>(max_table_size_),
          .table_count = max_table_count_};
}

std::vector<double> FunctionSource::compute_constants(std::span<const double> inputs,
                                                      std::size_t sample_count) const {
  std::vector<double> constants(constant_count_);
  std::optional<Evaluator> evaluator;
  std::vector<double> packed_table;
  for (const auto& [plan, stage, offset] : constant_stages_) {
    if (!evaluator || &evaluator->context().plan != plan) {
      evaluator.emplace(*plan, Device("cpu").instruction_set())
          .run(inputs, std::vector<Sample>(sample_count));
    }
    const ExecutionContext context = evaluator.value().context();
    for (std::size_t k = 0; k < stage->output_slots.size(); ++k)
      constants[offset + k] = context.slots[stage->output_slots[k]];
    if (stage->kind != Stage::Kind::table) continue;
    const PiecewisePolynomial& table = context.tables[stage->index];
    constants.resize((constants.size() + 1) / 2 * 2);
    constants[offset] = static_cast<double>(constants.size());
    constants[offset + 1] = table.panels;
    constants[offset + 2] = pack_table(table, packed_table);
    constants.insert(constants.end(), packed_table.begin(), packed_table.end());
  }
  return constants;
}

}  // namespace femtobarn::graph::cuda
