#include "tracks/propagation/field.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <mutex>
#include <string>

#include "core/error_message.hpp"
#include "core/fork_safe_mutex.hpp"
#include "core/loops.hpp"
#include "femtobarn/core/array.hpp"

namespace femtobarn::tracks {

struct FieldMap::State {
  /// The grid in the form that a FieldView reads, in one memory space.
  struct Tables {
    Array<FieldNode> nodes;
    std::vector<Array<double>> axes;
  };

  FieldKind kind = FieldKind::uniform;
  std::vector<std::vector<double>> axes;
  std::vector<double> values;
  Tables host_tables;
  FieldView host_view{};

  mutable std::map<int, Tables> gpu_tables;
  mutable ForkSafeMutex mutex{[this] { reconstruct_object(gpu_tables); }};
};

namespace {

constexpr double max_field_magnitude = 1000;  // tesla; a larger value is in another unit

void check_field_axis(std::span<const double> nodes, char name) {
  if (nodes.size() < 2) {
    throw_error("the field map's axis ", name, " has ", nodes.size(), " nodes; give at least 2");
  }
  for (std::size_t i = 0; i < nodes.size(); ++i) {
    if (!std::isfinite(nodes[i])) {
      throw_error("the field map's axis ", name, " has ", std::isnan(nodes[i]) ? "NaN" : "infinity",
                  " at index ", i, "; give finite coordinates in mm");
    }
    if (i > 0 && nodes[i] <= nodes[i - 1]) {
      throw_error("the field map's axis ", name, " is not strictly ascending: ", name, "[", i - 1,
                  "] is ", nodes[i - 1], " and ", name, "[", i, "] is ", nodes[i],
                  "; sort the axis and the values along it");
    }
  }
}

/// Validates a grid whose axes, and whose components, are named by the characters of `names`.
std::shared_ptr<FieldMap::State> make_grid_state(FieldKind kind, std::string_view names,
                                                 const std::vector<std::span<const double>>& axes,
                                                 std::span<const double> values) {
  double node_count = 1;
  std::string shape;
  for (std::size_t i = 0; i < axes.size(); ++i) {
    check_field_axis(axes[i], names[i]);
    node_count *= static_cast<double>(axes[i].size());
    shape += format_message(axes[i].size(), ", ");
  }
  if (node_count > FieldMap::max_node_count) {
    throw_error("the field map has ", node_count, " nodes; the maximum is ",
                FieldMap::max_node_count);
  }
  if (values.size() != static_cast<std::size_t>(node_count) * names.size()) {
    throw_error("the field map's values have ", values.size(), " numbers; give the shape (", shape,
                names.size(), ")");
  }
  const auto invalid =
      std::ranges::find_if(values, [](double b) { return !(std::abs(b) < max_field_magnitude); });
  if (invalid != values.end()) {
    const auto index = static_cast<std::size_t>(invalid - values.begin());
    std::string node;
    for (std::size_t i = axes.size(), rest = index / names.size(); i-- > 0;) {
      node.insert(
          0, format_message(i > 0 ? ", " : "", names[i], " = ", axes[i][rest % axes[i].size()]));
      rest /= axes[i].size();
    }
    throw_error("the field map's values have B", names[index % names.size()], " = ",
                std::isnan(*invalid) ? "NaN" : format_message(*invalid), " at the node ", node,
                " mm; give a finite field in tesla at every node",
                std::isfinite(*invalid)
                    ? ", below 1000 T; FieldMap.read converts other units with `field_unit=`"
                    : "");
  }
  auto state = std::make_shared<FieldMap::State>();
  state->kind = state->host_view.kind = kind;
  for (const std::span<const double> axis : axes)
    state->axes.emplace_back(axis.begin(), axis.end());
  state->values.assign(values.begin(), values.end());
  state->host_view.min_spacing = std::numeric_limits<double>::infinity();
  return state;
}

/// Adds `nodes` to the host's tables, and returns their axis.
GridAxis add_grid_axis(FieldMap::State& state, std::span<const double> nodes) {
  const double extent = nodes.back() - nodes.front();
  const double spacing = extent / static_cast<double>(nodes.size() - 1);
  bool is_equidistant = true;  // within the rounding errors of float32 or of a text file
  for (std::size_t i = 0; i < nodes.size(); ++i) {
    const double expected = nodes.front() + static_cast<double>(i) * spacing;
    is_equidistant = is_equidistant && std::abs(nodes[i] - expected) <= 1e-4 * spacing;
  }
  const Array<double>& table = state.host_tables.axes.emplace_back(nodes, host);
  state.host_view.min_spacing = std::min(state.host_view.min_spacing, spacing);
  return {.origin = nodes.front(),
          .inverse_spacing = 1 / spacing,
          .centre = 0.5 * (nodes.front() + nodes.back()),
          .half_extent = (0.5 + 1e-6) * extent,
          .node_count = static_cast<int>(nodes.size()),
          .nodes = is_equidistant ? nullptr : table.data()};
}

/// Allocates the host's nodes, and fills all but the first `skipped_count` from the given values.
FieldNode* add_grid_nodes(FieldMap::State& state, std::size_t skipped_count) {
  const std::size_t width = state.axes.size();
  const std::size_t node_count = state.values.size() / width;
  state.host_tables.nodes.reset(skipped_count + node_count);
  serial_loop(node_count, [&](std::size_t i) {
    FieldNode& node = state.host_tables.nodes[skipped_count + i] = FieldNode{};
    for (std::size_t j = 0; j < width; ++j) {
      node.components[j] = static_cast<float>(state.values[width * i + j]);
    }
  });
  return state.host_tables.nodes.data();
}

/// Calls `visit(index, point, sample)` for each point of `position`.
template <class Visitor>
void sample_field(const FieldView& view, std::span<const double> position, const Visitor& visit) {
  if (position.size() % 3 != 0) {
    throw_error("position has ", position.size(), " numbers; give x, y and z of each point");
  }
  parallel_loop(position.size() / 3, 16384, [&](std::size_t i) {
    const Vector3<double> point{position[3 * i], position[3 * i + 1], position[3 * i + 2]};
    // The squared radius must not overflow.
    const auto limit = [](double x) { return std::clamp(x, -1e100, 1e100); };
    visit(i, point, view.evaluate<double>({limit(point.x), limit(point.y), point.z}));
  });
}

}  // namespace

FieldMap FieldMap::uniform(const std::array<double, 3>& value) {
  if (!std::isfinite(value[0] + value[1] + value[2])) {
    throw_error("the uniform field is (", value[0], ", ", value[1], ", ", value[2],
                "); give three finite components in tesla");
  }
  auto state = std::make_shared<State>();
  state->values.assign(value.begin(), value.end());
  state->host_view.uniform = {{value[0], value[1], value[2]}};
  state->host_view.min_spacing = std::numeric_limits<double>::infinity();
  return FieldMap(std::move(state));
}

FieldMap FieldMap::cylindrical(std::span<const double> r, std::span<const double> z,
                               std::span<const double> values) {
  auto state = make_grid_state(FieldKind::cylindrical, "rz", {r, z}, values);
  if (r[0] < 0) {
    throw_error("the field map's axis r starts at ", r[0], " mm; give radii of 0 or more");
  }
  // The mirror image of the first row at -r[0] makes Br vanish on the axis, and keeps the nodes of
  // a cell-centred grid equidistant.
  const bool is_mirrored = r[0] > 0 && r[0] <= 1.001 * (r[1] - r[0]);
  std::vector<double> radii(r.begin(), r.end());
  if (is_mirrored) radii.insert(radii.begin(), -r[0]);
  const std::size_t mirrored_count = is_mirrored ? z.size() : 0;
  FieldNode* const nodes = add_grid_nodes(*state, mirrored_count);
  for (std::size_t i = 0; i < mirrored_count; ++i) {
    nodes[i] = nodes[mirrored_count + i];
    nodes[i].components[0] = -nodes[i].components[0];
  }
  state->host_view.cylindrical = {add_grid_axis(*state, radii), add_grid_axis(*state, z), nodes};
  return FieldMap(std::move(state));
}

FieldMap FieldMap::cartesian(std::span<const double> x, std::span<const double> y,
                             std::span<const double> z, std::span<const double> values) {
  auto state = make_grid_state(FieldKind::cartesian, "xyz", {x, y, z}, values);
  state->host_view.cartesian = {add_grid_axis(*state, x), add_grid_axis(*state, y),
                                add_grid_axis(*state, z), add_grid_nodes(*state, 0)};
  return FieldMap(std::move(state));
}

FieldKind FieldMap::kind() const { return state_->kind; }

const std::vector<std::vector<double>>& FieldMap::axes() const { return state_->axes; }

const std::vector<double>& FieldMap::values() const { return state_->values; }

std::optional<double> FieldMap::get_solenoid_field() const {
  if (kind() != FieldKind::uniform || values()[0] != 0 || values()[1] != 0) return std::nullopt;
  return values()[2];
}

std::vector<double> FieldMap::evaluate(std::span<const double> position) const {
  std::vector<double> result(position.size());
  sample_field(state_->host_view, position,
               [&](std::size_t i, const Vector3<double>& point, const FieldSample<double>& sample) {
                 const double nan_or_zero = std::isnan(dot(point, point)) ? dot(point, point) : 0;
                 result[3 * i] = sample.value.x + nan_or_zero;
                 result[3 * i + 1] = sample.value.y + nan_or_zero;
                 result[3 * i + 2] = sample.value.z + nan_or_zero;
               });
  return result;
}

std::vector<std::uint8_t> FieldMap::contains(std::span<const double> position) const {
  std::vector<std::uint8_t> result(position.size() / 3);
  sample_field(state_->host_view, position,
               [&](std::size_t i, const Vector3<double>&, const FieldSample<double>& sample) {
                 result[i] = sample.is_outside ? 0 : 1;
               });
  return result;
}

FieldView get_field_view(const FieldMap& field, int gpu) {
  const FieldMap::State& state = field.state();
  FieldView view = state.host_view;
  if (gpu == host || state.kind == FieldKind::uniform) return view;

  const std::scoped_lock lock(state.mutex);
  if (!state.gpu_tables.contains(gpu)) {
    FieldMap::State::Tables copy{Array<FieldNode>(state.host_tables.nodes, gpu), {}};
    for (const Array<double>& axis : state.host_tables.axes) copy.axes.emplace_back(axis, gpu);
    state.gpu_tables.emplace(gpu, std::move(copy));
  }
  const FieldMap::State::Tables& tables = state.gpu_tables.at(gpu);
  view.cylindrical.nodes = view.cartesian.nodes = tables.nodes.data();
  const std::vector<GridAxis*> axes =
      state.kind == FieldKind::cylindrical
          ? std::vector{&view.cylindrical.r, &view.cylindrical.z}
          : std::vector{&view.cartesian.x, &view.cartesian.y, &view.cartesian.z};
  for (std::size_t i = 0; i < axes.size(); ++i) {
    if (axes[i]->nodes != nullptr) axes[i]->nodes = tables.axes[i].data();
  }
  return view;
}

}  // namespace femtobarn::tracks
