#pragma once

// The interface between the public functions and the two back ends.

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "calo/event/job.hpp"
#include "calo/geometry/detector.hpp"

namespace femtobarn::calo {

/// The validated arguments of a call. `job` points at the geometry's host tables, and at the events
/// in the memory that they were given in.
struct Request {
  Request(const Geometry& geometry, const Events& events, const ClusterLists& input_clusters,
          FirstStage first_stage, const Options& options, Stream stream);

  /// Constructs a request without events, whose other members the caller sets.
  Request(Geometry geometry, Stream stream) : geometry(std::move(geometry)), stream(stream) {}

  /// Returns a result that has the device and the layout of the moments, but no arrays.
  [[nodiscard]] Clusters make_empty_result() const;

  /// Returns the index in the columns at which `event` starts. The events must be in host memory.
  [[nodiscard]] std::size_t get_first_entry(std::size_t event) const {
    return events.offsets.empty() ? event * job.tables.cell_count : events.offsets[event];
  }

  Geometry geometry;
  Events events;
  ClusterLists input_clusters;
  Device device;  ///< set by the caller, after validation
  Stream stream;
  std::size_t event_count = 0;
  std::vector<Moment> moments;
  Job job{};
};

/// Returns "host memory" or "cuda:N", for messages.
std::string describe_memory(int gpu);

/// Validates `options` against the geometry and the events' columns. Appends the moments that will
/// be computed to `moments`.
Plan make_plan(const Detector& detector, const Events& events, const Options& options,
               FirstStage first_stage, std::vector<Moment>& moments);

/// Owns copies of arrays that were given in another memory than the one that needs them.
class ArrayCopies {
 public:
  /// Returns `view` if it is already on `gpu`, which may be `host`, and otherwise a copy there.
  template <class T>
  View<const T> ensure_on(int gpu, View<const T> view, Stream stream = {}) {
    if (view.empty()) return {};
    if (view.gpu() == gpu) return view;
    buffers_.push_back(Array<T>(view, gpu, stream).release());
    return {static_cast<const T*>(buffers_.back().data()), view.size(), gpu};
  }

  ClusterLists ensure_on(int gpu, const ClusterLists& lists, Stream stream) {
    return {ensure_on(gpu, lists.event_offsets, stream), ensure_on(gpu, lists.cell_offsets, stream),
            ensure_on(gpu, lists.cells, stream), ensure_on(gpu, lists.weights, stream)};
  }

 private:
  std::vector<Buffer> buffers_;
};

inline InputClusters to_input_clusters(const ClusterLists& lists) {
  return {lists.event_offsets.data(), lists.cell_offsets.data(), lists.cells.data(),
          lists.weights.data()};
}

/// Returns `requested` or, for "auto", the device that is estimated to be faster.
Device choose_device(const Request& request, const Device& requested);

/// A call that a back end has started.
class PendingCall {
 public:
  PendingCall() = default;
  PendingCall(const PendingCall&) = delete;
  PendingCall& operator=(const PendingCall&) = delete;
  virtual ~PendingCall() = default;

  /// Completes the work and returns its result. Must be called at most once.
  virtual Clusters finish() = 0;
};

std::unique_ptr<PendingCall> start_on_cpu(Request request);
std::unique_ptr<PendingCall> start_on_gpu(Request request);

}  // namespace femtobarn::calo
