// Bindings of sWeights and of their source.

#include <nanobind/stl/tuple.h>

#include "host_arrays.hpp"
#include "stats.hpp"
#include "stats/likelihood/sweight_uncertainty.hpp"

namespace femtobarn::python {
namespace {

using namespace stats;
using namespace nb::literals;

struct SWeightFitHandle {
  std::shared_ptr<const SWeightFit> fit;
};

/// `parameters` is a Values or a Result.
template <class Parameters>
std::tuple<std::vector<OutputArray>, SWeightFitHandle> compute_sweight_arrays(
    const Shape& model, const Columns& data, const Parameters& parameters,
    const LikelihoodOptions& options) {
  SWeightList components =
      call_without_gil([&] { return sweights(Sum(model), to_data(data), parameters, options); });
  const SWeightFitHandle handle{components[0].source->fit};
  std::vector<OutputArray> arrays;
  for (Array<double>& weights : components) arrays.push_back(to_python(std::move(weights)));
  return {std::move(arrays), handle};
}

void attach_sweight_source(const SWeightFitHandle& self, LikelihoodOptions& options,
                           const Numbers& selection,
                           const std::optional<HostInput<std::uint64_t>>& rows) {
  const SWeightFit::Definition& fit = self.fit->definition;
  SWeightSource source{self.fit, selection};
  if (rows) source.rows.emplace(rows->data(), rows->data() + rows->size());
  const auto is_outside = [&](std::size_t row) { return row >= fit.columns[0].size(); };
  if (selection.size() != fit.yields.size() ||
      (source.rows && std::ranges::any_of(*source.rows, is_outside)))
    throw ArgumentError("selection and rows do not match the fit of the sWeights");
  options.weights.source = std::make_shared<const SWeightSource>(std::move(source));
}

const Registration stats_sweights_registration("stats", [](nb::module_& module) {
  nb::class_<SWeightFitHandle>(module, "SWeightFit")
      .def("attach_source", &attach_sweight_source, "options"_a, "selection"_a, "rows"_a.none())
      .def("copy_columns", [](const SWeightFitHandle& self) {
        const SWeightFit::Definition& fit = self.fit->definition;
        std::map<std::string, NumpyArray> columns;
        for (std::size_t k = 0; k < fit.columns.size(); ++k)
          columns.emplace(fit.observables[k].name(), to_array(to_vector(fit.columns[k])));
        return columns;
      });
  module.def("sweights", &compute_sweight_arrays<Values>, "model"_a, "data"_a, "values"_a,
             "options"_a);
  module.def("sweights", &compute_sweight_arrays<Result>, "model"_a, "data"_a, "values"_a,
             "options"_a);
});

}  // namespace
}  // namespace femtobarn::python
