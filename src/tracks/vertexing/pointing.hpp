#pragma once

// The primary vertex that a decay points back to.

#include "tracks/vertexing/vertex_solver.hpp"

namespace femtobarn::tracks {

/// The primary vertices of one event.
struct EventPrimaries {
  const Vector3<double>* positions;
  const Symmetric3<double>* covariances;
  std::int64_t begin, end;
  const double* beam_spot;  ///< see PrimaryVertices::beam_spot
};

struct Pointing {
  std::int64_t primary;  ///< -1 for the beam spot
  Vector3<double> position;
  Symmetric3<double> covariance;
  double chi2;
};

/// Returns the primary vertex that is closest to the line of flight of `decay`, by chi2. In an
/// event without one, it is the point of the beam spot that this line passes.
FEMTOBARN_HOST_DEVICE_OUT_OF_LINE Pointing find_origin(const EventPrimaries& primaries,
                                                       const VertexSolution& decay) {
  const double inverse_momentum = reciprocal_sqrt(dot(decay.momentum, decay.momentum) + 1e-30);
  const Vector3<double> direction = inverse_momentum * decay.momentum;
  const CurvilinearFrame<double> frame = make_curvilinear_frame(direction);
  const auto project = [&](const auto& matrix) -> Symmetric2<double> {
    const Vector3<double> with_u = matrix * frame.u;
    const Vector3<double> with_v = matrix * frame.v;
    return {dot(frame.u, with_u), 0.5 * (dot(frame.u, with_v) + dot(frame.v, with_u)),
            dot(frame.v, with_v)};
  };
  const Symmetric2<double> position = project(decay.covariance);
  const Symmetric2<double> mixed = project(decay.momentum_position_covariance);
  const Symmetric2<double> momentum = project(decay.momentum_covariance);

  const double* const beam = primaries.beam_spot;
  const bool has_primary = primaries.begin < primaries.end;
  Pointing best{-1,
                {beam[0], beam[1], beam[2]},
                {square(beam[3]), 0, square(beam[4]), 0, 0, square(math::min(beam[5], 1e4))},
                HUGE_VAL};
  for (std::int64_t k = has_primary ? primaries.begin : -1; k < (has_primary ? primaries.end : 0);
       ++k) {
    const Vector3<double> origin = has_primary ? primaries.positions[k] : best.position;
    const Symmetric3<double> covariance = has_primary ? primaries.covariances[k] : best.covariance;
    const Vector3<double> flight = decay.position - origin;
    const double lever = dot(flight, direction) * inverse_momentum;
    const double v = dot(flight, frame.v);
    const double max_vv = covariance.xx + covariance.yy + covariance.zz + position.vv +
                          lever * (lever * momentum.vv - 2 * mixed.vv);
    if (v * v > best.chi2 * max_vv) continue;
    const Symmetric2<double> own = project(covariance);
    const double uu = own.uu + position.uu + lever * (lever * momentum.uu - 2 * mixed.uu);
    const double uv = own.uv + position.uv + lever * (lever * momentum.uv - 2 * mixed.uv);
    const double vv = own.vv + position.vv + lever * (lever * momentum.vv - 2 * mixed.vv);
    const double u = dot(flight, frame.u);
    const double chi2 = (vv * u * u - 2 * uv * u * v + uu * v * v) / (uu * vv - uv * uv);
    if (chi2 < best.chi2) best = {k, origin, covariance, chi2};
  }
  if (best.primary < 0) {
    const Vector3<double> flight = decay.position - best.position;
    best.position.z = decay.position.z - direction.z *
                                             (flight.x * direction.x + flight.y * direction.y) /
                                             (square(direction.x) + square(direction.y) + 1e-30);
    best.covariance.zz = 0;
  }
  best.chi2 = math::min(best.chi2, 1e30);
  return best;
}

}  // namespace femtobarn::tracks
