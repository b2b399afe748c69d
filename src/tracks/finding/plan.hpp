#pragma once

// The tables and the passes of a search, which follow from the detector, the field and the beam.

#include <vector>

#include "tracks/finding/job.hpp"

namespace femtobarn::tracks::finding {

class Plan {
 public:
  /// Validates the options, and builds the tables in the memory of `gpu`, or of `host`.
  Plan(const Detector& detector, const FindingOptions& options, int gpu);

  /// Whether a plan for these arguments would equal this one.
  [[nodiscard]] bool matches(const Detector& detector, const FindingOptions& options) const;

  Geometry geometry{};
  std::vector<FindingPass> passes;
  std::vector<PassSettings> pass_settings;

 private:
  std::vector<std::uint64_t> key_;
  FieldMap field_;  ///< keeps the grid of `geometry.field` alive
  std::vector<Buffer> tables_;
};

}  // namespace femtobarn::tracks::finding
