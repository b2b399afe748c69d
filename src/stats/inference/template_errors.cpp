#include "stats/inference/template_errors.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <random>

#include "core/error_message.hpp"
#include "core/linear_algebra.hpp"
#include "femtobarn/core/interrupt.hpp"

namespace femtobarn::stats {
namespace {

/// The variance of a template bin with fewer effective entries than this is added to that of the
/// yield. The addition accounts for the terms of higher order, and for the bins that are empty by
/// chance (Good-Turing).
constexpr double min_template_entries = 4.5;

/// The curvature of the likelihood and the variance of its gradient, as full matrices.
struct Information {
  Vector hessian;
  Vector gradient_variance;
};

/// The information about the `quantities`: first the yields, then the residuals of the constraints,
/// which have unit variance.
Information sum_information(const TemplateData& data, const Vector& quantities,
                            TemplateErrors::DataVariance data_variance) {
  const Rows& rows = data.get_bins().rows;
  const std::size_t template_count = data.templates.size();
  const std::size_t size = quantities.size();
  Vector hessian(size * size);
  for (std::size_t k = template_count; k < size; ++k) hessian[k * size + k] = 1;

  // For template k: the variance of its relative total, and in row k the gradient's derivative by
  // that total and its covariance with it, each without the factor of the yield.
  Vector total_variances(template_count);
  Vector derivatives(size * size);
  Vector covariances(size * size);
  Vector fractions(template_count);
  Vector variances(template_count);
  for (std::size_t bin = 0; bin < data.scales.size(); ++bin) {
    if (bin % 4096 == 0) InterruptScope::poll();
    double mean = rows[TemplateData::shift_column][bin];
    double mean_variance = 0;
    for (std::size_t k = 0; k < template_count; ++k) {
      fractions[k] = rows[TemplateData::get_fraction_column(k)][bin];
      variances[k] = rows[TemplateData::get_variance_column(k)][bin];
      mean += quantities[k] * fractions[k];
      mean_variance += math::square(quantities[k]) * variances[k];
    }
    if (!(mean > 1e-100)) continue;
    const double weight = 1 / (mean + mean_variance);
    const double count = data_variance == TemplateErrors::DataVariance::observed
                             ? rows[TemplateData::count_column][bin]
                             : mean;
    const double scale = data.scales[bin];
    for (std::size_t k = 0; k < template_count; ++k) {
      const bool is_sparse = math::square(fractions[k]) < min_template_entries * variances[k];
      total_variances[k] += (is_sparse ? 2 : 1) * variances[k] * scale * scale;
      for (std::size_t j = 0; j < template_count; ++j) {
        const double sensitivity = weight * fractions[j];
        hessian[k * size + j] += sensitivity * fractions[k] * weight * (count + mean_variance);
        derivatives[k * size + j] += sensitivity * fractions[k];
        covariances[k * size + j] += sensitivity * variances[k] * scale;
      }
    }
  }

  Information information{hessian, hessian};
  for (std::size_t k = 0; k < template_count; ++k) {
    const double* const derivative = &derivatives[k * size];
    const double* const covariance = &covariances[k * size];
    for (std::size_t i = 0; i < template_count; ++i) {
      for (std::size_t j = 0; j < template_count; ++j) {
        information.gradient_variance[i * size + j] +=
            math::square(quantities[k]) *
            (total_variances[k] * derivative[i] * derivative[j] - derivative[i] * covariance[j] -
             covariance[i] * derivative[j]);
      }
    }
  }
  return information;
}

/// The derivatives of get_template_deviance by the `mean` and by its `variance`.
std::pair<double, double> differentiate_deviance(double count, double mean, double variance) {
  if (!(variance > 0)) return {1 - count / mean, 0};
  const double entries = mean * mean / variance;
  const double excess = (count - mean) / (mean + entries);  // of the bin's best factor over 1
  const double entries_derivative = excess - std::log1p(excess);
  return {1 + excess - count / mean + 2 * entries_derivative * entries / mean,
          -entries_derivative * entries / variance};
}

/// A quick generator for the bootstrap of a Poisson count. From a mean of 10 on, the count is not
/// rounded, and has only the first three moments of the Poisson distribution.
class BootstrapCounts {
 public:
  explicit BootstrapCounts(double mean = 0)
      : mean_(mean),
        sigma_(mean < min_continuous_mean ? 0 : std::sqrt(mean - 1.0 / 18)),
        zero_probability_(mean < min_continuous_mean ? std::exp(-mean) : 0) {}

  [[nodiscard]] double get_mean() const { return mean_; }

  /// Returns the count for 32 random `bits`.
  [[nodiscard]] double draw_count(std::uint32_t bits) const {
    if (sigma_ > 0) {
      // The standardised binomial variable of 32 trials is nearly normal.
      const double deviate = (std::popcount(bits) - 16) / std::sqrt(8.0);
      return std::max(mean_ + sigma_ * deviate + (deviate * deviate - 1) / 6, 0.0);
    }
    double remainder = 0x1p-32 * bits;
    int count = 0;
    for (double term = zero_probability_; (remainder -= term) > 0;) term *= mean_ / ++count;
    return count;
  }

 private:
  static constexpr double min_continuous_mean = 10;
  double mean_;
  double sigma_;  // of the linear term; the quadratic term adds a variance of 1/18
  double zero_probability_;
};

/// The mean gradient of the NLL in the yields, which is 0 for an unbiased fit, estimated by
/// a parametric bootstrap of the data and the templates around `quantities`, with a fixed seed.
Vector estimate_mean_gradient(const TemplateData& data, const Vector& quantities) {
  constexpr double max_entries = 200;  // a template's bin with more is not resampled
  const Rows& rows = data.get_bins().rows;
  const std::size_t template_count = data.templates.size();
  const std::size_t bin_count = data.scales.size();
  const std::size_t replica_count = std::clamp<std::size_t>(20'000 / bin_count, 16, 64);
  std::mt19937 generator(1);
  Vector gradient(quantities.size());
  std::vector<BootstrapCounts> entry_distributions(template_count);
  Vector fractions(template_count);
  Vector variances(template_count);
  for (std::size_t bin = 0; bin < bin_count; ++bin) {
    if (bin % 256 == 0) InterruptScope::poll();
    const auto get_fraction = [&](std::size_t k) {
      return rows[TemplateData::get_fraction_column(k)][bin];
    };
    const auto get_variance = [&](std::size_t k) {
      return rows[TemplateData::get_variance_column(k)][bin];
    };
    const double shift = rows[TemplateData::shift_column][bin];
    double true_mean = shift;
    double true_variance = 0;
    for (std::size_t k = 0; k < template_count; ++k) {
      true_mean += quantities[k] * get_fraction(k);
      true_variance += math::square(quantities[k]) * get_variance(k);
      const double entries = math::square(get_fraction(k)) / get_variance(k);
      entry_distributions[k] = BootstrapCounts(entries > 0 && entries < max_entries ? entries : 0);
    }
    if (!(true_mean > 1e-100 && math::square(true_mean) < max_entries * true_variance)) continue;
    const BootstrapCounts count_distribution(true_mean);
    for (std::size_t replica = 0; replica < replica_count; ++replica) {
      const double count = count_distribution.draw_count(generator());
      double mean = shift;
      double variance = 0;
      bool is_covered = false;
      for (std::size_t k = 0; k < template_count; ++k) {
        const BootstrapCounts& entries = entry_distributions[k];
        const double factor =
            entries.get_mean() > 0 ? entries.draw_count(generator()) / entries.get_mean() : 1;
        fractions[k] = factor * get_fraction(k);
        variances[k] = factor * get_variance(k);
        mean += quantities[k] * fractions[k];
        variance += math::square(quantities[k]) * variances[k];
        is_covered |= fractions[k] > 0;
      }
      const auto [mean_derivative, variance_derivative] =
          is_covered && mean > 1e-100 ? differentiate_deviance(count, mean, variance)
                                      : std::pair(0.0, 0.0);
      // The linear term has the mean 0, and serves as a control variate.
      const double linear_term = (mean - count) / (true_mean + true_variance);
      for (std::size_t k = 0; k < template_count; ++k) {
        gradient[k] += mean_derivative * fractions[k] +
                       variance_derivative * 2 * quantities[k] * variances[k] -
                       linear_term * get_fraction(k);
      }
    }
  }
  for (double& element : gradient) element /= static_cast<double>(replica_count);
  return gradient;
}

/// A conservative Good-Turing estimate of the fraction of the distribution of template k that lies
/// in bins which are empty by chance. The bootstrap of estimate_mean_gradient cannot populate those
/// bins. Returns 0 for a template that is large enough for the bootstrap alone.
double estimate_unsampled_fraction(const TemplateData& data, std::size_t k) {
  constexpr double min_total_entries = 20;
  constexpr double max_singleton_fraction = 0.25;
  const Histogram& simulated = data.templates[k].histogram;
  const double total = compute_total(simulated.counts);
  double total_variance = 0;
  double singleton_fraction = 0;  // of the contents, in bins with one entry
  bool misses_data = false;
  for (std::size_t bin = 0; bin < data.counts.size(); ++bin) {
    const double count = std::max(simulated.counts[bin], 0.0);
    const double variance = get_bin_variance(simulated, bin);
    total_variance += variance;
    if (count * count < 1.01 * variance) singleton_fraction += count / total;
    misses_data |= count == 0 && data.counts[bin] > 0;
  }
  const double entries = total * total / total_variance;
  const bool is_small = entries < min_total_entries || singleton_fraction > max_singleton_fraction;
  return is_small && misses_data ? std::min(singleton_fraction + 2 / entries, 1.0) : 0;
}

std::vector<Expr> list_yields(const TemplateData& data) {
  std::vector<Expr> yields;
  yields.reserve(data.templates.size());
  for (const Template& component : data.templates) yields.push_back(component.yield);
  return yields;
}

}  // namespace

std::optional<TemplateErrors> TemplateErrors::create(LikelihoodState& state) {
  std::vector<Term> terms;
  for (const std::shared_ptr<const TermData>& term_data : state.term_data) {
    const auto* const data = dynamic_cast<const TemplateData*>(term_data.get());
    if (data == nullptr || state.free_parameters.empty()) continue;
    terms.push_back(
        {*data, CompiledFunction({.scalars = list_yields(*data)}, state.graph->parameters, {},
                                 state.device.instruction_set())});
  }
  if (terms.empty()) return {};
  return TemplateErrors(state, std::move(terms));
}

Vector TemplateErrors::evaluate_quantities(Term& term, const Vector& x) {
  const LikelihoodGraph& graph = function_.get_graph();
  Vector values = graph.initial_inputs;
  values.resize(graph.parameters.size());
  for (std::size_t i = 0; i < x.size(); ++i) values[graph.free_inputs[i]] = x[i];
  term.yields.set_values(values);
  Vector quantities(term.data.templates.size());
  for (std::size_t k = 0; k < quantities.size(); ++k) quantities[k] = term.yields.scalar(k);
  if (graph.measurement_inputs.empty()) return quantities;
  const std::span<const double> residuals =
      function_.compute_outputs(LikelihoodGraph::Outputs::residuals, x.data());
  quantities.insert(quantities.end(), residuals.begin(), residuals.end());
  return quantities;
}

Vector TemplateErrors::compute_transposed_jacobian(Term& term, const Vector& x,
                                                   const Vector& quantities,
                                                   const Vector& covariance,
                                                   const std::vector<bool>& active) {
  const Bounds& bounds = function_.get_bounds();
  Vector transposed_jacobian;
  for (std::size_t i = 0; i < x.size(); ++i) {
    Vector shifted = x;
    const double error = std::sqrt(covariance[i * x.size() + i]);
    const double width = bounds.get_width(static_cast<int>(i), x[i]);
    const double step = error > 0 ? 1e-4 * std::min(error, width) : 1e-7 * width;
    shifted[i] += x[i] + step <= bounds.upper[i] ? step : -step;
    const Vector shifted_quantities = evaluate_quantities(term, shifted);
    for (std::size_t k = 0; k < quantities.size(); ++k) {
      transposed_jacobian.push_back(
          active[i] ? (shifted_quantities[k] - quantities[k]) / (shifted[i] - x[i]) : 0);
    }
  }
  return transposed_jacobian;
}

Vector TemplateErrors::compute_variance_correction(const Vector& x, const Vector& covariance,
                                                   const std::vector<bool>& active,
                                                   DataVariance data_variance) {
  Vector correction(covariance.size());
  for (Term& term : terms_) {
    const Vector quantities = evaluate_quantities(term, x);
    auto [hessian, variance] = sum_information(term.data, quantities, data_variance);
    std::ranges::transform(variance, hessian, variance.begin(), std::minus());
    const Vector summand = compute_sandwich(
        compute_transposed_jacobian(term, x, quantities, covariance, active), x.size(), variance);
    std::ranges::transform(correction, summand, correction.begin(), std::plus());
  }
  return correction;
}

TemplateErrors::Covariances TemplateErrors::compute_covariances(const Vector& x,
                                                                const Vector& covariance,
                                                                const std::vector<bool>& active,
                                                                DataVariance data_variance) {
  if (is_sum_) {
    Vector gradient(x.size());
    Vector inverse(covariance.size());
    function_.evaluate(x.data(), gradient.data(), inverse.data());
    Vector variance = function_.compute_gradient_covariance(x.data()).value_or(inverse);
    invert_active_block(inverse, active);
    const Vector correction = compute_variance_correction(x, covariance, active, data_variance);
    for (std::size_t k = 0; k < variance.size(); ++k)
      variance[k] = active[k / x.size()] && active[k % x.size()] ? variance[k] + correction[k] : 0;
    return {inverse, compute_sandwich(inverse, x.size(), variance)};
  }
  Term& term = terms_.front();
  const Vector quantities = evaluate_quantities(term, x);
  const Vector transposed_jacobian =
      compute_transposed_jacobian(term, x, quantities, covariance, active);
  const Information information = sum_information(term.data, quantities, data_variance);
  Vector inverse = compute_sandwich(transposed_jacobian, x.size(), information.hessian);
  invert_active_block(inverse, active);
  const Vector variance =
      compute_sandwich(transposed_jacobian, x.size(), information.gradient_variance);
  return {inverse, compute_sandwich(inverse, x.size(), variance)};
}

Vector TemplateErrors::correct_covariance(const FitOutcome& outcome) {
  const std::size_t size = outcome.minimum.x.size();
  Vector covariance = outcome.errors.covariance;
  std::vector<bool> active = function_.get_bounds().mark_free_parameters();
  for (const std::vector<int>* indices : {&outcome.errors.at_bound, &outcome.errors.undetermined,
                                          &function_.get_graph().nonsmooth_parameters}) {
    for (const int i : *indices) active[i] = false;
  }
  Vector exact_inverse = outcome.minimum.hessian;
  for (const int i : invert_active_block(exact_inverse, active)) active[i] = false;
  if (is_sum_) {
    const Vector correction = compute_sandwich(
        exact_inverse, size,
        compute_variance_correction(outcome.minimum.x, covariance, active, DataVariance::observed));
    std::ranges::transform(covariance, correction, covariance.begin(), std::plus());
    return covariance;
  }
  const auto [inverse, sandwich] =
      compute_covariances(outcome.minimum.x, covariance, active, DataVariance::observed);

  // `inverse` omits second derivatives of the bins' means, so the sandwich is rescaled to the exact
  // Hessian. Infinite templates then leave the errors unchanged.
  Vector scales(size);
  for (std::size_t i = 0; i < size; ++i) {
    if (active[i]) scales[i] = std::sqrt(exact_inverse[i * size + i] / inverse[i * size + i]);
    if (!std::isfinite(scales[i])) return covariance;
  }
  for (std::size_t k = 0; k < size * size; ++k)
    covariance[k] += scales[k / size] * scales[k % size] * sandwich[k] - exact_inverse[k];
  return covariance;
}

std::string TemplateErrors::describe_bias(const FitOutcome& outcome, const Vector& covariance) {
  const Vector& x = outcome.minimum.x;
  std::vector<bool> active = function_.get_bounds().mark_free_parameters();
  for (const std::vector<int>* indices :
       {&outcome.errors.undetermined, &function_.get_graph().nonsmooth_parameters}) {
    for (const int i : *indices) active[i] = false;
  }
  const Vector inverse =
      compute_covariances(x, covariance, active, DataVariance::expected).inverse_hessian;
  for (Term& term : terms_) {
    if (std::string bias = describe_term_bias(term, x, covariance, active, inverse); !bias.empty())
      return bias;
  }
  return {};
}

std::string TemplateErrors::describe_term_bias(Term& term, const Vector& x,
                                               const Vector& covariance,
                                               const std::vector<bool>& active,
                                               const Vector& inverse) {
  constexpr double max_bias = 0.5;  // in standard deviations
  const std::size_t size = x.size();
  const Vector quantities = evaluate_quantities(term, x);
  const Vector transposed_jacobian =
      compute_transposed_jacobian(term, x, quantities, covariance, active);
  // Describes the largest bias that a mean gradient with respect to the quantities causes.
  const auto describe_largest_bias = [&](std::span<const double> quantity_gradient) -> std::string {
    const Vector newton_step = multiply_vector(
        inverse, size, multiply_vector(transposed_jacobian, size, quantity_gradient));
    std::size_t worst_index = 0;
    double worst_bias = 0;
    for (std::size_t i = 0; i < size; ++i) {
      const double bias = -newton_step[i] / std::sqrt(covariance[i * size + i]);
      if (!(std::abs(bias) > std::abs(worst_bias))) continue;
      worst_index = i;
      worst_bias = bias;
    }
    if (std::abs(worst_bias) <= max_bias) return {};
    return format_message("'", function_.get_graph().free_parameters[worst_index].name(),
                          "' by about ", std::round(10 * worst_bias) / 10, " standard deviations");
  };

  if (const std::string bias = describe_largest_bias(estimate_mean_gradient(term.data, quantities));
      !bias.empty()) {
    return "the templates have too few entries per bin, which biases " + bias +
           "; merge bins or simulate more events";
  }
  for (std::size_t k = 0; k < term.data.templates.size(); ++k) {
    const double fraction = estimate_unsampled_fraction(term.data, k);
    if (fraction == 0) continue;
    // The yield lacks that fraction. Its upper limit is used, since a test of the fitted yield
    // would pass just the fits in which it is too low.
    Vector derivatives(size);
    for (std::size_t i = 0; i < size; ++i)
      derivatives[i] = transposed_jacobian[i * quantities.size() + k];
    double yield_variance = 0;
    for (std::size_t j = 0; j < covariance.size(); ++j) {
      if (const double product = derivatives[j / size] * derivatives[j % size]; product != 0)
        yield_variance += product * covariance[j];
    }
    const double deficit = fraction * (std::abs(quantities[k]) + 2 * std::sqrt(yield_variance));
    const Vector hessian = sum_information(term.data, quantities, DataVariance::expected).hessian;
    Vector gradient(quantities.size());
    for (std::size_t j = 0; j < gradient.size(); ++j)
      gradient[j] = hessian[k * gradient.size() + j] * deficit;
    if (const std::string bias = describe_largest_bias(gradient); !bias.empty()) {
      return format_message("template ", k,
                            " has too few entries to cover its tails, which can bias ", bias,
                            "; merge bins or simulate more events");
    }
  }
  return {};
}

}  // namespace femtobarn::stats
