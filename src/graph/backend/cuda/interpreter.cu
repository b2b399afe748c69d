#include <algorithm>

#include "core/cuda/runtime.hpp"
#include "core/threads.hpp"
#include "femtobarn/core/interrupt.hpp"
#include "graph/backend/cuda/interpreter.hpp"
#include "graph/backend/cuda/warp_sum.cuh"
#include "graph/expression/functions.hpp"

namespace femtobarn::graph::cuda {
namespace {

using namespace femtobarn::cuda;

constexpr unsigned interpreter_block_size = 128;

// A block of a matrix product has 16 x 16 threads, each with 4 x 4 elements of the tile.
constexpr int tile_size = 64;
constexpr int tile_depth = 16;
constexpr int tile_threads = 16;
constexpr int thread_elements = tile_size / tile_threads;

/// Thread k of the grid takes row `first_row` + k of the subsample.
struct Batch {
  const EncodedInstruction* instructions;
  const int* operands;
  const double* scalars;
  const TableView* tables;
  const double* const* columns;
  double* const* outputs;
  double* registers;     ///< by block, register and thread
  double* partial_sums;  ///< by sum and warp
  int instruction_count;
  int column_count;
  int register_count;
  Size warp_count;  ///< of the largest batch
  Size first_row;
  Size row_count;
  Size stride;
  Size first_output;  ///< the index at which the first thread stores
};

__device__ __noinline__ double apply_function(Op op, double x) {
  switch (op) {
#define FEMTOBARN_CASE(name) \
  case Op::name:             \
    return fn::name(x);
    FEMTOBARN_UNARY_OPS(FEMTOBARN_CASE)
#undef FEMTOBARN_CASE
    default:
      return x;
  }
}

__global__ void __launch_bounds__(interpreter_block_size) interpret_batch(const Batch batch) {
  const Size thread = blockIdx.x * Size{interpreter_block_size} + threadIdx.x;
  const bool has_row = thread < batch.row_count;
  const Size position = batch.first_row + (has_row ? thread : batch.row_count - 1);
  const Size row = position / segment_rows * segment_rows * batch.stride + position % segment_rows;
  double* const registers = batch.registers +
                            blockIdx.x * Size{interpreter_block_size} * batch.register_count +
                            threadIdx.x;
  const auto get_register = [&](int index) -> double& {
    return registers[index * Size{interpreter_block_size}];
  };
  const auto add_to_sum = [&](int sum, double value) {
    value = sum_over_warp(has_row ? value : 0);
    // Only this lane writes the element. The atomic addition just saves waiting for a load.
    if (threadIdx.x % warp_size == 0)
      atomicAdd(&batch.partial_sums[sum * batch.warp_count + thread / warp_size], value);
  };
  for (int k = 0; k < batch.column_count; ++k) get_register(k) = batch.columns[k][row];

  for (int step = 0; step < batch.instruction_count; ++step) {
    const EncodedInstruction instruction = batch.instructions[step];
    const int* const inputs = batch.operands + instruction.first_operand;
    const int* const outputs = inputs + instruction.input_count;
    const int* const others = outputs + instruction.output_count;
    const auto get_input = [&](int k) {
      return inputs[k] >= 0 ? get_register(inputs[k]) : batch.scalars[~inputs[k]];
    };
    const auto get_scalar = [&](int k) { return batch.scalars[others[k]]; };
    switch (instruction.opcode) {
      case OpCode::linear:
      case OpCode::unary: {
        double sum = get_scalar(0);
        for (int k = 0; k < instruction.input_count; ++k) sum += get_scalar(k + 1) * get_input(k);
        get_register(outputs[0]) =
            instruction.opcode == OpCode::unary ? apply_function(instruction.op, sum) : sum;
        break;
      }
      case OpCode::multiply:
        get_register(outputs[0]) = get_input(0) * get_input(1);
        break;
      case OpCode::bilinear: {
        double sum = get_scalar(0);
        for (int k = 0; k < instruction.input_count; k += 2)
          sum += get_scalar(k / 2 + 1) * get_input(k) * get_input(k + 1);
        get_register(outputs[0]) = sum;
        break;
      }
      case OpCode::if_less:
        get_register(outputs[0]) = get_input(get_input(0) < get_input(1) ? 2 : 3);
        break;
      case OpCode::if_equal:
        get_register(outputs[0]) = get_input(get_input(0) == get_input(1) ? 2 : 3);
        break;
      case OpCode::faddeeva: {
        const auto w = fn::faddeeva(get_input(0), get_input(1));
        for (int k = 0; const double part : w.part) get_register(outputs[k++]) = part;
        break;
      }
      case OpCode::scaled_erfc:
        get_register(outputs[0]) = fn::scaled_erfc(get_input(0), get_input(1));
        break;
      case OpCode::lookup: {
        const TableView table = batch.tables[instruction.index];
        const double x = get_input(0);
        const fn::PanelPoints<1> point(table.data + Size{1} * table.panel_count * table.pitch,
                                       table.panel_count, &x);
        const double* const powers = table.data + Size{1} * point.panel[0] * table.pitch;
        for (int k = 0; k < instruction.output_count; ++k) {
          get_register(outputs[k]) = fn::horner(powers + k, instruction.term_count,
                                                instruction.output_count, point.local[0]);
        }
        break;
      }
      case OpCode::dot: {
        const double shared_factor = get_input(0);
        for (int k = 1; k < instruction.input_count; ++k)
          add_to_sum(others[k - 1], shared_factor * get_input(k));
        break;
      }
      case OpCode::sum_log:
        add_to_sum(others[1], apply_function(Op::log, get_scalar(0) * get_input(0)));
        break;
      case OpCode::store:
        if (has_row) batch.outputs[instruction.index][batch.first_output + thread] = get_input(0);
        break;
      case OpCode::integral:  // programs with a quadrature run on the host
        break;
    }
  }
}

/// One warp adds up each sum.
__global__ void add_partial_sums(const double* partial_sums, Size warp_count, double* totals) {
  double total = 0;
  for (Size k = threadIdx.x; k < warp_count; k += warp_size)
    total += partial_sums[blockIdx.x * warp_count + k];
  total = sum_over_warp(total);
  if (threadIdx.x == 0) totals[blockIdx.x] = total;
}

struct ProductArguments {
  const double* factors;  ///< by factor and row
  Size pitch;
  Size row_count;
  const int* left;
  const int* right;
  int weight;
  int left_count;
  int right_count;
  bool is_symmetric;
  double* partial_products;  ///< by split, and then row-major
};

/// The grid's x and y select a tile of the result, and its z a split of the rows.
__global__ void __launch_bounds__(tile_threads* tile_threads)
    multiply_factors(const ProductArguments product) {
  if (product.is_symmetric && blockIdx.x > blockIdx.y) return;
  __shared__ double left_tile[tile_depth][tile_size + 1];
  __shared__ double right_tile[tile_depth][tile_size + 1];
  const int top = blockIdx.y * tile_size;
  const int first_column = blockIdx.x * tile_size;
  // In the loads, x selects the row of the data. Beyond the matrix its last factor is repeated.
  const double* left[thread_elements];
  const double* right[thread_elements];
#pragma unroll
  for (int k = 0; k < thread_elements; ++k) {
    const int offset = k * tile_threads + threadIdx.y;
    left[k] =
        product.factors + product.left[::min(top + offset, product.left_count - 1)] * product.pitch;
    right[k] = product.factors +
               product.right[::min(first_column + offset, product.right_count - 1)] * product.pitch;
  }
  double sums[thread_elements][thread_elements] = {};
  for (Size first = blockIdx.z * tile_depth; first < product.row_count;
       first += gridDim.z * tile_depth) {
    const Size row = first + threadIdx.x;
    const bool has_row = row < product.row_count;
    const double weight = has_row && product.weight != no_index
                              ? product.factors[product.weight * product.pitch + row]
                              : 1;
#pragma unroll
    for (int k = 0; k < thread_elements; ++k) {
      left_tile[threadIdx.x][k * tile_threads + threadIdx.y] = has_row ? weight * left[k][row] : 0;
      right_tile[threadIdx.x][k * tile_threads + threadIdx.y] = has_row ? right[k][row] : 0;
    }
    __syncthreads();
#pragma unroll
    for (int depth = 0; depth < tile_depth; ++depth) {
#pragma unroll
      for (int i = 0; i < thread_elements; ++i) {
#pragma unroll
        for (int j = 0; j < thread_elements; ++j) {
          sums[i][j] += left_tile[depth][i * tile_threads + threadIdx.y] *
                        right_tile[depth][j * tile_threads + threadIdx.x];
        }
      }
    }
    __syncthreads();
  }
  double* const matrix =
      product.partial_products + Size{blockIdx.z} * product.left_count * product.right_count;
#pragma unroll
  for (int i = 0; i < thread_elements; ++i) {
#pragma unroll
    for (int j = 0; j < thread_elements; ++j) {
      const int row = top + i * tile_threads + threadIdx.y;
      const int column = first_column + j * tile_threads + threadIdx.x;
      if (row < product.left_count && column < product.right_count)
        matrix[Size{1} * row * product.right_count + column] += sums[i][j];
    }
  }
}

/// Adds the other splits of a matrix of `size` elements to the first.
__global__ void add_splits(double* splits, Size size, unsigned split_count) {
  const Size index = blockIdx.x * Size{blockDim.x} + threadIdx.x;
  if (index >= size) return;
  double total = 0;
  for (unsigned k = 0; k < split_count; ++k) total += splits[k * size + index];
  splits[index] = total;
}

template <class T>
void upload_values(const std::vector<T>& values, Array<T>& target, int gpu) {
  target.reset(values.size(), gpu);
  if (values.empty()) return;
  check_status(cudaMemcpyAsync(target.data(), values.data(), values.size() * sizeof(T),
                               cudaMemcpyHostToDevice, cudaStreamPerThread),
               "copying a program's arguments");
}

void reset_to_zeros(Array<double>& array, std::size_t size, int gpu) {
  array.reset(size, gpu);
  if (size == 0) return;
  check_status(cudaMemsetAsync(array.data(), 0, size * sizeof(double), cudaStreamPerThread),
               "clearing sums");
}

}  // namespace

Interpreter::Interpreter(const Program& program, const ArrayReductions& reductions,
                         std::span<const int> term_counts, int gpu)
    : program_(program), reductions_(reductions), gpu_(gpu) {
  std::vector<EncodedInstruction> instructions;
  std::vector<int> operands;
  for (const Instruction& instruction : program.instructions) {
    instructions.push_back(
        {instruction.opcode, instruction.op, instruction.index,
         static_cast<int>(instruction.inputs.size()), static_cast<int>(instruction.outputs.size()),
         instruction.opcode == OpCode::lookup ? term_counts[instruction.index] : 0,
         static_cast<int>(operands.size())});
    for (const std::vector<int>* list :
         {&instruction.inputs, &instruction.outputs, &instruction.scalars, &instruction.sums})
      operands.insert(operands.end(), list->begin(), list->end());
  }
  upload_values(instructions, instructions_, gpu);
  upload_values(operands, operands_, gpu);

  constexpr std::size_t min_block_count = 1024;
  for (const MatrixProduct& product : reductions.products) {
    const std::size_t tile_count = count_chunks(product.left.size(), tile_size) *
                                   count_chunks(product.right.size(), tile_size);
    const auto split_count = static_cast<unsigned>(count_chunks(
        min_block_count, product.is_symmetric ? count_chunks(tile_count, 2) : tile_count));
    DeviceProduct& entry =
        products_.emplace_back(DeviceProduct{{}, {}, split_count, partial_product_size_});
    upload_values(product.left, entry.left, gpu);
    upload_values(product.right, entry.right, gpu);
    partial_product_size_ += split_count * product.left.size() * product.right.size();
  }
  for (const Scatter& scatter : reductions.scatters)
    upload_values(scatter.values, scatter_values_.emplace_back(), gpu);
}

void Interpreter::upload_arguments(const Arguments& arguments, double* factors,
                                   std::size_t batch_size) {
  std::vector<double> scalars;
  scalars.reserve(program_.scalars.size());
  for (const int slot : program_.scalars) scalars.push_back(arguments.slots[slot]);
  upload_values(scalars, scalars_, gpu_);
  upload_values(std::vector(arguments.tables.begin(), arguments.tables.end()), tables_, gpu_);
  std::vector<std::uintptr_t> addresses;
  const auto append_address = [&](const double* address) {
    addresses.push_back(reinterpret_cast<std::uintptr_t>(address));
  };
  for (const int column : program_.columns) append_address(arguments.sample.columns[column]);
  for (const double* const output : arguments.outputs) append_address(output);
  for (std::size_t k = 0; k < reductions_.factors.size(); ++k)
    append_address(factors + k * batch_size);
  upload_values(addresses, addresses_, gpu_);
}

void Interpreter::add_products(InterpreterWorkspace& workspace, std::size_t batch_size,
                               std::size_t row_count) {
  for (std::size_t k = 0; k < products_.size(); ++k) {
    const MatrixProduct& product = reductions_.products[k];
    const dim3 grid(count_chunks(product.right.size(), tile_size),
                    count_chunks(product.left.size(), tile_size), products_[k].split_count);
    multiply_factors<<<grid, dim3(tile_threads, tile_threads), 0, cudaStreamPerThread>>>(
        {workspace.factors.data(), batch_size, row_count, products_[k].left.data(),
         products_[k].right.data(), product.weight, static_cast<int>(product.left.size()),
         static_cast<int>(product.right.size()), product.is_symmetric,
         workspace.partial_products.data() + products_[k].offset});
    check_launch("multiplying the rows' gradients");
  }
}

void Interpreter::run(const Arguments& arguments, InterpreterWorkspace& workspace,
                      ReductionResults& results) {
  constexpr std::size_t max_batch_doubles = std::size_t{1} << 27;
  constexpr std::size_t max_batch_rows = 1 << 20;
  const std::size_t row_count = arguments.sample.count_subsample_rows(arguments.stride);
  const std::size_t sum_count = program_.sum_count;
  const std::size_t row_doubles =
      program_.register_count + reductions_.factors.size() + sum_count / warp_size + 1;
  const std::size_t batch_size =
      segment_rows *
      count_chunks(std::min({row_count, max_batch_rows, max_batch_doubles / row_doubles}),
                   segment_rows);
  const std::size_t warp_count = batch_size / warp_size;
  workspace.registers.reset(batch_size * program_.register_count, gpu_);
  workspace.factors.reset(batch_size * reductions_.factors.size(), gpu_);
  reset_to_zeros(workspace.partial_sums, warp_count * sum_count, gpu_);
  reset_to_zeros(workspace.partial_products, partial_product_size_, gpu_);
  upload_arguments(arguments, workspace.factors.data(), batch_size);

  auto* const addresses = reinterpret_cast<double* const*>(addresses_.data());
  for (std::size_t first = 0; first < row_count; first += batch_size) {
    const std::size_t count = std::min(batch_size, row_count - first);
    const auto block_count = static_cast<unsigned>(count_chunks(count, interpreter_block_size));
    interpret_batch<<<block_count, interpreter_block_size, 0, cudaStreamPerThread>>>(
        {instructions_.data(), operands_.data(), scalars_.data(), tables_.data(), addresses,
         addresses + program_.columns.size(), workspace.registers.data(),
         workspace.partial_sums.data(), static_cast<int>(instructions_.size()),
         static_cast<int>(program_.columns.size()), program_.register_count, warp_count, first,
         count, arguments.stride, reductions_.is_empty() ? first : 0});
    check_launch("interpreting a program");
    add_products(workspace, batch_size, count);
    for (std::size_t k = 0; k < reductions_.scatters.size(); ++k) {
      scatter_rows(reductions_.scatters[k], scatter_values_[k].data(),
                   {workspace.factors.data(), batch_size, count}, gpu_, workspace.scatter,
                   results.scatters[k]);
    }
    synchronize(gpu_, {cudaStreamPerThread});
    InterruptScope::poll();
  }

  const auto download_values = [&](const double* source, std::vector<double>& target) {
    check_launch("adding up the sums");
    copy_bytes(target.data(), host, source, gpu_, target.size() * sizeof(double),
               {cudaStreamPerThread});
  };
  if (sum_count > 0) {
    workspace.totals.reset(sum_count, gpu_);
    add_partial_sums<<<program_.sum_count, warp_size, 0, cudaStreamPerThread>>>(
        workspace.partial_sums.data(), warp_count, workspace.totals.data());
    download_values(workspace.totals.data(), results.sums);
  }
  for (std::size_t k = 0; k < products_.size(); ++k) {
    double* const splits = workspace.partial_products.data() + products_[k].offset;
    const std::size_t size = results.products[k].size();
    add_splits<<<count_chunks(size, 256), 256, 0, cudaStreamPerThread>>>(splits, size,
                                                                         products_[k].split_count);
    download_values(splits, results.products[k]);
  }
}

}  // namespace femtobarn::graph::cuda
