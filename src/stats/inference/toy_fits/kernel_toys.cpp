#include "stats/inference/toy_fits/kernel_toys.hpp"

#include <algorithm>
#include <cmath>

#include "core/gpu.hpp"
#include "core/threads.hpp"
#include "femtobarn/core/progress.hpp"
#include "stats/inference/batch_cost.hpp"
#include "stats/inference/kernel_fit.hpp"

namespace femtobarn::stats {
namespace {

/// Consecutive toys of a plan, in the memory of a GPU.
class KernelToyChunk {
 public:
  /// `first` is the row of the chunk's first toy in the results.
  KernelToyChunk(const ToyPlan& plan, std::size_t first, std::size_t count, int gpu,
                 const std::function<ToyFitter&(int)>& get_fitter)
      : plan_(plan),
        graph_(*plan.state.graph),
        first_(first),
        gpu_(gpu),
        get_fitter_(get_fitter),
        samples_(count, count_samples(graph_), graph_.get_column_count()),
        event_counts_(count) {
    samples_.measurements.resize(count * graph_.measurement_inputs.size());
    const auto can_draw = [](const auto& sampler) { return sampler->can_draw_on_gpu(); };
    std::ranges::all_of(plan.generator.get_samplers(), can_draw) ? draw_on_gpu() : draw_on_host();
  }

  void fit_toys([[maybe_unused]] std::vector<FitColumns>& results) {
    if constexpr (femtobarn::cuda::is_built) {
      std::optional<KernelResults> previous;
      for (std::size_t h = 0; h < plan_.fits.size(); ++h) {
        const PlannedFit& fit = plan_.fits[h];
        KernelResults minima =
            cuda::fit_in_kernel(plan_.state.graph, samples_,
                                {get_fitter_(0).get_function().inputs, fit.start, fit.bounds,
                                 plan_.options.max_evaluations, plan_.computes_errors,
                                 fit.starts_at_previous_minimum && previous ? &*previous : nullptr},
                                gpu_);
        discard_infeasible_minima(minima);
        store_minima(minima, results[h]);
        previous = std::move(minima);
      }
    }
  }

 private:
  ToyData draw_toy(std::size_t set, int worker) const {
    return plan_.generator.draw_toy(plan_.first_toy + first_ + set, worker);
  }

  void set_measurements(std::size_t set, const Vector& measurements) {
    std::ranges::copy(measurements, samples_.measurements.data() + set * measurements.size());
  }

  void draw_on_gpu() {
    ToyGenerator& generator = plan_.generator;
    const std::size_t first_toy = plan_.first_toy + first_;
    std::size_t sample = 0;
    for (std::size_t term = 0; term < generator.get_samplers().size(); ++term) {
      const std::vector<Expr>& columns = generator.get_term_inputs()[term].fitted.formula.columns;
      for (SampleBatch& batch :
           generator.get_samplers()[term]->draw_on_gpu(first_toy, samples_.set_count, gpu_)) {
        for (std::size_t c = 0; c < columns.size(); ++c) {
          samples_.columns[sample * samples_.column_count + graph_.find_column(columns[c])] = {
              samples_.storage.emplace_back(std::move(batch.columns[c])).data()};
        }
        long long row = 0;
        for (std::size_t set = 0; set < samples_.set_count; ++set) {
          const auto count = static_cast<long long>(batch.row_counts[set]);
          samples_.rows[set * samples_.sample_count + sample] = {row, row + count};
          row += count;
          event_counts_[set] += count;
        }
        ++sample;
      }
    }
    for (std::size_t set = 0; set < samples_.set_count && !samples_.measurements.empty(); ++set)
      set_measurements(set, generator.draw_toy_measurements(first_toy + set));
  }

  /// Appends the rows of toy `set` to `columns`, and sets its ranges of rows within them.
  void append_toy(std::size_t set, int worker, std::vector<Vector>& columns) {
    const ToyData toy = draw_toy(set, worker);
    if (toy.term_data.empty()) return;
    EventCounts counts;
    RowRange* range = &samples_.rows[set * samples_.sample_count];
    for (const Sample& sample : get_fitter_(worker).load_samples(toy, counts)) {
      const std::size_t first = columns[0].size();
      *range++ = {static_cast<long long>(first), static_cast<long long>(first + sample.count)};
      for (std::size_t c = 0; c < columns.size(); ++c) {
        columns[c].resize(first + sample.count, std::nan(""));
        if (sample.columns[c] != nullptr)
          std::copy_n(sample.columns[c], sample.count, columns[c].data() + first);
      }
    }
    set_measurements(set, toy.measurements);
    samples_.sample_sizes[set] = counts.sample_size;
    event_counts_[set] = static_cast<std::int64_t>(counts.in_range);
  }

  // The order of the toys in memory depends on the scheduling of the workers, but no result does.
  void draw_on_host() {
    samples_.sample_sizes.resize(samples_.set_count);
    std::vector worker_columns(thread_count(), std::vector<Vector>(samples_.column_count));
    std::vector<int> workers(samples_.set_count);
    parallel_for(samples_.set_count, [&](std::size_t set, int worker) {
      append_toy(set, workers[set] = worker, worker_columns[worker]);
    });
    std::vector<long long> offsets{0};
    offsets.reserve(worker_columns.size() + 1);
    for (const std::vector<Vector>& columns : worker_columns)
      offsets.push_back(offsets.back() + std::ssize(columns[0]));
    for (std::size_t k = 0; k < samples_.rows.size(); ++k) {
      samples_.rows[k].begin += offsets[workers[k / samples_.sample_count]];
      samples_.rows[k].end += offsets[workers[k / samples_.sample_count]];
    }
    Array<double> values(offsets.back());
    for (std::size_t c = 0; c < samples_.column_count; ++c) {
      parallel_for(worker_columns.size(), [&](std::size_t k, int) {
        std::ranges::copy(worker_columns[k][c], values.data() + offsets[k]);
      });
      samples_.set_shared_column(c, Array<double>(values, gpu_));
    }
  }

  void discard_infeasible_minima(KernelResults& minima) const {
    std::vector<ToyData> loaded_toys(thread_count());
    minima.discard_infeasible_minima(
        graph_, [&](int worker, std::optional<std::size_t> set) -> LikelihoodFunction& {
          if (set) get_fitter_(worker).load_toy(loaded_toys[worker] = draw_toy(*set, worker));
          return get_fitter_(worker).get_function();
        });
  }

  void store_minima(const KernelResults& minima, FitColumns& fit) const {
    for (std::size_t set = 0; set < samples_.set_count; ++set) {
      if (!minima.is_regular(set)) continue;
      const std::size_t row = first_ + set;
      fit.nll[row] = minima.get_nll(set);
      fit.valid[row] = 1;
      fit.events[row] = event_counts_[set];
      for (std::size_t k = 0; k < plan_.reported.size(); ++k) {
        fit.values[k][row] = minima.get_values(set)[plan_.reported[k]];
        if (plan_.computes_errors) fit.errors[k][row] = minima.get_errors(set)[plan_.reported[k]];
      }
    }
  }

  const ToyPlan& plan_;
  const LikelihoodGraph& graph_;
  std::size_t first_;
  int gpu_;
  const std::function<ToyFitter&(int)>& get_fitter_;
  BatchSamples samples_;
  std::vector<std::int64_t> event_counts_;
};

}  // namespace

void fit_toys_in_kernel(const ToyPlan& plan, double row_count, int gpu,
                        const std::function<ToyFitter&(int worker)>& get_fitter,
                        std::vector<FitColumns>& results) {
  constexpr double max_chunk_values = 1 << 25;
  const double toy_values = (row_count + 256) * plan.state.graph->get_column_count();
  const auto chunk_size = static_cast<std::size_t>(max_chunk_values / toy_values) + 1;
  for (std::size_t first = 0; first < plan.toy_count; first += chunk_size) {
    const std::size_t count = std::min(chunk_size, plan.toy_count - first);
    KernelToyChunk(plan, first, count, gpu, get_fitter).fit_toys(results);
    std::size_t finished_count = 0;
    for (std::size_t row = first; row < first + count; ++row)
      finished_count += are_all_fits_valid(results, row) ? 1 : 0;
    ProgressTask::advance(ProgressUnit::data_set, finished_count);
  }
}

}  // namespace femtobarn::stats
