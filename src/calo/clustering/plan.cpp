// Validates the options, and resolves them against a geometry.

#include <algorithm>
#include <limits>

#include "calo/clustering/request.hpp"
#include "core/error_message.hpp"

namespace femtobarn::calo {
namespace {

constexpr double max_threshold = std::numeric_limits<float>::max();

double require_finite(const char* name, double value) {
  if (!(std::abs(value) <= max_threshold))
    throw_error(name, " is ", value, "; give a finite number");
  return value;
}

double require_non_negative(const char* name, double value) {
  if (!(require_finite(name, value) >= 0)) throw_error(name, " is ", value, "; give 0 or more");
  return value;
}

double require_positive(const char* name, double value) {
  if (!(static_cast<float>(require_finite(name, value)) > 0)) {
    throw_error(name, " is ", value, "; give a positive number");
  }
  return value;
}

Threshold make_threshold(double value, bool is_absolute) {
  return {static_cast<float>(value), is_absolute};
}

template <class Flag>
LayerSet get_role_layers(const std::vector<Layer>& layers, Flag Layer::* role) {
  LayerSet set{};
  for (std::size_t i = 0; i < layers.size(); ++i) set.insert_if(layers[i].*role, i);
  return set;
}

LayerSet make_layer_set(const char* name, const std::vector<int>& layer_indices,
                        std::size_t layer_count) {
  LayerSet set{};
  for (const int layer : layer_indices) {
    if (static_cast<std::size_t>(layer) >= layer_count) {
      throw_error(name, " holds ", layer, "; the geometry's layers are 0 to ", layer_count - 1);
    }
    set.insert_if(true, layer);
  }
  return set;
}

/// Returns the layers from which one link leads into `targets`.
LayerSet find_adjacent_layers(const LayerSet& targets, const std::vector<LayerSet>& linked_layers) {
  LayerSet set{};
  for (std::size_t i = 0; i < linked_layers.size(); ++i) {
    set.insert_if(linked_layers[i].intersects(targets), i);
  }
  return set;
}

/// Returns the layers from which a path of one or more links leads into `targets`.
LayerSet find_connected_layers(const LayerSet& targets,
                               const std::vector<LayerSet>& linked_layers) {
  LayerSet set{};
  while (true) {
    const LayerSet extended = find_adjacent_layers(targets | set, linked_layers);
    if (extended == set) return set;
    set = extended;
  }
}

LayerMasks make_layer_masks(const Detector& detector, const Options& options) {
  const std::vector<Layer>& layers = detector.layers;
  const auto select_layers = [&](const char* name, const auto& layer_indices, auto role) {
    return layer_indices ? make_layer_set(name, *layer_indices, layers.size())
                         : get_role_layers(layers, role);
  };
  LayerMasks masks{};
  masks.seed = select_layers("seed_layers", options.seed_layers, &Layer::seeds);
  masks.primary = select_layers("primary_layers", options.primary_layers, &Layer::primary);
  LayerSet secondary =
      select_layers("secondary_layers", options.secondary_layers, &Layer::secondary);
  // A list in the options takes precedence over the opposite role in the geometry.
  if (!options.primary_layers) masks.primary = masks.primary - secondary;
  if (!options.secondary_layers) secondary = secondary - masks.primary;
  for (u32 layer = 0; layer < layers.size(); ++layer) {
    if (masks.primary.contains(layer) && secondary.contains(layer)) {
      throw_error("layer ", layer,
                  " is in primary_layers and in secondary_layers; remove it from one");
    }
  }
  masks.primary_or_secondary = masks.primary | secondary;
  masks.em = get_role_layers(layers, &Layer::em);
  masks.presampler = get_role_layers(layers, &Layer::presampler);
  masks.liquid_argon = get_role_layers(layers, &Layer::liquid_argon);
  masks.tile = get_role_layers(layers, &Layer::tile);
  masks.barrel = get_role_layers(layers, &Layer::barrel);
  masks.inner_wheel = get_role_layers(layers, &Layer::inner_wheel);

  const LinkTable& links = detector.link_table;
  masks.cross_linked = links.cross_linked_layers;
  masks.secondary_inside = find_connected_layers(secondary, links.inner_layers);
  masks.secondary_outside = find_connected_layers(secondary, links.outer_layers);
  masks.further_inside = find_adjacent_layers(masks.secondary_inside, links.inner_layers);
  masks.further_outside = find_adjacent_layers(masks.secondary_outside, links.outer_layers);
  return masks;
}

/// The restrictions have no effect with Neighbourhood::all_2d.
NeighbourMask make_neighbour_mask(Neighbourhood neighbours, const LayerSet& restricted_layers,
                                  bool restrict_forward) {
  if (neighbours == Neighbourhood::all_2d) return {link_bits::all_2d, false, {}};
  return {neighbours == Neighbourhood::all_3d ? link_bits::all_3d : link_bits::super_3d,
          restrict_forward, restricted_layers};
}

/// The window of 12.5 ns assumes ATLAS's bunch spacing, and times from which the time of flight has
/// been subtracted. Any other detector gets the cut only on request.
bool is_time_cut_enabled(const Options& options, const Detector& detector) {
  const Options defaults;
  const bool has_time_option =
      options.time_window ||
      options.time_exempt_significance != defaults.time_exempt_significance ||
      options.drop_late_seeds != defaults.drop_late_seeds || options.crosstalk_phi ||
      options.crosstalk_eta || options.crosstalk_2d || options.crosstalk_3d;
  return options.time_cut.value_or(detector.has_atlas_layers || has_time_option);
}

TimeCut make_time_cut(const Options& options, const Detector& detector, bool has_times) {
  if (options.crosstalk_phi2 && !options.crosstalk_phi)
    throw_error("crosstalk_phi2 needs crosstalk_phi; set both");
  if (std::isnan(options.time_exempt_significance)) {
    throw_error("time_exempt_significance is nan; give a number, or infinity to exempt no cell");
  }
  const auto get_rule_ratio = [](bool is_enabled, const char* name, double ratio) {
    const auto validated = static_cast<float>(require_positive(name, ratio));
    return is_enabled ? validated : std::numeric_limits<float>::infinity();
  };
  return {
      has_times && is_time_cut_enabled(options, detector),
      options.drop_late_seeds,
      static_cast<float>(require_positive("time_window", options.time_window.value_or(12.5))),
      static_cast<float>(options.time_exempt_significance),
      static_cast<float>(require_non_negative("crosstalk_delay", options.crosstalk_delay)),
      get_rule_ratio(options.crosstalk_phi, "crosstalk_phi_ratio", options.crosstalk_phi_ratio),
      get_rule_ratio(options.crosstalk_phi2, "crosstalk_phi2_ratio", options.crosstalk_phi2_ratio),
      get_rule_ratio(options.crosstalk_eta, "crosstalk_eta_ratio", options.crosstalk_eta_ratio),
      get_rule_ratio(options.crosstalk_2d, "crosstalk_2d_ratio", options.crosstalk_2d_ratio),
      get_rule_ratio(options.crosstalk_3d, "crosstalk_3d_ratio", options.crosstalk_3d_ratio)};
}

/// Returns a description of the input that `moment` requires and lacks, or null.
const char* find_missing_input(Moment moment, const Detector& detector, const Events& events) {
  using enum Moment;
  const auto check_column = [&](const auto& view, const char* name) {
    return view.empty() && !events.energy.empty() ? name : nullptr;
  };
  switch (moment) {
    case first_eng_dens:
    case second_eng_dens:
      return detector.cells.volume.empty() ? "a geometry with volume" : nullptr;
    case center_lambda:
      if (detector.get_locator().front_layers.empty()) return "a layer with a front_rank";
      return detector.get_locator().front_faces.empty()
                 ? "a geometry with dr for barrel front layers and dz for the others"
                 : nullptr;
    case time:
    case second_time:
      return check_column(events.time, "the events' time");
    case eng_bad_cells:
    case n_bad_cells:
    case bad_cells_corr_e:
    case n_bad_cells_corr:
      return check_column(events.bad, "the events' bad flags");
    case badlarq_frac:
    case avg_lar_q:
    case avg_tile_q:
      return check_column(events.quality, "the events' quality");
    case eng_bad_hv_cells:
    case n_bad_hv_cells:
      return check_column(events.hv_correction, "the events' hv_correction");
    default:
      return nullptr;
  }
}

void choose_moments(Plan& plan, const Detector& detector, const Events& events,
                    const Options& options, std::vector<Moment>& moments) {
  const auto add_moment = [&](Moment moment) {
    if (plan.requests(moment)) return;
    moments.push_back(moment);
    plan.moment_mask |= to_mask(moment);
    plan.first_column[static_cast<int>(moment)] = static_cast<std::int16_t>(plan.column_count);
    plan.column_count += is_per_layer(moment) ? detector.layers.size() : 1;
  };
  for (const Moment moment : {Moment::energy, Moment::et, Moment::eta, Moment::phi})
    add_moment(moment);
  for (const Moment moment : options.moments.value_or(standard_moments())) {
    const char* const missing = find_missing_input(moment, detector, events);
    if (missing == nullptr) {
      add_moment(moment);
    } else if (options.moments) {
      throw_error("the moment ", get_moment_name(moment), " needs ", missing,
                  "; give that, or leave the moment out");
    }
  }
}

}  // namespace

Options Options::preset(std::string_view name) {
  if (name == "4-2-0") return {};
  if (name == "6-3-3") return {.seed_threshold = 6, .grow_threshold = 3, .boundary_threshold = 3};
  throw_error("preset is '", name, "'; give '4-2-0' or '6-3-3'");
}

Plan make_plan(const Detector& detector, const Events& events, const Options& options,
               FirstStage first_stage, std::vector<Moment>& moments) {
  Plan plan{};
  plan.layers = make_layer_masks(detector, options);
  const LayerSet& presamplers = plan.layers.presampler;
  plan.seed = make_threshold(require_positive("seed_threshold", options.seed_threshold),
                             options.absolute_seed);
  plan.grow = make_threshold(require_finite("grow_threshold", options.grow_threshold),
                             options.absolute_grow);
  plan.boundary = make_threshold(require_finite("boundary_threshold", options.boundary_threshold),
                                 options.absolute_boundary);
  if (std::isnan(options.et_cut)) throw_error("et_cut is nan; give a number");
  plan.et_cut = make_threshold(options.et_cut, options.absolute_et_cut);
  plan.grow_neighbours = make_neighbour_mask(options.neighbours,
                                             options.restrict_presampler ? presamplers : LayerSet{},
                                             options.restrict_forward);
  plan.time_cut = make_time_cut(options, detector, !events.time.empty());
  const bool has_two_gaussians = !detector.two_gaussian_noise.empty() && events.noise.empty();
  plan.two_gaussian_noise = has_two_gaussians && options.two_gaussian_noise;
  plan.two_gaussian_moments = has_two_gaussians && options.two_gaussian_moments;
  plan.recovered_cells_good = options.recovered_cells_good;

  plan.split = options.split || first_stage == FirstStage::split;
  plan.split_neighbours = make_neighbour_mask(
      options.split_neighbours, options.split_restrict_presampler ? presamplers : LayerSet{},
      options.split_restrict_forward);
  plan.are_parents_connected =
      first_stage == FirstStage::grow && detector.link_table.is_symmetric &&
      options.split_neighbours >= options.neighbours && !options.split_restrict_presampler &&
      !options.split_restrict_forward;
  plan.share_cells = options.share_cells;
  plan.absolute_energy = options.absolute_energy;
  plan.units_per_mev = detector.units_per_mev;
  plan.min_maximum_energy = static_cast<float>(require_positive(
      "maximum_energy", options.maximum_energy.value_or(500 * plan.units_per_mev)));
  plan.min_maximum_neighbours =
      static_cast<u32>(require_non_negative("maximum_neighbours", options.maximum_neighbours));
  plan.shower_scale = require_positive("shower_scale", options.shower_scale);

  choose_moments(plan, detector, events, options, moments);
  plan.max_axis_angle = require_non_negative("max_axis_angle", options.max_axis_angle);
  plan.min_lateral = require_non_negative("min_lateral", options.min_lateral);
  plan.min_longitudinal = require_non_negative("min_longitudinal", options.min_longitudinal);
  plan.quality_threshold = require_finite("quality_threshold", options.quality_threshold);
  plan.inner_wheel_eta = require_non_negative("inner_wheel_eta", options.inner_wheel_eta);
  plan.timings = options.timings;
  return plan;
}

}  // namespace femtobarn::calo
