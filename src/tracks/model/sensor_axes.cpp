// The geometry of sensors whose axes are not given. Hits are classified by their positions: in the
// (r, z) plane, the neighbours of a hit on a barrel layer share its r, and those of a hit on a disc
// share its z.

#include <algorithm>
#include <array>
#include <cmath>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "core/loops.hpp"
#include "core/random.hpp"
#include "core/symmetric_eigen.hpp"
#include "femtobarn/tracks/hits.hpp"
#include "tracks/model/validation.hpp"

namespace femtobarn::tracks {
namespace {

constexpr std::size_t max_sample_size = 4096;

/// Half-widths of a layer in mm: an exact surface, and flat, staggered modules.
constexpr double min_width = 0.02;
constexpr double max_width = 5;

/// A hit in the (r, z) plane, in mm.
struct LongitudinalHit {
  double r, z;
  double pitch;  ///< the largest step to which its coordinate v may be rounded

  [[nodiscard]] bool is_finite() const { return std::isfinite(r + z); }
};

/// A layout holds if it has at least `ratio` times the other's neighbours, plus `min_count`.
struct Threshold {
  int ratio, min_count;
};
constexpr Threshold strict_threshold{4, 6};
constexpr Threshold loose_threshold{2, 1};

using CoordinatePair = std::pair<double, double>;

/// Points sorted by one coordinate, for range counting.
class SortedPoints {
 public:
  SortedPoints(const std::vector<LongitudinalHit>& hits, double LongitudinalHit::* key,
               double LongitudinalHit::* other) {
    for (const LongitudinalHit& hit : hits) points_.emplace_back(hit.*key, hit.*other);
    std::ranges::sort(points_);
  }

  /// The points within `width` of `key`.
  [[nodiscard]] std::span<const CoordinatePair> find_band(double key, double width) const {
    return {std::ranges::lower_bound(points_, key - width, {}, &CoordinatePair::first),
            std::ranges::upper_bound(points_, key + width, {}, &CoordinatePair::first)};
  }

  /// Whether `key` is compatible with the spread of the points within `max_width` of it.
  [[nodiscard]] bool is_within_spread(double key) const {
    const std::span<const CoordinatePair> band = find_band(key, max_width);
    if (band.empty()) return false;
    const double lower = band[band.size() / 4].first;
    const double upper = band[3 * band.size() / 4].first;
    const double margin = min_width + 10 * (upper - lower);
    return key >= lower - margin && key <= upper + margin;
  }

  [[nodiscard]] double get_extent() const {
    return points_.empty() ? 0 : points_.back().first - points_.front().first;
  }

 private:
  std::vector<CoordinatePair> points_;
};

/// Classifies hits by a sample of their table.
class LayerClassifier {
 public:
  explicit LayerClassifier(const std::vector<LongitudinalHit>& sample)
      : by_r_(sample, &LongitudinalHit::r, &LongitudinalHit::z),
        by_z_(sample, &LongitudinalHit::z, &LongitudinalHit::r),
        sample_size_(static_cast<double>(sample.size())) {}

  /// Returns barrel or disc, or nothing if the sample does not decide. In a table that
  /// `is_layered`, a few neighbours suffice for a hit at the sparse edge of its layer.
  [[nodiscard]] std::optional<SensorLayout> classify(const LongitudinalHit& hit,
                                                     bool is_layered) const {
    // Hits that all have about one z come from tracks across the beam, which cross no disc, unless
    // they show planes that are further apart than one layer is wide.
    if (by_z_.get_extent() < 0.2 * by_r_.get_extent()) {
      const double width = std::max(min_width, hit.pitch);
      const bool is_on_plane =
          by_z_.get_extent() > 2 * max_width + 10 * width &&
          by_z_.find_band(hit.z, width).size() == by_z_.find_band(hit.z, max_width).size() &&
          compare_counts(hit, min_width, width, HUGE_VAL, strict_threshold) == SensorLayout::disc;
      return is_on_plane ? SensorLayout::disc : SensorLayout::barrel;
    }
    // Near neighbours come first, since another layer may share the r or the z of a hit's own.
    const double distance = std::sqrt(hit.r * hit.r + hit.z * hit.z);
    std::optional<SensorLayout> layout = scan_widths(hit, 0.1 * distance, strict_threshold);
    if (!layout) layout = scan_widths(hit, 0.25 * distance, strict_threshold);
    if (!layout && is_layered) layout = scan_widths(hit, 0.25 * distance, loose_threshold);
    if (!layout) layout = classify_by_surface(hit);
    if (!layout && is_on_exact_cylinder(hit)) layout = SensorLayout::barrel;
    return layout;
  }

  /// Returns the layout of the layer on whose surface, continued without limit, the hit lies.
  [[nodiscard]] std::optional<SensorLayout> classify_by_surface(const LongitudinalHit& hit) const {
    const std::optional<SensorLayout> layout = scan_widths(hit, HUGE_VAL, strict_threshold);
    if (layout == SensorLayout::barrel && is_on_surface(by_r_, hit.r)) return layout;
    if (layout == SensorLayout::disc && is_on_surface(by_z_, hit.z)) return layout;
    return std::nullopt;
  }

 private:
  [[nodiscard]] static bool is_on_surface(const SortedPoints& points, double key) {
    return points.find_band(key, min_width).size() > 2 || points.is_within_spread(key);
  }

  /// Recognises the barrel of an idealised detector from a single track or two: the hit's r equals
  /// another hit's, or is a multiple of 0.5 mm, and the same does not hold for its z. A hit on a
  /// disc meets either condition on r with a probability of about 0.1%.
  [[nodiscard]] bool is_on_exact_cylinder(const LongitudinalHit& hit) const {
    const double width = std::min(0.002, 5e-4 * by_r_.get_extent() / sample_size_);
    if (compare_counts(hit, width, min_width, HUGE_VAL, loose_threshold) == SensorLayout::barrel) {
      return true;
    }
    const auto is_multiple_of_half_mm = [](double length) {
      return std::abs(std::remainder(length, 0.5)) < 2e-4;
    };
    return is_multiple_of_half_mm(hit.r) && !is_multiple_of_half_mm(hit.z) &&
           compare_counts(hit, min_width, min_width, HUGE_VAL, loose_threshold) !=
               SensorLayout::disc;
  }

  /// Tries bands whose widths range from those of exact surfaces to flat, staggered modules. With
  /// `checks_neighbour`, a band is skipped if it only cuts across another layer.
  [[nodiscard]] std::optional<SensorLayout> scan_widths(const LongitudinalHit& hit, double length,
                                                        Threshold threshold,
                                                        bool checks_neighbour = true) const {
    for (const double width : {min_width, 0.15, 1.0, max_width}) {
      // A few hits may align by chance, but not to 0.02 mm in a small table.
      Threshold local_threshold = threshold;
      if (sample_size_ <= 256 && width == min_width) {
        local_threshold.min_count = std::min(local_threshold.min_count, 2);
      }
      const std::optional<SensorLayout> layout =
          compare_counts(hit, width, width, length, local_threshold);
      if (!layout) continue;
      if (checks_neighbour && width > min_width && cuts_other_layer(hit, *layout, width, length)) {
        continue;
      }
      if (layout == SensorLayout::barrel) return layout;
      // Equal z is no evidence of a disc below the pitch of a barrel's pixels or strips.
      if (width >= hit.pitch ||
          compare_counts(hit, std::min(hit.pitch, max_width), hit.pitch,
                         std::max(length, 4 * hit.pitch), local_threshold) == layout) {
        return layout;
      }
    }
    return std::nullopt;
  }

  /// Whether the neighbours that suggest `layout` for a hit lie on a layer of the other layout.
  ///
  /// A hit at the sparse end of a barrel layer has few neighbours of equal r, but many of similar z
  /// on the next barrel layer. The whole sample then contradicts the local counts, and the nearest
  /// of those neighbours decides. Discs are treated symmetrically.
  [[nodiscard]] bool cuts_other_layer(const LongitudinalHit& hit, SensorLayout layout, double width,
                                      double length) const {
    const bool is_disc = layout == SensorLayout::disc;
    const std::span<const CoordinatePair> r_band = by_r_.find_band(hit.r, width);
    const std::span<const CoordinatePair> z_band = by_z_.find_band(hit.z, width);
    const std::span<const CoordinatePair> band = is_disc ? z_band : r_band;
    if (band.size() >= (is_disc ? r_band : z_band).size()) return false;
    const auto [key, other] = std::ranges::min(band, {}, [&](const CoordinatePair& point) {
      const double distance = std::abs(point.second - (is_disc ? hit.r : hit.z));
      return distance > width ? distance : HUGE_VAL;
    });
    const LongitudinalHit neighbour{is_disc ? other : key, is_disc ? key : other, hit.pitch};
    const std::optional<SensorLayout> neighbour_layout =
        scan_widths(neighbour, length, strict_threshold, false);
    return neighbour_layout && neighbour_layout != layout;
  }

  /// Compares the neighbours within `r_width` in r with those within `z_width` in z. Both count up
  /// to `length` in the other coordinate, and those that are in both bands do not count.
  [[nodiscard]] std::optional<SensorLayout> compare_counts(const LongitudinalHit& hit,
                                                           double r_width, double z_width,
                                                           double length,
                                                           Threshold threshold) const {
    const auto count_neighbours = [length](std::span<const CoordinatePair> band, double other,
                                           double min_distance, int max_count) {
      int result = 0;
      for (const CoordinatePair& point : band) {
        const double distance = std::abs(point.second - other);
        if (distance > min_distance && distance < length && ++result == max_count) break;
      }
      return result;
    };
    const auto get_required_count = [&](int other_layout_count) {
      return threshold.ratio * other_layout_count + threshold.min_count;
    };
    // The shorter band is counted first, so that the count of the longer can stop early.
    const std::span<const CoordinatePair> r_band = by_r_.find_band(hit.r, r_width);
    const std::span<const CoordinatePair> z_band = by_z_.find_band(hit.z, z_width);
    int barrel_count = 0;
    int disc_count = 0;
    if (r_band.size() < z_band.size()) {
      barrel_count = count_neighbours(r_band, hit.z, z_width, -1);
      disc_count = count_neighbours(z_band, hit.r, r_width, get_required_count(barrel_count));
    } else {
      disc_count = count_neighbours(z_band, hit.r, r_width, -1);
      barrel_count = count_neighbours(r_band, hit.z, z_width, get_required_count(disc_count));
    }
    if (barrel_count >= get_required_count(disc_count)) return SensorLayout::barrel;
    if (disc_count >= get_required_count(barrel_count)) return SensorLayout::disc;
    return std::nullopt;
  }

  SortedPoints by_r_, by_z_;
  double sample_size_;
};

/// The region of the (r, z) plane that layers of one layout enclose. For a barrel, its range in z
/// at a radius is that of the layers up to this radius; for discs, r and abs(z) take those roles.
class LayerEnvelope {
 public:
  LayerEnvelope(SensorLayout layout, const std::vector<LongitudinalHit>& hits) : layout_(layout) {
    for (const LongitudinalHit& hit : hits) max_depth_ = std::max(max_depth_, get_depth(hit));
    max_depth_ += max_width;
    ranges_.fill({HUGE_VAL, -HUGE_VAL});
    for (const LongitudinalHit& hit : hits) {
      const double offset = get_offset(hit);
      extend_range(ranges_[find_bin(std::max(get_depth(hit) - max_width, 0.0))], {offset, offset});
    }
    for (std::size_t i = 1; i < ranges_.size(); ++i) extend_range(ranges_[i], ranges_[i - 1]);
  }

  [[nodiscard]] SensorLayout get_layout() const { return layout_; }

  [[nodiscard]] bool contains(const LongitudinalHit& hit) const {
    if (get_depth(hit) > max_depth_) return false;
    const Range& range = ranges_[find_bin(get_depth(hit))];
    return get_offset(hit) >= range.lower && get_offset(hit) <= range.upper;
  }

 private:
  struct Range {
    double lower, upper;
  };

  static void extend_range(Range& range, const Range& other) {
    range = {std::min(range.lower, other.lower), std::max(range.upper, other.upper)};
  }

  /// The coordinate across the layers.
  [[nodiscard]] double get_depth(const LongitudinalHit& hit) const {
    return layout_ == SensorLayout::disc ? std::abs(hit.z) : hit.r;
  }

  /// The coordinate along the layers.
  [[nodiscard]] double get_offset(const LongitudinalHit& hit) const {
    return layout_ == SensorLayout::disc ? hit.r : hit.z;
  }

  [[nodiscard]] std::size_t find_bin(double depth) const {
    return static_cast<std::size_t>(depth / max_depth_ * static_cast<double>(ranges_.size() - 1));
  }

  SensorLayout layout_;
  double max_depth_ = 0;
  std::array<Range, 256> ranges_{};
};

/// The classification of a whole sample.
struct SampleLayout {
  /// Set if at least 99% of the hits have one layout, and none has the other. Hits inside it have
  /// that layout, outliers between the layers included.
  std::optional<LayerEnvelope> envelope;
  bool is_layered;  ///< whether at least 90% lie on a barrel layer or a disc
};

SampleLayout classify_sample(const LayerClassifier& classifier,
                             const std::vector<LongitudinalHit>& sample) {
  std::vector<std::optional<SensorLayout>> layouts(sample.size());
  parallel_loop(sample.size(), 256,
                [&](std::size_t i) { layouts[i] = classifier.classify(sample[i], false); });
  const auto barrel_count = std::ranges::count(layouts, SensorLayout::barrel);
  const auto disc_count = std::ranges::count(layouts, SensorLayout::disc);
  const auto percentage =
      sample.empty() ? 100 : 100 * (barrel_count + disc_count) / std::ssize(sample);
  SampleLayout result{std::nullopt, percentage >= 90};
  if (std::min(barrel_count, disc_count) == 0 && percentage >= 99) {
    std::vector<LongitudinalHit> classified;
    for (std::size_t i = 0; i < sample.size(); ++i) {
      if (layouts[i]) classified.push_back(sample[i]);
    }
    result.envelope.emplace(disc_count > 0 ? SensorLayout::disc : SensorLayout::barrel, classified);
  }
  return result;
}

/// An array in host memory: the given one, or a copy of one that is on a GPU.
template <class Real>
View<const Real> view_on_host(View<const Real> array, Array<Real>& copy) {
  if (array.on_host()) return array;
  copy = Array<Real>(array, host);
  return copy;
}

/// The positions and errors of a LocalErrors, checked and in host memory.
template <class Real>
class HostHits {
 public:
  explicit HostHits(const LocalErrors<Real>& errors)
      : validator{errors.position.size() / 3, "hits", errors.position.gpu()} {
    validator.require_array(errors.position, "position", 3);
    validator.require_scalar_or_array(errors.sigma_u, "sigma_u");
    validator.require_scalar_or_array(errors.sigma_v, "sigma_v");
    position = view_on_host(errors.position, copies_[0]);
    sigma_u_ = {errors.sigma_u.scalar, view_on_host(errors.sigma_u.array, copies_[1])};
    sigma_v_ = {errors.sigma_v.scalar, view_on_host(errors.sigma_v.array, copies_[2])};
    if (!errors.strip_length.empty())
      validator.require_array(errors.strip_length, "strip_length", 1);
    strip_length_ = {0, view_on_host(errors.strip_length, copies_[3])};
  }

  [[nodiscard]] bool has_equal_errors(std::size_t i) const {
    return sigma_u_.get_value(i) == get_sigma_v(i);
  }

  [[nodiscard]] LongitudinalHit project_hit(std::size_t i) const {
    const double x = position[3 * i];
    const double y = position[3 * i + 1];
    return {std::sqrt(x * x + y * y), position[3 * i + 2], std::fmax(2 * get_sigma_v(i), 0.0)};
  }

  /// Returns up to `max_sample_size` finite hits.
  [[nodiscard]] std::vector<LongitudinalHit> draw_sample() const {
    std::vector<LongitudinalHit> sample;
    Random random(0, 0);  // a fixed stride could select the same layer of every track
    for (std::size_t i = 0; i < std::min(validator.row_count, max_sample_size); ++i) {
      const LongitudinalHit hit = project_hit(
          validator.row_count <= max_sample_size ? i : random.bits() % validator.row_count);
      if (hit.is_finite()) sample.push_back(hit);
    }
    return sample;
  }

  ArrayValidator validator;
  View<const Real> position;

 private:
  struct HostColumn {
    double constant;
    View<const Real> values;

    [[nodiscard]] double get_value(std::size_t i) const {
      return values.empty() ? constant : values[i];
    }
  };

  /// For a strip, returns the standard deviation of a uniform distribution along it.
  [[nodiscard]] double get_sigma_v(std::size_t i) const {
    const double strip_length = strip_length_.get_value(i);
    return strip_length > 0 ? strip_length / std::sqrt(12.0) : sigma_v_.get_value(i);
  }

  Array<Real> copies_[4];
  HostColumn sigma_u_{}, sigma_v_{}, strip_length_{};
};

Vector3<double> read_vector(View<const double> array, std::size_t row) {
  return {array[3 * row], array[3 * row + 1], array[3 * row + 2]};
}

void write_vector(Array<double>& array, std::size_t row, const Vector3<double>& vector) {
  std::ranges::copy(std::array{vector.x, vector.y, vector.z}, &array[3 * row]);
}

}  // namespace

template <class Real>
SensorAxes<Real> infer_sensor_axes(const LocalErrors<Real>& errors) {
  return infer_sensor_axes(errors, errors);
}

template <class Real>
SensorAxes<Real> infer_sensor_axes(const LocalErrors<Real>& errors,
                                   const LocalErrors<Real>& reference) {
  const HostHits<Real> hits(errors);
  const ArrayValidator& validator = hits.validator;
  const View<const Real> position = hits.position;

  const bool is_automatic = errors.layout == SensorLayout::automatic;
  std::vector<LongitudinalHit> sample;
  if (is_automatic) {
    sample = &reference == &errors ? hits.draw_sample() : HostHits<Real>(reference).draw_sample();
  }
  const LayerClassifier classifier(sample);
  const SampleLayout sample_layout = classify_sample(classifier, sample);
  const auto find_layout = [&](const LongitudinalHit& hit) -> std::optional<SensorLayout> {
    if (!hit.is_finite()) return SensorLayout::barrel;
    if (!is_automatic) return errors.layout;
    if (!sample_layout.envelope) return classifier.classify(hit, sample_layout.is_layered);
    const SensorLayout common_layout = sample_layout.envelope->get_layout();
    if (sample_layout.envelope->contains(hit)) return common_layout;
    // A hit beyond the end of a layer has few neighbours, which may show either layout by chance.
    if (classifier.classify_by_surface(hit) == common_layout) return common_layout;
    std::optional<SensorLayout> layout = classifier.classify(hit, false);
    if (!layout && classifier.classify(hit, true) == common_layout) layout = common_layout;
    return layout;
  };

  SensorAxes<Real> axes{Array<Real>(3 * validator.row_count), Array<Real>(3 * validator.row_count)};
  parallel_loop(validator.row_count, 1024, [&](std::size_t i) {
    const LongitudinalHit hit = hits.project_hit(i);
    const std::optional<SensorLayout> layout = find_layout(hit);
    // A sensor on the beam line, as in a telescope, has no axes along phi and r.
    const bool is_on_beam =
        is_automatic && layout == SensorLayout::disc && hit.r < 2 && !hits.has_equal_errors(i);
    if (!layout || is_on_beam) {
      throw_error(
          "the sensors' axes are not given, and the positions do not show whether the hit at r = ",
          hit.r, " mm, z = ", hit.z,
          " mm is on a barrel layer or on a disc about the beam; give the axes ux, uy, uz, vx, "
          "vy, vz, or `layout='barrel'` or `layout='disc'`");
    }
    const auto x = static_cast<Real>(hit.r == 0 ? 1 : position[3 * i] / hit.r);
    const auto y = static_cast<Real>(hit.r == 0 ? 0 : position[3 * i + 1] / hit.r);
    std::ranges::copy(std::array<Real, 3>{-y, x, 0}, &axes.u[3 * i]);
    std::ranges::copy(
        layout == SensorLayout::disc ? std::array<Real, 3>{x, y, 0} : std::array<Real, 3>{0, 0, 1},
        &axes.v[3 * i]);
  });
  if (validator.gpu == host) return axes;
  return {Array<Real>(axes.u, validator.gpu), Array<Real>(axes.v, validator.gpu)};
}

Array<double> compute_sensor_normals(View<const double> u, View<const double> v) {
  const ArrayValidator validator{u.size() / 3, "hits", host};
  validator.require_array(u, "u", 3);
  validator.require_array(v, "v", 3);
  Array<double> normals(u.size());
  parallel_loop(validator.row_count, 4096, [&](std::size_t i) {
    write_vector(normals, i, cross(read_vector(u, i), read_vector(v, i)));
  });
  return normals;
}

Array<double> compute_strip_vectors(View<const double> v, View<const double> strip_length) {
  const ArrayValidator validator{strip_length.size(), "hits", host};
  validator.require_array(strip_length, "strip_length", 1);
  if (!v.empty()) validator.require_array(v, "v", 3);
  Array<double> strips(3 * validator.row_count);
  parallel_loop(validator.row_count, 4096, [&](std::size_t i) {
    const Vector3<double> axis = v.empty() ? Vector3<double>{0, 0, 1} : read_vector(v, i);
    const double norm = std::sqrt(dot(axis, axis));
    write_vector(
        strips, i,
        strip_length[i] / 2 * Vector3<double>{axis.x / norm, axis.y / norm, axis.z / norm});
  });
  return strips;
}

template SensorAxes<float> infer_sensor_axes(const LocalErrors<float>&);
template SensorAxes<double> infer_sensor_axes(const LocalErrors<double>&);
template SensorAxes<float> infer_sensor_axes(const LocalErrors<float>&, const LocalErrors<float>&);
template SensorAxes<double> infer_sensor_axes(const LocalErrors<double>&,
                                              const LocalErrors<double>&);

}  // namespace femtobarn::tracks
