#pragma once

// The comparison of a data set's category labels with those of a Simultaneous model.

#include "femtobarn/stats/likelihood.hpp"

namespace femtobarn::stats {

/// Whether `shape` is a Simultaneous model, as opposed to a Mapping by intervals or any other
/// shape.
bool is_simultaneous(const Shape& shape);

/// Counts the rows by their labels, in range or not. Empty if `model` has no categories.
CategoryCounts count_categories(const Shape& model, const Data& data);

/// Counts the contents of the bins by the labels at their centres.
CategoryCounts count_categories(const Shape& model, const Histogram& histogram);

/// The number of rows with a label that `model` lacks.
std::size_t count_unmodelled_rows(const Shape& model, const CategoryCounts& counts);

/// Throws if one Simultaneous model in `model` has a category without rows, and also receives a
/// label that it lacks. Together these indicate a mistyped label.
void validate_categories(const Shape& model, const CategoryCounts& counts,
                         const CategoryNames& names);

/// Applies validate_categories to all of `data`, and returns the indices of the data sets that
/// would fail that test individually. Data set k has the rows from offsets[k] up to offsets[k + 1].
std::vector<std::size_t> find_mismatched_sets(const Shape& model, const Data& data,
                                              std::span<const std::int64_t> offsets,
                                              const CategoryNames& names);

}  // namespace femtobarn::stats
