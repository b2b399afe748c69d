#include "stats/amplitudes/integrals/monitor_pool.hpp"

#include <cmath>

#include "core/threads.hpp"

namespace femtobarn::amplitudes {

MonitorPool::MonitorPool(const OverlapMonitor& monitor, const Values& values)
    : monitor_(monitor), values_(values), workers_(thread_count()) {}

OverlapMonitor::Worker& MonitorPool::get_worker(int index) {
  if (!workers_[index]) workers_[index].emplace(monitor_, values_);
  workers_[index].value().set_scales(scales);
  return workers_[index].value();
}

void MonitorPool::normalise_waves(const WeightedPoints& points) {
  const std::size_t wave_count = monitor_.wave_count;
  const std::size_t chunk_count = count_chunks(points.weights.size(), chunk_size);
  std::vector<double> norms(chunk_count * wave_count);
  parallel_for(chunk_count, [&](std::size_t chunk, int worker) {
    get_worker(worker).add_norms(points, chunk * chunk_size,
                                 std::min((chunk + 1) * chunk_size, points.weights.size()),
                                 std::span(norms).subspan(chunk * wave_count, wave_count));
  });
  scales.assign(wave_count, 0);
  for (std::size_t k = 0; k < norms.size(); ++k) scales[k % wave_count] += norms[k];
  for (double& scale : scales) scale = scale > 0 ? 1 / std::sqrt(scale) : 0;
}

MonitorSums MonitorPool::sum_monitors(const WeightedPoints& points) {
  std::vector<MonitorSums> sums(count_chunks(points.weights.size(), chunk_size));
  parallel_for(sums.size(), [&](std::size_t chunk, int worker) {
    const std::size_t first = chunk * chunk_size;
    std::vector<MonitorSums> monitors(std::min(chunk_size, points.weights.size() - first));
    std::vector<std::uint8_t> is_masked(monitors.size());
    get_worker(worker).evaluate(points, first, monitors, is_masked);
    for (std::size_t k = 0; k < monitors.size(); ++k)
      add_scaled_sums(points.weights[first + k], monitors[k], sums[chunk]);
  });
  MonitorSums total{};
  for (const MonitorSums& sum : sums) add_scaled_sums(1, sum, total);
  return total;
}

}  // namespace femtobarn::amplitudes
