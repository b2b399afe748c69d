#pragma once

// The centre and the axis of a shower, and the moments that are measured from them. Each function
// requires a cluster with at least one positive cell.

#include "calo/moments/kinematics.hpp"

namespace femtobarn::calo {

struct ShowerFrame {
  Vector3<double> centre;  ///< mm
  Vector3<double> axis;    ///< a unit vector, or 0 if the centre is at the origin
};

template <class T>
FEMTOBARN_HOST_DEVICE Vector3<T> broadcast_vector(const Vector3<double>& vector) {
  return {vector.x, vector.y, vector.z};
}

/// Writes the center_ moments. Returns the frame whose axis is the ray from the origin.
template <CellReader Reader>
FEMTOBARN_HOST_NOINLINE ShowerFrame compute_centre(Reader& reader, const ClusterTotals& totals,
                                                   const MomentWriter& writer) {
  using T = typename Reader::Number;
  Vector3<T> position_sum{0, 0, 0};
  reader.for_each_cell([&](const WeightedCell<T>& cell) {
    position_sum = position_sum + cell.positive_u() * cell.position;
  });
  const Vector3<double> centre = (1 / totals.positive_energy) * sum_vector(reader, position_sum);
  const double distance = std::sqrt(dot(centre, centre));
  const Vector3<double> ray = divide_or_zero(1, distance) * centre;
  writer.write(Moment::center_x, centre.x);
  writer.write(Moment::center_y, centre.y);
  writer.write(Moment::center_z, centre.z);
  writer.write(Moment::center_mag, distance);
  return {centre, ray};
}

/// Finds the principal axis that is nearest in angle to `frame.axis`, and writes the delta_
/// moments. The principal axis replaces `frame.axis` if the angle is below Plan::max_axis_angle.
template <CellReader Reader>
FEMTOBARN_HOST_NOINLINE void compute_shower_axis(Reader& reader, ShowerFrame& frame,
                                                 const MomentWriter& writer) {
  using T = typename Reader::Number;
  const Vector3<T> centre = broadcast_vector<T>(frame.centre);
  T xx = 0, xy = 0, yy = 0, xz = 0, yz = 0, zz = 0, weight_sum = 0, positive_count = 0;
  reader.for_each_cell([&](const WeightedCell<T>& cell) {
    const Vector3<T> d = cell.positive_u() * (cell.position - centre);
    xx += d.x * d.x;
    xy += d.x * d.y;
    yy += d.y * d.y;
    xz += d.x * d.z;
    yz += d.y * d.z;
    zz += d.z * d.z;
    weight_sum += math::square(cell.positive_u());
    positive_count += math::select(cell.u > 0, T(1), T(0));
  });
  if (reader.sum(positive_count) < 3) return;
  const EigenSystem<double> system =
      symmetric_eigen_closed_form<double>({reader.sum(xx), reader.sum(xy), reader.sum(yy),
                                           reader.sum(xz), reader.sum(yz), reader.sum(zz)});
  constexpr double min_variance = 1e-6;  // mm^2; a flatter cluster keeps the ray as its axis
  if (!(system.values[0] >= min_variance * reader.sum(weight_sum))) return;

  const Vector3<double>& ray = frame.axis;
  Vector3<double> axis = system.vectors[0];
  for (int i = 1; i < 3; ++i) {
    if (std::abs(dot(system.vectors[i], ray)) > std::abs(dot(axis, ray))) axis = system.vectors[i];
  }
  axis = std::copysign(1.0, dot(axis, ray)) * axis;
  const Vector3<double> normal = cross(axis, ray);
  const double alpha = std::atan2(std::sqrt(dot(normal, normal)), dot(axis, ray));
  writer.write(Moment::delta_alpha, alpha);
  if (writer.plan.requests(Moment::delta_phi, Moment::delta_theta)) {
    const double ray_r = std::sqrt(ray.x * ray.x + ray.y * ray.y);
    const double axis_r = std::sqrt(axis.x * axis.x + axis.y * axis.y);
    writer.write(Moment::delta_phi, std::atan2(normal.z, axis.x * ray.x + axis.y * ray.y));
    writer.write(Moment::delta_theta,
                 std::atan2(ray_r * axis.z - ray.z * axis_r, ray.z * axis.z + ray_r * axis_r));
  }
  if (alpha < writer.plan.max_axis_angle) frame.axis = axis;
}

/// Writes second_r, second_lambda, lateral and longitudinal. The core of the cluster is its two
/// cells of largest u, and the tail is the rest.
template <CellReader Reader>
FEMTOBARN_HOST_NOINLINE void compute_second_moments(Reader& reader, const ClusterTotals& totals,
                                                    const ShowerFrame& frame,
                                                    const MomentWriter& writer) {
  using T = typename Reader::Number;
  using Cell = WeightedCell<T>;
  const double leading_cell =
      find_last_cell(reader, [&](const Cell& cell) { return cell.u == totals.max_u; });
  const double subleading_u = find_max(reader, [&](const Cell& cell) {
    return math::select(cell.index == leading_cell, T(0), cell.u);
  });
  const double subleading_cell = find_last_cell(reader, [&](const Cell& cell) {
    return cell.u == subleading_u && cell.index != leading_cell;
  });

  const Vector3<T> centre = broadcast_vector<T>(frame.centre);
  const Vector3<T> axis = broadcast_vector<T>(frame.axis);
  const T min_r2 = writer.plan.min_lateral * writer.plan.min_lateral;
  const T min_lambda = writer.plan.min_longitudinal;
  T total_r2 = 0, tail_r2 = 0, core_r2 = 0, total_lambda2 = 0, tail_lambda2 = 0, core_lambda2 = 0;
  reader.for_each_cell([&](const Cell& cell) {
    const Vector3<T> offset = cell.position - centre;
    const Vector3<T> transverse = cross(offset, axis);
    const T r2 = dot(transverse, transverse);
    const T lambda = dot(offset, axis);
    const T core_u = math::select(cell.index == leading_cell || cell.index == subleading_cell,
                                  cell.positive_u(), T(0));
    const T tail_u = cell.positive_u() - core_u;
    total_r2 += cell.positive_u() * r2;
    tail_r2 += tail_u * r2;
    core_r2 += core_u * math::max(r2, min_r2);
    total_lambda2 += cell.positive_u() * lambda * lambda;
    tail_lambda2 += tail_u * lambda * lambda;
    core_lambda2 += core_u * math::square(math::max(lambda, min_lambda));
  });
  writer.write(Moment::second_r, reader.sum(total_r2) / totals.positive_energy);
  writer.write(Moment::second_lambda, reader.sum(total_lambda2) / totals.positive_energy);
  writer.write(Moment::lateral, divide_or_zero(reader.sum(tail_r2), reader.sum(tail_r2 + core_r2)));
  writer.write(Moment::longitudinal,
               divide_or_zero(reader.sum(tail_lambda2), reader.sum(tail_lambda2 + core_lambda2)));
}

/// Returns center_lambda: the distance in mm along the axis from the centre to the calorimeter's
/// front face, or 0 if no front layer has a cell in the centre's direction.
FEMTOBARN_HOST_DEVICE double compute_shower_depth(const Job& job, const ShowerFrame& frame) {
  const Vector3<double>& centre = frame.centre;
  const Vector3<double>& axis = frame.axis;
  const double r2 = centre.x * centre.x + centre.y * centre.y;
  const double centre_eta = std::asinh(centre.z / math::max(std::sqrt(r2), 1e-30));
  const double centre_phi = std::atan2(centre.y, centre.x);
  for (u32 i = 0; i < job.locator.front_layer_count; ++i) {
    const u32 layer = job.locator.front_layers[i];
    const u32 cell = job.locator.find_cell(layer, centre_eta, centre_phi);
    if (cell == no_cell) continue;
    const double face = job.locator.front_faces[cell];
    if (!job.plan.layers.barrel.contains(layer)) {
      return std::abs(divide_or_zero(std::copysign(face, centre.z) - centre.z, axis.z));
    }
    // The axis meets the cylinder at the roots of a lambda^2 + 2 b lambda + r2 - face^2.
    const double a = axis.x * axis.x + axis.y * axis.y;
    const double b = axis.x * centre.x + axis.y * centre.y;
    const double discriminant = b * b - a * (r2 - face * face);
    if (!(discriminant > 0)) return 0;
    return std::abs(std::abs(b) - std::sqrt(discriminant)) / a;
  }
  return 0;
}

}  // namespace femtobarn::calo
