#pragma once

#include "tracks/finding/lanes.hpp"
#include "tracks/model/hit.hpp"

namespace femtobarn::tracks::finding {

/// One row of the input.
struct InputHit {
  Vector3<float> position;
  Symmetric3<float> covariance;
  Vector3<float> strip{0, 0, 0};

  FEMTOBARN_HOST_DEVICE static Vector3<float> load_vector(const InputColumns& input,
                                                          const void* column, std::int64_t index) {
    return {input.load(column, index), input.load(column, index + 1),
            input.load(column, index + 2)};
  }

  FEMTOBARN_HOST_DEVICE InputHit(const InputColumns& input, std::int64_t row)
      : position(load_vector(input, input.position, 3 * row)) {
    const Vector3<float> a = load_vector(input, input.covariance, 6 * row);
    const Vector3<float> b = load_vector(input, input.covariance, 6 * row + 3);
    covariance = {a.x, a.y, a.z, b.x, b.y, b.z};
    if (input.strips != nullptr) strip = load_vector(input, input.strips, 3 * row);
  }

  FEMTOBARN_HOST_DEVICE float compute_radius() const {
    return square_root(square(position.x) + square(position.y));
  }

  FEMTOBARN_HOST_DEVICE bool is_finite() const {
    const Symmetric3<float>& c = covariance;
    return dot(position, position) + dot(strip, strip) +
               math::abs(c.xx + c.xy + c.yy + c.xz + c.yz + c.zz) <
           1e20F;
  }

  FEMTOBARN_HOST_DEVICE bool has_valid_covariance() const {
    const Symmetric3<float>& c = covariance;
    return is_valid_covariance(compute_invariants<double>({c.xx, c.xy, c.yy, c.xz, c.yz, c.zz}));
  }

  /// Whether the hit measures both coordinates well enough for a seed.
  FEMTOBARN_HOST_DEVICE bool is_precise() const {
    return covariance.xx + covariance.yy + covariance.zz + dot(strip, strip) <
           max_relative_seed_error * max_relative_seed_error *
               (square(position.x) + square(position.y));
  }

  /// Converts a covariance with one very long axis into a strip along that axis, because a float
  /// would round away the other axes.
  FEMTOBARN_HOST_DEVICE void extract_strip(const InputColumns& input, std::int64_t row) {
    if (is_precise() || dot(strip, strip) > 0) [[likely]]
      return;
    const auto load = [&](int i) { return input.load<double>(input.covariance, 6 * row + i); };
    const Symmetric3<double> c{load(0), load(1), load(2), load(3), load(4), load(5)};
    Vector3<double> axis{0, 0, 0};
    (c.xx > c.yy && c.xx > c.zz ? axis.x : c.yy > c.zz ? axis.y : axis.z) = 1;
    for (int i = 0; i < 4; ++i) {  // the power method
      axis = c * axis;
      axis = (1 / math::sqrt(dot(axis, axis))) * axis;
    }
    const double variance = dot(axis, c * axis);
    if (!(variance > 0.99 * (c.xx + c.yy + c.zz))) return;
    const double rounding = (input.is_double ? 1e-14 : 2e-7) * variance;
    const Vector3<double> a = math::sqrt(variance) * axis;
    const auto narrow = [](double value) { return static_cast<float>(value); };
    covariance = {narrow(c.xx - a.x * a.x + rounding),
                  narrow(c.xy - a.x * a.y),
                  narrow(c.yy - a.y * a.y + rounding),
                  narrow(c.xz - a.x * a.z),
                  narrow(c.yz - a.y * a.z),
                  narrow(c.zz - a.z * a.z + rounding)};
    // This covers a uniform distribution, and 99% of a Gaussian one.
    constexpr float half_length_sigmas = 2.6F;
    strip = half_length_sigmas * Vector3<float>{narrow(a.x), narrow(a.y), narrow(a.z)};
  }

  /// Returns a negative number, 0 or a positive number, as this hit sorts before `other`, is an
  /// exact copy of it, or sorts after it.
  FEMTOBARN_HOST_DEVICE float compare(const InputHit& other) const {
    const Vector3<float> p = position - other.position;
    const Vector3<float> s = strip - other.strip;
    const Symmetric3<float>&a = covariance, &b = other.covariance;
    const float differences[] = {p.x,         p.y,         p.z,         s.x,
                                 s.y,         s.z,         a.xx - b.xx, a.xy - b.xy,
                                 a.yy - b.yy, a.xz - b.xz, a.yz - b.yz, a.zz - b.zz};
    float result = 0;
    FEMTOBARN_UNROLL
    for (const float difference : differences) result = result != 0 ? result : difference;
    return result;
  }
};

}  // namespace femtobarn::tracks::finding
