#pragma once

#include <algorithm>
#include <list>
#include <memory>
#include <mutex>

#include "core/fork_safe_mutex.hpp"

namespace femtobarn {

/// A thread-safe cache of a few immutable values, which evicts the least recently used one.
template <class Value>
class LruCache {
 public:
  explicit LruCache(std::size_t capacity) : capacity_(capacity) {}

  /// Returns the value for which `is_match(value)` holds, or null.
  template <class Predicate>
  std::shared_ptr<const Value> find_value(const Predicate& is_match) {
    const std::scoped_lock lock(mutex_);
    const auto match =
        std::ranges::find_if(values_, [&](const auto& value) { return is_match(*value); });
    if (match == values_.end()) return nullptr;
    values_.splice(values_.begin(), values_, match);
    return values_.front();
  }

  void insert_value(std::shared_ptr<const Value> value) {
    const std::scoped_lock lock(mutex_);
    values_.push_front(std::move(value));
    if (values_.size() > capacity_) values_.pop_back();
  }

 private:
  std::size_t capacity_;
  ForkSafeMutex mutex_{[this] { reconstruct_object(values_); }};
  std::list<std::shared_ptr<const Value>> values_;  // the most recently used is first
};

}  // namespace femtobarn
