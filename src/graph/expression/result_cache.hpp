#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

#include "core/fork_safe_mutex.hpp"
#include "femtobarn/core/array.hpp"

namespace femtobarn::graph {

/// Arrays that have been computed from one immutable table of rows. Thread-safe.
class ResultCache {
 public:
  using Result = std::shared_ptr<const Array<double>>;

  struct Key {
    std::vector<std::uint64_t> words;
    /// The objects whose addresses are among `words`. An entry expires with any of them.
    std::vector<std::weak_ptr<const void>> objects{};
  };

  enum class Retention : std::uint8_t {
    while_used,  ///< the result is freed when no caller holds it
    recent,      ///< the most recently used results are kept
  };

  /// Returns the result stored under `key`, or else stores and returns that of `compute`, which
  /// must not use this cache.
  Result get_or_compute(Key key, Retention retention,
                        const std::function<Array<double>()>& compute);

 private:
  struct Entry {
    Key key;
    std::weak_ptr<const Array<double>> result;
    Result owner;
  };

  ForkSafeMutex mutex_{[this] { reconstruct_object(entries_); }};
  std::vector<Entry> entries_;  // the most recently used is last
};

}  // namespace femtobarn::graph
