// The pseudo-data of a binned term, and of a sum of templates.

#include <algorithm>
#include <cmath>
#include <random>

#include "core/error_message.hpp"
#include "graph/backend/compiled_function.hpp"
#include "graph/expression/blinding.hpp"
#include "stats/likelihood/bin_variance.hpp"
#include "stats/likelihood/binned_term.hpp"
#include "stats/likelihood/template_term.hpp"
#include "stats/sampling/term_sampler.hpp"

namespace femtobarn::stats {
namespace {

/// The distribution of the content of one bin of a histogram.
struct BinDistribution {
  std::size_t bin;  ///< the index in the histogram
  double mean;
  PoissonScaling scaling{};
  double variance = 0;  ///< if positive, the content is Gaussian with this known variance
};

/// Bins whose counts are multinomial, because the model does not predict their total.
struct FixedTotal {
  std::vector<BinDistribution> bins;
  double total = 0;
};

/// The contents of a histogram as a term predicts them.
class HistogramPrediction {
 public:
  HistogramPrediction(const LikelihoodTerm& term, const Values& truth)
      : data_(dynamic_cast<const HistogramData&>(*term.data)),
        is_weighted_(std::ranges::any_of(data_.histogram.value().variances, std::identity())) {
    const std::vector<Parameter>& parameters = term.formula.parameters;
    CompiledFunction::Definition definition{.columns = data_.columns};
    for (std::size_t k = 0; k < data_.channels.size(); ++k) {
      const HistogramData::ChannelBins& channel = data_.channels[k];
      if (channel.rows[0].empty()) continue;
      definition.rows = {channel.expected};
      const std::vector<Column> columns(channel.rows.begin(), channel.rows.end());
      Vector means =
          to_vector(CompiledFunction(definition, parameters, select_values(truth, parameters),
                                     Device().instruction_set())(columns, host)[0]);
      validate_means(means, std::ranges::any_of(parameters, &Parameter::blind));
      if (const auto* const templates = dynamic_cast<const TemplateData*>(&data_)) {
        add_template_bins(*templates, means);
      } else {
        add_model_bins(dynamic_cast<const BinnedData&>(data_), k, means);
      }
    }
  }

  [[nodiscard]] Histogram make_expectation() const {
    Histogram histogram = make_empty_histogram();
    const auto fill = [&](const BinDistribution& bin) { set_content(histogram, bin, bin.mean); };
    std::ranges::for_each(bins_, fill);
    for (const FixedTotal& slice : slices_) std::ranges::for_each(slice.bins, fill);
    return histogram;
  }

  [[nodiscard]] Histogram draw_contents(const SamplerInputs& inputs, std::uint64_t toy) const {
    Histogram histogram = make_empty_histogram();
    for (const BinDistribution& bin : bins_) {
      const auto [scale, shift] = bin.scaling;
      const double deviate = draw_deviate(inputs.seed, toy, inputs.term, bin.bin);
      set_content(histogram, bin,
                  bin.variance > 0
                      ? bin.mean + std::sqrt(bin.variance) * deviate
                      : scale * invert_poisson((bin.mean + shift) / scale, deviate) - shift);
    }
    for (const FixedTotal& slice : slices_) {
      auto remaining_count = std::llround(slice.total);
      double remaining_mean = 0;
      for (const BinDistribution& bin : slice.bins) remaining_mean += bin.mean;
      for (const BinDistribution& bin : slice.bins) {
        const bool is_last = &bin == &slice.bins.back() || !(bin.mean < remaining_mean);
        Random random(Random(inputs.seed, ~std::uint64_t{inputs.term}, bin.bin).bits(), toy);
        const auto count = is_last ? remaining_count
                                   : std::binomial_distribution<long long>(
                                         remaining_count, bin.mean / remaining_mean)(random);
        histogram.counts[bin.bin] = static_cast<double>(count);
        remaining_count -= count;
        remaining_mean -= bin.mean;
      }
    }
    return histogram;
  }

 private:
  /// Sets means that are negative by rounding to 0, and throws for any other negative mean.
  static void validate_means(Vector& means, bool is_blinded) {
    const double rounding_error = 1e-12 * std::ranges::max(means);
    for (double& mean : means) {
      if (!(mean >= -rounding_error && std::isfinite(mean))) {
        throw_error("the expected content of a bin is ",
                    is_blinded ? "blinded and out of range" : format_message(mean),
                    "; give values for which each is finite and >= 0");
      }
      mean = std::max(mean, 0.0);
    }
  }

  void add_template_bins(const TemplateData& data, const Vector& scaled_means) {
    const Vector& shifts = data.get_bins().rows[TemplateData::shift_column];
    for (std::size_t bin = 0; bin < scaled_means.size(); ++bin) {
      const double scale = data.scales[bin];
      bins_.push_back({bin, scaled_means[bin] * scale, {scale, shifts[bin] * scale}});
    }
  }

  void add_model_bins(const BinnedData& data, std::size_t k, const Vector& means) {
    const HistogramData::ChannelBins& channel = data.channels[k];
    const Vector& counts = channel.rows[BinnedData::count_column];
    const Vector& variances = channel.rows[BinnedData::variance_column];
    const std::vector<BinVariance> variance_models =
        is_weighted_ ? estimate_bin_variances({counts, variances, {}, channel.row_length},
                                              get_mean_weight(data.histogram.value()))
                           .bins
                     : std::vector<BinVariance>();
    std::map<std::size_t, FixedTotal> slices;
    for (std::size_t row = 0; row < means.size(); ++row) {
      BinDistribution bin{data.bin_indices[k][row], means[row]};
      if (is_weighted_) bin.scaling = make_poisson_scaling(variance_models[row], means[row]);
      if (data.has_given_variance(k, row)) bin.variance = variances[row];
      if (is_weighted_ || channel.is_extended) {
        bins_.push_back(bin);
        continue;
      }
      FixedTotal& slice = slices[channel.slices[row]];
      if (bin.mean > 0) slice.bins.push_back(bin);
      slice.total += counts[row];
    }
    for (auto& [index, slice] : slices) slices_.push_back(std::move(slice));
  }

  [[nodiscard]] Histogram make_empty_histogram() const {
    const std::size_t size = data_.histogram.value().counts.size();
    return {data_.histogram.value().axes, Vector(size), Vector(is_weighted_ ? size : 0)};
  }

  void set_content(Histogram& histogram, const BinDistribution& bin, double content) const {
    histogram.counts[bin.bin] = content;
    if (!is_weighted_) return;
    // Only an empty bin may have no variance, so a content of -shift counts as one entry.
    const auto [scale, shift] = bin.scaling;
    const double variance = scale * (content + shift);
    histogram.variances[bin.bin] = bin.variance > 0 ? bin.variance
                                   : variance > 0   ? variance
                                                    : content * content;
  }

  const HistogramData& data_;
  bool is_weighted_;
  std::vector<BinDistribution> bins_;  // those that fluctuate independently
  std::vector<FixedTotal> slices_;
};

/// Whether the term of `data` fits each bin of its histogram.
std::vector<bool> mark_fitted_bins(const HistogramData& data) {
  const auto* const binned = dynamic_cast<const BinnedData*>(&data);
  std::vector<bool> is_fitted(data.histogram.value().counts.size(), binned == nullptr);
  for (std::size_t k = 0; binned != nullptr && k < binned->bin_indices.size(); ++k) {
    for (const std::size_t bin : binned->bin_indices[k]) is_fitted[bin] = true;
  }
  return is_fitted;
}

class HistogramTermSampler final : public TermSampler {
 public:
  explicit HistogramTermSampler(const SamplerInputs& inputs)
      : inputs_(inputs),
        fitted_(dynamic_cast<const HistogramData&>(*inputs.fitted.data)),
        prediction_(inputs.generator, inputs.truth) {
    const auto& generator = dynamic_cast<const HistogramData&>(*inputs.generator.data);
    const Histogram& histogram = fitted_.histogram.value();
    if (!std::ranges::equal(histogram.axes, generator.histogram.value().axes, {},
                            &Histogram::Axis::edges, &Histogram::Axis::edges) ||
        histogram.variances.empty() != generator.histogram.value().variances.empty() ||
        !std::ranges::equal(mark_fitted_bins(fitted_), mark_fitted_bins(generator),
                            std::less_equal())) {
      throw_error(
          "the generator does not predict the bins of the fitted likelihood; build both from the "
          "same histogram, with ranges that cover the fitted ones");
    }
  }

  LikelihoodTerm make_asimov() override {
    const Histogram contents = prediction_.make_expectation();
    const auto* const data = dynamic_cast<const TemplateData*>(&fitted_);
    return {inputs_.fitted.formula,
            data != nullptr ? make_template_term(data->templates, contents, {}).data
                            : dynamic_cast<const BinnedData&>(fitted_).replace_contents(contents)};
  }

  std::shared_ptr<TermData> draw_toy(std::uint64_t toy, int /*worker*/) override {
    Histogram contents = prediction_.draw_contents(inputs_, toy);
    try {
      if (const auto* const data = dynamic_cast<const TemplateData*>(&fitted_))
        return make_template_term(draw_templates(data->templates, toy), contents, {}).data;
      return dynamic_cast<const BinnedData&>(fitted_).replace_contents(std::move(contents));
    } catch (const ArgumentError&) {
      return nullptr;  // a fit would refuse this toy, for instance for an empty template
    }
  }

 private:
  /// The simulated histograms are auxiliary data of a template fit, so each toy has its own.
  [[nodiscard]] std::vector<Template> draw_templates(std::vector<Template> templates,
                                                     std::uint64_t toy) const {
    std::size_t index = fitted_.histogram.value().counts.size();
    for (Template& component : templates) {
      Histogram& simulated = component.histogram;
      for (std::size_t bin = 0; bin < simulated.counts.size(); ++bin, ++index) {
        double& content = simulated.counts[bin];
        if (!(content > 0)) continue;
        const double weight = get_bin_variance(simulated, bin) / content;
        content = weight * invert_poisson(content / weight,
                                          draw_deviate(inputs_.seed, toy, inputs_.term, index));
        if (!simulated.variances.empty()) simulated.variances[bin] = weight * content;
      }
    }
    return templates;
  }

  SamplerInputs inputs_;
  const HistogramData& fitted_;
  HistogramPrediction prediction_;
};

}  // namespace

std::unique_ptr<TermSampler> make_histogram_sampler(const SamplerInputs& inputs) {
  return std::make_unique<HistogramTermSampler>(inputs);
}

}  // namespace femtobarn::stats
