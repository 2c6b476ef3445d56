#include "sconce/trainer/optim/optimizer.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "sconce/base/status.h"
#include "sconce/base/testing/helpers.h"
#include "sconce/config/load.h"

namespace sconce {
namespace {

namespace optim = torch::optim;
using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using Tensors = std::vector<at::Tensor>;

std::shared_ptr<Optimizer> Make(const std::string& text,
                                const TensorDict& parameters) {
  auto optimizer = OrThrow(
      Optimizer::FromConfig(OrThrow(ParseConfig<OptimizerConfig>(text))));
  optimizer->SetParameters(parameters);
  return optimizer;
}

at::Tensor Parameter(const at::Tensor& value) {
  return value.detach().clone().requires_grad_();
}

TensorDict SomeParameters() {
  at::manual_seed(1);
  const auto channels_last = [](at::IntArrayRef shape) {
    return Parameter(at::randn(shape).clone(at::MemoryFormat::ChannelsLast));
  };
  return {{"linear.weight", Parameter(at::randn({37, 19}))},
          {"linear.bias", Parameter(at::randn({37}))},
          {"conv.weight", channels_last({8, 5, 3, 3})},
          {"grey.weight", channels_last({8, 1, 3, 3})},
          {"transposed", Parameter(at::randn({6, 4}).t())},
          {"scale", Parameter(at::randn({}, at::kDouble))}};
}

// The gradients are contiguous, whatever their parameters are.
void GiveGradients(const TensorDict& parameters, std::uint64_t seed) {
  at::manual_seed(seed);
  for (const auto& [name, value] : parameters) {
    value.mutable_grad() = at::randn(value.sizes(), value.scalar_type());
  }
}

struct Pair {
  std::string name;
  std::string ours;
  std::function<std::unique_ptr<optim::Optimizer>(const Tensors&)> stock;
};

template <typename Stock, typename Options>
auto StockOf(const Options& options) {
  return
      [=](const Tensors& all) { return std::make_unique<Stock>(all, options); };
}

class AgainstStockTest : public testing::TestWithParam<Pair> {};

TEST_P(AgainstStockTest, AgreesAfter100StepsWithATiedWeightUpdatedOnce) {
  const TensorDict ours = SomeParameters();
  const TensorDict theirs = SomeParameters();
  TensorDict tied = ours;
  tied.Set("head.weight", ours.at("linear.weight"));
  const auto optimizer = Make(GetParam().ours, tied);
  Tensors list;
  for (const auto& [name, value] : theirs) list.push_back(value);
  const auto stock = GetParam().stock(list);

  for (int step = 0; step < 100; ++step) {
    GiveGradients(ours, step);
    GiveGradients(theirs, step);
    optimizer->Step();
    stock->step();
  }

  const TensorDict first = SomeParameters();
  for (const auto& [name, value] : ours) {
    EXPECT_LT((value - theirs.at(name)).abs().max().item<double>(), 1e-5)
        << name;
    EXPECT_FALSE(value.equal(first.at(name))) << name;
  }
}

TEST_P(AgainstStockTest, GoesOnExactlyFromStateThatWasMadeContiguous) {
  const TensorDict unbroken = SomeParameters();
  const auto first = Make(GetParam().ours, unbroken);
  GiveGradients(unbroken, 1);
  first->Step();
  TensorDict resumed = unbroken;
  resumed.Transform(
      [](const auto&, const at::Tensor& t) { return Parameter(t); });
  TensorDict state = first->State();
  state.Transform([](const auto&, const at::Tensor& tensor) {
    return tensor.clone(at::MemoryFormat::Contiguous);
  });
  const auto second = Make(GetParam().ours, resumed);
  ASSERT_OK(second->Restore(state));

  GiveGradients(unbroken, 2);
  GiveGradients(resumed, 2);
  first->Step();
  second->Step();
  for (const auto& [name, value] : resumed) {
    EXPECT_TRUE(value.equal(unbroken.at(name))) << name;
  }
}

INSTANTIATE_TEST_SUITE_P(
    Each, AgainstStockTest,
    testing::Values(
        Pair{"Sgd", "sgd { lr: 0.01 }",
             StockOf<optim::SGD>(optim::SGDOptions(0.01))},
        Pair{"Momentum", "sgd { lr: 0.01 momentum: 0.9 weight_decay: 0.1 }",
             StockOf<optim::SGD>(
                 optim::SGDOptions(0.01).momentum(0.9).weight_decay(0.1))},
        Pair{"Nesterov", "sgd { lr: 0.01 momentum: 0.9 nesterov: true }",
             StockOf<optim::SGD>(
                 optim::SGDOptions(0.01).momentum(0.9).nesterov(true))},
        Pair{"Adam", "adam { lr: 0.01 weight_decay: 0.1 }",
             StockOf<optim::Adam>(optim::AdamOptions(0.01).weight_decay(0.1))},
        Pair{"RmspropByDefault", "rmsprop {}",
             StockOf<optim::RMSprop>(optim::RMSpropOptions())},
        Pair{"Rmsprop",
             "rmsprop { lr: 0.001 alpha: 0.9 eps: 1e-3 momentum: 0.5 "
             "centered: true weight_decay: 0.1 }",
             StockOf<optim::RMSprop>(optim::RMSpropOptions(0.001)
                                         .alpha(0.9)
                                         .eps(1e-3)
                                         .momentum(0.5)
                                         .centered(true)
                                         .weight_decay(0.1))},
        Pair{"AdamWByDefault", "adamw {}",
             StockOf<optim::AdamW>(optim::AdamWOptions())},
        Pair{"AdamW",
             "adamw { lr: 0.01 beta1: 0.8 beta2: 0.9 eps: 1e-3 weight_decay: "
             "0.1 }",
             StockOf<optim::AdamW>(optim::AdamWOptions(0.01)
                                       .betas({0.8, 0.9})
                                       .eps(1e-3)
                                       .weight_decay(0.1))}),
    [](const auto& info) { return info.param.name; });

TensorDict Ones(const std::vector<std::string>& names) {
  TensorDict parameters;
  for (const std::string& name : names) {
    parameters.Set(name, Parameter(at::ones({1}, at::kDouble)));
    parameters.at(name).mutable_grad() = at::ones({1}, at::kDouble);
  }
  return parameters;
}

TEST(OptimizerTest, TheFirstMatchingGroupGivesTheRateAndDecay) {
  const TensorDict all =
      Ones({"encoder.weight", "encoder.bias", "head.weight"});
  const auto optimizer = Make(R"(
      sgd { lr: 0.1 weight_decay: 1 }
      groups { match: "*.bias" weight_decay: 0 }
      groups { match: "encoder" lr: 0.01 })",
                              all);
  ASSERT_OK(optimizer->CheckGroups());
  EXPECT_THAT(optimizer->learning_rates(), ElementsAre(0.1, 0.1, 0.01));
  optimizer->Step(/*lr_factor=*/0.5);
  EXPECT_DOUBLE_EQ(all.at("head.weight").item<double>(), 0.9);
  EXPECT_DOUBLE_EQ(all.at("encoder.bias").item<double>(), 0.95);
  EXPECT_DOUBLE_EQ(all.at("encoder.weight").item<double>(), 0.99);
}

TEST(OptimizerTest, TakesAnAbsoluteRateForEachGroup) {
  const TensorDict all = Ones({"body", "head"});
  const auto optimizer = Make(R"(sgd { lr: 0 } groups { match: "head" })", all);
  optimizer->Step(std::vector{0.25, 0.5});
  EXPECT_EQ(all.at("body").item<double>(), 0.75);
  EXPECT_EQ(all.at("head").item<double>(), 0.5);
  EXPECT_THROW(optimizer->Step(std::vector{0.25}), c10::Error);
}

TEST(OptimizerTest, ASetMomentumActsAsAConfiguredOne) {
  for (const std::string start :
       {"sgd { momentum: ", "rmsprop { momentum: ", "adam { beta1: "}) {
    const TensorDict set = SomeParameters();
    const TensorDict configured = SomeParameters();
    const auto first = Make(start + "0.9 }", set);
    const auto second = Make(start + "0.5 }", configured);
    ASSERT_TRUE(first->has_momentum());
    first->set_momentum(0.5);
    for (int step = 0; step < 3; ++step) {
      GiveGradients(set, step);
      GiveGradients(configured, step);
      first->Step();
      second->Step();
    }
    EXPECT_TRUE(set.at("linear.bias").equal(configured.at("linear.bias")))
        << start;
  }
  EXPECT_FALSE(Make("sgd {}", {})->has_momentum());
  EXPECT_THROW(Make("rmsprop {}", {})->set_momentum(0.5), c10::Error);
}

TEST(OptimizerTest, APatternThatTakesNothingIsAnError) {
  const TensorDict all = Ones({"encoder.weight"});
  EXPECT_THAT(
      Make(R"(sgd {} groups { match: "encodr" })", all)->CheckGroups(),
      FailsWith(AllOf(HasSubstr("encodr"), HasSubstr("encoder.weight"))));
  EXPECT_THAT(
      Make(R"(sgd {} groups { match: "*" } groups { match: "encoder" })", all)
          ->CheckGroups(),
      FailsWith(HasSubstr("groups[1].match: earlier groups")));
}

TEST(OptimizerTest, StateFollowsTheTensorAndNotItsName) {
  TensorDict all = Ones({"kept", "replaced", "frozen", "grown"});
  const auto optimizer = Make("adam {}", all);
  optimizer->Step();
  all.Set("replaced", Ones({"new"}).at("new"));
  all.at("frozen").set_requires_grad(false);
  const double frozen = all.at("frozen").item<double>();
  all.at("grown").set_data(at::ones({2}, at::kDouble));
  all.at("grown").mutable_grad() = at::ones({2}, at::kDouble);
  optimizer->SetParameters(all);
  optimizer->Step();

  const TensorDict state = optimizer->State();
  EXPECT_EQ(state.at("kept/step").item<float>(), 2);
  EXPECT_EQ(state.at("replaced/step").item<float>(), 1);
  EXPECT_EQ(state.at("frozen/step").item<float>(), 1);
  EXPECT_EQ(state.at("grown/step").item<float>(), 1);
  EXPECT_EQ(all.at("frozen").item<double>(), frozen);
}

TEST(OptimizerTest, StateOfAWrongShapeChangesNothing) {
  const auto optimizer = Make("adam {}", Ones({"weight"}));
  optimizer->Step();
  TensorDict state = optimizer->State();
  state.Set("weight/exp_avg", at::zeros({2}));
  state.Set("weight/step", at::zeros({}));
  EXPECT_THAT(optimizer->Restore(state),
              FailsWith(HasSubstr("weight/exp_avg")));
  EXPECT_EQ(optimizer->State().at("weight/step").item<float>(), 1);
}

TEST(OptimizerTest, NesterovNeedsMomentum) {
  EXPECT_THAT(ParseConfig<OptimizerConfig>("sgd { nesterov: true }"),
              FailsWith(HasSubstr("momentum")));
}

}  // namespace
}  // namespace sconce
