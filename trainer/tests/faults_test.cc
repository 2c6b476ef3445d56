// Runs on failing disks, with damaged files, and with numbers gone bad.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <filesystem>
#include <functional>
#include <sstream>
#include <string>

#include "sconce/base/status.h"
#include "sconce/base/testing/faulty_file_system.h"
#include "sconce/checkpoint/any_weights.h"
#include "sconce/checkpoint/checkpoint.h"
#include "sconce/modules/find.h"
#include "sconce/trainer/testing/experiment.h"

namespace sconce {
namespace {

namespace fs = std::filesystem;
using ::testing::AllOf;
using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

// Three saves, so that one is rotated away.
ExperimentConfig ShortRun() {
  return TestConfig({"trainer.max_steps=5", "checkpoint.every_n_steps=2",
                     "checkpoint.top_k=0", "trainer.log_every_n_steps=1"});
}

// Sets a fault at the nth file operation, for each n, and then runs again on a
// sound disk. `check` sees how the first try ended.
void TryEachOperation(
    const std::function<void(FaultyFileSystem&, int n)>& set_fault,
    const std::function<void(const absl::Status&)>& check) {
  const fs::path reference = NewTestFolder();
  ASSERT_OK(FitQuietly(ShortRun(), {.run_dir = reference}));
  for (int n = 1;; ++n) {
    SCOPED_TRACE(n);
    const fs::path run_dir = NewTestFolder() / "run";
    FaultyFileSystem files;
    set_fault(files, n);
    const auto first =
        FitQuietly(ShortRun(), {.run_dir = run_dir, .files = &files});
    if (!files.triggered()) {
      EXPECT_GT(n, 100);
      return;
    }
    check(first.status());
    std::ostringstream out;
    ASSERT_OK(FitQuietly(ShortRun(), {.run_dir = run_dir, .out = &out}));
    ASSERT_THAT(out.str(), testing::Not(HasSubstr("warning")));
    ExpectSameResults(run_dir, reference);
    if (testing::Test::HasFailure()) return;
    fs::remove_all(run_dir);
  }
}

class PowerCutTest : public testing::TestWithParam<Survives> {};

TEST_P(PowerCutTest, AtAnyOperationTheRunStillEndsTheSame) {
  TryEachOperation(
      [](FaultyFileSystem& files, int n) { files.CutPowerAt(n, GetParam()); },
      [](const absl::Status& status) { EXPECT_FALSE(status.ok()); });
}

INSTANTIATE_TEST_SUITE_P(Each, PowerCutTest,
                         testing::Values(Survives::kNothingElse,
                                         Survives::kFolderChanges));

TEST(FaultsTest, AFullDiskIsReportedAndLosesNothing) {
  TryEachOperation([](FaultyFileSystem& files, int n) { files.FillDiskAt(n); },
                   [](const absl::Status& status) {
                     EXPECT_THAT(status, FailsWith(HasSubstr("No space left")));
                   });
}

TEST(FaultsTest, ABackgroundErrorEndsTheRunAfterASecondTry) {
  const fs::path run_dir = NewTestFolder();
  FaultyFileSystem files;
  const auto hold = [&](RunHandle&) { files.Hold("checkpoints"); };
  const auto fail = [&](RunHandle&) {
    files.WaitUntilHeld();
    files.FailOnceAt(1);
    files.Release();
  };
  // No line is logged, so only the save can meet the fault.
  const ExperimentConfig config =
      TestConfig({"checkpoint.every_n_steps=2", "trainer.log_every_n_steps=100",
                  "trainer.check_val_every_n_epoch=100"});
  EXPECT_THAT(
      FitQuietly(config, {.run_dir = run_dir,
                          .callbacks = {AfterStep(1, hold), AfterStep(3, fail)},
                          .files = &files}),
      FailsWith(
          AllOf(HasSubstr("could not save"), HasSubstr("a second try saved"))));
  ASSERT_EQ(CheckpointNames(run_dir).size(), 1);
  EXPECT_OK(VerifyCheckpoint(
      files, run_dir / "checkpoints" / CheckpointNames(run_dir)[0]));
  EXPECT_THAT(ReadTestFile(run_dir / "train.log"), HasSubstr("could not save"));
}

TEST(FaultsTest, ASaveHasItsOwnStepsValuesWhileTrainingGoesOn) {
  const fs::path run_dir = NewTestFolder();
  FaultyFileSystem files;
  at::Tensor at_the_save;
  const auto hold = [&](RunHandle& run) {
    at_the_save =
        OrThrow(FindTensor(run.model(), "body.0.weight")).detach().clone();
    files.Hold("checkpoints");
  };
  const auto release = [&](RunHandle&) {
    files.WaitUntilHeld();
    files.Release();
  };
  ASSERT_OK(
      FitQuietly(TestConfig({"checkpoint.top_k=-1"}),
                 {.run_dir = run_dir,
                  .callbacks = {AfterStep(4, hold), AfterStep(7, release)},
                  .files = &files}));
  EXPECT_TRUE(OrThrow(ReadAnyWeights(run_dir / "checkpoints/step_000000004"))
                  .tensors.at("body.0.weight")
                  .equal(at_the_save));
}

void FlipAByte(const fs::path& path) {
  std::string bytes = ReadTestFile(path);
  bytes[bytes.size() / 2] ^= 1;
  WriteTestFile(path, bytes);
}

TEST(FaultsTest, ADamagedFileIsNamedAndTheCheckpointBeforeIsUsed) {
  const fs::path reference = NewTestFolder();
  ASSERT_OK(FitQuietly(TestConfig(), {.run_dir = reference}));
  for (const std::string name :
       {"manifest.json", "model.safetensors", "model_state.safetensors",
        "optimizer.safetensors", "trainer.safetensors"}) {
    const fs::path run_dir = NewTestFolder();
    ASSERT_OK(FitUntilSignal(TestConfig(), 6, {.run_dir = run_dir}));
    FlipAByte(run_dir / "checkpoints/step_000000006" / name);
    std::ostringstream out;
    ASSERT_OK(FitQuietly(TestConfig(), {.run_dir = run_dir, .out = &out}));
    EXPECT_THAT(out.str(), AllOf(HasSubstr("step_000000006/" + name),
                                 HasSubstr("Resuming at step 4")));
    EXPECT_THAT(CheckpointNames(run_dir), Contains("damaged_step_000000006"));
    ExpectSameResults(run_dir, reference);
  }
}

TEST(FaultsTest, WithNoWholeCheckpointItStopsRatherThanStartAgain) {
  const fs::path run_dir = NewTestFolder();
  ASSERT_OK(FitUntilSignal(TestConfig(), 3, {.run_dir = run_dir}));
  FlipAByte(run_dir / "checkpoints/step_000000003/model.safetensors");
  for (int attempt = 0; attempt < 2; ++attempt) {
    EXPECT_THAT(FitQuietly(TestConfig(), {.run_dir = run_dir}),
                FailsWith(HasSubstr("model.safetensors")));
  }
  EXPECT_EQ(ReadMetricLines(run_dir).size(), 1);
}

TEST(FaultsTest, ADamagedBestCheckpointIsNotTested) {
  const fs::path run_dir = NewTestFolder();
  const ExperimentConfig config =
      TestConfig({"checkpoint.monitor=val/model/gain", "checkpoint.mode=min"});
  ASSERT_OK(FitUntilSignal(config, 9, {.run_dir = run_dir}));
  FlipAByte(run_dir / "checkpoints/step_000000004/model.safetensors");
  std::ostringstream out;
  EXPECT_EQ(OrThrow(FitQuietly(config, {.run_dir = run_dir, .out = &out}))
                .tested_step,
            12);
  EXPECT_THAT(out.str(), HasSubstr("step_000000004/model.safetensors"));
}

TEST(FaultsTest, NanNamesItsStepAndNeverReplacesAGoodCheckpoint) {
  for (const auto& [fault, message] :
       {std::pair("model.nan_loss_at=7", "nan at step 7"),
        {"model.nan_weight_at=10",
         "body.0.bias was no longer finite at step 10"}}) {
    const fs::path run_dir = NewTestFolder();
    EXPECT_THAT(
        FitQuietly(
            TestConfig({fault, "checkpoint={ every_n_steps: 5 top_k: 0 }"}),
            {.run_dir = run_dir}),
        FailsWith(HasSubstr(message)));
    EXPECT_THAT(CheckpointNames(run_dir), ElementsAre("step_000000005"));
    EXPECT_FALSE(fs::exists(run_dir / "model.safetensors"));
  }
}

TEST(FaultsTest, NanCanBeAllowedAndThenNeverRanks) {
  const fs::path run_dir = NewTestFolder();
  const RunSummary summary = OrThrow(FitQuietly(
      TestConfig({"model.nan_loss_at=6", "trainer.terminate_on_nan=false"}),
      {.run_dir = run_dir}));
  EXPECT_TRUE(std::isnan(ReadMetricLines(run_dir).back().at("train/loss")));
  EXPECT_EQ(summary.tested_step, 4);
}

TEST(FaultsTest, AModelsErrorNamesItsStep) {
  EXPECT_THAT(FitQuietly(TestConfig({"model.throw_at=6"}),
                         {.run_dir = NewTestFolder()}),
              FailsWith("step 6: the model broke"));
}

}  // namespace
}  // namespace sconce
