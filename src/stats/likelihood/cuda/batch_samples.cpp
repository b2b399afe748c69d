#include "stats/likelihood/batch_samples.hpp"

#include "core/cuda/argument_pack.hpp"
#include "core/cuda/runtime.hpp"
#include "stats/likelihood/batch_cuts.hpp"

namespace femtobarn::stats::cuda {

BatchSamples select_batch_samples(std::span<const EventSelection> selections, InputColumns data,
                                  std::span<const std::int64_t> offsets, std::int64_t max_rows,
                                  int gpu) {
  const femtobarn::cuda::DeviceScope scope(gpu);
  BatchSamples samples(offsets.size() - 1, selections.size(), data.columns.size());
  if (data.count == 0) return samples;
  std::vector<Array<double>> copies(data.columns.size() + selections.size());
  std::vector<ColumnCopy> columns;
  columns.reserve(data.columns.size());
  for (std::size_t c = 0; c < data.columns.size(); ++c) {
    Column& column = data.columns[c];
    if (data.gpu != gpu)
      column = View<const double>(convert_to_doubles(column, gpu, copies[c]), data.count, gpu);
    Array<double> target(data.count, gpu);
    columns.push_back({column.data, column.is_float, target.data()});
    samples.set_shared_column(c, std::move(target));
  }
  data.gpu = gpu;

  std::vector<Cuts> sample_cuts;
  std::vector<Cut> all_cuts;
  std::vector<Interval> all_intervals;
  sample_cuts.reserve(selections.size());
  for (std::size_t k = 0; k < selections.size(); ++k) {
    std::vector<Cut> list;
    const Cuts& cuts = sample_cuts.emplace_back(selections[k].bind_cuts(
        selections[k].add_domain_column(data, copies[data.columns.size() + k]), list));
    all_cuts.insert(all_cuts.end(), list.begin(), list.end());
    all_intervals.insert(all_intervals.end(), cuts.intervals,
                         cuts.intervals + list.back().interval_end);
  }
  femtobarn::cuda::ArgumentPack pack(gpu, sample_cuts, all_cuts, all_intervals, columns, offsets);
  const Cut* const gpu_cuts = pack.add_array(all_cuts);
  const Interval* gpu_intervals = pack.add_array(all_intervals);
  for (std::size_t first = 0; Cuts& cuts : sample_cuts) {
    cuts.list = gpu_cuts + first;
    cuts.intervals = gpu_intervals;
    first += cuts.count;
    gpu_intervals += all_cuts[first - 1].interval_end;
  }
  Array<RowRange> rows(samples.rows.size(), gpu);
  const BatchCuts batch{.cuts = pack.add_array(sample_cuts),
                        .sample_count = static_cast<int>(selections.size()),
                        .columns = pack.add_array(columns),
                        .column_count = static_cast<int>(columns.size()),
                        .offsets = pack.add_array(offsets),
                        .max_rows = max_rows,
                        .rows = rows.data()};
  pack.upload();
  apply_batch_cuts(batch, samples.set_count);
  samples.rows = to_vector(rows);
  return samples;
}

}  // namespace femtobarn::stats::cuda
