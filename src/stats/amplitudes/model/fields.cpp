#include "stats/amplitudes/model/fields.hpp"

#include <algorithm>
#include <cmath>

#include "core/error_message.hpp"

namespace femtobarn::amplitudes {

void check_record_kind(const Record& record, std::string_view expected) {
  if (record.kind() != expected) throw_error("expected a ", expected, ", not a ", record.kind());
}

void check_choice(std::string_view description, std::string_view value,
                  std::initializer_list<std::string_view> choices) {
  if (std::ranges::find(choices, value) != choices.end()) return;
  std::string names;
  for (const std::string_view choice : choices)
    names.append(names.empty() ? "'" : ", '").append(choice).append("'");
  throw_error(description, " is '", value, "'; it must be one of ", names);
}

std::vector<double> make_particle_field(std::span<const int> particles) {
  return {particles.begin(), particles.end()};
}

std::vector<double> make_pair_field(Pair pair) {
  return make_particle_field(std::array{pair.first, pair.second});
}

std::vector<Record> make_complex_list_field(std::span<const ComplexExpr> values) {
  std::vector<Record> records;
  records.reserve(values.size());
  for (const ComplexExpr& value : values) records.push_back(make_complex_record(value));
  return records;
}

std::vector<int> read_particles(std::string_view owner, const Record& record, std::string_view name,
                                int particle_count) {
  std::vector<int> particles;
  for (const double number : record.get_field<std::vector<double>>(name, {})) {
    if (!(number >= 1 && number <= particle_count) || number != std::floor(number)) {
      throw_error(owner, ": `", name, "` has the particle ", number,
                  "; the particles are numbered from 1 to ", particle_count);
    }
    if (std::ranges::count(particles, static_cast<int>(number)) > 0)
      throw_error(owner, ": `", name, "` has the particle ", number, " twice; give different ones");
    particles.push_back(static_cast<int>(number));
  }
  return particles;
}

std::optional<Pair> read_pair(std::string_view owner, const Record& record) {
  if (record.find_field("pair") == nullptr) return {};
  const std::vector<int> particles = read_particles(owner, record, "pair", 3);
  if (particles.size() != 2)
    throw_error(owner, ": `pair` is ", format_particles(particles), "; it must have two particles");
  return Pair{particles[0], particles[1]};
}

std::vector<ComplexExpr> read_complex_list(const Record& record, std::string_view name) {
  const auto* records = std::get_if<std::vector<Record>>(record.find_field(name));
  if (records == nullptr) {
    const auto real_values = record.get_field<std::vector<Expr>>(name, {});
    return {real_values.begin(), real_values.end()};
  }
  std::vector<ComplexExpr> values;
  values.reserve(records->size());
  for (const Record& element : *records) values.push_back(read_complex(element));
  return values;
}

std::string format_particles(std::span<const int> particles) {
  std::string text;
  for (const int particle : particles)
    text.append(text.empty() ? "" : ", ").append(std::to_string(particle));
  return "(" + text + ")";
}

}  // namespace femtobarn::amplitudes
