#include <algorithm>

#include "core/error_message.hpp"
#include "graph/backend/device_cost_model.hpp"
#include "graph/backend/input_columns.hpp"
#include "stats/pdf/decay_recognition.hpp"
#include "stats/pdf/kinds.hpp"
#include "stats/pdf/shape_function.hpp"

namespace femtobarn::stats {
namespace {

/// Returns whether each value of `column` is in `range` or NaN.
bool is_column_inside(const Column& column, Interval range) {
  constexpr std::size_t chunk_size = 1 << 20;
  const InputColumns rows(Data{{"column", column}}, std::vector<std::string>{"column"});
  Array<double> buffer;
  for (std::size_t first = 0; first < rows.count; first += chunk_size) {
    const InputColumns chunk = rows.slice_rows(first, std::min(chunk_size, rows.count - first));
    const double* const values = convert_to_doubles(chunk.columns[0], host, buffer);
    if (std::any_of(values, values + chunk.count,
                    [&](double value) { return value < range.lower || value > range.upper; }))
      return false;
  }
  return true;
}

}  // namespace

std::string_view Shape::kind() const { return node_->definition->kind.name; }
const std::vector<ShapeArgument>& Shape::arguments() const { return node_->arguments; }

bool Shape::has_argument(std::string_view name) const {
  return find_argument(*node_, name) != nullptr;
}

std::vector<Shape> Shape::children() const {
  std::vector<Shape> shapes;
  for (const ShapeArgument& argument : arguments()) {
    if (const auto* shape = std::get_if<Shape>(&argument.value)) {
      shapes.push_back(*shape);
    } else if (const auto* list = std::get_if<std::vector<Shape>>(&argument.value)) {
      shapes.insert(shapes.end(), list->begin(), list->end());
    } else if (const auto* categories = std::get_if<CategoryShapes>(&argument.value)) {
      for (const auto& category : *categories) shapes.push_back(category.second);
    }
  }
  return shapes;
}

const CategoryNameLists& Shape::category_names() const { return node_->category_names; }
const std::vector<Parameter>& Shape::parameters() const { return node_->parameters; }
const std::vector<Observable>& Shape::observables() const { return node_->observables; }
const std::vector<Observable>& Shape::conditions() const { return node_->conditions; }
const std::optional<Expr>& Shape::yield() const { return node_->yield; }

Array<double> Shape::density(const Data& points, const Values& values, const Ranges& ranges,
                             const Device& device) const {
  Region region(ranges, list_all_observables(*this));
  std::vector<Observable> evaluated;
  std::vector<Observable> integrated;
  for (const Observable& x : observables())
    (points.contains(x.name()) ? evaluated : integrated).push_back(x);
  if (evaluated.empty())
    throw_error("the points have no column for the observable '", integrated[0].name(), "'");
  std::vector<Observable> columns = evaluated;
  columns.insert(columns.end(), conditions().begin(), conditions().end());
  std::vector<std::string> labels = get_names(columns);
  const InputColumns rows(points, labels);
  labels.insert(labels.begin(), "density");
  for (std::size_t k = evaluated.size(); k < columns.size() && may_contain_decay(*this); ++k) {
    const Extent extent = region[columns[k]];
    if (is_column_inside(rows.columns[k], extent.hull)) continue;
    region = region.with_interval(columns[k], {-infinity, infinity}, extent.core);
    labels.push_back(format_message("(unbounded) ", k));
  }
  ShapeFunction function(*this, {std::move(labels), ranges, device.instruction_set()}, values, {},
                         [&](std::span<const Expr>) -> CompiledFunction::Definition {
                           Expr value =
                               integrate_region(normalise(*this, region), integrated, region);
                           for (const Observable& x : evaluated)
                             value = value + 0.0 * x;  // propagates a NaN
                           return {.rows = {Region().restrict(value, evaluated)},
                                   .columns = {columns.begin(), columns.end()}};
                         });
  const Plan& plan = function.get_plan();
  DeviceCostModel cost_model;
  cost_model.add_map_cost(plan, plan.rows, static_cast<double>(rows.count));
  cost_model.add_transfer_cost(static_cast<double>(rows.count * (columns.size() + 1)));
  const int gpu = cost_model.select_device(device, rows.gpu).gpu();
  return std::move(function.evaluate_rows(rows.columns, gpu)[0]);
}

double Shape::integral(const Ranges& part, const Values& values, const Ranges& ranges) const {
  if (!conditions().empty())
    throw_error("the shape's integral depends on its condition '", conditions()[0].name(), "'");
  Ranges box = part;
  box.insert(ranges.begin(), ranges.end());
  const Region region(ranges, observables());
  const Region part_region(box, observables());
  ShapeFunction::Key key{{"integral"}, ranges};
  // One interval's limits are arguments, so that a loop over intervals compiles once. Other limits
  // are constants, which simplify an integral over several observables.
  const Observable& x = observables()[0];
  std::vector<double> limits;
  if (const Extent extent = part_region[x];
      observables().size() == 1 && extent.intervals.size() == 1) {
    limits = {extent.intervals[0].lower, extent.intervals[0].upper};
  } else {
    for (const auto& [name, intervals] : box)
      key.ranges[format_message("(part) ", name)] = intervals;
  }
  const auto define = [&](std::span<const Expr> ends) -> CompiledFunction::Definition {
    const Density density = normalise(*this, region);
    return {.scalars = {ends.empty() ? integrate_region(density, observables(), part_region)
                                     : density.integral({{x, ends[0], ends[1]}})}};
  };
  return ShapeFunction(*this, std::move(key), values, limits, define).get_scalar(0);
}

}  // namespace femtobarn::stats
