#include "core/pipeline.hpp"

#include <gtest/gtest.h>

#include <atomic>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

namespace femtobarn {
namespace {

TEST(Pipeline, SingleWorkerStartsNextChunkBeforeFinishingPrevious) {
  std::string log;
  const auto make_stage = [&](const std::string& name) {
    return [&log, name](std::size_t chunk, int slot) {
      log += name + std::to_string(chunk) + "@" + std::to_string(slot) + " ";
    };
  };
  run_pipeline(0, 1, make_stage("start"), make_stage("finish"));
  EXPECT_EQ(log, "");
  run_pipeline(3, 1, make_stage("start"), make_stage("finish"));
  EXPECT_EQ(log, "start0@0 start1@1 finish0@0 start2@0 finish1@1 finish2@0 ");
}

TEST(Pipeline, WorkersFinishEachChunkOnceAndNeverReuseBusySlot) {
  constexpr int worker_count = 3;
  constexpr std::size_t chunk_count = 1000;
  constexpr std::size_t idle = chunk_count;
  std::vector<std::size_t> chunk_in_slot(std::size_t{slots_per_worker} * worker_count, idle);
  std::vector<std::atomic<int>> finish_counts(chunk_count);
  run_pipeline(
      chunk_count, worker_count,
      [&](std::size_t chunk, int slot) {
        EXPECT_EQ(std::exchange(chunk_in_slot.at(slot), chunk), idle);
      },
      [&](std::size_t chunk, int slot) {
        EXPECT_EQ(std::exchange(chunk_in_slot.at(slot), idle), chunk);
        ++finish_counts[chunk];
      });
  for (const auto& count : finish_counts) EXPECT_EQ(count, 1);
}

TEST(Pipeline, RethrowsExceptionOfStage) {
  const auto throw_at_chunk_five = [](std::size_t chunk, int) {
    if (chunk == 5) throw std::runtime_error("chunk 5");
  };
  EXPECT_THROW(run_pipeline(10, 2, throw_at_chunk_five, [](std::size_t, int) {}),
               std::runtime_error);
}

}  // namespace
}  // namespace femtobarn
