// The envelope of several fits. Its profile is the lowest of theirs, so each interval is the union
// of the alternatives' own intervals.

#include "femtobarn/stats/envelope.hpp"

#include <algorithm>
#include <cmath>
#include <iomanip>
#include <sstream>

#include "core/error_message.hpp"
#include "femtobarn/core/progress.hpp"
#include "stats/inference/comparable_fits.hpp"
#include "stats/inference/locked_likelihood.hpp"
#include "stats/likelihood/integral_check.hpp"

namespace femtobarn::stats {
namespace {

/// Returns `compute()`. The message of an error gains the `name` of the alternative.
template <class Compute>
auto call_for_alternative(const std::string& name, const Compute& compute) {
  try {
    return compute();
  } catch (const ArgumentError& error) {
    throw_error("alternative '", name, "': ", error.what());
  } catch (const Error& error) {
    if (typeid(error) != typeid(Error)) throw;
    throw_error<Error>("alternative '", name, "': ", error.what());
  }
}

/// Why the NLL of `result` cannot be used, or nothing. A function with more parameters than the
/// data need often has a singular covariance, which does not affect its NLL.
std::string find_minimum_problem(const Result& result) {
  if (!result.converged || result.positive_definite) return result.problem;
  const LockedLikelihood locked(result);
  return find_integral_problem(locked.function, locked.x).value_or("");
}

std::size_t count_free_parameters(const Result& result) {
  return result.names.size() - result.fixed.size();
}

void validate_envelope_penalty(double penalty) {
  if (!(penalty >= 0 && std::isfinite(penalty)))
    throw_error("penalty is ", penalty, "; give a finite delta NLL of at least 0, such as 0.5");
}

/// The alternatives by ascending penalised NLL. Throws unless the parameter `name` has a profile.
std::vector<const EnvelopeAlternative*> sort_for_profile(const EnvelopeResult& envelope,
                                                         const std::string& name) {
  if (!envelope.valid) throw_error<Error>("the envelope is not valid: ", envelope.problem);
  std::vector<const EnvelopeAlternative*> sorted;
  for (const EnvelopeAlternative& alternative : envelope.alternatives) {
    const Result& result = alternative.result;
    if (!result.values.contains(name) || std::ranges::count(result.fixed, name) > 0) {
      throw_error("alternative '", alternative.name, "' has no free parameter '", name,
                  "'; give one that is free in all alternatives");
    }
    sorted.push_back(&alternative);
  }
  std::ranges::stable_sort(sorted, {}, &EnvelopeAlternative::get_penalised_nll);
  return sorted;
}

}  // namespace

const EnvelopeAlternative& EnvelopeResult::get_best() const {
  if (alternatives.empty()) throw_error("the envelope has no alternatives");
  return *std::ranges::min_element(alternatives, {}, &EnvelopeAlternative::get_penalised_nll);
}

MinosInterval EnvelopeResult::minos(const std::string& name, double sigmas) const {
  const std::vector<const EnvelopeAlternative*> sorted = sort_for_profile(*this, name);
  const EnvelopeAlternative& best = get_best();
  MinosInterval interval;
  for (const EnvelopeAlternative* alternative : sorted) {
    const bool is_best = alternative == &best;
    const double squared_sigmas =
        sigmas * sigmas - 2 * (alternative->get_penalised_nll() - best.get_penalised_nll());
    if (!is_best && squared_sigmas <= 0) break;
    const MinosInterval own = call_for_alternative(alternative->name, [&] {
      return alternative->result.minos(name, is_best ? sigmas : std::sqrt(squared_sigmas));
    });
    const double shift = alternative->result.values.at(name) - best.result.values.at(name);
    if (is_best || shift + own.lower < interval.lower) {
      interval.lower = shift + own.lower;
      interval.lower_at_limit = own.lower_at_limit;
    }
    if (is_best || shift + own.upper > interval.upper) {
      interval.upper = shift + own.upper;
      interval.upper_at_limit = own.upper_at_limit;
    }
  }
  return interval;
}

std::vector<double> EnvelopeResult::scan(const std::string& name,
                                         std::span<const double> points) const {
  const ProgressTask progress("Scan", ProgressUnit::evaluation);
  std::vector<double> rises(points.size(), infinity);
  for (const EnvelopeAlternative* alternative : sort_for_profile(*this, name)) {
    // An alternative cannot lower the envelope where that is below the alternative's minimum.
    const double offset = alternative->get_penalised_nll() - get_best().get_penalised_nll();
    std::vector<std::size_t> indices;
    Vector open_points;
    for (std::size_t k = 0; k < points.size(); ++k) {
      if (rises[k] <= offset) continue;
      indices.push_back(k);
      open_points.push_back(points[k]);
    }
    if (indices.empty()) break;
    const Vector own_rises = call_for_alternative(
        alternative->name, [&] { return alternative->result.scan(name, open_points); });
    for (std::size_t k = 0; k < indices.size(); ++k)
      rises[indices[k]] = std::min(rises[indices[k]], offset + own_rises[k]);
  }
  return rises;
}

double EnvelopeResult::significance(const std::string& name, double null) const {
  const Result& best = get_best().result;
  if (std::ranges::count(best.blinded, name) > 0)
    throw_error("parameter '", name, "' is blinded, so it has no significance");
  const double rise = scan(name, {&null, 1})[0];
  return std::copysign(std::sqrt(2 * std::max(rise, 0.0)), best.values.at(name) - null);
}

EnvelopeResult make_envelope(std::vector<std::pair<std::string, Result>> results, double penalty) {
  validate_envelope_penalty(penalty);
  if (results.empty()) throw_error("the envelope has no alternatives; give at least one model");
  EnvelopeResult envelope;
  for (auto& [name, result] : results) {
    if (std::ranges::count(envelope.alternatives, name, &EnvelopeAlternative::name) > 0)
      throw_error("two alternatives are named '", name, "'; give each its own name");
    if (!result.likelihood)
      throw_error("the result of alternative '", name,
                  "' was loaded, so it has no data; fit again");
    if (result.weighted) {
      throw_error("alternative '", name,
                  "' has weighted data, for which a difference of NLLs has no fixed scale; use "
                  "unweighted data");
    }
    if (const std::string problem = find_minimum_problem(result); !problem.empty()) {
      envelope.problem += format_message(envelope.problem.empty() ? "" : "; ", "alternative '",
                                         name, "': ", problem);
    }
    const double total_penalty = penalty * static_cast<double>(count_free_parameters(result));
    envelope.alternatives.push_back({name, std::move(result), total_penalty});
  }
  validate_comparable_fits(envelope.alternatives);
  envelope.valid = envelope.problem.empty();
  return envelope;
}

EnvelopeResult fit_envelope(const std::vector<std::pair<std::string, Likelihood>>& likelihoods,
                            double penalty, const FitOptions& options) {
  validate_envelope_penalty(penalty);
  std::vector<FitOptions> own_options(likelihoods.size(),
                                      {{}, options.retries, options.max_evaluations});
  for (const auto& [name, value] : options.start) {
    bool is_used = false;
    for (std::size_t k = 0; k < likelihoods.size(); ++k) {
      if (std::ranges::count(likelihoods[k].second.parameters(), name, &Parameter::name) == 0)
        continue;
      own_options[k].start[name] = value;
      is_used = true;
    }
    if (!is_used) throw_error("start has '", name, "', but no alternative has that parameter");
  }
  const ProgressTask progress("Fits", ProgressUnit::evaluation);
  std::vector<std::pair<std::string, Result>> results;
  for (std::size_t k = 0; k < likelihoods.size(); ++k) {
    const std::string& name = likelihoods[k].first;
    results.emplace_back(name, call_for_alternative(name, [&] {
                           return fit(likelihoods[k].second, own_options[k]);
                         }));
  }
  return make_envelope(std::move(results), penalty);
}

std::ostream& operator<<(std::ostream& out, const EnvelopeResult& envelope) {
  const EnvelopeAlternative& best = envelope.get_best();
  const std::string heading = "alternative";
  auto name_width = static_cast<int>(heading.size());
  for (const EnvelopeAlternative& alternative : envelope.alternatives)
    name_width = std::max(name_width, static_cast<int>(alternative.name.size()));
  std::ostringstream table;
  const auto add_row = [&](const std::string& name, const auto&... cells) {
    table << '\n' << std::left << std::setw(name_width) << name << std::right;
    ((table << ' ' << std::setw(14) << cells), ...);
  };
  table << (envelope.valid ? "Valid envelope" : "INVALID envelope: " + envelope.problem) << '\n'
        << std::fixed << std::setprecision(3);
  add_row(heading, "parameters", "nll", "penalty", "delta nll");
  for (const EnvelopeAlternative& alternative : envelope.alternatives) {
    add_row(alternative.name, count_free_parameters(alternative.result), alternative.result.nll,
            alternative.penalty, alternative.get_penalised_nll() - best.get_penalised_nll());
    if (&alternative == &best) table << "  best";
  }
  return out << table.str();
}

}  // namespace femtobarn::stats
