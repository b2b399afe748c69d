#pragma once

// The search for the primary vertices of one event, from its tracks to its records.

#include <numbers>

#include "tracks/vertexing/adaptive_fit.hpp"
#include "tracks/vertexing/z_mixture.hpp"

namespace femtobarn::tracks {

template <class T, ThreadGroup Threads>
class PrimaryFinder {
 public:
  FEMTOBARN_HOST_DEVICE PrimaryFinder(Threads& threads, const PrimaryJob& job,
                                      std::int64_t event_index)
      : job_(job),
        first_track_(job.track_offsets[event_index]),
        input_count_(static_cast<std::uint32_t>(job.track_offsets[event_index + 1] - first_track_)),
        event_{job.arrays, threads, job.states[event_index]} {
    const std::int64_t offset = first_track_ - job.track_offsets[job.first_event] +
                                PrimaryArrays::padding * (event_index - job.first_event);
    event_.for_each_array([&](auto*& array, std::size_t width) { array += width * offset; });
  }

  FEMTOBARN_HOST_DEVICE void run() {
    Threads& threads = event_.threads;
    if (threads.is_leader()) event_.state.beam = job_.beam;
    threads.for_each(input_count_, [&](std::uint32_t i) {
      job_.labels[first_track_ + i] = -1;
      job_.weights[first_track_ + i] = 0;
    });
    threads.sync();
    move_tracks_to_beam();
    if (!job_.has_beam_spot) {
      estimate_beam_line();
      move_tracks_to_beam();
    }
    sort_tracks();
    set_mixture_columns();
    const std::uint32_t component_count = ZMixture<T, Threads>(event_, job_.min_gain).run();
    store_vertices(AdaptivePrimaryFit<T, Threads>(event_, job_, first_track_).run(component_count));
  }

 private:
  /// Whether the fit succeeded, and the track's numbers fit a float with their squares.
  FEMTOBARN_HOST_DEVICE static bool is_usable(const BeamTrack& track) {
    const Symmetric2<double>& c = track.covariance;
    return c.uu > 1e-14 && c.vv > 1e-14 &&
           c.uu + c.vv + square(track.d0) + square(track.z0) + square(track.slope) < 1e12;
  }

  FEMTOBARN_OUT_OF_LINE void move_tracks_to_beam() {
    event_.threads.for_each(input_count_, [&](std::uint32_t i) {
      const std::int64_t row = first_track_ + i;
      event_.unsorted[i] = job_.tracks.status[row] == Status::ok
                               ? job_.tracks.move_to_beam(row, event_.state.beam.position)
                               : BeamTrack{};
    });
    event_.threads.sync();
  }

  /// Fits d0 = y cos phi - x sin phi, with a free width, to the tracks within 2.5 sigma. The width
  /// starts at the root mean square of d0, and shrinks as displaced tracks are left out.
  FEMTOBARN_OUT_OF_LINE void estimate_beam_line() {
    event_.threads.for_each_by_lanes(1, [&](auto& lanes, std::uint32_t) {
      constexpr double max_pull2 = 6.25;
      constexpr double truncated_variance = 0.911;  // of a unit Gaussian within that limit
      double x = 0;
      double y = 0;
      double width2 = 1e12;
      double position_variance = 0;
      FEMTOBARN_NO_UNROLL
      for (int iteration = 0; iteration < 40; ++iteration) {
        auto system = SymmetricMatrix<double, 3>::zero();
        double excess = 0;
        lanes.for_each(input_count_, [&](std::uint32_t i) {
          const BeamTrack& track = event_.unsorted[i];
          const double residual = track.d0 + x * track.sin_phi - y * track.cos_phi;
          const double weight = 1 / (track.covariance.uu + width2);
          if (!is_usable(track) || weight * square(residual) > max_pull2) return;
          system.add_outer_product({-track.sin_phi, track.cos_phi, residual}, weight);
          excess += square(weight * residual);
        });
        for (double& element : system.elements) element = lanes.sum(element);
        const double weight_sum = system(0, 0) + system(1, 1);
        if (weight_sum == 0) break;
        const double ratio = lanes.sum(excess) / (truncated_variance * weight_sum);
        system(0, 0) += 1e-3 * weight_sum;  // for tracks that are all parallel
        system(1, 1) += 1e-3 * weight_sum;
        system.sweep<2>();
        x += system(0, 2);
        y += system(1, 2);
        position_variance = 2 / weight_sum;
        const double change = width2 * math::abs(ratio - 1);
        width2 *= ratio;
        if (iteration > 2 && change < 0.01 * width2 + 0.1 * position_variance) break;
      }
      if (!lanes.is_leader() || position_variance == 0) return;
      BeamLine& beam = event_.state.beam;
      beam.position = beam.position + Vector3<double>{x, y, 0};
      beam.width = {width2 + position_variance, 0, width2 + position_variance};
    });
    event_.threads.sync();
  }

  /// Fills the sorted arrays with the tracks that are within 6 sigma of the beam.
  FEMTOBARN_OUT_OF_LINE void sort_tracks() {
    const Symmetric2<double> width = event_.state.beam.width;
    const BeamTrack* const tracks = event_.unsorted;
    const auto order = event_.sort_selected(
        input_count_,
        [&](std::uint32_t i) {
          return is_usable(tracks[i]) && tracks[i].constrain_to_beam(width).d0_chi2 < 36;
        },
        [&](std::uint32_t i) { return static_cast<float>(tracks[i].constrain_to_beam(width).z); });
    event_.track_count = order.count;
    event_.threads.for_each(order.count + PrimaryArrays::padding, [&](std::uint32_t i) {
      const bool is_padding = i >= order.count;
      const BeamTrack track =
          is_padding ? BeamTrack{0, 1e7, 1, 0, 0, 0, {1, 0, 1}} : tracks[order[i]];
      const BeamTrack::ConstrainedZ constrained = track.constrain_to_beam(width);
      const auto set = [i](float* array, double value) { array[i] = static_cast<float>(value); };
      const double variance = math::max(constrained.variance, 1e-5 * track.covariance.vv);
      event_.rows[i] = is_padding ? 0 : order[i];
      set(event_.z, constrained.z);
      set(event_.inverse_sigma, 1 / math::sqrt(variance));
      set(event_.peak_density, is_padding || constrained.d0_chi2 > 9
                                   ? 0
                                   : 1 / math::sqrt(2 * std::numbers::pi * variance));
      set(event_.d0, track.d0);
      set(event_.z0_offset, track.z0 - event_.z[i]);
      set(event_.cos_phi, track.cos_phi);
      set(event_.sin_phi, track.sin_phi);
      set(event_.slope, track.slope);
      set(event_.half_curvature, 0.5 * track.curvature);
      set(event_.variance_u, track.covariance.uu);
      set(event_.covariance_uv, track.covariance.uv);
      set(event_.variance_v, track.covariance.vv);
      event_.background[i] = event_.density[i] = event_.weight_uu[i] = event_.weight_vv[i] = 1;
      event_.max_pull2[i] = event_.peak_ratio[i] = event_.weight_uv[i] = event_.weight_scale[i] = 0;
    });
    event_.threads.sync();
  }

  /// Sets the event's scale. It follows the precise tracks, which resolve the vertices; but an
  /// event of few tracks needs them all.
  FEMTOBARN_HOST_DEVICE void set_scale() {
    const std::uint32_t count = event_.track_count;
    event_.threads.for_each_by_lanes(1, [&](auto& lanes, std::uint32_t) {
      // Returns the geometric mean of the z errors below `limit`.
      const auto compute_mean_error = [&](double limit) {
        double logs = 0;
        double selected_count = 0;
        lanes.for_each(count, [&](std::uint32_t i) {
          if (event_.inverse_sigma[i] * limit < 1) return;
          logs += approximate_log2(event_.inverse_sigma[i]);
          ++selected_count;
        });
        return math::exp(-std::numbers::ln2 * lanes.sum(logs) /
                         math::max(lanes.sum(selected_count), 1.0));
      };
      const double mean_error = compute_mean_error(HUGE_VAL);
      double variances = 0;
      lanes.for_each(count, [&](std::uint32_t i) {
        variances += 1 / square(double{event_.inverse_sigma[i]});
      });
      const double max_error = 1.01 * math::sqrt(lanes.sum(variances));
      const double scale =
          math::max(8 * compute_mean_error(1.01 * mean_error),
                    math::min(max_error, mean_error * (3 + 100.0 / math::max(count, 1U))));
      if (lanes.is_leader()) event_.state.scale = static_cast<float>(scale);
    });
    event_.threads.sync();
  }

  /// Sets the background density, and leaves the tracks whose error exceeds the scale out.
  FEMTOBARN_OUT_OF_LINE void set_mixture_columns() {
    set_scale();
    const std::uint32_t count = event_.track_count;
    const float scale = event_.state.scale;
    event_.threads.for_each(count, [&](std::uint32_t i) {
      constexpr float background_fraction = 0.015F;
      const float half_width = 6.25F * scale;
      const std::uint32_t neighbour_count = event_.find_first_track(event_.z[i] + half_width) -
                                            event_.find_first_track(event_.z[i] - half_width);
      event_.background[i] = background_fraction *
                             static_cast<float>(math::max(neighbour_count, 1U)) / (2 * half_width);
      const float precision = event_.inverse_sigma[i] * scale;
      event_.max_pull2[i] = math::min(square(vertex_window * precision), 30.F);
      if (precision < 1) event_.peak_density[i] = 0;
    });
    event_.threads.sync();
  }

  /// Writes the records in descending order of the summed pT^2, and the tracks' labels.
  FEMTOBARN_OUT_OF_LINE void store_vertices(std::uint32_t count) {
    Threads& threads = event_.threads;
    AdaptiveVertex* const vertices = event_.vertices;
    threads.for_each_by_lanes(count, [&](auto& lanes, std::uint32_t k) {
      const std::uint32_t first = ~vertices[k].inverted_first_track;
      double total = 0;
      lanes.for_each(vertices[k].last_track + 1 - first, [&](std::uint32_t offset) {
        if (event_.labels[first + offset] != static_cast<std::int32_t>(k)) return;
        const double q_over_pt = job_.tracks.q_over_pt[first_track_ + event_.rows[first + offset]];
        total += 1 / math::max(square(q_over_pt), 1e-24);
      });
      total = lanes.sum(total);
      if (lanes.is_leader()) vertices[k].sum_pt2 = total;
    });
    const auto order = event_.sort_selected(
        count, [](std::uint32_t) { return true; },
        [&](std::uint32_t k) { return static_cast<float>(-vertices[k].sum_pt2); });
    threads.for_each(count, [&](std::uint32_t rank) {
      AdaptiveVertex& vertex = vertices[order[rank]];
      vertex.rank = rank;
      const bool has_converged = vertex.step_chi2 < 0.01F && vertex.covariance.zz > 0;
      job_.records[first_track_ / 2 + rank] = {
          event_.state.beam.position + vertex.position + Vector3<double>{0, 0, vertex.window_z},
          vertex.covariance,
          vertex.chi2,
          2 * vertex.weight_sum - (job_.has_beam_spot ? 0 : 3),
          vertex.sum_pt2,
          static_cast<std::int32_t>(vertex.track_count),
          has_converged ? VertexStatus::ok : VertexStatus::not_converged};
    });
    if (threads.is_leader()) event_.state.vertex_count = count;
    threads.sync();
    threads.for_each(event_.track_count, [&](std::uint32_t i) {
      if (event_.labels[i] >= 0)
        job_.labels[first_track_ + event_.rows[i]] = vertices[event_.labels[i]].rank;
    });
  }

  const PrimaryJob& job_;
  std::int64_t first_track_;
  std::uint32_t input_count_;
  PrimaryEvent<T, Threads> event_;
};

}  // namespace femtobarn::tracks
