#pragma once

// Validation of the arguments of the public functions.

#include <cmath>
#include <string>

#include "core/error_message.hpp"
#include "tracks/model/batch.hpp"

namespace femtobarn::tracks {

/// Checks that arrays have `row_count` rows, and are all in the memory of `gpu`.
struct ArrayValidator {
  std::size_t row_count;
  const char* row_name;  ///< in the plural, such as "hits"
  int gpu;

  /// Returns the data of the argument `name`, or null if there are no rows.
  template <class T>
  const T* require_array(View<const T> values, const char* name, std::size_t width) const {
    if (values.size() != row_count * width) {
      throw_error(name, " has ", values.size(), " numbers; give ", width, " for each of the ",
                  row_count, " ", row_name);
    }
    if (row_count != 0 && values.gpu() != gpu) {
      throw_error(name, " is ", describe_memory(values.gpu()), "; it must be ",
                  describe_memory(gpu), ", with the ", row_name);
    }
    return row_count == 0 ? nullptr : values.data();
  }

  /// Returns the data of an array, or null for a scalar, which must be finite.
  template <class T>
  const T* require_scalar_or_array(const ScalarOrArray<T>& values, const char* name) const {
    if (values.is_array) return require_array(values.array, name, 1);
    if (!std::isfinite(values.scalar)) {
      throw_error(name, " is ", values.scalar, "; give a finite number");
    }
    return nullptr;
  }

  static std::string describe_memory(int gpu) {
    return gpu == host ? "in host memory" : format_message("on cuda:", gpu);
  }
};

void check_mass(double mass);

inline constexpr const char* missing_material_message =
    "there is no default material above 32 hits; give `material=`, such as "
    "UniformMaterial(radiation_length) for a gas or ThinLayers(thickness)";
static_assert(max_hits_with_default_material == 32);

/// Throws ArgumentError, which names the first of the tracks [first, end) that
/// needs_explicit_material, if there is one.
void check_default_material(const std::int64_t* offsets, std::int64_t first, std::int64_t end);

/// Returns the call as a batch without outputs. Throws ArgumentError for an invalid option, or for
/// arrays whose sizes or memory spaces do not match.
template <class Real>
Batch<Real> make_batch(const Hits<Real>& hits, const Options<Real>& options);

}  // namespace femtobarn::tracks
