#include "stats/inference/initial_values/trial_model.hpp"

#include <cmath>

#include "core/error_message.hpp"
#include "femtobarn/stats/shapes.hpp"
#include "stats/inference/initial_values/argument_estimates.hpp"
#include "stats/inference/initial_values/equations.hpp"
#include "stats/pdf/node.hpp"

namespace femtobarn::stats::initial_values {
namespace {

/// The initial yield of a line that only follows the peak of its slot, relative to that peak.
constexpr double follower_yield_ratio = 0.2;
constexpr double min_background_fraction = 0.05;
/// The initial sigma of a resolution that smears no peak, as a fraction of the range.
constexpr double default_resolution_fraction = 0.02;

std::vector<Interval> list_peak_windows(const PeakAssignment& peaks) {
  std::vector<Interval> windows;
  for (const std::optional<PeakEstimate>& peak : peaks) {
    if (peak) windows.push_back({peak->centre - 3 * peak->sigma, peak->centre + 3 * peak->sigma});
  }
  return windows;
}

/// Prunes the omitted lines from a model, and collects an estimate for each remaining argument.
class TrialBuilder {
 public:
  TrialBuilder(const PeakModel& model, const Spectrum& spectrum, const PeakAssignment& peaks,
               const Values& previous_values)
      : model_(model),
        spectrum_(spectrum),
        peaks_(peaks),
        previous_values_(previous_values),
        background_estimator_(model, spectrum, list_peak_windows(peaks), previous_values),
        line_yields_(model.lines().size()) {}

  TrialModel build() {
    const Shape shape = build_root();
    for (std::optional<Expr>& yield : line_yields_) {
      if (yield) yield = *yield * shape.yield().value_or(spectrum_.event_count());
    }
    const Replacements parameters = make_trial_parameters(
        shape.parameters(), estimates_, model_.overrides(), previous_values_, warm_names_);
    std::vector<Constraint> priors;
    priors.reserve(priors_.size());
    for (const auto& [name, prior] : priors_) {
      // The NLL is in events, and so is entry_weight times that of the effective entries.
      priors.emplace_back(parameters.at(name), prior.mean,
                          prior.sigma / std::sqrt(spectrum_.entry_weight()));
    }
    return {replace_shape_variables(shape, parameters), std::move(priors), line_yields_};
  }

 private:
  /// The settings that a shape inherits from the shapes that contain it.
  struct Context {
    bool is_warm = true;          ///< whether the values of the previous fit apply
    double resolution_sigma = 0;  ///< the initial sigma, if the shape is part of a resolution
    double width_fraction = 1;    ///< the part of a peak's total width that the shape accounts for
  };
  struct Prior {
    double mean;
    double sigma;
  };
  /// A component of a sum that remains after pruning.
  struct Component {
    Shape shape;
    std::vector<std::size_t> lines;
  };

  /// Returns the part of its slot's peak that a line accounts for.
  [[nodiscard]] std::optional<PeakEstimate> get_line_peak(std::size_t index) const {
    const Line& line = model_.lines()[index];
    std::optional<PeakEstimate> peak = peaks_[line.slot];
    if (!peak) return {};
    peak->anchor %= model_.slots()[line.slot].anchor_count;
    peak->sigma *= line.width_scale;
    peak->event_count *= (peak->anchor == line.anchor ? 1 : follower_yield_ratio) /
                         static_cast<double>(line.concentric_count);
    return peak;
  }

  [[nodiscard]] bool is_complete(const ModelNode& node) const {
    return std::ranges::all_of(node.lines,
                               [&](std::size_t index) { return get_line_peak(index).has_value(); });
  }

  /// Whether the previous fit gave the peak of each line in `node`, in the same slot.
  [[nodiscard]] bool is_refit(const ModelNode& node) const {
    return std::ranges::all_of(node.lines, [&](std::size_t index) {
      const std::optional<PeakEstimate> peak = get_line_peak(index);
      return peak && peak->fitted_slot == model_.lines()[index].slot;
    });
  }

  Shape build_root() {
    const ModelNode& root = model_.root();
    if (is_complete(root)) return build_node(root, {}).value_or(root.shape);
    const std::span<const ModelNode> terms =
        root.type == ModelNode::Type::sum ? std::span(root.children) : std::span(&root, 1);
    std::vector<Component> components = build_components(terms, {});
    // The events of the omitted peaks need a component.
    if (std::ranges::none_of(terms, [](const ModelNode& term) { return term.lines.empty(); }))
      components.push_back({Uniform(spectrum_.x()), {}});
    Shape sum = Sum(list_shapes(components),
                    Yields{make_temporary_weights(components.size(), {-infinity, infinity})});
    estimate_weights(sum, components, false);
    return sum;
  }

  /// Returns the shape of `node`, or nothing if the omitted lines leave nothing of it.
  std::optional<Shape> build_node(const ModelNode& node, Context context) {
    using enum ModelNode::Type;
    switch (node.type) {
      case sum:
        return build_sum(node, context);
      case product:
        return build_product(node, context);
      case convolution:
        return build_convolution(node, context);
      case peak:
        return build_peak(node, context);
      case resolution:
        estimate_profile(node, context.resolution_sigma, context);
        break;
      case background:
        add_warm_names(node.shape, context);
        for (ArgumentEstimate& estimate : background_estimator_.estimate_arguments(node.shape)) {
          estimate.is_warm = context.is_warm;
          estimates_.push_back(estimate);
        }
    }
    return node.shape;
  }

  std::vector<Component> build_components(std::span<const ModelNode> nodes, Context context) {
    std::vector<Component> components;
    for (const ModelNode& node : nodes) {
      if (const std::optional<Shape> shape = build_node(node, context))
        components.push_back({*shape, node.lines});
      context.resolution_sigma *= 2;  // equal Gaussians would start at a saddle point
    }
    return components;
  }

  static std::vector<Shape> list_shapes(std::span<const Component> components) {
    std::vector<Shape> shapes;
    for (const Component& component : components) shapes.push_back(component.shape);
    return shapes;
  }

  std::optional<Shape> build_sum(const ModelNode& node, Context context) {
    const std::vector<Component> components = build_components(node.children, context);
    if (components.empty()) return {};
    Shape sum = is_complete(node)
                    ? node.shape
                    : Sum(list_shapes(components),
                          Fractions{make_temporary_weights(components.size() - 1, {0, 1}), true});
    estimate_weights(sum, components, context.is_warm && is_refit(node));
    return sum;
  }

  std::optional<Shape> build_product(const ModelNode& node, Context context) {
    const auto is_omitted = [&](std::size_t index) { return !get_line_peak(index); };
    if (!node.lines.empty() && std::ranges::all_of(node.lines, is_omitted)) return {};
    const std::vector<Shape> factors = list_shapes(build_components(node.children, context));
    if (is_complete(node)) return node.shape;
    return factors.size() > 1 ? Product(factors) : factors[0];
  }

  std::optional<Shape> build_convolution(const ModelNode& node, Context context) {
    Context smeared_context = context;
    smeared_context.width_fraction /= 2;
    const std::optional<Shape> smeared = build_node(node.children[0], smeared_context);
    if (!smeared) return {};
    double min_sigma = infinity;
    bool has_fitted_peak = false;
    for (const std::size_t index : node.lines) {
      if (const std::optional<PeakEstimate> peak = get_line_peak(index)) {
        min_sigma = std::min(min_sigma, peak->sigma);
        has_fitted_peak = has_fitted_peak || peak->fitted_slot;
      }
    }
    if (min_sigma < infinity) {
      build_node(node.children[1], {context.is_warm && has_fitted_peak, min_sigma / 2});
    } else if (context.resolution_sigma > 0) {
      build_node(node.children[1], {context.is_warm, context.resolution_sigma / 2});
    } else {
      build_node(node.children[1],
                 {context.is_warm, default_resolution_fraction * spectrum_.range_length()});
    }
    if (is_complete(node)) return node.shape;
    int child_index = 0;
    return transform_children(
        node.shape, [&](const Shape& child) { return child_index++ == 0 ? *smeared : child; });
  }

  std::optional<Shape> build_peak(const ModelNode& node, Context context) {
    const std::size_t index = node.lines[0];
    const Line& line = model_.lines()[index];
    const std::optional<PeakEstimate> peak = get_line_peak(index);
    if (!peak) return {};
    context.is_warm = context.is_warm && is_refit(node);
    if (peak->anchor == line.anchor)
      estimates_.push_back({line.location, peak->centre, spectrum_.range(), context.is_warm});
    estimate_profile(node, peak->sigma, context);
    line_yields_[index] = 1.0;
    return node.shape;
  }

  /// Estimates the widths and the tails of a peak or a resolution whose total width is `sigma`.
  void estimate_profile(const ModelNode& node, double sigma, Context context) {
    add_warm_names(node.shape, context);
    const Interval limits{min_width_ratio * sigma, 2 * spectrum_.range_length()};
    for (const auto& [value, unit, fraction] : node.widths) {
      estimates_.push_back(
          {value, fraction * context.width_fraction * unit * sigma, limits, context.is_warm});
    }
    for (const ShapeArgument& argument : node.shape.arguments()) {
      const Expr* const tail = std::get_if<Expr>(&argument.value);
      if (argument.role != ArgumentRole::tail || tail == nullptr) continue;
      if (argument.name == "rate") {  // the only tail argument that has a dimension
        estimates_.push_back({.argument = *tail, .value = 1 / sigma, .is_warm = context.is_warm});
      } else if (const std::optional<Parameter> parameter = get_free_parameter(*tail)) {
        const bool is_exponent = argument.name.starts_with('n');
        priors_[parameter->name()] = {parameter->start(), is_exponent ? 10.0 : 2.0};
      }
    }
  }

  /// Estimates the yields or the fractions of `sum`. Components without lines have equal parts of
  /// the events that the peaks leave.
  void estimate_weights(const Shape& sum, std::span<const Component> components, bool is_warm) {
    const double total = spectrum_.event_count();
    std::vector<double> counts;
    double background_count = 0;
    for (const Component& component : components) {
      double& count = counts.emplace_back();
      for (const std::size_t index : component.lines) {
        if (const std::optional<PeakEstimate> peak = get_line_peak(index))
          count += peak->event_count;
      }
      background_count += component.lines.empty() ? 1 : 0;
    }
    const double remainder = std::max(total - std::reduce(counts.begin(), counts.end()),
                                      min_background_fraction * total);
    for (std::size_t k = 0; k < components.size(); ++k) {
      if (components[k].lines.empty()) counts[k] = remainder / background_count;
    }
    const double count_sum = std::reduce(counts.begin(), counts.end());
    const double max_yield = 2 * total + 20 * std::min(spectrum_.entry_weight(), 1.0);
    const std::optional<Expr>& yield = sum.yield();
    const bool has_deficit = model_.allows_deficits() && std::ranges::min(counts) < 0;
    const double max_fraction = has_deficit ? 2 : 1;  // the other components make up for a deficit
    const double max_weight = yield ? max_yield : max_fraction;
    for (std::size_t k = 0; k < components.size(); ++k) {
      const Expr& weight = sum.node().coefficients[k];
      const bool is_deficit = counts[k] < 0 && model_.allows_deficits();
      const double signed_fraction = count_sum > 0 ? counts[k] / count_sum : 0;
      const double fraction = is_deficit ? signed_fraction : std::max(signed_fraction, 1e-9);
      estimates_.push_back({.argument = weight,
                            .value = yield ? fraction * total : fraction,
                            .limits = {is_deficit ? -max_weight : 0, max_weight},
                            .is_warm = is_warm,
                            .is_weight = true});
      for (const Parameter& parameter : is_warm ? weight.parameters() : std::vector<Parameter>())
        warm_names_.insert(parameter.name());
      for (const std::size_t index : components[k].lines) {
        if (std::optional<Expr>& line_yield = line_yields_[index])
          line_yield = *line_yield * weight / yield.value_or(1.0);
      }
    }
  }

  std::vector<Expr> make_temporary_weights(std::size_t count, Interval limits) {
    std::vector<Expr> weights;
    while (weights.size() < count) {
      const std::string name = format_message("(temporary weight ", temporary_count_++, ")");
      weights.push_back(Parameter(name, 0.5, limits.lower, limits.upper));
    }
    return weights;
  }

  void add_warm_names(const Shape& shape, Context context) {
    if (!context.is_warm) return;
    for (const Parameter& parameter : shape.parameters()) warm_names_.insert(parameter.name());
  }

  const PeakModel& model_;
  const Spectrum& spectrum_;
  const PeakAssignment& peaks_;
  const Values& previous_values_;
  BackgroundEstimator background_estimator_;
  std::vector<ArgumentEstimate> estimates_;
  std::set<std::string> warm_names_;
  std::map<std::string, Prior> priors_;
  std::vector<std::optional<Expr>> line_yields_;  ///< as fractions of all events, until build ends
  int temporary_count_ = 0;
};

}  // namespace

TrialModel build_trial_model(const PeakModel& model, const Spectrum& spectrum,
                             const PeakAssignment& peaks, const Values& previous_values) {
  return TrialBuilder(model, spectrum, peaks, previous_values).build();
}

// The peak of a slot has the location and the width of its strongest line, and the events of all
// lines at that location.
PeakAssignment extract_peaks(const PeakModel& model, const TrialModel& trial,
                             const Values& values) {
  PeakAssignment peaks(model.slots().size());
  std::map<std::pair<std::size_t, std::size_t>, double> anchor_counts;
  for (std::size_t index = 0; index < model.lines().size(); ++index) {
    const std::optional<Expr>& yield = trial.line_yields[index];
    if (!yield) continue;
    const Line& line = model.lines()[index];
    const double count = yield->evaluate(values);
    anchor_counts[{line.slot, line.anchor}] += count;
    std::optional<PeakEstimate>& peak = peaks[line.slot];
    if (peak && peak->event_count >= count) continue;
    double sigma = 0;
    for (const WidthArgument& width : line.widths)
      sigma = std::hypot(sigma, width.value.evaluate(values) / width.unit);
    peak = PeakEstimate{{line.location.evaluate(values), sigma}, count, line.anchor, line.slot};
  }
  for (std::size_t slot = 0; slot < peaks.size(); ++slot) {
    if (std::optional<PeakEstimate>& peak = peaks[slot])
      peak->event_count = anchor_counts[{slot, peak->anchor}];
  }
  return peaks;
}

}  // namespace femtobarn::stats::initial_values
