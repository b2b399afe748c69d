#pragma once

// The integrals of an amplitude model over its phase space.

#include "stats/amplitudes/model/model.hpp"
#include "stats/pdf/domain.hpp"

namespace femtobarn::amplitudes {

/// Returns the integrator of `model`, which copies its phase space, acceptance and wave components.
/// It builds its points on first use.
std::shared_ptr<const Integrator> make_integrator(const Model& model);

/// Returns the value for ShapeNode::domain of a shape that holds `model`.
DomainPointer get_domain(const Model& model);

/// Returns the integral of
///   selection * measure * efficiency * sum over h of conj(left . f_h) (right . f_h)
/// over the sides that `box` has along the phase space's observables. The result is a function of
/// the observables that `box` lacks. `left` and `right` have a coefficient for each wave. If they
/// view the same array, the imaginary part is the constant 0.
ComplexExpr integrate_overlap(const Model& model, std::span<const ComplexExpr> left,
                              std::span<const ComplexExpr> right, const Box& box);

/// Like integrate_overlap, over the whole phase space and without the acceptance.
ComplexExpr integrate_bare_overlap(const Model& model, std::span<const ComplexExpr> left,
                                   std::span<const ComplexExpr> right);

}  // namespace femtobarn::amplitudes
