#pragma once

// The interface between cluster_hits and the two back ends.

#include <vector>

#include "calo/clustering/request.hpp"
#include "calo/hits/hit_job.hpp"

namespace femtobarn::calo {

/// The validated arguments of cluster_hits. The geometry has one cell, and only supplies the layers
/// and the energy unit. `job` lacks what HitJob::make_clustering_job adds.
struct HitRequest : Request {
  HitRequest(const Hits& hits, const HitOptions& hit_options, const Options& options,
             Stream stream);
  HitRequest(const HitRequest&) = delete;
  HitRequest& operator=(const HitRequest&) = delete;
  ~HitRequest() = default;

  Hits hits;
  std::vector<i64> offsets;  ///< a copy in host memory
  HitInputs inputs{};        ///< without the pointers to the columns
};

/// Returns `requested` or, for "auto", the device that is estimated to be faster.
Device choose_hit_device(const HitRequest& request, const Device& requested);

Clusters cluster_hits_on_cpu(const HitRequest& request);
Clusters cluster_hits_on_gpu(const HitRequest& request);

}  // namespace femtobarn::calo
