// Runs the trainer and the zoo on a second device.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <filesystem>
#include <sstream>
#include <string>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_join.h"
#include "sconce/base/status.h"
#include "sconce/checkpoint/any_weights.h"
#include "sconce/checkpoint/checkpoint.h"
#include "sconce/config/load.h"
#include "sconce/modules/logger.h"
#include "sconce/modules/updateable.h"
#include "sconce/registry/zoo.h"
#include "sconce/tools/gpu/on_gpu.h"
#include "sconce/tools/smoke_cli/subject.h"
#include "sconce/trainer/device/devices.h"
#include "sconce/trainer/device/gpus.h"
#include "sconce/trainer/engine.h"
#include "sconce/trainer/optim/gradients.h"
#include "sconce/trainer/predict/predictor.h"
#include "sconce/trainer/testing/experiment.h"
#include "sconce/trainer/testing/fake_gpu.h"

namespace sconce::internal {
namespace {

namespace fs = std::filesystem;
using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;
using Overrides = std::vector<std::string>;

constexpr char kOnCpu[] = "trainer.accelerator=cpu";
// It draws nothing on the device, so both devices compute the same.
constexpr char kPlainModel[] = "model={mlp { hidden: 8 }}";
constexpr char kAverages[] =
    "trainer.callbacks=[{swa { start_epoch: 2 }}, {ema { decay: 0.5 }}]";

// For what only the fake GPU can count or pretend.
class OnFakeGpu : public OnGpu {
 protected:
  void SetUp() override {
    if (IsReal()) GTEST_SKIP() << "it needs the fake GPU";
    OnGpu::SetUp();
  }
};

Overrides operator+(Overrides all, const Overrides& more) {
  all.insert(all.end(), more.begin(), more.end());
  return all;
}

ExperimentConfig Config(const Overrides& overrides) {
  return TestConfig(Overrides{"trainer.deterministic=true"} + overrides);
}

fs::path Fitted(const Overrides& overrides, RunOptions options = {}) {
  if (options.run_dir.empty()) options.run_dir = NewTestFolder() / "run";
  OrThrow(FitQuietly(Config(overrides), options));
  return options.run_dir;
}

void ExpectClose(const TensorDict& actual, const TensorDict& expected,
                 double tolerance) {
  ASSERT_EQ(actual.names(), expected.names());
  for (const auto& [name, value] : expected)
    EXPECT_TRUE(actual.at(name).allclose(value, tolerance, tolerance)) << name;
}

void ExpectCloseRuns(const fs::path& run, const fs::path& reference) {
  ExpectClose(OrThrow(ReadAnyWeights(run / "model.safetensors")).tensors,
              OrThrow(ReadAnyWeights(reference / "model.safetensors")).tensors,
              1e-8);
  const std::vector<Metrics> lines = ReadMetricLines(run);
  const std::vector<Metrics> expected = ReadMetricLines(reference);
  ASSERT_EQ(lines.size(), expected.size());
  for (std::size_t i = 0; i < lines.size(); ++i) {
    for (const auto& [name, value] : expected[i])
      EXPECT_THAT(lines[i].at(name),
                  testing::NanSensitiveDoubleNear(value, 1e-8))
          << name;
  }
}

// What the host waited for, from the end of one step to the end of another.
std::vector<std::string> WaitsBetween(int first, int last,
                                      const Overrides& overrides) {
  std::vector<std::string> waits = {"the run ended too soon"};
  Fitted(overrides,
         {.callbacks = {
              AfterStep(first, [](RunHandle&) { fake_gpu::TakeWaits(); }),
              AfterStep(last,
                        [&](RunHandle&) { waits = fake_gpu::TakeWaits(); })}});
  return waits;
}

TEST_F(OnGpu, TrainsEvaluatesAndPredicts) {
  std::ostringstream out;
  const ExperimentConfig config =
      Config({"trainer.tf32=false", "trainer.device_ids=[0]"});
  const fs::path run = NewTestFolder();
  const RunSummary summary =
      OrThrow(FitQuietly(config, {.run_dir = run, .out = &out}));
  const std::string gpu = DescribeGpus().front();
  EXPECT_THAT(out.str(),
              AllOf(HasSubstr(" on " + gpu), Not(HasSubstr("idle"))));

  Engine engine;
  const Evaluation validated = OrThrow(engine.Validate(config, {run, "last"}));
  EXPECT_EQ(validated.device, gpu);
  EXPECT_EQ(validated.metrics.at("val/loss"), summary.metrics.at("val/loss"));
  EXPECT_EQ(OrThrow(engine.Test(config, {run})).metrics.at("test/loss"),
            summary.metrics.at("test/loss"));
  const PredictionSummary predicted =
      OrThrow(engine.Predict(config, {run}, {.out = &out}));
  EXPECT_EQ(predicted.device, gpu);
  EXPECT_EQ(predicted.rows, 6);
  const TensorDict outputs = OrThrow(
      OrThrow(Predictor::Load(run))->Predict({{"input", at::ones({2, 4})}}));
  EXPECT_TRUE(outputs.at("probabilities").sum(1).allclose(at::ones({2})));
}

TEST_F(OnGpu, AgreesWithTheCpu) {
  for (const Overrides& options : std::vector<Overrides>{
           {kAverages,
            "metrics=[{f1 {}}, {top_k {}}, {auroc {}}, {recall {}}]"},
           {"optimizer={sgd { lr: 0.1 momentum: 0.9 }}",
            "trainer.accumulate_grad_batches=2",
            "trainer.gradient_clip_val=0.1", "trainer.track_grad_norm=2"},
           {"optimizer=rmsprop", "trainer.move_metrics_to_cpu=true",
            "metrics=[{auroc {}}]", "trainer.auto_lr_find=true"}}) {
    SCOPED_TRACE(options.front());
    const Overrides all =
        Overrides{kPlainModel, "trainer.precision=64"} + options;
    ExpectCloseRuns(Fitted(all), Fitted(all + Overrides{kOnCpu}));
  }
}

TEST_F(OnGpu, ResumesBitForBitWithDropout) {
  for (const Overrides& options : std::vector<Overrides>{
           {kAverages, "model.teacher=linear",
            R"(taps=[{path: "body.0" gradients: true save: true}])",
            R"(surgery=[{step: 2 path: "body.2" set { option: "p" value: 0.5 }},
                        {step: 6 path: "body.3" replace { linear {} }}])"},
           {"trainer.precision=bf16_mixed"},
           {"trainer.precision=fp16_mixed"}}) {
    const fs::path unbroken = Fitted(options);
    // Within an epoch, and at a validation that has set the weights aside.
    const fs::path run = NewTestFolder();
    for (const int step : {5, 8})
      ASSERT_OK(FitUntilSignal(Config(options), step, {.run_dir = run}));
    ExpectSameResults(Fitted(options, {.run_dir = run}), unbroken);
  }
}

TEST_F(OnGpu, ValidationDrawsNothingFromTraining) {
  const auto weights = [](const Overrides& overrides) {
    return ReadTestFile(Fitted(overrides) / "model.safetensors");
  };
  const auto draw =
      AfterStep(1, [](RunHandle& run) { at::rand({1}, run.model().device()); });
  EXPECT_TRUE(weights({}) == weights({"trainer.limit_val_batches=0"}));
  EXPECT_FALSE(weights({}) == ReadTestFile(Fitted({}, {.callbacks = {draw}}) /
                                           "model.safetensors"));
}

TEST_F(OnGpu, ACheckpointMovesBothWays) {
  const Overrides on_gpu = {kPlainModel, kAverages, "trainer.precision=64"};
  const Overrides on_cpu = on_gpu + Overrides{kOnCpu};
  const fs::path run = NewTestFolder();
  at::Tensor own;
  RunOptions options = {.run_dir = run};
  options.state.Add("own", &own);

  own = at::full({2}, 7, Gpu(0));
  ASSERT_OK(FitUntilSignal(Config(on_gpu), 5, options));
  own = at::zeros({2});
  ASSERT_OK(FitUntilSignal(Config(on_cpu), 8, options));
  EXPECT_TRUE(own.is_cpu());
  own = at::zeros({2}, Gpu(0));
  ExpectCloseRuns(Fitted(on_gpu, options), Fitted(on_cpu));
  EXPECT_EQ(own.device(), Gpu(0));
  EXPECT_EQ(own.sum().item<int>(), 14);
}

TEST_F(OnGpu, AGpuThatTakesOverDoesNotRepeatTheFirstDraws) {
  const auto first_draw = [](int step, const fs::path& run) {
    double drawn = 0;
    const auto draw = AfterStep(step, [&](RunHandle& handle) {
      drawn = at::rand({}, handle.model().device()).item<double>();
    });
    Fitted({kPlainModel}, {.run_dir = run, .callbacks = {draw}});
    return drawn;
  };
  const fs::path run = NewTestFolder();
  ASSERT_OK(FitUntilSignal(Config({kPlainModel, kOnCpu}), 5, {.run_dir = run}));
  EXPECT_NE(first_draw(6, run), first_draw(1, NewTestFolder()));
}

TEST_F(OnGpu, AGradientsHookCanLog) {
  TapHandle tap;
  const auto attach = AfterStep(1, [&](RunHandle& run) {
    tap = OrThrow(run.monitor().AddTap(
        "body.0", {.on_gradient = [](std::string_view, at::Tensor& gradient) {
          Logger("").Scalar("seen", gradient.sum());
        }}));
  });
  EXPECT_TRUE(ReadMetricLines(Fitted({}, {.callbacks = {attach}}))
                  .front()
                  .contains("seen"));
}

TEST_F(OnGpu, TheLossScalerFollowsGradientsThatCameWithoutALoss) {
  const at::Tensor gradient = at::full({2}, 65536.0, Gpu(0));
  EXPECT_EQ(LossScaler().Unscale({gradient}).item<int>(), 0);
  EXPECT_EQ(gradient.sum().item<int>(), 2);
}

TEST_F(OnGpu, Float16SkipsAStepThatOverflows) {
  for (const std::string optimizer :
       {"adamw {}", "sgd { lr: 0.1 momentum: 0.9 }", "rmsprop {}"}) {
    SCOPED_TRACE(optimizer);
    const Overrides options = {
        "optimizer={" + optimizer + "}", "schedule=null", "model.gain=1000",
        "trainer.precision=fp16_mixed", "trainer.log_every_n_steps=1"};
    const fs::path one = Fitted(options + Overrides{"trainer.max_steps=1"});
    const fs::path three = Fitted(options + Overrides{"trainer.max_steps=3"});
    EXPECT_EQ(ReadMetricLines(three).back().at("loss_scale"), 65536 / 4);
    const auto saved = [](const fs::path& run) {
      return OrThrow(
          ReadCheckpoint(LocalFileSystem(),
                         run / "checkpoints" / CheckpointNames(run).back()));
    };
    const Checkpoint last = saved(three);
    EXPECT_TRUE(
        last.parts.at("model")
            .tensors.at("body.3.weight")
            .equal(saved(one).parts.at("model").tensors.at("body.3.weight")));
    for (const auto& [name, state] : last.parts.at("optimizer").tensors)
      EXPECT_FALSE(state.any().item<bool>()) << name;
  }
}

TEST_F(OnGpu, LogsItsMemoryAndItsProfile) {
  const fs::path run =
      Fitted({"trainer.log_gpu_memory=true", "trainer.profiler=pytorch",
              "trainer.callbacks=[{device_stats {}}]"});
  const Metrics line = ReadMetricLines(run).front();
  EXPECT_GT(line.at("gpu/allocated_mib"), 0);
  EXPECT_GT(line.at("gpu/peak_mib"), line.at("gpu/allocated_mib"));
  EXPECT_GT(line.at("device/gpu_reserved_mib"), 0);
  EXPECT_THAT(ReadTestFile(run / "profile.txt"),
              HasSubstr(IsReal() ? "GPU kernel" : "aten::"));
}

TEST_F(OnGpu, SetsTf32OnlyWhileItTrains) {
  const auto switches = [] {
    return std::pair(at::globalContext().allowTF32CuBLAS(),
                     at::globalContext().allowTF32CuDNN());
  };
  const auto usual = switches();
  for (const bool on : {true, false}) {
    auto during = usual;
    Fitted({on ? "trainer.tf32=true" : "trainer.tf32=false",
            "trainer.max_steps=1"},
           {.callbacks = {
                AfterStep(1, [&](RunHandle&) { during = switches(); })}});
    EXPECT_EQ(during, std::pair(on, on));
    EXPECT_EQ(switches(), usual);
  }
}

TEST_F(OnGpu, ATensorLeftBehindIsAnError) {
  const auto leave_behind = AfterStep(2, [](RunHandle& run) {
    const at::Tensor variance =
        run.model().named_buffers()["body.1.running_var"];
    variance.set_data(variance.cpu());
  });
  EXPECT_THAT(FitQuietly(Config({}), {.run_dir = NewTestFolder(),
                                      .callbacks = {leave_behind}}),
              FailsWith(AllOf(HasSubstr("step 3"), HasSubstr("device"))));
}

TEST_F(OnGpu, TheZooAgreesWithTheCpu) {
  TrainerConfig exact;
  exact.set_tf32(false);
  const ScopedSwitches switches(exact);
  ASSERT_THAT(Zoo::Global().names(), Not(IsEmpty()));
  for (const std::string& name : Zoo::Global().names()) {
    SCOPED_TRACE(name);
    const ZooEntry& entry = *OrThrow(Zoo::Global().Find(name));
    at::manual_seed(1);
    const TensorDict batch = entry.make_batch();
    EXPECT_OK(CatchAsStatus([&] {
      const smoke::Subject on_cpu(entry, batch, {at::kCPU}, 2);
      const smoke::Subject on_gpu(entry, batch, {Gpu(0)}, 2);
      UpdateTree(on_cpu.model(), 0, 0);
      UpdateTree(on_gpu.model(), 0, 0);
      ExpectClose(on_gpu.Evaluate(), on_cpu.Evaluate(), 1e-3);

      on_gpu.model().train();
      fake_gpu::TakeWaits();
      const at::Tensor loss = on_gpu.Loss(on_gpu.Transform(on_gpu.Forward()));
      if (loss.requires_grad()) loss.backward();
      // LibTorch's CTC loss takes the lengths on the host.
      if (!entry.attributes.has_control_flow && name != "conformer_ctc")
        EXPECT_THAT(fake_gpu::TakeWaits(), IsEmpty());
    }));
  }
}

TEST_F(OnFakeGpu, TheHostNeverWaitsBetweenLogLines) {
  for (const Overrides& options : std::vector<Overrides>{
           {},
           {kAverages, "trainer.gradient_clip_val=1",
            "trainer.track_grad_norm=2", "trainer.log_gpu_memory=true",
            R"(taps=[{path: "body.0"}])"},
           {"trainer.accumulate_grad_batches=2", "optimizer=rmsprop",
            "trainer.precision=bf16_mixed"},
           {"trainer.precision=fp16_mixed", "trainer.gradient_clip_val=1"},
           {"trainer.precision=fp16_mixed", "optimizer={sgd { lr: 0.1 }}"}}) {
    const std::int64_t copies = fake_gpu::SideStreamCopies();
    // After its first step, a run sizes its checkpoint. The count starts later,
    // and passes the end of an epoch.
    EXPECT_THAT(
        WaitsBetween(2, 6,
                     options + Overrides{"trainer.log_every_n_steps=7",
                                         "trainer.max_epochs=4",
                                         "trainer.check_val_every_n_epoch=4",
                                         "checkpoint.every_n_steps=100"}),
        IsEmpty())
        << testing::PrintToString(options);
    EXPECT_GE(fake_gpu::SideStreamCopies(), copies + 2 * 6);
  }
}

TEST_F(OnFakeGpu, ALanguageModelTrainsWithoutWaitingAndGenerates) {
  const fs::path text = NewTestFolder() / "text.txt";
  WriteTestFile(text, absl::StrJoin(Overrides(40, "to be or not"), " "));
  const Overrides options = {
      "model={gpt2 { layers: 1 width: 8 heads: 2 dropout: 0.1 }}",
      "model.generate={tokens: 9 top_k: 3}",
      "data={batch_size: 2 text { context: 8 path: '" + text.string() + "' }}",
      "trainer.accumulate_grad_batches=2",
      "trainer.max_steps=4",
      "trainer.log_every_n_steps=4"};
  EXPECT_THAT(WaitsBetween(2, 3, options), IsEmpty());
  const fs::path run = Fitted(options);
  const auto generated = [&](const Overrides& overrides) {
    std::ostringstream out;
    OrThrow(Engine().Predict(Config(overrides + Overrides{"data.prompt=to"}),
                             {run}, {.out = &out}));
    return out.str();
  };
  EXPECT_THAT(generated(options),
              AllOf(HasSubstr("to"), generated(options + Overrides{kOnCpu})));
}

TEST_F(OnFakeGpu, WaitsGrowWithNeitherStepsNorBatches) {
  const auto around_a_line = [](int step) {
    return WaitsBetween(1, step + 1,
                        {"data.samples=100", "trainer.max_epochs=1",
                         "trainer.log_every_n_steps=" + std::to_string(step)});
  };
  EXPECT_THAT(around_a_line(3), Not(IsEmpty()));
  EXPECT_EQ(around_a_line(3), around_a_line(9));
  const auto around_validation = [](const std::string& batches) {
    return WaitsBetween(
        1, 3,
        {"data.samples=100", "trainer.max_steps=3",
         "trainer.val_check_interval=2", "trainer.limit_val_batches=" + batches,
         "metrics=[{f1 {}}]"});
  };
  EXPECT_EQ(around_validation("2"), around_validation("4"));
}

TEST_F(OnFakeGpu, ItRefusesAndCountsAsCudaWould) {
  const at::Tensor ones = at::ones({2}, Gpu(0));
  EXPECT_ANY_THROW(ones + at::ones({2}));
  EXPECT_ANY_THROW(ones + at::ones({2}, Gpu(1)));
  EXPECT_ANY_THROW(at::stack({ones[0], at::ones({})}));
  fake_gpu::TakeWaits();
  EXPECT_EQ((ones * at::full({}, 3)).sum().item<int>(), 6);
  ones.nonzero();
  ones.index({at::zeros({1}, at::kLong)});
  ones.cpu().to(Gpu(0));
  EXPECT_THAT(fake_gpu::TakeWaits(),
              ElementsAre(HasSubstr("scalar"), HasSubstr("nonzero"),
                          HasSubstr("CPU tensor"), HasSubstr("to the host"),
                          HasSubstr("to the device")));
}

TEST_F(OnFakeGpu, RunningOutOfMemoryNamesTheRemedy) {
  const absl::Cleanup restore = [] {
    fake_gpu::SetCapacity(fake_gpu::kUsualCapacity);
  };
  fake_gpu::SetCapacity(MemoryOf(Gpu(0)).allocated + (1 << 20));
  const Overrides large = {"model={mlp { hidden: 1000 }}", "data.samples=1000",
                           "data.batch_size=600", "trainer.max_steps=2"};
  const auto failed = FitQuietly(Config(large), {.run_dir = NewTestFolder()});
  EXPECT_THAT(failed, FailsWith(AllOf(HasSubstr("out of memory"),
                                      HasSubstr("lower data.batch_size"))));
  EXPECT_TRUE(absl::IsResourceExhausted(failed.status()));

  ExperimentConfig tuned;
  const fs::path run =
      Fitted(large + Overrides{"trainer.auto_scale_batch_size=binsearch"});
  ASSERT_OK(LoadConfig({.files = {run / "config.txtpb"}}, &tuned));
  EXPECT_THAT(tuned.data().batch_size(),
              AllOf(testing::Gt(16), testing::Lt(128)));
}

TEST_F(OnFakeGpu, EachLocalRankGetsItsOwn) {
  const absl::Cleanup restore = [] {
    SetLocalRank(0);
    ChooseDevice({});
  };
  const auto options = [](const std::string& text) {
    return OrThrow(ParseConfig<TrainerConfig>(text));
  };
  const auto refusal = [&](const std::string& text) {
    return CatchAsStatus([&] {
      LocalProcessCount(options(text));
      ChooseDevice(options(text));
    });
  };
  EXPECT_EQ(LocalProcessCount({}), 1);
  EXPECT_EQ(LocalProcessCount(options("devices: -1")), 2);
  EXPECT_EQ(LocalProcessCount(options("device_ids: [1, 0]")), 2);
  EXPECT_EQ(LocalProcessCount(options("accelerator: CPU devices: 3")), 3);
  EXPECT_THAT(refusal("devices: 3"), FailsWith(HasSubstr("there are 2")));
  EXPECT_THAT(refusal("device_ids: 2"), FailsWith(HasSubstr("no GPU 2")));
  EXPECT_THAT(refusal("device_ids: [1, 1]"), FailsWith(HasSubstr("twice")));
  {
    const at::Tensor busy = at::empty({fake_gpu::kUsualCapacity / 8},
                                      at::device(Gpu(0)).dtype(at::kByte));
    EXPECT_EQ(ChooseDevice(options("auto_select_gpus: true")), Gpu(1));
  }
  SetLocalRank(1);
  EXPECT_EQ(ChooseDevice(options("auto_select_gpus: true")), Gpu(0));
  EXPECT_EQ(ChooseDevice(options("device_ids: [1, 0]")), Gpu(0));
  EXPECT_EQ(ChooseDevice({}), Gpu(1));
  EXPECT_THAT(refusal("device_ids: 0"), FailsWith(HasSubstr("local rank 1")));
  SetLocalRank(2);
  EXPECT_THAT(refusal(""), FailsWith(HasSubstr("no GPU of its own")));
  SetLocalRank(0);
  ExpectSameResults(Fitted({"trainer.device_ids=[1]"}), Fitted({}));
}

}  // namespace
}  // namespace sconce::internal
