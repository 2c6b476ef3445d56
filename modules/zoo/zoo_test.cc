#include <torch/torch.h>

#include <cmath>

#include "sconce/config/load.h"
#include "sconce/modules/build.h"
#include "sconce/modules/find.h"
#include "sconce/modules/kernels/mode.h"
#include "sconce/modules/model.h"
#include "sconce/modules/monitor.h"
#include "sconce/modules/testing/modules.h"

namespace sconce::test {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Pair;

using Shape = std::vector<std::int64_t>;

DataSpec Fashion() { return {.input_shape = {1, 28, 28}, .num_classes = 10}; }

absl::StatusOr<std::shared_ptr<Model>> Make(std::string_view text,
                                            const DataSpec& data = Fashion()) {
  torch::manual_seed(1);
  ABSL_ASSIGN_OR_RETURN(const auto config, ParseConfig<ModelConfig>(text));
  return BuildModule<Model>(config, data);
}

std::vector<std::pair<std::string, Shape>> ShapesOf(const Model& model) {
  std::vector<std::pair<std::string, Shape>> shapes;
  for (const auto& [name, tensor] : StateDict(model))
    shapes.emplace_back(name, tensor.sizes().vec());
  return shapes;
}

at::Tensor Logits(Model& model, const at::Tensor& input) {
  return model.forward({{"input", input}}).at("logits");
}

at::Tensor Linear(const TensorDict& state, const std::string& name,
                  const at::Tensor& x) {
  return at::linear(x, state.at(name + ".weight"), state.at(name + ".bias"));
}

TEST(MlpTest, TakesItsSizesFromTheData) {
  EXPECT_THAT(ShapesOf(*OrThrow(Make("[sconce.mlp] { hidden: [16] }"))),
              ElementsAre(Pair("layers.0.weight", Shape{16, 784}),
                          Pair("layers.0.bias", Shape{16}),
                          Pair("layers.1.weight", Shape{10, 16}),
                          Pair("layers.1.bias", Shape{10})));
}

TEST(MlpTest, IsLinearLayersWithReluBetween) {
  const auto model = OrThrow(Make("[sconce.mlp] { hidden: [16] }"));
  const TensorDict state = StateDict(*model);
  const at::Tensor x = at::randn({3, 1, 28, 28});
  EXPECT_TRUE(Logits(*model, x).equal(Linear(
      state, "layers.1", Linear(state, "layers.0", x.flatten(1)).relu())));
}

TEST(MlpTest, TakesScalarSamplesAndEmptyBatches) {
  EXPECT_THAT(Logits(*OrThrow(Make("[sconce.mlp] {}", {.num_classes = 2})),
                     at::ones({5}))
                  .sizes(),
              ElementsAre(5, 2));
  EXPECT_THAT(
      Logits(*OrThrow(Make("[sconce.mlp] {}")), at::ones({0, 1, 28, 28}))
          .sizes(),
      ElementsAre(0, 10));
}

TEST(MlpTest, DropsOutOnlyInTraining) {
  const auto model =
      OrThrow(Make("[sconce.mlp] { hidden: [16] dropout: 0.5 }"));
  const at::Tensor x = at::randn({3, 784});
  EXPECT_FALSE(Logits(*model, x).equal(Logits(*model, x)));
  model->eval();
  EXPECT_TRUE(Logits(*model, x).equal(Logits(*model, x)));
}

TEST(MlpTest, RefusesWhatDoesNotFit) {
  EXPECT_THAT(
      Make("[sconce.mlp] { in_features: 64 }"),
      FailsWith("in_features is 64, but the data's samples have 784 values"));
  EXPECT_THAT(Make("[sconce.mlp] { num_classes: 9 }"),
              FailsWith("num_classes is 9, but the data has 10 classes"));
  EXPECT_THAT(Make("[sconce.mlp] {}", {.input_shape = {4}}),
              FailsWith(HasSubstr("no classes")));
  EXPECT_THAT(Make("[sconce.mlp] {}", {.input_shape = {0}, .num_classes = 2}),
              FailsWith(HasSubstr("no values")));
  EXPECT_THAT(Make("[sconce.mlp] { dropout: 0.5 }"),
              FailsWith(HasSubstr("hidden layer")));
  EXPECT_THAT(Make("[sconce.mlp] { hidden: [4, 0] }"),
              FailsWith(HasSubstr("hidden[1]")));
}

DataSpec Prices() {
  return {.input_shape = {3},
          .target_names = {"price", "weight"},
          .target_means = {1000, -2},
          .target_deviations = {100, 0.5}};
}

TEST(MlpTest, PredictsQuantitiesInTheirUnits) {
  const auto model = OrThrow(Make("[sconce.mlp] {}", Prices()));
  model->Init(at::kCPU, at::kDouble);
  const TensorDict state = StateDict(*model);
  const at::Tensor x = at::randn({4, 3}, at::kDouble);
  const at::Tensor mean = at::tensor({1000.0, -2.0});
  EXPECT_TRUE(state.at("target_mean").equal(mean));
  EXPECT_TRUE(
      model->forward({{"input", x}})
          .at("prediction")
          .allclose(Linear(state, "layers.0", x) * at::tensor({100.0, 0.5}) +
                    mean));
  EXPECT_THAT(Make("[sconce.mlp] { num_classes: 2 }", Prices()),
              FailsWith(HasSubstr("not classes")));
}

TEST(MlpTest, ItsRegressionLossIsInDeviations) {
  const auto model = OrThrow(Make("[sconce.mlp] {}", Prices()));
  const Loss loss =
      model->ComputeLoss({{"target", torch::tensor({{900.0, 0.0}})}},
                         {{"prediction", torch::tensor({{1200.0, 0.5}})}});
  EXPECT_FLOAT_EQ(loss.value.item<float>(), (3 * 3 + 1 * 1) / 2.0);
}

TEST(CnnTest, HasTheFashionLayers) {
  EXPECT_THAT(ShapesOf(*OrThrow(
                  Make("[sconce.cnn] { channels: [32, 64] hidden: [128] }"))),
              ElementsAre(Pair("convs.0.weight", Shape{32, 1, 3, 3}),
                          Pair("convs.0.bias", Shape{32}),
                          Pair("convs.1.weight", Shape{64, 32, 3, 3}),
                          Pair("convs.1.bias", Shape{64}),
                          Pair("layers.0.weight", Shape{128, 3136}),
                          Pair("layers.0.bias", Shape{128}),
                          Pair("layers.1.weight", Shape{10, 128}),
                          Pair("layers.1.bias", Shape{10})));
}

TEST(CnnTest, MatchesThePlainLayoutOnOddSizes) {
  const auto model = OrThrow(
      Make("[sconce.cnn] { channels: [4] kernel_size: 5 }", {{3, 7, 9}, 2}));
  const TensorDict state = StateDict(*model);
  const at::Tensor x = at::randn({2, 3, 7, 9});
  const at::Tensor features =
      at::conv2d(x, state.at("convs.0.weight").contiguous(),
                 state.at("convs.0.bias"), 1, 2);
  const at::Tensor expected =
      Linear(state, "layers.0", at::max_pool2d(features.relu(), 2).flatten(1));
  EXPECT_TRUE(Logits(*model, x).allclose(expected, 1e-5, 1e-5));
}

TEST(CnnTest, ItsConvolutionsCanBeTappedAndAreChannelsLast) {
  const auto model = OrThrow(Make("[sconce.cnn] { channels: [4, 4] }"));
  std::vector<std::int64_t> strides;
  const auto note = [&](std::string_view, at::Tensor& x) {
    strides.push_back(x.stride(1));
  };
  const TapHandle tap =
      OrThrow(Monitor(model.get()).AddTap("convs.*", {.on_result = note}));
  Logits(*model, at::ones({2, 1, 28, 28}));
  EXPECT_THAT(strides, ElementsAre(1, 1));
}

TEST(CnnTest, FusesItsLayersUnlessOneIsTapped) {
  const auto model = OrThrow(
      Make("[sconce.cnn] { channels: [32, 5] hidden: [7] }", {{3, 9, 11}, 4}));
  const at::Tensor x = at::randn({3, 3, 9, 11});
  const auto gradients = [&](bool fast) {
    const internal::FastKernels kernels(fast);
    return torch::autograd::grad({Logits(*model, x).square().sum()},
                                 model->parameters());
  };
  const std::vector<at::Tensor> stock = gradients(false);
  const std::vector<at::Tensor> fused = gradients(true);
  for (std::size_t i = 0; i < stock.size(); ++i)
    EXPECT_TRUE(fused[i].allclose(stock[i], 1e-4, 1e-5)) << i;

  const internal::FastKernels kernels;
  // From the last layer, through the hidden one and the flattening.
  auto node = Logits(*model, x).grad_fn();
  for (int i = 0; i < 3; ++i) node = node->next_edge(0).function;
  EXPECT_EQ(node->name(), "sconce::ConvPoolReluBackward");
  for (const char* const path : {"convs.0", "layers.0", "layers.1"}) {
    bool is_seen = false;
    const auto note = [&](std::string_view, at::Tensor& result) {
      is_seen = result.min().item<float>() < 0;
    };
    const TapHandle tap =
        OrThrow(Monitor(model.get()).AddTap(path, {.on_result = note}));
    Logits(*model, x);
    EXPECT_TRUE(is_seen) << path;
  }
}

TEST(CnnTest, RefusesWhatDoesNotFit) {
  EXPECT_THAT(Make("[sconce.cnn] { channels: [4] }", {{64}, 10}),
              FailsWith(HasSubstr("samples are [64]")));
  EXPECT_THAT(Make("[sconce.cnn] { channels: [1, 1, 1, 1, 1] }"),
              FailsWith(HasSubstr("5 poolings")));
  EXPECT_THAT(Make("[sconce.cnn] { channels: [4] kernel_size: 2 }"),
              FailsWith(HasSubstr("odd")));
  EXPECT_THAT(Make("[sconce.cnn] {}"), FailsWith(HasSubstr("channels")));
}

TEST(ClassifierTest, GivesCrossEntropyAndAccuracy) {
  const auto model = OrThrow(Make("[sconce.mlp] {}"));
  const TensorDict batch = {{"target", torch::tensor({0, 0, 1})}};
  const TensorDict outputs = {
      {"logits", torch::tensor({0.75, 0.25}).log().expand({3, 2})}};
  EXPECT_NEAR(model->ComputeLoss(batch, outputs).value.item<double>(),
              -std::log(0.75 * 0.75 * 0.25) / 3, 1e-6);
  EXPECT_DOUBLE_EQ(
      model->ComputeMetrics(batch, outputs).at("accuracy").item<double>(),
      2.0 / 3);
}

}  // namespace
}  // namespace sconce::test
