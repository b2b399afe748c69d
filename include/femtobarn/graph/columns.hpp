#pragma once

#include <concepts>
#include <map>
#include <string>
#include <vector>

#include "femtobarn/core/array.hpp"

namespace femtobarn::graph {

/// A non-owning view of doubles or of floats. All arithmetic is in double precision.
struct Column {
  /// Makes an empty column.
  Column() = default;
  /// Makes a view of doubles.
  /// @param values Contiguous values on the host or on a GPU, which must outlive the column.
  template <std::convertible_to<View<const double>> Values>
  Column(const Values& values) : Column(View<const double>(values), false) {}
  /// Makes a view of floats.
  /// @param values Contiguous values on the host or on a GPU, which must outlive the column.
  template <std::convertible_to<View<const float>> Values>
  Column(const Values& values) : Column(View<const float>(values), true) {}

  /// Selects consecutive rows, without checking the bounds.
  /// @param first The index of the first row.
  /// @param count The number of rows.
  /// @return A view of the rows from `first` up to `first + count`.
  [[nodiscard]] Column slice_rows(std::size_t first, std::size_t count) const {
    Column slice = *this;
    slice.data =
        static_cast<const char*>(data) + first * (is_float ? sizeof(float) : sizeof(double));
    slice.size = count;
    return slice;
  }

  const void* data = nullptr;  ///< The address of the first value.
  std::size_t size = 0;        ///< The number of rows.
  int gpu = host;              ///< The index of the GPU that holds the values, or `host`.
  bool is_float = false;       ///< Whether the values are floats instead of doubles.

 private:
  template <class T>
  Column(View<const T> view, bool is_float)
      : data(view.data()), size(view.size()), gpu(view.gpu()), is_float(is_float) {}
};

/// Columns of equal length by observable name, all on the host or all on one GPU.
using Data = std::map<std::string, Column>;

/// Columns that own their memory, by observable name.
struct Events : std::map<std::string, Array<double>> {
  /// @return Views of the columns, which are valid as long as this object is unchanged.
  operator Data() const {
    Data views;
    for (const auto& [name, column] : *this) views.emplace(name, column.view());
    return views;
  }
};

/// An interval of an observable or a parameter, in its unit.
struct Interval {
  double lower;  ///< The lower end.
  double upper;  ///< The upper end.
};

}  // namespace femtobarn::graph
