#pragma once

// Arrays whose element type is chosen at run time, so that large kernels are compiled only once.

#include <cstdint>
#include <limits>

#include "core/symmetric_eigen.hpp"

namespace femtobarn::tracks {

/// A read-only array of float or double, which may be absent.
class RealInput {
 public:
  RealInput() = default;
  FEMTOBARN_HOST_DEVICE RealInput(const float* data) : data_(data) {}
  FEMTOBARN_HOST_DEVICE RealInput(const double* data) : data_(data), is_double_(true) {}

  [[nodiscard]] FEMTOBARN_HOST_DEVICE bool is_present() const { return data_ != nullptr; }

  FEMTOBARN_HOST_DEVICE double operator[](std::int64_t index) const {
    return is_double_ ? static_cast<const double*>(data_)[index]
                      : static_cast<const float*>(data_)[index];
  }
  FEMTOBARN_HOST_DEVICE RealInput operator+(std::int64_t offset) const {
    if (is_double_) return static_cast<const double*>(data_) + offset;
    return static_cast<const float*>(data_) + offset;
  }
  [[nodiscard]] FEMTOBARN_HOST_DEVICE Vector3<double> load_vector(std::int64_t row) const {
    return {(*this)[3 * row], (*this)[3 * row + 1], (*this)[3 * row + 2]};
  }

 private:
  const void* data_ = nullptr;
  bool is_double_ = false;
};

/// A writable array of float or double.
class RealOutput {
 public:
  RealOutput(float* data) : data_(data) {}
  RealOutput(double* data) : data_(data), is_double_(true) {}

  /// Limits `value` to the range of the element type.
  FEMTOBARN_HOST_DEVICE void store(std::int64_t index, double value) const {
    constexpr float max_float = std::numeric_limits<float>::max();
    if (is_double_) {
      static_cast<double*>(data_)[index] = value;
    } else {
      static_cast<float*>(data_)[index] =
          math::max(-max_float, math::min(static_cast<float>(value), +max_float));
    }
  }

 private:
  void* data_;
  bool is_double_ = false;
};

}  // namespace femtobarn::tracks
