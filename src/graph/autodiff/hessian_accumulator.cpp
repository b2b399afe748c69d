#include "graph/autodiff/hessian_accumulator.hpp"

#include <algorithm>
#include <cmath>
#include <queue>
#include <utility>

#include "femtobarn/core/interrupt.hpp"

namespace femtobarn::graph {

void HessianAccumulator::reset(int parameter_count, double* hessian) {
  parameter_count_ = parameter_count;
  hessian_ = hessian;
  intermediates_.clear();
  entries_.clear();
  adjoints_.clear();
  const auto size = static_cast<std::size_t>(parameter_count) * parameter_count;
  for (std::size_t k = 0; k < size && hessian != nullptr; ++k) hessian[k] *= 0.5;
}

int HessianAccumulator::add_variable(SparseView gradient) {
  intermediates_.push_back({entries_.size(), gradient.size()});
  entries_.insert(entries_.end(), gradient.begin(), gradient.end());
  adjoints_.push_back(0);
  return parameter_count_ + static_cast<int>(intermediates_.size()) - 1;
}

void HessianAccumulator::append_cofactor(int variable, double factor, SparseView vector) {
  Intermediate& intermediate = get_intermediate(variable);
  intermediate.is_in_product = true;
  SparseVector& cofactor = intermediate.cofactor;
  for (const auto [index, value] : vector) cofactor.push_back({index, factor * value});
  // Merging repeated indices bounds the memory.
  if (cofactor.size() < 2 * (parameter_count_ + intermediates_.size())) return;
  sum_.clear();
  sum_.add_vector(1, cofactor);
  cofactor.assign(sum_.get_entries().begin(), sum_.get_entries().end());
}

void HessianAccumulator::add_product(double factor, SparseView a, SparseView b) {
  if (factor == 0 || b.empty()) return;
  for (const auto [i, a_value] : a) {
    const double row_factor = factor * a_value;
    if (row_factor == 0) continue;
    if (!is_parameter(i)) {
      append_cofactor(i, row_factor, b);
      continue;
    }
    double* const row = hessian_ + static_cast<std::size_t>(i) * parameter_count_;
    for (const auto [j, b_value] : b) {
      if (is_parameter(j)) {
        row[j] += row_factor * b_value;
      } else {
        const SparseEntry entry{i, b_value};
        append_cofactor(j, row_factor, {&entry, 1});
      }
    }
  }
}

// A reverse sweep over the intermediate variables, which stops at those that are expanded already.
SparseVector HessianAccumulator::expand_gradient(SparseView gradient) {
  std::priority_queue<int> pending;
  const auto add_vector = [&](double factor, SparseView vector) {
    for (const auto [index, value] : vector) {
      if (is_parameter(index)) {
        sum_.add_entry(index, factor * value);
      } else {
        double& adjoint = adjoints_[index - parameter_count_];
        if (adjoint == 0) pending.push(index);
        adjoint += factor * value;
      }
    }
  };
  sum_.clear();
  for (add_vector(1, gradient); !pending.empty();) {
    const Intermediate& intermediate = get_intermediate(pending.top());
    const double adjoint = std::exchange(adjoints_[pending.top() - parameter_count_], 0);
    pending.pop();
    if (adjoint == 0) continue;
    add_vector(adjoint, intermediate.is_expanded
                            ? intermediate.expanded_gradient
                            : SparseView(entries_).subspan(intermediate.first_entry,
                                                           intermediate.entry_count));
  }
  SparseVector result(sum_.get_entries().begin(), sum_.get_entries().end());
  std::erase_if(result, [](const SparseEntry& entry) { return entry.value == 0; });
  std::ranges::sort(result, {}, &SparseEntry::index);
  return result;
}

void HessianAccumulator::add_expanded_product(SparseView a, SparseView b) {
  if (a.size() > b.size()) std::swap(a, b);
  if (a.empty()) return;
  const int first = b.front().index;
  const std::size_t length = b.back().index - first + 1;
  const bool is_dense = length < 3 * b.size();
  if (is_dense) {
    dense_vector_.assign(length, 0.0);
    for (const auto [j, value] : b) dense_vector_[j - first] = value;
  }
  const double* const dense = dense_vector_.data();
  for (const SparseEntry& entry : a) {
    double* const row = hessian_ + static_cast<std::size_t>(entry.index) * parameter_count_;
    const double factor = entry.value;
    if (is_dense && std::isfinite(factor)) {
#pragma omp simd
      for (std::size_t k = 0; k < length; ++k) row[first + k] += factor * dense[k];
    } else {
      for (const auto [j, value] : b) row[j] += factor * value;
    }
  }
}

void HessianAccumulator::finish_hessian() {
  for (Intermediate& intermediate : intermediates_) {
    if (!intermediate.is_in_product) continue;
    InterruptScope::poll();
    intermediate.expanded_gradient = expand_gradient(
        SparseView(entries_).subspan(intermediate.first_entry, intermediate.entry_count));
    intermediate.is_expanded = true;
  }
  for (const Intermediate& intermediate : intermediates_) {
    if (!intermediate.is_in_product) continue;
    InterruptScope::poll();
    add_expanded_product(intermediate.expanded_gradient, expand_gradient(intermediate.cofactor));
  }
  constexpr std::size_t tile_size = 32;  // a tile and its transpose fit an L1 cache
  const auto size = static_cast<std::size_t>(parameter_count_);
  for (std::size_t top = 0; top < size; top += tile_size) {
    for (std::size_t left = 0; left <= top; left += tile_size) {
      for (std::size_t i = top; i < std::min(top + tile_size, size); ++i) {
        for (std::size_t j = left; j < std::min(left + tile_size, i + 1); ++j)
          hessian_[j * size + i] = hessian_[i * size + j] += hessian_[j * size + i];
      }
    }
  }
}

}  // namespace femtobarn::graph
