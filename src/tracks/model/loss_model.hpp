#pragma once

namespace femtobarn::tracks {

/// The constants of Bethe's formula for one substance. Below, y is ln(beta^2 gamma^2).
struct LossModel {
  bool is_enabled;
  double scale;           ///< K Z/A density X0 / 2, in GeV per radiation length; 0 if disabled
  double log_constant;    ///< 2 ln(2 m_e / I)
  double y0, y1;          ///< the range of the density effect's transition
  double c;               ///< above y1, delta is y - c
  double transition[3];   ///< the coefficients of (y1 - y)^2, ^3 and ^4, which fit a (x1 - x)^k
  double conductor_term;  ///< below y0, delta is this times beta^2 gamma^2
};

}  // namespace femtobarn::tracks
