// The transport of particles through a tracker, with one particle in each SIMD lane.
//
// Each surface has a queue of the particles that have reached it, so all lanes of a pack cross the
// same surface. In a uniform field along z, particles follow the closed formulas of helix_pack.hpp.
// In any other field, they take the steps of the propagation layer.

#include "sim/tracker_chunk.hpp"

#include <algorithm>
#include <array>

#include "femtobarn/core/interrupt.hpp"
#include "sim/helix_pack.hpp"
#include "sim/random_packs.hpp"

namespace femtobarn::sim {
namespace {

using simd::Mask;
using tracks::assign_where;
using tracks::PassiveSurface;
using ParticlePack = TransportedParticle<Pack>;
using ParticleRow = TransportedParticle<double>;

constexpr double no_surface = -1;

/// Calls `visit(pack_member, get_row_member)` for each number that a transport changes.
template <class Visitor>
[[gnu::always_inline]] inline void for_each_variable(ParticlePack& pack, const Visitor& visit) {
  visit(pack.position.x, [](ParticleRow& row) -> double& { return row.position.x; });
  visit(pack.position.y, [](ParticleRow& row) -> double& { return row.position.y; });
  visit(pack.position.z, [](ParticleRow& row) -> double& { return row.position.z; });
  visit(pack.direction.x, [](ParticleRow& row) -> double& { return row.direction.x; });
  visit(pack.direction.y, [](ParticleRow& row) -> double& { return row.direction.y; });
  visit(pack.direction.z, [](ParticleRow& row) -> double& { return row.direction.z; });
  visit(pack.momentum, [](ParticleRow& row) -> double& { return row.momentum; });
  visit(pack.remaining_angle, [](ParticleRow& row) -> double& { return row.remaining_angle; });
}

class ChunkTransport {
 public:
  ChunkTransport(const TrackerModel& model, std::uint64_t seed, const ParticleChunk& chunk)
      : model_(model), seed_(seed), chunk_(chunk), queues_(model.surfaces.size() + 1) {
    std::fill_n(used_word_counts_, chunk.particles.size(), 0);
    std::fill_n(chunk.hit_counts, chunk.particles.size(), 0);
  }

  void run() {
    std::vector<std::uint32_t>& between_surfaces = queues_[0];
    between_surfaces.reserve(chunk_.particles.size());
    for (std::uint32_t i = 0; i < chunk_.particles.size(); ++i) between_surfaces.push_back(i);
    take_queue(0);
    if (model_.solenoid_field) write_truth();
    move_batch(model_.surfaces.size());
    for (bool is_finished = false; !is_finished;) {
      InterruptScope::poll();
      is_finished = true;
      for (std::size_t queue = 0; queue < queues_.size(); ++queue) {
        if (queues_[queue].empty()) continue;
        is_finished = false;
        take_queue(queue);
        if (queue > 0) cross_surface(queue - 1);
        for (std::size_t i = 0; i < count_; ++i) used_word_counts_[batch_[i]] = word_indices_[i];
        move_batch(queue > 0 ? queue : model_.surfaces.size());
      }
    }
  }

 private:
  using Deviates = std::array<float, max_particle_chunk_size>;

  /// Makes the particles of a queue the batch. Unused lanes repeat its last particle.
  void take_queue(std::size_t queue) {
    count_ = queues_[queue].size();
    pack_count_ = (count_ + lanes - 1) / lanes;
    std::ranges::copy(queues_[queue], batch_);
    queues_[queue].clear();
    padded_count_ = (pack_count_ + 1) / 2 * 2 * lanes;
    std::fill(batch_ + count_, batch_ + padded_count_, batch_[count_ - 1]);
    std::uint64_t index_bits = 0;
    for (std::size_t i = 0; i < padded_count_; ++i) {
      streams_[i] = chunk_.first_stream + batch_[i];
      index_bits |= word_indices_[i] = used_word_counts_[batch_[i]];
    }
    has_odd_word_index_ = index_bits % 2 != 0;
    for (std::size_t i = 0; i < pack_count_; ++i) load_pack(i);
  }

  [[gnu::noinline, gnu::flatten]] void load_pack(std::size_t i) {
    const auto gather = [&](Pack& target, const auto& get) {
      target = Pack([&](auto lane) { return get(chunk_.particles[batch_[i * lanes + lane]]); });
    };
    for_each_variable(packs_[i], gather);
    gather(packs_[i].charge, [](const ParticleRow& row) { return row.charge; });
    gather(packs_[i].mass, [](const ParticleRow& row) { return row.mass; });
  }

  [[gnu::noinline, gnu::flatten]] void store_pack(std::size_t i) {
    ParticleRow* rows[lanes];
    for (std::size_t lane = 0; lane < lanes; ++lane) {
      rows[lane] = &chunk_.particles[batch_[i * lanes + lane]];
    }
    for_each_variable(packs_[i], [&](const Pack& source, const auto& get) {
      for (std::size_t lane = 0; lane < lanes; ++lane) get(*rows[lane]) = source[lane];
    });
  }

  /// Draws the next Random::normal, or else Random::uniform minus 1/2, of each particle.
  [[gnu::noinline, gnu::flatten]] void draw_deviates(Deviates& deviates, bool is_normal) {
    Deviates angles;
    for (std::size_t i = 0; i < count_; i += 2 * lanes) {
      const Words indices[2] = {load_words(word_indices_ + i),
                                load_words(word_indices_ + i + lanes)};
      auto pairs = generate_words(seed_, {{{load_words(streams_ + i), indices[0] >> 1},
                                           {load_words(streams_ + i + lanes), indices[1] >> 1}}});
      if (has_odd_word_index_) shift_odd_lanes(pairs, i);
      for (std::size_t j = 0; j < 2; ++j) {
        store_as_floats(&deviates[i + j * lanes],
                        convert_to_uniform(pairs[j].first) - (is_normal ? 0 : 0.5));
        store_as_floats(&angles[i + j * lanes], full_turn * convert_to_uniform(pairs[j].second));
      }
    }
    for (std::size_t i = 0; i < padded_count_; ++i) word_indices_[i] += is_normal ? 2 : 1;
    has_odd_word_index_ = has_odd_word_index_ || !is_normal;
    if (!is_normal) return;
    for (std::size_t i = 0; i < count_; i += FloatPack::size()) {
      simd::store(&deviates[i], compute_normal_radius(simd::load(&deviates[i])));
    }
    for (std::size_t i = 0; i < count_; i += FloatPack::size()) {
      simd::store(&deviates[i],
                  simd::load(&deviates[i]) * apply_to_floats<::cosf>(simd::load(&angles[i])));
    }
  }

  /// Advances `pairs`, the words of the batch from `first` onwards, where the word index is odd.
  [[gnu::noinline]] void shift_odd_lanes(std::array<WordPair, 2>& pairs, std::size_t first) const {
    const Words indices[2] = {load_words(word_indices_ + first),
                              load_words(word_indices_ + first + lanes)};
    auto next =
        generate_words(seed_, {{{load_words(streams_ + first), (indices[0] >> 1) + 1},
                                {load_words(streams_ + first + lanes), (indices[1] >> 1) + 1}}});
    for (std::size_t j = 0; j < 2; ++j) {
      const Words is_odd = -(indices[j] & 1);
      pairs[j] = {(is_odd & pairs[j].second) | (~is_odd & pairs[j].first),
                  (is_odd & next[j].first) | (~is_odd & pairs[j].second)};
    }
  }

  void write_truth() {
    for (std::size_t i = 0; i < pack_count_; ++i) {
      const HelixPack helix(packs_[i], model_.solenoid_field.value_or(0));
      const HelixPack perigee = helix.propagate(helix.perigee_arc);
      const Pack parameters[tracks::parameter_count] = {
          helix.d0, perigee.position.z, math::atan2(perigee.sin_phi, perigee.cos_phi), helix.slope,
          packs_[i].charge / (packs_[i].momentum * helix.sin_theta)};
      for (std::size_t lane = 0; lane < lanes; ++lane) {
        double* const row = chunk_.truth + batch_[i * lanes + lane] * std::size(parameters);
        for (std::size_t j = 0; j < std::size(parameters); ++j) {
          row[j] = helix.sin_theta[lane] > 0 ? parameters[j][lane] : 0;
        }
      }
    }
  }

  void cross_surface(std::size_t index) {
    const PassiveSurface& surface = model_.surfaces[index];
    const bool is_sensor = index < model_.orientations.size();
    Pack inverse_radii[max_particle_chunk_size / lanes];
    if (is_sensor) {
      for (std::size_t i = 0; i < pack_count_; ++i) {
        const Vector3<Pack>& position = packs_[i].position;
        inverse_radii[i] = 1 / math::sqrt(math::square(position.x) + math::square(position.y));
      }
      record_hits(index, inverse_radii);
    }
    if (surface.thickness == 0) return;

    Pack paths[max_particle_chunk_size / lanes];  // later the scattering angles
    for (std::size_t i = 0; i < pack_count_; ++i) {
      const ParticlePack& pack = packs_[i];
      Vector3<Pack> normal =
          is_sensor ? model_.orientations[index].make_sensor(pack.position, inverse_radii[i]).normal
                    : surface.evaluate(make_state(pack)).by_position;
      // Both the loss and the variance of the angle are proportional to the squared charge.
      paths[i] = math::square(pack.charge) * surface.thickness /
                 math::max(math::abs(dot(pack.direction, normal)), Pack(0.02));
    }
    for (std::size_t i = 0; i < pack_count_; ++i) {
      const Pack inverse_momentum = 1 / packs_[i].momentum;
      const Pack after = lose_energy(i, surface.loss, inverse_momentum, paths[i]);
      paths[i] = math::sqrt(
          tracks::compute_scattering_variance(packs_[i].mass, inverse_momentum, after, paths[i]));
    }
    Deviates kinks_u, kinks_v;
    draw_deviates(kinks_u, true);
    draw_deviates(kinks_v, true);
    for (std::size_t i = 0; i < pack_count_; ++i) {
      Vector3<Pack>& direction = packs_[i].direction;
      auto frame = tracks::make_curvilinear_frame(direction);
      direction = direction +
                  paths[i] * Pack(&kinks_u[i * lanes], simd::stdx::element_aligned) * frame.u +
                  paths[i] * Pack(&kinks_v[i * lanes], simd::stdx::element_aligned) * frame.v;
      direction = 1 / math::sqrt(dot(direction, direction)) * direction;
    }
  }

  void record_hits(std::size_t layer, const Pack* inverse_radii) {
    Deviates offsets_u, offsets_v;
    draw_deviates(offsets_v, !(model_.tracker.layers[layer].strip_length > 0));
    draw_deviates(offsets_u, true);
    chunk_.hits.resize(chunk_.hits.size() + count_);
    HitRecord* const records = &chunk_.hits.back() + 1 - count_;
    for (std::size_t i = 0; i < count_; ++i) {
      HitRecord& record = records[i];
      record.crossing = chunk_.particles[batch_[i]].position;
      record.inverse_radius = inverse_radii[i / lanes][i % lanes];
      record.offset_u = offsets_u[i];
      record.offset_v = offsets_v[i];
      record.layer = static_cast<std::uint32_t>(layer);
      record.particle = batch_[i];
      ++chunk_.hit_counts[batch_[i]];
    }
  }

  /// Lowers the momenta of pack `i` in `path` radiation lengths, and returns their inverses.
  Pack lose_energy(std::size_t i, const tracks::LossModel& loss, const Pack& inverse_momentum,
                   const Pack& path) {
    if (!loss.is_enabled) return inverse_momentum;
    ParticlePack& pack = packs_[i];
    auto mean = apply_energy_loss(loss, pack.mass, inverse_momentum, path);
    if (!model_.tracker.straggling) {
      pack.momentum = math::select(mean.is_stopped, Pack(0), 1 / mean.q_over_p);
      return mean.q_over_p;
    }
    const Pack variance =
        compute_loss_variance(loss, pack.mass, pack.momentum / mean.q_over_p, path);
    double drawn[lanes] = {};
    for (std::size_t lane = 0; lane < lanes; ++lane) {
      if (mean.is_stopped[lane]) continue;
      drawn[lane] =
          draw_straggled_loss(mean.energy[lane], variance[lane], seed_, streams_[i * lanes + lane],
                              word_indices_[i * lanes + lane]);
    }
    has_odd_word_index_ = true;
    const Pack energy =
        math::sqrt(math::square(pack.momentum) + math::square(pack.mass)) - simd::load(drawn);
    pack.momentum = math::select(!mean.is_stopped && energy > pack.mass,
                                 math::sqrt((energy - pack.mass) * (energy + pack.mass)), Pack(0));
    return 1 / pack.momentum;
  }

  /// Takes each particle to its next surface, and adds it to that queue. The surfaces from
  /// `first_coincident` onwards are crossed without a move, if the particle is already on them.
  void move_batch(std::size_t first_coincident) {
    for (std::size_t i = 0; i < pack_count_; ++i) {
      ParticlePack& pack = packs_[i];
      Pack surface = find_reached_surface(pack, first_coincident);
      const Mask needs_move = surface == no_surface && pack.momentum > 0 && pack.charge != 0;
      Mask is_on_helix(false);
      if (model_.solenoid_field && math::any(needs_move)) {
        is_on_helix = follow_helix(pack, needs_move, first_coincident);
      }
      store_pack(i);
      if (math::any(needs_move && !is_on_helix)) integrate_lanes(i, needs_move && !is_on_helix);
      assign_where(needs_move, surface, find_reached_surface(pack, 0));
      for (std::size_t lane = 0; lane < std::min(lanes, count_ - i * lanes); ++lane) {
        const std::uint32_t row = batch_[i * lanes + lane];
        if (pack.momentum[lane] > 0 && pack.charge[lane] != 0 &&
            chunk_.hit_counts[row] < tracks::max_hits) {
          queues_[static_cast<int>(surface[lane]) + 1].push_back(row);
        }
      }
    }
  }

  /// Moves the lanes of `mask` that have a transverse motion, and returns those lanes.
  Mask follow_helix(ParticlePack& pack, Mask mask, std::size_t likely_surface) const {
    const HelixPack helix(pack, model_.solenoid_field.value_or(0));
    mask = mask && helix.sin_theta > 0;
    const Pack max_arc = math::select(helix.curvature == 0, Pack(HUGE_VAL),
                                      pack.remaining_angle / math::abs(helix.curvature));
    Pack arc = math::select(mask, max_arc, Pack(0));
    // The surface after the last one is usually the nearest, and then excludes the others quickly.
    const std::span surfaces(model_.surfaces);
    for (std::size_t i = 0, index = likely_surface; i < surfaces.size(); ++i, ++index) {
      if (index == surfaces.size()) index = 0;
      helix.limit_to_crossing(surfaces[index], arc);
    }
    const Mask has_crossing = mask && arc < max_arc;
    assign_where(mask && !has_crossing, pack.momentum, Pack(0));
    if (!math::any(has_crossing)) return mask;
    arc = math::select(has_crossing, arc, Pack(0));
    const HelixPack end = helix.propagate(arc);
    assign_where(has_crossing, pack.position.x, end.position.x);
    assign_where(has_crossing, pack.position.y, end.position.y);
    assign_where(has_crossing, pack.position.z, end.position.z);
    assign_where(has_crossing, pack.direction.x, end.cos_phi * helix.sin_theta);
    assign_where(has_crossing, pack.direction.y, end.sin_phi * helix.sin_theta);
    assign_where(has_crossing, pack.remaining_angle,
                 pack.remaining_angle - math::abs(helix.curvature) * arc);
    return mask;
  }

  [[gnu::noinline]] void integrate_lanes(std::size_t i, const Mask& mask) {
    for (std::size_t lane = 0; lane < std::min(lanes, count_ - i * lanes); ++lane) {
      if (mask[lane]) integrate_to_surface(model_, chunk_.particles[batch_[i * lanes + lane]]);
    }
    load_pack(i);
  }

  /// Returns the first surface from `first` onwards that each particle is on, or no_surface.
  [[nodiscard]] Pack find_reached_surface(const ParticlePack& pack, std::size_t first) const {
    using tracks::surface_tolerance;
    const Pack radius = math::sqrt(math::square(pack.position.x) + math::square(pack.position.y));
    Pack result = no_surface;
    for (std::size_t index = model_.surfaces.size(); index-- > first;) {
      const PassiveSurface& surface = model_.surfaces[index];
      const Mask is_near = math::abs((surface.is_disc ? pack.position.z : radius) -
                                     surface.position) <= surface_tolerance;
      if (!math::any(is_near)) continue;
      tracks::LevelSet<Pack> level = surface.evaluate(make_state(pack));
      const Pack path = -level.value / dot(level.by_position, pack.direction);
      const Pack& coordinate = surface.is_disc ? radius : pack.position.z;
      assign_where(is_near && path >= -0.1 * surface_tolerance && path <= surface_tolerance &&
                       coordinate >= surface.lower && coordinate <= surface.upper,
                   result, Pack(static_cast<double>(index)));
    }
    return result;
  }

  static tracks::FreeState<Pack> make_state(const ParticlePack& pack) {
    return {pack.position, pack.direction, Pack(0)};
  }

  const TrackerModel& model_;
  std::uint64_t seed_;
  const ParticleChunk& chunk_;
  /// The particles that are on no surface, followed by those on each surface.
  std::vector<std::vector<std::uint32_t>> queues_;
  std::uint64_t used_word_counts_[max_particle_chunk_size];  ///< of each particle's random stream

  // The batch: the particles of one queue, padded to whole FloatPacks.
  static_assert(FloatPack::size() == 2 * lanes);
  std::size_t count_ = 0, padded_count_ = 0, pack_count_ = 0;
  bool has_odd_word_index_ = false;  ///< false only if all of word_indices_ are even
  std::uint64_t streams_[max_particle_chunk_size], word_indices_[max_particle_chunk_size];
  std::uint32_t batch_[max_particle_chunk_size];
  ParticlePack packs_[max_particle_chunk_size / lanes];
};

}  // namespace

template <InstructionSet>
void transport_particles(const TrackerModel& model, std::uint64_t seed,
                         const ParticleChunk& chunk) {
  ChunkTransport(model, seed, chunk).run();
}

template void transport_particles<simd::instruction_set>(const TrackerModel&, std::uint64_t,
                                                         const ParticleChunk&);

}  // namespace femtobarn::sim
