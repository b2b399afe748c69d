#pragma once

// The fitted distribution of one channel on a domain. Its integrals over bins are sums over points,
// because a domain that is normalised on simulated events has no others.

#include "femtobarn/stats/projection.hpp"
#include "graph/expression/point_adaptation.hpp"
#include "stats/inference/channel_selection.hpp"
#include "stats/pdf/domain.hpp"
#include "stats/sampling/condition_points.hpp"

namespace femtobarn::stats {

class DomainDistribution {
 public:
  /// `channel` must outlive this object.
  DomainDistribution(const ChannelData& channel, DomainPointer domain, Values values);
  /// Restricts the marginals to the region of `selected`, which must outlive this object.
  DomainDistribution(const SelectedChannel& selected, DomainPointer domain, Values values);

  /// Returns `factor` times the density of `shape`, a part of the channel's model, as a function of
  /// the domain's observables. The other observables are integrated over their fit ranges,
  /// unless `labels` gives their value. The conditions are averaged over the channel's events.
  [[nodiscard]] Expr make_marginal(const Shape& shape, const Expr& factor,
                                   const Values& labels = {}) const;

  /// Like make_marginal, for `density` in the `observables`.
  [[nodiscard]] Expr make_marginal(const Density& density, std::vector<Observable> observables,
                                   const Expr& factor, const Values& labels = {}) const;

  /// Returns points for the integrals of `marginal` over the bins of `variable` between `edges`.
  [[nodiscard]] std::shared_ptr<const IntegrationPoints> make_bin_points(
      const Expr& marginal, const Expr& variable, std::span<const double> edges) const;

  /// Returns the function whose values at points add up to the integral of `marginal`.
  [[nodiscard]] Expr make_summand(const Expr& marginal, const PointSet& points) const;

  /// Returns the projection of each of `marginals` onto the domain's variable `name`, for each of
  /// `parameter_points`, which are near `values`. The curves are at the points of
  /// make_curve_grid(). `variances` receives the Monte Carlo variance of their sum in each bin,
  /// unless it is null.
  [[nodiscard]] std::vector<std::vector<ProjectionComponent>> project(
      const std::vector<Expr>& marginals, std::string_view name, std::span<const double> edges,
      std::span<const Values> parameter_points, std::vector<double>* variances = nullptr) const;

  /// Returns the factor that turns the channel's probabilities into events; 1 if it is extended.
  [[nodiscard]] double get_event_scale() const;

  const ChannelData& channel;
  const DomainPointer domain;
  const Values values;
  const Region region;     ///< on which the model is normalised
  Region selected_region;  ///< over which marginals are integrated

 private:
  std::vector<ConditionPoint> condition_points_;
  Expr indicator_ = 1.0;  // see SelectedChannel
};

}  // namespace femtobarn::stats
