#pragma once

#include "femtobarn/core/error.hpp"
#include "femtobarn/stats/distributed.hpp"
#include "femtobarn/stats/fit.hpp"
#include "femtobarn/stats/hypothesis_toys.hpp"
#include "femtobarn/stats/initial_values.hpp"
#include "femtobarn/stats/projection.hpp"
#include "femtobarn/stats/pseudo_data.hpp"
#include "femtobarn/stats/shapes.hpp"
#include "femtobarn/stats/template_model.hpp"
#include "femtobarn/stats/toys.hpp"
#include "femtobarn/stats/yields.hpp"
