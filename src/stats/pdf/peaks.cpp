// Peaks with a Gaussian core.

#include <cmath>
#include <numbers>

#include "femtobarn/stats/peak_shapes.hpp"
#include "graph/expression/analysis.hpp"
#include "graph/expression/breakpoint_projection.hpp"
#include "graph/expression/exponents.hpp"
#include "stats/pdf/scaling.hpp"

namespace femtobarn::stats {
namespace {

Expr unit_gaussian(const Expr& t) { return exp(-0.5 * square(t)); }

/// Returns `integral` if lower < upper, and 0 otherwise. On an empty interval near the peak, the
/// factors of an integral that has been scaled for a far tail overflow.
Expr zero_if_empty(const Expr& lower, const Expr& upper, const Expr& integral) {
  return where(smooth_less(lower, upper), integral, 0.0);
}

/// Returns a curve whose `value` and `integral` are given in t = (x - mean) / sigma.
Curve make_location_scale_curve(const Observable& x, const Expr& mean, const Expr& sigma,
                                const std::function<Expr(const Expr&)>& value,
                                const Curve::Integral& integral = {}) {
  const Expr inverse = 1.0 / sigma;
  Curve result{.value = annotate_breakpoint(value((x - mean) * inverse), x, mean, sigma),
               .support_lower_bound = unbounded_support,
               .modes = {mean}};
  if (integral) {
    result.integral = [=](const Expr& a, const Expr& b) {
      return sigma * integral((a - mean) * inverse, (b - mean) * inverse);
    };
  }
  return result;
}

Curve make_gaussian(const Observable& x, const Expr& mean, const Expr& sigma) {
  return make_location_scale_curve(x, mean, sigma, unit_gaussian, integrate_gaussian);
}

/// The power law of a Crystal Ball, as a function of the distance beyond its start.
struct PowerLawTail {
  Expr alpha;
  Expr n;

  [[nodiscard]] Expr log_base(const Expr& distance) const { return log1p(alpha / n * distance); }

  /// Substitutes the logarithm of the base, in which the power law is an exponential whose integral
  /// is regular at n = 1.
  [[nodiscard]] Expr integrate_between(const Expr& near, const Expr& far) const {
    const Expr from = log_base(smooth_max(near, 0.0));
    const Expr length = log_base(smooth_max(far, 0.0)) - from;
    const Expr exponent =
        where(smooth_less(0.0, far), (1.0 - n) * from - 0.5 * square(alpha), -infinity);
    return n / alpha * exp(exponent) * length * exprel((1.0 - n) * length);
  }
};

/// Returns a Gaussian core with tails[0] on the left and, if present, tails[1] on the right. The
/// distance into a tail is 0 outside that tail, so no logarithm of a negative number is taken.
Curve make_tailed_gaussian(const Observable& x, const Expr& mean, const Expr& sigma,
                           const std::vector<PowerLawTail>& tails) {
  const PowerLawTail& left = tails.front();
  const PowerLawTail& right = tails.back();
  const bool is_two_sided = tails.size() == 2;
  const auto value = [=](const Expr& t) {
    Expr core = -0.5 * square(t);
    std::vector<Expr> terms;
    const auto add_tail = [&](const PowerLawTail& tail, const Expr& outward_distance) {
      const Expr is_in_tail = smooth_less(tail.alpha, outward_distance);
      // The product is expanded so that the derivatives with respect to all parameters share two
      // monomials.
      const Expr slope = tail.alpha / tail.n;
      const Expr excess = slope * outward_distance - slope * tail.alpha;
      core = where(is_in_tail, -0.5 * square(tail.alpha), core);
      terms.push_back(tail.n * log1p(where(is_in_tail, excess, 0.0)));
    };
    add_tail(left, -t);
    if (is_two_sided) add_tail(right, t);
    return exp(core - sum_expressions(terms));
  };
  const auto integral = [=](const Expr& from, const Expr& to) {
    // A negative sigma mirrors the shape, and so swaps the limits.
    const Expr a = smooth_min(from, to);
    const Expr b = smooth_max(from, to);
    const auto clamp_to_core = [&](const Expr& t) {
      return smooth_max(is_two_sided ? smooth_min(t, right.alpha) : t, -left.alpha);
    };
    const Expr core_lower = clamp_to_core(a);
    const Expr core_upper = clamp_to_core(b);
    Expr result =
        zero_if_empty(core_lower, core_upper, integrate_gaussian(core_lower, core_upper)) +
        left.integrate_between(-b - left.alpha, -a - left.alpha);
    if (is_two_sided) result = result + right.integrate_between(a - right.alpha, b - right.alpha);
    return smooth_sign(sigma) * result;
  };
  return make_location_scale_curve(x, mean, sigma, value, integral);
}

Curve make_crystal_ball(const Observable& x, const Expr& mean, const Expr& sigma, const Expr& alpha,
                        const Expr& n) {
  return make_tailed_gaussian(x, mean, smooth_sign(alpha) * sigma,
                              {{smooth_sign(alpha) * alpha, n}});
}

Curve make_double_crystal_ball(const Observable& x, const Expr& mean, const Expr& sigma,
                               const Expr& alpha_left, const Expr& n_left, const Expr& alpha_right,
                               const Expr& n_right) {
  return make_tailed_gaussian(x, mean, sigma, {{alpha_left, n_left}, {alpha_right, n_right}});
}

Curve make_bifurcated_gaussian(const Observable& x, const Expr& mean, const Expr& left,
                               const Expr& right) {
  const Expr distance = x - mean;
  const Expr value =
      exp(-0.5 * where(smooth_less(x, mean), square(distance / left), square(distance / right)));
  const auto integral = [=](const Expr& a, const Expr& b) {
    const auto lower = [&](const Expr& limit) { return smooth_min(limit - mean, 0.0) / left; };
    const auto upper = [&](const Expr& limit) { return smooth_max(limit - mean, 0.0) / right; };
    // Where a limit equals the mean, the side above it carries the derivative with respect to the
    // mean.
    return where(smooth_less(a, mean), left * integrate_gaussian(lower(a), lower(b)), 0.0) +
           where(smooth_less(b, mean), 0.0, right * integrate_gaussian(upper(a), upper(b)));
  };
  return {.value = annotate_breakpoint(value, x, mean, smooth_min(left, right)),
          .integral = integral,
          .support_lower_bound = unbounded_support,
          .modes = {mean}};
}

void initialize_correlated_gaussian(ShapeNode& node) {
  const auto get_expression = [&](std::string_view name) { return get_argument<Expr>(node, name); };
  apply_argument_checks(
      node, {{"sigma_x", get_expression("sigma_x"), ArgumentSign::positive},
             {"sigma_y", get_expression("sigma_y"), ArgumentSign::positive},
             {"1 - rho^2", 1.0 - square(get_expression("rho")), ArgumentSign::positive}});
  node.observables = {get_argument<Observable>(node, "x"), get_argument<Observable>(node, "y")};
  collect_dependencies(
      node, {get_expression("mean_x"), get_expression("mean_y"), get_expression("sigma_x"),
             get_expression("sigma_y"), get_expression("rho")});
}

/// Factorises the density as p(x) p(y | x), so that the integral over y has a closed form.
Density build_correlated_gaussian_density(const ShapeNode& node, const Region& region) {
  const auto& x = get_argument<Observable>(node, "x");
  const auto& y = get_argument<Observable>(node, "y");
  const auto& mean_x = get_argument<Expr>(node, "mean_x");
  const auto& mean_y = get_argument<Expr>(node, "mean_y");
  const auto& sigma_x = get_argument<Expr>(node, "sigma_x");
  const auto& sigma_y = get_argument<Expr>(node, "sigma_y");
  const auto& rho = get_argument<Expr>(node, "rho");
  const Curve marginal = make_location_scale_curve(x, mean_x, sigma_x, unit_gaussian);
  const Expr centre = mean_y + rho * sigma_y / sigma_x * (x - mean_x);
  const Curve conditional = make_gaussian(y, centre, sigma_y * sqrt(1.0 - square(rho)));
  const Expr value = annotate_breakpoint(marginal.value * conditional.value, y, mean_y, sigma_y);
  const Expr all_arguments = sum_expressions(std::vector{mean_x, mean_y, sigma_x, sigma_y, rho});
  if (depends_on(all_arguments, x) || depends_on(all_arguments, y))
    return make_scaled_density(value, {x, y}, region);
  // The maximum on a rectangle is on a side that faces the peak.
  std::vector<Expr> maxima;
  const Expr exponent = find_exponents(value).at(0);
  for (const Interval x_range : region[x].intervals) {
    for (const Interval y_range : region[y].intervals) {
      const Expr nearest_y = clamp_to(mean_y, y_range);
      const Expr profile = substitute(exponent, y, clamp_to(centre, y_range));
      for (const Expr& position : {mean_x, mean_x + rho * sigma_x / sigma_y * (nearest_y - mean_y)})
        maxima.push_back(substitute(profile, x, clamp_to(position, x_range)));
    }
  }
  const bool is_inside = stays_inside(mean_x, region[x]) && stays_inside(mean_y, region[y]);
  const Expr log_scale = is_inside ? 0.0 : select_log_scale(maxima);
  Curve along_y{marginal.value * conditional.value, [=](const Expr& lower, const Expr& upper) {
                  return marginal.value * conditional.integral(lower, upper);
                }};
  along_y = divide_by_exp(std::move(along_y), log_scale);
  const Expr scaled = annotate_breakpoint(along_y.value, y, mean_y, sigma_y);
  const auto integral = [=](const Box& box) {
    const BoxSide* side = find_side(box, y);
    if (side == nullptr) return make_numerical_density(scaled, {x}).integral(box);
    const Expr integral_over_y = add_projected_breakpoints(
        along_y.integral(side->lower, side->upper), scaled, y, side->lower, side->upper);
    return make_numerical_density(integral_over_y, {x}).integral(box);
  };
  return {.value = scaled, .integral = integral, .log_scale = log_scale};
}

Curve make_johnson_su(const Observable& x, const Expr& mean, const Expr& sigma, const Expr& gamma,
                      const Expr& delta) {
  const auto normal_deviate = [=](const Expr& t) { return gamma + delta * asinh(t); };
  Curve curve = make_location_scale_curve(
      x, mean, sigma,
      [=](const Expr& t) { return unit_gaussian(normal_deviate(t)) / sqrt(1.0 + square(t)); },
      [=](const Expr& a, const Expr& b) {
        return integrate_gaussian(normal_deviate(a), normal_deviate(b)) / delta;
      });
  const Expr median = -gamma / delta;
  curve.modes = {mean + sigma * sinh(median)};
  curve.value = annotate_breakpoint(curve.value, x, curve.modes[0], sigma * cosh(median) / delta);
  return curve;
}

/// Returns sinh(a) / a, which is regular at 0.
Expr divide_sinh(const Expr& a) { return 0.5 * (exprel(a) + exprel(-a)); }

/// Expresses asinh(u) / u and log1p(u) / u through exprel, so that they are regular at u = 0.
Curve make_novosibirsk(const Observable& x, const Expr& mean, const Expr& sigma, const Expr& tail) {
  const Expr angle = asinh(tail * std::sqrt(std::log(4.0)));
  const Expr slope = 1.0 / divide_sinh(angle);
  // The normal deviate is -ln(1 - tail t) / w, which is t for tail = 0 and diverges at the end
  // point.
  const auto normal_deviate = [=](const Expr& t) {
    const Expr is_inside = smooth_less(tail * t, 1.0);
    const Expr logarithm = log1p(where(is_inside, -tail * t, 1.0));
    return where(is_inside, t / exprel(logarithm) / slope, 1e100 * smooth_sign(tail));
  };
  const Expr w = tail * slope;
  return make_location_scale_curve(
      x, mean, sigma, [=](const Expr& t) { return unit_gaussian(normal_deviate(t)); },
      [=](const Expr& a, const Expr& b) {
        return slope * exp(0.5 * square(w)) *
               integrate_gaussian(normal_deviate(a) + w, normal_deviate(b) + w);
      });
}

/// Returns whether `expr` is a number or a parameter that cannot be positive.
bool is_never_positive(const Expr& expr) {
  if (is_constant(expr)) return expr.value() <= 0;
  return expr.kind() == ExprKind::parameter && Parameter(expr).upper() <= 0;
}

/// The variable u is the distance from the peak, in units of the full width at half maximum.
Curve make_bukin(const Observable& x, const Expr& mean, const Expr& sigma, const Expr& xi,
                 const Expr& rho_left, const Expr& rho_right) {
  using std::numbers::ln2;
  const Expr angle = asinh(xi);
  const Expr stretch = 2.0 * divide_sinh(2.0 * angle);
  const auto value = [&](const Expr& t) {
    const Expr u = t / std::sqrt(8 * ln2);
    Expr core_u = u;
    Expr tails = 0.0;
    for (const double side : {-1.0, 1.0}) {
      const Expr growth = exp(2.0 * side * angle);
      const Expr half_width = growth / (1.0 + growth);
      const Expr is_in_tail = smooth_less(half_width, side * u);
      const Expr distance = where(is_in_tail, side * u - half_width, 0.0);
      const Expr curvature = (side < 0 ? rho_left : rho_right) / square(half_width);
      core_u = where(is_in_tail, side * half_width, core_u);
      tails = tails + (curvature * square(distance) - 2 * ln2 * stretch / growth * distance);
    }
    const Expr deviate = stretch * core_u / exprel(log1p(2.0 * angle * stretch * core_u));
    return exp(tails - ln2 * square(deviate));
  };
  Curve curve = make_location_scale_curve(x, mean, sigma, value);
  // A tail with a positive rho diverges, so a convolution cannot integrate over all of it.
  if (!is_never_positive(rho_left) || !is_never_positive(rho_right))
    curve.support_lower_bound.reset();
  return curve;
}

Curve make_student_t(const Observable& x, const Expr& mean, const Expr& sigma, const Expr& nu) {
  return make_location_scale_curve(x, mean, sigma, [&](const Expr& t) {
    return exp(-0.5 * (nu + 1.0) * log1p(square(t) / nu));
  });
}

}  // namespace

void add_peak_kinds(KindTable& table) {
  using enum ArgumentRole;
  using enum ArgumentSign;
  table.push_back(
      define_curve("Gaussian", make_gaussian,
                   {{"x", observable}, {"mean", location}, {"sigma", width, positive}}));
  table.push_back(define_curve("BifurcatedGaussian", make_bifurcated_gaussian,
                               {{"x", observable},
                                {"mean", location},
                                {"sigma_left", width, positive},
                                {"sigma_right", width, positive}}));
  table.push_back(define_curve("CrystalBall", make_crystal_ball,
                               {{"x", observable},
                                {"mean", location},
                                {"sigma", width, positive},
                                {"alpha", tail, non_zero},
                                {"n", tail, positive}}));
  table.push_back(define_curve("DoubleCrystalBall", make_double_crystal_ball,
                               {{"x", observable},
                                {"mean", location},
                                {"sigma", width, positive},
                                {"alpha_left", tail, positive},
                                {"n_left", tail, positive},
                                {"alpha_right", tail, positive},
                                {"n_right", tail, positive}}));
  table.push_back(define_curve("JohnsonSU", make_johnson_su,
                               {{"x", observable},
                                {"mean", location},
                                {"sigma", width, positive},
                                {"gamma", tail},
                                {"delta", tail, positive}}));
  table.push_back(define_curve(
      "Novosibirsk", make_novosibirsk,
      {{"x", observable}, {"mean", location}, {"sigma", width, positive}, {"tail", tail}}));
  table.push_back(define_curve("Bukin", make_bukin,
                               {{"x", observable},
                                {"mean", location},
                                {"sigma", width, positive},
                                {"xi", tail},
                                {"rho_left", tail},
                                {"rho_right", tail}}));
  table.push_back(define_curve(
      "StudentT", make_student_t,
      {{"x", observable}, {"mean", location}, {"sigma", width, positive}, {"nu", tail, positive}}));
  constexpr ArgumentType expression = ArgumentType::expression;
  table.push_back({{"CorrelatedGaussian",
                    {{"x", observable, any, ArgumentType::observable},
                     {"y", observable, any, ArgumentType::observable},
                     {"mean_x", location, any, expression},
                     {"mean_y", location, any, expression},
                     {"sigma_x", width, positive, expression},
                     {"sigma_y", width, positive, expression},
                     {"rho", other, any, expression}}},
                   initialize_correlated_gaussian,
                   build_correlated_gaussian_density});
}

Gaussian::Gaussian(const Observable& x, const Expr& mean, const Expr& sigma)
    : Shape(make_shape_from_list("Gaussian", {x, mean, sigma})) {}

BifurcatedGaussian::BifurcatedGaussian(const Observable& x, const Expr& mean,
                                       const Expr& sigma_left, const Expr& sigma_right)
    : Shape(make_shape_from_list("BifurcatedGaussian", {x, mean, sigma_left, sigma_right})) {}

CrystalBall::CrystalBall(const Observable& x, const Expr& mean, const Expr& sigma,
                         const Expr& alpha, const Expr& n)
    : Shape(make_shape_from_list("CrystalBall", {x, mean, sigma, alpha, n})) {}

DoubleCrystalBall::DoubleCrystalBall(const Observable& x, const Expr& mean, const Expr& sigma,
                                     const Expr& alpha_left, const Expr& n_left,
                                     const Expr& alpha_right, const Expr& n_right)
    : Shape(make_shape_from_list("DoubleCrystalBall",
                                 {x, mean, sigma, alpha_left, n_left, alpha_right, n_right})) {}

JohnsonSU::JohnsonSU(const Observable& x, const Expr& mean, const Expr& sigma, const Expr& gamma,
                     const Expr& delta)
    : Shape(make_shape_from_list("JohnsonSU", {x, mean, sigma, gamma, delta})) {}

Novosibirsk::Novosibirsk(const Observable& x, const Expr& mean, const Expr& sigma, const Expr& tail)
    : Shape(make_shape_from_list("Novosibirsk", {x, mean, sigma, tail})) {}

Bukin::Bukin(const Observable& x, const Expr& mean, const Expr& sigma, const Expr& xi,
             const Expr& rho_left, const Expr& rho_right)
    : Shape(make_shape_from_list("Bukin", {x, mean, sigma, xi, rho_left, rho_right})) {}

StudentT::StudentT(const Observable& x, const Expr& mean, const Expr& sigma, const Expr& nu)
    : Shape(make_shape_from_list("StudentT", {x, mean, sigma, nu})) {}

CorrelatedGaussian::CorrelatedGaussian(const Observable& x, const Observable& y, const Expr& mean_x,
                                       const Expr& mean_y, const Expr& sigma_x, const Expr& sigma_y,
                                       const Expr& rho)
    : Shape(make_shape_from_list("CorrelatedGaussian",
                                 {x, y, mean_x, mean_y, sigma_x, sigma_y, rho})) {}

}  // namespace femtobarn::stats
