#pragma once

/// @file
/// What all amplitude models share: their efficiency, and the evaluation of their waves.

#include <complex>
#include <string>
#include <vector>

#include "femtobarn/amplitudes/coefficients.hpp"

namespace femtobarn::amplitudes {

/// The efficiency of a model: a formula of its observables, a DalitzMap, or a Sample of accepted
/// simulated events. The default is 1.
struct Efficiency {
  Efficiency() = default;
  /// @param formula A non-negative formula, whose scale does not matter.
  Efficiency(const Expr& formula) : value(formula) {}
  /// @param record A DalitzMap or a Sample.
  Efficiency(const Record& record) : value(record) {}
  /// @param shape A shape, such as a kernel estimate, whose density is the efficiency.
  Efficiency(const Shape& shape) : value(shape) {}

  ArgumentValue value;  ///< The argument "efficiency" of the shape.
};

/// The values of one wave, including its coefficient.
struct WaveValues {
  std::string name;  ///< The name of the wave.
  /// For each incoherent component, such as a combination of helicities, the value at each point.
  std::vector<std::vector<std::complex<double>>> components;
};

/// Evaluates each wave times its coefficient. The sum over the waves is the model's amplitude.
/// @param model An amplitude model, or a shape that contains exactly one.
/// @param points The coordinates, by observable name.
/// @param values Parameter values by name. Absent parameters take their initial values.
/// @param device The device that evaluates the waves.
/// @return The values in host memory, in the order of the waves. They are 0 outside phase space.
/// @throws ArgumentError if `values` has a blinded parameter of the waves.
std::vector<WaveValues> compute_amplitudes(const Shape& model, const Data& points,
                                           const Values& values = {}, const Device& device = {});

/// Evaluates the squared amplitude, summed over incoherent components. It is not normalised, and
/// includes neither the efficiency nor the vetoes.
/// @param model An amplitude model, or a shape that contains exactly one.
/// @param points The coordinates, by observable name.
/// @param values Parameter values by name. Absent parameters take their initial values.
/// @param device The device that evaluates the intensity.
/// @return The intensity at each point, in the memory of `points`. It is 0 outside phase space.
Array<double> compute_intensity(const Shape& model, const Data& points, const Values& values = {},
                                const Device& device = {});

}  // namespace femtobarn::amplitudes
