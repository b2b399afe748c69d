#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <ostream>
#include <string>

#include "femtobarn/core/device.hpp"

namespace femtobarn {

inline std::ostream& operator<<(std::ostream& out, const Device& device) {
  return out << device.name();
}

/// The base of a suite that runs on each available instruction set and GPU; GetParam() is the
/// device.
using DeviceTest = ::testing::TestWithParam<Device>;

inline std::string make_device_test_name(const ::testing::TestParamInfo<Device>& info) {
  std::string name = info.param.name();
  std::ranges::replace(name, ':', '_');
  return name;
}

/// The message of the exception of type E that `body` throws; empty if it throws none.
template <class E, class Body>
std::string get_error_message(const Body& body) {
  try {
    body();
  } catch (const E& error) {
    return error.what();
  }
  return {};
}

}  // namespace femtobarn

#define FEMTOBARN_ON_EVERY_DEVICE(suite)                                                \
  INSTANTIATE_TEST_SUITE_P(Devices, suite, ::testing::ValuesIn(::femtobarn::devices()), \
                           ::femtobarn::make_device_test_name)
