#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <filesystem>
#include <limits>
#include <string>
#include <vector>

#include "sconce/base/status.h"
#include "sconce/checkpoint/any_weights.h"
#include "sconce/config/load.h"
#include "sconce/modules/find.h"
#include "sconce/trainer/engine.h"
#include "sconce/trainer/session.h"
#include "sconce/trainer/testing/components.h"

namespace sconce {
namespace {

namespace fs = std::filesystem;
using Overrides = std::vector<std::string>;
using ::testing::AllOf;
using ::testing::DoubleNear;
using ::testing::Each;
using ::testing::Gt;
using ::testing::HasSubstr;

std::string With(const std::string& callback) {
  return "trainer.callbacks=[{" + callback + "}]";
}

// Notes a tensor before each step and after the last, as training has it.
class Watch : public Callback {
 public:
  explicit Watch(std::string name) : name_(std::move(name)) {}

  void OnFitStart(RunHandle& run) override { OnStepEnd(run); }
  void OnStepEnd(RunHandle& run) override {
    seen.push_back(OrThrow(FindTensor(run.model(), name_)).detach().clone());
  }

  std::vector<at::Tensor> seen;

 private:
  std::string name_;
};

struct Watched {
  fs::path dir = NewTestFolder();
  std::vector<at::Tensor> seen;

  at::Tensor Final(const std::string& name = "body.weight") const {
    return OrThrow(ReadAnyWeights(dir / "model.safetensors")).tensors.at(name);
  }
};

Watched Fit(const ExperimentConfig& config,
            const std::string& name = "body.weight") {
  Watched run;
  const auto watch = std::make_shared<Watch>(name);
  EXPECT_OK(FitQuietly(config, {.run_dir = run.dir, .callbacks = {watch}}));
  run.seen = watch->seen;
  return run;
}

// How many of the scores a run takes.
std::int64_t ScoresTaken(const std::string& fields,
                         const std::vector<double>& scores) {
  const auto config =
      CountingConfig({"data=own_loop", "trainer.max_epochs=-1",
                      "trainer.enable_checkpointing=false",
                      absl::StrCat("trainer.max_steps=", scores.size()),
                      With("early_stopping {" + fields + "}")});
  const auto session = OrThrow(
      Session::Create(config, {.run_dir = NewTestFolder(), .out = nullptr}));
  while (session->Next())
    session->Report({{"val/loss", scores[session->run().progress().step]}});
  return OrThrow(session->Finish()).step;
}

TEST(EarlyStoppingTest, CountsValidationsWithoutImprovement) {
  const std::vector<double> scores = {5, 4, 4, 3.9, 4, 4, 4, 9, 9};
  EXPECT_EQ(ScoresTaken("", scores), 7);
  EXPECT_EQ(ScoresTaken("patience: 1", scores), 3);
  EXPECT_EQ(ScoresTaken("min_delta: 0.2", scores), 5);
  EXPECT_EQ(ScoresTaken("mode: MAX", scores), 4);
  EXPECT_EQ(ScoresTaken("stopping_threshold: 4", scores), 4);
  EXPECT_EQ(ScoresTaken("patience: 9 divergence_threshold: 5", scores), 8);
  const double nan = std::numeric_limits<double>::quiet_NaN();
  EXPECT_EQ(ScoresTaken("", {2, nan, 1, 0}), 2);
  EXPECT_EQ(ScoresTaken("check_finite: false", {2, nan, 1, 0}), 4);
}

TEST(EarlyStoppingTest, AMisspeltMetricListsTheRealOnesBeforeTraining) {
  EXPECT_THAT(Trainer::Create(
                  TestConfig({With("early_stopping { monitor: 'val_loss' }")})),
              FailsWith(AllOf(HasSubstr("trainer.callbacks[0]"),
                              HasSubstr("val/accuracy, val/loss"))));
  EXPECT_THAT(Trainer::Create(TestConfig(
                  {With("early_stopping { monitor: 'val/accuracy' }")})),
              FailsWith(HasSubstr("set mode")));
}

TEST(MonitorsTest, LogRatesMomentaAndTheMachinesUse) {
  const Watched run = Fit(CountingConfig(
      {"trainer.callbacks=[{rate_monitor { log_weight_decay: true }}, "
       "{device_stats {}}]",
       "optimizer.momentum=0.5", "schedule=one_cycle",
       "optimizer.groups=[{match: 'head' lr: 0.01 weight_decay: 0.25}]"}));
  EXPECT_EQ(LoggedValues(run.dir, "lr-main"), LoggedValues(run.dir, "lr"));
  EXPECT_EQ(LoggedValues(run.dir, "lr-main/group0"),
            LoggedValues(run.dir, "lr/group0"));
  EXPECT_DOUBLE_EQ(LoggedValues(run.dir, "lr-main-momentum").at(0), 0.95);
  EXPECT_EQ(LoggedValues(run.dir, "lr-main/group0-weight_decay").at(0), 0.25);
  for (const char* name : {"device/resident_mib", "device/peak_resident_mib",
                           "device/cpu_percent"}) {
    EXPECT_THAT(LoggedValues(run.dir, name),
                AllOf(testing::SizeIs(21), Each(Gt(0))));
  }
}

TEST(FreezeTest, HoldsAllButTheHeadForItsSteps) {
  const Watched run =
      Fit(CountingConfig({With("freeze { from_step: 2 until_step: 5 }")}));
  for (int step = 0; step < 7; ++step)
    EXPECT_EQ(at::equal(run.seen[step], run.seen[step + 1]),
              step >= 2 && step < 5)
        << step;
  const Watched head = Fit(CountingConfig({With("freeze {}")}), "head.weight");
  EXPECT_FALSE(at::equal(head.seen.front(), head.seen.back()));
  EXPECT_TRUE(at::equal(head.Final(), run.seen.front()));
}

TEST(FreezeTest, SparesBatchNormsUnlessToldAndRefusesMistakes) {
  EXPECT_FALSE(Fit(TestConfig({With("freeze {}")}), "body.1.weight")
                   .seen.back()
                   .eq(1)
                   .all()
                   .item<bool>());
  EXPECT_TRUE(
      Fit(TestConfig({With("freeze { train_bn: false }")}), "body.1.weight")
          .seen.back()
          .eq(1)
          .all()
          .item<bool>());
  EXPECT_THAT(
      Trainer::Create(CountingConfig({With("freeze { match: 'bodi' }")})),
      FailsWith(HasSubstr("body.weight")));
  EXPECT_THAT(Trainer::Create(CountingConfig({With("freeze { match: '*' }")})),
              FailsWith(HasSubstr("no parameter to train")));
}

TEST(EmaTest, ValidatesAndEndsWithTheAverageButTrainsWithout) {
  const ExperimentConfig config = CountingConfig(
      {With("ema { decay: 0.75 warmup: false update_every_n_steps: 2 "
            "update_starting_at_step: 3 }")});
  const Watched run = Fit(config);
  EXPECT_TRUE(at::equal(run.seen.back(), Fit(CountingConfig()).Final()));
  at::Tensor average = run.seen[5];
  for (int step = 7; step <= 21; step += 2)
    average = 0.75 * average + 0.25 * run.seen[step];
  EXPECT_TRUE(at::allclose(run.Final(), average));
  EXPECT_EQ(OrThrow(Engine().Validate(config, {run.dir, "last"}))
                .metrics.at("val/loss"),
            LoggedValues(run.dir, "val/loss").back());
}

TEST(EmaTest, ByDefaultForgetsTheFirstWeightsOfAShortRun) {
  const Watched run =
      Fit(CountingConfig({With("ema {}"), "checkpoint.top_k=0"}));
  at::Tensor average = run.seen[1];
  for (int n = 1; n < 21; ++n)
    average = at::lerp(run.seen[n + 1], average, (1.0 + n) / (10.0 + n));
  EXPECT_TRUE(at::allclose(run.Final(), average));
}

TEST(SwaTest, IsTheResultThoughACheckpointScoresBetterOrTheRunStopsEarly) {
  // The gain only rises, so the first validation is the best.
  const Overrides best_first = {"checkpoint.monitor=val/model/gain",
                                "checkpoint.mode=min", "trainer.max_epochs=9"};
  for (const auto& [stop, steps] :
       {std::pair("", 36),
        {", {early_stopping { monitor: 'val/model/gain' mode: MIN patience: 2 "
         "}}",
         12}}) {
    Overrides overrides = best_first;
    overrides.push_back(
        absl::StrCat("trainer.callbacks=[{swa { start_epoch: 2 }}", stop, "]"));
    const ExperimentConfig config = TestConfig(overrides);
    const Watched run = Fit(config, "body.0.weight");
    at::Tensor sum = at::zeros_like(run.seen[0]);
    for (int step = 4; step <= steps; step += 4) sum += run.seen.at(step);
    EXPECT_TRUE(at::allclose(run.Final("body.0.weight"), sum / (steps / 4),
                             1e-4, 1e-6));
    const RunSummary summary =
        OrThrow(FitQuietly(config, {.run_dir = run.dir}));
    EXPECT_EQ(summary.result_step, steps);
    EXPECT_EQ(
        OrThrow(Engine().Validate(config, {run.dir})).metrics.at("val/loss"),
        summary.metrics.at("val/loss"));
  }
}

TEST(EarlyStoppingTest, ANewBestBeforeTheMinimaUndoesTheWait) {
  const auto session = OrThrow(Session::Create(
      CountingConfig({"data=own_loop", "trainer.max_epochs=-1",
                      "trainer.enable_checkpointing=false",
                      "trainer.max_steps=9", "trainer.min_steps=4",
                      With("early_stopping { patience: 1 }")}),
      {.run_dir = NewTestFolder(), .out = nullptr}));
  const std::vector<double> scores = {3, 4, 4, 2, 1, 5, 0, 0, 0};
  for (std::size_t i = 0; session->Next(); ++i)
    session->Report({{"val/loss", scores[i]}});
  EXPECT_EQ(OrThrow(session->Finish()).step, 6);
}

TEST(SwaTest, AnnealsTheRateAndEndsWithTheMeanOfTheLastEpochs) {
  const Watched run = Fit(CountingConfig(
      {"trainer.max_epochs=5",
       With("swa { start_fraction: 0.6 lr: 0.01 annealing_epochs: 2 }")}));
  EXPECT_TRUE(at::allclose(
      run.Final(),
      (run.seen[14] + run.seen[21] + run.seen[28] + run.seen[35]) / 4));
  const std::vector<double> rates = LoggedValues(run.dir, "lr");
  EXPECT_THAT(
      (std::vector{rates[20], rates[21], rates[28]}),
      testing::Pointwise(DoubleNear(1e-12), std::vector{0.02, 0.015, 0.01}));
}

TEST(SwaTest, RecomputesBatchStatisticsOverOneEpoch) {
  const Watched run =
      Fit(TestConfig({With("swa {}")}), "body.1.num_batches_tracked");
  EXPECT_EQ(run.seen.back().item<int>(), kTestSteps);
  EXPECT_EQ(run.Final("body.1.num_batches_tracked").item<int>(), 4);
}

TEST(SwaTest, LeavesAFrozenNormsStatistics) {
  const Watched run =
      Fit(TestConfig({With("swa {}"),
                      "surgery=[{step: 3 path: 'body.1' freeze: true}]"}),
          "body.1.running_mean");
  EXPECT_TRUE(at::equal(run.Final("body.1.running_mean"), run.seen[3]));
}

TEST(AveragingTest, RaisedLimitsGoOnFromTheTrainingWeights) {
  const std::string both =
      "trainer.callbacks=[{swa { start_epoch: 2 }}, {ema { decay: 0.5 }}]";
  const Watched extended = Fit(CountingConfig({both}));
  ASSERT_OK(FitQuietly(CountingConfig({both, "trainer.max_epochs=4"}),
                       {.run_dir = extended.dir}));
  EXPECT_TRUE(
      at::equal(extended.Final(),
                Fit(CountingConfig({both, "trainer.max_epochs=4"})).Final()));
}

TEST(AveragingTest, AReplacedLayerStartsItsAverageAfresh) {
  const Watched run =
      Fit(CountingConfig(
              {With("ema {}"), "checkpoint.top_k=0",
               "surgery=[{step: 20 path: 'head' replace { linear {} }}]"}),
          "head.weight");
  EXPECT_TRUE(at::equal(run.Final("head.weight"), run.seen.back()));
}

TEST(RaisedLimitsTest, TheValidationAtTheFormerEndCountsForNothing) {
  const auto until = [](int step) {
    return CountingConfig({absl::StrCat("trainer.max_steps=", step),
                           "schedule={plateau { patience: 0 threshold: 0.99 }}",
                           "trainer.callbacks=[{early_stopping { patience: 2 "
                           "min_delta: 9 }}, {swa { start_epoch: 1 }}]"});
  };
  const Watched extended = Fit(until(10));
  EXPECT_EQ(OrThrow(FitQuietly(until(20), {.run_dir = extended.dir})).step, 20);
  EXPECT_TRUE(at::equal(extended.Final(), Fit(until(20)).Final()));
}

TEST(BranchTest, CallbacksStartAfreshAndLeaveNothingFrozenOrStopped) {
  const std::string callbacks =
      "trainer.callbacks=[{freeze { until_step: 16 }}, {early_stopping { "
      "patience: 1 min_delta: 9 }}]";
  const Watched stopped = Fit(CountingConfig({callbacks}));
  const Watched branch = Fit(CountingConfig(
      {callbacks, "trainer.resume_from_checkpoint=" +
                      (stopped.dir / "checkpoints/step_000000014").string()}));
  ASSERT_EQ(branch.seen.size(), 8);
  EXPECT_TRUE(at::equal(branch.seen[2], stopped.seen[0]));
  EXPECT_FALSE(at::equal(branch.seen[3], stopped.seen[0]));
}

class EverythingOnTest : public testing::TestWithParam<const char*> {};

TEST_P(EverythingOnTest, AStopAtEveryStepChangesNothing) {
  const ExperimentConfig config = TestConfig(
      {std::string("schedule=") + GetParam(), "trainer.max_epochs=4",
       "trainer.val_check_interval=2",
       "trainer.accumulate_by_epoch=[{epoch: 2 batches: 3}]",
       "trainer.precision=16", "trainer.logger=[jsonl, csv, tensorboard]",
       "metrics=[{f1 {}}]",
       R"(trainer.callbacks=[{early_stopping { patience: 6 min_delta: 9 }}, {rate_monitor {}}, {swa { lr: 0.01 }}, {ema { decay: 0.5 }}, {freeze { from_step: 3 until_step: 6 }}])"});
  const fs::path reference = NewTestFolder();
  EXPECT_EQ(OrThrow(FitQuietly(config, {.run_dir = reference})).stop_reason,
            "requested");
  const fs::path dir = NewTestFolder();
  for (std::int64_t step = 1;
       OrThrow(FitUntilSignal(config, step, {.run_dir = dir})).signal != 0;)
    ++step;
  ExpectSameResults(dir, reference);
  EXPECT_EQ(ReadTestFile(dir / "metrics.csv"),
            ReadTestFile(reference / "metrics.csv"));
}

INSTANTIATE_TEST_SUITE_P(
    Schedules, EverythingOnTest,
    testing::Values("{warmup_steps: 2 constant { factor: 0.5 total_iters: 3 }}",
                    "{linear {}}",
                    "{warmup_steps: 0 interval: EPOCH step { step_size: 1 }}",
                    "{multi_step { milestones: [2, 5] }}",
                    "{exponential { gamma: 0.9 }}", "{cosine {}}",
                    "{cosine_restarts { t_0: 2 t_mult: 2 }}", "{one_cycle {}}",
                    "{plateau { patience: 1 threshold: 0.9 }}"));

}  // namespace
}  // namespace sconce
