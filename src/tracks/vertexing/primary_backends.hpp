#pragma once

// The distribution of the search for primary vertices, and the assembly of its result.

#include "tracks/vertexing/primary_event.hpp"

namespace femtobarn::tracks {

/// Processes the event `job.first_event` on the calling thread.
template <InstructionSet>
void find_event_vertices(const PrimaryJob& job);

namespace gpu {
/// Processes `event_count` events from `job.first_event` on, one for each block, and waits.
void find_event_vertices(const PrimaryJob& job, int event_count, int gpu);
}  // namespace gpu

/// Copies an event's records to the result's columns, and makes its labels rows of the batch.
struct PrimaryGatherOperation {
  const PrimaryRecord* records;
  const std::int64_t *track_offsets, *vertex_offsets;
  std::int64_t event_count;
  Vector3<double>* position;
  Symmetric3<double>* covariance;
  double *chi2, *ndf, *sum_pt2;
  std::int32_t* n_tracks;
  VertexStatus* status;
  std::int64_t* labels;

  /// An event has at least two tracks for each vertex, so each track can copy one record.
  FEMTOBARN_HOST_DEVICE void operator()(std::int64_t track) const {
    std::int64_t event = 0;
    for (std::int64_t remaining = event_count; remaining > 1; remaining -= remaining / 2)
      event += track_offsets[event + remaining / 2] <= track ? remaining / 2 : 0;
    if (labels[track] >= 0) labels[track] += vertex_offsets[event];
    const std::int64_t rank = track - track_offsets[event];
    const std::int64_t row = vertex_offsets[event] + rank;
    if (row >= vertex_offsets[event + 1]) return;
    const PrimaryRecord& record = records[track_offsets[event] / 2 + rank];
    position[row] = record.position;
    covariance[row] = record.covariance;
    chi2[row] = record.chi2;
    ndf[row] = record.ndf;
    sum_pt2[row] = record.sum_pt2;
    n_tracks[row] = record.track_count;
    status[row] = record.status;
  }
};

}  // namespace femtobarn::tracks
