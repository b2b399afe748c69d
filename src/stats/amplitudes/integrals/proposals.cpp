#include "stats/amplitudes/integrals/proposals.hpp"

#include <algorithm>
#include <numbers>
#include <numeric>

#include "core/error_message.hpp"
#include "graph/expression/analysis.hpp"
#include "graph/expression/piecewise_polynomial.hpp"
#include "stats/pdf/point_evaluation.hpp"

namespace femtobarn::amplitudes {
namespace {

/// The probability of the uniform channel, which bounds the ratio of any density to the proposal.
constexpr double min_uniform_probability = 0.03;

/// Builds the channels in which the squared mass of one pair and its helicity angle are
/// independent.
class PairChannels {
 public:
  PairChannels(const DalitzSpace& space, int pair, std::span<const Expr> uniforms)
      : geometry_(space.geometry), pair_(pair), uniforms_(uniforms) {
    const std::array<Expr, DalitzGeometry::pair_count> invariants{
        geometry_.get_invariant_sum() - space.s12 - space.s13, space.s13, space.s12};
    s_ = invariants[pair];
    offset_ = invariants[DalitzGeometry::get_inner_pair(pair)] - geometry_.get_centre(pair, s_);
    squared_half_length_ = geometry_.get_squared_half_length(pair, s_);
  }

  /// A Cauchy distribution in the squared mass, and a uniform one in the cosine.
  [[nodiscard]] SamplingChannel make_peak_channel(double position, double width) const {
    const auto [lower, upper] = geometry_.get_range(pair_);
    const double first_angle = std::atan((lower - position) / width);
    const double angle_range = std::atan((upper - position) / width) - first_angle;
    return {make_coordinates(position + width * tan(first_angle + angle_range * uniforms_[0]),
                             2.0 * uniforms_[1] - 1.0),
            0.5 * width / angle_range /
                ((square(s_ - position) + width * width) * make_root(squared_half_length_))};
  }

  /// A uniform distribution on the square Dalitz plot, which diverges at the boundary.
  [[nodiscard]] SamplingChannel make_square_channel() const {
    constexpr double pi = std::numbers::pi;
    const double lower = std::sqrt(geometry_.get_range(pair_).lower);
    const double upper = std::sqrt(geometry_.get_range(pair_).upper);
    const Expr drawn_mass = lower + 0.5 * (upper - lower) * (1.0 + cos(pi * uniforms_[0]));
    const Expr mass = make_root(s_);
    return {make_coordinates(square(drawn_mass), cos(pi * uniforms_[1])),
            0.5 / (pi * pi) /
                (mass * make_root((mass - lower) * (upper - mass) *
                                  (squared_half_length_ - square(offset_))))};
  }

 private:
  /// Rounding at the boundary must not give NaN or a division by 0.
  static Expr make_root(const Expr& value) { return sqrt(select_max(value, 1e-100)); }

  [[nodiscard]] std::vector<Expr> make_coordinates(const Expr& s, const Expr& cosine) const {
    const Expr x = geometry_.get_centre(pair_, s) +
                   cosine * make_root(geometry_.get_squared_half_length(pair_, s));
    const std::array invariants = geometry_.get_invariants(pair_, s, x);
    return {invariants[DalitzGeometry::pair_12], invariants[DalitzGeometry::pair_13]};
  }

  DalitzGeometry geometry_;
  int pair_;
  std::span<const Expr> uniforms_;
  Expr s_;
  Expr offset_;  // from the centre of the slice
  Expr squared_half_length_;
};

SamplingChannel make_uniform_channel(const Domain& domain, const Region& region,
                                     std::span<const Observable> uniforms) {
  SamplingChannel channel{{}, 1.0};
  for (std::size_t k = 0; k < domain.observables.size(); ++k) {
    const auto [lower, upper] = region[domain.observables[k]].core;
    channel.coordinates.push_back(lower + (upper - lower) * uniforms[k]);
    channel.density = channel.density / (upper - lower);
  }
  return channel;
}

/// Returns the probability of each channel. The iteration lowers the mean cube of the ratio of the
/// target to the mixture, which stands in for its maximum. The last channel is the uniform one.
std::vector<double> optimise_probabilities(const std::vector<SamplingChannel>& channels,
                                           const ProposalTarget& target) {
  constexpr int iteration_count = 12;
  constexpr std::size_t max_point_count = 20'000;
  constexpr double min_probability = 0.002;
  const PointSet& all_points = *target.points;
  const std::size_t stride = all_points.size() / max_point_count + 1;
  std::vector<std::vector<double>> columns(all_points.get_variables().size());
  for (std::size_t c = 0; c < columns.size(); ++c) {
    for (std::size_t k = 0; k < all_points.size(); k += stride)
      columns[c].push_back(all_points.get_column(c)[k]);
  }
  const PointSet points({all_points.get_variables().begin(), all_points.get_variables().end() - 1},
                        {columns.begin(), columns.end() - 1}, columns.back());
  std::vector<Expr> functions{target.marginal, target.domain.measure};
  for (const SamplingChannel& channel : channels) functions.push_back(channel.density);
  const std::vector<Array<double>> outputs = evaluate_at_points(functions, points, target.values);
  const std::span<const Array<double>> densities = std::span(outputs).subspan(2);

  std::vector<double> probabilities(channels.size(), 1 / static_cast<double>(channels.size()));
  for (int iteration = 0; iteration < iteration_count; ++iteration) {
    std::vector<double> gains(channels.size());
    for (std::size_t k = 0; k < points.size(); ++k) {
      double mixture = 0;
      for (std::size_t c = 0; c < channels.size(); ++c)
        mixture += probabilities[c] * densities[c][k];
      const double ratio = outputs[0][k] / mixture;
      const double factor = points.get_weights()[k] / outputs[1][k] * std::pow(ratio, 4);
      if (!(factor > 0 && std::isfinite(factor * mixture))) continue;
      for (std::size_t c = 0; c < channels.size(); ++c) gains[c] += factor * densities[c][k];
    }
    if (!(std::ranges::max(gains) > 0)) break;
    for (std::size_t c = 0; c < channels.size(); ++c)
      probabilities[c] *= std::sqrt(std::sqrt(gains[c] / std::ranges::max(gains)));
    const double total = std::reduce(probabilities.begin(), probabilities.end());
    for (double& probability : probabilities) probability /= total;
  }
  std::ranges::replace_if(probabilities, [](double p) { return p < min_probability; }, 0.0);
  probabilities.back() = std::max(probabilities.back(), min_uniform_probability);
  const double total = std::reduce(probabilities.begin(), probabilities.end());
  for (double& probability : probabilities) probability /= total;
  return probabilities;
}

}  // namespace

std::vector<Observable> make_uniforms(const Domain& domain, std::size_t count) {
  std::vector<Observable> uniforms;
  uniforms.reserve(count);
  for (std::size_t k = 0; k < count; ++k)
    uniforms.emplace_back(format_message("uniform ", k, " of ", domain.observables[0].name()), 0,
                          1);
  return uniforms;
}

std::vector<SamplingChannel> list_dalitz_channels(const DalitzSpace& space,
                                                  const ProposalTarget& target,
                                                  std::span<const Expr> uniforms) {
  const DalitzFeatures features = find_dalitz_features(space, {&target.marginal, 1}, target.values);
  std::vector<SamplingChannel> channels;
  for (int pair = 0; pair < DalitzGeometry::pair_count; ++pair) {
    const PairChannels builder(space, pair, uniforms);
    channels.push_back(builder.make_square_channel());
    for (const DalitzFeature& feature : features.list) {
      if (feature.kind == DalitzFeature::Kind::peak && feature.pair == pair &&
          feature.coordinate == DalitzFeature::Coordinate::mass)
        channels.push_back(builder.make_peak_channel(feature.position, feature.width));
    }
  }
  return channels;
}

Proposal mix_channels(std::vector<SamplingChannel> channels, const ProposalTarget& target,
                      const Region& region, const Expr& is_inside,
                      std::vector<Observable> uniforms) {
  channels.push_back(make_uniform_channel(target.domain, region, uniforms));
  const std::vector<double> probabilities = optimise_probabilities(channels, target);
  Proposal proposal{std::move(uniforms), channels.back().coordinates, 0.0};
  std::vector<Expr> terms;
  double limit = 0;
  for (std::size_t c = 0; c + 1 < channels.size(); ++c) {
    if (probabilities[c] == 0) continue;
    // Each channel overrides the earlier ones above its own lower limit.
    const Expr is_below = proposal.uniforms.back() < probabilities.back() + limit;
    for (std::size_t k = 0; k < proposal.coordinates.size(); ++k)
      proposal.coordinates[k] =
          where(is_below, proposal.coordinates[k], channels[c].coordinates[k]);
    terms.push_back(probabilities[c] * channels[c].density);
    limit += probabilities[c];
  }
  proposal.density = where(is_inside, sum_expressions(terms), 0.0) +
                     probabilities.back() * channels.back().density;
  return proposal;
}

Proposal propose_sample_events(const ProposalTarget& target) {
  const PointSet& points = *target.points;
  const std::span<const double> weights = points.get_weights();
  if (std::ranges::min(weights) < 0) {
    throw_error(
        "events are drawn from the model's Sample, but some of its weights are negative; generate "
        "from a model with an efficiency formula or map");
  }
  const std::vector<Array<double>> outputs =
      evaluate_at_points({target.marginal, target.domain.measure}, points, target.values);
  std::vector<double> densities(points.size());
  double integral = 0;
  double volume = 0;
  for (std::size_t k = 0; k < points.size(); ++k) {
    densities[k] = std::fmax(outputs[0][k], 0.0);
    integral += weights[k] * densities[k] / outputs[1][k];
    volume += weights[k];
  }
  if (!(integral > 0 && std::isfinite(integral)))
    throw_error("the PDF is 0 or infinite on the model's Sample, so no events can be drawn");

  std::vector<double> edges{0};
  std::vector<double> indices;
  for (std::size_t k = 0; k < points.size(); ++k) {
    densities[k] =
        std::lerp(densities[k] / integral, outputs[1][k] / volume, min_uniform_probability);
    const double edge = edges.back() + weights[k] * densities[k] / outputs[1][k];
    if (!(edge > edges.back())) continue;
    edges.push_back(edge);
    indices.push_back(static_cast<double>(k));
  }
  Proposal proposal{make_uniforms(target.domain, 1), {}, 0.0};
  const Expr index = make_step_function(proposal.uniforms[0], edges, indices);
  const auto look_up = [&](std::span<const double> column) {
    return make_spline(
        std::make_shared<const PiecewisePolynomial>(PiecewisePolynomial::make_array(column)), index,
        false);
  };
  for (std::size_t c = 0; c < target.domain.observables.size(); ++c)
    proposal.coordinates.push_back(look_up(points.get_column(c)));
  proposal.density = look_up(densities);
  return proposal;
}

}  // namespace femtobarn::amplitudes
