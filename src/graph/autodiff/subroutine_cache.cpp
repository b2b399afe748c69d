#include "graph/autodiff/subroutine_cache.hpp"

#include <utility>

#include "core/lru_cache.hpp"

namespace femtobarn::graph {

Subroutine get_or_compile_subroutine(const std::vector<std::uint64_t>& structure,
                                     const std::function<Subroutine()>& compile) {
  constexpr std::size_t max_structure_words = 100'000;  // limits an entry to a few MB
  using Entry = std::pair<std::vector<std::uint64_t>, Subroutine>;
  static LruCache<Entry> cache(16);
  if (const auto match =
          cache.find_value([&](const Entry& entry) { return entry.first == structure; }))
    return match->second;
  Subroutine subroutine = compile();
  if (structure.size() <= max_structure_words)
    cache.insert_value(std::make_shared<const Entry>(structure, subroutine));
  return subroutine;
}

}  // namespace femtobarn::graph
