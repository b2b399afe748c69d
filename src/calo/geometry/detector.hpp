#pragma once

#include <atomic>
#include <cmath>
#include <optional>
#include <string>

#include "calo/geometry/link_table.hpp"
#include "calo/geometry/locator.hpp"
#include "core/fork_safe_mutex.hpp"
#include "core/workspace_pool.hpp"

namespace femtobarn::calo {

inline bool is_usable_noise(float noise) { return noise > 0 && std::isfinite(noise); }

/// The state that the copies of a Geometry share.
struct Detector {
  Detector(Cells input_cells, std::vector<Layer> input_layers, std::string unit,
           const std::optional<Neighbours>& neighbours);

  /// Returns pointers to the tables in host memory.
  [[nodiscard]] GeometryTables get_tables() const;

  /// Builds the locator at the first call. Throws ArgumentError if the cells have no sizes.
  [[nodiscard]] const LocatorData& get_locator() const;

  std::string energy_unit;
  double units_per_mev;
  Cells cells;
  std::vector<Layer> layers;
  bool has_atlas_layers;

  LinkTable link_table;
  Array<CellProperties> properties;
  std::vector<float> noise, min_noise;
  std::vector<TwoGaussianNoise> two_gaussian_noise;
  bool has_usable_noise = false;               ///< true if any cell has
  bool has_usable_two_gaussian_noise = false;  ///< true if any cell has
  std::vector<IdSlot> id_slots;
  std::vector<CrosstalkRange> crosstalk_ranges;

  mutable WorkspacePool workspaces;

  /// Guards `gpu_tables`. A forked child cannot use its parent's GPU, so it recovers nothing.
  mutable ForkSafeMutex gpu_mutex;
  mutable std::map<int, std::unique_ptr<PooledWorkspace>> gpu_tables;
  mutable std::atomic<bool> is_uploaded = false;  ///< some GPU has the tables

 private:
  mutable ForkSafeMutex locator_mutex_{[this] {
    if (published_locator_ == nullptr) reconstruct_object(locator_);
  }};
  mutable std::unique_ptr<LocatorData> locator_;
  mutable std::atomic<const LocatorData*> published_locator_ = nullptr;
};

}  // namespace femtobarn::calo
