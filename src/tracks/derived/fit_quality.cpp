// Pulls and the distribution of chi2, computed on the host.

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>

#include "core/loops.hpp"
#include "femtobarn/tracks/derived.hpp"
#include "tracks/model/validation.hpp"

namespace femtobarn::tracks {
namespace {

/// Returns the centre of the bin that holds the entry of `rank`, counted from 0.
double find_reduced_chi2_of_rank(const Chi2Histogram& histogram, std::int64_t rank) {
  auto bin = histogram.counts.begin();
  for (; rank >= bin->second; ++bin) rank -= bin->second;
  return std::pow(10.0, static_cast<double>(bin->first) / Chi2Histogram::bins_per_decade);
}

}  // namespace

template <class Real>
std::vector<double> compute_pulls(const Tracks<Real>& tracks, std::span<const double> truth) {
  ArrayValidator{tracks.size(), "tracks", host}.require_array<double>(truth, "truth",
                                                                      parameter_count);
  if (tracks.covariance.size() != covariance_size * tracks.size()) {
    throw_error("pulls need errors, which a pre-fit lacks; use `method='broken_line'`");
  }
  // A column in host memory needs no copy.
  const auto get_host_view = []<class T>(View<T> column, std::vector<T>& copy) -> const T* {
    if (column.on_host()) return column.data();
    copy = to_vector(column);
    return copy.data();
  };
  std::vector<Status> status_copy;
  std::vector<Real> covariance_copy;
  std::array<std::vector<Real>, parameter_count> copies;
  const Status* const statuses = get_host_view(tracks.status, status_copy);
  const Real* const covariance = get_host_view(tracks.covariance, covariance_copy);
  const std::array columns{get_host_view(tracks.d0, copies[0]), get_host_view(tracks.z0, copies[1]),
                           get_host_view(tracks.phi, copies[2]),
                           get_host_view(tracks.cot_theta, copies[3]),
                           get_host_view(tracks.q_over_pt, copies[4])};
  std::vector<double> pulls(truth.size(), std::numeric_limits<double>::quiet_NaN());
  serial_loop(tracks.size(), [&](std::size_t i) {
    if (statuses[i] != Status::ok) return;
    for (int column = 0; column < parameter_count; ++column) {
      const auto name = static_cast<Parameter>(column);
      double difference = columns[column][i] - truth[parameter_count * i + column];
      if (name == Parameter::phi && std::abs(difference) > std::numbers::pi) {
        difference = std::remainder(difference, 2 * std::numbers::pi);
      }
      pulls[parameter_count * i + column] =
          difference /
          std::sqrt(covariance[covariance_size * i + get_covariance_index(name, name)]);
    }
  });
  return pulls;
}

template <class Real>
Chi2Histogram fill_chi2_histogram(const Tracks<Real>& tracks) {
  Chi2Histogram histogram;
  if (tracks.chi2.empty()) return histogram;
  const std::vector<Real> chi2 = to_vector(tracks.chi2);
  const std::vector<std::int32_t> ndf = to_vector(tracks.ndf);
  const std::vector<Real> probability = to_vector(compute_chi2_probability(tracks));
  constexpr double max_decades = 12;
  constexpr int max_bin = static_cast<int>(max_decades) * Chi2Histogram::bins_per_decade;
  std::vector<std::int64_t> dense_counts(2 * max_bin + 1);
  serial_loop(chi2.size(), [&](std::size_t i) {
    if (ndf[i] <= 0) return;
    const double decades =
        std::clamp(std::log10(static_cast<double>(chi2[i]) / ndf[i]), -max_decades, max_decades);
    ++dense_counts.at(std::lrint(Chi2Histogram::bins_per_decade * decades) + max_bin);
    if (probability[i] < Chi2Histogram::min_probability) ++histogram.improbable_count;
  });
  for (int bin = -max_bin; bin <= max_bin; ++bin) {
    if (dense_counts[bin + max_bin] != 0) histogram.counts[bin] = dense_counts[bin + max_bin];
  }
  return histogram;
}

std::optional<Chi2Summary> summarize_chi2_histogram(const Chi2Histogram& histogram) {
  std::int64_t fit_count = 0;
  for (const auto& [bin, count] : histogram.counts) {
    if (count < 0) throw_error("bin ", bin, " of the histogram is ", count, "; give 0 or more");
    fit_count += count;
  }
  if (fit_count == 0) return std::nullopt;
  const double lower = find_reduced_chi2_of_rank(histogram, (fit_count - 1) / 2);
  const double upper = find_reduced_chi2_of_rank(histogram, fit_count / 2);
  return Chi2Summary{(lower + upper) / 2, static_cast<double>(histogram.improbable_count) /
                                              static_cast<double>(fit_count)};
}

template std::vector<double> compute_pulls(const Tracks<float>&, std::span<const double>);
template std::vector<double> compute_pulls(const Tracks<double>&, std::span<const double>);
template Chi2Histogram fill_chi2_histogram(const Tracks<float>&);
template Chi2Histogram fill_chi2_histogram(const Tracks<double>&);

}  // namespace femtobarn::tracks
