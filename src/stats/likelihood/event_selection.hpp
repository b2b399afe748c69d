#pragma once

#include "graph/backend/compiled_function.hpp"
#include "graph/backend/input_columns.hpp"
#include "stats/likelihood/channels.hpp"
#include "stats/likelihood/cuts.hpp"

namespace femtobarn::stats {

/// Selects the events of one channel that are in range, and on its domains, from the user's
/// columns.
class EventSelection {
 public:
  /// `column_names` lists all columns of the data; an empty name stands for the weights.
  EventSelection(const Channel& channel, const Region& region,
                 std::vector<std::string> column_names);

  /// Throws if a row holds NaN. `first_row` is the index of the first row in that message.
  [[nodiscard]] std::size_t count_events(const InputColumns& data, std::size_t first_row = 0) const;

  /// Copies the selected events to `storage`, in the memory of `gpu`.
  Sample copy_events(const InputColumns& input, int gpu, std::vector<Array<double>>& storage) const;

  /// Returns `data` with one more column, in `storage`, which is 0 off the channel's domains.
  [[nodiscard]] InputColumns add_domain_column(InputColumns data, Array<double>& storage) const;
  /// The cuts, with pointers to the columns of `data`. The result is a view of `storage`.
  [[nodiscard]] Cuts bind_cuts(const InputColumns& data, std::vector<Cut>& storage) const;

 private:
  /// The rows that pass the cuts.
  struct SelectionMask {
    std::size_t selected_count = 0;
    std::vector<std::size_t> chunk_offsets;  ///< on the host: the selected rows before each chunk
    Array<unsigned char> flags;              ///< on a GPU: 1 for each selected row
  };

  void add_cut(const std::string& name, std::span<const Interval> intervals);
  [[nodiscard]] SelectionMask apply_cuts(const InputColumns& data, std::size_t first_row) const;
  void compact_column(const InputColumns& data, int column, const SelectionMask& mask,
                      double* destination) const;

  std::vector<std::string> column_names_;
  std::vector<int> copied_columns_;
  std::vector<Cut> cuts_;
  std::vector<Interval> intervals_;
  std::shared_ptr<const CompiledFunction> domain_selection_;  // null without a domain
  int selector_count_ = 0;
  int weight_cut_ = -1;
};

}  // namespace femtobarn::stats
