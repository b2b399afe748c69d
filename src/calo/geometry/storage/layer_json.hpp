#pragma once

// The layers of a geometry file: a JSON list of objects whose keys are the fields of Layer.

#include <string>
#include <string_view>
#include <vector>

#include "femtobarn/calo/geometry.hpp"

namespace femtobarn::calo {

/// An absent key leaves the field's default, and so does null for a field that can be inferred.
/// Throws ArgumentError for invalid JSON, an unknown key or a value of the wrong type.
std::vector<Layer> parse_layers(std::string_view json);

/// `layers` must be resolved, as those of a Geometry are.
std::string serialize_layers(const std::vector<Layer>& layers);

}  // namespace femtobarn::calo
