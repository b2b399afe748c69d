#pragma once

#include <algorithm>
#include <limits>

namespace femtobarn::calo {

/// The smallest closed interval that contains the values included so far.
struct Interval {
  double lower = std::numeric_limits<double>::infinity();
  double upper = -std::numeric_limits<double>::infinity();

  void include(double value) {
    lower = std::min(lower, value);
    upper = std::max(upper, value);
  }

  [[nodiscard]] bool is_empty() const { return upper < lower; }
  [[nodiscard]] bool intersects(const Interval& other) const {
    return lower <= other.upper && other.lower <= upper;
  }
  [[nodiscard]] double length() const { return upper - lower; }
};

}  // namespace femtobarn::calo
