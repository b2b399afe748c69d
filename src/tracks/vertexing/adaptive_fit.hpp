#pragma once

// The adaptive fit of all primary vertices of an event, in three dimensions.
//
// A track measures two offsets of a vertex: to its left, and along z. With e = exp(-chi2 / 2T) for
// each vertex, the track belongs to some vertex with the probability sum e / (exp(-9 / 2T) + sum
// e). The vertices share that probability in proportion to e times their multiplicity, so that a
// small vertex does not take half the tracks of a large neighbour.

#include "tracks/vertexing/primary_event.hpp"

namespace femtobarn::tracks {

template <class T, ThreadGroup Threads>
class AdaptivePrimaryFit {
 public:
  using Event = PrimaryEvent<T, Threads>;

  FEMTOBARN_HOST_DEVICE AdaptivePrimaryFit(Event& event, const PrimaryJob& job,
                                           std::int64_t first_track)
      : event_(event),
        job_(job),
        first_track_(first_track),
        window_(vertex_window * event.state.scale) {
    const BeamLine& beam = event.state.beam;
    // Without a beam spot, a width of 100 mm only keeps the system regular.
    prior_ = job.has_beam_spot
                 ? Vector3<double>{1 / beam.width.uu, 1 / beam.width.vv, 1 / beam.z_variance}
                 : Vector3<double>{1e-4, 1e-4, 0};
  }

  /// Fits the first `count` of `event.components`, and leaves the vertices that have enough tracks
  /// in `event.vertices`. Returns their number.
  FEMTOBARN_HOST_DEVICE std::uint32_t run(std::uint32_t count) {
    count_ = math::min(count, event_.track_count);
    event_.threads.for_each(count_, [&](std::uint32_t k) {
      AdaptiveVertex& vertex = event_.vertices[k] = {};
      vertex.window_z = event_.components[k].z;
      vertex.multiplicity = event_.components[k].multiplicity;
    });
    event_.threads.sync();

    // A vertex starts on the beam line, so the tracks' errors at first include the beam's width.
    const BeamLine& beam = event_.state.beam;
    double extra_variance = math::max(beam.width.uu, beam.width.vv);
    while (extra_variance > square(0.02 * event_.state.scale)) {
      set_weight_matrices(static_cast<float>(extra_variance));
      take_step(get_annealing_temperature(0));
      extra_variance *= 0.25;
    }
    set_weight_matrices(0);
    FEMTOBARN_NO_UNROLL
    for (int i = 0; i < annealing_step_count; ++i) take_step(get_annealing_temperature(i));

    constexpr int max_steps = 50;
    std::uint32_t previous_count = 0;
    do {
      FEMTOBARN_NO_UNROLL
      for (int i = 0; i < max_steps; ++i) {
        if (take_step(1) == 0) break;
        freeze_converged_vertices(true);
      }
      freeze_converged_vertices(false);
      assign_tracks();
      previous_count = count_;
      const AdaptiveVertex* const vertices = event_.vertices;
      count_ = event_.compact(
          event_.vertices, event_.vertex_buffer, count_,
          [&](std::uint32_t k) {
            return vertices[k].track_count >= job_.min_tracks && !is_duplicate(k);
          },
          [&](std::uint32_t k) { return vertices[k].window_z; });
    } while (count_ < previous_count);
    return count_;
  }

 private:
  static constexpr float max_chi2 = 36;
  static constexpr float max_step_chi2 = 1e-4F;

  /// A track's offsets from a vertex, and their products with its weight matrix.
  template <class Number>
  struct Residual {
    Number weighted_u, weighted_v, chi2;
    Number z_distance;  ///< from the centre of the vertex's window
  };

  /// `load(array)` returns the element or the pack of the tracks.
  template <class Load>
  FEMTOBARN_HOST_DEVICE auto compute_residual(const Load& load,
                                              const AdaptiveVertex& vertex) const {
    using Number = decltype(load(event_.z));
    const auto x = static_cast<float>(vertex.position.x);
    const auto y = static_cast<float>(vertex.position.y);
    const Number cos_phi = load(event_.cos_phi);
    const Number sin_phi = load(event_.sin_phi);
    const Number arc = x * cos_phi + y * sin_phi;
    const Number z_distance = load(event_.z) - vertex.window_z;
    const Number u =
        load(event_.d0) + load(event_.half_curvature) * square(arc) + x * sin_phi - y * cos_phi;
    const Number v = z_distance + load(event_.z0_offset) + load(event_.slope) * arc -
                     static_cast<float>(vertex.position.z);
    const Number weighted_u = load(event_.weight_uu) * u + load(event_.weight_uv) * v;
    const Number weighted_v = load(event_.weight_uv) * u + load(event_.weight_vv) * v;
    return Residual<Number>{weighted_u, weighted_v, u * weighted_u + v * weighted_v, z_distance};
  }

  [[nodiscard]] FEMTOBARN_HOST_DEVICE T compute_likelihood(const Residual<T>& residual,
                                                           float inverse_temperature) const {
    return math::select(math::abs(residual.z_distance) < 0.99F * window_,
                        approximate_gaussian(T(residual.chi2 * inverse_temperature), +max_chi2),
                        T(0));
  }

  /// Inverts each track's covariance, after adding `extra_variance` to the vertex's x and y.
  FEMTOBARN_OUT_OF_LINE void set_weight_matrices(float extra_variance) {
    event_.threads.for_each(event_.track_count, [&](std::uint32_t i) {
      const double uu = event_.variance_u[i] + extra_variance;
      const double uv = event_.covariance_uv[i];
      const double vv = event_.variance_v[i] + extra_variance * square(event_.slope[i]);
      const double scale = 1 / math::max(uu * vv - uv * uv, 1e-5 * uu * vv);
      event_.weight_uu[i] = static_cast<float>(scale * vv);
      event_.weight_uv[i] = static_cast<float>(-scale * uv);
      event_.weight_vv[i] = static_cast<float>(scale * uu);
    });
    event_.threads.sync();
  }

  /// Whether a larger neighbour lies at the same point. In a wide beam, the mixture along z may
  /// split a vertex, and two true vertices are unlikely to agree in x and y; so the limit on their
  /// chi2 grows with the beam's width.
  [[nodiscard]] FEMTOBARN_HOST_DEVICE bool is_duplicate(std::uint32_t k) const {
    const AdaptiveVertex& a = event_.vertices[k];
    const Symmetric2<double>& width = event_.state.beam.width;
    for (std::uint32_t j = k < 2 ? 0 : k - 2; j < math::min(k + 3, count_); ++j) {
      const AdaptiveVertex& b = event_.vertices[j];
      if (b.track_count < a.track_count || (b.track_count == a.track_count && j >= k)) continue;
      const Vector3<double> distance =
          a.position - b.position + Vector3<double>{0, 0, a.window_z - b.window_z};
      const double xx = a.covariance.xx + b.covariance.xx;
      const double yy = a.covariance.yy + b.covariance.yy;
      const double chi2 = square(distance.x) / xx + square(distance.y) / yy +
                          square(distance.z) / (a.covariance.zz + b.covariance.zz);
      if (chi2 < 4 * math::log(1 + (width.uu + width.vv) / (xx + yy))) return true;
    }
    return false;
  }

  /// Excludes the vertices that have converged with their neighbours from later steps, or else
  /// none.
  FEMTOBARN_HOST_DEVICE void freeze_converged_vertices(bool is_enabled) {
    AdaptiveVertex* const vertices = event_.vertices;
    event_.threads.for_each(count_, [&](std::uint32_t k) {
      bool is_frozen = is_enabled;
      for (std::uint32_t j = k == 0 ? 0 : k - 1; j < math::min(k + 2, count_); ++j)
        is_frozen = is_frozen && vertices[j].step_chi2 <= max_step_chi2;
      vertices[k].is_frozen = is_frozen;
    });
    event_.threads.sync();
  }

  /// Sets each track's `weight_scale`, which times a vertex's e and multiplicity is its weight.
  FEMTOBARN_HOST_DEVICE void normalize_weights(float inverse_temperature) {
    const AdaptiveVertex* const vertices = event_.vertices;
    const auto outlier = static_cast<float>(
        math::exp(-0.5 * adaptive_chi2_cutoff * static_cast<double>(inverse_temperature)));
    event_.for_each_pack(
        count_, window_, [&](std::uint32_t k) { return vertices[k].window_z; },
        [&](std::uint32_t i, std::uint32_t begin, std::uint32_t end) {
          const auto load = [i](const float* array) { return Event::load(array, i); };
          bool is_needed = false;
          for (std::uint32_t k = begin; k < end; ++k) is_needed |= !vertices[k].is_frozen;
          if (!is_needed) return;
          T total = 0;
          T shares = 1e-20F;
          for (std::uint32_t k = begin; k < end; ++k) {
            const T e =
                compute_likelihood(compute_residual(load, vertices[k]), inverse_temperature);
            total += e;
            shares += vertices[k].multiplicity * e;
          }
          Event::store(event_.weight_scale, i, total / ((outlier + total) * shares));
        });
  }

  /// Updates the weights and solves for each vertex. Returns the number of vertices that moved by
  /// more than 0.01 sigma.
  FEMTOBARN_OUT_OF_LINE std::uint32_t take_step(double temperature) {
    const auto inverse_temperature = static_cast<float>(1 / temperature);
    normalize_weights(inverse_temperature);
    return event_.run_with_counter([&](std::uint32_t& moved_count) {
      event_.threads.for_each_by_lanes(count_, [&](auto& lanes, std::uint32_t k) {
        const AdaptiveVertex vertex = event_.vertices[k];
        if (vertex.is_frozen) return;
        // The normal equations; the last row holds the gradient and chi2.
        auto packs = SymmetricMatrix<T, 4>::zero();
        auto score_packs = SymmetricMatrix<T, 3>::zero();
        T weights = 0;
        event_.for_each_pack_between(
            lanes, vertex.window_z - window_, vertex.window_z + window_, [&](std::uint32_t i) {
              const auto load = [i](const float* array) { return Event::load(array, i); };
              const Residual<T> r = compute_residual(load, vertex);
              if (!math::any(r.chi2 * inverse_temperature < max_chi2)) return;
              const T weight = vertex.multiplicity * load(event_.weight_scale) *
                               compute_likelihood(r, inverse_temperature);
              const T slope = load(event_.slope);
              const T by_u[] = {-load(event_.sin_phi), load(event_.cos_phi), T(0)};
              const T by_v[] = {-slope * by_u[1], slope * by_u[0], T(1)};
              const T uu = weight * load(event_.weight_uu);
              const T uv = weight * load(event_.weight_uv);
              const T vv = weight * load(event_.weight_vv);
              T score[3];
              FEMTOBARN_UNROLL
              for (int a = 0; a < 3; ++a) {
                const T with_u = uu * by_u[a] + uv * by_v[a];
                const T with_v = uv * by_u[a] + vv * by_v[a];
                FEMTOBARN_UNROLL
                for (int b = a; b < 3; ++b) packs(a, b) += with_u * by_u[b] + with_v * by_v[b];
                score[a] = math::select(weight > 0,
                                        T(r.weighted_u * by_u[a] + r.weighted_v * by_v[a]), T(0));
                packs(a, 3) += weight * score[a];
              }
              packs(3, 3) += math::select(weight > 0, T(weight * r.chi2), T(0));
              score_packs.add_outer_product(score, weight * (1 - weight));
              weights += weight;
            });
        SymmetricMatrix<double, 4> system;
        SymmetricMatrix<double, 3> missing;
        FEMTOBARN_UNROLL
        for (int i = 0; i < system.size; ++i)
          system.elements[i] = Event::sum(lanes, packs.elements[i]);
        FEMTOBARN_UNROLL
        for (int i = 0; i < missing.size; ++i)
          missing.elements[i] = Event::sum(lanes, score_packs.elements[i]);
        const double weight_sum = Event::sum(lanes, weights);
        if (!lanes.is_leader()) return;
        solve(event_.vertices[k], system, missing, weight_sum);
        if (event_.vertices[k].step_chi2 > max_step_chi2) event_.threads.fetch_add(moved_count, 1U);
      });
    });
  }

  /// `missing` is the information that the uncertain assignment of tracks takes from the weighted
  /// least squares (Louis, J. R. Stat. Soc. B 44 (1982) 226).
  FEMTOBARN_HOST_DEVICE void solve(AdaptiveVertex& vertex, SymmetricMatrix<double, 4> system,
                                   const SymmetricMatrix<double, 3>& missing,
                                   double weight_sum) const {
    const double prior[] = {prior_.x, prior_.y, prior_.z};
    const double offset[] = {vertex.position.x, vertex.position.y,
                             vertex.position.z + vertex.window_z};
    for (int a = 0; a < 3; ++a) {
      // The factor exceeds the rounding errors of the sums.
      system(a, a) = (1 + 1e-6) * system(a, a) + prior[a] + 1e-12;
      system(a, 3) -= prior[a] * offset[a];
      system(3, 3) += prior[a] * square(offset[a]);
    }
    SymmetricMatrix<double, 4> solution = system;
    vertex.weight_sum = weight_sum;
    vertex.step_chi2 = 0;
    if (!solution.sweep<3>()) return;
    const Vector3<double> step{solution(0, 3), solution(1, 3), solution(2, 3)};
    vertex.position = vertex.position + step;
    vertex.step_chi2 = static_cast<float>(dot(step, {system(0, 3), system(1, 3), system(2, 3)}));
    vertex.chi2 = math::max(solution(3, 3), 0.0);

    // An assignment that is too uncertain for the quadratic approximation at most doubles an error.
    double lost_fraction = 0;
    for (int a = 0; a < 3; ++a) {
      for (int b = 0; b < 3; ++b) lost_fraction -= solution(a, b) * missing(a, b);
    }
    const double factor = math::min(1.0, 0.75 / math::max(lost_fraction, 1e-9));
    for (int a = 0; a < 3; ++a) {
      for (int b = a; b < 3; ++b) system(a, b) -= factor * missing(a, b);
    }
    if (system.sweep<3>()) solution = system;
    vertex.covariance = {-solution(0, 0), -solution(0, 1), -solution(1, 1),
                         -solution(0, 2), -solution(1, 2), -solution(2, 2)};
  }

  /// Gives each track its most probable vertex, unless it is more probably an outlier, and counts
  /// the tracks of each vertex.
  FEMTOBARN_OUT_OF_LINE void assign_tracks() {
    AdaptiveVertex* const vertices = event_.vertices;
    Threads& threads = event_.threads;
    threads.for_each(count_, [&](std::uint32_t k) {
      vertices[k].track_count = vertices[k].inverted_first_track = vertices[k].last_track = 0;
    });
    threads.sync();
    const auto outlier = static_cast<float>(math::exp(-0.5 * adaptive_chi2_cutoff));
    const auto transverse_margin =
        static_cast<float>(3 * math::sqrt(event_.state.beam.width.uu + event_.state.beam.width.vv));
    threads.for_each(event_.track_count, [&](std::uint32_t i) {
      const auto load = [i](const float* array) { return array[i]; };
      const float window = 6 / event_.inverse_sigma[i] +
                           transverse_margin * math::abs(event_.slope[i]) + 0.1F * window_;
      float total = 0;
      float shares = 0;
      float best_share = 0;
      std::uint32_t best = 0;
      for (std::uint32_t k = Event::find_first(
               count_, event_.z[i] - window, [&](std::uint32_t j) { return vertices[j].window_z; });
           k < count_ && vertices[k].window_z < event_.z[i] + window; ++k) {
        const float chi2 = compute_residual(load, vertices[k]).chi2;
        if (!(chi2 < max_chi2)) continue;
        const float e = approximate_gaussian(chi2, +max_chi2);
        const float share = vertices[k].multiplicity * e;
        total += e;
        shares += share;
        if (share > best_share) best = k;
        best_share = math::max(best_share, share);
      }
      const bool is_assigned = total > outlier && best_share > 0;
      event_.labels[i] = is_assigned ? static_cast<std::int32_t>(best) : -1;
      job_.weights[first_track_ + event_.rows[i]] =
          is_assigned ? total / (outlier + total) * (best_share / shares) : 0;
      if (!is_assigned) return;
      threads.fetch_add(vertices[best].track_count, 1U);
      threads.fetch_max(vertices[best].inverted_first_track, ~i);
      threads.fetch_max(vertices[best].last_track, i);
    });
    threads.sync();
  }

  Event& event_;
  const PrimaryJob& job_;
  std::int64_t first_track_;
  float window_;
  Vector3<double> prior_{};  ///< the inverse variances of the beam spot
  std::uint32_t count_ = 0;
};

}  // namespace femtobarn::tracks
