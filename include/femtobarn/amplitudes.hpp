#pragma once

/// @file
/// Amplitude analysis. Its models are shapes of the statistics engine.

#include "femtobarn/amplitudes/background.hpp"
#include "femtobarn/amplitudes/distributions.hpp"
#include "femtobarn/amplitudes/four_body.hpp"
#include "femtobarn/amplitudes/isobar.hpp"
#include "femtobarn/amplitudes/minima.hpp"
#include "femtobarn/amplitudes/mixing.hpp"
#include "femtobarn/amplitudes/momenta.hpp"
#include "femtobarn/amplitudes/sample.hpp"
#include "femtobarn/amplitudes/spin.hpp"
#include "femtobarn/stats.hpp"
