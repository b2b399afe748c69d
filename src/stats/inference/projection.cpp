// Adds the errors, the pulls and the blinding to the sum of a projection's channels.

#include "femtobarn/stats/projection.hpp"

#include <algorithm>
#include <cmath>

#include "core/error_message.hpp"
#include "stats/inference/bin_pulls.hpp"
#include "stats/inference/projection_bins.hpp"
#include "stats/inference/projection_source.hpp"

namespace femtobarn::stats {
namespace {

/// Returns the pull of each bin, or NaN if the bin is not fitted.
std::vector<double> compute_projection_pulls(const ChannelProjection& total, bool is_chi_square) {
  const auto select_fitted = [&](const std::vector<double>& values) {
    std::vector<double> selected;
    for (std::size_t bin = 0; bin < values.size(); ++bin) {
      if (total.is_fitted[bin]) selected.push_back(values[bin]);
    }
    return selected;
  };
  const std::vector<double> fitted_pulls =
      compute_bin_pulls({select_fitted(total.counts),
                         select_fitted(total.variances.empty() ? total.counts : total.variances),
                         select_fitted(total.magnitudes)},
                        select_fitted(total.expected), select_fitted(total.template_variances),
                        select_fitted(total.variance_deficits), is_chi_square);
  std::vector<double> pulls;
  pulls.reserve(total.is_fitted.size());
  for (auto pull = fitted_pulls.begin(); const bool is_fitted : total.is_fitted)
    pulls.push_back(is_fitted ? *pull++ : std::nan(""));
  return pulls;
}

/// Sets `reference_width` and `bin_scales`.
void set_bin_scales(Projection& projection) {
  std::vector<double> widths;
  std::vector<double> fitted_widths;
  for (std::size_t bin = 0; bin < projection.is_fitted.size(); ++bin) {
    widths.push_back(projection.edges[bin + 1] - projection.edges[bin]);
    if (projection.is_fitted[bin]) fitted_widths.push_back(widths.back());
  }
  std::ranges::sort(fitted_widths);
  const double reference = projection.reference_width = fitted_widths[fitted_widths.size() / 2];
  for (const double width : widths)
    projection.bin_scales.push_back(
        std::abs(width - reference) <= 1e-9 * reference ? 1 : reference / width);
}

/// Sets `lower_errors` and `upper_errors`.
void set_error_bars(const ChannelProjection& total, Projection& projection) {
  projection.lower_errors = projection.upper_errors = std::vector<double>(total.counts.size());
  for (std::size_t bin = 0; bin < total.counts.size(); ++bin) {
    if (!total.is_fitted[bin]) continue;
    if (projection.is_weighted) {
      projection.lower_errors[bin] = projection.upper_errors[bin] = std::sqrt(total.variances[bin]);
    } else {
      const Interval interval = compute_garwood_interval(total.counts[bin]);
      projection.lower_errors[bin] = total.counts[bin] - interval.lower;
      projection.upper_errors[bin] = interval.upper - total.counts[bin];
    }
  }
}

Projection build_projection(const Result& result, const ProjectionOptions& options,
                            const PartitionProjector* project_partitions) {
  const ProjectionSource source(result, {&options, 1}, project_partitions);
  const std::vector<ChannelProjection> points = source.project_sum(options);
  if (points.empty() || std::ranges::count(points[0].is_fitted, true) == 0)
    throw_error("ranges and bins select nothing within the fit's ranges; widen them");
  const ChannelProjection& total = points[0];
  const bool is_chi_square =
      project_partitions == nullptr &&
      select_projected_likelihood(result, options).statistic() == Statistic::chi_square;
  Projection projection;
  projection.observable = total.observable;
  projection.edges = total.edges;
  projection.is_fitted = total.is_fitted;
  set_bin_scales(projection);
  projection.is_weighted = !total.variances.empty();
  projection.grid = make_curve_grid(total.edges);
  projection.pulls = compute_projection_pulls(total, is_chi_square);

  double max_height = 0;
  std::vector<std::vector<double>> totals;
  std::vector<std::vector<double>> all_components;  // concatenated
  for (const ChannelProjection& point : points) {
    totals.push_back(sum_curves(point.components));
    std::vector<double>& heights = all_components.emplace_back();
    for (const ProjectionComponent& component : point.components)
      heights.insert(heights.end(), component.curve.begin(), component.curve.end());
  }
  for (const double height : all_components[0]) max_height = std::max(max_height, std::abs(height));
  projection.is_blinded = source.is_blinded(totals, max_height);
  if (projection.is_blinded) return projection;

  set_error_bars(total, projection);
  projection.counts = total.counts;
  projection.curve = totals[0];
  projection.expected = total.expected;
  if (options.band) projection.curve_errors = source.propagate_errors(totals);
  if (!source.is_blinded(all_components, max_height)) projection.components = total.components;
  return projection;
}

}  // namespace

Projection project(const Result& result, const ProjectionOptions& options) {
  return build_projection(result, options, nullptr);
}

Projection project(const Result& result, const ProjectionOptions& options,
                   const PartitionProjector& project_partitions) {
  return build_projection(result, options, &project_partitions);
}

}  // namespace femtobarn::stats
