#include "sconce/modules/scheduled_value.h"

#include <cmath>
#include <string>

#include "sconce/base/status.h"
#include "sconce/base/testing/helpers.h"
#include "sconce/config/load.h"
#include "sconce/modules/testing/modules.pb.h"

namespace sconce::test {
namespace {

using ::testing::HasSubstr;

absl::StatusOr<ScheduledValueConfig> Curve(const std::string& fields) {
  return ParseConfig<ScheduledValueConfig>("curve {" + fields + "}");
}

TEST(ScheduledValueTest, IsAConstantOrElseTheFallback) {
  ScheduledValueConfig config;
  EXPECT_EQ(ValueAt(config, 1, 2, 7), 7);
  config.set_constant(0);
  EXPECT_EQ(ValueAt(config, 1, 2, 7), 0);
}

TEST(ScheduledValueTest, AnOverrideWithANumberReplacesTheCurve) {
  GridConfig config;
  ASSERT_OK(
      LoadConfig({.texts = {{"text", "size { curve { at: [0] value: [1] } }"}},
                  .overrides = {"size=0.5"}},
                 &config));
  EXPECT_EQ(ValueAt(config.size(), 0, 0), 0.5);
}

TEST(ScheduledValueTest, GoesThroughItsPointsAndIsFlatOutside) {
  const auto config = OrThrow(Curve("at: [10, 20, 40] value: [1, 3, 2]"));
  for (const auto& [step, value] : std::vector<std::pair<int, double>>{
           {0, 1}, {10, 1}, {15, 2}, {20, 3}, {30, 2.5}, {40, 2}, {99, 2}}) {
    EXPECT_EQ(ValueAt(config, 0, step), value) << step;
  }
}

TEST(ScheduledValueTest, CanFollowEpochs) {
  EXPECT_EQ(
      ValueAt(OrThrow(Curve("at: [0, 4] value: [0, 8] unit: EPOCHS")), 1, 1000),
      2);
}

TEST(ScheduledValueTest, HasFourShapes) {
  const auto at_a_quarter = [](const std::string& shape) {
    return ValueAt(OrThrow(Curve("at: [0, 4] value: [1, 81] shape: " + shape)),
                   0, 1);
  };
  EXPECT_DOUBLE_EQ(at_a_quarter("LINEAR"), 21);
  EXPECT_NEAR(at_a_quarter("COSINE"), 41 - 40 * std::sqrt(0.5), 1e-12);
  EXPECT_DOUBLE_EQ(at_a_quarter("EXPONENTIAL"), 3);
  EXPECT_DOUBLE_EQ(at_a_quarter("STAIRS"), 1);
}

TEST(ScheduledValueTest, RefusesABadCurve) {
  EXPECT_THAT(Curve(""), FailsWith(HasSubstr("curve.at")));
  EXPECT_THAT(Curve("at: [0, 1] value: [1]"),
              FailsWith(HasSubstr("has 2 items")));
  EXPECT_THAT(Curve("at: [1, 1] value: [1, 2]"),
              FailsWith(HasSubstr("must rise")));
  EXPECT_THAT(Curve("at: [0, 1] value: [1, 0] shape: EXPONENTIAL"),
              FailsWith(HasSubstr("cross 0")));
  EXPECT_THAT(Curve("at: [0, 1] value: [-1, 1] shape: EXPONENTIAL"),
              FailsWith(HasSubstr("cross 0")));
}

}  // namespace
}  // namespace sconce::test
