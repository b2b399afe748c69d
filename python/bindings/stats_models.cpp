// The model tree. All kinds of shapes share one class, and their arguments are converted according
// to the types in the table of kinds.

#include <nanobind/stl/variant.h>

#include "stats.hpp"

namespace femtobarn::python {
namespace {

using namespace stats;
using namespace nb::literals;
using ArgumentDict = nb::typed<nb::dict, nb::str, nb::any>;

/// A value and its type. Python's `_convert_field` determines the type.
using TypedValue = std::pair<ArgumentType, nb::object>;

/// Converts `value` to the alternative of ArgumentValue that `type` denotes.
template <std::size_t index = 1>
ArgumentValue cast_argument(nb::handle value, ArgumentType type) {
  if constexpr (index == std::variant_size_v<ArgumentValue>) {
    return {};
  } else {
    using T = std::variant_alternative_t<index, ArgumentValue>;
    if (index != static_cast<std::size_t>(type)) return cast_argument<index + 1>(value, type);
    if constexpr (std::is_same_v<T, std::vector<double>>) {
      const auto array = nb::cast<nb::ndarray<const double, nb::c_contig, nb::device::cpu>>(value);
      return T(array.data(), array.data() + array.size());
    } else {
      return nb::cast<T>(value);
    }
  }
}

ArgumentValue cast_typed_value(const TypedValue& value) {
  return cast_argument(value.second, value.first);
}

nb::object convert_to_python(const ArgumentValue& value) {
  const auto convert = []<class T>(const T& alternative) -> nb::object {
    if constexpr (std::is_same_v<T, std::vector<double>>) {
      return to_python(Array<double>(alternative, host));
    } else {
      return nb::cast(alternative, nb::rv_policy::copy);
    }
  };
  return std::visit(convert, value);
}

Shape make_shape_from_dict(const std::string& kind, const ArgumentDict& arguments) {
  std::map<std::string, ArgumentValue> values;
  for (const auto& [name, value] : arguments) values[nb::cast<std::string>(name)];
  for (const ArgumentSpec& spec : get_shape_kind(kind).arguments) {
    const auto entry = values.find(std::string(spec.name));
    if (entry == values.end()) continue;
    const nb::object value = arguments[entry->first.c_str()];
    if (value.is_none()) continue;
    entry->second = spec.type == ArgumentType::none ? cast_typed_value(nb::cast<TypedValue>(value))
                                                    : cast_argument(value, spec.type);
  }
  return call_without_gil([&] { return make_shape(kind, std::move(values)); });
}

ArgumentDict get_argument_dict(const Shape& shape) {
  ArgumentDict arguments;
  for (const ShapeArgument& argument : shape.arguments())
    arguments[nb::cast(argument.name)] = convert_to_python(argument.value);
  return arguments;
}

void bind_kind_table(nb::module_& module) {
  nb::enum_<ArgumentType>(module, "ArgumentType")
      .value("none", ArgumentType::none)
      .value("boolean", ArgumentType::boolean)
      .value("integer", ArgumentType::integer)
      .value("real", ArgumentType::real)
      .value("string", ArgumentType::string)
      .value("real_list", ArgumentType::real_list)
      .value("expression", ArgumentType::expression)
      .value("expression_list", ArgumentType::expression_list)
      .value("observable", ArgumentType::observable)
      .value("observable_list", ArgumentType::observable_list)
      .value("shape", ArgumentType::shape)
      .value("shape_list", ArgumentType::shape_list)
      .value("category_shapes", ArgumentType::category_shapes)
      .value("record", ArgumentType::record)
      .value("record_list", ArgumentType::record_list);
  nb::enum_<ArgumentRole>(module, "ArgumentRole")
      .value("observable", ArgumentRole::observable)
      .value("component", ArgumentRole::component)
      .value("location", ArgumentRole::location)
      .value("width", ArgumentRole::width)
      .value("tail", ArgumentRole::tail)
      .value("slope", ArgumentRole::slope)
      .value("coefficient", ArgumentRole::coefficient)
      .value("yield_", ArgumentRole::yield)
      .value("fraction", ArgumentRole::fraction)
      .value("edge", ArgumentRole::edge)
      .value("other", ArgumentRole::other);
  nb::class_<ArgumentSpec>(module, "ArgumentSpec")
      .def_ro("name", &ArgumentSpec::name)
      .def_ro("role", &ArgumentSpec::role)
      .def_ro("type", &ArgumentSpec::type)
      .def_ro("is_optional", &ArgumentSpec::is_optional);
  module.def("list_shape_kinds", [] {
    std::vector<std::string_view> names;
    for (const ShapeKind& kind : list_shape_kinds()) names.push_back(kind.name);
    return names;
  });
  module.def(
      "list_argument_specs", [](std::string_view kind) { return get_shape_kind(kind).arguments; },
      "kind"_a);
}

void bind_record(nb::module_& module) {
  using TypedFields = std::vector<std::pair<std::string, TypedValue>>;
  nb::class_<Record>(module, "Record")
      .def(
          "__init__",
          [](Record* self, const std::string& kind, const TypedFields& fields) {
            std::vector<RecordField> values;
            values.reserve(fields.size());
            for (const auto& [name, value] : fields)
              values.push_back({name, cast_typed_value(value)});
            new (self) Record(kind, std::move(values));
          },
          "kind"_a, "fields"_a)
      .def_prop_ro("kind", &Record::kind)
      .def_prop_ro("fields", [](const Record& self) {
        ArgumentDict fields;
        for (const auto& [name, value] : self.fields())
          fields[nb::cast(name)] = convert_to_python(value);
        return fields;
      });
}

void bind_shape(nb::module_& module) {
  constexpr auto copy = nb::rv_policy::copy;
  nb::class_<Shape>(module, "Shape")
      .def_prop_ro("address",
                   [](const Shape& self) { return reinterpret_cast<std::uintptr_t>(&self.node()); })
      .def_prop_ro("kind", &Shape::kind)
      .def_prop_ro("arguments", get_argument_dict)
      .def_prop_ro("children", &Shape::children)
      .def_prop_ro("parameters", &Shape::parameters, copy)
      .def_prop_ro("observables", &Shape::observables, copy)
      .def_prop_ro("conditions", &Shape::conditions, copy)
      .def_prop_ro("category_names", &Shape::category_names, copy)
      .def_prop_ro("total_yield", &Shape::yield, copy)
      .def_prop_ro("coefficients", [](const Shape& self) { return Sum(self).coefficients(); })
      .def(
          "density",
          [](const Shape& self, const Columns& points, const Values& values, const Pairs& ranges,
             std::string_view device) {
            return to_python(call_without_gil(
                [&] { return self.density(to_data(points), values, to_ranges(ranges), device); }));
          },
          "points"_a, "values"_a, "ranges"_a, "device"_a)
      .def(
          "integral",
          [](const Shape& self, const Pairs& part, const Values& values, const Pairs& ranges) {
            return self.integral(to_ranges(part), values, to_ranges(ranges));
          },
          "part"_a, "values"_a, "ranges"_a, ReleaseGil());
  module.def("make_shape", make_shape_from_dict, "kind"_a, "arguments"_a);
}

const Registration stats_models_registration("stats", [](nb::module_& module) {
  bind_kind_table(module);
  bind_record(module);
  bind_shape(module);
});

}  // namespace
}  // namespace femtobarn::python
