#pragma once

#include <vector>

#include "graph/expression/point_sum.hpp"
#include "graph/expression/result_cache.hpp"

namespace femtobarn::graph {

/// The inputs of a graph that hold an overlap matrix, whose element (a, b) is the sum over the
/// points and the components h of weight * efficiency * conj(waves[h][a]) * waves[h][b].
struct OverlapInputs {
  /// The input of the real part of element (a, b), for b <= a. The imaginary part follows it.
  [[nodiscard]] int get_input(int a, int b) const { return first_input + a * (a + 1) + 2 * b; }
  [[nodiscard]] int count_waves() const { return static_cast<int>(waves.front().size()); }

  Points points;
  WaveComponents waves;
  Expr efficiency;
  ResultCache::Key key{};               ///< identifies `waves` and `efficiency`
  std::vector<Parameter> parameters{};  ///< the fixed parameters of `waves` and `efficiency`
  std::vector<int> parameter_inputs{};  ///< the input of each of `parameters`
  int first_input = 0;
};

}  // namespace femtobarn::graph
