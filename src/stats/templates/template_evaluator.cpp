// The direct evaluator of a TemplateModel on the CPU.

#include <algorithm>
#include <cmath>
#include <memory>
#include <set>

#include "core/dispatch.hpp"
#include "core/error_message.hpp"
#include "core/thread_group.hpp"
#include "stats/templates/cpu_evaluation.hpp"
#include "stats/templates/evaluation.hpp"
#include "stats/templates/multimodality.hpp"
#include "stats/templates/template_model_term.hpp"

namespace femtobarn::stats {
namespace {

/// Copies the lower triangle of a row-major matrix to the upper one, in tiles that fit the cache.
void mirror_lower_triangle(double* matrix, std::size_t size) {
  constexpr std::size_t tile_size = 32;
  for (std::size_t first_column = 0; first_column < size; first_column += tile_size) {
    const std::size_t end_column = std::min(size, first_column + tile_size);
    for (std::size_t i = 0; i < end_column; ++i) {
      for (std::size_t j = std::max(first_column, i + 1); j < end_column; ++j)
        matrix[i * size + j] = matrix[j * size + i];
    }
  }
}

class TemplateEvaluator final : public DirectEvaluator {
 public:
  TemplateEvaluator(const TemplateModelData& data, InstructionSet instruction_set)
      : data_(data),
        tables_(data.get_tables()),
        instruction_set_(instruction_set),
        constant_(sum_observation_constants(tables_, data.observations.data())),
        memory_(tables_.workspace_size + cache_line_bytes / sizeof(double)) {
    void* aligned = memory_.data();
    std::size_t space = memory_.size() * sizeof(double);
    workspace_ = static_cast<double*>(std::align(cache_line_bytes, 0, aligned, space));
    for (std::uint32_t k = 0; k < tables_.channel_count; ++k) {
      for (std::uint32_t b = 0; b < tables_.channels[k].bin_count; ++b) {
        const double count = get_count({k, b});
        if (count < max_small_count)
          (count <= max_empty_count ? empty_bins_ : small_count_bins_).push_back({k, b});
      }
    }
  }

  double evaluate(const double* arguments, const DerivativeTarget& target) override {
    const LowerTriangleOutput output{target.indices.data(), target.gradient, target.hessian,
                                     target.size};
    const double value = dispatch_instruction_set(instruction_set_, [&]<InstructionSet I>() {
      return evaluate_templates_on_cpu<I>(tables_, arguments, data_.observations.data(), workspace_,
                                          output);
    });
    if (target.hessian != nullptr) mirror_lower_triangle(target.hessian, target.size);
    return constant_ + value;
  }

  std::vector<int> list_multimodal_arguments(const double* arguments) override {
    std::vector<int> indices =
        find_multimodal_arguments(tables_, arguments, data_.observations.data(), workspace_);
    // The test ignores products of modifiers, and the sign condition of an empty bin. Both matter
    // for few events, so a model whose refits are cheap tries every shift near an empty bin.
    constexpr std::uint32_t max_exhaustive_arguments = 32;
    if (tables_.argument_count > max_exhaustive_arguments) return indices;
    std::set<int> candidates(indices.begin(), indices.end());
    for (const BinIndex bin : empty_bins_) {
      const ChannelRow& channel = tables_.channels[bin.channel];
      for (const ColumnRow& column :
           std::span(tables_.columns + channel.first_column, channel.column_count)) {
        if (std::any_of(tables_.entries + column.entry_begin, tables_.entries + column.entry_end,
                        [](const ColumnEntry& entry) { return entry.first_bin != no_row; }))
          candidates.insert(static_cast<int>(column.argument));
      }
    }
    return {candidates.begin(), candidates.end()};
  }

  std::vector<PoissonBins> list_bins(const double* arguments) override {
    const std::vector<double> expected =
        data_.model.compiled().compute_expectations({arguments, tables_.argument_count});
    std::vector<PoissonBins> bins;
    for (const ChannelRow& channel : std::span(tables_.channels, tables_.channel_count)) {
      const auto select_bins = [&](const std::vector<double>& values) {
        const auto first = values.begin() + channel.first_bin;
        return std::vector(first, first + channel.bin_count);
      };
      bins.push_back({select_bins(data_.observations), select_bins(expected)});
    }
    return bins;
  }

  // The conditions are the totals of the empty bins.
  [[nodiscard]] bool has_conditions() const override {
    return !empty_bins_.empty() || !small_count_bins_.empty();
  }

  void set_continuation(bool is_enabled) override {
    constexpr double initial_curvature = 16;
    tables_.continuation_curvature = is_enabled ? initial_curvature : 0;
  }

  bool refine_continuation(const double* arguments) override {
    constexpr double curvature_growth = 100;
    constexpr double max_curvature = 1e12;
    double& curvature = tables_.continuation_curvature;
    const std::vector<double> totals = compute_totals(small_count_bins_, arguments);
    for (std::size_t k = 0; k < totals.size(); ++k) {
      if (!(totals[k] < get_continuation_threshold(get_count(small_count_bins_[k]), curvature)))
        continue;
      curvature = curvature < max_curvature ? curvature_growth * curvature : HUGE_VAL;
      return true;
    }
    return false;
  }

  std::vector<double> evaluate_conditions(const double* arguments) override {
    return compute_totals(empty_bins_, arguments);
  }

  void add_condition_derivatives(const double* arguments, std::span<const ConditionWeight> weights,
                                 const DerivativeTarget& target) override {
    const LowerTriangleOutput output{target.indices.data(), target.gradient, target.hessian,
                                     target.size};
    for (auto weight = weights.begin(); weight != weights.end();) {
      const std::uint32_t channel = empty_bins_[weight->condition].channel;
      HostChannelEvaluation evaluation = compute_cells(channel, arguments);
      const ChannelWorkspace& work = evaluation.get_workspace();
      std::fill_n(work.residuals, tables_.channels[channel].bin_count, 0.0);
      std::fill_n(work.curvatures, tables_.channels[channel].bin_count, 0.0);
      for (; weight != weights.end() && empty_bins_[weight->condition].channel == channel;
           ++weight) {
        work.residuals[empty_bins_[weight->condition].index] = weight->first;
        work.curvatures[empty_bins_[weight->condition].index] = weight->second;
      }
      if (target.hessian != nullptr) {
        evaluation.add_derivatives<ScalarStrip, true>(output);
      } else {
        evaluation.add_derivatives<ScalarStrip, false>(output);
      }
    }
    if (target.hessian != nullptr) mirror_lower_triangle(target.hessian, target.size);
  }

  std::string describe_undefined(const double* arguments) override {
    const std::vector<PoissonBins> channels = list_bins(arguments);
    for (std::size_t k = 0; k < channels.size(); ++k) {
      const auto& [observed, expected] = channels[k];
      for (std::size_t b = 0; b < observed.size(); ++b) {
        if (std::isfinite(evaluate_poisson_term(observed[b], expected[b]).value)) continue;
        const char* const reason = expected[b] < 0 ? "is negative" : "is not finite";
        return format_message("the expected count of bin ", b, " of channel '",
                              data_.model.channels()[k].name, "' ",
                              expected[b] == 0 ? "is 0 although it has events" : reason);
      }
    }
    return {};
  }

 private:
  using HostChannelEvaluation = ChannelEvaluation<SerialThreadGroup>;

  struct BinIndex {
    std::uint32_t channel;
    std::uint32_t index;  ///< within the channel
  };

  static constexpr std::size_t cache_line_bytes = 64;

  HostChannelEvaluation compute_cells(std::uint32_t channel, const double* arguments) {
    HostChannelEvaluation evaluation(thread_, tables_, channel, arguments, workspace_);
    evaluation.compute_cells();
    return evaluation;
  }

  [[nodiscard]] double get_count(BinIndex bin) const {
    return data_.observations[tables_.channels[bin.channel].first_bin + bin.index];
  }

  /// The totals of `bins`, which ascend by channel.
  std::vector<double> compute_totals(const std::vector<BinIndex>& bins, const double* arguments) {
    std::vector<double> totals;
    for (auto bin = bins.begin(); bin != bins.end();) {
      const std::uint32_t channel = bin->channel;
      const HostChannelEvaluation evaluation = compute_cells(channel, arguments);
      for (; bin != bins.end() && bin->channel == channel; ++bin)
        totals.push_back(evaluation.sum_cells(bin->index));
    }
    return totals;
  }

  const TemplateModelData& data_;
  TemplateTables tables_;
  InstructionSet instruction_set_;
  double constant_;
  std::vector<double> memory_;
  double* workspace_;  // in `memory_`, aligned so that no SIMD load spans two cache lines
  std::vector<BinIndex> empty_bins_;
  std::vector<BinIndex> small_count_bins_;
  SerialThreadGroup thread_;
};

}  // namespace

std::unique_ptr<DirectEvaluator> TemplateModelData::make_direct_evaluator(
    InstructionSet instruction_set) const {
  return std::make_unique<TemplateEvaluator>(*this, instruction_set);
}

}  // namespace femtobarn::stats
