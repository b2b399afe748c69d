// The search on the CPU. Seeding and following use all threads; the other stages are short, and run
// on the calling thread.

#include <algorithm>
#include <cstring>
#include <numeric>
#include <vector>

#include "core/dispatch.hpp"
#include "core/loops.hpp"
#include "tracks/finding/cpu/kernels.hpp"
#include "tracks/finding/search.hpp"

namespace femtobarn::tracks::finding {
namespace {

struct CpuExecutor {
  InstructionSet instruction_set;
  int gpu = host;
  Stream stream{};

  static void clear(void* memory, std::size_t bytes) { std::memset(memory, 0, bytes); }

  template <class Stage>
  [[gnu::noinline]] static void for_each(const Job& shared_job, int count, const Stage& stage) {
    const Job job = shared_job;  // stores through its pointers cannot alias a local copy
    serial_loop(count, [&](std::size_t i) { stage(job, static_cast<int>(i)); });
  }

  template <class First, class Second>
  [[gnu::noinline]] static void iterate(const Job& shared_job, int count, const First& first,
                                        const Second& second) {
    const Job job = shared_job;
    bool is_active = true;
    for (int round = 0; is_active; ++round) {
      InterruptScope::poll();
      is_active = false;
      for (int i = count - 1; i >= 0; --i) is_active |= first(job, i, round);
      for (int i = 0; i < count; ++i) second(job, i);
    }
  }

  static void scan(int* values, int count) {
    values[count] = 0;
    std::exclusive_scan(values, values + count + 1, values, 0);
  }

  static int read(const int* value) { return *value; }

  void find_seeds(const Job& job) const {
    for_each_chunk(job, job.free_count, seed_chunk_size,
                   dispatch_instruction_set(instruction_set, []<InstructionSet Set>() {
                     return &find_seed_chunk<Set>;
                   }));
  }

  void follow_candidates(const Job& job) const {
    for_each_chunk(job, job.candidate_count, candidate_chunk_size,
                   dispatch_instruction_set(instruction_set, []<InstructionSet Set>() {
                     return &follow_candidate_chunk<Set>;
                   }));
  }

  static void for_each_chunk(const Job& job, int count, int chunk_size,
                             void (*kernel)(const Job&, int, int)) {
    parallel_for(count_chunks(count, chunk_size), [&](std::size_t chunk, int) {
      const int begin = static_cast<int>(chunk) * chunk_size;
      kernel(job, begin, std::min(begin + chunk_size, count));
    });
  }
};

}  // namespace

void search_group_on_cpu(const Plan& plan, EventGroup& group, GroupScratch& scratch,
                         InstructionSet instruction_set) {
  CpuExecutor executor{instruction_set};
  GroupSearch(executor, plan, group, scratch).run();
}

}  // namespace femtobarn::tracks::finding
