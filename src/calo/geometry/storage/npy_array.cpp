#include "calo/geometry/storage/npy_array.hpp"

#include <algorithm>
#include <bit>
#include <charconv>
#include <cmath>
#include <cstring>
#include <limits>
#include <utility>

#include "calo/geometry/storage/text.hpp"
#include "core/error_message.hpp"

namespace femtobarn::calo {
namespace {

constexpr std::string_view npy_magic = "\x93NUMPY";
constexpr std::size_t max_npy_header_bytes = 1 << 14;
constexpr char native_byte_order = std::endian::native == std::endian::little ? '<' : '>';

/// An IEEE 754 half-precision number.
struct Float16 {
  std::uint16_t bits;

  explicit operator float() const {
    const int exponent = bits >> 10 & 0x1F;
    const auto fraction = static_cast<float>(bits & 0x3FF);
    float magnitude =
        exponent == 0 ? std::ldexp(fraction, -24) : std::ldexp(1024 + fraction, exponent - 25);
    if (exponent == 0x1F) magnitude = fraction == 0 ? INFINITY : NAN;
    return (bits & 0x8000) != 0 ? -magnitude : magnitude;
  }
};

/// Calls `visit(Source{})` with the C++ type of a numeric dtype. Returns false if there is none.
template <class Visit>
bool visit_number_type(char kind, std::uint64_t size, const Visit& visit) {
  const auto try_types = [&](auto... prototypes) {
    return ((size == sizeof(prototypes) && (visit(prototypes), true)) || ...);
  };
  switch (kind) {
    case 'b':
      return try_types(std::uint8_t{});
    case 'u':
      return try_types(std::uint8_t{}, std::uint16_t{}, std::uint32_t{}, std::uint64_t{});
    case 'i':
      return try_types(std::int8_t{}, std::int16_t{}, std::int32_t{}, std::int64_t{});
    case 'f':
      return try_types(Float16{}, 0.0F, 0.0, 0.0L);
    default:
      return false;
  }
}

void swap_element_bytes(void* data, std::size_t count, std::size_t element_bytes) {
  auto* element = static_cast<char*>(data);
  for (std::size_t i = 0; i < count; ++i, element += element_bytes) {
    std::reverse(element, element + element_bytes);
  }
}

/// Converts an element of the array `name`; see NpyArray::read_numbers. A floating-point element
/// has a significand of `Digits` bits.
template <class T, class Source, int Digits = std::numeric_limits<Source>::digits>
T convert_element(Source value, const std::string& name) {
  using Limits = std::numeric_limits<T>;
  constexpr bool is_id = std::is_same_v<T, std::uint64_t>;
  if constexpr (std::is_same_v<Source, Float16>) {
    return convert_element<T, float, 11>(static_cast<float>(value), name);
  } else if constexpr (std::is_floating_point_v<T> || (is_id && std::is_integral_v<Source>)) {
    return static_cast<T>(value);
  } else if constexpr (is_id) {
    if (std::abs(value) >= std::ldexp(1.0L, Digits)) {
      throw_error(name, " holds ", value,
                  ", which its floating-point type may have rounded; store ", name, " as integers");
    }
    return static_cast<T>(convert_element<std::int64_t>(value, name));
  } else {
    bool is_exact = false;
    if constexpr (std::is_integral_v<Source>) {
      is_exact = std::in_range<T>(value);
    } else {
      is_exact = value == std::floor(value) && value >= static_cast<long double>(Limits::min()) &&
                 value < std::ldexp(1.0L, Limits::digits);
    }
    if (!is_exact) {
      throw_error(name, " holds ", +value, "; give integers from ", +Limits::min(), " to ",
                  +Limits::max());
    }
    return static_cast<T>(value);
  }
}

}  // namespace

std::string format_shape(std::span<const std::int64_t> shape) {
  std::string text = "(";
  for (const std::int64_t extent : shape)
    text += (text.size() > 1 ? ", " : "") + std::to_string(extent);
  return text + (shape.size() == 1 ? ",)" : ")");
}

NpyArray::NpyArray(std::istream& input, const ZipMember& member, std::string name)
    : input_(input), member_(member), name_(std::move(name)) {
  ZipMemberReader reader(input, member);
  std::string prefix(npy_magic.size() + 2, '\0');
  reader.read_bytes(prefix.data(), prefix.size());
  const char major_version = prefix[npy_magic.size()];
  if (!prefix.starts_with(npy_magic) || major_version < 1 || major_version > 3) {
    throw_error(name_, " has no npy header of version 1, 2 or 3");
  }
  std::size_t header_size = 0;
  for (int i = 0; i < (major_version == 1 ? 2 : 4); ++i) {
    unsigned char byte = 0;
    reader.read_bytes(&byte, 1);
    header_size |= std::size_t{byte} << (8 * i);
  }
  if (header_size > max_npy_header_bytes) {
    throw_error(name_, " has a header of ", header_size, " bytes; the limit is ",
                max_npy_header_bytes);
  }
  std::string header(header_size, '\0');
  reader.read_bytes(header.data(), header.size());
  header_bytes_ = member.size - reader.remaining_size();
  parse_header(header);
  parse_type();

  std::uint64_t declared_bytes = element_bytes_;
  bool is_valid = true;
  for (const std::int64_t extent : shape_) {
    is_valid =
        is_valid && extent >= 0 && !__builtin_mul_overflow(declared_bytes, extent, &declared_bytes);
  }
  if (!is_valid || declared_bytes != reader.remaining_size()) {
    throw_error(name_, " declares the shape ", format_shape(shape_), ", but has ",
                reader.remaining_size(), " bytes of data");
  }
  element_count_ = declared_bytes / element_bytes_;
}

void NpyArray::parse_header(std::string_view header) {
  LiteralScanner scanner(header, "the header of " + name_);
  bool has_shape = false;
  scanner.read_object([&](const std::string& key) {
    if (key == "descr") {
      if (scanner.accept_token("[")) throw_error(name_, " cannot have a structured type");
      type_ = scanner.read_string();
    } else if (key == "fortran_order") {  // irrelevant below two dimensions
      if (!scanner.accept_token("True")) scanner.expect_token("False");
    } else if (key == "shape" && !std::exchange(has_shape, true)) {
      scanner.read_sequence("(", ")", [&] {
        shape_.push_back(scanner.read_number<std::int64_t>());
        scanner.accept_token("L");  // the suffix of Python 2
      });
    } else {
      scanner.throw_syntax_error("the key 'descr', 'fortran_order' or 'shape'");
    }
  });
  if (!has_shape) scanner.throw_syntax_error("the key 'shape'");
  scanner.expect_end();
}

void NpyArray::parse_type() {
  if (type_.size() < 3 || std::string_view("<>|=").find(type_[0]) == std::string_view::npos) {
    throw_type_error();
  }
  is_byte_swapped_ = (type_[0] == '<' || type_[0] == '>') && type_[0] != native_byte_order;
  kind_ = type_[1];
  std::uint32_t item_size = 0;
  const char* const end = type_.data() + type_.size();
  if (std::from_chars(type_.data() + 2, end, item_size).ptr != end || item_size == 0) {
    throw_type_error();
  }
  element_bytes_ = std::uint64_t{item_size} * (kind_ == 'U' ? sizeof(char32_t) : 1);
  if (!is_text() && !visit_number_type(kind_, element_bytes_, [](auto) {})) throw_type_error();
}

void NpyArray::throw_type_error() const {
  throw_error(name_, " cannot have the type ", type_ == "|O" ? "object" : to_printable(type_));
}

void NpyArray::skip_header(ZipMemberReader& reader) const {
  std::string header(header_bytes_, '\0');
  reader.read_bytes(header.data(), header.size());
}

template <class T>
std::vector<T> NpyArray::read_numbers() const {
  if (is_text()) throw_type_error();
  ZipMemberReader reader(input_, member_);
  skip_header(reader);
  // The vector grows with the data, so a false size in the header touches no memory.
  std::vector<T> values;
  values.reserve(element_count_);
  visit_number_type(kind_, element_bytes_, [&]<class Source>(Source) {
    std::vector<Source> block(std::min<std::uint64_t>(element_count_, 1 << 16));
    for (std::size_t first = 0; first < element_count_; first += block.size()) {
      const std::size_t count = std::min<std::uint64_t>(block.size(), element_count_ - first);
      reader.read_bytes(block.data(), count * sizeof(Source));
      if (is_byte_swapped_) swap_element_bytes(block.data(), count, sizeof(Source));
      values.resize(first + count);
      for (std::size_t i = 0; i < count; ++i)
        values[first + i] = convert_element<T>(block[i], name_);
    }
  });
  return values;
}

template std::vector<float> NpyArray::read_numbers() const;
template std::vector<std::uint16_t> NpyArray::read_numbers() const;
template std::vector<std::int32_t> NpyArray::read_numbers() const;
template std::vector<std::int64_t> NpyArray::read_numbers() const;
template std::vector<std::uint64_t> NpyArray::read_numbers() const;

std::string NpyArray::read_text() const {
  if (!is_text()) throw_type_error();
  ZipMemberReader reader(input_, member_);
  skip_header(reader);
  std::u32string text;
  if (kind_ == 'U') {
    text.resize(data_bytes() / sizeof(char32_t));
    reader.read_bytes(text.data(), data_bytes());
    if (is_byte_swapped_) swap_element_bytes(text.data(), text.size(), sizeof(char32_t));
  } else {
    std::string bytes(data_bytes(), '\0');
    reader.read_bytes(bytes.data(), bytes.size());
    text = decode_utf8(bytes, name_);
  }
  while (text.ends_with(U'\0')) text.pop_back();  // NumPy's padding
  return encode_utf8(text, name_);
}

void write_npy_array(ZipWriter& archive, std::string_view name, char kind, std::size_t item_size,
                     std::span<const std::int64_t> shape, std::span<const std::byte> data) {
  constexpr std::size_t prefix_size = npy_magic.size() + 4, alignment = 64;
  std::string header = "{'descr': '" + std::string{native_byte_order, kind} +
                       std::to_string(item_size) +
                       "', 'fortran_order': False, 'shape': " + format_shape(shape) + ", }";
  header.append(alignment - 1 - (prefix_size + header.size()) % alignment, ' ');
  header += '\n';
  const std::string version_and_size{1, 0, static_cast<char>(header.size()),
                                     static_cast<char>(header.size() >> 8)};
  archive.add_member(std::string(name) + ".npy", std::string(npy_magic) + version_and_size + header,
                     data);
}

void write_npy_text(ZipWriter& archive, std::string_view name, std::string_view text) {
  const std::u32string code_points = decode_utf8(text, name);
  write_npy_array(archive, name, 'U', code_points.size(), {},
                  std::as_bytes(std::span(code_points)));
}

}  // namespace femtobarn::calo
