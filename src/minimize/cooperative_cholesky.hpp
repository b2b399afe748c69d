#pragma once

// A blocked Cholesky factorisation whose loops a group of threads divides: a block of a GPU, or
// one CPU thread with SIMD packs.

#include "core/number.hpp"
#include "minimize/newton_types.hpp"

/// Marks a large function for the host and for CUDA threads, of which each caller must not get its
/// own copy.
#ifdef __CUDACC__
#define FEMTOBARN_HOST_DEVICE_NOINLINE __host__ __device__ __noinline__
#define FEMTOBARN_UNROLL _Pragma("unroll")
#else
#define FEMTOBARN_HOST_DEVICE_NOINLINE [[gnu::noinline]]
#define FEMTOBARN_UNROLL _Pragma("GCC unroll 8")
#endif

namespace femtobarn::minimize {

/// The number of rows that are processed together. It is a multiple of every SIMD width.
inline constexpr int panel_size = 8;

FEMTOBARN_HOST_DEVICE constexpr int round_up_to_panels(int count) {
  return (count + panel_size - 1) / panel_size * panel_size;
}

/// Threads that cooperate on dense linear algebra. All of them must make the same calls.
template <class T>
concept AlgebraGroup = requires(T threads, double* memory, typename T::Pack pack) {
  /// A Pack holds `pack_size` consecutive elements, and has the arithmetic of a double.
  static_cast<int>(T::pack_size);
  T::store(memory, T::load(memory) * pack);
  static_cast<bool>(threads.is_leader());
  /// A barrier, which also makes each thread's writes visible to the others.
  threads.sync();
  /// A barrier that returns the sum over the threads, with the same bits in each thread.
  static_cast<double>(threads.sum(1.0));
};

/// A square matrix that holds first the upper triangle of a symmetric matrix A, and then its
/// factorisation A = U'U. Off the diagonal blocks, the upper triangle holds U. Each diagonal block
/// holds the inverse of the block of U', so that no step of a solution is a serial recurrence.
///
/// Each method ends with a barrier.
template <AlgebraGroup Threads>
class CooperativeCholesky {
 public:
  /// `size` is a multiple of panel_size, and `stride` is the distance between rows of `elements`.
  FEMTOBARN_HOST_DEVICE CooperativeCholesky(Threads threads, double* elements, int size, int stride)
      : threads_(threads), elements_(elements), size_(size), stride_(stride) {}

  [[nodiscard]] FEMTOBARN_HOST_DEVICE double* get_row(int row) const {
    return elements_ + row * stride_;
  }

  /// Factorises the matrix, whose diagonal is also in `diagonal`. Returns false if a pivot is not
  /// above min_pivot times its diagonal element.
  FEMTOBARN_HOST_DEVICE_NOINLINE bool factorise(const double* diagonal) const {
    for (int panel = 0; panel < size_; panel += panel_size) {
      for_each_pack(panel, size_, [&](int column) {
        Pack rows[panel_size];
        load_panel(panel, column, rows);
        subtract_earlier_rows(0, panel, column, rows);
        store_panel(panel, column, rows);
      });
      threads_.sync();
      const bool has_failed = threads_.is_leader() && !invert_diagonal_block(panel, diagonal);
      if (threads_.sum(has_failed ? 1 : 0) != 0) return false;
      for_each_pack(panel + panel_size, size_, [&](int column) {
        Pack rows[panel_size];
        load_panel(panel, column, rows);
        multiply_by_diagonal_block(panel, rows);
        store_panel(panel, column, rows);
      });
      threads_.sync();
    }
    return true;
  }

  /// Replaces `vector` by inverse(A) times itself. `scratch` has as many elements.
  FEMTOBARN_HOST_DEVICE_NOINLINE void solve(double* vector, double* scratch) const {
    for (int panel = 0; panel < size_; panel += panel_size) {
      double solved[panel_size];
      FEMTOBARN_UNROLL
      for (int r = 0; r < panel_size; ++r) solved[r] = vector[panel + r];
      multiply_by_diagonal_block(panel, solved);
      store_once(solved, scratch + panel);
      for_each_pack(panel + panel_size, size_, [&](int column) {
        Pack remainder = Threads::load(vector + column);
        FEMTOBARN_UNROLL
        for (int r = 0; r < panel_size; ++r)
          remainder -= solved[r] * Threads::load(get_row(panel + r) + column);
        Threads::store(vector + column, remainder);
      });
      threads_.sync();
    }
    for (int panel = size_ - panel_size; panel >= 0; panel -= panel_size) {
      double solved[panel_size] = {};
      FEMTOBARN_UNROLL
      for (int r = 0; r < panel_size; ++r) {
        FEMTOBARN_UNROLL
        for (int c = 0; c <= r; ++c)
          solved[c] += get_row(panel + r)[panel + c] * scratch[panel + r];
      }
      store_once(solved, vector + panel);
      threads_.for_each(panel, [&](int row) {
        double remainder = scratch[row];
        FEMTOBARN_UNROLL
        for (int c = 0; c < panel_size; ++c) remainder -= get_row(row)[panel + c] * solved[c];
        scratch[row] = remainder;
      });
      threads_.sync();
    }
  }

  /// Writes the diagonal of inverse(A) to `variances`. The lower triangle receives inverse(U').
  FEMTOBARN_HOST_DEVICE_NOINLINE void compute_inverse_diagonal(double* variances) const {
    for_each_pack(0, size_, [&](int column) {
      const int first_row = column / panel_size * panel_size;
      Pack squared_norm = 0.0;
      for (int panel = first_row; panel < size_; panel += panel_size) {
        Pack rows[panel_size] = {};
        if (panel == first_row) {
          load_panel(panel, column, rows);
        } else {
          subtract_earlier_rows(first_row, panel, column, rows);
          multiply_by_diagonal_block(panel, rows);
          store_panel(panel, column, rows);
        }
        FEMTOBARN_UNROLL
        for (const Pack& element : rows) squared_norm += element * element;
      }
      Threads::store(variances + column, squared_norm);
    });
    threads_.sync();
  }

 private:
  using Pack = typename Threads::Pack;

  template <class Body>
  FEMTOBARN_HOST_DEVICE void for_each_pack(int first, int end, const Body& body) const {
    threads_.for_each((end - first) / Threads::pack_size,
                      [&](int pack) { body(first + pack * Threads::pack_size); });
  }

  FEMTOBARN_HOST_DEVICE void load_panel(int panel, int column, Pack (&rows)[panel_size]) const {
    FEMTOBARN_UNROLL
    for (int r = 0; r < panel_size; ++r) rows[r] = Threads::load(get_row(panel + r) + column);
  }

  FEMTOBARN_HOST_DEVICE void store_panel(int panel, int column,
                                         const Pack (&rows)[panel_size]) const {
    FEMTOBARN_UNROLL
    for (int r = 0; r < panel_size; ++r) Threads::store(get_row(panel + r) + column, rows[r]);
  }

  /// Stores `values`, which every thread has computed.
  FEMTOBARN_HOST_DEVICE void store_once(const double (&values)[panel_size], double* output) const {
    if (!threads_.is_leader()) return;
    FEMTOBARN_UNROLL
    for (int r = 0; r < panel_size; ++r) output[r] = values[r];
  }

  /// Subtracts the contributions of the rows from `first_row` up to `panel` from `rows`.
  FEMTOBARN_HOST_DEVICE void subtract_earlier_rows(int first_row, int panel, int column,
                                                   Pack (&rows)[panel_size]) const {
    const double* source = get_row(first_row);
    for (int row = first_row; row < panel; ++row, source += stride_) {
      const Pack element = Threads::load(source + column);
      FEMTOBARN_UNROLL
      for (int r = 0; r < panel_size; ++r) rows[r] -= source[panel + r] * element;
    }
  }

  template <class Number>
  FEMTOBARN_HOST_DEVICE void multiply_by_diagonal_block(int panel,
                                                        Number (&rows)[panel_size]) const {
    FEMTOBARN_UNROLL
    for (int r = panel_size - 1; r >= 0; --r) {
      const double* const coefficients = get_row(panel + r) + panel;
      rows[r] *= coefficients[r];
      FEMTOBARN_UNROLL
      for (int c = 0; c < r; ++c) rows[r] += coefficients[c] * rows[c];
    }
  }

  /// Replaces the upper triangle of a diagonal block by the inverse of its lower Cholesky factor.
  FEMTOBARN_HOST_DEVICE bool invert_diagonal_block(int panel, const double* diagonal) const {
    double factor[panel_size][panel_size];  // lower triangular, with the reciprocal diagonal
    bool is_positive = true;
    FEMTOBARN_UNROLL
    for (int c = 0; c < panel_size; ++c) {
      FEMTOBARN_UNROLL
      for (int r = c; r < panel_size; ++r) {
        double remainder = get_row(panel + c)[panel + r];
        FEMTOBARN_UNROLL
        for (int k = 0; k < c; ++k) remainder -= factor[r][k] * factor[c][k];
        if (r == c) is_positive &= remainder > 0 && remainder > min_pivot * diagonal[panel + c];
        factor[r][c] = r == c ? 1 / math::sqrt(remainder) : remainder * factor[c][c];
      }
    }
    FEMTOBARN_UNROLL
    for (int c = 0; c < panel_size; ++c) {
      double inverse[panel_size] = {};  // column c
      inverse[c] = factor[c][c];
      FEMTOBARN_UNROLL
      for (int r = c + 1; r < panel_size; ++r) {
        FEMTOBARN_UNROLL
        for (int k = c; k < r; ++k) inverse[r] -= factor[r][k] * inverse[k];
        inverse[r] *= factor[r][r];
      }
      FEMTOBARN_UNROLL
      for (int r = 0; r < panel_size; ++r) get_row(panel + r)[panel + c] = inverse[r];
    }
    return is_positive;
  }

  Threads threads_;
  double* elements_;
  int size_;
  int stride_;
};

}  // namespace femtobarn::minimize
