#include "femtobarn/tracks/scoring.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "core/error_message.hpp"
#include "core/radix_sort.hpp"
#include "femtobarn/core/interrupt.hpp"

namespace femtobarn::tracks {
namespace {

struct ScoredHit {
  std::uint64_t key;       ///< the particle and later the label, plus 1; 0 if that is negative
  std::uint32_t row;       ///< within the event
  std::uint32_t particle;  ///< the index among the event's particles, plus 1; 0 for noise
};

std::uint64_t make_score_key(std::int64_t id) {
  return id < 0 ? 0 : static_cast<std::uint64_t>(id) + 1;
}

/// Calls `function` with each run of `hits` that has one key.
template <class Function>
void for_each_hit_run(std::span<ScoredHit> hits, const Function& function) {
  for (auto first = hits.begin(); first != hits.end();) {
    const auto end = std::find_if(
        first, hits.end(), [key = first->key](const ScoredHit& hit) { return hit.key != key; });
    function(std::span(first, end));
    first = end;
  }
}

class Scorer {
 public:
  Scorer(const LabelledHits& hits, int min_hits, double max_weight)
      : hits_(hits), min_hits_(min_hits) {
    std::frexp(max_weight, &weight_exponent_);
  }

  void add_event(std::int64_t event, std::size_t first_row, std::size_t hit_count) {
    if (hit_count > buffers_[0].size()) {
      for (Array<ScoredHit>& buffer : buffers_) buffer.reset(hit_count);
    }
    first_row_ = first_row;
    std::span hits(buffers_[0].data(), hit_count);
    for (std::uint32_t row = 0; row < hit_count; ++row) {
      hits[row] = {make_score_key(hits_.particle[first_row + row]), row, 0};
    }
    total_weight_ += sum_weights(hits, &ScoredHit::key);
    hits = sort_by_key(hits);
    const std::size_t first_particle = score_.particles.size();
    for_each_hit_run(hits, [&](std::span<ScoredHit> run) {
      if (run[0].key == 0) return;
      score_.particles.push_back(
          {event, static_cast<std::int64_t>(run[0].key - 1), std::ssize(run)});
      for (ScoredHit& hit : run)
        hit.particle = static_cast<std::uint32_t>(score_.particles.size() - first_particle);
    });
    for (ScoredHit& hit : hits) hit.key = make_score_key(hits_.label[first_row + hit.row]);
    for_each_hit_run(sort_by_key(hits), [&](std::span<const ScoredHit> track) {
      if (track[0].key != 0) add_track(track, std::span(score_.particles).subspan(first_particle));
    });
  }

  TrackScore finish() && {
    const auto divide = [](auto part, auto whole) {
      return whole > 0 ? static_cast<double>(part) / static_cast<double>(whole) : std::nan("");
    };
    score_.fake_rate = divide(score_.track_count - owned_count_, score_.track_count);
    score_.duplicate_rate = divide(duplicate_count_, owned_count_);
    score_.score = divide(matched_weight_, total_weight_);
    return std::move(score_);
  }

 private:
  /// A sum of weights in fixed point, which does not depend on the order of the hits.
  using WeightSum = __uint128_t;

  /// A stable sort of one of the buffers, whose result may be in the other.
  std::span<ScoredHit> sort_by_key(std::span<ScoredHit> hits) {
    std::uint64_t varying_bits = 0;
    for (const ScoredHit& hit : hits) varying_bits |= hit.key ^ hits[0].key;
    ScoredHit* const other = buffers_[hits.data() == buffers_[0].data() ? 1 : 0].data();
    return {radix_sort(hits.data(), other, static_cast<std::uint32_t>(hits.size()), varying_bits,
                       [](const ScoredHit& hit) { return hit.key; }),
            hits.size()};
  }

  /// Without weights, this counts the hits whose member `particle` is not 0.
  WeightSum sum_weights(std::span<const ScoredHit> hits, auto ScoredHit::* particle) const {
    if (hits_.weight.empty()) return hits.size() - std::ranges::count(hits, 0U, particle);
    WeightSum sum = 0;
    for (const ScoredHit& hit : hits) {
      sum += static_cast<std::uint64_t>(
          std::ldexp(hits_.weight[first_row_ + hit.row], 63 - weight_exponent_));
    }
    return sum;
  }

  /// `track` is sorted by particle, so a particle that has the majority has the middle hit.
  void add_track(std::span<const ScoredHit> track, std::span<ParticleMatch> particles) {
    const bool is_counted = std::ssize(track) >= min_hits_;
    score_.track_count += is_counted ? 1 : 0;
    const std::uint32_t owner = track[track.size() / 2].particle;
    const std::span<const ScoredHit> shared =
        std::ranges::equal_range(track, owner, {}, &ScoredHit::particle);
    if (owner == 0 || 2 * shared.size() <= track.size()) return;
    ParticleMatch& match = particles[owner - 1];
    const bool is_double_majority = 2 * std::ssize(shared) > match.hit_count;
    if (is_double_majority) matched_weight_ += sum_weights(shared, &ScoredHit::particle);
    if (!is_counted) return;
    ++owned_count_;
    if (++match.track_count > 1) ++duplicate_count_;
    if (!is_double_majority) return;
    match.label = static_cast<std::int64_t>(track[0].key - 1);
    match.is_tight = 4 * shared.size() >= 3 * track.size();
  }

  const LabelledHits& hits_;
  int min_hits_;
  int weight_exponent_ = 0;  ///< all weights are below 2 to this power
  Array<ScoredHit> buffers_[2];
  std::size_t first_row_ = 0;  ///< of the current event
  TrackScore score_;
  std::int64_t owned_count_ = 0;
  std::int64_t duplicate_count_ = 0;
  WeightSum matched_weight_ = 0;
  WeightSum total_weight_ = 0;
};

}  // namespace

TrackScore score_tracks(const LabelledHits& hits, int min_hits) {
  const std::int64_t hit_count = std::ssize(hits.label);
  if (std::ssize(hits.particle) != hit_count)
    throw_error("particle has ", hits.particle.size(), " entries, but label has ", hit_count);
  if (!hits.weight.empty() && std::ssize(hits.weight) != hit_count)
    throw_error("weight has ", hits.weight.size(), " entries, but label has ", hit_count);
  if (min_hits < 1) throw_error("min_hits is ", min_hits, "; it must be positive");
  const std::array<std::int64_t, 2> single_event{0, hit_count};
  const std::span<const std::int64_t> offsets =
      hits.event_offsets.empty() ? single_event : hits.event_offsets;
  if (offsets.front() != 0 || offsets.back() != hit_count || !std::ranges::is_sorted(offsets))
    throw_error("event_offsets must ascend from 0 to the number of hits, ", hit_count);
  double max_weight = 0;
  for (std::size_t row = 0; row < hits.weight.size(); ++row) {
    const double weight = hits.weight[row];
    if (!(weight >= 0) || std::isinf(weight))
      throw_error("weight is ", weight, " for hit ", row, "; it must be finite and not negative");
    max_weight = std::max(max_weight, weight);
  }
  Scorer scorer(hits, min_hits, max_weight);
  for (std::int64_t event = 0; event + 1 < std::ssize(offsets); ++event) {
    InterruptScope::poll();
    const std::int64_t count = offsets[event + 1] - offsets[event];
    if (constexpr auto max_count = std::numeric_limits<std::int32_t>::max(); count > max_count) {
      throw_error("event ", event, " has ", count, " hits; the maximum is ", max_count,
                  ". If the hits come from several events, give event_offsets");
    }
    scorer.add_event(event, offsets[event], count);
  }
  return std::move(scorer).finish();
}

}  // namespace femtobarn::tracks
