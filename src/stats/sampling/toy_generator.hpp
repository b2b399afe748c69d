#pragma once

#include "femtobarn/stats/template_model.hpp"
#include "stats/likelihood/likelihood_state.hpp"
#include "stats/sampling/term_sampler.hpp"

namespace femtobarn::stats {

/// The data of one toy, as LikelihoodState::replace_data takes them.
struct ToyData {
  std::vector<std::shared_ptr<TermData>> term_data;  ///< empty if a term cannot take the toy
  Vector measurements;
};

/// The pseudo-data of a whole likelihood, at fixed true values.
class ToyGenerator {
 public:
  /// `generator` predicts the data of `fitted`, and may be the same object. Both must outlive this
  /// one. `values` are in the fit coordinates; the generator's other parameters have their initial
  /// or fixed values. A constraint on any further parameter stays centred on its measurement.
  ToyGenerator(const LikelihoodState& fitted, const LikelihoodState& generator,
               const Values& values, std::uint64_t seed);
  ToyGenerator(const ToyGenerator&) = delete;
  ToyGenerator& operator=(const ToyGenerator&) = delete;
  ~ToyGenerator() = default;

  [[nodiscard]] const Values& get_truth() const { return truth_; }
  /// By term that has data.
  [[nodiscard]] const std::vector<SamplerInputs>& get_term_inputs() const { return term_inputs_; }

  /// See TermSampler::draw_toy.
  ToyData draw_toy(std::uint64_t toy, int worker);

  /// Returns the constraints' means in a toy.
  [[nodiscard]] Vector draw_toy_measurements(std::uint64_t toy) const;
  /// See TermSampler::estimate_row_count.
  double estimate_row_count();
  /// By term that has data.
  [[nodiscard]] const std::vector<std::unique_ptr<TermSampler>>& get_samplers() const {
    return samplers_;
  }

  Likelihood make_toy_likelihood(std::uint64_t toy);
  Likelihood make_asimov_likelihood();

 private:
  const LikelihoodState& fitted_;
  std::uint64_t seed_;
  Values truth_;
  std::vector<SamplerInputs> term_inputs_;
  std::vector<std::unique_ptr<TermSampler>> samplers_;
  std::vector<Constraint> constraints_;  // of all terms, with their means at their expectations
};

/// `values`, with the fixed or else the initial value of each other parameter of the generator.
/// Throws if `values` has a name that neither the generator nor the fitted model has.
Values complete_truth(const Values& values, const std::vector<Parameter>& generator_parameters,
                      const FixedValues& generator_fixed,
                      const std::vector<Parameter>& fitted_parameters);

/// Throws unless the indices of `n_toys` toys from `first_toy` are below max_toys.
void validate_toy_indices(std::size_t first_toy, std::size_t n_toys);

/// A likelihood of `model` without counts, and with its default auxiliary measurements.
Likelihood make_empty_likelihood(const TemplateModel& model);

/// The expectation of each measurement of `constraint`. It is the measured value for a quantity
/// with a free parameter that `truth` lacks.
Vector compute_expected_measurements(const Constraint& constraint, const Values& truth);

/// Appends one toy of the measurements of `constraint`, whose means are their expectations.
/// `draw_normal()` returns independent standard normal deviates.
template <class DrawNormal>
void draw_measurements(const Constraint& constraint, const DrawNormal& draw_normal,
                       Vector& measurements) {
  Vector deviates;
  for (std::size_t i = 0; i < constraint.means.size(); ++i) {
    deviates.push_back(draw_normal());
    double& measurement = measurements.emplace_back(constraint.means[i]);
    if (constraint.kind == Constraint::Kind::poisson) {
      measurement = invert_poisson(measurement, deviates[i]);
      continue;
    }
    for (std::size_t k = constraint.is_independent() ? i : 0; k <= i; ++k)
      measurement += constraint.get_factor(i, k) * deviates[k];
  }
}

}  // namespace femtobarn::stats
