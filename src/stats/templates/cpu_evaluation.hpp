#pragma once

#include "femtobarn/core/device.hpp"
#include "stats/templates/tables.hpp"

namespace femtobarn::stats {

/// Derivatives in dense arrays, of which the Hessian receives only its lower triangle.
struct LowerTriangleOutput {
  [[nodiscard]] FEMTOBARN_HOST_DEVICE int get_index(std::uint32_t argument) const {
    return indices[argument];
  }
  FEMTOBARN_HOST_DEVICE void add_gradient(int i, double value) const { gradient[i] += value; }
  [[nodiscard]] FEMTOBARN_HOST_DEVICE double* get_hessian_row(int i) const {
    return hessian + i * stride;
  }
  FEMTOBARN_HOST_DEVICE void add_hessian(int i, int j, double value) const {
    hessian[i < j ? j * stride + i : i * stride + j] += value;
  }

  const int* indices;  ///< by argument: its row, or -1 if its derivatives are not needed
  double* gradient;    ///< null if only the value is needed
  double* hessian;     ///< row-major; may be null
  std::ptrdiff_t stride;
};

/// The vectorised instance of evaluate_templates for one thread.
template <InstructionSet>
double evaluate_templates_on_cpu(const TemplateTables& tables, const double* arguments,
                                 const double* observations, double* workspace,
                                 LowerTriangleOutput output);

}  // namespace femtobarn::stats
