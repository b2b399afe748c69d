// The entry points of the fit: device selection, allocation of the result, and dispatch.

#include "femtobarn/tracks/fit.hpp"

#include <algorithm>
#include <cstring>
#include <mutex>

#include "core/device_cost.hpp"
#include "core/dispatch.hpp"
#include "core/error_message.hpp"
#include "core/fork_safe_mutex.hpp"
#include "core/gpu.hpp"
#include "core/offsets.hpp"
#include "core/threads.hpp"
#include "tracks/fit/cpu/fit.hpp"
#include "tracks/fit/cuda/stream_pipeline.hpp"
#include "tracks/fit/general/environment.hpp"
#include "tracks/fit/workspace_state.hpp"
#include "tracks/model/validation.hpp"
#include "tracks/propagation/ionization.hpp"

namespace femtobarn::tracks {

namespace {

constexpr std::int64_t min_cpu_chunk_size = 128;

/// Validates a call, and returns its batch with the constants of the energy loss.
template <class Real>
Batch<Real> prepare_batch(const Hits<Real>& hits, const Options<Real>& options) {
  Batch<Real> batch = make_batch(hits, options);
  batch.settings.loss_model = make_loss_model(options.energy_loss);
  return batch;
}

/// Returns the time of a batch's arithmetic on one thread with AVX-512.
template <class Real>
double estimate_fit_seconds(const Batch<Real>& batch) {
  const Settings& settings = batch.settings;
  const auto track_count = static_cast<double>(batch.track_count);
  const auto hit_count = static_cast<double>(batch.hit_count);
  if (settings.method == Method::prefit) return 16e-9 * track_count + 3.5e-9 * hit_count;
  const double relative_cost = 1 + (settings.method == Method::riemann ? 0.5 : 0) +
                               (settings.has_residuals ? 2 : 0) +
                               (are_pixel_settings(settings) ? 0 : 0.4) +
                               (!settings.needs_general_fit()  ? 0
                                : allows_single_pass(settings) ? 1.5
                                : settings.has_drift_radii     ? 40
                                                               : 5);
  return relative_cost * (25e-9 * track_count + 19.5e-9 * hit_count);
}

/// Resolves the device "auto". Throws if the hits are on another GPU than the device.
template <class Real>
Device choose_fit_device(const Batch<Real>& batch, const Device& requested, int input_gpu) {
  BumpAllocator counter;
  allocate_outputs(counter, batch);
  const auto output_bytes = static_cast<double>(counter.used_bytes());
  allocate_inputs(counter, batch.inputs, batch);

  using namespace device_cost;
  const double task_count = static_cast<double>(batch.track_count) / min_cpu_chunk_size;
  const double cpu_seconds =
      estimate_fit_seconds(batch) /
          estimate_speedup(track_arithmetic, task_count, requested.instruction_set()) +
      output_bytes * host_seconds_per_byte /
          estimate_speedup(track_arithmetic, task_count, InstructionSet::avx512);
  // With hits in host memory, the transfers take longer than the kernels that they overlap.
  const double gpu_seconds = estimate_pipeline_seconds(static_cast<double>(counter.used_bytes()));
  const Device device = choose_device(requested, input_gpu, {cpu_seconds, gpu_seconds});
  if (input_gpu != host && device.gpu() != input_gpu) {
    throw_error("the hits are on cuda:", input_gpu, ", but device is '", device.name(),
                "'; use 'auto', or move the hits");
  }
  return device;
}

template <class Real>
FitModel make_fit_model(const Options<Real>& options) {
  FitModel model{options.field.map, options.energy_loss, options.straggling, options.passive};
  if (const auto* medium = std::get_if<UniformMaterial>(&options.material)) {
    model.radiation_length = medium->radiation_length;
  }
  model.field = options.field.scalar;
  model.mass = options.mass.scalar;
  model.reference = options.reference;
  model.beam_spot = options.beam_spot;
  return model;
}

/// Calls `visit(column, source, size)` for each option that a result keeps for each track.
template <class Real, class Visitor>
void for_each_kept_option(Tracks<Real>& result, const Batch<Real>& batch, const Visitor& visit) {
  const auto visit_option = [&](View<Real>& column, const Real* source, std::size_t width) {
    visit(column, source, source == nullptr ? 0 : width * batch.track_count);
  };
  visit_option(result.field, batch.inputs.field, 1);
  visit_option(result.mass, batch.inputs.mass, 1);
  visit_option(result.reference, batch.inputs.reference, 3);
  visit(result.offsets, batch.inputs.offsets,
        batch.settings.has_hit_states ? static_cast<std::size_t>(batch.track_count + 1) : 0);
}

/// Lays out the columns of `result` in the memory of `gpu`, and points the batch's outputs at them.
template <class Real>
void prepare_result(Tracks<Real>& result, Batch<Real>& batch, int gpu, const Device& device) {
  BumpAllocator counter;
  allocate_outputs(counter, batch);
  for_each_kept_option(result, batch, [&]<class T>(View<T>& column, const T*, std::size_t size) {
    column = {};
    counter.allocate<T>(size);
  });
  const std::size_t bytes = counter.used_bytes();
  if (!result.memory || result.memory->gpu() != gpu || result.memory->bytes() < bytes) {
    result.memory.reset();
    for_each_output(batch.settings, result, result,
                    [](ColumnShape, auto& view, auto&) { view = {}; });
    result.memory = std::make_shared<Buffer>(bytes, gpu);
    if (gpu == host && thread_count() > 1) prefault_pages(result.memory->data(), bytes);
  }
  BumpAllocator allocator(result.memory->data());
  batch.outputs = allocate_outputs(allocator, batch);
  for_each_output(batch.settings, batch.outputs, result,
                  [&](ColumnShape shape, auto* data, auto& view) {
                    view = {data, shape.count_elements(batch), gpu};
                  });
  for_each_kept_option(result, batch, [&]<class T>(View<T>& column, const T*, std::size_t size) {
    column = {allocator.allocate<T>(size), size, gpu};
  });
  result.device = device;
}

template <class Real>
void prepare_host_result(Tracks<Real>& result, Batch<Real>& batch, const Device& device) {
  const std::span offsets(batch.inputs.offsets, batch.track_count + 1);
  check_offsets("offsets", offsets, batch.hit_count, "hits");
  prepare_result(result, batch, host, device);
  for_each_kept_option(result, batch,
                       []<class T>(View<T> column, const T* source, std::size_t size) {
                         if (size != 0) parallel_copy(column.data(), source, size * sizeof(T));
                       });
}

/// Whether one of the tracks [first, end) may have too many hits for the default material.
bool has_long_track(const std::int64_t* offsets, std::int64_t first, std::int64_t end) {
  std::int64_t sign_bits = 0;
  for (std::int64_t i = first; i < end; ++i) {
    sign_bits |= max_hits_with_default_material - (offsets[i + 1] - offsets[i]);
  }
  return sign_bits < 0;
}

template <class Real>
void fit_on_cpu(Batch<Real> batch, const Device& device, Tracks<Real>& result) {
  prepare_host_result(result, batch, device);
  const Settings& settings = batch.settings;
  const HostEnvironment host_environment(result.model, host);
  const std::int64_t balanced_size = batch.track_count / (4 * thread_count()) / 64 * 64;
  const std::int64_t chunk_size =
      thread_count() == 1 ? cpu::max_chunk_size
                          : std::clamp(balanced_size, min_cpu_chunk_size, cpu::max_chunk_size);
  const InstructionSet instruction_set = device.instruction_set();
  parallel_for(count_chunks(batch.track_count, chunk_size), [&](std::size_t chunk, int) {
    const auto first = static_cast<std::int64_t>(chunk) * chunk_size;
    const std::int64_t end = std::min(first + chunk_size, batch.track_count);
    if (settings.has_default_material && has_long_track(batch.inputs.offsets, first, end)) {
      check_default_material(batch.inputs.offsets, first, end);
    }
    dispatch_instruction_set(instruction_set, [&]<InstructionSet I>() {
      if (!settings.needs_general_fit()) {
        cpu::fit_chunk<I>(batch, first, end);
        const void* const statuses = batch.outputs.status + first;
        if (std::memchr(statuses, static_cast<int>(deferred_status), end - first) == nullptr)
          return;
      }
      cpu::fit_general_chunk<I>(batch, host_environment.environment, first, end);
    });
  });
}

/// Queues the fit of hits in GPU memory.
template <class Real>
void enqueue_fit(Batch<Real> batch, const Device& device, Tracks<Real>& result,
                 gpu::Scratch& scratch, Stream stream) {
  if (batch.track_count == 0 && batch.hit_count != 0) {
    throw_error("offsets has no track for the ", batch.hit_count,
                " hits; it must end at their number");
  }
  prepare_result(result, batch, device.gpu(), device);
  for_each_kept_option(
      result, batch, [&]<class T>(View<T> column, const T* source, std::size_t size) {
        if (size != 0) gpu::enqueue_copy(column.data(), source, size * sizeof(T), scratch, stream);
      });
  gpu::enqueue_batch(batch, result.model, scratch, stream);
}

/// Fits hits in any memory, and waits for the result.
template <class Real>
void fit_on_gpu(Batch<Real> batch, View<const std::int64_t> offsets, const Device& device,
                Tracks<Real>& result, gpu::Scratch& scratch) {
  if (offsets.on_host()) {
    prepare_host_result(result, batch, device);
    gpu::stream_batch(batch, result.model, scratch);
  } else {
    enqueue_fit(batch, device, result, scratch, {});
  }
  if (const gpu::ErrorFlags flags = gpu::wait_for_batches(scratch);
      flags.has_invalid_offsets != 0 || flags.has_missing_material != 0) {
    const std::vector<std::int64_t> host_offsets = to_vector(offsets);
    check_offsets("offsets", host_offsets, batch.hit_count, "hits");
    check_default_material(host_offsets.data(), 0, batch.track_count);
  }
}

/// Waits for the asynchronous calls of a workspace whose mutex is locked.
void wait_for_queued_fits([[maybe_unused]] Workspace::State& state) {
  if constexpr (cuda::is_built) {
    if (!state.scratch) return;
    const gpu::ErrorFlags flags = gpu::wait_for_batches(*state.scratch);
    if (flags.has_invalid_offsets != 0) {
      throw_error(
          "offsets is invalid; it must rise from 0 to the number of hits and never decrease");
    }
    if (flags.has_missing_material != 0) throw_error(missing_material_message);
  }
}

}  // namespace

std::string_view get_status_name(Status status) {
  constexpr std::array<std::string_view, status_count> names = {"ok",
                                                                "too_few_hits",
                                                                "too_many_hits",
                                                                "not_finite",
                                                                "repeated_hits",
                                                                "bad_covariance",
                                                                "bad_material",
                                                                "no_field",
                                                                "unordered_hits",
                                                                "underdetermined",
                                                                "not_converged",
                                                                "unknown_direction",
                                                                "stopped",
                                                                "outside_field_map",
                                                                "bad_mass",
                                                                "bad_drift_radius",
                                                                "ambiguous_drift_sides",
                                                                "not_reached",
                                                                "between_hits",
                                                                "bad_surface"};
  return names.at(static_cast<std::size_t>(status));
}

Workspace::Workspace() : state_(std::make_unique<State>()) {}
Workspace::Workspace(Workspace&&) noexcept = default;
Workspace& Workspace::operator=(Workspace&&) noexcept = default;
Workspace::~Workspace() = default;

void Workspace::wait() {
  const std::scoped_lock lock(state_->mutex);
  wait_for_queued_fits(*state_);
}

std::size_t Workspace::bytes() const {
  const std::scoped_lock lock(state_->mutex);
  if constexpr (cuda::is_built) {
    if (state_->scratch) return gpu::count_bytes(*state_->scratch) + state_->finding_bytes;
  }
  return state_->finding_bytes;
}

template <class Real>
void fit(const Hits<Real>& hits, const Options<Real>& options, Tracks<Real>& result,
         Workspace& workspace) {
  const Batch<Real> batch = prepare_batch(hits, options);
  const Device device = choose_fit_device(batch, options.device, hits.offsets.gpu());
  Workspace::State& state = workspace.state();
  std::unique_lock lock(state.mutex);
  wait_for_queued_fits(state);
  result.model = make_fit_model(options);
  if (device.is_cpu()) {
    lock.unlock();
    fit_on_cpu(batch, device, result);
  } else if constexpr (cuda::is_built) {
    fit_on_gpu(batch, hits.offsets, device, result,
               gpu::ensure_scratch(device.gpu(), state.scratch));
  }
}

template <class Real>
Tracks<Real> fit(const Hits<Real>& hits, const Options<Real>& options) {
  const Batch<Real> batch = prepare_batch(hits, options);
  const Device device = choose_fit_device(batch, options.device, hits.offsets.gpu());
  Tracks<Real> result;
  result.model = make_fit_model(options);
  if (device.is_cpu()) {
    fit_on_cpu(batch, device, result);
  } else if constexpr (cuda::is_built) {
    gpu::run_with_pooled_scratch(device.gpu(), [&](gpu::Scratch& scratch) {
      fit_on_gpu(batch, hits.offsets, device, result, scratch);
    });
  }
  return result;
}

template <class Real>
void fit_async(const Hits<Real>& hits, const Options<Real>& options,
               [[maybe_unused]] Tracks<Real>& result, [[maybe_unused]] Workspace& workspace,
               [[maybe_unused]] Stream stream) {
  [[maybe_unused]] const Batch<Real> batch = prepare_batch(hits, options);
  if (hits.offsets.on_host()) {
    throw_error("a stream was given, but the hits are in host memory; move them to the GPU");
  }
  if constexpr (cuda::is_built) {
    const Device device = choose_fit_device(batch, options.device, hits.offsets.gpu());
    Workspace::State& state = workspace.state();
    const std::scoped_lock lock(state.mutex);
    result.model = make_fit_model(options);
    enqueue_fit(batch, device, result, gpu::ensure_scratch(device.gpu(), state.scratch), stream);
  }
}

template Tracks<float> fit(const Hits<float>&, const Options<float>&);
template Tracks<double> fit(const Hits<double>&, const Options<double>&);
template void fit(const Hits<float>&, const Options<float>&, Tracks<float>&, Workspace&);
template void fit(const Hits<double>&, const Options<double>&, Tracks<double>&, Workspace&);
template void fit_async(const Hits<float>&, const Options<float>&, Tracks<float>&, Workspace&,
                        Stream);
template void fit_async(const Hits<double>&, const Options<double>&, Tracks<double>&, Workspace&,
                        Stream);

}  // namespace femtobarn::tracks
