#pragma once

#include <functional>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "femtobarn/core/device.hpp"
#include "graph/backend/integral_columns.hpp"
#include "graph/ir/plan.hpp"

namespace femtobarn::graph {

/// Returns the seconds that `program` takes for one row without its integrals, on one CPU thread
/// with AVX-512.
double estimate_row_seconds(const Program& program);

/// Accumulates the estimated time of a call on the CPU and on a GPU, to resolve the device "auto".
/// Work that takes the same time on both is left out. The plans must outlive the cost model.
class DeviceCostModel {
 public:
  void add_seconds(double cpu_seconds, double gpu_seconds);

  /// Adds `pass_count` passes of `program` over `row_count` rows, which take `launch_count` kernel
  /// launches on a GPU.
  void add_pass_cost(const Plan& plan, const Program& program, double row_count, double pass_count,
                     double launch_count);

  /// Like add_pass_cost, for the program and the array reductions of `sample_plan`.
  void add_sum_cost(const Plan& plan, const SamplePlan& sample_plan, double row_count,
                    double pass_count, double launch_count);

  /// Adds `evaluation_count` runs of the integral and table stages of `plan`.
  void add_stage_cost(const Plan& plan, double evaluation_count);

  /// Adds one pass of `program` over `row_count` rows.
  void add_map_cost(const Plan& plan, const Program& program, double row_count) {
    add_pass_cost(plan, program, row_count, 1, 1);
  }

  /// Adds reading or writing `value_count` doubles in host memory.
  void add_transfer_cost(double value_count);

  /// Adds `value_count` doubles that a GPU must hold besides those of add_transfer_cost.
  void add_gpu_memory(double value_count) { gpu_bytes_ += value_count * sizeof(double); }

  /// Adds compiling or loading the kernel of `program`.
  void add_kernel_setup(const Plan& plan, const Program& program);

  /// Adds compiling or loading any other kernel. `generate_source` is called only if a GPU may be
  /// faster.
  void add_kernel_setup(std::function<std::string()> generate_source, double compile_seconds);

  /// Returns `device`, or the faster device if it is "auto". Data on the GPU `data_gpu` are
  /// processed there if possible.
  [[nodiscard]] Device select_device(const Device& device, int data_gpu) const;

 private:
  struct KernelSetup {
    std::function<std::string()> generate_source;
    double compile_seconds;
  };

  struct ProgramSetup {
    const Plan* plan;
    const Program* program;
    const ArrayReductions* reductions;

    bool operator==(const ProgramSetup&) const = default;
  };

  /// Like add_pass_cost, for the kernel that also runs the reductions of `setup`. The time of those
  /// reductions is not added.
  void add_program_cost(const ProgramSetup& setup, double row_count, double pass_count,
                        double launch_count);

  /// Like add_pass_cost, for the plan's integral `index`.
  void add_integral_cost(const Plan& plan, int index, double row_count, double pass_count,
                         double launch_count);

  /// Adds the integrals of `program` like add_pass_cost, and returns the rest of the program.
  const Program& split_off_integrals(const Plan& plan, const Program& program, double row_count,
                                     double pass_count, double launch_count);

  /// Like add_pass_cost, for a program that the GPU interprets.
  void add_interpreter_cost(const Program& program, double row_count, double pass_count,
                            double launch_count);

  /// Returns the time to compile or load the kernels.
  [[nodiscard]] double estimate_setup_seconds() const;

  double cpu_seconds_ = 0;
  double gpu_seconds_ = 0;
  double gpu_bytes_ = 0;
  std::vector<ProgramSetup> programs_;
  std::vector<KernelSetup> other_kernels_;
  std::map<const Program*, IntegralColumns> integral_columns_;
  std::set<std::pair<const Plan*, int>> integrals_;  // those in `other_kernels_`
};

}  // namespace femtobarn::graph
