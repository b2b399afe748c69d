#include "stats/likelihood/event_selection.hpp"

#include <algorithm>
#include <numeric>

#include "core/error_message.hpp"
#include "core/gpu.hpp"
#include "core/threads.hpp"
#include "stats/pdf/domain.hpp"

namespace femtobarn::stats {
namespace {

constexpr std::size_t chunk_rows = 1 << 15;

template <class T>
bool are_all_between(const T* column, std::size_t first, std::size_t end, double lower,
                     double upper) {
  double inside_count = 0;
#pragma omp simd reduction(+ : inside_count)
  for (std::size_t row = first; row < end; ++row)
    inside_count += (column[row] >= lower ? 1.0 : 0.0) * (column[row] <= upper ? 1.0 : 0.0);
  return inside_count == static_cast<double>(end - first);
}

/// Whether all rows lie in the last interval of every cut. This common case is several times faster
/// to test than classifying each row.
bool are_all_inside(const Cuts& cuts, std::size_t first, std::size_t end) {
  for (const Cut& cut : std::span(cuts.list, cuts.count)) {
    const auto test_column = [&](const auto* column) {
      const Interval interval = cuts.intervals[cut.interval_end - 1];
      return are_all_between(column, first, end, interval.lower, interval.upper);
    };
    if (!(cut.is_float ? test_column(static_cast<const float*>(cut.data))
                       : test_column(static_cast<const double*>(cut.data))))
      return false;
  }
  return true;
}

CutSummary summarise_rows(const Cuts& cuts, std::size_t first, std::size_t end) {
  if (are_all_inside(cuts, first, end)) return {.selected_count = end - first};
  CutSummary summary;
  for (std::size_t row = first; row < end; ++row) {
    const int status = cuts.classify_row(row);
    if (status >= 0) return {.first_invalid = row * cuts.count + status};
    summary.selected_count += status == Cuts::inside ? 1 : 0;
  }
  return summary;
}

/// The runs of consecutive labels, if `x` is the category of a Simultaneous model inside a shape.
std::vector<Interval> find_label_runs(const Observable& x) {
  // Few labels get an interval each, so that no value between them passes.
  constexpr std::size_t max_separate_labels = 8;
  const bool are_separate = x.node().variable->labels.size() <= max_separate_labels;
  std::vector<Interval> runs;
  for (const double label : x.node().variable->labels) {
    if (runs.empty() || are_separate || runs.back().upper + 1 < label)
      runs.push_back({label, label});
    runs.back().upper = label;
  }
  return runs;
}

}  // namespace

EventSelection::EventSelection(const Channel& channel, const Region& region,
                               std::vector<std::string> column_names)
    : column_names_(std::move(column_names)) {
  for (const auto& [selector, interval] : channel.selectors) {
    add_cut(selector.name(), {&interval, 1});
    add_cut(selector.name(), region[selector].intervals);
  }
  selector_count_ = static_cast<int>(cuts_.size());
  for (const Observable& x : list_all_observables(channel.shape)) {
    add_cut(x.name(), region[x].intervals);
    if (const std::vector<Interval> runs = find_label_runs(x); runs.size() > 1)
      add_cut(x.name(), runs);
  }
  if (column_names_.back().empty()) {
    constexpr double max_weight = 1e100;
    weight_cut_ = static_cast<int>(cuts_.size());
    add_cut("", std::array{Interval{-max_weight, max_weight}});
  }
  for (const Cut& cut : std::span(cuts_).subspan(selector_count_))
    copied_columns_.push_back(cut.column);
  if (const std::optional<Expr> selection = make_domain_selection(channel.shape)) {
    const std::vector<Observable> observables = selection->observables();
    std::vector<Expr> columns;
    for (const std::string& name : column_names_) {
      const auto x = std::ranges::find(observables, name, &Observable::name);
      columns.push_back(x == observables.end() ? make_bound_variable() : Expr(*x));
    }
    domain_selection_ = std::make_shared<const CompiledFunction>(
        CompiledFunction::Definition{.rows = {*selection}, .columns = std::move(columns)},
        std::vector<Parameter>(), Values(), Device("cpu").instruction_set());
    intervals_.push_back({1, 1});
    cuts_.push_back({static_cast<int>(column_names_.size()), static_cast<int>(intervals_.size())});
  }
}

InputColumns EventSelection::add_domain_column(InputColumns data, Array<double>& storage) const {
  if (!domain_selection_) return data;
  std::vector<Array<double>> copies(data.columns.size());
  Sample rows{.count = data.count, .gpu = data.gpu};
  for (const int k : domain_selection_->plan().rows.columns)
    rows.columns[k] = convert_to_doubles(data.columns[k], data.gpu, copies[k]);
  storage.reset(data.count, data.gpu);
  domain_selection_->make_evaluator({})->evaluate_rows(rows, std::array{storage.data()});
  data.columns.emplace_back(storage.view());
  return data;
}

void EventSelection::add_cut(const std::string& name, std::span<const Interval> intervals) {
  intervals_.insert(intervals_.end(), intervals.begin(), intervals.end());
  cuts_.push_back({static_cast<int>(std::ranges::find(column_names_, name) - column_names_.begin()),
                   static_cast<int>(intervals_.size())});
}

Cuts EventSelection::bind_cuts(const InputColumns& data, std::vector<Cut>& storage) const {
  storage = cuts_;
  for (Cut& cut : storage) {
    cut.data = data.columns[cut.column].data;
    cut.is_float = data.columns[cut.column].is_float;
  }
  return {storage.data(), intervals_.data(), static_cast<int>(storage.size()), selector_count_,
          weight_cut_};
}

EventSelection::SelectionMask EventSelection::apply_cuts(const InputColumns& data,
                                                         std::size_t first_row) const {
  std::vector<Cut> storage;
  const Cuts cuts = bind_cuts(data, storage);
  SelectionMask mask;
  std::vector<CutSummary> summaries(data.gpu == host ? count_chunks(data.count, chunk_rows) : 1);
  if (data.gpu == host) {
    parallel_for(summaries.size(), [&](std::size_t k, int) {
      summaries[k] =
          summarise_rows(cuts, k * chunk_rows, std::min((k + 1) * chunk_rows, data.count));
    });
  } else if constexpr (femtobarn::cuda::is_built) {
    mask.flags.reset(data.count, data.gpu);
    summaries[0] = cuda::apply_cuts(cuts, data.count, data.gpu, mask.flags.data());
  }
  for (const auto [selected_count, first_invalid] : summaries) {
    if (first_invalid != CutSummary::all_valid) {
      const std::string& name = column_names_[cuts_[first_invalid % cuts.count].column];
      const auto row = first_row + first_invalid / cuts.count;
      if (name.empty())
        throw_error("the weight at index ", row,
                    " is NaN or infinite; remove or correct that event");
      throw_error("'", name, "' is NaN at index ", row, "; remove or correct that event");
    }
    mask.chunk_offsets.push_back(mask.selected_count);
    mask.selected_count += selected_count;
  }
  return mask;
}

std::size_t EventSelection::count_events(const InputColumns& data, std::size_t first_row) const {
  Array<double> domain_column;
  return apply_cuts(add_domain_column(data, domain_column), first_row).selected_count;
}

void EventSelection::compact_column(const InputColumns& data, int column, const SelectionMask& mask,
                                    double* destination) const {
  const Column& source = data.columns[column];
  if (data.gpu == host) {
    std::vector<Cut> storage;
    const Cuts cuts = bind_cuts(data, storage);
    parallel_for(mask.chunk_offsets.size(), [&](std::size_t k, int) {
      double* next = destination + mask.chunk_offsets[k];
      for (std::size_t row = k * chunk_rows; row < std::min((k + 1) * chunk_rows, data.count);
           ++row) {
        if (cuts.classify_row(row) == Cuts::inside)
          *next++ = read_element(source.data, source.is_float, row);
      }
    });
  } else if constexpr (femtobarn::cuda::is_built) {
    cuda::compact_column(source, mask.flags.data(), destination);
  }
}

Sample EventSelection::copy_events(const InputColumns& input, int gpu,
                                   std::vector<Array<double>>& storage) const {
  Array<double> domain_column;
  const InputColumns data = add_domain_column(input, domain_column);
  const SelectionMask mask = apply_cuts(data, 0);
  Sample sample{.count = mask.selected_count, .gpu = gpu};
  storage.resize(copied_columns_.size());
  Array<double> staging_buffer;
  for (std::size_t k = 0; k < copied_columns_.size(); ++k) {
    storage[k].reset(mask.selected_count, gpu);
    sample.columns[copied_columns_[k]] = storage[k].data();
    if (mask.selected_count == data.count) {
      copy_column(data.columns[copied_columns_[k]], storage[k].data(), gpu);
    } else if (mask.selected_count > 0) {
      Array<double>& compacted = gpu == data.gpu ? storage[k] : staging_buffer;
      compacted.reset(mask.selected_count, data.gpu);
      compact_column(data, copied_columns_[k], mask, compacted.data());
      if (gpu != data.gpu) copy_column(staging_buffer, storage[k].data(), gpu);
    }
  }
  return sample;
}

}  // namespace femtobarn::stats
