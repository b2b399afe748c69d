#include "stats/amplitudes/integrals/overlap_monitor.hpp"

#include <algorithm>
#include <cmath>
#include <complex>
#include <numbers>

#include "core/dispatch.hpp"
#include "core/random.hpp"
#include "graph/expression/dependence.hpp"
#include "stats/pdf/point_evaluation.hpp"

namespace femtobarn::amplitudes {

std::vector<Expr> list_integrand_parts(const Integrand& integrand) {
  std::vector<Expr> parts{integrand.weight};
  for (const std::vector<ComplexExpr>& component : integrand.waves) {
    for (const ComplexExpr& wave : component) parts.insert(parts.end(), {wave.real(), wave.imag()});
  }
  return parts;
}

OverlapMonitor::OverlapMonitor(const Integrand& integrand, const Expr& mask,
                               const std::vector<Observable>& observables)
    : wave_count(integrand.waves.front().size()), outputs_{mask, integrand.weight} {
  for (const std::vector<ComplexExpr>& waves : integrand.waves) {
    std::vector<Part>& parts = components_.emplace_back();
    for (std::size_t wave = 0; wave < wave_count; ++wave) {
      for (const bool is_imaginary : {false, true}) {
        const Expr& value = is_imaginary ? waves[wave].imag() : waves[wave].real();
        if (is_zero(value)) continue;
        parts.push_back({wave, is_imaginary, outputs_.size()});
        outputs_.push_back(value);
      }
    }
  }
  collect_variables(outputs_, parameters_);
  // Opaque values make the compiler treat the function as a list of waves, and fuse their
  // operations.
  std::vector<Expr> rows = outputs_;
  for (Expr& row : std::span(rows).subspan(weight_output + 1))
    row = apply_operation(Op::opaque, {row});
  function_ = std::make_unique<CompiledFunction>(
      CompiledFunction::Definition{.rows = std::move(rows),
                                   .columns = {observables.begin(), observables.end()}},
      parameters_, Values(), Device("cpu").instruction_set());
}

OverlapMonitor::Worker::Worker(const OverlapMonitor& monitor, const Values& values)
    : monitor_(monitor),
      evaluator_(monitor.function_->make_evaluator(
          order_values(monitor.parameters_, select_values(values, monitor.parameters_)))),
      buffer_(monitor.outputs_.size() * block_size),
      outputs_(monitor.outputs_.size()) {
  for (std::size_t k = 0; k < outputs_.size(); ++k) outputs_[k] = &buffer_[k * block_size];
}

void OverlapMonitor::Worker::evaluate_block(const WeightedPoints& points, std::size_t first,
                                            std::size_t count) {
  graph::Sample rows{.count = count};
  for (std::size_t k = 0; k < points.columns.size(); ++k)
    rows.columns[k] = points.columns[k].data() + first;
  evaluator_->evaluate_rows(rows, outputs_);
}

void OverlapMonitor::Worker::add_norms(const WeightedPoints& points, std::size_t first,
                                       std::size_t end, std::span<double> norms) {
  for (; first < end; first += block_size) {
    const std::size_t count = std::min(block_size, end - first);
    evaluate_block(points, first, count);
    std::array<double, block_size> weights{};
    for (std::size_t k = 0; k < count; ++k) {
      if (outputs_[mask_output][k] != 0)
        weights[k] = points.weights[first + k] * std::abs(outputs_[weight_output][k]);
    }
    for (const std::vector<Part>& parts : monitor_.components_) {
      for (const Part& part : parts) {
        const double* const values = outputs_[part.output];
        double norm = 0;
#pragma omp simd reduction(+ : norm)
        for (std::size_t k = 0; k < count; ++k) {
          const double term = weights[k] * values[k] * values[k];
          norm += term < infinity ? term : 0;
        }
        norms[part.wave] += norm;
      }
    }
  }
}

void OverlapMonitor::Worker::set_scales(std::span<const double> scales) {
  if (std::ranges::equal(scales, scales_)) return;
  scales_.assign(scales.begin(), scales.end());
  std::vector<std::array<std::complex<double>, monitor_count>> coefficients(scales.size());
  Random random(0, 0);
  for (std::size_t wave = 0; wave < scales.size(); ++wave) {
    for (std::complex<double>& coefficient : coefficients[wave])
      coefficient = std::polar(scales[wave], random.uniform(0, 2 * std::numbers::pi));
  }
  terms_.assign(monitor_.components_.size(), {});
  for (std::size_t component = 0; component < terms_.size(); ++component) {
    for (const auto [wave, is_imaginary, output] : monitor_.components_[component]) {
      MonitorTerm& term = terms_[component].emplace_back(MonitorTerm{outputs_[output], {}});
      for (std::size_t m = 0; m < monitor_count; ++m) {
        const std::complex<double> factor = coefficients[wave][m];
        term.factors[2 * m] = is_imaginary ? -factor.imag() : factor.real();
        term.factors[2 * m + 1] = is_imaginary ? factor.real() : factor.imag();
      }
    }
  }
}

void OverlapMonitor::Worker::evaluate(const WeightedPoints& points, std::size_t first,
                                      std::span<MonitorSums> monitors,
                                      std::span<std::uint8_t> is_masked) {
  for (std::size_t offset = 0; offset < monitors.size(); offset += block_size) {
    const std::size_t count = std::min(block_size, monitors.size() - offset);
    evaluate_block(points, first + offset, count);
    MonitorBlock intensities{};
    dispatch_instruction_set(evaluator_->get_instruction_set(), [&]<InstructionSet I>() {
      for (const std::vector<MonitorTerm>& terms : terms_)
        add_monitor_intensities<I>(terms, count, intensities);
    });
    const double* const masks = outputs_[mask_output];
    const double* const weights = outputs_[weight_output];
    for (std::size_t k = 0; k < count; ++k) {
      for (std::size_t m = 0; m < monitor_count; ++m)
        monitors[offset + k][m] = masks[k] == 0 ? 0 : weights[k] * intensities[m][k];
    }
    for (std::size_t k = 0; k < count; ++k) is_masked[offset + k] = masks[k] == 0 ? 1 : 0;
  }
}

}  // namespace femtobarn::amplitudes
