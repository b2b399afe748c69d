#pragma once

// Splines with several channels, such as the basis functions of an interpolation. One lookup serves
// all channels that a program reads.

#include "graph/expression/node.hpp"

namespace femtobarn::graph {

/// Returns channel `channel` of the polynomial of `spline`, a result of make_spline().
inline Expr select_spline_channel(const Expr& spline, int channel) {
  ExprNode node = spline.node();
  node.value = channel;
  return make_expr(std::move(node));
}

inline int get_spline_channel(const ExprNode& spline) { return static_cast<int>(spline.value); }

/// In a graph, the `order` of a spline's lookup is its channel times this number, plus the order of
/// the derivative.
inline constexpr int spline_channel_stride = 16;

}  // namespace femtobarn::graph
