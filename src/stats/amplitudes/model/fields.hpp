#pragma once

// Conversions between the fields of records and the types that amplitude models use.

#include <initializer_list>
#include <optional>
#include <span>

#include "femtobarn/amplitudes/coefficients.hpp"
#include "femtobarn/amplitudes/dalitz_plot.hpp"

namespace femtobarn::amplitudes {

/// Throws unless `record` is of the kind `expected`.
void check_record_kind(const Record& record, std::string_view expected);

/// Throws unless `value` is one of `choices`. `description` opens the message.
void check_choice(std::string_view description, std::string_view value,
                  std::initializer_list<std::string_view> choices);

/// Returns the field that holds `value`, or an omitted one.
template <class T>
ArgumentValue make_optional_field(const std::optional<T>& value) {
  return value ? ArgumentValue(*value) : ArgumentValue();
}

std::vector<double> make_particle_field(std::span<const int> particles);
std::vector<double> make_pair_field(Pair pair);
std::vector<Record> make_complex_list_field(std::span<const ComplexExpr> values);

/// Returns the field `name`, which must hold distinct numbers of particles from 1 to
/// `particle_count`. An omitted field is empty. `owner` opens the message.
std::vector<int> read_particles(std::string_view owner, const Record& record, std::string_view name,
                                int particle_count);

/// Returns the field "pair" of a three-body decay, if it is given.
std::optional<Pair> read_pair(std::string_view owner, const Record& record);

/// Returns the field `name`, a list of real or complex values. An omitted field is empty.
std::vector<ComplexExpr> read_complex_list(const Record& record, std::string_view name);

/// Returns `particles` as text, such as "(2, 3)".
std::string format_particles(std::span<const int> particles);

}  // namespace femtobarn::amplitudes
