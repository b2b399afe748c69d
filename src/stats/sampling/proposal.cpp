#include "stats/sampling/proposal.hpp"

#include <algorithm>

#include "core/error_message.hpp"
#include "stats/pdf/domain.hpp"
#include "stats/sampling/typical_conditions.hpp"

namespace femtobarn::stats {
namespace {

/// Returns one domain of `model` for each set of observables that has any.
std::vector<DomainPointer> select_proposing_domains(const Shape& model) {
  std::vector<DomainPointer> selected;
  for (const DomainPointer& domain : list_domains(model)) {
    const auto first = std::ranges::find_if(selected, [&](const DomainPointer& other) {
      return std::ranges::any_of(domain->observables, [&](const Observable& x) {
        return contains(other->observables, x);
      });
    });
    if (first == selected.end()) {
      selected.push_back(domain);
    } else if ((*first)->sample_hash != domain->sample_hash) {
      throw_error(
          "events are drawn from a model's Sample, but the parts of this model have different "
          "efficiency samples; generate each part separately");
    }
  }
  return selected;
}

bool needs_quadrature_for_each_point(const Expr& function) {
  bool is_needed = false;
  visit_evaluated_nodes(function, [&](const Expr& expr) {
    const Op op = expr.node().op;
    is_needed = is_needed || (op == Op::integral && !expr.observables().empty());
    return expr.node().is_varying && op != Op::integral && op != Op::table;
  });
  return is_needed;
}

}  // namespace

SamplingProposal::SamplingProposal(const Shape& model, const GenerateOptions& options,
                                   const CategoryAxes& categories,
                                   const std::vector<Observable>& conditions,
                                   const std::vector<Array<double>>& condition_columns) {
  const std::vector<DomainPointer> domains = select_proposing_domains(model);
  has_domain = !domains.empty();
  // The proposal of a domain has one uniform number more than the domain has observables.
  const std::size_t observable_count = model.observables().size() + categories.axes.size();
  if (std::max(observable_count + domains.size(), conditions.size()) > TrialRound::max_axes) {
    throw_error("the model has ", observable_count, " observables and ", conditions.size(),
                " conditions; events can be drawn for at most ", TrialRound::max_axes,
                " observables and as many conditions");
  }
  const Region region(options.ranges, list_all_observables(model));
  const Density model_density = normalise(model, region);
  const auto make_marginal = [&](const std::vector<Observable>& kept) {
    std::vector<Observable> others = model.observables();
    std::erase_if(others, [&](const Observable& x) { return contains(kept, x); });
    const Expr value =
        others.empty() ? model_density.value : integrate_region(model_density, others, region);
    return region.restrict(tabulate_norms(value, model, Region()), kept);
  };
  std::vector<Observable> given;  // the variables whose values precede those of the observables
  given.reserve(categories.axes.size() + conditions.size());
  for (const CategoryAxis& axis : categories.axes) given.push_back(axis.selector);
  given.insert(given.end(), conditions.begin(), conditions.end());
  TypicalPoints points = select_typical_conditions(categories, conditions, condition_columns);

  Expr target = make_marginal(model.observables()) * categories.probability;
  CompiledFunction::Definition mapping;
  std::vector<Observable> remaining = order_by_conditioning(model);
  for (const DomainPointer& domain : domains) {
    const Proposal proposal = domain->make_proposal(
        average_over_points(make_marginal(domain->observables), given, points), region,
        options.values);
    for (const Observable& uniform : proposal.uniforms) {
      axes.push_back(uniform);
      cells.push_back({{{0, 1}, 1}});
      auxiliary_names.push_back(uniform.name());
    }
    for (std::size_t k = 0; k < domain->observables.size(); ++k) {
      target = substitute(target, domain->observables[k], proposal.coordinates[k]);
      mapping.rows.push_back(proposal.coordinates[k]);
      coordinate_names.push_back(domain->observables[k].name());
    }
    target = target / proposal.density;
    std::erase_if(remaining, [&](const Observable& x) { return contains(domain->observables, x); });
  }

  // A Formula may have a closed-form integral over the first of its two observables only.
  if (model.node().parts.empty() && remaining.size() == 2 &&
      needs_quadrature_for_each_point(make_marginal({remaining[0]})) &&
      !needs_quadrature_for_each_point(make_marginal({remaining[1]})))
    std::ranges::reverse(remaining);
  std::vector<Observable> variables = remaining;
  variables.insert(variables.end(), given.begin(), given.end());
  points.columns.insert(points.columns.begin(), remaining.size(), {});
  SequentialEnvelope envelope(variables, std::move(points), model.parameters(), options.values);
  std::vector<Observable> kept;
  std::vector<std::pair<Observable, Expr>> shifted;  // each observable as a function of the axes
  for (const Observable& x : remaining) {
    kept.push_back(x);
    const bool is_last = kept.size() == remaining.size();
    AxisEnvelope axis = envelope.add_axis(
        is_last && !has_domain ? target : make_marginal(kept) * categories.probability,
        kept.size() - 1, region[x].intervals,
        variables.size() == 1 && !has_domain ? fine_envelope : joint_envelope, is_last);
    const double area = sum_areas(axis.cells);
    expected_bound *= area;
    for (EnvelopeCell& cell : axis.cells) cell.height /= area;
    cells.push_back(std::move(axis.cells));
    density = std::move(axis.function);
    if (!axis.shift) {
      axes.push_back(x);
      continue;
    }
    const Observable offset(format_message("shifted ", x.name()), x.lower(), x.upper());
    Expr coordinate = offset + *axis.shift;
    for (const auto& [earlier, value] : shifted)
      coordinate = substitute(coordinate, earlier, value);
    shifted.emplace_back(x, coordinate);
    axes.push_back(offset);
    auxiliary_names.push_back(offset.name());
  }
  for (const auto& [x, coordinate] : shifted) {
    target = substitute(target, x, coordinate);
    mapping.rows.push_back(coordinate);
    coordinate_names.push_back(x.name());
  }
  for (const CategoryAxis& axis : categories.axes) {
    axes.push_back(axis.selector);
    cells.push_back(axis.cells);
  }

  mapping.columns.assign(axes.begin(), axes.end());
  mapping.columns.insert(mapping.columns.end(), conditions.begin(), conditions.end());
  const InstructionSet instruction_set = options.device.instruction_set();
  const auto compile_function = [&](const CompiledFunction::Definition& definition) {
    return std::make_unique<CompiledFunction>(definition, model.parameters(), options.values,
                                              instruction_set);
  };
  if (!mapping.rows.empty()) coordinates = compile_function(mapping);
  // The envelope is always built with the default instruction set, so that it is the same for every
  // device. Its last function can serve as the density only with that set.
  if (coordinates || instruction_set != Device().instruction_set())
    density = compile_function({.rows = {target}, .columns = mapping.columns});
}

}  // namespace femtobarn::stats
