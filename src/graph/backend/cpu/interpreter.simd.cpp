#include <algorithm>

#include "femtobarn/core/interrupt.hpp"
#include "graph/backend/cpu/kernels.hpp"
#include "graph/expression/functions.hpp"

namespace femtobarn::graph::cpu {
namespace {

using simd::lanes;
using simd::load;
using simd::Pack;
using simd::store;

/// Blocks are padded to a multiple of this many rows, with copies of their last row.
constexpr std::size_t row_alignment = 16;

/// Returns a block size that balances the decoding of each instruction against the misses of an L1
/// cache of 32 to 48 kB. Only some of the registers are live at a time.
std::size_t get_block_size(const Program& program) {
  // Sums of waves exceed that cache at any size, and are fastest in large blocks that fit an L2
  // cache.
  if (std::ranges::find(program.instructions, OpCode::bilinear, &Instruction::opcode) !=
      program.instructions.end())
    return program.register_count <= 100 ? 256 : program.register_count <= 240 ? 128 : 64;
  return program.register_count <= 40 ? 256 : program.register_count <= 64 ? 128 : 64;
}

/// A register, or a scalar that is broadcast to all rows.
class Operand {
 public:
  Operand(int encoded, double* const* register_pointers, const double* scalars)
      : data_(encoded >= 0 ? register_pointers[encoded] : broadcast_),
        mask_(encoded >= 0 ? ~std::size_t{0} : 0) {
    if (encoded < 0) store(broadcast_, Pack(scalars[~encoded]));
  }
  Operand(const Operand&) = delete;
  Operand& operator=(const Operand&) = delete;
  ~Operand() = default;

  Pack operator[](std::size_t row) const { return load(data_ + (row & mask_)); }

 private:
  alignas(Pack) double broadcast_[lanes];
  const double* data_;
  std::size_t mask_;
};

/// Executes a program's instructions on one block of rows at a time.
class BlockInterpreter {
 public:
  BlockInterpreter(const ExecutionContext& context, const Program& program, std::size_t pitch,
                   Scratch& scratch)
      : context_(context),
        program_(program),
        end_(program.instructions.data() + program.instructions.size()),
        pitch_(pitch),
        scratch_(scratch),
        register_pointers_(scratch.register_pointers.data()),
        scalars_(scratch.scalars.data()) {}

  void run_block(std::size_t first, std::size_t count, double* const* outputs) {
    row_count_ = count;
    padded_count_ = (count + row_alignment - 1) / row_alignment * row_alignment;
    outputs_ = outputs;
    first_row_ = first;
    for (const Instruction* next = program_.instructions.data(); next != end_;) {
      if (next->fusion != Fusion::none) {
        next =
            next->fusion == Fusion::propagator ? run_propagator(next) : run_complex_product(next);
        continue;
      }
      const Instruction& instruction = *next++;
      for (const int output : instruction.outputs) bind_output(output, next);
      switch (instruction.opcode) {
        case OpCode::linear:
          dispatch_count(instruction.inputs.size(), [&]<int n>() { run_linear<n>(instruction); });
          break;
        case OpCode::multiply:
          fill_output(instruction, [a = get_input(instruction, 0), b = get_input(instruction, 1)](
                                       std::size_t i) { return load(a + i) * load(b + i); });
          break;
        case OpCode::bilinear:
          dispatch_count(instruction.inputs.size() / 2,
                         [&]<int n>() { run_bilinear<n>(instruction); });
          break;
        case OpCode::unary:
          run_unary(instruction);
          break;
        case OpCode::if_less:
          run_selection(instruction, [](Pack a, Pack b) { return a < b; });
          break;
        case OpCode::if_equal:
          run_selection(instruction, [](Pack a, Pack b) { return a == b; });
          break;
        case OpCode::faddeeva:
          run_faddeeva(instruction);
          break;
        case OpCode::scaled_erfc:
          run_scaled_erfc(instruction);
          break;
        case OpCode::lookup:
          run_lookup(instruction);
          break;
        case OpCode::integral:
          run_integral(instruction);
          break;
        case OpCode::dot:
          dispatch_count(instruction.sums.size(), [&]<int n>() { run_dot<n>(instruction); });
          break;
        case OpCode::sum_log:
          run_sum_log(instruction);
          break;
        case OpCode::store:
          std::copy_n(get_input(instruction, 0), count, outputs[instruction.index] + first);
          break;
      }
    }
  }

 private:
  /// Returns the memory of a new value of `output`. If `next` stores it and the block has no
  /// padding, that is the stored column itself, and `next` is skipped.
  double* bind_output(int output, const Instruction*& next) const {
    const bool is_stored = next != end_ && next->opcode == OpCode::store &&
                           next->inputs[0] == output && row_count_ == padded_count_;
    return register_pointers_[output] = is_stored ? outputs_[next++->index] + first_row_
                                                  : scratch_.registers.data() + output * pitch_;
  }

  /// Writes both results of `compute` to the outputs of `pair[0]` and `pair[1]`, and returns the
  /// next instruction.
  template <class Compute>
  [[gnu::always_inline]] const Instruction* fill_output_pair(const Instruction* pair,
                                                             const Compute& compute) const {
    const Instruction* next = pair + 2;
    double* const first_target = bind_output(pair[0].outputs[0], next);
    double* const second_target = bind_output(pair[1].outputs[0], next);
#pragma GCC unroll 2
    for (std::size_t i = 0, end = padded_count_; i < end; i += lanes) {
      const auto [first, second] = compute(i);
      store(first_target + i, first);
      store(second_target + i, second);
    }
    return next;
  }

  [[gnu::noinline]] const Instruction* run_propagator(const Instruction* group) const {
    const double* const source = get_input(group[0], 0);
    const double* const second_part = get_input(group[1], 2);
    const double* const numerator = get_input(group[3], 1);
    const Pack offset = get_scalar(group[0], 0);
    const Pack slope = get_scalar(group[0], 1);
    const Pack x_weight = get_scalar(group[1], 1);
    const Pack y_weight = get_scalar(group[1], 2);
    const Pack x_scale = get_scalar(group[4], 1);
    const Pack y_scale = get_scalar(group[5], 1);
    return fill_output_pair(group + 4, [=](std::size_t i) {
      const Pack x = offset + slope * load(source + i);
      const Pack y = load(second_part + i);
      const Pack quotient = load(numerator + i) / (x_weight * x * x + y_weight * y * y);
      return std::pair(x_scale * x * quotient, y_scale * y * quotient);
    });
  }

  [[gnu::noinline]] const Instruction* run_complex_product(const Instruction* group) const {
    const std::array inputs{get_input(*group, 0), get_input(*group, 1), get_input(*group, 2),
                            get_input(*group, 3)};
    return fill_output_pair(group, [=](std::size_t i) {
      const Pack a = load(inputs[0] + i);
      const Pack c = load(inputs[1] + i);
      const Pack b = load(inputs[2] + i);
      const Pack d = load(inputs[3] + i);
      return std::pair(a * c - b * d, a * d + b * c);
    });
  }

  [[nodiscard]] const double* get_input(const Instruction& instruction, int k) const {
    return register_pointers_[instruction.inputs[k]];
  }
  [[nodiscard]] double* get_output(const Instruction& instruction, std::size_t k) const {
    return register_pointers_[instruction.outputs[k]];
  }
  [[nodiscard]] Pack get_scalar(const Instruction& instruction, int k) const {
    return scalars_[instruction.scalars[k]];
  }
  [[nodiscard]] Operand get_operand(const Instruction& instruction, int k) const {
    return {instruction.inputs[k], register_pointers_, scalars_};
  }

  /// Returns which lanes of the pack at row `first` are not padding.
  [[nodiscard]] simd::Mask get_row_mask(std::size_t first) const {
    return Pack([&](auto lane) { return static_cast<double>(first + lane); }) <
           static_cast<double>(row_count_);
  }

  void add_to_sum(int sum, Pack value) const {
    double* const total = scratch_.accumulators.data() + sum * lanes;
    store(total, load(total) + value);
  }

  template <class Body>
  [[gnu::always_inline]] static void dispatch_count(std::size_t count, const Body& body) {
    static_assert(max_fused_terms == 4);
    if (count == 4) return body.template operator()<4>();
    if (count == 3) return body.template operator()<3>();
    if (count == 2) return body.template operator()<2>();
    if (count == 1) return body.template operator()<1>();
    return body.template operator()<0>();
  }

  template <class Value>
  [[gnu::always_inline]] void fill_output(const Instruction& instruction,
                                          const Value& value) const {
    double* const target = get_output(instruction, 0);
    for (std::size_t i = 0, end = padded_count_; i < end; i += 2 * lanes) {
      const Pack first = value(i);
      const Pack second = value(i + lanes);
      store(target + i, first);
      store(target + i + lanes, second);
    }
  }

  template <int n>
  void run_linear(const Instruction& instruction) const {
    const Pack offset = get_scalar(instruction, 0);
    std::array<Pack, n> factor;
    std::array<const double*, n> source;
    for (int k = 0; k < n; ++k) {
      factor[k] = get_scalar(instruction, k + 1);
      source[k] = get_input(instruction, k);
    }
    fill_output(instruction, [&](std::size_t i) {
      Pack result = offset;
      for (int k = 0; k < n; ++k) result += factor[k] * load(source[k] + i);
      return result;
    });
  }

  template <int n>
  void run_bilinear(const Instruction& instruction) const {
    const Pack offset = get_scalar(instruction, 0);
    std::array<Pack, n> factor;
    std::array<const double*, n> left;
    std::array<const double*, n> right;
    for (int k = 0; k < n; ++k) {
      factor[k] = get_scalar(instruction, k + 1);
      left[k] = get_input(instruction, 2 * k);
      right[k] = get_input(instruction, 2 * k + 1);
    }
    fill_output(instruction, [&](std::size_t i) {
      Pack result = offset;
      for (int k = 0; k < n; ++k) result += factor[k] * load(left[k] + i) * load(right[k] + i);
      return result;
    });
  }

  template <class Function>
  [[gnu::noinline]] void run_unary(const Instruction& instruction, const Function& function) const {
    const Pack offset = get_scalar(instruction, 0);
    const Pack factor = get_scalar(instruction, 1);
    const double* const source = get_input(instruction, 0);
    fill_output(instruction,
                [&](std::size_t i) { return function(offset + factor * load(source + i)); });
  }

  void run_unary(const Instruction& instruction) const {
#define FEMTOBARN_CASE(name) \
  if (instruction.op == Op::name) return run_unary(instruction, [](Pack x) { return fn::name(x); });
    FEMTOBARN_UNARY_OPS(FEMTOBARN_CASE)
#undef FEMTOBARN_CASE
  }

  /// Calls `body` with a function that maps a row to operand `k`, which is a register or a scalar.
  template <class Body>
  [[gnu::always_inline]] void dispatch_operand(const Instruction& instruction, int k,
                                               const Body& body) const {
    if (instruction.inputs[k] < 0) {
      body([value = Pack(scalars_[~instruction.inputs[k]])](std::size_t) { return value; });
    } else {
      body([source = get_input(instruction, k)](std::size_t i) { return load(source + i); });
    }
  }

  template <class Comparison>
  [[gnu::noinline]] void run_selection(const Instruction& instruction,
                                       const Comparison& compare) const {
    dispatch_operand(instruction, 0, [&](auto a) {
      dispatch_operand(instruction, 1, [&](auto b) {
        dispatch_operand(instruction, 2, [&](auto if_true) {
          dispatch_operand(instruction, 3, [&](auto if_false) {
            fill_output(instruction, [=](std::size_t i) {
              return math::select(compare(a(i), b(i)), if_true(i), if_false(i));
            });
          });
        });
      });
    });
  }

  [[gnu::noinline]] void run_faddeeva(const Instruction& instruction) const {
    const Operand x = get_operand(instruction, 0);
    const Operand y = get_operand(instruction, 1);
    for (std::size_t i = 0; i < padded_count_; i += lanes) {
      const fn::Faddeeva<Pack> w = fn::faddeeva(x[i], y[i]);
      for (std::size_t k = 0; k < instruction.outputs.size(); ++k)
        store(get_output(instruction, k) + i, w.part[k]);
    }
  }

  [[gnu::noinline]] void run_scaled_erfc(const Instruction& instruction) const {
    const Operand x = get_operand(instruction, 0);
    const Operand log_scale = get_operand(instruction, 1);
    fill_output(instruction, [&](std::size_t i) { return fn::scaled_erfc(x[i], log_scale[i]); });
  }

  void run_gather(const PiecewisePolynomial& array, const double* indices, double* target) const {
    const double lower = array.grid[0];
    const double last = array.panels - 1;
    const double* const elements = array.coefficients.data();
    for (std::size_t i = 0; i < padded_count_; ++i) {
      const double position = std::min(indices[i] - lower, last);
      target[i] = elements[position > 0 ? static_cast<int>(position) : 0];
    }
  }

  /// Rows fall in different panels, so the lookup is vectorised over the channels of one row.
  static constexpr std::size_t interleaved_rows = 8;  // hides the latency of Horner's rule

  /// Looks up the `interleaved_rows` rows from `first_row` on, and returns true, if all lie in
  /// `panel`. The points of a quadrature mostly do, and then need no search.
  [[nodiscard]] bool try_lookup_in_panel(const Instruction& instruction,
                                         const PiecewisePolynomial& table, int panel,
                                         std::size_t first_row) const {
    const double* const x = get_input(instruction, 0) + first_row;
    const double lower = panel == 0 ? -infinity : table.grid[panel];
    const double upper = panel + 1 == table.panels ? infinity : table.grid[panel + 1];
    for (std::size_t r = 0; r < interleaved_rows; r += lanes) {
      if (!math::all(load(x + r) >= lower && load(x + r) < upper)) return false;
    }
    const std::array grid{table.grid[panel], upper, table.grid[table.panels + 1 + panel]};
    const fn::PanelPoints<interleaved_rows> points(grid.data(), 1, x);
    for (int channel = 0; channel < table.channels; ++channel) {
      for (std::size_t r = 0; r < interleaved_rows; r += lanes) {
        Pack value = 0.0;
        for (int k = table.terms; k-- > 0;)
          value =
              value * load(points.local + r) + table.powers(panel)[k * table.channels + channel];
        store(get_output(instruction, channel) + first_row + r, value);
      }
    }
    return true;
  }

  [[gnu::noinline]] void run_lookup(const Instruction& instruction) const {
    const PiecewisePolynomial& table = context_.tables[program_.tables[instruction.index]];
    const auto channels = static_cast<std::size_t>(table.channels);
    const double* const x = get_input(instruction, 0);
    if (table.is_array && channels == 1) return run_gather(table, x, get_output(instruction, 0));
    int last_panel = -1;  // of the previous rows, unless they were scattered
    for (std::size_t i = 0; i < padded_count_; i += interleaved_rows) {
      if (last_panel >= 0) {
        if (last_panel + 1 < table.panels && x[i] >= table.grid[last_panel + 1]) ++last_panel;
        if (try_lookup_in_panel(instruction, table, last_panel, i)) continue;
      }
      const fn::PanelPoints<interleaved_rows> points(table.grid.data(), table.panels, x + i);
      const int* const end = points.panel + interleaved_rows;
      last_panel = channels <= lanes && end[-1] == end[-2] && end[-1] == end[-3] ? end[-1] : -1;
      std::array<const double*, interleaved_rows> powers;
      std::array<Pack, interleaved_rows> local;
      for (std::size_t r = 0; r < interleaved_rows; ++r) {
        powers[r] = table.powers(points.panel[r]);
        local[r] = points.local[r];
      }
      for (std::size_t first = 0; first < channels; first += lanes) {
        std::array<Pack, interleaved_rows> value;
        value.fill(0.0);
        for (std::size_t k = table.terms; k-- > 0;) {
          for (std::size_t r = 0; r < interleaved_rows; ++r) {
            value[r] = value[r] * local[r] + load(powers[r] + k * channels + first);
          }
        }
        alignas(Pack) double tile[interleaved_rows][lanes];
        for (std::size_t r = 0; r < interleaved_rows; ++r) store(tile[r], value[r]);
        for (std::size_t c = 0; c < std::min(lanes, channels - first); ++c) {
          double* const target = get_output(instruction, first + c) + i;
          for (std::size_t r = 0; r < interleaved_rows; ++r) target[r] = tile[r][c];
        }
      }
    }
  }

  [[gnu::noinline]] void run_integral(const Instruction& instruction) const {
    ColumnPointers columns{};
    for (const int register_index : instruction.inputs)
      columns[program_.columns[register_index]] = register_pointers_[register_index];
    std::vector<double*> target(instruction.outputs.size());
    for (std::size_t k = 0; k < target.size(); ++k) target[k] = get_output(instruction, k);
    // Inside a quadrature, a conditional observable has the same value at every point.
    const bool are_rows_equal = std::ranges::all_of(instruction.inputs, [&](int register_index) {
      const double* const column = register_pointers_[register_index];
      return std::equal(column + 1, column + row_count_, column);
    });
    const std::size_t count = are_rows_equal ? 1 : row_count_;
    integrate<simd::instruction_set>(context_, context_.plan.integrals[instruction.index], columns,
                                     count, target.data(), scratch_.get_nested_scratch());
    for (double* const column : target)
      std::fill(column + count, column + padded_count_, column[count - 1]);
  }

  template <int n>
  void run_dot(const Instruction& instruction) const {
    const double* const shared_factor = get_input(instruction, 0);
    std::array<const double*, n> other_factors;
    std::array<Pack, n> even;
    std::array<Pack, n> odd;
    for (int k = 0; k < n; ++k) {
      other_factors[k] = get_input(instruction, k + 1);
      even[k] = odd[k] = 0.0;
    }
    std::size_t i = 0;
    for (const std::size_t end = row_count_ / (2 * lanes) * (2 * lanes); i < end; i += 2 * lanes) {
      for (int k = 0; k < n; ++k) {
        even[k] += load(shared_factor + i) * load(other_factors[k] + i);
        odd[k] += load(shared_factor + i + lanes) * load(other_factors[k] + i + lanes);
      }
    }
    for (; i < row_count_; i += lanes) {
      const Pack factor = math::select(get_row_mask(i), load(shared_factor + i), 0.0);
      for (int k = 0; k < n; ++k) even[k] += factor * load(other_factors[k] + i);
    }
    for (int k = 0; k < n; ++k) add_to_sum(instruction.sums[k], even[k] + odd[k]);
  }

  /// Takes one logarithm of the product of up to eight values, unless that product could overflow
  /// or underflow.
  void run_sum_log(const Instruction& instruction) const {
    constexpr std::size_t product_rows = 8 * lanes;
    const Pack factor = get_scalar(instruction, 0);
    const double* const source = get_input(instruction, 0);
    Pack total = 0.0;
    for (std::size_t first = 0; first < row_count_; first += product_rows) {
      const std::size_t end = std::min(first + product_rows, row_count_);
      const auto load_factor = [&](std::size_t i) {
        const Pack value = factor * load(source + i);
        return i + lanes <= end ? value : math::select(get_row_mask(i), value, 1.0);
      };
      Pack product = 1.0;
      Pack min_value = 1.0;
      Pack max_value = 1.0;
      for (std::size_t i = first; i < end; i += lanes) {
        const Pack value = load_factor(i);
        product *= value;
        min_value = math::min(min_value, value);
        max_value = math::max(max_value, value);
      }
      if (math::all(min_value > 1e-37 && max_value < 1e37)) {
        total += math::log(product);
      } else {
        for (std::size_t i = first; i < end; i += lanes) total += math::log(load_factor(i));
      }
    }
    add_to_sum(instruction.sums[0], total);
  }

  const ExecutionContext& context_;
  const Program& program_;
  const Instruction* end_;
  std::size_t pitch_;  // the distance between registers
  Scratch& scratch_;
  double** register_pointers_;
  const double* scalars_;
  double* const* outputs_ = nullptr;
  std::size_t first_row_ = 0;
  std::size_t row_count_ = 0;
  std::size_t padded_count_ = 0;
};

}  // namespace

template <InstructionSet>
void run_program(const ExecutionContext& context, const Program& program, const RowRange& rows,
                 double* sums, double* const* outputs, Scratch& scratch) {
  const std::size_t block_size = get_block_size(program);
  // The extra cache line keeps registers from competing for the same cache sets.
  const std::size_t pitch = block_size + 8;
  scratch.registers.reset(program.register_count * pitch);
  scratch.register_pointers.resize(program.register_count);
  scratch.scalars.resize(program.scalars.size());
  std::ranges::transform(program.scalars, scratch.scalars.begin(),
                         [&](int slot) { return context.slots[slot]; });
  scratch.accumulators.reset(program.sum_count * lanes);
  std::fill_n(scratch.accumulators.data(), scratch.accumulators.size(), 0.0);

  BlockInterpreter interpreter(context, program, pitch, scratch);
  for (std::size_t segment = rows.first; segment < rows.end;
       segment += segment_rows * rows.stride) {
    if (program.instructions.size() > 100) InterruptScope::poll();  // short programs end soon
    const std::size_t end = std::min(segment + segment_rows, rows.end);
    for (std::size_t first = segment; first < end; first += block_size) {
      const std::size_t count = std::min(block_size, end - first);
      for (std::size_t r = 0; r < program.columns.size(); ++r) {
        const double* const column = rows.columns[program.columns[r]] + first;
        if (count % row_alignment == 0) {
          scratch.register_pointers[r] =
              const_cast<double*>(column);  // programs never write a column
        } else {
          scratch.register_pointers[r] = &scratch.registers[r * pitch];
          std::fill_n(std::copy_n(column, count, scratch.register_pointers[r]),
                      row_alignment - count % row_alignment, column[count - 1]);
        }
      }
      interpreter.run_block(first, count, outputs);
    }
  }
  for (int k = 0; k < program.sum_count; ++k)
    sums[k] = reduce(load(&scratch.accumulators[k * lanes]));
}

template void run_program<simd::instruction_set>(const ExecutionContext&, const Program&,
                                                 const RowRange&, double*, double* const*,
                                                 Scratch&);

}  // namespace femtobarn::graph::cpu
