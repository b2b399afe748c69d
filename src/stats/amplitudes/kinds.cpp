#include "stats/amplitudes/model/kinds.hpp"

namespace femtobarn::stats {

void add_amplitude_kinds(KindTable& table) {
  amplitudes::add_isobar_kind(table);
  amplitudes::add_helicity_model_kind(table);
  amplitudes::add_four_body_kind(table);
  amplitudes::add_charge_pair_kind(table);
  amplitudes::add_background_kind(table);
  amplitudes::add_mixing_kind(table);
}

}  // namespace femtobarn::stats
