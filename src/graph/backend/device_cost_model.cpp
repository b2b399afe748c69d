// The times were measured on an H100 and its Xeon host, with benchmarks/stats_auto.py.

#include "graph/backend/device_cost_model.hpp"

#include <algorithm>
#include <set>

#include "core/device_cost.hpp"
#include "core/gpu.hpp"
#include "femtobarn/core/gpu_diagnosis.hpp"
#include "graph/backend/cuda/cache.hpp"
#include "graph/backend/cuda/compiler.hpp"
#include "graph/backend/cuda/device_state.hpp"
#include "graph/backend/cuda/fused_source.hpp"
#include "graph/backend/cuda/quadrature_source.hpp"
#include "graph/backend/cuda/source.hpp"
#include "graph/backend/kernel_selection.hpp"
#include "graph/backend/quadrature_cost.hpp"

namespace femtobarn::graph {
namespace {

constexpr double gpu_seconds_per_byte = 4e-13;  // to read from its main memory

const ArrayReductions no_reductions;

double estimate_row_nanoseconds(const Instruction& instruction) {
  switch (instruction.opcode) {
    case OpCode::dot:
      return 0.09 * static_cast<double>(instruction.sums.size());
    case OpCode::unary: {
      const Op op = instruction.op;
      return op == Op::reciprocal || op == Op::sqrt || op == Op::exp ? 0.9 : 2.5;
    }
    case OpCode::faddeeva:
      return 10;
    case OpCode::lookup:
      return 8 + static_cast<double>(instruction.outputs.size());
    default:
      return 0.15;
  }
}

}  // namespace

double estimate_row_seconds(const Program& program) {
  double nanoseconds = 0.3;
  for (const Instruction& instruction : program.instructions)
    nanoseconds += estimate_row_nanoseconds(instruction);
  return nanoseconds * 1e-9;
}

void DeviceCostModel::add_seconds(double cpu_seconds, double gpu_seconds) {
  cpu_seconds_ += cpu_seconds;
  gpu_seconds_ += gpu_seconds;
}

void DeviceCostModel::add_pass_cost(const Plan& plan, const Program& program, double row_count,
                                    double pass_count, double launch_count) {
  const Program& rest = split_off_integrals(plan, program, row_count, pass_count, launch_count);
  add_program_cost({&plan, &rest, &no_reductions}, row_count, pass_count, launch_count);
}

void DeviceCostModel::add_integral_cost(const Plan& plan, int index, double row_count,
                                        double pass_count, double launch_count) {
  using namespace device_cost;
  constexpr double task_seconds = 20e-6;  // the least work that pays for a CPU thread
  if (!is_integral_worth_compiling(plan, index)) return;  // the CPU computes it for either device
  const double pass_seconds = row_count * estimate_integral_seconds(plan, index);
  const double task_count = std::min(row_count, pass_seconds / task_seconds);
  add_seconds(pass_count * pass_seconds / estimate_speedup(graph_arithmetic, task_count),
              pass_count * pass_seconds / gpu_equivalent_threads +
                  launch_count * estimate_integral_latency_seconds(plan, index));
  if constexpr (femtobarn::cuda::is_built) {
    if (!integrals_.emplace(&plan, index).second) return;
    constexpr double max_workspace_bytes = 4e8;  // which all integrals share
    const auto row_bytes = static_cast<double>(estimate_workspace_bytes(plan, index, 1));
    if (integrals_.size() == 1) gpu_bytes_ += std::min(row_count * row_bytes, max_workspace_bytes);
    const auto generate_source = [&plan, index] {
      cuda::QuadratureSource source(plan);
      return cuda::generate_integral_source(plan, index, source);
    };
    add_kernel_setup(generate_source, estimate_integral_compile_seconds(plan, index));
  }
}

const Program& DeviceCostModel::split_off_integrals(const Plan& plan, const Program& program,
                                                    double row_count, double pass_count,
                                                    double launch_count) {
  // NOLINTNEXTLINE(bugprone-return-const-ref-from-parameter): the plan owns `program`
  if (!program.has_quadrature) return program;
  visit_integrals(program, [&](int index) {
    add_integral_cost(plan, index, row_count, pass_count, launch_count);
  });
  return integral_columns_.try_emplace(&program, program).first->second.get_program();
}

// This function follows the choices of StageRunner.
void DeviceCostModel::add_stage_cost(const Plan& plan, double evaluation_count) {
  const auto add_integral = [&](int index, double row_count) {
    if (is_integral_faster_on_gpu(plan, index, row_count))
      add_integral_cost(plan, index, row_count, evaluation_count, evaluation_count);
  };
  const auto add_program = [&](const Program& program, double row_count) {
    visit_integrals(program, [&](int index) { add_integral(index, row_count); });
  };
  for (const Stage& stage : plan.stages) {
    if (stage.kind == Stage::Kind::table)
      add_program(plan.tables[stage.index].body, estimate_node_count(plan, stage.index));
    if (stage.kind != Stage::Kind::integral) continue;
    const IntegralPlan& integral_plan = plan.integrals[stage.index];
    if (integral_plan.integral.search) continue;
    if (!integral_plan.integrand.has_quadrature) add_integral(stage.index, 1);
    for (const Program* program : list_point_programs(integral_plan))
      add_program(*program, estimate_point_count(plan, stage.index));
  }
}

void DeviceCostModel::add_program_cost(const ProgramSetup& setup, double row_count,
                                       double pass_count, double launch_count) {
  using namespace device_cost;
  const Program& program = *setup.program;
  const KernelKind kind = select_kernel_kind(program, *setup.reductions);
  if (kind == KernelKind::interpreter)
    return add_interpreter_cost(program, row_count, pass_count, launch_count);
  const double serial_seconds = pass_count * (row_count * estimate_row_seconds(program));
  add_seconds(serial_seconds / estimate_speedup(graph_arithmetic, row_count / 4096),
              serial_seconds / gpu_equivalent_threads + launch_count * gpu_launch_seconds);
  if (kind == KernelKind::fused) {
    // A fused kernel takes one row's time at least, and a second kernel adds up its results.
    constexpr double latency_seconds_per_instruction = 2e-8;
    const double column_bytes =
        pass_count * row_count * static_cast<double>(program.columns.size() * sizeof(double));
    add_seconds(estimate_host_access_seconds(column_bytes),
                column_bytes * gpu_seconds_per_byte +
                    launch_count * (gpu_launch_seconds / 2 +
                                    latency_seconds_per_instruction *
                                        static_cast<double>(program.instructions.size())));
  }
  if (std::ranges::count(programs_, setup) == 0) programs_.push_back(setup);
}

// Each instruction passes its operands through the GPU's memory, and waits for the previous one.
void DeviceCostModel::add_interpreter_cost(const Program& program, double row_count,
                                           double pass_count, double launch_count) {
  using namespace device_cost;
  constexpr double seconds_per_row = 8e-12;
  constexpr double latency_seconds = 1e-6;
  const auto instruction_count = static_cast<double>(program.instructions.size());
  add_seconds(pass_count * row_count * estimate_row_seconds(program) /
                  estimate_speedup(graph_arithmetic, row_count / 4096),
              instruction_count *
                      (pass_count * row_count * seconds_per_row + launch_count * latency_seconds) +
                  launch_count * 4 * gpu_launch_seconds);
}

void DeviceCostModel::add_sum_cost(const Plan& plan, const SamplePlan& sample_plan,
                                   double row_count, double pass_count, double launch_count) {
  using namespace device_cost;
  const ArrayReductions& reductions = sample_plan.reductions;
  const Program& program =
      split_off_integrals(plan, sample_plan.program, row_count, pass_count, launch_count);
  add_program_cost({&plan, &program, &reductions}, row_count, pass_count, launch_count);
  const bool is_fused = select_kernel_kind(program, reductions) == KernelKind::fused;
  const double cpu_row_count =
      pass_count * row_count / estimate_speedup(graph_arithmetic, row_count / 2048);
  const double gpu_row_count = pass_count * row_count;
  for (const MatrixProduct& product : reductions.products) {
    const auto size = static_cast<double>(product.left.size() * product.right.size());
    const double element_count = product.is_symmetric ? size / 2 : size;
    const double download_seconds =
        is_fused ? element_count * 1e-9 : estimate_column_transfer_seconds(size * sizeof(double));
    add_seconds(cpu_row_count * element_count * 4e-11,
                gpu_row_count * element_count * (is_fused ? 5e-14 : 1.5e-13) +
                    launch_count * download_seconds);
  }
  for (const Scatter& scatter : reductions.scatters) {
    const auto width = static_cast<double>(scatter.values.size());
    add_seconds(cpu_row_count * (3e-9 + 1e-9 * width),
                gpu_row_count * (1e-10 + 2e-11 * width) + launch_count * 10 * gpu_launch_seconds);
  }
}

void DeviceCostModel::add_transfer_cost(double value_count) {
  const double bytes = value_count * sizeof(double);
  add_seconds(device_cost::estimate_host_access_seconds(bytes),
              device_cost::estimate_column_transfer_seconds(bytes));
  gpu_bytes_ += bytes;
}

void DeviceCostModel::add_kernel_setup(const Plan& plan, const Program& program) {
  add_pass_cost(plan, program, 0, 0, 0);
}

void DeviceCostModel::add_kernel_setup(std::function<std::string()> generate_source,
                                       double compile_seconds) {
  other_kernels_.push_back({std::move(generate_source), compile_seconds});
}

double DeviceCostModel::estimate_setup_seconds() const {
  double seconds = 0;
  if constexpr (femtobarn::cuda::is_built) {
    std::set<std::string> sources;
    const auto add_source = [&](std::string source, double compile_seconds) {
      constexpr double cache_load_seconds = 0.03;
      if (!cuda::is_loaded(source) && !sources.contains(source))
        seconds += cuda::is_cached(source) ? cache_load_seconds : compile_seconds;
      sources.insert(std::move(source));
    };
    for (const auto& [plan, program, reductions] : programs_) {
      const KernelKind kind = select_kernel_kind(*program, *reductions);
      add_source(kind == KernelKind::fused
                     ? cuda::generate_fused_source(*plan, *program, *reductions)
                     : cuda::generate_rows_source(*plan, *program),
                 estimate_compile_seconds(kind, *program));
    }
    for (const KernelSetup& kernel : other_kernels_)
      add_source(kernel.generate_source(), kernel.compile_seconds);
  }
  return seconds;
}

Device DeviceCostModel::select_device(const Device& device, int data_gpu) const {
  if (!device.is_auto()) return device;
  const auto check_gpu = [&]([[maybe_unused]] int gpu) -> std::optional<std::string> {
    if constexpr (femtobarn::cuda::is_built) {
      const int capability = femtobarn::cuda::get_inventory().gpus[gpu].capability;
      if (auto reason = cuda::diagnose_compiler(capability)) return reason;
      if (auto reason = diagnose_gpu(gpu)) return reason;
      if (data_gpu == host && !cuda::has_free_memory(1.1 * gpu_bytes_, gpu))
        return "the GPU has too little free memory";
    }
    return std::nullopt;
  };
  return device_cost::choose_device(
      device, data_gpu, cpu_seconds_, gpu_seconds_ + device_cost::gpu_allocation_seconds,
      [&] { return data_gpu == host ? estimate_setup_seconds() : 0; }, check_gpu);
}

}  // namespace femtobarn::graph
