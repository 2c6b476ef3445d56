// Tests the resolving of a config, and the rules for changing it.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "sconce/config/print.h"
#include "sconce/trainer/callbacks/ema.pb.h"
#include "sconce/trainer/optim/adam.pb.h"
#include "sconce/trainer/options/lightning_options.h"
#include "sconce/trainer/options/resolve.h"
#include "sconce/trainer/options/resume_rules.h"
#include "sconce/trainer/testing/experiment.h"

namespace sconce::internal {
namespace {

using ::testing::ElementsAre;
using ::testing::Field;
using ::testing::IsEmpty;
using Overrides = std::vector<std::string>;

constexpr char kEma[] = "trainer.callbacks=[{ema {}}]";

bool Warmup(const ExperimentConfig& config) {
  return config.trainer().callbacks(0).GetExtension(ema).warmup();
}

std::vector<std::string> Refused(const Overrides& after,
                                 Continuation continuation) {
  std::vector<std::string> paths;
  for (const ConfigChange& change : BreakingChanges(
           TestConfig(), TestConfig(after), /*step=*/5, continuation))
    paths.push_back(change.path);
  return paths;
}

TEST(ResumeRulesTest, EachFieldSaysWhenItMayChange) {
  const Overrides changes = {"trainer.max_epochs=9",
                             "schedule.total_steps=7",
                             "data.path=/moved",
                             "data.workers=2",
                             "taps=[{path: 'body.0'}]",
                             "surgery=[{step: 5 path: 'body.0' freeze: true}]"};
  EXPECT_THAT(Refused(changes, Continuation::kResume), IsEmpty());
  const Overrides others = {"seed=8", "optimizer.lr=1",
                            "checkpoint.monitor=train/loss"};
  EXPECT_THAT(Refused(others, Continuation::kResume),
              ElementsAre("seed", "optimizer.lr", "checkpoint.monitor"));
  EXPECT_THAT(Refused(others, Continuation::kBranch), ElementsAre("seed"));
}

TEST(ResumeRulesTest, NotEvenABranchChangesTheKindOfOptimizerOrPastSurgery) {
  EXPECT_THAT(Refused({"optimizer=rmsprop",
                       "surgery=[{step: 4 path: 'body.0' freeze: true}]"},
                      Continuation::kBranch),
              ElementsAre("optimizer", "surgery"));
}

TEST(ResolveTest, ARunKeepsTheDefaultsOfItsFirstStart) {
  const ExperimentConfig given = TestConfig({kEma});
  const ExperimentConfig fresh = WithValuesOfRun(given, nullptr);
  EXPECT_EQ(fresh.checkpoint().top_k(), 1);
  EXPECT_TRUE(Warmup(fresh));

  const ExperimentConfig old =
      Migrated(TestConfig({kEma, "checkpoint.top_k=3"}));
  const ExperimentConfig resumed = WithValuesOfRun(given, &old);
  EXPECT_EQ(resumed.checkpoint().top_k(), 3);
  EXPECT_FALSE(Warmup(resumed));
  EXPECT_EQ(WithValuesOfRun(TestConfig({"checkpoint.top_k=2"}), &old)
                .checkpoint()
                .top_k(),
            2);
}

TEST(ResolveTest, WhatTheFindersFoundStandsWhileTheyAreOn) {
  const Overrides on = {"trainer.auto_lr_find=true",
                        "trainer.auto_scale_batch_size=true"};
  const ExperimentConfig former =
      WithFoundValues(TestConfig(on), {.batch_size = 16, .lr = 0.25});
  const ExperimentConfig kept = WithValuesOfRun(TestConfig(on), &former);
  EXPECT_EQ(kept.data().batch_size(), 16);
  EXPECT_EQ(kept.optimizer().GetExtension(adamw).lr(), 0.25);
  EXPECT_EQ(WithValuesOfRun(TestConfig(), &former).data().batch_size(), 5);
}

TEST(ResolveTest, RankCountsComeFromTheLauncher) {
  const RankPlace place = {.size = 6, .local_size = 2};
  const TrainerConfig trainer = WithRankCounts(TestConfig(), place).trainer();
  EXPECT_EQ(trainer.devices(), 2);
  EXPECT_EQ(trainer.num_nodes(), 3);
  EXPECT_ANY_THROW(WithRankCounts(TestConfig({"trainer.devices=4"}), place));
  EXPECT_EQ(PrintConfig(WithRankCounts(TestConfig(), {})),
            PrintConfig(TestConfig()));
}

TEST(LightningOptionsTest, StochasticWeightAvgAddsOneCallback) {
  constexpr char kOn[] = "trainer.stochastic_weight_avg=true";
  EXPECT_THAT(CallbacksOf(TestConfig({kOn, kEma}).trainer()),
              ElementsAre(Field(&NamedCallback::field, "trainer.callbacks[0]"),
                          Field(&NamedCallback::field,
                                "trainer.stochastic_weight_avg")));
  EXPECT_EQ(
      CallbacksOf(TestConfig({kOn, "trainer.callbacks=[{swa {}}]"}).trainer())
          .size(),
      1);
}

}  // namespace
}  // namespace sconce::internal
