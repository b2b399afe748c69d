#include "graph/backend/input_columns.hpp"

#include <algorithm>

#include "core/error_message.hpp"
#include "core/gpu.hpp"
#include "core/threads.hpp"
#include "femtobarn/core/interrupt.hpp"

namespace femtobarn::graph {

InputColumns::InputColumns(const Data& data, std::span<const std::string> names,
                           const std::optional<Column>& weights) {
  for (const std::string& name : names) {
    const auto iterator = data.find(name);
    if (!name.empty() && iterator == data.end())
      throw_error("the data have no column for the observable '", name, "'");
    const Column& column =
        columns.emplace_back(name.empty() ? weights.value_or(Column()) : iterator->second);
    const std::string label = name.empty() ? "the weights" : "'" + name + "'";
    count = columns[0].size;
    gpu = columns[0].gpu;
    if (column.size != count)
      throw_error("there are ", count, " values of '", names[0], "' but ", column.size, " of ",
                  label);
    if (column.gpu != gpu)
      throw_error("'", names[0], "' and ", label,
                  " are on different devices; move all columns to the host or to one GPU");
  }
}

InputColumns InputColumns::slice_rows(std::size_t first, std::size_t row_count) const {
  InputColumns slice = *this;
  slice.count = row_count;
  for (Column& column : slice.columns) column = column.slice_rows(first, row_count);
  return slice;
}

std::vector<std::string> get_names(std::span<const Observable> observables) {
  std::vector<std::string> names(observables.size());
  std::ranges::transform(observables, names.begin(), &Observable::name);
  return names;
}

void copy_column(const Column& source, double* target, int gpu) {
  constexpr std::size_t transfer_size = 1
                                        << 22;  // rows that are transferred and converted at a time
  const auto* const floats = static_cast<const float*>(source.data);
  if (!source.is_float || source.size == 0) {
    copy_bytes(target, gpu, source.data, source.gpu, source.size * sizeof(double));
  } else if (source.gpu != gpu) {
    for (std::size_t first = 0; first < source.size; first += transfer_size) {
      const Array<float> transferred(
          {floats + first, std::min(transfer_size, source.size - first), source.gpu}, gpu);
      copy_column(transferred, target + first, gpu);
    }
  } else if (gpu == host) {
    constexpr std::size_t chunk_size = 1 << 16;
    parallel_for(count_chunks(source.size, chunk_size), [&](std::size_t k, int) {
      std::copy(floats + k * chunk_size, floats + std::min((k + 1) * chunk_size, source.size),
                target + k * chunk_size);
    });
  } else if constexpr (femtobarn::cuda::is_built) {
    cuda::convert_floats(floats, source.size, gpu, target);
  }
}

const double* convert_to_doubles(const Column& column, int gpu, Array<double>& storage) {
  if (!column.is_float && column.gpu == gpu) return static_cast<const double*>(column.data);
  storage.reset(column.size, gpu);
  copy_column(column, storage.data(), gpu);
  return storage.data();
}

void for_each_chunk(View<const double> column,
                    const std::function<void(std::size_t, std::span<const double>)>& visit) {
  constexpr std::size_t max_chunk_size = 1 << 20;
  for (std::size_t first = 0; first < column.size(); first += max_chunk_size) {
    InterruptScope::poll();
    const View<const double> rows =
        column.subview(first, std::min(max_chunk_size, column.size() - first));
    Array<double> host_copy;
    visit(first, {convert_to_doubles(rows, host, host_copy), rows.size()});
  }
}

}  // namespace femtobarn::graph
