#pragma once

// A HistFactory model as flat, sparse tables, which the CPU and a GPU kernel evaluate alike.
//
// The model is a function of its *arguments*: parameters, or expressions of parameters. In a
// channel, an argument that acts on whole samples is a *column*, and one that is a factor of a
// single bin is a *bin column*. An argument that acts twice on a sample has two columns. The
// *observations* are the counts of all bins, followed by the auxiliary measurements.

#include <cstdint>
#include <span>
#include <vector>

#include "core/number.hpp"

namespace femtobarn::stats {

enum class FactorKind : std::uint8_t {
  linear,                  ///< the argument itself
  exponential,             ///< Interpolation::code1
  polynomial_exponential,  ///< Interpolation::code4
  polynomial_linear,       ///< Interpolation::code6
};

/// The function w in the shift alpha * slope + w(alpha) * asymmetry.
enum class ShiftKind : std::uint8_t {
  absolute,    ///< Interpolation::code0
  quadratic,   ///< Interpolation::code2
  polynomial,  ///< Interpolation::code4p
};

/// A factor that depends on one argument.
struct FactorRow {
  std::uint32_t argument = 0;
  FactorKind kind = FactorKind::linear;
  double log_down = 0;  ///< the logarithm of an exponential factor at -1
  double log_up = 0;    ///< and at +1
  /// Of the powers 1 to 6 for polynomial_exponential; slope and asymmetry for polynomial_linear.
  double coefficients[6] = {};
};

/// The shift of one bin. The slope is (up - down) / 2, and the asymmetry (up + down) / 2 - nominal.
struct BinShift {
  double slope;
  double asymmetry;
};

/// A shift of all bins of a sample.
struct ShiftRow {
  std::uint32_t column;     ///< within the channel
  std::uint32_t first_bin;  ///< in `bin_shifts`
};

/// The half-open ranges of a sample's rows in `factors` and in `shifts`.
struct SampleRow {
  std::uint32_t factor_begin, factor_end;
  std::uint32_t shift_begin, shift_end;
};

/// The absence of a factor or of a shift.
inline constexpr std::int32_t no_row = -1;

/// The effect of a column on one sample.
struct ColumnEntry {
  std::uint32_t sample;    ///< within the channel
  std::int32_t factor;     ///< in `factors`, or no_row
  std::int32_t first_bin;  ///< of the shift in `bin_shifts`, or no_row
};

struct ColumnRow {
  std::uint32_t argument;
  ShiftKind shift_kind;
  std::uint32_t entry_begin, entry_end;  ///< in `entries`
};

struct BinColumnRow {
  std::uint32_t argument;
  std::uint32_t bin;  ///< within the channel
};

/// The half-open range of a bin's bin columns, within the channel.
struct BinRow {
  std::uint32_t column_begin, column_end;
};

/// The sizes of a channel, and the index of its first row in each table.
struct ChannelRow {
  std::uint32_t bin_count, sample_count, column_count, bin_column_count;
  std::uint32_t first_bin, first_sample, first_column, first_bin_column;
  std::uint32_t first_cell;        ///< in `nominal_counts`, which is samples x bins
  std::uint32_t first_bin_factor;  ///< in `bin_factors`, which is bin columns x samples
  bool has_repeated_argument;      ///< among its columns and bin columns
};

/// A Gaussian term if `sigma` is positive, a Poisson term if `tau` is, and otherwise omitted.
struct ConstraintRow {
  std::uint32_t argument;
  double sigma;
  double tau;
};

/// Pointers to the tables, in the memory of the device that evaluates them.
struct TemplateTables {
  const ChannelRow* channels;
  const SampleRow* samples;
  const BinRow* bins;
  const ColumnRow* columns;
  const BinColumnRow* bin_columns;
  const ColumnEntry* entries;
  const FactorRow* factors;
  const std::int32_t* bin_factors;  ///< indices into `factors`, or no_row
  const ShiftRow* shifts;
  const BinShift* bin_shifts;
  const double* nominal_counts;
  const ConstraintRow* constraints;
  std::uint32_t argument_count, channel_count, bin_count, constraint_count;
  std::size_t workspace_size;  ///< the number of doubles that one evaluation needs
  /// If positive, the bins' terms are evaluate_continued_poisson_term with this curvature.
  double continuation_curvature = 0;
};

/// The standard deviation of a Gaussian observation, or 0 for a Poisson count.
FEMTOBARN_HOST_DEVICE double get_observation_sigma(const TemplateTables& tables,
                                                   std::uint32_t observation) {
  return observation < tables.bin_count ? 0
                                        : tables.constraints[observation - tables.bin_count].sigma;
}

/// The owner of the tables on the host.
struct TemplateTableStorage {
  /// `copy(std::span<const T>)` returns the address of that table on the device.
  template <class Copy>
  [[nodiscard]] TemplateTables make_tables(Copy&& copy) const {
    return {copy(std::span(channels)),
            copy(std::span(samples)),
            copy(std::span(bins)),
            copy(std::span(columns)),
            copy(std::span(bin_columns)),
            copy(std::span(entries)),
            copy(std::span(factors)),
            copy(std::span(bin_factors)),
            copy(std::span(shifts)),
            copy(std::span(bin_shifts)),
            copy(std::span(nominal_counts)),
            copy(std::span(constraints)),
            argument_count,
            static_cast<std::uint32_t>(channels.size()),
            static_cast<std::uint32_t>(bins.size()),
            static_cast<std::uint32_t>(constraints.size()),
            workspace_size};
  }

  [[nodiscard]] TemplateTables get_tables() const {
    return make_tables([](auto table) { return table.data(); });
  }

  std::vector<ChannelRow> channels;
  std::vector<SampleRow> samples;
  std::vector<BinRow> bins;
  std::vector<ColumnRow> columns;
  std::vector<BinColumnRow> bin_columns;
  std::vector<ColumnEntry> entries;
  std::vector<FactorRow> factors;
  std::vector<std::int32_t> bin_factors;
  std::vector<ShiftRow> shifts;
  std::vector<BinShift> bin_shifts;
  std::vector<double> nominal_counts;
  std::vector<ConstraintRow> constraints;
  std::uint32_t argument_count = 0;
  std::size_t workspace_size = 0;
};

}  // namespace femtobarn::stats
