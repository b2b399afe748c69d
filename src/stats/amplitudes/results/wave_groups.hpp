#pragma once

// The groups of waves for which fractions and projections are reported.

#include "femtobarn/amplitudes/fit_fractions.hpp"
#include "stats/amplitudes/model/model.hpp"

namespace femtobarn::amplitudes {

class WaveGrouping {
 public:
  /// `models` hold a Model. Their waves are matched by name. Throws if `groups` is invalid.
  WaveGrouping(std::span<const Shape> models, const WaveGroups& groups);

  /// Returns the coefficients of `model`, with the constant 0 for each wave of another group.
  [[nodiscard]] std::vector<ComplexExpr> select_coefficients(const Model& model,
                                                             std::size_t group) const;

  std::vector<std::string> names;

 private:
  [[nodiscard]] const std::string& get_group_name(const BasisWave& wave) const;

  std::map<std::string, std::string> groups_by_wave_;  // only those that the user has given
};

/// Returns the expressions of the coefficients of `models`, which hold a Model.
std::vector<Expr> list_coefficient_parts(std::span<const Shape> models);

/// Returns the expressions of the waves of `models`, without their coefficients.
std::vector<Expr> list_wave_parts(std::span<const Shape> models);

/// Returns the models whose intensities make up the fit fractions of `shape`: one, or the two of a
/// ChargePair. Returns none if `shape` has no amplitude model, or unrelated ones.
std::vector<Shape> find_fraction_models(const Shape& shape);

}  // namespace femtobarn::amplitudes
