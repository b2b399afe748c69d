#pragma once

// The interface between the tracker simulation's entry point and its vectorised transport.

#include <vector>

#include "femtobarn/sim/tracker.hpp"
#include "tracks/propagation/navigation.hpp"

namespace femtobarn::sim {

inline constexpr std::size_t max_particle_chunk_size = 512;

/// The axes of a sensor.
template <class T>
struct Sensor {
  Vector3<T> u, v, normal;
};

/// The orientation of a Layer's sensors.
struct SensorOrientation {
  explicit SensorOrientation(const Layer& layer)
      : v_radial(layer.disc ? std::cos(layer.tilt) : std::sin(layer.tilt)),
        v_z(layer.disc ? std::sin(layer.tilt) : std::cos(layer.tilt)),
        cos_stereo(std::cos(layer.stereo)),
        sin_stereo(std::sin(layer.stereo)) {}

  /// `inverse_radius` is that of `point`, and is infinite on the z axis.
  template <class T>
  FEMTOBARN_HOST_DEVICE Sensor<T> make_sensor(const Vector3<T>& point,
                                              const T& inverse_radius) const {
    const T x = math::select(inverse_radius < HUGE_VAL, T(point.x * inverse_radius), T(1));
    const T y = math::select(inverse_radius < HUGE_VAL, T(point.y * inverse_radius), T(0));
    Vector3<T> u{-y, x, T(0)};
    Vector3<T> v{v_radial * x, v_radial * y, T(v_z)};
    return {T(cos_stereo) * u + T(sin_stereo) * v,
            T(cos_stereo) * v - T(sin_stereo) * u,
            {v_z * x, v_z * y, T(-v_radial)}};
  }

  double v_radial, v_z;  ///< the components of v before the stereo rotation
  double cos_stereo, sin_stereo;
};

/// A Tracker in the form that the propagation takes.
struct TrackerModel {
  explicit TrackerModel(const Tracker& input_tracker);

  const Tracker& tracker;
  tracks::FieldMap field_map;
  tracks::FieldView field;
  std::optional<double> solenoid_field;
  std::vector<tracks::PassiveSurface> surfaces;  ///< the layers, followed by the passive ones
  std::vector<SensorOrientation> orientations;   ///< of the layers
};

/// A particle during its transport, or one in each SIMD lane.
template <class T>
struct TransportedParticle {
  Vector3<T> position, direction;
  T momentum;  ///< in GeV; 0 once the particle has stopped or left the tracker
  T charge, mass;
  T remaining_angle;  ///< by which it may still turn
};

struct HitRecord {
  // NOLINTNEXTLINE(*-use-equals-default,*-member-init): growing a vector must not clear it.
  HitRecord() {}

  Vector3<double> crossing;
  double inverse_radius;     ///< of `crossing`
  float offset_u, offset_v;  ///< of the hit from `crossing`, in units of its layer's errors
  std::uint32_t layer, particle;
};

/// Consecutive particles, and their hits. Those of one particle are in the order of flight.
struct ParticleChunk {
  std::span<TransportedParticle<double>> particles;
  std::uint64_t first_stream;  ///< of the random numbers, which is the first particle's row
  std::int64_t* hit_counts;
  double* truth;
  std::vector<HitRecord>& hits;
};

/// Takes the particles through the tracker. Sets their hit counts and, in a uniform field along z,
/// their true parameters.
template <InstructionSet>
void transport_particles(const TrackerModel& model, std::uint64_t seed, const ParticleChunk& chunk);

/// Takes a step in any field that ends at the next surface at the latest.
void integrate_to_surface(const TrackerModel& model, TransportedParticle<double>& particle);

/// Draws a loss in GeV from a gamma distribution. `word_index` is the number of words that the
/// random `stream` has given, and is advanced.
double draw_straggled_loss(double mean, double variance, std::uint64_t seed, std::uint64_t stream,
                           std::uint64_t& word_index);

}  // namespace femtobarn::sim
