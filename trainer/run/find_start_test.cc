#include "sconce/trainer/run/find_start.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <filesystem>
#include <string>
#include <vector>

#include "sconce/base/status.h"
#include "sconce/trainer/run/checkpoint_parts.h"
#include "sconce/trainer/testing/experiment.h"

namespace sconce::internal {
namespace {

namespace fs = std::filesystem;
using ::testing::HasSubstr;

Start Found(const fs::path& run_dir,
            const std::vector<std::string>& overrides = {}) {
  const auto folder = OrThrow(RunFolder::Reopen(LocalFileSystem(), run_dir));
  Console console(nullptr);
  return FindStart(TestConfig(overrides), folder.get(), LocalFileSystem(),
                   console);
}

fs::path StoppedAt(int step, const std::vector<std::string>& overrides = {}) {
  fs::path run = NewTestFolder();
  OrThrow(FitUntilSignal(TestConfig(overrides), step, {.run_dir = run}));
  return run;
}

TEST(FindStartTest, AnEmptyFolderStartsAtStepZero) {
  const Start start = Found(NewTestFolder());
  EXPECT_FALSE(start.finished.has_value() || start.resume.has_value());
  EXPECT_EQ(start.config.checkpoint().top_k(), 1);
}

TEST(FindStartTest, AStoppedRunResumesWithItsOwnValues) {
  const Start start = Found(StoppedAt(6, {"checkpoint.top_k=3"}));
  const Progress progress = ProgressIn(start.resume.value().checkpoint);
  EXPECT_EQ(std::vector({progress.step, progress.epoch, progress.position}),
            std::vector<std::int64_t>({6, 1, 10}));
  EXPECT_FALSE(start.resume->is_branch());
  EXPECT_EQ(start.config.checkpoint().top_k(), 3);
}

TEST(FindStartTest, AFinishedRunGoesOnOnlyUnderHigherLimits) {
  const fs::path run = StoppedAt(kTestSteps);
  EXPECT_EQ(Found(run).finished.value().step, kTestSteps);
  EXPECT_EQ(Found(run, {"trainer.max_epochs=4"}).resume.value().checkpoint.step,
            kTestSteps);
}

TEST(FindStartTest, ADamagedCheckpointGivesWayToTheOneBefore) {
  const fs::path run = StoppedAt(6);
  WriteTestFile(run / "checkpoints/step_000000006/optimizer.safetensors",
                "cut");
  EXPECT_EQ(Found(run).resume.value().checkpoint.step, 4);
}

TEST(FindStartTest, AnotherLearningRateNeedsABranch) {
  const fs::path run = StoppedAt(6);
  EXPECT_THAT(CatchAsStatus([&] { Found(run, {"optimizer.lr=1"}); }),
              FailsWith(HasSubstr("optimizer.lr: 0.05 -> 1")));
  EXPECT_TRUE(Found(NewTestFolder(),
                    {"optimizer.lr=1",
                     "trainer.resume_from_checkpoint=" +
                         (run / "checkpoints/step_000000006").string()})
                  .resume.value()
                  .is_branch());
}

TEST(CheckpointPartsTest, AVersion1CheckpointSaysWhatItsFreezeCallbackHeld) {
  const Checkpoint stored =
      OrThrow(ReadCheckpoint(LocalFileSystem(),
                             "trainer/tests/testdata/runs/run_v1_all_parts/"
                             "checkpoints/step_000000008"));
  std::vector<std::string> frozen;
  StateRegistry state;
  state.Add("frozen", &frozen);
  ASSERT_OK(state.Restore(MigratedTrainerPart(stored), Strictness::kLenient));
  EXPECT_THAT(frozen, testing::ElementsAre("body.0.weight"));
}

}  // namespace
}  // namespace sconce::internal
