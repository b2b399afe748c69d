#pragma once

#include "stats/amplitudes/integrals/rule_points.hpp"
#include "stats/amplitudes/model/model.hpp"

namespace femtobarn::amplitudes {

/// Returns the points that the sampler of `model` draws, with the weight 0 where `mask` is 0. A fit
/// of many events replaces them by more.
IntegrationPointer draw_sampled_points(const Model& model, const Expr& mask);

}  // namespace femtobarn::amplitudes
