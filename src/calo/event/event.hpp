#pragma once

// Access to the cells of one event, dense or sparse: their energy, noise, significance and time.

#include "calo/event/scratch.hpp"

namespace femtobarn::calo {

/// Returns the width of the single Gaussian whose tail probability beyond `energy` equals that of
/// the two-Gaussian `model`, with the pile-up noise added in quadrature.
#ifdef __CUDACC__
__host__ __device__ __noinline__
#endif
    inline float compute_equivalent_noise(TwoGaussianNoise model, float energy) {
  const double e = std::abs(energy);
  const double sigma1 = model.sigma1;
  const double sigma2 = model.sigma2;
  const double max_sigma = math::max(sigma1, sigma2);
  const double min_sigma = math::min(sigma1, sigma2);
  double electronic_noise = 0;
  if (e == 0) {
    electronic_noise = 0;
  } else if (min_sigma != 0 && model.ratio == 0) {
    electronic_noise = sigma1;
  } else if (min_sigma == 0 || !(e <= 7.5 * max_sigma)) {
    electronic_noise = max_sigma;
  } else if (e < 0.9 * min_sigma) {
    electronic_noise = min_sigma;
  } else {
    constexpr double sqrt2 = std::numbers::sqrt2;
    const double area2 = model.ratio * sigma2;
    const double log_tail = std::log(
        (sigma1 * std::erfc(e / (sqrt2 * sigma1)) + area2 * std::erfc(e / (sqrt2 * sigma2))) /
        (sigma1 + area2));
    // Newton's method solves log erfc(x) = log_tail. The function is concave, so the iteration
    // converges monotonically from an upper bound.
    double x = math::min(e / (sqrt2 * min_sigma), std::sqrt(-log_tail));
    for (int iteration = 0; iteration < 5; ++iteration) {
      const double tail = std::erfc(x);
      x += (std::log(tail) - log_tail) * tail * std::exp(x * x) / (2 * std::numbers::inv_sqrtpi);
    }
    electronic_noise = e / (sqrt2 * x);
  }
  return static_cast<float>(
      std::sqrt(electronic_noise * electronic_noise + double{model.pileup} * model.pileup));
}

FEMTOBARN_HOST_DEVICE bool is_finite(float value) { return std::abs(value) <= 0x1.fffffep127F; }

/// A prefilter without a division. Every seed passes, and so does every non-finite energy.
template <class T>
FEMTOBARN_HOST_DEVICE auto is_seed_candidate(const T& energy, const T& min_noise, float threshold) {
  return !(math::abs(energy) < threshold * min_noise);
}

struct CellSignal {
  float energy;
  float significance;
  bool is_good;  ///< if false, the cell can only be a boundary cell
};

/// One event of a job, with its scratch memory and counters.
class Event {
 public:
  FEMTOBARN_HOST_DEVICE Event(const Job& job, const Scratch& scratch, EventCounters& counters,
                              i64 index)
      : job(job), scratch(scratch), counters(counters), index(index) {
    const InputColumns& inputs = job.inputs;
    i64 begin = index * job.tables.cell_count;
    i64 end = begin + job.tables.cell_count;
    if (is_sparse()) {
      begin = inputs.offsets[index];
      end = inputs.offsets[index + 1];
      if (begin < 0 || end < begin || end > inputs.entry_count) {
        offset_status = status::bad_offsets;
      } else if (end - begin > job.tables.cell_count) {
        offset_status = status::repeated_cell;
      } else if (inputs.event_status != nullptr) {
        offset_status = inputs.event_status[index];
      }
    }
    uses_fast_path_ = !is_sparse() && inputs.noise == nullptr && inputs.bad == nullptr &&
                      !job.plan.two_gaussian_noise;
    first_entry = begin;
    cell_indexed_array_ =
        is_sparse() ? static_cast<const void*>(scratch.entry_map) : inputs.energy + first_entry;
    entry_count = offset_status == 0 ? static_cast<u32>(end - begin) : 0;
  }

  [[nodiscard]] FEMTOBARN_HOST_DEVICE bool is_sparse() const {
    return job.inputs.offsets != nullptr;
  }

  /// Returns the cell that an entry of a sparse event names, or no_cell if there is no such cell.
  [[nodiscard]] FEMTOBARN_HOST_DEVICE u32 get_entry_cell(u32 entry) const {
    if (job.inputs.ids != nullptr) return job.tables.find_cell(job.inputs.ids[first_entry + entry]);
    const auto cell = static_cast<u32>(job.inputs.cells[first_entry + entry]);
    return cell < job.tables.cell_count ? cell : no_cell;
  }

  /// Returns the cell's value in an input column, or `default_value` if either is absent.
  template <class T>
  [[nodiscard]] FEMTOBARN_HOST_DEVICE T get_value(const T* column, u32 cell,
                                                  std::type_identity_t<T> default_value) const {
    if (column == nullptr) return default_value;
    if (!is_sparse()) return column[first_entry + cell];
    const u32 entry = scratch.entry_map[cell];
    return entry >= scratch.epoch ? column[first_entry + (entry - scratch.epoch)] : default_value;
  }

  /// The overload for flags takes any non-zero byte as true, as NumPy does.
  [[nodiscard]] FEMTOBARN_HOST_DEVICE bool get_value(const bool* column, u32 cell,
                                                     bool default_value) const {
    const auto* const bytes = reinterpret_cast<const unsigned char*>(column);
    return get_value(bytes, cell, default_value ? 1 : 0) != 0;
  }

  [[nodiscard]] FEMTOBARN_HOST_DEVICE float get_energy(u32 cell) const {
    return get_value(job.inputs.energy, cell, 0);
  }

  [[nodiscard]] FEMTOBARN_HOST_DEVICE u32 get_layer(u32 cell) const {
    return job.tables.nodes[cell].layer;
  }

  /// Returns the two-Gaussian noise at `energy`, the event's own noise, or `geometry_noise`.
  [[nodiscard]] FEMTOBARN_HOST_DEVICE float get_noise(u32 cell, float energy, float geometry_noise,
                                                      bool uses_two_gaussians) const {
    if (uses_two_gaussians) {
      return compute_equivalent_noise(job.tables.two_gaussian_noise[cell], energy);
    }
    return get_value(job.inputs.noise, cell, geometry_noise);
  }

  [[nodiscard]] FEMTOBARN_HOST_DEVICE bool is_flagged_bad(u32 cell) const {
    return get_value(job.inputs.bad, cell, false);
  }

  /// Whether the cell is flagged bad, and does not count as recovered.
  [[nodiscard]] FEMTOBARN_HOST_DEVICE bool is_bad(u32 cell) const {
    return is_flagged_bad(cell) && !(job.plan.recovered_cells_good &&
                                     job.plan.layers.liquid_argon.contains(get_layer(cell)) &&
                                     get_value(job.inputs.recovered, cell, false));
  }

  [[nodiscard]] FEMTOBARN_HOST_DEVICE CellSignal get_signal(u32 cell) const {
    constexpr float bad_cell_significance = 1e-5F;
    float energy = 0;
    float noise = job.tables.noise[cell];
    bool is_good = true;
    if (uses_fast_path_) {
      energy = static_cast<const float*>(cell_indexed_array_)[cell];
    } else {
      energy = get_energy(cell);
      noise = get_noise(cell, energy, noise, job.plan.two_gaussian_noise);
      is_good = noise > 0 && !is_bad(cell);
    }
    is_good &= noise < INFINITY;
    return {energy, is_good ? energy / noise : bad_cell_significance, is_good};
  }

  /// Prefetches what get_signal(cell) reads.
  FEMTOBARN_HOST_DEVICE void prefetch_signal(u32 cell) const {
    prefetch(static_cast<const u32*>(cell_indexed_array_) + cell);
    prefetch(job.tables.noise + cell);
  }

  /// Returns the cell's time in ns, or NaN if the cell has no valid time.
  [[nodiscard]] FEMTOBARN_HOST_DEVICE float get_time(u32 cell) const {
    const float time = get_value(job.inputs.time, cell, NAN);
    const bool is_valid = is_finite(time) && get_value(job.inputs.time_valid, cell, true) &&
                          !job.plan.layers.presampler.contains(get_layer(cell));
    return is_valid ? time : NAN;
  }

  /// Applies the time cut to a cell that passes the seed threshold.
  [[nodiscard]] FEMTOBARN_HOST_DEVICE bool passes_time_cut(u32 cell,
                                                           const CellSignal& signal) const {
    const TimeCut& cut = job.plan.time_cut;
    if (!cut.is_enabled || signal.significance > cut.exempt_significance || is_prompt(cell)) {
      return true;
    }
    const float time = get_time(cell);
    return signal.energy > 0 && time > 0 && time < cut.window + cut.crosstalk_delay &&
           has_crosstalk_source(cell, signal.energy);
  }

  const Job& job;
  const Scratch& scratch;
  EventCounters& counters;
  i64 index;              ///< of the event in the job
  i64 first_entry;        ///< of the event in the input columns
  u32 entry_count;        ///< 0 if `offset_status` is set
  u32 offset_status = 0;  ///< the status bits that are known before any entry is read

 private:
  /// Whether the cell's time is inside the window, or invalid.
  [[nodiscard]] FEMTOBARN_HOST_DEVICE bool is_prompt(u32 cell) const {
    return !(std::abs(get_time(cell)) >= job.plan.time_cut.window);
  }

  /// Whether cross-talk from a prompt neighbour of much higher energy can have delayed the cell.
  [[nodiscard]] FEMTOBARN_HOST_DEVICE bool has_crosstalk_source(u32 cell, float cell_energy) const {
    const GeometryTables& tables = job.tables;
    const TimeCut& cut = job.plan.time_cut;
    const CellNode node = tables.nodes[cell];
    const float abs_eta = std::abs(tables.properties[cell].eta);
    const bool is_middle = abs_eta < tables.crosstalk_ranges[node.layer].middle_max_eta;
    const bool is_back = abs_eta < tables.crosstalk_ranges[node.layer].back_max_eta;
    const auto is_source = [&](u32 link, float min_ratio) {
      const float energy = get_energy(get_target(link));
      return is_finite(energy) && energy > min_ratio * cell_energy && is_prompt(get_target(link));
    };
    const u32 end_link = node.first_link + tables.count_links(cell, node);
    for (u32 i = node.first_link; i < end_link; ++i) {
      const u32 kinds = tables.kinds[i];
      const u32 phi_kinds = is_middle ? kinds & (kind::previous_phi | kind::next_phi) : 0;
      float min_ratio = INFINITY;
      const auto apply_rule = [&](bool condition, float rule_ratio) {
        if (condition) min_ratio = math::min(min_ratio, rule_ratio);
      };
      apply_rule(phi_kinds != 0, cut.phi_ratio);
      apply_rule(is_middle && (kinds & (kind::previous_eta | kind::next_eta)) != 0, cut.eta_ratio);
      apply_rule(is_middle && (kinds & kind::all_2d) != 0, cut.in_layer_ratio);
      apply_rule(is_back && (kinds & kind::previous_sampling) != 0, cut.back_ratio);
      if (is_source(tables.links[i], min_ratio)) return true;
      if (phi_kinds == 0) continue;
      const CellNode neighbour = tables.nodes[get_target(tables.links[i])];
      for (u32 j = neighbour.first_link; j < neighbour.first_link + neighbour.in_layer_count; ++j) {
        if ((tables.kinds[j] & phi_kinds) != 0 && is_source(tables.links[j], cut.phi2_ratio)) {
          return true;
        }
      }
    }
    return false;
  }

  const void* cell_indexed_array_;  ///< the energies of a dense event, or the entry map
  bool uses_fast_path_;  ///< the event is dense, has no bad cells, and uses GeometryTables::noise
};

}  // namespace femtobarn::calo
