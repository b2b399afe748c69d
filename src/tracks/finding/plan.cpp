#include "tracks/finding/plan.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

#include <limits>

#include "core/error_message.hpp"
#include "tracks/finding/surfaces.hpp"
#include "tracks/propagation/ionization.hpp"

namespace femtobarn::tracks {
namespace finding {
namespace {

constexpr double unlimited = std::numeric_limits<double>::infinity();

FieldMap to_field_map(const Field<double>& field) {
  if (field.is_array) throw_error("field is an array; give one number in tesla, or a FieldMap");
  if (field.map) return field.map.value();
  if (!std::isfinite(field.scalar))
    throw_error("field is ", field.scalar, "; give a finite number in tesla");
  return FieldMap::uniform({0, 0, field.scalar});
}

BeamSpot resolve_beam_spot(const FindingOptions& options, const SurfaceList& list) {
  constexpr double default_width = 0.003;  // relative to the innermost radius
  const double max_z_sigma = list.inner_half_length / 7;
  BeamSpot beam = options.beam_spot.value_or(BeamSpot{
      {}, {default_width * list.inner_radius, default_width * list.inner_radius, max_z_sigma}});
  if (beam.sigma[2] == unlimited) beam.sigma[2] = 2 * max_z_sigma;
  for (std::size_t axis = 0; axis < 3; ++axis) {
    if (!std::isfinite(beam.position.at(axis)))
      throw_error("the beam spot's position in ", "xyz"[axis], " is ", beam.position.at(axis),
                  "; give a finite number in mm");
    if (!(beam.sigma.at(axis) >= 0 && std::isfinite(beam.sigma.at(axis)))) {
      throw_error("the beam spot's sigma in ", "xyz"[axis], " is ", beam.sigma.at(axis),
                  "; give a length in mm that is not negative, which may be infinite only in z");
    }
  }
  if (const double offset = std::hypot(beam.position[0], beam.position[1]);
      offset >= list.inner_radius) {
    throw_error("the beam spot is ", offset,
                " mm from the z axis; it must lie inside the innermost layer, at ",
                list.inner_radius, " mm");
  }
  return beam;
}

/// Returns |curvature| times pT at the beam, in GeV/mm.
double compute_central_bending(const FieldMap& field, const BeamSpot& beam) {
  const double strength = field.evaluate(beam.position)[2];
  if (!(std::abs(strength) >= 1e-3)) {
    throw_error("the field along z is ", strength,
                " T at the beam; track finding needs at least 0.001 T, ",
                "because it derives the scattering from the curvature");
  }
  if (constexpr double max_strength = 200; std::abs(strength) > max_strength) {
    throw_error("the field along z is ", strength, " T at the beam; the maximum is ", max_strength,
                ". Give it in tesla, and not in gauss");
  }
  return gev_per_tesla_mm * std::abs(strength);
}

void check_options(const FindingOptions& options) {
  if (!(options.min_pt >= 1e-3 && options.min_pt <= 20))
    throw_error("min_pt is ", options.min_pt,
                "; give a momentum in GeV, and not in MeV, from 0.001 to 20");
  if (!(options.max_d0 >= 0 && std::isfinite(options.max_d0)))
    throw_error("max_d0 is ", options.max_d0,
                "; give a finite length in mm, or 0 for no displaced tracks");
  if (options.min_hits < min_hits)
    throw_error("min_hits is ", options.min_hits, "; it must be at least ", min_hits);
  if (std::ssize(options.passes) > max_pass_count)
    throw_error("passes has ", options.passes.size(), " elements; the maximum is ", max_pass_count);
  for (std::size_t i = 0; i < options.passes.size(); ++i) {
    const FindingPass& pass = options.passes[i];
    const auto require = [&](bool is_valid, const char* name, double value, const char* remedy) {
      if (!is_valid) throw_error("passes[", i, "].", name, " is ", value, "; ", remedy);
    };
    require(pass.min_pt >= 1e-3 && std::isfinite(pass.min_pt), "min_pt", pass.min_pt,
            "give a finite momentum of at least 0.001 GeV");
    require(pass.d0_sigma >= 0, "d0_sigma", pass.d0_sigma,
            "give a length in mm, or infinity for no beam constraint");
    require(pass.seed_layer_count == 0 || pass.seed_layer_count >= 3, "seed_layer_count",
            pass.seed_layer_count, "give at least 3, or 0 for all layers");
    require(pass.seeds_per_hit >= 1 && pass.seeds_per_hit <= max_seeds_per_hit, "seeds_per_hit",
            pass.seeds_per_hit, "it must be from 1 to 16");
    require(pass.max_doublets.value_or(1) >= 1, "max_doublets", pass.max_doublets.value_or(1),
            "give at least 1, or infinity");
    require(std::isfinite(pass.min_score), "min_score", pass.min_score, "give a finite number");
  }
}

std::vector<FindingPass> derive_passes(const SurfaceList& list, double bending,
                                       const FindingOptions& options) {
  // At this momentum, a track turns by 1 rad within the innermost layers.
  const double unit_pt = bending * list.seed_radius;

  const double prompt_sigma = 0.0015 * list.inner_radius;
  // The score of a clear track grows with its layers.
  const double clear_score = std::clamp(2.0 * (list.max_crossings - 3), 3.0, 14.0);
  std::vector<FindingPass> passes;
  // Each of the first passes removes the easiest tracks, which thins the hits for wider windows.
  for (const double factor : {7.0, 2.4, 0.8}) {
    if (factor * unit_pt > 1.4 * options.min_pt)
      passes.push_back({factor * unit_pt, prompt_sigma, 4, false, 2, clear_score});
  }
  passes.push_back({options.min_pt, 2 * prompt_sigma, 4, false, 2, 2});
  // Where no track has a fourth layer, a triplet must do.
  const double last_prompt_score = list.max_crossings > 3 ? 0 : min_lone_seed_score;
  passes.push_back({options.min_pt, 6 * prompt_sigma, 5, true, 2, last_prompt_score, 150});
  if (options.max_d0 > 0) {
    passes.push_back({options.min_pt, options.max_d0 / 3, 0, false, 2, 5, 20});
    passes.push_back(
        {options.min_pt, unlimited, 0, false, max_seeds_per_hit, 5, default_max_doublets});
  }
  return passes;
}

PassSettings make_pass_settings(const FindingPass& pass, const SurfaceList& list,
                                const BeamSpot& beam) {
  const double d0_sigma = std::min(pass.d0_sigma, 10.0 * list.max_radius);
  PassSettings settings{};
  settings.inverse_min_pt = static_cast<float>(1 / pass.min_pt);
  settings.d0_sigma =
      static_cast<float>(std::hypot(d0_sigma, std::max(beam.sigma[0], beam.sigma[1])));
  settings.z_range = static_cast<float>(3.5 * beam.sigma[2]);
  settings.z_spread = static_cast<float>(4.5 * d0_sigma);
  settings.is_displaced = d0_sigma > 0.02 * list.inner_radius;
  const double max_doublets =
      pass.max_doublets.value_or(settings.is_displaced ? default_max_doublets : unlimited);
  settings.max_doublets = max_doublets < max_event_hits ? static_cast<float>(max_doublets) : 0;
  settings.seeds_per_hit = pass.seeds_per_hit;
  settings.min_score = static_cast<float>(pass.min_score);
  settings.min_seed_score = settings.max_doublets > 0 ? min_limited_seed_score : min_seed_score;
  // A pass that accepts only clear tracks leaves the ambiguous seeds to later ones.
  settings.min_lone_seed_score =
      std::isfinite(pass.d0_sigma)
          ? std::clamp(min_lone_seed_score, settings.min_score - 16, settings.min_score)
          : min_unconstrained_lone_seed_score;
  settings.noise_scale = settings.is_displaced ? displaced_noise_scale : 1;
  return settings;
}

[[noreturn]] void throw_no_seed_pair(const Detector& detector) {
  throw_error("detector has no seed pair: no straight line from the beam region crosses 3 of its ",
              detector.layers().size(),
              " layers; check their positions and extents, and the beam spot");
}

/// Returns every number on which a plan depends.
std::vector<std::uint64_t> make_plan_key(const Detector& detector, const FindingOptions& options) {
  std::vector<std::uint64_t> key;
  const auto add = [&](auto... values) {
    (key.push_back(std::bit_cast<std::uint64_t>(static_cast<double>(values))), ...);
  };
  add(detector.layers().size(), detector.passive_layers().size(), options.passes.size(),
      options.min_pt, options.max_d0, options.min_hits, options.field.scalar,
      options.field.is_array);
  key.push_back(options.field.map ? std::bit_cast<std::uintptr_t>(&options.field.map->state()) : 0);
  for (const Layer& layer : detector.layers()) {
    add(layer.kind, layer.position, layer.extent[0], layer.extent[1], layer.half_depth,
        layer.thickness);
    key.push_back(layer.id.value());
  }
  for (const PassiveLayer& layer : detector.passive_layers())
    add(layer.is_disc, layer.position, layer.extent[0], layer.extent[1], layer.thickness);
  for (const FindingPass& pass : options.passes)
    add(pass.min_pt, pass.d0_sigma, pass.seed_layer_count, pass.skip_layers, pass.seeds_per_hit,
        pass.min_score, pass.max_doublets.value_or(-1));
  if (const std::optional<BeamSpot>& beam = options.beam_spot) {
    for (std::size_t axis = 0; axis < 3; ++axis) add(beam->position.at(axis), beam->sigma.at(axis));
  }
  return key;
}

}  // namespace

Plan::Plan(const Detector& detector, const FindingOptions& options, int gpu)
    : key_(make_plan_key(detector, options)), field_(to_field_map(options.field)) {
  check_options(options);
  const SurfaceList list(detector);
  const BeamSpot beam = resolve_beam_spot(options, list);
  const double bending = compute_central_bending(field_, beam);
  passes = options.passes.empty() ? derive_passes(list, bending, options) : options.passes;
  const auto upload = [&]<class T>(const std::vector<T>& values) {
    return static_cast<const T*>(
        tables_.emplace_back(Array<T>(View<const T>(values), gpu).release()).data());
  };

  std::vector<LayerId> ids;
  for (int surface = 0; surface < std::ssize(list.surfaces); ++surface) {
    if (const int index = list.layer_indices[surface]; index >= 0)
      ids.push_back({detector.layers()[index].id.value(), surface});
  }
  std::ranges::sort(ids, {}, &LayerId::id);
  geometry = {.surfaces = upload(list.surfaces),
              .bins = upload(compute_surface_bins(list, field_, beam.position)),
              .layer_indices = upload(list.layer_indices),
              .ids = upload(ids),
              .surface_count = static_cast<int>(list.surfaces.size()),
              .layer_count = static_cast<int>(ids.size()),
              .first_disc = list.first_disc,
              .max_radius = list.max_radius,
              .max_z = list.max_z,
              .beam_x = static_cast<float>(beam.position[0]),
              .beam_y = static_cast<float>(beam.position[1]),
              .beam_z = static_cast<float>(beam.position[2]),
              .beam_offset = static_cast<float>(std::hypot(beam.position[0], beam.position[1])),
              .min_hits = options.min_hits,
              .max_track_hits = 3 * list.max_crossings + 12,
              .field = get_field_view(field_, gpu),
              .loss_model = make_loss_model(silicon)};

  std::vector<PairingRays> pass_rays;
  pass_rays.reserve(passes.size());
  pass_settings.reserve(passes.size());
  for (const FindingPass& pass : passes) {
    PassSettings settings = make_pass_settings(pass, list, beam);
    settings.index = static_cast<int>(pass_settings.size());
    const PairingRays rays{geometry.beam_z, settings.z_range, settings.z_spread,
                           pass.seed_layer_count, pass.skip_layers};
    if (const auto same = std::ranges::find(pass_rays, rays); same != pass_rays.end()) {
      settings.partner_ranges = pass_settings[same - pass_rays.begin()].partner_ranges;
      settings.partners = pass_settings[same - pass_rays.begin()].partners;
      settings.partner_count = pass_settings[same - pass_rays.begin()].partner_count;
    } else {
      const PartnerTable table(list, rays);
      if (table.partners.empty()) throw_no_seed_pair(detector);
      settings.partner_ranges = upload(table.ranges);
      settings.partners = upload(table.partners);
      settings.partner_count = static_cast<int>(table.partners.size());
    }
    pass_rays.push_back(rays);
    pass_settings.push_back(settings);
  }
}

bool Plan::matches(const Detector& detector, const FindingOptions& options) const {
  return key_ == make_plan_key(detector, options);
}

}  // namespace finding

std::vector<FindingPass> make_default_passes(const Detector& detector,
                                             const FindingOptions& options) {
  FindingOptions defaults = options;
  defaults.passes.clear();
  return finding::Plan(detector, defaults, host).passes;
}

}  // namespace femtobarn::tracks
