#pragma once

#include <cuda_runtime_api.h>

#include "core/gpu.hpp"

namespace femtobarn::cuda {

/// Throws DeviceError, naming `action`, unless `status` is success.
void check_status(cudaError_t status, const char* action);

/// Call after each kernel launch.
inline void check_launch(const char* kernel) { check_status(cudaGetLastError(), kernel); }

inline cudaStream_t to_cuda_stream(Stream stream) {
  return static_cast<cudaStream_t>(stream.handle);
}

/// Makes a GPU current for the scope's lifetime, and opens no other. A CUDA call outside any scope
/// may open GPU 0.
class DeviceScope {
 public:
  explicit DeviceScope(int gpu);
  DeviceScope(const DeviceScope&) = delete;
  DeviceScope& operator=(const DeviceScope&) = delete;
  ~DeviceScope();

 private:
  void* previous_context_;
  bool restores_context_;
};

/// Returns the index of the thread's current GPU or, without one, of the GPU that was used last.
int get_current_gpu();

void destroy_stream(cudaStream_t stream, int gpu) noexcept;
void destroy_event(cudaEvent_t event, int gpu) noexcept;

/// A stream of the current GPU that does not wait for the default stream.
class OwnedStream {
 public:
  OwnedStream() {
    check_status(cudaStreamCreateWithFlags(&stream_, cudaStreamNonBlocking), "creating a stream");
  }
  OwnedStream(const OwnedStream&) = delete;
  OwnedStream& operator=(const OwnedStream&) = delete;
  ~OwnedStream() { destroy_stream(stream_, gpu_); }

  operator cudaStream_t() const { return stream_; }
  operator Stream() const { return {stream_}; }
  void wait() const { check_status(cudaStreamSynchronize(stream_), "waiting for the GPU"); }

 private:
  cudaStream_t stream_ = nullptr;
  int gpu_ = get_current_gpu();
};

/// An event of the current GPU.
class Event {
 public:
  explicit Event(unsigned flags = cudaEventDisableTiming) {
    check_status(cudaEventCreateWithFlags(&event_, flags), "creating an event");
  }
  Event(const Event&) = delete;
  Event& operator=(const Event&) = delete;
  ~Event() { destroy_event(event_, gpu_); }

  operator cudaEvent_t() const { return event_; }
  void record(cudaStream_t stream) const {
    check_status(cudaEventRecord(event_, stream), "recording an event");
  }
  void wait() const { check_status(cudaEventSynchronize(event_), "waiting for the GPU"); }

 private:
  cudaEvent_t event_ = nullptr;
  int gpu_ = get_current_gpu();
};

}  // namespace femtobarn::cuda
