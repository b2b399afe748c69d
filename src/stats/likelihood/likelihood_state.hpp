#pragma once

#include <mutex>

#include "stats/likelihood/likelihood_function.hpp"

namespace femtobarn::stats {

/// The sum of terms behind a Likelihood: their data, and the function that evaluates them. States
/// may share terms, data and a graph, none of which changes after construction.
class LikelihoodState {
 public:
  struct Definition {
    /// Only the first may be distributed.
    std::vector<LikelihoodTerm> terms;
    Device device{};                  ///< where to load the data that are not loaded yet
    bool is_partition = false;        ///< see LikelihoodOptions
    FixedValues fixed{};              ///< see Likelihood::with_fixed
    std::vector<Likelihood> parts{};  ///< the summands, if this is a sum
    std::shared_ptr<const LikelihoodGraph> graph{};  ///< of `terms`; compiled if null
  };

  /// Selects a device if `definition.device` is "auto", and loads the data there.
  explicit LikelihoodState(Definition definition);

  /// The data of the first term whose data have the type `Data`, or null.
  template <std::derived_from<TermData> Data>
  [[nodiscard]] const Data* find_data() const {
    for (const std::shared_ptr<const TermData>& data : term_data) {
      if (const auto* match = dynamic_cast<const Data*>(data.get())) return match;
    }
    return nullptr;
  }

  /// A function equal to `function`, for use by another thread without `mutex`. This state must
  /// outlive it.
  [[nodiscard]] std::unique_ptr<LikelihoodFunction> make_function() const;

  /// A likelihood with the same graph and fixed parameters. `new_data` replaces `term_data`, and
  /// `measurements`, unless empty, the means of all constraints of `terms`, in order.
  [[nodiscard]] Likelihood replace_data(const std::vector<std::shared_ptr<TermData>>& new_data,
                                        std::span<const double> measurements = {}) const;

  /// A likelihood of `new_terms`, with the same device and fixed parameters.
  [[nodiscard]] Likelihood replace_terms(std::vector<LikelihoodTerm> new_terms) const;

  /// A likelihood in which `new_fixed` replaces `fixed`.
  [[nodiscard]] Likelihood replace_fixed(FixedValues new_fixed);

  /// The parameters that a direct term or a Constraint constrains individually.
  [[nodiscard]] std::vector<NuisanceParameter> list_nuisance_parameters() const;

  /// The point of `function` that has the `values` of `free_parameters`.
  [[nodiscard]] Vector expand_point(std::span<const double> values) const;
  /// The entries of `x`, a point of `function`, that belong to `free_parameters`.
  [[nodiscard]] Vector select_free_values(std::span<const double> x) const;

  const std::vector<LikelihoodTerm> terms;
  const bool is_partition;
  const FixedValues fixed;
  const std::vector<Likelihood> parts;
  const std::shared_ptr<const LikelihoodGraph> graph;
  const Device device;
  std::vector<std::shared_ptr<const TermData>> term_data;  ///< of the terms that have data
  EventCounts event_counts;                                ///< summed over the terms
  /// The graph's free parameters that `fixed` leaves free, and their indices among those.
  std::vector<Parameter> free_parameters;
  std::vector<int> free_indices;

  ForkSafeMutex mutex{[this] {
    function.discard_evaluators();
    reconstruct_object(released_graph_);
    reconstruct_object(adapted);
    reconstruct_object(adapted_point);
  }};  ///< guards the following members and `released_graph_`
  LikelihoodFunction function;
  std::optional<Likelihood> adapted;  ///< see integral_adaptation.hpp
  Vector adapted_point;               ///< of a partition

 private:
  /// Gives `target` the data, the measurements and the fixed values.
  void bind_function(LikelihoodFunction& target) const;

  std::vector<Sample> samples_;
  std::shared_ptr<const LikelihoodGraph> released_graph_;  // the last that replace_fixed compiled
};

/// The sum of `terms` and of the constraints in `options`.
Likelihood make_likelihood(std::vector<LikelihoodTerm> terms, const LikelihoodOptions& options);

}  // namespace femtobarn::stats
