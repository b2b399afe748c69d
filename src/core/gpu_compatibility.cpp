#include "core/gpu_compatibility.hpp"

#include <algorithm>
#include <charconv>

#include "core/error_message.hpp"

namespace femtobarn::cuda {
namespace {

/// One entry of CMAKE_CUDA_ARCHITECTURES.
struct Architecture {
  explicit Architecture(std::string_view entry)
      : has_machine_code(!entry.ends_with("-virtual")), has_ptx(!entry.ends_with("-real")) {
    const char* const end = std::to_address(entry.end());
    const char* const after_number =
        std::from_chars(std::to_address(entry.begin()), end, capability).ptr;
    if (after_number != end) suffix = *after_number;
  }

  /// Whether a GPU has all the features of this architecture.
  [[nodiscard]] bool is_subset_of(int gpu_capability) const {
    if (suffix == 'a') return gpu_capability == capability;
    return gpu_capability >= capability && (suffix != 'f' || has_major_of(gpu_capability));
  }

  [[nodiscard]] bool has_major_of(int gpu_capability) const {
    return gpu_capability / 10 == capability / 10;
  }

  bool has_machine_code, has_ptx;
  int capability = 0;
  char suffix = 0;  ///< 'a' restricts the code to one capability, and 'f' to one family
};

std::string format_capability(int capability) {
  return format_message(capability / 10, '.', capability % 10);
}

}  // namespace

std::string format_cuda_version(int version) {
  return format_message(version / 1000, '.', version % 1000 / 10);
}

std::optional<std::string> find_build_incompatibility(const BuildTargets& build,
                                                      const GpuProperties& gpu) {
  bool has_machine_code = false;
  bool has_ptx = false;
  for (std::size_t begin = 0; begin < build.architectures.size();) {
    const std::size_t end =
        std::min(build.architectures.find(',', begin), build.architectures.size());
    const Architecture architecture(build.architectures.substr(begin, end - begin));
    begin = end + 1;
    if (!architecture.is_subset_of(gpu.capability)) continue;
    has_machine_code |= architecture.has_machine_code && architecture.has_major_of(gpu.capability);
    has_ptx |= architecture.has_ptx;
  }
  const std::string capability = format_capability(gpu.capability);
  if (!has_machine_code && !has_ptx) {
    return format_message("this build has no code for compute capability ", capability,
                          ", only for the architectures ", build.architectures,
                          "; build with CUDAARCHS=", gpu.capability,
                          " and a CUDA toolkit that supports it");
  }
  // Machine code runs with any driver of the toolkit's major version, but PTX does not.
  const int min_driver_version =
      has_machine_code ? build.toolkit_version / 1000 * 1000 : build.toolkit_version;
  if (gpu.driver_version < min_driver_version) {
    return format_message("the driver supports CUDA ", format_cuda_version(gpu.driver_version),
                          ", but this build's ", has_machine_code ? "code" : "PTX",
                          " for compute capability ", capability, " needs ",
                          format_cuda_version(min_driver_version), "; update the driver");
  }
  if (!gpu.has_memory_pools) return "the driver has no memory pools for this GPU";
  return std::nullopt;
}

std::optional<std::string> find_nvrtc_incompatibility(const NvrtcProperties& nvrtc,
                                                      const GpuProperties& gpu) {
  constexpr int first_version_with_cpp20 = 12000;
  const std::string name = "NVRTC " + format_cuda_version(nvrtc.version);
  if (nvrtc.version < first_version_with_cpp20) {
    return name + " cannot compile C++20; install version 12.0 or later";
  }
  if (std::ranges::count(nvrtc.capabilities, gpu.capability) == 0) {
    return format_message(name, " cannot compile for compute capability ",
                          format_capability(gpu.capability),
                          "; install a version that supports it");
  }
  if (nvrtc.version / 1000 > gpu.driver_version / 1000) {
    return format_message("the driver supports CUDA ", format_cuda_version(gpu.driver_version),
                          " and cannot load the code of ", name, "; update the driver");
  }
  return std::nullopt;
}

}  // namespace femtobarn::cuda
