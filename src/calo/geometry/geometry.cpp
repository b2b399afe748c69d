#include "femtobarn/calo/geometry.hpp"

#include <algorithm>
#include <bit>
#include <mutex>
#include <utility>

#include "calo/geometry/detector.hpp"
#include "calo/geometry/layers.hpp"
#include "calo/geometry/proximity_search.hpp"
#include "core/error_message.hpp"
#include "core/loops.hpp"

namespace femtobarn::calo {
namespace {

constexpr float infinity = std::numeric_limits<float>::infinity();
constexpr float max_float = std::numeric_limits<float>::max();

double get_units_per_mev(const std::string& unit) {
  if (unit == "keV") return 1e3;
  if (unit == "MeV") return 1;
  if (unit == "GeV") return 1e-3;
  if (unit == "TeV") return 1e-6;
  throw_error("energy_unit is '", unit, "'; give 'keV', 'MeV', 'GeV' or 'TeV'");
}

void check_lengths(const Cells& cells) {
  const std::size_t cell_count = cells.x.size();
  check_geometry_size(cell_count);
  const auto check_length = [cell_count](const char* name, const auto& column, bool is_required) {
    if (column.size() != cell_count && (is_required || !column.empty())) {
      throw_error(name, " has ", column.size(), " entries; give one for each of the ", cell_count,
                  " cells");
    }
  };
  check_length("y", cells.y, true);
  check_length("z", cells.z, true);
  check_length("layer", cells.layer, true);
  check_length("noise", cells.noise, true);
  check_length("eta", cells.eta, false);
  check_length("phi", cells.phi, false);
  check_length("volume", cells.volume, false);
  check_length("deta", cells.deta, !cells.dphi.empty());
  check_length("dphi", cells.dphi, !cells.deta.empty());
  check_length("dx", cells.dx, !cells.dy.empty());
  check_length("dy", cells.dy, !cells.dx.empty());
  check_length("dr", cells.dr, false);
  check_length("dz", cells.dz, false);
  check_length("distance", cells.distance, false);
  check_length("ids", cells.ids, false);
  const bool has_two_gaussians = !(cells.noise_sigma1.empty() && cells.noise_sigma2.empty() &&
                                   cells.noise_ratio.empty() && cells.noise_pileup.empty());
  check_length("noise_sigma1", cells.noise_sigma1, has_two_gaussians);
  check_length("noise_sigma2", cells.noise_sigma2, has_two_gaussians);
  check_length("noise_ratio", cells.noise_ratio, has_two_gaussians);
  check_length("noise_pileup", cells.noise_pileup, has_two_gaussians);
}

void check_values(const Cells& cells) {
  const auto check_range = [](const char* name, const std::vector<float>& column, float lower,
                              float upper, const char* remedy) {
    serial_loop(column.size(), [&](std::size_t i) {
      if (!(column[i] >= lower && column[i] <= upper)) {
        throw_error(name, " of cell ", i, " is ", column[i], "; give ", remedy);
      }
    });
  };
  const auto check_finite = [&](const char* name, const std::vector<float>& column) {
    check_range(name, column, -max_float, max_float, "a finite number");
  };
  const auto check_non_negative = [&](const char* name, const std::vector<float>& column) {
    check_range(name, column, 0, max_float, "a finite number that is not negative");
  };
  check_finite("x", cells.x);
  check_finite("y", cells.y);
  check_finite("z", cells.z);
  check_finite("volume", cells.volume);
  check_range("eta", cells.eta, -max_abs_eta, max_abs_eta, "a number from -32 to 32");
  check_range("phi", cells.phi, -6.3F, 6.3F, "radians, from -2 pi to 2 pi");
  check_range("dphi", cells.dphi, 0, 6.3F, "radians, from 0 to 2 pi");
  check_non_negative("deta", cells.deta);
  check_non_negative("dx", cells.dx);
  check_non_negative("dy", cells.dy);
  check_non_negative("dr", cells.dr);
  check_non_negative("dz", cells.dz);
  check_non_negative("distance", cells.distance);
  check_non_negative("noise_sigma1", cells.noise_sigma1);
  check_non_negative("noise_sigma2", cells.noise_sigma2);
  check_non_negative("noise_ratio", cells.noise_ratio);
  check_non_negative("noise_pileup", cells.noise_pileup);
}

/// Returns `cells`, validated and with the default eta and phi filled in.
Cells complete_cells(Cells cells) {
  check_lengths(cells);
  check_values(cells);
  const auto fill_default = [cell_count = cells.x.size()](std::vector<float>& column,
                                                          const auto& compute_value) {
    if (!column.empty()) return;
    column.resize(cell_count);
    parallel_loop(cell_count, 8192, [&](std::size_t i) { column[i] = compute_value(i); });
  };
  fill_default(cells.eta,
               [&](std::size_t i) { return compute_eta(cells.x[i], cells.y[i], cells.z[i]); });
  fill_default(cells.phi, [&](std::size_t i) { return std::atan2(cells.y[i], cells.x[i]); });
  return cells;
}

std::vector<IdSlot> build_id_table(const std::vector<u64>& ids) {
  if (ids.empty()) return {};
  std::vector<IdSlot> table(std::bit_ceil(2 * ids.size()), {0, no_cell});
  const std::size_t mask = table.size() - 1;
  serial_loop(ids.size(), [&](u32 cell) {
    std::size_t slot = hash_id(ids[cell]) & mask;
    for (; table[slot].cell != no_cell; slot = (slot + 1) & mask) {
      if (table[slot].id == ids[cell]) {
        throw_error("cells ", table[slot].cell, " and ", cell, " have the same id, ", ids[cell],
                    "; ids must be unique");
      }
    }
    table[slot] = {ids[cell], cell};
  });
  return table;
}

/// Returns a lower bound of the model's noise, with a margin so that rounding cannot hide a seed.
float compute_min_noise(const TwoGaussianNoise& model) {
  const auto [min_sigma, max_sigma] = std::minmax(model.sigma1, model.sigma2);
  return 0.999F * std::hypot(min_sigma > 0 ? min_sigma : max_sigma, model.pileup);
}

LinkTable make_link_table(const Cells& cells, const std::vector<Layer>& layers,
                          const std::optional<Neighbours>& neighbours) {
  if (!neighbours) {
    if (!cells.distance.empty()) return {cells, layers, find_neighbours_by_distance(cells)};
    if (cells.deta.empty() && cells.dx.empty()) {
      return {cells, layers, find_neighbours_by_position(cells, layers)};
    }
    return {cells, layers, build_neighbours(cells, layers, LocatorData(cells, layers).view())};
  }
  if (neighbours->kinds.empty()) return {cells, layers, infer_kinds(cells, *neighbours)};
  return {cells, layers, *neighbours};
}

template <class T>
const T* get_data_or_null(const std::vector<T>& values) {
  return values.empty() ? nullptr : values.data();
}

}  // namespace

Detector::Detector(Cells input_cells, std::vector<Layer> input_layers, std::string unit,
                   const std::optional<Neighbours>& neighbours)
    : energy_unit(std::move(unit)),
      units_per_mev(get_units_per_mev(energy_unit)),
      cells(complete_cells(std::move(input_cells))),
      layers(resolve_layers(std::move(input_layers), cells)),
      has_atlas_layers(are_atlas_layers(layers)),
      link_table(make_link_table(cells, layers, neighbours)),
      properties(cells.x.size()),
      id_slots(build_id_table(cells.ids)) {
  noise.reserve(properties.size());
  serial_loop(properties.size(), [&](std::size_t i) {
    const float volume = cells.volume.empty() ? 0 : cells.volume[i];
    properties[i] = {cells.x[i],   cells.y[i],     cells.z[i], cells.eta[i],
                     cells.phi[i], cells.noise[i], volume,     cells.layer[i]};
    noise.push_back(cells.noise[i] > 0 ? cells.noise[i] : infinity);
  });
  serial_loop(cells.noise_sigma1.size(), [&](std::size_t i) {
    two_gaussian_noise.push_back({cells.noise_sigma1[i], cells.noise_sigma2[i],
                                  cells.noise_ratio[i], cells.noise_pileup[i]});
    min_noise.push_back(compute_min_noise(two_gaussian_noise.back()));
  });
  has_usable_noise = std::ranges::any_of(noise, is_usable_noise);
  has_usable_two_gaussian_noise = std::ranges::any_of(min_noise, is_usable_noise);
  for (const Layer& layer : layers) {
    crosstalk_ranges.push_back({static_cast<float>(layer.crosstalk_middle_below_eta),
                                static_cast<float>(layer.crosstalk_back_below_eta)});
  }
}

GeometryTables Detector::get_tables() const {
  return {.cell_count = static_cast<u32>(properties.size()),
          .layer_count = static_cast<u32>(layers.size()),
          .nodes = link_table.nodes.data(),
          .links = link_table.links.data(),
          .kinds = link_table.kinds.data(),
          .properties = properties.data(),
          .noise = noise.data(),
          .crosstalk_ranges = crosstalk_ranges.data(),
          .has_mixed_links = link_table.has_mixed_links,
          .two_gaussian_noise = get_data_or_null(two_gaussian_noise),
          .min_noise = get_data_or_null(min_noise),
          .is_dominated = nullptr,
          .id_slots = get_data_or_null(id_slots),
          .id_slot_mask = static_cast<u32>(id_slots.size() - 1)};
}

const LocatorData& Detector::get_locator() const {
  if (const LocatorData* published = published_locator_) return *published;
  const std::scoped_lock lock(locator_mutex_);
  if (!locator_) locator_ = std::make_unique<LocatorData>(cells, layers);
  published_locator_ = locator_.get();
  return *locator_;
}

Geometry::Geometry(Cells cells, std::vector<Layer> layers, std::string energy_unit,
                   const std::optional<Neighbours>& neighbours)
    : Geometry(restore(std::move(cells), std::move(layers), std::move(energy_unit), neighbours)) {
  if (!detector_->has_usable_noise && !detector_->has_usable_two_gaussian_noise) {
    throw_error(
        "no cell has a finite, positive noise, so no cell can seed a cluster (noise of cell 0 is ",
        detector_->cells.noise[0],
        "); give the noise, or a quarter of the energy that a seed needs");
  }
}

Geometry::Geometry(std::shared_ptr<const Detector> detector) : detector_(std::move(detector)) {}

Geometry Geometry::restore(Cells cells, std::vector<Layer> layers, std::string energy_unit,
                           const std::optional<Neighbours>& neighbours) {
  return Geometry(std::make_shared<Detector>(std::move(cells), std::move(layers),
                                             std::move(energy_unit), neighbours));
}

std::size_t Geometry::n_cells() const { return detector_->properties.size(); }
const Cells& Geometry::cells() const { return detector_->cells; }
const std::vector<Layer>& Geometry::layers() const { return detector_->layers; }
const std::string& Geometry::energy_unit() const { return detector_->energy_unit; }
double Geometry::units_per_mev() const { return detector_->units_per_mev; }
void Geometry::release_scratch() const { detector_->workspaces.clear(); }

Neighbours Geometry::neighbours() const {
  const LinkTable& table = detector_->link_table;
  Neighbours result{{0}, {}, {}};
  result.offsets.reserve(n_cells() + 1);
  result.cells.reserve(table.links.size());
  result.kinds.reserve(table.links.size());
  serial_loop(n_cells(), [&](std::size_t cell) {
    for (u32 i = table.nodes[cell].first_link; i < table.nodes[cell + 1].first_link; ++i) {
      if (table.kinds[i] == 0) continue;
      result.cells.push_back(static_cast<std::int32_t>(get_target(table.links[i])));
      result.kinds.push_back(table.kinds[i]);
    }
    result.offsets.push_back(std::ssize(result.cells));
  });
  return result;
}

std::int32_t Geometry::locate(int layer, double eta, double phi) const {
  if (static_cast<std::size_t>(layer) >= layers().size()) {
    throw_error("layer is ", layer, "; give 0 to ", layers().size() - 1);
  }
  return static_cast<std::int32_t>(
      detector_->get_locator().view().find_cell(layer, eta, wrap_angle(phi)));
}

}  // namespace femtobarn::calo
