#pragma once

// Evaluation of expressions on the CPU, at values that may also name other parameters.

#include "femtobarn/stats/expression.hpp"
#include "graph/backend/compiled_function.hpp"
#include "graph/expression/point_set.hpp"

namespace femtobarn::stats {

/// Returns the entries of `values` that belong to `parameters`.
Values select_values(const Values& values, const std::vector<Parameter>& parameters);

/// Returns the parameters of `definition`.
std::vector<Parameter> list_function_parameters(const CompiledFunction::Definition& definition);

/// Compiles `definition` for the parameters of list_function_parameters().
CompiledFunction compile_at(const CompiledFunction::Definition& definition, const Values& values);

/// Returns the columns of `points`, in the order of their variables.
std::vector<Column> view_columns(const PointSet& points);

/// Returns each of `functions` at each of `points`.
std::vector<Array<double>> evaluate_at_points(const std::vector<Expr>& functions,
                                              const PointSet& points, const Values& values);

/// Returns `function`, which has observables and no parameters, for each of the host `events`.
Array<double> evaluate_on_events(const Expr& function, const Data& events);

}  // namespace femtobarn::stats
