#pragma once

// Properties of the kinds of modifiers, and the location of a modifier in error messages.

#include <array>
#include <ostream>
#include <string_view>

#include "femtobarn/stats/template_model.hpp"

namespace femtobarn::stats {

inline std::string_view get_kind_name(ModifierKind kind) {
  constexpr std::array<std::string_view, 7> names{
      "normfactor", "lumi", "normsys", "histosys", "staterror", "shapesys", "shapefactor"};
  return names.at(static_cast<std::size_t>(kind));
}

inline bool has_bin_parameters(ModifierKind kind) {
  return kind == ModifierKind::staterror || kind == ModifierKind::shapesys ||
         kind == ModifierKind::shapefactor;
}

/// Whether the parameters of a kind may be any expressions.
inline bool is_free_factor(ModifierKind kind) {
  return kind == ModifierKind::normfactor || kind == ModifierKind::shapefactor;
}

inline bool is_interpolated(ModifierKind kind) {
  return kind == ModifierKind::normsys || kind == ModifierKind::histosys;
}

inline bool is_shift(Interpolation interpolation) {
  return interpolation == Interpolation::code0 || interpolation == Interpolation::code2 ||
         interpolation == Interpolation::code4p;
}

/// Prints as the start of an error message.
struct ModifierLocation {
  const TemplateChannel* channel;
  const TemplateSample* sample;
  const Modifier* modifier = nullptr;  ///< null for the sample itself
};

inline std::ostream& operator<<(std::ostream& out, const ModifierLocation& location) {
  out << "channel '" << location.channel->name << "', sample '" << location.sample->name << "'";
  if (const Modifier* const modifier = location.modifier) {
    out << ", modifier ";
    if (!modifier->name.empty()) out << "'" << modifier->name << "' ";
    out << "(" << get_kind_name(modifier->kind) << ")";
  }
  return out << ": ";
}

}  // namespace femtobarn::stats
