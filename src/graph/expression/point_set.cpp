#include "graph/expression/point_set.hpp"

#include <mutex>

#include "core/error_message.hpp"
#include "graph/expression/node.hpp"

namespace femtobarn::graph {

PointSet::PointSet(std::vector<Expr> variables, std::vector<std::vector<double>> columns,
                   std::vector<double> weights)
    : variables_(std::move(variables)), columns_(std::move(columns)) {
  if (variables_.size() != columns_.size()) {
    throw_error("PointSet has ", variables_.size(), " variables and ", columns_.size(),
                " columns; pass one column for each variable");
  }
  for (std::size_t k = 0; k < columns_.size(); ++k) {
    if (columns_[k].size() == weights.size()) continue;
    throw_error("PointSet: columns[", k, "] has ", columns_[k].size(), " values, but weights has ",
                weights.size(), "; pass one value for each point");
  }
  variables_.push_back(make_bound_variable());
  columns_.push_back(std::move(weights));
}

std::vector<const double*> PointSet::load_columns(int gpu) const {
  std::vector<const double*> addresses;
  addresses.reserve(columns_.size());
  if (gpu == host || size() == 0) {
    for (const std::vector<double>& column : columns_) addresses.push_back(column.data());
    return addresses;
  }
  const std::scoped_lock lock(mutex_);
  if (!gpu_copies_.contains(gpu)) {
    Array<double> copy(columns_.size() * size(), gpu);
    for (std::size_t k = 0; k < columns_.size(); ++k)
      copy_bytes(copy.data() + k * size(), gpu, columns_[k].data(), host, size() * sizeof(double));
    gpu_copies_.emplace(gpu, std::move(copy));
  }
  for (std::size_t k = 0; k < columns_.size(); ++k)
    addresses.push_back(gpu_copies_.at(gpu).data() + k * size());
  return addresses;
}

}  // namespace femtobarn::graph
