#pragma once

/// @file
/// The pulls of nuisance parameters, their impacts on a parameter of interest (POI), and grouped
/// uncertainties. Impacts and uncertainties are in the unit of the POI.

#include <cstdint>
#include <iosfwd>
#include <utility>

#include "femtobarn/stats/fit.hpp"
#include "femtobarn/stats/inference_status.hpp"

namespace femtobarn::stats {

/// How the impacts are computed. C is the covariance, mu the POI and theta another parameter.
enum class ImpactMethod : std::uint8_t {
  refit,      ///< the change of mu in a fit with theta fixed one standard deviation away
  linear,     ///< C(mu, theta) / sqrt(C(theta, theta))
  auxiliary,  ///< C(mu, theta) / sigma, from a shift of the auxiliary datum by its error sigma
};

/// Patterns of parameter names, in which `*` matches any text and `?` one character. Brackets are
/// literal, as in "staterror[*]", unless the pattern then matches nothing.
using NamePatterns = std::vector<std::string>;

/// The options of compute_impacts.
struct ImpactOptions {
  ImpactMethod method = ImpactMethod::refit;                   ///< of the impacts
  std::vector<std::pair<std::string, NamePatterns>> groups{};  ///< the name and members of each
  NamePatterns parameters{};    ///< whose impacts to compute; by default all free parameters
  bool prefit = true;           ///< whether to compute the pre-fit impacts too
  ProgressCallback progress{};  ///< may be empty
};

/// A fitted parameter beside its constraint. Without a constraint, the last four fields are NaN.
struct Pull {
  std::string name;     ///< of the parameter
  double value;         ///< the fitted value
  double error;         ///< the post-fit standard deviation
  double nominal;       ///< the value that the constraint alone prefers
  double prefit_error;  ///< the standard deviation of the constraint
  double pull;          ///< (value - nominal) / prefit_error; NaN if the parameter is blinded
  double pull_error;    ///< error / prefit_error
};

/// The changes of the POI when one parameter moves from its fitted value. A change is NaN if it is
/// not defined or not requested, or if its fit has failed.
struct Impact : Pull {
  double up;           ///< for a shift by `error`
  double down;         ///< for a shift by -`error`
  double prefit_up;    ///< for a shift by `prefit_error`
  double prefit_down;  ///< for a shift by -`prefit_error`
  double linear;       ///< the impact by ImpactMethod::linear, whatever the method
  /// Whether the parameter's limit has shortened an upward shift, or the POI's limit its effect.
  bool up_at_limit = false;
  bool down_at_limit = false;  ///< the same for the downward shifts
};

/// The impacts on a POI, and the composition of its error.
struct Impacts : InferenceStatus {
  std::string poi{};                          ///< the name of the parameter of interest
  ImpactMethod method = ImpactMethod::refit;  ///< of the impacts and the uncertainties
  double value = 0;                           ///< the fitted value of the POI
  double error = 0;                           ///< its total standard deviation
  /// The error with all constrained parameters fixed. By ImpactMethod::auxiliary, it is what
  /// remains of `error` in quadrature beside all impacts.
  double statistical_error = 0;
  double systematic_error = 0;  ///< what `error` has in quadrature beyond `statistical_error`
  std::vector<Impact> rows{};   ///< in descending order of the larger of |up| and |down|
  /// The uncertainty from each group: what `error` loses in quadrature if the group is fixed. By
  /// ImpactMethod::auxiliary it is the members' sum in quadrature, so that disjoint groups add up.
  std::vector<std::pair<std::string, double>> groups{};

  /// Looks up a row.
  /// @param name the name of a parameter
  /// @return its entry of `rows`
  /// @throws ArgumentError if there is none
  [[nodiscard]] const Impact& get_row(const std::string& name) const;
};

/// Compares the free parameters that have a constraint of their own with those constraints.
/// @param result a fit, which holds the likelihood
/// @param parameters the parameters to list; by default all
/// @return the pulls, in the order of Result::names
/// @throws ArgumentError if a pattern matches no parameter
std::vector<Pull> compute_pulls(const Result& result, const NamePatterns& parameters = {});

/// Computes the impact of each other free parameter on the POI. The refits run in parallel, and
/// their results do not depend on the thread count.
/// @param result a fit, which holds the likelihood
/// @param poi the name of a free parameter
/// @param options the method, the groups and the selection of parameters
/// @return the ranked impacts; check `valid`
/// @throws ArgumentError if a pattern matches no parameter, or if a blinded parameter reaches a
/// limit, which would reveal its value
Impacts compute_impacts(const Result& result, const std::string& poi,
                        const ImpactOptions& options = {});

/// Prints impacts as a table.
/// @param out the destination
/// @param impacts the impacts to print
/// @return `out`
std::ostream& operator<<(std::ostream& out, const Impacts& impacts);

}  // namespace femtobarn::stats
