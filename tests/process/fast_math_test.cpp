// A separate program, built with -O3 -ffast-math. It is linked with other_unit.cpp, which includes
// every header and is built without those flags.

#include <fmt/format.h>

#include <Eigen/Core>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <runhook/tensor/kernels/histogram.hpp>
#include <span>
#include <string>
#include <vector>

#include "support/assertions.hpp"
#include "support/test_hooks.hpp"
#include "support/toy_model.hpp"
#include "support/training_fixture.hpp"

bool call_all_finite_in_other_unit(std::span<const float> values);

namespace fast_math_test {

/// Converts `bits` through a volatile, so that the compiler cannot constant-fold the result.
float make_opaque_float(std::uint32_t bits) {
  const volatile std::uint32_t opaque_bits = bits;
  return std::bit_cast<float>(static_cast<std::uint32_t>(opaque_bits));
}

struct NonFiniteCase : NamedCase {
  std::string text;
  std::uint32_t bits;
};

class FastMathTest : public Parameterized<TrainingFixture, NonFiniteCase> {
 protected:
  FastMathTest() { values[70] = make_opaque_float(GetParam().bits); }

  /// Reports 1 as "score" on step 1, and the non-finite value on step 2.
  void report_score(rh::Step& step) const {
    step.report("score", values[69 + static_cast<std::size_t>(step.global_step())]);
  }

  std::vector<float> values = std::vector<float>(100, 1);
};

TEST_P(FastMathTest, NanTensorHookDetectsValue) {
  const auto step_fn = [&](rh::Step& step) {
    const float value = make_opaque_float(step.global_step() == 2 ? GetParam().bits : 0U);
    Eigen::VectorXf tensor = Eigen::VectorXf::Zero(100);
    tensor[50] = value;
    model.weights(1, 1) = value;
    step.report("float", value);
    step.report("double", 2.0 * value);
    step.report("tensor", tensor);
  };
  for (const char* name : {"float", "double", "tensor", "weights"}) {
    model = ToyModel();
    EXPECT_THAT(get_error_message<rh::NonFiniteError>(
                    [&] { run_hooks(step_fn, {rh::NanTensorHook(name), stop_at(5)}); }),
                HasSubstr(fmt::format("step 3: \"{}\" is {}", name, GetParam().text)));
  }
}

TEST_P(FastMathTest, OtherTranslationUnitDetectsValue) {
  EXPECT_FALSE(call_all_finite_in_other_unit(values));
}

TEST_P(FastMathTest, HistogramExcludesValue) {
  EXPECT_EQ(
      rh::detail::HistogramBuilder().build_histogram(rh::detail::make_view(values)).moments.count,
      99);
}

TEST_P(FastMathTest, CheckpointRejectsValue) {
  rh::Variables variables;
  variables.track("values", values);
  EXPECT_THROW(train({.variables = variables}), rh::NonFiniteError);
}

TEST_P(FastMathTest, ValueIsNeverBestScore) {
  const rh::Outcome outcome = run_hooks([&](rh::Step& step) { report_score(step); },
                                        {rh::EarlyStoppingHook({.name = "score", .patience = 1})});
  EXPECT_EQ(outcome.global_step, 2);
}

TEST_P(FastMathTest, LogFormatsValue) {
  run_hooks([&](rh::Step& step) { report_score(step); },
            {rh::LoggingTensorHook("score", rh::never()), stop_at(2)});
  EXPECT_EQ(log.info_lines.back(), "step 2: score = " + GetParam().text);
}

INSTANTIATE_TEST_SUITE_P(, FastMathTest,
                         testing::Values(NonFiniteCase{{"Nan"}, "nan", 0x7FC0'0000},
                                         NonFiniteCase{{"Infinity"}, "inf", 0x7F80'0000},
                                         NonFiniteCase{{"NegativeInfinity"}, "-inf", 0xFF80'0000}),
                         GetCaseName());

}  // namespace fast_math_test
