#include "core/device_cost.hpp"

#include <gtest/gtest.h>

#include <cmath>

#include "femtobarn/core/array.hpp"

namespace femtobarn::device_cost {
namespace {

TEST(DeviceCost, SpeedupIsLimitedByTasksThreadsAndInstructionSet) {
  const int original_thread_count = thread_count();
  set_thread_count(4);
  constexpr CpuScaling scaling{{0.25, 0.5, 1}, 0.9, 1};
  EXPECT_DOUBLE_EQ(estimate_speedup(scaling, 0, InstructionSet::avx512), 1);
  EXPECT_DOUBLE_EQ(estimate_speedup(scaling, 2, InstructionSet::avx512), 1.9);
  EXPECT_DOUBLE_EQ(estimate_speedup(scaling, 100, InstructionSet::avx2), 1.85);
  EXPECT_DOUBLE_EQ(estimate_speedup({{1, 1, 1}, 1, 0.5}, 100), 2);
  EXPECT_DOUBLE_EQ(estimate_whole_task_speedup(0), 1);
  EXPECT_DOUBLE_EQ(estimate_whole_task_speedup(5), 2.5);  // two rounds
  set_thread_count(original_thread_count);
}

TEST(DeviceCost, AutoSelectsFasterDeviceAndNamedDeviceIsKept) {
  EXPECT_TRUE(choose_device(Device(), host, {1e-6, 1e-4}).is_cpu());
  EXPECT_EQ(choose_device(Device(), host, {100, 1}).is_cuda(), !gpus().empty());
  EXPECT_TRUE(choose_device("cpu", host, {100, 1}).is_cpu());
  EXPECT_TRUE(choose_device(Device(), host, {100, 1, HUGE_VAL}).is_cpu());
}

TEST(DeviceCost, SetupIsNotEstimatedIfCpuIsFaster) {
  const auto estimate_setup_seconds = [] {
    ADD_FAILURE() << "the setup time was estimated";
    return 0.0;
  };
  const GpuCheck accept_gpu = [](int) { return std::nullopt; };
  EXPECT_TRUE(choose_device(Device(), host, 1, 2, estimate_setup_seconds, accept_gpu).is_cpu());
}

}  // namespace
}  // namespace femtobarn::device_cost
