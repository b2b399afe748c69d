// The steps, their Jacobians and the energy loss, against small steps and finite differences.

#include <gtest/gtest.h>

#include <numbers>

#include "tracks/propagation/surfaces.hpp"

namespace femtobarn::tracks {
namespace {

using Vector = Vector3<double>;

double compute_norm(const Vector& v) { return std::sqrt(dot(v, v)); }

/// A field without symmetry, which varies by 15% over 200 mm.
struct SkewedField {
  [[nodiscard]] static FieldSample<double> evaluate(const Vector& p) {
    return {{0.4 + 1e-3 * p.z, -0.7 + 5e-4 * p.x, 2 - 2e-6 * p.y * p.y + 1e-3 * p.x}, false};
  }
};

const FreeState<double> initial_state{{10, -20, 30}, {0.6, 0.64, 0.48}, -2};

/// Integrates the Lorentz force with the explicit midpoint rule.
template <class Field>
FreeState<double> integrate_motion(const Field& field, FreeState<double> state, double length) {
  constexpr int step_count = 100'000;
  const double h = length / step_count;
  const auto compute_force = [&](const Vector& position, const Vector& direction) {
    return 0.299792458e-3 * state.q_over_p * cross(direction, field.evaluate(position).value);
  };
  for (int i = 0; i < step_count; ++i) {
    const Vector middle = state.direction + h / 2 * compute_force(state.position, state.direction);
    state.direction =
        state.direction + h * compute_force(state.position + h / 2 * state.direction, middle);
    state.position = state.position + h * middle;
  }
  return state;
}

FieldStep<double> take_skewed_step(const FreeState<double>& start, double length) {
  FieldSample<double> sample = SkewedField::evaluate(start.position);
  return take_runge_kutta_step(SkewedField(), start, sample, length);
}

TEST(Propagation, HelixStepIsExactAtAnyAngle) {
  const UniformField field{{0.5, -1, 3}};
  for (const double length : {0.0, 1.0, -400.0, 700.0, 9000.0}) {
    const auto step = take_helix_step(initial_state, field.evaluate(Vector{}).value, length);
    const FreeState<double> expected = integrate_motion(field, initial_state, length);
    EXPECT_LT(compute_norm(step.end.position - expected.position), 1e-4) << length;
    EXPECT_LT(compute_norm(step.end.direction - expected.direction), 2e-7) << length;
  }
}

TEST(Propagation, RungeKuttaStepHasFourthOrder) {
  const auto compute_error = [](double length) {
    return compute_norm(take_skewed_step(initial_state, length).end.position -
                        integrate_motion(SkewedField(), initial_state, length).position);
  };
  EXPECT_LT(compute_error(100), 1e-3);
  EXPECT_GT(compute_error(200) / compute_error(100), 25);
  EXPECT_LT(compute_error(-100), 1e-3);
}

TEST(Propagation, JacobianMatchesFiniteDifferences) {
  const FieldStep<double> step = take_skewed_step(initial_state, 100);
  const auto gradient =
      estimate_field_gradient(SkewedField(), 0.5 * (step.start.position + step.end.position), 1.0);
  for (const Deviation<double>& change :
       {Deviation<double>{{1, 2, -1}, {}, 0}, Deviation<double>{{}, {0.8, 0, -1}, 0},
        Deviation<double>{{}, {}, 1}}) {
    constexpr double h = 1e-6;
    const FreeState<double> end = take_skewed_step({initial_state.position + h * change.position,
                                                    initial_state.direction + h * change.direction,
                                                    initial_state.q_over_p + h * change.q_over_p},
                                                   100)
                                      .end;
    const Deviation<double> result = transport_deviation(step, gradient, change);
    const Vector position = 1 / h * (end.position - step.end.position);
    const Vector direction = 1 / h * (end.direction - step.end.direction);
    EXPECT_LT(compute_norm(result.position - position), 1e-3 * compute_norm(position));
    EXPECT_LT(compute_norm(result.direction - direction), 0.02 * compute_norm(direction));
  }
}

TEST(Propagation, ReversedStepHasTheInverseJacobian) {
  const Vector field{0.5, -1, 3};
  const FieldStep<double> step = take_helix_step(initial_state, field, 800.0);
  const auto from = make_curvilinear_frame(step.start.direction);
  const auto to = make_curvilinear_frame(step.end.direction);
  const Jacobian<double> forward = compute_curvilinear_jacobian(step, from, to);
  const Jacobian<double> backward =
      compute_curvilinear_jacobian(reverse_step(step, field), to, from);
  for (int i = 0; i < state::size; ++i) {
    for (int j = 0; j < state::size; ++j) {
      double product = 0;
      for (int k = 0; k < state::size; ++k) {
        product += backward.elements[i][k] * forward.elements[k][j];
      }
      EXPECT_NEAR(product, i == j ? 1 : 0, 1e-7);
    }
  }
}

TEST(Propagation, EnergyLossIsReversibleAndHasItsDerivative) {
  const LossModel model = make_loss_model(silicon);
  for (const double thickness : {0.001, 0.015, 0.08}) {
    const auto apply = [&](double q_over_p, double x) {
      return apply_energy_loss(model, proton_mass, q_over_p, x);
    };
    const EnergyLoss<double> loss = apply(-1 / 0.3, thickness);
    EXPECT_LT(loss.q_over_p, -1 / 0.3);
    EXPECT_NEAR(apply(loss.q_over_p, -thickness).q_over_p, -1 / 0.3,
                2e-3 * std::abs(loss.q_over_p + 1 / 0.3));
    const double difference =
        (apply(-1 / 0.3 + 0.01, thickness).q_over_p - apply(-1 / 0.3 - 0.01, thickness).q_over_p) /
        0.02;
    EXPECT_NEAR(loss.derivative / difference, 1, 0.01);
  }
  EXPECT_TRUE(apply_energy_loss(model, proton_mass, 1 / 0.3, 0.2).is_stopped);
  EXPECT_EQ(apply_energy_loss(model, 0.0, 0.0, 0.2).q_over_p, 0);
}

TEST(Propagation, FindsBothCrossingsOfACylinderWithinOneStep) {
  const PassiveLayer pipe = PassiveLayer::cylinder(25, 0.002, beryllium);
  const PassiveSurface surface = make_passive_surfaces({&pipe, 1}, silicon).front();
  const auto step = take_helix_step<double>({{-100, 15, 0}, {1, 0, 0}, 0}, {0, 0, 2}, 300);
  EXPECT_NEAR(find_crossing(surface, step, 0.0).length, 80, 1e-3);
  EXPECT_NEAR(find_crossing(surface, step, 80.1).length, 120, 1e-3);
  EXPECT_FALSE(find_crossing(surface, step, 120.1).is_found);
  EXPECT_NEAR(compute_radiation_lengths<double>(surface, {{20, 15, 0}, {1, 0, 0}, 0}), 0.0025,
              1e-9);
}

TEST(Propagation, SinglePrecisionAgreesWithDouble) {
  const std::vector<double> r{0, 300, 1000};
  const std::vector<double> z{-1000, 1000};
  const std::vector<double> values{0, 2, 0, 1.5, -0.1, 2, 0.1, 1.4, -0.3, 1.9, 0.3, 1.2};
  const FieldMap map = FieldMap::cylindrical(r, z, values);
  const auto propagate = [&]<class T>(T length) {
    const FieldView field = get_field_view(map, host);
    const FreeState<T> start{{10, -20, 30}, {T(0.6), T(0.64), T(0.48)}, -2};
    FieldSample<T> sample = field.evaluate(start.position);
    const FreeState<T> end = take_runge_kutta_step(field, start, sample, length).end;
    const T q_over_p =
        apply_energy_loss(make_loss_model(iron), T(kaon_mass), end.q_over_p, T(0.5)).q_over_p;
    return std::array<double, 3>{end.position.x, q_over_p,
                                 compute_scattering_variance<T>(0.5, -2, q_over_p, 0.5)};
  };
  for (int i = 0; i < 3; ++i) EXPECT_NEAR(propagate(300.F)[i] / propagate(300.0)[i], 1, 1e-5);
}

}  // namespace
}  // namespace femtobarn::tracks
