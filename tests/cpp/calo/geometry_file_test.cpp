// Loading and saving from C++. The Python tests check the format against NumPy.

#include <gtest/gtest.h>
#include <unistd.h>

#include <filesystem>
#include <sstream>

#include "femtobarn/calo/geometry.hpp"
#include "femtobarn/core/error.hpp"
#include "support/devices.hpp"

namespace femtobarn::calo {
namespace {

constexpr const char* version_1_path = "tests/python/calo/stored/geometry_1.npz";

std::string serialize_geometry(const Geometry& geometry) {
  std::ostringstream output;
  geometry.save(output);
  return output.str();
}

TEST(GeometryFile, LoadsFormatVersion1) {
  const Geometry geometry = Geometry::load(version_1_path);
  const Geometry expected = regular_geometry({.n_layers = 2, .n_eta = 3, .n_phi = 4});
  EXPECT_EQ(geometry.energy_unit(), "GeV");
  EXPECT_EQ(geometry.cells().x, expected.cells().x);
  EXPECT_EQ(geometry.cells().layer, expected.cells().layer);
  EXPECT_EQ(geometry.cells().ids.at(0), UINT64_MAX);
  EXPECT_EQ(geometry.neighbours().cells, expected.neighbours().cells);
  ASSERT_EQ(geometry.layers().size(), 2U);
  EXPECT_TRUE(geometry.layers()[0].secondary);
  EXPECT_EQ(geometry.layers()[0].next_calorimeter, std::vector{1});
  EXPECT_EQ(geometry.layers()[1].name, "zw\u00f6lf");
}

TEST(GeometryFile, SaveReplacesAFileOnlyIfForced) {
  const std::string path = testing::TempDir() + "geometry-" + std::to_string(getpid()) + ".npz";
  const Geometry original = Geometry::load(version_1_path);
  const Geometry replacement = regular_geometry({.n_layers = 1, .n_eta = 2, .n_phi = 5});
  original.save(path);
  EXPECT_THROW(replacement.save(path), ArgumentError);
  EXPECT_EQ(serialize_geometry(Geometry::load(path)), serialize_geometry(original));
  replacement.save(path, true);
  EXPECT_EQ(Geometry::load(path).n_cells(), 10U);
  std::filesystem::remove(path);
  EXPECT_THROW(original.save(path + ".txt"), ArgumentError);
  EXPECT_THROW(original.save(path + "/geometry.npz"), ArgumentError);
}

TEST(GeometryFile, ErrorsNameTheFile) {
  EXPECT_EQ(get_error_message<ArgumentError>([] { Geometry::load("absent.npz"); }),
            "absent.npz: cannot open the file: No such file or directory");
  const std::string message = get_error_message<ArgumentError>(
      [] { Geometry::load(version_1_path, {.energy_unit = "MeV"}); });
  EXPECT_TRUE(message.starts_with(std::string(version_1_path) + ": the file's energy unit is GeV"));
}

TEST(GeometryFile, CorruptBytesAreDetectedOrHarmless) {
  const std::string original =
      serialize_geometry(regular_geometry({.n_layers = 1, .n_eta = 2, .n_phi = 3}));
  for (std::size_t offset = 0; offset < original.size(); offset += 3) {
    std::string corrupt = original;
    corrupt[offset] = static_cast<char>(corrupt[offset] ^ (1 << offset % 8));
    std::istringstream input(corrupt);
    EXPECT_NO_THROW(get_error_message<ArgumentError>([&] {
      EXPECT_EQ(Geometry::load(input).n_cells(), 6U);
    })) << "at byte "
        << offset;
  }
}

}  // namespace
}  // namespace femtobarn::calo
