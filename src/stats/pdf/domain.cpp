#include "stats/pdf/domain.hpp"

#include <algorithm>
#include <unordered_set>

#include "core/error_message.hpp"
#include "stats/pdf/boundary_correction.hpp"
#include "stats/pdf/kinds.hpp"

namespace femtobarn::stats {
namespace {

bool models_any(const std::vector<Observable>& observables, const Domain& domain) {
  return std::ranges::any_of(domain.observables,
                             [&](const Observable& x) { return contains(observables, x); });
}

/// Returns the first of `domains` that shares an observable with `domain`, or null.
DomainPointer find_overlapping_domain(const std::vector<DomainPointer>& domains,
                                      const Domain& domain) {
  const auto found = std::ranges::find_if(
      domains, [&](const DomainPointer& other) { return models_any(other->observables, domain); });
  return found == domains.end() ? nullptr : *found;
}

/// Returns the factors of a Product, with those in the observables of `domain` merged into one that
/// is normalised on it. Returns nothing if that would merge all of them.
std::optional<std::vector<Shape>> restrict_factors(const std::vector<Shape>& factors,
                                                   const DomainPointer& domain) {
  std::vector<Shape> merged;
  std::vector<Shape> others;
  for (const Shape& factor : factors)
    (models_any(factor.observables(), *domain) ? merged : others).push_back(factor);
  if (others.empty()) return {};
  others.push_back(restrict_to_domain(merged.size() == 1 ? merged[0] : Product(merged), domain));
  return others;
}

}  // namespace

const DomainVariable& Domain::get_variable(std::string_view name) const {
  const auto found = std::ranges::find(variables, name, &DomainVariable::name);
  if (found == variables.end()) throw_error("phase space has no variable '", name, "'");
  return *found;
}

std::vector<DomainPointer> list_domains(const Shape& shape) {
  std::vector<DomainPointer> domains;
  std::unordered_set<const void*> visited;
  for (std::vector<const ShapeNode*> pending{&shape.node()}; !pending.empty();) {
    const ShapeNode& node = *pending.back();
    pending.pop_back();
    if (node.domain && visited.insert(node.domain.get()).second) domains.push_back(node.domain);
    if (node.domain || node.parts.empty() || !visited.insert(&node).second) continue;
    for (std::size_t k = node.parts.size(); k-- > 0;) pending.push_back(&node.parts[k].node());
  }
  return domains;
}

DomainPointer find_domain(const Shape& shape, std::string_view name) {
  for (const DomainPointer& domain : list_domains(shape)) {
    if (std::ranges::count(domain->variables, name, &DomainVariable::name) > 0) return domain;
  }
  return nullptr;
}

std::optional<Expr> make_domain_selection(const Shape& shape) {
  const ShapeNode& node = shape.node();
  if (node.domain) return node.domain->selection;
  // The components of a Sum have the same domains.
  if (!node.components.empty()) return make_domain_selection(node.components[0]);
  std::optional<Expr> selection;
  const auto require = [&](const Expr& condition) {
    selection = selection ? *selection * condition : condition;
  };
  for (const auto& [interval, branch] : node.branches) {
    if (const std::optional<Expr> condition = make_domain_selection(branch)) {
      const Expr& selector = node.selector.value();
      require(where((selector < interval.lower) | (selector > interval.upper), 1.0, *condition));
    }
  }
  for (std::size_t k = 0; k < node.parts.size() && !node.selector; ++k) {
    if (const std::optional<Expr> condition = make_domain_selection(node.parts[k]))
      require(*condition);
  }
  return selection;
}

Shape restrict_to_domain(const Shape& shape, const DomainPointer& domain) {
  ShapeNode node = shape.node();
  const auto has_observable = [&](const Observable& x) { return contains(node.observables, x); };
  if (!std::ranges::all_of(domain->observables, has_observable)) {
    throw_error(node.kind, " has only some of the observables of the amplitude model, which are '",
                domain->observables[0].name(), "' and others; multiply it by Uniform in the rest");
  }
  std::optional<std::vector<Shape>> parts;
  if (node.selector || !node.components.empty()) {
    parts = node.parts;
    for (Shape& part : *parts) {
      if (!find_overlapping_domain(list_domains(part), *domain))
        part = restrict_to_domain(part, domain);
    }
    if (!node.components.empty()) node.components = *parts;
    for (std::size_t k = 0; k < node.branches.size(); ++k) node.branches[k].shape = (*parts)[k];
  } else if (node.kind == "Product") {
    parts = restrict_factors(node.parts, domain);
  }
  if (!parts) {
    node.domain = domain;
    node.is_restricted = true;
    node.sign_guards.clear();
    node.positive_arguments.clear();
  }
  node.parts = parts ? *parts : std::vector{correct_for_boundary(shape, domain->selection)};
  return Shape(std::make_shared<const ShapeNode>(std::move(node)));
}

std::optional<Density> make_domain_density(const Expr& value, const std::vector<Shape>& parts,
                                           const std::vector<Observable>& observables) {
  DomainPointer first;
  for (const Shape& part : parts) {
    for (const DomainPointer& domain : list_domains(part)) {
      if (first) first->check_compatible(*domain);
      if (!first) first = domain;
    }
  }
  return first ? std::optional(first->make_density(value, observables)) : std::nullopt;
}

std::vector<Shape> restrict_to_common_domains(const std::vector<Shape>& components) {
  std::vector<DomainPointer> common;
  for (const Shape& component : components) {
    for (const DomainPointer& domain : list_domains(component)) {
      if (const DomainPointer known = find_overlapping_domain(common, *domain)) {
        known->check_compatible(*domain);
      } else {
        common.push_back(domain);
      }
    }
  }
  std::vector<Shape> restricted = components;
  for (const DomainPointer& domain : common) {
    for (Shape& component : restricted) {
      const bool has_domain = find_overlapping_domain(list_domains(component), *domain) != nullptr;
      if (!has_domain && domain->sample_hash) {
        throw_error(
            "Sum: the efficiency of the amplitude model is a Sample, so its density lacks "
            "the efficiency, but that of the ",
            component.kind(),
            " does not; divide that shape by the efficiency, and add it as "
            "Background(model, shape, apply_efficiency=True)");
      }
      // Only some categories of a Simultaneous model may have the domain.
      if (!has_domain || component.node().selector)
        component = restrict_to_domain(component, domain);
    }
  }
  return restricted;
}

}  // namespace femtobarn::stats
