// The effect of each field of TrainerConfig. At the end, a field that no test
// has set is a failure.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <numbers>
#include <set>
#include <sstream>
#include <string>
#include <thread>
#include <vector>

#include "sconce/base/status.h"
#include "sconce/checkpoint/any_weights.h"
#include "sconce/trainer/engine.h"
#include "sconce/trainer/testing/components.h"

namespace sconce {
namespace {

namespace fs = std::filesystem;
using Overrides = std::vector<std::string>;
using ::testing::AllOf;
using ::testing::DoubleNear;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;
using ::testing::Pointwise;

std::set<std::string>& FieldsSet() {
  static std::set<std::string> fields;
  return fields;
}

class EveryFieldIsSet : public testing::Environment {
 public:
  void TearDown() override {
    const testing::UnitTest& tests = *testing::UnitTest::GetInstance();
    if (tests.test_to_run_count() != tests.total_test_count()) return;
    const auto& type = *TrainerConfig::descriptor();
    for (int i = 0; i < type.field_count(); ++i) {
      const std::string name(type.field(i)->name());
      EXPECT_TRUE(FieldsSet().contains(name))
          << "no test sets trainer." << name;
    }
  }
};

[[maybe_unused]] const auto* const kEveryField =
    testing::AddGlobalTestEnvironment(new EveryFieldIsSet());

ExperimentConfig Config(const Overrides& overrides) {
  constexpr std::string_view kPrefix = "trainer.";
  for (const std::string& each : overrides) {
    if (!each.starts_with(kPrefix)) continue;
    FieldsSet().insert(
        each.substr(kPrefix.size(),
                    each.find_first_of(".=", kPrefix.size()) - kPrefix.size()));
  }
  return CountingConfig(overrides);
}

struct Outcome {
  fs::path dir;
  std::string printed;
  absl::StatusOr<RunSummary> result;

  RunSummary summary() const { return OrThrow(result); }
  std::vector<double> Values(const std::string& name) const {
    return LoggedValues(dir, name);
  }
  std::vector<double> Validations() const {
    return LoggedSteps(dir, "val/loss");
  }
  at::Tensor Weight(const std::string& name = "body.weight") const {
    return OrThrow(ReadAnyWeights(dir / "model.safetensors")).tensors.at(name);
  }
};

Outcome Fit(const Overrides& overrides, RunOptions options = {}) {
  if (options.run_dir.empty()) options.run_dir = NewTestFolder() / "run";
  std::ostringstream out;
  options.out = &out;
  auto result =
      CatchAsStatus([&] { return FitQuietly(Config(overrides), options); });
  return {options.run_dir, out.str(), std::move(result)};
}

RunOptions StopAt(std::int64_t step) {
  return {.callbacks = {
              AfterStep(step, [](RunHandle& run) { run.RequestStop(); })}};
}

void ExpectRefused(const Overrides& overrides, const std::string& cause) {
  const Outcome outcome = Fit(overrides);
  EXPECT_THAT(outcome.result, FailsWith(HasSubstr(cause)));
  EXPECT_FALSE(fs::exists(outcome.dir)) << cause;
}

TEST(OptionsTest, TheFirstCapEndsTheRun) {
  EXPECT_EQ(
      Fit({"trainer.max_epochs=2", "trainer.max_steps=15"}).summary().step, 14);
  EXPECT_THAT(Fit({"trainer.max_steps=9"}).Validations(), ElementsAre(7, 9));
}

TEST(OptionsTest, AStopRequestWaitsForTheMinimaButACapDoesNot) {
  EXPECT_EQ(Fit({}, StopAt(2)).summary().step, 2);
  EXPECT_EQ(Fit({"trainer.min_epochs=2"}, StopAt(2)).summary().step, 14);
  const RunSummary both =
      Fit({"trainer.min_epochs=1", "trainer.min_steps=9"}, StopAt(2)).summary();
  EXPECT_EQ(both.step, 9);
  EXPECT_EQ(both.stop_reason, "requested");
  EXPECT_EQ(Fit({"trainer.min_epochs=2", "trainer.max_steps=5"}, StopAt(2))
                .summary()
                .stop_reason,
            "max_steps");
}

TEST(OptionsTest, MaxTimeAsksToStopAndCountsAcrossStarts) {
  const RunSummary summary =
      Fit({"trainer.max_time=00:00:00:00", "trainer.min_steps=3"}).summary();
  EXPECT_EQ(summary.step, 3);
  EXPECT_EQ(summary.stop_reason, "max_time");

  const fs::path dir = NewTestFolder();
  const auto pause = AfterStep(1, [](RunHandle&) {
    std::this_thread::sleep_for(std::chrono::milliseconds(30));
  });
  ASSERT_OK(FitUntilSignal(Config({"trainer.max_time=90m"}), 2,
                           {.run_dir = dir, .callbacks = {pause}}));
  EXPECT_EQ(Fit({"trainer.max_time=25ms"}, {.run_dir = dir}).summary().step, 2);
  EXPECT_THAT(Fit({"trainer.max_time=25ms"}, {.run_dir = dir}).printed,
              HasSubstr("already finished"));
  EXPECT_EQ(
      Fit({"trainer.max_time=01:00:00:00"}, {.run_dir = dir}).summary().step,
      21);
  ExpectRefused({"trainer.max_time=10:00"}, "DD:HH:MM:SS");
}

TEST(OptionsTest, LimitsTakeTheFirstBatches) {
  EXPECT_THAT(Fit({"trainer.limit_train_batches=2"}).Values("model/first_id"),
              ElementsAre(0, 2, 0, 2, 0, 2));
  EXPECT_EQ(Fit({"trainer.limit_train_batches=0.5"}).summary().step, 9);
  EXPECT_EQ(Fit({"trainer.limit_train_batches=100"}).summary().step, 21);
  const Metrics metrics =
      Fit({"trainer.limit_val_batches=1", "trainer.limit_test_batches=0.5"})
          .summary()
          .metrics;
  EXPECT_EQ(metrics.at("val/model/last_id"), 1);
  // Two of five batches, with 3 and 7 tokens.
  EXPECT_DOUBLE_EQ(metrics.at("test/model/last_id"), (3 * 1 + 7 * 3) / 10.0);
}

TEST(OptionsTest, ALimitOfZeroTurnsThePhaseOff) {
  const Outcome off =
      Fit({"trainer.limit_val_batches=0", "trainer.limit_test_batches=0"});
  EXPECT_THAT(off.Validations(), IsEmpty());
  EXPECT_FALSE(off.summary().metrics.contains("test/loss"));
  const RunSummary untrained = Fit({"trainer.limit_train_batches=0"}).summary();
  EXPECT_EQ(untrained.step, 0);
  EXPECT_TRUE(untrained.metrics.contains("val/loss"));
  ExpectRefused({"trainer.limit_train_batches=0.1"},
                "0.1 of 7 batches is none");
  ExpectRefused({"trainer.limit_test_batches=0.1"}, "limit_test_batches");
  ExpectRefused({"trainer.limit_val_batches=1.0"}, "ambiguous");
}

TEST(OptionsTest, PredictKeepsToItsLimit) {
  const Outcome run = Fit({"trainer.max_steps=1"});
  std::ostringstream out;
  const auto predict = [&](const std::string& limit) {
    return Engine().Predict(Config({"trainer.limit_predict_batches=" + limit}),
                            {run.dir}, {.out = &out});
  };
  EXPECT_EQ(OrThrow(predict("2")).rows, 4);
  EXPECT_EQ(OrThrow(predict("100")).rows, 9);
  EXPECT_THAT(predict("0"), FailsWith(HasSubstr("nothing to predict")));
}

TEST(OptionsTest, ValidatesAtTheIntervalAndAtTheEnd) {
  EXPECT_THAT(Fit({"trainer.val_check_interval=3"}).Validations(),
              ElementsAre(3, 6, 10, 13, 17, 20, 21));
  EXPECT_THAT(Fit({"trainer.val_check_interval=0.5",
                   "trainer.check_val_every_n_epoch=2"})
                  .Validations(),
              ElementsAre(10, 13, 21));
  EXPECT_THAT(
      Fit({"trainer.val_check_interval=9", "trainer.check_val_every_n_epoch=0"})
          .Validations(),
      ElementsAre(9, 18, 21));
  // Batches 3 and 6 fall in the second and third window.
  EXPECT_THAT(Fit({"trainer.val_check_interval=3",
                   "trainer.accumulate_grad_batches=2", "trainer.max_epochs=1"})
                  .Validations(),
              ElementsAre(2, 3, 4));
  ExpectRefused({"trainer.val_check_interval=9"}, "an epoch has 7 batches");
}

TEST(OptionsTest, SanityValidationRunsFirstAndLeavesNoTrace) {
  const auto forward_calls = [](const std::string& steps) {
    const auto trainer =
        OrThrow(Trainer::Create(Config({"trainer.num_sanity_val_steps=" + steps,
                                        "model.count_calls=true"}),
                                {.run_dir = NewTestFolder(), .out = nullptr}));
    return trainer->model()->named_buffers()["calls"].item<int>();
  };
  EXPECT_EQ(forward_calls("2") - forward_calls("0"), 2);
  EXPECT_EQ(forward_calls("-1") - forward_calls("0"), 5);

  // This model draws random numbers when it is evaluated.
  const fs::path none = NewTestFolder();
  const fs::path all = NewTestFolder();
  ASSERT_OK(FitQuietly(TestConfig({"trainer.num_sanity_val_steps=0"}),
                       {.run_dir = none}));
  ASSERT_OK(FitQuietly(TestConfig({"trainer.num_sanity_val_steps=-1"}),
                       {.run_dir = all}));
  ExpectSameResults(all, none);
}

TEST(OptionsTest, FastDevRunTriesEachPhaseAndWritesNothing) {
  const Outcome run =
      Fit({"trainer.fast_dev_run=true", "trainer.auto_lr_find=true"},
          {.callbacks = {AfterStep(
               1, [](RunHandle& handle) { handle.RequestCheckpoint("x"); })}});
  EXPECT_EQ(run.summary().step, 1);
  EXPECT_EQ(run.summary().metrics.at("val/model/last_id"), 1);
  EXPECT_EQ(run.summary().metrics.at("test/model/last_id"), 1);
  EXPECT_THAT(run.printed, Not(HasSubstr("auto_lr_find")));
  EXPECT_FALSE(fs::exists(run.dir) || fs::exists("checkpoints"));
  EXPECT_EQ(Fit({"trainer.fast_dev_run=3"}).summary().step, 3);
}

TEST(OptionsTest, OverfittingTrainsAndValidatesOnTheSameFirstBatches) {
  const Outcome run = Fit({"trainer.overfit_batches=1", "data.shuffle=true",
                           "data.form=prefetched"});
  EXPECT_THAT(run.Values("model/first_id"), ElementsAre(0, 0, 0));
  EXPECT_FLOAT_EQ(run.Values("val/loss")[0], run.Values("train/loss")[1]);
}

TEST(OptionsTest, AWindowEqualsTheJoinedBatch) {
  // Seven batches of uneven tokens in windows of four: 8 samples, and then 6.
  const Outcome joined = Fit({"trainer.precision=64", "data.batch_size=8"});
  const Outcome accumulated =
      Fit({"trainer.precision=64", "trainer.accumulate_grad_batches=4"});
  EXPECT_EQ(accumulated.summary().step, 6);
  EXPECT_THAT(accumulated.Values("train/loss"),
              Pointwise(DoubleNear(1e-12), joined.Values("train/loss")));
  EXPECT_TRUE(at::allclose(accumulated.Weight(), joined.Weight(), 0, 1e-13));
}

TEST(OptionsTest, AccumulationMayChangeByEpoch) {
  const Outcome run =
      Fit({"trainer.accumulate_by_epoch=[{epoch: 1 batches: 3}, {epoch: 2 "
           "batches: 7}]",
           "schedule=cosine"});
  EXPECT_THAT(run.Validations(), ElementsAre(7, 10, 11));
  EXPECT_NEAR(LoggedValues(run.dir, "lr").back(),
              0.01 * (1 + std::cos(std::numbers::pi * 10 / 11)), 1e-12);
}

TEST(OptionsTest, AMetricIsTheSameAtAnyBatchSize) {
  const Outcome run = Fit({"trainer.precision=64"});
  const double whole =
      OrThrow(
          Engine().Validate(
              Config({"trainer.precision=64", "data.batch_size=9"}), {run.dir}))
          .metrics.at("val/loss");
  for (const std::string size : {"1", "7"}) {
    EXPECT_NEAR(OrThrow(Engine().Validate(Config({"trainer.precision=64",
                                                  "data.batch_size=" + size}),
                                          {run.dir}))
                    .metrics.at("val/loss"),
                whole, 1e-12);
  }
}

TEST(OptionsTest, ClipsByNormOrValueAfterLoggingTheNorms) {
  const auto change = [](Overrides overrides) {
    overrides.insert(overrides.end(),
                     {"trainer.max_steps=1", "optimizer.lr=1"});
    const Outcome before = Fit({"trainer.max_steps=0"});
    const Outcome after = Fit(overrides);
    std::vector<at::Tensor> parts;
    for (const char* name :
         {"body.weight", "body.bias", "head.weight", "head.bias"})
      parts.push_back((after.Weight(name) - before.Weight(name)).flatten());
    return at::cat(parts);
  };
  const at::Tensor gradient = change({});
  EXPECT_NEAR(change({"trainer.gradient_clip_val=0.01"}).norm().item<double>(),
              0.01, 1e-6);
  EXPECT_TRUE(at::allclose(change({"trainer.gradient_clip_val=0.2",
                                   "trainer.gradient_clip_algorithm=value"}),
                           gradient.clamp(-0.2, 0.2), 0, 1e-6));

  const Outcome two =
      Fit({"trainer.track_grad_norm=2", "trainer.gradient_clip_val=0.01"});
  EXPECT_NEAR(two.Values("grad_2.0_norm_total")[0],
              gradient.norm().item<double>(), 1e-5);
  EXPECT_NEAR(two.Values("grad_2.0_norm/head.bias")[0],
              gradient[-1].abs().item<double>(), 1e-5);
  EXPECT_NEAR(
      Fit({"trainer.track_grad_norm=inf"}).Values("grad_inf_norm_total")[0],
      gradient.abs().max().item<double>(), 1e-5);
}

TEST(OptionsTest, PrecisionSetsTheArithmeticAndTheWeightsType) {
  const Outcome plain = Fit({"trainer.precision=32-true"});
  for (const auto& [name, bytes] :
       {std::pair("64", 8), {"bf16-mixed", 2}, {"16-mixed", 2}}) {
    const Outcome run = Fit({std::string("trainer.precision=") + name});
    EXPECT_THAT(run.Values("model/bytes"), Each(bytes)) << name;
    EXPECT_THAT(run.Values("val/model/bytes"), Each(bytes)) << name;
    EXPECT_EQ(run.Weight().element_size(), std::max(bytes, 4));
    EXPECT_NEAR(run.summary().metrics.at("val/loss"),
                plain.summary().metrics.at("val/loss"), 0.25)
        << name;
  }
  const Outcome wide = Fit({"trainer.precision=64"});
  EXPECT_TRUE(at::equal(Fit({"trainer.precision=64", "trainer.max_steps=0",
                             "model.weights=" + wide.dir.string()})
                            .Weight(),
                        wide.Weight()));
}

TEST(OptionsTest, TheLossScaleHalvesAtAnOverflowAndDoublesAfterCleanSteps) {
  const Outcome skipped =
      Fit({"trainer.precision=16", "model.gain=1000", "trainer.max_steps=3"});
  EXPECT_THAT(skipped.Values("loss_scale"), ElementsAre(65536, 32768, 16384));
  EXPECT_TRUE(
      at::equal(skipped.Weight(), Fit({"trainer.max_steps=0"}).Weight()));
  EXPECT_THAT(
      Fit({"trainer.precision=16", "model.gain=0.001", "data.samples=4004",
           "trainer.max_steps=2001", "trainer.log_every_n_steps=2000"})
          .Values("loss_scale"),
      ElementsAre(65536, 131072));
}

TEST(OptionsTest, RefusesWhatCanNeverWork) {
  EXPECT_OK(Fit({"trainer.amp_backend=native", "trainer.accelerator=cpu",
                 "trainer.devices=1", "trainer.num_nodes=1", "trainer.ipus=0"})
                .result);
  ExpectRefused({"trainer.amp_backend=apex"}, "set precision");
  ExpectRefused({"trainer.amp_level=O2"}, "set precision");
  ExpectRefused({"trainer.ipus=8"}, "no IPU back end");
  ExpectRefused({"trainer.accelerator=gpu"}, "no GPU");
  ExpectRefused({"trainer.num_nodes=2"}, "this is one process");
  ExpectRefused({"trainer.strategy=deepspeed"}, "strategy must be");
}

TEST(OptionsTest, RefusesContradictions) {
  ExpectRefused({"trainer.min_epochs=4"}, "min_epochs is above");
  ExpectRefused({"trainer.min_steps=4", "trainer.max_steps=3"},
                "min_steps is above");
  ExpectRefused({"trainer.overfit_batches=2", "trainer.limit_val_batches=1"},
                "one or the other");
  ExpectRefused({"trainer.check_val_every_n_epoch=0"}, "needs a count");
  ExpectRefused({"trainer.accumulate_grad_batches=2",
                 "trainer.accumulate_by_epoch=[{batches: 2}]"},
                "not both");
  ExpectRefused({"trainer.benchmark=true", "trainer.deterministic=true"},
                "rules out");
  ExpectRefused({"trainer.logger=[none, csv]"}, "NONE beside");
  ExpectRefused(
      {"trainer.weights_save_path=/w", "trainer.enable_checkpointing=false"},
      "needs enable_checkpointing");
  ExpectRefused({"schedule=plateau", "trainer.limit_val_batches=0"},
                "does not validate");
  ExpectRefused({"schedule=one_cycle"}, "cycle_momentum");
  ExpectRefused({"schedule={interval: EPOCH cosine {}}",
                 "trainer.accumulate_by_epoch=[{epoch: 1 batches: 2}]"},
                "needs interval: STEP");
  ExpectRefused({"trainer.fast_dev_run=1", "trainer.resume_from_checkpoint=/c"},
                "starts at step 0");
}

TEST(OptionsTest, SaysWhichOptionsAreIdleHere) {
  for (const std::string option :
       {"device_ids=[0]", "auto_select_gpus=true", "benchmark=true",
        "tf32=true", "log_gpu_memory=true", "move_metrics_to_cpu=true",
        "strategy=ddp", "sync_batchnorm=true", "replace_sampler_ddp=false",
        "rank_timeout_seconds=5", "gradient_bucket_mib=1",
        "multiple_trainloader_mode=min_size"}) {
    EXPECT_THAT(Fit({"trainer." + option, "trainer.max_steps=1"}).printed,
                HasSubstr(option.substr(0, option.find('=')) + " is idle"));
  }
  EXPECT_THAT(Fit({}).printed, Not(HasSubstr("warning")));
}

TEST(OptionsTest, NamedDataSetsCycleOrEndWithTheShortest) {
  const Outcome cycled = Fit({"data.form=named", "trainer.max_epochs=1"});
  EXPECT_THAT(cycled.Values("model/first_id"),
              ElementsAre(0, 2, 4, 6, 8, 10, 12));
  EXPECT_THAT(cycled.Values("model/short_id"),
              ElementsAre(0, 2, 4, 0, 2, 4, 0));
  EXPECT_THAT(
      Fit({"data.form=named", "trainer.multiple_trainloader_mode=min_size"})
          .Validations(),
      ElementsAre(3, 6, 9));
  EXPECT_THAT(Fit({"data.form=named", "trainer.limit_train_batches=0.7",
                   "trainer.max_epochs=1"})
                  .Values("model/short_id"),
              ElementsAre(0, 2, 0, 2));
}

TEST(OptionsTest, ReloadingSeesNewFilesAlsoAfterAResume) {
  const fs::path more = NewTestFolder() / "more";
  const auto grow = AfterStep(1, [&](RunHandle&) { WriteTestFile(more, "4"); });
  const Overrides overrides = {"trainer.reload_dataloaders_every_n_epochs=2",
                               "data.more_from=" + more.string()};
  EXPECT_THAT(Fit(overrides, {.callbacks = {grow}}).Validations(),
              ElementsAre(7, 14, 23));

  fs::remove(more);
  const fs::path dir = NewTestFolder();
  ASSERT_OK(FitUntilSignal(Config(overrides), 14,
                           {.run_dir = dir, .callbacks = {grow}}));
  EXPECT_THAT(Fit(overrides, {.run_dir = dir}).Validations(),
              ElementsAre(7, 14, 23));
}

TEST(OptionsTest, CallbacksAreBuiltFromTheConfig) {
  EXPECT_EQ(Fit({"trainer.callbacks=[{early_stopping { min_delta: 100  "
                 "patience: 1 }}]"})
                .summary()
                .step,
            14);
  EXPECT_FALSE(at::equal(Fit({"trainer.stochastic_weight_avg=true"}).Weight(),
                         Fit({}).Weight()));
  EXPECT_TRUE(at::equal(Fit({"trainer.stochastic_weight_avg=true"}).Weight(),
                        Fit({"trainer.callbacks=[{swa {}}]"}).Weight()));
}

TEST(OptionsTest, AStoragePluginHoldsTheCheckpoints) {
  const fs::path root = NewTestFolder();
  const Overrides overrides = {"trainer.plugins=[{relocated { root: '" +
                               root.string() + "' }}]"};
  const fs::path dir = NewTestFolder();
  ASSERT_OK(FitUntilSignal(Config(overrides), 9, {.run_dir = dir}));
  EXPECT_THAT(Fit(overrides, {.run_dir = dir}).printed,
              HasSubstr("Resuming at step 9"));
  ExpectSameResults(dir, Fit({}).dir);
  EXPECT_FALSE(fs::exists(dir / "checkpoints"));
  EXPECT_THAT(CheckpointNames(root / dir.relative_path()), Not(IsEmpty()));
  EXPECT_THAT(OrThrow(Engine().Test(Config(overrides), {dir, "last"})).source,
              HasSubstr("step_000000021"));
}

TEST(OptionsTest, CheckpointsAndRunsGoWhereTheyAreSent) {
  const fs::path root = NewTestFolder();
  const Overrides overrides = {
      "trainer.weights_save_path=" + (root / "big").string(),
      "trainer.default_root_dir=" + root.string()};
  ASSERT_OK(FitUntilSignal(Config(overrides), 9, {}));
  EXPECT_TRUE(fs::exists(root / "big/run-1-1/step_000000009"));
  fs::rename(root / "big", root / "unmounted");
  EXPECT_THAT(Fit(overrides, {.run_dir = root / "run-1"}).result,
              FailsWith(HasSubstr("which is gone")));
  fs::rename(root / "unmounted", root / "big");
  EXPECT_THAT(Fit(overrides, {.run_dir = root / "run-1"}).printed,
              HasSubstr("Resuming at step 9"));

  EXPECT_THAT(Fit({"trainer.resume_from_checkpoint=" +
                       (root / "big/run-1-1/step_000000021").string(),
                   "trainer.max_epochs=4"})
                  .Validations(),
              ElementsAre(28));
  EXPECT_THAT(CheckpointNames(Fit({"trainer.enable_checkpointing=false"}).dir),
              IsEmpty());
}

TEST(OptionsTest, WritesTheChosenLoggersFiles) {
  const auto files_of = [](const Overrides& overrides) {
    const fs::path dir = Fit(overrides).dir;
    EXPECT_THAT(ReadTestFile(dir / "report.html"), HasSubstr("val/loss"));
    std::vector<std::string> names = {"metrics.jsonl", "tensorboard",
                                      "metrics.csv"};
    std::erase_if(names, [&](const std::string& name) {
      return !fs::exists(dir / name);
    });
    return names;
  };
  EXPECT_THAT(files_of({}), ElementsAre("metrics.jsonl", "tensorboard"));
  EXPECT_THAT(files_of({"trainer.logger=csv"}), ElementsAre("metrics.csv"));
  EXPECT_THAT(files_of({"trainer.logger=false"}), IsEmpty());
  EXPECT_THAT(
      LoggedSteps(Fit({"trainer.log_every_n_steps=10"}).dir, "train/loss"),
      ElementsAre(7, 10, 14, 20, 21));
}

TEST(OptionsTest, PrintsProgressAndTheSummaryUnlessToldNotTo) {
  EXPECT_THAT(Fit({}).printed,
              AllOf(HasSubstr("step 7/21"), HasSubstr("[2, 4, 5]")));
  EXPECT_THAT(Fit({"trainer.enable_progress_bar=false"}).printed,
              Not(HasSubstr("step 7/21")));
  EXPECT_THAT(Fit({"trainer.enable_model_summary=false"}).printed,
              Not(HasSubstr("[2, 4, 5]")));
  const Overrides cnn = {"model={cnn { channels: [2, 2] }}", "data=digits",
                         "trainer.fast_dev_run=1"};
  Overrides full = cnn;
  full.emplace_back("trainer.weights_summary=full");
  EXPECT_GT(std::ranges::count(Fit(full).printed, '\n'),
            std::ranges::count(Fit(cnn).printed, '\n'));
  EXPECT_THAT(Fit({"trainer.threads=2"}).printed, HasSubstr("with 2 threads"));
}

TEST(OptionsTest, ProfilersTimeSectionsOrOperators) {
  EXPECT_THAT(
      ReadTestFile(Fit({"trainer.profiler=simple"}).dir / "profile.txt"),
      AllOf(testing::ContainsRegex("backward +21 "),
            testing::ContainsRegex("validation +3 ")));
  EXPECT_THAT(
      ReadTestFile(Fit({"trainer.profiler=pytorch"}).dir / "trace.json"),
      HasSubstr("sconce::LinearBackward"));
  const Outcome run =
      Fit({"trainer.profiler=pytorch", "trainer.stock_kernels=true"});
  EXPECT_THAT(ReadTestFile(run.dir / "trace.json"),
              Not(HasSubstr("sconce::Linear")));
  EXPECT_THAT(run.printed, testing::ContainsRegex("aten::mm +15 "));
  EXPECT_THAT(ReadTestFile(run.dir / "trace.json"),
              AllOf(HasSubstr("traceEvents"), HasSubstr("aten::mm")));
  EXPECT_THAT(Fit({"trainer.profiler=pytorch", "trainer.max_steps=1"}).printed,
              HasSubstr("aten::"));
}

TEST(OptionsTest, ActivationCheckpointingNeedsBlocksAndChangesNoWeight) {
  const std::string on = "trainer.activation_checkpointing=true";
  ExpectRefused({on}, "no numbered blocks");
  ExpectRefused({"trainer.blocks=[body]"}, "needs activation_checkpointing");
  ExpectRefused({on, "trainer.sync_batchnorm=true"}, "sync_batchnorm");
  EXPECT_TRUE(
      Fit({on, "trainer.blocks=[body]"}).Weight().equal(Fit({}).Weight()));
}

TEST(OptionsTest, Bf16TrueResumesExactlyWithAnAverage) {
  const Overrides bf16 = {"trainer.precision=bf16-true",
                          "trainer.callbacks=[{ema {}}]"};
  const at::Tensor whole = Fit(bf16).Weight();
  EXPECT_EQ(whole.scalar_type(), at::kBFloat16);
  Overrides shorter = bf16;
  shorter.emplace_back("trainer.max_steps=2");
  const fs::path dir = Fit(shorter).dir;
  EXPECT_TRUE(Fit(bf16, {.run_dir = dir}).Weight().equal(whole));
}

TEST(OptionsTest, DebuggingSwitchesLastOnlyForTheRun) {
  EXPECT_THAT(Fit({"trainer.deterministic=true"}).Values("model/deterministic"),
              Each(1));
  EXPECT_THAT(Fit({}).Values("model/deterministic"), Each(0));
  EXPECT_THAT(
      Fit({"trainer.detect_anomaly=true", "model.nan_gradient=true"}).result,
      FailsWith(AllOf(HasSubstr("step 1"), HasSubstr("returned nan"))));
  EXPECT_THAT(Fit({"model.nan_gradient=true"}).result,
              FailsWith(HasSubstr("the loss became")));
  EXPECT_EQ(Fit({"model.nan_gradient=true", "trainer.terminate_on_nan=false"})
                .summary()
                .step,
            21);
}

TEST(OptionsTest, TheRateFinderTrainsAsIfItsResultHadBeenSet) {
  const Overrides stream = {"data.form=stream", "data.batch_size=132",
                            "trainer.max_epochs=-1", "trainer.max_steps=9"};
  Overrides tuned = stream;
  tuned.emplace_back("trainer.auto_lr_find=true");
  const fs::path dir = NewTestFolder();
  ASSERT_OK(FitUntilSignal(Config(tuned), 4, {.run_dir = dir}));
  const double lr = Fit(tuned, {.run_dir = dir}).Values("lr").back();
  EXPECT_THAT(lr, AllOf(testing::Gt(1e-3), testing::Lt(0.5)));
  EXPECT_THAT(ReadTestFile(dir / "lr_find.csv"),
              testing::StartsWith("lr,loss\n1e-08,"));
  Overrides given = stream;
  given.push_back(absl::StrFormat("optimizer.lr=%.17g", lr));
  ExpectSameResults(dir, Fit(given).dir);
}

TEST(OptionsTest, TheBatchSizeFinderKeepsToTheDataAndTheBudget) {
  const auto size_found = [](Overrides overrides) {
    overrides.emplace_back("trainer.max_steps=1");
    const Outcome run = Fit(overrides);
    EXPECT_THAT(Fit(overrides, {.run_dir = run.dir}).printed,
                HasSubstr("already finished"));
    return static_cast<int>(run.Values("model/last_id").at(0)) + 1;
  };
  EXPECT_EQ(size_found({"trainer.auto_scale_batch_size=true"}), 14);
  const int power =
      size_found({"trainer.auto_scale_batch_size=power",
                  "trainer.memory_budget_mib=1", "data.samples=100000"});
  const int bisected =
      size_found({"trainer.auto_scale_batch_size=binsearch",
                  "trainer.memory_budget_mib=1", "data.samples=100000"});
  EXPECT_TRUE(std::has_single_bit(static_cast<unsigned>(power))) << power;
  EXPECT_THAT(bisected, AllOf(testing::Gt(power), testing::Lt(2 * power)));
  ExpectRefused({"trainer.auto_scale_batch_size=true",
                 "trainer.memory_budget_mib=0.0001"},
                "not even one sample");
}

}  // namespace
}  // namespace sconce
