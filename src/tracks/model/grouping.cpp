// Grouping of a table's rows into tracks, and gathering of its columns in that order.

#include <algorithm>
#include <array>
#include <cmath>
#include <span>
#include <vector>

#include "core/loops.hpp"
#include "core/offsets.hpp"
#include "core/radix_sort.hpp"
#include "femtobarn/tracks/hits.hpp"
#include "tracks/model/hit_order.hpp"
#include "tracks/model/validation.hpp"

namespace femtobarn::tracks {
namespace {

constexpr const char* direction_remedy =
    "give `order=` (a column that increases along each track), `time=`, or `direction=` with a "
    "value such as 'downward', '+z' or 'outward'";

/// A stable insertion sort of one track's rows by `values`. Rows whose value is NaN come last.
void sort_rows_by_value(std::span<std::int64_t> rows, View<const double> values) {
  const auto is_less = [&](std::int64_t a, std::int64_t b) {
    return values[a] < values[b] || (std::isnan(values[b]) && !std::isnan(values[a]));
  };
  if (rows.size() > max_hits) return;
  for (auto next = rows.begin(); next != rows.end(); ++next) {
    std::rotate(std::upper_bound(rows.begin(), next, *next, is_less), next, next + 1);
  }
}

OriginCounts count_origins(const HitTable& table, const std::vector<OrderStatus>& statuses) {
  const auto count_status = [&](OrderStatus status) {
    return std::ranges::count(statuses, status);
  };
  const bool assumes_beam = table.direction == FlightDirection::from_beam && table.time.empty();
  return {
      std::ssize(statuses) - count_status(OrderStatus::unfittable),
      assumes_beam ? count_status(OrderStatus::unknown) + count_status(OrderStatus::displaced) : 0};
}

/// Returns Grouping::unknown_direction, or throws if the table does not allow marked tracks.
Array<bool> mark_unknown_directions(const HitTable& table, const Grouping& grouping,
                                    const std::vector<OrderStatus>& statuses) {
  const auto unknown_count = std::ranges::count(statuses, OrderStatus::unknown);
  if (unknown_count == 0) return {};
  if (!table.mark_unknown_direction) {
    const auto track = std::ranges::find(statuses, OrderStatus::unknown) - statuses.begin();
    throw_error("the direction of flight of ", unknown_count, " of ", grouping.origins.track_count,
                " tracks is unknown, among them track_id ",
                table.track_id[grouping.rows[grouping.offsets[track]]], "; ", direction_remedy,
                ", or set mark_unknown_direction");
  }
  Array<bool> result(statuses.size());
  serial_loop(result.size(),
              [&](std::size_t i) { result[i] = statuses[i] == OrderStatus::unknown; });
  return result;
}

/// Sorts each event's rows by track id, and finds the offsets of the tracks.
Grouping group_rows_by_id(const std::int64_t* ids, std::size_t hit_count,
                          View<const std::int64_t> event_offsets) {
  Grouping result{Array<std::int64_t>(hit_count), Array<std::int64_t>(hit_count + 1), {}, {}};
  std::int64_t* const rows = result.rows.data();
  const std::size_t event_count = event_offsets.size() - 1;
  parallel_loop(event_count, 4096 * event_count / (hit_count + 1) + 1, [&](std::size_t event) {
    const std::int64_t first = event_offsets[event];
    const std::int64_t end = event_offsets[event + 1];
    sort_indices_by_key({ids + first, ids + end}, {rows + first, rows + end}, first);
  });
  std::size_t track_count = 0;
  const std::int64_t* next_event_offset = event_offsets.data();
  serial_loop(hit_count, [&](std::size_t i) {
    const auto offset = static_cast<std::int64_t>(i);
    if (*next_event_offset == offset || ids[rows[i]] != ids[rows[i - 1]]) {
      result.offsets[track_count++] = offset;
    }
    while (*next_event_offset == offset) ++next_event_offset;
  });
  result.offsets[track_count] = static_cast<std::int64_t>(hit_count);
  result.offsets.reset(track_count + 1);
  return result;
}

/// Sorts the rows of each track in the order of flight, and returns each track's status.
std::vector<OrderStatus> order_all_tracks(Grouping& grouping, const HitTable& table) {
  std::int64_t* const rows = grouping.rows.data();
  std::vector<OrderStatus> statuses(grouping.offsets.size() - 1);
  parallel_loop(statuses.size(), 4096, [&](std::size_t i) {
    const auto end = static_cast<std::size_t>(grouping.offsets[i + 1]);
    for (std::size_t k = end; k < std::min(end + 12, grouping.rows.size()); ++k) {
      __builtin_prefetch(&table.position[3 * rows[k]]);
    }
    const std::span track_rows(rows + grouping.offsets[i], rows + end);
    statuses[i] = order_hits(track_rows, table);
    if (table.order.empty()) return;
    sort_rows_by_value(track_rows, table.order);
    if (statuses[i] == OrderStatus::unfittable) return;
    const double first_value = table.order[track_rows.front()];
    const auto is_later = [&](std::int64_t row) { return table.order[row] > first_value; };
    if (std::ranges::any_of(track_rows, is_later)) statuses[i] = OrderStatus::known;
  });
  return statuses;
}

}  // namespace

void check_track_origins(const OriginCounts& counts) {
  constexpr int min_track_count = 10;
  if (counts.track_count >= min_track_count && counts.is_mostly_off_beam()) {
    throw_error(counts.off_beam_count, " of ", counts.track_count,
                " tracks do not start on the beam line (the z axis), so their direction of flight "
                "is unknown; ",
                direction_remedy);
  }
}

Grouping group_hits(const HitTable& table) {
  const std::size_t hit_count = table.track_id.size();
  const ArrayValidator validator{hit_count, "hits", host};
  const std::int64_t* const ids = validator.require_array(table.track_id, "track_id", 1);
  validator.require_array(table.position, "position", 3);
  if (!table.order.empty()) validator.require_array(table.order, "order", 1);
  if (!table.time.empty()) validator.require_array(table.time, "time", 1);
  const bool has_direction = table.direction != FlightDirection::from_beam;
  if (!table.time.empty() && (has_direction || !table.order.empty())) {
    throw_error("`time=` excludes `order=` and `direction=`; give one of them");
  }
  const std::array<std::int64_t, 2> single_event{0, static_cast<std::int64_t>(hit_count)};
  const View<const std::int64_t> event_offsets =
      table.event_offsets.empty() ? View<const std::int64_t>(single_event) : table.event_offsets;
  if (!event_offsets.on_host()) throw_error("event_offsets is on a GPU; it must be in host memory");
  check_offsets("event_offsets", {event_offsets.data(), event_offsets.size()}, hit_count, "hits");

  Grouping result = group_rows_by_id(ids, hit_count, event_offsets);
  const std::vector<OrderStatus> statuses = order_all_tracks(result, table);
  result.origins = count_origins(table, statuses);
  if (!table.is_partial) check_track_origins(result.origins);
  result.unknown_direction = mark_unknown_directions(table, result, statuses);
  return result;
}

Array<double> interleave_columns(std::span<const FloatColumn> columns,
                                 std::optional<View<const std::int64_t>> rows) {
  if (columns.empty()) return {};
  const std::size_t input_count = std::visit([](auto column) { return column.size(); }, columns[0]);
  const ArrayValidator validator{input_count, "rows", host};
  for (const FloatColumn& column : columns) {
    std::visit([&](auto values) { validator.require_array(values, "a column", 1); }, column);
  }
  const std::size_t output_count = rows ? rows->size() : input_count;
  const std::int64_t* const indices =
      rows ? ArrayValidator{output_count, "rows", host}.require_array(*rows, "rows", 1) : nullptr;
  const std::size_t width = columns.size();
  Array<double> result(output_count * width);
  constexpr std::size_t chunk_size = 1024;
  parallel_for(count_chunks(output_count, chunk_size), [&](std::size_t chunk, int) {
    const std::size_t first = chunk * chunk_size;
    const std::size_t end = std::min(first + chunk_size, output_count);
    for (std::size_t i = first; indices != nullptr && i < end; ++i) {
      if (static_cast<std::size_t>(indices[i]) >= input_count) {
        throw_error("rows holds ", indices[i], ", but the columns have ", input_count, " rows");
      }
    }
    for (std::size_t k = 0; k < width; ++k) {
      const auto copy_column = [&](auto column) {
        for (std::size_t i = first; i < end; ++i) {
          result[i * width + k] = column[indices == nullptr ? i : indices[i]];
        }
      };
      std::visit(copy_column, columns[k]);
    }
  });
  return result;
}

}  // namespace femtobarn::tracks
