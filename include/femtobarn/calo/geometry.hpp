#pragma once

#include <cstddef>
#include <cstdint>
#include <iosfwd>
#include <limits>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace femtobarn::calo {

inline constexpr std::size_t max_cells = std::size_t{1} << 25;  ///< in a geometry
inline constexpr std::size_t max_layers = 1024;                 ///< in a geometry
inline constexpr std::size_t max_neighbours_on_average = 256;   ///< of the cells of a geometry

/// Throws ArgumentError if a geometry of this size would exceed a limit.
///
/// @param cell_count The number of cells, from 1 to max_cells.
/// @param neighbour_count The total length of the neighbour lists. Its limit is
///   max_neighbours_on_average for each cell, but at least 2^22 and below 2^31.
void check_geometry_size(std::size_t cell_count, std::size_t neighbour_count = 0);

/// The bit flags that describe where a neighbour lies, as seen from the cell that lists it.
namespace kind {
inline constexpr std::uint16_t previous_phi = 1U << 0;           ///< in the layer, at lower phi
inline constexpr std::uint16_t next_phi = 1U << 1;               ///< in the layer, at higher phi
inline constexpr std::uint16_t previous_eta = 1U << 2;           ///< in the layer, at lower eta
inline constexpr std::uint16_t next_eta = 1U << 3;               ///< in the layer, at higher eta
inline constexpr std::uint16_t corner_2d = 1U << 4;              ///< any other contact in the layer
inline constexpr std::uint16_t previous_sampling = 1U << 5;      ///< in the layer in front
inline constexpr std::uint16_t next_sampling = 1U << 6;          ///< in the layer behind
inline constexpr std::uint16_t previous_subdetector = 1U << 7;   ///< in the previous sub-detector
inline constexpr std::uint16_t next_subdetector = 1U << 8;       ///< in the next sub-detector
inline constexpr std::uint16_t corner_3d = 1U << 9;              ///< in none of the masks below
inline constexpr std::uint16_t previous_calorimeter = 1U << 10;  ///< in the calorimeter in front
inline constexpr std::uint16_t next_calorimeter = 1U << 11;      ///< in the calorimeter behind

inline constexpr std::uint16_t all_2d = 0x1F;   ///< the kinds within a layer
inline constexpr std::uint16_t all_3d = 0x1FF;  ///< all_2d, samplings and sub-detectors

/// The kinds of all_3d, and those between calorimeters.
inline constexpr std::uint16_t super_3d = all_3d | previous_calorimeter | next_calorimeter;
}  // namespace kind

/// A field that converts to and from T. If it is never assigned, a Geometry infers its value.
template <class T>
class Inferred {
 public:
  Inferred() = default;

  /// @param value The explicit value of the field.
  Inferred(T value) : value_(value) {}

  /// @return The value, or `T{}` if the field is unset.
  operator T() const { return value_.value_or(T{}); }

  /// @return The value, or `std::nullopt` if the field is unset.
  [[nodiscard]] std::optional<T> to_optional() const { return value_; }

  /// @param value The value to assign if the field is unset.
  void set_if_unset(T value) { value_ = value_.value_or(value); }

 private:
  std::optional<T> value_;
};

/// The roles of a layer (a sampling), which are all that the algorithms know of a detector's
/// design. An unassigned field gets the value that it has in a Geometry without `layers`.
struct Layer {
  static constexpr const char* numbered_name = "layer{number}";  ///< "layer0", "layer1", ...
  static constexpr int next_populated = std::numeric_limits<int>::min();  ///< see next_sampling

  std::string name = numbered_name;  ///< for display
  bool seeds = true;                 ///< the layer's cells can seed a cluster
  Inferred<bool> primary{};   ///< the layer holds primary maxima; by default, unless `secondary`
  bool secondary = false;     ///< the layer holds secondary maxima
  bool em = false;            ///< the layer is electromagnetic, for eng_frac_em
  bool presampler = false;    ///< the presampler restriction applies, and times are ignored
  bool liquid_argon = false;  ///< for the quality and high-voltage moments, and for recovered cells
  bool tile = false;          ///< the layer counts towards avg_tile_q

  /// True for a cylinder of thickness dr, and false for a disc of thickness dz. The default is
  /// inferred from the cells' positions.
  Inferred<bool> barrel{};

  bool inner_wheel = false;  ///< the layer counts towards ncell_inner_wheel

  /// center_lambda is measured from the layer of lowest positive rank that has a cell in the
  /// cluster's direction. If no layer is given a rank, the first layer that has cells gets rank 1.
  Inferred<int> front_rank{};

  /// The forward restriction applies to the layer's cells beyond this abs(eta).
  double restricted_beyond_eta = std::numeric_limits<double>::infinity();

  /// The cross-talk rules of a middle (second) EM layer apply below this abs(eta).
  double crosstalk_middle_below_eta = 0;

  /// The cross-talk rule of a back (third) EM layer applies below this abs(eta).
  double crosstalk_back_below_eta = 0;

  /// The layers behind this one that get links of kind::next_sampling when neighbours are built.
  /// The default is the next layer that has cells, unless one of the lists below contains it.
  std::vector<int> next_sampling = {next_populated};
  std::vector<int> next_subdetector{};  ///< the layers that get links of kind::next_subdetector
  std::vector<int> next_calorimeter{};  ///< the layers that get links of kind::next_calorimeter
};

/// The constant properties of the cells, with one entry for each cell. The columns after `noise`
/// may be empty. Sizes are full widths.
struct Cells {
  std::vector<float> x;              ///< of the centre, in mm
  std::vector<float> y;              ///< of the centre, in mm
  std::vector<float> z;              ///< of the centre, in mm
  std::vector<std::uint16_t> layer;  ///< the index of the cell's layer

  /// The standard deviation of the noise, in the geometry's unit. Unless it is finite and positive,
  /// the cell can only be a boundary cell.
  std::vector<float> noise;

  std::vector<float> eta;     ///< by default that of the centre
  std::vector<float> phi;     ///< in radians; by default that of the centre
  std::vector<float> volume;  ///< in mm^3

  std::vector<float> deta;  ///< the width of an eta-phi cell in eta
  std::vector<float> dphi;  ///< the width of an eta-phi cell in phi, in radians
  std::vector<float> dx;    ///< the width of an x-y cell in x, in mm; 0 for an eta-phi cell
  std::vector<float> dy;    ///< the width of an x-y cell in y, in mm
  std::vector<float> dr;    ///< the thickness of a barrel cell, in mm
  std::vector<float> dz;    ///< the thickness of any other cell, in mm

  std::vector<std::uint64_t> ids;  ///< the detector's identifiers, for sparse events

  // The two-Gaussian noise model needs all four of these columns.
  std::vector<float> noise_sigma1;  ///< the width of the first Gaussian, in the geometry's unit
  std::vector<float> noise_sigma2;  ///< the width of the second Gaussian
  std::vector<float> noise_ratio;   ///< the height of the second Gaussian relative to the first
  std::vector<float> noise_pileup;  ///< the pile-up noise, which is added in quadrature

  /// In mm. If given, two cells are neighbours if their centres are at most the larger of their two
  /// distances apart, and the sizes are not used to build neighbours.
  std::vector<float> distance;
};

/// Neighbour lists in compressed sparse row form. The lists need not be symmetric.
struct Neighbours {
  std::vector<std::int64_t> offsets;  ///< cell i has the entries [offsets[i], offsets[i + 1])
  std::vector<std::int32_t> cells;    ///< the index of each neighbour

  /// Flags of `kind` for each neighbour. If empty, they are corner_2d within a layer, next_sampling
  /// towards a higher layer index, and previous_sampling towards a lower one.
  std::vector<std::uint16_t> kinds{};
};

/// The options of Geometry::load.
struct GeometryLoadOptions {
  std::optional<std::vector<Layer>> layers{};  ///< replaces the layers of the file
  std::string energy_unit{};  ///< for a file that states none; must otherwise agree with the file
};

struct Detector;

/// A calorimeter. A geometry is immutable and cheap to copy, and any number of threads and streams
/// can use it concurrently. It caches its tables on each GPU, and the scratch memory of past calls.
class Geometry {
 public:
  /// Validates the arguments, and throws ArgumentError for the first invalid one.
  ///
  /// @param cells The cells, of which at least one must have a finite, positive noise.
  /// @param layers The roles of each layer. If empty, each layer is a default Layer.
  /// @param energy_unit "keV", "MeV", "GeV" or "TeV", for noise, events, options and results.
  /// @param neighbours The neighbour lists. By default they are built from Cells::distance, else
  ///   from the cells' sizes, else from the positions alone.
  Geometry(Cells cells, std::vector<Layer> layers, std::string energy_unit,
           const std::optional<Neighbours>& neighbours = std::nullopt);

  /// Reconstructs a serialised geometry. Unlike the constructor, it accepts cells that all lack a
  /// usable noise; the events must then provide the noise.
  ///
  /// @param cells The result of cells().
  /// @param layers The result of layers().
  /// @param energy_unit The result of energy_unit().
  /// @param neighbours The result of neighbours().
  /// @return A geometry equal to the original.
  static Geometry restore(Cells cells, std::vector<Layer> layers, std::string energy_unit,
                          const std::optional<Neighbours>& neighbours);

  /// Reads an npz file that save() wrote in C++ or Python, or one of plain arrays named like the
  /// columns of Cells. All sizes are validated before any column is unpacked. An unreadable or
  /// invalid file throws ArgumentError.
  ///
  /// @param path The file.
  /// @param options The layers and the energy unit, for a file that lacks them.
  /// @return The stored geometry.
  static Geometry load(const std::string& path, const GeometryLoadOptions& options = {});

  /// Reads the contents of an npz file from a stream.
  ///
  /// @param input A seekable binary stream that holds the archive and nothing else.
  /// @param options The layers and the energy unit, for a file that lacks them.
  /// @return The stored geometry.
  static Geometry load(std::istream& input, const GeometryLoadOptions& options = {});

  /// Writes a versioned npz file atomically. Throws ArgumentError if `path` is not acceptable, and
  /// Error if writing fails.
  ///
  /// @param path The file, whose name must end in ".npz".
  /// @param force Whether to replace an existing file.
  void save(const std::string& path, bool force = false) const;

  /// Writes the contents of an npz file to a stream.
  ///
  /// @param output A binary stream, whose state reports any failure.
  void save(std::ostream& output) const;

  /// @return The number of cells.
  [[nodiscard]] std::size_t n_cells() const;

  /// @return The cells, with eta and phi filled in.
  [[nodiscard]] const Cells& cells() const;

  /// @return The layers, with every field resolved.
  [[nodiscard]] const std::vector<Layer>& layers() const;

  /// @return A copy of the neighbour lists.
  [[nodiscard]] Neighbours neighbours() const;

  /// @return "keV", "MeV", "GeV" or "TeV".
  [[nodiscard]] const std::string& energy_unit() const;

  /// @return The value of 1 MeV in the energy unit.
  [[nodiscard]] double units_per_mev() const;

  /// Finds the cell that a ray from the origin crosses. Requires the cells' sizes.
  ///
  /// @param layer The index of the layer to search.
  /// @param eta The pseudorapidity of the ray.
  /// @param phi The azimuth of the ray, in radians.
  /// @return The index of the cell, or -1 if there is none.
  [[nodiscard]] std::int32_t locate(int layer, double eta, double phi) const;

  /// Frees the scratch memory that no call is using.
  void release_scratch() const;

  /// @return The implementation, for use within the library.
  [[nodiscard]] const Detector& detector() const { return *detector_; }

 private:
  explicit Geometry(std::shared_ptr<const Detector> detector);

  std::shared_ptr<const Detector> detector_;
};

/// @return The 24 samplings of ATLAS, in its numbering.
std::vector<Layer> atlas_layers();

/// Builds a calorimeter with the layers, granularity and typical noise of ATLAS.
///
/// @param pileup Whether the noise includes pile-up, or is only the electronic noise.
/// @return The geometry, in MeV.
Geometry atlas_geometry(bool pileup = true);

/// A barrel of equally thick layers, each with the same eta-phi cells.
struct RegularLayout {
  int n_layers = 4;                 ///< the number of layers
  int n_eta = 64;                   ///< the number of cells along eta
  int n_phi = 64;                   ///< the number of cells along phi
  double max_eta = 1.5;             ///< the barrel covers abs(eta) up to this
  double inner_radius = 1500;       ///< of the first layer's front face, in mm
  double layer_depth = 120;         ///< the thickness of each layer, in mm
  double noise = 50;                ///< of each cell, in `energy_unit`
  std::string energy_unit = "MeV";  ///< "keV", "MeV", "GeV" or "TeV"
};

/// Builds a regular barrel.
///
/// @param layout The dimensions and the noise.
/// @return A geometry whose cell (layer, i_eta, i_phi) has the index
///   `(layer * n_eta + i_eta) * n_phi + i_phi`.
Geometry regular_geometry(const RegularLayout& layout);

}  // namespace femtobarn::calo
