// A distributed likelihood, with function calls in place of a transport.

#include "femtobarn/stats.hpp"
#include "support/devices.hpp"

namespace femtobarn::stats {
namespace {

using DistributedLikelihood = DeviceTest;
FEMTOBARN_ON_EVERY_DEVICE(DistributedLikelihood);

TEST_P(DistributedLikelihood, CountsYieldsAndConstraintsOnce) {
  const Observable x("x", -5, 5);
  const Parameter sigma("sigma", 1, 0.1, 3);
  const Sum model({Gaussian(x, Parameter("mean", 0), sigma), Uniform(x)},
                  Yields{{Parameter("s", 2000, 0), Parameter("b", 1000, 0)}});
  const Events events = generate(model, 3000, {.seed = 0});
  const Column column = events.at("x").view();
  const LikelihoodOptions options{.device = GetParam(), .constraints = {{sigma, 1.1, 0.02}}};
  LikelihoodOptions partition_options = options;
  partition_options.is_partition = true;

  std::vector<Likelihood> partition_likelihoods;
  Partitions partitions;
  for (const Column& rows :
       {column.slice_rows(0, 1000), column.slice_rows(1000, 0), column.slice_rows(1000, 2000)})
    partitions.event_counts.push_back(
        partition_likelihoods.emplace_back(model, Data{{"x", rows}}, partition_options).events());
  partitions.evaluate_all = [&](const EvaluationRequest& request) {
    std::vector<PartialSums> results;
    results.reserve(partition_likelihoods.size());
    for (const Likelihood& partition : partition_likelihoods)
      results.push_back(evaluate_partition(partition, request));
    return results;
  };
  const Likelihood distributed(model, partitions, options);
  const Result expected = fit(model, events, options);
  const Result actual = fit(distributed);
  EXPECT_EQ(actual.events, 3000U);
  EXPECT_NEAR(actual.nll, expected.nll, 1e-8);
  for (const auto& [name, error] : expected.errors) {
    EXPECT_NEAR(actual.values.at(name), expected.values.at(name), 1e-6 * error);
    EXPECT_NEAR(actual.errors.at(name), error, 1e-6 * error);
  }

  EXPECT_THROW(
      evaluate_partition(partition_likelihoods[0], {.quantity = 99, .values = distributed.start()}),
      ArgumentError);
  EXPECT_THROW(evaluate_partition(partition_likelihoods[0], {.values = {1}}), ArgumentError);
  partition_likelihoods.pop_back();
  EXPECT_THROW(fit(distributed), ArgumentError);
  partition_likelihoods.emplace_back(Gaussian(x, 0, sigma), events, partition_options);
  EXPECT_THROW(fit(distributed), ArgumentError);
}

}  // namespace
}  // namespace femtobarn::stats
