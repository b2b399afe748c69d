#pragma once

// The row operations of vertex fits and pair masses.

#include "tracks/vertexing/vertex_fit.hpp"

namespace femtobarn::tracks {

/// The columns of SecondaryVertices.
struct SecondaryColumns {
  VertexStatus* status;
  Vector3<double>* position;
  Symmetric3<double>* covariance;
  double *chi2, *ndf, *ambiguity, *charge;
  Vector3<double>* momentum;
  Symmetric3<double>* momentum_covariance;
  Matrix3* momentum_position_covariance;
  double *mass, *mass_error, *track_weight;
  Vector3<double>* track_momentum;
  Symmetric3<double>* track_momentum_covariance;
  Matrix3* track_momentum_position_covariance;
};

/// Writes the vertex `row`, whose members start at `first_member`. `list` is read only if the
/// solution has values.
FEMTOBARN_HOST_DEVICE_OUT_OF_LINE void store_vertex(const SecondaryColumns& columns,
                                                    std::int64_t row, std::int64_t first_member,
                                                    const VertexSolution& solution,
                                                    const DaughterList& list) {
  const auto to_symmetric = [](const Matrix3& m) -> Symmetric3<double> {
    return {m.rows[0].x, m.rows[1].x, m.rows[1].y, m.rows[2].x, m.rows[2].y, m.rows[2].z};
  };
  columns.status[row] = solution.status;
  columns.position[row] = solution.position;
  columns.covariance[row] = to_symmetric(solution.covariance);
  columns.chi2[row] = solution.chi2;
  columns.ndf[row] = solution.ndf;
  columns.ambiguity[row] = solution.ambiguity;
  columns.charge[row] = solution.charge;
  columns.momentum[row] = solution.momentum;
  columns.momentum_covariance[row] = to_symmetric(solution.momentum_covariance);
  columns.momentum_position_covariance[row] = solution.momentum_position_covariance;
  columns.mass[row] = solution.mass;
  columns.mass_error[row] = math::sqrt(solution.mass_variance);
  for (int i = 0; i < list.count; ++i) {
    const double weight = solution.has_values() ? math::max(list.daughters[i].weight, 0.0) : 0;
    RefittedMomentum p{};
    if (weight > 0.5) p = refit_momentum(list.daughters[i], solution.position);
    const Matrix3 with_position = p.by_vertex.multiply_transposed(solution.covariance);
    p.covariance.add(with_position.multiply_transposed(p.by_vertex));
    columns.track_weight[first_member + i] = weight;
    columns.track_momentum[first_member + i] = p.value;
    columns.track_momentum_covariance[first_member + i] = to_symmetric(p.covariance);
    columns.track_momentum_position_covariance[first_member + i] = with_position;
  }
}

/// The rows of fit_vertices.
struct VertexFitOperation {
  VertexContext context;
  const std::int64_t *members, *offsets;
  BroadcastColumn<double> masses;
  bool is_adaptive;
  Daughter* scratch;  ///< one for each member; null if no vertex has more than two
  SecondaryColumns columns;

  FEMTOBARN_HOST_DEVICE void operator()(std::int64_t row) const {
    const std::int64_t first = offsets[row];
    Daughter pair[2];
    const auto count = static_cast<int>(offsets[row + 1] - first);
    const DaughterList list{count <= 2 ? pair : scratch + first, count};
    VertexSolution solution{load_daughters(list, first)};
    if (solution.status == VertexStatus::ok) {
      solution = count == 2 ? fit_two_tracks(context, pair, is_adaptive, nullptr)
                            : fit_many_tracks(context, list, is_adaptive);
    }
    store_vertex(columns, row, first, solution, list);
  }

 private:
  FEMTOBARN_HOST_DEVICE VertexStatus load_daughters(const DaughterList& list,
                                                    std::int64_t first) const {
    if (list.count > max_vertex_tracks) return VertexStatus::too_many_tracks;
    int good_count = 0;
    for (int i = 0; i < list.count; ++i) {
      const std::int64_t track = members[first + i];
      for (int j = 0; j < i; ++j) {
        if (members[first + j] == track) return VertexStatus::repeated_track;
      }
      if (context.tracks.status[track] == Status::ok) {
        list.daughters[i] = make_daughter(context.tracks, track, masses[first + i]);
        ++good_count;
      } else if (is_adaptive) {
        list.daughters[i].weight = -1;
      } else {
        return VertexStatus::bad_track;
      }
    }
    return good_count < 2 ? VertexStatus::too_few_tracks : VertexStatus::ok;
  }
};

/// Replaces the masses at the perigees by those at the vertices.
struct PairVertexOperation {
  VertexContext context;
  const std::int64_t* indices[2];
  double masses[2];
  RealOutput mass, error, position, chi2;
  VertexStatus* status;  ///< null for PairPoint::automatic, which has no `position` or `chi2`

  FEMTOBARN_HOST_DEVICE void operator()(std::int64_t row) const {
    constexpr double max_chi2 = 100;
    const TrackColumns& tracks = context.tracks;
    const std::int64_t first = indices[0][row];
    const std::int64_t second = indices[1][row];
    if (status == nullptr && is_prompt(first) && is_prompt(second)) return;
    VertexSolution solution{first == second ? VertexStatus::repeated_track
                                            : VertexStatus::bad_track};
    if (first != second && tracks.status[first] == Status::ok &&
        tracks.status[second] == Status::ok) {
      Daughter pair[] = {make_daughter(tracks, first, masses[0]),
                         make_daughter(tracks, second, masses[1])};
      solution = fit_two_tracks(context, pair, false, nullptr);
    }
    if (solution.has_values() && solution.chi2 <= max_chi2) {
      mass.store(row, solution.mass);
      if (tracks.covariance.is_present()) error.store(row, math::sqrt(solution.mass_variance));
    }
    if (status == nullptr) return;
    status[row] = solution.status;
    position.store(3 * row, solution.position.x);
    position.store(3 * row + 1, solution.position.y);
    position.store(3 * row + 2, solution.position.z);
    chi2.store(row, solution.chi2);
  }

 private:
  [[nodiscard]] FEMTOBARN_HOST_DEVICE bool is_prompt(std::int64_t track) const {
    const RealInput& covariance = context.tracks.covariance;
    return square(context.tracks.d0[track]) <=
           25 * (covariance.is_present() ? covariance[covariance_size * track] : prefit_variance);
  }
};

}  // namespace femtobarn::tracks
