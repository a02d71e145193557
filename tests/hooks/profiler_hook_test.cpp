#include <functional>
#include <map>
#include <string>

#include "support/assertions.hpp"
#include "support/files.hpp"
#include "support/test_hooks.hpp"
#include "support/training_fixture.hpp"

namespace profiler_hook_test {

/// Runs 15 steps of 1 s and 3 evaluations of 5 s.
class ProfilerHookTest : public TrainingFixture {
 protected:
  void SetUp() override {
    const auto evaluate_model = [&] {
      clock.time += 5s;
      return rh::Metrics{};
    };
    train([&](rh::Step& /*step*/) { clock.time += 1s; },
          {.hooks = {std::ref(profiler), rh::EvaluationHook(rh::every_steps(5), evaluate_model),
                     stop_at(15)}});
  }

  rh::ProfilerHook profiler;
};

TEST_F(ProfilerHookTest, AttributesTimeToEachComponent) {
  std::map<std::string, rh::Duration> totals;
  for (const auto& row : profiler.rows()) totals[row.name] = row.total;
  EXPECT_EQ(totals.at("step functor"), 15s);
  EXPECT_EQ(totals.at("EvaluationHook"), 15s);
  EXPECT_EQ(totals.at("CheckpointSaverHook"), 0s);
}

TEST_F(ProfilerHookTest, LogsPercentages) {
  EXPECT_THAT(log.info_lines.back(), HasSubstr("50.0%"));
}

TEST_F(ProfilerHookTest, WritesChromeTrace) {
  EXPECT_THAT(read_file(run_directory / "trace.json"),
              HasSubstr(R"("name":"step functor","cat":"step","ph":"X","pid":1,"tid":1,)"
                        R"("ts":1000000.000,"dur":1000000.000)"));
}

}  // namespace profiler_hook_test
