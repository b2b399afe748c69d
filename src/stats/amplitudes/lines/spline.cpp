// Model-independent waves. An interpolation is linear in its values, so it is a sum of one fixed
// function for each value that has parameters, and of one function for all constant values.

#include <algorithm>
#include <cmath>

#include "core/error_message.hpp"
#include "graph/expression/piecewise_polynomial.hpp"
#include "graph/expression/spline_channel.hpp"
#include "stats/amplitudes/lines/builders.hpp"
#include "stats/amplitudes/model/fields.hpp"
#include "stats/amplitudes/model/interpolation.hpp"

namespace femtobarn::amplitudes {
namespace {

constexpr std::size_t max_spline_knots = 1000;

class SplineBasis {
 public:
  SplineBasis(const Record& shape, const LineContext& context)
      : knots_(shape.get_field<std::vector<double>>("knots")) {
    const auto variable = shape.get_field<std::string>("variable", "m");
    const auto interpolation = shape.get_field<std::string>("interpolation", "cubic");
    const auto ends = shape.get_field<std::string>("ends", "not-a-knot");
    check_choice(context.owner + ": `variable`", variable, {"m", "s"});
    check_choice(context.owner + ": `interpolation`", interpolation,
                 {"cubic", "linear", "constant"});
    check_choice(context.owner + ": `ends`", ends, {"not-a-knot", "natural"});
    check_edges(context.owner + ": `knots`", knots_);
    if (knots_.size() > max_spline_knots)
      throw_error(context.owner, " has ", knots_.size(), " knots; the limit is ", max_spline_knots);
    if (interpolation == "cubic") {
      method_ = ends == "natural" ? Interpolation::natural_cubic : Interpolation::not_a_knot_cubic;
    } else if (interpolation == "linear") {
      method_ = Interpolation::linear;
    }

    const double power = variable == "m" ? 1 : 2;
    x_ = variable == "m" ? sqrt(context.s) : context.s;
    const double lower = std::pow(context.mass_range.lower, power);
    const double upper = std::pow(context.mass_range.upper, power);
    if (knots_.front() >= upper || knots_.back() <= lower) {
      throw_error(context.owner, ": the knots span [", knots_.front(), ", ", knots_.back(),
                  "], outside the kinematic range [", lower, ", ", upper, "] of ", variable);
    }
    constexpr double rounding = 1e-12;
    starts_inside_ = knots_.front() > lower * (1 + rounding);
    ends_inside_ = knots_.back() < upper * (1 - rounding);
  }

  [[nodiscard]] std::size_t value_count() const { return knots_.size() - (method_ ? 0 : 1); }

  /// Returns terms whose sum is the interpolation of `values`.
  [[nodiscard]] std::vector<LineTerm> expand_terms(std::span<const ComplexExpr> values) const {
    std::vector<double> real_parts(values.size());
    std::vector<double> imaginary_parts(values.size());
    std::vector<std::vector<double>> channels;
    std::vector<ComplexExpr> coefficients;
    for (std::size_t k = 0; k < values.size(); ++k) {
      if (is_constant(values[k].real()) && is_constant(values[k].imag())) {
        real_parts[k] = values[k].real().value();
        imaginary_parts[k] = values[k].imag().value();
      } else {
        channels.emplace_back(values.size())[k] = 1;
        coefficients.push_back(values[k]);
      }
    }
    channels.insert(channels.end(), {real_parts, imaginary_parts});
    const std::vector<Expr> functions = interpolate_channels(channels);
    std::vector<LineTerm> terms;
    terms.reserve(coefficients.size() + 1);
    for (std::size_t k = 0; k < coefficients.size(); ++k)
      terms.push_back({coefficients[k], functions[k]});
    const ComplexExpr constant_part(functions[coefficients.size()], functions.back());
    if (!is_constant(constant_part.real()) || !is_constant(constant_part.imag()))
      terms.push_back({{1.0}, constant_part});
    return terms;
  }

 private:
  /// Returns the interpolation of each of `channels`, or the constant 0 if all its values are 0.
  [[nodiscard]] std::vector<Expr> interpolate_channels(
      std::span<const std::vector<double>> channels) const {
    const Expr spline =
        method_ ? make_spline(make_table(channels, *method_), x_, *method_ != Interpolation::linear)
                : Expr();
    std::vector<Expr> functions(channels.size());
    for (int k = 0; k < std::ssize(channels); ++k) {
      if (std::ranges::count(channels[k], 0.0) == std::ssize(channels[k])) continue;
      Expr& function = functions[k];
      function =
          method_ ? select_spline_channel(spline, k) : make_step_function(x_, knots_, channels[k]);
      if (starts_inside_) function = where(x_ < knots_.front(), 0.0, function);
      if (ends_inside_) function = where(x_ > knots_.back(), 0.0, function);
    }
    return functions;
  }

  [[nodiscard]] std::shared_ptr<const PiecewisePolynomial> make_table(
      std::span<const std::vector<double>> channels, Interpolation method) const {
    const int term_count = method == Interpolation::linear ? 2 : 4;
    const auto channel_count = static_cast<int>(channels.size());
    auto table = std::make_shared<PiecewisePolynomial>(knots_, term_count, channel_count);
    for (int channel = 0; channel < channel_count; ++channel) {
      for (int panel = 0;
           const CubicPanel& polynomial : interpolate_values(knots_, channels[channel], method)) {
        const double half_width = (knots_[panel + 1] - knots_[panel]) / 2;
        for (int power = 0; power < term_count; ++power)
          table->at(panel, power, channel) = polynomial[power] * std::pow(half_width, power);
        ++panel;
      }
    }
    return table;
  }

  std::vector<double> knots_;
  std::optional<Interpolation> method_;  ///< Empty for a step function.
  Expr x_;
  bool starts_inside_ = false;
  bool ends_inside_ = false;
};

Record describe_spline(const std::vector<double>& knots, std::vector<RecordField> values,
                       const SplineOptions& options) {
  values.insert(values.begin(), {"knots", knots});
  values.insert(values.end(), {{"variable", options.variable},
                               {"interpolation", options.interpolation},
                               {"ends", options.ends}});
  return {"Spline", std::move(values)};
}

}  // namespace

Line build_spline(const Record& shape, const LineContext& context) {
  const SplineBasis basis(shape, context);
  const auto expand_field = [&](std::string_view name) {
    const std::vector<ComplexExpr> values = read_complex_list(shape, name);
    if (values.size() != basis.value_count()) {
      throw_error(context.owner, ": `", name, "` has ", values.size(),
                  " entries, but the knots need ", basis.value_count());
    }
    for (const ComplexExpr& value : values)
      check_line_argument(context, name, value.real() + value.imag());
    return Line{basis.expand_terms(values)};
  };
  const bool is_polar = shape.find_field("values") == nullptr;
  if (is_polar != (shape.find_field("magnitudes") != nullptr) ||
      is_polar != (shape.find_field("phases") != nullptr))
    throw_error(context.owner, ": a Spline needs either `values`, or `magnitudes` and `phases`");
  if (!is_polar) return expand_field("values");
  return {{{{1.0},
            polar(expand_field("magnitudes").sum_terms().real(),
                  expand_field("phases").sum_terms().real())}}};
}

Spline::Spline(const std::vector<double>& knots, const std::vector<ComplexExpr>& values,
               const SplineOptions& options)
    : LineShape(describe_spline(knots, {{"values", make_complex_list_field(values)}}, options)) {}

Spline::Spline(const std::vector<double>& knots, const std::vector<Expr>& magnitudes,
               const std::vector<Expr>& phases, const SplineOptions& options)
    : LineShape(describe_spline(knots, {{"magnitudes", magnitudes}, {"phases", phases}}, options)) {
}

}  // namespace femtobarn::amplitudes
