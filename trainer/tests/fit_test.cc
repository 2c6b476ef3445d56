// Trains plain LibTorch modules on tensors and on torch::data data sets.

#include "sconce/trainer/fit.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <csignal>
#include <filesystem>
#include <memory>
#include <numeric>
#include <random>
#include <sstream>
#include <string>
#include <vector>

#include "absl/strings/str_format.h"
#include "sconce/base/status.h"
#include "sconce/checkpoint/any_weights.h"
#include "sconce/modules/find.h"
#include "sconce/trainer/testing/experiment.h"

namespace sconce {
namespace {

namespace fs = std::filesystem;
namespace nn = torch::nn;
using ::testing::HasSubstr;
using Options = std::vector<std::string>;

struct Net : nn::Module {
  at::Tensor forward(const at::Tensor& x) {
    return head(at::dropout(norm(body(x)).relu(), 0.1, is_training())) * gain;
  }

  at::Tensor gain = register_parameter("gain", at::ones({}));
  nn::Linear body = register_module("body", nn::Linear(2, 16));
  nn::BatchNorm1d norm = register_module("norm", nn::BatchNorm1d(16));
  nn::Linear head = register_module("head", nn::Linear(16, 2));
};

// The class is the sign of the first coordinate.
struct Points : torch::data::Dataset<Points> {
  enum class Noise { kNone, kLibTorch, kOwn };

  explicit Points(Noise kind = Noise::kNone) : noise(kind) {}

  torch::data::Example<> get(std::size_t index) override {
    static std::mt19937 own;
    const auto angle = static_cast<double>(index);
    at::Tensor point =
        torch::tensor({std::sin(angle), std::cos(3 * angle)}, at::kFloat);
    if (noise == Noise::kLibTorch) point += 0.01 * at::randn({2});
    if (noise == Noise::kOwn) point += 1e-3 * static_cast<double>(own() % 9);
    return {point, torch::tensor(std::int64_t{std::sin(angle) > 0})};
  }
  std::optional<std::size_t> size() const override { return 200; }

  Noise noise;
};

Experiment Planned(const Samples& data, Options options = {}) {
  at::manual_seed(3);
  options.insert(options.begin(), {"trainer.max_epochs=8", "optimizer.lr=0.02",
                                   "checkpoint.min_val_samples=0"});
  return {.model = std::make_shared<Net>(),
          .loss = nn::CrossEntropyLoss(),
          .data = data,
          .options = options};
}

Samples Tensors() {
  std::vector<std::size_t> all(200);
  std::iota(all.begin(), all.end(), 0);
  const Samples::Batch batch = Samples(Points()).get_batch(all);
  return {batch.data, batch.target};
}

fs::path Fitted(const Experiment& experiment,
                const fs::path& run = NewTestFolder()) {
  EXPECT_OK(Fit(experiment, {.run_dir = run, .out = nullptr}));
  return run;
}

void StopAt(int step, const Experiment& experiment, const fs::path& run) {
  Interrupts interrupts;
  const auto stop =
      AfterStep(step, [&](RunHandle&) { interrupts.stop_signal = SIGTERM; });
  EXPECT_EQ(OrThrow(Fit(experiment, {.run_dir = run,
                                     .callbacks = {stop},
                                     .interrupts = &interrupts,
                                     .out = nullptr}))
                .step,
            step);
}

void ExpectHoldsResult(const Experiment& experiment, const fs::path& run) {
  const TensorDict saved = OrThrow(ReadAnyWeights(run)).tensors;
  const TensorDict own = StateDict(*experiment.model.module);
  EXPECT_THAT(saved.names(), testing::UnorderedElementsAreArray(own.names()));
  for (const auto& [name, value] : own)
    EXPECT_TRUE(value.equal(saved.at(name))) << name;
}

TEST(FitTest, TheModuleEndsWithTheResultUnderItsOwnNames) {
  Experiment experiment = Planned(
      Tensors(), {"checkpoint.monitor=val/loss", "checkpoint.mode=MAX"});
  experiment.metrics["spread"] = [](const at::Tensor& output,
                                    const at::Tensor&) {
    return output.abs().mean();
  };
  const fs::path run = NewTestFolder();
  const RunSummary summary =
      OrThrow(Fit(experiment, {.run_dir = run, .out = nullptr}));
  EXPECT_LT(summary.result_step, summary.step);
  EXPECT_GT(summary.metrics.at("test/spread"), 0);
  ExpectHoldsResult(experiment, run);

  const Experiment again = Planned(
      Tensors(), {"checkpoint.monitor=val/loss", "checkpoint.mode=MAX"});
  ExpectHoldsResult(again, Fitted(again, run));
}

TEST(FitTest, TensorsAndDataSetsGiveOneRunThatLearns) {
  const fs::path run = Fitted(Planned(Tensors()));
  EXPECT_GT(ReadMetricLines(run).back().at("val/accuracy"), 0.89);
  ExpectSameResults(Fitted(Planned(Points())), run);
  ExpectSameResults(
      Fitted(Planned(Points().map(torch::data::transforms::Stack<>()))), run);
}

TEST(FitTest, ResumesExactlyWithDropoutAndRandomAugmentation) {
  const Options options = {
      "trainer.callbacks=[{ema {}}, {freeze { from_step: 5 until_step: 20 }}]"};
  const auto planned = [&] {
    return Planned(Points(Points::Noise::kLibTorch), options);
  };
  const fs::path run = NewTestFolder();
  StopAt(7, planned(), run);
  ExpectSameResults(Fitted(planned(), run), Fitted(planned()));
}

TEST(FitTest, ADataSetWithAGeneratorOfItsOwnStillResumes) {
  const fs::path run = NewTestFolder();
  StopAt(7, Planned(Points(Points::Noise::kOwn)), run);
  EXPECT_THAT(ReadTestFile(Fitted(Planned(Points(Points::Noise::kOwn)), run) /
                           "train.log"),
              HasSubstr("Resuming at step 7"));
}

TEST(FitTest, TheFindersLeaveTheModuleAsItWas) {
  const fs::path found =
      Fitted(Planned(Tensors(), {"trainer.auto_lr_find=true"}));
  const double lr = ReadMetricLines(found).back().at("lr");
  ExpectSameResults(
      found,
      Fitted(Planned(Tensors(), {absl::StrFormat("optimizer.lr=%.17g", lr)})));
}

TEST(FitTest, AFailingStepSavesTheTrainedWeights) {
  Experiment failing = Planned(Tensors());
  int steps = 0;
  failing.loss = [&](const at::Tensor& output, const at::Tensor& target) {
    TORCH_CHECK(!output.requires_grad() || ++steps < 8, "broken");
    return nn::CrossEntropyLoss()(output, target);
  };
  const fs::path run = NewTestFolder();
  EXPECT_THAT(Fit(failing, {.run_dir = run, .out = nullptr}),
              FailsWith(HasSubstr("step 8: broken")));
  const TensorDict saved =
      OrThrow(ReadAnyWeights(run / "checkpoints/step_000000007")).tensors;
  const fs::path stopped = NewTestFolder();
  StopAt(7, Planned(Tensors()), stopped);
  EXPECT_TRUE(
      saved.at("head.weight")
          .equal(OrThrow(ReadAnyWeights(stopped / "checkpoints/step_000000007"))
                     .tensors.at("head.weight")));
}

TEST(FitTest, TakesASequentialAFunctionAndHeldOutSamples) {
  at::manual_seed(1);
  const auto line = [](int count) {
    const at::Tensor x = at::randn({count, 1});
    return Samples(x, 2 * x + 1);
  };
  const nn::Sequential model(nn::Linear(1, 1));
  std::ostringstream out;
  const RunSummary summary = OrThrow(
      Fit({.model = model,
           .loss = [](const at::Tensor& a,
                      const at::Tensor& b) { return at::mse_loss(a, b); },
           .data = line(64),
           .val = line(40),
           .test = line(9),
           .options = {"optimizer={sgd { lr: 0.1 }}", "trainer.max_epochs=30",
                       "trainer.precision=64"}},
          {.run_dir = NewTestFolder(), .out = &out}));
  EXPECT_LT(summary.metrics.at("test/loss"), 1e-6);
  EXPECT_FALSE(summary.metrics.contains("test/accuracy"));
  EXPECT_THAT(out.str(), HasSubstr("64 training, 40 validation and 9 test"));
}

TEST(FitTest, NamesEachMistake) {
  const auto error = [](const Experiment& experiment) {
    return std::string(
        Fit(experiment, {.run_dir = NewTestFolder(), .out = nullptr})
            .status()
            .message());
  };
  EXPECT_THAT(error({}), HasSubstr("no model"));
  EXPECT_THAT(error(Planned({})), HasSubstr("no data"));
  EXPECT_THAT(error(Planned({at::ones({9, 2}), at::ones({8})})),
              HasSubstr("data: target has 8 rows"));
  EXPECT_THAT(error(Planned({at::ones({9, 3}), at::ones({9})})),
              HasSubstr("model: does not fit the data"));
  EXPECT_THAT(error(Planned(Tensors(),
                            {"surgery=[{step: 1 path: 'body' freeze: true}]"})),
              HasSubstr("use the freeze callback"));
  const fs::path run = NewTestFolder();
  StopAt(3, Planned(Tensors()), run);
  Samples other = Tensors();
  other.whole.data[7] += 1;
  EXPECT_THAT(Fit(Planned(other), {.run_dir = run, .out = nullptr}),
              FailsWith(HasSubstr("other samples")));
}

}  // namespace
}  // namespace sconce
