#pragma once

#include <cstddef>
#include <ranges>
#include <span>
#include <type_traits>
#include <utility>
#include <vector>

#include "femtobarn/core/device.hpp"

namespace femtobarn {

/// The GPU index that stands for host memory.
inline constexpr int host = -1;

/// A non-owning view of contiguous elements, in host memory or on a GPU.
template <class T>
class View {
 public:
  View() = default;
  /// @param data The first element.
  /// @param size The number of elements.
  /// @param gpu The index of the GPU that holds them, or `host`.
  View(T* data, std::size_t size, int gpu = host) : data_(data), size_(size), gpu_(gpu) {}

  /// @param range A std::vector, std::array or std::span in host memory.
  template <std::ranges::contiguous_range Range>
    requires std::is_convertible_v<Range, std::span<T>>
  View(Range&& range) : View(std::ranges::data(range), std::ranges::size(range)) {}

  /// @param other A view of writable elements, of which this is a read-only view.
  template <class Writable>
    requires std::is_same_v<const Writable, T>
  View(View<Writable> other) : View(other.data(), other.size(), other.gpu()) {}

  [[nodiscard]] T* data() const { return data_; }
  [[nodiscard]] std::size_t size() const { return size_; }
  [[nodiscard]] bool empty() const { return size_ == 0; }
  [[nodiscard]] int gpu() const { return gpu_; }
  [[nodiscard]] bool on_host() const { return gpu_ == host; }
  /// @param first The index of the first element.
  /// @param count The number of elements.
  /// @return A view of that range.
  [[nodiscard]] View subview(std::size_t first, std::size_t count) const {
    return {data_ + first, count, gpu_};
  }

  /// Element access, for host memory only.
  T& operator[](std::size_t i) const { return data_[i]; }

 private:
  T* data_ = nullptr;
  std::size_t size_ = 0;
  int gpu_ = host;
};

/// Owned, uninitialised memory, aligned to 64 bytes, in host memory or on a GPU. Freeing GPU memory
/// waits for the work in flight on that GPU.
class Buffer {
 public:
  Buffer() = default;
  /// @param bytes The size in bytes.
  /// @param gpu The index of a GPU, or `host`.
  Buffer(std::size_t bytes, int gpu);
  Buffer(Buffer&& other) noexcept { swap(other); }
  Buffer& operator=(Buffer&& other) noexcept {
    swap(other);
    return *this;
  }
  ~Buffer();

  /// Allocates page-locked host memory, which a GPU copies at full speed and kernels can address.
  /// @param bytes The size in bytes.
  static Buffer pinned(std::size_t bytes);

  [[nodiscard]] void* data() const { return data_; }
  [[nodiscard]] std::size_t bytes() const { return bytes_; }
  [[nodiscard]] int gpu() const { return gpu_; }

 private:
  void swap(Buffer& other) noexcept;

  void* data_ = nullptr;
  std::size_t bytes_ = 0;
  int gpu_ = host;
  bool pinned_ = false;
};

/// Copies memory between the host and GPUs in any direction, and waits until the copy is complete.
/// @param to The destination.
/// @param to_gpu The index of the GPU that holds the destination, or `host`.
/// @param from The source.
/// @param from_gpu The index of the GPU that holds the source, or `host`.
/// @param bytes The size in bytes.
/// @param stream The copy follows the work on this stream.
void copy_bytes(void* to, int to_gpu, const void* from, int from_gpu, std::size_t bytes,
                Stream stream = {});

/// Owned, uninitialised elements, in host memory or on a GPU.
template <class T>
class Array {
  static_assert(std::is_trivially_copyable_v<T>);

 public:
  Array() = default;
  /// @param size The number of elements.
  /// @param gpu The index of a GPU, or `host`.
  explicit Array(std::size_t size, int gpu = host) { reset(size, gpu); }
  Array(Array&& other) noexcept { *this = std::move(other); }
  Array& operator=(Array&& other) noexcept {
    std::swap(buffer_, other.buffer_);
    std::swap(size_, other.size_);
    return *this;
  }
  ~Array() = default;

  /// Copies a view.
  /// @param source The elements, on the host or on any GPU.
  /// @param gpu The index of the GPU that receives the copy, or `host`.
  /// @param stream The copy follows the work on this stream.
  Array(View<const T> source, int gpu, Stream stream = {}) : Array(source.size(), gpu) {
    copy_bytes(data(), gpu, source.data(), source.gpu(), size_ * sizeof(T), stream);
  }

  /// Changes the size and the device. If the current allocation is large enough and on that device,
  /// it is reused with its contents; otherwise the contents are lost.
  /// @param size The number of elements.
  /// @param gpu The index of a GPU, or `host`.
  void reset(std::size_t size, int gpu = host) {
    if (size * sizeof(T) > buffer_.bytes() || gpu != buffer_.gpu()) {
      size_ = 0;
      buffer_ = Buffer();
      buffer_ = Buffer(size * sizeof(T), gpu);
    }
    size_ = size;
  }

  [[nodiscard]] T* data() { return static_cast<T*>(buffer_.data()); }
  [[nodiscard]] const T* data() const { return static_cast<const T*>(buffer_.data()); }
  [[nodiscard]] std::size_t size() const { return size_; }
  [[nodiscard]] bool empty() const { return size_ == 0; }
  [[nodiscard]] int gpu() const { return buffer_.gpu(); }
  [[nodiscard]] View<T> view() { return {data(), size_, gpu()}; }
  [[nodiscard]] View<const T> view() const { return {data(), size_, gpu()}; }
  operator View<T>() { return view(); }
  operator View<const T>() const { return view(); }

  /// Element access, for host memory only.
  T& operator[](std::size_t i) { return data()[i]; }
  const T& operator[](std::size_t i) const { return data()[i]; }

  /// Transfers the ownership of the memory to the caller.
  [[nodiscard]] Buffer release() && {
    size_ = 0;
    return std::move(buffer_);
  }

 private:
  Buffer buffer_;
  std::size_t size_ = 0;
};

/// Copies elements to the host.
/// @param source The elements, on the host or on any GPU.
/// @param stream The copy follows the work on this stream.
template <class T>
std::vector<std::remove_const_t<T>> to_vector(View<T> source, Stream stream = {}) {
  std::vector<std::remove_const_t<T>> result(source.size());
  copy_bytes(result.data(), host, source.data(), source.gpu(), source.size() * sizeof(T), stream);
  return result;
}

template <class T>
std::vector<T> to_vector(const Array<T>& source, Stream stream = {}) {
  return to_vector(source.view(), stream);
}

}  // namespace femtobarn
