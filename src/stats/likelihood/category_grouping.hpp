#pragma once

#include "graph/backend/input_columns.hpp"
#include "stats/likelihood/channels.hpp"

namespace femtobarn::stats {

/// Rows sorted by category, so that each of many channels scans only its own. The data must outlive
/// this object.
class CategoryGrouping {
 public:
  CategoryGrouping(const InputColumns& data, const std::vector<Channel>& channels,
                   const std::vector<std::string>& column_names);

  /// A superset of the rows of `channel`, in their original order.
  [[nodiscard]] InputColumns get_candidates(std::size_t channel) const;

 private:
  InputColumns rows_;
  std::vector<Array<double>> copies_;
  std::vector<std::size_t> groups_;   // by channel; empty if the rows were not sorted
  std::vector<std::size_t> offsets_;  // by group
};

}  // namespace femtobarn::stats
