#include "graph/expression/point_sum.hpp"

#include "core/error_message.hpp"
#include "graph/expression/dependence.hpp"

namespace femtobarn::graph {
namespace {

bool is_complex_zero(const ComplexExpr& z) { return is_zero(z.real()) && is_zero(z.imag()); }

ComplexExpr make_opaque(const ComplexExpr& z) {
  return {apply_operation(Op::opaque, {z.real()}), apply_operation(Op::opaque, {z.imag()})};
}

void check_coefficients(std::span<const ComplexExpr> coefficients, std::size_t wave_count) {
  if (coefficients.size() != wave_count) {
    throw_error("there are ", coefficients.size(), " coefficients for ", wave_count,
                " waves; pass one for each wave");
  }
}

Expr make_overlap_sum(OverlapSum::Part part, std::span<const ComplexExpr> left,
                      std::span<const ComplexExpr> right, const WaveComponents& waves,
                      const Expr& efficiency, const Points& points) {
  std::vector<Expr> operands{efficiency};
  const auto append_parts = [&](std::span<const ComplexExpr> values) {
    check_coefficients(left, values.size());
    for (const ComplexExpr& z : values) operands.insert(operands.end(), {z.real(), z.imag()});
  };
  append_parts(left);
  append_parts(right);
  for (const std::vector<ComplexExpr>& component : waves) append_parts(component);
  if (left.empty() || waves.empty()) return 0.0;
  return make_expr({.op = Op::overlap_sum,
                    .order = static_cast<int>(part),
                    .value = static_cast<double>(left.size()),
                    .operands = std::move(operands),
                    .points = points});
}

}  // namespace

ComplexExpr sum_waves(std::span<const ComplexExpr> coefficients,
                      std::span<const ComplexExpr> waves) {
  check_coefficients(coefficients, waves.size());
  std::vector<ComplexExpr> terms;
  for (std::size_t k = 0; k < waves.size(); ++k) {
    if (!is_complex_zero(coefficients[k]) && !is_complex_zero(waves[k]))
      terms.push_back(make_opaque(coefficients[k]) * make_opaque(waves[k]));
  }
  ComplexExpr total = sum(terms);
  if (!total.real().node().is_varying || !total.imag().node().is_varying) return total;
  return {apply_operation(Op::complex_part, {total.real(), total.imag()}, 0),
          apply_operation(Op::complex_part, {total.imag(), total.real()}, 1)};
}

Expr sum_over_points(const Expr& integrand, const Points& points) {
  if (is_zero(integrand)) return integrand;
  return make_expr({.op = Op::point_sum,
                    .operands = {points->get_weight_variable() * integrand},
                    .points = points});
}

Expr sum_overlaps(std::span<const ComplexExpr> coefficients, const WaveComponents& waves,
                  const Expr& efficiency, const Points& points) {
  return make_overlap_sum(OverlapSum::Part::hermitian, coefficients, coefficients, waves,
                          efficiency, points);
}

ComplexExpr sum_overlaps(std::span<const ComplexExpr> left, std::span<const ComplexExpr> right,
                         const WaveComponents& waves, const Expr& efficiency,
                         const Points& points) {
  return {make_overlap_sum(OverlapSum::Part::real, left, right, waves, efficiency, points),
          make_overlap_sum(OverlapSum::Part::imaginary, left, right, waves, efficiency, points)};
}

OverlapSum::OverlapSum(const ExprNode& node)
    : part(static_cast<Part>(node.order)), efficiency(node.operands[0]) {
  const auto wave_count = static_cast<std::size_t>(node.value);
  auto operand = node.operands.begin() + 1;
  const auto read_values = [&] {
    std::vector<ComplexExpr> values;
    values.reserve(wave_count);
    for (; values.size() < wave_count; operand += 2) values.emplace_back(operand[0], operand[1]);
    return values;
  };
  left = read_values();
  right = read_values();
  while (operand != node.operands.end()) waves.push_back(read_values());
}

Expr OverlapSum::build_integrand(const std::vector<bool>& is_omitted) const {
  const auto sum_subset = [&](std::vector<ComplexExpr> coefficients,
                              const std::vector<ComplexExpr>& component, bool selects_omitted) {
    const ComplexExpr zero;
    for (std::size_t k = 0; k < coefficients.size(); ++k) {
      if (is_omitted[k] != selects_omitted) coefficients[k] = zero;
    }
    return sum_waves(coefficients, component);
  };
  std::vector<ComplexExpr> terms;
  for (const std::vector<ComplexExpr>& component : waves) {
    const ComplexExpr left_kept = sum_subset(left, component, false);
    if (part == Part::hermitian) {
      if (is_complex_zero(left_kept)) continue;
      const ComplexExpr interference = conj(sum_subset(left, component, true)) * left_kept;
      terms.push_back(norm(left_kept) + Expr(2.0) * ComplexExpr(interference.real()));
      continue;
    }
    const ComplexExpr right_kept = sum_subset(right, component, false);
    if (is_complex_zero(left_kept) && is_complex_zero(right_kept)) continue;
    terms.push_back(conj(left_kept) * (right_kept + sum_subset(right, component, true)) +
                    conj(sum_subset(left, component, true)) * right_kept);
  }
  const ComplexExpr total = efficiency * sum(terms);
  return part == Part::imaginary ? total.imag() : total.real();
}

}  // namespace femtobarn::graph
