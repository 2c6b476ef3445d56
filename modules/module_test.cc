#include "sconce/modules/module.h"

#include <torch/torch.h>

#include "sconce/base/logging.h"
#include "sconce/modules/find.h"
#include "sconce/modules/testing/modules.h"
#include "sconce/modules/weights.h"

namespace sconce::test {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;

namespace nn = torch::nn;

class Warnings : public google::LogSink {
 public:
  Warnings() { google::AddLogSink(this); }
  ~Warnings() override { google::RemoveLogSink(this); }

  void send(google::LogSeverity severity, const char* /*full_filename*/,
            const char* /*base_filename*/, int /*line*/,
            const google::LogMessageTime& /*time*/, const char* message,
            std::size_t size) override {
    if (severity == google::GLOG_WARNING) lines.emplace_back(message, size);
  }

  std::vector<std::string> lines;
};

at::Tensor Meta() { return at::empty({1}, at::kMeta); }

TEST(InitTest, MovesEverythingButCastsOnlyFloatingTensors) {
  for (const at::Device device :
       {at::Device(at::kCPU), at::Device(at::kMeta)}) {
    Module root;
    const auto norm = root.AddChild("norm", nn::BatchNorm1d(2));
    const at::Tensor phase =
        root.register_parameter("phase", at::ones({1}, at::kComplexFloat));
    root.Init(device, at::kDouble);
    for (const auto& [name, tensor] : StateDict(root))
      EXPECT_EQ(tensor.device(), device) << name;
    EXPECT_EQ(norm->weight.scalar_type(), at::kDouble);
    EXPECT_TRUE(norm->weight.requires_grad());
    EXPECT_EQ(norm->running_var.scalar_type(), at::kDouble);
    EXPECT_EQ(norm->num_batches_tracked.scalar_type(), at::kLong);
    EXPECT_EQ(phase.scalar_type(), at::kComplexFloat);
    EXPECT_EQ(root.device(), device);
    EXPECT_EQ(root.dtype(), at::kDouble);
  }
}

TEST(InitTest, KeepsValuesAndGradientsAndGoesOnTraining) {
  Module root;
  const at::Tensor weight =
      root.register_parameter("weight", at::full({1}, 3.0F));
  weight.square().sum().backward();
  root.Init(at::kCPU, at::kDouble);
  weight.square().sum().backward();
  EXPECT_EQ(weight.grad().scalar_type(), at::kDouble);
  EXPECT_EQ(weight.grad().item<double>(), 12);
}

TEST(InitTest, AModelRunsOnTheMetaDevice) {
  Module root;
  const auto linear = root.AddChild("linear", nn::Linear(2, 3));
  root.Init(at::kMeta, at::kFloat);
  linear(root.TensorTo(at::ones({4, 2}))).sum().backward();
  EXPECT_TRUE(linear->weight.grad().is_meta());
}

TEST(InitTest, LeavesMetaTensorsAlone) {
  Module root;
  const at::Tensor meta = root.register_parameter("meta", Meta());
  root.Init(at::kCPU, at::kDouble);
  EXPECT_TRUE(meta.is_meta());
  EXPECT_EQ(meta.scalar_type(), at::kFloat);
}

TEST(InitTest, KeepsTies) {
  Module root;
  const at::Tensor weight =
      root.register_parameter("weight", at::zeros({2, 3}));
  root.AddChild("head", std::make_shared<Module>())
      ->register_parameter("weight", weight);
  const at::Tensor alias = root.register_buffer("alias", weight.detach());
  const at::Tensor column =
      root.register_buffer("column", weight.detach().select(1, 2));
  root.Init(at::kCPU, at::kDouble);
  weight.detach().copy_(at::arange(6).view({2, 3}));
  EXPECT_EQ(weight.scalar_type(), at::kDouble);
  EXPECT_TRUE(StateDict(root).at("head.weight").is_same(weight));
  EXPECT_EQ(alias.data_ptr(), weight.data_ptr());
  EXPECT_TRUE(column.equal(torch::tensor({2, 5}, at::kDouble)));
}

TEST(InitTest, CastsSparseBuffersAndRecurrentLayers) {
  Module root;
  const at::Tensor sparse =
      root.register_buffer("sparse", at::eye(2).to_sparse());
  const auto lstm = root.AddChild("lstm", nn::LSTM(2, 3));
  root.Init(at::kCPU, at::kDouble);
  EXPECT_TRUE(sparse.to_dense().equal(at::eye(2, at::kDouble)));
  EXPECT_EQ(std::get<0>(lstm(at::ones({1, 1, 2}, at::kDouble))).scalar_type(),
            at::kDouble);
}

TEST(InitTest, WarnsOfStrayParametersAndOfStrayBuffers) {
  Module root;
  root.register_parameter("placed", at::ones({1}));
  for (const char* name : {"g", "f", "a", "e", "b", "d", "c"})
    root.register_parameter(name, Meta());
  root.AddChild("child", std::make_shared<Module>())
      ->register_buffer("z", Meta());
  Warnings warnings;
  root.Init(at::kCPU, at::kFloat);
  EXPECT_THAT(warnings.lines,
              ElementsAre("7 parameters are not on cpu: a, b, c, d, e, ...",
                          "1 buffer is not on cpu: child.z"));
}

TEST(InitTest, IsSilentWhenAllIsInPlace) {
  Module root;
  root.AddChild("norm", nn::BatchNorm1d(2));
  Warnings warnings;
  root.Init(at::kCPU, at::kDouble);
  root.Init(at::kMeta, at::kFloat);
  EXPECT_THAT(warnings.lines, IsEmpty());
}

TEST(ModuleTest, DtypeIsTheFirstFloatingParameters) {
  Module root;
  root.register_parameter("meta", Meta());
  root.register_parameter("count", at::ones({1}, at::kLong),
                          /*requires_grad=*/false);
  root.AddChild("a", nn::Linear(1, 1))->to(at::kBFloat16);
  root.AddChild("b", nn::Linear(1, 1));
  EXPECT_EQ(root.dtype(), at::kBFloat16);
  EXPECT_EQ(root.device(), at::kCPU);
  EXPECT_EQ(root.TensorTo(at::ones({1})).scalar_type(), at::kBFloat16);
}

TEST(ModuleTest, WithoutParametersItAnswersAsInitSaid) {
  Module root;
  const auto child = root.AddChild("child", std::make_shared<Module>());
  EXPECT_EQ(child->device(), at::kCPU);
  EXPECT_EQ(child->dtype(), at::kFloat);
  root.Init(at::kMeta, at::kHalf);
  EXPECT_EQ(child->device(), at::kMeta);
  EXPECT_EQ(child->dtype(), at::kHalf);
}

TEST(ModuleTest, RefusesNullAndTakenNames) {
  Module root;
  root.AddChild("child", nn::ReLU());
  root.AddNonModule("teacher", nn::ReLU().ptr());
  EXPECT_THAT([&] { root.AddChild("child", nn::ReLU()); }, ThrowsWith("taken"));
  EXPECT_THAT([&] { root.AddChild("teacher", nn::ReLU()); },
              ThrowsWith("taken"));
  EXPECT_THAT([&] { root.AddNonModule("child", nn::ReLU().ptr()); },
              ThrowsWith("taken"));
  EXPECT_THAT([&] { root.AddChild("x", std::shared_ptr<Layer>()); },
              ThrowsWith("null"));
  EXPECT_THAT([] { Child<Layer>()(at::ones({1})); },
              ThrowsWith("never assigned"));
}

class NonModuleTest : public ::testing::Test {
 protected:
  Module root_;
  const std::shared_ptr<Grid> teacher_ =
      root_.AddNonModule("teacher", std::make_shared<Grid>(GridConfig()));
};

TEST_F(NonModuleTest, IsFoundByNameAndAnUnknownNameGivesNull) {
  EXPECT_EQ(root_.non_module("teacher"), teacher_);
  EXPECT_EQ(root_.non_module("pupil"), nullptr);
}

TEST_F(NonModuleTest, StaysOutOfParametersAndSavedWeights) {
  EXPECT_TRUE(root_.parameters().empty());
  EXPECT_TRUE(WeightsOf(root_, 0, 0).tensors.empty());
}

TEST_F(NonModuleTest, TrainsOnlyIfItsOwnerSaysSo) {
  teacher_->train();
  root_.eval();
  EXPECT_TRUE(teacher_->is_training());
}

TEST_F(NonModuleTest, StaysInEvalModeAndKeepsItsStep) {
  root_.train();
  UpdateTree(root_, 1, 1);
  EXPECT_FALSE(teacher_->is_training());
  EXPECT_EQ(teacher_->last_update, "");
}

TEST_F(NonModuleTest, IsPlaced) {
  root_.Init(at::kMeta, at::kDouble);
  EXPECT_TRUE(teacher_->cells.is_meta());
  EXPECT_EQ(teacher_->dtype(), at::kDouble);
}

}  // namespace
}  // namespace sconce::test
