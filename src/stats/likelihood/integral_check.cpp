#include "stats/likelihood/integral_check.hpp"

#include <algorithm>
#include <cmath>
#include <map>

#include "core/dispatch.hpp"
#include "core/error_message.hpp"
#include "core/gpu.hpp"
#include "graph/backend/cuda/executor.hpp"
#include "graph/backend/stage_runner.hpp"
#include "graph/quadrature/cross_check.hpp"
#include "graph/quadrature/tanh_sinh.hpp"

namespace femtobarn::stats {
namespace {

using ProblemDescription = std::optional<std::string>;

/// One value for each column. A column that is absent has the value 0.
using Row = std::map<int, double>;

/// Up to `count` values of a column, from evenly spaced blocks that include its first and last
/// rows.
std::vector<double> copy_events(const Sample& sample, int column, std::size_t count) {
  const std::size_t block_count = sample.count <= count ? 1 : sample.gpu == host ? count : 4;
  const std::size_t length = std::min(sample.count, count) / block_count;
  std::vector<double> values(block_count * length);
  for (std::size_t k = 0; k < block_count && length > 0; ++k) {
    const std::size_t first = k == 0 ? 0 : (sample.count - length) * k / (block_count - 1);
    const double* const source = sample.columns[column] + first;
    if (sample.gpu == host) {
      std::copy_n(source, length, &values[k * length]);
    } else {
      copy_bytes(&values[k * length], host, source, sample.gpu, length * sizeof(double));
    }
  }
  return values;
}

/// Returns an executor on the GPU that holds some of `samples`, or null if none does.
std::unique_ptr<Executor> make_sample_gpu_executor([[maybe_unused]] const Plan& plan,
                                                   [[maybe_unused]] std::span<const Sample> samples,
                                                   [[maybe_unused]] Executor& host_executor) {
  if constexpr (femtobarn::cuda::is_built) {
    for (const Sample& sample : samples) {
      if (sample.gpu != host) return make_cuda_executor(plan, sample.gpu, host_executor);
    }
  }
  return nullptr;
}

class IntegralCheck {
 public:
  IntegralCheck(const Evaluator& evaluator, std::span<const Sample> samples)
      : context_(evaluator.context()),
        plan_(context_.plan),
        instruction_set_(evaluator.get_instruction_set()),
        samples_(samples),
        cpu_executor_(plan_, instruction_set_),
        gpu_executor_(make_sample_gpu_executor(plan_, samples, cpu_executor_)),
        runner_(cpu_executor_, gpu_executor_ ? *gpu_executor_ : cpu_executor_),
        scratch_(runner_.prepare_scratch(context_)) {}

  ProblemDescription run() {
    for (const Stage& stage : plan_.stages) {
      ProblemDescription problem;
      if (stage.kind == Stage::Kind::integral) problem = check_integral(stage.index, {});
      if (stage.kind == Stage::Kind::table) problem = check_table(stage.index);
      if (problem) return problem;
    }
    for (const SamplePlan& sample : plan_.samples) {
      if (!sample.program.has_quadrature) continue;
      for (const Row& row : copy_rows(samples_[sample.sample], sample.program)) {
        if (ProblemDescription problem = check_nested_integrals(sample.program, row))
          return problem;
      }
    }
    return {};
  }

 private:
  static std::vector<Row> copy_rows(const Sample& sample, const Program& program) {
    std::vector<Row> rows(std::min(sample.count, checked_row_count));
    for (std::size_t k = 0; k < rows.size(); ++k) {
      const std::size_t index = sample.count * (2 * k + 1) / (2 * rows.size());
      for (const int column : program.columns)
        copy_bytes(&rows[k][column], host, sample.columns[column] + index, sample.gpu,
                   sizeof(double));
    }
    return rows;
  }

  /// The first output of `program` at `points` of one column, with the others as in `row`.
  std::vector<double> evaluate(const Program& program, Row row, int point_column,
                               std::span<const double> points, int output_count = 1) {
    std::vector<std::vector<double>> constants;
    ColumnPointers columns{};
    for (const int column : program.columns) {
      columns[column] = column == point_column
                            ? points.data()
                            : constants.emplace_back(points.size(), row[column]).data();
    }
    std::vector<double> values(points.size() * output_count);
    std::vector<double*> stores(output_count);
    for (std::size_t k = 0; k < stores.size(); ++k) stores[k] = values.data() + k * points.size();
    runner_.run_program(context_, program, {columns, points.size()}, nullptr, stores.data());
    values.resize(points.size());
    return values;
  }

  /// The result of the likelihood's own quadrature, whose breakpoints remain in
  /// `scratch_.breakpoints`.
  double integrate_by_gauss(const IntegralPlan& plan, Row row) {
    // The runner identifies a program by its address, so the copy must live as long as the runner.
    const IntegralPlan& without_derivatives =
        value_plans_
            .try_emplace(&plan, IntegralPlan{plan.integral, plan.breakpoints, plan.integrand})
            .first->second;
    ColumnPointers columns{};
    for (const int column : plan.integral.outer_columns) columns[column] = &row[column];
    double value = 0;
    double* const out = &value;
    dispatch_instruction_set(instruction_set_, [&]<InstructionSet I>() {
      cpu::integrate<I>(context_, without_derivatives, columns, 1, &out, scratch_);
    });
    return value;
  }

  /// Some events of each sample in `range`, or equally spaced points if `column` is none.
  [[nodiscard]] std::vector<double> collect_events(int column, Interval range,
                                                   std::size_t count) const {
    std::vector<double> events;
    for (const Sample& sample : samples_) {
      if (column == no_index || sample.columns[column] == nullptr) continue;
      for (const double x :
           copy_events(sample, column, std::max<std::size_t>(count / samples_.size(), 32))) {
        if (x > range.lower && x < range.upper) events.push_back(x);
      }
    }
    if (!events.empty()) return events;
    for (std::size_t k = 0; k < checked_row_count; ++k) {
      const double fraction = (static_cast<double>(k) + 0.618) / checked_row_count;
      events.push_back(std::lerp(range.lower, range.upper, fraction));
    }
    return events;
  }

  /// The event with the largest integrand in each of a few equal cells. A peak that the quadrature
  /// has missed contains events, at which the integrand is large.
  std::vector<double> select_events(const IntegralPlan& plan, const Row& row, Interval range) {
    const bool is_expensive = plan.integrand.has_quadrature;
    const std::size_t cell_count = is_expensive ? 3 : 12;
    const std::vector<double> events =
        collect_events(plan.integral.data_column, range, is_expensive ? 64 : 512);
    const std::vector<double> values =
        evaluate(plan.integrand, row, plan.integral.point_column, events);
    std::vector<std::optional<std::size_t>> highest(cell_count + 1);
    const double cell_width = (range.upper - range.lower) / static_cast<double>(cell_count);
    for (std::size_t k = 0; k < events.size(); ++k) {
      auto& best = highest[static_cast<std::size_t>((events[k] - range.lower) / cell_width)];
      if (!best || std::abs(values[k]) > std::abs(values[*best])) best = k;
    }
    std::vector<double> selected;
    for (const std::optional<std::size_t>& best : highest) {
      if (best) selected.push_back(events[*best]);
    }
    return selected;
  }

  ProblemDescription check_integral(int index, const Row& outer) {
    const IntegralPlan& plan = plan_.integrals[index];
    const Integral& integral = plan.integral;
    if (integral.search) return {};
    // The hat functions of moving edges are absent, since they multiply a displacement of 0.
    Row row(outer.begin(), outer.lower_bound(integral.point_column));
    const double value = integrate_by_gauss(plan, row);
    const Interval range{scratch_.breakpoints[0].position, scratch_.breakpoints[1].position};
    // A result that is NaN makes the likelihood undefined, unless its branch is unused.
    if (!(range.lower < range.upper) || !std::isfinite(value)) return {};

    std::vector<double> split_points{range.lower, range.upper};
    for (const BreakpointValue& breakpoint : scratch_.breakpoints) {
      if (breakpoint.position > range.lower && breakpoint.position < range.upper)
        split_points.push_back(breakpoint.position);
    }
    const std::vector<double> events = select_events(plan, row, range);
    split_points.insert(split_points.end(), events.begin(), events.end());
    std::ranges::sort(split_points);
    split_points.erase(std::ranges::unique(split_points).begin(), split_points.end());
    const auto integrand = [&](std::span<const double> points, double* values) {
      std::ranges::copy(evaluate(plan.integrand, row, integral.point_column, points), values);
    };
    const double tolerance = get_cross_check_tolerance(integral.tolerance);
    const IntegralEstimate estimate = integrate_tanh_sinh(integrand, split_points, 0.1 * tolerance);
    const double difference = std::abs(estimate.value - value);
    if (estimate.magnitude > 1e-250 &&
        difference > tolerance * estimate.magnitude + 3 * estimate.error) {
      return format_message(
          "a numerical integral is inaccurate at the minimum: two quadrature rules differ by more "
          "than ",
          tolerance,
          " of its value; write a narrow peak of the model in terms of "
          "(x - position) / width, or use a built-in shape");
    }
    for (std::size_t k = 0; k < events.size() && plan.integrand.has_quadrature; ++k) {
      row[integral.point_column] = events[k];
      if (ProblemDescription problem = check_nested_integrals(plan.integrand, row)) return problem;
    }
    return {};
  }

  ProblemDescription check_nested_integrals(const Program& program, const Row& row) {
    for (const Instruction& step : program.instructions) {
      if (step.opcode != OpCode::integral) continue;
      if (ProblemDescription problem = check_integral(step.index, row)) return problem;
    }
    return {};
  }

  /// The value that the likelihood reads from a table at `x`, if it reads the value.
  [[nodiscard]] std::optional<double> read_table(int index, double x) const {
    const TablePlan& plan = plan_.tables[index];
    std::optional<double> factor;
    double log_scale = 0;
    for (int k = 0; k < std::ssize(plan.channels); ++k) {
      const auto [source, order] = plan.channels[k];
      if (order == 0 && source == 0) factor = context_.tables[index](x, k);
      if (order == 0 && source == plan.tabulated_count) log_scale = context_.tables[index](x, k);
    }
    return factor ? std::optional(*factor * std::exp(log_scale)) : std::nullopt;
  }

  ProblemDescription check_table(int index) {
    const TablePlan& plan = plan_.tables[index];
    const Table& table = plan.table;
    if (table.body == no_index) return {};
    const Interval range{context_.slots[table.breakpoints[0].position],
                         context_.slots[table.breakpoints[1].position]};
    std::vector<double> points = collect_events(table.data_column, range, 0);
    for (std::size_t k = 0; k < checked_row_count && checked_row_count < points.size(); ++k)
      points[k] = points[points.size() * (2 * k + 1) / (2 * checked_row_count)];
    points.resize(std::min(points.size(), checked_row_count));
    const std::vector<double> values = evaluate(plan.body, {}, 0, points, plan.tabulated_count);
    const double tolerance = get_cross_check_tolerance(table.tolerance);
    // Near a zero of the function, a table's error is relative to the neighbouring values.
    const auto highest = std::ranges::max_element(values);
    const double largest = *highest;
    for (std::size_t k = 0; k < points.size() && table.refine; ++k) {
      const double difference =
          std::abs(read_table(index, points[k]).value_or(values[k]) - values[k]);
      if (largest > 1e-150 && difference > tolerance * largest) {
        return format_message(
            "the table of a numerical integral is inaccurate at the minimum: it differs "
            "from the integral by more than ",
            tolerance, " of its value");
      }
    }
    return check_nested_integrals(plan.body, {{0, points[highest - values.begin()]}});
  }

  ExecutionContext context_;
  const Plan& plan_;
  InstructionSet instruction_set_;
  std::span<const Sample> samples_;
  std::map<const IntegralPlan*, IntegralPlan> value_plans_;
  CpuExecutor cpu_executor_;
  std::unique_ptr<Executor> gpu_executor_;
  StageRunner runner_;
  cpu::Scratch& scratch_;
};

/// Whether the evaluator's tables are those of a point close to `values`. Newton's method ends with
/// a tiny step that it does not evaluate, and rebuilding the tables would cost as much as an
/// iteration.
bool was_evaluated_nearby(const Evaluator& evaluator, const LikelihoodGraph& graph,
                          std::span<const double> values) {
  const std::span<const double> last_inputs = evaluator.get_last_inputs();
  if (last_inputs.empty() || !graph.nonsmooth_parameters.empty()) return false;
  for (std::size_t i = 0; i < values.size(); ++i) {
    const double step = values[i] - last_inputs[graph.free_inputs[i]];
    const double curvature = evaluator.output(1 + values.size() + i * (i + 3) / 2);
    if (step != 0 && !(curvature > 0 && step * step * curvature < 0.1)) return false;
  }
  return true;
}

}  // namespace

std::optional<std::string> find_integral_problem(LikelihoodFunction& function,
                                                 std::span<const double> values) {
  const LikelihoodGraph& graph = function.get_graph();
  if (!graph.has_integrals) return {};
  for (std::size_t k = 0; k < values.size(); ++k) function.inputs[graph.free_inputs[k]] = values[k];
  Evaluator& evaluator =
      function.get_evaluator(graph.uses_reverse_mode ? LikelihoodGraph::Outputs::value
                                                     : LikelihoodGraph::Outputs::hessian);
  if (graph.uses_reverse_mode || !was_evaluated_nearby(evaluator, graph, values))
    evaluator.prepare(function.inputs);
  return IntegralCheck(evaluator, function.get_samples()).run();
}

}  // namespace femtobarn::stats
