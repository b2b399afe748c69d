#include "femtobarn/amplitudes/coefficients.hpp"

#include "core/error_message.hpp"

namespace femtobarn::amplitudes {
namespace {

Parameter make_unbounded_parameter(const std::string& name, double start, bool fixed) {
  return {name, start, -infinity, infinity, fixed};
}

CpCoefficient make_cp_cartesian(const std::string& name, std::complex<double> start,
                                std::complex<double> delta, bool fixed) {
  const ComplexExpr mean = Cartesian(name, start, fixed);
  const ComplexExpr difference(make_unbounded_parameter(name + "_delta_re", delta.real(), false),
                               make_unbounded_parameter(name + "_delta_im", delta.imag(), fixed));
  return {mean + difference, mean - difference};
}

ComplexExpr read_charge_field(const Record& record, std::string_view name) {
  if (record.kind() == "Complex") return read_complex(record);
  const ArgumentValue* value = record.find_field(name);
  if (value == nullptr) throw_error(record.kind(), " lacks the field '", name, "'");
  return read_complex(*value);
}

}  // namespace

Record make_complex_record(const ComplexExpr& value) {
  return {"Complex", {{"real", value.real()}, {"imag", value.imag()}}};
}

ComplexExpr read_complex(const ArgumentValue& value) {
  const auto* record = std::get_if<Record>(&value);
  if (record == nullptr)
    return Record("a complex formula", {{"real", value}}).get_field<Expr>("real");
  if (record->kind() != "Complex")
    throw_error("expected a complex number or formula, not a ", record->kind());
  return {record->get_field<Expr>("real"), record->get_field<Expr>("imag")};
}

Cartesian::Cartesian(const std::string& name, std::complex<double> start, bool fixed)
    : ComplexExpr(make_unbounded_parameter(name + "_re", start.real(), fixed),
                  make_unbounded_parameter(name + "_im", start.imag(), fixed)) {}

Polar::Polar(const std::string& name, std::complex<double> start, bool fixed)
    : ComplexExpr(polar(make_unbounded_parameter(name + "_magnitude", std::abs(start), fixed),
                        make_unbounded_parameter(name + "_phase", std::arg(start), fixed))) {}

CpCoefficient::CpCoefficient(const ComplexExpr& plus, const ComplexExpr& minus)
    : Record("CpCoefficient",
             {{"plus", make_complex_record(plus)}, {"minus", make_complex_record(minus)}}) {}

CpCoefficient::CpCoefficient(const Record& record) : Record(record) {
  if (kind() != "Complex" && kind() != "CpCoefficient")
    throw_error("the coefficient is a ", kind(), "; it must be a complex number or formula");
}

ComplexExpr CpCoefficient::plus() const { return read_charge_field(*this, "plus"); }
ComplexExpr CpCoefficient::minus() const { return read_charge_field(*this, "minus"); }

Expr CpCoefficient::asymmetry() const {
  const Expr plus_rate = norm(plus());
  const Expr minus_rate = norm(minus());
  return (minus_rate - plus_rate) / (minus_rate + plus_rate);
}

CpCartesian::CpCartesian(const std::string& name, std::complex<double> start,
                         std::complex<double> delta, bool fixed)
    : CpCoefficient(make_cp_cartesian(name, start, delta, fixed)) {}

}  // namespace femtobarn::amplitudes
