#pragma once

#include <span>
#include <vector>

#include "graph/backend/cuda/arguments.hpp"
#include "graph/backend/executor.hpp"

namespace femtobarn::graph::cuda {

/// Sets `packed` to `table` in the layout of TableView::data, and returns the pitch.
int pack_table(const PiecewisePolynomial& table, std::vector<double>& packed);

/// The copies of a plan's tables on one GPU.
class DeviceTables {
 public:
  DeviceTables(std::size_t table_count, int gpu) : gpu_(gpu), tables_(table_count) {}

  /// Copies those of the tables `indices` that have changed, on the calling thread's stream.
  void upload_tables(const ExecutionContext& context, std::span<const int> indices);
  void invalidate_table(int index) { tables_[index].is_current = false; }
  [[nodiscard]] TableView get_view(int index) const { return tables_[index].view; }

 private:
  struct DeviceTable {
    Array<double> memory;
    TableView view{};
    bool is_current = false;
  };

  int gpu_;
  std::vector<DeviceTable> tables_;
  std::vector<double> staging_buffer_;
};

}  // namespace femtobarn::graph::cuda
