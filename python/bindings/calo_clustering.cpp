#include <nanobind/stl/array.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <bit>

#include "bindings.hpp"
#include "core/error_message.hpp"
#include "femtobarn/calo/cluster.hpp"
#include "femtobarn/calo/hits.hpp"
#include "femtobarn/core/error.hpp"

namespace femtobarn::python {
namespace {

using namespace nb::literals;
using calo::Clusters;
using calo::Geometry;
using calo::Options;

using ArraysByName = nb::typed<nb::dict, nb::str, OutputArray>;

/// Views of the arrays of a call, which this object keeps alive.
class CallArrays {
 public:
  explicit CallArrays(const ArraysByName& arrays) {
    const auto load_array = [&]<class T>(const char* name, View<const T>& target) {
      if (!arrays.contains(name)) return;
      // Python has already converted the dtype. Ids may be signed or unsigned.
      const auto& array = owners_.emplace_back(nb::cast<AnyArray>(arrays[name], false));
      target = {static_cast<const T*>(array.data()), array.nbytes() / sizeof(T),
                get_gpu_index(array)};
    };
    load_array("energy", events.energy);
    load_array("offsets", events.offsets);
    load_array("cells", events.cells);
    load_array("ids", events.ids);
    load_array("noise", events.noise);
    load_array("time", events.time);
    load_array("time_valid", events.time_valid);
    load_array("bad", events.bad);
    load_array("recovered", events.recovered);
    load_array("quality", events.quality);
    load_array("quality_valid", events.quality_valid);
    load_array("hv_correction", events.hv_correction);
    load_array("position", hits.position);
    load_array("threshold", hits.threshold);
    load_array("distance", hits.distance);
    load_array("layer", hits.layer);
    hits.energy = events.energy;
    hits.offsets = events.offsets;
    hits.noise = events.noise;
    hits.time = events.time;
    hits.bad = events.bad;
    load_array("clusters.event_offsets", clusters.event_offsets);
    load_array("clusters.cell_offsets", clusters.cell_offsets);
    load_array("clusters.cells", clusters.cells);
    load_array("clusters.weights", clusters.weights);
  }

  calo::Events events;
  calo::Hits hits;
  calo::ClusterLists clusters;

 private:
  using AnyArray = nb::ndarray<nb::ro, nb::c_contig>;
  std::vector<AnyArray> owners_;
};

Stream to_stream(std::uintptr_t handle) { return {std::bit_cast<void*>(handle)}; }

struct PendingState {
  CallArrays arrays;
  calo::PendingClusters clusters;
};

PendingState start_clustering(const Geometry& geometry, const ArraysByName& arrays_by_name,
                              const Options& options, std::string_view device,
                              std::uintptr_t stream) {
  CallArrays arrays(arrays_by_name);
  const GilRelease unlocked;
  calo::PendingClusters clusters(geometry, arrays.events, options, device, to_stream(stream));
  return {std::move(arrays), std::move(clusters)};
}

Clusters wait_for_clusters(PendingState& self) {
  // The move happens under the GIL, so that only one of several threads obtains the call.
  calo::PendingClusters pending = std::move(self.clusters);
  const GilRelease unlocked;
  return pending.wait();
}

template <auto stage>
Clusters run_stage(const Geometry& geometry, const ArraysByName& arrays_by_name,
                   const Options& options, std::string_view device, std::uintptr_t stream) {
  const CallArrays arrays(arrays_by_name);
  const GilRelease unlocked;
  return stage(geometry, arrays.events, arrays.clusters, options, device, to_stream(stream));
}

Clusters cluster_hits(const ArraysByName& arrays_by_name, const calo::HitOptions& hit_options,
                      const Options& options, std::string_view device, std::uintptr_t stream) {
  const CallArrays arrays(arrays_by_name);
  const GilRelease unlocked;
  return calo::cluster_hits(arrays.hits, hit_options, options, device, to_stream(stream));
}

/// Returns an array (4, n_clusters) of px, py, pz and the energy.
OutputArray compute_four_vectors(const Clusters& clusters) {
  const std::size_t count = clusters.size();
  Array<double> components(4 * count);
  {
    const GilRelease unlocked;
    std::size_t i = 0;
    for (const auto& [px, py, pz, energy] : calo::to_four_vectors(clusters)) {
      components[i] = px;
      components[count + i] = py;
      components[2 * count + i] = pz;
      components[3 * count + i++] = energy;
    }
  }
  return to_python(std::move(components), {4, count});
}

template <auto member>
OutputArray get_result_array(nb::pointer_and_handle<Clusters> self) {
  auto& array = self.p->*member;
  using T = std::remove_reference_t<decltype(*array.data())>;
  return to_python(array.data(), array.gpu(), self.h, nb::dtype<T>(), {array.size()});
}

OutputArray get_moment(nb::pointer_and_handle<Clusters> self, std::string_view name) {
  const calo::Moment moment = calo::parse_moment(name);
  const View<const float> values = (*self.p)[moment];
  std::vector<std::size_t> shape{self.p->size()};
  if (is_per_layer(moment)) shape.push_back(self.p->n_layers);
  return to_python(const_cast<float*>(values.data()), values.gpu(), self.h, nb::dtype<float>(),
                   shape);
}

/// Constructs a result in host memory from the arrays of a pickled one.
void restore_clusters(Clusters* self, const ArraysByName& arrays, const ArraysByName& moments) {
  Clusters result;
  const auto load_array = [&]<class T>(const char* name, Array<T>& target) {
    target = {view(nb::cast<Input<T>>(arrays[name])), host};
  };
  load_array("event_offsets", result.event_offsets);
  load_array("cell_offsets", result.cell_offsets);
  load_array("cells", result.cells);
  load_array("weights", result.weights);
  load_array("status", result.status);
  load_array("non_finite_cells", result.non_finite_cells);
  load_array("late_cells", result.late_cells);
  if (result.cell_offsets.empty()) throw ArgumentError("cell_offsets is empty; it must start at 0");
  result.stride = result.size();
  std::vector<float> values;
  for (const auto [name, array] : moments) {
    const auto moment = calo::parse_moment(nb::cast<std::string_view>(name));
    const auto column = nb::cast<nb::ndarray<const float, nb::c_contig, nb::device::cpu>>(array);
    if (result.n_layers == 0 && column.ndim() == 2) result.n_layers = column.shape(1);
    if (column.size() != result.size() * (is_per_layer(moment) ? result.n_layers : 1)) {
      throw ArgumentError(format_message("the moment ", get_moment_name(moment), " has ",
                                         column.size(), " values for ", result.size(),
                                         " clusters"));
    }
    result.moments.push_back(moment);
    values.insert(values.end(), column.data(), column.data() + column.size());
  }
  result.values = {values, host};
  new (self) Clusters(std::move(result));
}

std::vector<std::string_view> list_moment_names(const std::vector<calo::Moment>& moments) {
  std::vector<std::string_view> result;
  result.reserve(moments.size());
  for (const calo::Moment moment : moments) result.push_back(get_moment_name(moment));
  return result;
}

void bind_calo(nb::module_& module) {
  nb::class_<Clusters>(module, "Clusters")
      .def("__init__", &restore_clusters, "arrays"_a, "moments"_a)
      .def("event_offsets", &get_result_array<&Clusters::event_offsets>)
      .def("cell_offsets", &get_result_array<&Clusters::cell_offsets>)
      .def("cells", &get_result_array<&Clusters::cells>)
      .def("weights", &get_result_array<&Clusters::weights>)
      .def("status", &get_result_array<&Clusters::status>)
      .def("non_finite_cells", &get_result_array<&Clusters::non_finite_cells>)
      .def("late_cells", &get_result_array<&Clusters::late_cells>)
      .def("get_moment", &get_moment, "name"_a)
      .def("compute_four_vectors", &compute_four_vectors)
      .def("device", [](const Clusters& self) { return self.device.name(); })
      .def("size", &Clusters::size)
      .def("n_events", &Clusters::n_events)
      .def("moments", [](const Clusters& self) { return list_moment_names(self.moments); })
      .def("seconds", [](const Clusters& self) {
        std::vector<std::pair<std::string_view, double>> seconds;
        seconds.reserve(self.seconds.size());
        for (std::size_t i = 0; i < self.seconds.size(); ++i) {
          seconds.emplace_back(calo::stage_names[i], self.seconds[i]);
        }
        return seconds;
      });
  nb::class_<PendingState>(module, "PendingClusters").def("wait", &wait_for_clusters);
  const auto bind_call = [&](const char* name, auto function) {
    module.def(name, function, "geometry"_a, "arrays"_a, "options"_a, "device"_a, "stream"_a);
  };
  bind_call("start_clustering", &start_clustering);
  bind_call("split", &run_stage<calo::split>);
  bind_call("moments", &run_stage<calo::moments>);
  nb::class_<calo::HitOptions>(module, "HitOptions")
      .def(nb::init())
      .def_rw("noise", &calo::HitOptions::noise)
      .def_rw("threshold", &calo::HitOptions::threshold)
      .def_rw("seed_energy", &calo::HitOptions::seed_energy)
      .def_rw("distance", &calo::HitOptions::distance)
      .def_rw("shower_radius", &calo::HitOptions::shower_radius)
      .def_rw("shower_direction", &calo::HitOptions::shower_direction)
      .def_rw("layers", &calo::HitOptions::layers)
      .def_rw("energy_unit", &calo::HitOptions::energy_unit);
  module.def("cluster_hits", &cluster_hits, "arrays"_a, "hit_options"_a, "options"_a, "device"_a,
             "stream"_a);
  module.attr("MAX_LAYERS") = calo::max_layers;
  module.def("standard_moments", [] { return list_moment_names(calo::standard_moments()); });
  module.def("all_moments", [] { return list_moment_names(calo::all_moments()); });
}

const Registration calo_registration("calo", bind_calo);

}  // namespace
}  // namespace femtobarn::python
