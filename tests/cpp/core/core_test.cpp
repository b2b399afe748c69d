#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <numeric>

#include "core/dispatch.hpp"
#include "core/random.hpp"
#include "core/threads.hpp"
#include "femtobarn/core/array.hpp"
#include "femtobarn/core/error.hpp"
#include "support/devices.hpp"

namespace femtobarn {
namespace {

using ::testing::IsSubstring;

TEST(Device, NamesRoundTrip) {
  for (const Device& device : devices()) EXPECT_EQ(Device(device.name()).name(), device.name());
  EXPECT_TRUE(Device("auto").is_auto());
  if (is_compiled(InstructionSet::baseline)) {
    EXPECT_EQ(Device("cpu:baseline").instruction_set(), InstructionSet::baseline);
  } else {
    EXPECT_THROW(Device("cpu:baseline"), DeviceError);
  }
}

TEST(Device, UnknownOrMissingDeviceThrows) {
  for (const char* name : {"gpu", "cuda:", "cuda:-1", "cuda:0x", "cpu:neon", ""}) {
    EXPECT_PRED_FORMAT2(IsSubstring, "unknown",
                        get_error_message<ArgumentError>([&] { Device{name}; }));
  }
  EXPECT_PRED_FORMAT2(IsSubstring, "cuda:99",
                      get_error_message<DeviceError>([] { Device{"cuda:99"}; }));
}

// The known-answer vectors that Philox's authors publish.
TEST(Random, MatchesPublishedVectors) {
  Random zeros(0, 0);
  EXPECT_EQ(zeros.bits(), 0xe169c58d6627e8d5);
  EXPECT_EQ(zeros.bits(), 0x9b00dbd8bc57ac4c);
  Random digits_of_pi(0x299f31d0a4093822, 0x0370734413198a2e, 0x85a308d3243f6a88);
  EXPECT_EQ(digits_of_pi.bits(), 0x94fdccebd16cfe09);
  EXPECT_EQ(digits_of_pi.bits(), 0x24126ea15001e420);
}

std::size_t sum_task_indices(std::size_t tasks) {
  std::atomic<std::size_t> sum = 0;
  parallel_for(tasks, [&](std::size_t task, int) { sum += task; });
  return sum;
}

TEST(Threads, RunEachTaskOnce) { EXPECT_EQ(sum_task_indices(1000), 499500U); }

TEST(Threads, PropagateExceptions) {
  const auto body = [](std::size_t task, int) {
    if (task == 7) throw ArgumentError("seven");
  };
  EXPECT_EQ(get_error_message<ArgumentError>([&] { parallel_for(100, body); }), "seven");
}

TEST(Threads, WorkAfterFork) {
  sum_task_indices(100);
  const pid_t child = fork();
  if (child == 0) {
    alarm(20);
    _exit(sum_task_indices(100) == 4950 ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

using Arrays = DeviceTest;
FEMTOBARN_ON_EVERY_DEVICE(Arrays);

TEST_P(Arrays, CopyToDeviceAndBack) {
  for (const std::size_t size : {0, 1, 1000, 7'000'001}) {
    std::vector<int> numbers(size);
    std::iota(numbers.begin(), numbers.end(), 5);
    const Array<int> copy(numbers, GetParam().gpu());
    EXPECT_EQ(copy.gpu(), GetParam().gpu());
    EXPECT_TRUE(to_vector(copy) == numbers);
  }
}

}  // namespace
}  // namespace femtobarn
