// The public clustering functions, which validate their arguments and dispatch to a back end.

#include "femtobarn/calo/cluster.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "calo/clustering/hit_request.hpp"
#include "calo/clustering/request.hpp"
#include "core/error_message.hpp"
#include "core/gpu.hpp"
#include "core/loops.hpp"
#include "femtobarn/calo/hits.hpp"

namespace femtobarn::calo {
namespace {

void require_input_device(const Request& request) {
  const Device& device = request.device;
  const int input_gpu = request.events.energy.gpu();
  if (input_gpu != host && input_gpu != device.gpu()) {
    throw_error("the events are on cuda:", input_gpu, ", but device is '", device.name(),
                "'; move the events, or use that GPU");
  }
}

std::unique_ptr<PendingCall> start_call(Request request, Device device) {
  request.device = device = choose_device(request, device);
  require_input_device(request);
  if constexpr (cuda::is_built) {
    if (device.is_cuda()) return start_on_gpu(std::move(request));
  }
  return start_on_cpu(std::move(request));
}

}  // namespace

View<const float> Clusters::operator[](Moment moment) const {
  std::size_t column = 0;
  for (const Moment stored_moment : moments) {
    const std::size_t width = is_per_layer(stored_moment) ? n_layers : 1;
    if (stored_moment == moment) return values.view().subview(column * stride, size() * width);
    column += width;
  }
  throw_error("the moment ", get_moment_name(moment),
              " was not computed; add it to the option moments");
}

Clusters cluster(const Geometry& geometry, const Events& events, const Options& options,
                 Device device, Stream stream) {
  return PendingClusters(geometry, events, options, device, stream).wait();
}

Clusters split(const Geometry& geometry, const Events& events, const ClusterLists& parents,
               const Options& options, Device device, Stream stream) {
  const ClusterLists unweighted_parents{parents.event_offsets, parents.cell_offsets, parents.cells};
  return start_call({geometry, events, unweighted_parents, FirstStage::split, options, stream},
                    device)
      ->finish();
}

Clusters moments(const Geometry& geometry, const Events& events, const ClusterLists& clusters,
                 const Options& options, Device device, Stream stream) {
  return start_call({geometry, events, clusters, FirstStage::moments, options, stream}, device)
      ->finish();
}

Clusters cluster_hits(const Hits& hits, const HitOptions& hit_options, const Options& options,
                      Device device, Stream stream) {
  HitRequest request(hits, hit_options, options, stream);
  request.device = choose_hit_device(request, device);
  require_input_device(request);
  if constexpr (cuda::is_built) {
    if (request.device.is_cuda()) return cluster_hits_on_gpu(request);
  }
  return cluster_hits_on_cpu(request);
}

std::vector<FourVector> to_four_vectors(const Clusters& clusters) {
  for (const Moment moment : {Moment::center_x, Moment::center_y, Moment::center_z}) {
    if (std::ranges::count(clusters.moments, moment) == 0) {
      throw_error("four-vectors need the clusters' centroids; add center_x, center_y and center_z ",
                  "to the option moments");
    }
  }
  const std::vector<float> x = to_vector(clusters[Moment::center_x]);
  const std::vector<float> y = to_vector(clusters[Moment::center_y]);
  const std::vector<float> z = to_vector(clusters[Moment::center_z]);
  const std::vector<float> energy = to_vector(clusters[Moment::energy]);
  const std::vector<float> eta = to_vector(clusters[Moment::eta]);
  const std::vector<float> phi = to_vector(clusters[Moment::phi]);
  std::vector<FourVector> vectors(clusters.size());
  parallel_loop(vectors.size(), 1 << 14, [&](std::size_t i) {
    // Near the z axis, the means of eta and phi over the cells do not point at the cluster.
    if (const double distance = std::hypot(double{x[i]}, double{y[i]}, double{z[i]});
        distance > 0) {
      vectors[i] = {x[i] / distance * energy[i], y[i] / distance * energy[i],
                    z[i] / distance * energy[i], energy[i]};
      return;
    }
    // A cluster without a positive cell has no centroid.
    const double pt = energy[i] / std::cosh(double{eta[i]});
    vectors[i] = {pt * std::cos(double{phi[i]}), pt * std::sin(double{phi[i]}),
                  energy[i] * std::tanh(double{eta[i]}), energy[i]};
  });
  return vectors;
}

PendingClusters::PendingClusters(const Geometry& geometry, const Events& events,
                                 const Options& options, Device device, Stream stream)
    : call_(start_call({geometry, events, {}, FirstStage::grow, options, stream}, device)) {}

PendingClusters::PendingClusters(PendingClusters&&) noexcept = default;
PendingClusters& PendingClusters::operator=(PendingClusters&&) noexcept = default;
PendingClusters::~PendingClusters() = default;

Clusters PendingClusters::wait() {
  if (!call_) throw_error("wait() has already been called on this PendingClusters");
  return std::exchange(call_, nullptr)->finish();
}

}  // namespace femtobarn::calo
