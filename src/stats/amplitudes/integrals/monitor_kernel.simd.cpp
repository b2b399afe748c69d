#include "stats/amplitudes/integrals/monitor_kernel.hpp"

#include "core/simd.hpp"

namespace femtobarn::amplitudes {

template <InstructionSet>
void add_monitor_intensities(std::span<const MonitorTerm> terms, std::size_t count,
                             MonitorBlock& intensities) {
  using simd::Pack;
  for (std::size_t row = 0; row < count; row += simd::lanes) {
    std::array<Pack, 2 * monitor_count> sums{};
    for (const MonitorTerm& term : terms) {
      const Pack value = simd::load(term.values + row);
      for (std::size_t k = 0; k < sums.size(); ++k) sums[k] += term.factors[k] * value;
    }
    for (std::size_t m = 0; m < monitor_count; ++m) {
      double* const intensity = &intensities[m][row];
      const Pack total =
          simd::load(intensity) + sums[2 * m] * sums[2 * m] + sums[2 * m + 1] * sums[2 * m + 1];
      simd::store(intensity, total);
    }
  }
}

template void add_monitor_intensities<simd::instruction_set>(std::span<const MonitorTerm>,
                                                             std::size_t, MonitorBlock&);

}  // namespace femtobarn::amplitudes
