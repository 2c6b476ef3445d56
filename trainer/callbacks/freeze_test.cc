#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <filesystem>
#include <string>
#include <vector>

#include "sconce/base/status.h"
#include "sconce/base/testing/helpers.h"
#include "sconce/modules/find.h"
#include "sconce/modules/layers/sequential.h"
#include "sconce/modules/surgery.h"
#include "sconce/modules/tree/frozen_batch_norms.h"
#include "sconce/registry/registry.h"
#include "sconce/trainer/testing/components.pb.h"
#include "sconce/trainer/testing/experiment.h"

namespace sconce {
namespace {

namespace fs = std::filesystem;
namespace nn = torch::nn;
using ::testing::ElementsAre;

constexpr char kFromTwoUntilTen[] =
    "trainer.callbacks=[{freeze { train_bn: false from_step: 2 until_step: 10 "
    "}}]";

// Notes the steps, counted from 1, that change the norm's statistics.
class Changes : public Callback {
 public:
  void OnStepStart(RunHandle& run) override { before_ = Mean(run); }
  void OnStepEnd(RunHandle& run) override {
    if (!Mean(run).equal(before_)) steps.push_back(run.progress().step);
  }

  std::vector<std::int64_t> steps;

 private:
  static at::Tensor Mean(RunHandle& run) {
    return OrThrow(FindTensor(run.model(), "body.1.running_mean")).clone();
  }

  at::Tensor before_;
};

std::vector<std::int64_t> StepsThatChangeStatistics(
    const std::vector<std::string>& overrides,
    const fs::path& run_dir = NewTestFolder()) {
  const auto changes = std::make_shared<Changes>();
  EXPECT_OK(FitQuietly(TestConfig(overrides),
                       {.run_dir = run_dir, .callbacks = {changes}}));
  return changes->steps;
}

TEST(FrozenBatchNormTest, KeepsItsStatisticsUntilItIsThawed) {
  EXPECT_THAT(StepsThatChangeStatistics({kFromTwoUntilTen}),
              ElementsAre(1, 2, 11, 12));
  EXPECT_THAT(StepsThatChangeStatistics(
                  {"surgery=[{step: 1 path: 'body.1' freeze: true}, "
                   "{step: 11 path: 'body.1' freeze: false}]"}),
              ElementsAre(1, 12));
  EXPECT_EQ(
      StepsThatChangeStatistics({"trainer.callbacks=[{freeze {}}]"}).size(),
      kTestSteps);
}

TEST(FrozenBatchNormTest, StaysFrozenOnAResumeAndThawsInABranchWithoutFreeze) {
  const fs::path run = NewTestFolder();
  ASSERT_OK(
      FitUntilSignal(TestConfig({kFromTwoUntilTen}), 8, {.run_dir = run}));
  EXPECT_THAT(StepsThatChangeStatistics(
                  {"trainer.resume_from_checkpoint=" +
                   (run / "checkpoints/step_000000008").string()}),
              ElementsAre(9, 10, 11, 12));
  EXPECT_THAT(StepsThatChangeStatistics({kFromTwoUntilTen}, run),
              ElementsAre(11, 12));
}

TEST(FrozenBatchNormTest, OneWithoutParametersFollowsItsParent) {
  const nn::BatchNorm1d norm(nn::BatchNorm1dOptions(2).affine(false));
  Sequential net(std::make_shared<Sequential>(nn::Linear(2, 2), norm),
                 nn::Linear(2, 2));
  const auto trains = [&] {
    const internal::FrozenBatchNorms frozen(net);
    return norm->is_training();
  };
  EXPECT_TRUE(trains());
  ASSERT_OK(Freeze(net, "0"));
  EXPECT_FALSE(trains());
  EXPECT_TRUE(norm->is_training());
}

// It uses nothing but the public interface.
class HoldNorm : public Callback {
 public:
  using Config = test::HoldNormConfig;

  explicit HoldNorm(const Config& /*config*/) {}

  void OnStepStart(RunHandle& run) override {
    if (run.progress().step == 2)
      run.Freeze(FindParameters(run.model(), "body.1.*").names());
  }
};

SCONCE_REGISTER(Callback, HoldNorm);

TEST(FreezeTest, AnotherRepositorysCallbackCanDoTheSame) {
  constexpr char kHold[] = "trainer.callbacks=[{hold_norm {}}]";
  const fs::path run = NewTestFolder();
  ASSERT_OK(FitUntilSignal(TestConfig({kHold}), 8, {.run_dir = run}));
  const std::string branch = "trainer.resume_from_checkpoint=" +
                             (run / "checkpoints/step_000000008").string();
  EXPECT_THAT(StepsThatChangeStatistics({branch}), ElementsAre(9, 10, 11, 12));
  EXPECT_THAT(StepsThatChangeStatistics({branch, kHold}), ElementsAre());
  EXPECT_THAT(StepsThatChangeStatistics({kHold}, run), ElementsAre());
  EXPECT_THAT(
      FitQuietly(
          TestConfig(),
          {.run_dir = NewTestFolder(),
           .callbacks = {AfterStep(
               1, [](RunHandle& handle) { handle.Freeze({"absent"}); })}}),
      FailsWith(testing::HasSubstr("no parameter \"absent\"")));
}

TEST(FreezeTest, WarnsIfItStartsAfterTheEnd) {
  const fs::path run = NewTestFolder();
  ASSERT_OK(
      FitQuietly(TestConfig({"trainer.callbacks=[{freeze { from_step: 12 }}]"}),
                 {.run_dir = run}));
  EXPECT_THAT(ReadTestFile(run / "train.log"),
              testing::HasSubstr("freeze is idle"));
}

}  // namespace
}  // namespace sconce
