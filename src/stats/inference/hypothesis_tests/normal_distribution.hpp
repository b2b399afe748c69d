#pragma once

// The standard normal distribution, with full relative precision far into its tails.

namespace femtobarn::stats {

/// Phi(x), the distribution function.
double compute_normal_cdf(double x);

/// ln Phi(x).
double compute_log_normal_cdf(double x);

/// The logarithm of Mills' ratio Phi(-x) / phi(x), where phi is the density.
double compute_log_mills_ratio(double x);

/// The x at which ln Phi(x) is `log_probability`.
double invert_log_normal_cdf(double log_probability);

/// The z >= 0 for which the two tails beyond -z and z together have the given probability. For a
/// p-value or CLs, z is nearly linear in the tested parameter.
double convert_to_two_sided_sigmas(double log_probability);

}  // namespace femtobarn::stats
