#pragma once

#include <optional>

#include "stats/amplitudes/integrals/overlap_monitor.hpp"

namespace femtobarn::amplitudes {

/// The monitors at fixed parameter values, with a worker for each thread.
class MonitorPool {
 public:
  /// `monitor` and `values` must outlive the pool.
  MonitorPool(const OverlapMonitor& monitor, const Values& values);

  /// `index` is the worker of parallel_for().
  OverlapMonitor::Worker& get_worker(int index);

  /// Sets `scales` so that each wave has the norm 1 on `points`.
  void normalise_waves(const WeightedPoints& points);

  MonitorSums sum_monitors(const WeightedPoints& points);

  std::vector<double> scales;  ///< by wave

 private:
  static constexpr std::size_t chunk_size = 512;

  const OverlapMonitor& monitor_;
  const Values& values_;
  std::vector<std::optional<OverlapMonitor::Worker>> workers_;
};

}  // namespace femtobarn::amplitudes
