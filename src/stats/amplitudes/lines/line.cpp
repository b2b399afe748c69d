// The table of line shapes, and those that are not resonances.

#include <algorithm>
#include <cmath>

#include "core/error_message.hpp"
#include "graph/expression/blinding.hpp"
#include "graph/expression/dependence.hpp"
#include "stats/amplitudes/lines/builders.hpp"
#include "stats/amplitudes/model/fields.hpp"
#include "stats/amplitudes/model/kinematics.hpp"
#include "stats/amplitudes/spin/serialized_lines.hpp"

namespace femtobarn::amplitudes {
namespace {

Line build_non_resonant(const Record& shape, const LineContext& context) {
  const auto form = shape.get_field<std::string>("form", "exponential");
  check_choice(context.owner + ": `form`", form,
               {"exponential", "power", "exponential_sum", "exponential_min"});
  if (form.starts_with("exponential_")) {
    throw_error(context.owner, ": `form` is '", form,
                "', which needs a DalitzPlot with two identical particles");
  }
  if (shape.find_field("alpha") == nullptr) return {{{{1.0}, {1.0}}}};
  const Expr alpha = read_line_argument(shape, context, "alpha");
  return {{{{1.0}, exp(-alpha * (form == "power" ? log(context.s) : context.s))}}};
}

Line build_formula_line(const Record& shape, const LineContext& context) {
  const ArgumentValue* field = shape.find_field("formula");
  if (field == nullptr) throw_error(context.owner, ": the FormulaLine has no `formula`");
  const ComplexExpr formula = read_complex(*field);
  const std::map<std::string, Expr> kinematics{
      {get_line_squared_mass().name(), context.s},
      {get_line_momentum().name(),
       make_clamped_root(make_squared_momentum(context.s, context.mass_a, context.mass_b))}};
  Line line{{{{1.0},
              {replace_variables(formula.real(), kinematics),
               replace_variables(formula.imag(), kinematics)}}}};
  if (shape.find_field("mass") != nullptr)
    line.mass = read_line_argument(shape, context, "mass", ArgumentSign::positive);
  return line;
}

Record describe_formula_line(const ComplexExpr& formula, const std::optional<Expr>& mass) {
  return {"FormulaLine",
          {{"formula", make_complex_record(formula)}, {"mass", make_optional_field(mass)}}};
}

ComplexExpr parse_line_formula(const std::string& formula, std::map<std::string, AnyExpr> names,
                               const std::optional<Expr>& mass) {
  const Expr s = get_line_squared_mass();
  names.insert({{"s", s}, {"m", sqrt(s)}, {"q", Expr(get_line_momentum())}});
  if (mass) names.emplace("mass", *mass);
  return parse_complex(formula, names);
}

bool is_complex_constant(const ComplexExpr& value) {
  return is_constant(value.real()) && is_constant(value.imag());
}

/// Drops the terms whose coefficient is the constant 0. Unless the terms are separate waves, those
/// with other constant coefficients become one.
void merge_constant_terms(Line& line) {
  std::vector<LineTerm> terms;
  std::vector<ComplexExpr> constant_terms;
  for (const LineTerm& term : line.terms) {
    if (is_zero(term.coefficient.real()) && is_zero(term.coefficient.imag())) continue;
    if (line.has_separate_scales || !is_complex_constant(term.coefficient)) {
      terms.push_back(term);
    } else {
      constant_terms.push_back(term.coefficient * term.value);
    }
  }
  if (!constant_terms.empty()) terms.insert(terms.begin(), {{1.0}, sum(constant_terms)});
  line.terms = std::move(terms);
}

}  // namespace

double check_line_argument(const LineContext& context, std::string_view name, const Expr& value,
                           ArgumentSign sign) {
  if (value.node().is_varying) {
    throw_error(context.owner, ": `", name, "` depends on the observable '",
                value.observables().at(0).name(), "'; use a FormulaLine for such a dependence");
  }
  const double start = evaluate_unblinded(value, {});
  const char* requirement = nullptr;
  if (!std::isfinite(start)) requirement = "finite";
  if (sign == ArgumentSign::positive && start <= 0) requirement = "positive";
  if (sign == ArgumentSign::non_negative && start < 0) requirement = "at least 0";
  if (sign == ArgumentSign::non_zero && start == 0) requirement = "different from 0";
  if (requirement != nullptr) {
    throw_error(context.owner, ": `", name, is_constant(value) ? "` is " : "` starts at ", start,
                "; it must be ", requirement);
  }
  return start;
}

Expr read_line_argument(const Record& shape, const LineContext& context, std::string_view name,
                        ArgumentSign sign) {
  auto value = shape.get_field<Expr>(name);
  check_line_argument(context, name, value, sign);
  return value;
}

void check_line_spin(const Record& shape, const LineContext& context, int expected_spin) {
  if (context.spin != expected_spin) {
    throw_error(context.owner, ": `spin` is ", context.spin, ", but the line shape ", shape.kind(),
                " is defined only for spin ", expected_spin);
  }
}

void check_line_units(const Record& shape, const LineContext& context) {
  constexpr double max_threshold = 20;
  if (context.mass_range.lower > max_threshold) {
    throw_error(context.owner, ": the daughters' masses add up to ", context.mass_range.lower,
                ", but the constants of a ", shape.kind(), " are in GeV; give all masses in GeV");
  }
}

ComplexExpr make_phase_space_factor(const Expr& s, double threshold, const LineContext& context) {
  const Expr radicand = 1.0 - threshold * threshold / s;
  return {threshold < context.mass_range.upper ? make_clamped_root(radicand) : 0.0,
          threshold > context.mass_range.lower ? make_clamped_root(-radicand) : 0.0};
}

ComplexExpr multiply_by_real(const ComplexExpr& value, const Expr& factor) {
  if (is_constant(factor) && factor.value() == 1) return value;
  const ExprNode& real = value.real().node();
  const ExprNode& imag = value.imag().node();
  if (real.op != Op::multiply || imag.op != Op::multiply ||
      &real.operands[1].node() != &imag.operands[1].node())
    return value * factor;
  return ComplexExpr(real.operands[0], imag.operands[0]) * (real.operands[1] * factor);
}

ComplexExpr Line::sum_terms() const {
  std::vector<ComplexExpr> products;
  products.reserve(terms.size());
  for (const LineTerm& term : terms) products.push_back(term.coefficient * term.value);
  return sum(products);
}

Line build_line(const LineShape& shape, const LineContext& context) {
  using Builder = std::pair<std::string_view, Line (*)(const Record&, const LineContext&)>;
  constexpr auto builders =
      std::to_array<Builder>({{"BreitWigner", build_breit_wigner},
                              {"GounarisSakurai", build_gounaris_sakurai},
                              {"Flatte", build_flatte},
                              {"Lass", build_lass},
                              {"GeneralisedLass", build_generalised_lass},
                              {"RhoOmega", build_rho_omega},
                              {"Pole", build_pole},
                              {"NonResonant", build_non_resonant},
                              {"Spline", build_spline},
                              {"KMatrix", build_k_matrix},
                              {"ChannelBreitWigner", build_channel_line},
                              {"MultichannelBreitWigner", build_channel_line},
                              {"SerializedFunction", build_serialized_function},
                              {"FormulaLine", build_formula_line}});
  const auto* const builder = std::ranges::find(builders, shape.kind(), &Builder::first);
  if (builder == builders.end())
    throw_error(context.owner, ": `line_shape` is a ", shape.kind(), ", which is no line shape");
  Line line = builder->second(shape, context);
  merge_constant_terms(line);
  if (line.terms.empty())
    throw_error(context.owner, ": all terms of the ", shape.kind(), " are 0; remove the wave");
  std::erase_if(line.positive_arguments,
                [](const PositiveArgument& argument) { return is_constant(argument.value); });
  return line;
}

Expr make_squared_pole_momentum(const Expr& mass, const LineContext& context) {
  const auto [mass_a, mass_b] =
      context.nominal_masses.value_or(std::array{context.mass_a, context.mass_b});
  const Expr reference =
      make_reference_mass(mass, context.mass_range, context.keeps_pole_above_range);
  return make_squared_momentum(square(reference), mass_a, mass_b);
}

NonResonant::NonResonant()
    : LineShape(Record("NonResonant", {{"alpha", {}}, {"form", std::string("exponential")}})) {}

NonResonant::NonResonant(const Expr& alpha, const std::string& form)
    : LineShape(Record("NonResonant", {{"alpha", alpha}, {"form", form}})) {}

Observable get_line_squared_mass() { return {"line_s", 0, 1}; }
Observable get_line_momentum() { return {"line_q", 0, 1}; }

FormulaLine::FormulaLine(const Function& formula, const std::optional<Expr>& mass)
    : LineShape(describe_formula_line(formula(get_line_squared_mass()), mass)) {}

FormulaLine::FormulaLine(const std::string& formula, const std::map<std::string, AnyExpr>& names,
                         const std::optional<Expr>& mass)
    : LineShape(describe_formula_line(parse_line_formula(formula, names, mass), mass)) {}

}  // namespace femtobarn::amplitudes
