#pragma once

// One thread's access to a track's input and results in GPU memory.

#include "core/cuda/warp.cuh"
#include "tracks/fit/cuda/kernel.hpp"
#include "tracks/fit/track_fitter.hpp"

namespace femtobarn::tracks::gpu {

inline constexpr int warp_size = cuda::warp_size;  // signed, like the indices of the kernels
inline constexpr int warps_per_block = threads_per_block / warp_size;

/// The hits of a track. The range is empty if the track's offsets are invalid.
struct HitRange {
  std::int64_t first, count;
  bool is_invalid;

  /// Returns `count`, or 0 if that is outside the limits of the fit.
  [[nodiscard]] __device__ int get_fittable_count() const {
    return count < min_hits || count > max_hits ? 0 : static_cast<int>(count);
  }

  __device__ void report_errors(const Settings& settings, ErrorFlags* flags) const {
    if (is_invalid) flags->has_invalid_offsets = 1;
    if (settings.has_default_material && needs_explicit_material(count)) {
      flags->has_missing_material = 1;
    }
  }
};

template <class Real>
__device__ HitRange load_hit_range(const Batch<Real>& batch, std::int64_t track) {
  const std::int64_t first = __ldg(batch.inputs.offsets + track) - batch.first_hit;
  const std::int64_t end = __ldg(batch.inputs.offsets + track + 1) - batch.first_hit;
  const bool is_invalid = first < 0 || end < first || end > batch.hit_count ||
                          (track == 0 && first != 0) ||
                          (track == batch.track_count - 1 && end != batch.hit_count);
  return {is_invalid ? 0 : first, is_invalid ? 0 : end - first, is_invalid};
}

/// A GeneralTrackInput that reads directly from the batch. Neighbouring threads share lines of L1.
template <class Real>
struct GlobalTrack {
  using Cost = BrokenLineCost<double>;

  __device__ GlobalTrack(const Batch<Real>& source, std::int64_t track, const HitRange& hits)
      : batch(source),
        track_index(track),
        first_hit(hits.first),
        hit_count(hits.get_fittable_count()) {}

  const Batch<Real>& batch;
  std::int64_t track_index, first_hit;
  int hit_count;

  __device__ static Cost make_cost() { return {}; }

  /// Starts to load the hits that a backward filter visits after hit `i`. Those of short tracks are
  /// in the cache already.
  __device__ void prefetch_before(int i) const {
    if (hit_count <= 5) return;
    const Real* covariance = batch.inputs.covariance + 6 * first_hit + 6 * max(i - 1, 0);
    const Real* position = batch.inputs.position + 3 * first_hit + 3 * max(i - 2, 0);
    asm volatile("prefetch.global.L1 [%0];" : : "l"(covariance));
    asm volatile("prefetch.global.L1 [%0];" : : "l"(position));
  }

  __device__ Vector3<double> load_vector(const Real* array, int i) const {
    const Real* v = (array + 3 * first_hit) + 3 * i;
    return {__ldg(v), __ldg(v + 1), __ldg(v + 2)};
  }
  __device__ static double load_or_default(const Real* array, std::int64_t i, double scalar) {
    return array == nullptr ? scalar : __ldg(array + i);
  }

  __device__ Vector3<double> position(int i) const { return load_vector(batch.inputs.position, i); }
  __device__ Vector3<double> strip(int i) const { return load_vector(batch.inputs.strips, i); }
  __device__ Vector3<double> normal(int i) const { return load_vector(batch.inputs.normals, i); }
  __device__ Symmetric3<double> covariance(int i) const {
    using Pair = std::conditional_t<std::is_same_v<Real, float>, float2, double2>;
    const Real* c = (batch.inputs.covariance + 6 * first_hit) + 6 * i;
    if (reinterpret_cast<std::uintptr_t>(batch.inputs.covariance) % sizeof(Pair) != 0) {
      return {__ldg(c), __ldg(c + 1), __ldg(c + 2), __ldg(c + 3), __ldg(c + 4), __ldg(c + 5)};
    }
    const auto* source = reinterpret_cast<const Pair*>(c);
    const Pair pairs[3] = {__ldg(source), __ldg(source + 1), __ldg(source + 2)};
    return {pairs[0].x, pairs[0].y, pairs[1].x, pairs[1].y, pairs[2].x, pairs[2].y};
  }
  __device__ double thickness(int i) const {
    return load_or_default(batch.inputs.thickness, first_hit + i, batch.settings.thickness);
  }
  __device__ double field() const {
    return load_or_default(batch.inputs.field, track_index, batch.settings.field);
  }
  __device__ double momentum() const {
    return load_or_default(batch.inputs.momentum, track_index, batch.settings.momentum);
  }
  __device__ double mass() const {
    return load_or_default(batch.inputs.mass, track_index, batch.settings.mass);
  }
  __device__ Vector3<double> reference() const {
    const auto load = [&](int axis) {
      return load_or_default(batch.inputs.reference, 3 * track_index + axis,
                             batch.settings.reference[axis]);
    };
    return {load(0), load(1), load(2)};
  }
  __device__ double drift_radius(int i) const {
    return __ldg(batch.inputs.drift_radius + first_hit + i);
  }
};

/// A thread's FilterTape. The tapes of a warp are interleaved, for coalesced access.
struct ThreadTape {
  double* values;
  int stride;

  __device__ double& operator()(int hit_index, int field) const {
    return values[record::get_index(hit_index, field) * stride];
  }
};

/// The records of a warp's tapes: enough for 32 hits in every thread, or for max_hits in one.
inline constexpr int warp_record_count = warp_size * 33;
static_assert(warp_record_count > max_hits);

/// Calls `body(tape)` in each thread of a warp, with a tape for `hit_count` hits. The threads take
/// turns if their tapes do not fit at once. All threads of the warp must call this.
template <class Body>
__device__ __forceinline__ void run_with_tape(const LaunchResources& resources, int hit_count,
                                              const Body& body) {
  for (int distance = warp_size / 2; distance > 0; distance /= 2) {
    hit_count = max(hit_count, __shfl_xor_sync(cuda::full_warp_mask, hit_count, distance));
  }
  const int tape_count = min(warp_size, warp_record_count / (hit_count + 1));
  const std::size_t warp = std::size_t{blockIdx.x} * warps_per_block + threadIdx.x / warp_size;
  const int lane = static_cast<int>(threadIdx.x) % warp_size;
  ThreadTape tape{resources.tape + warp * warp_record_count * record::size + lane % tape_count,
                  tape_count};
#pragma unroll 1
  for (int turn = 0; turn * tape_count < warp_size; ++turn) {
    if (lane / tape_count == turn) body(tape);
    __syncwarp();
  }
}

/// Stores a row except its covariance. Without `HasProjections`, chi2_circle may be absent.
template <bool HasProjections = true, class Real>
__device__ void store_row(const Outputs<Real>& outputs, std::int64_t track,
                          const ResultRow<double>& row) {
  const auto cot_theta = static_cast<Real>(row.cot_theta);
  outputs.d0[track] = row.d0;
  outputs.z0[track] = row.z0;
  outputs.phi[track] = math::atan2(static_cast<Real>(row.sin_phi), static_cast<Real>(row.cos_phi));
  outputs.cot_theta[track] = cot_theta;
  outputs.q_over_pt[track] = row.q_over_pt;
  outputs.pt[track] = row.pt;
  outputs.eta[track] = math::asinh(cot_theta);
  outputs.charge[track] = static_cast<std::int8_t>(row.charge);
  outputs.status[track] = static_cast<Status>(row.status);
  outputs.method[track] = static_cast<Method>(row.method);
  if (outputs.covariance == nullptr) return;
  outputs.chi2[track] = row.chi2;
  outputs.ndf[track] = static_cast<std::int32_t>(row.ndf);
  if (!HasProjections && outputs.chi2_circle == nullptr) return;
  outputs.chi2_circle[track] = row.chi2_circle;
  outputs.chi2_line[track] = row.chi2_line;
}

/// Stores the per-hit columns from `tape`, or zeros unless the fit `is_ok`.
template <class Real>
__device__ void store_residuals(const Outputs<Real>& outputs, const HitRange& hits,
                                const ThreadTape& tape, bool is_ok) {
  for (std::int64_t i = 0; i < hits.count; ++i) {
    store_hit_columns<double>(outputs, tape, static_cast<int>(i), is_ok,
                              [&]<class T>(T* column, int width, int component, double value) {
                                column[(hits.first + i) * width + component] =
                                    static_cast<T>(value);
                              });
  }
}

}  // namespace femtobarn::tracks::gpu
