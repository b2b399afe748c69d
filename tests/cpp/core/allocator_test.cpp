#include <gtest/gtest.h>

#include "core/bump_allocator.hpp"
#include "core/workspace_pool.hpp"

namespace femtobarn {
namespace {

TEST(BumpAllocator, PadsArraysToOddCacheLineCounts) {
  const Buffer memory(512, host);
  for (void* const block : {static_cast<void*>(nullptr), memory.data()}) {
    BumpAllocator allocator(block);
    EXPECT_EQ(allocator.allocate<double>(32), block);
    EXPECT_EQ(allocator.allocate<int>(0), nullptr);
    EXPECT_EQ(allocator.used_bytes(), 384U);
    EXPECT_EQ(allocator.allocate<char>(1),
              block == nullptr ? nullptr : static_cast<char*>(block) + 384);
    EXPECT_EQ(allocator.used_bytes(), 512U);
  }
}

TEST(Arena, ReusesMemoryAfterReset) {
  Arena arena;
  int* const first = arena.allocate<int>(3);
  EXPECT_GE(arena.allocate<int>(1), first + 3);
  constexpr std::size_t large_count = 20 << 20;
  arena.allocate<char>(large_count)[large_count - 1] = 1;
  arena.reset();
  EXPECT_EQ(arena.allocate<int>(3), first);
}

TEST(WorkspacePool, ReusesWorkspacesOfTheSameDevice) {
  struct LabelledWorkspace : PooledWorkspace {
    explicit LabelledWorkspace(int value) : label(value) {}
    int label;
  };
  WorkspacePool pool;
  pool.release(host, pool.acquire<LabelledWorkspace>(host, 1));
  EXPECT_EQ(pool.acquire<LabelledWorkspace>(0, 2)->label, 2);
  auto workspace = pool.acquire<LabelledWorkspace>(host, 3);
  EXPECT_EQ(workspace->label, 1);
  EXPECT_EQ(pool.acquire<LabelledWorkspace>(host, 4)->label, 4);
  pool.release(host, std::move(workspace));
  pool.clear();
  EXPECT_EQ(pool.acquire<LabelledWorkspace>(host, 5)->label, 5);
}

}  // namespace
}  // namespace femtobarn
