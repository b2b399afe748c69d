// The following of a chunk of candidates, layer by layer. After each layer the survivors are
// packed, so that all lanes stay busy.

#include <cstring>

#include "tracks/finding/cpu/kernels.hpp"
#include "tracks/finding/cpu/pack_lanes.hpp"
#include "tracks/finding/following.hpp"

namespace femtobarn::tracks::finding {
namespace {

using PackFollower = Follower<PackLanes>;

/// The candidates that are being followed, with a column for each member of Follower.
class FollowerColumns {
 public:
  [[nodiscard]] int size() const { return size_; }

  /// Starts to overwrite the candidates, which can still be loaded in their order.
  void restart() { size_ = 0; }

  void load(int index, PackFollower& follower) const {
    for (std::size_t i = 0; i < column_count; ++i)
      std::memcpy(reinterpret_cast<char*>(&follower) + i * sizeof(FloatPack), columns_[i] + index,
                  sizeof(FloatPack));
  }

  void append(const PackFollower& follower, const Mask<FloatPack>& mask) {
    const PackLanes::Selection selection(mask);
    if (selection.count == 0) return;
    const int size = size_;
    for (std::size_t i = 0; i < column_count; ++i)
      selection.store(columns_[i] + size, reinterpret_cast<const FloatPack*>(&follower)[i]);
    size_ += selection.count;
  }

  /// Fills the last pack with copies of its first lane, so that idle lanes hold valid indices.
  void pad() {
    if (size_ % pack_width == 0) return;
    for (auto& column : columns_)
      PackLanes::store(column + size_, FloatPack(column[size_ - size_ % pack_width]));
  }

 private:
  static constexpr std::size_t column_count = sizeof(PackFollower) / sizeof(FloatPack);

  alignas(64) float columns_[column_count][candidate_chunk_size + 2 * pack_width];
  int size_ = 0;
};

/// Follows those of the candidates [begin, end) that are in `state`. Returns whether there were
/// any.
[[gnu::noinline]] bool follow_direction(const Job& job, int begin, int end, CandidateState state,
                                        float direction) {
  float indices[candidate_chunk_size + pack_width];
  int count = 0;
  for (int i = begin; i < end; ++i) {
    indices[count] = static_cast<float>(i);
    count += job.candidates[i].state == state ? 1 : 0;
  }
  if (count == 0) return false;
  PackLanes::store(indices + count, FloatPack(indices[0]));

  const FloatPack lanes = PackLanes::get_indices();
  FollowerColumns columns;
  PackFollower follower;
  for (int i = 0; i < count; i += pack_width) {
    const Mask<FloatPack> is_active = lanes < static_cast<float>(count - i);
    follower.start(job, PackLanes::load(indices + i), direction, is_active);
    columns.append(follower, is_active);
  }
  for (count = columns.size(); count != 0; count = columns.size()) {
    columns.pad();
    columns.restart();
    for (int i = 0; i < count; i += pack_width) {
      columns.load(i, follower);
      columns.append(follower,
                     follower.follow_step(job, direction, lanes < static_cast<float>(count - i)));
    }
  }
  return true;
}

}  // namespace

template <InstructionSet>
void follow_candidate_chunk(const Job& job, int begin, int end) {
  while (follow_direction(job, begin, end, CandidateState::pending, 1)) {
  }
  follow_direction(job, begin, end, CandidateState::competing, -1);
}

template void follow_candidate_chunk<simd::instruction_set>(const Job&, int, int);

}  // namespace femtobarn::tracks::finding
