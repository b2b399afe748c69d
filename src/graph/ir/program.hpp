#pragma once

// The part of a graph that varies by row, as straight-line code. The CPU interprets a program on
// blocks of rows; the GPU compiles it as the body of a kernel.

#include <span>
#include <vector>

#include "graph/ir/graph.hpp"

namespace femtobarn::graph {

enum class OpCode : std::uint8_t {
  linear,       ///< scalars[0] + the sum of scalars[k + 1] * inputs[k]
  multiply,     ///< inputs[0] * inputs[1]
  bilinear,     ///< scalars[0] + the sum of scalars[k + 1] * inputs[2k] * inputs[2k + 1]
  unary,        ///< op(scalars[0] + scalars[1] * inputs[0])
  if_less,      ///< inputs[0] < inputs[1] ? inputs[2] : inputs[3]
  if_equal,     ///< inputs[0] == inputs[1] ? inputs[2] : inputs[3]
  faddeeva,     ///< w, w' and w'' at inputs[0] + i inputs[1], as six real outputs
  scaled_erfc,  ///< erfc(inputs[0]) exp(inputs[1])
  lookup,       ///< every channel of Program::tables[index] at inputs[0]
  integral,     ///< every monomial of the integral `index`; `inputs` are its outer columns
  dot,          ///< adds inputs[0] * inputs[k + 1] to the accumulator sums[k]
  sum_log,      ///< adds log(scalars[0] * inputs[0]) to the accumulator sums[0]
  store,        ///< writes inputs[0] to the output column `index`
};

/// The maximum number of terms of `linear` and `bilinear`, and of sums of `dot`.
inline constexpr int max_fused_terms = 4;

/// A group of consecutive instructions that a back end may execute as one, because no other
/// instruction reads their intermediate values.
enum class Fusion : std::uint8_t {
  none,
  /// x = linear(r), d = bilinear(x, x, y, y), e = reciprocal(d), k = multiply(e, n),
  /// bilinear(x, k) and bilinear(y, k), of which the last two are the results.
  propagator,
  complex_product,  ///< the two bilinear instructions a c - b d and a d + b c
};

struct Instruction {
  OpCode opcode;
  Op op = Op::constant;          ///< the function of `unary`
  Fusion fusion = Fusion::none;  ///< the group that starts here
  int index = 0;
  /// Registers. The opcodes from `if_less` to `scaled_erfc` also accept ~k for the scalar k.
  std::vector<int> inputs{};
  std::vector<int> outputs{};  ///< registers
  std::vector<int> scalars{};  ///< indices into Program::scalars
  std::vector<int> sums{};     ///< indices of accumulators
};

struct Program {
  static constexpr int zero = 0;  ///< the index of the scalar that is always 0
  static constexpr int one = 1;   ///< the index of the scalar that is always 1

  std::vector<Instruction> instructions;
  std::vector<int> columns;  ///< register k holds the column columns[k], and is read-only
  std::vector<int> scalars;  ///< the plan's slot of each scalar
  std::vector<int> tables;   ///< the plan's index of each table
  int register_count = 0;
  int sum_count = 0;
  bool has_quadrature = false;  ///< whether the program runs a quadrature for each row
};

/// Resolves a program's references to the plan that contains it.
class Linker {
 public:
  virtual ~Linker() = default;

  /// Schedules `scalar` before the program, and returns its slot.
  virtual int get_slot(NodeId scalar) = 0;

  /// One of the `count` outputs of a table or an integral.
  struct Output {
    int position;
    int count;
  };
  /// Schedules the table or integral that a node reads, and returns which output the node is.
  virtual Output get_output(NodeId lookup_or_integral) = 0;
};

/// Returns a program that accumulates each of `sums` over the rows, and writes each of `stores` for
/// each row.
Program compile_program(Graph& graph, Linker& linker, std::span<const NodeId> sums,
                        std::span<const NodeId> stores);

}  // namespace femtobarn::graph
