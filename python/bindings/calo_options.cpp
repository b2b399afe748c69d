#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "bindings.hpp"
#include "femtobarn/calo/options.hpp"

namespace femtobarn::python {
namespace {

using calo::Options;

void bind_calo_options(nb::module_& module) {
  nb::enum_<calo::Neighbourhood>(module, "Neighbourhood")
      .value("all_2d", calo::Neighbourhood::all_2d)
      .value("all_3d", calo::Neighbourhood::all_3d)
      .value("super_3d", calo::Neighbourhood::super_3d);
  nb::class_<Options> options(module, "Options");
  options.def_static("preset", &Options::preset, nb::arg("name"));
  options.def(
      "set_moments",
      [](Options& self, const std::vector<std::string>& names) {
        std::vector<calo::Moment>& moments = self.moments.emplace();
        for (const std::string& name : names) moments.push_back(calo::parse_moment(name));
      },
      nb::arg("names"));
#define FEMTOBARN_OPTION(name) options.def_rw(#name, &Options::name)
  FEMTOBARN_OPTION(seed_threshold);
  FEMTOBARN_OPTION(grow_threshold);
  FEMTOBARN_OPTION(boundary_threshold);
  FEMTOBARN_OPTION(absolute_seed);
  FEMTOBARN_OPTION(absolute_grow);
  FEMTOBARN_OPTION(absolute_boundary);
  FEMTOBARN_OPTION(seed_layers);
  FEMTOBARN_OPTION(neighbours);
  FEMTOBARN_OPTION(restrict_presampler);
  FEMTOBARN_OPTION(restrict_forward);
  FEMTOBARN_OPTION(et_cut);
  FEMTOBARN_OPTION(absolute_et_cut);
  FEMTOBARN_OPTION(two_gaussian_noise);
  FEMTOBARN_OPTION(recovered_cells_good);
  FEMTOBARN_OPTION(time_cut);
  FEMTOBARN_OPTION(time_window);
  FEMTOBARN_OPTION(time_exempt_significance);
  FEMTOBARN_OPTION(drop_late_seeds);
  FEMTOBARN_OPTION(crosstalk_delay);
  FEMTOBARN_OPTION(crosstalk_phi);
  FEMTOBARN_OPTION(crosstalk_phi2);
  FEMTOBARN_OPTION(crosstalk_eta);
  FEMTOBARN_OPTION(crosstalk_2d);
  FEMTOBARN_OPTION(crosstalk_3d);
  FEMTOBARN_OPTION(crosstalk_phi_ratio);
  FEMTOBARN_OPTION(crosstalk_phi2_ratio);
  FEMTOBARN_OPTION(crosstalk_eta_ratio);
  FEMTOBARN_OPTION(crosstalk_2d_ratio);
  FEMTOBARN_OPTION(crosstalk_3d_ratio);
  FEMTOBARN_OPTION(split);
  FEMTOBARN_OPTION(primary_layers);
  FEMTOBARN_OPTION(secondary_layers);
  FEMTOBARN_OPTION(maximum_energy);
  FEMTOBARN_OPTION(maximum_neighbours);
  FEMTOBARN_OPTION(split_neighbours);
  FEMTOBARN_OPTION(split_restrict_presampler);
  FEMTOBARN_OPTION(split_restrict_forward);
  FEMTOBARN_OPTION(share_cells);
  FEMTOBARN_OPTION(shower_scale);
  FEMTOBARN_OPTION(absolute_energy);
  FEMTOBARN_OPTION(max_axis_angle);
  FEMTOBARN_OPTION(min_lateral);
  FEMTOBARN_OPTION(min_longitudinal);
  FEMTOBARN_OPTION(quality_threshold);
  FEMTOBARN_OPTION(inner_wheel_eta);
  FEMTOBARN_OPTION(two_gaussian_moments);
  FEMTOBARN_OPTION(timings);
#undef FEMTOBARN_OPTION
}

const Registration calo_options_registration("calo", bind_calo_options);

}  // namespace
}  // namespace femtobarn::python
