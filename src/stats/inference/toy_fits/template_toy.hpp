#pragma once

// One toy of a HistFactory model, from its random numbers to its minima, for one CPU thread or for
// a block of a GPU.

#include <algorithm>

#include "femtobarn/core/device.hpp"
#include "minimize/cooperative_errors.hpp"
#include "minimize/cooperative_mirror_search.hpp"
#include "stats/sampling/variates.hpp"
#include "stats/templates/cpu_evaluation.hpp"
#include "stats/templates/multimodality.hpp"

namespace femtobarn::stats {

/// The inputs and outputs of a range of toys. All pointers refer to the memory of the device that
/// fits them. The minimiser's *variables* are the free parameters, padded to whole panels.
struct TemplateToyJob {
  /// The outputs of each hypothesis, by index. The reported values follow, and then their errors.
  enum Output : std::uint8_t { nll_output, at_limit_output, events_output, first_value_output };

  [[nodiscard]] FEMTOBARN_HOST_DEVICE int count_outputs() const {
    return first_value_output + reported_count * (computes_errors ? 2 : 1);
  }
  [[nodiscard]] FEMTOBARN_HOST_DEVICE int count_observations() const {
    return static_cast<int>(tables.bin_count + tables.constraint_count);
  }
  /// The number of doubles that one toy needs beside its matrix.
  [[nodiscard]] FEMTOBARN_HOST_DEVICE std::size_t count_workspace() const {
    return tables.workspace_size + tables.argument_count + count_observations() +
           static_cast<std::size_t>(variable_count) * minimize::CooperativeWorkspace::vector_count;
  }
  /// The number of doubles of a toy's matrix, whose memory also serves a MultimodalityTest.
  [[nodiscard]] std::size_t count_matrix(std::size_t stride) const {
    return std::max(stride * variable_count,
                    std::size_t{tables.argument_count} * multimodality_probe_count);
  }

  TemplateTables tables;
  const DatumDistribution* distributions;   ///< by observation
  const double* arguments;                  ///< by argument: its value, if it is not a variable
  const int* variable_indices;              ///< by argument: its variable, or -1
  const int* argument_indices;              ///< by variable, without the padding: its argument
  const minimize::ParameterTraits* traits;  ///< by variable
  /// For each hypothesis, the lower bounds, the upper bounds and the start of the variables.
  const double* hypotheses;
  const std::uint8_t* warm_starts;  ///< by hypothesis; see PlannedFit::starts_at_previous_minimum
  const int* reported;              ///< the variables whose results are stored
  /// The columns over toys, by hypothesis and Output. The NLL is NaN where the fit must be
  /// repeated.
  double* const* outputs;
  int variable_count;
  int hypothesis_count;
  int reported_count;
  bool has_kinks;
  bool computes_errors;
  bool searches_mirror_minima;
  minimize::NewtonSettings settings;
  std::uint64_t seed;
  std::uint64_t first_toy;  ///< the index of the toy in the outputs' first row
  std::uint32_t term;       ///< the model's index among the likelihood's terms
};

/// The NLL of a toy as a function of the variables; see minimize::CooperativeNewton.
/// Threads::evaluate is the device's instance of evaluate_templates.
template <class Threads>
struct TemplateToyFunction {
  FEMTOBARN_HOST_DEVICE_NOINLINE double operator()(const double* x, double* gradient,
                                                   double* hessian) const {
    const Threads threads;
    const int size = job.variable_count;
    const int stride = Threads::get_stride(size);
    set_arguments(x);
    threads.for_each(size, [&](int i) { gradient[i] = 0; });
    if (hessian != nullptr) {
      for_each_lower_column([&](int panel, int column) {
        FEMTOBARN_UNROLL
        for (int r = 0; r < minimize::panel_size; ++r) hessian[(panel + r) * stride + column] = 0;
      });
    }
    threads.sync();
    const double value = Threads::evaluate(job.tables, arguments, observations, workspace,
                                           {job.variable_indices, gradient, hessian, stride});
    if (hessian == nullptr) return value;
    for_each_lower_column([&](int panel, int column) {
      FEMTOBARN_UNROLL
      for (int row = panel; row < panel + minimize::panel_size; ++row) {
        if (row > column) hessian[column * stride + row] = hessian[row * stride + column];
      }
    });
    threads.sync();
    return value;
  }

  /// Writes the model's arguments at the variables `x`, without a barrier.
  FEMTOBARN_HOST_DEVICE void set_arguments(const double* x) const {
    Threads::for_each(job.tables.argument_count, [&](int k) {
      const int index = job.variable_indices[k];
      arguments[k] = index < 0 ? job.arguments[k] : x[index];
    });
  }

  /// Calls `body(panel, column)` for each column of each panel of rows, up to the diagonal block.
  template <class Body>
  FEMTOBARN_HOST_DEVICE void for_each_lower_column(const Body& body) const {
    for (int panel = 0; panel < job.variable_count; panel += minimize::panel_size)
      Threads::for_each(panel + minimize::panel_size, [&](int column) { body(panel, column); });
  }

  const TemplateToyJob& job;
  double* arguments;
  double* observations;
  double* workspace;
};

/// Minimises from `newton.state.x`, and then from the mirror images that may be lower. Sets
/// `state.minimum`, and `state.variances` if the job computes errors.
template <class Threads, class Newton>
FEMTOBARN_HOST_DEVICE minimize::ErrorEstimate find_lowest_minimum(
    Newton& newton, const TemplateToyFunction<Threads>& function) {
  const TemplateToyJob& job = function.job;
  const minimize::CooperativeWorkspace& state = newton.state;
  const MultimodalityTest test(newton.threads, job.tables, function.arguments, state.matrix);
  minimize::CooperativeMirrorSearch search(newton, job.settings);
  for (;;) {
    minimize::ErrorEstimate estimate;
    if (job.computes_errors) {
      estimate = minimize::CooperativeErrors(newton, job.settings).run();
    } else {
      const minimize::NewtonResult result = newton.minimize(job.settings);
      estimate = {result.value, result.reason == minimize::TerminationReason::converged};
      newton.for_each([&](int i) { state.minimum[i] = state.x[i]; });
    }
    newton.threads.sync();
    if (!estimate.is_regular || !job.searches_mirror_minima) return estimate;
    function.set_arguments(state.minimum);
    newton.threads.sync();
    test.run(function.observations, function.workspace);
    const minimize::MirrorOutcome outcome = search.find_lower_minimum(
        estimate.value, [&](int i) { return test.is_multimodal(job.argument_indices[i]); });
    estimate.is_regular = outcome == minimize::MirrorOutcome::none;
    if (outcome != minimize::MirrorOutcome::lower) return estimate;
  }
}

/// Draws and fits the toy of row `row` of the outputs. `workspace` has job.count_workspace()
/// elements, and `matrix` has job.count_matrix(Threads::get_stride(job.variable_count)).
template <minimize::AlgebraGroup Threads>
FEMTOBARN_HOST_DEVICE void fit_template_toy(const TemplateToyJob& job, std::size_t row,
                                            double* workspace, double* matrix) {
  const Threads threads;
  const int size = job.variable_count;
  const minimize::CooperativeWorkspace state(workspace, matrix, size, Threads::get_stride(size));
  double* const evaluation_workspace =
      workspace + size * minimize::CooperativeWorkspace::vector_count;
  double* const arguments = evaluation_workspace + job.tables.workspace_size;
  double* const observations = arguments + job.tables.argument_count;

  double constant = 0;
  double event_count = 0;
  threads.for_each(job.count_observations(), [&](int i) {
    observations[i] =
        job.distributions[i].invert(draw_deviate(job.seed, job.first_toy + row, job.term, i));
    constant += compute_observation_constant(job.tables, i, observations[i]);
    if (i < static_cast<int>(job.tables.bin_count)) event_count += observations[i];
  });
  constant = threads.sum(constant);
  event_count = threads.sum(event_count);

  const TemplateToyFunction<Threads> function{job, arguments, observations, evaluation_workspace};
  minimize::CooperativeNewton newton(threads, function, state, job.traits, job.has_kinks);
  minimize::ErrorEstimate estimate;
  for (int hypothesis = 0; hypothesis < job.hypothesis_count; ++hypothesis) {
    const double* const inputs = job.hypotheses + 3 * size * hypothesis;
    for (bool is_warm = estimate.is_regular && job.warm_starts[hypothesis] != 0;; is_warm = false) {
      threads.for_each(size, [&](int i) {
        state.lower[i] = inputs[i];
        state.upper[i] = inputs[size + i];
        state.x[i] = is_warm ? math::min(math::max(state.minimum[i], inputs[i]), inputs[size + i])
                             : inputs[2 * size + i];
      });
      threads.sync();
      estimate = find_lowest_minimum(newton, function);
      if (estimate.is_regular || !is_warm) break;
    }
    double* const* const outputs = job.outputs + hypothesis * job.count_outputs();
    threads.for_each(job.reported_count, [&](int k) {
      double* const* const column = outputs + TemplateToyJob::first_value_output + k;
      const int i = job.reported[k];
      column[0][row] = state.minimum[i];
      if (job.computes_errors) column[job.reported_count][row] = math::sqrt(state.variances[i]);
    });
    if (threads.is_leader()) {
      outputs[TemplateToyJob::nll_output][row] =
          estimate.is_regular ? estimate.value + constant : std::nan("");
      outputs[TemplateToyJob::at_limit_output][row] = estimate.is_at_bound ? 1 : 0;
      outputs[TemplateToyJob::events_output][row] = event_count;
    }
    threads.sync();
  }
}

/// Fits the first `toy_count` rows of `job` on the CPU's threads.
template <InstructionSet>
void fit_template_toys_on_cpu(const TemplateToyJob& job, std::size_t toy_count);

namespace cuda {

/// Fits the first `toy_count` rows of `job` on `gpu`, and waits for them.
void fit_template_toys(const TemplateToyJob& job, std::size_t toy_count, int gpu);

}  // namespace cuda
}  // namespace femtobarn::stats
