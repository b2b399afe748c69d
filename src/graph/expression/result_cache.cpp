#include "graph/expression/result_cache.hpp"

#include <algorithm>
#include <mutex>

namespace femtobarn::graph {

ResultCache::Result ResultCache::get_or_compute(Key key, Retention retention,
                                                const std::function<Array<double>()>& compute) {
  constexpr std::ptrdiff_t max_retained_count = 16;
  const std::scoped_lock lock(mutex_);
  std::erase_if(entries_, [](const Entry& entry) {
    return entry.result.expired() ||
           std::ranges::any_of(entry.key.objects, &std::weak_ptr<const void>::expired);
  });
  Result result;
  const auto match = std::ranges::find_if(
      entries_, [&](const Entry& entry) { return entry.key.words == key.words; });
  if (match != entries_.end()) {
    result = match->result.lock();
    entries_.erase(match);
  }
  if (!result) result = std::make_shared<const Array<double>>(compute());
  entries_.push_back({std::move(key), result, retention == Retention::recent ? result : nullptr});
  if (std::ssize(entries_) > max_retained_count)
    (entries_.end() - max_retained_count - 1)->owner = {};
  return result;
}

}  // namespace femtobarn::graph
