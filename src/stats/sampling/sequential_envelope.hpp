#pragma once

// An envelope of a density in several observables, which is a product of one step function for
// each. An observable's step function lies above its density at typical values of the earlier
// observables and of the conditions, divided by the step functions of those observables.

#include "graph/backend/compiled_function.hpp"
#include "stats/sampling/envelope.hpp"

namespace femtobarn::stats {

/// Points in the space of the variables whose envelopes exist already.
struct TypicalPoints {
  std::vector<std::vector<double>> columns;  ///< by variable; empty for a later one
  std::vector<double> weights;  ///< by point, the reciprocal of the product of those envelopes
};

struct AxisEnvelope {
  std::vector<EnvelopeCell> cells;
  /// If set, `cells` are those of the observable minus this function of the earlier variables. It
  /// follows a peak or an edge that moves with them.
  std::optional<Expr> shift{};
  /// The compiled function, for a caller that needs it too.
  std::unique_ptr<CompiledFunction> function{};
};

class SequentialEnvelope {
 public:
  /// `variables` are the columns of `points`, which must have at least one point.
  SequentialEnvelope(std::vector<Observable> variables, TypicalPoints points,
                     const std::vector<Parameter>& parameters, const Values& values)
      : variables_(std::move(variables)),
        points_(std::move(points)),
        parameters_(parameters),
        values_(values) {}

  /// Returns the envelope of `marginal` along variable `index`, which has the `intervals`.
  /// `marginal` depends on no later variable, and is 0 outside `intervals`. `is_last` states that
  /// no call follows.
  AxisEnvelope add_axis(const Expr& marginal, std::size_t index,
                        const std::vector<Interval>& intervals,
                        const EnvelopeResolution& resolution, bool is_last);

 private:
  std::vector<Observable> variables_;
  TypicalPoints points_;
  const std::vector<Parameter>& parameters_;
  const Values& values_;
};

inline constexpr EnvelopeResolution fine_envelope{1e-4, 0.1, 128, 1e-3};
inline constexpr EnvelopeResolution joint_envelope{4e-3, 0.4, 16,
                                                   0.04};  ///< for one of several axes
inline constexpr EnvelopeResolution coarse_envelope{1e-2, 0.5, 12, 0.1};

/// Returns a positive step function that lies closely above `function`, which depends only on `x`.
/// With `is_coarse` there are fewer steps and a higher floor, which suits a marginal density.
std::vector<EnvelopeCell> build_envelope(const Expr& function, const Observable& x,
                                         const std::vector<Interval>& intervals,
                                         const std::vector<Parameter>& parameters,
                                         const Values& values, bool is_coarse);

/// Returns the observables of `model`, each after those on which it is conditional.
std::vector<Observable> order_by_conditioning(const Shape& model);

}  // namespace femtobarn::stats
