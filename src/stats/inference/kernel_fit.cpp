#include "stats/inference/kernel_fit.hpp"

#include <algorithm>

#include "core/threads.hpp"
#include "stats/inference/batch_cost.hpp"
#include "stats/likelihood/positivity_penalty.hpp"

namespace femtobarn::stats {

void KernelResults::discard_infeasible_minima(const LikelihoodGraph& graph,
                                              const FunctionGetter& get_function) {
  constexpr std::size_t chunk_size = 4;
  if (graph.positivity_conditions.empty()) return;
  const bool needs_rows =
      std::ranges::any_of(graph.positivity_conditions, [](const GuardedCondition& entry) {
        return !entry.condition.conditional_observables.empty();
      });
  const std::size_t set_count = get_set_count();
  parallel_for(count_chunks(set_count, chunk_size), [&](std::size_t chunk, int worker) {
    LikelihoodFunction& function = get_function(worker, std::nullopt);
    for (auto set = chunk * chunk_size; set < std::min(set_count, (chunk + 1) * chunk_size);
         ++set) {
      if (!is_regular(set) || function.get_penalty().are_guards_satisfied(get_values(set)))
        continue;
      // Without events the tolerance of a condition is at its strictest.
      needs_rows ? void(get_function(worker, set))
                 : function.set_data(std::vector<Sample>(count_samples(graph)), 0);
      if (function.get_penalty().evaluate_penalty(get_values(set)).violation != 0)
        values_[set * get_stride()] = std::nan("");
    }
  });
}

}  // namespace femtobarn::stats
