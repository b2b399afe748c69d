// Writes and reads the text format of a fit result.

#include <algorithm>
#include <charconv>
#include <iomanip>
#include <istream>
#include <ostream>

#include "core/error_message.hpp"
#include "femtobarn/stats/fit.hpp"

namespace femtobarn::stats {
namespace {

constexpr std::string_view file_signature = "femtobarn-fit-result";
constexpr int format_version = 2;  // version 1 lacks the line "counts"

/// The shortest text that parses to the same double, independent of the locale.
std::string format_exact(double value) {
  std::array<char, 32> buffer{};
  return {buffer.data(), std::to_chars(buffer.data(), std::to_address(buffer.end()), value).ptr};
}

class TokenReader {
 public:
  explicit TokenReader(std::istream& in) : in_(in) {}

  std::string read_token() {
    std::string result;
    if (!(in_ >> std::quoted(result))) throw_error("the stored fit result ends too early");
    return result;
  }

  template <class T>
  T read_number() {
    const std::string digits = read_token();
    T value{};
    const char* const end = std::to_address(digits.end());
    if (const auto [parse_end, error] = std::from_chars(digits.data(), end, value);
        parse_end != end || error != std::errc()) {
      throw_error("the stored fit result is corrupt: a number is malformed");
    }
    return value;
  }

  /// Consumes the label of the next entry. Throws if it is not `label`.
  TokenReader& expect_label(std::string_view label) {
    if (read_token() != label)
      throw_error("the stored fit result is corrupt: '", label, "' is missing");
    return *this;
  }

 private:
  std::istream& in_;
};

}  // namespace

void Result::save(std::ostream& out) const {
  const auto format_flag = [](bool value) { return value ? " 1" : " 0"; };
  out << file_signature << ' ' << std::to_string(format_version) << "\nconverged"
      << format_flag(converged) << "\npositive_definite" << format_flag(positive_definite)
      << "\nproblem " << std::quoted(problem) << "\nnll " << format_exact(nll) << "\nedm "
      << format_exact(edm) << "\nevents " << std::to_string(is_event_count_blinded ? 0 : events)
      << "\nexcluded " << std::to_string(is_excluded_count_blinded ? 0 : excluded) << "\ncounts "
      << std::to_string(excluded_by_category) << format_flag(is_event_count_blinded)
      << format_flag(is_excluded_count_blinded) << "\nweighted" << format_flag(weighted)
      << "\nevaluations " << std::to_string(evaluations) << "\ndevice " << std::quoted(device)
      << "\nparameters " << std::to_string(names.size()) << '\n';
  for (const std::string& name : names) {
    out << std::quoted(name) << ' ' << format_exact(values.at(name)) << ' '
        << format_exact(errors.at(name));
    for (const auto* list : {&fixed, &blinded, &parameters_at_limit})
      out << format_flag(std::ranges::count(*list, name) > 0);
    out << '\n';
  }
  out << "covariance";
  for (std::size_t k = 0; k < covariance.size(); ++k)
    out << (k % names.size() == 0 ? '\n' : ' ') << format_exact(covariance[k]);
  if (!(out << "\nend\n" << std::flush)) throw_error<Error>("the fit result could not be written");
}

Result Result::load(std::istream& in) {
  if (std::string signature; !(in >> std::setw(64) >> signature) || signature != file_signature)
    throw_error("this is not a stored fit result: it does not begin with '", file_signature, "'");
  TokenReader reader(in);
  const int version = reader.read_number<int>();
  if (version < 1 || version > format_version) {
    throw_error("the stored fit result has format version ", version,
                "; this femtobarn reads versions 1 to ", format_version);
  }
  Result result;
  result.converged = reader.expect_label("converged").read_number<int>() != 0;
  result.positive_definite = reader.expect_label("positive_definite").read_number<int>() != 0;
  result.problem = reader.expect_label("problem").read_token();
  result.valid = result.converged && result.positive_definite && result.problem.empty();
  result.nll = reader.expect_label("nll").read_number<double>();
  result.edm = reader.expect_label("edm").read_number<double>();
  result.events = reader.expect_label("events").read_number<std::size_t>();
  result.excluded = reader.expect_label("excluded").read_number<std::size_t>();
  if (version >= 2) {
    result.excluded_by_category = reader.expect_label("counts").read_number<std::size_t>();
    result.is_event_count_blinded = reader.read_number<int>() != 0;
    result.is_excluded_count_blinded = reader.read_number<int>() != 0;
  }
  result.weighted = reader.expect_label("weighted").read_number<int>() != 0;
  result.evaluations = reader.expect_label("evaluations").read_number<int>();
  result.device = reader.expect_label("device").read_token();
  const auto count = reader.expect_label("parameters").read_number<std::size_t>();
  if (count > max_all_parameters)
    throw_error("the stored fit result has ", count, " parameters; the limit is ",
                max_all_parameters);
  for (std::size_t k = 0; k < count; ++k) {
    const std::string& name = result.names.emplace_back(reader.read_token());
    if (!result.values.emplace(name, reader.read_number<double>()).second)
      throw_error("the stored fit result is corrupt: a parameter name is repeated");
    result.errors[name] = reader.read_number<double>();
    for (auto* list : {&result.fixed, &result.blinded, &result.parameters_at_limit}) {
      if (reader.read_number<int>() != 0) list->push_back(name);
    }
  }
  result.at_limit = !result.parameters_at_limit.empty();
  reader.expect_label("covariance");
  for (std::size_t k = 0; k < count * count; ++k)
    result.covariance.push_back(reader.read_number<double>());
  reader.expect_label("end");
  return result;
}

}  // namespace femtobarn::stats
