#include "stats/likelihood/template_term.hpp"

#include <algorithm>
#include <cmath>

#include "core/error_message.hpp"
#include "femtobarn/core/interrupt.hpp"
#include "graph/expression/analysis.hpp"
#include "stats/likelihood/bin_variance.hpp"

namespace femtobarn::stats {
namespace {

/// Appends two columns to `rows`: the template's fraction in each bin, and its variance. Negative
/// bins count as 0, which must not change the total by more than half its standard deviation.
void add_template_columns(const Histogram& simulated, std::string_view name, Rows& rows) {
  const double total = compute_total(simulated.counts);
  const double total_variance =
      simulated.variances.empty() ? total : compute_total(simulated.variances);
  validate_weight_sum(total, total_variance, name);
  if (total == 0) throw_error(name, " is empty; remove it from the model");
  std::vector<double> fractions;
  std::vector<double> variances;
  for (std::size_t bin = 0; bin < simulated.counts.size(); ++bin) {
    if (bin % 4096 == 0) InterruptScope::poll();
    fractions.push_back(std::max(simulated.counts[bin], 0.0) / total);
    variances.push_back(get_bin_variance(simulated, bin) / total / total);
  }
  const double negative_fraction = compute_total(fractions) - 1;
  if (negative_fraction > 1e-9 + 0.5 * std::sqrt(total_variance) / total) {
    throw_error("the negative bins of ", name, " add up to ", -negative_fraction * total,
                " of its total ", total, "; merge bins until its contents are not negative");
  }
  rows.push_back(std::move(fractions));
  rows.push_back(std::move(variances));
}

/// The condition that no bin expects a negative count. `rows` has the columns of TemplateData.
PositivityCondition make_positivity_condition(const std::vector<Template>& templates,
                                              const Rows& rows) {
  PositivityCondition condition{
      .description = "the sum of the templates", .make_value = {}, .scales_with_events = true};
  std::vector<Expr> terms;
  terms.reserve(templates.size());
  for (const Template& component : templates) {
    condition.guards.push_back(component.yield);
    terms.push_back(component.yield *
                    condition.point_variables.emplace_back(make_bound_variable()));
  }
  for (std::size_t bin = 0; bin < rows.back().size(); ++bin) {
    std::vector<double> fractions(templates.size());
    for (std::size_t k = 0; k < templates.size(); ++k)
      fractions[k] = rows[TemplateData::get_fraction_column(k)][bin];
    // The sign depends only on the proportions. Normalised, they make the value an event count.
    const double total = compute_total(fractions);
    if (total == 0) continue;
    for (double& fraction : fractions) fraction /= total;
    condition.points.push_back(std::move(fractions));
  }
  condition.make_value = [value = sum_expressions(terms)] { return value; };
  return condition;
}

/// Fills the count and shift columns, and converts all columns to the units of Poisson counts.
/// Returns the totals, in which a bin is in range if some template covers it.
ContentTotals convert_to_poisson_counts(TemplateData& data) {
  Rows& rows = data.channels.front().rows;
  const BinVariances estimates =
      estimate_bin_variances({data.counts, data.variances, {}, data.get_bins().row_length});
  ContentTotals totals{.all = compute_total(data.counts)};
  for (std::size_t bin = 0; bin < data.counts.size(); ++bin) {
    if (bin % 4096 == 0) InterruptScope::poll();
    const auto [scale, shift] = make_poisson_scaling(estimates.bins[bin], data.counts[bin]);
    data.scales.push_back(scale);
    rows[TemplateData::count_column].push_back((data.counts[bin] + shift) / scale);
    rows[TemplateData::shift_column].push_back(shift / scale);
    bool is_covered = false;
    for (std::size_t k = 0; k < data.templates.size(); ++k) {
      double& fraction = rows[TemplateData::get_fraction_column(k)][bin];
      is_covered |= fraction > 0;
      fraction /= scale;
      rows[TemplateData::get_variance_column(k)][bin] /= scale * scale;
    }
    totals.in_range += is_covered ? data.counts[bin] : 0;
    totals.in_range_variance += is_covered ? data.variances[bin] : 0;
  }
  return totals;
}

}  // namespace

std::vector<ChannelData> TemplateData::copy_channel_data() const {
  throw_error("a template likelihood has no channels of events; use its histogram and templates");
}

LikelihoodTerm make_template_term(const std::vector<Template>& templates,
                                  const Histogram& histogram, const LikelihoodOptions& options) {
  constexpr std::size_t max_templates = max_parameters;
  validate_histogram(histogram, "the histogram");
  if (templates.empty() || templates.size() > max_templates)
    throw_error("there are ", templates.size(), " templates; give 1 to ", max_templates);
  if (!options.ranges.empty() || options.statistic != Statistic::poisson) {
    throw_error(
        "a template fit takes neither ranges nor a chi-square; slice the histograms instead, and "
        "use statistic='poisson'");
  }

  const auto data = std::make_shared<TemplateData>();
  data->histogram = histogram;
  data->templates = templates;
  data->counts = histogram.counts;
  data->variances = histogram.variances.empty() ? histogram.counts : histogram.variances;
  std::vector<Expr>& columns = data->columns = {make_bound_variable(), make_bound_variable()};
  TemplateData::ChannelBins& bins = data->channels.emplace_back();
  bins.rows.resize(columns.size());
  bins.row_length = histogram.axes.back().edges.size() - 1;

  TermFormula formula;
  std::vector<Expr> fractions;
  std::vector<Expr> means;
  std::vector<Expr> variances;
  for (const auto& [simulated, yield] : templates) {
    const std::string name = format_message("template ", means.size());
    validate_histogram(simulated, name);
    if (!std::ranges::equal(simulated.axes, histogram.axes, {}, &Histogram::Axis::edges,
                            &Histogram::Axis::edges)) {
      throw_error(name, " has other bins than the histogram; their edges must be equal");
    }
    add_template_columns(simulated, name, bins.rows);
    collect_variables({&yield, 1}, formula.parameters);
    means.push_back(yield * fractions.emplace_back(columns.emplace_back(make_bound_variable())));
    variances.push_back(square(yield) * columns.emplace_back(make_bound_variable()));
  }
  bins.expected = sum_expressions(means);
  data->expected_variance = sum_expressions(variances);
  formula.positivity_conditions = {make_positivity_condition(templates, bins.rows)};
  data->set_totals(convert_to_poisson_counts(*data), options);
  data->event_counts.is_event_count_blinded =
      std::ranges::any_of(formula.parameters, &Parameter::blind);

  const Expr expected = bins.expected + columns[TemplateData::shift_column];
  const Expr deviance =
      get_template_deviance(columns[TemplateData::count_column], expected, data->expected_variance);
  // A bin in which all templates are empty carries no information about the yields.
  formula.sample_sums = {{.summand = where(sum_expressions(fractions),
                                           deviance + get_negative_mean_penalty(expected), 0.0)}};
  formula.columns = columns;
  return {std::move(formula), data};
}

}  // namespace femtobarn::stats
