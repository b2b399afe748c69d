#pragma once

#include "core/error_message.hpp"
#include "stats/likelihood/term.hpp"

namespace femtobarn::stats {

/// A handle of remote events. Its local samples are empty.
class DistributedData final : public TermData {
 public:
  DistributedData(Shape shape, Partitions partitions, std::size_t sample_count)
      : shape(std::move(shape)), partitions_(std::move(partitions)), sample_count_(sample_count) {}

  [[nodiscard]] std::vector<double> estimate_row_counts() const override {
    return std::vector<double>(sample_count_);
  }
  std::vector<Sample> load_samples(std::span<const int> /*gpus*/) override {
    return std::vector<Sample>(sample_count_);
  }
  [[nodiscard]] std::vector<ChannelData> copy_channel_data() const override {
    throw_error("a distributed likelihood holds no events; copy them from each partition");
  }
  [[nodiscard]] const Partitions* get_partitions() const override { return &partitions_; }

  const Shape shape;  ///< the model

 private:
  Partitions partitions_;
  std::size_t sample_count_;
};

/// The unbinned term of `model` for events that other processes hold. The partitions evaluate its
/// sample sums, and the calling process its scalars.
LikelihoodTerm make_distributed_term(const Shape& model, Partitions partitions,
                                     const LikelihoodOptions& options);

}  // namespace femtobarn::stats
