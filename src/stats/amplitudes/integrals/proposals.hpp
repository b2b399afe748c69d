#pragma once

// The distributions from which the events of an amplitude model are proposed.

#include "stats/amplitudes/integrals/dalitz_features.hpp"
#include "stats/amplitudes/integrals/phase_space_sampler.hpp"
#include "stats/amplitudes/integrals/rule_points.hpp"

namespace femtobarn::amplitudes {

/// The density from which events are to be drawn.
struct ProposalTarget {
  const Domain& domain;
  Expr marginal;  ///< a function of the domain's observables
  const Values& values;
  IntegrationPointer points;  ///< the result of Domain::make_points for `marginal`
};

/// Returns `count` observables from 0 to 1, whose names are unique to `domain`.
std::vector<Observable> make_uniforms(const Domain& domain, std::size_t count);

/// Returns a channel for each peak of `target` in the mass of a pair, and one for each square plot.
std::vector<SamplingChannel> list_dalitz_channels(const DalitzSpace& space,
                                                  const ProposalTarget& target,
                                                  std::span<const Expr> uniforms);

/// Returns the mixture of `channels` and of a uniform distribution on `region` that accepts the
/// most events. The last of `uniforms` selects the channel. `is_inside` is 1 within the boundary.
Proposal mix_channels(std::vector<SamplingChannel> channels, const ProposalTarget& target,
                      const Region& region, const Expr& is_inside,
                      std::vector<Observable> uniforms);

/// Returns a proposal that selects one of the simulated events `target.points`.
Proposal propose_sample_events(const ProposalTarget& target);

}  // namespace femtobarn::amplitudes
