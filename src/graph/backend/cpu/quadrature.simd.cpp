// The quadrature of a program on one CPU thread, with the nodes of a panel in SIMD lanes.

#include <algorithm>
#include <limits>

#include "core/number.hpp"
#include "core/thread_group.hpp"
#include "femtobarn/core/interrupt.hpp"
#include "graph/backend/cpu/kernels.hpp"
#include "graph/quadrature/adaptive_quadrature.hpp"
#include "graph/quadrature/breakpoint_search.hpp"

namespace femtobarn::graph::cpu {

struct QuadratureScratch {
  Workspace workspace;
  AdaptiveQuadrature adaptive{workspace};
};

namespace {

using simd::lanes;
using simd::load;
using simd::Pack;
using simd::store;
using Panel = QuadraturePanel;

constexpr std::size_t node_count = panel_points;
constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();

/// The adaptive quadrature for one row of the outer columns.
class Quadrature {
 public:
  Quadrature(const ExecutionContext& context, const IntegralPlan& plan,
             const ColumnPointers& outer_columns, std::size_t row, Scratch& scratch)
      : context_(context),
        plan_(plan),
        integral_(plan.integral),
        outer_columns_(outer_columns),
        row_(row),
        scratch_(scratch) {}

  /// Sets `scratch.sums`, given `scratch.breakpoints`.
  void compute_sums() {
    AdaptiveQuadrature& adaptive = scratch_.quadrature->adaptive;
    const bool has_moving_edges = std::ranges::any_of(
        integral_.breakpoints,
        [](const GraphBreakpoint& breakpoint) { return breakpoint.hat_column != no_index; });
    const bool needs_estimates =
        std::isfinite(integral_.tolerance) || plan_.monomial_sums.sum_count == 0;
    adaptive.select_panels(SerialThreadGroup(), scratch_.breakpoints,
                           {integral_.tolerance, integral_.min_panels, has_moving_edges,
                            !plan_.probe.instructions.empty()},
                           [&](std::span<Panel> panels, bool is_probe) {
                             if (needs_estimates)
                               estimate_panels(is_probe ? plan_.probe : plan_.integrand, panels);
                           });
    if (plan_.monomial_sums.sum_count > 0 && !adaptive.get_panels().empty()) {
      run_on_panels(plan_.monomial_sums, adaptive.get_panels());
    } else {
      std::ranges::fill(scratch_.sums, adaptive.get_value());
    }
  }

  /// Writes the `columns` at the nodes of `panels` to `scratch.points`, after one free column.
  [[nodiscard]] Sample fill_columns(std::span<const int> columns,
                                    std::span<const Panel> panels) const {
    Sample points{.count = panels.size() * node_count};
    scratch_.points.reset((columns.size() + 1) * points.count);
    for (double* target = scratch_.points.data(); const int column : columns) {
      fill_column(column, panels, target += points.count);
      points.columns[column] = target;
    }
    return points;
  }

 private:
  /// Writes `column` at the nodes of `panels`. The quadrature's own columns are the point, the
  /// weight, and then each hat function and its slope.
  void fill_column(int column, std::span<const Panel> panels, double* target) const {
    const int local_column = column - integral_.point_column;
    if (local_column < 0) {
      std::fill_n(target, panels.size() * node_count, outer_columns_[column][row_]);
      return;
    }
    for (const Panel& panel : panels) {
      // The column is offset + factor * source, node by node.
      double factor = panel.get_half_width();
      double offset = local_column == 1 ? 0 : panel.get_centre();
      const GaussRule& rule = get_rule(panel);
      const PanelValues& source = local_column == 1 ? rule.weights : rule.nodes;
      if (local_column >= 2) {
        const int hat_column = column - local_column % 2;
        const HatFunction hat(panel, scratch_.breakpoints.data(),
                              integral_.breakpoints[panel.lower_edge].hat_column == hat_column,
                              integral_.breakpoints[panel.upper_edge].hat_column == hat_column);
        offset = local_column % 2 == 0 ? hat.centre_value : hat.slope;
        factor = local_column % 2 == 0 ? factor * hat.slope : 0;
      }
      for (std::size_t i = 0; i < node_count; i += lanes)
        store(target + i, offset + factor * load(&source[i]));
      target += node_count;
    }
  }

  void run_on_panels(const Program& program, std::span<const Panel> panels) const {
    const Sample points = fill_columns(program.columns, panels);
    double* const values = scratch_.points.data();
    if (program.has_quadrature && scratch_.nested_runner)
      return scratch_.nested_runner(program, points, scratch_.sums.data(), &values);
    cpu::run_program<simd::instruction_set>(context_, program, {points.columns, 0, points.count},
                                            scratch_.sums.data(), &values, scratch_);
  }

  void estimate_panels(const Program& program, std::span<Panel> panels) const {
    run_on_panels(program, panels);
    for (const double* values = scratch_.points.data(); Panel& panel : panels) {
      const GaussRule& rule = get_rule(panel);
      PanelMoments<Pack> moments;
      for (std::size_t i = 0; i < node_count; i += lanes, values += lanes)
        moments.add_node(rule, i, load(values), [](const double* weight) { return load(weight); });
      moments.estimate_panel(panel, [](const Pack& sum) { return reduce(sum); });
    }
  }

  [[nodiscard]] const GaussRule& get_rule(const Panel& panel) const {
    return panel.singular_end == SingularEnd::none ? rule_ : get_gauss_rule(panel.singular_end);
  }

  const GaussRule& rule_ = get_gauss_rule();
  const ExecutionContext& context_;
  const IntegralPlan& plan_;
  const Integral& integral_;
  const ColumnPointers& outer_columns_;
  std::size_t row_;
  Scratch& scratch_;
};

/// Searches for breakpoints for one row, between the first two of `scratch.breakpoints`.
std::vector<BreakpointValue> run_search(const ExecutionContext& context, const IntegralPlan& plan,
                                        const ColumnPointers& outer_columns, std::size_t row,
                                        Scratch& scratch) {
  const Integral& search = plan.integral;
  ColumnPointers columns;
  const auto evaluate_function = [&](std::span<const double> points, double* values) {
    scratch.points.reset(plan.integrand.columns.size() * points.size());
    for (double* target = scratch.points.data(); const int column : plan.integrand.columns) {
      columns[column] = column == search.point_column ? points.data() : target;
      if (column != search.point_column)
        target = std::fill_n(target, points.size(), outer_columns[column][row]);
    }
    run_program<simd::instruction_set>(context, plan.integrand, {columns, 0, points.size()},
                                       nullptr, &values, scratch);
  };
  return search_breakpoints(search.search.value_or(SearchKind::zeros), std::cref(evaluate_function),
                            scratch.breakpoints[0].position, scratch.breakpoints[1].position,
                            scratch.breakpoints);
}

}  // namespace

template <InstructionSet>
void integrate(const ExecutionContext& context, const IntegralPlan& plan,
               const ColumnPointers& columns, std::size_t row_count, double* const* outputs,
               Scratch& scratch) {
  const std::vector<GraphBreakpoint>& breakpoints = plan.integral.breakpoints;
  std::vector<double*>& breakpoint_pointers = scratch.breakpoint_pointers;
  scratch.breakpoint_columns.resize(2 * breakpoints.size() * row_count);
  breakpoint_pointers.resize(2 * breakpoints.size());
  for (std::size_t k = 0; k < breakpoint_pointers.size(); ++k)
    breakpoint_pointers[k] = &scratch.breakpoint_columns[k * row_count];
  run_program<simd::instruction_set>(context, plan.breakpoints, {columns, 0, row_count}, nullptr,
                                     breakpoint_pointers.data(), scratch);

  if (!scratch.quadrature) scratch.quadrature = std::make_shared<QuadratureScratch>();
  const std::vector<int>& searches = plan.integral.breakpoint_searches;
  std::vector<std::vector<BreakpointValue>> search_results(searches.size());
  scratch.sums.resize(std::max(plan.monomial_sums.sum_count, 1));
  for (std::size_t row = 0; row < row_count; ++row) {
    scratch.breakpoints.resize(breakpoints.size());
    for (std::size_t k = 0; k < breakpoints.size(); ++k) {
      scratch.breakpoints[k] = {breakpoints[k].breakpoint_kind, breakpoint_pointers[2 * k][row],
                                breakpoint_pointers[2 * k + 1][row]};
    }
    InterruptScope::poll();
    if (plan.integral.search) {
      const std::vector<BreakpointValue> results = run_search(context, plan, columns, row, scratch);
      for (std::size_t k = 0; k < plan.search_outputs.size(); ++k) {
        const auto index = static_cast<std::size_t>(plan.search_outputs[k] / 2);
        const auto field =
            plan.search_outputs[k] % 2 == 0 ? &BreakpointValue::position : &BreakpointValue::scale;
        outputs[k][row] = index < results.size() ? results[index].*field : not_a_number;
      }
      continue;
    }
    for (std::size_t k = 0; k < searches.size(); ++k) {
      const IntegralPlan& search = context.plan.integrals[searches[k]];
      if (row == 0 || !search.integral.outer_columns.empty())
        search_results[k] = run_search(context, search, columns, row, scratch);
      scratch.breakpoints.insert(scratch.breakpoints.end(), search_results[k].begin(),
                                 search_results[k].end());
    }
    Quadrature(context, plan, columns, row, scratch).compute_sums();
    for (std::size_t k = 0; k < scratch.sums.size(); ++k) outputs[k][row] = scratch.sums[k];
  }
}

template <InstructionSet>
Sample list_quadrature_points(const ExecutionContext& context, const IntegralPlan& plan,
                              const ColumnPointers& outer_columns, std::span<const int> columns,
                              Scratch& scratch) {
  double value = 0;
  double* const output = &value;
  integrate<simd::instruction_set>(context, plan, outer_columns, 1, &output, scratch);
  return Quadrature(context, plan, outer_columns, 0, scratch)
      .fill_columns(columns, scratch.quadrature->adaptive.get_panels());
}

template Sample list_quadrature_points<simd::instruction_set>(const ExecutionContext&,
                                                              const IntegralPlan&,
                                                              const ColumnPointers&,
                                                              std::span<const int>, Scratch&);
template void integrate<simd::instruction_set>(const ExecutionContext&, const IntegralPlan&,
                                               const ColumnPointers&, std::size_t, double* const*,
                                               Scratch&);

}  // namespace femtobarn::graph::cpu
