#pragma once

#include <map>
#include <memory>
#include <span>
#include <vector>

#include "core/fork_safe_mutex.hpp"
#include "femtobarn/core/array.hpp"
#include "femtobarn/graph/expression.hpp"
#include "graph/expression/result_cache.hpp"

namespace femtobarn::graph {

/// An immutable table of weighted points, such as quadrature nodes or simulated events. It keeps
/// its copies on GPUs and the results that have been computed from it, so share one instance among
/// all expressions that sum over the same points. Thread-safe.
class PointSet {
 public:
  /// columns[k] holds the values of variables[k], which is an observable or a bound variable. All
  /// columns have the length of `weights`.
  PointSet(std::vector<Expr> variables, std::vector<std::vector<double>> columns,
           std::vector<double> weights);
  virtual ~PointSet() = default;

  [[nodiscard]] std::size_t size() const { return columns_.back().size(); }

  /// The constructor's `variables`, followed by get_weight_variable().
  [[nodiscard]] const std::vector<Expr>& get_variables() const { return variables_; }
  /// The variable that stands for a point's weight in an integrand.
  [[nodiscard]] const Expr& get_weight_variable() const { return variables_.back(); }

  /// The values of get_variables()[index].
  [[nodiscard]] std::span<const double> get_column(std::size_t index) const {
    return columns_[index];
  }
  [[nodiscard]] std::span<const double> get_weights() const { return columns_.back(); }

  /// Returns the address of each column on `gpu` or on the host. They are copied on first use.
  [[nodiscard]] std::vector<const double*> load_columns(int gpu) const;

  /// The overlap matrices and the cached columns of these points.
  [[nodiscard]] ResultCache& get_cache() const { return cache_; }

 private:
  std::vector<Expr> variables_;
  std::vector<std::vector<double>> columns_;
  mutable ForkSafeMutex mutex_{[this] { reconstruct_object(gpu_copies_); }};
  mutable std::map<int, Array<double>> gpu_copies_;
  mutable ResultCache cache_;
};

using Points = std::shared_ptr<const PointSet>;

}  // namespace femtobarn::graph
