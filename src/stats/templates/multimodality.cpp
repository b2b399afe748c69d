#include "stats/templates/multimodality.hpp"

#include "core/thread_group.hpp"

namespace femtobarn::stats {

std::vector<int> find_multimodal_arguments(const TemplateTables& tables, const double* arguments,
                                           const double* observations, double* workspace) {
  std::vector<double> remainders(std::size_t{tables.argument_count} * multimodality_probe_count);
  SerialThreadGroup thread;
  const MultimodalityTest test(thread, tables, arguments, remainders.data());
  test.run(observations, workspace);
  std::vector<int> indices;
  for (std::uint32_t k = 0; k < tables.argument_count; ++k) {
    if (test.is_multimodal(k)) indices.push_back(static_cast<int>(k));
  }
  return indices;
}

}  // namespace femtobarn::stats
