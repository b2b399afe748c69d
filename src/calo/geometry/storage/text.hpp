#pragma once

// The text inside a geometry file: Unicode conversion, and a scanner for its literals.

#include <charconv>
#include <string>
#include <string_view>
#include <utility>

namespace femtobarn::calo {

/// Both conversions throw ArgumentError, which names `subject`, unless the text is valid Unicode.
std::string encode_utf8(std::u32string_view text, std::string_view subject);
std::u32string decode_utf8(std::string_view text, std::string_view subject);

/// Returns a short, printable ASCII form of bytes from a file, for an error message.
std::string to_printable(std::string_view bytes);

/// Reads the tokens of JSON, and of the Python literal in an npy header. The caller knows the
/// schema, so no tree is built. Any unexpected token throws ArgumentError.
///
/// A general JSON library cannot read version 1 of the format, which contains `Infinity`.
class LiteralScanner {
 public:
  /// `subject` names the text in error messages.
  LiteralScanner(std::string_view text, std::string subject)
      : text_(text), subject_(std::move(subject)) {}

  /// Consumes `token` and returns true if it comes next.
  bool accept_token(std::string_view token);
  void expect_token(std::string_view token);
  void expect_end();

  /// Reads a string in single or double quotes, with JSON's escape sequences.
  std::string read_string();

  /// Reads an integer or a floating-point number, including `Infinity` and `NaN`.
  template <class T>
  T read_number() {
    skip_whitespace();
    T value{};
    const char* const begin = text_.data() + position_;
    const auto [end, error] = std::from_chars(begin, text_.data() + text_.size(), value);
    if (error != std::errc()) throw_syntax_error("a number");
    position_ += end - begin;
    return value;
  }

  /// Calls `read_item()` for each comma-separated item between the brackets `open` and `close`.
  template <class ReadItem>
  void read_sequence(std::string_view open, std::string_view close, const ReadItem& read_item) {
    expect_token(open);
    while (!accept_token(close)) {
      read_item();
      if (!accept_token(",")) return expect_token(close);
    }
  }

  /// Calls `read_value(key)` for each item of a JSON object or a Python dict.
  template <class ReadValue>
  void read_object(const ReadValue& read_value) {
    read_sequence("{", "}", [&] {
      const std::string key = read_string();
      expect_token(":");
      read_value(key);
    });
  }

  [[noreturn]] void throw_syntax_error(std::string_view expected) const;

 private:
  void skip_whitespace();
  char32_t read_code_unit();
  char32_t read_escape_sequence();

  std::string_view text_;
  std::string subject_;
  std::size_t position_ = 0;
};

}  // namespace femtobarn::calo
