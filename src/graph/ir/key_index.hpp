#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "core/hash.hpp"
#include "graph/ir/stable_vector.hpp"

namespace femtobarn::graph {

/// Numbers distinct keys in the order of their insertion. It is a hash table with linear probing,
/// because the cache misses of std::unordered_map dominate the compilation of a large model.
class KeyIndex {
 public:
  using Key = std::array<std::uint64_t, 3>;

  /// Returns the number of `key`, if it has been appended.
  [[nodiscard]] std::optional<int> find_key(const Key& key) const {
    const std::uint32_t hash = compute_hash(key);
    for (std::size_t k = hash;; ++k) {
      const Bucket& bucket = buckets_[k & (buckets_.size() - 1)];
      if (bucket.number < 0) return std::nullopt;
      if (bucket.hash == hash && keys_[bucket.number] == key) return bucket.number;
    }
  }

  /// Gives the new `key` the next number.
  void append_key(const Key& key) {
    if (2 * keys_.size() >= buckets_.size()) {
      for (const Bucket& bucket :
           std::exchange(buckets_, std::vector<Bucket>(2 * buckets_.size()))) {
        if (bucket.number >= 0) insert_bucket(bucket);
      }
    }
    keys_.push_back(key);
    insert_bucket({compute_hash(key), static_cast<int>(keys_.size()) - 1});
  }

 private:
  struct Bucket {
    std::uint32_t hash = 0;
    int number = -1;  // negative if the bucket is empty
  };

  static std::uint32_t compute_hash(const Key& key) {
    return static_cast<std::uint32_t>(
        mix_bits(key[0] + 0x9e3779b97f4a7c15 * (key[1] + 0xc2b2ae3d27d4eb4f * key[2])));
  }

  void insert_bucket(const Bucket& bucket) {
    const std::size_t mask = buckets_.size() - 1;
    std::size_t k = bucket.hash & mask;
    while (buckets_[k].number >= 0) k = (k + 1) & mask;
    buckets_[k] = bucket;
  }

  std::vector<Bucket> buckets_ = std::vector<Bucket>(1024);  // the size is a power of 2
  StableVector<Key> keys_;
};

}  // namespace femtobarn::graph
