#pragma once

// Arrays in NumPy's npy format, as the members of a ZIP archive.

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "calo/geometry/storage/zip_archive.hpp"

namespace femtobarn::calo {

/// Returns `shape` as Python prints a tuple.
std::string format_shape(std::span<const std::int64_t> shape);

/// An array of numbers or text whose header has been read. Errors throw ArgumentError.
class NpyArray {
 public:
  /// Reads only the header, and validates it against the member's size. `name` is for messages.
  /// `input` and `member` must outlive the array.
  NpyArray(std::istream& input, const ZipMember& member, std::string name);

  [[nodiscard]] const std::vector<std::int64_t>& shape() const { return shape_; }
  [[nodiscard]] std::uint64_t element_count() const { return element_count_; }
  [[nodiscard]] std::uint64_t data_bytes() const { return element_count_ * element_bytes_; }
  [[nodiscard]] bool is_text() const { return kind_ == 'S' || kind_ == 'U'; }

  /// Throws an error that names the array's type.
  [[noreturn]] void throw_type_error() const;

  /// Returns the elements of a numeric array. A conversion to integers must be exact, except that
  /// std::uint64_t, the type of detector ids, takes negative integers in two's complement.
  template <class T>
  [[nodiscard]] std::vector<T> read_numbers() const;

  /// Returns the single element of a text array, in UTF-8.
  [[nodiscard]] std::string read_text() const;

 private:
  void parse_header(std::string_view header);
  void parse_type();

  /// Reads and discards the header, which the member's checksum includes.
  void skip_header(ZipMemberReader& reader) const;

  std::istream& input_;
  const ZipMember& member_;
  std::string name_;
  std::string type_;  ///< NumPy's type string, such as "<f4"
  char kind_ = 0;     ///< NumPy's dtype.kind
  bool is_byte_swapped_ = false;
  std::uint64_t element_bytes_ = 0, element_count_ = 0;
  std::size_t header_bytes_ = 0;
  std::vector<std::int64_t> shape_;
};

/// Adds the member `name`.npy, whose elements have NumPy's `kind` and the host's byte order.
/// `item_size` is in bytes, or in characters for text.
void write_npy_array(ZipWriter& archive, std::string_view name, char kind, std::size_t item_size,
                     std::span<const std::int64_t> shape, std::span<const std::byte> data);

/// Adds a one-dimensional array.
template <class T>
void write_npy_column(ZipWriter& archive, std::string_view name, const std::vector<T>& values) {
  const char kind = std::is_floating_point_v<T> ? 'f' : std::is_signed_v<T> ? 'i' : 'u';
  const std::int64_t length = std::ssize(values);
  write_npy_array(archive, name, kind, sizeof(T), {&length, 1}, std::as_bytes(std::span(values)));
}

/// Adds a zero-dimensional Unicode array, from non-empty UTF-8 `text`.
void write_npy_text(ZipWriter& archive, std::string_view name, std::string_view text);

}  // namespace femtobarn::calo
