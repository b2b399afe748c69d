#pragma once

// A domain is a support that is not a box, such as a Dalitz plot without its vetoes. A shape that
// has one is normalised on it, and so is each shape that is added to it or multiplies it.

#include <memory>
#include <optional>

#include "femtobarn/stats/shape.hpp"
#include "stats/pdf/density.hpp"

namespace femtobarn::graph {
class IntegrationPoints;
}  // namespace femtobarn::graph

namespace femtobarn::stats {

/// A function of a domain's observables along which it is binned.
struct DomainVariable {
  std::string name;
  Expr value;
  Interval range;
};

/// A map from independent uniform numbers in (0, 1) to points of a domain.
struct Proposal {
  std::vector<Observable> uniforms;
  std::vector<Expr> coordinates;  ///< by observable of the domain, as functions of `uniforms`
  Expr density;                   ///< of the points, as a function of `uniforms`
};

/// Immutable and thread-safe.
class Domain {
 public:
  virtual ~Domain() = default;

  /// Throws unless shapes on this domain and on `other` can be components of one Sum.
  virtual void check_compatible(const Domain& other) const = 0;

  /// Returns the density that equals `value` on this domain and 0 elsewhere. `all_observables` are
  /// those of the domain and any others over which the density is normalised.
  [[nodiscard]] virtual Density make_density(
      const Expr& value, const std::vector<Observable>& all_observables) const = 0;

  /// Returns points on which the weighted sum of `integrand` / `measure` is the integral of
  /// `integrand` over the domain, at the parameter `values`. A quadrature has a relative error of
  /// about 1e-4, which suffices for bins. `integrand` has no observables but the domain's.
  [[nodiscard]] virtual std::shared_ptr<const IntegrationPoints> make_points(
      const Expr& integrand, const Values& values) const = 0;

  /// Returns a proposal whose density resembles `marginal` at the parameter `values`. Without
  /// a `sample_hash`, it is positive on the whole of `region`.
  [[nodiscard]] virtual Proposal make_proposal(const Expr& marginal, const Region& region,
                                               const Values& values) const = 0;

  /// Returns the one of `variables` that has `name`.
  [[nodiscard]] const DomainVariable& get_variable(std::string_view name) const;

  std::vector<Observable> observables;
  Expr measure = 1.0;    ///< The density of a uniform distribution on the domain, up to a factor.
  Expr selection = 1.0;  ///< 1 on the domain and 0 elsewhere. It has no parameters.
  /// The first `observables.size()` of these determine a point.
  std::vector<DomainVariable> variables;
  /// Identifies the simulated events that define the efficiency, if any do. Densities then lack the
  /// factor of the efficiency, and are normalised on those events.
  std::optional<std::uint64_t> sample_hash;
};

using DomainPointer = std::shared_ptr<const Domain>;

/// Returns the distinct domains in the tree of `shape`, in pre-order.
std::vector<DomainPointer> list_domains(const Shape& shape);

/// Returns an expression that is 0 for the events that the domains of `shape` exclude, and 1 for
/// all others. Returns nothing if `shape` has no domain.
std::optional<Expr> make_domain_selection(const Shape& shape);

/// Returns the domain of `shape` that has the observable or the variable `name`, or null.
DomainPointer find_domain(const Shape& shape, std::string_view name);

/// Returns `shape`, which models the observables of `domain` but has no domain on them, normalised
/// on `domain`. The result has the kind and the arguments of `shape`.
Shape restrict_to_domain(const Shape& shape, const DomainPointer& domain);

/// Returns the density `value`, which combines those of `parts` and is normalised over
/// `observables`, if one of the parts has a domain.
std::optional<Density> make_domain_density(const Expr& value, const std::vector<Shape>& parts,
                                           const std::vector<Observable>& observables);

/// Returns the `components` of a Sum, with each normalised on the domains that any of them has.
std::vector<Shape> restrict_to_common_domains(const std::vector<Shape>& components);

}  // namespace femtobarn::stats
