#pragma once

// Finds the shapes that a DecayModel describes, and which therefore need no convolution integral.

#include "stats/pdf/decay_model.hpp"
#include "stats/pdf/node.hpp"

namespace femtobarn::stats {

/// The operands of a Convolution.
struct ConvolutionOperands {
  Observable x;
  std::function<Expr()> build_source;  ///< Returns the density of the first shape.
  Interval support;                    ///< Of the first shape. It may be infinite.
  Shape resolution;
  std::optional<Interval> resolution_support;
};

/// Returns the Gaussians of `resolution`, if it is a sum of Gaussians. If a `support` is given,
/// their weights are those of the components normalised on it.
std::optional<std::vector<WeightedGaussian>> find_resolution_gaussians(
    const Shape& resolution, const std::optional<Interval>& support);

/// Returns the closed form of a convolution of exponentials with Gaussians, if it is one and the
/// closed form is accurate for it.
std::optional<DecayModel> recognise_convolution(const ConvolutionOperands& operands,
                                                const Region& region);

/// Returns the joint density of `factors` in `observables`, if one of them is a smeared decay or a
/// Sum that has one. The others are its acceptance.
std::optional<Density> build_decay_product(const std::vector<Shape>& factors,
                                           const std::vector<Observable>& observables,
                                           const Region& region);

/// Returns whether `shape` may have a part with a DecayModel, whose density holds only for
/// conditions within the hull of its region.
bool may_contain_decay(const Shape& shape);

// Each of these kinds defines its function beside its other code. A result is empty if an argument
// has a form that a DecayModel cannot describe.
std::optional<DecayModel> find_convolution_model(const ShapeNode& node, const Region& region);
std::optional<DecayModel> find_plain_decay_model(const ShapeNode& node);
std::optional<DecayModel> find_oscillating_decay_model(const ShapeNode& node, const Region& region);

/// Returns the Gaussians of the shape `kind` from its arguments. Throws if their numbers disagree.
std::vector<WeightedGaussian> make_gaussians(std::string_view kind, const std::vector<Expr>& sigmas,
                                             std::vector<Expr> fractions, std::vector<Expr> means);

/// Returns whether an argument of one of `gaussians` depends on `x`.
bool depend_on(std::span<const WeightedGaussian> gaussians, const Observable& x);

}  // namespace femtobarn::stats
