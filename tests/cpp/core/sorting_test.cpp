#include <gtest/gtest.h>

#include <algorithm>
#include <numeric>
#include <random>
#include <vector>

#include "core/radix_sort.hpp"
#include "core/segmented_sort.hpp"

namespace femtobarn {
namespace {

TEST(Sorting, ArgsortEqualsStableSort) {
  std::mt19937_64 generator(1);
  for (const std::size_t count : {0, 1, 255, 256, 5000}) {
    for (const std::uint64_t mask : {0x0ULL, 0x7ULL, 0x8000'0F00'0000'0300ULL, ~0ULL}) {
      std::vector<std::int64_t> keys(count);
      for (std::int64_t& key : keys) key = static_cast<std::int64_t>(generator() & mask);
      constexpr std::int64_t first_index = 10;
      std::vector<std::int64_t> expected(count);
      std::iota(expected.begin(), expected.end(), first_index);
      std::stable_sort(expected.begin(), expected.end(), [&](std::int64_t a, std::int64_t b) {
        return keys[a - first_index] < keys[b - first_index];
      });
      std::vector<std::int64_t> indices(count);
      sort_indices_by_key(keys, indices, first_index);
      EXPECT_EQ(indices, expected) << count << " keys with the mask " << mask;
    }
  }
}

TEST(Sorting, FloatKeysPreserveOrder) {
  const std::vector<float> values = {-HUGE_VALF, -2, -1e-40F, 0, 1e-40F, 2, HUGE_VALF};
  for (std::size_t i = 1; i < values.size(); ++i) {
    EXPECT_LT(to_sort_key(values[i - 1]), to_sort_key(values[i]));
  }
  EXPECT_EQ(to_sort_key(-0.0F), to_sort_key(0.0F));
}

TEST(Sorting, MergeSortOrdersEachSegment) {
  const std::vector<std::uint32_t> offsets = {0, 1, 513, 516, 3000};
  std::vector<std::uint32_t> expected(offsets.back());
  std::iota(expected.begin(), expected.end(), 0);
  std::vector<std::uint32_t> keys = expected;
  std::mt19937_64 generator(2);
  for (std::size_t i = 1; i < offsets.size(); ++i) {
    std::shuffle(keys.begin() + offsets[i - 1], keys.begin() + offsets[i], generator);
  }
  const auto get_segment = [&](std::uint32_t key) {
    const auto end = std::upper_bound(offsets.begin(), offsets.end(), key);
    return SortSegment{end[-1], end[0] - end[-1]};
  };
  std::vector<std::uint32_t> buffer(keys.size());
  SerialThreadGroup threads;
  const std::uint32_t* const sorted =
      merge_sort_segments(threads, keys.data(), buffer.data(), 3000, 2484, get_segment);
  EXPECT_TRUE(std::equal(expected.begin(), expected.end(), sorted));
}

}  // namespace
}  // namespace femtobarn
