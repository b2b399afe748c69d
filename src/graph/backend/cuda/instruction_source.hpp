#pragma once

// The CUDA source code of single instructions, which all kinds of generated kernel share. Register
// k is named rk, the scalars are the array `s`, and the tables are the array `table`.

#include <string>

#include "graph/ir/plan.hpp"

namespace femtobarn::graph::cuda {

/// Returns the name of the unary function `op` in the namespace fn.
const char* get_function_name(Op op);

std::string format_indexed(const char* prefix, std::size_t index, const char* suffix = "");

/// `encoded` is a register, or ~k for the scalar k.
std::string format_operand(int encoded);

/// Returns the code of the scalar `factor` times a register.
std::string format_scaled(int factor, int register_index);

/// Returns the code of scalars[0] + the sum of scalars[k + 1] * inputs[k].
std::string format_linear(const Instruction& instruction);

/// Returns the number of terms of each polynomial of the plan's table `index`.
int get_table_term_count(const Plan& plan, int index);

/// Returns the statement of an `instruction` of `program` that neither sums nor stores.
std::string format_computation(const Plan& plan, const Program& program,
                               const Instruction& instruction);

/// Returns the declaration of an integer constant as a static member.
std::string format_constant(const char* name, std::size_t value);

/// Returns the members of `struct Program` that give the array sizes of RowsArguments.
std::string format_argument_counts(const Program& program, std::size_t output_count);

}  // namespace femtobarn::graph::cuda
