#include "sconce/trainer/optim/schedule.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <optional>
#include <string>
#include <vector>

#include "sconce/base/status.h"
#include "sconce/base/testing/helpers.h"
#include "sconce/checkpoint/state.h"
#include "sconce/config/load.h"

namespace sconce {
namespace {

using ::testing::HasSubstr;
using Values = std::vector<double>;

absl::StatusOr<Schedule> Parse(
    const std::string& text,
    std::optional<std::int64_t> steps_per_epoch = std::nullopt) {
  ABSL_ASSIGN_OR_RETURN(const auto config, ParseConfig<ScheduleConfig>(text));
  return Schedule::FromConfig(config, steps_per_epoch);
}

auto Are(const Values& values) {
  return testing::Pointwise(testing::DoubleNear(1e-12), values);
}

// An epoch has two steps.
void ExpectFactors(const std::string& text, const Values& expected) {
  const Schedule schedule = OrThrow(Parse(text, 2));
  Values factors(expected.size());
  for (std::size_t i = 0; i < factors.size(); ++i)
    factors[i] = schedule.Factor(i);
  EXPECT_THAT(factors, Are(expected)) << text;
}

Values FactorsAfter(Schedule schedule, const Values& scores) {
  Values factors;
  for (const double score : scores) {
    schedule.Observe(score);
    factors.push_back(schedule.Factor(0));
  }
  return factors;
}

Values PlateauFactors(const std::string& fields, const Values& scores) {
  return FactorsAfter(OrThrow(Parse("plateau { factor: 0.5 " + fields + " }")),
                      scores);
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

TEST(ScheduleTest, OnlyCurvesThatSpanTheRunNeedALength) {
  const auto needs_length = [](const char* text) {
    return Schedule::NeedsLength(OrThrow(ParseConfig<ScheduleConfig>(text)));
  };
  for (const char* text : {"cosine {}", "linear {}", "one_cycle {}"}) {
    EXPECT_TRUE(needs_length(text)) << text;
    EXPECT_THAT(Parse(text), FailsWith(HasSubstr("total_steps")));
  }
  for (const char* text :
       {"", "constant {}", "linear { total_iters: 3 }", "step { step_size: 2 }",
        "multi_step { milestones: 2 }", "exponential { gamma: 0.5 }",
        "cosine_restarts { t_0: 2 }", "plateau {}"}) {
    EXPECT_FALSE(needs_length(text)) << text;
    EXPECT_OK(Parse(text));
  }
}

TEST(ScheduleTest, EachCurveHasItsShape) {
  ExpectFactors("constant {}", {1, 1, 1});
  ExpectFactors("constant { factor: 0.5 total_iters: 2 }", {0.5, 0.5, 1});
  ExpectFactors("total_steps: 4 linear {}", {1, 0.75, 0.5, 0.25, 0.25});
  ExpectFactors("linear { start_factor: 0.2 end_factor: 1 total_iters: 2 }",
                {0.2, 0.6, 1, 1});
  ExpectFactors("step { step_size: 2 }", {1, 1, 0.1, 0.1, 0.01});
  ExpectFactors("multi_step { milestones: [3, 1, 3] gamma: 0.5 }",
                {1, 0.5, 0.5, 0.125, 0.125});
  ExpectFactors("exponential { gamma: 0.5 }", {1, 0.5, 0.25, 0.125});
  ExpectFactors("cosine_restarts { t_0: 3 }", {1, 0.75, 0.25, 1, 0.75});
  ExpectFactors("cosine_restarts { t_0: 1 t_mult: 3 floor: 0.2 }",
                {1, 1, 0.8, 0.4, 1});
}

TEST(ScheduleTest, AGivenLengthFreezesAnyCurve) {
  ExpectFactors("total_steps: 2 exponential { gamma: 0.5 }", {1, 0.5, 0.5});
}

TEST(ScheduleTest, TheWarmUpLeadsToTheCurvesStart) {
  ExpectFactors("warmup_steps: 2 exponential { gamma: 0.5 }", {0.5, 1, 1, 0.5});
  ExpectFactors("warmup_steps: 2 total_steps: 12 one_cycle {}",
                {0.02, 0.04, 0.04, 0.52, 1});
}

TEST(ScheduleTest, ACurveCanCountEpochs) {
  ExpectFactors("interval: EPOCH exponential { gamma: 0.5 }",
                {1, 1, 0.5, 0.5, 0.25});
  ExpectFactors("interval: EPOCH total_steps: 5 cosine {}",
                {1, 1, 0.75, 0.75, 0.25, 0.25, 0.25});
  ExpectFactors("interval: EPOCH warmup_steps: 3 total_steps: 6 linear {}",
                {1.0 / 3, 2.0 / 3, 1, 1, 0.5, 0.5, 0.5});
  const std::string text = "interval: EPOCH exponential { gamma: 0.5 }";
  EXPECT_EQ(OrThrow(Parse(text, 100)).Factor(7, /*epoch=*/2), 0.25);
  EXPECT_THAT(Parse(text), FailsWith(HasSubstr("interval")));
}

TEST(ScheduleTest, OneCycleMovesTheMomentumAgainstTheRate) {
  const std::string text =
      "total_steps: 6 one_cycle { pct_start: 0.5 div_factor: 5 "
      "final_div_factor: 2 ";
  ExpectFactors(text + "}", {0.2, 0.6, 1, 0.775, 0.325, 0.1, 0.1});
  ExpectFactors(text + "anneal_strategy: LINEAR }", {0.2, 0.6, 1, 0.7, 0.4});
  ExpectFactors(text + "three_phase: true }", {0.2, 0.6, 1, 0.6, 0.2, 0.1});
  const Schedule schedule = OrThrow(Parse(text + "}"));
  Values momenta(6);
  for (int step = 0; step < 6; ++step)
    momenta[step] = *schedule.Momentum(step, 0);
  EXPECT_THAT(momenta, Are({0.95, 0.9, 0.85, 0.875, 0.925, 0.95}));
  EXPECT_FALSE(OrThrow(Parse(text + "cycle_momentum: false }")).Momentum(0, 0));
  EXPECT_FALSE(Schedule().Momentum(0, 0));
}

TEST(ScheduleTest, OneCycleStaysInRangeInTheShortestRuns) {
  for (const char* fields : {"", "pct_start: 0.5", "pct_start: 1",
                             "pct_start: 0.5 three_phase: true"}) {
    for (int steps = 1; steps < 6; ++steps) {
      const Schedule schedule = OrThrow(
          Parse("warmup_steps: 1 total_steps: " + std::to_string(steps) +
                " one_cycle { " + fields + " }"));
      for (int step = 0; step < steps; ++step) {
        EXPECT_NEAR(schedule.Factor(step), 0.5, 0.5);
        EXPECT_NEAR(*schedule.Momentum(step, 0), 0.9, 0.051);
      }
    }
  }
}

TEST(PlateauTest, LowersTheRateWhenPatienceRunsOut) {
  EXPECT_THAT(PlateauFactors("patience: 1", {3, 3, 2, 2, NAN, 2, 2}),
              Are({1, 1, 1, 1, 0.5, 0.5, 0.25}));
  EXPECT_THAT(
      PlateauFactors("patience: 0 cooldown: 1 floor: 0.3", {1, 1, 1, 1}),
      Are({1, 0.5, 0.5, 0.3}));
  EXPECT_THAT(PlateauFactors("patience: 0 mode: MAX threshold: 0.5", {4, 5, 7}),
              Are({1, 0.5, 0.5}));
  EXPECT_THAT(PlateauFactors("patience: 0 threshold: 0.5 threshold_mode: ABS",
                             {4, 3, 2.75}),
              Are({1, 1, 0.5}));
}

TEST(PlateauTest, GoesOnFromItsStateAtAnyPoint) {
  const std::string text = "plateau { patience: 1 cooldown: 2 }";
  const Values scores = {2, 1, 1.5, 1.5, 1.5, 1.5, 1.5, 1.5, 0.5, 1, 1};
  const Values unbroken = FactorsAfter(OrThrow(Parse(text)), scores);
  for (std::size_t stop = 0; stop < scores.size(); ++stop) {
    Schedule first = OrThrow(Parse(text));
    Schedule second = OrThrow(Parse(text));
    StateRegistry saved;
    StateRegistry restored;
    first.DeclareState(saved);
    second.DeclareState(restored);
    FactorsAfter(first, {scores.begin(), scores.begin() + stop});
    ASSERT_OK(restored.Restore(OrThrow(saved.Capture())));
    EXPECT_EQ(FactorsAfter(second, {scores.begin() + stop, scores.end()}),
              Values(unbroken.begin() + stop, unbroken.end()));
  }
}

TEST(PlateauTest, IsTheOnlyCurveWithAMetricOrState) {
  EXPECT_EQ(OrThrow(Parse("plateau {}")).monitor(), "val/loss");
  Schedule stateless = OrThrow(Parse("total_steps: 2 cosine {}"));
  EXPECT_EQ(stateless.monitor(), "");
  const StateRegistry state;
  stateless.DeclareState(state);
  const TensorFile captured = OrThrow(state.Capture());
  EXPECT_TRUE(captured.tensors.empty() && captured.metadata.empty());
}

TEST(ScheduleTest, RefusesContradictions) {
  EXPECT_THAT(Parse(R"(plateau { monitor: "val/accuracy" })"),
              FailsWith(HasSubstr("set mode")));
  EXPECT_THAT(Parse("total_steps: 5 plateau {}"),
              FailsWith(HasSubstr("total_steps")));
  EXPECT_THAT(Parse("one_cycle { three_phase: true pct_start: 0.6 }"),
              FailsWith(HasSubstr("pct_start")));
  EXPECT_THAT(Parse("step {}"), FailsWith(HasSubstr("step_size")));
}

}  // namespace
}  // namespace sconce
