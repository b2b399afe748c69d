#pragma once

#include "tracks/fit/broken_line.hpp"

namespace femtobarn::tracks::cpu {

/// A BrokenLineAccumulator that records the filter's calls and evaluates the cost afterwards. A CPU
/// has enough registers for the geometry or for the cost, but not for both at once.
template <class T>
class DeferredCost {
 public:
  /// An optional kink, a step and an optional hit. The first segment has only the last hit.
  struct Segment {
    T kink_variance;
    Step<T> step;
    WeightedHit<T> hit;
    bool has_kink, has_hit;
  };

  static constexpr int count_segments(int hit_count) { return 2 * hit_count + 1; }

  /// `segments` is scratch memory for count_segments(hit_count) elements.
  explicit DeferredCost(Segment* segments) : segments_(segments) {}

  void add_kink(const ReferenceTrajectory<T>& /*trajectory*/, const T& variance) {
    segments_[last_index_ + 1].kink_variance = variance;
    has_pending_kink_ = true;
  }

  void propagate(const ReferenceTrajectory<T>& /*trajectory*/, const Step<T>& step) {
    Segment& segment = segments_[++last_index_];
    segment.step = step;
    segment.has_kink = has_pending_kink_;
    segment.has_hit = has_pending_kink_ = false;
  }

  void add_measurement(const ReferenceTrajectory<T>& /*trajectory*/, int /*hit_index*/,
                       const ClosestApproach<T>& /*approach*/, const Measurement<T>& measurement) {
    segments_[last_index_].hit = make_weighted_hit(measurement);
    segments_[last_index_].has_hit = true;
  }

  [[nodiscard]] BrokenLineCost<T> evaluate(const ReferenceTrajectory<T>& trajectory) const {
    BrokenLineCost<T> cost;
    cost.add_hit(segments_[0].hit);
    for (int i = 1; i <= last_index_; ++i) {
      const Segment& segment = segments_[i];
      if (segment.has_kink) cost.add_kink(trajectory, segment.kink_variance);
      cost.propagate(trajectory, segment.step);
      if (segment.has_hit) cost.add_hit(segment.hit);
    }
    return cost;
  }

 private:
  Segment* segments_;
  int last_index_ = 0;
  bool has_pending_kink_ = false;
};

}  // namespace femtobarn::tracks::cpu
