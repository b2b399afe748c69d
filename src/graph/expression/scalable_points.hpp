#pragma once

#include <functional>
#include <mutex>

#include "graph/expression/point_adaptation.hpp"

namespace femtobarn::graph {

/// Monte Carlo points of which more can be drawn, so that their error stays below that of the data.
class ScalablePoints : public IntegrationPoints {
 public:
  using IntegrationPoints::IntegrationPoints;

  /// Returns the points for a fit of `event_count` events, or null if these are enough. The last
  /// result is kept, with the sums that have been cached in it.
  [[nodiscard]] Points enlarge(double event_count) const {
    const std::size_t point_count = count_points(event_count);
    if (point_count == count_points(0)) return nullptr;
    const std::scoped_lock lock(mutex_);
    if (enlarged_.first != point_count) enlarged_ = {point_count, draw_points(point_count)};
    return enlarged_.second;
  }

  /// Returns the number of points to request for a fit of the given number of events.
  std::function<std::size_t(double)> count_points;
  /// Draws at most the given number of points.
  std::function<Points(std::size_t)> draw_points;

 private:
  mutable std::pair<std::size_t, Points> enlarged_;
  mutable ForkSafeMutex mutex_{[this] { reconstruct_object(enlarged_); }};
};

}  // namespace femtobarn::graph
