#pragma once

// Run-time compilation with NVRTC, whose shared library is loaded on first use.

#include <optional>
#include <span>
#include <string>

namespace femtobarn::graph::cuda {

struct EmbeddedHeader {
  const char* name;
  const char* text;
};

/// Returns the headers that generated kernels may include. The build embeds them.
std::span<const EmbeddedHeader> get_embedded_headers();

/// Whether NVRTC was found.
bool has_compiler();

/// Returns why NVRTC cannot compile kernels for a GPU of this compute capability, or nothing if it
/// can. The functions below throw that reason as a DeviceError.
std::optional<std::string> diagnose_compiler(int capability);

/// Returns a string that identifies the compiler, the architecture and the options.
std::string get_compiler_identity(int capability);

/// Returns the machine code (cubin) of `source`, for a compute `capability` such as 90.
std::string compile_source(const std::string& source, int capability);

}  // namespace femtobarn::graph::cuda
