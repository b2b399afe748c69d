// Bindings of likelihoods and of their inputs.

#include <nanobind/stl/function.h>
#include <nanobind/stl/tuple.h>

#include "host_arrays.hpp"
#include "stats.hpp"

namespace femtobarn::python {
namespace {

using namespace stats;
using namespace nb::literals;

/// The fields of an EvaluationRequest, as a tuple that Python can pickle.
using RequestTuple = std::tuple<int, Numbers, std::size_t>;

/// The entries of CategoryCounts, whose keys are lists and so cannot be those of a dict.
using CategoryCountList = std::vector<std::pair<Numbers, std::size_t>>;

/// The branch, the events and the weights of a ChannelData.
using ChannelTuple = std::tuple<Numbers, std::map<std::string, NumpyArray>, NumpyArray>;

ChannelTuple to_channel_tuple(ChannelData channel) {
  std::map<std::string, NumpyArray> events;
  for (auto& [name, column] : channel.events) events.emplace(name, to_python(std::move(column)));
  return {channel.branch, std::move(events), to_python(std::move(channel.weights))};
}

void bind_likelihood_inputs(nb::module_& module) {
  nb::class_<Constraint>(module, "Constraint")
      .def(nb::init<std::vector<Expr>, Numbers, const Numbers&>(), "quantities"_a, "means"_a,
           "covariance"_a)
      .def_static("make_independent", &Constraint::make_independent, "quantities"_a, "means"_a,
                  "sigmas"_a)
      .def_static(
          "make_poisson",
          [](const Expr& quantity, double count) -> Constraint {
            return PoissonConstraint(quantity, count);
          },
          "quantity"_a, "count"_a)
      .def_static(
          "make_log_normal",
          [](const Expr& quantity, double median, double kappa) -> Constraint {
            return LogNormalConstraint(quantity, median, kappa);
          },
          "quantity"_a, "median"_a, "kappa"_a);
  nb::class_<Histogram>(module, "Histogram")
      .def(
          "__init__",
          [](Histogram* self, const std::vector<std::pair<std::string, Numbers>>& axes,
             const Input<double>& counts, const Input<double>& variances) {
            new (self) Histogram{{}, to_vector(view(counts)), to_vector(view(variances))};
            for (const auto& [name, edges] : axes) self->axes.push_back({name, edges});
          },
          "axes"_a, "counts"_a, "variances"_a);
  nb::class_<LikelihoodOptions>(module, "LikelihoodOptions")
      .def(
          "__init__",
          [](LikelihoodOptions* self, std::string_view device,
             const std::optional<AnyColumn>& weights, const Pairs& ranges,
             const std::vector<Constraint>& constraints, bool is_chi_square, bool is_partition,
             std::size_t excluded, std::size_t excluded_by_category,
             const CategoryNames& category_names) {
            new (self)
                LikelihoodOptions{device,
                                  weights ? std::optional(to_column(*weights)) : std::nullopt,
                                  to_ranges(ranges),
                                  constraints,
                                  is_chi_square ? Statistic::chi_square : Statistic::poisson,
                                  is_partition,
                                  excluded,
                                  excluded_by_category,
                                  category_names};
          },
          "device"_a, "weights"_a.noconvert().none(), "ranges"_a, "constraints"_a,
          "is_chi_square"_a, "is_partition"_a, "excluded"_a, "excluded_by_category"_a,
          "category_names"_a, nb::keep_alive<1, 3>());
}

void bind_likelihood(nb::module_& module) {
  nb::class_<Likelihood>(module, "Likelihood")
      .def_prop_ro("parameters", &Likelihood::parameters, nb::rv_policy::copy)
      .def_prop_ro("free_parameters", &Likelihood::free_parameters, nb::rv_policy::copy)
      .def_prop_ro("fixed_values", &Likelihood::fixed_values)
      .def_prop_ro("events", &Likelihood::events)
      .def_prop_ro("excluded", &Likelihood::excluded)
      .def_prop_ro("excluded_by_category", &Likelihood::excluded_by_category)
      .def_prop_ro("category_counts",
                   [](const Likelihood& self) {
                     return CategoryCountList(self.category_counts().begin(),
                                              self.category_counts().end());
                   })
      .def_prop_ro("is_smooth", &Likelihood::is_smooth)
      .def_prop_ro("device_description", &Likelihood::device_description)
      .def("with_fixed", &Likelihood::with_fixed, "fixed"_a, ReleaseGil())
      .def("errordef", &Likelihood::errordef, ReleaseGil())
      .def("start", &Likelihood::start, "values"_a)
      .def("copy_channel_data",
           [](const Likelihood& self) {
             std::vector<ChannelTuple> channels;
             for (ChannelData& channel : call_without_gil([&] { return self.copy_channel_data(); }))
               channels.push_back(to_channel_tuple(std::move(channel)));
             return channels;
           })
      .def(
          "compute_value",
          [](const Likelihood& self, const Numbers& values) { return self(values); }, "values"_a,
          ReleaseGil())
      .def(
          "compute_gradient",
          [](const Likelihood& self, const Numbers& values) {
            return to_array(call_without_gil([&] { return self.evaluate(values, 1); }).gradient);
          },
          "values"_a)
      .def(
          "compute_hessian",
          [](const Likelihood& self, const Numbers& values) {
            return to_array(call_without_gil([&] { return self.evaluate(values, 2); }).hessian,
                            {values.size(), values.size()});
          },
          "values"_a);
  module.def(
      "add_likelihoods",
      [](const std::vector<Likelihood>& likelihoods, const std::vector<Constraint>& constraints) {
        return add_likelihoods(likelihoods, constraints);
      },
      "likelihoods"_a, "constraints"_a, ReleaseGil());
  module.def(
      "make_unbinned_likelihood",
      [](const Shape& model, const Columns& data, const LikelihoodOptions& options) {
        return call_without_gil([&] { return Likelihood(model, to_data(data), options); });
      },
      "model"_a, "data"_a, "options"_a);
  module.def(
      "make_binned_likelihood",
      [](const Shape& model, const Histogram& histogram, const LikelihoodOptions& options) {
        return Likelihood(model, histogram, options);
      },
      "model"_a, "histogram"_a, "options"_a, ReleaseGil());
  module.def(
      "make_template_likelihood",
      [](const std::vector<std::pair<Histogram, Expr>>& pairs, const Histogram& histogram,
         const LikelihoodOptions& options) {
        std::vector<Template> templates;
        templates.reserve(pairs.size());
        for (const auto& [simulated, yield] : pairs) templates.push_back({simulated, yield});
        return Likelihood(templates, histogram, options);
      },
      "templates"_a, "histogram"_a, "options"_a, ReleaseGil());
}

void bind_distributed_likelihood(nb::module_& module) {
  module.def(
      "evaluate_partition",
      [](const Likelihood& partition, const RequestTuple& request) {
        const auto& [quantity, values, stride] = request;
        const EvaluationRequest native_request{quantity, values, stride};
        return to_array(
            call_without_gil([&] { return evaluate_partition(partition, native_request); }));
      },
      "partition"_a, "request"_a);
  module.def(
      "make_distributed_likelihood",
      [](const Shape& model,
         const std::function<std::vector<PartialSums>(RequestTuple)>& evaluate_all,
         const std::vector<std::size_t>& event_counts, bool is_weighted,
         const std::string& device_description,
         const std::vector<CategoryCountList>& category_counts, const LikelihoodOptions& options) {
        const auto evaluate_request = [evaluate_all](const EvaluationRequest& request) {
          return evaluate_all({request.quantity, request.values, request.stride});
        };
        Partitions partitions{evaluate_request, event_counts, is_weighted, device_description};
        for (const CategoryCountList& counts : category_counts)
          partitions.category_counts.emplace_back(counts.begin(), counts.end());
        return Likelihood(model, std::move(partitions), options);
      },
      "model"_a, "evaluate_all"_a, "event_counts"_a, "is_weighted"_a, "device_description"_a,
      "category_counts"_a, "options"_a, ReleaseGil());
}

const Registration stats_likelihoods_registration("stats", [](nb::module_& module) {
  bind_likelihood_inputs(module);
  bind_likelihood(module);
  bind_distributed_likelihood(module);
});

}  // namespace
}  // namespace femtobarn::python
