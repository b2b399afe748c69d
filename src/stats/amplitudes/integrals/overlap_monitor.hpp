#pragma once

// The functions by which a quadrature of n waves is judged. Testing all n^2 overlaps would cost
// more than using the rule, so each monitor is the intensity of the waves with unit norms and
// random phases. Its error is a random sum of the errors of all overlaps.

#include <algorithm>

#include "graph/backend/compiled_function.hpp"
#include "graph/expression/point_sum.hpp"
#include "stats/amplitudes/integrals/panels.hpp"
#include "stats/amplitudes/integrals/phase_space_sampler.hpp"

namespace femtobarn::amplitudes {

using namespace stats;

/// The family of functions weight * sum over h of conj(waves[h][a]) * waves[h][b].
struct Integrand {
  WaveComponents waves{{ComplexExpr(1.0)}};
  Expr weight = 1.0;
};

/// Returns the real expressions of `integrand`: its weight, then the two parts of each wave.
std::vector<Expr> list_integrand_parts(const Integrand& integrand);

/// An integrand that is compiled for the CPU. Immutable and thread-safe.
class OverlapMonitor {
 public:
  /// `mask` is 1 on the region of integration and 0 elsewhere.
  OverlapMonitor(const Integrand& integrand, const Expr& mask,
                 const std::vector<Observable>& observables);

  [[nodiscard]] const std::vector<Parameter>& get_parameters() const { return parameters_; }
  /// Whether a fit evaluates the integrand in each pass, instead of once.
  [[nodiscard]] bool has_free_parameters() const {
    return !std::ranges::all_of(parameters_, &Parameter::fixed);
  }
  /// The expressions that are evaluated.
  [[nodiscard]] const std::vector<Expr>& get_outputs() const { return outputs_; }

  /// The monitors at fixed parameter values, for one thread at a time.
  class Worker {
   public:
    Worker(const OverlapMonitor& monitor, const Values& values);

    /// Adds the weighted sum of each wave's squared magnitude over some `points` to `norms`.
    void add_norms(const WeightedPoints& points, std::size_t first, std::size_t end,
                   std::span<double> norms);

    /// Sets the factors of the waves in the monitors.
    void set_scales(std::span<const double> scales);

    /// Writes the monitors at each of the points from `first` on, whose weights are not applied.
    /// `is_masked` is set outside the region, where the monitors are 0.
    void evaluate(const WeightedPoints& points, std::size_t first, std::span<MonitorSums> monitors,
                  std::span<std::uint8_t> is_masked);

   private:
    static constexpr std::size_t block_size = monitor_block_size;

    void evaluate_block(const WeightedPoints& points, std::size_t first, std::size_t count);

    const OverlapMonitor& monitor_;
    std::unique_ptr<Evaluator> evaluator_;
    std::vector<double> buffer_;
    std::vector<double*> outputs_;
    std::vector<double> scales_;
    std::vector<std::vector<MonitorTerm>> terms_;  // by component
  };

  std::size_t wave_count;

 private:
  /// A real or imaginary part of a wave that is not the constant 0.
  struct Part {
    std::size_t wave;
    bool is_imaginary;
    std::size_t output;
  };

  static constexpr std::size_t mask_output = 0;
  static constexpr std::size_t weight_output = 1;

  std::vector<std::vector<Part>> components_;
  std::vector<Expr> outputs_;
  std::vector<Parameter> parameters_;
  std::unique_ptr<CompiledFunction> function_;
};

}  // namespace femtobarn::amplitudes
