#include "stats/likelihood/category_grouping.hpp"

#include <algorithm>
#include <utility>

#include "core/binary_search.hpp"
#include "core/threads.hpp"
#include "stats/likelihood/cuts.hpp"

namespace femtobarn::stats {

// A parallel counting sort, which costs as much as the scans of a few channels.
CategoryGrouping::CategoryGrouping(const InputColumns& data, const std::vector<Channel>& channels,
                                   const std::vector<std::string>& column_names)
    : rows_(data) {
  constexpr std::size_t min_channels = 5;
  if (channels.size() < min_channels || data.gpu != host) return;
  std::vector<double> lower_edges;
  for (const Channel& channel : channels) {
    const double lower = channel.selectors[0].second.lower;
    if (lower_edges.empty() || lower_edges.back() != lower) lower_edges.push_back(lower);
    groups_.push_back(lower_edges.size() - 1);
  }
  const std::string& name = channels[0].selectors[0].first.name();
  const Column& selector =
      data.columns[std::ranges::find(column_names, name) - column_names.begin()];

  // A row without a category joins a neighbouring group, whose selection excludes it or reports it.
  const std::size_t chunk_size = std::max<std::size_t>(1 << 16, 64 * lower_edges.size());
  const std::size_t chunk_count = count_chunks(data.count, chunk_size);
  Array<std::uint16_t> group(data.count);
  static_assert(max_shapes <= UINT16_MAX);
  std::vector<std::vector<std::size_t>> write_offsets(chunk_count,
                                                      std::vector<std::size_t>(lower_edges.size()));
  parallel_for(chunk_count, [&](std::size_t k, int) {
    for (std::size_t row = k * chunk_size; row < std::min((k + 1) * chunk_size, data.count);
         ++row) {
      const std::size_t group_index =
          find_bin_index(lower_edges, read_element(selector.data, selector.is_float, row));
      ++write_offsets[k][group[row] = static_cast<std::uint16_t>(group_index)];
    }
  });
  offsets_.push_back(0);
  for (std::size_t g = 0, total = 0; g < lower_edges.size(); ++g) {
    for (std::vector<std::size_t>& counts : write_offsets)
      counts[g] = std::exchange(total, total + counts[g]);
    offsets_.push_back(total);
  }
  for (Column& column : rows_.columns) {
    Array<double>& copy = copies_.emplace_back(data.count);
    parallel_for(chunk_count, [&](std::size_t k, int) {
      std::vector<std::size_t> positions = write_offsets[k];
      for (std::size_t row = k * chunk_size; row < std::min((k + 1) * chunk_size, data.count);
           ++row)
        copy[positions[group[row]]++] = read_element(column.data, column.is_float, row);
    });
    column = copy;
  }
}

InputColumns CategoryGrouping::get_candidates(std::size_t channel) const {
  if (groups_.empty()) return rows_;
  const std::size_t group = groups_[channel];
  return rows_.slice_rows(offsets_[group], offsets_[group + 1] - offsets_[group]);
}

}  // namespace femtobarn::stats
