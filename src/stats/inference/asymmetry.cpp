#include "femtobarn/stats/asymmetry.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "core/error_message.hpp"
#include "stats/inference/channel_selection.hpp"
#include "stats/inference/projection_bins.hpp"
#include "stats/inference/projection_source.hpp"

namespace femtobarn::stats {
namespace {

double compute_asymmetry(double positive, double negative) {
  return positive + negative > 0 ? (positive - negative) / (positive + negative) : std::nan("");
}

std::vector<double> compute_asymmetries(const std::vector<double>& positive,
                                        const std::vector<double>& negative) {
  std::vector<double> asymmetries(positive.size());
  std::ranges::transform(positive, negative, asymmetries.begin(), compute_asymmetry);
  return asymmetries;
}

/// Returns the sum of the projections `terms` for each point of `source`.
std::vector<ChannelProjection> project_sample(const Result& result, const ProjectionSource& source,
                                              std::span<const ProjectionOptions> terms,
                                              std::string_view description) {
  std::vector<std::vector<ChannelProjection>> terms_by_point;
  for (ProjectionOptions options : terms) {
    if (!options.bins && options.edges.empty() &&
        !select_projected_likelihood(result, options).histogram()) {
      options.bins = choose_projection_bin_count(result.events) / 2;
      options.has_round_width = true;
    }
    std::vector<ChannelProjection> points = source.project_sum(options);
    terms_by_point.resize(std::max(terms_by_point.size(), points.size()));
    for (std::size_t k = 0; k < points.size(); ++k)
      terms_by_point[k].push_back(std::move(points[k]));
  }
  if (terms_by_point.empty()) {
    throw_error("the ", description,
                " sample of the asymmetry is outside the fit's ranges and categories; choose "
                "other tags, or other values of them");
  }
  std::vector<ChannelProjection> sums;
  sums.reserve(terms_by_point.size());
  for (const std::vector<ChannelProjection>& point : terms_by_point)
    sums.push_back(add_channels(point));
  return sums;
}

/// Appends the error bars and the pull of `bin`.
void append_bin_comparison(const ChannelProjection& positive, const ChannelProjection& negative,
                           std::size_t bin, Asymmetry& asymmetry) {
  const double value = asymmetry.values[bin];
  const double expected = asymmetry.expected[bin];
  const double total = positive.counts[bin] + negative.counts[bin];
  if (positive.variances.empty() && negative.variances.empty()) {
    const double centre = value * total / (total + 1);
    const double half_width = std::sqrt(total * (1 - value * value) + 1) / (total + 1);
    asymmetry.lower_errors.push_back(std::abs(value - (centre - half_width)));
    asymmetry.upper_errors.push_back(std::abs(centre + half_width - value));
    const auto compute_term = [&](double count, double probability) {
      return count > 0 ? count * std::log(count / (total * probability)) : 0;
    };
    const double deviance = 2 * (compute_term(positive.counts[bin], (1 + expected) / 2) +
                                 compute_term(negative.counts[bin], (1 - expected) / 2));
    asymmetry.pulls.push_back(
        total > 0 ? std::copysign(std::sqrt(std::abs(deviance)), value - expected) : value);
    return;
  }
  const auto compute_error = [&](double mean) {
    const auto get_variance = [&](const ChannelProjection& sample) {
      return (sample.variances.empty() ? sample.counts : sample.variances)[bin];
    };
    return std::sqrt(get_variance(positive) * (1 - mean) * (1 - mean) +
                     get_variance(negative) * (1 + mean) * (1 + mean)) /
           total;
  };
  asymmetry.lower_errors.push_back(compute_error(value));
  asymmetry.upper_errors.push_back(compute_error(value));
  asymmetry.pulls.push_back((value - expected) / compute_error(expected));
}

}  // namespace

AsymmetrySamples split_by_sign(const ProjectionOptions& options,
                               const std::vector<std::string>& tags) {
  constexpr std::size_t max_tags = 4;
  constexpr double smallest = std::numeric_limits<double>::min();
  if (tags.empty() || tags.size() > max_tags)
    throw_error("there are ", tags.size(), " tags; give 1 to ", max_tags);
  for (const std::string& tag : tags) {
    if (std::ranges::count(tags, tag) > 1) throw_error("the tag '", tag, "' is given twice");
  }
  AsymmetrySamples samples;
  for (unsigned negative_mask = 0; negative_mask < 1U << tags.size(); ++negative_mask) {
    ProjectionOptions term = options;
    for (std::size_t k = 0; k < tags.size(); ++k) {
      const std::vector<Interval> half_line{(negative_mask >> k & 1U) != 0
                                                ? Interval{-infinity, -smallest}
                                                : Interval{smallest, infinity}};
      const auto [entry, is_new] = term.ranges.emplace(tags[k], half_line);
      if (!is_new) entry->second = intersect_intervals(entry->second, half_line);
    }
    (std::popcount(negative_mask) % 2 == 0 ? samples.positive : samples.negative).push_back(term);
  }
  return samples;
}

Asymmetry project_asymmetry(const Result& result, const AsymmetrySamples& samples,
                            const PartitionProjector& project_partitions) {
  std::vector<ProjectionOptions> terms = samples.positive;
  terms.insert(terms.end(), samples.negative.begin(), samples.negative.end());
  const ProjectionSource source(result, terms, project_partitions ? &project_partitions : nullptr);
  const auto positive = project_sample(result, source, samples.positive, "positive");
  const auto negative = project_sample(result, source, samples.negative, "negative");
  const ChannelProjection total = add_channels(std::vector{positive[0], negative[0]});

  std::vector<std::vector<double>> positive_curves;
  std::vector<std::vector<double>> negative_curves;
  std::vector<std::vector<double>> curves;
  for (std::size_t k = 0; k < positive.size(); ++k) {
    positive_curves.push_back(sum_curves(positive[k].components));
    negative_curves.push_back(sum_curves(negative[k].components));
    curves.push_back(compute_asymmetries(positive_curves[k], negative_curves[k]));
  }
  Asymmetry asymmetry{};
  asymmetry.observable = total.observable;
  asymmetry.edges = total.edges;
  asymmetry.is_fitted = total.is_fitted;
  asymmetry.grid = make_curve_grid(total.edges);
  asymmetry.values = compute_asymmetries(positive[0].counts, negative[0].counts);
  asymmetry.expected = compute_asymmetries(positive[0].expected, negative[0].expected);
  for (std::size_t bin = 0; bin < total.counts.size(); ++bin)
    append_bin_comparison(positive[0], negative[0], bin, asymmetry);

  // The error bars reveal the counts, so a blinded yield hides the asymmetry too.
  const double scale = std::ranges::max(sum_curves(total.components));
  asymmetry.is_blinded =
      source.is_blinded(positive_curves, scale) || source.is_blinded(negative_curves, scale);
  if (asymmetry.is_blinded) {
    asymmetry.values = asymmetry.lower_errors = asymmetry.upper_errors = asymmetry.expected = {};
    return asymmetry;
  }
  if (std::ranges::any_of(terms, &ProjectionOptions::band))
    asymmetry.curve_errors = source.propagate_errors(curves);
  asymmetry.curve = std::move(curves[0]);
  return asymmetry;
}

}  // namespace femtobarn::stats
