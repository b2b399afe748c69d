#pragma once

#include <dlfcn.h>
#include <link.h>

#include <filesystem>
#include <optional>

#include "core/error_message.hpp"

namespace femtobarn::graph::cuda {

/// A shared library that is loaded at run time, so femtobarn also starts where it is missing. The
/// library is never unloaded.
class SharedLibrary {
 public:
  /// A `path` without a directory is searched for by the dynamic loader.
  static std::optional<SharedLibrary> open(const std::filesystem::path& path) {
    void* const handle = dlopen(path.c_str(), RTLD_LAZY | RTLD_LOCAL);
    return handle == nullptr ? std::nullopt : std::optional(SharedLibrary(handle));
  }

  [[nodiscard]] std::filesystem::path get_path() const {
    const link_map* map = nullptr;
    dlinfo(handle_, RTLD_DI_LINKMAP, static_cast<void*>(&map));
    return map->l_name;
  }

  template <class Function>
  Function* find_function(const char* name) const {
    void* const symbol = dlsym(handle_, name);
    if (symbol == nullptr)
      throw_error<DeviceError>(get_path().string(), " does not export the symbol ", name);
    return reinterpret_cast<Function*>(symbol);
  }

 private:
  explicit SharedLibrary(void* handle) : handle_(handle) {}

  void* handle_;
};

}  // namespace femtobarn::graph::cuda

/// Calls a function of a SharedLibrary, with the type that its header declares.
#define FEMTOBARN_CALL(library, function, ...)                                           \
  [&] {                                                                                  \
    static auto* const pointer = (library).find_function<decltype(function)>(#function); \
    return pointer(__VA_ARGS__);                                                         \
  }()
