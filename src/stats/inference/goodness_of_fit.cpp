// The goodness of fit: a chi-square over bins that are merged until their sums are near normal.
//
// A fit of events, or of weights, does not minimise that chi-square, whose distribution at the
// fitted values is then not chi-square(bins - parameters). It is once the directions in which the
// parameters move the residuals are projected out (Dzhaparidze and Nikulin, Theory Probab. Appl. 19
// (1974) 851).

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/linear_algebra.hpp"
#include "femtobarn/core/interrupt.hpp"
#include "graph/expression/blinding.hpp"
#include "stats/inference/bin_comparison.hpp"
#include "stats/inference/locked_likelihood.hpp"
#include "stats/likelihood/binned_term.hpp"

namespace femtobarn::stats {
namespace {

constexpr double min_entries = 10;

/// The upper tail of the chi-square distribution, by its finite series.
double compute_chi_square_tail(double chi2, int ndf) {
  const double half = std::max(chi2, 1e-300) / 2;
  double tail = ndf % 2 == 1 ? std::erfc(std::sqrt(half)) : 0;
  double log_term = ndf % 2 == 1 ? 0.5 * std::log(half) - half - std::log(std::tgamma(1.5)) : -half;
  for (int doubled_index = ndf % 2; doubled_index + 2 <= ndf; doubled_index += 2) {
    tail += std::exp(log_term);
    log_term += std::log(half / (0.5 * doubled_index + 1));
  }
  return std::min(tail, 1.0);
}

double compute_dot_product(const Vector& a, const Vector& b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
}

/// The assignment of the channels' bins to merged bins, which are called groups here.
class BinGroups {
 public:
  /// A group needs `min_entries` times its channel's kurtosis factor, up to `max_factor`.
  BinGroups(const std::vector<BinComparison>& channels, double max_factor) {
    std::vector<BinIndex> extended_bins;
    for (std::size_t c = 0; c < channels.size(); ++c) {
      const BinComparison& channel = channels[c];
      const double threshold = min_entries * std::min(channel.kurtosis_factor, max_factor);
      groups_.emplace_back(channel.observed.size(), unassigned);
      std::vector<BinIndex> slice;
      for (std::size_t bin = 0, slice_index = 0; bin < channel.observed.size(); ++bin) {
        const BinIndex index{c, bin, channel.entry_counts[bin] / threshold};
        (channel.slice_ends.empty() ? extended_bins : slice).push_back(index);
        if (channel.slice_ends.empty() || bin + 1 < channel.slice_ends[slice_index]) continue;
        const std::size_t first_group = group_count_;
        merge_bins(slice);
        if (group_count_ > first_group) slices_.emplace_back(first_group, group_count_);
        slice.clear();
        ++slice_index;
      }
    }
    // Extended channels share one sequence, so that a sparse one joins its neighbour.
    merge_bins(extended_bins);
  }

  [[nodiscard]] std::size_t get_count() const { return group_count_; }
  /// The number of degrees of freedom before any parameter is fitted.
  [[nodiscard]] int get_ndf() const { return static_cast<int>(group_count_ - slices_.size()); }
  /// The ranges of groups that are normalised to their own data.
  [[nodiscard]] const auto& get_slices() const { return slices_; }

  /// Adds the `values` of a channel's bins to the `totals` of their groups.
  void add_bins(std::size_t channel, const Vector& values, Vector& totals) const {
    totals.resize(group_count_);
    for (std::size_t bin = 0; bin < values.size(); ++bin) {
      if (groups_[channel][bin] != unassigned) totals[groups_[channel][bin]] += values[bin];
    }
  }

 private:
  static constexpr std::size_t unassigned = -1;

  struct BinIndex {
    std::size_t channel;
    std::size_t bin;
    double fill_fraction;  ///< of a group's required entries
  };

  /// Bins that together do not fill one group are left out.
  void merge_bins(const std::vector<BinIndex>& bins) {
    constexpr double min_fill = 1 - 1e-6;
    const std::size_t first_group = group_count_;
    auto group_begin = bins.begin();
    const auto assign_until = [&](auto end) {
      for (; group_begin != end; ++group_begin)
        groups_[group_begin->channel][group_begin->bin] = group_count_ - 1;
    };
    double fill = 0;
    for (auto bin = bins.begin(); bin != bins.end(); ++bin) {
      fill += bin->fill_fraction;
      if (!(fill >= min_fill)) continue;
      ++group_count_;
      assign_until(bin + 1);
      fill = 0;
    }
    if (group_count_ > first_group) assign_until(bins.end());
  }

  std::vector<std::vector<std::size_t>> groups_;  // by channel and bin
  std::vector<std::pair<std::size_t, std::size_t>> slices_;
  std::size_t group_count_ = 0;
};

/// Merges the bins into groups. Heavy-tailed weights get larger groups, as long as some degrees of
/// freedom remain.
BinGroups group_bins(const std::vector<BinComparison>& channels, int parameter_count) {
  double max_factor = 1;
  for (const BinComparison& channel : channels)
    max_factor = std::clamp(channel.kurtosis_factor, max_factor, 32.0);
  while (true) {
    BinGroups groups(channels, max_factor);
    if (max_factor == 1 || groups.get_ndf() >= parameter_count + 4) return groups;
    max_factor = std::max(max_factor / 1.5, 1.0);
  }
}

Values replace_free_values(Values values, const LikelihoodGraph& graph, const Vector& x) {
  for (int i = 0; i < graph.get_free_count(); ++i) values[graph.free_parameters[i].name()] = x[i];
  return values;
}

/// The groups' and the constraints' residuals, in standard deviations, as a function of the free
/// parameters. The variances are those of the fitted values, since minimising over them too would
/// bias the chi-square.
class Residuals {
 public:
  Residuals(const std::vector<BinComparison>& channels, const BinGroups& groups,
            LikelihoodState& state, Values fitted)
      : channels_(channels),
        groups_(groups),
        function_(state.function),
        values_(std::move(fitted)) {
    for (const std::shared_ptr<const TermData>& data : state.term_data)
      std::ranges::move(data->list_nuisance_parameters(), std::back_inserter(nuisance_parameters_));
    for (const Parameter& parameter : function_.get_graph().parameters) {
      if (!parameter.blind()) continue;
      for (NuisanceParameter& entry : nuisance_parameters_)
        entry.nominal += entry.name == parameter.name() ? get_blinding_offset(parameter) : 0;
    }
    for (std::size_t c = 0; c < channels.size(); ++c) {
      groups.add_bins(c, channels[c].observed, observed_);
      groups.add_bins(c, channels[c].variances, variances_);
      groups.add_bins(c, channels[c].squares.empty() ? channels[c].variances : channels[c].squares,
                      squares_);
    }
    fitted_scales_ = predict_groups().variance_scales;
  }

  Vector operator()(const Vector& x) {
    InterruptScope::poll();
    values_ = replace_free_values(std::move(values_), function_.get_graph(), x);
    auto [means, scales] = predict_groups();
    for (const auto& [first, end] : groups_.get_slices()) {
      double numerator = 0;
      double denominator = 0;
      for (std::size_t g = first; g < end; ++g) {
        numerator += means[g] / variances_[g] * observed_[g];
        denominator += means[g] / variances_[g] * means[g];
      }
      for (std::size_t g = first; g < end; ++g) means[g] *= numerator / denominator;
    }
    Vector residuals;
    for (std::size_t g = 0; g < means.size(); ++g) {
      const double scale = fitted_scales_[g] > 0 ? scales[g] / fitted_scales_[g] : 1;
      residuals.push_back((observed_[g] - means[g]) / std::sqrt(scale * variances_[g]));
    }
    if (!function_.get_graph().measurement_inputs.empty()) {
      std::ranges::copy(function_.compute_outputs(LikelihoodGraph::Outputs::residuals, x.data()),
                        std::back_inserter(residuals));
    }
    for (const auto& [name, nominal, width] : nuisance_parameters_)
      residuals.push_back((values_.at(name) - nominal) / width);
    return residuals;
  }

  [[nodiscard]] int get_constraint_count() const {
    return static_cast<int>(function_.get_graph().measurement_inputs.size() +
                            nuisance_parameters_.size());
  }

  /// The mean of the chi-square given the weights, relative to that with exact variances. For any
  /// weights, a squared residual minus the sum of squared weights has the mean 0 and a variance
  /// without a kurtosis term (Zelterman's statistic). `leverages` are the fractions of the
  /// residuals' variances that the parameters absorb.
  [[nodiscard]] double compute_dispersion(Vector leverages) const {
    const Vector means = predict_groups().means;
    for (const auto& [first, end] : groups_.get_slices()) {
      double norm = 0;
      for (std::size_t g = first; g < end; ++g) norm += means[g] / variances_[g] * means[g];
      for (std::size_t g = first; g < end; ++g)
        leverages[g] += means[g] / variances_[g] * means[g] / norm;
    }
    double actual = 0;
    double expected = 0;
    for (std::size_t g = 0; g < leverages.size(); ++g) {
      const double fraction = std::max(1 - leverages[g], 0.0);
      actual += fraction * (g < squares_.size() ? squares_[g] / variances_[g] : 1);
      expected += fraction;
    }
    return actual > 0 ? actual / expected : 1;
  }

 private:
  [[nodiscard]] BinPrediction predict_groups() const {
    BinPrediction totals;
    for (std::size_t c = 0; c < channels_.size(); ++c) {
      const BinPrediction prediction = channels_[c].predict(values_);
      groups_.add_bins(c, prediction.means, totals.means);
      groups_.add_bins(c, prediction.variance_scales, totals.variance_scales);
    }
    return totals;
  }

  const std::vector<BinComparison>& channels_;
  const BinGroups& groups_;
  LikelihoodFunction& function_;
  Values values_;
  std::vector<NuisanceParameter> nuisance_parameters_;  // of the direct terms
  Vector observed_;
  Vector variances_;
  Vector squares_;
  Vector fitted_scales_;
};

/// Removes from the residuals the components that the fitted parameters can absorb.
class ResidualProjection {
 public:
  ResidualProjection(Residuals& get_residuals, const Result& result,
                     const LikelihoodFunction& function, Vector x)
      : get_residuals_(get_residuals),
        bounds_(function.get_bounds()),
        x_(std::move(x)),
        residuals_(get_residuals(x_)) {
    const LikelihoodGraph& graph = function.get_graph();
    for (int i = 0; i < graph.get_free_count(); ++i) {
      double error = result.errors.at(graph.free_parameters[i].name());
      if (!(error > 0 && std::isfinite(error))) error = 0.01 * bounds_.get_width(i, x_[i]);
      // A parameter at a limit counts as fixed: the misfit that the limit causes must remain.
      const double margin = std::min(x_[i] - bounds_.lower[i], bounds_.upper[i] - x_[i]);
      if (margin > 0.01 * std::min(error, bounds_.get_width(i, x_[i])))
        directions_.push_back({i, error});
    }
    update_derivatives();
  }

  [[nodiscard]] const Vector& get_point() const { return x_; }

  /// Takes a Gauss-Newton step, damped by the fit's errors, if that promises to lower the
  /// chi-square by `min_reduction`. Returns whether it did.
  bool take_step(double min_reduction) {
    const std::size_t n = directions_.size();
    const Vector jacobian = get_transposed_jacobian();
    Vector matrix = compute_gram_matrix(jacobian, n);
    for (std::size_t i = 0; i < n; ++i) matrix[i * n + i] += 1;
    const Vector gradient = multiply_vector(jacobian, n, residuals_);
    const std::optional<Vector> step = solve_positive_definite(matrix, gradient);
    if (!step || !(compute_dot_product(gradient, *step) > min_reduction)) return false;
    for (const double factor : {1.0, 0.5, 0.25, 0.125}) {
      Vector x = x_;
      for (std::size_t i = 0; i < n; ++i)
        x[directions_[i].parameter] -= factor * (*step)[i] * directions_[i].error;
      x = bounds_.clamp_point(std::move(x));
      Vector residuals = get_residuals_(x);
      if (!(compute_dot_product(residuals, residuals) <
            compute_dot_product(residuals_, residuals_)))
        continue;
      x_ = std::move(x);
      residuals_ = std::move(residuals);
      update_derivatives();
      return true;
    }
    return false;
  }

  /// Removes the parameters' directions from the residuals.
  [[nodiscard]] OrthogonalRemainder project_residuals() const {
    // A parameter whose error moves the residuals by less than this absorbs nothing.
    constexpr double min_norm = 0.03;
    return project_out(residuals_, get_transposed_jacobian(), min_norm);
  }

 private:
  struct Direction {
    int parameter;
    double error;
    Vector derivative{};  ///< of the residuals, per `error`
  };

  /// A row for each direction, with its derivatives.
  [[nodiscard]] Vector get_transposed_jacobian() const {
    Vector rows;
    for (const Direction& direction : directions_)
      std::ranges::copy(direction.derivative, std::back_inserter(rows));
    return rows;
  }

  void update_derivatives() {
    for (auto& [i, error, derivative] : directions_) {
      // At a limit, or where the model is undefined, the difference is one-sided.
      const auto evaluate_at = [&](double offset) {
        Vector x = x_;
        x[i] = std::clamp(x[i] + offset, bounds_.lower[i], bounds_.upper[i]);
        Vector residuals = get_residuals_(x);
        return std::isfinite(compute_dot_product(residuals, residuals))
                   ? std::pair(x[i], std::move(residuals))
                   : std::pair(x_[i], residuals_);
      };
      const double step = 0.01 * std::min(error, bounds_.get_width(i, x_[i]));
      const auto [lower, at_lower] = evaluate_at(-step);
      const auto [upper, at_upper] = evaluate_at(step);
      derivative.assign(residuals_.size(), 0);
      for (std::size_t k = 0; k < derivative.size() && upper > lower; ++k)
        derivative[k] = (at_upper[k] - at_lower[k]) * error / (upper - lower);
    }
  }

  Residuals& get_residuals_;
  Bounds bounds_;
  Vector x_;
  Vector residuals_;
  std::vector<Direction> directions_;
};

/// Whether no bins were merged, and the mean of twice the NLL is within a tenth of a standard
/// deviation of `ndf`.
bool is_nll_chi_square(const std::vector<BinComparison>& channels, const BinGroups& groups,
                       int ndf) {
  std::size_t bin_count = 0;
  double bias = 0;
  for (const BinComparison& channel : channels) {
    const double factor = channel.nll_bias.value_or(infinity) * channel.kurtosis_factor;
    bin_count += channel.entry_counts.size();
    for (const double entries : channel.entry_counts) bias += factor / entries;
  }
  return bin_count == groups.get_count() && bias < 0.1 * std::sqrt(2.0 * ndf);
}

[[noreturn]] void throw_too_few_events(const BinGroups& groups, int parameter_count) {
  throw_error("too few events or bins for a goodness of fit: merged until each expects ",
              min_entries, " effective events, the bins have ", groups.get_ndf(),
              " degree(s) of freedom, and the fit has ", parameter_count, " free parameter(s)");
}

/// Whether the weights vary erratically, and one bin's large weights make up much of both the sum
/// of the weights' magnitudes and the sum of their squares.
bool is_dominated_by_large_weights(const BinComparison& channel) {
  constexpr double min_kurtosis_factor = 2;
  constexpr double max_fraction_of_squares = 0.2;
  constexpr double max_fraction_of_magnitudes = 0.08;
  if (channel.squares.empty() || channel.kurtosis_factor < min_kurtosis_factor) return false;
  double magnitude = 0;
  for (std::size_t bin = 0; bin < channel.variances.size(); ++bin)
    magnitude += std::sqrt(channel.variances[bin] * channel.entry_counts[bin]);
  const double max_squares = std::ranges::max(channel.squares);
  return max_squares > max_fraction_of_squares * compute_total(channel.squares) &&
         std::sqrt(max_squares) > max_fraction_of_magnitudes * magnitude;
}

/// The goodness of fit with the variances that the model has at `x`. `x` is first moved by
/// steps that lower the chi-square by at least `min_reduction`.
GoodnessOfFit evaluate_goodness(const Result& result, LikelihoodState& state, int bins, Vector& x,
                                double min_reduction) {
  constexpr int max_steps = 10;
  LikelihoodFunction& function = state.function;
  const auto free_count = static_cast<int>(state.free_parameters.size());
  const Values values = replace_free_values(result.values, function.get_graph(), x);
  const std::vector<BinComparison> channels = compare_with_model(state, values, bins);
  const BinGroups groups = group_bins(channels, free_count);
  if (groups.get_ndf() < 1) throw_too_few_events(groups, free_count);
  if (std::ranges::all_of(channels, is_dominated_by_large_weights)) {
    throw_error(
        "too few events for a goodness of fit with these weights: a few large weights dominate "
        "the sum of squared weights, so the bins' variances cannot be estimated");
  }

  Residuals residuals(channels, groups, state, values);
  ResidualProjection projection(residuals, result, function, x);
  for (int step = 0; min_reduction < infinity && step < max_steps; ++step) {
    if (!projection.take_step(min_reduction)) break;
  }
  x = projection.get_point();
  auto [chi2, rank, leverages] = projection.project_residuals();
  chi2 /= residuals.compute_dispersion(std::move(leverages));
  const int constraint_count = residuals.get_constraint_count();
  const int ndf = groups.get_ndf() + constraint_count - rank;
  if (ndf < 1) throw_too_few_events(groups, free_count);
  if (is_nll_chi_square(channels, groups, ndf) &&
      (function.get_error_scale() == 1 || (constraint_count == 0 && state.term_data.size() == 1)))
    chi2 = 2 * result.nll / function.get_error_scale();
  if (std::isnan(chi2)) throw_error("the model's integral over a bin is NaN at the fitted values");
  return {chi2, ndf, compute_chi_square_tail(chi2, ndf)};
}

}  // namespace

GoodnessOfFit Result::goodness_of_fit(int bins) const {
  const LockedLikelihood locked(*this);
  if (locked.function.get_partitions() != nullptr) {
    throw_error("a distributed fit has no goodness of fit; fit a histogram of the events instead");
  }
  Vector x = locked.x;
  // A chi-square fit is biased, and so are the variances at its minimum.
  if (std::ranges::any_of(locked.state.term_data, [](const auto& data) {
        const auto* const binned = dynamic_cast<const BinnedData*>(data.get());
        return binned != nullptr && binned->statistic == Statistic::chi_square;
      })) {
    const GoodnessOfFit first = evaluate_goodness(*this, locked.state, bins, x, 0.2);
    if (x == locked.x) return first;
  }
  // A weighted fit can be much less precise than the bins are, so that the residuals are not linear
  // over its errors.
  return evaluate_goodness(*this, locked.state, bins, x, weighted ? 2 : infinity);
}

}  // namespace femtobarn::stats
