#pragma once

// Whether a GPU can run this build's code. These functions depend on their arguments alone.
// A compute capability is 90 for 9.0, and a CUDA version is 12040 for 12.4.

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace femtobarn::cuda {

struct BuildTargets {
  /// In the syntax of CMAKE_CUDA_ARCHITECTURES, separated by commas: "75-virtual,90-real".
  std::string_view architectures;
  int toolkit_version;
};

struct GpuProperties {
  int capability;
  int driver_version;
  bool has_memory_pools = true;
};

struct NvrtcProperties {
  int version;
  std::vector<int> capabilities;  ///< for which it generates machine code
};

/// Returns "12.4" for 12040.
std::string format_cuda_version(int version);

/// Returns why the kernels of `build` cannot run on `gpu`, or nothing if they can.
std::optional<std::string> find_build_incompatibility(const BuildTargets& build,
                                                      const GpuProperties& gpu);

/// Returns why kernels that `nvrtc` compiles cannot run on `gpu`, or nothing if they can.
std::optional<std::string> find_nvrtc_incompatibility(const NvrtcProperties& nvrtc,
                                                      const GpuProperties& gpu);

}  // namespace femtobarn::cuda
