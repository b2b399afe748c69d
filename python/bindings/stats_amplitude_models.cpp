// The Dalitz plot, coefficients, and the evaluation of amplitude models. Models and their
// descriptions are shapes and records, which stats_models.cpp binds.

#include <nanobind/stl/array.h>
#include <nanobind/stl/complex.h>

#include "femtobarn/amplitudes/isobar.hpp"
#include "stats.hpp"

namespace femtobarn::python {
namespace {

using namespace nb::literals;
using ParticlePair = std::pair<int, int>;

/// Returns a binding of `method` that takes the pair as a tuple.
auto adapt_pair_method(graph::Expr (amplitudes::DalitzPlot::*method)(amplitudes::Pair) const) {
  return [method](const amplitudes::DalitzPlot& self, ParticlePair pair) {
    return (self.*method)({pair.first, pair.second});
  };
}

void bind_dalitz_plot(nb::module_& module) {
  using amplitudes::DalitzMap;
  using amplitudes::DalitzPlot;
  constexpr auto copy = nb::rv_policy::copy;
  nb::class_<DalitzPlot>(module, "DalitzPlot")
      .def(nb::init<const stats::Record&>(), "record"_a)
      .def_prop_ro("parent_mass", &DalitzPlot::parent_mass)
      .def_prop_ro("masses", &DalitzPlot::masses)
      .def_prop_ro("identical", &DalitzPlot::identical)
      .def_prop_ro("s12", &DalitzPlot::s12, copy)
      .def_prop_ro("s13", &DalitzPlot::s13, copy)
      .def_prop_ro("s23", &DalitzPlot::s23, copy)
      .def_prop_ro("is_inside", &DalitzPlot::is_inside)
      .def(
          "get_mass_range",
          [](const DalitzPlot& self, ParticlePair pair) {
            const auto [lower, upper] = self.get_mass_range({pair.first, pair.second});
            return std::pair(lower, upper);
          },
          "pair"_a)
      .def("get_squared_mass", adapt_pair_method(&DalitzPlot::get_squared_mass), "pair"_a)
      .def("get_breakup_momentum", adapt_pair_method(&DalitzPlot::get_breakup_momentum), "pair"_a)
      .def("get_bachelor_momentum", adapt_pair_method(&DalitzPlot::get_bachelor_momentum), "pair"_a)
      .def("get_cos_helicity", adapt_pair_method(&DalitzPlot::get_cos_helicity), "pair"_a)
      .def("get_m_prime", adapt_pair_method(&DalitzPlot::get_m_prime), "pair"_a)
      .def("get_theta_prime", adapt_pair_method(&DalitzPlot::get_theta_prime), "pair"_a)
      .def("get_square_jacobian", adapt_pair_method(&DalitzPlot::get_square_jacobian), "pair"_a);
  nb::class_<DalitzMap>(module, "DalitzMap")
      .def(nb::init<const stats::Record&>(), "record"_a)
      .def("make_expression", &DalitzMap::make_expression, "plot"_a, ReleaseGil());
}

void bind_wave_descriptions(nb::module_& module) {
  using namespace amplitudes;
  using Number = std::complex<double>;
  module.def(
      "make_cartesian",
      [](const std::string& name, Number start, bool fixed) {
        return ComplexExpr(Cartesian(name, start, fixed));
      },
      "name"_a, "start"_a, "fixed"_a);
  module.def(
      "make_polar",
      [](const std::string& name, Number start, bool fixed) {
        return ComplexExpr(Polar(name, start, fixed));
      },
      "name"_a, "start"_a, "fixed"_a);
  module.def(
      "make_cp_cartesian",
      [](const std::string& name, Number start, Number delta, bool fixed) {
        return Record(CpCartesian(name, start, delta, fixed));
      },
      "name"_a, "start"_a, "delta"_a, "fixed"_a);
  module.def(
      "make_cp_asymmetry", [](const Record& record) { return CpCoefficient(record).asymmetry(); },
      "coefficient"_a);
  module.def("get_line_squared_mass", get_line_squared_mass);
  module.def("get_line_momentum", get_line_momentum);
}

void bind_amplitude_functions(nb::module_& module) {
  module.def(
      "conjugate_isobar",
      [](const stats::Shape& model, std::optional<ParticlePair> exchange) {
        std::optional<amplitudes::Pair> pair;
        if (exchange) pair = {exchange->first, exchange->second};
        return stats::Shape(amplitudes::Isobar(model).conjugate(pair));
      },
      "model"_a, "exchange"_a.none(), ReleaseGil());
  module.def(
      "compute_amplitudes",
      [](const stats::Shape& model, const Columns& points, const stats::Values& values,
         std::string_view device) {
        std::vector<amplitudes::WaveValues> waves = call_without_gil(
            [&] { return amplitudes::compute_amplitudes(model, to_data(points), values, device); });
        // The arrays hold the real and the imaginary part of each value.
        std::vector<std::pair<std::string, std::vector<OutputArray>>> results(waves.size());
        for (std::size_t k = 0; k < waves.size(); ++k) {
          results[k].first = waves[k].name;
          results[k].second.reserve(waves[k].components.size());
          for (const auto& component : std::exchange(waves[k].components, {})) {
            const View parts(reinterpret_cast<const double*>(component.data()),
                             2 * component.size(), host);
            results[k].second.push_back(to_python(Array<double>(parts, host)));
          }
        }
        return results;
      },
      "model"_a, "points"_a, "values"_a, "device"_a);
  module.def(
      "compute_intensity",
      [](const stats::Shape& model, const Columns& points, const stats::Values& values,
         std::string_view device) {
        return to_python(call_without_gil(
            [&] { return amplitudes::compute_intensity(model, to_data(points), values, device); }));
      },
      "model"_a, "points"_a, "values"_a, "device"_a);
}

const Registration stats_amplitude_models_registration("stats", [](nb::module_& module) {
  bind_dalitz_plot(module);
  bind_wave_descriptions(module);
  bind_amplitude_functions(module);
});

}  // namespace
}  // namespace femtobarn::python
