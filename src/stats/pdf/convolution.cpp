// A convolution is an adaptive quadrature for each x, tabulated over x. Unlike a grid with a fast
// Fourier transform, this method has no minimum feature width, no wrap-around and no shift.

#include <algorithm>
#include <cmath>

#include "core/error_message.hpp"
#include "femtobarn/graph/category.hpp"
#include "graph/backend/compiled_function.hpp"
#include "graph/quadrature/interpolation.hpp"
#include "stats/pdf/cancellation.hpp"
#include "stats/pdf/convolution_histogram.hpp"
#include "stats/pdf/convolution_integral.hpp"
#include "stats/pdf/convolution_tails.hpp"
#include "stats/pdf/convolution_terms.hpp"
#include "stats/pdf/decay_detection.hpp"
#include "stats/pdf/decay_recognition.hpp"
#include "stats/pdf/kinds.hpp"

namespace femtobarn::stats {
namespace {

/// Returns the breakpoint of a convolution that results from one breakpoint of each operand.
Breakpoint convolve_breakpoints(const Breakpoint& a, const Breakpoint& b) {
  const Expr position = a.position + b.position;
  if (is_sharp(a.breakpoint_kind) && is_sharp(b.breakpoint_kind)) {
    return {a.breakpoint_kind == b.breakpoint_kind && a.breakpoint_kind == BreakpointKind::edge
                ? BreakpointKind::edge
                : BreakpointKind::join,
            position, 0.0};
  }
  const bool is_peak =
      a.breakpoint_kind == BreakpointKind::peak || b.breakpoint_kind == BreakpointKind::peak;
  return {is_peak ? BreakpointKind::peak : BreakpointKind::vague, position,
          sqrt(square(a.scale) + square(b.scale))};
}

Expr annotate_breakpoints(Expr value, const Expr& argument,
                          const std::vector<Breakpoint>& breakpoints) {
  // Annotations nest, so groups of them are attached to zeros, which are summed in a shallow tree.
  constexpr std::size_t group_size = 100;
  std::vector<Expr> terms{std::move(value)};
  for (std::size_t k = 0; k < breakpoints.size(); ++k) {
    if (k > 0 && k % group_size == 0) terms.emplace_back(0.0);
    terms.back() = annotate_breakpoint(terms.back(), argument, breakpoints[k].position,
                                       breakpoints[k].scale, breakpoints[k].breakpoint_kind);
  }
  return sum_expressions(terms);
}

/// Returns the distance beyond which `gaussians` underflow, unless `log_scale` prevents that.
std::optional<Expr> find_reach(const std::optional<std::vector<WeightedGaussian>>& gaussians,
                               const Expr& log_scale) {
  constexpr double underflow_pull = 39;
  if (!gaussians) return {};
  Expr reach = 0.0;
  for (const auto& [weight, mean, sigma] : gaussians.value())
    reach = reach + sqrt(square(mean)) + underflow_pull * sqrt(square(sigma));
  return where(log_scale, infinity, reach);
}

bool contains_formula(const Shape& shape) {
  return shape.kind() == "Formula" || std::ranges::any_of(shape.node().parts, contains_formula);
}

ConvolutionOptions read_convolution_options(const ShapeNode& node) {
  ConvolutionOptions options{.tolerance = get_argument<double>(node, "tolerance"),
                             .panels = get_argument<int>(node, "panels")};
  if (find_argument(node, "support") != nullptr) {
    const auto& limits = get_argument<std::vector<double>>(node, "support");
    if (limits.size() != 2)
      throw_error("Convolution's support has ", limits.size(), " values; give (lower, upper)");
    options.support = Interval{limits[0], limits[1]};
  }
  return options;
}

/// Interprets the arguments of a Convolution node.
class Convolver {
 public:
  explicit Convolver(const ShapeNode& node)
      : shape_(get_argument<Shape>(node, "shape")),
        resolution_(get_argument<Shape>(node, "resolution")),
        options_(read_convolution_options(node)),
        x_(get_only_observable(shape_, "shape")),
        difference_(get_only_observable(resolution_, "resolution")) {}

  /// Validates the arguments of `node` and derives its other members.
  void initialize(ShapeNode& node) const {
    if (const auto& support = options_.support; support && !(support->lower < support->upper)) {
      throw_error("Convolution's support is [", support->lower, ", ", support->upper,
                  "]; it must be ascending");
    }
    if (!(options_.tolerance >= 1e-12 && options_.tolerance < 1)) {
      throw_error("Convolution's tolerance is ", options_.tolerance,
                  "; give 1e-12 or more, and less than 1");
    }
    if (options_.panels < 0 || options_.panels > max_table_panels) {
      throw_error("Convolution's panels are ", options_.panels, "; give 0 to ", max_table_panels);
    }
    check_decays();
    const bool has_falling_tails = (shape_.node().support_lower_bound || options_.support) &&
                                   resolution_.node().support_lower_bound;
    node.observables = shape_.observables();
    node.support_lower_bound = has_falling_tails ? unbounded_support : std::nullopt;
    // The resolution counts twice towards the size, since measure_reach() also builds its density.
    collect_dependencies(node, {}, {shape_, resolution_, resolution_});
  }

  /// Returns the region on which the shape (`index` 0) or the resolution (1) must be non-negative.
  [[nodiscard]] std::optional<Region> get_part_region(std::size_t index,
                                                      const Region& region) const {
    const Interval range = region[x_].hull;
    const Interval support = find_support(range);
    const double width = x_.upper() - x_.lower();
    const Interval overlap{std::max(range.lower, support.lower),
                           std::min(range.upper, support.upper)};
    if (index == 0 && overlap.lower < overlap.upper)
      return region.with_interval(x_, overlap, overlap);
    if (index != 1) return {};
    const Interval differences =
        is_bounded() ? Interval{difference_.lower(), difference_.upper()} : Interval{-width, width};
    return region.with_interval(difference_, differences,
                                is_bounded() ? differences : Interval{0, 0});
  }

  /// Returns the closed form, if there is one.
  [[nodiscard]] std::optional<DecayModel> find_model(const Region& region) const {
    // The resolution is tested first, because finding the support builds its density.
    if (options_.panels > 0 || !find_resolution_gaussians(resolution_, std::nullopt)) return {};
    const Interval finite_support = find_support(region[x_].hull);
    const auto build_formula = [&] {
      return shape_.kind() == "Formula" ? shape_.get_argument<Expr>("density")
                                        : build_source(region, finite_support, false);
    };
    return recognise_convolution(
        {x_, build_formula, options_.support.value_or(finite_support), resolution_,
         is_bounded() ? std::optional(Interval{difference_.lower(), difference_.upper()})
                      : std::nullopt},
        region);
  }

  [[nodiscard]] Density build_density(const Region& region) const {
    if (std::optional<DecayModel> model = find_model(region))
      return build_decay_density(std::move(model).value(), shape_.observables(), region);
    Density density = build_numerical_density(region);
    std::vector<Observable> tags = shape_.observables();
    std::erase_if(tags, [&](const Observable& x) { return x.name() == x_.name(); });
    if (!tags.empty()) {
      density.integral = [tags, integrate_x = density.integral](const Box& box) {
        return make_numerical_density(integrate_x(box), tags).integral(box);
      };
    }
    return density;
  }

 private:
  /// Returns the density of the first shape on `support`.
  [[nodiscard]] Expr build_source(const Region& region, Interval support, bool is_tabulated) const {
    const Interval range = region[x_].core;
    Interval core{std::clamp(range.lower, support.lower, support.upper),
                  std::clamp(range.upper, support.lower, support.upper)};
    if (is_tabulated && options_.support) {
      // A steep decay is highest where it begins, and TailScaling handles a range far from there.
      if (std::isfinite(options_.support->lower)) core.lower = support.lower;
      if (std::isfinite(options_.support->upper)) core.upper = support.upper;
    }
    return stats::build_density(shape_, region.with_interval(x_, support, core)).value;
  }

  [[nodiscard]] Density build_numerical_density(const Region& region) const {
    const Interval support = find_support(region[x_].hull);
    const bool has_common_resolution = resolution_.conditions().empty();
    const auto convolve_function = [&](const Expr& function) {
      return convolve(function, support, region, has_common_resolution);
    };
    const Expr source = build_source(region, support, has_common_resolution);
    if (list_all_observables(shape_).size() == 1) return convolve_function(source);
    if (std::optional<Density> density = convolve_by_terms(source, x_, support, convolve_function))
      return std::move(density).value();
    return convolve(build_source(region, support, false), support, region, false);
  }

  /// Convolves `function`, which is the first shape or one of its terms.
  [[nodiscard]] Density convolve(const Expr& function, Interval support, const Region& region,
                                 bool is_tabulated) const {
    const Extent extent = region[x_];
    const Interval range = extent.hull;
    const Interval differences =
        is_bounded() ? Interval{difference_.lower(), difference_.upper()}
                     : Interval{range.lower - support.upper, range.upper - support.lower};
    ConvolutionOperand source(function, x_, support);
    const auto gaussians = is_bounded() ? std::nullopt : find_resolution_gaussians(resolution_, {});
    const std::optional<Expr> knot_sum =
        gaussians ? smear_histogram(shape_, source, gaussians.value(), extent.core) : std::nullopt;
    const Density resolution_density =
        stats::build_density(resolution_, region.with_interval(difference_, differences, {0, 0}));
    Expr kernel = resolution_density.value;
    if (is_bounded())
      kernel = where(difference_ < differences.lower, 0.0,
                     where(difference_ > differences.upper, 0.0, kernel));
    ConvolutionOperand resolution(kernel, difference_, differences);
    if (contains_formula(shape_)) guard_against_cancellation(source, source.value);
    if (contains_formula(resolution_))
      guard_against_cancellation(resolution, resolution_density.value);
    std::vector<Breakpoint> source_breakpoints = source.breakpoints;
    if (options_.support) {
      source_breakpoints.insert(
          source_breakpoints.end(),
          {{BreakpointKind::edge, support.lower, 0.0}, {BreakpointKind::edge, support.upper, 0.0}});
    }
    std::vector<Breakpoint> breakpoints;
    for (const Breakpoint& a : source_breakpoints) {
      for (const Breakpoint& b : resolution.breakpoints)
        breakpoints.push_back(convolve_breakpoints(a, b));
    }
    const TailScaling scaling(source, resolution,
                              is_tabulated ? breakpoints : std::vector<Breakpoint>(), extent);
    breakpoints.insert(breakpoints.end(), scaling.end_breakpoints.begin(),
                       scaling.end_breakpoints.end());
    const ConvolutionIntegral integral(source, resolution, options_.tolerance / 10);
    std::ranges::copy(integral.find_sharp_features(), std::back_inserter(breakpoints));
    const Expr value = annotate_breakpoints(
        knot_sum ? knot_sum.value()
                 : integral.convolve(scaling.log_scale, find_reach(gaussians, scaling.log_scale)),
        x_, breakpoints);
    if (is_tabulated) {
      Density density = make_numerical_density(
          tabulate(value, x_, range.lower, range.upper, options_.tolerance, options_.panels), {x_});
      if (!knot_sum) density.log_scale = scaling.log_scale;
      return density;
    }
    if (knot_sum) return make_numerical_density(value, {x_});

    // Each event has its own convolution. Integrating the resolution first avoids a nested
    // quadrature.
    return {value, [=, *this](const Box& box) {
              const BoxSide* side = find_side(box, x_);
              if (side == nullptr) return Expr(value);
              return integral.integrate_source([&](const Expr& m) {
                const auto shift_limit = [&](const Expr& limit) {
                  return is_bounded() ? select_min(select_max(limit - m, differences.lower),
                                                   differences.upper)
                                      : limit - m;
                };
                const Expr probability = resolution_density.integral(
                    {{difference_, shift_limit(side->lower), shift_limit(side->upper)}});
                return annotate_breakpoints(
                    annotate_breakpoints(probability, side->lower - m, resolution.breakpoints),
                    side->upper - m, resolution.breakpoints);
              });
            }};
  }

  static Observable get_only_observable(const Shape& shape, std::string_view argument) {
    std::vector<Observable> observables = shape.observables();
    if (argument == "shape") std::erase_if(observables, is_category);
    if (observables.size() != 1) {
      throw_error("Convolution's ", argument, " has ", observables.size(),
                  " observables; it must have one",
                  argument == "shape" ? " that is no Category" : "");
    }
    if (shape.yield())
      throw_error(
          "yields inside a Convolution would change their meaning; convolve each shape, then add "
          "them");
    return observables[0];
  }

  /// Returns whether the resolution has an observable of its own, whose range is then its support.
  [[nodiscard]] bool is_bounded() const { return difference_.name() != x_.name(); }

  /// Returns the greatest distance from 0 of the resolution's peaks and edges, each extended by
  /// `scale_count` times its scale.
  [[nodiscard]] double measure_reach(double scale_count) const {
    if (is_bounded()) return std::max(-difference_.lower(), difference_.upper());
    const double width = x_.upper() - x_.lower();
    const Expr value = substitute_upper_limits(
        stats::build_density(resolution_, Region().with_interval(x_, {-width, width}, {0, 0}))
            .value,
        resolution_.conditions());
    std::vector<Expr> distances;
    for (const Breakpoint& breakpoint : find_main_breakpoints(value, x_, -width, width))
      distances.push_back(abs(breakpoint.position) + scale_count * abs(breakpoint.scale));
    const CompiledFunction function({.scalars = distances}, resolution_.parameters(), {},
                                    Device().instruction_set());
    double reach = 0;
    for (std::size_t k = 0; k < distances.size(); ++k) {
      if (std::isfinite(function.scalar(k))) reach = std::max(reach, function.scalar(k));
    }
    return reach;
  }

  /// Throws if an operand may be meant as a decay from 0, which its default support does not give.
  void check_decays() const {
    constexpr double scale_count = 5;
    const double width = x_.upper() - x_.lower();
    if (!is_bounded() && !resolution_.node().support_lower_bound &&
        may_be_decay(resolution_, difference_, width)) {
      throw_error(
          "Convolution's resolution is an exponential that does not fall off below 0; for a decay "
          "that begins at 0, "
          "make it the first shape and give support=(0, inf), or use the shape Decay");
    }
    if (options_.support || shape_.node().support_lower_bound || !may_be_decay(shape_, x_, width))
      return;
    const double reach = measure_reach(scale_count);
    if (x_.lower() > reach || x_.upper() < -reach) return;
    throw_error(
        "Convolution's first shape is an exponential, and the range of '", x_.name(),
        "' reaches 0, so the result depends on where that shape begins; for a decay from 0 give "
        "support=(0, inf) or use the shape Decay, and for a background that continues below 0 "
        "give support=(-inf, inf)");
  }

  /// Returns the finite interval over which the first shape is integrated, for x in `range`.
  [[nodiscard]] Interval find_support(Interval range) const {
    const double width = x_.upper() - x_.lower();
    // The product of two Breit-Wigner tails has a fraction of 1e-9 beyond this distance.
    double reach = 1e3 * width + 2 * std::max(std::abs(x_.lower()), std::abs(x_.upper()));
    const std::optional<double> lower_bound = shape_.node().support_lower_bound;
    // On the whole line, an exponential would overflow.
    const auto is_whole_line = [](Interval interval) {
      return std::isinf(interval.lower) && std::isinf(interval.upper);
    };
    if (!lower_bound && (!options_.support ||
                         (is_whole_line(*options_.support) && may_be_decay(shape_, x_, width))))
      reach = std::max(width, measure_reach(20));
    const Interval requested =
        options_.support.value_or(Interval{lower_bound.value_or(-infinity), infinity});
    return {std::isinf(requested.lower) ? std::min(range.lower, requested.upper) - reach
                                        : requested.lower,
            std::isinf(requested.upper) ? std::max(range.upper, requested.lower) + reach
                                        : requested.upper};
  }

  Shape shape_;
  Shape resolution_;
  ConvolutionOptions options_;
  Observable x_;
  Observable difference_;
};

}  // namespace

std::optional<DecayModel> find_convolution_model(const ShapeNode& node, const Region& region) {
  return Convolver(node).find_model(region);
}

void add_convolution_kind(KindTable& table) {
  using enum ArgumentRole;
  using Type = ArgumentType;
  table.push_back(
      {.kind = {"Convolution",
                {{.name = "shape", .role = component, .type = Type::shape},
                 {.name = "resolution", .role = component, .type = Type::shape},
                 {.name = "support", .role = other, .type = Type::real_list, .is_optional = true},
                 {.name = "tolerance", .role = other, .type = Type::real},
                 {.name = "panels", .role = other, .type = Type::integer}}},
       .initialize = [](ShapeNode& node) { Convolver(node).initialize(node); },
       .build_density = [](const ShapeNode& node,
                           const Region& region) { return Convolver(node).build_density(region); },
       .get_part_region =
           [](const ShapeNode& node, std::size_t index, const Region& region) {
             return Convolver(node).get_part_region(index, region);
           }});
}

Convolution::Convolution(const Shape& shape, const Shape& resolution,
                         const ConvolutionOptions& options)
    : Shape(make_shape_from_list(
          "Convolution",
          {shape, resolution,
           options.support ? std::vector{options.support->lower, options.support->upper}
                           : ArgumentValue(),
           options.tolerance, options.panels})) {}

}  // namespace femtobarn::stats
