// Tests what researchers' own models need in evaluation, and in their errors.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <filesystem>
#include <memory>
#include <sstream>
#include <string>

#include "sconce/base/status.h"
#include "sconce/modules/build.h"
#include "sconce/modules/classifier.h"
#include "sconce/modules/evaluation_gradients.h"
#include "sconce/modules/layers/sequential.h"
#include "sconce/modules/metric.h"
#include "sconce/registry/registry.h"
#include "sconce/trainer/engine.h"
#include "sconce/trainer/testing/experiment.h"
#include "sconce/trainer/testing/research.pb.h"

namespace sconce {
namespace {

using ::testing::HasSubstr;

class Slope : public Model {
 public:
  using Config = test::SlopeConfig;

  explicit Slope(const Config& /*config*/ = {}) {}

  TensorDict forward(const TensorDict& batch) override {
    const at::Tensor x = batch.at("input").detach().requires_grad_();
    const at::Tensor y = (weight_ * x.square()).sum();
    return {{"slope", torch::autograd::grad({y}, {x}, {}, true, true)[0]}};
  }
  Loss ComputeLoss(const TensorDict& batch,
                   const TensorDict& outputs) override {
    return {at::mse_loss(outputs.at("slope"), 6 * batch.at("input"))};
  }

 private:
  at::Tensor weight_ = register_parameter("weight", at::ones({}));
};

struct SlopeWithGradients : Slope, NeedsGradientsInEvaluation {
  using Config = test::SlopeWithGradientsConfig;

  explicit SlopeWithGradients(const Config& /*config*/) {}
};

struct Batches : Metric {
  using Config = test::BatchesConfig;

  explicit Batches(const Config& /*config*/) {}

  TensorDict Observe(const EvaluatedBatch& evaluated) const override {
    return {{"all", torch::tensor({evaluated.batch.at("input").size(0),
                                   evaluated.index,
                                   std::int64_t{evaluated.split == "test"}})}};
  }
  TensorDict Merge(std::span<const TensorDict> states) const override {
    at::Tensor all = states.front().at("all");
    for (const TensorDict& state : states) all = all.maximum(state.at("all"));
    return {{"all", all}};
  }
  TensorDict Compute(const TensorDict& state) const override {
    const at::Tensor& all = state.at("all");
    return {{"size", all[0]}, {"last", all[1]}, {"is_test", all[2]}};
  }
};

class Stack : public Sequential {
 public:
  using Config = test::StackConfig;

  Stack(const Config& config, const LayerSizes& sizes)
      : fails_at_(config.fails_at()) {
    for (const ModuleConfig& layer : config.layers())
      Append(OrThrow(BuildModule<Layer>(layer, sizes)));
  }

  void UpdateStep(std::int64_t, std::int64_t step, bool) override {
    TORCH_CHECK(step != fails_at_, "broken");
  }

 private:
  std::int64_t fails_at_;
};

class Around : public Classifier {
 public:
  using Config = test::AroundConfig;

  explicit Around(const Config& config)
      : body_(AddChild("body",
                       OrThrow(BuildModule<Layer>(config.body(), {4, 3})))) {}

  at::Tensor Logits(const at::Tensor& input) override { return body_(input); }

 private:
  Child<Layer> body_;
};

SCONCE_REGISTER(Model, Slope);
SCONCE_REGISTER(Model, SlopeWithGradients);
SCONCE_REGISTER(Model, Around);
SCONCE_REGISTER(Layer, Stack);
SCONCE_REGISTER(Metric, Batches);

absl::StatusOr<RunSummary> Fit(const std::vector<std::string>& overrides,
                               RunOptions options = {}) {
  if (options.run_dir.empty()) options.run_dir = NewTestFolder();
  return FitQuietly(TestConfig(overrides), options);
}

TEST(ResearchTest, EvaluationHasItsOwnBatchSizeAndMetricsKnowWhereTheyAre) {
  const Metrics usual = OrThrow(Fit({"metrics=[{batches {}}]"})).metrics;
  const Metrics own =
      OrThrow(Fit({"metrics=[{batches {}}]", "data.eval_batch_size=2"}))
          .metrics;
  EXPECT_EQ(usual.at("val/size"), 5);
  EXPECT_EQ(own.at("val/size"), 2);
  EXPECT_EQ(own.at("val/last"), 2);
  EXPECT_EQ(own.at("val/is_test"), 0);
  EXPECT_EQ(own.at("test/is_test"), 1);
  EXPECT_EQ(own.at("train/loss"), usual.at("train/loss"));
  EXPECT_NEAR(own.at("test/loss"), usual.at("test/loss"), 1e-6);
  EXPECT_EQ(OrThrow(Fit({"metrics=[{batches {}}]", "data.eval_batch_size=1",
                         "trainer.limit_val_batches=4"}))
                .metrics.at("val/last"),
            3);
}

TEST(ResearchTest, AModelCanAskForGradientsInEvaluation) {
  EXPECT_THAT(Fit({"model={slope {}}"}),
              FailsWith(HasSubstr("sconce::NeedsGradientsInEvaluation")));
  const std::vector<std::string> options = {"model={slope_with_gradients {}}",
                                            "trainer.max_epochs=40"};
  const std::filesystem::path run = NewTestFolder();
  EXPECT_LT(OrThrow(Fit(options, {.run_dir = run})).metrics.at("test/loss"),
            0.1);
  std::ostringstream out;
  EXPECT_EQ(
      OrThrow(Engine().Predict(TestConfig(options), {run}, {.out = &out})).rows,
      6);
}

TEST(ResearchTest, AnErrorInANestedSlotOrAHookNamesItsPath) {
  const auto nested = [](const std::string& inner) {
    return "model={around { body { stack { layers { linear {} } layers { stack "
           "{ " +
           inner + " } } } } }}";
  };
  EXPECT_THAT(
      Fit({nested(
          "layers { identity {} } layers { weights: '/absent' identity {} }")}),
      FailsWith(
          HasSubstr("model: body: layers[1]: layers[1]: weights: /absent")));
  EXPECT_THAT(Fit({nested("fails_at: 3")}),
              FailsWith(HasSubstr("step 4: body.1: UpdateStep: broken")));
  const auto broken =
      AfterStep(2, [](RunHandle&) { TORCH_CHECK(false, "broken"); });
  EXPECT_THAT(Fit({}, {.callbacks = {AfterStep(1, [](RunHandle&) {}), broken}}),
              FailsWith(HasSubstr("callbacks[1]: broken")));
}

}  // namespace
}  // namespace sconce
