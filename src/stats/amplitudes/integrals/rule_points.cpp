#include "stats/amplitudes/integrals/rule_points.hpp"

#include <algorithm>
#include <mutex>

#include "core/error_message.hpp"
#include "graph/expression/analysis.hpp"
#include "stats/amplitudes/integrals/dalitz_rule.hpp"
#include "stats/pdf/point_evaluation.hpp"

namespace femtobarn::amplitudes {
namespace {

class RulePoints final : public IntegrationPoints {
 public:
  static std::shared_ptr<const RulePoints> build(const DalitzSpace& space,
                                                 std::shared_ptr<const OverlapMonitor> monitor,
                                                 const Values& values) {
    // The margin lets a mass move by a fraction of its width before the rule must be replaced.
    constexpr double free_parameter_margin = 0.1;
    const double margin = monitor->has_free_parameters() ? free_parameter_margin : 1;
    DalitzRule rule = build_dalitz_rule(space, *monitor, values, overlap_tolerance * margin);
    return std::make_shared<const RulePoints>(space, std::move(monitor), values, std::move(rule));
  }

  RulePoints(const DalitzSpace& space, std::shared_ptr<const OverlapMonitor> monitor,
             const Values& values, DalitzRule rule)
      : IntegrationPoints({space.s12, space.s13}, rule.points.columns, rule.points.weights),
        space_(space),
        monitor_(std::move(monitor)),
        parameter_values_(select_parameter_values(values)) {
    if (!parameter_values_.empty()) rule_ = std::move(rule);
  }

  [[nodiscard]] Points adapt(const Values& values) const override {
    std::vector<double> key = select_parameter_values(values);
    if (key == parameter_values_) return nullptr;
    {
      const std::scoped_lock lock(mutex_);
      if (key == last_key_) return last_result_;
    }
    Points result;
    if (!is_rule_accurate(rule_, space_, *monitor_, values))
      result = build(space_, monitor_, values);
    const std::scoped_lock lock(mutex_);
    last_key_ = std::move(key);
    return last_result_ = result;
  }

 private:
  [[nodiscard]] std::vector<double> select_parameter_values(const Values& values) const {
    return order_values(monitor_->get_parameters(),
                        select_values(values, monitor_->get_parameters()));
  }

  DalitzSpace space_;
  std::shared_ptr<const OverlapMonitor> monitor_;
  std::vector<double> parameter_values_;  // those for which the rule was built
  DalitzRule rule_;                       // empty if there are no parameters

  // The last call of adapt(), which the plots and fractions of a result repeat.
  mutable std::vector<double> last_key_;
  mutable Points last_result_;
  mutable ForkSafeMutex mutex_{[this] {
    reconstruct_object(last_key_);
    reconstruct_object(last_result_);
  }};
};

}  // namespace

IntegrationPointer make_rule_points(const DalitzSpace& space, const Integrand& integrand,
                                    const Expr& mask) {
  return RulePoints::build(
      space,
      std::make_shared<const OverlapMonitor>(integrand, mask, std::vector{space.s12, space.s13}),
      {});
}

IntegrationPointer make_coarse_points(const DalitzSpace& space, const Expr& integrand,
                                      const Expr& mask, const Values& values) {
  constexpr double tolerance = 1e-4;
  const std::vector observables{space.s12, space.s13};
  const OverlapMonitor monitor({.weight = integrand}, mask, observables);
  return make_fixed_points(observables, build_dalitz_rule(space, monitor, values, tolerance).points,
                           0);
}

IntegrationPointer make_fixed_points(const std::vector<Observable>& observables,
                                     WeightedPoints points, std::uint64_t sample_hash) {
  auto result =
      std::make_shared<IntegrationPoints>(std::vector<Expr>(observables.begin(), observables.end()),
                                          std::move(points.columns), std::move(points.weights));
  result->replicate_count = points.replicate_count;
  result->sample_hash = sample_hash;
  return result;
}

}  // namespace femtobarn::amplitudes
