// The syntax tree and the function table, for cuts, computed columns and model strings.

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "bindings.hpp"
#include "core/error_message.hpp"
#include "graph/expression/function_table.hpp"
#include "graph/expression/lexer.hpp"
#include "graph/expression/syntax_tree.hpp"

namespace femtobarn::python {
namespace {

using namespace graph;
using namespace nb::literals;

template <class T>
using HostColumn = nb::ndarray<T, nb::c_contig, nb::device::cpu>;

/// Runs a kernel of `function` on `arguments`, each of which has one value or one for each result.
template <class Result>
void run_column_kernel(const FunctionEntry& function,
                       void (*kernel)(ArgumentColumns, std::span<Result>),
                       const std::vector<HostColumn<const double>>& arguments,
                       const HostColumn<Result>& results) {
  std::vector<std::span<const double>> columns;
  for (const HostColumn<const double>& argument : arguments) {
    if (argument.size() != 1 && argument.size() != results.size()) {
      throw_error("an argument of ", function.name, " has ", argument.size(),
                  " values; it needs 1 or ", results.size());
    }
    columns.emplace_back(argument.data(), argument.size());
  }
  if (kernel == nullptr || columns.size() != function.arity)
    throw_error("the arguments or the type of `results` do not match ", function.name);
  const nb::gil_scoped_release released;
  kernel(columns, {results.data(), results.size()});
}

void bind_syntax_tree(nb::module_& module) {
  nb::enum_<SyntaxKind>(module, "SyntaxKind")
      .value("number", SyntaxKind::number)
      .value("text", SyntaxKind::text)
      .value("variable", SyntaxKind::variable)
      .value("list", SyntaxKind::list)
      .value("call", SyntaxKind::call)
      .value("unary", SyntaxKind::unary)
      .value("arithmetic", SyntaxKind::arithmetic)
      .value("comparison", SyntaxKind::comparison)
      .value("logic", SyntaxKind::logic);
  nb::enum_<NegationScope>(module, "NegationScope")
      .value("operand", NegationScope::operand)
      .value("comparison", NegationScope::comparison);
  nb::class_<SyntaxNode>(module, "SyntaxNode")
      .def_ro("kind", &SyntaxNode::kind)
      .def_ro("text", &SyntaxNode::text)
      .def_ro("value", &SyntaxNode::value)
      .def_ro("integer", &SyntaxNode::integer)
      .def_ro("is_quoted", &SyntaxNode::is_quoted)
      .def_ro("indices", &SyntaxNode::indices)
      .def_ro("operators", &SyntaxNode::operators)
      .def_ro("operands", &SyntaxNode::operands)
      .def_ro("begin", &SyntaxNode::begin)
      .def_ro("end", &SyntaxNode::end);
  module.def("parse_syntax", &parse_syntax, "source"_a, "negation_scope"_a);
  module.def("list_variable_names", &list_variable_names, "source"_a);
}

void bind_function_table(nb::module_& module) {
  using Arguments = const std::vector<HostColumn<const double>>&;
  nb::class_<FunctionEntry>(module, "FunctionEntry")
      .def_ro("name", &FunctionEntry::name)
      .def_prop_ro("is_predicate", [](const FunctionEntry& self) { return self.test != nullptr; })
      .def(
          "evaluate",
          [](const FunctionEntry& self, Arguments arguments, const HostColumn<double>& results) {
            run_column_kernel(self, self.evaluate, arguments, results);
          },
          "arguments"_a, "results"_a.noconvert())
      .def(
          "test",
          [](const FunctionEntry& self, Arguments arguments, const HostColumn<bool>& results) {
            run_column_kernel(self, self.test, arguments, results);
          },
          "arguments"_a, "results"_a.noconvert());
  module.def("find_function", &find_function, "name"_a, "argument_count"_a, nb::rv_policy::copy);
}

const Registration graph_syntax_registration("graph", [](nb::module_& module) {
  bind_syntax_tree(module);
  bind_function_table(module);
});

}  // namespace
}  // namespace femtobarn::python
