#include "stats/amplitudes/model/plot_check.hpp"

#include <cmath>

#include "core/error_message.hpp"
#include "graph/backend/compiled_function.hpp"

namespace femtobarn::amplitudes {

void check_values_on_plot(const DalitzPlot& plot, const Expr& value, std::string_view description,
                          std::string_view remedy) {
  constexpr std::size_t grid_size = 64;
  const auto get_node = [&](Pair pair, std::size_t index) {
    const auto [lower, upper] = plot.get_mass_range(pair);
    const double mass = lower + (upper - lower) * (static_cast<double>(index) + 0.5) / grid_size;
    return mass * mass;
  };
  std::vector<double> s12(grid_size * grid_size);
  std::vector<double> s13(s12.size());
  for (std::size_t k = 0; k < s12.size(); ++k) {
    s12[k] = get_node({1, 2}, k / grid_size);
    s13[k] = get_node({1, 3}, k % grid_size);
  }
  CompiledFunction function(
      {.rows = {where(plot.is_inside(), value, 0.0)}, .columns = {plot.s12(), plot.s13()}},
      value.parameters(), {}, Device().instruction_set());
  const Array<double> values = std::move(function(std::array<Column, 2>{s12, s13}, host)[0]);
  for (std::size_t k = 0; k < s12.size(); ++k) {
    if (!(values[k] >= 0) || std::isinf(values[k])) {
      throw_error(description, " is ", values[k], " at s12 = ", s12[k], " and s13 = ", s13[k],
                  ", inside the plot; ", remedy);
    }
  }
}

}  // namespace femtobarn::amplitudes
