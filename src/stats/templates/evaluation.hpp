#pragma once

// The NLL of a HistFactory model with its exact gradient and Hessian, for one CPU thread or for the
// threads of a GPU's block. Each loop iteration gathers its own result, so there are no atomic
// operations, and the bits depend only on the size of the block.
//
// A cell, the count of sample s in bin b, is Y = C (nominal + shifts), where the scale C is the
// product of its factors. Let g and h be a factor's derivatives over its value, and t the
// derivative of a shift. For the columns i and j,
//
//     dY/di = g_i Y + C t_i,        d2Y/di dj = g_i g_j Y + C (g_i t_j + g_j t_i)   (i != j).
//
// With the derivatives r and w of a bin's Poisson term, and the Jacobian J of the bins' totals, the
// Hessian off its diagonal is J' diag(w) J, plus g u' + u g' for each sample, where
// u = g sum_b(r Y) / 2 + sum_b(r C t). A row of it is a short linear combination of the rows of J,
// g and u, which is computed in SIMD strips.

#include <concepts>

#include "stats/templates/interpolation.hpp"

namespace femtobarn::stats {

/// The receiver of derivatives. `get_index` maps an argument to its index, or to -1 if its
/// derivatives are not needed. `add_hessian` is called for only one of (i, j) and (j, i), and
/// `get_hessian_row(i)[j]` is the element to which it adds if j <= i.
template <class T>
concept DerivativeOutput = requires(const T output, std::uint32_t argument, int i, double value) {
  { output.get_index(argument) } -> std::same_as<int>;
  output.add_gradient(i, value);
  output.add_hessian(i, i, value);
  { output.get_hessian_row(i) } -> std::same_as<double*>;
};

/// A strip is `width` consecutive elements of a sum of matrix rows. This one needs no SIMD.
struct ScalarStrip {
  static constexpr std::uint32_t width = 1;

  FEMTOBARN_HOST_DEVICE void add_product(double coefficient, const double* row) {
    sum += coefficient * *row;
  }
  FEMTOBARN_HOST_DEVICE void store(double* elements) const { *elements = sum; }

  double sum = 0;
};

/// The threads that divide one sum or product, if there is only one.
struct SingleLane {
  static constexpr std::uint32_t index = 0;
  static constexpr std::uint32_t count = 1;

  FEMTOBARN_HOST_DEVICE static double add(double value) { return value; }
  FEMTOBARN_HOST_DEVICE static double multiply(double value) { return value; }
};

/// The last strip of a matrix reads up to this many elements past its end, and discards them.
inline constexpr std::uint32_t max_strip_width = 32;

/// The intermediate results of one channel.
struct ChannelWorkspace {
  /// The argument of a column, and the weight of its shifts' asymmetries.
  struct ColumnState {
    double argument;
    ValueAndDerivatives weight;
  };

  /// Divides `memory` into the arrays. If it is null, only `size` is meaningful.
  FEMTOBARN_HOST_DEVICE ChannelWorkspace(const ChannelRow& channel, double* memory)
      : stride((std::size_t{channel.column_count} + 7) / 8 * 8) {
    const auto allocate = [&](std::size_t count) {
      size += count;
      return memory == nullptr ? nullptr : memory + (size - count);
    };
    const std::size_t bins = channel.bin_count;
    const std::size_t samples = channel.sample_count;
    const std::size_t columns = channel.column_count;
    const std::size_t bin_columns = channel.bin_column_count;
    log_derivatives = allocate(samples * stride);
    partners = allocate(samples * stride);
    jacobian = allocate((bins + bin_columns) * stride);
    matrix_size = size;
    allocate(max_strip_width);
    column_states = reinterpret_cast<ColumnState*>(allocate(4 * columns));
    indices = reinterpret_cast<int*>(allocate((columns + bin_columns + 1) / 2));
    sample_factors = allocate(samples);
    sample_scales = allocate(samples);
    sample_residuals = allocate(samples);
    counts = allocate(samples * bins);
    scales = allocate(samples * bins);
    regularized_counts = allocate(samples * bins);
    residuals = allocate(bins);
    curvatures = allocate(bins);
    bin_log_derivatives = allocate(bin_columns * samples);
    bin_derivatives = allocate(bin_columns);
  }

  std::size_t stride;           ///< of the rows of the first three matrices
  std::size_t size = 0;         ///< of all arrays, in doubles
  std::size_t matrix_size = 0;  ///< of the first three matrices, which are adjacent
  double* log_derivatives;      ///< g, samples x columns
  double* partners;             ///< u, samples x columns
  /// A row of J for each bin. Then, for each bin column, the derivative of its bin's row by it.
  double* jacobian;
  ColumnState* column_states;
  int* indices;                 ///< in the output, of the columns and then the bin columns
  double* sample_factors;       ///< the product of the factors of each whole sample
  double* sample_scales;        ///< the same of regularised factors
  double* sample_residuals;     ///< the sum of r Y over each sample's bins
  double* counts;               ///< Y, samples x bins
  double* scales;               ///< C of regularised factors, samples x bins
  double* regularized_counts;   ///< Y of regularised factors, samples x bins
  double* residuals;            ///< r = 1 - observed / expected
  double* curvatures;           ///< w = observed / expected^2
  double* bin_log_derivatives;  ///< g, bin columns x samples
  double* bin_derivatives;      ///< of a bin's total by each of its bin columns
};

/// The phases of the evaluation of one channel. Each ends with a barrier.
template <class Threads>
class ChannelEvaluation {
 public:
  FEMTOBARN_HOST_DEVICE ChannelEvaluation(Threads& threads, const TemplateTables& tables,
                                          std::uint32_t channel, const double* arguments,
                                          double* workspace)
      : threads_(threads),
        tables_(tables),
        channel_(tables.channels[channel]),
        arguments_(arguments),
        work_(channel_, workspace) {}

  [[nodiscard]] FEMTOBARN_HOST_DEVICE const ChannelWorkspace& get_workspace() const {
    return work_;
  }

  /// Computes the count and the scale of each cell.
  FEMTOBARN_HOST_DEVICE void compute_cells() {
    threads_.for_each(channel_.column_count, [&](std::uint32_t j) {
      const ColumnRow& column = get_column(j);
      const double argument = arguments_[column.argument];
      work_.column_states[j] = {argument, evaluate_shift_weight(column.shift_kind, argument)};
    });
    for_each_reduction(channel_.sample_count, 1, [&](std::uint32_t s, std::uint32_t, auto lanes) {
      const SampleRow& sample = tables_.samples[channel_.first_sample + s];
      FactorProduct product{1, 1};
      for (auto k = sample.factor_begin + lanes.index; k < sample.factor_end; k += lanes.count)
        multiply_factor(product, tables_.factors[k]);
      product = {lanes.multiply(product.exact), lanes.multiply(product.regularized)};
      if (lanes.index != 0) return;
      work_.sample_factors[s] = product.exact;
      work_.sample_scales[s] = product.regularized;
    });
    threads_.sync();
    for_each_reduction(
        channel_.sample_count, channel_.bin_count,
        [&](std::uint32_t s, std::uint32_t b, auto lanes) { compute_cell(s, b, lanes); });
    threads_.sync();
  }

  /// The sum of a bin's cells.
  [[nodiscard]] FEMTOBARN_HOST_DEVICE double sum_cells(std::uint32_t b) const {
    double total = 0;
    for (std::uint32_t s = 0; s < channel_.sample_count; ++s) total += work_.counts[get_cell(s, b)];
    return total;
  }

  /// Computes each bin's Poisson term. Both arrays are indexed as the model's observations.
  FEMTOBARN_HOST_DEVICE void compute_poisson_terms(const double* observations, double* terms) {
    threads_.for_each(channel_.bin_count, [&](std::uint32_t b) {
      const double count = observations[channel_.first_bin + b];
      const double total = sum_cells(b);
      const ValueAndDerivatives term =
          evaluate_continued_poisson_term(count, total, tables_.continuation_curvature);
      terms[channel_.first_bin + b] = term.value;
      work_.residuals[b] = term.first;
      work_.curvatures[b] = term.second;
    });
    threads_.sync();
  }

  /// Adds the gradient of the Poisson terms to `output`, and their Hessian if `has_hessian`.
  template <class Strip, bool has_hessian, DerivativeOutput Output>
  FEMTOBARN_HOST_DEVICE void add_derivatives(const Output& output) {
    threads_.for_each(channel_.sample_count, [&](std::uint32_t s) {
      double sum = 0;
      for (std::uint32_t b = 0; b < channel_.bin_count; ++b)
        sum += work_.residuals[b] * work_.regularized_counts[get_cell(s, b)];
      work_.sample_residuals[s] = sum;
    });
    for_each_output(channel_.bin_column_count,
                    [&](std::uint32_t c) { differentiate_bin_column<has_hessian>(c, output); });
    if constexpr (has_hessian) {
      threads_.for_each(static_cast<std::uint32_t>(work_.matrix_size),
                        [&](std::uint32_t k) { work_.log_derivatives[k] = 0; });
    }
    threads_.sync();
    for_each_output(channel_.column_count,
                    [&](std::uint32_t j) { differentiate_column<has_hessian>(j, output); });
    threads_.sync();
    if constexpr (has_hessian) add_hessian<Strip>(output);
  }

  /// A loop over columns or bin columns whose body adds to the results of their arguments.
  template <class Body>
  FEMTOBARN_HOST_DEVICE void for_each_output(std::uint32_t count, const Body& body) {
    for_each_output_pair(count, 1, [&](std::uint32_t k, std::uint32_t) { body(k); });
  }

 private:
  struct FactorProduct {
    double exact;
    double regularized;
  };

  [[nodiscard]] FEMTOBARN_HOST_DEVICE const ColumnRow& get_column(std::uint32_t j) const {
    return tables_.columns[channel_.first_column + j];
  }
  [[nodiscard]] FEMTOBARN_HOST_DEVICE const BinColumnRow& get_bin_column(std::uint32_t c) const {
    return tables_.bin_columns[channel_.first_bin_column + c];
  }
  [[nodiscard]] FEMTOBARN_HOST_DEVICE const BinRow& get_bin(std::uint32_t b) const {
    return tables_.bins[channel_.first_bin + b];
  }
  [[nodiscard]] FEMTOBARN_HOST_DEVICE std::uint32_t get_cell(std::uint32_t s,
                                                             std::uint32_t b) const {
    return s * channel_.bin_count + b;
  }
  /// The position of a bin column and a sample in the matrices of both.
  [[nodiscard]] FEMTOBARN_HOST_DEVICE std::uint32_t get_bin_entry(std::uint32_t c,
                                                                  std::uint32_t s) const {
    return c * channel_.sample_count + s;
  }
  [[nodiscard]] FEMTOBARN_HOST_DEVICE double* get_jacobian_row(std::uint32_t row) const {
    return work_.jacobian + row * work_.stride;
  }

  template <class Body>
  FEMTOBARN_HOST_DEVICE void for_each_pair(std::uint32_t outer_count, std::uint32_t inner_count,
                                           const Body& body) {
    if constexpr (Threads::is_serial) {
      for (std::uint32_t outer = 0; outer < outer_count; ++outer) {
        for (std::uint32_t inner = 0; inner < inner_count; ++inner) body(outer, inner);
      }
    } else {
      threads_.for_each(outer_count * inner_count,
                        [&](std::uint32_t k) { body(k / inner_count, k % inner_count); });
    }
  }

  /// Calls `body(outer, inner, lanes)`, where `lanes` are the threads that divide its loop.
  template <class Body>
  FEMTOBARN_HOST_DEVICE void for_each_reduction(std::uint32_t outer_count,
                                                std::uint32_t inner_count, const Body& body) {
    if constexpr (Threads::is_serial) {
      for_each_pair(outer_count, inner_count, [&](std::uint32_t outer, std::uint32_t inner) {
        body(outer, inner, SingleLane());
      });
    } else {
      threads_.for_each_reduction(outer_count * inner_count, [&](std::uint32_t k, auto lanes) {
        body(k / inner_count, k % inner_count, lanes);
      });
    }
  }

  /// Loops that add to the output. Two columns of one argument would conflict there, so a single
  /// thread runs the loops of such a channel.
  template <class Body>
  FEMTOBARN_HOST_DEVICE void for_each_output_pair(std::uint32_t outer_count,
                                                  std::uint32_t inner_count, const Body& body) {
    if constexpr (!Threads::is_serial) {
      if (!channel_.has_repeated_argument) return for_each_pair(outer_count, inner_count, body);
      if (!threads_.is_leader()) return;
    }
    for (std::uint32_t outer = 0; outer < outer_count; ++outer) {
      for (std::uint32_t inner = 0; inner < inner_count; ++inner) body(outer, inner);
    }
  }

  FEMTOBARN_HOST_DEVICE void multiply_factor(FactorProduct& product,
                                             const FactorRow& factor) const {
    const double value = evaluate_factor(factor, arguments_[factor.argument]).value;
    product.exact *= value;
    product.regularized *= regularize_factor(value);
  }

  template <class Lanes>
  FEMTOBARN_HOST_DEVICE void compute_cell(std::uint32_t s, std::uint32_t b, Lanes lanes) {
    const SampleRow& sample = tables_.samples[channel_.first_sample + s];
    double odd_sum = 0;
    double even_sum = 0;
    for (auto k = sample.shift_begin + lanes.index; k < sample.shift_end; k += lanes.count) {
      const ChannelWorkspace::ColumnState& state = work_.column_states[tables_.shifts[k].column];
      const BinShift& shift = tables_.bin_shifts[tables_.shifts[k].first_bin + b];
      odd_sum += state.argument * shift.slope;
      even_sum += state.weight.value * shift.asymmetry;
    }
    const double total_shift = lanes.add(odd_sum + even_sum);
    if (lanes.index != 0) return;
    FactorProduct product{work_.sample_factors[s], work_.sample_scales[s]};
    for (std::uint32_t c = get_bin(b).column_begin; c < get_bin(b).column_end; ++c) {
      const std::int32_t k = tables_.bin_factors[channel_.first_bin_factor + get_bin_entry(c, s)];
      if (k != no_row) multiply_factor(product, tables_.factors[k]);
    }
    const std::uint32_t cell = get_cell(s, b);
    const double shifted = tables_.nominal_counts[channel_.first_cell + cell] + total_shift;
    work_.counts[cell] = product.exact * shifted;
    work_.scales[cell] = product.regularized;
    work_.regularized_counts[cell] = product.regularized * shifted;
  }

  /// Adds the gradient and the Hessian's diagonal element of bin column `c`.
  template <bool has_hessian, class Output>
  FEMTOBARN_HOST_DEVICE void differentiate_bin_column(std::uint32_t c, const Output& output) {
    const auto [argument, b] = get_bin_column(c);
    double first = 0;
    double second = 0;
    for (std::uint32_t s = 0; s < channel_.sample_count; ++s) {
      const std::int32_t k = tables_.bin_factors[channel_.first_bin_factor + get_bin_entry(c, s)];
      ValueAndDerivatives factor{1, 0, 0};
      if (k != no_row)
        factor = evaluate_relative_derivatives(tables_.factors[k], arguments_[argument]);
      work_.bin_log_derivatives[get_bin_entry(c, s)] = factor.first;
      first += factor.first * work_.regularized_counts[get_cell(s, b)];
      second += factor.second * work_.regularized_counts[get_cell(s, b)];
    }
    work_.bin_derivatives[c] = first;
    const int index = work_.indices[channel_.column_count + c] = output.get_index(argument);
    if (index < 0) return;
    output.add_gradient(index, work_.residuals[b] * first);
    if constexpr (has_hessian) {
      output.add_hessian(index, index,
                         work_.curvatures[b] * first * first + work_.residuals[b] * second);
    }
  }

  /// Adds the gradient of column `j`. For the Hessian, it adds the sum of r d2Y/dj2 to the
  /// diagonal, and writes the column of g and of u, and the shifts' part of that of the Jacobian.
  template <bool has_hessian, class Output>
  FEMTOBARN_HOST_DEVICE void differentiate_column(std::uint32_t j, const Output& output) {
    const ColumnRow& column = get_column(j);
    const int index = work_.indices[j] = output.get_index(column.argument);
    if (index < 0) return;
    const ChannelWorkspace::ColumnState state = work_.column_states[j];
    double first = 0;
    double second = 0;
    for (std::uint32_t e = column.entry_begin; e < column.entry_end; ++e) {
      const ColumnEntry& entry = tables_.entries[e];
      const std::uint32_t s = entry.sample;
      ValueAndDerivatives factor{1, 0, 0};
      if (entry.factor != no_row)
        factor = evaluate_relative_derivatives(tables_.factors[entry.factor], state.argument);
      double shift_first = 0;
      double asymmetry_sum = 0;
      for (std::uint32_t b = 0; entry.first_bin != no_row && b < channel_.bin_count; ++b) {
        const BinShift& shift = tables_.bin_shifts[entry.first_bin + b];
        const double scale = work_.scales[get_cell(s, b)];
        const double derivative = scale * (shift.slope + state.weight.first * shift.asymmetry);
        shift_first += work_.residuals[b] * derivative;
        if constexpr (has_hessian) {
          asymmetry_sum += work_.residuals[b] * scale * shift.asymmetry;
          get_jacobian_row(b)[j] += derivative;
          for (std::uint32_t c = get_bin(b).column_begin; c < get_bin(b).column_end; ++c) {
            get_jacobian_row(channel_.bin_count + c)[j] +=
                work_.bin_log_derivatives[get_bin_entry(c, s)] * derivative;
          }
        }
      }
      const double residual = work_.sample_residuals[s];
      first += factor.first * residual + shift_first;
      if constexpr (has_hessian) {
        second += factor.second * residual + 2 * factor.first * shift_first +
                  state.weight.second * asymmetry_sum;
        work_.log_derivatives[s * work_.stride + j] = factor.first;
        work_.partners[s * work_.stride + j] = 0.5 * factor.first * residual + shift_first;
      }
    }
    output.add_gradient(index, first);
    if constexpr (has_hessian) output.add_hessian(index, index, second);
  }

  /// Adds the element of two different columns or bin columns. If both are of one argument, the
  /// element and its transpose fall on the diagonal.
  template <class Output>
  FEMTOBARN_HOST_DEVICE static void add_cross_term(const Output& output, int i, int j,
                                                   double value) {
    if (j >= 0) output.add_hessian(i, j, i == j ? 2 * value : value);
  }

  /// Adds the elements of a strip that starts at column `begin`, up to column `end`, to row
  /// `index`. `is_largest_index` states that it exceeds the indices of those columns.
  template <class Strip, class Output>
  FEMTOBARN_HOST_DEVICE void add_strip(const Output& output, int index, bool is_largest_index,
                                       const Strip& strip, std::uint32_t begin,
                                       std::uint32_t end) const {
    double elements[Strip::width];
    strip.store(elements);
    const int* const indices = work_.indices + begin;
    const std::uint32_t count = end - begin < Strip::width ? end - begin : Strip::width;
    if (is_largest_index) {
      // The element of a column without an index is 0.
      double* const row = output.get_hessian_row(index);
      for (std::uint32_t k = 0; k < count; ++k) row[indices[k] < 0 ? 0 : indices[k]] += elements[k];
      return;
    }
    for (std::uint32_t k = 0; k < count; ++k)
      add_cross_term(output, index, indices[k], elements[k]);
  }

  /// Adds the factors' part to a strip of a row of the Jacobian.
  template <class Strip>
  FEMTOBARN_HOST_DEVICE void complete_jacobian(std::uint32_t row, std::uint32_t begin) {
    const bool is_bin = row < channel_.bin_count;
    const std::uint32_t c = row - channel_.bin_count;
    const std::uint32_t b = is_bin ? row : get_bin_column(c).bin;
    Strip strip;
    for (std::uint32_t s = 0; s < channel_.sample_count; ++s) {
      const double weight = is_bin ? 1 : work_.bin_log_derivatives[get_bin_entry(c, s)];
      strip.add_product(weight * work_.regularized_counts[get_cell(s, b)],
                        work_.log_derivatives + s * work_.stride + begin);
    }
    double elements[Strip::width];
    strip.store(elements);
    for (std::uint32_t k = 0; k < Strip::width && begin + k < channel_.column_count; ++k)
      get_jacobian_row(row)[begin + k] += elements[k];
  }

  /// Adds a strip of the lower triangle's row for column `i`. The first strip adds the diagonal.
  template <class Strip, class Output>
  FEMTOBARN_HOST_DEVICE void add_column_strip(const Output& output, std::uint32_t i,
                                              std::uint32_t begin, bool is_largest_index) const {
    const int index = work_.indices[i];
    if (index < 0 || (begin >= i && begin != 0)) return;
    Strip strip;
    double diagonal = 0;
    for (std::uint32_t b = 0; b < channel_.bin_count; ++b) {
      const double* const row = get_jacobian_row(b);
      const double coefficient = work_.curvatures[b] * row[i];
      diagonal += coefficient * row[i];
      strip.add_product(coefficient, row + begin);
    }
    const ColumnRow& column = get_column(i);
    for (std::uint32_t e = column.entry_begin; e < column.entry_end; ++e) {
      const std::size_t offset = tables_.entries[e].sample * work_.stride;
      strip.add_product(work_.log_derivatives[offset + i], work_.partners + offset + begin);
      strip.add_product(work_.partners[offset + i], work_.log_derivatives + offset + begin);
    }
    if (begin == 0) output.add_hessian(index, index, diagonal);
    add_strip(output, index, is_largest_index, strip, begin, i);
  }

  /// Adds the elements of bin column `c` with a strip of the columns.
  template <class Strip, class Output>
  FEMTOBARN_HOST_DEVICE void add_bin_column_strip(const Output& output, std::uint32_t c,
                                                  std::uint32_t begin,
                                                  bool is_largest_index) const {
    const int index = work_.indices[channel_.column_count + c];
    if (index < 0) return;
    const std::uint32_t b = get_bin_column(c).bin;
    Strip strip;
    strip.add_product(work_.curvatures[b] * work_.bin_derivatives[c], get_jacobian_row(b) + begin);
    strip.add_product(work_.residuals[b], get_jacobian_row(channel_.bin_count + c) + begin);
    add_strip(output, index, is_largest_index, strip, begin, channel_.column_count);
  }

  /// Adds the elements of bin column `c` with the earlier ones of its bin.
  template <class Output>
  FEMTOBARN_HOST_DEVICE void add_bin_column_pairs(const Output& output, std::uint32_t c) const {
    const int* const indices = work_.indices + channel_.column_count;
    if (indices[c] < 0) return;
    const std::uint32_t b = get_bin_column(c).bin;
    for (std::uint32_t other = get_bin(b).column_begin; other < c; ++other) {
      double second = 0;
      for (std::uint32_t s = 0; s < channel_.sample_count; ++s) {
        second += work_.bin_log_derivatives[get_bin_entry(c, s)] *
                  work_.regularized_counts[get_cell(s, b)] *
                  work_.bin_log_derivatives[get_bin_entry(other, s)];
      }
      add_cross_term(output, indices[c], indices[other],
                     work_.curvatures[b] * work_.bin_derivatives[c] * work_.bin_derivatives[other] +
                         work_.residuals[b] * second);
    }
  }

  /// Adds the strips of all columns and bin columns in one thread. The indices usually ascend.
  template <class Strip, class Output>
  FEMTOBARN_HOST_DEVICE void add_rows_in_order(const Output& output) const {
    int max_index = -1;  // of the columns so far
    for (std::uint32_t i = 0; i < channel_.column_count; ++i) {
      const bool is_largest_index = work_.indices[i] > max_index;
      for (std::uint32_t begin = 0; begin == 0 || begin < i; begin += Strip::width)
        add_column_strip<Strip>(output, i, begin, is_largest_index);
      if (is_largest_index) max_index = work_.indices[i];
    }
    for (std::uint32_t c = 0; c < channel_.bin_column_count; ++c) {
      const bool is_largest_index = work_.indices[channel_.column_count + c] > max_index;
      for (std::uint32_t begin = 0; begin < channel_.column_count; begin += Strip::width)
        add_bin_column_strip<Strip>(output, c, begin, is_largest_index);
    }
  }

  template <class Strip, class Output>
  FEMTOBARN_HOST_DEVICE void add_hessian(const Output& output) {
    static_assert(Strip::width <= max_strip_width);
    const std::uint32_t strip_count = (channel_.column_count + Strip::width - 1) / Strip::width;
    for_each_pair(channel_.bin_count + channel_.bin_column_count, strip_count,
                  [&](std::uint32_t row, std::uint32_t strip) {
                    complete_jacobian<Strip>(row, strip * Strip::width);
                  });
    threads_.sync();
    if constexpr (Threads::is_serial) {
      add_rows_in_order<Strip>(output);
    } else {
      for_each_output_pair(channel_.column_count, strip_count,
                           [&](std::uint32_t i, std::uint32_t strip) {
                             add_column_strip<Strip>(output, i, strip * Strip::width, false);
                           });
      for_each_output_pair(channel_.bin_column_count, strip_count,
                           [&](std::uint32_t c, std::uint32_t strip) {
                             add_bin_column_strip<Strip>(output, c, strip * Strip::width, false);
                           });
    }
    for_each_output(channel_.bin_column_count,
                    [&](std::uint32_t c) { add_bin_column_pairs(output, c); });
    threads_.sync();
  }

  Threads& threads_;
  const TemplateTables& tables_;
  const ChannelRow channel_;
  const double* const arguments_;
  const ChannelWorkspace work_;
};

/// Evaluates the NLL without its constant, and adds its derivatives up to `order` to `output`. The
/// value is infinite, and the derivatives are undefined, where a bin's total is negative, or 0 in
/// spite of a count. All `threads` make the same call, and get the same value. `workspace` has
/// TemplateTables::workspace_size elements.
template <class Strip = ScalarStrip, class Threads, DerivativeOutput Output>
FEMTOBARN_HOST_DEVICE double evaluate_templates(Threads& threads, const TemplateTables& tables,
                                                const double* arguments, const double* observations,
                                                double* workspace, int order,
                                                const Output& output) {
  const std::uint32_t term_count = tables.bin_count + tables.constraint_count;
  double* const terms = workspace + (tables.workspace_size - term_count);
  threads.for_each(tables.constraint_count, [&](std::uint32_t k) {
    const ConstraintRow& constraint = tables.constraints[k];
    const ValueAndDerivatives term = evaluate_constraint(
        constraint, observations[tables.bin_count + k], arguments[constraint.argument]);
    terms[tables.bin_count + k] = term.value;
    const int index = order > 0 ? output.get_index(constraint.argument) : -1;
    if (index < 0) return;
    output.add_gradient(index, term.first);
    if (order > 1) output.add_hessian(index, index, term.second);
  });
  for (std::uint32_t channel = 0; channel < tables.channel_count; ++channel) {
    ChannelEvaluation<Threads> evaluation(threads, tables, channel, arguments, workspace);
    evaluation.compute_cells();
    evaluation.compute_poisson_terms(observations, terms);
    if (order == 1) evaluation.template add_derivatives<Strip, false>(output);
    if (order == 2) evaluation.template add_derivatives<Strip, true>(output);
  }
  double value = 0;
  for (std::uint32_t k = 0; k < term_count; ++k) value += terms[k];
  threads.sync();
  return value;
}

}  // namespace femtobarn::stats
