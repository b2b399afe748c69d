// The bindings of the track fit and of the quantities that are derived from its result.

#include "tracks.hpp"

#include <nanobind/stl/array.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "femtobarn/tracks/derived.hpp"
#include "femtobarn/tracks/diagnostics.hpp"

namespace femtobarn::python {
namespace {

using namespace tracks;
using Point = std::array<double, 3>;
using ArrayPair = std::pair<OutputArray, OutputArray>;

/// `out` is an earlier result, whose memory is reused.
template <class Real>
Tracks<Real> fit_tracks(const Hits<Real>& hits, const Options<Real>& options, Workspace* workspace,
                        std::optional<std::uintptr_t> stream, const Tracks<Real>* out) {
  const GilRelease unlocked;
  if (workspace == nullptr) return fit(hits, options);
  Tracks<Real> result = out == nullptr ? Tracks<Real>() : *out;
  if (stream) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr): Python passes a stream as an integer
    fit_async(hits, options, result, *workspace, {reinterpret_cast<void*>(*stream)});
  } else {
    fit(hits, options, result, *workspace);
  }
  return result;
}

/// Binds a static function with the arguments of a fit. It returns
/// `action(hits, options, workspace, stream, out)`.
template <class Real, class Action>
void bind_fit_function(nb::class_<Tracks<Real>>& type, const char* name, Action action) {
  type.def_static(
      name,
      [action](const Input<Real>& position, const OptionalInput<Real>& covariance,
               const Input<std::int64_t>& offsets, const OptionalInput<Real>& strips,
               const OptionalInput<bool>& unknown_direction,
               const OptionalInput<Real>& drift_radius, const ScalarOrInput<Real>& field,
               const FieldMap* field_map, const ScalarOrInput<Real>& momentum, Method method,
               const ScalarOrInput<Real>& mass, const Point& reference,
               const OptionalInput<Real>& references, bool residuals, bool unbiased_residuals,
               bool end_states, bool hit_states, double outlier_chi2, int max_outliers,
               const std::string& device, const ScalarOrInput<Real>& thickness,
               const OptionalInput<Real>& normals, bool is_default_material,
               std::optional<double> radiation_length, const std::optional<Substance>& energy_loss,
               bool straggling, const std::vector<PassiveLayer>& passive,
               const std::optional<std::pair<Point, Point>>& beam_spot, Workspace* workspace,
               std::optional<std::uintptr_t> stream, const Tracks<Real>* out) {
        Options<Real> options{
            .field = view_scalar_or_array(field),
            .method = method,
            .material = ThinLayers<Real>{view_scalar_or_array(thickness), view_optional(normals),
                                         is_default_material},
            .mass = view_scalar_or_array(mass),
            .momentum = view_scalar_or_array(momentum),
            .reference = reference,
            .residuals = residuals,
            .outlier_chi2 = outlier_chi2,
            .max_outliers = max_outliers,
            .device = device,
            .energy_loss = energy_loss,
            .straggling = straggling,
            .passive = passive,
            .references = view_optional(references),
            .end_states = end_states,
            .unbiased_residuals = unbiased_residuals,
            .hit_states = hit_states};
        if (field_map != nullptr) options.field = *field_map;
        if (radiation_length) options.material = UniformMaterial{*radiation_length};
        if (beam_spot) options.beam_spot = BeamSpot{beam_spot->first, beam_spot->second};
        const Hits<Real> hits{
            view(position),        view_optional(covariance),        view(offsets),
            view_optional(strips), view_optional(unknown_direction), view_optional(drift_radius)};
        return action(hits, options, workspace, stream, out);
      },
      nb::arg("position"), nb::arg("covariance").none(), nb::arg("offsets"),
      nb::arg("strips").none(), nb::arg("unknown_direction").none(), nb::arg("drift_radius").none(),
      nb::arg("field"), nb::arg("field_map").none(), nb::arg("momentum"), nb::arg("method"),
      nb::arg("mass"), nb::arg("reference"), nb::arg("references").none(), nb::arg("residuals"),
      nb::arg("unbiased_residuals"), nb::arg("end_states"), nb::arg("hit_states"),
      nb::arg("outlier_chi2"), nb::arg("max_outliers"), nb::arg("device"), nb::arg("thickness"),
      nb::arg("normals").none(), nb::arg("is_default_material"), nb::arg("radiation_length").none(),
      nb::arg("energy_loss").none(), nb::arg("straggling"), nb::arg("passive"),
      nb::arg("beam_spot").none(), nb::arg("workspace").none(), nb::arg("stream").none(),
      nb::arg("out").none());
}

template <class Real>
void bind_fit(nb::class_<Tracks<Real>>& type) {
  bind_fit_function(type, "fit", &fit_tracks<Real>);
  bind_fit_function(type, "estimate_material",
                    [](const Hits<Real>& hits, const Options<Real>& options, auto... /*unused*/) {
                      return call_without_gil([&] { return estimate_material(hits, options); });
                    });
}

/// Calls `visit(name, member, width)` for each column of a result.
template <class Real, class Visitor>
void for_each_result_column(const Visitor& visit) {
  using T = Tracks<Real>;
  visit("d0", &T::d0, 1);
  visit("z0", &T::z0, 1);
  visit("phi", &T::phi, 1);
  visit("cot_theta", &T::cot_theta, 1);
  visit("q_over_pt", &T::q_over_pt, 1);
  visit("pt", &T::pt, 1);
  visit("eta", &T::eta, 1);
  visit("charge", &T::charge, 1);
  visit("status", &T::status, 1);
  visit("method", &T::method, 1);
  visit("covariance", &T::covariance, covariance_size);
  visit("chi2", &T::chi2, 1);
  visit("chi2_circle", &T::chi2_circle, 1);
  visit("chi2_line", &T::chi2_line, 1);
  visit("ndf", &T::ndf, 1);
  visit("residual", &T::residual, 2);
  visit("hit_chi2", &T::hit_chi2, 1);
  visit("outlier", &T::outlier, 1);
  visit("direction", &T::direction, 3);
  visit("drift_side", &T::drift_side, 1);
  visit("unbiased_residual", &T::unbiased_residual, 2);
  visit("unbiased_residual_factor", &T::unbiased_residual_factor, 3);
  visit("first_state", &T::first_state, end_state_size);
  visit("first_covariance", &T::first_covariance, covariance_size);
  visit("last_state", &T::last_state, end_state_size);
  visit("last_covariance", &T::last_covariance, covariance_size);
  visit("end_thickness", &T::end_thickness, 2);
  visit("hit_state", &T::hit_state, end_state_size);
  visit("hit_covariance", &T::hit_covariance, covariance_size);
  visit("hit_costs", &T::hit_costs, hit_costs_size);
  visit("offsets", &T::offsets, 1);
  visit("mass", &T::mass, 1);
  visit("field", &T::field, 1);
  visit("reference", &T::reference, 3);
}

/// The NumPy element type of a column of T.
template <class T>
using NumpyElement = std::conditional_t<std::is_enum_v<T>, std::uint8_t, T>;

using ColumnDict = nb::typed<nb::dict, std::string, NumpyArray>;

/// Constructs a result in host memory from the columns of a pickled one.
template <class Real>
void restore_tracks(Tracks<Real>* self, const ColumnDict& columns) {
  // Calls `visit(member, source, offset)` for each given column, and returns the total bytes.
  const auto lay_out_columns = [&](const auto& visit) {
    std::size_t offset = 0;
    for_each_result_column<Real>(
        [&]<class T>(const char* name, View<T> Tracks<Real>::* member, std::size_t) {
          if (!columns.contains(name)) return;
          const auto array = nb::cast<Input<NumpyElement<T>>>(columns[name]);
          visit.template operator()<T>(member, view(array), offset);
          offset += (array.nbytes() + 63) / 64 * 64;
        });
    return offset;
  };
  Tracks<Real> result;
  result.memory =
      std::make_shared<Buffer>(lay_out_columns([]<class>(auto, auto, std::size_t) {}), host);
  lay_out_columns([&]<class T>(auto member, auto source, std::size_t offset) {
    void* const target = static_cast<char*>(result.memory->data()) + offset;
    copy_bytes(target, host, source.data(), source.gpu(), source.size() * sizeof(T));
    result.*member = {static_cast<T*>(target), source.size()};
  });
  new (self) Tracks<Real>(std::move(result));
}

template <class Real>
void bind_derived_quantities(nb::class_<Tracks<Real>>& type) {
  using T = Tracks<Real>;
  type.def(
      "convert",
      [](const T& self, Convention convention, const ScalarOrInput<Real>& field) {
        const ScalarOrArray<Real> fields = view_scalar_or_array(field);
        auto result = call_without_gil([&] { return convert(self, convention, fields); });
        constexpr std::size_t n = parameter_count;
        return ArrayPair(to_python(std::move(result.parameters), {self.size(), n}),
                         to_python(std::move(result.covariance), {self.size(), n, n}));
      },
      nb::arg("convention"), nb::arg("field"));
  type.def("compute_momenta", [](const T& self) {
    auto result = call_without_gil([&] { return momentum(self); });
    return ArrayPair(to_python_rows(std::move(result.momentum), 3),
                     to_python_rows(std::move(result.covariance), 6));
  });
  type.def(
      "find_opposite_charge_pairs",
      [](const T& self, const OptionalInput<std::int64_t>& event, std::int64_t max_pairs) {
        auto pairs = call_without_gil(
            [&] { return find_opposite_charge_pairs(self, view_optional(event), max_pairs); });
        return ArrayPair(to_python(std::move(pairs.positive)),
                         to_python(std::move(pairs.negative)));
      },
      nb::arg("event").none(), nb::arg("max_pairs"));
  type.def("compute_chi2_probability", [](const T& self) {
    return to_python(call_without_gil([&] { return compute_chi2_probability(self); }));
  });
  type.def(
      "compute_sensor_residuals",
      [](const T& self, const Input<Real>& u, const Input<Real>& v) {
        return to_python_rows(
            call_without_gil([&] { return compute_sensor_residuals(self, view(u), view(v)); }), 2);
      },
      nb::arg("u"), nb::arg("v"));
  type.def(
      "compute_unbiased_residuals",
      [](const T& self, const Input<Real>& u, const Input<Real>& v) {
        auto result =
            call_without_gil([&] { return compute_unbiased_residuals(self, view(u), view(v)); });
        return ArrayPair(to_python_rows(std::move(result.residual), 2),
                         to_python_rows(std::move(result.error), 2));
      },
      nb::arg("u"), nb::arg("v"));
  type.def(
      "compute_error",
      [](const T& self, std::optional<Parameter> parameter) {
        return to_python(call_without_gil(
            [&] { return parameter ? compute_error(self, *parameter) : compute_pt_error(self); }));
      },
      nb::arg("parameter").none());
  type.def(
      "compute_pulls",
      [](const T& self, const HostInput<double>& truth) {
        return to_python(call_without_gil([&] { return compute_pulls(self, span(truth)); }));
      },
      nb::arg("truth"));
  type.def("fill_chi2_histogram", &fill_chi2_histogram<Real>, nb::call_guard<GilRelease>());
}

template <class Real>
void bind_tracks(nb::module_& module, const char* class_name) {
  using T = Tracks<Real>;
  nb::class_<T> type(module, class_name);
  type.def("__init__", &restore_tracks<Real>, nb::arg("columns"));
  for_each_result_column<Real>(
      [&]<class Element>(const char* name, View<Element> T::* member, std::size_t width) {
        // The array keeps the result's memory alive.
        type.def_prop_ro(name, [member, width](const T& self) {
          const View<Element> column = self.*member;
          std::vector<std::size_t> shape{column.size() / width};
          if (width > 1) shape.push_back(width);
          return to_python(column.data(), column.gpu(), nb::find(self),
                           nb::dtype<NumpyElement<Element>>(), shape);
        });
      });
  type.def(
      "set_model",
      [](T& self, const std::optional<FieldMap>& field_map,
         const std::optional<Substance>& energy_loss, bool straggling,
         std::vector<PassiveLayer> passive, double radiation_length, double field, double mass,
         const Point& reference, const std::optional<std::pair<Point, Point>>& beam_spot) {
        self.model = {field_map,        energy_loss, straggling, std::move(passive),
                      radiation_length, field,       mass,       reference};
        if (beam_spot) self.model.beam_spot = BeamSpot{beam_spot->first, beam_spot->second};
      },
      nb::arg("field_map").none(), nb::arg("energy_loss").none(), nb::arg("straggling"),
      nb::arg("passive"), nb::arg("radiation_length"), nb::arg("field"), nb::arg("mass"),
      nb::arg("reference"), nb::arg("beam_spot").none());
  type.def("__len__", &T::size);
  type.def_prop_ro("device", [](const T& self) { return self.device.name(); });
  bind_fit(type);
  bind_derived_quantities(type);
}

void bind_chi2_histogram(nb::module_& module) {
  module.attr("min_chi2_probability") = Chi2Histogram::min_probability;
  nb::class_<Chi2Summary>(module, "Chi2Summary")
      .def_ro("median_reduced_chi2", &Chi2Summary::median_reduced_chi2)
      .def_ro("improbable_fraction", &Chi2Summary::improbable_fraction);
  nb::class_<Chi2Histogram>(module, "Chi2Histogram")
      .def(nb::init<std::map<int, std::int64_t>, std::int64_t>(), nb::arg("counts"),
           nb::arg("improbable_count"))
      .def_ro("counts", &Chi2Histogram::counts)
      .def_ro("improbable_count", &Chi2Histogram::improbable_count)
      .def("summarize", &summarize_chi2_histogram);
}

std::vector<std::string_view> list_status_names() {
  std::vector<std::string_view> names(status_count);
  for (int i = 0; i < status_count; ++i) names[i] = get_status_name(static_cast<Status>(i));
  return names;
}

const Registration tracks_registration("tracks", [](nb::module_& module) {
  module.attr("min_hits") = min_hits;
  module.attr("max_hits") = max_hits;
  module.attr("max_hits_with_default_material") = max_hits_with_default_material;
  module.attr("default_thickness") = default_thickness;
  module.attr("pion_mass") = pion_mass;
  module.attr("muon_mass") = muon_mass;
  module.attr("gev_per_tesla_mm") = gev_per_tesla_mm;
  module.attr("default_max_pairs") = default_max_pairs;
  module.def("list_status_names", &list_status_names);
  nb::enum_<Method>(module, "Method")
      .value("broken_line", Method::broken_line)
      .value("riemann", Method::riemann)
      .value("prefit", Method::prefit);
  nb::enum_<Parameter>(module, "Parameter")
      .value("d0", Parameter::d0)
      .value("z0", Parameter::z0)
      .value("phi", Parameter::phi)
      .value("cot_theta", Parameter::cot_theta)
      .value("q_over_pt", Parameter::q_over_pt);
  nb::class_<MaterialEstimate>(module, "MaterialEstimate")
      .def_ro("scale", &MaterialEstimate::scale)
      .def_ro("error", &MaterialEstimate::error)
      .def_ro("track_count", &MaterialEstimate::track_count);
  nb::enum_<Convention>(module, "Convention")
      .value("acts", Convention::acts)
      .value("cms", Convention::cms)
      .value("edm4hep", Convention::edm4hep);
  nb::class_<Workspace>(module, "Workspace")
      .def(nb::init<>())
      .def("wait", &Workspace::wait, nb::call_guard<GilRelease>())
      .def("count_bytes", &Workspace::bytes, nb::call_guard<GilRelease>());
  bind_chi2_histogram(module);
  bind_tracks<float>(module, "Tracks32");
  bind_tracks<double>(module, "Tracks64");
  module.def(
      "compute_helix_points",
      [](const std::array<double, parameter_count>& parameters, double field,
         const HostInput<double>& position, const Point& reference, int point_count) {
        return to_python(
            compute_helix_points(parameters, field, span(position), reference, point_count));
      },
      nb::arg("parameters"), nb::arg("field"), nb::arg("position"), nb::arg("reference"),
      nb::arg("point_count"));
});

}  // namespace
}  // namespace femtobarn::python
