#include "calo/geometry/storage/layer_json.hpp"

#include <array>
#include <charconv>
#include <cmath>

#include "calo/geometry/storage/text.hpp"
#include "core/error_message.hpp"

namespace femtobarn::calo {
namespace {

/// Calls `body(key, field, is_nullable)` for each field of `layer`, a Layer or a const Layer.
template <class LayerType, class Body>
void for_each_layer_field(LayerType& layer, const Body& body) {
  body("name", layer.name, true);
  body("seeds", layer.seeds, false);
  body("primary", layer.primary, true);
  body("secondary", layer.secondary, false);
  body("em", layer.em, false);
  body("presampler", layer.presampler, false);
  body("liquid_argon", layer.liquid_argon, false);
  body("tile", layer.tile, false);
  body("barrel", layer.barrel, true);
  body("inner_wheel", layer.inner_wheel, false);
  body("front_rank", layer.front_rank, true);
  body("restricted_beyond_eta", layer.restricted_beyond_eta, false);
  body("crosstalk_middle_below_eta", layer.crosstalk_middle_below_eta, false);
  body("crosstalk_back_below_eta", layer.crosstalk_back_below_eta, false);
  body("next_sampling", layer.next_sampling, true);
  body("next_subdetector", layer.next_subdetector, false);
  body("next_calorimeter", layer.next_calorimeter, false);
}

void read_json_value(LiteralScanner& scanner, bool& value) {
  value = scanner.accept_token("true");
  if (!value && !scanner.accept_token("false")) scanner.throw_syntax_error("true or false");
}

void read_json_value(LiteralScanner& scanner, int& value) { value = scanner.read_number<int>(); }
void read_json_value(LiteralScanner& scanner, double& value) {
  value = scanner.read_number<double>();
}
void read_json_value(LiteralScanner& scanner, std::string& value) { value = scanner.read_string(); }

void read_json_value(LiteralScanner& scanner, std::vector<int>& values) {
  values.clear();
  scanner.read_sequence("[", "]", [&] { values.push_back(scanner.read_number<int>()); });
}

template <class T>
void read_json_value(LiteralScanner& scanner, Inferred<T>& field) {
  T value{};
  read_json_value(scanner, value);
  field = value;
}

std::string to_json(bool value) { return value ? "true" : "false"; }
std::string to_json(int value) { return std::to_string(value); }

/// Non-finite values are spelled as Python's json module spells them.
std::string to_json(double value) {
  if (std::isnan(value)) return "NaN";
  if (std::isinf(value)) return value > 0 ? "Infinity" : "-Infinity";
  std::array<char, 32> digits{};
  return {digits.data(), std::to_chars(digits.data(), digits.data() + digits.size(), value).ptr};
}

std::string to_json(const std::string& text) {
  constexpr std::string_view hex_digits = "0123456789abcdef";
  std::string json = "\"";
  for (const char character : text) {
    const auto byte = static_cast<unsigned char>(character);
    if (byte < ' ' || character == '"' || character == '\\') {
      json += {'\\', 'u', '0', '0', hex_digits[byte >> 4], hex_digits[byte & 0xF]};
    } else {
      json += character;
    }
  }
  return json + '"';
}

template <class T>
std::string to_json(const Inferred<T>& field) {
  return to_json(static_cast<T>(field));
}

std::string to_json(const Layer& layer);

template <class T>
std::string to_json(const std::vector<T>& values) {
  std::string json = "[";
  for (const T& value : values) json += (json.size() > 1 ? ", " : "") + to_json(value);
  return json + ']';
}

std::string to_json(const Layer& layer) {
  std::string json = "{";
  for_each_layer_field(layer, [&](const std::string& key, const auto& field, bool) {
    json += (json.size() > 1 ? ", " : "") + to_json(key) + ": " + to_json(field);
  });
  return json + '}';
}

}  // namespace

std::vector<Layer> parse_layers(std::string_view json) {
  LiteralScanner scanner(json, "the JSON of layers");
  std::vector<Layer> layers;
  scanner.read_sequence("[", "]", [&] {
    Layer& layer = layers.emplace_back();
    scanner.read_object([&](const std::string& key) {
      bool is_known = false;
      for_each_layer_field(layer, [&](std::string_view name, auto& field, bool is_nullable) {
        if (name != key) return;
        is_known = true;
        if (!is_nullable || !scanner.accept_token("null")) read_json_value(scanner, field);
      });
      if (!is_known) {
        throw_error("layer ", layers.size() - 1, " has the key '", to_printable(key),
                    "', which is not a field of Layer");
      }
    });
  });
  scanner.expect_end();
  return layers;
}

std::string serialize_layers(const std::vector<Layer>& layers) { return to_json(layers); }

}  // namespace femtobarn::calo
