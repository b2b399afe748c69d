// The entry point of the tracker simulation, and its parts that are not vectorised.

#include "femtobarn/sim/tracker.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <random>

#include "core/dispatch.hpp"
#include "core/error_message.hpp"
#include "core/random.hpp"
#include "core/threads.hpp"
#include "femtobarn/core/seed.hpp"
#include "sim/tracker_chunk.hpp"
#include "tracks/model/validation.hpp"

namespace femtobarn::sim {
namespace {

TransportedParticle<double> load_tracker_particle(const Tracker& tracker,
                                                  const TrackerParticles& particles,
                                                  std::size_t i) {
  const auto read_row = [&](View<const double> v) {
    return Vector3<double>{v[3 * i], v[3 * i + 1], v[3 * i + 2]};
  };
  const Vector3<double> momentum = read_row(particles.momentum);
  const Vector3<double> vertex = read_row(particles.vertex);
  const double charge = particles.charge[i];
  if (!std::isfinite(dot(momentum, vertex) + charge)) {
    throw_error("particle ", i, " has a momentum, charge or vertex that is not finite");
  }
  const double mass = particles.mass.is_array ? particles.mass.array[i] : particles.mass.scalar;
  if (!(mass >= 0 && std::isfinite(mass))) {
    throw_error("the mass of particle ", i, " is ", mass, "; give 0 or more GeV");
  }
  const double magnitude = std::sqrt(dot(momentum, momentum));
  return {vertex,    1 / magnitude * momentum,
          magnitude, charge,
          mass,      tracker.turns * 2 * std::numbers::pi};
}

tracks::FreeState<double> make_free_state(const TransportedParticle<double>& particle) {
  return {particle.position, particle.direction, particle.charge / particle.momentum};
}

/// Returns the perigee parameters of `particle` in any field, or zeros if it has no perigee.
std::array<double, tracks::parameter_count> integrate_to_perigee(
    const TrackerModel& model, const TransportedParticle<double>& particle) {
  tracks::FreeState<double> perigee = make_free_state(particle);
  const Vector3<double>& t = perigee.direction;
  if (!(std::hypot(t.x, t.y) > 0) ||
      std::isnan(move_to_closest_approach(model.field, {{}, true}, perigee))) {
    return {};
  }
  const double sin_theta = std::hypot(t.x, t.y);
  return {(perigee.position.y * t.x - perigee.position.x * t.y) / sin_theta, perigee.position.z,
          std::atan2(t.y, t.x), t.z / sin_theta, perigee.q_over_p / sin_theta};
}

/// Writes `record` to the row `hit` of each column.
void write_hit(const TrackerModel& model, const HitRecord& record, TrackerHits& hits,
               std::size_t hit) {
  const auto write_vector = [&](Array<double>& column, const Vector3<double>& v) {
    double* const row = column.data() + 3 * hit;
    row[0] = v.x;
    row[1] = v.y;
    row[2] = v.z;
  };
  const Layer& layer = model.tracker.layers[record.layer];
  const Sensor<double> sensor =
      model.orientations[record.layer].make_sensor(record.crossing, record.inverse_radius);
  const bool is_strip = layer.strip_length > 0;
  const Vector3<double> a = layer.sigma_u * sensor.u;
  const Vector3<double> b = (is_strip ? 0 : layer.sigma_v) * sensor.v;
  const double offset_v = (is_strip ? layer.strip_length : layer.sigma_v) * record.offset_v;
  write_vector(hits.position, record.crossing + record.offset_u * a + offset_v * sensor.v);
  write_vector(hits.strips, layer.strip_length / 2 * sensor.v);
  write_vector(hits.normals, sensor.normal);
  hits.thickness[hit] = layer.thickness;
  double* const covariance = hits.covariance.data() + 6 * hit;
  covariance[0] = a.x * a.x + b.x * b.x;
  covariance[1] = a.x * a.y + b.x * b.y;
  covariance[2] = a.y * a.y + b.y * b.y;
  covariance[3] = a.x * a.z + b.x * b.z;
  covariance[4] = a.y * a.z + b.y * b.z;
  covariance[5] = a.z * a.z + b.z * b.z;
}

/// Writes the `records` of the particles [first, end), particle by particle.
void write_chunk_hits(const TrackerModel& model, std::span<const HitRecord> records,
                      std::size_t first, std::size_t end, TrackerHits& hits) {
  const std::int64_t first_hit = hits.offsets[first];
  std::vector<std::int64_t> next_hits(&hits.offsets[first], &hits.offsets[end]);
  std::vector<const HitRecord*> sorted(records.size());
  for (const HitRecord& record : records)
    sorted[next_hits[record.particle]++ - first_hit] = &record;
  for (std::size_t i = 0; i < sorted.size(); ++i) write_hit(model, *sorted[i], hits, first_hit + i);
}

/// A Random for the distributions of <random> that starts at any word, and counts its words.
struct CountingRandom : Random {
  CountingRandom(std::uint64_t seed, std::uint64_t stream, std::uint64_t first_word)
      : Random(seed, stream, first_word / 2), word_index(first_word) {
    if (first_word % 2 != 0) bits();
  }

  result_type operator()() {
    ++word_index;
    return bits();
  }

  std::uint64_t word_index;
};

void validate_simulation_input(const Tracker& tracker, const TrackerParticles& particles) {
  const std::size_t particle_count = particles.charge.size();
  if (particles.momentum.size() != 3 * particle_count ||
      particles.vertex.size() != 3 * particle_count) {
    throw_error("momentum has ", particles.momentum.size(), " numbers and vertex ",
                particles.vertex.size(), "; give 3 for each of the ", particle_count, " charges");
  }
  if (!particles.momentum.on_host() || !particles.charge.on_host() || !particles.vertex.on_host()) {
    throw_error("the particles are on a GPU; the simulation needs them in host memory");
  }
  if (!std::isfinite(tracker.field))
    throw_error("field is ", tracker.field, "; give a finite number");
  tracks::ArrayValidator{particle_count, "particles", host}.require_scalar_or_array(particles.mass,
                                                                                    "mass");
  tracks::check_mass(particles.mass.scalar);
  if (!(tracker.turns > 0 && tracker.turns <= 100)) {
    throw_error("turns is ", tracker.turns, "; give a positive number up to 100");
  }
  for (const Layer& layer : tracker.layers) {
    if (!(layer.thickness >= 0 && layer.sigma_u >= 0 && layer.sigma_v >= 0 &&
          layer.strip_length >= 0 && (layer.disc || layer.position > 0) &&
          std::isfinite(layer.position + layer.tilt + layer.stereo))) {
      throw_error("the layer at ", layer.position,
                  " mm has a radius, thickness, sigma or strip_length that is negative, or a "
                  "position or angle that is not finite");
    }
  }
}

}  // namespace

TrackerModel::TrackerModel(const Tracker& input_tracker)
    : tracker(input_tracker),
      field_map(tracker.field_map.value_or(tracks::FieldMap::uniform({0, 0, tracker.field}))),
      field(get_field_view(field_map, host)),
      solenoid_field(field_map.get_solenoid_field()),
      orientations(tracker.layers.begin(), tracker.layers.end()) {
  const tracks::LossModel loss = make_loss_model(tracker.energy_loss);
  const auto passive = make_passive_surfaces(tracker.passive, tracker.energy_loss);
  surfaces.reserve(tracker.layers.size() + passive.size());
  for (const Layer& layer : tracker.layers) {
    surfaces.push_back(
        {layer.disc, layer.position, layer.lower, layer.upper, layer.thickness, loss});
  }
  surfaces.insert(surfaces.end(), passive.begin(), passive.end());
}

void integrate_to_surface(const TrackerModel& model, TransportedParticle<double>& particle) {
  constexpr double max_distance = 1e7;  // mm
  const tracks::FreeState<double> state = make_free_state(particle);
  const tracks::FieldSample<double> sample = model.field.evaluate(state.position);
  const auto take_step = [&](double length) {
    tracks::FieldSample<double> end_sample = sample;
    return take_runge_kutta_step(model.field, state, end_sample, length);
  };
  const tracks::FieldStep<double> step =
      step_to_next_surface(take_step, choose_step_length(model.field, state, sample),
                           tracks::SurfaceList<tracks::PassiveSurface>{},
                           {model.surfaces.data(), static_cast<int>(model.surfaces.size())});
  particle.position = step.end.position;
  particle.direction = step.end.direction;
  particle.remaining_angle -= std::sqrt(dot(step.rotation, step.rotation));
  if (!(particle.remaining_angle >= 0 &&
        dot(particle.position, particle.position) < max_distance * max_distance)) {
    particle.momentum = 0;
  }
}

double draw_straggled_loss(double mean, double variance, std::uint64_t seed, std::uint64_t stream,
                           std::uint64_t& word_index) {
  CountingRandom random(seed, stream, word_index);
  const double scale = variance / mean;
  const double loss = std::gamma_distribution(mean / scale, scale)(random);
  word_index = random.word_index;
  return loss;
}

Tracker Tracker::barrel(std::span<const double> radii, double field, const Layer& prototype) {
  Tracker result{{}, field};
  for (const double radius : radii) result.layers.emplace_back(prototype).position = radius;
  return result;
}

TrackerHits simulate(const Tracker& tracker, const TrackerParticles& particles,
                     std::optional<std::uint64_t> seed) {
  validate_simulation_input(tracker, particles);
  const TrackerModel model(tracker);
  const std::uint64_t resolved_seed = resolve_seed(seed);
  const std::size_t particle_count = particles.charge.size();
  TrackerHits hits;
  hits.offsets.reset(particle_count + 1);
  hits.truth.reset(tracks::parameter_count * particle_count);

  constexpr std::size_t chunk_size = max_particle_chunk_size;
  std::vector<std::vector<HitRecord>> records(count_chunks(particle_count, chunk_size));
  const InstructionSet instruction_set = Device().instruction_set();
  parallel_for(records.size(), [&](std::size_t chunk, int) {
    const std::size_t first = chunk * chunk_size;
    std::vector<TransportedParticle<double>> states(std::min(chunk_size, particle_count - first));
    double* const truth = &hits.truth[tracks::parameter_count * first];
    for (std::size_t i = 0; i < states.size(); ++i) {
      states[i] = load_tracker_particle(tracker, particles, first + i);
      if (model.solenoid_field) continue;
      std::ranges::copy(integrate_to_perigee(model, states[i]),
                        truth + tracks::parameter_count * i);
    }
    constexpr std::size_t typical_hit_count = 16;
    records[chunk].reserve(states.size() * std::min(tracker.layers.size(), typical_hit_count));
    dispatch_instruction_set(instruction_set, [&]<InstructionSet I>() {
      transport_particles<I>(model, resolved_seed,
                             {states, first, &hits.offsets[first + 1], truth, records[chunk]});
    });
  });
  hits.offsets[0] = 0;
  for (std::size_t i = 0; i < particle_count; ++i) hits.offsets[i + 1] += hits.offsets[i];

  const auto hit_count = static_cast<std::size_t>(hits.offsets[particle_count]);
  hits.position.reset(3 * hit_count);
  hits.covariance.reset(6 * hit_count);
  hits.strips.reset(3 * hit_count);
  hits.normals.reset(3 * hit_count);
  hits.thickness.reset(hit_count);
  parallel_for(records.size(), [&](std::size_t chunk, int) {
    write_chunk_hits(model, std::exchange(records[chunk], {}), chunk * chunk_size,
                     std::min(particle_count, (chunk + 1) * chunk_size), hits);
  });
  return hits;
}

}  // namespace femtobarn::sim
