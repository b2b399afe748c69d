#pragma once

// The VertexContext of a call, with the memory that it refers to.

#include "tracks/vertexing/secondary_operations.hpp"
#include "tracks/vertexing/staged_tracks.hpp"

namespace femtobarn::tracks {

class StagedContext {
 public:
  /// Copies what `gpu` lacks to its memory. See VertexFitOptions::field for `field`.
  template <class Real>
  StagedContext(const Tracks<Real>& tracks, const std::optional<FieldMap>& field, int gpu)
      : stager_(gpu), field_map_(resolve_field_map(tracks.model, !tracks.field.empty(), field)) {
    context_.tracks =
        stage_track_columns(tracks, field_map_, true, stager_, gpu, environment_.field);
    context_.is_external = tracks.chi2.empty();
    stage_environment(tracks.model);
  }
  StagedContext(const StagedContext&) = delete;
  StagedContext& operator=(const StagedContext&) = delete;

  [[nodiscard]] const VertexContext& get() const { return context_; }
  InputStager& get_stager() { return stager_; }

 private:
  static std::optional<FieldMap> resolve_field_map(const FitModel& model, bool has_track_fields,
                                                   const std::optional<FieldMap>& field);
  void stage_environment(const FitModel& model);

  InputStager stager_;
  std::optional<FieldMap> field_map_;
  std::vector<PassiveSurface> layers_;
  PathEnvironment environment_{};
  VertexContext context_{};
};

/// Allocates the columns of `result` in the memory of `gpu`.
SecondaryColumns allocate_secondary_columns(SecondaryVertices& result, std::size_t vertex_count,
                                            std::size_t member_count, int gpu);

/// Moves the columns of `result` to the memory of `gpu`.
void move_secondary_columns(SecondaryVertices& result, int gpu);

}  // namespace femtobarn::tracks
