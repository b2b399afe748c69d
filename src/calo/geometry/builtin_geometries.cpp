// The built-in geometries: the ATLAS-like calorimeter and the regular barrel.

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "core/error_message.hpp"
#include "femtobarn/calo/geometry.hpp"
#include "femtobarn/core/interrupt.hpp"

namespace femtobarn::calo {
namespace {

using std::numbers::pi;

/// A cylinder at radius `position`, or a disc at that abs(z).
struct Surface {
  int layer;
  bool is_barrel;
  double position, depth, noise;
};

struct CellSize {
  double deta, dphi, dx, dy, area;
};

void add_cell(Cells& cells, const Surface& surface, double x, double y, double z,
              const CellSize& size) {
  const auto append = [](std::vector<float>& column, double value) {
    column.push_back(static_cast<float>(value));
  };
  append(cells.x, x);
  append(cells.y, y);
  append(cells.z, z);
  cells.layer.push_back(static_cast<std::uint16_t>(surface.layer));
  append(cells.noise, surface.noise);
  append(cells.volume, size.area * surface.depth);
  append(cells.deta, size.deta);
  append(cells.dphi, size.dphi);
  append(cells.dx, size.dx);
  append(cells.dy, size.dy);
  append(cells.dr, surface.is_barrel ? surface.depth : 0);
  append(cells.dz, surface.is_barrel ? 0 : surface.depth);
}

/// Adds `n_eta` rings of `n_phi` cells between `min_eta` and `max_eta`.
void add_rings(Cells& cells, const Surface& surface, double min_eta, double max_eta, int n_eta,
               int n_phi) {
  const double deta = (max_eta - min_eta) / n_eta;
  const double dphi = 2 * pi / n_phi;
  for (int ring = 0; ring < n_eta; ++ring) {
    const double eta = min_eta + (ring + 0.5) * deta;
    const double r = surface.position / (surface.is_barrel ? 1 : std::abs(std::sinh(eta)));
    const double length = r * deta * (surface.is_barrel ? std::cosh(eta) : 1 / std::tanh(eta));
    for (int i = 0; i < n_phi; ++i) {
      if (i % 4096 == 0) InterruptScope::poll();
      const double phi = -pi + (i + 0.5) * dphi;
      add_cell(cells, surface, r * std::cos(phi), r * std::sin(phi), r * std::sinh(eta),
               {deta, dphi, 0, 0, std::abs(length) * r * dphi});
    }
  }
}

/// A range of abs(eta) of one ATLAS layer, with its noise in MeV.
struct EtaBand {
  int layer;
  double min_eta, max_eta;
  int n_eta, n_phi;
  double position, depth, electronic_noise, total_noise;
};

// clang-format off
constexpr auto atlas_bands = std::to_array<EtaBand>({
    {0, 0, 1.525, 61, 64, 1456, 11, 97, 209},
    {1, 0.003125, 1.4, 447, 64, 1535, 70, 20, 41},
    {1, 1.4, 1.475, 3, 256, 1535, 70, 20, 41},
    {2, 0, 1.4, 56, 256, 1720, 300, 58, 113},
    {2, 1.4, 1.475, 1, 256, 1720, 300, 58, 113},
    {3, 0, 1.35, 27, 256, 1920, 100, 29, 41},
    {4, 1.5, 1.8, 12, 64, 3669, 4, 222, 440},
    {5, 1.375, 1.425, 1, 64, 3785, 70, 30, 111},
    {5, 1.425, 1.5, 3, 64, 3785, 70, 30, 111},
    {5, 1.5, 1.8, 96, 64, 3785, 70, 30, 111},
    {5, 1.8, 2.0, 48, 64, 3785, 70, 30, 111},
    {5, 2.0, 2.4, 64, 64, 3785, 70, 30, 111},
    {5, 2.4, 2.5, 4, 64, 3785, 70, 70, 579},
    {6, 1.375, 1.425, 1, 256, 3985, 330, 70, 222},
    {6, 1.425, 2.5, 43, 256, 3985, 330, 70, 222},
    {6, 2.5, 3.2, 7, 64, 3985, 330, 176, 5073},
    {7, 1.5, 2.5, 20, 256, 4200, 100, 54, 106},
    {7, 2.5, 3.2, 7, 64, 4200, 100, 135, 1181},
    {8, 1.5, 2.5, 10, 64, 4461, 280, 524, 1140},
    {8, 2.5, 3.3, 4, 32, 4461, 280, 866, 4310},
    {9, 1.5, 2.5, 10, 64, 4870, 536, 492, 928},
    {9, 2.5, 3.1, 3, 32, 4870, 536, 1039, 3301},
    {10, 1.6, 2.5, 9, 64, 5424, 493, 437, 608},
    {10, 2.5, 3.1, 3, 32, 5424, 493, 1176, 2543},
    {11, 1.7, 2.5, 8, 64, 5905, 468, 475, 503},
    {11, 2.5, 3.3, 4, 32, 5905, 468, 772, 1172},
    {12, 0, 1.0, 10, 64, 2450, 300, 20, 314},
    {13, 0, 0.9, 9, 64, 3020, 840, 21, 187},
    {14, -0.7, 0.7, 7, 64, 3630, 380, 18, 47},
    {15, 0.9, 1.0, 1, 64, 3215, 450, 17, 177},
    {16, 0.8, 0.9, 1, 64, 3630, 380, 18, 166},
    {17, 1.0, 1.2, 2, 64, 3540, 12, 17, 1380},
    {17, 1.2, 1.6, 1, 64, 3540, 12, 17, 1380},
    {17, 1.6, 1.72, 1, 64, 3540, 12, 17, 1380},
    {18, 1.1, 1.6, 5, 64, 2450, 300, 19, 379},
    {19, 1.0, 1.5, 5, 64, 2870, 540, 19, 208},
    {20, 0.9, 1.3, 2, 64, 3480, 680, 17, 149},
});
// clang-format on

/// A forward layer: an annulus of x-y cells on each side. Lengths are in mm, and noise in MeV.
struct Annulus {
  int layer;
  double z, inner_radius, outer_radius, dx, dy, electronic_noise, total_noise;
  int cells_per_side;
};

constexpr auto atlas_annuli = std::to_array<Annulus>({
    {21, 4936, 79, 445, 30, 26, 433, 4984, 1008},
    {22, 5394, 88, 440, 33, 42, 854, 4771, 500},
    {23, 5869, 101, 439, 54, 47, 551, 2325, 254},
});
constexpr double forward_depth = 443;

/// Subdivides the cells nearest to the beam into four, as far as `ring.cells_per_side` allows.
void add_annulus(Cells& cells, const Annulus& ring, double noise, int side) {
  std::vector<std::array<double, 3>> centres;  // r, x, y
  const int max_index = static_cast<int>(ring.outer_radius / std::min(ring.dx, ring.dy)) + 1;
  for (int row = -max_index; row < max_index; ++row) {
    for (int column = -max_index; column < max_index; ++column) {
      const double x = (column + 0.5) * ring.dx;
      const double y = (row + 0.5) * ring.dy;
      const double r = std::hypot(x, y);
      if (r > ring.inner_radius && r < ring.outer_radius) centres.push_back({r, x, y});
    }
  }
  std::ranges::sort(centres);
  const Surface surface{ring.layer, false, ring.z, forward_depth, noise};
  auto subdivided_count = (ring.cells_per_side - std::ssize(centres)) / 3;
  for (const auto& [r, x, y] : centres) {
    const int divisions = subdivided_count-- > 0 ? 2 : 1;
    const double dx = ring.dx / divisions;
    const double dy = ring.dy / divisions;
    for (int i = 0; i < divisions; ++i) {
      for (int j = 0; j < divisions; ++j) {
        add_cell(cells, surface, x + (i + 0.5) * dx - ring.dx / 2, y + (j + 0.5) * dy - ring.dy / 2,
                 side * ring.z, {dx / r, dy / r, dx, dy, dx * dy});
      }
    }
  }
}

}  // namespace

std::vector<Layer> atlas_layers() {
  std::vector<Layer> layers;
  for (const char* name :
       {"PreSamplerB", "EMB1",     "EMB2",     "EMB3",     "PreSamplerE", "EME1",
        "EME2",        "EME3",     "HEC0",     "HEC1",     "HEC2",        "HEC3",
        "TileBar0",    "TileBar1", "TileBar2", "TileGap1", "TileGap2",    "TileGap3",
        "TileExt0",    "TileExt1", "TileExt2", "FCAL0",    "FCAL1",       "FCAL2"}) {
    const bool is_tile = std::string_view(name).starts_with("Tile");
    layers.push_back({.name = name,
                      .primary = false,
                      .liquid_argon = !is_tile,
                      .tile = is_tile,
                      .barrel = false,
                      .front_rank = 0,
                      .next_sampling = {}});
  }
  const auto assign_role = [&](auto Layer::* role, auto value,
                               std::initializer_list<int> layer_indices) {
    for (const int layer : layer_indices) layers[layer].*role = value;
  };
  assign_role(&Layer::primary, true, {2, 3, 6, 7, 21});
  assign_role(&Layer::secondary, true, {1, 5, 8, 9, 10, 11, 12, 13, 14, 18, 19, 20, 22, 23});
  assign_role(&Layer::em, true, {1, 2, 3, 5, 6, 7, 21});
  assign_role(&Layer::presampler, true, {0, 4});
  assign_role(&Layer::barrel, true, {0, 1, 2, 3, 12, 13, 14, 15, 16, 18, 19, 20});
  for (int rank = 0; const int layer : {1, 5, 6, 21, 8}) layers[layer].front_rank = ++rank;
  assign_role(&Layer::inner_wheel, true, {6});
  assign_role(&Layer::restricted_beyond_eta, 2.5, {8, 9, 10, 11});
  assign_role(&Layer::restricted_beyond_eta, 0.0, {22, 23});
  assign_role(&Layer::crosstalk_middle_below_eta, 2.5, {2, 6});
  assign_role(&Layer::crosstalk_back_below_eta, 2.5, {3, 7});

  for (const int layer : {0, 1, 2, 4, 5, 6, 8, 9, 10, 12, 13, 18, 19, 21, 22}) {
    layers[layer].next_sampling = {layer + 1};
  }
  layers[12].next_sampling = {13, 15, 17};
  layers[13].next_sampling = {14, 16};
  layers[15].next_sampling = {16, 20};
  layers[17].next_sampling = {15};
  layers[0].next_subdetector = {4, 5};
  layers[2].next_subdetector = {5};
  layers[3].next_calorimeter = {12, 17, 18};
  layers[6].next_calorimeter = {18};
  layers[7].next_calorimeter = {8};
  layers[8].next_calorimeter = {18, 21};
  layers[9].next_calorimeter = {18};
  layers[21].next_calorimeter = {10};
  layers[22].next_calorimeter = {11};
  return layers;
}

Geometry atlas_geometry(bool pileup) {
  const std::vector<Layer> layers = atlas_layers();
  Cells cells;
  for (const EtaBand& band : atlas_bands) {
    const Surface surface{band.layer, layers[band.layer].barrel, band.position, band.depth,
                          pileup ? band.total_noise : band.electronic_noise};
    if (band.min_eta >= 0)
      add_rings(cells, surface, -band.max_eta, -band.min_eta, band.n_eta, band.n_phi);
    add_rings(cells, surface, band.min_eta, band.max_eta, band.n_eta, band.n_phi);
  }
  for (const Annulus& ring : atlas_annuli) {
    for (const int side : {-1, 1}) {
      add_annulus(cells, ring, pileup ? ring.total_noise : ring.electronic_noise, side);
    }
  }
  return {std::move(cells), layers, "MeV"};
}

Geometry regular_geometry(const RegularLayout& layout) {
  const auto require_positive = [](const char* name, double value) {
    if (!(value > 0 && std::isfinite(value)))
      throw_error(name, " is ", value, "; give a positive number");
  };
  require_positive("n_layers", layout.n_layers);
  require_positive("n_eta", layout.n_eta);
  require_positive("n_phi", layout.n_phi);
  require_positive("max_eta", layout.max_eta);
  require_positive("inner_radius", layout.inner_radius);
  require_positive("layer_depth", layout.layer_depth);
  require_positive("noise", layout.noise);
  const double cell_count = 1.0 * layout.n_layers * layout.n_eta * layout.n_phi;
  if (cell_count > max_cells || layout.n_layers > static_cast<int>(max_layers)) {
    throw_error("the layout has ", cell_count, " cells in ", layout.n_layers,
                " layers; the limits are ", max_cells, " and ", max_layers);
  }
  Cells cells;
  for (auto* column : {&cells.x, &cells.y, &cells.z, &cells.noise, &cells.volume, &cells.deta,
                       &cells.dphi, &cells.dx, &cells.dy, &cells.dr, &cells.dz}) {
    column->reserve(static_cast<std::size_t>(cell_count));
  }
  for (int layer = 0; layer < layout.n_layers; ++layer) {
    const double radius = layout.inner_radius + (layer + 0.5) * layout.layer_depth;
    add_rings(cells, {layer, true, radius, layout.layer_depth, layout.noise}, -layout.max_eta,
              layout.max_eta, layout.n_eta, layout.n_phi);
  }
  return {std::move(cells), {}, layout.energy_unit};
}

}  // namespace femtobarn::calo
