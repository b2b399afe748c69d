// The cache has a directory for each source, with one file for each compiler and architecture.

#include "graph/backend/cuda/cache.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <future>
#include <list>
#include <mutex>
#include <optional>
#include <random>
#include <utility>

#include "core/error_message.hpp"
#include "core/hash.hpp"
#include "femtobarn/core/interrupt.hpp"
#include "graph/backend/cuda/compiler.hpp"

namespace femtobarn::graph::cuda {
namespace {

namespace fs = std::filesystem;

constexpr off_t max_entry_bytes = off_t{1} << 28;

/// The descriptor of a file or directory that the user owns and that nobody else can write to. If
/// that check fails, the descriptor is -1. Entries are opened relative to their directory's
/// descriptor, so the directory cannot be replaced after the check.
class OwnedFileDescriptor {
 public:
  OwnedFileDescriptor(int directory, const std::string& name, int flags)
      : descriptor_(
            openat(directory, name.c_str(), flags | O_CLOEXEC | O_NONBLOCK, S_IRUSR | S_IWUSR)) {
    struct stat status{};
    if (fstat(descriptor_, &status) != 0) return;
    if (status.st_uid == geteuid() && (status.st_mode & (S_IWGRP | S_IWOTH)) == 0) {
      size_ = status.st_size;
    } else {
      close(std::exchange(descriptor_, -1));
    }
  }
  OwnedFileDescriptor(const OwnedFileDescriptor&) = delete;
  OwnedFileDescriptor& operator=(const OwnedFileDescriptor&) = delete;
  ~OwnedFileDescriptor() {
    if (descriptor_ >= 0) close(descriptor_);
  }

  operator int() const { return descriptor_; }
  [[nodiscard]] off_t size() const { return size_; }

 private:
  int descriptor_;
  off_t size_ = 0;
};

/// Returns an empty path if the user has no home directory.
fs::path get_cache_path() {
  const auto get_environment_path = [](const char* name) {
    const char* const value = std::getenv(name);
    return fs::path(value == nullptr ? "" : value);
  };
  if (const fs::path configured_path = get_environment_path("FEMTOBARN_CACHE_DIR");
      !configured_path.empty())
    return configured_path / "kernels";
  const fs::path cache_home = get_environment_path("XDG_CACHE_HOME");
  const fs::path default_path =
      (cache_home.empty() ? get_environment_path("HOME") / ".cache" : cache_home) / "femtobarn";
  return default_path.is_absolute() ? default_path / "kernels" : fs::path();
}

std::string compute_checksum(std::string_view bytes) {
  return format_message(std::hex, compute_stable_hash(bytes) | std::uint64_t{1} << 63);
}

std::string prepend_header_checksums(const std::string& source) {
  // Unlike the initialisation of a static, call_once restarts in a child process that is forked
  // during the call.
  static std::once_flag is_computed;
  static std::string headers;
  std::call_once(is_computed, [] {
    std::string result = "femtobarn kernel, format 2\n";
    for (const EmbeddedHeader& header : get_embedded_headers())
      result += compute_checksum(header.text);
    headers = std::move(result);
  });
  return headers + source;
}

/// Returns the machine code of a valid entry, which consists of `key`, a checksum and the code.
std::optional<std::string> read_entry(int directory, const std::string& name,
                                      const std::string& key) {
  const OwnedFileDescriptor file(directory, name, O_RDONLY | O_NOFOLLOW);
  const std::size_t code_offset = key.size() + compute_checksum("").size();
  if (std::cmp_less_equal(file.size(), code_offset) || file.size() > max_entry_bytes) return {};
  std::string entry(file.size(), 0);
  if (read(file, entry.data(), entry.size()) != file.size() ||
      !entry.starts_with(key + compute_checksum(std::string_view(entry).substr(code_offset))))
    return {};
  return entry.substr(code_offset);
}

/// Writes `entry` atomically, so concurrent readers and writers never see a partial file.
void write_entry(int directory, const std::string& name, const std::string& entry) {
  const std::string temporary_name =
      format_message(name, '.', getpid(), '.', std::random_device()());
  const OwnedFileDescriptor file(directory, temporary_name, O_WRONLY | O_CREAT | O_EXCL);
  if (file < 0) return;
  if (write(file, entry.data(), entry.size()) != std::ssize(entry) ||
      renameat(directory, temporary_name.c_str(), directory, name.c_str()) != 0)
    unlinkat(directory, temporary_name.c_str(), 0);
}

std::string read_or_compile(const fs::path& path, const std::string& source, int capability) {
  const std::string compiler = get_compiler_identity(capability);
  const std::string source_key = prepend_header_checksums(source);
  std::error_code ignored_error;
  fs::create_directories(path.parent_path(), ignored_error);
  mkdir(path.c_str(), S_IRWXU);
  const OwnedFileDescriptor cache(AT_FDCWD, path, O_DIRECTORY);
  mkdirat(cache, compute_checksum(source_key).c_str(), S_IRWXU);
  const OwnedFileDescriptor directory(cache, compute_checksum(source_key),
                                      O_DIRECTORY | O_NOFOLLOW);

  const std::string key = compiler + '\n' + source_key;
  if (std::optional<std::string> code = read_entry(directory, compute_checksum(compiler), key))
    return std::move(*code);
  std::string code = compile_source(source, capability);
  write_entry(directory, compute_checksum(compiler), key + compute_checksum(code) + code);
  return code;
}

}  // namespace

std::string load_or_compile(const std::string& source, int capability) {
  // NVRTC cannot be interrupted and may take seconds, so it runs on another thread. An abandoned
  // compilation is joined when the calling thread ends, which is before the process unloads NVRTC.
  thread_local std::list<std::future<std::string>> compilations;
  const auto is_done = [](const std::future<std::string>& compilation, int milliseconds = 0) {
    return compilation.wait_for(std::chrono::milliseconds(milliseconds)) ==
           std::future_status::ready;
  };
  compilations.remove_if(is_done);
  compilations.push_back(
      std::async(std::launch::async, read_or_compile, get_cache_path(), source, capability));
  while (!is_done(compilations.back(), 20)) InterruptScope::poll();
  std::future<std::string> compilation = std::move(compilations.back());
  compilations.pop_back();
  return compilation.get();
}

bool is_cached(const std::string& source) {
  const fs::path path = get_cache_path();
  std::error_code error;
  return !path.empty() &&
         !fs::is_empty(path / compute_checksum(prepend_header_checksums(source)), error) && !error;
}

}  // namespace femtobarn::graph::cuda
