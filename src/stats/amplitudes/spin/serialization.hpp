#pragma once

// The numerical work behind the amplitude-serialization format, whose JSON text Python handles.

#include <complex>

#include "femtobarn/amplitudes/spin.hpp"

namespace femtobarn::amplitudes {

/// Returns s12 and s13, in GeV^2, where `pair` has the given `mass` in GeV. `cosine` is that of the
/// angle between the pair's first particle and the pair's direction of flight, in its rest frame.
std::array<double, 2> convert_decay_point(const DalitzPlot& plot, Pair pair, double mass,
                                          double cosine);

/// Evaluates a line shape that does not depend on its wave at `s`, in GeV^2. `max_mass` is the
/// upper limit of the wave's mass, in GeV, which matters only for a pole below threshold.
std::complex<double> evaluate_serialized_line(const LineShape& line, double s, double max_mass);

/// Lists the terms of a HelicityModel as the format needs them: one for each assignment of
/// identical particles, with a cyclic pair and explicit vertices. Each record has the fields
/// `chain` (an index), `pair`, `factor` (of the chain's coefficient), `production`, `decay`, and
/// the `l` and `radius` of the line shape.
std::vector<Record> expand_chains(const Shape& model);

/// Returns the line shape of the chain at `chain_index`, for the parameter `values`, as formula
/// text in the real variable s.
std::string format_chain_line(const Shape& model, std::size_t chain_index, const Values& values);

}  // namespace femtobarn::amplitudes
