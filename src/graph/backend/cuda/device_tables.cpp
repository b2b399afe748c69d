#include "graph/backend/cuda/device_tables.hpp"

#include "core/cuda/runtime.hpp"

namespace femtobarn::graph::cuda {

int pack_table(const PiecewisePolynomial& table, std::vector<double>& packed) {
  const int panel_size = table.terms * table.channels;
  const int pitch = get_table_pitch(panel_size);
  packed.clear();
  for (int panel = 0; panel < table.panels; ++panel) {
    packed.insert(packed.end(), table.powers(panel), table.powers(panel) + panel_size);
    packed.resize(packed.size() + pitch - panel_size);
  }
  packed.insert(packed.end(), table.grid.begin(), table.grid.end());
  packed.push_back(0);  // pads the total size to an even number
  return pitch;
}

void DeviceTables::upload_tables(const ExecutionContext& context, std::span<const int> indices) {
  for (const int index : indices) {
    DeviceTable& target = tables_[index];
    if (target.is_current) continue;
    const int pitch = pack_table(context.tables[index], staging_buffer_);
    if (target.memory.size() < staging_buffer_.size())
      target.memory.reset(2 * staging_buffer_.size(), gpu_);
    femtobarn::cuda::check_status(cudaMemcpyAsync(target.memory.data(), staging_buffer_.data(),
                                                  staging_buffer_.size() * sizeof(double),
                                                  cudaMemcpyHostToDevice, cudaStreamPerThread),
                                  "copying a table");
    target.view = {target.memory.data(), context.tables[index].panels, pitch};
    target.is_current = true;
  }
}

}  // namespace femtobarn::graph::cuda
