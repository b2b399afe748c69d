// The invariant masses of pairs of tracks.

#include "femtobarn/tracks/derived.hpp"
#include "tracks/derived/for_each_row.hpp"
#include "tracks/model/validation.hpp"
#include "tracks/vertexing/staged_context.hpp"

namespace femtobarn::tracks {

template <class Real>
FittedPairs<Real> fit_pairs(const Tracks<Real>& tracks, View<const std::int64_t> first,
                            View<const std::int64_t> second, const std::array<double, 2>& masses,
                            PairPoint point) {
  check_mass(masses[0]);
  check_mass(masses[1]);
  if (point == PairPoint::vertex) prepare_vertexing_call(tracks, {});
  const int gpu = tracks.status.gpu();
  const std::size_t count = first.size();
  const ArrayValidator validator{count, "pairs", gpu};
  const std::int64_t* const first_rows = validator.require_array(first, "first", 1);
  const std::int64_t* const second_rows = validator.require_array(second, "second", 1);
  FittedPairs<Real> result;
  result.mass.reset(count, gpu);
  result.error.reset(count, gpu);
  Array<std::int64_t> invalid_row(std::vector<std::int64_t>{-1}, gpu);
  for_each_row(PairMassOperation<Real>{get_column_pointers(tracks),
                                       static_cast<std::int64_t>(tracks.size()),
                                       {first_rows, second_rows},
                                       {masses[0], masses[1]},
                                       result.mass.data(),
                                       result.error.data(),
                                       invalid_row.data()},
               count, gpu);
  if (const std::int64_t row = to_vector(invalid_row).front(); row >= 0) {
    throw_error("pair ", row, " has an index out of range; there are ", tracks.size(), " tracks");
  }
  // A beam spot has already made the tracks meet.
  if (point == PairPoint::perigee || tracks.model.beam_spot) return result;

  if (point == PairPoint::vertex) {
    result.status.reset(count, gpu);
    result.position.reset(3 * count, gpu);
    result.chi2.reset(count, gpu);
  }
  const StagedContext context(tracks, {}, gpu);
  for_each_row(PairVertexOperation{context.get(),
                                   {first_rows, second_rows},
                                   {masses[0], masses[1]},
                                   result.mass.data(),
                                   result.error.data(),
                                   result.position.data(),
                                   result.chi2.data(),
                                   point == PairPoint::vertex ? result.status.data() : nullptr},
               count, gpu, 1024);
  return result;
}

template <class Real>
PairMasses<Real> pair_mass(const Tracks<Real>& tracks, View<const std::int64_t> first,
                           View<const std::int64_t> second, double first_mass, double second_mass) {
  FittedPairs<Real> pairs =
      fit_pairs(tracks, first, second, {first_mass, second_mass}, PairPoint::automatic);
  return {std::move(pairs.mass), std::move(pairs.error)};
}

template FittedPairs<float> fit_pairs(const Tracks<float>&, View<const std::int64_t>,
                                      View<const std::int64_t>, const std::array<double, 2>&,
                                      PairPoint);
template FittedPairs<double> fit_pairs(const Tracks<double>&, View<const std::int64_t>,
                                       View<const std::int64_t>, const std::array<double, 2>&,
                                       PairPoint);
template PairMasses<float> pair_mass(const Tracks<float>&, View<const std::int64_t>,
                                     View<const std::int64_t>, double, double);
template PairMasses<double> pair_mass(const Tracks<double>&, View<const std::int64_t>,
                                      View<const std::int64_t>, double, double);

}  // namespace femtobarn::tracks
