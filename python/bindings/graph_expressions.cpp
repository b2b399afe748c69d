// Expression trees, and the state from which Python pickles a parameter.

#include <nanobind/stl/function.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include "bindings.hpp"
#include "femtobarn/graph/category.hpp"
#include "femtobarn/graph/complex.hpp"
#include "femtobarn/graph/expression.hpp"
#include "graph/expression/node.hpp"

namespace femtobarn::python {
namespace {

using namespace graph;
using namespace nb::literals;

/// Identity, name, start, lower limit, upper limit, fixed, and the arguments of each `blinded`.
using ParameterState = std::tuple<std::uint64_t, std::string, double, double, double, bool,
                                  std::vector<std::pair<std::string, double>>>;

/// The live parameters that have been pickled or unpickled, so that all pickles of one parameter
/// restore the same node. The GIL guards the registry.
class ParameterRegistry {
 public:
  ParameterState save(const Parameter& parameter) {
    const Variable& variable = *parameter.node().variable;
    ParameterState state{variable.identity, variable.name,  variable.start,    variable.lower,
                         variable.upper,    variable.fixed, variable.blindings};
    if (nodes_.size() >= cleanup_size_) {
      std::erase_if(nodes_, [](const auto& entry) { return entry.second.expired(); });
      cleanup_size_ = 2 * nodes_.size() + 1;
    }
    nodes_[state] = parameter.shared_node();
    return state;
  }

  Parameter restore(const ParameterState& state) {
    if (const auto found = nodes_.find(state); found != nodes_.end()) {
      if (auto node = found->second.lock()) return Parameter(Expr(std::move(node)));
    }
    const auto& [identity, name, start, lower, upper, fixed, blindings] = state;
    Parameter parameter(name, start, lower, upper, fixed);
    for (const auto& [key, scale] : blindings) parameter = parameter.blinded(key, scale);
    Variable variable = *parameter.node().variable;
    variable.identity = identity;
    parameter = Parameter(make_variable(Op::parameter, std::move(variable)));
    save(parameter);
    return parameter;
  }

 private:
  std::map<ParameterState, std::weak_ptr<const ExprNode>> nodes_;
  std::size_t cleanup_size_ = 0;
};

ParameterRegistry& get_parameter_registry() {
  static ParameterRegistry registry;
  return registry;
}

void bind_expression_classes(nb::module_& module) {
  nb::enum_<ExprKind>(module, "ExprKind")
      .value("constant", ExprKind::constant)
      .value("parameter", ExprKind::parameter)
      .value("observable", ExprKind::observable)
      .value("operation", ExprKind::operation)
      .value("function", ExprKind::function)
      .value("piecewise", ExprKind::piecewise)
      .value("internal", ExprKind::internal);
  nb::enum_<Syntax>(module, "Syntax").value("standard", Syntax::standard).value("hs3", Syntax::hs3);

  nb::class_<Expr>(module, "Expr")
      .def(nb::init_implicit<double>(), "constant"_a)
      .def("evaluate", &Expr::evaluate, "values"_a)
      .def_prop_ro("kind", &Expr::kind)
      .def_prop_ro("symbol", &Expr::symbol)
      .def_prop_ro("arguments", &Expr::arguments, nb::rv_policy::copy)
      .def_prop_ro("edges", &Expr::edges)
      .def_prop_ro("value", &Expr::value)
      .def_prop_ro("parameters", &Expr::parameters)
      .def_prop_ro("observables", &Expr::observables)
      .def_prop_ro("depth", [](const Expr& self) { return self.node().depth; })
      .def_prop_ro("address",
                   [](const Expr& self) { return reinterpret_cast<std::uintptr_t>(&self.node()); });
  nb::class_<Parameter, Expr>(module, "Parameter")
      .def(nb::init<std::string, double, double, double, bool>(), "name"_a, "start"_a, "lower"_a,
           "upper"_a, "fixed"_a)
      .def(nb::init<const Expr&>(), "parameter"_a)
      .def_prop_ro("name", &Parameter::name)
      .def_prop_ro("start", &Parameter::start)
      .def_prop_ro("lower", &Parameter::lower)
      .def_prop_ro("upper", &Parameter::upper)
      .def_prop_ro("fixed", &Parameter::fixed)
      .def_prop_ro("blind", &Parameter::blind)
      .def("blinded", &Parameter::blinded, "key"_a, "scale"_a)
      .def("save_state", [](const Parameter& self) { return get_parameter_registry().save(self); })
      .def_static(
          "restore_state",
          [](const ParameterState& state) { return get_parameter_registry().restore(state); },
          "state"_a);
  nb::class_<Observable, Expr>(module, "Observable")
      .def(nb::init<std::string, double, double>(), "name"_a, "lower"_a, "upper"_a)
      .def(nb::init<const Expr&>(), "observable"_a)
      .def_prop_ro("name", &Observable::name)
      .def_prop_ro("lower", &Observable::lower)
      .def_prop_ro("upper", &Observable::upper);
  nb::class_<Category, Observable>(module, "Category")
      .def(nb::init<std::string, const std::vector<int>&>(), "name"_a, "values"_a)
      .def(nb::init<std::string, const Category::States&>(), "name"_a, "states"_a)
      .def(nb::init<const Expr&>(), "category"_a)
      .def_prop_ro("values", &Category::values)
      .def_prop_ro("states", &Category::states);
  nb::class_<ComplexExpr>(module, "ComplexExpr")
      .def(nb::init<Expr, Expr>(), "real"_a, "imag"_a)
      .def(nb::init<Expr>(), "real"_a)
      .def_prop_ro("real", &ComplexExpr::real, nb::rv_policy::copy)
      .def_prop_ro("imag", &ComplexExpr::imag, nb::rv_policy::copy);
}

void bind_expression_functions(nb::module_& module) {
  using Exprs = const std::vector<Expr>&;
  module.def("call", &call, "function"_a, "arguments"_a);
  module.def("is_category", &is_category, "expr"_a);
  module.def("call_any", &call_any, "function"_a, "arguments"_a);
  module.def("parse_any", &parse_any, "formula"_a, "resolve"_a);
  module.def("piecewise",
             nb::overload_cast<Exprs, const std::vector<std::vector<double>>&, Exprs>(&piecewise),
             "arguments"_a, "edges"_a, "values"_a);
  module.def("parse", nb::overload_cast<std::string_view, Syntax, const NameResolver&>(&parse),
             "formula"_a, "syntax"_a, "resolve"_a);
  module.def(
      "format_formula",
      [](const Expr& formula, Syntax syntax, const std::optional<Renamer>& rename) {
        return format_formula(formula, syntax, rename.value_or(Renamer()));
      },
      "formula"_a, "syntax"_a, "rename"_a.none());
}

const Registration graph_expressions_registration("graph", [](nb::module_& module) {
  bind_expression_classes(module);
  bind_expression_functions(module);
});

}  // namespace
}  // namespace femtobarn::python
