#pragma once

// The validation of the arguments that the asymptotic tests and those from toys share.

#include <cmath>

#include "core/error_message.hpp"
#include "stats/inference/hypothesis_tests/poi_profile.hpp"

namespace femtobarn::stats {

inline void validate_level(double level) {
  if (!(level > 0 && level < 1))
    throw_error("level is ", level, "; give a probability between 0 and 1, such as 0.95");
}

/// Throws unless `value`, of the argument named `argument`, is in the POI's range.
inline void validate_poi_value(const PoiProfile& profile, const char* argument, double value) {
  const auto [lower, upper] = profile.get_range();
  if (!(value >= lower && value <= upper && std::isfinite(value))) {
    throw_error(argument, " is ", value, "; give a finite value from ", lower,
                " to the upper limit of '", profile.get_name(), "', which is ", upper);
  }
}

/// The value of the POI for an expected significance. It is NaN, with a note, if the default value
/// is outside the POI's range.
inline double resolve_alternative(const PoiProfile& profile, std::optional<double> alternative,
                                  InferenceStatus& status) {
  if (alternative) validate_poi_value(profile, "alternative", *alternative);
  if (alternative || profile.get_range().upper >= 1) return alternative.value_or(1);
  status.notes.push_back(format_message("there is no expected significance, because '",
                                        profile.get_name(), "' cannot be 1; give `alternative=`"));
  return std::nan("");
}

/// Marks a significance as not valid if the POI's upper limit has restricted the fit.
inline void check_unrestricted_excess(const PoiProfile& profile, InferenceStatus& status) {
  const ProfilePoint minimum = profile.get_minimum();
  if (minimum.poi >= profile.get_range().upper && minimum.slope * minimum.poi < -1e-3) {
    status.add_problem(format_message("'", profile.get_name(), "' is at its upper limit ",
                                      minimum.poi, ", which reduces the significance; raise it"));
  }
}

/// Marks `limit` as not valid if one of its limits is NaN, since it lies above the POI's range.
inline void check_limits_in_range(const PoiProfile& profile, UpperLimit& limit) {
  const auto missing_count =
      std::ranges::count_if(limit.expected, [](double value) { return std::isnan(value); });
  if (missing_count == 0 && !std::isnan(limit.observed)) return;
  const double upper = profile.get_range().upper;
  const std::string subject =
      std::isnan(limit.observed)
          ? "the observed limit"
          : format_message("the expected limit at ", std::showpos, 3 - missing_count, " sigma");
  limit.add_problem(std::isfinite(upper)
                        ? format_message(subject, " is beyond the upper bound of '",
                                         profile.get_name(), "', ", upper, "; raise that bound")
                        : format_message(subject, " is infinite: no value of '", profile.get_name(),
                                         "' is excluded"));
}

}  // namespace femtobarn::stats
