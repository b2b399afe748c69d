#include "stats/amplitudes/integrals/integrator.hpp"

#include <algorithm>
#include <mutex>
#include <numeric>

#include "core/error_message.hpp"
#include "graph/expression/dependence.hpp"
#include "stats/amplitudes/integrals/partial_integral.hpp"
#include "stats/amplitudes/integrals/proposals.hpp"
#include "stats/amplitudes/integrals/sample.hpp"
#include "stats/amplitudes/integrals/sampled_points.hpp"
#include "stats/amplitudes/model/particle_order.hpp"
#include "stats/pdf/point_evaluation.hpp"

namespace femtobarn::amplitudes {
namespace {

/// The limits of each observable of a phase space, in their order.
using ConstantBox = std::vector<std::pair<double, double>>;

std::optional<DalitzSpace> make_dalitz_space(const PhaseSpace& phase_space) {
  if (!phase_space.plot) return {};
  const DalitzPlot& plot = *phase_space.plot;
  return DalitzSpace{{plot.parent_mass(), plot.masses()}, plot.s12(), plot.s13()};
}

std::vector<DomainVariable> list_domain_variables(const PhaseSpace& phase_space) {
  std::vector<DomainVariable> variables;
  variables.reserve(phase_space.observables.size());
  for (const Observable& x : phase_space.observables)
    variables.push_back({x.name(), x, {x.lower(), x.upper()}});
  if (!phase_space.plot) {
    std::ranges::move(phase_space.sampler->list_variables(), std::back_inserter(variables));
    return variables;
  }
  const DalitzPlot& plot = *phase_space.plot;
  for (const Pair pair : {Pair{2, 3}, Pair{1, 2}, Pair{1, 3}}) {
    const std::string suffix = format_message(pair.first, pair.second);
    const Interval masses = plot.get_mass_range(pair);
    const Expr s = plot.get_squared_mass(pair);
    variables.push_back(
        {"s" + suffix, s, {masses.lower * masses.lower, masses.upper * masses.upper}});
    variables.push_back({"m" + suffix, sqrt(s), masses});
    variables.push_back({"cos_theta" + suffix, plot.get_cos_helicity(pair), {-1, 1}});
  }
  for (std::size_t k = variables.size(); k-- > phase_space.observables.size();) {
    if (std::ranges::count(variables, variables[k].name, &DomainVariable::name) > 1)
      variables.erase(variables.begin() + static_cast<std::ptrdiff_t>(k));
  }
  return variables;
}

std::vector<std::tuple<std::vector<int>, double, double>> sort_vetoes(
    std::span<const MassVeto> vetoes) {
  std::set<std::tuple<std::vector<int>, double, double>> sorted;
  for (const MassVeto& veto : vetoes)
    sorted.emplace(veto.particles, veto.masses.lower, veto.masses.upper);
  return {sorted.begin(), sorted.end()};
}

/// Returns the pointwise function whose sum over points is sum_overlaps().
ComplexExpr make_overlap_integrand(const Integrand& integrand, std::span<const ComplexExpr> left,
                                   std::span<const ComplexExpr> right) {
  std::vector<ComplexExpr> terms;
  for (const std::vector<ComplexExpr>& waves : integrand.waves) {
    const ComplexExpr amplitude = sum_waves(left, waves);
    terms.push_back(left.data() == right.data() ? ComplexExpr(norm(amplitude))
                                                : conj(amplitude) * sum_waves(right, waves));
  }
  return integrand.weight * sum(terms);
}

ComplexExpr sum_either_overlaps(const Integrand& integrand, std::span<const ComplexExpr> left,
                                std::span<const ComplexExpr> right, const Points& points) {
  if (left.data() == right.data())
    return sum_overlaps(left, integrand.waves, integrand.weight, points);
  return sum_overlaps(left, right, integrand.waves, integrand.weight, points);
}

/// Returns `model` with `density` as a further wave. A sampler then also follows the resonances of
/// the other models in a Sum or a Mixing.
Model append_wave(Model model, const Expr& density) {
  model.waves.emplace_back().components = {ComplexExpr(density)};
  return model;
}

}  // namespace

class Integrator final : public Domain, public std::enable_shared_from_this<Integrator> {
 public:
  explicit Integrator(const Model& model)
      : model_{model.phase_space, model.acceptance, model.waves},
        plot_(make_dalitz_space(model.phase_space)),
        integrand_{WaveComponents(model.component_count()), model.acceptance.efficiency} {
    for (const BasisWave& wave : model.waves) {
      for (std::size_t h = 0; h < wave.components.size(); ++h)
        integrand_.waves[h].push_back(wave.components[h]);
    }
    observables = model.phase_space.observables;
    measure = model.phase_space.measure;
    selection = make_selection(model.phase_space, model.acceptance.vetoes);
    variables = list_domain_variables(model.phase_space);
    PhaseSpace unbounded = model.phase_space;
    unbounded.is_inside = 1.0;
    veto_mask_ = make_selection(unbounded, model.acceptance.vetoes);
    if (model.acceptance.sample) {
      sample_ = select_sample_events(read_sample(*model.acceptance.sample, observables));
      sample_hash = sample_->sample_hash;
    }
  }

  ComplexExpr integrate_overlap(std::span<const ComplexExpr> left,
                                std::span<const ComplexExpr> right, const Box& box) const {
    if (const std::optional<ConstantBox> limits = find_constant_box(box))
      return sum_either_overlaps(integrand_, left, right, get_points(*limits, true));
    const ComplexExpr value = measure * make_overlap_integrand(integrand_, left, right);
    return {integrate_part(value.real(), box), integrate_part(value.imag(), box)};
  }

  ComplexExpr integrate_bare_overlap(std::span<const ComplexExpr> left,
                                     std::span<const ComplexExpr> right) const {
    const Expr& efficiency = integrand_.weight;
    const bool has_acceptance = sample_ || !model_.acceptance.vetoes.empty() ||
                                !is_constant(efficiency) || efficiency.value() != 1;
    return sum_either_overlaps({integrand_.waves}, left, right,
                               get_points(get_full_box(), !has_acceptance));
  }

  void check_compatible(const Domain& domain) const override {
    const auto& other = dynamic_cast<const Integrator&>(domain);
    const PhaseSpace& a = model_.phase_space;
    const PhaseSpace& b = other.model_.phase_space;
    if (a.parent_mass != b.parent_mass || a.masses != b.masses ||
        get_names(observables) != get_names(other.observables)) {
      throw_error("amplitude models that are combined in the observable '", observables[0].name(),
                  "' have different phase spaces; build them on the same one");
    }
    if (sort_vetoes(model_.acceptance.vetoes) != sort_vetoes(other.model_.acceptance.vetoes)) {
      throw_error(
          "amplitude models that are combined have different `vetoes`; a veto removes the events "
          "of all components, so give each model the same ones");
    }
    if (sample_hash.has_value() != other.sample_hash.has_value()) {
      throw_error(
          "only one of two combined amplitude models has a Sample as its `efficiency`, so only its "
          "density lacks the efficiency; give both the same Sample");
    }
  }

  Density make_density(const Expr& value,
                       const std::vector<Observable>& all_observables) const override {
    if (plot_ && !sample_)
      check_particle_order(model_.phase_space.plot.value(), integrand_.weight, value);
    std::vector<Observable> others = all_observables;
    std::erase_if(others, [&](const Observable& x) { return contains(observables, x); });
    for (const Observable& x : value.observables()) {
      if (contains(observables, x) || contains(others, x)) continue;
      throw_error("a shape that is normalised on phase space also depends on '", x.name(),
                  "', so it would need another integral over phase space for each event; use a "
                  "Product of separate shapes, or a Mapping by '",
                  x.name(), "'");
    }
    const auto integrate_box = [self = shared_from_this(), value, others](const Box& box) {
      return self->integrate_value(make_numerical_density(value, others).integral(box), box);
    };
    return {where(selection, value, 0.0), integrate_box};
  }

  IntegrationPointer make_points(const Expr& integrand, const Values& values) const override {
    if (plot_ && !sample_) return make_coarse_points(*plot_, integrand, veto_mask_, values);
    if (!sample_) {
      const Model extended = append_wave(model_, integrand);
      const PhaseSpaceSampler& sampler = *model_.phase_space.sampler;
      const std::vector<Expr> uniforms(observables.size(), 0.5);
      if (sampler.list_channels(extended, values, uniforms).size() >
          sampler.list_channels(model_, values, uniforms).size())
        return draw_sampled_points(extended, veto_mask_);
    }
    return get_points(get_full_box(), true);
  }

  Proposal make_proposal(const Expr& marginal, const Region& region,
                         const Values& values) const override {
    const ProposalTarget target{*this, marginal, values, make_points(marginal, values)};
    if (sample_) return propose_sample_events(target);
    std::vector<Observable> uniforms = make_uniforms(*this, observables.size() + 1);
    const std::vector<Expr> arguments(uniforms.begin(), uniforms.end() - 1);
    Proposal proposal =
        mix_channels(plot_ ? list_dalitz_channels(*plot_, target, arguments)
                           : model_.phase_space.sampler->list_channels(
                                 append_wave(model_, marginal), values, arguments),
                     target, region, model_.phase_space.is_inside, std::move(uniforms));
    for (std::size_t k = 0; k < observables.size(); ++k)
      proposal.density = substitute(proposal.density, observables[k], proposal.coordinates[k]);
    return proposal;
  }

 private:
  ConstantBox get_full_box() const {
    ConstantBox limits;
    for (const Observable& x : observables) limits.emplace_back(x.lower(), x.upper());
    return limits;
  }

  /// Returns the limits of `box` if it has a side with constant limits for each observable.
  std::optional<ConstantBox> find_constant_box(const Box& box) const {
    ConstantBox limits;
    for (const Observable& x : observables) {
      const BoxSide* const side = find_side(box, x);
      if (side == nullptr || !is_constant(side->lower) || !is_constant(side->upper)) return {};
      limits.emplace_back(side->lower.value(), side->upper.value());
    }
    return limits;
  }

  /// Returns a function that is 1 within `limits` and outside the vetoes, and 0 elsewhere.
  Expr make_mask(const ConstantBox& limits) const {
    Expr mask = veto_mask_;
    for (std::size_t k = 0; k < observables.size(); ++k) {
      const Observable& x = observables[k];
      if (limits[k].first > x.lower()) mask = where(x < limits[k].first, 0.0, mask);
      if (limits[k].second < x.upper()) mask = where(x > limits[k].second, 0.0, mask);
    }
    return mask;
  }

  /// Returns the integral of `value`, a density in the observables, over the sides of `box`.
  Expr integrate_value(const Expr& value, const Box& box) const {
    Expr remainder = value;
    for (const Observable& x : observables) remainder = substitute(remainder, x, 0.0);
    const std::optional<ConstantBox> limits = find_constant_box(box);
    if (!limits || remainder.node().is_varying) return integrate_part(value, box);
    return sum_over_points((ComplexExpr(value) / measure).real(),
                           make_box_points({.weight = value}, *limits));
  }

  Expr integrate_part(const Expr& value, const Box& box) const {
    if (is_zero(value)) return value;
    if (std::ranges::none_of(observables, [&](const Observable& x) { return find_side(box, x); }))
      return where(selection, value, 0.0);
    if (!plot_ || sample_) {
      throw_error("a model that is normalised on ", sample_ ? "a Sample" : "Monte Carlo points",
                  " has no integrals over bins and no marginal densities; fit unbinned events, "
                  "give a column for each observable, and use project() for distributions");
    }
    return integrate_plot_part(
        *plot_, is_constant(veto_mask_) ? value : where(veto_mask_, value, 0.0), box);
  }

  /// Returns the events on the domain, with weights that add up to its volume.
  IntegrationPointer select_sample_events(WeightedPoints events) const {
    const std::uint64_t hash = hash_points(events);
    const std::size_t row_count = events.weights.size();
    const Array<double> is_selected = std::move(
        evaluate_at_points({selection}, *make_fixed_points(observables, events, 0), {})[0]);
    const auto compact = [&](std::vector<double>& column) {
      std::size_t count = 0;
      for (std::size_t k = 0; k < row_count; ++k) {
        if (is_selected[k] != 0) column[count++] = column[k];
      }
      column.resize(count);
    };
    std::ranges::for_each(events.columns, compact);
    compact(events.weights);
    events.replicate_count = events.weights.size();
    const double total = std::reduce(events.weights.begin(), events.weights.end());
    if (!(total > 0)) {
      throw_error("Sample: ", events.weights.size(), " of its ", row_count,
                  " events lie inside phase space and outside the vetoes, and their weights add up "
                  "to ",
                  total, "; that sum must be positive, and squared masses are in GeV^2");
    }
    const IntegrationPointer uniform = make_box_points({}, get_full_box());
    const std::span<const double> volumes = uniform->get_weights();
    const double scale = std::reduce(volumes.begin(), volumes.end()) / total;
    for (double& weight : events.weights) weight *= scale;
    return make_fixed_points(observables, std::move(events), hash);
  }

  /// Returns the Monte Carlo `points` with the weight 0 where `mask` is 0, which keeps the runs.
  IntegrationPointer mask_points(const IntegrationPointer& points, const Expr& mask) const {
    if (is_constant(mask)) return points;
    const Expr weight = where(mask, points->get_weight_variable(), 0.0);
    WeightedPoints masked{
        {}, to_vector(evaluate_at_points({weight}, *points, {})[0]), points->replicate_count};
    for (std::size_t k = 0; k < observables.size(); ++k)
      masked.columns.emplace_back(points->get_column(k).begin(), points->get_column(k).end());
    return make_fixed_points(observables, std::move(masked), points->sample_hash);
  }

  /// Returns points for `integrand` within `limits`, with the vetoes and the Sample.
  IntegrationPointer make_box_points(const Integrand& integrand, const ConstantBox& limits) const {
    if (sample_)
      return limits == get_full_box() ? sample_ : mask_points(sample_, make_mask(limits));
    if (plot_) return make_rule_points(*plot_, integrand, make_mask(limits));
    const Expr mask = make_mask(limits);
    return is_constant(mask) ? get_points(get_full_box(), false)
                             : draw_sampled_points(model_, mask);
  }

  IntegrationPointer make_bare_points() const {
    if (plot_) return make_rule_points(*plot_, {integrand_.waves}, 1.0);
    return draw_sampled_points(model_, 1.0);
  }

  /// Returns the cached points for the model's waves, with its acceptance or without it.
  IntegrationPointer get_points(const ConstantBox& limits, bool is_accepted) const {
    constexpr std::size_t max_cached_boxes = 64;
    const std::pair key(is_accepted, limits);
    {
      const std::scoped_lock lock(mutex_);
      if (const auto entry = points_.find(key); entry != points_.end()) return entry->second;
    }
    IntegrationPointer points =
        is_accepted ? make_box_points(integrand_, limits) : make_bare_points();
    const std::scoped_lock lock(mutex_);
    if (points_.size() == max_cached_boxes) points_.clear();
    return points_.emplace(key, std::move(points)).first->second;
  }

  Model model_;  // without its integrator
  std::optional<DalitzSpace> plot_;
  Integrand integrand_;
  Expr veto_mask_;  // unlike `selection`, it does not test the boundary
  IntegrationPointer sample_;
  mutable std::map<std::pair<bool, ConstantBox>, IntegrationPointer> points_;
  mutable ForkSafeMutex mutex_{[this] { reconstruct_object(points_); }};
};

std::shared_ptr<const Integrator> make_integrator(const Model& model) {
  return std::make_shared<const Integrator>(model);
}

DomainPointer get_domain(const Model& model) { return model.integrator; }

ComplexExpr integrate_overlap(const Model& model, std::span<const ComplexExpr> left,
                              std::span<const ComplexExpr> right, const Box& box) {
  return model.integrator->integrate_overlap(left, right, box);
}

ComplexExpr integrate_bare_overlap(const Model& model, std::span<const ComplexExpr> left,
                                   std::span<const ComplexExpr> right) {
  return model.integrator->integrate_bare_overlap(left, right);
}

}  // namespace femtobarn::amplitudes
