// Any input either raises an ArgumentError, or loads as a result that can be printed and saved
// again.

#include <cstdint>
#include <cstdlib>
#include <sstream>

#include "femtobarn/core/error.hpp"
#include "femtobarn/stats.hpp"

namespace {

std::string load_and_save(const std::string& stored) {
  std::istringstream in(stored);
  const auto result = femtobarn::stats::Result::load(in);
  std::ostringstream() << result;
  std::ostringstream out;
  result.save(out);
  return out.str();
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* bytes, std::size_t size) {  // NOLINT
  std::string normalised;
  try {
    normalised = load_and_save({reinterpret_cast<const char*>(bytes), size});
  } catch (const femtobarn::ArgumentError&) {
    return 0;
  }
  if (load_and_save(normalised) != normalised) std::abort();
  return 0;
}
