#include "sconce/trainer/optim/schedule.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>

#include "sconce/base/status.h"
#include "sconce/base/testing.h"
#include "sconce/config/load.h"

namespace sconce {
namespace {

absl::StatusOr<Schedule> Parse(const std::string& text) {
  return Schedule::FromConfig(OrThrow(ParseConfig<ScheduleConfig>(text)));
}

TEST(ScheduleTest, WarmsUpAndThenStaysWithoutACurve) {
  const Schedule schedule = OrThrow(Parse("warmup_steps: 4"));
  EXPECT_EQ(schedule.Factor(0), 0.25);
  EXPECT_EQ(schedule.Factor(3), 1);
  EXPECT_EQ(schedule.Factor(1000), 1);
  EXPECT_EQ(Schedule().Factor(0), 1);
}

TEST(ScheduleTest, CosineFallsTowardsItsFloorAndHoldsItsLastValue) {
  const Schedule schedule =
      OrThrow(Parse("warmup_steps: 2 total_steps: 8 cosine { floor: 0.2 }"));
  EXPECT_DOUBLE_EQ(schedule.Factor(2), 1);
  EXPECT_DOUBLE_EQ(schedule.Factor(4), 0.8);
  EXPECT_DOUBLE_EQ(schedule.Factor(5), 0.6);
  EXPECT_NEAR(schedule.Factor(7), 0.25359, 1e-5);
  EXPECT_EQ(schedule.Factor(100), schedule.Factor(7));
}

TEST(ScheduleTest, ARunMayEndInsideItsWarmUp) {
  const Schedule schedule =
      OrThrow(Parse("warmup_steps: 10 total_steps: 5 cosine {}"));
  EXPECT_EQ(schedule.Factor(4), 0.5);
  EXPECT_EQ(schedule.Factor(20), 0.5);
}

TEST(ScheduleTest, ACurveNeedsALength) {
  EXPECT_THAT(Parse("cosine {}"), FailsWith(testing::HasSubstr("total_steps")));
}

}  // namespace
}  // namespace sconce
