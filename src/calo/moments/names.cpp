// The names of the moments, and their predefined sets.

#include "femtobarn/calo/moments.hpp"

#include <algorithm>
#include <array>

#include "core/error_message.hpp"

namespace femtobarn::calo {
namespace {

// clang-format off
constexpr auto moment_names = std::to_array<std::string_view>({
    "energy", "et", "eta", "phi",
    "first_eta", "first_phi", "center_x", "center_y", "center_z", "center_mag", "delta_phi",
    "delta_theta", "delta_alpha", "second_r", "second_lambda", "lateral", "longitudinal",
    "eng_frac_em", "eng_frac_max", "eng_frac_core", "first_eng_dens", "second_eng_dens", "eng_pos",
    "ptd", "mass", "significance", "cell_significance", "cell_sig_sampling", "isolation",
    "center_lambda", "time", "second_time", "eng_bad_cells", "n_bad_cells", "bad_cells_corr_e",
    "n_bad_cells_corr", "badlarq_frac", "avg_lar_q", "avg_tile_q", "eng_bad_hv_cells",
    "n_bad_hv_cells", "ncell_inner_wheel",
    "ncell_sampling", "energy_sampling", "eta_sampling", "phi_sampling", "max_energy_sampling",
    "max_eta_sampling", "max_phi_sampling"});
// clang-format on
static_assert(moment_names.size() == moment_count);

std::vector<Moment> list_moments(Moment first, Moment last) {
  std::vector<Moment> moments;
  for (auto i = static_cast<int>(first); i <= static_cast<int>(last); ++i) {
    moments.push_back(static_cast<Moment>(i));
  }
  return moments;
}

}  // namespace

std::string_view get_moment_name(Moment moment) {
  return moment_names.at(static_cast<std::size_t>(moment));
}

Moment parse_moment(std::string_view name) {
  const auto* const match = std::ranges::find(moment_names, name);
  if (match == moment_names.end()) {
    std::string choices;
    for (const std::string_view choice : moment_names) choices += format_message(" ", choice);
    throw_error("there is no moment '", name, "'; choose from", choices);
  }
  return static_cast<Moment>(match - moment_names.begin());
}

std::vector<Moment> standard_moments() {
  return list_moments(Moment::first_eta, Moment::isolation);
}

std::vector<Moment> all_moments() { return list_moments(Moment::energy, Moment::max_phi_sampling); }

}  // namespace femtobarn::calo
