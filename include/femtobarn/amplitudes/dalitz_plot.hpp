#pragma once

/// @file
/// The phase space of a three-body decay, and vetoes and maps on it. Masses are in GeV.

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "femtobarn/stats/shape.hpp"

namespace femtobarn::amplitudes {

// An amplitude model is a shape, so the names of the statistics engine are part of this namespace.
using namespace stats;

/// An ordered pair (i, j) of the final-state particles, which are numbered from 1.
struct Pair {
  int first;   ///< The particle i, whose direction defines the helicity angle.
  int second;  ///< The particle j.

  /// @return The third particle k of a three-body decay.
  [[nodiscard]] int get_bachelor() const { return 6 - first - second; }
};

/// The options of a DalitzPlot.
struct DalitzPlotOptions {
  /// The numbers of two or three identical particles. Each wave is summed over their permutations.
  std::vector<int> identical{};
  /// The observables that hold s12 and s13, in GeV^2. Their ranges must contain the plot. By
  /// default they are named "s12" and "s13", and their ranges are the kinematic limits.
  std::vector<Observable> observables{};
};

/// The phase space of a decay to three particles, which is flat in the squared masses s12 and s13.
/// Its kinematic quantities are expressions of those two observables.
class DalitzPlot : public Record {
 public:
  /// @param parent_mass The mass M of the decaying particle, in GeV.
  /// @param masses The masses of the particles 1, 2 and 3, in GeV. They may be 0.
  /// @param options The identical particles and the observables.
  DalitzPlot(double parent_mass, const std::array<double, 3>& masses,
             const DalitzPlotOptions& options = {});
  /// Converts an argument of a shape. Throws ArgumentError if it is of another kind.
  /// @param record A record whose kind is "DalitzPlot".
  explicit DalitzPlot(const Record& record);

  /// @return The mass M of the decaying particle, in GeV.
  [[nodiscard]] double parent_mass() const { return parent_mass_; }
  /// @return The masses of the particles 1, 2 and 3, in GeV.
  [[nodiscard]] const std::array<double, 3>& masses() const { return masses_; }
  /// @return The numbers of the identical particles, in ascending order.
  [[nodiscard]] const std::vector<int>& identical() const { return identical_; }
  /// @return The squared mass of the particles 1 and 2, in GeV^2.
  [[nodiscard]] const Observable& s12() const { return observables_[0]; }
  /// @return The squared mass of the particles 1 and 3, in GeV^2.
  [[nodiscard]] const Observable& s13() const { return observables_[1]; }
  /// @return The squared mass of the particles 2 and 3, in GeV^2, as a formula of s12() and s13().
  [[nodiscard]] const Expr& s23() const { return s23_; }
  /// @return An expression that is 1 inside the kinematic boundary and 0 outside.
  [[nodiscard]] Expr is_inside() const;

  /// @param particle The number of a particle, from 1 to 3.
  /// @return Its mass, in GeV.
  [[nodiscard]] double get_mass(int particle) const;

  /// @name Kinematics of a pair
  /// The results are meaningful only inside the boundary.
  /// @param pair Two different particles (i, j). The third is the bachelor k.
  /// @{

  /// @return The limits mi + mj and M - mk of the pair's mass, in GeV.
  [[nodiscard]] Interval get_mass_range(Pair pair) const;
  /// @return The squared mass s of the pair, in GeV^2.
  [[nodiscard]] Expr get_squared_mass(Pair pair) const;
  /// @return The momentum q of particle i in the pair's rest frame, in GeV.
  [[nodiscard]] Expr get_breakup_momentum(Pair pair) const;
  /// @return The momentum p of the bachelor in the pair's rest frame, in GeV.
  [[nodiscard]] Expr get_bachelor_momentum(Pair pair) const;
  /// @return The cosine of the angle theta between i and k in the pair's rest frame.
  [[nodiscard]] Expr get_cos_helicity(Pair pair) const;
  /// @return The coordinate m' of the square Dalitz plot: 0 at the greatest mass, 1 at threshold.
  [[nodiscard]] Expr get_m_prime(Pair pair) const;
  /// @return The coordinate theta' = theta / pi of the square Dalitz plot.
  [[nodiscard]] Expr get_theta_prime(Pair pair) const;
  /// @return The area element ds12 ds13 / (dm' dtheta'), in GeV^4.
  [[nodiscard]] Expr get_square_jacobian(Pair pair) const;
  /// @}

 private:
  double parent_mass_ = 0;
  std::array<double, 3> masses_{};
  std::vector<int> identical_;
  std::vector<Observable> observables_;
  Expr s23_;
};

/// A window in the invariant mass of some particles, in which the efficiency is 0.
struct Veto : Record {
  /// @param particles The numbers of the particles, such as {2, 3}.
  /// @param lower The lower end of the window, in GeV (not squared).
  /// @param upper The upper end of the window, in GeV.
  Veto(const std::vector<int>& particles, double lower, double upper);
};

/// The options of a DalitzMap.
struct DalitzMapOptions {
  /// The coordinate along each axis: "s12", "s13" or "s23" in GeV^2, or "m_prime" and
  /// "theta_prime" for the square Dalitz plot.
  std::array<std::string, 2> axes{"s12", "s13"};
  Pair pair{1, 2};  ///< The pair that defines the square Dalitz plot.
  /// "constant" in each bin; or "linear" or "cubic" between the centres of the bins.
  std::string interpolation = "constant";
};

/// A function on the plain or the square Dalitz plot, given by its values on a grid of bins.
class DalitzMap : public Record {
 public:
  /// @param values The non-negative value in each bin. The index of the second axis varies fastest.
  /// @param edges The ascending bin edges of the two axes, in the unit of their coordinates.
  /// @param options The coordinates and the interpolation.
  DalitzMap(const std::vector<double>& values, const std::array<std::vector<double>, 2>& edges,
            const DalitzMapOptions& options = {});
  /// Converts an argument of a shape. Throws ArgumentError if it is of another kind or invalid.
  /// @param record A record whose kind is "DalitzMap".
  explicit DalitzMap(const Record& record);

  /// @return The coordinates and the interpolation.
  [[nodiscard]] const DalitzMapOptions& options() const { return options_; }
  /// @return The bin edges of the two axes.
  [[nodiscard]] const std::array<std::vector<double>, 2>& edges() const { return edges_; }
  /// @return Whether the coordinates are those of the square Dalitz plot.
  [[nodiscard]] bool is_square() const;

  /// @param plot The phase space.
  /// @return The map as a function of the plot's observables, without a Jacobian. It is 0 outside
  /// the edges, and never negative.
  [[nodiscard]] Expr make_expression(const DalitzPlot& plot) const;

 private:
  DalitzMapOptions options_;
  std::array<std::vector<double>, 2> edges_;
};

}  // namespace femtobarn::amplitudes
