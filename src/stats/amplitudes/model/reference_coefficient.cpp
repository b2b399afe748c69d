// The test that a model fixes its overall phase.

#include <algorithm>
#include <cmath>

#include "core/error_message.hpp"
#include "core/linear_algebra.hpp"
#include "graph/expression/blinding.hpp"
#include "stats/amplitudes/model/model.hpp"

namespace femtobarn::amplitudes {
namespace {

/// Returns the derivatives of `parts` by central differences, with one row for each free parameter.
std::vector<double> compute_coefficient_jacobian(std::span<const Expr> parts) {
  std::map<std::string, std::size_t> row_offsets;
  std::vector<double> jacobian;
  for (std::size_t column = 0; column < parts.size(); ++column) {
    for (const Parameter& parameter : parts[column].parameters()) {
      if (parameter.fixed()) continue;
      const std::size_t offset =
          row_offsets.try_emplace(parameter.name(), jacobian.size()).first->second;
      jacobian.resize(row_offsets.size() * parts.size());
      const double step = 1e-5 * std::max(std::abs(parameter.start()), 1.0);
      const auto evaluate_shifted = [&](double shift) {
        return evaluate_unblinded(parts[column],
                                  {{parameter.name(), get_shifted_start(parameter) + shift}});
      };
      const double slope = (evaluate_shifted(step) - evaluate_shifted(-step)) / (2 * step);
      jacobian[offset + column] = std::isfinite(slope) ? slope : 0;
    }
  }
  return jacobian;
}

}  // namespace

void check_reference_coefficient(const std::string& kind, std::span<const BasisWave> waves) {
  std::vector<Expr> parts;
  std::vector<double> rotation;  // the derivative of the coefficients along a common phase
  double squared_norm = 0;
  for (const BasisWave& wave : waves) {
    const Expr& real = wave.coefficient.real();
    const Expr& imag = wave.coefficient.imag();
    const std::complex start(evaluate_unblinded(real, {}), evaluate_unblinded(imag, {}));
    if (start != 0.0 && std::ranges::all_of((real + imag).parameters(), &Parameter::fixed)) return;
    parts.insert(parts.end(), {real, imag});
    rotation.insert(rotation.end(), {-start.imag(), start.real()});
    squared_norm += std::norm(start);
  }
  const double remainder =
      project_out(rotation, compute_coefficient_jacobian(parts), 1e-9).squared_norm;
  if (!(remainder <= 1e-14 * squared_norm)) return;
  throw_error(kind, " has no fixed coefficient other than 0, so its overall phase and scale are ",
              "undetermined; fix one, for example with coefficient=1 in the wave '",
              waves.front().name, "', and for a K-matrix or a spline also one of its values");
}

}  // namespace femtobarn::amplitudes
