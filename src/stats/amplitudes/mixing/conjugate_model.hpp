#pragma once

#include "stats/pdf/node.hpp"

namespace femtobarn::amplitudes {

/// Returns the antimeson's amplitude model of a Mixing: the given one, or else the mirrored model.
stats::Shape make_conjugate_model(const stats::ShapeNode& mixing);

}  // namespace femtobarn::amplitudes
