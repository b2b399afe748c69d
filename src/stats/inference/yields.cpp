// Sums the cells of a likelihood, and propagates the parameters' covariance to each sum.

#include "femtobarn/stats/yields.hpp"

#include <algorithm>
#include <cmath>

#include "core/error_message.hpp"
#include "graph/expression/blinding.hpp"
#include "stats/inference/yield_cells.hpp"
#include "stats/likelihood/likelihood_state.hpp"

namespace femtobarn::stats {
namespace {

/// The parameters at which the yields are evaluated, in the order of Result::names.
struct YieldParameters {
  YieldParameters(const Result& result, const Likelihood& likelihood, bool prefit)
      : is_blinded(result.names.size()) {
    for (const std::string& name : result.names) {
      point.indices.emplace(name, static_cast<int>(point.values.size()));
      point.values.push_back(result.values.at(name));
    }
    for (const std::string& name : result.blinded) is_blinded[point.indices.at(name)] = true;
    if (!prefit) {
      covariance = result.covariance;
      return;
    }
    variances.resize(result.names.size());
    std::vector<bool> is_free(result.names.size());
    for (const Parameter& parameter : likelihood.free_parameters()) {
      const int index = point.indices.at(parameter.name());
      is_free[index] = true;
      point.values[index] = get_shifted_start(parameter);
    }
    for (const NuisanceParameter& parameter : likelihood.state().list_nuisance_parameters()) {
      const int index = point.indices.at(parameter.name);
      if (!is_free[index]) continue;
      point.values[index] = parameter.nominal;
      variances[index] = parameter.width * parameter.width;
    }
  }

  [[nodiscard]] double get_covariance(int i, int j) const {
    if (covariance.empty()) return i == j ? variances[i] : 0;
    return covariance[i * point.values.size() + j];
  }

  ParameterPoint point;
  std::vector<bool> is_blinded;
  std::span<const double> covariance;  ///< after the fit
  std::vector<double> variances;       ///< before the fit
};

/// A sum of cells.
class YieldSum {
 public:
  explicit YieldSum(const YieldParameters& parameters)
      : parameters_(parameters),
        gradient_(parameters.point.values.size()),
        is_listed_(gradient_.size()) {}

  void add_cell(const YieldCell& cell) {
    value_ += cell.value;
    for (const auto& [index, derivative] : cell.gradient) {
      if (!is_listed_[index]) indices_.push_back(index);
      is_listed_[index] = true;
      gradient_[index] += derivative;
    }
  }

  /// Whether a cell that was added depends on a blinded parameter.
  [[nodiscard]] bool is_blinded() const {
    return std::ranges::any_of(indices_, [&](int i) { return parameters_.is_blinded[i]; });
  }

  /// Returns the sum with its error, and starts a new one.
  Estimate take_estimate() {
    // A fixed parameter adds no error even if its slope is infinite, nor does an undetermined one
    // without a slope.
    std::vector<int> varying;
    std::ranges::copy_if(indices_, std::back_inserter(varying), [&](int i) {
      return gradient_[i] != 0 && parameters_.get_covariance(i, i) != 0;
    });
    double variance = 0;
    for (const int i : varying) {
      double product = 0;
      for (const int j : varying) product += parameters_.get_covariance(i, j) * gradient_[j];
      variance += gradient_[i] * product;
    }
    const Estimate estimate = is_blinded()
                                  ? Estimate{std::nan(""), std::nan("")}
                                  : Estimate{value_, variance < 0 ? 0 : std::sqrt(variance)};
    for (const int i : indices_) {
      gradient_[i] = 0;
      is_listed_[i] = false;
    }
    indices_.clear();
    value_ = 0;
    return estimate;
  }

 private:
  const YieldParameters& parameters_;
  double value_ = 0;
  std::vector<double> gradient_;
  std::vector<bool> is_listed_;
  std::vector<int> indices_;  // of the parameters that the cells depend on
};

ChannelYields sum_channel_cells(const ChannelCells& channel, YieldSum& sum) {
  ChannelYields result{.name = channel.name, .samples = channel.samples};
  const auto append_sum = [&](std::size_t first, std::size_t count, std::size_t step,
                              std::vector<double>& values, std::vector<double>& errors) {
    for (std::size_t k = 0; k < count; ++k) sum.add_cell(channel.cells[first + k * step]);
    const Estimate estimate = sum.take_estimate();
    values.push_back(estimate.value);
    errors.push_back(estimate.error);
  };
  const std::size_t bin_count = channel.observed.size();
  for (std::size_t s = 0; s < channel.samples.size(); ++s) {
    InterruptScope::poll();
    for (std::size_t b = 0; b < bin_count; ++b)
      append_sum(s * bin_count + b, 1, 1, result.yields, result.errors);
    append_sum(s * bin_count, bin_count, 1, result.sample_totals, result.sample_total_errors);
  }
  for (std::size_t b = 0; b < bin_count; ++b)
    append_sum(b, channel.samples.size(), bin_count, result.bin_totals, result.bin_total_errors);
  for (const YieldCell& cell : channel.cells) sum.add_cell(cell);
  result.is_blinded = sum.is_blinded();
  const Estimate total = sum.take_estimate();
  result.total = total.value;
  result.total_error = total.error;
  result.observed = result.is_blinded ? std::vector(bin_count, std::nan("")) : channel.observed;
  return result;
}

/// The channels of all summands. The summand's name replaces an empty name, and precedes one that
/// several summands have.
std::vector<ChannelCells> list_named_channels(const Likelihood& likelihood,
                                              const std::vector<std::string>& part_names,
                                              const ParameterPoint& point) {
  const bool is_sum = !likelihood.parts().empty();
  const std::vector<Likelihood> parts = is_sum ? likelihood.parts() : std::vector{likelihood};
  if (!part_names.empty() && part_names.size() != parts.size()) {
    throw_error("part_names has ", part_names.size(), " names, but the likelihood has ",
                parts.size(), " parts");
  }
  std::vector<ChannelCells> channels;
  std::vector<std::string> prefixes;
  std::map<std::string, int> name_counts;
  for (std::size_t k = 0; k < parts.size(); ++k) {
    const std::string default_name = is_sum ? std::to_string(k) : "all";
    for (ChannelCells& channel : list_channel_cells(parts[k], point)) {
      ++name_counts[channel.name];
      prefixes.push_back(part_names.empty() ? default_name : part_names[k]);
      channels.push_back(std::move(channel));
    }
  }
  for (std::size_t k = 0; k < channels.size(); ++k) {
    if (std::string& name = channels[k].name; name.empty()) {
      name = prefixes[k];
    } else if (name_counts[name] > 1 || std::ranges::count(prefixes, name) > 0) {
      if (name != prefixes[k]) name.insert(0, prefixes[k] + "/");
    }
  }
  return channels;
}

}  // namespace

YieldTable compute_yields(const Result& result, bool prefit,
                          const std::vector<std::string>& part_names) {
  if (!result.likelihood) throw_error("this result was loaded, so it has no model; fit again");
  const YieldParameters parameters(result, *result.likelihood, prefit);
  const std::vector<ChannelCells> channels =
      list_named_channels(*result.likelihood, part_names, parameters.point);

  YieldTable table;
  table.is_prefit = prefit;
  table.valid = prefit || result.valid;
  if (!table.valid) table.problem = "the fit is not valid: " + result.problem;
  YieldSum sum(parameters);
  std::map<std::string, std::vector<const YieldCell*>> cells_by_sample;
  for (const ChannelCells& channel : channels) {
    table.channels.push_back(sum_channel_cells(channel, sum));
    for (std::size_t k = 0; k < channel.cells.size(); ++k)
      cells_by_sample[channel.samples[k / channel.observed.size()]].push_back(&channel.cells[k]);
  }
  YieldSum total(parameters);
  for (const auto& [name, cells] : cells_by_sample) {
    for (const YieldCell* const cell : cells) {
      sum.add_cell(*cell);
      total.add_cell(*cell);
    }
    const Estimate estimate = sum.take_estimate();
    table.sample_totals[name] = estimate.value;
    table.sample_total_errors[name] = estimate.error;
  }
  const Estimate estimate = total.take_estimate();
  table.total = estimate.value;
  table.total_error = estimate.error;
  return table;
}

}  // namespace femtobarn::stats
