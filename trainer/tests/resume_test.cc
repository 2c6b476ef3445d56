// Starting a run again: after a stop, with another config, from elsewhere.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <csignal>
#include <filesystem>
#include <random>
#include <sstream>
#include <string>
#include <vector>

#include "sconce/base/status.h"
#include "sconce/checkpoint/formats/weights.h"
#include "sconce/trainer/testing/experiment.h"

namespace sconce {
namespace {

namespace fs = std::filesystem;
using ::testing::AllOf;
using ::testing::HasSubstr;
using Overrides = std::vector<std::string>;

class ResumeTest : public testing::Test {
 public:
  absl::StatusOr<RunSummary> Fit(const Overrides& overrides = {}) {
    out.str("");
    return FitQuietly(TestConfig(overrides), {.run_dir = run_dir, .out = &out});
  }

  void StopAt(std::int64_t step, const Overrides& overrides = {}) {
    const RunSummary summary = OrThrow(
        FitUntilSignal(TestConfig(overrides), step, {.run_dir = run_dir}));
    EXPECT_EQ(summary.step, step);
    EXPECT_EQ(summary.signal, SIGTERM);
  }

  static fs::path Unbroken(const Overrides& overrides = {}) {
    fs::path folder = NewTestFolder();
    EXPECT_OK(FitQuietly(TestConfig(overrides), {.run_dir = folder}));
    return folder;
  }

  fs::path run_dir = NewTestFolder();
  std::ostringstream out;
};

TEST_F(ResumeTest, AStopAtAnyStepChangesNothing) {
  const Overrides busy = {
      "model.teacher={ linear {} }",
      R"(taps=[{path: "body.3" gradients: true save: true}])",
      R"(surgery=[{step: 3 path: "body.2" set { option: "p" value: 0.5 }},
                  {step: 5 path: "body.0" freeze: true},
                  {step: 6 path: "body.3" replace { linear {} }},
                  {step: 9 path: "body.0" freeze: false}])"};
  const fs::path reference = Unbroken(busy);
  for (std::int64_t step = 1; step < kTestSteps; ++step) {
    SCOPED_TRACE(step);
    run_dir = NewTestFolder();
    StopAt(step, busy);
    ASSERT_OK(Fit(busy));
    EXPECT_THAT(out.str(),
                HasSubstr("Resuming at step " + std::to_string(step)));
    ExpectSameResults(run_dir, reference);
  }

  run_dir = NewTestFolder();
  for (std::int64_t step = 1; step < kTestSteps; ++step) StopAt(step, busy);
  ASSERT_OK(Fit(busy));
  ExpectSameResults(run_dir, reference);
}

TEST_F(ResumeTest, ATapInAFusedLayerRoundsAlikeInLoggedAndOtherSteps) {
  const Overrides tapped = {"data=digits", "trainer.max_steps=7", "model=cnn",
                            "model.channels=[4]",
                            R"(taps=[{path: "convs.0"}])"};
  Overrides always_logged = tapped;
  always_logged.emplace_back("trainer.log_every_n_steps=1");
  EXPECT_TRUE(ReadTestFile(Unbroken(tapped) / "model.safetensors") ==
              ReadTestFile(Unbroken(always_logged) / "model.safetensors"));
}

TEST_F(ResumeTest, ASignalDuringTheLastStepLetsTheRunFinish) {
  EXPECT_EQ(
      OrThrow(FitUntilSignal(TestConfig(), kTestSteps, {.run_dir = run_dir}))
          .signal,
      0);
  ExpectSameResults(run_dir, Unbroken());
}

TEST_F(ResumeTest, StepsLoggedAfterTheCheckpointAppearOnce) {
  const Overrides tapped = {R"(taps=[{path: "body.0" save: true}])"};
  const auto crash = [](RunHandle&) { throw std::runtime_error("crash"); };
  for (const std::int64_t step : {4, 8}) {
    EXPECT_THAT(
        FitQuietly(TestConfig(tapped),
                   {.run_dir = run_dir, .callbacks = {AfterStep(step, crash)}}),
        FailsWith("RunOptions::callbacks[0]: crash"));
    const fs::path log = run_dir / "metrics.jsonl";
    WriteTestFile(log, ReadTestFile(log) + R"({"step":1)");
  }
  StopAt(5, tapped);
  EXPECT_FALSE(fs::exists(run_dir / "logged/step_000000006.safetensors"));
  ASSERT_OK(Fit(tapped));
  ExpectSameResults(run_dir, Unbroken(tapped));
}

// Stops after its third validation, as early stopping would.
class Impatient : public Callback {
 public:
  void OnValidationEnd(RunHandle& run, const Metrics&) override {
    if (--patience_ == 0) run.RequestStop();
  }
  void DeclareState(StateRegistry& state) override {
    state.Add("patience", &patience_);
  }

 private:
  int patience_ = 3;
};

TEST_F(ResumeTest, RemembersACallbacksPatienceAndItsStop) {
  const ExperimentConfig config = TestConfig({"trainer.max_epochs=10"});
  const auto options = [&] {
    return RunOptions{.run_dir = run_dir,
                      .callbacks = {std::make_shared<Impatient>()}};
  };
  ASSERT_OK(FitUntilSignal(config, 9, options()));
  // One without state may join, in any place.
  RunOptions joined = options();
  joined.callbacks.insert(joined.callbacks.begin(),
                          std::make_shared<Callback>());
  EXPECT_EQ(OrThrow(FitQuietly(config, joined)).step, 12);
  fs::remove(run_dir / "summary.json");
  const RunSummary again = OrThrow(FitQuietly(config, options()));
  EXPECT_EQ(again.step, 12);
  EXPECT_EQ(again.stop_reason, "requested");
}

TEST_F(ResumeTest, RestoresTheUsersStateAndTheTimeUsed) {
  std::mt19937 simulator(5);
  simulator.discard(100);
  RunOptions options = {.run_dir = run_dir};
  options.state.Add("simulator", &simulator);
  const RunSummary first = OrThrow(FitUntilSignal(TestConfig(), 11, options));
  const std::mt19937 saved = simulator;

  EXPECT_THAT(Fit(), FailsWith(HasSubstr("simulator")));
  simulator.seed(0);
  EXPECT_GT(OrThrow(FitQuietly(TestConfig(), options)).train_seconds,
            first.train_seconds);
  EXPECT_EQ(simulator, saved);
}

TEST_F(ResumeTest, AFinishedRunOnlyPrintsItsSummary) {
  const RunSummary first = OrThrow(Fit());
  const std::string summary = ReadTestFile(run_dir / "summary.json");
  const RunSummary second = OrThrow(Fit());
  EXPECT_THAT(out.str(),
              AllOf(HasSubstr("already finished"), HasSubstr("test/loss")));
  EXPECT_EQ(second.metrics, first.metrics);
  EXPECT_EQ(ReadTestFile(run_dir / "summary.json"), summary);
}

TEST_F(ResumeTest, RaisedLimitsStretchTheSchedule) {
  ASSERT_OK(Fit());
  EXPECT_EQ(OrThrow(Fit({"trainer.max_epochs=5"})).step, 20);
  EXPECT_THAT(out.str(), AllOf(HasSubstr("trainer.max_epochs: 3 -> 5"),
                               HasSubstr("schedule.total_steps: 12 -> 20")));
  const std::vector<Metrics> lines = ReadMetricLines(run_dir);
  const std::vector<Metrics> unbroken =
      ReadMetricLines(Unbroken({"trainer.max_epochs=5"}));
  ASSERT_EQ(lines.size(), unbroken.size());
  for (std::size_t i = 0; i < lines.size(); ++i) {
    if (lines[i].at("step") > kTestSteps)
      EXPECT_EQ(lines[i].at("lr"), unbroken[i].at("lr"));
  }
}

TEST_F(ResumeTest, RaisedLimitsKeepAGivenLengthUnlessNothingWouldBeLearnt) {
  ASSERT_OK(Fit());
  const Overrides held = {"trainer.max_epochs=5", "schedule.total_steps=12"};
  ASSERT_OK(Fit(held));
  ExpectSameResults(run_dir, Unbroken(held));

  run_dir = NewTestFolder();
  ASSERT_OK(Fit({"schedule.floor=0", "trainer.max_epochs=6"}));
  EXPECT_THAT(Fit({"schedule.floor=0", "trainer.max_epochs=8",
                   "schedule.total_steps=24"}),
              FailsWith(AllOf(HasSubstr("schedule.total_steps is 24"),
                              HasSubstr("set it to 32"))));

  run_dir = NewTestFolder();
  const std::string decay = "schedule={exponential { gamma: 0.1 }}";
  ASSERT_OK(Fit({decay}));
  EXPECT_THAT(Fit({decay, "trainer.max_epochs=8"}),
              FailsWith(HasSubstr("would learn nothing")));
}

TEST_F(ResumeTest, KeepsTopKUnlessItIsGivenAgain) {
  StopAt(5, {"checkpoint.top_k=-1", "checkpoint.every_n_steps=1"});
  ASSERT_OK(Fit({"checkpoint.every_n_steps=1"}));
  EXPECT_EQ(CheckpointNames(run_dir).size(), kTestSteps);
  ASSERT_OK(Fit({"checkpoint.top_k=0", "trainer.max_epochs=5"}));
  EXPECT_EQ(CheckpointNames(run_dir).size(), 2);
}

TEST_F(ResumeTest, ALimitBelowTheCheckpointFinishesTheRun) {
  StopAt(6);
  const RunSummary summary = OrThrow(Fit({"trainer.max_steps=2"}));
  EXPECT_EQ(summary.step, 6);
  EXPECT_EQ(summary.metrics.at("val/model/updates"), 6);
}

TEST_F(ResumeTest, LoggingAndSurgeryYetToComeMayChange) {
  StopAt(5);
  const std::string surgery =
      R"(surgery=[{step: 5 path: "body.0" freeze: true}])";
  ASSERT_OK(Fit({"trainer.log_every_n_steps=1", "checkpoint.every_n_steps=2",
                 R"(taps=[{path: "body.0"}])", "data.path=/moved/a", surgery}));
  EXPECT_THAT(out.str(), HasSubstr("trainer.log_every_n_steps: 3 -> 1"));
  EXPECT_TRUE(ReadTestFile(run_dir / "model.safetensors") ==
              ReadTestFile(Unbroken({surgery}) / "model.safetensors"));
}

TEST_F(ResumeTest, RefusesChangesThatBreakTheStateAndLosesNothing) {
  StopAt(5);
  const std::string stored = ReadTestFile(run_dir / "config.txtpb");
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"seed=8", "seed: 7 -> 8"},
      {"data.batch_size=6", "data.batch_size: 5 -> 6"},
      {"optimizer=sgd", "optimizer: sconce.adamw -> sconce.sgd"},
      {"optimizer.lr=0.5", "optimizer.lr"},
      {"model=mlp", "model"},
      {"trainer.gradient_clip_val=1", "trainer.resume_from_checkpoint can"},
      {"trainer.enable_checkpointing=false", "enable_checkpointing"},
      {"model.weights=/other.pt", "model.weights"},
      {"checkpoint.mode=max", "checkpoint.mode"},
      {"data.path=/b", "other samples"},
      {R"(surgery=[{step: 4 path: "body" freeze: true}])", "surgery"},
      {"trainer.resume_from_checkpoint=/other", "a new --run_dir"}};
  for (const auto& [change, message] : cases) {
    EXPECT_THAT(Fit({change}), FailsWith(HasSubstr(message)));
  }
  EXPECT_EQ(ReadTestFile(run_dir / "config.txtpb"), stored);
  ASSERT_OK(Fit());
  ExpectSameResults(run_dir, Unbroken());
  EXPECT_THAT(Fit({"seed=8"}), FailsWith(HasSubstr("seed: 7 -> 8")));
  EXPECT_THAT(Fit({"data.path=/b"}), FailsWith(HasSubstr("other samples")));
}

TEST_F(ResumeTest, FirstWeightsMayMoveButNotBeSwapped) {
  const fs::path first = Unbroken({"seed=1"}) / "model.safetensors";
  const fs::path other = NewTestFolder() / "model.safetensors";
  StopAt(5, {"model.weights=" + first.string()});
  EXPECT_THAT(Fit({"model.weights=" + other.string()}),
              FailsWith(HasSubstr("model.weights")));
  fs::rename(first, other);
  EXPECT_OK(Fit({"model.weights=" + other.string()}));
}

TEST_F(ResumeTest, GoesOnFromACheckpointOnDemandAndKeepsEditsOfItsLog) {
  const auto save = [](RunHandle& run) { run.RequestCheckpoint("named"); };
  const auto crash = [](RunHandle&) { throw std::runtime_error("crash"); };
  const Overrides rarely = {"checkpoint.every_n_epochs=100"};
  EXPECT_THAT(
      FitQuietly(TestConfig(rarely),
                 {.run_dir = run_dir,
                  .callbacks = {AfterStep(5, save), AfterStep(8, crash)}}),
      FailsWith("RunOptions::callbacks[1]: crash"));
  const fs::path log = run_dir / "metrics.jsonl";
  WriteTestFile(log, "# a note\n" + ReadTestFile(log));
  ASSERT_OK(Fit(rarely));
  EXPECT_THAT(out.str(), HasSubstr("Resuming at step 5"));
  EXPECT_EQ(ReadTestFile(log),
            "# a note\n" + ReadTestFile(Unbroken() / "metrics.jsonl"));
}

TEST_F(ResumeTest, WarnsOfAnotherThreadCount) {
  StopAt(5);
  ASSERT_OK(Fit({"trainer.threads=2"}));
  EXPECT_THAT(out.str(), HasSubstr("thread count was 1 and is now 2"));
}

TEST_F(ResumeTest, RefusesAChangeMadeInTheStoredConfigToo) {
  StopAt(5);
  fs::remove(run_dir / "config.txtpb");
  EXPECT_THAT(Fit({"seed=8"}), FailsWith(HasSubstr("seed: 7 -> 8")));
}

TEST_F(ResumeTest, NeedsTheFirstWeightsNoLonger) {
  const fs::path teacher = NewTestFolder() / "teacher.pt";
  ASSERT_OK(WriteWeights(
      {.tensors = {{"weight", at::eye(3, 4)}, {"bias", at::ones({3})}}},
      teacher));
  const fs::path start = Unbroken({"seed=1"});
  const Overrides loaded = {"model.weights=" + start.string(),
                            "model.teacher=linear",
                            "model.teacher.weights=" + teacher.string()};
  const fs::path reference = Unbroken(loaded);
  StopAt(5, loaded);
  fs::remove_all(start);
  fs::remove(teacher);
  StopAt(7, loaded);
  ASSERT_OK(Fit({"model.teacher=linear"}));
  ExpectSameResults(run_dir, reference);
}

TEST_F(ResumeTest, ANewRunCanBranchFromACheckpoint) {
  const fs::path trunk = Unbroken({"checkpoint.top_k=-1"});
  const std::string from = "trainer.resume_from_checkpoint=" +
                           (trunk / "checkpoints/step_000000004").string();
  StopAt(6, {from});
  ASSERT_OK(Fit({from}));
  EXPECT_TRUE(ReadTestFile(run_dir / "model.safetensors") ==
              ReadTestFile(trunk / "model.safetensors"));

  run_dir = NewTestFolder();
  EXPECT_THAT(Fit({from, "optimizer=sgd"}),
              FailsWith(HasSubstr("does not fit optimizer")));
  ASSERT_OK(Fit({from, "optimizer.lr=0.5", "schedule=null"}));
  EXPECT_EQ(ReadMetricLines(run_dir).front().at("step"), 6);
  EXPECT_EQ(ReadMetricLines(run_dir).front().at("lr"), 0.5);
}

TEST_F(ResumeTest, WeightsAloneAreRefusedButAStopSavesAll) {
  const Overrides small = {"checkpoint.weights_only=true"};
  StopAt(4, small);
  ASSERT_OK(Fit(small));
  ExpectSameResults(run_dir, Unbroken());
  const fs::path last = run_dir / "checkpoints/step_000000012";
  EXPECT_FALSE(fs::exists(last / "optimizer.safetensors"));
  EXPECT_THAT(Fit({"trainer.max_epochs=4"}),
              FailsWith(HasSubstr("model.weights")));

  run_dir = NewTestFolder();
  for (const fs::path& path : {last, last / "model.safetensors"}) {
    EXPECT_THAT(Fit({"trainer.resume_from_checkpoint=" + path.string()}),
                FailsWith(HasSubstr("model.weights")));
  }
}

TEST_F(ResumeTest, AFinishedRunWithoutCheckpointsIsNotStartedAgain) {
  ASSERT_OK(Fit({"trainer.enable_checkpointing=false"}));
  EXPECT_THAT(Fit({"trainer.max_epochs=4", "checkpoint.min_val_samples=30"}),
              FailsWith(HasSubstr("no checkpoint")));
  ExpectSameResults(run_dir, Unbroken({"trainer.enable_checkpointing=false"}));
}

TEST_F(ResumeTest, ALiveRunKeepsOthersOut) {
  auto live = OrThrow(Trainer::Create(TestConfig(), {.run_dir = run_dir}));
  EXPECT_THAT(Fit(), FailsWith(HasSubstr("another process")));
  live.reset();
  EXPECT_OK(Fit());
}

TEST_F(ResumeTest, RefusesAFolderFromANewerRelease) {
  StopAt(5);
  WriteTestFile(run_dir / "format_version", "3\n");
  EXPECT_THAT(Fit(), FailsWith(HasSubstr("format version 3")));
}

}  // namespace
}  // namespace sconce
