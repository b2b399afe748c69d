// The text format of a detector (docs/tracks-detector.md).

#include <charconv>
#include <sstream>

#include "core/error_message.hpp"
#include "femtobarn/tracks/detector.hpp"

namespace femtobarn::tracks {
namespace {

constexpr std::string_view detector_format_name = "femtobarn-detector";
constexpr int detector_format_version = 1;

/// Appends the shortest text of each number that reads back exactly.
void append_numbers(std::string& text, std::initializer_list<double> numbers) {
  for (const double number : numbers) {
    std::array<char, 32> digits{};
    text.append(" ").append(digits.data(), std::to_chars(digits.begin(), digits.end(), number).ptr);
  }
}

/// The words of one line, without its comment.
class LineReader {
 public:
  explicit LineReader(const std::string& line) : words_(line.substr(0, line.find('#'))) {}

  bool is_at_end() { return (words_ >> std::ws).eof(); }

  std::string read_word() {
    std::string word;
    words_ >> word;
    return word;
  }

  template <class Number = double>
  Number read_number(std::string_view name) {
    const std::string word = read_word();
    const char* const end = word.data() + word.size();
    Number number{};
    const auto result = std::from_chars(word.data() + (word.starts_with('+') ? 1 : 0), end, number);
    if (result.ec != std::errc() || result.ptr != end) {
      throw_error(name, " is '", word, "'; it must be ",
                  std::is_integral_v<Number> ? "an integer" : "a number with a decimal point");
    }
    return number;
  }

 private:
  std::istringstream words_;
};

Layer read_layer(LineReader& line, LayerKind kind) {
  const auto id = line.read_number<std::int64_t>("id");
  return {kind,
          line.read_number("position"),
          {line.read_number("the lower extent"), line.read_number("the upper extent")},
          line.read_number("half_depth"),
          line.read_number("thickness"),
          id};
}

PassiveLayer read_passive_layer(LineReader& line, bool is_disc) {
  PassiveLayer layer{.is_disc = is_disc, .position = line.read_number("position")};
  layer.extent = {line.read_number("the lower extent"), line.read_number("the upper extent")};
  layer.thickness = line.read_number("thickness");
  if (line.is_at_end()) return layer;
  Substance substance{line.read_number("z_over_a"), line.read_number("mean_excitation_energy"),
                      line.read_number("density"), line.read_number("radiation_length")};
  if (!line.is_at_end()) {
    substance.density_effect = {line.read_number("a"),  line.read_number("k"),
                                line.read_number("x0"), line.read_number("x1"),
                                line.read_number("c"),  line.read_number("delta0")};
  }
  layer.substance = substance;
  return layer;
}

void read_format_version(LineReader& line) {
  if (line.read_word() != detector_format_name)
    throw_error("a detector file must start with '", detector_format_name, " 1'");
  const int version = line.read_number<int>("the format version");
  if (version != detector_format_version) {
    throw_error("the format version is ", version, ", but this release reads version ",
                detector_format_version, "; upgrade femtobarn");
  }
}

}  // namespace

std::string Detector::to_text() const {
  std::string text = format_message(detector_format_name, ' ', detector_format_version,
                                    "\n# kind id position lower_extent upper_extent half_depth "
                                    "thickness; in mm and radiation lengths\n");
  for (const Layer& layer : layers_) {
    text += layer.kind == LayerKind::disc ? "disc " : "cylinder ";
    text += std::to_string(layer.id.value_or(0));
    append_numbers(text, {layer.position, layer.extent[0], layer.extent[1], layer.half_depth,
                          layer.thickness});
    text += '\n';
  }
  for (const PassiveLayer& layer : passive_layers_) {
    text += layer.is_disc ? "passive_disc" : "passive_cylinder";
    append_numbers(text, {layer.position, layer.extent[0], layer.extent[1], layer.thickness});
    if (const std::optional<Substance>& substance = layer.substance) {
      append_numbers(text, {substance->z_over_a, substance->mean_excitation_energy,
                            substance->density, substance->radiation_length});
      if (const std::optional<DensityEffect>& effect = substance->density_effect)
        append_numbers(text,
                       {effect->a, effect->k, effect->x0, effect->x1, effect->c, effect->delta0});
    }
    text += '\n';
  }
  return text + "end\n";
}

Detector Detector::from_text(std::string_view text) {
  std::vector<Layer> layers;
  std::vector<PassiveLayer> passive_layers;
  std::istringstream lines{std::string(text)};
  bool has_version = false;
  bool has_end = false;
  std::string content;
  for (std::size_t line_number = 1; std::getline(lines, content); ++line_number) {
    LineReader line(content);
    if (line.is_at_end()) continue;
    try {
      const std::string kind = has_version ? line.read_word() : "";
      if (has_end) throw_error("'", kind, "' follows the line 'end'");
      if (!has_version) {
        read_format_version(line);
        has_version = true;
      } else if (kind == "cylinder" || kind == "disc") {
        layers.push_back(read_layer(line, kind == "disc" ? LayerKind::disc : LayerKind::cylinder));
      } else if (kind == "passive_cylinder" || kind == "passive_disc") {
        passive_layers.push_back(read_passive_layer(line, kind == "passive_disc"));
      } else if (kind == "end") {
        has_end = true;
      } else {
        throw_error("the kind '", kind,
                    "' is unknown; use cylinder, disc, passive_cylinder or passive_disc");
      }
      if (!line.is_at_end()) throw_error("'", line.read_word(), "' follows the last value");
    } catch (const ArgumentError& error) {
      throw_error("line ", line_number, ": ", error.what());
    }
  }
  if (!has_end) throw_error("the detector file lacks its last line, 'end'; it may be truncated");
  return Detector(std::move(layers), std::move(passive_layers));
}

}  // namespace femtobarn::tracks
