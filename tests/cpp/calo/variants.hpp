#pragma once

// A non-default value for each option, and events on which each option has an effect.

#include <string>

#include "core/random.hpp"
#include "events.hpp"

namespace femtobarn::calo {

/// `changed` differs from `base` in the option `name` alone.
struct OptionVariant {
  std::string name;
  Options base, changed;
};

inline std::vector<OptionVariant> list_option_variants() {
  std::vector<OptionVariant> option_variants;
  Options base;
  const auto add_variant = [&](const char* name, auto member, const auto& value) {
    option_variants.push_back({name, base, base});
    option_variants.back().changed.*member = value;
  };
#define FEMTOBARN_VARY(name, ...) add_variant(#name, &Options::name, __VA_ARGS__)
  FEMTOBARN_VARY(seed_threshold, 5);
  FEMTOBARN_VARY(grow_threshold, 3);
  FEMTOBARN_VARY(boundary_threshold, 1);
  FEMTOBARN_VARY(absolute_seed, false);
  FEMTOBARN_VARY(absolute_grow, false);
  FEMTOBARN_VARY(absolute_boundary, false);
  FEMTOBARN_VARY(seed_layers, std::vector{2, 6});
  FEMTOBARN_VARY(neighbours, Neighbourhood::all_2d);
  FEMTOBARN_VARY(restrict_presampler, false);
  FEMTOBARN_VARY(restrict_forward, true);
  FEMTOBARN_VARY(et_cut, 500);
  FEMTOBARN_VARY(absolute_et_cut, false);
  FEMTOBARN_VARY(two_gaussian_noise, false);
  FEMTOBARN_VARY(recovered_cells_good, false);
  FEMTOBARN_VARY(time_cut, false);
  FEMTOBARN_VARY(time_window, 8);
  FEMTOBARN_VARY(time_exempt_significance, 5);
  FEMTOBARN_VARY(drop_late_seeds, false);
  FEMTOBARN_VARY(crosstalk_phi, true);
  FEMTOBARN_VARY(crosstalk_eta, true);
  FEMTOBARN_VARY(crosstalk_2d, true);
  FEMTOBARN_VARY(split, false);
  FEMTOBARN_VARY(primary_layers, std::vector{1, 5});
  FEMTOBARN_VARY(secondary_layers, std::vector<int>{});
  FEMTOBARN_VARY(maximum_energy, 200.0);
  FEMTOBARN_VARY(maximum_neighbours, 12);
  FEMTOBARN_VARY(split_neighbours, Neighbourhood::all_3d);
  FEMTOBARN_VARY(split_restrict_presampler, true);
  FEMTOBARN_VARY(split_restrict_forward, true);
  FEMTOBARN_VARY(share_cells, false);
  FEMTOBARN_VARY(shower_scale, 100);
  FEMTOBARN_VARY(absolute_energy, true);
  FEMTOBARN_VARY(max_axis_angle, 1);
  FEMTOBARN_VARY(min_lateral, 80);
  FEMTOBARN_VARY(min_longitudinal, 200);
  FEMTOBARN_VARY(two_gaussian_moments, false);
  FEMTOBARN_VARY(moments, all_moments());
  base = {.moments = all_moments()};
  FEMTOBARN_VARY(quality_threshold, 30000);
  FEMTOBARN_VARY(inner_wheel_eta, 2);
  base = {.crosstalk_phi = true, .crosstalk_eta = true, .crosstalk_phi2_ratio = 0.1};
  FEMTOBARN_VARY(crosstalk_delay, 1);
  FEMTOBARN_VARY(crosstalk_phi2, true);
  FEMTOBARN_VARY(crosstalk_phi_ratio, 0.1);
  FEMTOBARN_VARY(crosstalk_eta_ratio, 0.1);
  base.crosstalk_phi2 = true;
  FEMTOBARN_VARY(crosstalk_phi2_ratio, 100);
  base = {.crosstalk_2d = true, .crosstalk_3d_ratio = 0.1};
  FEMTOBARN_VARY(crosstalk_2d_ratio, 0.1);
  FEMTOBARN_VARY(crosstalk_3d, true);
  base.crosstalk_3d = true;
  FEMTOBARN_VARY(crosstalk_3d_ratio, 1000);
#undef FEMTOBARN_VARY
  return option_variants;
}

/// Returns the ATLAS geometry with ids, and with two Gaussians for the noise of its tile layers.
inline const Geometry& get_extended_atlas() {
  static const Geometry geometry = [] {
    Cells cells = get_atlas().cells();
    for (std::size_t i = 0; i < cells.x.size(); ++i) {
      const bool is_tile = get_atlas().layers()[cells.layer[i]].tile;
      cells.ids.push_back(~std::uint64_t{i} << 8);
      cells.noise_sigma1.push_back(cells.noise[i]);
      cells.noise_sigma2.push_back(is_tile ? 2.5F * cells.noise[i] : 0);
      cells.noise_ratio.push_back(is_tile ? 0.05F : 0);
      cells.noise_pileup.push_back(0);
    }
    return Geometry(cells, get_atlas().layers(), "MeV", get_atlas().neighbours());
  }();
  return geometry;
}

/// Dense events with every optional column except the noise.
class ExtendedEvents {
 public:
  ExtendedEvents(const Array<float>& energy, int gpu) : energy_(energy, gpu) {
    Random random(5, 0);
    const auto fill_column = [&]<class T>(Array<T>& column, const auto& sample_value) {
      Array<T> values(energy.size());
      for (std::size_t i = 0; i < values.size(); ++i) values[i] = static_cast<T>(sample_value());
      column = {values, gpu};
    };
    fill_column(time_, [&] { return random.uniform(-10, 18); });
    fill_column(hv_correction_, [&] { return random.uniform(0.7, 1.3); });
    fill_column(quality_, [&] { return random.bits(); });
    fill_column(time_valid_, [&] { return random.uniform() < 0.9; });
    fill_column(quality_valid_, [&] { return random.uniform() < 0.9; });
    fill_column(bad_, [&] { return random.uniform() < 0.02; });
    fill_column(recovered_, [&] { return random.uniform() < 0.5; });
  }

  [[nodiscard]] Events events() const {
    return {.energy = energy_,
            .time = time_,
            .time_valid = time_valid_,
            .bad = bad_,
            .recovered = recovered_,
            .quality = quality_,
            .quality_valid = quality_valid_,
            .hv_correction = hv_correction_};
  }

 private:
  Array<float> energy_, time_, hv_correction_;
  Array<bool> time_valid_, bad_, recovered_, quality_valid_;
  Array<std::uint16_t> quality_;
};

/// The cells of dense events that pass `threshold`, in units of their noise.
struct SparseEvents {
  SparseEvents(const Geometry& geometry, const Array<float>& dense, float threshold) {
    for (std::size_t i = 0; i < dense.size(); ++i) {
      const std::size_t cell = i % geometry.n_cells();
      if (std::abs(dense[i]) > threshold * geometry.cells().noise[cell]) {
        energy.push_back(dense[i]);
        cells.push_back(static_cast<std::int32_t>(cell));
        if (!geometry.cells().ids.empty()) ids.push_back(geometry.cells().ids[cell]);
      }
      if (cell + 1 == geometry.n_cells()) offsets.push_back(std::ssize(energy));
    }
  }

  std::vector<float> energy;
  std::vector<std::int64_t> offsets{0};
  std::vector<std::int32_t> cells;
  std::vector<std::uint64_t> ids;
};

}  // namespace femtobarn::calo
