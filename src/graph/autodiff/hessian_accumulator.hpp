#pragma once

// Sparse numerical accumulation of a Hessian, as a sum of outer products of gradients.

#include <span>
#include <vector>

namespace femtobarn::graph {

struct SparseEntry {
  int index;
  double value;
};

using SparseVector = std::vector<SparseEntry>;
using SparseView = std::span<const SparseEntry>;

/// Adds sparse vectors in a time that is independent of their dimension.
class SparseSum {
 public:
  void add_entry(int index, double value) {
    if (index >= std::ssize(positions_)) positions_.resize(2 * index + 1);
    if (int& position = positions_[index]; position == 0) {
      entries_.push_back({index, value});
      position = static_cast<int>(entries_.size());
    } else {
      entries_[position - 1].value += value;
    }
  }

  /// Adds `factor` times `vector`. A factor of 0 adds nothing, even if `vector` is not finite.
  void add_vector(double factor, SparseView vector) {
    if (factor == 0) return;
    for (const auto [index, value] : vector) add_entry(index, factor * value);
  }

  /// The sum, in order of the indices' first occurrence.
  [[nodiscard]] SparseView get_entries() const { return entries_; }

  void clear() {
    for (const SparseEntry& entry : entries_) positions_[entry.index] = 0;
    entries_.clear();
  }

 private:
  SparseVector entries_;
  std::vector<int> positions_;  // by index: 1 plus the position in `entries_`, or 0
};

/// Accumulates outer products of vectors over variables. The first variables are the parameters.
/// Each further one is an intermediate value, which stands for a long vector. Its gradient with
/// respect to the parameters is expanded only once, however many products contain it.
class HessianAccumulator {
 public:
  /// Discards all variables but the parameters. `hessian` is a symmetric row-major matrix, and is
  /// incomplete until finish_hessian(). It may be null if no product is added.
  void reset(int parameter_count, double* hessian);

  /// Returns the index of a new variable, whose `gradient` is with respect to earlier variables.
  int add_variable(SparseView gradient);
  [[nodiscard]] bool is_parameter(int variable) const { return variable < parameter_count_; }

  /// Adds `factor` * (a b' + b a').
  void add_product(double factor, SparseView a, SparseView b);

  /// Converts a gradient with respect to the variables to one with respect to the parameters, by
  /// ascending index.
  SparseVector expand_gradient(SparseView gradient);

  void finish_hessian();

 private:
  struct Intermediate {
    std::size_t first_entry;  // of its gradient, in `entries_`
    std::size_t entry_count;
    bool is_in_product = false;
    bool is_expanded = false;
    SparseVector expanded_gradient{};
    SparseVector cofactor{};  // the sum of the vectors with which it has an outer product
  };

  Intermediate& get_intermediate(int variable) {
    return intermediates_[variable - parameter_count_];
  }
  void append_cofactor(int variable, double factor, SparseView vector);
  /// Adds a b' to the half Hessian. Both are vectors over the parameters, by ascending index.
  void add_expanded_product(SparseView a, SparseView b);

  int parameter_count_ = 0;
  double* hessian_ = nullptr;  // until finish_hessian(), M such that the Hessian is M + M'
  std::vector<Intermediate> intermediates_;
  SparseVector entries_;
  SparseSum sum_;
  std::vector<double> adjoints_;  // by intermediate; 0 between calls
  std::vector<double> dense_vector_;
};

}  // namespace femtobarn::graph
