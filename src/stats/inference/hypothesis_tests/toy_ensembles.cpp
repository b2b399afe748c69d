#include "stats/inference/hypothesis_tests/toy_ensembles.hpp"

#include <cmath>

#include "core/error_message.hpp"
#include "femtobarn/core/seed.hpp"
#include "femtobarn/stats/toys.hpp"

namespace femtobarn::stats {

ToyDistribution::ToyDistribution(std::vector<double> statistics, double spread)
    : statistics_(std::move(statistics)), spread_(spread) {
  std::ranges::copy_if(statistics_, std::back_inserter(sorted_),
                       [](double statistic) { return !std::isnan(statistic); });
  std::ranges::sort(sorted_);
}

TailFraction ToyDistribution::compute_tail(double statistic) const {
  constexpr double tie_tolerance = 1e-5;  // above the precision of two fits
  if (sorted_.empty()) return {std::nan(""), std::nan(""), true};
  const auto valid_count = static_cast<double>(sorted_.size());
  const auto count = static_cast<double>(
      sorted_.end() - std::ranges::lower_bound(sorted_, statistic - tie_tolerance));
  const double count_error = std::sqrt(std::max(count * (1 - count / valid_count), 1.0));
  // The failed toys might all lie in the tail, or all outside it.
  const double failed_count = static_cast<double>(statistics_.size()) - valid_count;
  return {count / valid_count, count_error / valid_count,
          failed_count * (1 - count / valid_count) > count_error ||
              failed_count * count / valid_count > std::sqrt(std::max(count, 1.0))};
}

ToyEnsembles::ToyEnsembles(PoiProfile& profile, const TestOptions& options, int expected_count)
    : profile_(profile),
      options_(options),
      toy_count_(options.n_toys.value_or(default_interval_toys)),
      seed_(resolve_seed(options.seed)),
      expected_count_(expected_count) {
  if (toy_count_ < 1 || toy_count_ > max_toys)
    throw_error("n_toys is ", toy_count_, "; give from 1 to ", max_toys);
}

ToyFits ToyEnsembles::run_request(ToyRequest request) {
  constexpr std::size_t min_part_size = 2000;  // smaller parts would leave a GPU or workers idle
  const std::size_t part_count =
      options_.progress ? std::clamp<std::size_t>(toy_count_ / min_part_size, 1, 8) : 1;
  std::vector<ToyFits> parts;
  for (std::size_t part = 1; part <= part_count; ++part) {
    request.first_toy += request.n_toys;
    request.n_toys = part * toy_count_ / part_count - request.first_toy;
    parts.push_back(profile_.run_toys(request, options_));
    const double done =
        distribution_count_ + static_cast<double>(part) / static_cast<double>(part_count);
    if (options_.progress) options_.progress(done / std::max<double>(expected_count_, done + 0.5));
  }
  ++distribution_count_;
  return part_count == 1 ? std::move(parts.front()) : concatenate_toy_fits(parts);
}

ToyDistribution ToyEnsembles::compute_distribution(Statistic statistic, double tested,
                                                   double truth) {
  const std::string& poi = profile_.get_name();
  ToyRequest request{.truth = profile_.compute_conditional_values(truth), .seed = seed_};
  request.reported = {poi};
  request.hypotheses.push_back({.bounds = {{poi, profile_.get_range()}}});
  // In this order, the conditional fit starts at the toy's free minimum. From separate starts the
  // two fits can end in different local minima, which would put the toy in the tail.
  request.hypotheses.push_back(
      {.bounds = {{poi, {tested, tested}}}, .start = profile_.compute_conditional_values(tested)});
  fit_count_ += request.hypotheses.size() * toy_count_;
  const ToyFits answer = run_request(std::move(request));
  const HypothesisFits& free = answer.fits.at(0);
  const HypothesisFits& conditional = answer.fits.at(1);
  const std::vector<double>& fitted_values = free.values.at(poi);

  std::vector<double> statistics(toy_count_, std::nan(""));
  double squared_offset_sum = 0;
  for (std::size_t k = 0; k < toy_count_; ++k) {
    const bool has_free_minimum = free.valid[k] != 0 && std::isfinite(free.nll[k]);
    if (!has_free_minimum) ++failed_fit_count_;
    if (conditional.valid[k] == 0) ++failed_fit_count_;
    if (!has_free_minimum) continue;
    squared_offset_sum += (fitted_values[k] - truth) * (fitted_values[k] - truth);
    if (statistic == Statistic::limit && fitted_values[k] > tested) {
      statistics[k] = 0;
    } else if (conditional.valid[k] != 0) {
      statistics[k] = 2 * std::max(conditional.nll[k] - free.nll[k], 0.0);
    }
  }
  return {std::move(statistics), std::sqrt(squared_offset_sum / get_toy_count())};
}

void ToyEnsembles::check_bias(const TailFraction& tail, InferenceStatus& status) {
  constexpr std::string_view problem =
      "so many fits of toys have failed that they could change a p-value by more than its error";
  if (tail.is_biased && status.problem.find(problem) == std::string::npos)
    status.add_problem(std::string(problem));
}

void ToyEnsembles::report_fits(TestResult& answer) const {
  answer.n_toys = toy_count_;
  answer.seed = seed_;
  answer.fit_count += fit_count_;
  answer.failed_fit_count += failed_fit_count_;
  if (failed_fit_count_ > 0) {
    answer.notes.push_back(
        format_message(failed_fit_count_, " of ", fit_count_,
                       " fits of toys found no minimum; those toys are left out"));
  }
}

}  // namespace femtobarn::stats
