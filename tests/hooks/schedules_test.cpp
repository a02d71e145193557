#include <runhook/core/error.hpp>
#include <runhook/hooks/schedules.hpp>

#include "support/assertions.hpp"

namespace schedules_test {

TEST(SchedulesTest, WarmUpIncreasesLinearly) {
  const rh::Schedule schedule = rh::warm_up(4, rh::cosine_decay(8, 10, 2));
  EXPECT_EQ(schedule(0), 2);
  EXPECT_EQ(schedule(3), 8);
}

TEST(SchedulesTest, CosineDecayStartsAfterWarmUp) {
  const rh::Schedule schedule = rh::warm_up(4, rh::cosine_decay(8, 10, 2));
  EXPECT_EQ(schedule(4), 8);
  EXPECT_DOUBLE_EQ(schedule(9), 5);
  EXPECT_EQ(schedule(14), 2);
  EXPECT_EQ(schedule(99), 2);
}

TEST(SchedulesTest, StepDecayMultipliesOncePerPeriod) {
  EXPECT_EQ(rh::step_decay(8, 10, 0.5)(9), 8);
  EXPECT_EQ(rh::step_decay(8, 10, 0.5)(20), 2);
}

TEST(SchedulesTest, CosineDecayRejectsZeroSteps) {
  EXPECT_THROW(rh::cosine_decay(1, 0), rh::ConfigError);
}

}  // namespace schedules_test
