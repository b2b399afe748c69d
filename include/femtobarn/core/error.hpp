#pragma once

#include <stdexcept>

namespace femtobarn {

/// The base class of the library's exceptions. The message is one line.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Bad input or configuration. The message names the argument, its value and the remedy.
class ArgumentError : public Error {
 public:
  using Error::Error;
};

/// A GPU or an instruction set that was requested is not available, or a GPU call failed.
class DeviceError : public Error {
 public:
  using Error::Error;
};

}  // namespace femtobarn
