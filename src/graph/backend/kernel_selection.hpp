#pragma once

// The choice between the ways in which a GPU runs a program. It depends only on the program, so
// results do not depend on what has been compiled before.

#include <cstdint>

#include "graph/ir/plan.hpp"

namespace femtobarn::graph {

enum class KernelKind : std::uint8_t {
  rows,         ///< rows.cuh or pairs.cuh, for programs with few columns and no array reductions
  fused,        ///< fused.cuh, for matrix products, many columns or many instructions
  interpreter,  ///< interpreter.cu, for scatters and for programs that would compile too slowly
};

KernelKind select_kernel_kind(const Program& program, const ArrayReductions& reductions);

/// Whether `instruction` calls a function of dozens of machine instructions, such as exp.
bool is_long_function(const Instruction& instruction);

/// Whether a fused kernel calls the long functions of `program` instead of inlining them, which
/// would take several times as long to compile.
bool has_outlined_functions(const Program& program);

/// Returns the time that NVRTC takes for `program` as a kernel of that `kind`.
double estimate_compile_seconds(KernelKind kind, const Program& program);

}  // namespace femtobarn::graph
