// The noise and the showers of one event. It uses the words of one random stream in order.

#include "sim/calorimeter_event.hpp"

#include <algorithm>
#include <bit>
#include <numbers>
#include <vector>

#include "core/symmetric_eigen.hpp"
#include "femtobarn/core/interrupt.hpp"
#include "sim/cell_lookup.hpp"
#include "sim/random_packs.hpp"

namespace femtobarn::sim {
namespace {

using std::numbers::pi;

/// The parameters of a shower in a sampling calorimeter. Lengths are in mm, and energies in GeV.
struct ShowerModel {
  double resolution;  ///< at 1 GeV
  double depth_unit;  ///< about two radiation lengths, or one interaction length
  double shape;       ///< of the gamma profile at 1 GeV
  double shape_per_log_energy;
  double radius;          ///< contains half the energy at depth 0
  double doubling_depth;  ///< the depth at which `radius` has doubled
};
constexpr ShowerModel electromagnetic{0.10, 42, 2.8, 0.5, 7, 250};
constexpr ShowerModel hadronic{0.50, 260, 1.4, 0.2, 45, 700};

struct Particle {
  double energy, eta, phi;
  bool is_hadron;
};

/// The intersection of a particle's trajectory with a layer.
struct Crossing {
  calo::u32 layer, cell;
  double distance = 0, thickness = 0;
  double depth = 0, energy_fraction = 0;
  std::size_t spot_count = 0;
};

class EventSimulator {
 public:
  EventSimulator(const ShowerJob& job, std::size_t event, float* energy)
      : geometry_(job.geometry),
        ring_layers_(job.ring_layers),
        lookup_(job.locator),
        random_(job.seed, event),
        energy_(energy) {
    for (calo::u32 layer = 0; layer < ring_layers_.size(); ++layer) {
      if (ring_layers_[layer].is_empty()) axis_rays_.push_back({0, 0, 0, 0, layer});
    }
    axis_cells_.resize(axis_rays_.size());
  }

  /// The Box-Muller transform makes two single-precision deviates from one random word.
  void add_noise(float factor) {
    constexpr std::size_t block_size = WordBuffer::max_take_count;
    const std::span<const float> noise = geometry_.cells().noise;
    for (std::size_t first = 0; first < noise.size(); first += 2 * block_size) {
      if (first % 65536 == 0) InterruptScope::poll();
      const std::size_t cell_count = std::min(2 * block_size, noise.size() - first);
      const std::size_t word_count = (cell_count + 1) / 2;
      const std::uint64_t* const words = random_.take_words(word_count);
      float radii[block_size], cosines[block_size], sines[block_size];
      for (std::size_t i = 0; i < round_up_to_pack(word_count); i += lanes) {
        const std::size_t cell = std::min(first + 2 * i, noise.size() - 1);
        __builtin_prefetch(&noise[cell]);
        __builtin_prefetch(energy_ + cell, 1);
        const Words bits = load_words(words + i);
        store_as_floats(radii + i, convert_words((bits >> 24) + 1) * 0x1p-40);
        store_as_floats(sines + i,
                        convert_words(bits & 0xFFFFFF) * static_cast<float>(0x1p-23 * pi));
      }
      for_each_pack(word_count, [&](std::size_t i) {
        simd::store(radii + i, compute_normal_radius(simd::load(radii + i)));
      });
      convert_angles(word_count, cosines, sines);
      float deviates[2 * block_size];
      for (std::size_t i = 0; i < word_count; ++i) {
        deviates[2 * i] = radii[i] * cosines[i];
        deviates[2 * i + 1] = radii[i] * sines[i];
      }
      float* const energy = energy_ + first;
#pragma omp simd
      for (std::size_t i = 0; i < cell_count; ++i) {
        // A noise that is not positive and finite has these bits, and gives no energy.
        const auto bits = std::bit_cast<std::int32_t>(noise[first + i]);
        const std::int32_t mask = bits > 0 && bits < 0x7F800000 ? -1 : 0;
        energy[i] = std::bit_cast<float>(
            mask & std::bit_cast<std::int32_t>(factor * noise[first + i] * deviates[i]));
      }
    }
  }

  /// Adds a Poisson number of particles, uniform in eta and with a mean pT of 0.5 GeV. Two in three
  /// are hadrons.
  void add_pileup(double mean, double max_eta) {
    const auto sample_exponential = [&] { return -std::log(random_.uniform()); };
    double arrival_time = sample_exponential();
    while (arrival_time < mean) {
      arrival_time += sample_exponential();
      const double eta = random_.uniform(-max_eta, max_eta);
      const double phi = random_.uniform(-pi, pi);
      const double pt = 0.25 * (sample_exponential() + sample_exponential());
      add_shower({pt * std::cosh(eta), eta, phi, random_.uniform() < 2.0 / 3});
    }
  }

  [[gnu::noinline]] void add_shower(const Particle& particle) {
    InterruptScope::poll();
    if (particle.energy == 0) return;
    const ShowerModel& model = particle.is_hadron ? hadronic : electromagnetic;
    const double visible_energy = std::max(
        0.0, particle.energy + model.resolution * std::sqrt(particle.energy) * random_.normal());
    const double total_spot_count = std::clamp(60 * std::sqrt(particle.energy), 20.0, 2000.0);
    const double cosh_eta = std::cosh(particle.eta);
    const double phi = calo::wrap_angle(particle.phi);
    find_crossings(particle.eta, phi, cosh_eta);
    distribute_energy(particle.energy, model);
    std::size_t remaining_count = 0;
    for (Crossing& crossing : crossings_) {
      crossing.spot_count =
          static_cast<std::size_t>(std::ceil(total_spot_count * crossing.energy_fraction));
      remaining_count += crossing.spot_count;
    }
    std::size_t spot = 0;
    std::size_t drawn_count = 0;
    for (const Crossing& crossing : crossings_) {
      const double radius = model.radius * (1 + crossing.depth / model.doubling_depth);
      const double spot_energy = visible_energy * crossing.energy_fraction /
                                 static_cast<double>(crossing.spot_count) * 1e3 *
                                 geometry_.units_per_mev();
      for (std::size_t count = crossing.spot_count; count > 0;) {
        if (spot == drawn_count) {
          drawn_count = std::min(remaining_count, max_spot_count);
          remaining_count -= drawn_count;
          spot = 0;
          draw_spots(drawn_count);
        }
        const std::size_t batch_count = std::min(count, drawn_count - spot);
        queue_spots(crossing.layer,
                    {particle.eta, phi, radius * cosh_eta / crossing.distance, spot_energy}, spot,
                    batch_count);
        spot += batch_count;
        count -= batch_count;
      }
    }
  }

  /// Adds the energy of the queued spots to their cells. Call this after the last shower.
  void deposit_spots() {
    calo::u32 cells[max_spot_count];
    lookup_.find_cells({spot_rays_, spot_count_}, cells);
    for (std::size_t i = 0; i < spot_count_; ++i) {
      if (cells[i] != calo::no_cell) energy_[cells[i]] += spot_energies_[i];
    }
    for (std::size_t i = 0; i < deposit_count_; ++i)
      energy_[deposits_[i].cell] += deposits_[i].energy;
    spot_count_ = deposit_count_ = 0;
  }

 private:
  static constexpr std::size_t max_spot_count = CellLookup::max_ray_count;
  static_assert(2 * max_spot_count <= WordBuffer::max_take_count);

  struct Deposit {
    calo::u32 cell;
    float energy;
  };

  /// A shower within one layer.
  struct ShowerSlice {
    double eta, phi;
    double angle;        ///< the radius R, as a distance in eta and phi
    double spot_energy;  ///< in the geometry's unit
  };

  static std::size_t round_up_to_pack(std::size_t count) {
    return (count + FloatPack::size() - 1) / FloatPack::size() * FloatPack::size();
  }

  template <class Body>
  static void for_each_pack(std::size_t count, const Body& body) {
    for (std::size_t i = 0; i < count; i += FloatPack::size()) body(i);
  }

  /// Replaces the angles in `sines` by their sines, and sets `cosines`.
  static void convert_angles(std::size_t count, float* cosines, float* sines) {
    for_each_pack(count, [&](std::size_t i) {
      const FloatPack angle = simd::load(sines + i);
      simd::store(cosines + i, apply_to_floats<::cosf>(angle));
      simd::store(sines + i, apply_to_floats<::sinf>(angle));
    });
  }

  /// Draws the offsets of `count` spots from the shower's axis, in units of its radius R. The
  /// radial density is 2 r R^2 / (r^2 + R^2)^2, truncated at 7 R.
  void draw_spots(std::size_t count) {
    const std::uint64_t* const words = random_.take_words(2 * count);
    float uniforms[2 * max_spot_count], radii[max_spot_count];
    const std::size_t padded_count = round_up_to_pack(count);
    for (std::size_t i = 0; i < 2 * padded_count; i += lanes) {
      store_as_floats(uniforms + i, convert_to_uniform(load_words(words + i)));
    }
#pragma omp simd
    for (std::size_t i = 0; i < padded_count; ++i) {
      const float u = 0.98F * uniforms[2 * i];
      radii[i] = std::sqrt(u / (1 - u));
      phi_offsets_[i] = static_cast<float>(2 * pi) * (uniforms[2 * i + 1] - 0.5F);
    }
    convert_angles(count, eta_offsets_, phi_offsets_);
    for_each_pack(count, [&](std::size_t i) {
      simd::store(eta_offsets_ + i, simd::load(eta_offsets_ + i) * simd::load(radii + i));
      simd::store(phi_offsets_ + i, simd::load(phi_offsets_ + i) * simd::load(radii + i));
    });
  }

  /// Queues `count` drawn spots in `layer`, from `first` onwards, for deposit_spots.
  void queue_spots(calo::u32 layer, const ShowerSlice& slice, std::size_t first,
                   std::size_t count) {
    const bool is_planar = lookup_.is_planar(layer);
    const auto angle = static_cast<float>(slice.angle);
    float etas[max_spot_count], phis[max_spot_count], xs[max_spot_count], ys[max_spot_count];
    for_each_pack(count, [&](std::size_t i) {
      const FloatPack eta =
          static_cast<float>(slice.eta) + angle * simd::load(eta_offsets_ + first + i);
      FloatPack phi = static_cast<float>(slice.phi) + angle * simd::load(phi_offsets_ + first + i);
      phi -= static_cast<float>(2 * pi) * math::floor(phi * static_cast<float>(0.5 / pi) + 0.5F);
      simd::store(etas + i, eta);
      simd::store(phis + i, phi);
      if (!is_planar) return;
      const FloatPack exponential = apply_to_floats<::expf>(eta);
      const FloatPack radius_over_z = 2 / (exponential - 1 / exponential);
      simd::store(xs + i, radius_over_z * apply_to_floats<::cosf>(phi));
      simd::store(ys + i, radius_over_z * apply_to_floats<::sinf>(phi));
    });
    if (const RingLayer& rings = ring_layers_[layer]; !rings.is_empty()) {
      if (deposit_count_ + count > max_spot_count) deposit_spots();
      Deposit* deposit = deposits_ + deposit_count_;
      for (std::size_t i = 0; i < count; ++i) {
        const calo::u32 cell = rings.find_cell(etas[i], phis[i]);
        if (cell == calo::no_cell) continue;
        __builtin_prefetch(energy_ + cell, 1);
        *deposit++ = {cell, static_cast<float>(slice.spot_energy)};
      }
      deposit_count_ = deposit - deposits_;
      return;
    }
    if (spot_count_ + count > max_spot_count) deposit_spots();
    std::fill_n(spot_energies_ + spot_count_, count, static_cast<float>(slice.spot_energy));
    LayerRay* const rays = spot_rays_ + spot_count_;
    for (std::size_t i = 0; i < count; ++i) {
      rays[i] = {etas[i], phis[i], is_planar ? xs[i] : 0, is_planar ? ys[i] : 0, layer};
    }
    spot_count_ += count;
  }

  /// Finds the layers on a trajectory, in the order of flight.
  void find_crossings(double eta, double phi, double cosh_eta) {
    const calo::Cells& cells = geometry_.cells();
    const std::vector<calo::Layer>& layers = geometry_.layers();
    const double sinh_eta = std::sinh(eta);
    const auto x_over_z = static_cast<float>(std::cos(phi) / sinh_eta);
    const auto y_over_z = static_cast<float>(std::sin(phi) / sinh_eta);
    for (LayerRay& ray : axis_rays_) {
      ray = {static_cast<float>(eta), static_cast<float>(phi), x_over_z, y_over_z, ray.layer};
    }
    for (std::size_t first = 0; first < axis_rays_.size(); first += max_spot_count) {
      lookup_.find_cells({&axis_rays_[first], std::min(axis_rays_.size() - first, max_spot_count)},
                         &axis_cells_[first]);
    }
    crossings_.clear();
    auto next_axis_cell = axis_cells_.begin();
    for (calo::u32 layer = 0; layer < layers.size(); ++layer) {
      const RingLayer& rings = ring_layers_[layer];
      const calo::u32 cell =
          rings.is_empty() ? *next_axis_cell++
                           : rings.find_cell(static_cast<float>(eta), static_cast<float>(phi));
      if (cell != calo::no_cell) crossings_.push_back({layer, cell});
    }
    for (Crossing& crossing : crossings_) {
      const calo::u32 cell = crossing.cell;
      const bool is_barrel = layers[crossing.layer].barrel;
      const std::vector<float>& depth = is_barrel ? cells.dr : cells.dz;
      const double path_factor = is_barrel ? cosh_eta : std::sqrt(1 + 1 / math::square(sinh_eta));
      constexpr double default_thickness = 100;
      const double thickness = depth.empty() || depth[cell] == 0 ? default_thickness : depth[cell];
      const Vector3<double> centre{cells.x[cell], cells.y[cell], cells.z[cell]};
      crossing.distance = std::sqrt(dot(centre, centre));
      crossing.thickness = thickness * std::min(path_factor, 10.0);
    }
    std::ranges::sort(crossings_, {}, &Crossing::distance);
  }

  /// Sets the depth of each crossing, and its fraction of a shower of `energy` in GeV.
  void distribute_energy(double energy, const ShowerModel& model) {
    constexpr std::size_t step_count = 8;
    static_assert(step_count % lanes == 0);
    const double shape = std::max(1.0, model.shape + model.shape_per_log_energy * std::log(energy));
    const Pack lane_centres = convert_words(get_lane_indices()) + 0.5;
    double depth = 0;
    double total = 0;
    for (Crossing& crossing : crossings_) {
      Pack density = 0;
      for (std::size_t step = 0; step < step_count; step += lanes) {
        const Pack t = (depth + (lane_centres + static_cast<double>(step)) *
                                    (crossing.thickness / step_count)) *
                       (1 / model.depth_unit);
        density += math::exp((shape - 1) * math::log(t * (1 / shape)) - t);
      }
      crossing.energy_fraction = reduce(density) * crossing.thickness;
      crossing.depth = depth + crossing.thickness / 2;
      depth += crossing.thickness;
      total += crossing.energy_fraction;
    }
    for (Crossing& crossing : crossings_) crossing.energy_fraction /= std::max(total, 1e-300);
  }

  const calo::Geometry& geometry_;
  std::span<const RingLayer> ring_layers_;
  CellLookup lookup_;
  WordBuffer random_;
  float* energy_;
  std::vector<Crossing> crossings_;
  std::vector<LayerRay> axis_rays_;  ///< one for each layer without rings
  std::vector<calo::u32> axis_cells_;
  std::size_t deposit_count_ = 0;
  Deposit deposits_[max_spot_count];  ///< the queued spots whose cells are known
  std::size_t spot_count_ = 0;
  LayerRay spot_rays_[max_spot_count];
  float spot_energies_[max_spot_count];
  float eta_offsets_[max_spot_count + FloatPack::size()] = {};
  float phi_offsets_[max_spot_count + FloatPack::size()] = {};
};

}  // namespace

template <InstructionSet>
void simulate_shower_event(const ShowerJob& job, std::size_t event, float* energy) {
  const ShowerParticles& particles = job.particles;
  const auto hadron = std::as_bytes(particles.hadron);  // any non-zero byte is true, as in NumPy
  EventSimulator simulator(job, event, energy);
  simulator.add_noise(static_cast<float>(job.options.noise));
  for (auto i = particles.offsets[event]; i < particles.offsets[event + 1]; ++i) {
    simulator.add_shower({particles.energy[i], particles.eta[i], particles.phi[i],
                          !hadron.empty() && hadron[i] != std::byte{0}});
  }
  simulator.add_pileup(job.options.pileup, job.max_eta);
  simulator.deposit_spots();
}

template void simulate_shower_event<simd::instruction_set>(const ShowerJob&, std::size_t, float*);

}  // namespace femtobarn::sim
