// The sweeps that differentiate an evaluated tape. The Hessian is the sum, over the steps, of the
// step's adjoint times its second derivatives times the outer products of its operands' gradients.
// Those gradients stay short, because a long one is replaced by an intermediate variable.

#include <algorithm>

#include "femtobarn/core/interrupt.hpp"
#include "graph/backend/tape_evaluator.hpp"

namespace femtobarn::graph {
namespace {

constexpr std::size_t max_gradient_size = 8;

}  // namespace

void TapeEvaluator::visit_partial_derivatives(const TapeStep& step, const auto& visit) const {
  using enum TapeStep::Kind;
  if (step.kind == add) {
    visit(step.a, 1.0);
    visit(step.b, 1.0);
  } else if (step.kind == multiply) {
    visit(step.a, slots_[step.b]);
    visit(step.b, slots_[step.a]);
  } else if (step.kind == function) {
    visit(step.a, function_derivatives_[step.c][0]);
    visit(step.b, function_derivatives_[step.c][1]);
  } else if (step.kind == select || step.kind == gather) {
    visit(get_source_slot(step), 1.0);
  } else if (step.kind == call) {
    for (const auto [slot, derivative] : call_derivatives_[step.index].gradient)
      visit(slot, derivative);
  }
}

void TapeEvaluator::compute_adjoints(std::span<const double> weights) {
  adjoints_.assign(slots_.size(), 0.0);
  double* const adjoints = adjoints_.data();
  for (std::size_t k = 0; k < weights.size(); ++k) adjoints[tape_.outputs[k]] += weights[k];
  for (std::size_t slot = slots_.size(); slot-- > 0;) {
    const double adjoint = adjoints[slot];
    // A branch that is not selected has the adjoint 0, and may be NaN.
    if (adjoint == 0 || !tape_.steps[slot].is_active) continue;
    visit_partial_derivatives(tape_.steps[slot], [&](int operand, double derivative) {
      adjoints[operand] += adjoint * derivative;
    });
  }
}

void TapeEvaluator::set_gradient(int slot, SparseView gradient) {
  gradients_[slot] = {gradient_entries_.size(), gradient.size()};
  for (const SparseEntry& entry : gradient) gradient_entries_.push_back(entry);
}

void TapeEvaluator::make_intermediate(int slot) {
  const SparseEntry entry{accumulator_.add_variable(get_gradient(slot)), 1};
  set_gradient(slot, {&entry, 1});
}

void TapeEvaluator::compute_step_gradient(int slot) {
  const TapeStep& step = tape_.steps[slot];
  sum_.clear();
  if (step.kind == TapeStep::Kind::input) sum_.add_entry(step.index, 1);
  for (;; sum_.clear()) {
    visit_partial_derivatives(step, [&](int operand, double derivative) {
      sum_.add_vector(derivative, get_gradient(operand));
    });
    if (sum_.get_entries().size() <= max_gradient_size || step.kind == TapeStep::Kind::call) break;
    make_intermediate(gradients_[step.a].count > gradients_[step.b].count ? step.a : step.b);
  }
  const SparseView gradient = sum_.get_entries();
  set_gradient(slot, gradient);
  // A shared result of a long sum or product gets one variable. Otherwise each of its uses would
  // soon need a variable of its own, whose expanded gradient is as long.
  const auto is_parameter = [&](SparseEntry entry) {
    return accumulator_.is_parameter(entry.index);
  };
  if (gradient.size() > max_gradient_size ||
      (step.is_shared && std::ranges::any_of(gradient, is_parameter) &&
       !std::ranges::all_of(gradient, is_parameter)))
    make_intermediate(slot);
}

void TapeEvaluator::add_matrix(double factor, const double* matrix, SparseView left,
                               SparseView right, bool is_symmetric) {
  for (std::size_t i = 0; i < left.size(); ++i, matrix += right.size()) {
    if (i % 64 == 63) InterruptScope::poll();
    sum_.clear();
    for (std::size_t j = 0; j < (is_symmetric ? i + 1 : right.size()); ++j) {
      const double element = is_symmetric && j < i ? 2 * matrix[j] : matrix[j];
      sum_.add_vector(right[j].value * element, get_gradient(right[j].index));
    }
    accumulator_.add_product(left[i].value * factor, get_gradient(left[i].index),
                             sum_.get_entries());
  }
}

void TapeEvaluator::add_call_hessian(int index, double factor) {
  const TapeCall& call = tape_.calls[index];
  const CallDerivatives& derivatives = call_derivatives_[index];
  for (const auto& [row, column, value] : derivatives.half_hessian)
    accumulator_.add_product(factor * value, get_gradient(row), get_gradient(column));
  for (const CallDerivatives::Products& products : derivatives.products) {
    const auto& [subroutine, matrices, scale, operand_scales] = products;
    const auto list_slots = [&](std::span<const Subroutine::ScaledOperand> operands) {
      SparseVector slots;
      slots.reserve(operands.size());
      for (const auto [operand, scale_index] : operands) {  // slot 0 has no gradient
        slots.push_back({operand == no_index ? 0 : call.operands[operand],
                         products.operand_scales[scale_index]});
      }
      return slots;
    };
    for (const auto& [k, product_scale, left, right] : subroutine->products) {
      add_matrix(factor * scale * product_scale, matrices[k].data(), list_slots(left),
                 list_slots(right),
                 subroutine->plan.samples[0].reductions.products[k].is_symmetric);
    }
  }
}

void TapeEvaluator::sweep_gradients(double* hessian) {
  using enum TapeStep::Kind;
  accumulator_.reset(tape_.parameter_count, hessian);
  gradients_.assign(slots_.size(), {});
  gradient_entries_.clear();
  for (int slot = 0; slot < std::ssize(slots_); ++slot) {
    const TapeStep& step = tape_.steps[slot];
    if (slot % 65536 == 0) InterruptScope::poll();
    if (!step.is_active) continue;
    compute_step_gradient(slot);
    const double adjoint = hessian == nullptr ? 0 : adjoints_[slot];
    if (adjoint == 0 || step.kind == input) continue;
    const SparseView a = get_gradient(step.a);
    const SparseView b = get_gradient(step.b);
    if (step.kind == multiply) {
      accumulator_.add_product(adjoint, a, b);
    } else if (step.kind == function) {
      const std::array<double, 5>& derivatives = function_derivatives_[step.c];
      accumulator_.add_product(0.5 * adjoint * derivatives[2], a, a);
      accumulator_.add_product(adjoint * derivatives[3], a, b);
      accumulator_.add_product(0.5 * adjoint * derivatives[4], b, b);
    } else if (step.kind == call) {
      add_call_hessian(step.index, adjoint);
    }
  }
}

void TapeEvaluator::add_derivatives(std::span<const double> weights,
                                    std::span<const OutputHessian> blocks, double* gradient,
                                    double* hessian) {
  compute_adjoints(weights);
  for (std::size_t slot = 0; slot < slots_.size() && gradient != nullptr; ++slot) {
    const TapeStep& step = tape_.steps[slot];
    if (step.kind == TapeStep::Kind::input && step.is_active)
      gradient[step.index] += adjoints_[slot];
  }
  if (hessian == nullptr) return;
  if (tape_.order == DerivativeOrder::gradient_products)
    std::fill(adjoints_.begin() + tape_.first_sum, adjoints_.begin() + tape_.end_sum, 1.0);
  sweep_gradients(hessian);
  for (const auto& [first_output, size, matrix] : blocks) {
    SparseVector slots(size);
    for (int k = 0; k < size; ++k) slots[k] = {tape_.outputs[first_output + k], 1};
    add_matrix(0.5, matrix, slots, slots, true);
  }
  accumulator_.finish_hessian();
}

std::vector<SparseVector> TapeEvaluator::compute_jacobian() {
  sweep_gradients(nullptr);
  std::vector<SparseVector> jacobian;
  jacobian.reserve(tape_.outputs.size());
  for (const int slot : tape_.outputs)
    jacobian.push_back(accumulator_.expand_gradient(get_gradient(slot)));
  return jacobian;
}

}  // namespace femtobarn::graph
