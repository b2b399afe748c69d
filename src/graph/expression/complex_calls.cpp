// Operators and functions by name, for arguments that may be complex.

#include <algorithm>
#include <array>

#include "core/error_message.hpp"
#include "femtobarn/graph/complex.hpp"
#include "graph/expression/function_table.hpp"

namespace femtobarn::graph {
namespace {

using ComplexArguments = std::span<const ComplexExpr>;

struct ComplexFunction {
  std::string_view name;
  std::size_t arity;
  AnyExpr (*build)(ComplexArguments z);
  bool has_real_form = true;            ///< Whether call() serves real arguments.
  std::size_t real_argument_count = 0;  ///< The number of leading arguments that must be real.
};

#define FEMTOBARN_COMPLEX(expression) [](ComplexArguments z) -> AnyExpr { return expression; }

constexpr auto complex_functions = std::to_array<ComplexFunction>({
    {"-", 1, FEMTOBARN_COMPLEX(-z[0])},
    {"+", 2, FEMTOBARN_COMPLEX(z[0] + z[1])},
    {"-", 2, FEMTOBARN_COMPLEX(z[0] - z[1])},
    {"*", 2, FEMTOBARN_COMPLEX(z[0] * z[1])},
    {"/", 2, FEMTOBARN_COMPLEX(z[0] / z[1])},
    {"pow", 2, FEMTOBARN_COMPLEX(pow(z[0], z[1]))},
    {"abs", 1, FEMTOBARN_COMPLEX(abs(z[0]))},
    {"sqrt", 1, FEMTOBARN_COMPLEX(sqrt(z[0]))},
    {"exp", 1, FEMTOBARN_COMPLEX(exp(z[0]))},
    {"log", 1, FEMTOBARN_COMPLEX(log(z[0]))},
    {"sin", 1, FEMTOBARN_COMPLEX(sin(z[0]))},
    {"cos", 1, FEMTOBARN_COMPLEX(cos(z[0]))},
    {"tan", 1, FEMTOBARN_COMPLEX(tan(z[0]))},
    {"atan", 1, FEMTOBARN_COMPLEX(atan(z[0]))},
    {"sinh", 1, FEMTOBARN_COMPLEX(sinh(z[0]))},
    {"cosh", 1, FEMTOBARN_COMPLEX(cosh(z[0]))},
    {"tanh", 1, FEMTOBARN_COMPLEX(tanh(z[0]))},
    {"where", 3, FEMTOBARN_COMPLEX(where(z[0].real(), z[1], z[2])), true, 1},
    {"real", 1, FEMTOBARN_COMPLEX(z[0].real()), false},
    {"imag", 1, FEMTOBARN_COMPLEX(z[0].imag()), false},
    {"arg", 1, FEMTOBARN_COMPLEX(arg(z[0])), false},
    {"norm", 1, FEMTOBARN_COMPLEX(norm(z[0])), false},
    {"conj", 1, FEMTOBARN_COMPLEX(conj(z[0])), false},
    {"complex", 2, FEMTOBARN_COMPLEX(ComplexExpr(z[0].real(), z[1].real())), false, 2},
    {"polar", 2, FEMTOBARN_COMPLEX(polar(z[0].real(), z[1].real())), false, 2},
});

#undef FEMTOBARN_COMPLEX

}  // namespace

AnyExpr call_any(std::string_view function, const std::vector<AnyExpr>& arguments) {
  std::vector<Expr> real_arguments;  // those before the first complex one
  real_arguments.reserve(arguments.size());
  for (const AnyExpr& argument : arguments) {
    if (!std::holds_alternative<Expr>(argument)) break;
    real_arguments.push_back(std::get<Expr>(argument));
  }
  const bool is_real = real_arguments.size() == arguments.size();
  const std::string name = get_canonical_function_name(function);
  const auto* const entry = std::ranges::find_if(complex_functions, [&](const auto& candidate) {
    return candidate.name == name && (candidate.arity == arguments.size() || name != "-");
  });
  const bool is_found = entry != complex_functions.end();
  if (is_real && (!is_found || entry->has_real_form)) return call(function, real_arguments);
  if (is_found) check_argument_count(function, entry->arity, arguments.size());
  if (!is_found || real_arguments.size() < entry->real_argument_count) {
    throw_error("argument ", real_arguments.size() + 1, " of '", function,
                "' is complex, but must be real; take its real, imag, abs or arg");
  }
  std::vector<ComplexExpr> complex_arguments(arguments.size());
  std::ranges::transform(arguments, complex_arguments.begin(), to_complex);
  return entry->build(complex_arguments);
}

}  // namespace femtobarn::graph
