#include "stats/amplitudes/four_body/sampler.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numbers>

#include "core/error_message.hpp"
#include "core/threads.hpp"
#include "femtobarn/core/interrupt.hpp"
#include "graph/backend/compiled_function.hpp"
#include "graph/expression/analysis.hpp"
#include "stats/amplitudes/four_body/four_vector.hpp"
#include "stats/amplitudes/four_body/sobol.hpp"
#include "stats/amplitudes/model/model.hpp"

namespace femtobarn::amplitudes {
namespace {

/// The number of independent randomisations, from whose spread the error is estimated.
constexpr std::size_t four_body_replicate_count = 16;
constexpr unsigned all_particles = 0b1111;

/// A subsystem, as bits of the particles' indices, and the distribution of its squared mass.
struct SampledSystem {
  unsigned subset;
  MassPeak peak;

  [[nodiscard]] bool is_similar(const SampledSystem& other) const {
    return subset == other.subset && peak.is_similar(other.peak);
  }
};

/// A pair, and either the other pair or a triple that contains the first.
struct FourBodyChannel {
  SampledSystem pair;
  SampledSystem other;

  [[nodiscard]] bool is_cascade() const { return (pair.subset & other.subset) != 0; }
};

std::vector<unsigned> list_subsystems() {
  std::vector<unsigned> subsets;
  for (unsigned subset = 0; subset < all_particles; ++subset)
    if (std::popcount(subset) >= 2) subsets.push_back(subset);
  return subsets;
}

class FourBodySampler final : public PhaseSpaceSampler {
 public:
  FourBodySampler(const FourBodyPhaseSpace& space, std::optional<int> sample_size,
                  std::uint64_t seed)
      : masses_(space.all_masses()),
        observables_(space.observables().begin(), space.observables().end()),
        measure_(space.get_measure()),
        sample_size_(sample_size),
        seed_(seed) {
    FourBodyVariables variables;
    std::ranges::copy(observables_, variables.begin());
    const FourMomenta momenta = compute_momenta(masses_, variables);
    for (const unsigned subset : list_subsystems())
      squared_masses_[subset] = compute_squared_mass(momenta, subset);
  }

  [[nodiscard]] std::size_t count_points(double event_count) const override {
    // A point is as accurate as 2 to 15 events, so four for each event add up to 6% to the errors.
    const auto count = static_cast<std::size_t>(std::clamp(4 * event_count, 0x1p18, 0x1p22));
    return sample_size_ ? sample_size_.value() : std::bit_ceil(count);
  }

  [[nodiscard]] WeightedPoints draw_points(const Model& model,
                                           std::size_t point_count) const override {
    const std::vector<FourBodyChannel> channels = find_channels(model);
    const std::vector<std::size_t> counts = allocate_points(point_count, channels.size());
    std::size_t replicate_size = 0;
    std::vector<Expr> densities(channels.size());
    for (std::size_t index = 0; index < channels.size(); ++index) {
      replicate_size += counts[index];
      densities[index] = static_cast<double>(counts[index] * four_body_replicate_count) *
                         make_relative_density(channels[index]);
    }

    WeightedPoints points;
    points.replicate_count = four_body_replicate_count;
    points.columns.resize(sobol_dimension);
    parallel_for(sobol_dimension + 1, [&](std::size_t axis, int) {
      (axis < sobol_dimension ? points.columns[axis] : points.weights)
          .resize(replicate_size * four_body_replicate_count);
    });
    std::size_t offset = 0;
    for (std::size_t index = 0; index < channels.size(); ++index) {
      InterruptScope::poll();
      draw_coordinates(channels[index], counts[index], index, offset, points);
      offset += counts[index];
    }
    graph::Sample rows{.count = points.weights.size()};
    for (int axis = 0; axis < sobol_dimension; ++axis)
      rows.columns[axis] = points.columns[axis].data();
    compile_rows({1.0 / sum_expressions(densities)}, observables_)
        .evaluate_rows(rows, std::array{points.weights.data()});
    replace_degenerate_points(points);
    return points;
  }

  [[nodiscard]] std::vector<SamplingChannel> list_channels(
      const Model& model, const Values& /*values*/, std::span<const Expr> uniforms) const override {
    std::vector<SamplingChannel> results;
    for (const FourBodyChannel& channel : find_channels(model))
      results.push_back(
          {make_coordinates(channel, uniforms), measure_ * make_relative_density(channel)});
    return results;
  }

  [[nodiscard]] std::vector<DomainVariable> list_variables() const override {
    std::vector<DomainVariable> variables;
    for (const unsigned subset : list_subsystems()) {
      const double lower = sum_masses(subset);
      const double upper = masses_[0] - sum_masses(all_particles ^ subset);
      const std::string name = format_subset_name(subset);
      variables.push_back({name, squared_masses_[subset], {lower * lower, upper * upper}});
      if (subset != 0b0011 && subset != 0b1100)
        variables.push_back(
            {format_message("m", name.substr(1)), sqrt(squared_masses_[subset]), {lower, upper}});
    }
    return variables;
  }

 private:
  static CompiledFunction compile_rows(const std::vector<Expr>& rows,
                                       const std::vector<Expr>& variables) {
    return {{.rows = rows, .columns = variables}, {}, {}, Device("cpu").instruction_set()};
  }

  [[nodiscard]] double sum_masses(unsigned subset) const {
    double sum = 0;
    for (unsigned particle = 0; particle < 4; ++particle)
      if (subset >> particle & 1U) sum += masses_[particle + 1];
    return sum;
  }

  /// Returns the subset whose squared mass each of `arguments` is, or 0, by comparing their values
  /// at a point without symmetries.
  [[nodiscard]] std::vector<unsigned> identify_subsets(std::vector<Expr> arguments) const {
    std::vector<unsigned> subsets(arguments.size());
    const std::vector<unsigned> candidates = list_subsystems();
    for (const unsigned candidate : candidates) arguments.push_back(squared_masses_[candidate]);
    const double energy = masses_[0] - sum_masses(all_particles);
    const std::vector<std::vector<double>> point = {{sum_masses(0b0011) + 0.2718 * energy},
                                                    {sum_masses(0b1100) + 0.3871 * energy},
                                                    {0.3142},
                                                    {-0.5772},
                                                    {1.1231}};
    const auto values = compile_rows(arguments, observables_)(
        std::vector<Column>(point.begin(), point.end()), host);
    for (std::size_t index = 0; index < subsets.size(); ++index) {
      for (std::size_t candidate = 0; candidate < candidates.size(); ++candidate) {
        const double ratio = values[index].data()[0] / values[subsets.size() + candidate].data()[0];
        if (std::abs(ratio - 1) < 1e-11) subsets[index] = candidates[candidate];
      }
    }
    return subsets;
  }

  /// Whether `node` marks a constant peak in a function of phase space alone.
  [[nodiscard]] bool is_peak_annotation(const ExprNode& node) const {
    if (node.op != Op::breakpoint || !is_constant(node.operands[2]) ||
        !is_constant(node.operands[3]) || !node.operands[1].parameters().empty())
      return false;
    return std::ranges::all_of(node.operands[1].observables(), [&](const Expr& variable) {
      return std::ranges::any_of(observables_, [&](const Expr& observable) {
        return observable.node().variable->name == variable.node().variable->name;
      });
    });
  }

  /// Returns a flat channel, followed by the distinct ones that annotate the waves of `model`.
  [[nodiscard]] std::vector<FourBodyChannel> find_channels(const Model& model) const {
    std::vector<Expr> parts;
    for (const BasisWave& wave : model.waves)
      parts.insert(parts.end(), {wave.components[0].real(), wave.components[0].imag()});
    std::vector<Expr> arguments;
    std::vector<MassPeak> peaks;
    visit_nodes(parts, [&](const Expr& part) {
      const ExprNode& outer = part.node();
      if (!is_peak_annotation(outer) || !is_peak_annotation(outer.operands[0].node())) return true;
      for (const ExprNode* node : {&outer.operands[0].node(), &outer}) {
        arguments.push_back(node->operands[1]);
        peaks.push_back({node->operands[2].evaluate(), node->operands[3].evaluate()});
      }
      return true;
    });

    const MassPeak flat = MassPeak::make_flat(masses_[0]);
    std::vector<FourBodyChannel> channels = {{{0b0011, flat}, {0b1100, flat}}};
    const std::vector<unsigned> subsets = identify_subsets(arguments);
    for (std::size_t index = 0; index < subsets.size(); index += 2) {
      FourBodyChannel channel{{subsets[index], peaks[index]},
                              {subsets[index + 1], peaks[index + 1]}};
      if (channel.pair.subset == 0 || channel.other.subset == 0) continue;
      // The mass that is drawn first limits the other, so of two pairs the narrower one is first.
      const auto get_rank = [](const SampledSystem& system) {
        return std::tuple(std::popcount(system.subset), system.peak.half_width, system.subset);
      };
      if (get_rank(channel.other) < get_rank(channel.pair)) std::swap(channel.pair, channel.other);
      if (std::ranges::none_of(channels, [&](const FourBodyChannel& known) {
            return known.pair.is_similar(channel.pair) && known.other.is_similar(channel.other);
          })) {
        channels.push_back(channel);
      }
    }
    return channels;
  }

  /// Returns the number of points of each channel in each replicate: a power of 2.
  static std::vector<std::size_t> allocate_points(std::size_t point_count,
                                                  std::size_t channel_count) {
    const std::size_t total = point_count / four_body_replicate_count;
    const std::size_t base = std::bit_floor(std::max(total / channel_count, std::size_t{1}));
    std::vector<std::size_t> counts(channel_count, base);
    for (std::size_t index = 0; (channel_count + index + 1) * base <= total; ++index)
      counts[index] *= 2;
    return counts;
  }

  /// Returns the limits of the squared mass of the channel's pair.
  [[nodiscard]] std::array<Expr, 2> get_pair_limits(const FourBodyChannel& channel) const {
    return {std::pow(sum_masses(channel.pair.subset), 2),
            std::pow(masses_[0] - sum_masses(all_particles ^ channel.pair.subset), 2)};
  }

  /// Returns the limits of the squared mass of the channel's other subsystem.
  [[nodiscard]] std::array<Expr, 2> get_other_limits(const FourBodyChannel& channel,
                                                     const Expr& pair_mass) const {
    const unsigned other = channel.other.subset;
    if (!channel.is_cascade())
      return {std::pow(sum_masses(other), 2), square(masses_[0] - pair_mass)};
    return {square(pair_mass + sum_masses(other ^ channel.pair.subset)),
            std::pow(masses_[0] - sum_masses(all_particles ^ other), 2)};
  }

  /// Returns the observables of the channel's points as functions of five `uniforms`.
  [[nodiscard]] std::vector<Expr> make_coordinates(const FourBodyChannel& channel,
                                                   std::span<const Expr> uniforms) const {
    const auto [pair_lower, pair_upper] = get_pair_limits(channel);
    const Expr pair_mass =
        sqrt(channel.pair.peak.make_quantile(uniforms[0], pair_lower, pair_upper));
    const auto [lower, upper] = get_other_limits(channel, pair_mass);
    const Expr other_mass = sqrt(channel.other.peak.make_quantile(uniforms[1], lower, upper));
    const Expr other_cosine = 2.0 * uniforms[3] - 1.0;

    FourMomenta momenta;
    const auto decay_pair = [&](unsigned subset, const FourVector& system, const Expr& mass,
                                const Expr& cosine, const Expr& azimuth) {
      const int first = std::countr_zero(subset);
      const int second = static_cast<int>(std::bit_width(subset)) - 1;
      const auto children =
          decay_at_rest(mass, masses_[first + 1], masses_[second + 1], cosine, azimuth);
      momenta[first] = boost_from_rest_frame(children[0], system, mass);
      momenta[second] = boost_from_rest_frame(children[1], system, mass);
    };
    const unsigned recoil = channel.pair.subset ^ channel.other.subset;
    const auto [pair, other] =
        channel.is_cascade() ? decay_at_rest(other_mass, pair_mass, sum_masses(recoil), 1.0, 0.0)
                             : decay_at_rest(masses_[0], pair_mass, other_mass, 1.0, 0.0);
    decay_pair(channel.pair.subset, pair, pair_mass, 2.0 * uniforms[2] - 1.0,
               2 * std::numbers::pi * uniforms[4]);
    if (channel.is_cascade()) {
      const unsigned bachelor = all_particles ^ channel.other.subset;
      const auto children =
          decay_at_rest(masses_[0], other_mass, sum_masses(bachelor), other_cosine, 0.0);
      momenta[std::countr_zero(recoil)] = other;
      for (FourVector& momentum : momenta)
        momentum = boost_from_rest_frame(momentum, children[0], other_mass);
      momenta[std::countr_zero(bachelor)] = children[1];
    } else {
      decay_pair(channel.other.subset, other, other_mass, other_cosine, 0.0);
    }
    const FourBodyVariables variables = compute_variables(momenta);
    return {variables.begin(), variables.end()};
  }

  /// Returns the density of the channel's points, divided by the measure of phase space. In any
  /// channel that measure is p (q / m) (q' / m') ds ds' dcos dcos' dphi / 4.
  [[nodiscard]] Expr make_relative_density(const FourBodyChannel& channel) const {
    const auto get_s = [&](unsigned subset) {
      return std::popcount(subset) == 1 ? Expr(std::pow(sum_masses(subset), 2))
                                        : squared_masses_[subset];
    };
    const auto make_squared_breakup = [&](const Expr& s, unsigned subset, unsigned first_child) {
      return compute_squared_breakup(s, get_s(first_child), get_s(subset ^ first_child));
    };
    const unsigned pair = channel.pair.subset;
    const unsigned other = channel.other.subset;
    const Expr squared_jacobian =
        make_squared_breakup(masses_[0] * masses_[0], all_particles, other) *
        make_squared_breakup(get_s(pair), pair, std::bit_floor(pair)) *
        make_squared_breakup(get_s(other), other,
                             channel.is_cascade() ? pair : std::bit_floor(other)) /
        (get_s(pair) * get_s(other));
    const auto [pair_lower, pair_upper] = get_pair_limits(channel);
    const auto [lower, upper] = get_other_limits(channel, sqrt(get_s(pair)));
    return 1.0 / (2 * std::numbers::pi * sqrt(squared_jacobian) *
                  channel.pair.peak.make_inverse_density(get_s(pair), pair_lower, pair_upper) *
                  channel.other.peak.make_inverse_density(get_s(other), lower, upper));
  }

  /// Writes the observables of `count` points to each replicate of `points`, from its row `offset`.
  void draw_coordinates(const FourBodyChannel& channel, std::size_t count, std::uint64_t stream,
                        std::size_t offset, WeightedPoints& points) const {
    std::vector<Expr> variables(sobol_dimension);
    std::ranges::generate(variables, make_bound_variable);
    const CompiledFunction function = compile_rows(make_coordinates(channel, variables), variables);
    // Each replicate's scrambling takes the same random numbers for any number of points.
    std::vector generators(four_body_replicate_count, Random(seed_, stream));
    for (std::size_t replicate = 1; replicate < generators.size(); ++replicate) {
      UniformColumns no_points;
      append_sobol_points(0, generators[replicate] = generators[replicate - 1], no_points);
    }
    const std::size_t replicate_size = points.weights.size() / four_body_replicate_count;
    parallel_for(generators.size(), [&](std::size_t replicate, int) {
      UniformColumns uniforms;
      for (std::vector<double>& column : uniforms) column.reserve(count);
      append_sobol_points(count, generators[replicate], uniforms);
      graph::Sample rows{.count = count};
      std::array<double*, sobol_dimension> outputs{};
      for (int axis = 0; axis < sobol_dimension; ++axis) {
        rows.columns[axis] = uniforms[axis].data();
        outputs[axis] = &points.columns[axis][replicate * replicate_size + offset];
      }
      function.make_evaluator({})->evaluate_rows(rows, outputs);
    });
  }

  /// Gives a point that rounding has put on the boundary, where its weight is 0 or undefined, the
  /// coordinates of a regular one and the weight 0.
  static void replace_degenerate_points(WeightedPoints& points) {
    const auto is_regular = [](double weight) { return weight > 0 && std::isfinite(weight); };
    const auto regular = std::ranges::find_if(points.weights, is_regular);
    if (regular == points.weights.end()) return;
    for (std::size_t index = 0; index < points.weights.size(); ++index) {
      if (is_regular(points.weights[index])) continue;
      points.weights[index] = 0;
      for (std::vector<double>& column : points.columns)
        column[index] = column[regular - points.weights.begin()];
    }
  }

  FourBodyMasses masses_;
  std::vector<Expr> observables_;
  Expr measure_;
  std::array<Expr, all_particles> squared_masses_;  ///< by subset
  std::optional<int> sample_size_;
  std::uint64_t seed_;
};

}  // namespace

Expr annotate_channel(const Expr& factor, const Expr& first_s, MassPeak first_peak,
                      const Expr& second_s, MassPeak second_peak) {
  return annotate_breakpoint(
      annotate_breakpoint(factor, first_s, first_peak.centre, first_peak.half_width), second_s,
      second_peak.centre, second_peak.half_width);
}

std::shared_ptr<const PhaseSpaceSampler> make_four_body_sampler(const FourBodyPhaseSpace& space,
                                                                std::optional<int> sample_size,
                                                                std::uint64_t seed) {
  return std::make_shared<const FourBodySampler>(space, sample_size, seed);
}

}  // namespace femtobarn::amplitudes
