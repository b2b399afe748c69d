#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <cerrno>
#include <fstream>

#include "calo/geometry/cell_columns.hpp"
#include "femtobarn/calo/geometry.hpp"
#include "host_arrays.hpp"

namespace femtobarn::python {
namespace {

using namespace nb::literals;
using calo::Cells;
using calo::Geometry;
using calo::Layer;

using CellColumns = nb::typed<nb::dict, nb::str, NumpyArray>;
using NeighbourInputs = std::tuple<Input<std::int64_t>, Input<std::int32_t>, Input<std::uint16_t>>;

template <class T>
std::vector<T> copy_column(const Input<T>& array) {
  const GilRelease unlocked;
  return to_vector(view(array));
}

void construct_geometry(Geometry* self, const CellColumns& columns, std::vector<Layer> layers,
                        std::string energy_unit, const std::optional<NeighbourInputs>& lists,
                        bool is_restored) {
  Cells cells;
  calo::for_each_cell_column(cells, [&]<class T>(const char* name, std::vector<T>& column) {
    if (columns.contains(name)) column = copy_column(nb::cast<Input<T>>(columns[name]));
  });
  std::optional<calo::Neighbours> neighbours;
  if (lists) {
    const auto& [offsets, targets, kinds] = *lists;
    neighbours = {copy_column(offsets), copy_column(targets), copy_column(kinds)};
  }
  const GilRelease unlocked;
  if (is_restored) {
    new (self) Geometry(
        Geometry::restore(std::move(cells), std::move(layers), std::move(energy_unit), neighbours));
    return;
  }
  new (self) Geometry(std::move(cells), std::move(layers), std::move(energy_unit), neighbours);
}

/// Returns read-only views of the columns that the geometry has.
CellColumns get_cell_columns(nb::pointer_and_handle<Geometry> self) {
  nb::dict columns;
  calo::for_each_cell_column(
      self.p->cells(), [&]<class T>(const char* name, const std::vector<T>& column) {
        if (column.empty()) return;
        columns[name] = nb::ndarray<nb::numpy, const T>(column.data(), {column.size()}, self.h);
      });
  return nb::borrow<CellColumns>(columns);
}

std::tuple<NumpyArray, NumpyArray, NumpyArray> copy_neighbours(const Geometry& self) {
  calo::Neighbours lists;
  {
    const GilRelease unlocked;
    lists = self.neighbours();
  }
  return {to_python(std::move(lists.offsets)), to_python(std::move(lists.cells)),
          to_python(std::move(lists.kinds))};
}

/// Raises the OSError that corresponds to `errno`.
[[noreturn]] void raise_os_error(const nb::bytes& path) {
  PyErr_SetFromErrnoWithFilename(PyExc_OSError, path.c_str());
  throw nb::python_error();
}

// The two functions below open the file themselves, so that a failure is an OSError.

Geometry load_geometry(const nb::bytes& path, std::optional<std::vector<Layer>> layers,
                       std::string energy_unit) {
  std::ifstream input(path.c_str(), std::ios::binary);
  input.peek();  // a directory can be opened, but not read
  if (!input) raise_os_error(path);
  input.clear();
  const GilRelease unlocked;
  return Geometry::load(input, {std::move(layers), std::move(energy_unit)});
}

void save_geometry(const Geometry& self, const nb::bytes& path) {
  std::ofstream output(path.c_str(), std::ios::binary);
  if (!output) raise_os_error(path);
  int error_number = 0;
  {
    const GilRelease unlocked;
    self.save(output);
    output.close();
    error_number = errno;
  }
  errno = error_number;
  if (!output) raise_os_error(path);
}

/// Binds a field that is None in Python while it is unset.
template <class T>
void bind_inferred_field(nb::class_<Layer>& type, const char* name,
                         calo::Inferred<T> Layer::* field) {
  type.def_prop_rw(
      name, [field](const Layer& self) { return (self.*field).to_optional(); },
      [field](Layer& self, T value) { self.*field = value; });
}

/// Binds a field that is None in Python while it has the placeholder value of a default Layer.
template <class T>
void bind_placeholder_field(nb::class_<Layer>& type, const char* name, T Layer::* field) {
  type.def_prop_rw(
      name,
      [field](const Layer& self) {
        return self.*field == Layer().*field ? std::nullopt : std::optional(self.*field);
      },
      [field](Layer& self, T value) { self.*field = std::move(value); });
}

void bind_calo_geometry(nb::module_& module) {
  nb::class_<Layer> layer(module, "Layer");
  bind_inferred_field(layer, "primary", &Layer::primary);
  bind_inferred_field(layer, "barrel", &Layer::barrel);
  bind_inferred_field(layer, "front_rank", &Layer::front_rank);
  bind_placeholder_field(layer, "name", &Layer::name);
  bind_placeholder_field(layer, "next_sampling", &Layer::next_sampling);
  layer.def(nb::init())
      .def_rw("seeds", &Layer::seeds)
      .def_rw("secondary", &Layer::secondary)
      .def_rw("em", &Layer::em)
      .def_rw("presampler", &Layer::presampler)
      .def_rw("liquid_argon", &Layer::liquid_argon)
      .def_rw("tile", &Layer::tile)
      .def_rw("inner_wheel", &Layer::inner_wheel)
      .def_rw("restricted_beyond_eta", &Layer::restricted_beyond_eta)
      .def_rw("crosstalk_middle_below_eta", &Layer::crosstalk_middle_below_eta)
      .def_rw("crosstalk_back_below_eta", &Layer::crosstalk_back_below_eta)
      .def_rw("next_subdetector", &Layer::next_subdetector)
      .def_rw("next_calorimeter", &Layer::next_calorimeter);
  const nb::call_guard<GilRelease> unlocked;
  nb::class_<Geometry>(module, "Geometry")
      .def("__init__", &construct_geometry, "columns"_a, "layers"_a, "energy_unit"_a,
           "neighbours"_a.none(), "is_restored"_a)
      .def_static("load", &load_geometry, "path"_a, "layers"_a.none(), "energy_unit"_a)
      .def("save", &save_geometry, "path"_a)
      .def_prop_ro("n_cells", &Geometry::n_cells)
      .def_prop_ro("layers", &Geometry::layers)
      .def_prop_ro("energy_unit", &Geometry::energy_unit)
      .def("get_cell_columns", &get_cell_columns)
      .def("copy_neighbours", &copy_neighbours)
      .def("locate", &Geometry::locate, "layer"_a, "eta"_a, "phi"_a, unlocked)
      .def("release_scratch", &Geometry::release_scratch, unlocked);
  module.def("check_geometry_size", &calo::check_geometry_size, "cell_count"_a,
             "neighbour_count"_a = 0);
  module.def("atlas_layers", &calo::atlas_layers);
  module.def("atlas_geometry", &calo::atlas_geometry, "pileup"_a, unlocked);
  module.def(
      "regular_geometry",
      [](int n_layers, int n_eta, int n_phi, double max_eta, double inner_radius,
         double layer_depth, double noise, const std::string& energy_unit) {
        return calo::regular_geometry(
            {n_layers, n_eta, n_phi, max_eta, inner_radius, layer_depth, noise, energy_unit});
      },
      "n_layers"_a, "n_eta"_a, "n_phi"_a, "max_eta"_a, "inner_radius"_a, "layer_depth"_a, "noise"_a,
      "energy_unit"_a, unlocked);
}

const Registration calo_geometry_registration("calo", bind_calo_geometry);

}  // namespace
}  // namespace femtobarn::python
