#include <vector>

#include "core/simd.hpp"
#include "core/thread_group.hpp"
#include "core/threads.hpp"
#include "femtobarn/core/array.hpp"
#include "stats/inference/toy_fits/template_toy.hpp"

namespace femtobarn::stats {
namespace {

/// One CPU thread, which processes rows of a matrix in SIMD packs.
struct PackThread : SerialLanes {
  using Pack = simd::Pack;
  static constexpr int pack_size = simd::lanes;

  /// An odd number of cache lines, so that a column does not fall into a few sets of the cache.
  static int get_stride(int size) { return size | minimize::panel_size; }
  [[gnu::always_inline]] static Pack load(const double* from) { return simd::load(from); }
  [[gnu::always_inline]] static void store(double* to, const Pack& pack) { simd::store(to, pack); }
  static void sync() {}
  static constexpr auto evaluate = evaluate_templates_on_cpu<simd::instruction_set>;
};

}  // namespace

template <InstructionSet>
void fit_template_toys_on_cpu(const TemplateToyJob& job, std::size_t toy_count) {
  const std::size_t matrix_size = job.count_matrix(PackThread::get_stride(job.variable_count));
  // Consecutive toys share the outputs' cache lines, so small toys go to one thread in groups.
  const std::size_t group_size = job.variable_count <= 128 ? 8 : 1;
  std::vector<Array<double>> memories(thread_count());
  parallel_for(count_chunks(toy_count, group_size), [&](std::size_t group, int worker) {
    Array<double>& memory = memories[worker];
    memory.reset(matrix_size + job.count_workspace());
    for (auto row = group * group_size; row < std::min(toy_count, (group + 1) * group_size); ++row)
      fit_template_toy<PackThread>(job, row, memory.data() + matrix_size, memory.data());
  });
}

template void fit_template_toys_on_cpu<simd::instruction_set>(const TemplateToyJob&, std::size_t);

}  // namespace femtobarn::stats
