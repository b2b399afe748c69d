// Bindings of pseudo-data, of toy studies, and of the toys of hypothesis tests.

#include "stats_toys.hpp"

#include <nanobind/stl/function.h>
#include <nanobind/stl/tuple.h>

#include "femtobarn/core/seed.hpp"

namespace femtobarn::python {
namespace {

using namespace stats;
using namespace nb::literals;

/// Moves `columns` to a dict of arrays in the order of `names`.
auto release_columns(const std::vector<std::string>& names,
                     std::map<std::string, Numbers>& columns) {
  nb::typed<nb::dict, nb::str, NumpyArray> arrays;
  for (const std::string& name : names)
    arrays[nb::cast(name)] = to_python(std::move(columns.at(name)));
  return arrays;
}

void bind_study(nb::module_& module) {
  using HostColumns = std::map<std::string, HostInput<double>>;
  nb::class_<Study>(module, "Study")
      .def(
          "__init__",
          [](Study* self, const HostColumns& values, const HostColumns& errors,
             const HostInput<bool>& valid, const Values& truth) {
            Study study;
            for (const auto& [name, column] : values) {
              const auto error_column = errors.find(name);
              if (error_column == errors.end() || error_column->second.size() != valid.size() ||
                  column.size() != valid.size())
                throw ArgumentError("values, errors and valid must have equal lengths for " + name);
              study.names.push_back(name);
              study.values[name].assign(column.data(), column.data() + valid.size());
              const double* const error_data = error_column->second.data();
              study.errors[name].assign(error_data, error_data + valid.size());
            }
            study.valid.assign(valid.data(), valid.data() + valid.size());
            study.truth = truth;
            new (self) Study(std::move(study));
          },
          "values"_a, "errors"_a, "valid"_a, "truth"_a)
      .def("release_values", [](Study& self) { return release_columns(self.names, self.values); })
      .def("release_errors", [](Study& self) { return release_columns(self.names, self.errors); })
      .def_prop_ro("nll", [](const Study& self) { return to_array(self.nll); })
      .def_prop_ro("valid", [](const Study& self) { return to_array(self.valid); })
      .def_prop_ro("at_limit", [](const Study& self) { return to_array(self.at_limit); })
      .def_prop_ro("events", [](const Study& self) { return to_array(self.events); })
      .def_ro("truth", &Study::truth)
      .def_ro("device", &Study::device)
      .def_ro("seed", &Study::seed)
      .def(
          "pulls",
          [](const Study& self, const std::string& name) { return to_array(self.pulls(name)); },
          "name"_a)
      .def("coverage", &Study::coverage, "name"_a, "sigmas"_a);
}

void bind_toys(nb::module_& module) {
  module.attr("max_toys") = max_toys;
  module.def("resolve_seed", &resolve_seed, "seed"_a.none());
  module.def(
      "generate",
      [](const Shape& model, std::optional<std::size_t> count, const Values& values,
         std::optional<std::uint64_t> seed, const Columns& conditions, const Pairs& ranges,
         std::string_view device) {
        const GenerateOptions options{values, seed, to_data(conditions), to_ranges(ranges), device};
        return to_dict(call_without_gil([&] { return generate(model, count, options); }));
      },
      "model"_a, "count"_a.none(), "values"_a, "seed"_a.none(), "conditions"_a, "ranges"_a,
      "device"_a);
  module.def(
      "fit_many",
      [](const Shape& model, const Columns& data, const Input<std::int64_t>& offsets,
         const LikelihoodOptions& options, const FitOptions& fit_options) {
        return call_without_gil([&] {
          return fit_many(model, to_data(data), to_vector(view(offsets)), options, fit_options);
        });
      },
      "model"_a, "data"_a, "offsets"_a, "options"_a, "fit_options"_a);
  nb::class_<ToyOptions>(module, "ToyOptions")
      .def(
          "__init__",
          [](ToyOptions* self, const Values& truth, std::size_t first_toy, std::size_t n_toys,
             std::optional<std::size_t> n_events, std::uint64_t seed,
             const LikelihoodOptions& options, const FitOptions& fit_options,
             const FixedValues& fixed) {
            new (self) ToyOptions{truth,
                                  n_toys,
                                  n_events,
                                  seed,
                                  {},
                                  options.ranges,
                                  options.constraints,
                                  options.device,
                                  fit_options,
                                  first_toy,
                                  fixed};
          },
          "truth"_a, "first_toy"_a, "n_toys"_a, "n_events"_a.none(), "seed"_a, "options"_a,
          "fit_options"_a, "fixed"_a);
  module.def(
      "run_shape_toys",
      [](const Shape& model, const Shape& generator, const Columns& conditions,
         ToyOptions options) {
        options.conditions = to_data(conditions);
        return call_without_gil([&] { return toys(model, generator, options); });
      },
      "model"_a, "generator"_a, "conditions"_a, "options"_a);
  module.def("run_likelihood_toys",
             nb::overload_cast<const Likelihood&, const Likelihood&, const ToyOptions&>(&toys),
             "likelihood"_a, "generator"_a, "options"_a, ReleaseGil());
}

void bind_pseudo_data(nb::module_& module) {
  module.def("make_asimov_likelihood",
             nb::overload_cast<const Likelihood&, const Values&>(&make_asimov), "likelihood"_a,
             "values"_a, ReleaseGil());
  module.def(
      "generate_likelihood",
      [](const Likelihood& likelihood, const Values& values, std::uint64_t seed, std::size_t toy) {
        return generate(likelihood, values, seed, toy);
      },
      "likelihood"_a, "values"_a, "seed"_a, "toy"_a, ReleaseGil());
  module.def(
      "copy_histogram_counts",
      [](const Likelihood& likelihood) { return to_array(likelihood.histogram().value().counts); },
      "likelihood"_a);
  module.def("make_asimov_dataset",
             nb::overload_cast<const TemplateModel&, const Values&>(&make_asimov), "model"_a,
             "values"_a, ReleaseGil());
  module.def(
      "generate_dataset",
      [](const TemplateModel& model, const Values& values, std::uint64_t seed, std::size_t toy) {
        return generate(model, values, seed, toy);
      },
      "model"_a, "values"_a, "seed"_a, "toy"_a, ReleaseGil());
  module.def(
      "make_asimov_events",
      [](const Shape& model, const Values& values, std::optional<double> n_events,
         const Columns& conditions, const LikelihoodOptions& options) {
        AsimovEvents data = call_without_gil([&] {
          return make_asimov(model, values,
                             {n_events, to_data(conditions), options.ranges, options.constraints});
        });
        std::vector<Numbers> measurements;
        measurements.reserve(data.constraints.size());
        for (const Constraint& constraint : data.constraints)
          measurements.push_back(constraint.means);
        return std::tuple(to_dict(std::move(data.events)), to_python(std::move(data.weights)),
                          measurements);
      },
      "model"_a, "values"_a, "n_events"_a.none(), "conditions"_a, "options"_a);
  module.def(
      "make_node_likelihood",
      [](const Shape& model, const std::map<std::string, HostInput<double>>& events,
         const HostInput<double>& weights,
         const std::vector<std::pair<Constraint, Numbers>>& constraints,
         const LikelihoodOptions& options) {
        AsimovEvents data{{}, {span(weights), host}, {}, {}};
        for (const auto& [name, column] : events) data.events[name] = {span(column), host};
        for (const auto& [constraint, measurements] : constraints) {
          if (measurements.size() != constraint.means.size())
            throw ArgumentError("the Asimov data need a measurement of each constrained quantity");
          data.constraints.emplace_back(constraint).means = measurements;
        }
        return call_without_gil([&] { return make_asimov_likelihood(model, data, options); });
      },
      "model"_a, "events"_a, "weights"_a, "constraints"_a, "options"_a);
}

/// ToyRequest and ToyFits as the plain values that Dask can send.
using HypothesisFields = std::pair<std::map<std::string, std::pair<double, double>>, Values>;
using RequestFields =
    std::tuple<Values, std::uint64_t, std::vector<HypothesisFields>, std::vector<std::string>>;
using FitFields = std::tuple<Numbers, std::vector<std::uint8_t>, std::map<std::string, Numbers>>;
using AnswerFields = std::pair<std::vector<FitFields>, std::string>;

RequestFields list_request_fields(const ToyRequest& request) {
  std::vector<HypothesisFields> hypotheses;
  for (const auto& [bounds, start] : request.hypotheses) {
    hypotheses.push_back({{}, start});
    for (const auto& [name, interval] : bounds)
      hypotheses.back().first[name] = {interval.lower, interval.upper};
  }
  return {request.truth, request.seed, hypotheses, request.reported};
}

ToyRequest make_toy_request(const RequestFields& fields, std::size_t first_toy,
                            std::size_t n_toys) {
  const auto& [truth, seed, hypotheses, reported] = fields;
  ToyRequest request{truth, seed, first_toy, n_toys, {}, reported};
  for (const auto& [bounds, start] : hypotheses) {
    request.hypotheses.push_back({{}, start});
    for (const auto& [name, ends] : bounds)
      request.hypotheses.back().bounds[name] = {ends.first, ends.second};
  }
  return request;
}

AnswerFields list_answer_fields(ToyFits answer) {
  AnswerFields fields{{}, answer.device};
  for (auto& [nll, valid, values] : answer.fits)
    fields.first.emplace_back(std::move(nll), std::move(valid), std::move(values));
  return fields;
}

void bind_toy_runner(nb::module_& module) {
  using MapShards =
      std::function<std::vector<AnswerFields>(const RequestFields&, std::size_t, std::size_t)>;
  nb::class_<ToyRunnerHandle>(module, "ToyRunner")
      .def_static(
          "make_local",
          [](const Likelihood& likelihood, const Likelihood& generator,
             std::string_view device_name) {
            return ToyRunnerHandle{
                [likelihood, generator, device = Device(device_name)](const ToyRequest& request) {
                  return fit_toys(likelihood, generator, request, device);
                }};
          },
          "likelihood"_a, "generator"_a, "device"_a)
      .def_static(
          "make_distributed",
          [](const MapShards& map_shards) {
            return ToyRunnerHandle{[map_shards](const ToyRequest& request) {
              std::vector<ToyFits> shards;
              for (auto& [fits, device] :
                   map_shards(list_request_fields(request), request.first_toy, request.n_toys)) {
                shards.push_back({{}, device});
                for (auto& [nll, valid, values] : fits)
                  shards.back().fits.push_back(
                      {std::move(nll), std::move(valid), std::move(values)});
              }
              return concatenate_toy_fits(shards);
            }};
          },
          "map_shards"_a)
      .def(
          "run",
          [](const ToyRunnerHandle& self, const RequestFields& request, std::size_t first_toy,
             std::size_t n_toys) {
            return list_answer_fields(self.run(make_toy_request(request, first_toy, n_toys)));
          },
          "request"_a, "first_toy"_a, "n_toys"_a, ReleaseGil());
}

const Registration stats_toys_registration("stats", [](nb::module_& module) {
  bind_study(module);
  bind_toys(module);
  bind_pseudo_data(module);
  bind_toy_runner(module);
});

}  // namespace
}  // namespace femtobarn::python
