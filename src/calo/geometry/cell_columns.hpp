#pragma once

#include "femtobarn/calo/geometry.hpp"

namespace femtobarn::calo {

/// Calls `body(name, column)` for each column of `cells`, which is a Cells or a const Cells. The
/// names are those of Python's arguments and of the arrays in a geometry file.
template <class CellsType, class Body>
void for_each_cell_column(CellsType& cells, const Body& body) {
  body("x", cells.x);
  body("y", cells.y);
  body("z", cells.z);
  body("noise", cells.noise);
  body("eta", cells.eta);
  body("phi", cells.phi);
  body("volume", cells.volume);
  body("deta", cells.deta);
  body("dphi", cells.dphi);
  body("dx", cells.dx);
  body("dy", cells.dy);
  body("dr", cells.dr);
  body("dz", cells.dz);
  body("noise_sigma1", cells.noise_sigma1);
  body("noise_sigma2", cells.noise_sigma2);
  body("noise_ratio", cells.noise_ratio);
  body("noise_pileup", cells.noise_pileup);
  body("distance", cells.distance);
  body("layer", cells.layer);
  body("ids", cells.ids);
}

}  // namespace femtobarn::calo
