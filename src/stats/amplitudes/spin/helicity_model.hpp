#pragma once

#include "stats/pdf/node.hpp"

namespace femtobarn::amplitudes {

/// Returns the node of `model`, which must be a HelicityModel. `caller` opens the message.
const stats::ShapeNode& get_helicity_node(const stats::Shape& model, std::string_view caller);

}  // namespace femtobarn::amplitudes
