#pragma once

// The output of the smoothed state at every hit, which is too large for the records of a tape.

#include "tracks/fit/general/quantities.hpp"
#include "tracks/model/batch.hpp"

namespace femtobarn::tracks {

/// The parts of a row of Tracks::hit_costs.
namespace hit_costs {
inline constexpr int cost_size = 20;
inline constexpr int forward = 0, backward = cost_size, thickness = 2 * cost_size;
static_assert(thickness + 1 == hit_costs_size);
}  // namespace hit_costs

/// Writes the columns of Options::hit_states, of either element type, for the track of each lane.
template <class T>
class HitStateWriter {
 public:
  HitStateWriter() = default;

  /// `get_first_hit(lane)` is the row of the first hit of that lane's track.
  template <class Real, class RowFunction>
  FEMTOBARN_HOST_DEVICE HitStateWriter(const Outputs<Real>& outputs,
                                       const RowFunction& get_first_hit)
      : state_(outputs.hit_state),
        covariance_(outputs.hit_covariance),
        costs_(outputs.hit_costs),
        is_double_(std::is_same_v<Real, double>) {
    for (int lane = 0; lane < lane_count<T>; ++lane) first_hits_[lane] = get_first_hit(lane);
  }

  [[nodiscard]] FEMTOBARN_HOST_DEVICE bool is_enabled() const { return state_ != nullptr; }

  /// `costs` are those of the hits up to this one, and from it on. Like `solution`, they refer to
  /// `reference`. They are overwritten.
  FEMTOBARN_OUT_OF_LINE void write(int hit_index, const CurvilinearPoint<T>& reference,
                                   const CostSolution<T>& solution,
                                   HelixCost<T> (&costs)[2]) const {
    FittedPoint<T> point = solution.apply_to(reference);
    const auto& [position, direction, q_over_p] = point.state;
    const T values[end_state_size] = {position.x,  position.y,  position.z, direction.x,
                                      direction.y, direction.z, q_over_p};
    store(state_, end_state_size, hit_index, 0, values, end_state_size);

    CurvilinearFrame<T> frame = make_curvilinear_frame(direction);
    transform_covariance(point.covariance, compute_frame_change(point.frame, frame));
    store(covariance_, covariance_size, hit_index, 0, point.covariance.elements, covariance_size);

    Jacobian<T> inverse = compute_frame_change(frame, point.frame);
    FEMTOBARN_NO_UNROLL
    for (int side = 0; side < 2; ++side) {
      auto& matrix = costs[side].matrix;
      FEMTOBARN_NO_UNROLL
      for (int i = 0; i < state::size; ++i)
        matrix.apply_shear(i, state::constant, solution.deviation[i]);
      substitute_state(matrix, inverse);
      store(costs_, hit_costs_size, hit_index, side * hit_costs::cost_size, matrix.elements,
            hit_costs::cost_size);
    }
  }

  FEMTOBARN_HOST_DEVICE void write_thickness(int hit_index, T radiation_lengths) const {
    store(costs_, hit_costs_size, hit_index, hit_costs::thickness, &radiation_lengths, 1);
  }

 private:
  /// Writes `count` numbers of a row of `width`, from its component `first` on.
  FEMTOBARN_OUT_OF_LINE void store(void* column, int width, int hit_index, int first,
                                   const T* values, int count) const {
    FEMTOBARN_NO_UNROLL
    for (int i = 0; i < count; ++i) {
      for (int lane = 0; lane < lane_count<T>; ++lane) {
        const std::int64_t index = (first_hits_[lane] + hit_index) * width + first + i;
        if (is_double_) {
          static_cast<double*>(column)[index] = get_lane(values[i], lane);
        } else {
          static_cast<float*>(column)[index] = static_cast<float>(get_lane(values[i], lane));
        }
      }
    }
  }

  void* state_ = nullptr;
  void* covariance_ = nullptr;
  void* costs_ = nullptr;
  bool is_double_ = false;
  std::int64_t first_hits_[lane_count<T>] = {};
};

/// Sets the rows [first_hit, end_hit) of those columns to 0, for a track whose fit failed.
template <class Real>
FEMTOBARN_HOST_DEVICE void clear_hit_states(const Outputs<Real>& outputs, std::int64_t first_hit,
                                            std::int64_t end_hit) {
  const auto clear = [&](Real* column, int width) {
    for (std::int64_t i = first_hit * width; i < end_hit * width; ++i) column[i] = 0;
  };
  clear(outputs.hit_state, end_state_size);
  clear(outputs.hit_covariance, covariance_size);
  clear(outputs.hit_costs, hit_costs_size);
}

}  // namespace femtobarn::tracks
