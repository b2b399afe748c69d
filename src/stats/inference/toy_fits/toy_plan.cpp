#include "stats/inference/toy_fits/toy_plan.hpp"

#include <algorithm>

#include "core/device_cost.hpp"
#include "core/threads.hpp"
#include "femtobarn/core/progress.hpp"
#include "stats/inference/batch_cost.hpp"
#include "stats/inference/toy_fits/kernel_toys.hpp"
#include "stats/inference/toy_fits/template_batch.hpp"
#include "stats/inference/toy_fits/toy_fitter.hpp"
#include "stats/likelihood/template_term.hpp"

namespace femtobarn::stats {
namespace {

std::vector<FitColumns> allocate_columns(const ToyPlan& plan) {
  std::vector<FitColumns> results(plan.fits.size());
  std::vector<Vector*> columns;
  for (FitColumns& fit : results) {
    fit.valid.resize(plan.toy_count);
    fit.at_limit.resize(plan.toy_count);
    fit.events.resize(plan.toy_count);
    fit.values.resize(plan.reported.size());
    fit.errors.resize(plan.computes_errors ? plan.reported.size() : 0);
    columns.push_back(&fit.nll);
    for (Vector& column : fit.values) columns.push_back(&column);
    for (Vector& column : fit.errors) columns.push_back(&column);
  }
  parallel_for(columns.size(), [&](std::size_t c, int) { columns[c]->resize(plan.toy_count); });
  return results;
}

double estimate_host_sampling_seconds(double event_count) {
  constexpr double event_seconds = 30e-9;
  return event_count * event_seconds /
         device_cost::estimate_speedup(device_cost::graph_arithmetic, event_count / 1000);
}

/// Runs a plan, with a ToyFitter for each thread that needs one.
class ToyPlanRunner {
 public:
  explicit ToyPlanRunner(const ToyPlan& plan)
      : plan_(plan), results_(allocate_columns(plan)), fitters_(thread_count()) {
    for (std::size_t outer = 0; outer < plan.fits.size(); ++outer) {
      for (std::size_t inner = 0; inner < plan.fits.size(); ++inner) {
        if (inner != outer && are_bounds_nested(plan.fits[inner].bounds, plan.fits[outer].bounds))
          nested_fits_.emplace_back(inner, outer);
      }
    }
  }

  ToyResults run(const Device& requested) && {
    const Device cpu = requested.is_cpu() ? requested : Device("cpu");
    Device device = cpu;
    if (is_template_batch(plan_.state)) {
      device = fit_template_batch(plan_, requested, results_);
    } else if (!requested.is_cpu() && plan_.toy_count > 0 && plan_.state.graph->has_sample_sums()) {
      device = use_gpu(requested).value_or(cpu);
    }
    std::vector<std::size_t> rows;
    for (std::size_t row = 0; row < plan_.toy_count; ++row) {
      if (!is_complete(row)) rows.push_back(row);
    }
    const auto fit_row = [&](std::size_t k, int worker) {
      const bool is_counted = are_all_fits_valid(results_, rows[k]);
      get_fitter(worker).fit_toy(plan_.generator.draw_toy(plan_.first_toy + rows[k], worker),
                                 rows[k]);
      ProgressTask::advance(ProgressUnit::data_set, is_counted ? 0 : 1);
    };
    if (rows_gpu_ == host) {
      parallel_for(rows.size(), fit_row);
    } else {
      for (std::size_t k = 0; k < rows.size(); ++k) fit_row(k, 0);
    }
    return {std::move(results_), device.name()};
  }

 private:
  ToyFitter& get_fitter(int worker) {
    std::optional<ToyFitter>& fitter = fitters_[worker];
    return fitter ? *fitter : fitter.emplace(plan_, results_, rows_gpu_);
  }

  /// Whether all fits of a toy are valid, and none lies above a fit within narrower bounds.
  [[nodiscard]] bool is_complete(std::size_t row) const {
    return are_all_fits_valid(results_, row) &&
           std::ranges::none_of(nested_fits_, [&](const auto& pair) {
             return results_[pair.first].nll[row] <
                    results_[pair.second].nll[row] - toy_nll_tolerance;
           });
  }

  /// Fits small toys in a kernel, or prepares to evaluate each large toy on the whole GPU. Returns
  /// nothing if neither applies, or if `requested` is "auto" and the CPU is faster.
  std::optional<Device> use_gpu(const Device& requested) {
    const LikelihoodGraph& graph = *plan_.state.graph;
    if (requested.is_auto() && gpus().empty()) return {};
    const double row_count = plan_.generator.estimate_row_count();
    const bool is_large =
        row_count > static_cast<double>(EvaluationCost(graph).get_max_batch_rows());
    const bool corrects_errors =
        plan_.computes_errors && plan_.state.find_data<TemplateData>() != nullptr;
    if (!is_large && (corrects_errors || !is_kernel_compatible(graph))) return {};
    const std::size_t fit_count = plan_.toy_count * plan_.fits.size();
    const auto total_rows = static_cast<std::size_t>(row_count) * fit_count;
    DeviceCostModel cost_model = estimate_batch_cost(plan_.state.graph, total_rows, fit_count);
    if (is_large || plan_.state.find_data<HistogramData>() != nullptr) {
      cost_model.add_transfer_cost(static_cast<double>(total_rows));
    } else {
      cost_model.add_seconds(
          estimate_host_sampling_seconds(row_count * static_cast<double>(plan_.toy_count)), 0);
    }
    const Device device = cost_model.select_device(requested, host);
    if (!device.is_cuda()) return {};
    if (is_large) {
      rows_gpu_ = device.gpu();
    } else {
      fit_toys_in_kernel(
          plan_, row_count, device.gpu(),
          [&](int worker) -> ToyFitter& { return get_fitter(worker); }, results_);
    }
    return device;
  }

  const ToyPlan& plan_;
  std::vector<FitColumns> results_;
  std::vector<std::optional<ToyFitter>> fitters_;
  std::vector<std::pair<std::size_t, std::size_t>> nested_fits_;  // the inner and the outer index
  int rows_gpu_ = host;  // where a ToyFitter evaluates the rows
};

}  // namespace

ToyResults run_toy_plan(ToyPlan plan, const Device& device) {
  for (std::size_t h = 1; h < plan.fits.size(); ++h) {
    plan.fits[h].starts_at_previous_minimum =
        are_bounds_nested(plan.fits[h].bounds, plan.fits[h - 1].bounds);
  }
  return ToyPlanRunner(plan).run(device);
}

}  // namespace femtobarn::stats
