#include "femtobarn/graph/category.hpp"

#include <algorithm>

#include "core/error_message.hpp"
#include "graph/expression/node.hpp"

namespace femtobarn::graph {
namespace {

/// The attributes of a Category. Unlike any other observable's, its `identity` is not 0.
struct CategoryVariable : Variable {
  Category::States states;
};

Expr make_checked_category(std::string name, std::vector<int> values, Category::States states) {
  if (name.empty()) throw_error("a Category needs the name of a column");
  if (values.size() < 2 || std::ssize(values) > max_category_values) {
    throw_error("category '", name, "' has ", values.size(), " value(s); give 2 to ",
                max_category_values);
  }
  std::ranges::sort(values);
  if (const auto repeated = std::ranges::adjacent_find(values); repeated != values.end())
    throw_error("category '", name, "' has the value ", *repeated, " twice; give distinct values");
  auto variable = std::make_shared<CategoryVariable>();
  variable->name = std::move(name);
  variable->lower = values.front();
  variable->upper = values.back();
  variable->labels = std::move(values);
  variable->identity = 1;
  variable->states = std::move(states);
  return make_expr({.op = Op::observable, .variable = std::move(variable)});
}

std::vector<int> list_state_values(const Category::States& states) {
  std::vector<int> values(states.size());
  std::ranges::transform(states, values.begin(), &Category::States::value_type::second);
  return values;
}

}  // namespace

Category::Category(std::string name, const std::vector<int>& values)
    : Observable(make_checked_category(std::move(name), values, {})) {}

Category::Category(std::string name, const States& states)
    : Observable(make_checked_category(std::move(name), list_state_values(states), states)) {}

Category::Category(const Expr& category) : Observable(category) {
  if (!is_category(category))
    throw_error("observable '", name(), "' is continuous; expected a Category");
}

const std::vector<int>& Category::values() const { return node().variable->labels; }

const Category::States& Category::states() const {
  return static_cast<const CategoryVariable&>(*node().variable).states;
}

bool is_category(const Expr& expr) {
  return expr.node().op == Op::observable && expr.node().variable->identity != 0;
}

}  // namespace femtobarn::graph
