#include "stats/pdf/point_evaluation.hpp"

#include "graph/expression/analysis.hpp"

namespace femtobarn::stats {

Values select_values(const Values& values, const std::vector<Parameter>& parameters) {
  Values selected;
  for (const Parameter& parameter : parameters) {
    if (const auto entry = values.find(parameter.name()); entry != values.end())
      selected.insert(*entry);
  }
  return selected;
}

std::vector<Parameter> list_function_parameters(const CompiledFunction::Definition& definition) {
  std::vector<Parameter> parameters;
  collect_variables(definition.scalars, parameters);
  collect_variables(definition.rows, parameters);
  return parameters;
}

CompiledFunction compile_at(const CompiledFunction::Definition& definition, const Values& values) {
  const std::vector<Parameter> parameters = list_function_parameters(definition);
  return {definition, parameters, select_values(values, parameters),
          Device("cpu").instruction_set()};
}

std::vector<Column> view_columns(const PointSet& points) {
  std::vector<Column> columns;
  columns.reserve(points.get_variables().size());
  for (std::size_t k = 0; k < points.get_variables().size(); ++k)
    columns.emplace_back(View(points.get_column(k).data(), points.size()));
  return columns;
}

std::vector<Array<double>> evaluate_at_points(const std::vector<Expr>& functions,
                                              const PointSet& points, const Values& values) {
  return compile_at({.rows = functions, .columns = points.get_variables()}, values)(
      view_columns(points), host);
}

Array<double> evaluate_on_events(const Expr& function, const Data& events) {
  const std::vector<Observable> observables = function.observables();
  return std::move(
      compile_at({.rows = {function}, .columns = {observables.begin(), observables.end()}}, {})(
          InputColumns(events, get_names(observables)).columns, host)[0]);
}

}  // namespace femtobarn::stats
