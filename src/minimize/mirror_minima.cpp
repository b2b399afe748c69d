// A systematic variation whose two directions change the prediction alike is nearly an even
// function of its parameter. If the data prefer that change, there is a minimum on each side of 0.

#include "minimize/mirror_minima.hpp"

#include <algorithm>
#include <cmath>
#include <set>
#include <utility>

#include "minimize/covariance.hpp"

namespace femtobarn::minimize {
namespace {

/// The minimum on the other side of 0 in parameter i, if the profile there is low enough for it to
/// lie below `best`.
std::optional<Minimum> find_mirror_minimum(Minimizer& minimizer, const Minimum& best,
                                           const Vector& inverse_hessian, const Bounds& bounds,
                                           int i) {
  constexpr double min_distance = 0.3;  // from 0, in units of the parameter's constraint
  constexpr double coarse_tolerance = 0.1;
  Vector start = best.x;
  start[i] = std::clamp(-std::copysign(std::max(std::abs(start[i]), min_distance), start[i]),
                        bounds.lower[i], bounds.upper[i]);
  const auto refit_others = [&] {
    Bounds held_bounds = bounds;
    held_bounds.fix_parameter(i, start[i]);
    return minimizer.refit(inverse_hessian, start, held_bounds, coarse_tolerance);
  };
  Minimum held = refit_others();
  // The mirror image may lie where a bin's total is negative.
  while (held.is_undefined() && std::abs(start[i]) > min_distance) {
    start[i] *= 0.7;
    held = refit_others();
  }
  if (held.is_undefined()) return {};
  // The parameter is kept on its new side, so a descent back to `best` ends early.
  Bounds side_bounds = bounds;
  (start[i] > 0 ? side_bounds.lower : side_bounds.upper)[i] = 0.25 * start[i];
  const Minimum side = minimizer.refit(inverse_hessian, held.x, side_bounds, coarse_tolerance);
  // A descent that ends at the side's bound leads to another minimum only if it is already lower.
  const double max_rise = side.x[i] == 0.25 * start[i] ? -1e-3 : 0.2 * coarse_tolerance;
  const double error_scale = minimizer.get_objective().get_error_scale();
  // A coarse fit may end just outside an inequality constraint, where get_value is infinite.
  if (!(side.status.value < best.get_value() + max_rise * error_scale)) return {};
  return minimizer.minimize_local(side.x, bounds);
}

}  // namespace

Minimum search_mirror_minima(Minimizer& minimizer, Minimum best, const Bounds& bounds) {
  Objective& objective = minimizer.get_objective();
  std::set<int> tried;
  for (bool has_moved = best.is_strict(); std::exchange(has_moved, false);) {
    Vector inverse_hessian;
    for (const int i : objective.list_multimodal_parameters(best.x.data())) {
      if (!(bounds.lower[i] < 0 && bounds.upper[i] > 0) || !tried.insert(i).second) continue;
      if (inverse_hessian.empty()) {
        invert_active_block(inverse_hessian = best.hessian, bounds.mark_free_parameters(),
                            objective.get_instruction_set());
      }
      std::optional<Minimum> mirror =
          find_mirror_minimum(minimizer, best, inverse_hessian, bounds, i);
      if (mirror && mirror->is_strict() &&
          mirror->get_value() < best.get_value() - 1e-5 * objective.get_error_scale()) {
        best = std::move(*mirror);
        has_moved = true;
      }
    }
  }
  return best;
}

}  // namespace femtobarn::minimize
