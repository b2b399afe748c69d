// The geometry file format: an npz archive with one array for each column of Cells, three arrays of
// neighbour lists, and three metadata values. A file without `format_version` is a user's own
// collection of plain arrays.

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <map>
#include <system_error>

#include "calo/geometry/cell_columns.hpp"
#include "calo/geometry/storage/layer_json.hpp"
#include "calo/geometry/storage/npy_array.hpp"
#include "calo/geometry/storage/text.hpp"
#include "core/error_message.hpp"
#include "femtobarn/calo/geometry.hpp"
#include "femtobarn/core/device.hpp"

namespace femtobarn::calo {
namespace {

constexpr std::int64_t format_version = 1;

constexpr std::array metadata_names = {"format_version", "energy_unit", "layers"};
constexpr std::array neighbour_names = {"neighbour_offsets", "neighbour_cells", "neighbour_kinds"};
constexpr std::array required_names = {"x", "y", "z", "layer", "noise"};

constexpr std::uint64_t max_metadata_bytes = 1 << 22;  // 4 kB for each of max_layers layers

/// The limit on the compression ratio applies to files that unpack to more than these bytes.
constexpr std::uint64_t max_compression_ratio = 100, ratio_exempt_bytes = 1 << 29;

/// A file with the cell and layer counts of ATLAS defaults to its layers and to MeV.
constexpr std::size_t atlas_cell_count = 187'652, atlas_layer_count = 24;

/// Returns the names under which a file may store the array `name`, in order of preference.
std::vector<std::string> list_accepted_names(const std::string& name) {
  if (name == "layer") return {name, "sampling"};
  if (name == "noise") return {name, "noise_total"};
  if (name == "ids") return {name, "id", "id64", "id32"};
  if (!name.starts_with("neighbour_")) return {name};
  const std::string suffix = name.substr(name.find('_') + 1);
  return {name, "neighbours_" + suffix, "neighbor_" + suffix, suffix};
}

std::string_view get_array_name(const ZipMember& member) {
  const std::string_view name = member.name;
  return name.substr(0, name.size() - (name.ends_with(".npy") ? 4 : 0));
}

/// The arrays of a geometry file. Construction validates the version and all types and sizes, and
/// unpacks no column.
class GeometryArchive {
 public:
  explicit GeometryArchive(std::istream& input) : directory_(read_zip_directory(input)) {
    const Cells columns;
    for (const char* name : metadata_names) open_metadata(input, name);
    check_version();
    for_each_cell_column(columns,
                         [&](const char* name, const auto&) { open_numbers(input, name); });
    for (const char* name : neighbour_names) open_numbers(input, name);
    check_required_arrays();
    check_shapes();
    check_compression_ratio();
  }

  /// Returns null if the file does not have the array.
  [[nodiscard]] const NpyArray* find_array(const std::string& name) const {
    const auto match = arrays_.find(name);
    return match == arrays_.end() ? nullptr : &match->second;
  }

  /// A zero-dimensional array is broadcast to all cells.
  [[nodiscard]] Cells read_cells() const {
    Cells cells;
    for_each_cell_column(cells, [&]<class T>(const char* name, std::vector<T>& column) {
      const NpyArray* const array = find_array(name);
      if (array == nullptr) return;
      column = array->read_numbers<T>();
      if (array->shape().empty()) column.resize(count_cells(), T{column.front()});
    });
    return cells;
  }

  [[nodiscard]] std::optional<Neighbours> read_neighbours() const {
    if (find_array(neighbour_names[0]) == nullptr) return std::nullopt;
    return Neighbours{arrays_.at(neighbour_names[0]).read_numbers<std::int64_t>(),
                      arrays_.at(neighbour_names[1]).read_numbers<std::int32_t>(),
                      arrays_.at(neighbour_names[2]).read_numbers<std::uint16_t>()};
  }

 private:
  const NpyArray* open_array(std::istream& input, const std::string& name) {
    const std::vector<ZipMember>& members = directory_.members;
    for (const std::string& stored_name : list_accepted_names(name)) {
      // Of several members with one name, the last is current.
      const auto member = std::find_if(
          members.rbegin(), members.rend(),
          [&](const ZipMember& entry) { return get_array_name(entry) == stored_name; });
      if (member != members.rend())
        return &arrays_.try_emplace(name, input, *member, name).first->second;
    }
    return nullptr;
  }

  void open_metadata(std::istream& input, const char* name) {
    const NpyArray* const array = open_array(input, name);
    if (array != nullptr &&
        (array->element_count() != 1 || array->data_bytes() > max_metadata_bytes)) {
      throw_error(name, " must be one value of at most ", max_metadata_bytes, " bytes, but has ",
                  array->element_count(), " in ", array->data_bytes(), " bytes");
    }
  }

  void open_numbers(std::istream& input, const char* name) {
    const NpyArray* const array = open_array(input, name);
    if (array != nullptr && array->is_text()) array->throw_type_error();
  }

  /// Returns the size of the first of x, y and z that is not a scalar, or 1 if all are scalars.
  [[nodiscard]] std::size_t count_cells() const {
    for (const char* name : {"x", "y", "z"}) {
      if (!arrays_.at(name).shape().empty()) return arrays_.at(name).element_count();
    }
    return 1;
  }

  void check_version() const {
    const NpyArray* const array = find_array("format_version");
    if (array == nullptr) return;
    if (const auto version = array->read_numbers<std::int64_t>().front();
        version != format_version) {
      throw_error("the format version is ", version, "; this release of femtobarn reads version ",
                  format_version);
    }
  }

  void check_required_arrays() const {
    for (const char* name : required_names) {
      if (find_array(name) != nullptr) continue;
      std::string stored_names;
      for (const ZipMember& member : directory_.members) {
        stored_names.append(stored_names.empty() ? "" : ", ").append(get_array_name(member));
      }
      throw_error("no array '", name, "'; the file has ",
                  stored_names.empty() ? "none" : to_printable(stored_names));
    }
    const auto is_present = [&](const char* name) { return find_array(name) != nullptr; };
    if (std::ranges::any_of(neighbour_names, is_present) &&
        !std::ranges::all_of(neighbour_names, is_present)) {
      throw_error("neighbours need all of neighbour_offsets, neighbour_cells and neighbour_kinds");
    }
  }

  void check_shapes() const {
    const NpyArray* const neighbour_cells = find_array(neighbour_names[1]);
    const std::size_t cell_count = count_cells();
    const std::size_t link_count =
        neighbour_cells == nullptr ? 0 : neighbour_cells->element_count();
    check_geometry_size(cell_count, link_count);
    const auto check_shape = [&](const std::string& name, std::size_t length, bool allows_scalar) {
      const NpyArray* const array = find_array(name);
      if (array == nullptr || (allows_scalar && array->shape().empty())) return;
      if (array->shape().size() != 1 || array->element_count() != length) {
        throw_error(name, " has shape ", format_shape(array->shape()), "; it must have shape (",
                    length, ",)");
      }
    };
    const Cells columns;
    for_each_cell_column(columns, [&](const std::string& name, const auto&) {
      check_shape(name, cell_count, name != "ids");
    });
    check_shape(neighbour_names[0], cell_count + 1, false);
    check_shape(neighbour_names[1], link_count, false);
    check_shape(neighbour_names[2], link_count, false);
  }

  void check_compression_ratio() const {
    std::uint64_t unpacked_bytes = 0;
    for (const auto& [name, array] : arrays_) unpacked_bytes += array.data_bytes();
    if (unpacked_bytes >
        std::max(ratio_exempt_bytes, max_compression_ratio * directory_.archive_size)) {
      throw_error("the file would unpack to ", unpacked_bytes, " bytes, over ",
                  max_compression_ratio, " times its size; save it without compression");
    }
  }

  ZipDirectory directory_;
  std::map<std::string, NpyArray> arrays_;  ///< by their standard names
};

std::string resolve_energy_unit(const GeometryArchive& archive, const std::string& requested_unit,
                                bool is_atlas) {
  const NpyArray* const array = archive.find_array("energy_unit");
  std::string stored_unit = array == nullptr ? "" : to_printable(array->read_text());
  if (!stored_unit.empty() && !requested_unit.empty() && stored_unit != requested_unit) {
    throw_error("the file's energy unit is ", stored_unit, ", but `energy_unit=", requested_unit,
                "` was given");
  }
  if (!stored_unit.empty()) return stored_unit;
  if (!requested_unit.empty()) return requested_unit;
  if (!is_atlas) throw_error("the file states no energy unit; give `energy_unit=`");
  return "MeV";
}

std::string describe_errno() { return std::generic_category().message(errno); }

/// A new, private directory next to a file, which is removed with its contents on destruction.
class StagingDirectory {
 public:
  explicit StagingDirectory(const std::filesystem::path& target)
      : path_(target.parent_path() / ".femtobarn-XXXXXX") {
    if (mkdtemp(path_.data()) == nullptr) {
      throw_error(target.string(), ": cannot write to the directory: ", describe_errno());
    }
  }
  StagingDirectory(const StagingDirectory&) = delete;
  StagingDirectory& operator=(const StagingDirectory&) = delete;
  ~StagingDirectory() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  [[nodiscard]] const std::string& path() const { return path_; }

 private:
  std::string path_;
};

}  // namespace

Geometry Geometry::load(std::istream& input, const GeometryLoadOptions& options) {
  const GeometryArchive archive(input);
  Cells cells = archive.read_cells();
  const bool is_atlas = archive.find_array("layer")->element_count() == atlas_cell_count &&
                        std::ranges::max(cells.layer) == atlas_layer_count - 1;
  std::vector<Layer> layers;
  if (options.layers) {
    layers = *options.layers;
  } else if (const NpyArray* const array = archive.find_array("layers")) {
    layers = parse_layers(array->read_text());
  } else if (is_atlas) {
    layers = atlas_layers();
  }
  std::string energy_unit = resolve_energy_unit(archive, options.energy_unit, is_atlas);
  const std::optional<Neighbours> neighbours = archive.read_neighbours();
  if (archive.find_array("format_version") != nullptr) {
    return restore(std::move(cells), std::move(layers), std::move(energy_unit), neighbours);
  }
  return {std::move(cells), std::move(layers), std::move(energy_unit), neighbours};
}

Geometry Geometry::load(const std::string& path, const GeometryLoadOptions& options) {
  std::ifstream input(path, std::ios::binary);
  if (!input) throw_error(path, ": cannot open the file: ", describe_errno());
  try {
    return load(input, options);
  } catch (const ArgumentError& error) {
    throw_error(path, ": ", error.what());
  }
}

void Geometry::save(std::ostream& output) const {
  ZipWriter archive(output);
  write_npy_array(archive, "format_version", 'i', sizeof format_version, {},
                  std::as_bytes(std::span(&format_version, 1)));
  write_npy_text(archive, "energy_unit", energy_unit());
  write_npy_text(archive, "layers", serialize_layers(layers()));
  for_each_cell_column(cells(), [&](const char* name, const auto& column) {
    if (!column.empty()) write_npy_column(archive, name, column);
  });
  const Neighbours lists = neighbours();
  write_npy_column(archive, neighbour_names[0], lists.offsets);
  write_npy_column(archive, neighbour_names[1], lists.cells);
  write_npy_column(archive, neighbour_names[2], lists.kinds);
  // Every npz output of the library has this record.
  write_npy_text(archive, "femtobarn_metadata",
                 format_message(R"({"format_version": 1, "version": ")", version(),
                                R"(", "units": {}, "options": {}})"));
  archive.write_directory();
}

void Geometry::save(const std::string& path, bool force) const {
  namespace fs = std::filesystem;
  if (!path.ends_with(".npz")) throw_error(path, ": the name must end in .npz");
  std::error_code error;
  const fs::path target = fs::weakly_canonical(path, error);  // a symbolic link is followed
  if (error) throw_error(path, ": ", error.message());
  const fs::file_status old_status = fs::status(target, error);
  if (fs::exists(old_status) && !fs::is_regular_file(old_status)) {
    throw_error(path, " exists and is not a regular file");
  }
  if (fs::exists(old_status) && !force) throw_error(path, " exists; set force to replace it");

  const StagingDirectory staging(target);
  const std::string temporary_path = staging.path() + "/geometry.npz";
  std::ofstream output(temporary_path, std::ios::binary);
  save(output);
  output.close();
  if (!output) throw_error<Error>(path, ": cannot write the file: ", describe_errno());
  if (fs::exists(old_status)) fs::permissions(temporary_path, old_status.permissions(), error);
  fs::rename(temporary_path, target, error);
  if (error) throw_error<Error>(path, ": cannot write the file: ", error.message());
}

}  // namespace femtobarn::calo
