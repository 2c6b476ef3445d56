#include "sconce/trainer/learner.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <memory>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "sconce/base/status.h"
#include "sconce/base/testing/helpers.h"
#include "sconce/config/load.h"
#include "sconce/modules/classifier.h"
#include "sconce/modules/surgery.h"

namespace sconce {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

class Line : public Classifier {
 public:
  void UpdateStep(std::int64_t epoch, std::int64_t step, bool) override {
    events.push_back(absl::StrCat("start ", epoch, " ", step));
  }
  void UpdateStepEnd(std::int64_t epoch, std::int64_t step) override {
    events.push_back(absl::StrCat("end ", epoch, " ", step));
  }
  at::Tensor Logits(const at::Tensor& input) override { return layer(input); }

  Child<torch::nn::LinearImpl> layer =
      AddChild("layer", torch::nn::Linear(4, 3));
  std::vector<std::string> events;
};

std::shared_ptr<Line> SeededLine() {
  at::manual_seed(3);
  return std::make_shared<Line>();
}

TensorDict Batch() {
  return {{"input", at::arange(8.0).view({2, 4}).to(at::kFloat)},
          {"target", at::tensor({0, 2}, at::kLong)}};
}

std::unique_ptr<Learner> Learn(std::shared_ptr<Model> model, double clip = 0) {
  return OrThrow(Learner::Create(
      std::move(model),
      {.optimizer = OrThrow(
           ParseConfig<OptimizerConfig>("sgd { lr: 0.1 momentum: 0.9 }")),
       .schedule = OrThrow(ParseConfig<ScheduleConfig>("warmup_steps: 2")),
       .gradient_clip_val = clip}));
}

TEST(LearnerTest, MatchesAHandWrittenLoopWithWarmUpAndClipping) {
  const auto ours = SeededLine();
  const auto theirs = SeededLine();
  const auto learner = Learn(ours, /*clip=*/0.5);
  torch::optim::SGD stock(theirs->parameters(),
                          torch::optim::SGDOptions(0).momentum(0.9));
  for (int step = 0; step < 20; ++step) {
    stock.zero_grad();
    const at::Tensor loss =
        theirs->ComputeLoss(Batch(), theirs->forward(Batch())).value;
    loss.backward();
    torch::nn::utils::clip_grad_norm_(theirs->parameters(), 0.5);
    stock.param_groups()[0].options().set_lr(step == 0 ? 0.05 : 0.1);
    stock.step();
    EXPECT_NEAR(learner->Step(Batch(), 0, step).value.item<double>(),
                loss.item<double>(), 1e-5);
  }
  EXPECT_TRUE(ours->layer->weight.allclose(theirs->layer->weight, 0, 1e-5));
}

TEST(LearnerTest, UsesTheFastKernelsUnlessToldNotTo) {
  for (const bool stock : {false, true}) {
    const auto learner = OrThrow(Learner::Create(
        SeededLine(),
        {.optimizer = OrThrow(ParseConfig<OptimizerConfig>("sgd { lr: 0.1 }")),
         .stock_kernels = stock}));
    std::string node;
    const TapHandle tap = OrThrow(learner->monitor().AddTap(
        "layer", {.on_result = [&](std::string_view, at::Tensor& result) {
          node = result.grad_fn()->name();
        }}));
    learner->Step(Batch(), 0, 0);
    EXPECT_EQ(node, stock ? "AddmmBackward0" : "sconce::LinearBackward");
  }
}

TEST(LearnerTest, NamesItsStagesBetweenTheStepUpdates) {
  const auto model = SeededLine();
  const auto learner = Learn(model);
  const TapHandle tap = OrThrow(learner->monitor().AddTap(
      "*", {.on_result = [&](std::string_view name, at::Tensor&) {
        model->events.emplace_back(name);
      }}));
  learner->Step(Batch(), 2, 9);
  EXPECT_THAT(
      model->events,
      ElementsAre("start 2 9", "layer", "trainer/forward/logits",
                  "trainer/loss", "trainer/backward/layer.weight",
                  "trainer/backward/layer.bias", "trainer/update/layer.weight",
                  "trainer/update/layer.bias", "end 2 9"));
}

TEST(LearnerTest, TapsMayReplaceGradientsAndUpdatedWeights) {
  const auto model = SeededLine();
  const auto learner = Learn(model);
  const Tap zero = {.on_result = [](std::string_view, at::Tensor& tensor) {
    tensor = at::zeros_like(tensor);
  }};
  const at::Tensor before = model->layer->weight.detach().clone();
  TapHandle tap = OrThrow(learner->monitor().AddTap("trainer/backward", zero));
  learner->Step(Batch(), 0, 0);
  EXPECT_TRUE(model->layer->weight.equal(before));
  tap = OrThrow(learner->monitor().AddTap("trainer/update", zero));
  learner->Step(Batch(), 0, 1);
  EXPECT_FALSE(model->layer->weight.any().item<bool>());
}

TEST(LearnerTest, TrainsAReplacementAndNotWhatItReplaced) {
  const auto model = SeededLine();
  const auto learner = Learn(model);
  learner->Step(Batch(), 0, 0);
  const at::Tensor old_weight = model->layer->weight;
  const at::Tensor old_value = old_weight.detach().clone();
  ASSERT_OK(ReplaceModule(*model, "layer", torch::nn::Linear(4, 3)));
  const at::Tensor new_value = model->layer->weight.detach().clone();
  learner->Step(Batch(), 0, 1);
  EXPECT_TRUE(old_weight.equal(old_value));
  EXPECT_FALSE(model->layer->weight.equal(new_value));
}

TEST(LearnerTest, SaysWhenNothingIsLeftToTrain) {
  const auto model = SeededLine();
  ASSERT_OK(Freeze(*model));
  EXPECT_THAT(CatchAsStatus([&] { Learn(model)->Step(Batch(), 0, 0); }),
              FailsWith(HasSubstr("no parameter that is being trained")));
}

// Reading a value is what makes the host wait for a device.
TEST(LearnerTest, AStepReadsNoValue) {
  static std::vector<std::string> calls;
  using Context = std::unique_ptr<at::ObserverContext>;
  const auto learner = Learn(SeededLine(), /*clip=*/1);
  const at::CallbackHandle handle = at::addThreadLocalCallback(
      at::RecordFunctionCallback([](const at::RecordFunction& call) -> Context {
        calls.emplace_back(call.name());
        return nullptr;
      }));
  learner->Step(Batch(), 0, 0);
  at::removeCallback(handle);
  EXPECT_THAT(calls, testing::Contains(testing::HasSubstr("Backward")));
  EXPECT_THAT(calls, testing::Each(testing::Ne("aten::_local_scalar_dense")));
}

}  // namespace
}  // namespace sconce
