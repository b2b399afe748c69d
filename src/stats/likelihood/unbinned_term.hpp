#pragma once

// The likelihood term of a model and a table of events.

#include "stats/likelihood/event_selection.hpp"
#include "stats/likelihood/likelihood_graph.hpp"

namespace femtobarn::stats {

/// The memory of copied samples, by sample and column.
using SampleStorage = std::vector<std::vector<Array<double>>>;

/// The part of an unbinned term that does not depend on the data. Many data sets may share it.
struct UnbinnedModel {
  UnbinnedModel(const Shape& model, const LikelihoodOptions& options, bool is_weighted);

  /// Copies the events of channel k to `storage`, in the memory of gpus[k]. `first_row` is the
  /// index of the first row of `data` in error messages.
  std::vector<Sample> select_events(const InputColumns& data, std::span<const int> gpus,
                                    SampleStorage& storage, std::size_t first_row = 0) const;

  /// Throws if `counts` has no event in range, unless the model is extended.
  void validate_event_count(const EventCounts& counts) const;

  Shape shape;
  Ranges ranges;
  bool is_weighted;
  ChannelLayout layout;
  std::vector<std::string> column_names;   ///< the observables, then "" for the weights
  std::vector<EventSelection> selections;  ///< by channel
  TermFormula formula;
};

/// Returns UnbinnedModel(model, options, is_weighted). The last few are kept, so that further data
/// sets get the same expressions, and with them the same compiled graph.
std::shared_ptr<const UnbinnedModel> get_or_build_unbinned_model(const Shape& model,
                                                                 const LikelihoodOptions& options,
                                                                 bool is_weighted);

/// The events of an unbinned term, with a sample for each channel.
class UnbinnedData final : public TermData {
 public:
  /// The memory that `data` and `options.weights` view must be valid until load_samples returns.
  UnbinnedData(const Shape& shape, const Data& data, const LikelihoodOptions& options);

  [[nodiscard]] std::vector<double> estimate_row_counts() const override;
  [[nodiscard]] int get_source_gpu() const override { return input_.gpu; }
  std::vector<Sample> load_samples(std::span<const int> gpus) override;
  [[nodiscard]] std::vector<ChannelData> copy_channel_data() const override;

  [[nodiscard]] const UnbinnedModel& get_model() const { return *model_; }
  [[nodiscard]] const std::vector<Sample>& get_samples() const { return samples_; }

 private:
  std::shared_ptr<const UnbinnedModel> model_;
  Data table_;
  InputColumns input_;
  CategoryNames category_names_;
  bool is_partition_;
  SampleStorage storage_;
  std::vector<Sample> samples_;
};

/// The counts of a term of `model` before its rows are read: the rows that the caller has already
/// excluded, and which counts are blinded.
EventCounts make_initial_counts(const Shape& model, const LikelihoodOptions& options);

/// The memory that `data` and `options.weights` view must be valid until the term is loaded.
LikelihoodTerm make_unbinned_term(const Shape& model, const Data& data,
                                  const LikelihoodOptions& options);

/// The graph of `model` plus `constraints`, for fits of many data sets.
std::shared_ptr<const LikelihoodGraph> make_unbinned_graph(
    const UnbinnedModel& model, const std::vector<Constraint>& constraints = {});

}  // namespace femtobarn::stats
