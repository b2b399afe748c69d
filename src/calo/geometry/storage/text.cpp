#include "calo/geometry/storage/text.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>

#include "core/error_message.hpp"

namespace femtobarn::calo {
namespace {

constexpr char32_t first_high_surrogate = 0xD800, first_low_surrogate = 0xDC00;
constexpr char32_t last_surrogate = 0xDFFF, max_code_point = 0x10FFFF;

/// Returns the number of bytes after the first in the UTF-8 form of `code_point`.
int count_continuation_bytes(char32_t code_point) {
  return code_point < 0x80 ? 0 : code_point < 0x800 ? 1 : code_point < 0x10000 ? 2 : 3;
}

bool is_unicode_scalar(char32_t code_point) {
  return code_point < first_high_surrogate ||
         (code_point > last_surrogate && code_point <= max_code_point);
}

}  // namespace

std::string encode_utf8(std::u32string_view text, std::string_view subject) {
  constexpr std::array<char32_t, 4> lead_bits = {0, 0xC0, 0xE0, 0xF0};
  std::string bytes;
  for (const char32_t code_point : text) {
    if (!is_unicode_scalar(code_point)) {
      throw_error(subject, " contains the invalid code point ", std::uint32_t{code_point});
    }
    const int count = count_continuation_bytes(code_point);
    bytes += static_cast<char>(lead_bits[count] | code_point >> (6 * count));
    for (int i = count - 1; i >= 0; --i) {
      bytes += static_cast<char>(0x80 | (code_point >> (6 * i) & 0x3F));
    }
  }
  return bytes;
}

std::u32string decode_utf8(std::string_view text, std::string_view subject) {
  std::u32string code_points;
  for (std::size_t position = 0; position < text.size();) {
    const auto lead_byte = static_cast<unsigned char>(text[position]);
    const int leading_ones = std::countl_one(lead_byte);
    const int count = std::max(leading_ones - 1, 0);
    bool is_valid = leading_ones != 1 && position + count < text.size();
    char32_t code_point = lead_byte & (0x7FU >> leading_ones);
    for (int i = 1; is_valid && i <= count; ++i) {
      const auto byte = static_cast<unsigned char>(text[position + i]);
      is_valid = (byte & 0xC0) == 0x80;
      code_point = code_point << 6 | (byte & 0x3FU);
    }
    if (!is_valid || !is_unicode_scalar(code_point) ||
        count_continuation_bytes(code_point) != count) {
      throw_error(subject, " is not valid UTF-8 at byte ", position);
    }
    code_points += code_point;
    position += 1 + count;
  }
  return code_points;
}

std::string to_printable(std::string_view bytes) {
  constexpr std::size_t max_length = 400;
  std::string text(bytes.substr(0, max_length));
  std::ranges::replace_if(text, [](char byte) { return byte < ' ' || byte > '~'; }, '?');
  return bytes.size() > max_length ? text + "..." : text;
}

bool LiteralScanner::accept_token(std::string_view token) {
  skip_whitespace();
  const bool is_next = text_.substr(position_).starts_with(token);
  if (is_next) position_ += token.size();
  return is_next;
}

void LiteralScanner::expect_token(std::string_view token) {
  if (!accept_token(token)) throw_syntax_error(format_message("'", token, "'"));
}

void LiteralScanner::expect_end() {
  skip_whitespace();
  if (position_ != text_.size()) throw_syntax_error("the end of the text");
}

std::string LiteralScanner::read_string() {
  const char quote = accept_token("'") ? '\'' : '"';
  if (quote == '"' && !accept_token("\"")) throw_syntax_error("a string");
  std::string value;
  while (position_ < text_.size()) {
    const char character = text_[position_++];
    if (character == quote) return value;
    if (character == '\\') {
      value += encode_utf8(std::u32string(1, read_escape_sequence()), subject_);
    } else {
      value += character;
    }
  }
  throw_syntax_error("a closing quote");
}

void LiteralScanner::throw_syntax_error(std::string_view expected) const {
  throw_error(subject_, " is invalid: expected ", expected, " at byte ", position_);
}

void LiteralScanner::skip_whitespace() {
  position_ = std::min(text_.find_first_not_of(" \t\r\n", position_), text_.size());
}

/// Reads the four hexadecimal digits of a UTF-16 code unit.
char32_t LiteralScanner::read_code_unit() {
  const std::string_view digits = text_.substr(position_, 4);
  std::uint16_t value = 0;
  const auto result = std::from_chars(digits.data(), digits.data() + digits.size(), value, 16);
  if (result.ptr - digits.data() != 4) throw_syntax_error("four hexadecimal digits");
  position_ += 4;
  return value;
}

/// Reads what follows a backslash, and returns the code point that it denotes.
char32_t LiteralScanner::read_escape_sequence() {
  constexpr std::string_view letters = "\"\\/bfnrt", characters = "\"\\/\b\f\n\r\t";
  const char letter = position_ < text_.size() ? text_[position_++] : '\0';
  if (letter != 'u') {
    const std::size_t index = letters.find(letter);
    if (index == std::string_view::npos) throw_syntax_error("an escape sequence");
    return static_cast<char32_t>(characters[index]);
  }
  const char32_t first = read_code_unit();
  if (first < first_high_surrogate || first >= first_low_surrogate) return first;
  expect_token("\\u");
  const char32_t second = read_code_unit();
  if (second < first_low_surrogate || second > last_surrogate)
    throw_syntax_error("a low surrogate");
  return 0x10000 + ((first - first_high_surrogate) << 10) + (second - first_low_surrogate);
}

}  // namespace femtobarn::calo
