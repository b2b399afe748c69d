// Validates the arguments of cluster_hits, and expresses them as a plan of clustering.

#include "calo/clustering/hit_request.hpp"

#include <algorithm>
#include <cmath>

#include "core/error_message.hpp"
#include "core/offsets.hpp"

namespace femtobarn::calo {
namespace {

void check_hit_columns(const Hits& hits) {
  const std::size_t hit_count = hits.energy.size();
  if (hits.position.size() != 3 * hit_count) {
    throw_error("position has ", hits.position.size(), " entries; give x, y and z for each of the ",
                hit_count, " energies");
  }
  HitInputs unused{};
  for_each_hit_column(hits, unused, [&](const char* name, auto view, auto&, std::size_t width) {
    if (view.empty()) return;
    if (view.size() != width * hit_count) {
      throw_error(name, " has ", view.size(), " entries, but energy has ", hit_count);
    }
    if (view.gpu() != hits.energy.gpu()) {
      throw_error(name, " is in ", describe_memory(view.gpu()), ", but energy is in ",
                  describe_memory(hits.energy.gpu()));
    }
  });
}

/// Returns a geometry of one cell, which has the layers and the energy unit of the hits.
Geometry make_layer_geometry(const Hits& hits, const HitOptions& hit_options, Stream stream) {
  std::vector<Layer> layers = hit_options.layers;
  if (layers.empty()) {
    const std::vector<std::uint16_t> indices = to_vector(hits.layer, stream);
    const std::size_t max_index = indices.empty() ? 0 : std::ranges::max(indices);
    if (max_index >= max_layers) {
      throw_error("layer holds ", max_index, "; give indices from 0 to ", max_layers - 1);
    }
    layers.resize(max_index + 1);
  }
  for (Layer& layer : layers) {
    layer.next_sampling = layer.next_subdetector = layer.next_calorimeter = {};
  }
  Cells cell;
  cell.x = cell.y = cell.z = cell.noise = {1};
  cell.layer = {0};
  return {std::move(cell), std::move(layers), hit_options.energy_unit, Neighbours{{0, 0}, {}}};
}

/// Returns the option `name` as a float, or `default_value` if it is unset.
float resolve_hit_option(const char* name, std::optional<double> value, float default_value,
                         bool must_be_positive) {
  if (!value) return default_value;
  if (!(std::abs(*value) <= FLT_MAX) || (must_be_positive && !(static_cast<float>(*value) > 0))) {
    throw_error(name, " is ", *value, "; give a finite", must_be_positive ? ", positive" : "",
                " number");
  }
  return static_cast<float>(*value);
}

HitInputs resolve_hit_options(const Hits& hits, const HitOptions& options, bool has_noise) {
  HitInputs inputs{};
  inputs.noise.default_value = resolve_hit_option("noise", options.noise, 1, true);
  inputs.threshold.default_value =
      resolve_hit_option("threshold", options.threshold, has_noise ? -INFINITY : 0, false);
  inputs.distance.default_value =
      std::min(resolve_hit_option("distance", options.distance, 0, true), max_coordinate);
  inputs.infers_distance = !options.distance && hits.distance.empty();
  if (!(options.shower_radius.value_or(0) >= 0 && options.shower_radius <= max_coordinate)) {
    throw_error("shower_radius is ", options.shower_radius.value_or(0), "; give 0 or more, in mm");
  }
  inputs.shower_radius = static_cast<float>(options.shower_radius.value_or(-1));
  if (options.shower_direction) {
    const auto [x, y, z] = *options.shower_direction;
    const double norm = std::hypot(x, y, z);
    if (!(norm > 0 && std::isfinite(norm))) {
      throw_error("shower_direction is (", x, ", ", y, ", ", z,
                  "); give a finite, non-zero vector");
    }
    inputs.has_shower_direction = true;
    inputs.shower_direction = {static_cast<float>(x / norm), static_cast<float>(y / norm),
                               static_cast<float>(z / norm)};
  }
  return inputs;
}

/// Without a noise, each hit has the noise 1, so that a significance is an energy.
void use_energy_thresholds(Options& options, std::optional<double> seed_energy) {
  const Options defaults;
  if (options.seed_threshold != defaults.seed_threshold ||
      options.grow_threshold != defaults.grow_threshold ||
      options.boundary_threshold != defaults.boundary_threshold) {
    throw_error(
        "the preset and the seed, grow and boundary thresholds are multiples of the noise; ",
        "give `noise=`, or use `threshold=` and `seed_energy=`");
  }
  options.seed_threshold = resolve_hit_option("seed_energy", seed_energy, FLT_MIN, true);
  options.grow_threshold = options.boundary_threshold = 0;
  options.absolute_seed = options.absolute_grow = options.absolute_boundary = false;
}

/// Returns a description of the input that `moment` requires and hits lack, or null.
const char* find_missing_hit_input(Moment moment, bool has_noise, bool has_layers) {
  using enum Moment;
  switch (moment) {
    case isolation:
    case center_lambda:
    case first_eng_dens:
    case second_eng_dens:
      return "a geometry";
    case significance:
    case cell_significance:
      return has_noise ? nullptr : "the hits' noise";
    case cell_sig_sampling:
      if (!has_noise) return "the hits' noise";
      [[fallthrough]];
    case eng_frac_core:
      return has_layers ? nullptr : "the hits' layer";
    default:
      return is_per_layer(moment) && !has_layers ? "the hits' layer" : nullptr;
  }
}

/// Removes the unavailable moments from the default set, and rejects a request for one. Adds the
/// centroid, which to_four_vectors needs.
void select_hit_moments(Options& options, const std::vector<Layer>& layers, bool has_noise,
                        bool has_layers) {
  std::vector<Moment> moments;
  const bool has_em_layer = std::ranges::any_of(layers, &Layer::em);
  for (const Moment moment : options.moments.value_or(standard_moments())) {
    const char* const missing = moment == Moment::eng_frac_em && !has_em_layer
                                    ? "a layer with the role em"
                                    : find_missing_hit_input(moment, has_noise, has_layers);
    if (missing == nullptr) {
      moments.push_back(moment);
    } else if (options.moments) {
      throw_error("the moment ", get_moment_name(moment), " needs ", missing,
                  "; give that, or leave the moment out");
    }
  }
  for (const Moment moment : {Moment::center_x, Moment::center_y, Moment::center_z}) {
    if (std::ranges::count(moments, moment) == 0) moments.push_back(moment);
  }
  options.moments = std::move(moments);
}

}  // namespace

HitRequest::HitRequest(const Hits& hits, const HitOptions& hit_options, const Options& options,
                       Stream stream)
    : Request(make_layer_geometry(hits, hit_options, stream), stream),
      hits(hits),
      offsets(to_vector(hits.offsets, stream)) {
  check_hit_columns(hits);
  const std::size_t hit_count = hits.energy.size();
  if (offsets.empty()) offsets = {0, static_cast<i64>(hit_count)};
  check_offsets("offsets", offsets, hit_count, "hits");
  event_count = offsets.size() - 1;
  job.scratch_cell_count = 1;
  for (std::size_t event = 0; event < event_count; ++event) {
    const i64 count = offsets[event + 1] - offsets[event];
    if (count > i64{max_hits}) {
      throw_error("event ", event, " has ", count, " hits; the limit is ", max_hits);
    }
    job.scratch_cell_count = std::max(job.scratch_cell_count, static_cast<u32>(count));
  }
  job.min_group_capacity = job.scratch_cell_count / 2 + 64;  // many hits are isolated
  events = {.energy = hits.energy, .offsets = offsets, .time = hits.time, .bad = hits.bad};

  const bool has_noise = hit_options.noise || !hits.noise.empty();
  const bool has_layers = !hit_options.layers.empty() || !hits.layer.empty();
  inputs = resolve_hit_options(hits, hit_options, has_noise);
  inputs.layer_count = job.tables.layer_count = static_cast<u32>(geometry.layers().size());
  const View<const float> noise = hits.noise;
  if (noise.on_host() && noise.size() >= 16 &&
      std::none_of(noise.data(), noise.data() + noise.size(), is_usable_noise)) {
    throw_error("no entry of noise is finite and positive, so no hit can seed a cluster; correct ",
                "the noise, or omit it");
  }
  Options resolved = options;
  if (!has_noise) {
    use_energy_thresholds(resolved, hit_options.seed_energy);
  } else if (hit_options.seed_energy) {
    throw_error("seed_energy applies only without a noise; use seed_threshold, or omit `noise=`");
  }
  if (options.crosstalk_phi || options.crosstalk_eta || options.crosstalk_2d ||
      options.crosstalk_3d || options.restrict_forward || options.split_restrict_forward) {
    throw_error("the cross-talk rules and the forward restriction need a geometry; omit them");
  }
  select_hit_moments(resolved, geometry.layers(), has_noise, has_layers);
  job.plan = make_plan(geometry.detector(), events, resolved, FirstStage::grow, moments);
  inputs.min_maximum_energy = job.plan.split ? job.plan.min_maximum_energy : INFINITY;
  job.plan.min_maximum_energy = FLT_MIN;  // is_dominated applies the minimum, to a shower's core
  inputs.absolute_energy = job.plan.absolute_energy;
  job.plan.time_cut.crosstalk_delay = 0;  // so that no cross-talk table is read
  // Any layer can be linked to any other.
  LayerMasks& masks = job.plan.layers;
  if (masks.primary_or_secondary != masks.primary) {
    std::ranges::fill(masks.secondary_inside.words, ~u64{0});
    masks.further_inside = masks.further_outside = masks.secondary_outside = masks.secondary_inside;
  }
}

}  // namespace femtobarn::calo
