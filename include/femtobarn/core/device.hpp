#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace femtobarn {

/// On x86-64, `baseline` is SSE2; `avx2` and `avx512` are the levels x86-64-v3 and -v4.
enum class InstructionSet : std::uint8_t { baseline, avx2, avx512 };

/// The processor on which a call runs: the CPU, a GPU, or "auto".
class Device {
 public:
  /// Constructs "auto", which selects the faster device for each call.
  Device() = default;

  /// @param name "auto", "cpu", "cpu:baseline", "cpu:avx2", "cpu:avx512", "cuda" or "cuda:N".
  /// @throws DeviceError If the machine or the build has no such device.
  Device(std::string_view name);
  Device(const std::string& name) : Device(std::string_view(name)) {}
  Device(const char* name) : Device(std::string_view(name)) {}

  [[nodiscard]] bool is_auto() const { return kind_ == Kind::automatic; }
  [[nodiscard]] bool is_cpu() const { return kind_ == Kind::cpu; }
  [[nodiscard]] bool is_cuda() const { return kind_ == Kind::cuda; }

  /// The GPU's index, or -1 if this device is not a GPU.
  [[nodiscard]] int gpu() const { return gpu_; }

  /// The instruction set for the call's work on the CPU: the best one, unless another was named.
  [[nodiscard]] InstructionSet instruction_set() const;

  /// The full name, such as "cpu:avx2" or "cuda:0".
  [[nodiscard]] std::string name() const;

 private:
  enum class Kind : std::uint8_t { automatic, cpu, cuda };
  Kind kind_ = Kind::automatic;
  InstructionSet max_instruction_set_ = InstructionSet::avx512;
  int gpu_ = -1;
};

/// A `cudaStream_t`, without CUDA's headers. The default is CUDA's default stream.
struct Stream {
  void* handle = nullptr;  ///< The `cudaStream_t`.
};

/// The properties of one GPU.
struct GpuInfo {
  std::string name;         ///< The product name.
  std::size_t memory = 0;   ///< The total memory, in bytes.
  int multiprocessors = 0;  ///< The number of streaming multiprocessors.
  int capability = 0;       ///< The compute capability times 10: 90 for 9.0.
};

/// Returns the usable instruction sets of the CPU, lowest first, and then the usable GPUs.
std::vector<Device> devices();

/// Returns the GPUs in index order. There are none without a driver or a CUDA build.
std::vector<GpuInfo> gpus();

/// Returns whether this build has the GPU code.
bool has_cuda();

/// Returns the number of CPU threads that this thread's calls use; initially OMP_NUM_THREADS.
int thread_count();

/// Sets the number of CPU threads that later calls from this thread use.
/// @param count The number of threads, from 1 to 4096.
void set_thread_count(int count);

/// Returns the library's version, such as "0.2.0".
std::string_view version();

}  // namespace femtobarn
