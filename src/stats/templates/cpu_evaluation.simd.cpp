#include "stats/templates/cpu_evaluation.hpp"

#include "core/thread_group.hpp"
#include "stats/templates/evaluation.hpp"
#include "stats/templates/simd_strip.hpp"

namespace femtobarn::stats {

template <InstructionSet>
double evaluate_templates_on_cpu(const TemplateTables& tables, const double* arguments,
                                 const double* observations, double* workspace,
                                 LowerTriangleOutput output) {
  SerialThreadGroup thread;
  int order = output.gradient != nullptr ? 1 : 0;
  if (order == 1 && output.hessian != nullptr) order = 2;
  return evaluate_templates<SimdStrip>(thread, tables, arguments, observations, workspace, order,
                                       output);
}

template double evaluate_templates_on_cpu<simd::instruction_set>(const TemplateTables&,
                                                                 const double*, const double*,
                                                                 double*, LowerTriangleOutput);

}  // namespace femtobarn::stats
