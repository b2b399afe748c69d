#pragma once

#include <set>
#include <span>

#include "femtobarn/stats/impacts.hpp"

namespace femtobarn::stats {

/// The members of `names` that match one of `patterns`; see NamePatterns. Throws ArgumentError,
/// which names `argument`, if a pattern matches none.
std::set<std::string> match_names(std::span<const std::string> names, const NamePatterns& patterns,
                                  const std::string& argument);

}  // namespace femtobarn::stats
