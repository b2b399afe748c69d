#pragma once

#include <sstream>
#include <string>

#include "femtobarn/core/error.hpp"

namespace femtobarn {

/// Returns the concatenation of `parts`, each formatted by operator<<.
template <class... Parts>
std::string format_message(const Parts&... parts) {
  std::ostringstream out;
  out.precision(10);
  (out << ... << parts);
  return out.str();
}

/// Throws an error of type E whose message is the concatenation of `parts`.
template <class E = ArgumentError, class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void throw_error(const Parts&... parts) {
  throw E(format_message(parts...));
}

}  // namespace femtobarn
