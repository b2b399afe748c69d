#include "graph/backend/cuda/rules_source.hpp"

#include <bit>
#include <sstream>

#include "core/error_message.hpp"
#include "graph/quadrature/rules.hpp"

namespace femtobarn::graph::cuda {
namespace {

/// Returns the elements of an initialiser list for `rule`, which consists of doubles.
template <class Rule>
std::string format_rule(const Rule& rule) {
  std::string code;
  for (const double value : std::bit_cast<std::array<double, sizeof(Rule) / sizeof(double)>>(rule))
    code += format_exact(value) + ',';
  return code;
}

}  // namespace

const std::string& get_rules_source() {
  static const std::string source = format_message(
      "#ifndef FEMTOBARN_RULES\n#define FEMTOBARN_RULES\n"
      "using namespace femtobarn::graph;\nusing namespace femtobarn::graph::cuda;\n"
      "__device__ const GaussRule gauss_rules[] = {",
      format_rule(get_gauss_rule(SingularEnd::none)),
      format_rule(get_gauss_rule(SingularEnd::lower)),
      format_rule(get_gauss_rule(SingularEnd::upper)),
      "};\n__device__ const ChebyshevRule chebyshev_rule = {", format_rule(get_chebyshev_rule()),
      "};\nstruct Rules {\n"
      "  static const GaussRule& get_gauss_rule(SingularEnd end) { return gauss_rules[int(end)]; "
      "}\n"
      "  static const ChebyshevRule& get_chebyshev_rule() { return chebyshev_rule; }\n"
      "};\n#endif\n");
  return source;
}

std::string format_exact(double value) {
  std::ostringstream stream;
  stream.imbue(std::locale::classic());
  stream << std::hexfloat << value;
  return std::move(stream).str();
}

}  // namespace femtobarn::graph::cuda
