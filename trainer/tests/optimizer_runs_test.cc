// Whole runs with sparse and complex parameters, closures and growth.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "sconce/base/status.h"
#include "sconce/checkpoint/any_weights.h"
#include "sconce/config/load.h"
#include "sconce/modules/find.h"
#include "sconce/modules/growth.h"
#include "sconce/trainer/predict/predictor.h"
#include "sconce/trainer/testing/ranks.h"

namespace sconce {
namespace {

namespace fs = std::filesystem;
using Overrides = std::vector<std::string>;
using ::testing::HasSubstr;

constexpr char kLbfgs[] = "optimizer={lbfgs { max_iter: 3 history_size: 4 }}";
constexpr char kEma[] = "trainer.callbacks=[{ema { decay: 0.5 }}]";

// Two epochs of four steps.
ExperimentConfig Config(const Overrides& overrides) {
  constexpr char kText[] = R"(
    model { centers {} }
    data { batch_size: 12  test_fraction: 0.02  digits {} }
    optimizer { adam { lr: 0.05 } }
    checkpoint { top_k: 0 }
    trainer {
      max_epochs: 2  log_every_n_steps: 1  default_root_dir: "/runs"
      limit_train_batches { count: 4 }  limit_val_batches { count: 2 }
    }
  )";
  ExperimentConfig config;
  OrThrow(LoadConfig({.texts = {{"test", kText}}, .overrides = overrides},
                     &config));
  return config;
}

fs::path Fitted(const Overrides& overrides, RunOptions options = {}) {
  options.run_dir = NewTestFolder();
  EXPECT_OK(FitQuietly(Config(overrides), options));
  return options.run_dir;
}

absl::Status ErrorOf(const Overrides& overrides) {
  return FitQuietly(Config(overrides), {.run_dir = NewTestFolder()}).status();
}

TensorDict WeightsIn(const fs::path& dir) {
  return OrThrow(ReadAnyWeights(dir / "model.safetensors")).tensors;
}

void ExpectCloseWeights(const fs::path& dir, const fs::path& reference) {
  const TensorDict weights = WeightsIn(dir);
  for (const auto& [name, value] : WeightsIn(reference))
    EXPECT_LT((weights.at(name) - value).abs().max().item<double>(), 1e-5)
        << name;
}

void ExpectExactResuming(const Overrides& overrides, RunOptions options = {}) {
  SCOPED_TRACE(testing::PrintToString(overrides));
  const fs::path reference = Fitted(overrides, options);
  options.run_dir = NewTestFolder();
  for (const std::int64_t step : {1, 3, 4, 5})
    ASSERT_OK(FitUntilSignal(Config(overrides), step, options));
  ASSERT_OK(FitQuietly(Config(overrides), options));
  ExpectSameResults(options.run_dir, reference);
}

// These come first, since a process that has trained cannot fork ranks.
TEST(OnRanksTest, LbfgsEqualsOneProcessWithTheJoinedBatch) {
  const fs::path folder = NewTestFolder();
  const Overrides wide = {kLbfgs, "model.real=true", "trainer.precision=64"};
  ExperimentConfig config = Config(wide);
  FitOnRanks(1, config, folder / "one");
  config.mutable_data()->set_batch_size(6);
  FitOnRanks(2, config, folder / "two");
  ExpectCloseWeights(folder / "two", folder / "one");
}

TEST(OnRanksTest, ComplexParametersEqualOneProcess) {
  const fs::path folder = NewTestFolder();
  const std::string sgd = "optimizer={sgd { lr: 0.1 }}";
  FitOnRanks(1, Config({sgd}), folder / "one");
  FitOnRanks(2, Config({sgd, "data.batch_size=6"}), folder / "two");
  ExpectCloseWeights(folder / "two", folder / "one");
}

TEST(OnRanksTest, AllGrowAsRankZeroDoesAndResume) {
  const fs::path folder = NewTestFolder();
  const ExperimentConfig config = Config({"model.grows=true", kEma});
  FitOnRanks(2, config, folder / "whole", [&](int rank, RunOptions& options) {
    options.callbacks = {AfterStep(8, [&, rank](RunHandle& run) {
      WriteTestFile(folder / std::to_string(rank),
                    c10::str(StateDict(run.model()).at("centers")));
    })};
  });
  EXPECT_EQ(ReadTestFile(folder / "0"), ReadTestFile(folder / "1"));
  EXPECT_EQ(WeightsIn(folder / "whole").at("centers").size(0), 6);

  const auto stop = [&](int /*rank*/) {
    return FitUntilSignal(config, 3, {.run_dir = folder / "broken"}).status();
  };
  EXPECT_THAT(OnRanks(2, stop), testing::Each(absl::OkStatus()));
  FitOnRanks(2, config, folder / "broken");
  ExpectSameResults(folder / "broken", folder / "whole");
}

TEST(OptimizerRunsTest, SparseAndComplexParametersLearnAndResume) {
  const TensorDict first = WeightsIn(Fitted({"optimizer.lr=0"}));
  for (const std::string name :
       {"sgd", "adam", "adamw", "rmsprop", "sparse_adam", "adagrad", "muon"}) {
    const Overrides overrides = {"optimizer=" + name, "optimizer.lr=0.01",
                                 "trainer.gradient_clip_val=0.5",
                                 "trainer.track_grad_norm=2"};
    ExpectExactResuming(overrides);
    const TensorDict last = WeightsIn(Fitted(overrides));
    for (const auto& [path, value] : first)
      EXPECT_TRUE(path == "ages" || !value.equal(last.at(path)))
          << name << path;
  }
}

TEST(OptimizerRunsTest, AComplexParameterOfDoublePrecisionResumesAndLoads) {
  const Overrides doubles = {"trainer.precision=64", "model.complex128=true"};
  ExpectExactResuming(doubles);
  const fs::path wide = Fitted(doubles);
  const fs::path narrow =
      Fitted({"model.weights=" + wide.string(), "optimizer.lr=0"});
  EXPECT_TRUE(at::view_as_real(WeightsIn(narrow).at("wave"))
                  .equal(WeightsIn(wide).at("wave").to(at::kFloat)));
}

TEST(OptimizerRunsTest, AComplexParameterIsAveraged) {
  EXPECT_FALSE(WeightsIn(Fitted({kEma}))
                   .at("wave")
                   .equal(WeightsIn(Fitted({})).at("wave")));
  const Overrides doubles = {"trainer.precision=64", "model.complex128=true",
                             kEma};
  ExpectExactResuming(doubles);
  const fs::path wide = Fitted(doubles);
  EXPECT_FALSE(WeightsIn(wide).at("wave").equal(
      WeightsIn(Fitted({doubles[0], doubles[1]})).at("wave")));
}

TEST(OptimizerRunsTest, AGroupWithItsOwnStateResumes) {
  ExpectExactResuming(
      {"optimizer={sgd { lr: 0.1 } groups { match: 'votes' "
       "momentum: 0.9 nesterov: true }}"});
}

TEST(OptimizerRunsTest, LbfgsResumes) {
  ExpectExactResuming({kLbfgs, "model.dropout=0.2"});
  ExpectExactResuming({kLbfgs, "optimizer.max_iter=1", "model.grows=true"});
}

TEST(OptimizerRunsTest, LbfgsAccumulatesAsIfTheBatchesWereJoined) {
  Overrides wide = {kLbfgs, "model.real=true", "trainer.precision=64"};
  const fs::path joined = Fitted(wide);
  wide.insert(wide.end(),
              {"data.batch_size=4", "trainer.limit_train_batches=12",
               "trainer.accumulate_grad_batches=3"});
  ExpectCloseWeights(Fitted(wide), joined);
}

TEST(OptimizerRunsTest, WhatAClosureCannotDoIsRefusedBeforeTraining) {
  const auto expect_refused = [](const std::string& option, const char* why) {
    EXPECT_THAT(Trainer::Create(Config({kLbfgs, option}),
                                {.run_dir = NewTestFolder(), .out = nullptr})
                    .status(),
                FailsWith(HasSubstr(why)));
  };
  expect_refused("trainer.precision=16", "overflows");
  expect_refused("trainer.gradient_clip_val=1", "clipped");
  expect_refused(
      "extra_optimizers=[{name: 'b' match: 'votes' optimizer { sgd {} }}]",
      "CustomStep");
}

TEST(OptimizerRunsTest, LibTorchsOptimizersResume) {
  ExpectExactResuming({"model.real=true", "model.grows=true", "schedule=cosine",
                       "optimizer={stock_adam { amsgrad: true } groups { "
                       "match: 'votes' weight_decay: 0.5 }}"});
  ExpectExactResuming({"model.real=true", "optimizer=stock_lbfgs"});
}

TEST(GrowingRunsTest, Resume) {
  ExpectExactResuming({"model.grows=true", kEma});
  ExpectExactResuming({"model.grows=true", "optimizer=muon",
                       "trainer.callbacks=[{swa { start_epoch: 1 }}]"});
}

// It does so while the model holds an average in place of its weights.
class ReverseAfterValidation : public Callback {
  void OnValidationEnd(RunHandle& run, const Metrics& /*metrics*/) override {
    const TensorDict all = StateDict(run.model());
    const at::Tensor keep = at::arange(all.at("ages").size(0)).flip(0);
    for (const char* name : {"centers", "votes", "ages"})
      KeepAndAppendRows(all.at(name), keep);
  }
};

TEST(GrowingRunsTest, ACallbackMovesRowsWithTheirStateAndAverages) {
  const RunOptions reversing = {
      .callbacks = {std::make_shared<ReverseAfterValidation>()}};
  ExpectCloseWeights(Fitted({kEma}, reversing), Fitted({kEma}));
  ExpectExactResuming({"model.grows=true", kEma}, reversing);
}

TEST(GrowingRunsTest, LoadAsWeightsAndForPrediction) {
  const fs::path grown = Fitted({"model.grows=true"});
  ASSERT_EQ(WeightsIn(grown).at("centers").size(0), 6);
  for (const fs::path& weights :
       {grown / "model.safetensors", grown / "checkpoints/step_000000008"}) {
    const std::string load = "model.weights=" + weights.string();
    EXPECT_TRUE(WeightsIn(Fitted({load, "optimizer.lr=0"}))
                    .at("centers")
                    .equal(WeightsIn(grown).at("centers")));
    EXPECT_THAT(ErrorOf({load, "model.fixed=true"}),
                FailsWith(HasSubstr("has the shape")));
  }
  const auto predictor = OrThrow(Predictor::Load(grown));
  EXPECT_EQ(OrThrow(predictor->Predict({{"input", at::ones({3, 1, 8, 8})}}))
                .at("probabilities")
                .size(1),
            10);
}

}  // namespace
}  // namespace sconce
