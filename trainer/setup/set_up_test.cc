#include "sconce/trainer/setup/set_up.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <filesystem>
#include <string>
#include <vector>

#include "sconce/base/status.h"
#include "sconce/trainer/testing/experiment.h"

namespace sconce::internal {
namespace {

namespace fs = std::filesystem;

std::unique_ptr<PreparedRun> SetUpIn(
    const fs::path& run_dir, const std::vector<std::string>& overrides = {}) {
  return SetUpRun(TestConfig(overrides), {.run_dir = run_dir, .out = nullptr},
                  /*own_loop=*/false);
}

TEST(SetUpTest, ResolvesTheSchedulesLengthButDoesNotStoreIt) {
  const auto run = SetUpIn(NewTestFolder());
  EXPECT_EQ(run->built.components->config.schedule().total_steps(), kTestSteps);
  EXPECT_FALSE(run->built.notes.stored_config.schedule().has_total_steps());
  EXPECT_EQ(run->strategy->size(), 1);
  EXPECT_TRUE(run->outputs.writes());
}

TEST(SetUpTest, RestoresAStoppedRunAndBuildsNothingForAFinishedOne) {
  const fs::path dir = NewTestFolder();
  ASSERT_OK(FitUntilSignal(TestConfig(), 5, {.run_dir = dir}));
  {
    const auto run = SetUpIn(dir);
    EXPECT_EQ(run->built.state.progress.step, 5);
    EXPECT_EQ(run->built.state.latest.validated_step, 4);
    EXPECT_EQ(run->resumed.value().result_step, 4);
  }
  ASSERT_OK(FitQuietly(TestConfig(), {.run_dir = dir}));
  const auto run = SetUpIn(dir);
  EXPECT_EQ(run->finished.value().step, kTestSteps);
  EXPECT_EQ(run->built.components, nullptr);
}

TEST(SetUpTest, MakesNoFolderForAMistakeAtAnyStageOrForFastDevRun) {
  const fs::path dir = NewTestFolder() / "run";
  for (const char* const mistake :
       {"trainer.limit_val_batches=0.01", "taps=[{path: 'absent'}]",
        "checkpoint.monitor=val/no_loss",
        "surgery=[{step: 9 path: 'absent' freeze: true}]",
        "trainer.callbacks=[{freeze { match: 'absent' }}]"}) {
    EXPECT_ANY_THROW(SetUpIn(dir, {mistake})) << mistake;
  }
  EXPECT_FALSE(SetUpIn(dir, {"trainer.fast_dev_run=1"})->outputs.writes());
  EXPECT_FALSE(fs::exists(dir));
}

}  // namespace
}  // namespace sconce::internal
