// Which weights a run hands over, and that it never loses any.

#include <filesystem>
#include <optional>
#include <sstream>
#include <stdexcept>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "sconce/base/status.h"
#include "sconce/checkpoint/any_weights.h"
#include "sconce/checkpoint/checkpoint.h"
#include "sconce/checkpoint/run_result.h"
#include "sconce/trainer/testing/components.h"
#include "sconce/trainer/testing/experiment.h"

namespace sconce {
namespace {

namespace fs = std::filesystem;
using ::testing::Contains;
using ::testing::HasSubstr;

// The gain only rises, so the first validation, at step 4, is the best.
ExperimentConfig BestFirst(std::vector<std::string> overrides = {}) {
  overrides.insert(overrides.begin(), {"checkpoint.monitor=val/model/gain",
                                       "checkpoint.mode=min"});
  return TestConfig(overrides);
}

std::string StepOf(const fs::path& weights) {
  return OrThrow(ReadAnyWeights(weights)).metadata.at("step");
}

TEST(ResultTest, TheClosingLinesAndTheModelAreOfTheResult) {
  std::ostringstream out;
  const auto trainer = OrThrow(
      Trainer::Create(BestFirst(), {.run_dir = NewTestFolder(), .out = &out}));
  const RunSummary summary = OrThrow(trainer->Fit());
  EXPECT_THAT(out.str(),
              HasSubstr("The result is step 4, the best checkpoint:"));
  for (const Metrics& line : ReadMetricLines(trainer->run_dir())) {
    if (line.at("step") != 4) continue;
    for (const char* name : {"train/loss", "val/loss"})
      EXPECT_EQ(summary.metrics.at(name), line.at(name));
  }
  EXPECT_TRUE(trainer->model()->named_parameters()["body.0.weight"].equal(
      OrThrow(ReadAnyWeights(trainer->run_dir() / "model.safetensors"))
          .tensors.at("body.0.weight")));
}

TEST(ResultTest, AHandfulOfValidationSamplesChoosesNothing) {
  ExperimentConfig config = BestFirst();
  config.mutable_checkpoint()->clear_min_val_samples();
  const fs::path run_dir = NewTestFolder();
  EXPECT_EQ(OrThrow(FitQuietly(config, {.run_dir = run_dir})).result_step,
            kTestSteps);
  EXPECT_EQ(StepOf(run_dir), "12");
}

TEST(ResultTest, AKilledRunStandsForItsCheckpointsAndNotForAnEarlierEnd) {
  const fs::path run_dir = NewTestFolder();
  ASSERT_OK(
      FitQuietly(BestFirst({"checkpoint.mode=max", "trainer.max_epochs=1"}),
                 {.run_dir = run_dir}));
  const auto kill =
      AfterStep(10, [](RunHandle&) { throw std::runtime_error("killed"); });
  EXPECT_FALSE(FitQuietly(BestFirst({"checkpoint.mode=max"}),
                          {.run_dir = run_dir, .callbacks = {kill}})
                   .ok());
  EXPECT_EQ(StepOf(run_dir), "8");
  EXPECT_FALSE(fs::exists(run_dir / "model.safetensors"));
}

TEST(ResultTest, AReaderFollowsARotation) {
  const fs::path run_dir = NewTestFolder();
  const ExperimentConfig config =
      BestFirst({"checkpoint.mode=max", "trainer.max_epochs=5"});
  ASSERT_OK(FitUntilSignal(config, 4, {.run_dir = run_dir}));
  std::vector<std::string> asked;
  EXPECT_OK(ReadRunWeights(
      LocalFileSystem(), run_dir, RunWeights::kResult,
      [&](const fs::path& path) {
        asked.push_back(path.filename());
        if (asked.size() == 1)
          OrThrow(FitUntilSignal(config, 16, {.run_dir = run_dir}));
        return ReadCheckpoint(LocalFileSystem(), path).status();
      }));
  EXPECT_THAT(asked, testing::ElementsAre("step_000000004", "step_000000016"));
}

TEST(ResultTest, AChangedWeightsFileIsNoticed) {
  const fs::path run_dir = NewTestFolder();
  ASSERT_OK(FitQuietly(TestConfig({"trainer.enable_checkpointing=false"}),
                       {.run_dir = run_dir}));
  EXPECT_TRUE(OrThrow(VerifyRunWeights(LocalFileSystem(), run_dir)));
  std::string bytes = ReadTestFile(run_dir / "model.safetensors");
  bytes.back() ^= 1;
  WriteTestFile(run_dir / "model.safetensors", bytes);
  EXPECT_THAT(ReadAnyWeights(run_dir), FailsWith(HasSubstr("checksum")));
}

TEST(NothingIsLostTest, ARunThatStartsAgainKeepsItsOnlyWeights) {
  const fs::path run_dir = NewTestFolder();
  const ExperimentConfig config =
      TestConfig({"trainer.enable_checkpointing=false"});
  ASSERT_OK(FitUntilSignal(config, 7, {.run_dir = run_dir}));
  ASSERT_OK(FitUntilSignal(config, 2, {.run_dir = run_dir}));
  EXPECT_EQ(StepOf(run_dir / "model_step_7.safetensors"), "7");
}

TEST(NothingIsLostTest, ACopyOfARunDoesNotRotateItsCheckpoints) {
  const fs::path root = NewTestFolder();
  const ExperimentConfig config =
      TestConfig({"trainer.weights_save_path=" + (root / "far").string()});
  ASSERT_OK(FitUntilSignal(config, 5, {.run_dir = root / "run"}));
  fs::copy(root / "run", root / "copy",
           fs::copy_options::recursive | fs::copy_options::copy_symlinks);
  EXPECT_THAT(FitQuietly(config, {.run_dir = root / "copy"}),
              FailsWith(HasSubstr("leads to the checkpoints of the run")));
  fs::rename(root / "run", root / "moved");
  EXPECT_OK(FitQuietly(config, {.run_dir = root / "moved"}));
}

TEST(NothingIsLostTest, ANamedCheckpointStaysOutOfAnotherRun) {
  const fs::path other = NewTestFolder();
  ASSERT_OK(FitUntilSignal(TestConfig(), 1, {.run_dir = other}));
  const auto request = AfterStep(2, [&](RunHandle& run) {
    run.RequestCheckpoint("mine", other / "checkpoints");
  });
  EXPECT_FALSE(FitQuietly(TestConfig(),
                          {.run_dir = NewTestFolder(), .callbacks = {request}})
                   .ok());
  EXPECT_THAT(CheckpointNames(other), testing::ElementsAre("step_000000001"));
}

TEST(NothingIsLostTest, AFailingStepFirstSaves) {
  const fs::path run_dir = NewTestFolder();
  EXPECT_FALSE(
      FitQuietly(TestConfig({"model.throw_at=7"}), {.run_dir = run_dir}).ok());
  EXPECT_THAT(CheckpointNames(run_dir), Contains("step_000000006"));
}

// Fails the model's next forward pass after `step`, which is its validation.
class BreakValidation : public Callback {
 public:
  explicit BreakValidation(std::int64_t step) : step_(step) {}

  void OnEvaluationStart(RunHandle& run) override {
    if (run.progress().step != step_) return;
    tap_.emplace(OrThrow(run.monitor().AddTap(
        "body.3",
        {[](auto&&...) { throw std::runtime_error("bad sample"); }})));
  }

 private:
  std::int64_t step_;
  std::optional<TapHandle> tap_;
};

TEST(NothingIsLostTest, AFailingValidationFirstSavesAndIsMadeAtTheNextStart) {
  const ExperimentConfig config =
      TestConfig({"trainer.callbacks=[{ema {}}, {early_stopping {}}]",
                  "trainer.log_every_n_steps=100"});
  const fs::path reference = NewTestFolder();
  ASSERT_OK(FitQuietly(config, {.run_dir = reference}));
  for (const int step : {4, 12}) {
    const fs::path run_dir = NewTestFolder();
    EXPECT_THAT(
        FitQuietly(config,
                   {.run_dir = run_dir,
                    .callbacks = {std::make_shared<BreakValidation>(step)}}),
        FailsWith(HasSubstr("bad sample")));
    std::ostringstream out;
    ASSERT_OK(FitQuietly(config, {.run_dir = run_dir, .out = &out}));
    EXPECT_THAT(out.str(), HasSubstr(absl::StrCat("Resuming at step ", step)));
    EXPECT_EQ(ReadTestFile(run_dir / "model.safetensors"),
              ReadTestFile(reference / "model.safetensors"));
    EXPECT_EQ(LoggedValues(run_dir, "val/loss"),
              LoggedValues(reference, "val/loss"));
  }
}

TEST(NothingIsLostTest, ALastBatchOfOneTrainsUnderBatchNorm) {
  const ExperimentConfig config = TestConfig({"data.batch_size=17"});
  const fs::path reference = NewTestFolder();
  EXPECT_EQ(OrThrow(FitQuietly(config, {.run_dir = reference})).step, 6);
  const fs::path run_dir = NewTestFolder();
  ASSERT_OK(FitUntilSignal(config, 3, {.run_dir = run_dir}));
  ASSERT_OK(FitQuietly(config, {.run_dir = run_dir}));
  ExpectSameResults(run_dir, reference);
}

}  // namespace
}  // namespace sconce
