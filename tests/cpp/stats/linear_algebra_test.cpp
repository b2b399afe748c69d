// The host's dense linear algebra, against results that were worked out by hand.

#include "core/linear_algebra.hpp"

#include <gtest/gtest.h>

#include <cmath>

namespace femtobarn {
namespace {

using Elements = std::vector<double>;

TEST(LinearAlgebra, MultipliesRowMajorRectangularMatrices) {
  const Elements matrix{1, 2, 3, 0, 1, -1};
  EXPECT_EQ(multiply_vector(matrix, 2, Elements{1, 0, 2}), (Elements{7, -2}));
  EXPECT_EQ(compute_gram_matrix(matrix, 2), (Elements{14, -1, -1, 2}));
  EXPECT_EQ(compute_sandwich(matrix, 2, Elements{1, 0, 0, 0, 2, 0, 0, 0, 3}),
            (Elements{36, -5, -5, 5}));
}

TEST(LinearAlgebra, FactorisesOnlyPositiveDefiniteMatrices) {
  EXPECT_EQ(compute_cholesky_factor(Elements{4, 2, 2, 10}, 2), (Elements{2, 0, 1, 3}));
  EXPECT_EQ(solve_positive_definite(Elements{4, 2, 2, 10}, Elements{8, 22}), (Elements{1, 2}));
  EXPECT_FALSE(compute_cholesky_factor(Elements{1, 2, 2, 1}, 2));
  EXPECT_FALSE(compute_cholesky_factor(Elements{1, NAN, NAN, 1}, 2));
}

TEST(LinearAlgebra, InversionSkipsInactiveAndDependentRows) {
  // Row 1 is twice row 0, and row 2 is inactive.
  Elements matrix{1, 2, NAN, 1, 2, 4, NAN, 2, NAN, NAN, NAN, NAN, 1, 2, NAN, 2};
  EXPECT_EQ(invert_positive_block(matrix, {true, true, false, true}, 1e-12), std::vector{1});
  EXPECT_EQ(matrix, (Elements{2, 0, 0, -1, 0, 0, 0, 0, 0, 0, 0, 0, -1, 0, 0, 1}));
}

TEST(LinearAlgebra, ProjectionSkipsDependentDirections) {
  const auto [squared_norm, rank, leverages] =
      project_out(Elements{1, 2, 3}, Elements{2, 0, 0, 5, 0.01, 0, 1, 0, 4}, 0.03);
  EXPECT_EQ(squared_norm, 4);
  EXPECT_EQ(rank, 2);
  EXPECT_EQ(leverages, (Elements{1, 0, 1}));
}

}  // namespace
}  // namespace femtobarn
