#include "stats/inference/hypothesis_tests/name_patterns.hpp"

#include <fnmatch.h>

#include <algorithm>

#include "core/error_message.hpp"

namespace femtobarn::stats {
namespace {

std::string escape_brackets(const std::string& pattern) {
  std::string escaped;
  for (const char character : pattern) {
    if (character == '[' || character == '\\') escaped += '\\';
    escaped += character;
  }
  return escaped;
}

}  // namespace

std::set<std::string> match_names(std::span<const std::string> names, const NamePatterns& patterns,
                                  const std::string& argument) {
  std::set<std::string> matches;
  const auto add_matches = [&](const std::string& pattern) {
    bool has_match = false;
    for (const std::string& name : names) {
      if (fnmatch(pattern.c_str(), name.c_str(), 0) != 0) continue;
      matches.insert(name);
      has_match = true;
    }
    return has_match;
  };
  for (const std::string& pattern : patterns) {
    if (!add_matches(escape_brackets(pattern)) && !add_matches(pattern)) {
      throw_error("the pattern '", pattern, "' of ", argument,
                  " matches no parameter; use * for any text and ? for one character");
    }
  }
  return matches;
}

}  // namespace femtobarn::stats
