#pragma once

// The Poisson terms are convex in the bins' totals, so they lie above their tangent at a minimum,
// the sum of residual x total. A lower minimum therefore needs an argument in which that sum falls
// below its own tangent by more than the argument's constraint term rises above its own. The bound
// is exact if the totals are sums of functions of one argument each.

#include <vector>

#include "stats/templates/evaluation.hpp"

namespace femtobarn::stats {

/// The number of distances from 0 at which the bound is tested.
inline constexpr std::uint32_t multimodality_probe_count = 4;

/// Finds the arguments for which the NLL may have a lower minimum on the other side of 0, for one
/// CPU thread or for the threads of a GPU's block.
template <class Threads>
class MultimodalityTest {
 public:
  /// `arguments` is a local minimum. `remainders` has an element for each argument and probe.
  FEMTOBARN_HOST_DEVICE MultimodalityTest(Threads& threads, const TemplateTables& tables,
                                          const double* arguments, double* remainders)
      : threads_(threads), tables_(tables), arguments_(arguments), remainders_(remainders) {}

  /// Computes the bounds, and ends with a barrier. `workspace` has TemplateTables::workspace_size
  /// elements.
  FEMTOBARN_HOST_DEVICE void run(const double* observations, double* workspace) const {
    // An argument without a Gaussian term here counts as having the standard one.
    threads_.for_each(tables_.argument_count, [&](std::uint32_t k) { set_constraint_rise(k, 1); });
    threads_.sync();
    threads_.for_each(tables_.constraint_count, [&](std::uint32_t k) {
      const ConstraintRow& row = tables_.constraints[k];
      if (row.sigma > 0) set_constraint_rise(row.argument, row.sigma);
    });
    double* const terms = workspace + (tables_.workspace_size - tables_.bin_count);
    for (std::uint32_t k = 0; k < tables_.channel_count; ++k) {
      const ChannelRow& channel = tables_.channels[k];
      ChannelEvaluation<Threads> evaluation(threads_, tables_, k, arguments_, workspace);
      evaluation.compute_cells();
      evaluation.compute_poisson_terms(observations, terms);
      const ChannelWorkspace& work = evaluation.get_workspace();
      evaluation.for_each_output(channel.column_count,
                                 [&](std::uint32_t j) { add_column(channel, work, j); });
      evaluation.for_each_output(channel.bin_column_count,
                                 [&](std::uint32_t c) { add_bin_column(channel, work, c); });
      threads_.sync();
    }
  }

  /// The result of `run` for one argument.
  [[nodiscard]] FEMTOBARN_HOST_DEVICE bool is_multimodal(std::uint32_t argument) const {
    for (std::uint32_t p = 0; p < probe_count; ++p) {
      if (remainders_[argument * probe_count + p] < 0) return true;
    }
    return false;
  }

 private:
  static constexpr std::uint32_t probe_count = multimodality_probe_count;

  /// The sums of residual x count, slope and asymmetry over the cells that an argument modifies.
  struct ResidualSums {
    double count = 0;
    double slope = 0;
    double asymmetry = 0;
  };

  FEMTOBARN_HOST_DEVICE static double get_probe(double argument, std::uint32_t probe) {
    const double distance = probe == 0 ? 0.2 : probe == 1 ? 0.5 : probe == 2 ? 0.9 : 1.5;
    return argument < 0 ? distance : -distance;
  }

  FEMTOBARN_HOST_DEVICE void set_constraint_rise(std::uint32_t k, double sigma) const {
    // The fraction of a constraint term that is counted. The rest allows for products of modifiers.
    constexpr double constraint_fraction = 2.0 / 3;
    for (std::uint32_t p = 0; p < probe_count; ++p) {
      const double pull = (get_probe(arguments_[k], p) - arguments_[k]) / sigma;
      remainders_[k * probe_count + p] = constraint_fraction * 0.5 * pull * pull;
    }
  }

  /// The interpolated factor in `row`, or null. A linear factor has no remainder.
  [[nodiscard]] FEMTOBARN_HOST_DEVICE const FactorRow* find_interpolated_factor(
      std::int32_t row) const {
    const bool exists = row != no_row && tables_.factors[row].kind != FactorKind::linear;
    return exists ? &tables_.factors[row] : nullptr;
  }

  /// Adds the height of the sum of residual x total above its tangent, at each probe of argument
  /// `k`, for a `factor`, which may be null, and a shift.
  FEMTOBARN_HOST_DEVICE void add_remainders(std::uint32_t k, const FactorRow* factor,
                                            ShiftKind shift_kind, const ResidualSums& sums) const {
    const double argument = arguments_[k];
    const ValueAndDerivatives weight = evaluate_shift_weight(shift_kind, argument);
    const ValueAndDerivatives scale =
        factor != nullptr ? evaluate_factor(*factor, argument) : ValueAndDerivatives{1, 0, 0};
    const double reciprocal = 1 / regularize_factor(scale.value);
    const double derivative =
        scale.first * reciprocal * sums.count + sums.slope + weight.first * sums.asymmetry;
    for (std::uint32_t p = 0; p < probe_count; ++p) {
      const double probe = get_probe(argument, p);
      const double step = probe - argument;
      const double shifted =
          sums.count + step * sums.slope +
          (evaluate_shift_weight(shift_kind, probe).value - weight.value) * sums.asymmetry;
      const double ratio =
          factor != nullptr ? evaluate_factor(*factor, probe).value * reciprocal : 1;
      remainders_[k * probe_count + p] += ratio * shifted - sums.count - step * derivative;
    }
  }

  FEMTOBARN_HOST_DEVICE void add_column(const ChannelRow& channel, const ChannelWorkspace& work,
                                        std::uint32_t j) const {
    const ColumnRow& column = tables_.columns[channel.first_column + j];
    for (std::uint32_t e = column.entry_begin; e < column.entry_end; ++e) {
      const ColumnEntry& entry = tables_.entries[e];
      ResidualSums sums;
      for (std::uint32_t b = 0; b < channel.bin_count; ++b) {
        const std::uint32_t cell = entry.sample * channel.bin_count + b;
        sums.count += work.residuals[b] * work.regularized_counts[cell];
        if (entry.first_bin == no_row) continue;
        const BinShift& shift = tables_.bin_shifts[entry.first_bin + b];
        sums.slope += work.residuals[b] * work.scales[cell] * shift.slope;
        sums.asymmetry += work.residuals[b] * work.scales[cell] * shift.asymmetry;
      }
      add_remainders(column.argument, find_interpolated_factor(entry.factor), column.shift_kind,
                     sums);
    }
  }

  FEMTOBARN_HOST_DEVICE void add_bin_column(const ChannelRow& channel, const ChannelWorkspace& work,
                                            std::uint32_t c) const {
    const auto [argument, b] = tables_.bin_columns[channel.first_bin_column + c];
    for (std::uint32_t s = 0; s < channel.sample_count; ++s) {
      const FactorRow* const factor = find_interpolated_factor(
          tables_.bin_factors[channel.first_bin_factor + c * channel.sample_count + s]);
      if (factor == nullptr) continue;
      add_remainders(argument, factor, ShiftKind::absolute,
                     {work.residuals[b] * work.regularized_counts[s * channel.bin_count + b]});
    }
  }

  Threads& threads_;
  const TemplateTables& tables_;
  const double* arguments_;
  double* remainders_;
};

/// The arguments that MultimodalityTest selects, computed by one CPU thread.
std::vector<int> find_multimodal_arguments(const TemplateTables& tables, const double* arguments,
                                           const double* observations, double* workspace);

}  // namespace femtobarn::stats
