#include "stats/sampling/event_kernel.hpp"

#include <algorithm>
#include <bit>

#include "core/cuda/argument_pack.hpp"
#include "core/error_message.hpp"
#include "core/threads.hpp"
#include "femtobarn/core/interrupt.hpp"
#include "graph/backend/cuda/device_tables.hpp"
#include "graph/backend/cuda/kernel.hpp"
#include "graph/backend/cuda/source.hpp"
#include "stats/sampling/event_kernel_arguments.hpp"

namespace femtobarn::stats::cuda {

bool has_event_kernel(const graph::Plan& plan) {
  return !plan.rows.has_quadrature && graph::cuda::is_worth_compiling(plan.rows);
}

std::string generate_event_source(const graph::Plan& plan, const TrialRound& trials) {
  std::string arguments = format_message(trials.axis_count, ", ", trials.condition_count);
  for (const int column : plan.rows.columns) arguments += format_message(", ", column);
  return format_message(
      "#include \"stats/sampling/cuda/event_kernel.cuh\"\nusing namespace femtobarn::graph;\n"
      "using namespace femtobarn::graph::cuda;\nusing namespace femtobarn::stats::cuda;\n",
      graph::cuda::generate_program_struct(plan, plan.rows, "Program", {}),
      "extern \"C\" __global__ void __launch_bounds__(event_block_size) kernel(const "
      "__grid_constant__ EventKernelArguments arguments) {\n  draw_event<Program, ",
      arguments, ">(arguments);\n}\n");
}

EventKernelStatus run_event_kernel(const graph::ExecutionContext& density, const TrialRound& trials,
                                   std::span<PendingEventBlock> blocks, int gpu) {
  constexpr double max_launch_trials = 1 << 28;  // during which a call cannot be interrupted
  const femtobarn::cuda::DeviceScope scope(gpu);
  const graph::Program& program = density.plan.rows;
  const graph::cuda::Kernel kernel(generate_event_source(density.plan, trials), gpu);
  graph::cuda::DeviceTables device_tables(density.plan.tables.size(), gpu);
  device_tables.upload_tables(density, program.tables);
  std::vector<graph::cuda::TableView> tables(program.tables.size());
  std::ranges::transform(program.tables, tables.begin(),
                         [&](int index) { return device_tables.get_view(index); });
  std::vector<double> scalars(program.scalars.size());
  std::ranges::transform(program.scalars, scalars.begin(),
                         [&](int slot) { return density.slots[slot]; });
  std::vector<EventKernelBlock> kernel_blocks;
  kernel_blocks.reserve(blocks.size());
  Size task_count = 0;
  double max_bound = 1;
  for (const PendingEventBlock& block : blocks) {
    kernel_blocks.push_back({task_count, block.events.first_event, block.first_row, block.bound});
    task_count += block.events.count;
    max_bound = std::max(max_bound, block.bound);
  }
  std::vector<Size> status(event_flag_count + blocks.size());

  femtobarn::cuda::ArgumentPack pack(gpu, kernel_blocks, status, scalars, tables);
  EventKernelArguments arguments{};
  arguments.seed = trials.seed;
  arguments.blocks = pack.add_array(kernel_blocks);
  arguments.block_count = static_cast<int>(blocks.size());
  arguments.status = pack.add_array(status);
  arguments.scalars = pack.add_array(scalars);
  arguments.tables = pack.add_array(tables);
  arguments.condition_row_count = trials.condition_row_count;
  std::ranges::copy(trials.alias_tables, arguments.alias_tables);
  std::ranges::copy(trials.alias_table_sizes, arguments.alias_table_sizes);
  std::ranges::copy(trials.condition_columns, arguments.condition_columns);
  std::ranges::copy(trials.outputs, arguments.outputs);
  pack.upload();
  const auto launch_size = static_cast<Size>(max_launch_trials / max_bound) + 1;
  for (; arguments.first_task < task_count; arguments.first_task = arguments.end_task) {
    InterruptScope::poll();
    arguments.end_task = std::min(task_count, arguments.first_task + launch_size);
    kernel.launch(static_cast<unsigned>(
                      count_chunks(arguments.end_task - arguments.first_task, event_block_size)),
                  event_block_size, &arguments, nullptr);
    copy_bytes(status.data(), host, arguments.status, gpu, status.size() * sizeof(Size));
    if (status[invalid_density_flag] != 0 || status[exhausted_flag] != 0) break;
  }
  for (std::size_t k = 0; k < blocks.size(); ++k)
    blocks[k].max_ratio = std::bit_cast<double>(status[event_flag_count + k]);
  return {status[invalid_density_flag] != 0, status[exhausted_flag] != 0};
}

}  // namespace femtobarn::stats::cuda
