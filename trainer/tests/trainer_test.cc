// A run from start to end: its limits, logs, checkpoints and callbacks.

#include "sconce/trainer/trainer.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <filesystem>
#include <sstream>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "sconce/base/status.h"
#include "sconce/checkpoint/any_weights.h"
#include "sconce/checkpoint/checkpoint.h"
#include "sconce/config/load.h"
#include "sconce/modules/find.h"
#include "sconce/trainer/testing/experiment.h"

namespace sconce {
namespace {

namespace fs = std::filesystem;
using ::testing::AllOf;
using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;
using Overrides = std::vector<std::string>;

class TrainerTest : public testing::Test {
 public:
  // Each call is a new run, in `run_dir`.
  RunSummary Fit(const Overrides& overrides = {}, RunOptions options = {}) {
    options.run_dir = run_dir = NewTestFolder() / "run";
    return OrThrow(FitQuietly(TestConfig(overrides), std::move(options)));
  }

  // The steps of the lines that have `name`.
  std::vector<int> StepsWith(const std::string& name) const {
    std::vector<int> steps;
    for (const Metrics& line : ReadMetricLines(run_dir)) {
      if (line.contains(name))
        steps.push_back(static_cast<int>(line.at("step")));
    }
    return steps;
  }

  std::vector<int> SavedSteps() const {
    std::vector<int> steps;
    for (const std::string& name : CheckpointNames(run_dir)) {
      if (name.starts_with("step_")) steps.push_back(std::stoi(name.substr(5)));
    }
    return steps;
  }

  TensorDict Weights(const fs::path& path = "") const {
    return OrThrow(ReadAnyWeights(run_dir / path)).tensors;
  }

  fs::path run_dir;
};

TEST_F(TrainerTest, OneSeedGivesOneResultAndTheStoredConfigRepeatsIt) {
  Fit();
  const fs::path first = run_dir;
  ExperimentConfig stored;
  ASSERT_OK(LoadConfig({.files = {first / "config.txtpb"}}, &stored));
  // The length follows the limits, which may be raised.
  EXPECT_FALSE(stored.schedule().has_total_steps());
  const fs::path second = NewTestFolder();
  ASSERT_OK(FitQuietly(stored, {.run_dir = second}));
  ExpectSameResults(second, first);

  Fit({"seed=8"});
  EXPECT_NE(ReadMetricLines(run_dir), ReadMetricLines(first));
}

TEST_F(TrainerTest, StopsAtTheFirstLimitAndValidatesAndSavesThere) {
  RunSummary summary = Fit({"trainer.max_steps=7"});
  EXPECT_EQ(summary.stop_reason, "max_steps");
  EXPECT_EQ(summary.step, 7);
  EXPECT_EQ(summary.epoch, 1);
  EXPECT_THAT(StepsWith("val/loss"), ElementsAre(4, 7));
  EXPECT_THAT(SavedSteps(), ElementsAre(4, 7));

  summary = Fit({"trainer.max_steps=100"});
  EXPECT_EQ(summary.stop_reason, "max_epochs");
  EXPECT_EQ(summary.step, kTestSteps);
  EXPECT_GT(summary.train_seconds, 0);
  EXPECT_EQ(Fit({"trainer.max_epochs=null", "trainer.max_steps=14"}).step, 14);

  summary = Fit({"trainer.max_steps=0"});
  EXPECT_EQ(summary.step, 0);
  EXPECT_TRUE(summary.metrics.contains("val/loss"));
}

TEST_F(TrainerTest, LogsTheWeightedMeanLossSinceTheLastLine) {
  Fit({"trainer.log_every_n_steps=1"});
  const std::vector<Metrics> each = ReadMetricLines(run_dir);
  EXPECT_DOUBLE_EQ(each[0].at("lr"), 0.025);
  EXPECT_EQ(each[3].at("epoch"), 0);
  EXPECT_EQ(each[4].at("epoch"), 1);

  Fit({"trainer.log_every_n_steps=5", "trainer.check_val_every_n_epoch=2"});
  EXPECT_THAT(StepsWith("train/loss"), ElementsAre(5, 8, 10, 12));
  EXPECT_THAT(StepsWith("val/accuracy"), ElementsAre(8, 12));
  const auto loss = [&](int step) { return each[step - 1].at("train/loss"); };
  EXPECT_DOUBLE_EQ(ReadMetricLines(run_dir)[1].at("train/loss"),
                   (5 * loss(6) + 5 * loss(7) + 3 * loss(8)) / 13);
}

TEST_F(TrainerTest, ValidationLeavesNoTraceInTraining) {
  Fit();
  const std::string validated = ReadTestFile(run_dir / "model.safetensors");
  Fit({"trainer.check_val_every_n_epoch=100"});
  EXPECT_TRUE(ReadTestFile(run_dir / "model.safetensors") == validated);
}

TEST_F(TrainerTest, ValidationSeesTheStateOfTheStepThatItFollows) {
  Fit();
  const Metrics line = ReadMetricLines(run_dir)[1];
  EXPECT_EQ(line.at("step"), 4);
  EXPECT_DOUBLE_EQ(line.at("model/gain"), 1.3);
  EXPECT_DOUBLE_EQ(line.at("val/model/gain"), 1.3);
}

TEST_F(TrainerTest, AMetricDoesNotDependOnTheBatchSize) {
  const auto untrained = [&](int batch_size) {
    return Fit({"trainer.max_steps=0", "data.samples=100",
                absl::StrCat("data.batch_size=", batch_size)})
        .metrics;
  };
  const Metrics whole = untrained(100);
  for (const int batch_size : {1, 7}) {
    const Metrics metrics = untrained(batch_size);
    EXPECT_NEAR(metrics.at("val/loss"), whole.at("val/loss"), 1e-6);
    EXPECT_NEAR(metrics.at("test/accuracy"), whole.at("test/accuracy"), 1e-12);
  }
}

TEST_F(TrainerTest, RunsWithoutValidationOrTestData) {
  const RunSummary summary =
      Fit({"data.val_fraction=0", "data.test_fraction=0"});
  EXPECT_THAT(summary.metrics, ElementsAre(testing::Key("train/loss")));
  EXPECT_THAT(SavedSteps(), ElementsAre(12, 18));
}

TEST_F(TrainerTest, TestsAndHandsOverTheBestCheckpoint) {
  const RunSummary summary =
      Fit({"checkpoint.monitor=val/model/gain", "checkpoint.mode=min",
           "trainer.max_epochs=4"});
  EXPECT_THAT(SavedSteps(), ElementsAre(4, 12, 16));
  EXPECT_EQ(summary.tested_step, 4);
  EXPECT_EQ(summary.metrics.at("test/model/updates"), 4);
  EXPECT_EQ(summary.metrics.at("val/model/updates"), 4);
  EXPECT_TRUE(
      Weights("model.safetensors")
          .at("body.0.weight")
          .equal(Weights("checkpoints/step_000000004").at("body.0.weight")));
  const Metrics stopped_there =
      Fit({"trainer.max_steps=4", "schedule.total_steps=16"}).metrics;
  EXPECT_EQ(summary.metrics.at("test/loss"), stopped_there.at("test/loss"));

  EXPECT_EQ(Fit({"checkpoint.monitor=val/model/gain", "checkpoint.mode=max"})
                .tested_step,
            12);
}

TEST_F(TrainerTest, SavesByStepEpochOrMinutesAndAtEachNewBest) {
  // The gain rises, so the first validation is the best, or each is.
  const auto fit = [&](const std::string& fields) {
    return Fit({"checkpoint={ monitor: 'val/model/gain' " + fields + " }"});
  };
  fit("mode: MIN top_k: -1 every_n_steps: 5");
  EXPECT_THAT(SavedSteps(), ElementsAre(4, 5, 10, 12));
  fit("mode: MAX top_k: -1 every_n_minutes: 1e300");
  EXPECT_THAT(SavedSteps(), ElementsAre(4, 8, 12));
  fit("mode: MIN top_k: 2 every_n_steps: 5");
  EXPECT_THAT(SavedSteps(), ElementsAre(4, 8, 10, 12));
  fit("mode: MIN top_k: 0 every_n_minutes: 1e300");
  EXPECT_THAT(SavedSteps(), ElementsAre(12));
  fit("mode: MIN top_k: -1 every_n_epochs: 2");
  EXPECT_THAT(SavedSteps(), ElementsAre(8, 12));
  // What the clock alone saved is not ranked.
  EXPECT_EQ(fit("mode: MIN top_k: -1 every_n_epochs: 2 every_n_minutes: 1e-12")
                .tested_step,
            8);
  EXPECT_EQ(SavedSteps().size(), kTestSteps);
  Fit({"trainer.enable_checkpointing=false"});
  EXPECT_THAT(SavedSteps(), IsEmpty());
}

TEST_F(TrainerTest, WarnsOfSettingsThatWillHaveNoEffect) {
  const std::vector<std::pair<Overrides, std::string>> cases = {
      {{R"(surgery=[{step: 12 path: "body.0" freeze: true}])"}, "surgery[0]"},
      {{R"(taps=[{path: "body.0" from_step: 1 until_step: 2}])"}, "taps[0]"},
      {{R"(taps=[{path: "body.0" from_step: 13}])"}, "taps[0]"},
      {{"schedule.total_steps=5"}, "schedule.total_steps"},
      {{"trainer.enable_checkpointing=false", "checkpoint.top_k=2"},
       "checkpoint"}};
  for (const auto& [overrides, name] : cases) {
    std::ostringstream out;
    Fit(overrides, {.out = &out});
    EXPECT_THAT(out.str(), HasSubstr("warning: " + name));
  }
  std::ostringstream out;
  Fit({R"(taps=[{path: "body.0" from_step: 4 until_step: 5}])"}, {.out = &out});
  EXPECT_THAT(out.str(), Not(HasSubstr("warning")));
}

TEST_F(TrainerTest, CheckpointsOnDemandAreNeverRotatedAway) {
  const fs::path elsewhere = NewTestFolder();
  Interrupts interrupts;
  Fit({"checkpoint.every_n_steps=1"},
      {.callbacks = {AfterStep(2,
                               [&](RunHandle& run) {
                                 run.RequestCheckpoint("early");
                                 run.RequestCheckpoint("", elsewhere);
                               }),
                     AfterStep(3, [&](RunHandle&) { interrupts.save = true; })},
       .interrupts = &interrupts});
  FileSystem& files = LocalFileSystem();
  EXPECT_EQ(
      OrThrow(ReadCheckpointInfo(files, run_dir / "checkpoints/early")).step,
      2);
  const std::string stamp = OrThrow(files.List(elsewhere)).at(0);
  EXPECT_EQ(OrThrow(ReadCheckpointInfo(files, elsewhere / stamp)).step, 2);
  EXPECT_EQ(CheckpointNames(run_dir).size(), SavedSteps().size() + 2);
}

class Recorder : public Callback {
 public:
  void OnFitStart(RunHandle& run) override { Note("start", run); }
  void OnStepEnd(RunHandle& run) override { Note("step", run); }
  void OnValidationEnd(RunHandle& run, const Metrics& metrics) override {
    Note(metrics.begin()->first, run);
  }
  void OnEpochEnd(RunHandle& run) override { Note("epoch", run); }

  std::vector<std::string> events;

 private:
  void Note(const std::string& event, RunHandle& run) {
    events.push_back(absl::StrCat(event, " ", run.progress().step));
  }
};

TEST_F(TrainerTest, CallbacksSeeEachEventAndCanStopTheRun) {
  const auto recorder = std::make_shared<Recorder>();
  const RunSummary summary =
      Fit({}, {.callbacks = {recorder, AfterStep(5, &RunHandle::RequestStop)}});
  EXPECT_EQ(summary.stop_reason, "requested");
  EXPECT_THAT(
      recorder->events,
      ElementsAre("start 0", "step 1", "step 2", "step 3", "step 4",
                  "val/accuracy 4", "epoch 4", "step 5", "val/accuracy 5"));
  EXPECT_THAT(StepsWith("train/loss"), ElementsAre(3, 4, 5));
}

TEST_F(TrainerTest, CollectsWhatIsLoggedOnLoggedStepsOnly) {
  int evaluations = 0;
  const auto log = [&](RunHandle& run) {
    const Logger& logger = run.model().logger();
    logger.Scalar("lazy", [&] { return ++evaluations; });
    logger.Histogram("values", at::arange(4.0));
    logger.Image("picture", at::zeros({2, 3}));
    logger.Text("note", "hello");
  };
  Fit({}, {.callbacks = {AfterStep(2, log), AfterStep(3, log)}});
  EXPECT_EQ(evaluations, 1);
  EXPECT_THAT(StepsWith("model/lazy"), ElementsAre(3));
  const TensorFile file =
      OrThrow(ReadAnyWeights(run_dir / "logged/step_000000003.safetensors"));
  EXPECT_THAT(file.tensors.names(),
              testing::UnorderedElementsAre("histograms/model/values",
                                            "images/model/picture"));
  EXPECT_EQ(file.metadata.at("texts/model/note"), "hello");
  EXPECT_THAT(ReadTestFile(run_dir / "report.html"),
              HasSubstr(">model/picture<"));
}

TEST_F(TrainerTest, TapsLogAndSaveWithoutChangingTheRun) {
  Fit();
  const std::string untapped = ReadTestFile(run_dir / "model.safetensors");
  Fit({R"(taps=[{path: "body.0" gradients: true save: true from_step: 4 until_step: 6},
                {path: "trainer/loss"}])"});
  EXPECT_TRUE(ReadTestFile(run_dir / "model.safetensors") == untapped);
  EXPECT_THAT(StepsWith("taps/body.0/grad/max"), ElementsAre(4, 6));
  const Metrics line = ReadMetricLines(run_dir)[1];
  const at::Tensor saved =
      Weights("logged/step_000000004.safetensors").at("taps/body.0");
  EXPECT_THAT(saved.sizes(), ElementsAre(3, 6));
  EXPECT_NEAR(line.at("taps/body.0/mean"), saved.mean().item<double>(), 1e-6);
  EXPECT_EQ(line.at("taps/trainer/loss/mean"), line.at("train/loss"));
}

TEST_F(TrainerTest, FreezesAndUnfreezesAtTheGivenSteps) {
  Fit({"checkpoint={ every_n_steps: 1 top_k: -1 }",
       R"(surgery=[{step: 2 path: "body.3" freeze: true},
                   {step: 4 path: "body.3" freeze: false}])"});
  const auto weight = [&](int step) {
    return Weights(absl::StrCat("checkpoints/step_00000000", step))
        .at("body.3.weight");
  };
  EXPECT_FALSE(weight(2).equal(weight(1)));
  EXPECT_TRUE(weight(4).equal(weight(2)));
  EXPECT_FALSE(weight(5).equal(weight(4)));
}

TEST_F(TrainerTest, GroupsAndClippingReachTheOptimizer) {
  Fit({"trainer.max_steps=0"});
  const TensorDict first = Weights();
  Fit({"optimizer=sgd", "optimizer.lr=1", "schedule=null",
       "trainer.max_steps=1", "trainer.gradient_clip_val=0.001",
       R"(optimizer.groups=[{match: "body.0" lr: 0}])"});
  const TensorDict last = Weights();
  EXPECT_TRUE(last.at("body.0.weight").equal(first.at("body.0.weight")));
  const double moved = (last.at("body.3.weight") - first.at("body.3.weight"))
                           .norm()
                           .item<double>();
  EXPECT_THAT(moved, AllOf(testing::Gt(0), testing::Le(0.001)));
  EXPECT_EQ(ReadMetricLines(run_dir)[0].at("lr/group0"), 0);
}

TEST_F(TrainerTest, TakesOneThreadForASmallModelUnlessTold) {
  const int before = at::get_num_threads();
  int threads = 0;
  const auto count =
      AfterStep(1, [&](RunHandle&) { threads = at::get_num_threads(); });
  Fit({}, {.callbacks = {count}});
  EXPECT_EQ(threads, 1);
  Fit({"model=mlp", "model.hidden=[2048,2048]", "trainer.max_steps=1",
       "trainer.enable_checkpointing=false"},
      {.callbacks = {count}});
  EXPECT_EQ(threads, std::min(before, 64));
  Fit({"trainer.threads=2", "trainer.max_steps=1"}, {.callbacks = {count}});
  EXPECT_EQ(threads, 2);
  EXPECT_EQ(at::get_num_threads(), before);
}

TEST_F(TrainerTest, ShowsProgressUnlessToldNotTo) {
  std::ostringstream out;
  Fit({}, {.out = &out});
  EXPECT_THAT(out.str(),
              AllOf(HasSubstr("epoch 1  step 8/12  loss "),
                    HasSubstr("steps/s"), HasSubstr(" left\n"),
                    HasSubstr("test/accuracy"), Not(HasSubstr("\r"))));
  EXPECT_THAT(ReadTestFile(run_dir / "train.log"), HasSubstr("step 8/12"));
  out.str("");
  Fit({"trainer.enable_progress_bar=false"}, {.out = &out});
  EXPECT_THAT(out.str(),
              AllOf(Not(HasSubstr("step 8/12")), HasSubstr("Finished")));
}

TEST_F(TrainerTest, EachRunWithoutAFolderGetsANewOne) {
  const fs::path root = NewTestFolder();
  fs::create_directory(root / "trial-9");
  const ExperimentConfig config =
      TestConfig({"name=trial", "trainer.default_root_dir=" + root.string()});
  const auto first = OrThrow(Trainer::Create(config, {.out = nullptr}));
  const auto second = OrThrow(Trainer::Create(config, {.out = nullptr}));
  EXPECT_EQ(first->run_dir(), root / "trial-10");
  EXPECT_EQ(second->run_dir(), root / "trial-11");

  // What happens between Create and Fit changes nothing.
  ASSERT_OK(first->Fit());
  ASSERT_OK(second->Fit());
  ExpectSameResults(first->run_dir(), second->run_dir());
  EXPECT_THAT(StateDict(*first->model()).names(), Contains("body.0.weight"));
  EXPECT_THAT(first->Fit(), FailsWith(HasSubstr("already called")));
}

TEST_F(TrainerTest, RefusesBadInputBeforeItMakesAFolder) {
  const std::vector<std::pair<Overrides, std::string>> cases = {
      {{"data=digits"}, "model: does not fit the data"},
      {{"model=mlp", "model.num_classes=2"}, "num_classes"},
      {{"model.weights=/missing.pt"}, "/missing.pt"},
      {{"data.val_fraction=0.9"}, "data: val_fraction"},
      {{"checkpoint.monitor=val/acuracy", "checkpoint.mode=max"},
       "it has train/loss, val/accuracy"},
      {{"checkpoint.monitor=val/accuracy", "checkpoint.mode=max",
        "data.val_fraction=0"},
       "checkpoint.monitor"},
      {{"trainer.max_epochs=-1"}, "schedule: total_steps"},
      {{R"(optimizer.groups=[{match: "head"}])"}, "optimizer: groups[0].match"},
      {{R"(taps=[{path: "body.9"}])"}, "taps[0].path"},
      {{R"(surgery=[{step: 9 path: "bdy" freeze: true}])"}, "surgery[0]"},
      {{R"(surgery=[{step: 9 path: "body.0" replace { identity {} }}])"},
       "after the surgery at step 9"},
      {{R"(surgery=[{step: 9 path: "*" freeze: true}])"},
       "no parameter to train"},
      {{R"(sweep.axis=[{path: "seed" values: "1"}])"}, "sweep"},
  };
  const fs::path folder = NewTestFolder() / "run";
  for (const auto& [overrides, message] : cases) {
    EXPECT_THAT(Trainer::Create(TestConfig(overrides), {.run_dir = folder}),
                FailsWith(HasSubstr(message)));
    EXPECT_FALSE(fs::exists(folder)) << message;
  }
}

TEST_F(TrainerTest, LeavesAFolderOfOtherFilesAlone) {
  const fs::path folder = NewTestFolder();
  WriteTestFile(folder / "model.safetensors", "mine");
  EXPECT_THAT(FitQuietly(TestConfig(), {.run_dir = folder}),
              FailsWith(HasSubstr("holds a model.safetensors")));
  EXPECT_THAT(OrThrow(LocalFileSystem().List(folder)),
              ElementsAre("model.safetensors"));
  EXPECT_THAT(
      FitQuietly(TestConfig(), {.run_dir = folder / "model.safetensors"}),
      FailsWith(HasSubstr("is a file")));
}

}  // namespace
}  // namespace sconce
