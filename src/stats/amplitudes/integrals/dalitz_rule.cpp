#include "stats/amplitudes/integrals/dalitz_rule.hpp"

#include <algorithm>
#include <cmath>

#include "core/threads.hpp"
#include "stats/amplitudes/integrals/monitor_pool.hpp"
#include "stats/amplitudes/integrals/slice_integrator.hpp"

namespace femtobarn::amplitudes {
namespace {

/// The outer integral. It proceeds in rounds, whose tasks do not depend on the number of threads.
class RuleBuilder {
 public:
  RuleBuilder(const DalitzGeometry& geometry, const Slicing& slicing, MonitorPool& pool)
      : slices(geometry, slicing),
        axis_(slicing.get_outer_axis()),
        pool_(pool),
        initial_panels_(axis_.make_panels()) {}

  /// Returns a rule of low orders, which is good enough for the scales of the waves.
  [[nodiscard]] WeightedPoints make_pilot_points() {
    std::vector<GaussPoint> nodes;
    for (const Panel& panel : initial_panels_) panel.append_nodes(panel.get_pilot_order(), nodes);
    WeightedPoints points{{{}, {}}, {}};
    for (const GaussPoint node : nodes) slices.append_pilot_points(node, points);
    return points;
  }

  /// `minimizes_points` spends more evaluations on a smaller rule.
  RulePair integrate_plot(bool minimizes_points) {
    std::vector<OuterPanel> pending;
    pending.reserve(initial_panels_.size());
    for (const Panel& panel : initial_panels_) pending.push_back({panel});
    RulePair whole;
    while (!pending.empty()) {
      evaluate_rules(pending);
      for (OuterPanel& outer : std::exchange(pending, {})) {
        Panel& panel = outer.panel;
        RulePair& coarse = outer.coarse.value();
        RulePair& fine = outer.fine.value();
        const double tolerance = get_panel_tolerance(slices.tolerance, fine.fine_sums, slices.total,
                                                     initial_panels_.size());
        const Panel::Action action = panel.assess(coarse.fine_sums, fine.fine_sums, tolerance);
        if (action == Panel::Action::bisect) {
          slices.has_bisected = true;
          for (const Panel& half : panel.bisect(axis_)) pending.push_back({half, outer.history});
        } else if (action != Panel::Action::accept) {
          outer.coarse = std::exchange(outer.fine, {});
          if (action == Panel::Action::evaluate_both) outer.coarse.reset();
          pending.push_back(std::move(outer));
        } else if (minimizes_points && !outer.reduced &&
                   panel.get_sufficient_order() + 1 < panel.get_coarse_order()) {
          outer.needs_reduced = true;
          pending.push_back(std::move(outer));
        } else {
          const bool is_reduced = outer.reduced && get_difference(outer.reduced->fine_sums,
                                                                  fine.fine_sums) <= tolerance;
          RulePair& accepted = is_reduced ? *outer.reduced : coarse;
          whole.add_part({std::move(accepted.coarse_points), std::move(fine.fine_points),
                          accepted.coarse_sums, fine.fine_sums});
        }
      }
    }
    return whole;
  }

  SliceIntegrator slices;

 private:
  struct OuterPanel {
    Panel panel;
    OrderHistory history{};
    std::optional<RulePair> coarse{};
    std::optional<RulePair> fine{};
    bool needs_reduced = false;
    std::optional<RulePair> reduced{};  ///< of Panel::get_sufficient_order()
  };

  /// Some slices of one rule.
  struct Task {
    OuterPanel* outer;
    RulePair* rule;
    std::vector<GaussPoint> nodes;
    OrderHistory history;
    RulePair result{};
  };

  /// Integrates a few slices of each long panel, to find the inner orders for its other slices.
  void start_histories(std::span<OuterPanel> panels) {
    constexpr int min_outer_order = 8;
    constexpr int trial_slice_count = 2;
    parallel_for(panels.size(), [&](std::size_t k, int worker) {
      if (!panels[k].history.empty() || panels[k].panel.get_coarse_order() < min_outer_order)
        return;
      std::vector<GaussPoint> nodes;
      panels[k].panel.append_nodes(trial_slice_count, nodes);
      slices.integrate(nodes, pool_.get_worker(worker), panels[k].history);
    });
  }

  /// Computes the missing rules of `panels`.
  void evaluate_rules(std::span<OuterPanel> panels) {
    constexpr std::size_t slices_per_task = 7;
    start_histories(panels);
    std::vector<Task> tasks;
    const auto add_tasks = [&](OuterPanel& outer, std::optional<RulePair>& rule, int order) {
      if (rule) return;
      rule.emplace();
      std::vector<GaussPoint> nodes;
      outer.panel.append_nodes(order, nodes);
      const auto count = static_cast<int>(count_chunks(nodes.size(), slices_per_task));
      for (int k = 0; k < count; ++k) {
        tasks.push_back(
            {&outer,
             &*rule,
             {nodes.begin() + k * order / count, nodes.begin() + (k + 1) * order / count},
             outer.history});
      }
    };
    for (OuterPanel& outer : panels) {
      add_tasks(outer, outer.coarse, outer.panel.get_coarse_order());
      add_tasks(outer, outer.fine, outer.panel.get_fine_order());
      if (outer.needs_reduced) add_tasks(outer, outer.reduced, outer.panel.get_sufficient_order());
    }
    parallel_for(tasks.size(), [&](std::size_t k, int worker) {
      tasks[k].result =
          slices.integrate(tasks[k].nodes, pool_.get_worker(worker), tasks[k].history);
    });
    for (Task& task : tasks) {
      task.rule->add_part(std::exchange(task.result, {}));
      task.outer->history.merge(task.history);
    }
  }

  const PanelAxis& axis_;
  MonitorPool& pool_;
  std::vector<Panel> initial_panels_;
};

}  // namespace

DalitzRule build_dalitz_rule(const DalitzSpace& space, const OverlapMonitor& monitor,
                             const Values& values, double tolerance) {
  const DalitzFeatures features = find_dalitz_features(space, monitor.get_outputs(), values);
  const Slicing slicing(space.geometry, features, Slicing::select_pair(features.list),
                        tolerance <= overlap_tolerance);
  MonitorPool pool(monitor, values);
  RuleBuilder builder(space.geometry, slicing, pool);
  pool.normalise_waves(builder.make_pilot_points());
  SliceIntegrator& slices = builder.slices;
  slices.keeps_fine_points = !monitor.get_parameters().empty();
  slices.total =
      std::max(1.0, static_cast<double>(std::ranges::count_if(pool.scales, std::identity())));
  // The errors of the panels mostly cancel. Where they do not, the limit on evaluations ends this.
  slices.tolerance = 0.3 * tolerance / std::sqrt(static_cast<double>(monitor.wave_count));
  while (true) {
    RulePair rules = builder.integrate_plot(monitor.has_free_parameters());
    const bool is_accurate = get_difference(rules.coarse_sums, rules.fine_sums) <= 0.7 * tolerance;
    // The pilot may have misjudged the norm of a wave with a peak that no feature describes.
    const std::vector<double> pilot_scales = pool.scales;
    if (slices.has_bisected) pool.normalise_waves(rules.coarse_points);
    const bool are_scales_valid = std::ranges::equal(
        pool.scales, pilot_scales, [](double scale, double pilot) { return scale <= 1.5 * pilot; });
    if (is_accurate && are_scales_valid) {
      return {std::move(rules.coarse_points), std::move(rules.fine_points),
              features.has_exponential_peak};
    }
    if (are_scales_valid) slices.tolerance *= 0.25;
  }
}

bool is_rule_accurate(const DalitzRule& rule, const DalitzSpace& space,
                      const OverlapMonitor& monitor, const Values& values) {
  std::optional<DalitzRule> new_rule;
  if (rule.has_exponential_peak)
    new_rule = build_dalitz_rule(space, monitor, values, overlap_tolerance);
  const WeightedPoints& reference = new_rule ? new_rule->fine_points : rule.fine_points;
  MonitorPool pool(monitor, values);
  pool.normalise_waves(new_rule ? new_rule->points : rule.points);
  return get_difference(pool.sum_monitors(rule.points), pool.sum_monitors(reference)) <=
         overlap_tolerance;
}

}  // namespace femtobarn::amplitudes
