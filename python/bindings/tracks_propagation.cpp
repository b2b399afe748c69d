// The bindings of magnetic fields, substances and passive material.

#include <nanobind/stl/array.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <functional>

#include "core/loops.hpp"
#include "femtobarn/tracks/field.hpp"
#include "femtobarn/tracks/material.hpp"
#include "tracks.hpp"

namespace femtobarn::python {
namespace {

using namespace tracks;

void bind_field_map(nb::module_& module) {
  using Values = const HostInput<double>&;
  nb::class_<FieldMap>(module, "FieldMap")
      .def_static("uniform", &FieldMap::uniform, nb::arg("value"))
      .def_static(
          "cylindrical",
          [](Values r, Values z, Values values) {
            return call_without_gil(
                [&] { return FieldMap::cylindrical(span(r), span(z), span(values)); });
          },
          nb::arg("r"), nb::arg("z"), nb::arg("values"))
      .def_static(
          "cartesian",
          [](Values x, Values y, Values z, Values values) {
            return call_without_gil(
                [&] { return FieldMap::cartesian(span(x), span(y), span(z), span(values)); });
          },
          nb::arg("x"), nb::arg("y"), nb::arg("z"), nb::arg("values"))
      .def("get_axes", &FieldMap::axes)
      .def("copy_values", [](const FieldMap& self) { return to_python(self.values()); })
      .def("get_solenoid_field", &FieldMap::get_solenoid_field)
      .def(
          "evaluate",
          [](const FieldMap& self, Values position) {
            return to_python(call_without_gil([&] { return self.evaluate(span(position)); }));
          },
          nb::arg("position"))
      .def(
          "contains",
          [](const FieldMap& self, Values position) {
            return to_python(call_without_gil([&] { return self.contains(span(position)); }));
          },
          nb::arg("position"));
}

void bind_substances(nb::module_& module) {
  nb::class_<DensityEffect>(module, "DensityEffect")
      .def(nb::init<double, double, double, double, double, double>(), nb::arg("a"), nb::arg("k"),
           nb::arg("x0"), nb::arg("x1"), nb::arg("c"), nb::arg("delta0"))
      .def("list_values", [](const DensityEffect& self) {
        return std::vector{self.a, self.k, self.x0, self.x1, self.c, self.delta0};
      });
  nb::class_<Substance>(module, "Substance")
      .def(nb::init<double, double, double, double, std::optional<DensityEffect>>(),
           nb::arg("z_over_a"), nb::arg("mean_excitation_energy"), nb::arg("density"),
           nb::arg("radiation_length"), nb::arg("density_effect").none())
      .def_ro("z_over_a", &Substance::z_over_a)
      .def_ro("mean_excitation_energy", &Substance::mean_excitation_energy)
      .def_ro("density", &Substance::density)
      .def_ro("radiation_length", &Substance::radiation_length)
      .def_ro("density_effect", &Substance::density_effect)
      .def("check", &check_substance);
  nb::class_<PassiveLayer>(module, "PassiveLayer")
      .def(nb::init<bool, double, double, PassiveLayer::Range, std::optional<Substance>>(),
           nb::arg("is_disc"), nb::arg("position"), nb::arg("thickness"), nb::arg("extent"),
           nb::arg("substance").none())
      .def_ro("is_disc", &PassiveLayer::is_disc)
      .def_ro("position", &PassiveLayer::position)
      .def_ro("thickness", &PassiveLayer::thickness)
      .def_ro("extent", &PassiveLayer::extent)
      .def_ro("substance", &PassiveLayer::substance)
      .def("check", [](const PassiveLayer& self) { check_passive_layers({&self, 1}); });
  module.def("list_substances",
             [] { return std::vector(list_substances().begin(), list_substances().end()); });
  module.def(
      "mix_substances",
      [](const std::vector<std::pair<Substance, double>>& components) {
        return mix_substances(components);
      },
      nb::arg("components"));
}

/// Returns `function(row[0], row[1], row[2])` for each row of an array (n, 3).
template <class Function>
NumpyArray map_argument_rows(const HostInput<double>& rows, const Function& function) {
  std::vector<double> result(rows.size() / 3);
  call_without_gil([&] {
    serial_loop(result.size(), [&](std::size_t i) {
      const double* const row = rows.data() + 3 * i;
      result[i] = function(row[0], row[1], row[2]);
    });
  });
  return to_python(std::move(result));
}

/// Each function takes an array with a row of (length, momentum, mass) for each result.
void bind_interactions(nb::module_& module) {
  using Interaction = double (*)(const Substance&, double, double, double);
  const auto bind = [&](const char* name, Interaction interaction) {
    module.def(
        name,
        [interaction](const Substance& substance, const HostInput<double>& rows) {
          return map_argument_rows(rows, std::bind_front(interaction, substance));
        },
        nb::arg("substance"), nb::arg("rows"));
  };
  bind("compute_stopping_power", [](const Substance& substance, double, double p, double mass) {
    return compute_stopping_power(substance, p, mass);
  });
  bind("compute_energy_loss", &compute_energy_loss);
  bind("compute_straggling", &compute_straggling);
  module.def(
      "compute_scattering_angle",
      [](const HostInput<double>& rows) {
        return map_argument_rows(rows, compute_scattering_angle);
      },
      nb::arg("rows"));
}

const Registration propagation_registration("tracks", [](nb::module_& module) {
  module.attr("electron_mass") = electron_mass;
  module.attr("kaon_mass") = kaon_mass;
  module.attr("proton_mass") = proton_mass;
  bind_field_map(module);
  bind_substances(module);
  bind_interactions(module);
});

}  // namespace
}  // namespace femtobarn::python
