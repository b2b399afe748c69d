#pragma once

// The nodes of the model tree. A node is a kind and its arguments, with the properties that follow
// from them. The functions that interpret a node are in the kind's entry of the table (kinds.hpp).

#include <set>

#include "femtobarn/stats/shapes.hpp"
#include "graph/expression/analysis.hpp"
#include "stats/pdf/density.hpp"

namespace femtobarn::amplitudes {
struct Model;
}  // namespace femtobarn::amplitudes

namespace femtobarn::stats {

class Domain;
struct Curve;
struct KindDefinition;

/// One bin of a Mapping, or one category of a Simultaneous model.
struct Branch {
  Interval interval;  ///< The values of the selector, closed at both ends.
  Shape shape;
};

/// An argument of a shape that must stay positive in a fit, such as a width.
struct PositiveArgument {
  std::string description;  ///< For messages, such as "Gaussian's sigma".
  Expr value;
};

struct ShapeNode {
  std::string kind;
  const KindDefinition* definition = nullptr;
  std::vector<ShapeArgument> arguments{};

  // KindDefinition::initialize derives all remaining members from the arguments.

  std::vector<Observable> observables{};
  std::vector<Observable> conditions{};
  std::vector<Parameter> parameters{};
  CategoryNameLists category_names{};
  std::optional<Expr> yield{};

  /// The shapes whose densities this shape's density uses. In a Mapping or a Simultaneous model
  /// their categories are numbered as in `category_names`, so they may differ from the children.
  std::vector<Shape> parts{};

  std::vector<Shape> components{};   ///< The terms of a Sum.
  std::vector<Expr> coefficients{};  ///< The yield or the fraction of each of `components`.

  /// The condition that selects one of `branches`, by which the data can be split.
  std::optional<Observable> selector{};
  std::vector<Branch> branches{};

  /// The lower bound of the support. It is set only if the tails fall, so that a convolution can
  /// integrate over the whole support.
  std::optional<double> support_lower_bound{};

  /// The names of the observables that occur in the arguments other than as a factor of a width.
  std::set<std::string> non_width_observables{};

  /// The density is non-negative if its parts and all of these are. Where one of them may be
  /// negative, a fit searches the density itself for negative values.
  std::vector<Expr> sign_guards{};
  std::vector<PositiveArgument> positive_arguments{};

  /// Caches the expression of a shape that is the same on every region, so that all uses of the
  /// shape share its subexpressions and tables.
  std::shared_ptr<const Curve> cached_curve{};
  std::shared_ptr<const Density> cached_density{};  ///< The same for two observables.

  /// The waves and the phase space of an amplitude model, or null for any other shape.
  std::shared_ptr<const amplitudes::Model> amplitude_model{};

  /// The support of this shape if it is not a box. The parts may have domains too; see domain.hpp.
  std::shared_ptr<const Domain> domain{};
  /// Whether the density is that of the only part, cut off at `domain` and normalised on it.
  bool is_restricted = false;

  int shape_count = 1;  ///< The size of the subtree, with a shape counted once for each use.
  int depth = 1;        ///< The height of the subtree.
};

/// Returns the density of `shape` on `region`, which is not necessarily normalised.
Density build_density(const Shape& shape, const Region& region);

/// Returns the normalised density of `shape` on `region`.
Density normalise(const Shape& shape, const Region& region);

/// Returns the region on which `parts[index]` of `shape` must be non-negative, given the shape's
/// own `region`. Returns nothing if only the shape as a whole must be non-negative.
std::optional<Region> get_part_region(const Shape& shape, std::size_t index, const Region& region);

/// Returns `density` with a table in place of each quadrature that depends only on a condition that
/// scales a width, such as a per-event error. The result is valid only within that condition's
/// range.
Expr tabulate_norms(const Expr& density, const Shape& shape, const Region& region);

/// Returns the observables of `shape`, followed by its conditions.
std::vector<Observable> list_all_observables(const Shape& shape);

}  // namespace femtobarn::stats
