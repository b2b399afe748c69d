#pragma once

// A blinded parameter's fit coordinate is its true value plus a hidden offset. These functions
// reveal that offset, so their results must not reach the user, in messages either.

#include <string_view>

#include "femtobarn/graph/columns.hpp"
#include "graph/expression/node.hpp"

namespace femtobarn::graph {

/// Returns the reported value minus the true value, which is 0 unless `parameter` is blinded.
inline double get_blinding_offset(const Parameter& parameter) {
  return parameter.node().variable->offset;
}

/// Returns the start in the fit coordinate.
double get_shifted_start(const Parameter& parameter);

/// Returns the limits in the fit coordinate.
Interval get_shifted_limits(const Parameter& parameter);

/// Returns the true value of `formula`, for `values` in the fit coordinates.
double evaluate_unblinded(const Expr& formula, const Values& values);

/// Whether `formula` depends on a blinded parameter.
bool has_blinded_parameter(const Expr& formula);

/// Throws unless `value`, in the fit coordinate, is finite and within the limits of `parameter`.
/// `description` opens the message, as in "the start".
void check_within_limits(const Parameter& parameter, double value, std::string_view description);

}  // namespace femtobarn::graph
