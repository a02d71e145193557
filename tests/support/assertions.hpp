#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <bit>
#include <chrono>
#include <filesystem>
#include <functional>
#include <ostream>
#include <string>

namespace runhook {}

namespace rh = runhook;
namespace fs = std::filesystem;
using namespace std::chrono_literals;
using testing::AllOf;
using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;

// Built from bit patterns, so that they are also usable with -ffast-math.
inline constexpr auto quiet_nan = std::bit_cast<double>(0x7FF8'0000'0000'0000);
inline constexpr auto infinity = std::bit_cast<double>(0x7FF0'0000'0000'0000);

/// Returns `what()` of the `Exception` that `action` throws. Fails the test if nothing is thrown.
template <class Exception>
std::string get_error_message(const std::function<void()>& action) {
  try {
    action();
  } catch (const Exception& error) {
    return error.what();
  }
  ADD_FAILURE() << "expected an exception, but none was thrown";
  return {};
}

/// Makes `Fixture` usable with `TEST_P`.
template <class Fixture, class Parameter>
// NOLINTNEXTLINE(misc-multiple-inheritance): GoogleTest requires both base classes.
class Parameterized : public Fixture, public testing::WithParamInterface<Parameter> {};

/// Name generator for `INSTANTIATE_TEST_SUITE_P`: the test is named after the `name` field.
struct GetCaseName {
  template <class Case>
  std::string operator()(const testing::TestParamInfo<Case>& param_info) const {
    return param_info.param.name;
  }
};

/// Base class of table rows. GoogleTest prints a row as its `name`, not as raw bytes.
struct NamedCase {
  const char* name;

  friend std::ostream& operator<<(std::ostream& stream, const NamedCase& test_case) {
    return stream << test_case.name;
  }
};
