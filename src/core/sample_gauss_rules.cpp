#include "core/sample_gauss_rules.hpp"

#ifndef EIGEN_DONT_PARALLELIZE
#define EIGEN_DONT_PARALLELIZE
#endif
#include <Eigen/Eigenvalues>
#include <algorithm>
#include <cmath>
#include <numeric>

#include "femtobarn/core/interrupt.hpp"

namespace femtobarn {

SampleGaussRules::SampleGaussRules(std::vector<double> values, std::vector<double> weights)
    : total_weight_(std::reduce(weights.begin(), weights.end())),
      values_(std::move(values)),
      current_(std::move(weights)),
      previous_(values_.size()) {
  const auto [lowest, highest] = std::ranges::minmax(values_);
  centre_ = std::midpoint(lowest, highest);
  half_range_ = highest - centre_;
  for (double& value : values_) value = half_range_ > 0 ? (value - centre_) / half_range_ : 0;
  for (double& element : current_) element = std::sqrt(element / total_weight_);
}

void SampleGaussRules::add_node() {
  InterruptScope::poll();
  const double previous_norm = off_diagonal_.empty() ? 0 : off_diagonal_.back();
  std::vector<double>& next = previous_;
  for (std::size_t i = 0; i < next.size(); ++i)
    next[i] = values_[i] * current_[i] - previous_norm * next[i];
  const double mean = std::transform_reduce(next.begin(), next.end(), current_.begin(), 0.0);
  for (std::size_t i = 0; i < next.size(); ++i) next[i] -= mean * current_[i];
  const double norm = std::sqrt(std::transform_reduce(next.begin(), next.end(), next.begin(), 0.0));
  const double scale = norm > 0 ? 1 / norm : 0;
  for (double& element : next) element *= scale;
  std::swap(current_, previous_);
  diagonal_.push_back(mean);
  off_diagonal_.push_back(norm);
}

std::vector<WeightedNode> SampleGaussRules::compute_rule(std::size_t node_count) {
  constexpr double min_norm = 1e-9;  // below it, there is a node at each distinct value
  while (diagonal_.empty() || (diagonal_.size() < node_count && off_diagonal_.back() > min_norm))
    add_node();
  const Eigen::Index size = std::ssize(diagonal_);
  Eigen::SelfAdjointEigenSolver<Eigen::MatrixXd> solver;
  solver.computeFromTridiagonal(Eigen::VectorXd::Map(diagonal_.data(), size),
                                Eigen::VectorXd::Map(off_diagonal_.data(), size - 1));
  std::vector<WeightedNode> nodes;
  nodes.reserve(diagonal_.size());
  for (Eigen::Index k = 0; k < size; ++k) {
    const double component = solver.eigenvectors()(0, k);
    nodes.push_back({centre_ + half_range_ * std::clamp(solver.eigenvalues()[k], -1.0, 1.0),
                     total_weight_ * component * component});
  }
  return nodes;
}

}  // namespace femtobarn
