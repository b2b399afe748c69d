#include "stats/amplitudes/integrals/sampled_points.hpp"

#include "graph/backend/compiled_function.hpp"
#include "graph/expression/scalable_points.hpp"
#include "stats/amplitudes/integrals/phase_space_sampler.hpp"
#include "stats/amplitudes/integrals/sample.hpp"

namespace femtobarn::amplitudes {
namespace {

std::shared_ptr<ScalablePoints> draw_masked_points(const Model& model, const Expr& mask,
                                                   std::size_t point_count) {
  const auto& sampler = model.phase_space.sampler;
  const std::vector<Expr> observables(model.phase_space.observables.begin(),
                                      model.phase_space.observables.end());
  WeightedPoints points = sampler->draw_points(model, point_count);
  const std::uint64_t hash = hash_points(points);
  if (!is_constant(mask)) {
    CompiledFunction function({.rows = {mask}, .columns = observables}, {}, {},
                              Device("cpu").instruction_set());
    const auto flags =
        function(std::vector<Column>(points.columns.begin(), points.columns.end()), host);
    for (std::size_t index = 0; index < points.weights.size(); ++index)
      if (flags[0].data()[index] == 0) points.weights[index] = 0;
  }
  auto result = std::make_shared<ScalablePoints>(observables, std::move(points.columns),
                                                 std::move(points.weights));
  result->replicate_count = points.replicate_count;
  result->sample_hash = hash;
  // Enlarged points keep their number in a later fit.
  result->count_points = [=](double event_count) {
    return std::max(point_count, sampler->count_points(event_count));
  };
  result->draw_points = [=](std::size_t count) { return draw_masked_points(model, mask, count); };
  return result;
}

}  // namespace

IntegrationPointer draw_sampled_points(const Model& model, const Expr& mask) {
  return draw_masked_points(model, mask, model.phase_space.sampler->count_points(0));
}

}  // namespace femtobarn::amplitudes
