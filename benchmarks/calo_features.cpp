// Each feature of the clustering, for one mid event and for many. On a GPU they are resident.

#include "../tests/cpp/calo/variants.hpp"
#include "sweep.hpp"

namespace femtobarn::calo {
namespace {

struct Input {
  Input(std::size_t n_events, int gpu)
      : dense(simulate_shower_events(get_atlas(), n_events, 540)), rich(dense, gpu) {
    const SparseEvents sparse_events(get_extended_atlas(), dense, 1.5);
    energy = {sparse_events.energy, gpu};
    offsets = {sparse_events.offsets, gpu};
    cells = {sparse_events.cells, gpu};
    ids = {sparse_events.ids, gpu};
  }

  Array<float> dense;
  ExtendedEvents rich;
  Array<float> energy;
  Array<std::int64_t> offsets;
  Array<std::int32_t> cells;
  Array<std::uint64_t> ids;
};

void add_calls(const Device& device, std::size_t n_events) {
  const auto input = [=]() -> const Input& { return get_cached<Input>(n_events, device.gpu()); };
  const auto get_plain_events = [=] { return Events{input().rich.events().energy}; };
  const auto add = [&](const std::string& name, auto geometry, auto events,
                       const Options& options) {
    register_feature(device, n_events, name, [=] {
      return [=, input_data = events()] { cluster(geometry(), input_data, options, device); };
    });
  };
  const auto rich = [=] { return input().rich.events(); };
  add("defaults", get_atlas, get_plain_events, {});
  add("every_column", get_extended_atlas, rich, {});
  for (const OptionVariant& variant : list_option_variants())
    add(variant.name, get_extended_atlas, rich, variant.changed);
  for (const Moment moment : all_moments()) {
    add(format_message("moment/", get_moment_name(moment)), get_atlas, rich,
        {.moments = {{moment}}});
  }
  add("sparse/cells", get_atlas,
      [=] { return Events{input().energy, input().offsets, input().cells}; }, {});
  add("sparse/ids", get_extended_atlas,
      [=] { return Events{input().energy, input().offsets, {}, input().ids}; },
      {.two_gaussian_noise = false, .two_gaussian_moments = false});
  for (const auto stage : {split, moments}) {
    register_feature(device, n_events, stage == split ? "split_alone" : "moments_alone", [=] {
      return [=, input_data =
                     cluster(get_atlas(), get_plain_events(), {.split = stage != split}, device)] {
        stage(get_atlas(), get_plain_events(), input_data.lists(), {}, device, {});
      };
    });
  }
}

[[maybe_unused]] const bool is_registered = []() noexcept {
  for (const Device& device : list_benchmark_devices()) {
    for (const std::size_t n_events : {1, device.is_cuda() ? 67 : 13}) add_calls(device, n_events);
  }
  register_feature("cpu", 13, "simulation",
                   [] { return [] { simulate_shower_events(get_atlas(), 13, 540); }; });
  register_feature("cpu", 187'644, "geometry/atlas", [] { return [] { atlas_geometry(); }; });
  for (const int side : {5, 311}) {
    register_feature("cpu", std::size_t{7} * side * side, "geometry/regular",
                     [=] { return [=] { regular_geometry({7, side, side}); }; });
  }
  return true;
}();

}  // namespace
}  // namespace femtobarn::calo
