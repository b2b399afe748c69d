#include "stats/templates/table_builder.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <set>
#include <unordered_map>

#include "core/error_message.hpp"
#include "graph/expression/analysis.hpp"
#include "stats/templates/evaluation.hpp"
#include "stats/templates/modifier_traits.hpp"

namespace femtobarn::stats {
namespace {

template <class T>
std::uint32_t get_row_count(const std::vector<T>& table) {
  return static_cast<std::uint32_t>(table.size());
}

BinShift make_shift(double down, double nominal, double up) {
  return {(up - down) / 2, ((up - nominal) + (down - nominal)) / 2};
}

/// Whether the slopes on the two sides of 0 differ by more than their rounding errors.
bool has_kink(const BinShift& shift, double nominal) {
  return std::abs(shift.asymmetry) > 1e-14 * (std::abs(nominal) + std::abs(shift.slope));
}

ShiftKind get_shift_kind(Interpolation interpolation) {
  if (interpolation == Interpolation::code0) return ShiftKind::absolute;
  return interpolation == Interpolation::code2 ? ShiftKind::quadratic : ShiftKind::polynomial;
}

/// A factor that is `down`, 1 and `up` at -1, 0 and 1.
FactorRow make_interpolated_factor(std::uint32_t argument, double down, double up,
                                   Interpolation interpolation) {
  if (interpolation == Interpolation::code6) {
    const BinShift shift = make_shift(down, 1, up);
    return {argument, FactorKind::polynomial_linear, 0, 0, {shift.slope, shift.asymmetry}};
  }
  const double log_down = std::log(down);
  const double log_up = std::log(up);
  if (interpolation == Interpolation::code1)
    return {argument, FactorKind::exponential, log_down, log_up};
  // The odd and the even part of the polynomial each match a value, a slope and a curvature at 1.
  const auto [odd0, even0] = make_shift(down, 1, up);
  const auto [odd1, even1] =
      std::pair((up * log_up - down * log_down) / 2, (up * log_up + down * log_down) / 2);
  const auto [odd2, even2] = make_shift(down * log_down * log_down, 0, up * log_up * log_up);
  return {argument,
          FactorKind::polynomial_exponential,
          log_down,
          log_up,
          {(15 * odd0 - 7 * odd1 + odd2) / 8, (24 * even0 - 9 * even1 + even2) / 8,
           (-5 * odd0 + 5 * odd1 - odd2) / 4, (-12 * even0 + 7 * even1 - even2) / 4,
           (3 * odd0 - 3 * odd1 + odd2) / 8, (8 * even0 - 5 * even1 + even2) / 8}};
}

/// The weight of evaluate_shift_weight, as an expression.
Expr make_shift_weight(ShiftKind kind, const Expr& alpha) {
  Expr magnitude = smooth_sign(alpha) * alpha;
  if (kind == ShiftKind::absolute) return magnitude;
  const Expr is_inside = smooth_less(magnitude, 1.0);
  if (kind == ShiftKind::quadratic) return where(is_inside, square(alpha), 2.0 * magnitude - 1.0);
  return where(is_inside, evaluate_smooth_absolute(square(alpha)), magnitude);
}

/// The arguments of a model, and those among them that have a kink.
class ArgumentList {
 public:
  std::uint32_t get_index(const Expr& expression) {
    const auto [entry, is_new] = indices_.try_emplace(&expression.node(), get_row_count(arguments));
    if (is_new) arguments.push_back(expression);
    return entry->second;
  }

  std::vector<Expr> arguments;
  std::set<int> kinks;

 private:
  std::unordered_map<const ExprNode*, std::uint32_t> indices_;
};

/// Appends the rows of one channel to the tables.
class ChannelTableBuilder {
 public:
  ChannelTableBuilder(const TemplateChannel& channel, ArgumentList& arguments,
                      TemplateTableStorage& storage)
      : channel_(channel),
        arguments_(arguments),
        storage_(storage),
        bin_columns_(channel.samples[0].counts.size()) {}

  void build() {
    ChannelRow row{.bin_count = get_row_count(bin_columns_),
                   .sample_count = get_row_count(channel_.samples),
                   .column_count = 0,
                   .bin_column_count = 0,
                   .first_bin = get_row_count(storage_.bins),
                   .first_sample = get_row_count(storage_.samples),
                   .first_column = get_row_count(storage_.columns),
                   .first_bin_column = get_row_count(storage_.bin_columns),
                   .first_cell = get_row_count(storage_.nominal_counts),
                   .first_bin_factor = get_row_count(storage_.bin_factors),
                   .has_repeated_argument = false};
    for (const TemplateSample& sample : channel_.samples) {
      add_sample(sample);
      ++sample_index_;
    }
    std::set<std::uint32_t> distinct_arguments;
    for (const auto& [key, column] : columns_) {
      distinct_arguments.insert(key.first);
      write_column(key.first, column, row.column_count++);
    }
    for (std::uint32_t b = 0; b < row.bin_count; ++b) {
      const std::uint32_t begin = row.bin_column_count;
      for (const auto& [key, factors] : bin_columns_[b]) {
        distinct_arguments.insert(key.first);
        storage_.bin_columns.push_back({key.first, b});
        storage_.bin_factors.insert(storage_.bin_factors.end(), factors.begin(), factors.end());
      }
      row.bin_column_count += static_cast<std::uint32_t>(bin_columns_[b].size());
      storage_.bins.push_back({begin, row.bin_column_count});
    }
    row.has_repeated_argument = distinct_arguments.size() < row.column_count + row.bin_column_count;
    storage_.channels.push_back(row);
  }

 private:
  /// An argument, and the number of its earlier columns.
  using ColumnKey = std::pair<std::uint32_t, int>;

  struct PendingColumn {
    std::optional<ShiftKind> shift_kind;
    std::vector<ColumnEntry> entries;
    std::vector<std::uint32_t> shift_rows;
  };

  void write_column(std::uint32_t argument, const PendingColumn& column, std::uint32_t index) {
    const std::uint32_t begin = get_row_count(storage_.entries);
    storage_.entries.insert(storage_.entries.end(), column.entries.begin(), column.entries.end());
    storage_.columns.push_back({argument, column.shift_kind.value_or(ShiftKind::absolute), begin,
                                get_row_count(storage_.entries)});
    for (const std::uint32_t row : column.shift_rows) storage_.shifts[row].column = index;
  }

  /// Returns the first column of `argument` in which the current sample's `field` is unused, and
  /// whose shifts are compatible with `shift_kind`. Its last entry is then the sample's.
  PendingColumn& find_column(std::uint32_t argument, std::int32_t ColumnEntry::* field,
                             std::optional<ShiftKind> shift_kind) {
    for (int repeat = 0;; ++repeat) {
      PendingColumn& column = columns_[{argument, repeat}];
      if (shift_kind && column.shift_kind && shift_kind != column.shift_kind) continue;
      if (column.entries.empty() || column.entries.back().sample != sample_index_)
        column.entries.push_back({sample_index_, no_row, no_row});
      if (column.entries.back().*field == no_row) return column;
    }
  }

  std::int32_t append_factor(const FactorRow& factor) {
    if (factor.kind == FactorKind::exponential &&
        has_kink(make_shift(factor.log_down, 0, factor.log_up), 1))
      arguments_.kinks.insert(static_cast<int>(factor.argument));
    storage_.factors.push_back(factor);
    return static_cast<std::int32_t>(storage_.factors.size() - 1);
  }

  void add_sample_factor(const FactorRow& factor) {
    find_column(factor.argument, &ColumnEntry::factor, std::nullopt).entries.back().factor =
        append_factor(factor);
  }

  void add_bin_factor(std::size_t bin, const FactorRow& factor) {
    for (int repeat = 0;; ++repeat) {
      std::vector<std::int32_t>& factors = bin_columns_[bin][{factor.argument, repeat}];
      factors.resize(channel_.samples.size(), no_row);
      if (factors[sample_index_] != no_row) continue;
      factors[sample_index_] = append_factor(factor);
      return;
    }
  }

  void add_shift(const TemplateSample& sample, const Modifier& modifier,
                 const std::vector<double>& constants) {
    if (modifier.down == sample.counts && modifier.up == sample.counts) return;
    const std::uint32_t argument = arguments_.get_index(modifier.parameters[0]);
    const ShiftKind kind = get_shift_kind(modifier.interpolation);
    PendingColumn& column = find_column(argument, &ColumnEntry::first_bin, kind);
    column.shift_kind = kind;
    column.entries.back().first_bin = static_cast<std::int32_t>(storage_.bin_shifts.size());
    column.shift_rows.push_back(get_row_count(storage_.shifts));
    storage_.shifts.push_back({0, get_row_count(storage_.bin_shifts)});
    for (std::size_t b = 0; b < constants.size(); ++b) {
      const BinShift shift = make_shift(modifier.down[b], sample.counts[b], modifier.up[b]);
      if (kind == ShiftKind::absolute && has_kink(shift, sample.counts[b]))
        arguments_.kinks.insert(static_cast<int>(argument));
      storage_.bin_shifts.push_back({constants[b] * shift.slope, constants[b] * shift.asymmetry});
    }
  }

  /// The shift of an additive NormSys, as an expression.
  Expr make_normalisation_shift(const Modifier& modifier) {
    const Expr& alpha = modifier.parameters[0];
    const BinShift shift = make_shift(modifier.down[0], 1, modifier.up[0]);
    const ShiftKind kind = get_shift_kind(modifier.interpolation);
    if (kind == ShiftKind::absolute && has_kink(shift, 1))
      arguments_.kinks.insert(static_cast<int>(arguments_.get_index(alpha)));
    return shift.slope * alpha + shift.asymmetry * make_shift_weight(kind, alpha);
  }

  void add_sample_factors(const TemplateSample& sample) {
    std::vector<Expr> normalisation_shifts;
    for (const Modifier& modifier : sample.modifiers) {
      const Expr& parameter = modifier.parameters[0];
      if (modifier.kind == ModifierKind::normsys) {
        if (modifier.down[0] == 1 && modifier.up[0] == 1) continue;
        if (is_shift(modifier.interpolation)) {
          normalisation_shifts.push_back(make_normalisation_shift(modifier));
        } else {
          add_sample_factor(make_interpolated_factor(arguments_.get_index(parameter),
                                                     modifier.down[0], modifier.up[0],
                                                     modifier.interpolation));
        }
      } else if (modifier.kind != ModifierKind::histosys && !has_bin_parameters(modifier.kind) &&
                 !is_constant(parameter)) {
        add_sample_factor({arguments_.get_index(parameter)});
      }
    }
    if (!normalisation_shifts.empty())
      add_sample_factor({arguments_.get_index(1.0 + sum_expressions(normalisation_shifts))});
  }

  void add_bin_factors(const TemplateSample& sample, const Modifier& modifier) {
    for (std::size_t b = 0; b < sample.counts.size(); ++b) {
      const double nominal = sample.counts[b];
      if (modifier.kind != ModifierKind::histosys) {
        if (!is_constant(modifier.parameters[b]))
          add_bin_factor(b, {arguments_.get_index(modifier.parameters[b])});
      } else if (modifier.down[b] != nominal || modifier.up[b] != nominal) {
        add_bin_factor(
            b, make_interpolated_factor(arguments_.get_index(modifier.parameters[0]),
                                        modifier.down[b] / nominal, modifier.up[b] / nominal,
                                        modifier.interpolation));
      }
    }
  }

  /// The product of the constant factors of each bin.
  static std::vector<double> multiply_constants(const TemplateSample& sample) {
    std::vector<double> constants(sample.counts.size(), 1);
    for (const Modifier& modifier : sample.modifiers) {
      for (std::size_t b = 0; b < constants.size() && is_free_factor(modifier.kind); ++b) {
        const Expr& factor = modifier.parameters[has_bin_parameters(modifier.kind) ? b : 0];
        if (is_constant(factor)) constants[b] *= factor.value();
      }
    }
    return constants;
  }

  void add_sample(const TemplateSample& sample) {
    const std::vector<double> constants = multiply_constants(sample);
    for (std::size_t b = 0; b < constants.size(); ++b)
      storage_.nominal_counts.push_back(constants[b] * sample.counts[b]);
    SampleRow row{get_row_count(storage_.factors), get_row_count(storage_.factors),
                  get_row_count(storage_.shifts), 0};
    const auto is_additive_histosys = [](const Modifier& modifier) {
      return modifier.kind == ModifierKind::histosys && is_shift(modifier.interpolation);
    };
    for (const Modifier& modifier : sample.modifiers) {
      if (is_additive_histosys(modifier)) add_shift(sample, modifier, constants);
    }
    row.shift_end = get_row_count(storage_.shifts);
    const bool is_empty = row.shift_end == row.shift_begin &&
                          std::ranges::all_of(sample.counts, [](double n) { return n == 0; });
    if (!is_empty) {
      add_sample_factors(sample);
      row.factor_end = get_row_count(storage_.factors);
      for (const Modifier& modifier : sample.modifiers) {
        if (has_bin_parameters(modifier.kind) ||
            (modifier.kind == ModifierKind::histosys && !is_additive_histosys(modifier)))
          add_bin_factors(sample, modifier);
      }
    }
    storage_.samples.push_back(row);
  }

  const TemplateChannel& channel_;
  ArgumentList& arguments_;
  TemplateTableStorage& storage_;
  std::uint32_t sample_index_ = 0;
  std::map<ColumnKey, PendingColumn> columns_;
  /// For each bin and each of its columns, every sample's row in the table of factors.
  std::vector<std::map<ColumnKey, std::vector<std::int32_t>>> bin_columns_;
};

/// Numbers the modifiers' parameters in the order of a result: normalisations, then the other
/// parameters of whole samples, then those of bins.
void number_arguments(const std::vector<TemplateChannel>& channels, ArgumentList& arguments) {
  const auto get_rank = [](ModifierKind kind) {
    if (kind == ModifierKind::normfactor) return 0;
    return has_bin_parameters(kind) ? 2 : 1;
  };
  for (int rank = 0; rank < 3; ++rank) {
    for (const TemplateChannel& channel : channels) {
      for (const TemplateSample& sample : channel.samples) {
        for (const Modifier& modifier : sample.modifiers) {
          if (get_rank(modifier.kind) != rank) continue;
          for (const Expr& parameter : modifier.parameters) {
            if (!is_constant(parameter)) arguments.get_index(parameter);
          }
        }
      }
    }
  }
}

}  // namespace

void build_tables(CompiledTemplates& model, const std::vector<Parameter>& given_parameters) {
  TemplateTableStorage& storage = model.storage;
  ArgumentList arguments;
  number_arguments(model.channels, arguments);
  collect_variables(arguments.arguments, model.parameters);
  std::unordered_map<std::string, Parameter> parameters_by_name;
  for (const Parameter& parameter : model.parameters)
    parameters_by_name.emplace(parameter.name(), parameter);
  for (const Parameter& parameter : given_parameters) {
    if (!parameters_by_name.contains(parameter.name()))
      throw_error("parameters has '", parameter.name(), "', which no modifier uses; remove it");
  }

  for (const ConstraintTerm& term : model.constraints) {
    const std::uint32_t argument = arguments.get_index(parameters_by_name.at(term.parameter));
    storage.constraints.push_back(term.tau ? ConstraintRow{argument, 0, *term.tau}
                                           : ConstraintRow{argument, term.sigma.value_or(0), 0});
  }
  for (const TemplateChannel& channel : model.channels) {
    ChannelTableBuilder(channel, arguments, storage).build();
    const std::size_t size = ChannelWorkspace(storage.channels.back(), nullptr).size;
    constexpr std::size_t max_size = std::numeric_limits<std::int32_t>::max();
    if (std::max({size, storage.bin_shifts.size(), storage.bin_factors.size()}) > max_size) {
      throw_error("channel '", channel.name, "' makes a table longer than ", max_size,
                  " rows, which is the limit; use fewer bins or modifiers");
    }
    storage.workspace_size = std::max(storage.workspace_size, size);
  }
  storage.workspace_size += storage.bins.size() + storage.constraints.size();
  storage.argument_count = get_row_count(arguments.arguments);
  model.arguments = std::move(arguments.arguments);
  model.kinks.assign(arguments.kinks.begin(), arguments.kinks.end());
}

}  // namespace femtobarn::stats
