#pragma once

/// @file
/// Negative log-likelihoods (NLL) of events, histograms and templates. A parameter's value is
/// always in the unit in which the model uses that parameter.

#include <memory>
#include <span>
#include <vector>

#include "femtobarn/stats/shape.hpp"

namespace femtobarn::stats {

class LikelihoodState;
class TemplateModel;
class SWeightSource;
struct Partitions;
struct TemplateDataset;

/// A Gaussian constraint: an external measurement of parameters, or of functions of parameters. It
/// adds half its chi-square to the NLL.
struct Constraint {
  /// The distribution of the measurement.
  enum class Kind : std::uint8_t {
    gaussian,  ///< a normal distribution around the quantities
    poisson,   ///< a Poisson count whose mean is the quantity
  };

  /// Constrains one quantity.
  /// @param quantity a parameter, or an expression of parameters
  /// @param mean the measured value, in the unit of `quantity`
  /// @param sigma the standard deviation of the measurement, in the same unit; positive
  Constraint(const Expr& quantity, double mean, double sigma);

  /// Constrains n correlated quantities.
  /// @param quantities parameters, or expressions of parameters
  /// @param means the n measured values, in the units of `quantities`
  /// @param covariance their positive-definite n x n covariance matrix, row-major
  Constraint(std::vector<Expr> quantities, std::vector<double> means,
             std::span<const double> covariance);

  /// Constrains n independent quantities.
  /// @param quantities parameters, or expressions of parameters
  /// @param means the n measured values, in the units of `quantities`
  /// @param sigmas their positive standard deviations, in the same units
  /// @return the constraint
  static Constraint make_independent(std::vector<Expr> quantities, std::vector<double> means,
                                     std::vector<double> sigmas);

  /// @return whether the measurements are uncorrelated
  [[nodiscard]] bool is_independent() const { return factor.size() == quantities.size(); }

  /// @param row the index of a quantity
  /// @param column the index of a quantity
  /// @return that element of the lower triangular Cholesky factor of the covariance
  [[nodiscard]] double get_factor(std::size_t row, std::size_t column) const {
    if (is_independent()) return row == column ? factor[row] : 0;
    return factor[row * quantities.size() + column];
  }

  Kind kind = Kind::gaussian;    ///< the distribution of `means`
  std::vector<Expr> quantities;  ///< the constrained expressions
  std::vector<double> means;     ///< their measured values
  std::vector<double> factor;    ///< the Cholesky factor, or its diagonal if is_independent()
  /// Shared by the copies of a constraint, which a sum of likelihoods counts once.
  std::shared_ptr<const void> identity = std::make_shared<char>();

 private:
  Constraint() = default;
};

/// A Poisson constraint: an event count, such as that of a control region, whose mean is a function
/// of parameters. It adds the Poisson NLL, relative to its minimum.
struct PoissonConstraint : Constraint {
  /// @param quantity the mean of the count, as an expression of parameters
  /// @param count the observed number of events; not negative, and not necessarily whole
  PoissonConstraint(const Expr& quantity, double count);
};

/// A log-normal constraint: a Gaussian constraint on the logarithm of a positive quantity.
struct LogNormalConstraint : Constraint {
  /// @param quantity a parameter, or an expression of parameters
  /// @param median the measured value, in the unit of `quantity`; positive
  /// @param kappa the factor of one standard deviation, such as 1.2 for 20%; above 1
  LogNormalConstraint(const Expr& quantity, double median, double kappa);
};

/// By parameter name: the value at which to fix a parameter, or nothing to release it.
using FixedValues = std::map<std::string, std::optional<double>>;

/// The function that a binned fit minimises.
enum class Statistic : std::uint8_t {
  poisson,     ///< the Poisson NLL, relative to that of the saturated model
  chi_square,  ///< half the chi-square, with the histogram's variances or else the expected counts
};

/// The name of each category in error messages, by column and label.
using CategoryNames = std::map<std::string, std::map<int, std::string>>;

/// Row counts by path: the labels of a row in nested Simultaneous models, outermost first. A path
/// ends at the first label that the model lacks.
using CategoryCounts = std::map<std::vector<double>, std::size_t>;

/// An optional column of event weights. If made from SWeights, it keeps their uncertainty.
struct EventWeights : std::optional<Column> {
  EventWeights() = default;
  /// @param values a weight for each event, which must outlive this object; or `std::nullopt`
  template <class Source>
    requires(!std::same_as<Source, EventWeights> &&
             std::convertible_to<const Source&, std::optional<Column>>)
  EventWeights(const Source& values) : std::optional<Column>(values) {
    if constexpr (requires { source = values.source; }) source = values.source;
  }

  std::shared_ptr<const SWeightSource> source;  ///< null for weights that are fixed numbers
};

/// The options of a Likelihood.
struct LikelihoodOptions {
  Device device{};                           ///< where the data are kept and evaluated
  EventWeights weights{};                    ///< one for each event; they may be negative
  Ranges ranges{};                           ///< on which to fit and to normalise the model
  std::vector<Constraint> constraints{};     ///< external measurements
  Statistic statistic = Statistic::poisson;  ///< of a binned fit
  /// Whether the events are one of several Partitions. A partition may have no event in range, and
  /// its value omits the yields and the constraints.
  bool is_partition = false;
  std::size_t excluded = 0;  ///< rows outside the ranges that the caller has already removed
  std::size_t excluded_by_category = 0;  ///< rows of other categories that the caller has removed
  CategoryNames category_names{};        ///< by default a message prints the numeric label
};

/// The data of one channel: a category of the model, or a whole model without categories. The bins
/// of a histogram are represented as events at their centres, weighted by their contents.
struct ChannelData {
  Shape shape;                   ///< the channel's model
  std::vector<double> branch{};  ///< each selector's lowest value in this channel, outermost first
  Events events{};            ///< on the host; a selector's column holds one value of the channel
  Array<double> weights{};    ///< empty for unweighted events
  Array<double> variances{};  ///< of a histogram's contents; otherwise empty
  Ranges ranges{};            ///< on which `shape` is normalised
};

/// One component of a template fit.
struct Template {
  Histogram histogram;  ///< the simulated distribution, with the bins of the data
  Expr yield;           ///< the number of events that the component contributes
};

/// The NLL and its derivatives with respect to the free parameters.
struct Evaluation {
  double value = 0;                ///< the NLL
  std::vector<double> gradient{};  ///< empty unless requested
  std::vector<double> hessian{};   ///< the full matrix, row-major; empty unless requested
};

/// The NLL of a model and its own copy of the data, which stays on the device. The value is
/// -sum ln p, or N - sum ln(N p) for an extended model with the yield N. Copies share the data, and
/// calls from several threads are serialised.
class Likelihood {
 public:
  /// An unbinned likelihood. Events outside the ranges, or of a category that the model lacks, are
  /// excluded.
  /// @param model the PDF
  /// @param data a column for each observable and conditional observable of `model`
  /// @param options the device, weights, ranges and constraints
  /// @throws ArgumentError for NaN, for a sum of weights that is not positive, for no events unless
  /// the model is extended, and if a category of the model has no rows while a label in the data
  /// has no model
  Likelihood(const Shape& model, const Data& data, const LikelihoodOptions& options = {});

  /// A binned likelihood. The PDF is integrated over each bin, and averaged over the bins of a
  /// continuous conditional observable.
  /// @param model the PDF
  /// @param histogram the data, with an axis for each observable and conditional observable
  /// @param options the device, ranges, constraints and statistic
  Likelihood(const Shape& model, const Histogram& histogram, const LikelihoodOptions& options = {});

  /// A template likelihood, in which each bin of the prediction may fluctuate within the
  /// statistical uncertainty of the simulation (Dembinski and Abdelmotteleb, Eur. Phys. J. C 82
  /// (2022) 1043).
  /// @param templates the simulated components and their yields
  /// @param histogram the data
  /// @param options the device and constraints
  Likelihood(const std::vector<Template>& templates, const Histogram& histogram,
             const LikelihoodOptions& options = {});

  /// The likelihood of a HistFactory model, with its constraint terms and all normalisation
  /// constants; see template_model.hpp.
  /// @param model the channels and their samples
  /// @param data the counts of each channel, and the auxiliary measurements
  /// @param options the device and further constraints
  Likelihood(const TemplateModel& model, const TemplateDataset& data,
             const LikelihoodOptions& options = {});

  /// A distributed unbinned likelihood; see distributed.hpp.
  /// @param model the PDF, the same as that of each partition
  /// @param partitions the connection to the processes that hold the events
  /// @param options those of the partitions, without `weights` and `is_partition`
  Likelihood(const Shape& model, Partitions partitions, const LikelihoodOptions& options = {});

  /// Wraps an implementation. For use inside the library.
  /// @param state the terms and their data
  explicit Likelihood(std::shared_ptr<LikelihoodState> state) : state_(std::move(state)) {}

  /// Fixes or releases parameters. The result shares the data and the compiled model. Only a
  /// parameter that is declared as fixed needs one more compilation, for its derivatives.
  /// @param fixed the changes; a blinded parameter's value includes its offset
  /// @return the likelihood with those changes
  /// @throws ArgumentError for an unknown name, or a value outside the parameter's limits
  [[nodiscard]] Likelihood with_fixed(const FixedValues& fixed) const;

  /// @return the likelihoods of which this one is the sum; otherwise none
  [[nodiscard]] const std::vector<Likelihood>& parts() const;

  /// @return all parameters, including the fixed ones
  [[nodiscard]] const std::vector<Parameter>& parameters() const;
  /// @return the free parameters, in the order of the arguments of `evaluate`
  [[nodiscard]] const std::vector<Parameter>& free_parameters() const;
  /// @return the values of all other parameters, by name
  [[nodiscard]] Values fixed_values() const;
  /// @return the number of events in range
  [[nodiscard]] std::size_t events() const;
  /// @return the number of events outside the ranges
  [[nodiscard]] std::size_t excluded() const;
  /// @return the number of rows whose category the model lacks
  [[nodiscard]] std::size_t excluded_by_category() const;
  /// @return a partition's entry for Partitions::category_counts
  [[nodiscard]] const CategoryCounts& category_counts() const;
  /// @return the device that evaluates the likelihood
  [[nodiscard]] const Device& device() const;
  /// @return the name of the device, or Partitions::device_description
  [[nodiscard]] std::string device_description() const;
  /// @return the data of a binned or template likelihood; otherwise nothing
  [[nodiscard]] const std::optional<Histogram>& histogram() const;
  /// @return the components of a template likelihood; otherwise none
  [[nodiscard]] const std::vector<Template>& templates() const;
  /// @return the statistic of a binned likelihood; otherwise Statistic::poisson
  [[nodiscard]] Statistic statistic() const;
  /// @return whether the errors need the sandwich estimate, as for weighted events
  [[nodiscard]] bool is_weighted() const;
  /// @return whether other processes hold the events
  [[nodiscard]] bool is_distributed() const;
  /// @return false if a free parameter moves a jump or a kink of the PDF past events, which makes
  /// the derivatives unreliable
  [[nodiscard]] bool is_smooth() const;

  /// Copies the data in range to the host.
  /// @return an entry for each channel of the model
  /// @throws ArgumentError for a template or a distributed likelihood
  [[nodiscard]] std::vector<ChannelData> copy_channel_data() const;

  /// The initial values for an external minimiser.
  /// @param values initial values by name, which replace those of the parameters
  /// @return a value for each free parameter
  /// @throws ArgumentError if a value is outside its limits, or if `values` lacks a blinded
  /// parameter, whose shifted initial value would reveal its offset
  [[nodiscard]] std::vector<double> start(const Values& values = {}) const;

  /// Minuit's error definition. For templates it is determined by a fit.
  /// @return the rise of the NLL at one standard deviation: 0.5 times the weight of an event
  /// @throws ArgumentError if no single number gives the errors: for unequal weights, for weights
  /// together with constraints, and for templates unless it gives every error within 10%
  [[nodiscard]] double errordef() const;

  /// Evaluates the NLL and its exact derivatives.
  /// @param values a value for each free parameter
  /// @param order the highest order of derivatives: 0, 1 or 2
  /// @return the NLL, which is infinite if the PDF is not positive at some event, and derivatives
  [[nodiscard]] Evaluation evaluate(std::span<const double> values, int order = 2) const;

  /// Evaluates the NLL alone.
  /// @param values a value for each free parameter
  /// @return the NLL
  [[nodiscard]] double operator()(std::span<const double> values) const {
    return evaluate(values, 0).value;
  }

  /// @return the implementation, for use inside the library
  [[nodiscard]] LikelihoodState& state() const { return *state_; }

 private:
  std::shared_ptr<LikelihoodState> state_;
};

/// Adds the likelihoods of independent data sets, which may be of different kinds and on different
/// devices. They share parameters that are the same object. A Constraint that several of them
/// have, or the constraint of a parameter that template models share, is counted once.
/// @param likelihoods the summands, whose data are shared and not copied
/// @param constraints further external measurements
/// @return the sum
/// @throws ArgumentError if two different parameters have one name, or if a summand is distributed
Likelihood add_likelihoods(std::span<const Likelihood> likelihoods,
                           const std::vector<Constraint>& constraints = {});

/// Adds two likelihoods; see add_likelihoods.
/// @param a a likelihood
/// @param b the likelihood of independent data
/// @return the sum
Likelihood operator+(const Likelihood& a, const Likelihood& b);

}  // namespace femtobarn::stats
