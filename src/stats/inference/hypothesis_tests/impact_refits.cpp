#include "stats/inference/hypothesis_tests/impact_refits.hpp"

#include <cmath>

#include "core/error_message.hpp"
#include "core/threads.hpp"
#include "femtobarn/core/progress.hpp"
#include "minimize/profile.hpp"

namespace femtobarn::stats {
namespace {

using minimize::Profile;

/// What one thread needs for its refits.
struct RefitWorker {
  RefitWorker(const LikelihoodState& state, const Profile& shared_profile)
      : function(state.make_function()),
        minimizer(*function, FitOptions().max_evaluations),
        profile(minimizer, shared_profile) {}

  std::unique_ptr<LikelihoodFunction> function;
  minimize::Minimizer minimizer;
  Profile profile;
};

/// What the post-fit and pre-fit refits on one side of a parameter report besides their impacts.
struct RefitOutcome {
  std::size_t fit_count = 0;
  std::size_t failed_fit_count = 0;
  Profile::Point lowest{0, {}};
};

/// The refits of one parameter in one direction.
struct RefitTask {
  /// Replaces `impact`, unless it is NaN, by the change of the POI for a shift by `step`.
  void refit(Profile& profile, double step, double& impact) {
    if (std::isnan(impact)) return;
    const double bound = (direction < 0 ? parameters.bounds.lower : parameters.bounds.upper)[index];
    // The likelihood may vanish on the bound itself, as a Poisson constraint does at 0.
    const double max_step = (1 - 1e-9) * std::abs(bound - parameters.x[index]);
    if (step > max_step) report_limit(index);
    const double offset = direction * std::min(step, max_step);
    if (offset == 0) {
      impact = 0;
      return;
    }
    Profile::Point point =
        profile.evaluate_point({&index, 1}, {&offset, 1}, previous ? &*previous : nullptr);
    ++outcome.fit_count;
    if (!is_minimum_found(point.reason, point.edm, point.rise)) {
      ++outcome.failed_fit_count;
      impact = std::nan("");
      return;
    }
    const double fitted_poi = point.x[poi_index];
    impact = fitted_poi - parameters.x[poi_index];
    if (fitted_poi <= parameters.bounds.lower[poi_index] ||
        fitted_poi >= parameters.bounds.upper[poi_index])
      report_limit(poi_index);
    if (point.rise < outcome.lowest.rise) outcome.lowest = point;
    previous = std::move(point);
  }

  void report_limit(int limited_index) {
    const Parameter& parameter = parameters.get_parameter(limited_index);
    if (parameter.blind()) {
      throw_error("parameter '", parameter.name(), "' is blinded, and an impact that ends at its ",
                  "limit would reveal its value; use `method=linear`, or wider limits");
    }
    is_at_limit = true;
  }

  const FittedParameters& parameters;
  int poi_index;
  int index;
  double direction;
  bool& is_at_limit;
  RefitOutcome& outcome;
  std::optional<Profile::Point> previous{};
};

}  // namespace

std::optional<Vector> refit_impacts(const Result& result, const FittedParameters& parameters,
                                    const Vector& inverse_hessian, std::span<const int> indices,
                                    const ProgressCallback& progress, Impacts& impacts) {
  const LikelihoodState& state = parameters.likelihood.state();
  const int poi_index = parameters.find_poi(impacts.poi);
  const std::unique_ptr<LikelihoodFunction> function = state.make_function();
  minimize::Minimizer minimizer(*function, FitOptions().max_evaluations);
  const Profile shared_profile(minimizer, parameters.x, result.nll, inverse_hessian);

  const std::size_t task_count = 2 * indices.size();
  std::vector<RefitOutcome> outcomes(task_count);
  std::vector<std::optional<RefitWorker>> workers(thread_count());
  ProgressTask progress_task("Impacts", ProgressUnit::step, task_count);
  const auto run_task = [&](std::size_t task_index, int worker_index) {
    std::optional<RefitWorker>& worker = workers[worker_index];
    Profile& profile = (worker ? *worker : worker.emplace(state, shared_profile)).profile;
    Impact& row = impacts.rows[task_index / 2];
    const bool is_up = task_index % 2 == 0;
    RefitTask task{parameters,
                   poi_index,
                   indices[task_index / 2],
                   is_up ? 1.0 : -1.0,
                   is_up ? row.up_at_limit : row.down_at_limit,
                   outcomes[task_index]};
    task.refit(profile, row.error, is_up ? row.up : row.down);
    task.refit(profile, row.prefit_error, is_up ? row.prefit_up : row.prefit_down);
    progress_task.advance_own();
    const double fraction =
        static_cast<double>(progress_task.get_completed()) / static_cast<double>(task_count);
    if (progress && worker_index == 0) progress(fraction);
  };
  // A GPU, Dask workers or the threads of each pass over many events are parallel already.
  if (state.device.is_cuda() || function->get_partitions() != nullptr ||
      (task_count < workers.size() && function->should_subsample(16))) {
    for (std::size_t task_index = 0; task_index < task_count; ++task_index) run_task(task_index, 0);
  } else {
    parallel_for(task_count, run_task);
  }

  const Profile::Point* lowest = nullptr;
  const double min_depth = function->get_nonsmooth_parameters().empty() ? 1e-3 : 0.25;
  for (const RefitOutcome& outcome : outcomes) {
    impacts.fit_count += outcome.fit_count;
    impacts.failed_fit_count += outcome.failed_fit_count;
    if (outcome.lowest.rise < (lowest ? lowest->rise : -min_depth * function->get_error_scale()))
      lowest = &outcome.lowest;
  }
  if (impacts.failed_fit_count > 0) {
    const auto first = std::ranges::find_if(outcomes, &RefitOutcome::failed_fit_count);
    impacts.add_problem(format_message(
        impacts.failed_fit_count, " of ", impacts.fit_count, " refits found no minimum, the first ",
        "for '", impacts.rows[(first - outcomes.begin()) / 2].name, "'; their impacts are NaN"));
  }
  return lowest ? std::optional(lowest->x) : std::nullopt;
}

}  // namespace femtobarn::stats
