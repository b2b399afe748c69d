#pragma once

/// @file
/// The expected numbers of events of a fit, by channel, sample and bin. All are in events. Each
/// error is propagated linearly for that very sum, so it includes the correlations.

#include <iosfwd>
#include <map>
#include <string>
#include <vector>

#include "femtobarn/stats/fit.hpp"

namespace femtobarn::stats {

/// The yields of a channel of a TemplateModel, or of a category of another model. The samples of a
/// category are the components of its Sum or its templates, and it has one bin: its fit range.
struct ChannelYields {
  std::string name;                           ///< of the channel or the category
  std::vector<std::string> samples{};         ///< the names of the samples
  std::vector<double> yields{};               ///< samples x bins, row-major
  std::vector<double> errors{};               ///< of `yields`
  std::vector<double> sample_totals{};        ///< each sample's sum over the bins
  std::vector<double> sample_total_errors{};  ///< of `sample_totals`
  std::vector<double> bin_totals{};           ///< each bin's sum over the samples
  std::vector<double> bin_total_errors{};     ///< of `bin_totals`
  double total = 0;                           ///< the sum over samples and bins
  double total_error = 0;                     ///< of `total`
  std::vector<double> observed{};             ///< the count, or the sum of weights, of each bin
  /// Whether a yield depends on a blinded parameter. Such yields, their sums and `observed` are
  /// NaN.
  bool is_blinded = false;
};

/// The yields of all channels of a likelihood.
struct YieldTable {
  bool valid = false;                   ///< whether the fit is valid; always true before the fit
  std::string problem;                  ///< why the table is not valid; empty if it is
  bool is_prefit = false;               ///< whether the yields are those before the fit
  std::vector<ChannelYields> channels;  ///< in the order of the likelihood
  Values sample_totals;                 ///< the sums over all channels, by the samples' names
  Values sample_total_errors;           ///< of `sample_totals`
  double total = 0;                     ///< the sum over all channels
  double total_error = 0;               ///< of `total`
};

/// Computes the yields of a fit. A category that is not extended is scaled to its observed count,
/// which is taken as exact.
/// @param result the result of a fit, which must have its likelihood
/// @param prefit whether to take the parameters before the fit. A constrained one then has the
/// value and the width of its constraint, and any other its initial value and no error.
/// @param part_names a name for each of Likelihood::parts; by default their positions from 0
/// @return the yields with their sums and errors
/// @throws ArgumentError if `result` was loaded
YieldTable compute_yields(const Result& result, bool prefit = false,
                          const std::vector<std::string>& part_names = {});

/// Prints a table for each channel, with a row for each sample and a column for each bin.
/// @param out the destination
/// @param table the yields
/// @return `out`
std::ostream& operator<<(std::ostream& out, const YieldTable& table);

}  // namespace femtobarn::stats
