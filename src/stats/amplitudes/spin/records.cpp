// The constructors of the records in spin.hpp. A model validates them when it is built.

#include "femtobarn/amplitudes/spin.hpp"
#include "stats/amplitudes/model/fields.hpp"

namespace femtobarn::amplitudes {
namespace {

std::vector<double> make_helicity_list(const std::array<double, 2>& helicities) {
  return {helicities[0], helicities[1]};
}

}  // namespace

Particle::Particle(const std::string& spin, const std::string& name, bool longitudinal)
    : Record("Particle", {{"spin", spin}, {"name", name}, {"longitudinal", longitudinal}}) {}

BlattWeisskopf::BlattWeisskopf(int l, const Expr& radius)
    : FormFactor("BlattWeisskopf", {{"l", l}, {"radius", radius}}) {}

MomentumPower::MomentumPower(int l) : FormFactor("MomentumPower", {{"l", l}}) {}

LsVertex::LsVertex(int l, double s, const std::optional<FormFactor>& form_factor)
    : Vertex("LsVertex", {{"l", l}, {"s", s}, {"form_factor", make_optional_field(form_factor)}}) {}

HelicityVertex::HelicityVertex(const std::array<double, 2>& helicities,
                               const std::optional<FormFactor>& form_factor)
    : Vertex("HelicityVertex", {{"helicities", make_helicity_list(helicities)},
                                {"form_factor", make_optional_field(form_factor)}}) {}

ParityVertex::ParityVertex(const std::array<double, 2>& helicities,
                           std::optional<int> parity_factor,
                           const std::optional<FormFactor>& form_factor)
    : Vertex("ParityVertex", {{"helicities", make_helicity_list(helicities)},
                              {"parity_factor", make_optional_field(parity_factor)},
                              {"form_factor", make_optional_field(form_factor)}}) {}

Chain::Chain(const std::string& name, const LineShape& line_shape, Pair pair,
             const std::string& spin, const ChainOptions& options)
    : Record("Chain", {{"name", name},
                       {"line_shape", line_shape},
                       {"pair", make_pair_field(pair)},
                       {"spin", spin},
                       {"coefficient", make_complex_record(options.coefficient)},
                       {"production", make_optional_field(options.production)},
                       {"decay", make_optional_field(options.decay)},
                       {"group", options.group},
                       {"bachelor_first", options.bachelor_first}}) {}

WidthChannel::WidthChannel(const Expr& coupling, double mass_a, double mass_b, int l,
                           const Expr& radius)
    : Record("WidthChannel", {{"coupling", coupling},
                              {"mass_a", mass_a},
                              {"mass_b", mass_b},
                              {"l", l},
                              {"radius", radius}}) {}

MultichannelBreitWigner::MultichannelBreitWigner(const Expr& mass,
                                                 const std::vector<WidthChannel>& channels)
    : LineShape(Record(
          "MultichannelBreitWigner",
          {{"mass", mass}, {"channels", std::vector<Record>(channels.begin(), channels.end())}})) {}

ChannelBreitWigner::ChannelBreitWigner(const Expr& mass, const Expr& width, double mass_a,
                                       double mass_b, int l, const Expr& radius)
    : LineShape(Record("ChannelBreitWigner", {{"mass", mass},
                                              {"width", width},
                                              {"mass_a", mass_a},
                                              {"mass_b", mass_b},
                                              {"l", l},
                                              {"radius", radius}})) {}

}  // namespace femtobarn::amplitudes
