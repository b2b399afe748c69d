#pragma once

// The structure of a model in one observable: its peaks, their resolutions and the backgrounds.

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "femtobarn/stats/shape.hpp"

namespace femtobarn::stats::initial_values {

inline constexpr double fwhm_in_sigmas = 2.3548200450309493;

/// The parameters whose declared settings take precedence over estimates from the data.
struct ParameterOverrides {
  /// These start at their own start. For the location of a peak, the start selects the peak.
  std::set<std::string> start_names{};
  /// These have their own limits. The limits of the others are also narrowed to suit the data.
  std::set<std::string> limit_names{};
};

/// An argument that sets the width of a peak or of a resolution.
struct WidthArgument {
  Expr value;
  double unit;      ///< the argument's value for a sigma of 1, if it is the only width
  double fraction;  ///< the part of the shape's sigma that the argument starts with
};

/// One peak shape of a model.
struct Line {
  Expr location;
  std::vector<WidthArgument> widths;  ///< its own, and those of its resolution's core
  std::string signature;              ///< equal for lines that are interchangeable
  std::size_t slot = 0;
  std::size_t anchor = 0;            ///< equal for the lines of a slot that have the same location
  std::size_t concentric_count = 1;  ///< of the lines with this anchor
  double width_scale = 1;            ///< gives concentric lines different initial widths
};

/// The lines that move together, because their locations have the same free parameters. The search
/// assigns one peak of the data to each slot.
struct PeakSlot {
  std::string signature;  ///< equal for slots that are interchangeable
  /// The interval to search; its ends are equal for a given location. Slots without bounds take the
  /// remaining peaks from left to right.
  std::optional<Interval> bounds{};
  std::size_t anchor_count = 1;  ///< the number of distinct locations
};

/// A shape of a model, classified by how its arguments are estimated.
struct ModelNode {
  enum class Type : std::uint8_t { sum, product, convolution, peak, resolution, background };

  Shape shape;
  Type type = Type::background;
  std::vector<ModelNode> children{};
  std::vector<std::size_t> lines{};     ///< the indices of the lines in this subtree
  std::vector<WidthArgument> widths{};  ///< of a peak or a resolution
};

/// A model in one observable, without conditions or blinded parameters.
class PeakModel {
 public:
  /// `range` is the fit range. `data_extent`, by default `range`, is the interval that the events
  /// occupy, from which thresholds and end points are estimated.
  PeakModel(const Shape& shape, Interval range, ParameterOverrides overrides = {},
            std::optional<Interval> data_extent = {});

  [[nodiscard]] const ModelNode& root() const { return root_; }
  [[nodiscard]] const std::vector<Line>& lines() const { return lines_; }
  /// In ascending order of the declared locations.
  [[nodiscard]] const std::vector<PeakSlot>& slots() const { return slots_; }
  /// The interval in which the slots without bounds search.
  [[nodiscard]] Interval search_range() const { return search_range_; }
  [[nodiscard]] Interval data_extent() const { return data_extent_; }
  [[nodiscard]] int background_count() const { return background_count_; }
  /// Whether the yield or the fraction of a peak has a parameter that may be negative.
  [[nodiscard]] bool allows_deficits() const { return allows_deficits_; }
  /// The free parameters that are the slope of an exponential background.
  [[nodiscard]] const std::set<std::string>& slope_names() const { return slope_names_; }
  [[nodiscard]] const ParameterOverrides& overrides() const { return overrides_; }

 private:
  ModelNode classify_shape(const Shape& shape, bool is_resolution);
  [[nodiscard]] std::string make_signature(const Shape& shape) const;
  [[nodiscard]] std::vector<std::vector<std::size_t>> group_lines() const;
  void add_slot(const std::vector<std::size_t>& line_indices);
  [[nodiscard]] Interval find_location_bounds(const Expr& location) const;
  void merge_equal_bounds();

  ParameterOverrides overrides_;
  Interval search_range_;
  Interval data_extent_;
  int background_count_ = 0;
  bool allows_deficits_ = false;
  std::set<std::string> slope_names_;
  std::vector<Line> lines_;
  std::vector<PeakSlot> slots_;
  ModelNode root_;
};

/// Returns the formulas that `argument` consists of; none for an observable, a shape or a setting.
std::vector<Expr> list_formulas(const ShapeArgument& argument);

}  // namespace femtobarn::stats::initial_values
