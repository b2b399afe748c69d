#include "graph/backend/cuda/compiler.hpp"

#include <cuda.h>
#include <nvrtc.h>

#include <cstdlib>
#include <memory>
#include <vector>

#include "core/gpu_compatibility.hpp"
#include "core/gpu_selection.hpp"
#include "graph/backend/cuda/library.hpp"

namespace femtobarn::graph::cuda {
namespace {

namespace fs = std::filesystem;

constexpr int toolkit_version = CUDA_VERSION / 1000;

/// Returns the paths at which NVRTC is looked for, in order.
std::vector<fs::path> list_nvrtc_paths() {
  if (const char* const configured_path = std::getenv("FEMTOBARN_NVRTC");
      configured_path != nullptr && *configured_path != 0)
    return {configured_path};
  const std::string name = format_message("libnvrtc.so.", toolkit_version);
  // pip installs the package "nvidia" beside the package that contains this code.
  Dl_info module_info{};
  dladdr(&toolkit_version, &module_info);
  const fs::path packages_directory = fs::path(module_info.dli_fname).parent_path().parent_path();
  const std::string directory =
      toolkit_version == 12 ? "cuda_nvrtc" : format_message("cu", toolkit_version);
  std::vector<fs::path> result{name, fs::path(FEMTOBARN_CUDA_LIBRARIES) / name,
                               "/usr/local/cuda/lib64/" + name};
  if (packages_directory.is_absolute() && fs::path(module_info.dli_fname).extension() == ".so")
    result.insert(result.begin(), packages_directory / "nvidia" / directory / "lib" / name);
  return result;
}

std::string get_nvrtc_version(const SharedLibrary& library) {
  int major = 0;
  int minor = 0;
  library.find_function<decltype(nvrtcVersion)>("nvrtcVersion")(&major, &minor);
  return format_message(major, '.', minor);
}

/// Whether find_nvrtc() has opened libnvrtc-builtins.so too.
bool has_builtins = false;

const std::optional<SharedLibrary>& find_nvrtc() {
  static const auto result = []() -> std::optional<SharedLibrary> {
    for (const fs::path& path : list_nvrtc_paths()) {
      const std::optional<SharedLibrary> library = SharedLibrary::open(path);
      if (!library) continue;
      // NVRTC loads its library of built-in functions by name, and does not search its own
      // directory.
      const std::string builtins = "libnvrtc-builtins.so." + get_nvrtc_version(*library);
      has_builtins =
          SharedLibrary::open(library->get_path().replace_filename(builtins)).has_value();
      return library;
    }
    return {};
  }();
  return result;
}

const SharedLibrary& get_nvrtc() {
  const std::optional<SharedLibrary>& library = find_nvrtc();
  if (library) return *library;
  throw_error<DeviceError>(
      "fits on a GPU need NVRTC, but ", list_nvrtc_paths().front().filename().string(),
      " was not found; run pip install \"nvidia-cuda-nvrtc",
      toolkit_version == 12 ? "-cu12" : format_message("==", toolkit_version, ".*"),
      "\", set FEMTOBARN_NVRTC to that file, or use the CPU");
}

void check_status(nvrtcResult status) {
  if (status != NVRTC_SUCCESS)
    throw_error<DeviceError>("NVRTC failed: ",
                             FEMTOBARN_CALL(get_nvrtc(), nvrtcGetErrorString, status));
}

std::vector<std::string> make_compiler_options(int capability) {
  return {format_message("--gpu-architecture=sm_", capability), "--std=c++20",
          "--device-as-default-execution-space", "--disable-warnings"};
}

femtobarn::cuda::NvrtcProperties read_nvrtc_properties() {
  int major = 0;
  int minor = 0;
  check_status(FEMTOBARN_CALL(get_nvrtc(), nvrtcVersion, &major, &minor));
  int count = 0;
  check_status(FEMTOBARN_CALL(get_nvrtc(), nvrtcGetNumSupportedArchs, &count));
  std::vector<int> capabilities(count);
  check_status(FEMTOBARN_CALL(get_nvrtc(), nvrtcGetSupportedArchs, capabilities.data()));
  return {1000 * major + 10 * minor, std::move(capabilities)};
}

void require_compatible_compiler(int capability) {
  const auto properties = read_nvrtc_properties();
  // Compiling needs no driver. If there is none, only the capability is checked.
  const int driver_version = femtobarn::cuda::get_driver_version();
  const auto reason = femtobarn::cuda::find_nvrtc_incompatibility(
      properties, {capability, driver_version == 0 ? properties.version : driver_version});
  if (reason) throw_error<DeviceError>(*reason, ", or use the CPU");
}

}  // namespace

bool has_compiler() { return find_nvrtc().has_value(); }

std::optional<std::string> diagnose_compiler(int capability) {
  try {
    require_compatible_compiler(capability);
    // Without its library of built-in functions NVRTC opens, but compiles nothing.
    if (!has_builtins) compile_source("", capability);
  } catch (const DeviceError& error) {
    return error.what();
  }
  return std::nullopt;
}

std::string get_compiler_identity(int capability) {
  require_compatible_compiler(capability);
  std::error_code ignored_error;  // the file size distinguishes the patch releases of one version
  std::string result = format_message("NVRTC ", get_nvrtc_version(get_nvrtc()), ' ',
                                      fs::file_size(get_nvrtc().get_path(), ignored_error));
  for (const std::string& option : make_compiler_options(capability)) result += ' ' + option;
  return result;
}

std::string compile_source(const std::string& source, int capability) {
  std::vector<const char*> names;
  std::vector<const char*> contents;
  for (const EmbeddedHeader& header : get_embedded_headers()) {
    names.push_back(header.name);
    contents.push_back(header.text);
  }
  nvrtcProgram program = nullptr;
  check_status(FEMTOBARN_CALL(get_nvrtc(), nvrtcCreateProgram, &program, source.c_str(),
                              "kernel.cu", static_cast<int>(names.size()), contents.data(),
                              names.data()));
  const auto destroy_program = [](nvrtcProgram* owned) {
    FEMTOBARN_CALL(get_nvrtc(), nvrtcDestroyProgram, owned);
  };
  const std::unique_ptr<nvrtcProgram, decltype(destroy_program)> owner(&program, destroy_program);

  const std::vector<std::string> options = make_compiler_options(capability);
  std::vector<const char*> option_pointers;
  option_pointers.reserve(options.size());
  for (const std::string& option : options) option_pointers.push_back(option.c_str());
  std::size_t size = 0;
  if (FEMTOBARN_CALL(get_nvrtc(), nvrtcCompileProgram, program,
                     static_cast<int>(option_pointers.size()),
                     option_pointers.data()) != NVRTC_SUCCESS) {
    check_status(FEMTOBARN_CALL(get_nvrtc(), nvrtcGetProgramLogSize, program, &size));
    std::string log(size, ' ');
    check_status(FEMTOBARN_CALL(get_nvrtc(), nvrtcGetProgramLog, program, log.data()));
    throw_error<DeviceError>(
        "the model's GPU kernel failed to compile; use device='cpu'. NVRTC's log: ",
        log.substr(0, log.find('\n')).c_str());
  }
  check_status(FEMTOBARN_CALL(get_nvrtc(), nvrtcGetCUBINSize, program, &size));
  std::string code(size, 0);
  check_status(FEMTOBARN_CALL(get_nvrtc(), nvrtcGetCUBIN, program, code.data()));
  return code;
}

}  // namespace femtobarn::graph::cuda
