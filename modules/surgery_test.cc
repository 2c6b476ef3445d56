#include "sconce/modules/surgery.h"

#include <torch/torch.h>

#include "sconce/modules/find.h"
#include "sconce/modules/testing/modules.h"

namespace sconce::test {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

namespace nn = torch::nn;

class SurgeryTest : public ::testing::Test {
 protected:
  SurgeryTest() {
    torch::manual_seed(1);
    net_.Append("conv", conv_);
    net_.Append("up", nn::Upsample(nn::UpsampleOptions().scale_factor(
                          std::vector{2.0, 2.0})));
    net_.Append("drop", drop_);
  }

  at::Tensor Forward() { return net_.forward(at::ones({1, 1, 8, 8})); }

  nn::Conv2d conv_{nn::Conv2dOptions(1, 2, 3).stride(2).padding(1)};
  nn::Dropout drop_{0.0};
  Sequential net_;
};

TEST_F(SurgeryTest, RemovesAStrideAndItsUpsampling) {
  EXPECT_THAT(Forward().sizes(), ElementsAre(1, 2, 8, 8));
  ASSERT_OK(SetOption(net_, "conv", "stride", {1}));
  EXPECT_THAT(Forward().sizes(), ElementsAre(1, 2, 16, 16));
  ASSERT_OK(SetOption(net_, "up", "scale_factor", {1}));
  EXPECT_THAT(Forward().sizes(), ElementsAre(1, 2, 8, 8));
}

TEST_F(SurgeryTest, SetsAValueForEachDimension) {
  ASSERT_OK(SetOption(net_, "conv", "stride", {1, 4}));
  ASSERT_OK(SetOption(net_, "conv", "padding", {2, 0}));
  ASSERT_OK(SetOption(net_, "conv", "dilation", {2, 1}));
  ASSERT_OK(SetOption(net_, "up", "scale_factor", {0.5, 3}));
  EXPECT_THAT(Forward().sizes(), ElementsAre(1, 2, 4, 6));
}

TEST_F(SurgeryTest, SetsOptionsOfPoolingsNormsAndTransposedConvolutions) {
  const nn::BatchNorm2d norm(2);
  net_.Append("norm", norm);
  net_.Append("pool", nn::MaxPool2d(2));
  net_.Append(
      "back",
      nn::ConvTranspose2d(
          nn::ConvTranspose2dOptions(2, 1, 1).stride(2).output_padding(1)));
  ASSERT_OK(SetOption(net_, "norm", "momentum", {0}));
  ASSERT_OK(SetOption(net_, "pool", "stride", {1}));
  ASSERT_OK(SetOption(net_, "back", "stride", {1}));
  ASSERT_OK(SetOption(net_, "back", "output_padding", {0}));
  EXPECT_THAT(Forward().sizes(), ElementsAre(1, 1, 7, 7));
  EXPECT_FALSE(norm->running_mean.any().item<bool>());
}

TEST_F(SurgeryTest, APatternSetsTheOptionWhereItExists) {
  ASSERT_OK(SetOption(net_, "*", "p", {1}));
  EXPECT_FALSE(Forward().any().item<bool>());
  EXPECT_THAT(SetOption(net_, "*", "q", {1}),
              FailsWith(HasSubstr("none of the 4 modules")));
}

TEST_F(SurgeryTest, AModuleOffersItsOwnOptions) {
  struct Gain : Module {
    absl::Status SetOwnOption(std::string_view option,
                              const std::vector<double>& values) override {
      if (option != "gain") return Module::SetOwnOption(option, values);
      gain = values.at(0);
      return absl::OkStatus();
    }
    double gain = 1;
  };
  const auto gain = net_.register_module("own", std::make_shared<Gain>());
  ASSERT_OK(SetOption(net_, "own", "gain", {3}));
  EXPECT_THAT(SetOption(net_, "own", "gain", {}),
              FailsWith(HasSubstr("own: ")));
  EXPECT_THAT(SetOption(net_, "own", "loss", {1}),
              FailsWith(HasSubstr("no option \"loss\"")));
  EXPECT_EQ(gain->gain, 3);
}

TEST_F(SurgeryTest, ABadOptionChangesNothing) {
  const at::Tensor before = Forward();
  EXPECT_THAT(SetOption(net_, "cnov", "stride", {1}),
              FailsWith(HasSubstr("conv, up, drop")));
  EXPECT_THAT(SetOption(net_, "conv", "strides", {1}),
              FailsWith(HasSubstr("dilation, padding, stride")));
  for (const std::vector<double>& values : std::vector<std::vector<double>>{
           {}, {0}, {1.5}, {1, 0}, {1, 1, 1}, {NAN}, {1e30}}) {
    EXPECT_THAT(SetOption(net_, "conv", "stride", values),
                FailsWith(HasSubstr("conv: stride: needs")));
  }
  EXPECT_THAT(SetOption(net_, "up", "scale_factor", {0}),
              FailsWith(HasSubstr("above 0")));
  EXPECT_THAT(SetOption(net_, "drop", "p", {2}),
              FailsWith(HasSubstr("from 0 to 1")));
  EXPECT_TRUE(Forward().equal(before));
}

TEST_F(SurgeryTest, RefusesAStrideWithSamePadding) {
  net_.Append("same",
              nn::Conv2d(nn::Conv2dOptions(2, 2, 3).padding(torch::kSame)));
  EXPECT_THAT(SetOption(net_, "same", "stride", {2}),
              FailsWith(HasSubstr("must be 1")));
}

TEST_F(SurgeryTest, FreezesAndUnfreezes) {
  Forward().sum().backward();
  ASSERT_OK(Freeze(net_, "*.weight"));
  Forward().sum().backward();
  EXPECT_FALSE(conv_->weight.grad().defined());
  EXPECT_TRUE(conv_->bias.grad().defined());
  ASSERT_OK(Unfreeze(net_, "conv"));
  Forward().sum().backward();
  EXPECT_TRUE(conv_->weight.grad().defined());
  EXPECT_THAT(Freeze(net_, "up"),
              FailsWith(HasSubstr("conv.weight, conv.bias")));
}

TEST_F(SurgeryTest, TheParentCallsAReplacementOfTheSameOrAnotherType) {
  ASSERT_OK(ReplaceModule(net_, "conv", nn::Conv2d(1, 5, 1)));
  EXPECT_THAT(Forward().sizes(), ElementsAre(1, 5, 16, 16));
  ASSERT_OK(ReplaceModule(net_, "up", nn::Linear(8, 3)));
  EXPECT_THAT(Forward().sizes(), ElementsAre(1, 5, 8, 3));
  EXPECT_THAT(StateDict(net_).names(),
              ElementsAre("conv.weight", "conv.bias", "up.weight", "up.bias"));
}

TEST_F(SurgeryTest, AReplacementTakesTheTypeAndTheMode) {
  net_.Init(at::kCPU, at::kDouble);
  net_.eval();
  const nn::BatchNorm2d norm(2);
  ASSERT_OK(ReplaceModule(net_, "drop", norm));
  EXPECT_EQ(norm->running_mean.scalar_type(), at::kDouble);
  EXPECT_FALSE(norm->is_training());
}

TEST_F(SurgeryTest, AHolderRefusesTheMembersOfAReplacedType) {
  const auto linear = net_.AddChild("linear", nn::Linear(1, 1));
  ASSERT_OK(ReplaceModule(net_, "linear", nn::Identity()));
  EXPECT_THAT([&] { return linear->weight; }, ThrowsWith("was replaced"));
}

TEST_F(SurgeryTest, RefusesAReplacementThatCouldNotBeCalled) {
  net_.register_module("plain", nn::ReLU());
  net_.AddChild("lstm", nn::LSTM(1, 1));
  EXPECT_THAT(ReplaceModule(net_, "plain", nn::Tanh()),
              FailsWith(HasSubstr("AddChild")));
  EXPECT_THAT(ReplaceModule(net_, "", nn::Tanh()),
              FailsWith(HasSubstr("cannot be replaced")));
  EXPECT_THAT(ReplaceModule(net_, "lstm", nn::Tanh()),
              FailsWith(HasSubstr("cannot stand in")));
  EXPECT_THAT(
      ReplaceModule(net_, "conv", nn::LSTM(1, 1)),
      FailsWith(AllOf(HasSubstr("conv: "), HasSubstr("cannot stand in"))));
  EXPECT_THAT(ReplaceModule(net_, "conv", nn::Linear(nullptr)),
              FailsWith(HasSubstr("null")));
  EXPECT_THAT(ReplaceModule(net_, "none", nn::Tanh()),
              FailsWith(HasSubstr("no module")));
  EXPECT_EQ(&ModuleAt(net_, "conv"), conv_.get());
}

TEST_F(SurgeryTest, AReplacementMadeInUpdateStepGetsThatUpdate) {
  struct Replacing : Sequential {
    void UpdateStep(std::int64_t /*epoch*/, std::int64_t /*step*/,
                    bool /*on_load_weights*/) override {
      OrThrow(ReplaceModule(*this, "0", std::make_shared<Grid>(GridConfig())));
    }
  } root;
  root.Append(nn::Identity());
  UpdateTree(root, 2, 9);
  EXPECT_EQ(GridAt(root, "0").last_update, "2/9");
  ASSERT_OK(ReplaceModule(root, "0", std::make_shared<Grid>(GridConfig())));
  EXPECT_EQ(GridAt(root, "0").last_update, "");
}

}  // namespace
}  // namespace sconce::test
