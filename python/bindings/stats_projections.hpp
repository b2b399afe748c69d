#pragma once

// The options of projections, as tuples that can be pickled.

#include <nanobind/stl/tuple.h>

#include "femtobarn/stats/projection.hpp"
#include "stats.hpp"

namespace femtobarn::python {

/// The fields of ProjectionOptions, in their order.
using ProjectionOptionFields =
    std::tuple<std::optional<std::string>, std::optional<double>, std::optional<int>,
               std::optional<std::size_t>, std::vector<double>,
               std::map<std::string, std::vector<std::pair<double, double>>>, bool, bool>;

stats::ProjectionOptions to_projection_options(const ProjectionOptionFields& fields);

}  // namespace femtobarn::python
