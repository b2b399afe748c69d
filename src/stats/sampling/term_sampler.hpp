#pragma once

// The pseudo-data of one term of a likelihood, at fixed true values.

#include "stats/likelihood/likelihood_graph.hpp"
#include "stats/pdf/point_evaluation.hpp"
#include "stats/sampling/variates.hpp"

namespace femtobarn::stats {

/// What determines the pseudo-data of a term. The referenced objects must outlive its sampler.
struct SamplerInputs {
  const LikelihoodTerm& fitted;     ///< the term whose data are replaced
  const LikelihoodTerm& generator;  ///< the term that predicts the data; often `fitted` itself
  const Values& truth;              ///< in the fit coordinates; it has each generator's parameter
  std::uint64_t seed;
  std::uint32_t term;  ///< the index that distinguishes this term's random numbers
};

/// The rows of one sample for consecutive toys, in the memory of a GPU.
struct SampleBatch {
  std::vector<Array<double>> columns;   ///< as in the term's formula; empty if the sample lacks one
  std::vector<std::size_t> row_counts;  ///< by toy
};

class TermSampler {
 public:
  virtual ~TermSampler() = default;

  /// The term with Asimov data, which are not loaded yet. Its formula has the same columns unless
  /// the data need weights. The sampler must outlive their loading.
  virtual LikelihoodTerm make_asimov() = 0;

  /// The data of one toy, which are not loaded yet; null if the fitted term cannot take them. Calls
  /// with different values of `worker`, which is below thread_count(), may run concurrently.
  virtual std::shared_ptr<TermData> draw_toy(std::uint64_t toy, int worker) = 0;

  /// Returns the typical number of rows of a toy, which does not depend on how a study is divided.
  virtual double estimate_row_count();

  /// Whether draw_on_gpu can be called.
  virtual bool can_draw_on_gpu() { return false; }
  /// Returns each sample of `count` toys from `first_toy` on, whose rows are unweighted events.
  virtual std::vector<SampleBatch> draw_on_gpu(std::uint64_t /*first_toy*/, std::size_t /*count*/,
                                               int /*gpu*/) {
    return {};
  }

  /// Converts a result of draw_toy, which may serve only for minimisation, to data of the same
  /// class as those of the fitted term. `toy` must outlive their loading.
  [[nodiscard]] virtual std::shared_ptr<TermData> complete_toy(
      const std::shared_ptr<TermData>& toy) const {
    return toy;
  }
};

// For each of these, the fitted and the generating term must both have that kind of data.
std::unique_ptr<TermSampler> make_event_sampler(const SamplerInputs& inputs);
std::unique_ptr<TermSampler> make_histogram_sampler(const SamplerInputs& inputs);
std::unique_ptr<TermSampler> make_template_model_sampler(const SamplerInputs& inputs);

/// Throws unless the events of `generator` have the columns and categories that `model` needs.
void validate_event_generator(const Shape& model, const Shape& generator);

/// The distribution of each observation of a HistFactory term.
std::vector<DatumDistribution> list_observation_distributions(const SamplerInputs& inputs);

}  // namespace femtobarn::stats
