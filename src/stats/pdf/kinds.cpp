#include "stats/pdf/kinds.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <mutex>

#include "core/error_message.hpp"
#include "femtobarn/graph/category.hpp"

namespace femtobarn::stats {
namespace {

const KindTable& get_kind_table() {
  // Unlike the guard of a static, a once_flag does not block a child that was forked meanwhile.
  static std::once_flag is_built;
  static const KindTable* table = nullptr;
  std::call_once(is_built, [] {
    auto entries = std::make_unique<KindTable>();
    for (const auto add_kinds :
         {add_peak_kinds, add_hypatia_kind, add_landau_kind, add_resonance_kinds,
          add_background_kinds, add_edge_kinds, add_decay_kinds, add_histogram_kinds,
          add_kernel_estimate_kind, add_shape_2d_kinds, add_sum_kind, add_product_kind,
          add_convolution_kind, add_mapping_kinds, add_formula_kinds, add_amplitude_kinds})
      add_kinds(*entries);
    table = entries.release();  // never destroyed, since static shapes may refer to it at exit
  });
  return *table;
}

template <class Range, class GetName>
std::string join_names(const Range& range, const GetName& get_name) {
  std::string joined;
  for (const auto& item : range)
    joined.append(joined.empty() ? "" : ", ").append(std::invoke(get_name, item));
  return joined;
}

const KindDefinition& get_kind_definition(std::string_view name) {
  const KindTable& table = get_kind_table();
  const auto get_name = [](const KindDefinition& entry) { return entry.kind.name; };
  const auto found = std::ranges::find(table, name, get_name);
  if (found == table.end())
    throw_error("unknown shape kind '", name, "'; the kinds are ", join_names(table, get_name));
  return *found;
}

ArgumentType get_value_type(const ArgumentValue& value) {
  return static_cast<ArgumentType>(value.index());
}

std::string_view describe_type(ArgumentType type) {
  constexpr std::array<std::string_view, std::variant_size_v<ArgumentValue>> descriptions{
      "omitted",
      "a Boolean",
      "an integer",
      "a number",
      "a string",
      "a list of numbers",
      "an expression",
      "a list of expressions",
      "an observable",
      "a list of observables",
      "a shape",
      "a list of shapes",
      "a list of categories with their shapes",
      "a record",
      "a list of records"};
  return descriptions[static_cast<std::size_t>(type)];
}

[[noreturn]] void throw_unknown_argument(const ShapeKind& kind, std::string_view name) {
  throw_error(kind.name, " has no argument '", name, "'; its arguments are ",
              join_names(kind.arguments, &ArgumentSpec::name));
}

/// Returns `value` with the type that `spec` declares. Throws if there is no conversion.
ArgumentValue convert_argument(std::string_view kind, const ArgumentSpec& spec,
                               ArgumentValue value) {
  using enum ArgumentType;
  const ArgumentType given = get_value_type(value);
  if (given == none ? spec.is_optional : given == spec.type || spec.type == none) return value;
  if (given == integer && (spec.type == real || spec.type == expression))
    return convert_argument(kind, spec, static_cast<double>(std::get<int>(value)));
  if (given == real && spec.type == expression) return Expr(std::get<double>(value));
  if (given == observable && spec.type == expression) return Expr(std::get<Observable>(value));
  if (given == observable && spec.type == observable_list)
    return std::vector{std::get<Observable>(value)};
  if (given == observable_list && spec.type == expression_list) {
    const auto& observables = std::get<std::vector<Observable>>(value);
    return std::vector<Expr>(observables.begin(), observables.end());
  }
  if (given == real_list) {
    const auto& numbers = std::get<std::vector<double>>(value);
    if (spec.type == expression_list) return std::vector<Expr>(numbers.begin(), numbers.end());
    if (spec.type == record_list && numbers.empty()) return std::vector<Record>();
  }
  throw_error(kind, "'s argument '", spec.name, "' is ", describe_type(given), "; it must be ",
              spec.type == none ? "given" : describe_type(spec.type));
}

/// Copies the category names of the parts to `node`. Throws if two parts disagree on a column.
void inherit_category_names(ShapeNode& node) {
  for (const Shape& part : node.parts) {
    for (const auto& [column, names] : part.category_names()) {
      if (node.category_names.try_emplace(column, names).first->second != names) {
        throw_error(node.kind, ": the column '", column,
                    "' has two lists of categories; give the same names in the same order");
      }
    }
  }
}

/// Throws if a Category and a Simultaneous model give a name of one column different numbers.
void check_named_states(const ShapeNode& node) {
  if (node.category_names.empty()) return;
  for (const Shape& part : node.parts) {
    for (const Observable& x : list_all_observables(part)) {
      const auto names = node.category_names.find(x.name());
      if (names == node.category_names.end() || !is_category(x)) continue;
      const Category category(x);
      for (int index = 0; const std::string& name : names->second) {
        const auto state = category.states().find(name);
        if (state == category.states().end() || state->second != index++) {
          throw_error(node.kind, ": the category '", name, "' of '", x.name(), "' has the index ",
                      &name - names->second.data(),
                      " in a Simultaneous model, which is not its value in the Category; give the "
                      "Simultaneous model the Category's values as labels");
        }
      }
    }
  }
}

Shape initialize_node(ShapeNode node) {
  node.definition->initialize(node);
  if (!node.definition->merges_categories) inherit_category_names(node);
  check_named_states(node);
  return Shape(std::make_shared<const ShapeNode>(std::move(node)));
}

}  // namespace

std::vector<ShapeKind> list_shape_kinds() {
  std::vector<ShapeKind> kinds;
  for (const KindDefinition& definition : get_kind_table()) kinds.push_back(definition.kind);
  return kinds;
}

const ShapeKind& get_shape_kind(std::string_view name) { return get_kind_definition(name).kind; }

Shape make_shape(std::string_view kind, std::map<std::string, ArgumentValue> arguments) {
  const ShapeKind& declaration = get_shape_kind(kind);
  std::vector<ArgumentValue> values;
  for (const ArgumentSpec& spec : declaration.arguments) {
    auto entry = arguments.extract(std::string(spec.name));
    values.push_back(entry ? std::move(entry.mapped()) : ArgumentValue());
  }
  if (!arguments.empty()) throw_unknown_argument(declaration, arguments.begin()->first);
  return make_shape_from_list(kind, std::move(values));
}

Shape make_shape_from_list(std::string_view kind, std::vector<ArgumentValue> values) {
  const KindDefinition& definition = get_kind_definition(kind);
  ShapeNode node{.kind = std::string(kind), .definition = &definition};
  for (std::size_t index = 0; const ArgumentSpec& spec : definition.kind.arguments) {
    node.arguments.push_back(
        {spec.name, spec.role, convert_argument(kind, spec, std::move(values.at(index++)))});
  }
  return initialize_node(std::move(node));
}

Shape renumber_categories(const Shape& shape, const CategoryNameLists& category_names) {
  const ShapeNode& original = shape.node();
  ShapeNode node{original.kind, original.definition, original.arguments};
  for (const auto& [column, names] : original.category_names)
    node.category_names.emplace(column, category_names.at(column));
  return initialize_node(std::move(node));
}

const ArgumentValue* find_argument(const ShapeNode& node, std::string_view name) {
  const auto found = std::ranges::find(node.arguments, name, &ShapeArgument::name);
  const bool is_given =
      found != node.arguments.end() && get_value_type(found->value) != ArgumentType::none;
  return is_given ? &found->value : nullptr;
}

const ArgumentValue& detail::get_argument_value(const ShapeNode& node, std::string_view name,
                                                ArgumentType type) {
  const auto found = std::ranges::find(node.arguments, name, &ShapeArgument::name);
  if (found == node.arguments.end()) throw_unknown_argument(node.definition->kind, name);
  if (const ArgumentType stored = get_value_type(found->value); stored != type) {
    throw_error(node.kind, "'s argument '", name, "' is ", describe_type(stored), ", not ",
                describe_type(type));
  }
  return found->value;
}

Record::Record(std::string kind, std::vector<RecordField> fields)
    : kind_(std::move(kind)),
      fields_(std::make_shared<const std::vector<RecordField>>(std::move(fields))) {}

const ArgumentValue* Record::find_field(std::string_view name) const {
  const auto found = std::ranges::find(*fields_, name, &RecordField::name);
  const bool is_given =
      found != fields_->end() && get_value_type(found->value) != ArgumentType::none;
  return is_given ? &found->value : nullptr;
}

ArgumentValue detail::convert_field(const Record& record, std::string_view name,
                                    ArgumentType type) {
  const ArgumentValue* value = record.find_field(name);
  return convert_argument(record.kind(), {.name = name, .role = ArgumentRole::other, .type = type},
                          value == nullptr ? ArgumentValue() : *value);
}

void apply_argument_checks(ShapeNode& node, const std::vector<ArgumentCheck>& checks) {
  using enum ArgumentSign;
  for (const auto& [name, expr, sign] : checks) {
    if ((sign == positive || sign == non_negative) && !is_constant(expr))
      node.positive_arguments.push_back({format_message(node.kind, "'s ", name), expr});
    if (expr.node().is_varying) continue;
    const double value = expr.evaluate();
    const char* requirement = nullptr;
    if (!std::isfinite(value)) requirement = "be finite";
    if (sign == positive && value <= 0) requirement = "be positive";
    if (sign == non_zero && value == 0) requirement = "not be 0";
    if (requirement != nullptr) {
      throw_error(node.kind, "'s ", name, is_constant(expr) ? " is " : " starts at ", value,
                  "; it must ", requirement);
    }
  }
}

}  // namespace femtobarn::stats
