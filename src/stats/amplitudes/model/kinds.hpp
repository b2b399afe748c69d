#pragma once

// The entries of the table of kinds (stats/pdf/kinds.hpp) that belong to amplitude analysis.

#include "stats/pdf/kinds.hpp"

namespace femtobarn::amplitudes {

void add_isobar_kind(stats::KindTable& table);
void add_charge_pair_kind(stats::KindTable& table);
void add_background_kind(stats::KindTable& table);
void add_mixing_kind(stats::KindTable& table);
void add_helicity_model_kind(stats::KindTable& table);
void add_four_body_kind(stats::KindTable& table);

}  // namespace femtobarn::amplitudes
