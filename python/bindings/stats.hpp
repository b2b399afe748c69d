#pragma once

// Conversions that the bindings of the statistics engine share.

#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "bindings.hpp"
#include "femtobarn/stats.hpp"
#include "host_arrays.hpp"

namespace femtobarn::python {

using AnyColumn = nb::ndarray<nb::ro, nb::c_contig>;  ///< float64 or float32; the Python layer
                                                      ///< converts other types
using Columns = std::map<std::string, AnyColumn>;
using Pairs = std::map<std::string, std::vector<std::pair<double, double>>>;

using Numbers = std::vector<double>;
using ReleaseGil = nb::call_guard<GilRelease>;

template <class T>
NumpyArray to_array(const std::vector<T>& values, const std::vector<std::size_t>& shape = {}) {
  return to_python(Array<T>(values, host), shape);
}

inline auto to_dict(stats::Events events) {
  nb::typed<nb::dict, nb::str, OutputArray> result;
  for (auto& [name, column] : events) result[nb::cast(name)] = to_python(std::move(column));
  return result;
}

inline stats::Column to_column(const AnyColumn& array) {
  if (array.dtype() == nb::dtype<float>())
    return View(static_cast<const float*>(array.data()), array.size(), get_gpu_index(array));
  return View(static_cast<const double*>(array.data()), array.size(), get_gpu_index(array));
}

inline stats::Data to_data(const Columns& columns) {
  stats::Data data;
  for (const auto& [name, column] : columns) data.emplace(name, to_column(column));
  return data;
}

inline stats::Ranges to_ranges(const Pairs& pairs) {
  stats::Ranges ranges;
  for (const auto& [name, intervals] : pairs) {
    for (ranges[name]; const auto& [lower, upper] : intervals)
      ranges[name].push_back({lower, upper});
  }
  return ranges;
}

/// Calls `work` with the GIL released.
template <class Work>
auto call_without_gil(const Work& work) {
  const GilRelease unlocked;
  return work();
}

}  // namespace femtobarn::python
