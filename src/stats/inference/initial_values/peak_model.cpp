#include "stats/inference/initial_values/peak_model.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/error_message.hpp"
#include "stats/inference/initial_values/equations.hpp"
#include "stats/inference/initial_values/rounding.hpp"
#include "stats/pdf/node.hpp"

namespace femtobarn::stats::initial_values {
namespace {

/// Returns the argument at which `shape` peaks, if it is a peak shape.
std::optional<Expr> find_location(const Shape& shape) {
  if (shape.kind() == "LogNormal") return {};  // its location is that of ln x
  for (const ShapeArgument& argument : shape.arguments()) {
    const Expr* const location = std::get_if<Expr>(&argument.value);
    if (argument.role == ArgumentRole::location && location != nullptr) return *location;
  }
  return {};
}

std::vector<WidthArgument> list_widths(const Shape& shape) {
  constexpr double landau_fwhm_in_scales = 4.02;
  const std::string_view kind = shape.kind();
  std::vector<WidthArgument> widths;
  for (const ShapeArgument& argument : shape.arguments()) {
    const Expr* const value = std::get_if<Expr>(&argument.value);
    if (argument.role != ArgumentRole::width || value == nullptr) continue;
    const bool is_fwhm = argument.name == "width";
    WidthArgument& width = widths.emplace_back(*value, is_fwhm ? fwhm_in_sigmas : 1, 1);
    if (kind == "Landau") width.unit = fwhm_in_sigmas / landau_fwhm_in_scales;
    if (kind == "Voigtian") width.fraction = is_fwhm ? 0.4 : 0.7;
    if (kind == "BifurcatedGaussian") width = {*value, std::sqrt(2.0), std::sqrt(0.5)};
  }
  return widths;
}

/// Returns the first peak shape of a resolution, if it has one.
const ModelNode* find_core(const ModelNode& resolution) {
  if (resolution.type == ModelNode::Type::resolution) return &resolution;
  for (const ModelNode& child : resolution.children) {
    if (const ModelNode* const core = find_core(child)) return core;
  }
  return nullptr;
}

std::set<std::string> list_free_names(const Expr& formula) {
  std::set<std::string> names;
  for (const Parameter& parameter : list_free_parameters(formula.parameters()))
    names.insert(parameter.name());
  return names;
}

/// Whether a component of `sum` that has lines has a weight with a parameter that may be negative.
bool has_signed_peak_weight(const ModelNode& sum) {
  const std::vector<Expr>& weights = sum.shape.node().coefficients;
  for (std::size_t k = 0; k < sum.children.size(); ++k) {
    if (sum.children[k].lines.empty()) continue;
    for (const Parameter& parameter : list_free_parameters(weights[k].parameters())) {
      if (parameter.lower() < 0) return true;
    }
  }
  return false;
}

bool is_same_location(const Expr& a, const Expr& b) {
  return &a.node() == &b.node() ||
         (list_free_names(a).empty() && list_free_names(b).empty() && a.evaluate() == b.evaluate());
}

}  // namespace

std::vector<Expr> list_formulas(const ShapeArgument& argument) {
  if (const auto* const formula = std::get_if<Expr>(&argument.value)) return {*formula};
  if (const auto* const formulas = std::get_if<std::vector<Expr>>(&argument.value))
    return *formulas;
  return {};
}

PeakModel::PeakModel(const Shape& shape, Interval range, ParameterOverrides overrides,
                     std::optional<Interval> data_extent)
    : overrides_(std::move(overrides)),
      search_range_(range),
      data_extent_(data_extent.value_or(range)),
      root_(classify_shape(shape, false)) {
  for (const std::vector<std::size_t>& line_indices : group_lines()) add_slot(line_indices);
  if (overrides_.limit_names.empty()) merge_equal_bounds();
}

ModelNode PeakModel::classify_shape(const Shape& shape, bool is_resolution) {
  using enum ModelNode::Type;
  ModelNode node{shape};
  const std::size_t first_line = lines_.size();
  if (shape.kind() == "Sum" || shape.kind() == "Product") {
    node.type = shape.kind() == "Sum" ? sum : product;
    for (const Shape& child : shape.children())
      node.children.push_back(classify_shape(child, is_resolution));
    if (node.type == sum && has_signed_peak_weight(node)) allows_deficits_ = true;
  } else if (shape.kind() == "Convolution") {
    node.type = convolution;
    node.children.push_back(classify_shape(shape.get_argument<Shape>("shape"), is_resolution));
    node.children.push_back(classify_shape(shape.get_argument<Shape>("resolution"), true));
    const ModelNode* const core = find_core(node.children[1]);
    for (const std::size_t index : node.children[0].lines) {
      Line& line = lines_[index];
      line.signature += make_signature(node.children[1].shape);
      if (core != nullptr)
        line.widths.insert(line.widths.end(), core->widths.begin(), core->widths.end());
    }
  } else if (const std::optional<Expr> location = find_location(shape)) {
    node.type = is_resolution ? resolution : peak;
    node.widths = list_widths(shape);
    if (!is_resolution) lines_.push_back({*location, node.widths, make_signature(shape)});
  } else if (!is_resolution) {
    ++background_count_;
    if (shape.kind() == "Exponential") {
      if (const auto slope = get_free_parameter(shape.get_argument<Expr>("slope")))
        slope_names_.insert(slope->name());
    }
  }
  node.lines.resize(lines_.size() - first_line);
  std::iota(node.lines.begin(), node.lines.end(), first_line);
  return node;
}

/// The signature has the kind and each setting of an argument that influences a trial fit.
std::string PeakModel::make_signature(const Shape& shape) const {
  std::string signature(shape.kind());
  for (const ShapeArgument& argument : shape.arguments()) {
    for (const Expr& formula : list_formulas(argument)) {
      if (const std::optional<Parameter> parameter = get_free_parameter(formula)) {
        const bool uses_start = argument.role == ArgumentRole::tail ||
                                overrides_.start_names.contains(parameter->name());
        signature += format_message(" [", parameter->lower(), ", ", parameter->upper(), "] ",
                                    uses_start ? parameter->start() : 0);
      } else if (list_free_names(formula).empty() && formula.observables().empty()) {
        signature += format_message(" ", formula.evaluate());
      } else {
        signature += format_message(" ", &formula.node());
      }
    }
  }
  for (const Shape& child : shape.children()) signature += " (" + make_signature(child) + ")";
  return signature;
}

/// Returns the indices of the lines of each slot. A line joins a slot if its location has no free
/// parameter that earlier lines lack, so `mean + 0.5` follows `mean` but `mean + shift` does not.
std::vector<std::vector<std::size_t>> PeakModel::group_lines() const {
  std::vector<std::set<std::string>> names;
  names.reserve(lines_.size());
  for (const Line& line : lines_) names.push_back(list_free_names(line.location));
  std::vector<std::size_t> order(lines_.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](std::size_t index) {
    return std::pair(names[index].size(), !get_free_parameter(lines_[index].location));
  });

  std::vector<std::vector<std::size_t>> groups;
  std::map<std::string, std::size_t> group_by_name;
  for (const std::size_t index : order) {
    std::size_t group = 0;
    if (names[index].empty()) {
      while (group < groups.size() &&
             !is_same_location(lines_[groups[group][0]].location, lines_[index].location))
        ++group;
    }
    for (const std::string& name : names[index])
      group = std::max(group, group_by_name.emplace(name, groups.size()).first->second);
    if (group == groups.size()) groups.emplace_back();
    groups[group].push_back(index);
  }
  std::ranges::sort(groups, {}, [&](const std::vector<std::size_t>& group) {
    return std::pair(lines_[group[0]].location.evaluate(), group[0]);
  });
  return groups;
}

void PeakModel::add_slot(const std::vector<std::size_t>& line_indices) {
  std::string signature;
  std::vector<std::vector<Line*>> anchors;
  Interval bounds{infinity, -infinity};
  for (const std::size_t index : line_indices) {
    Line& line = lines_[index];
    line.slot = slots_.size();
    while (line.anchor < anchors.size() &&
           !is_same_location(anchors[line.anchor][0]->location, line.location))
      ++line.anchor;
    if (line.anchor == anchors.size()) anchors.emplace_back();
    anchors[line.anchor].push_back(&line);
    signature += line.signature + ";";
    const auto [lower, upper] = find_location_bounds(line.location);
    bounds = {std::min(bounds.lower, lower), std::max(bounds.upper, upper)};
  }
  for (std::vector<Line*>& concentric : anchors) {
    std::ranges::stable_sort(concentric, {}, [](const Line* line) {
      return line->widths.empty() ? 0 : line->widths[0].value.evaluate() / line->widths[0].unit;
    });
    for (std::size_t rank = 0; rank < concentric.size(); ++rank) {
      concentric[rank]->concentric_count = concentric.size();
      if (concentric.size() > 1) concentric[rank]->width_scale = 0.7 * std::pow(2.3, rank);
    }
  }
  const std::optional<Parameter> location = get_free_parameter(lines_[line_indices[0]].location);
  const bool is_bounded = bounds.lower > search_range_.lower ||
                          bounds.upper < search_range_.upper ||
                          (location && overrides_.limit_names.contains(location->name()));
  slots_.push_back({signature, is_bounded ? std::optional(bounds) : std::nullopt, anchors.size()});
}

/// Returns the part of the range that `location` can reach, if it is monotonic in each parameter.
Interval PeakModel::find_location_bounds(const Expr& location) const {
  const double start = location.evaluate();
  Interval bounds{start, start};
  for (const Parameter& parameter : list_free_parameters(location.parameters())) {
    if (overrides_.start_names.contains(parameter.name())) continue;
    const double at_lower = location.evaluate({{parameter.name(), parameter.lower()}});
    const double at_upper = location.evaluate({{parameter.name(), parameter.upper()}});
    if (!std::isfinite(at_lower) && !std::isfinite(at_upper)) return search_range_;
    bounds = {std::min({start, at_lower, at_upper}) + (bounds.lower - start),
              std::max({start, at_lower, at_upper}) + (bounds.upper - start)};
  }
  return {std::clamp(bounds.lower, search_range_.lower, search_range_.upper),
          std::clamp(bounds.upper, search_range_.lower, search_range_.upper)};
}

/// If all movable slots have the same bounds, those do not tell the slots apart. They become the
/// search range, and the slots take the peaks from left to right.
void PeakModel::merge_equal_bounds() {
  std::vector<PeakSlot*> movable;
  for (PeakSlot& slot : slots_) {
    if (!slot.bounds) return;
    if (get_length(*slot.bounds) > 0) movable.push_back(&slot);
  }
  if (movable.size() < 2) return;
  const Interval common = movable[0]->bounds.value_or(search_range_);
  const auto has_common_bounds = [&](const PeakSlot* slot) {
    return slot->bounds && slot->bounds->lower == common.lower &&
           slot->bounds->upper == common.upper;
  };
  if (!std::ranges::all_of(movable, has_common_bounds)) return;
  search_range_ = common;
  for (PeakSlot* const slot : movable) slot->bounds.reset();
}

}  // namespace femtobarn::stats::initial_values
