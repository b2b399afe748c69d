#include "femtobarn/core/device.hpp"

#include <algorithm>
#include <array>
#include <charconv>

#include "core/cpu_detection.hpp"
#include "core/dispatch.hpp"
#include "core/error_message.hpp"
#include "core/gpu.hpp"
#include "core/gpu_selection.hpp"
#include "femtobarn/core/gpu_diagnosis.hpp"

namespace femtobarn {
namespace {

constexpr std::array<std::string_view, 3> cpu_names = {"cpu:baseline", "cpu:avx2", "cpu:avx512"};

/// Whether this build has code for `set`, and this CPU can run it.
bool is_usable(InstructionSet set) { return is_compiled(set) && set <= detect_instruction_set(); }

InstructionSet get_best_instruction_set() {
  for (const InstructionSet set :
       {InstructionSet::avx512, InstructionSet::avx2, InstructionSet::baseline}) {
    if (is_usable(set)) return set;
  }
  throw_error<DeviceError>(
      "this build is for another CPU's instruction set; rebuild it here, or without "
      "FEMTOBARN_NATIVE");
}

const cuda::Inventory& get_inventory() {
  if constexpr (cuda::is_built) {
    return cuda::get_inventory();
  } else {
    static const cuda::Inventory empty_inventory{{}, "femtobarn was built without CUDA"};
    return empty_inventory;
  }
}

std::optional<std::string> find_incompatibility([[maybe_unused]] int gpu) {
  if constexpr (cuda::is_built) return cuda::get_incompatibility(gpu);
  return std::nullopt;
}

/// Returns the N of "cuda:N", 0 for "cuda", and -1 for any other name.
int parse_gpu_index(std::string_view name) {
  constexpr std::string_view prefix = "cuda:";
  if (name == "cuda") return 0;
  if (!name.starts_with(prefix)) return -1;
  int index = -1;
  const char* const end = std::to_address(name.end());
  return std::from_chars(name.data() + prefix.size(), end, index).ptr == end ? index : -1;
}

}  // namespace

Device::Device(std::string_view name) {
  if (name == "auto") return;
  kind_ = Kind::cpu;
  if (name == "cpu") return;
  if (const auto* entry = std::ranges::find(cpu_names, name); entry != cpu_names.end()) {
    max_instruction_set_ = static_cast<InstructionSet>(entry - cpu_names.begin());
    if (!is_usable(max_instruction_set_)) {
      throw_error<DeviceError>(
          "device '", name,
          "' was requested, but this CPU or build lacks that instruction set; use 'cpu'");
    }
    return;
  }
  kind_ = Kind::cuda;
  gpu_ = parse_gpu_index(name);
  if (gpu_ < 0)
    throw_error("device '", name, "' is unknown; use 'auto', 'cpu', 'cuda' or 'cuda:N'");
  const auto count = std::ssize(get_inventory().gpus);
  if (count == 0) {
    throw_error<DeviceError>("device '", name, "' was requested, but there is no GPU (",
                             get_inventory().absence_reason, "); use 'cpu'");
  }
  if (gpu_ >= count) {
    throw_error<DeviceError>("device '", name,
                             "' was requested, but the last GPU is 'cuda:", count - 1, "'");
  }
  if (const auto reason = find_incompatibility(gpu_)) {
    throw_error<DeviceError>("device '", name, "' cannot be used: ", *reason);
  }
}

InstructionSet Device::instruction_set() const {
  return std::min(max_instruction_set_, get_best_instruction_set());
}

std::string Device::name() const {
  if (is_cuda()) return "cuda:" + std::to_string(gpu_);
  return std::string(is_auto() ? "auto" : cpu_names[static_cast<std::size_t>(instruction_set())]);
}

std::optional<int> find_usable_gpu(int gpu_count, const GpuCheck& check) {
  for (int gpu = 0; gpu < gpu_count; ++gpu) {
    if (!check(gpu)) return gpu;
  }
  return std::nullopt;
}

Device select_device(const GpuCheck& check) {
  const std::optional<int> gpu =
      find_usable_gpu(static_cast<int>(get_inventory().gpus.size()), check);
  return {gpu ? "cuda:" + std::to_string(*gpu) : "cpu"};
}

std::optional<std::string> explain_gpu_absence() {
  if (get_inventory().gpus.empty()) return get_inventory().absence_reason;
  return std::nullopt;
}

std::optional<std::string> diagnose_gpu(int gpu) {
  const auto count = std::ssize(get_inventory().gpus);
  if (gpu < 0 || gpu >= count) throw_error("gpu is ", gpu, ", but the number of GPUs is ", count);
  if (auto reason = find_incompatibility(gpu)) return reason;
  if constexpr (cuda::is_built) return cuda::probe_gpu(gpu);
  return std::nullopt;
}

std::vector<Device> devices() {
  std::vector<Device> result;
  for (std::size_t set = 0; set < cpu_names.size(); ++set) {
    if (is_usable(static_cast<InstructionSet>(set))) result.emplace_back(cpu_names[set]);
  }
  for (int gpu = 0; gpu < std::ssize(get_inventory().gpus); ++gpu) {
    if (!find_incompatibility(gpu)) result.emplace_back("cuda:" + std::to_string(gpu));
  }
  return result;
}

std::vector<GpuInfo> gpus() { return get_inventory().gpus; }

bool has_cuda() { return cuda::is_built; }

std::string_view version() { return FEMTOBARN_VERSION; }

}  // namespace femtobarn
