// Enumeration of the opposite-charge pairs of each event.

#include <algorithm>
#include <span>
#include <vector>

#include "core/loops.hpp"
#include "core/radix_sort.hpp"
#include "femtobarn/tracks/derived.hpp"
#include "tracks/model/validation.hpp"

namespace femtobarn::tracks {
namespace {

/// The negative tracks of a batch, sorted by event.
class NegativeTrackIndex {
 public:
  NegativeTrackIndex(const std::vector<std::int8_t>& charges,
                     const std::vector<std::int64_t>& events) {
    std::vector<std::int64_t> order(events.size());
    sort_indices_by_key(events, order);
    serial_loop(order.size(), [&](std::size_t i) {
      if (charges[order[i]] >= 0) return;
      tracks_.push_back(order[i]);
      events_.push_back(events[order[i]]);
    });
  }

  /// Returns the indices of the negative tracks of `event`, in ascending order.
  [[nodiscard]] std::span<const std::int64_t> find_tracks(std::int64_t event) const {
    const auto range = std::ranges::equal_range(events_, event);
    return std::span(tracks_).subspan(range.begin() - events_.begin(), range.size());
  }

 private:
  std::vector<std::int64_t> tracks_, events_;
};

TrackPairs enumerate_pairs(const std::vector<std::int8_t>& charges,
                           const std::vector<std::int64_t>& events, std::int64_t max_pairs) {
  const NegativeTrackIndex negative_tracks(charges, events);
  std::vector<std::span<const std::int64_t>> partners(charges.size());
  std::int64_t pair_count = 0;
  serial_loop(charges.size(), [&](std::size_t track) {
    if (charges[track] > 0) partners[track] = negative_tracks.find_tracks(events[track]);
    pair_count += std::ssize(partners[track]);
  });
  if (pair_count > max_pairs) {
    throw_error("the tracks make ", pair_count, " pairs, and the limit is ", max_pairs,
                "; identify each track's event with `event=`, or select fewer tracks");
  }
  TrackPairs pairs{Array<std::int64_t>(pair_count), Array<std::int64_t>(pair_count)};
  std::size_t offset = 0;
  serial_loop(charges.size(), [&](std::size_t track) {
    std::fill_n(pairs.positive.data() + offset, partners[track].size(), track);
    std::ranges::copy(partners[track], pairs.negative.data() + offset);
    offset += partners[track].size();
  });
  return pairs;
}

}  // namespace

template <class Real>
TrackPairs find_opposite_charge_pairs(const Tracks<Real>& tracks, View<const std::int64_t> event,
                                      std::int64_t max_pairs) {
  if (max_pairs < 0) throw_error("max_pairs is ", max_pairs, "; give 0 or more");
  if (!event.empty()) {
    ArrayValidator{tracks.size(), "tracks", event.gpu()}.require_array(event, "event", 1);
  }
  TrackPairs pairs = enumerate_pairs(
      to_vector(tracks.charge),  // 0 for a failed track
      event.empty() ? std::vector<std::int64_t>(tracks.size()) : to_vector(event), max_pairs);
  const int gpu = tracks.status.gpu();
  if (gpu == host) return pairs;
  return {Array<std::int64_t>(pairs.positive, gpu), Array<std::int64_t>(pairs.negative, gpu)};
}

template TrackPairs find_opposite_charge_pairs(const Tracks<float>&, View<const std::int64_t>,
                                               std::int64_t);
template TrackPairs find_opposite_charge_pairs(const Tracks<double>&, View<const std::int64_t>,
                                               std::int64_t);

}  // namespace femtobarn::tracks
