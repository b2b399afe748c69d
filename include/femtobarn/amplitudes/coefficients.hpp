#pragma once

/// @file
/// Complex coefficients of waves.

#include <complex>
#include <concepts>
#include <string>

#include "femtobarn/graph/complex.hpp"
#include "femtobarn/stats/shape.hpp"

namespace femtobarn::amplitudes {

using namespace stats;

/// Converts a complex expression to an argument of a shape or a field of a record.
/// @param value The expression.
/// @return A record of the kind "Complex", with the fields "real" and "imag".
Record make_complex_record(const ComplexExpr& value);

/// Inverts make_complex_record(). Throws ArgumentError for a value of another type.
/// @param value A record of the kind "Complex", a number or an expression.
/// @return The complex expression.
ComplexExpr read_complex(const ArgumentValue& value);

/// A complex coefficient with the parameters `name_re` and `name_im`.
struct Cartesian : ComplexExpr {
  /// @param name The prefix of the parameters' names.
  /// @param start The initial value.
  /// @param fixed Whether fits keep both parameters at `start`.
  Cartesian(const std::string& name, std::complex<double> start, bool fixed = false);
};

/// A complex coefficient with the parameters `name_magnitude` and `name_phase`, in radians.
struct Polar : ComplexExpr {
  /// @param name The prefix of the parameters' names.
  /// @param start The initial value.
  /// @param fixed Whether fits keep both parameters at `start`.
  Polar(const std::string& name, std::complex<double> start, bool fixed = false);
};

/// The coefficients of one wave in a decay and in its CP conjugate. Isobar::conjugate() exchanges
/// them.
class CpCoefficient : public Record {
 public:
  /// Creates a coefficient without CP violation.
  /// @param value A real or complex number or expression.
  template <class Value>
    requires std::constructible_from<ComplexExpr, const Value&>
  CpCoefficient(const Value& value) : Record(make_complex_record(ComplexExpr(value))) {}
  /// @param plus The coefficient in the model itself.
  /// @param minus The coefficient in the conjugate model.
  CpCoefficient(const ComplexExpr& plus, const ComplexExpr& minus);
  /// Converts a field of a wave. A plain coefficient is the same for both charges.
  /// @param record A record whose kind is "CpCoefficient" or "Complex".
  explicit CpCoefficient(const Record& record);

  /// @return The coefficient in the model itself.
  [[nodiscard]] ComplexExpr plus() const;
  /// @return The coefficient in the conjugate model.
  [[nodiscard]] ComplexExpr minus() const;
  /// @return The asymmetry (|minus|^2 - |plus|^2) / (|minus|^2 + |plus|^2).
  [[nodiscard]] Expr asymmetry() const;
};

/// The coefficients (x + dx) + i (y + dy) and (x - dx) + i (y - dy), with the parameters `name_re`,
/// `name_im`, `name_delta_re` and `name_delta_im`.
struct CpCartesian : CpCoefficient {
  /// @param name The prefix of the parameters' names.
  /// @param start The initial value of x + i y.
  /// @param delta The initial value of dx + i dy.
  /// @param fixed Whether the wave is the reference. Then x, y and dy are fixed, and dx is free.
  CpCartesian(const std::string& name, std::complex<double> start, std::complex<double> delta = {},
              bool fixed = false);
};

}  // namespace femtobarn::amplitudes
