#include <Eigen/Core>
#include <functional>
#include <iterator>
#include <map>
#include <random>
#include <string>

#include "support/assertions.hpp"
#include "support/steps.hpp"
#include "support/test_hooks.hpp"
#include "support/training_fixture.hpp"

namespace session_run_values_test {

class SessionRunValuesTest : public TrainingFixture {
 protected:
  using Check = std::function<void(rh::SessionRunContext&, const rh::SessionRunValues&)>;

  /// Runs 9 steps, and calls `check` on steps 4 and 8 with "lazy" and "matrix" fetched.
  void run_with_check(const Check& check) {
    const auto step_fn = [&](rh::Step& step) {
      step.report("lazy", [&] { return evaluated_steps.emplace_back(step.global_step() + 1); });
      step.report("matrix", 2 * matrix);
      step.report("n" + std::to_string(step.global_step() % 2), 1);
      step.report("n" + std::to_string(step.global_step() % 2), 2);
      if (step.wanted("matrix")) fetched_steps.push_back(step.global_step() + 1);
    };
    int check_count = 0;
    const auto counted_check = [&](rh::SessionRunContext& context,
                                   const rh::SessionRunValues& values) {
      ++check_count;
      check(context, values);
    };
    run_hooks(step_fn, {stop_at(9),
                        rh::on_after_run(rh::every_steps(4), counted_check, {"lazy", "matrix"})});
    EXPECT_EQ(check_count, 2);
  }

  /// Returns the error message for reading `name` from a hook that fetches nothing.
  std::string get_lookup_error(const char* name) {
    const auto step_fn = [](rh::Step& step) {
      step.report("loss", 1);
      step.report("lazy", [] { return 1; });
    };
    const auto read_scalar = [=](auto& /*context*/, const auto& values) { values.scalar(name); };
    return get_error_message<rh::ConfigError>(
        [&] { run_hooks(step_fn, {rh::on_after_run(rh::every_steps(1), read_scalar)}); });
  }

  Eigen::Matrix<float, 2, 3> matrix{{1, 2, 3}, {4, 5, 6}};
  Steps evaluated_steps;
  Steps fetched_steps;
};

TEST_F(SessionRunValuesTest, EvaluatesCallableOnlyWhenFetched) {
  run_with_check([](rh::SessionRunContext& context, const rh::SessionRunValues& values) {
    EXPECT_EQ(values.scalar("lazy"), context.global_step());
  });
  EXPECT_THAT(evaluated_steps, ElementsAre(4, 8));
}

TEST_F(SessionRunValuesTest, CopiesTensorExpressionOnlyWhenFetched) {
  run_with_check([&](rh::SessionRunContext&, const rh::SessionRunValues& values) {
    EXPECT_EQ(rh::as_matrix<float>(values.tensor("matrix")), 2 * matrix);
  });
  EXPECT_THAT(fetched_steps, ElementsAre(4, 8));
}

TEST_F(SessionRunValuesTest, RejectsScalarAccessToTensor) {
  run_with_check([](rh::SessionRunContext&, const rh::SessionRunValues& values) {
    EXPECT_THROW(values.scalar("matrix"), rh::ConfigError);
  });
}

TEST_F(SessionRunValuesTest, LastReportOfStepTakesPrecedence) {
  run_with_check([](rh::SessionRunContext&, const rh::SessionRunValues& values) {
    EXPECT_EQ(values.scalar("n1"), 2);
  });
}

TEST_F(SessionRunValuesTest, ExcludesValuesOfPreviousSteps) {
  run_with_check([](rh::SessionRunContext&, const rh::SessionRunValues& values) {
    EXPECT_FALSE(values.contains("n0"));
    EXPECT_EQ(std::distance(values.begin(), values.end()), 3);
  });
}

TEST_F(SessionRunValuesTest, ExposesTrackedVariableWithoutCopy) {
  run_with_check([&](rh::SessionRunContext&, const rh::SessionRunValues& values) {
    EXPECT_EQ(static_cast<const void*>(values.tensor("weights").data()), model.weights.data());
  });
}

TEST_F(SessionRunValuesTest, UnknownNameErrorListsAvailableNames) {
  EXPECT_THAT(get_lookup_error("los"),
              AllOf(HasSubstr("\"los\""), HasSubstr("\"loss\""), HasSubstr("\"weights\"")));
}

TEST_F(SessionRunValuesTest, UnfetchedCallableErrorMentionsFetches) {
  EXPECT_THAT(get_lookup_error("lazy"), HasSubstr("fetches"));
}

TEST_F(SessionRunValuesTest, FindsNamesReportedInRandomOrder) {
  std::mt19937 rng(1);
  std::map<std::string, double> expected;
  const auto step_fn = [&](rh::Step& step) {
    expected.clear();
    for (auto count = rng() % 40; count > 0; --count) {
      const std::string name(1 + rng() % 9, static_cast<char>('a' + rng() % 2));
      step.report(name, expected[name] = static_cast<double>(rng()));
    }
  };
  const auto check = [&](rh::SessionRunContext& /*context*/, const rh::SessionRunValues& values) {
    std::map<std::string, double> actual;
    for (const rh::Value& value : values) actual[value.name()] = value.scalar();
    ASSERT_EQ(actual, expected);
  };
  run_hooks(step_fn, {stop_at(500), rh::on_after_run(rh::every_steps(1), check)});
}

}  // namespace session_run_values_test
