#pragma once

// Primary vertices as a mixture along z. The density at track i is
//
//     f_i = b_i + sum over vertices k of n_k N(z_i; z_k, sigma_i),
//
// and the extended log likelihood is sum ln f_i - sum n_k. Vertices are added where that gains the
// most, fitted by expectation-maximisation, and removed or merged where that costs little. Every
// length is a multiple of the event's scale, so the search has no preferred unit.

#include "tracks/vertexing/primary_event.hpp"

namespace femtobarn::tracks {

template <class T, ThreadGroup Threads>
class ZMixture {
 public:
  using Event = PrimaryEvent<T, Threads>;

  FEMTOBARN_HOST_DEVICE ZMixture(Event& event, float min_gain)
      : event_(event),
        scale_(event.state.scale),
        window_(vertex_window * scale_),
        min_gain_(min_gain) {}

  /// Leaves the vertices in `event.components`, in ascending z, and returns their number.
  FEMTOBARN_HOST_DEVICE std::uint32_t run() {
    constexpr int max_rounds = 8;
    constexpr int max_pruning_steps = 40;
    update_density();
    FEMTOBARN_NO_UNROLL
    for (int round = 0; round < max_rounds; ++round) {
      const std::uint32_t previous_count = count_;
      add_seeds();
      if (count_ == previous_count) break;
      FEMTOBARN_NO_UNROLL
      for (int step = 0; step < max_pruning_steps; ++step) {
        update_density();
        const int iteration_count = step == 0 ? 8 : 3;
        FEMTOBARN_NO_UNROLL
        for (int i = 0; i < iteration_count; ++i) {
          update_components();
          update_density();
        }
        if (!prune()) break;
      }
      if (count_ <= previous_count) break;
    }
    return count_;
  }

 private:
  static constexpr float min_multiplicity = 1.5F;

  /// Returns N(z_i; z, sigma_i) over its peak value, for the pack of tracks at `i`.
  [[nodiscard]] FEMTOBARN_HOST_DEVICE T compute_overlap(std::uint32_t i, float z) const {
    return approximate_gaussian(
        square((Event::load(event_.z, i) - z) * Event::load(event_.inverse_sigma, i)),
        Event::load(event_.max_pull2, i));
  }

  /// Returns N(z_i; z, sigma_i) / f_i.
  [[nodiscard]] FEMTOBARN_HOST_DEVICE T compute_ratio(std::uint32_t i, float z) const {
    return compute_overlap(i, z) * Event::load(event_.peak_ratio, i);
  }

  /// The natural logarithm, exactly 0 at 1 so that distant tracks add nothing.
  FEMTOBARN_HOST_DEVICE static T approximate_log(const T& x) {
    return 0.69314718F * (approximate_log2(x) - approximate_log2(T(1)));
  }

  FEMTOBARN_OUT_OF_LINE void update_density() {
    const MixtureComponent* const components = event_.components;
    event_.for_each_pack(
        count_, window_, [&](std::uint32_t k) { return components[k].z; },
        [&](std::uint32_t i, std::uint32_t begin, std::uint32_t end) {
          T total = 0;
          for (std::uint32_t k = begin; k < end; ++k)
            total += components[k].multiplicity * compute_overlap(i, components[k].z);
          const T peak = Event::load(event_.peak_density, i);
          const T density = Event::load(event_.background, i) + peak * total;
          Event::store(event_.density, i, density);
          Event::store(event_.peak_ratio, i, peak / density);
        });
  }

  /// One step of expectation-maximisation.
  FEMTOBARN_OUT_OF_LINE void update_components() {
    event_.threads.for_each_by_lanes(count_, [&](auto& lanes, std::uint32_t k) {
      MixtureComponent& component = event_.components[k];
      const float z = component.z;
      const float multiplicity = component.multiplicity;
      T ratios = 0;
      T weights = 0;
      T moments = 0;
      event_.for_each_pack_between(lanes, z - window_, z + window_, [&](std::uint32_t i) {
        const T ratio = compute_ratio(i, z);
        const T weight = ratio * square(Event::load(event_.inverse_sigma, i));
        ratios += ratio;
        weights += weight;
        moments += weight * (Event::load(event_.z, i) - z);
      });
      const double ratio = Event::sum(lanes, ratios);
      const double weight = Event::sum(lanes, weights) + 1e-20;
      const double moment = Event::sum(lanes, moments);
      if (!lanes.is_leader()) return;
      component.z = static_cast<float>(z + moment / weight);
      component.multiplicity = static_cast<float>(multiplicity * ratio);
      component.information = static_cast<float>(multiplicity * weight + 1e-20);
    });
    event_.threads.sync();
  }

  /// Stores the gain of a new vertex at each track's z: the maximum over n of
  /// sum ln(1 + n N_i / f_i) - n. Of tracks that are very close, only the first is tried.
  FEMTOBARN_OUT_OF_LINE void compute_seed_gains() {
    event_.threads.for_each_by_lanes(event_.track_count, [&](auto& lanes, std::uint32_t track) {
      const float z = event_.z[track];
      const float inverse_spacing = 20 / scale_;
      const auto for_each_ratio = [&](const auto& body) {
        event_.for_each_pack_between(lanes, z - window_, z + window_,
                                     [&](std::uint32_t i) { body(compute_ratio(i, z)); });
      };
      bool is_candidate = track == 0 || math::floor(z * inverse_spacing) !=
                                            math::floor(event_.z[track - 1] * inverse_spacing);
      float n = 1;
      for (int iteration = 0; is_candidate && iteration < 3; ++iteration) {
        T slopes = 0;
        T curvatures = 0;
        for_each_ratio([&](const T& ratio) {
          const T term = ratio / (1 + n * ratio);
          slopes += term;
          curvatures += square(term);
        });
        // Newton's method on 1 / slope, which is almost linear in n.
        const double slope = Event::sum(lanes, slopes);
        const double step = slope * (slope - 1) / (Event::sum(lanes, curvatures) + 1e-20);
        n += static_cast<float>(step);
        is_candidate = n > 1;
        if (step < 0.2 * n) break;
      }
      float gain = 0;
      if (is_candidate) {
        T logs = 0;
        for_each_ratio([&](const T& ratio) { logs += approximate_log(1 + n * ratio); });
        gain = static_cast<float>(Event::sum(lanes, logs)) - n;
      }
      if (!lanes.is_leader()) return;
      event_.seed_gain[track] = gain;
      event_.seed_multiplicity[track] = n;
    });
    event_.threads.sync();
  }

  /// Adds the local maxima of the gain. One that is too small for a vertex is added too, because
  /// the gain rises when its neighbours move.
  FEMTOBARN_OUT_OF_LINE void add_seeds() {
    compute_seed_gains();
    const float separation = 0.4F * scale_;
    const float* const z = event_.z;
    const float* const gains = event_.seed_gain;
    const auto seeds = event_.sort_selected(
        event_.track_count,
        [&](std::uint32_t i) {
          if (!(gains[i] > 0.5F * min_gain_)) return false;
          for (std::uint32_t j = i; j > 0 && z[j - 1] > z[i] - separation; --j) {
            if (gains[j - 1] >= gains[i]) return false;
          }
          for (std::uint32_t j = i + 1; j < event_.track_count && z[j] < z[i] + separation; ++j) {
            if (gains[j] > gains[i]) return false;
          }
          return true;
        },
        [&](std::uint32_t i) { return z[i]; });
    const std::uint32_t seed_count = math::min(seeds.count, 2 * event_.track_count - count_);
    event_.threads.for_each(seed_count, [&](std::uint32_t k) {
      event_.components[count_ + k] = {z[seeds[k]], event_.seed_multiplicity[seeds[k]], 1, 0, false,
                                       false};
    });
    count_ += seed_count;
    sort_components();
  }

  FEMTOBARN_OUT_OF_LINE void sort_components() {
    const MixtureComponent* const components = event_.components;
    count_ = event_.compact(
        event_.components, event_.component_buffer, count_,
        [&](std::uint32_t k) { return !components[k].is_removed; },
        [&](std::uint32_t k) { return components[k].z; });
  }

  FEMTOBARN_HOST_DEVICE static MixtureComponent merge(const MixtureComponent& a,
                                                      const MixtureComponent& b) {
    const float information = a.information + b.information;
    return {a.z + (b.z - a.z) * (b.information / information),
            a.multiplicity + b.multiplicity,
            information,
            0,
            false,
            false};
  }

  FEMTOBARN_OUT_OF_LINE void compute_pruning_costs() {
    event_.threads.for_each_by_lanes(count_, [&](auto& lanes, std::uint32_t k) {
      MixtureComponent& a = event_.components[k];
      // Returns the loss of log likelihood if each f_i changes by the fraction `get_change(i)`.
      const auto compute_cost = [&](float last_z, const auto& get_change) {
        T logs = 0;
        event_.for_each_pack_between(lanes, a.z - window_, last_z + window_, [&](std::uint32_t i) {
          const T min_ratio = Event::load(event_.background, i) / Event::load(event_.density, i);
          logs += approximate_log(clamp_below(T(1 + get_change(i)), min_ratio));
        });
        return -static_cast<float>(Event::sum(lanes, logs));
      };
      const auto get_share = [&](const MixtureComponent& component, std::uint32_t i) -> T {
        return component.multiplicity * compute_ratio(i, component.z);
      };
      float cost = compute_cost(a.z, [&](std::uint32_t i) -> T { return -get_share(a, i); }) -
                   a.multiplicity;
      if (a.multiplicity < min_multiplicity) cost = math::min(cost, 0.9F * min_gain_);
      bool prefers_merge = false;
      if (k + 1 < count_ && math::abs(event_.components[k + 1].z - a.z) < 2 * scale_) {
        const MixtureComponent& b = event_.components[k + 1];
        const MixtureComponent merged = merge(a, b);
        const float merge_cost = compute_cost(math::max(a.z, b.z), [&](std::uint32_t i) -> T {
          return get_share(merged, i) - get_share(a, i) - get_share(b, i);
        });
        prefers_merge = merge_cost < cost;
        cost = math::min(cost, merge_cost);
      }
      if (!lanes.is_leader()) return;
      a.cost = cost;
      a.prefers_merge = prefers_merge;
    });
    event_.threads.sync();
  }

  /// Removes or merges the components that cost less than the limit, and less than their two
  /// neighbours on each side, whose costs this changes. Returns whether there were any.
  FEMTOBARN_OUT_OF_LINE bool prune() {
    compute_pruning_costs();
    MixtureComponent* const components = event_.components;
    event_.threads.for_each(count_, [&](std::uint32_t k) {
      MixtureComponent& a = components[k];
      if (!(a.cost < min_gain_)) return;
      for (std::uint32_t j = k < 2 ? 0 : k - 2; j < math::min(k + 3, count_); ++j) {
        if (components[j].cost < a.cost || (components[j].cost == a.cost && j < k)) return;
      }
      a.is_removed = true;
      if (!a.prefers_merge) return;
      MixtureComponent& b = components[k + 1];
      const MixtureComponent merged = merge(a, b);
      b.z = merged.z;
      b.multiplicity = merged.multiplicity;
    });
    const std::uint32_t previous_count = count_;
    sort_components();
    return count_ < previous_count;
  }

  Event& event_;
  float scale_, window_, min_gain_;
  std::uint32_t count_ = 0;
};

}  // namespace femtobarn::tracks
