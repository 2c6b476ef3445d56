#include "sconce/trainer/setup/finders.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <cstdint>

#include "sconce/trainer/load/build.h"
#include "sconce/trainer/setup/searches.h"
#include "sconce/trainer/testing/experiment.h"

namespace sconce::internal {
namespace {

TEST(SearchesTest, TheBatchSizeIsTheLargestThatFits) {
  for (std::int64_t room = 0; room <= 70; ++room) {
    const auto fits = [room](std::int64_t size) { return size <= room; };
    const std::int64_t power =
        room == 0 ? 0 : std::int64_t{1} << std::ilogb(room);
    EXPECT_EQ(LargestFitting(50, /*bisect=*/true, fits),
              std::min<std::int64_t>(room, 50));
    EXPECT_EQ(LargestFitting(50, /*bisect=*/false, fits),
              room >= 50 ? 50 : power);
  }
}

TEST(SearchesTest, TheLearningRateIsWhereTheLossFallsFastest) {
  std::vector<RatePoint> curve;
  for (int i = -80; i <= 0; ++i)
    curve.push_back({std::pow(10, i / 10.0), -std::tanh((i + 30) / 10.0)});
  EXPECT_NEAR(SteepestRate(curve).value(), 1e-3, 1e-9);
  EXPECT_EQ(SteepestRate(SweepRates([](double lr) { return 1 + lr; })),
            std::nullopt);
}

TEST(SearchesTest, TheSweepEndsOnceTheLossDiverges) {
  EXPECT_EQ(SweepRates([](double) { return 1; }).size(), 100);
  EXPECT_LT(SweepRates([](double lr) { return lr < 1e-3 ? 1 : 1e6; }).back().lr,
            2e-3);
}

TEST(FindersTest, ReturnOnlyWhatWasAskedFor) {
  Console console(nullptr);
  const auto find = [&](const std::vector<std::string>& overrides) {
    const ExperimentConfig config = TestConfig(overrides);
    return RunFinders(BuildData(config), config, console);
  };
  const Findings size = find({"trainer.auto_scale_batch_size=true"});
  EXPECT_EQ(size.values.batch_size, 18);
  EXPECT_EQ(size.values.lr, std::nullopt);
  const Findings rate = find({"trainer.auto_lr_find=true"});
  EXPECT_EQ(rate.values.batch_size, std::nullopt);
  EXPECT_THAT(rate.lr_curve, testing::StartsWith("lr,loss\n1e-08,"));
}

}  // namespace
}  // namespace sconce::internal
