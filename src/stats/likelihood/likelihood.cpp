// The public interface of a sum of likelihood terms.

#include <algorithm>
#include <utility>

#include "core/error_message.hpp"
#include "graph/expression/blinding.hpp"
#include "stats/likelihood/binned_term.hpp"
#include "stats/likelihood/distributed_term.hpp"
#include "stats/likelihood/integral_adaptation.hpp"
#include "stats/likelihood/likelihood_state.hpp"
#include "stats/likelihood/template_term.hpp"
#include "stats/likelihood/unbinned_term.hpp"

namespace femtobarn::stats {
namespace {

LikelihoodOptions select_host(LikelihoodOptions options) {
  options.device = "cpu";
  return options;
}

/// The data of a likelihood that is not a sum, if they have the type `Data`; otherwise null.
template <class Data>
const Data* find_sole_data(const LikelihoodState& state) {
  return state.term_data.size() == 1 ? state.find_data<Data>() : nullptr;
}

void validate_value_count(const Likelihood& likelihood, std::span<const double> values) {
  const std::size_t n = likelihood.free_parameters().size();
  if (values.size() != n)
    throw_error("the likelihood has ", n, " free parameters, but got ", values.size(), " values");
}

}  // namespace

Likelihood::Likelihood(const Shape& model, const Data& data, const LikelihoodOptions& options)
    : Likelihood(make_likelihood({make_unbinned_term(model, data, options)}, options)) {}

Likelihood::Likelihood(const Shape& model, const Histogram& histogram,
                       const LikelihoodOptions& options)
    : Likelihood(make_likelihood({make_binned_term(model, histogram, options)}, options)) {}

Likelihood::Likelihood(const std::vector<Template>& templates, const Histogram& histogram,
                       const LikelihoodOptions& options)
    : Likelihood(make_likelihood({make_template_term(templates, histogram, options)}, options)) {}

Likelihood::Likelihood(const Shape& model, Partitions partitions, const LikelihoodOptions& options)
    : Likelihood(make_likelihood({make_distributed_term(model, std::move(partitions), options)},
                                 select_host(options))) {}

Likelihood Likelihood::with_fixed(const FixedValues& fixed) const {
  if (fixed.empty()) return *this;
  std::unordered_map<std::string_view, const Parameter*> parameters_by_name;
  for (const Parameter& parameter : parameters())
    parameters_by_name.emplace(parameter.name(), &parameter);
  FixedValues merged = state_->fixed;
  for (const auto& [name, value] : fixed) {
    const auto match = parameters_by_name.find(name);
    if (match == parameters_by_name.end())
      throw_error("fixed has the name '", name, "', but the model has no such parameter");
    if (value) check_within_limits(*match->second, *value, "the fixed value");
    merged.insert_or_assign(name, value);
  }
  Likelihood result = state_->replace_fixed(std::move(merged));
  const LikelihoodGraph& graph = *result.state_->graph;
  for (int i = 0; i < graph.get_free_count(); ++i) {
    if (result.state_->function.get_bounds().lower[i] < graph.bounds.lower[i]) {
      throw_error("the fixed value of '", graph.free_parameters[i].name(),
                  "' is negative, but a shape needs it to be positive");
    }
  }
  return result;
}

const std::vector<Likelihood>& Likelihood::parts() const { return state_->parts; }
const std::vector<Parameter>& Likelihood::parameters() const {
  return state_->function.get_graph().parameters;
}
const std::vector<Parameter>& Likelihood::free_parameters() const {
  return state_->free_parameters;
}
Values Likelihood::fixed_values() const {
  Values values;
  for (const Parameter& parameter : parameters()) values[parameter.name()] = parameter.start();
  for (const auto& [name, value] : state_->fixed) values[name] = value.value_or(0);
  for (const Parameter& parameter : free_parameters()) values.erase(parameter.name());
  return values;
}
std::size_t Likelihood::events() const { return state_->event_counts.in_range; }
std::size_t Likelihood::excluded() const { return state_->event_counts.excluded; }
std::size_t Likelihood::excluded_by_category() const {
  return state_->event_counts.excluded_by_category;
}
const CategoryCounts& Likelihood::category_counts() const {
  return state_->event_counts.by_category;
}
const Device& Likelihood::device() const { return state_->device; }
std::string Likelihood::device_description() const {
  const Partitions* const partitions = state_->function.get_partitions();
  return partitions != nullptr ? partitions->device_description : state_->device.name();
}
bool Likelihood::is_smooth() const { return state_->function.get_nonsmooth_parameters().empty(); }
bool Likelihood::is_weighted() const { return state_->function.get_graph().is_weighted; }
bool Likelihood::is_distributed() const { return state_->function.get_partitions() != nullptr; }

const std::optional<Histogram>& Likelihood::histogram() const {
  static const std::optional<Histogram> no_histogram;
  const auto* const data = find_sole_data<HistogramData>(*state_);
  return data != nullptr ? data->histogram : no_histogram;
}

const std::vector<Template>& Likelihood::templates() const {
  static const std::vector<Template> no_templates;
  const auto* const data = find_sole_data<TemplateData>(*state_);
  return data != nullptr ? data->templates : no_templates;
}

Statistic Likelihood::statistic() const {
  const auto* const data = find_sole_data<BinnedData>(*state_);
  return data != nullptr ? data->statistic : Statistic::poisson;
}

std::vector<ChannelData> Likelihood::copy_channel_data() const {
  std::vector<ChannelData> channels;
  for (const std::shared_ptr<const TermData>& data : state_->term_data)
    std::ranges::move(data->copy_channel_data(), std::back_inserter(channels));
  return channels;
}

std::vector<double> Likelihood::start(const Values& values) const {
  for (const Parameter& parameter : free_parameters()) {
    if (!parameter.blind() || values.contains(parameter.name())) continue;
    throw_error("parameter '", parameter.name(),
                "' is blinded, and its shifted start and limits would reveal the offset; "
                "minimise with fit, which can also run Migrad");
  }
  return state_->select_free_values(state_->function.get_initial_values(values));
}

Evaluation Likelihood::evaluate(std::span<const double> values, int order) const {
  validate_value_count(*this, values);
  const Vector x = state_->expand_point(values);
  const std::size_t n = x.size();
  if (order < 0 || order > 2)
    throw_error("order is ", order, "; the order of the derivatives must be 0, 1 or 2");
  Evaluation result{.gradient = Vector(order >= 1 ? n : 0),
                    .hessian = Vector(order == 2 ? n * n : 0)};
  const Likelihood adapted = follow_parameters(*this, x);
  const std::scoped_lock lock(adapted.state_->mutex);
  result.value =
      adapted.state_->function.evaluate(x.data(), result.gradient.data(), result.hessian.data());
  if (values.size() == n || order == 0) return result;
  result.gradient = state_->select_free_values(result.gradient);
  if (order == 1) return result;
  Vector hessian;
  for (const int i : state_->free_indices) {
    std::ranges::copy(state_->select_free_values({&result.hessian[i * n], n}),
                      std::back_inserter(hessian));
  }
  result.hessian = std::move(hessian);
  return result;
}

PartialSums evaluate_partition(const Likelihood& partition, const EvaluationRequest& request) {
  constexpr std::size_t max_stride = std::size_t{1} << 40;
  // A second half of the values is the point to which the integration points are adapted.
  if (const std::size_t n = partition.free_parameters().size();
      n > 0 && request.values.size() == 2 * n) {
    EvaluationRequest plain_request = request;
    plain_request.values.resize(n);
    return evaluate_partition(adapt_partition(partition, std::span(request.values).subspan(n)),
                              plain_request);
  }
  validate_value_count(partition, request.values);
  if (request.quantity < 0 ||
      std::cmp_greater_equal(request.quantity, LikelihoodGraph::output_kind_count) ||
      request.stride < 1 || request.stride > max_stride) {
    throw_error("invalid evaluation request: quantity=", request.quantity,
                ", stride=", request.stride,
                "; pass the request from the distributed likelihood unchanged");
  }
  const std::scoped_lock lock(partition.state().mutex);
  const std::span<const double> outputs = partition.state().function.compute_outputs(
      static_cast<LikelihoodGraph::Outputs>(request.quantity), request.values.data(),
      request.stride);
  return {outputs.begin(), outputs.end()};
}

}  // namespace femtobarn::stats
