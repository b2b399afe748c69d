#include "stats/sampling/category_axes.hpp"

#include <algorithm>
#include <utility>

#include "core/error_message.hpp"
#include "graph/expression/blinding.hpp"
#include "stats/likelihood/categories.hpp"
#include "stats/pdf/node.hpp"

namespace femtobarn::stats {
namespace {

/// An innermost shape of nested Simultaneous models.
struct Leaf {
  Shape shape;
  std::map<std::string, double> labels;  ///< by column, on the path to the shape
};

void collect_leaves(const Leaf& parent, std::vector<Leaf>& leaves) {
  const std::optional<Observable>& selector = parent.shape.node().selector;
  if (!selector || !is_simultaneous(parent.shape)) {
    leaves.push_back(parent);
    return;
  }
  for (const Branch& branch : parent.shape.node().branches) {
    Leaf child{branch.shape, parent.labels};
    child.labels[selector->name()] = branch.interval.lower;
    collect_leaves(child, leaves);
  }
}

/// Returns an expression that equals values[k] at the labels of the k-th leaf of `shape`, and
/// removes the used entries from `values`.
Expr select_by_labels(const Shape& shape, std::span<const Expr>& values) {
  const std::optional<Observable>& selector = shape.node().selector;
  if (!selector || !is_simultaneous(shape)) return std::exchange(values, values.subspan(1)).front();
  Expr result = 0.0;
  for (const Branch& branch : shape.node().branches) {
    result =
        where(*selector < branch.interval.lower, result, select_by_labels(branch.shape, values));
  }
  return result;
}

}  // namespace

CategoryAxes::CategoryAxes(const Shape& model, const GenerateOptions& options) {
  if (!model.yield() || !is_simultaneous(model)) return;
  std::vector<Leaf> leaves;
  collect_leaves({model, {}}, leaves);
  for (const Observable& x : model.conditions()) {
    const auto has_label = [&](const Leaf& leaf) { return leaf.labels.contains(x.name()); };
    const auto needs_value = [&](const Leaf& leaf) {
      return !has_label(leaf) && contains(leaf.shape.conditions(), x);
    };
    if (!options.conditions.contains(x.name()) && std::ranges::none_of(leaves, needs_value))
      axes.push_back({x});
  }
  if (axes.empty()) return;

  std::vector<double> fractions;
  for (const Leaf& leaf : leaves) {
    const Expr fraction = leaf.shape.yield().value_or(0) / model.yield().value_or(0);
    if (fractions.emplace_back(evaluate_unblinded(fraction, options.values)) >= 0) continue;
    throw_error("the yield of category ", leaf.labels.begin()->second,
                " is negative or NaN, so no events can be drawn; give values for which all yields "
                "are >= 0");
  }
  std::vector<Expr> probabilities(fractions.begin(), fractions.end());
  for (CategoryAxis& axis : axes) {
    const double lowest_label = axis.selector.lower() + 0.5;
    std::map<double, double> marginal;
    for (std::size_t k = 0; k < leaves.size(); ++k) {
      const auto [entry, is_default] =
          leaves[k].labels.try_emplace(axis.selector.name(), lowest_label);
      if (is_default) probabilities[k] = where(axis.selector > lowest_label, 0.0, probabilities[k]);
      marginal[axis.leaf_labels.emplace_back(entry->second)] += fractions[k];
    }
    for (const auto& [label, fraction] : marginal)
      axis.cells.push_back({{label, label}, fraction + 1e-300});
  }
  std::span<const Expr> remaining = probabilities;
  probability = select_by_labels(model, remaining);
}

}  // namespace femtobarn::stats
