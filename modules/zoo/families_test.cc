// What is particular to the families in vision/ and other/. //tools:smoke_test
// trains each, and tools/reference/check_vision.py compares them with Python's.

#include <torch/torch.h>

#include <cmath>

#include "sconce/checkpoint/formats/weights.h"
#include "sconce/config/load.h"
#include "sconce/modules/build.h"
#include "sconce/modules/custom_prediction.h"
#include "sconce/modules/device/autocast.h"
#include "sconce/modules/find.h"
#include "sconce/modules/kernels/mode.h"
#include "sconce/modules/layers/stochastic_depth.h"
#include "sconce/modules/model.h"
#include "sconce/modules/monitor.h"
#include "sconce/modules/surgery.h"
#include "sconce/modules/testing/modules.h"
#include "sconce/modules/weights.h"

namespace sconce::test {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

DataSpec Images(std::int64_t classes = 5) {
  return {.input_shape = {3, 16, 16}, .num_classes = classes};
}
DataSpec Tokens() { return {.input_shape = {6}, .vocabulary_size = 11}; }

absl::StatusOr<std::shared_ptr<Model>> TryMake(std::string_view text,
                                               const DataSpec& data) {
  ABSL_ASSIGN_OR_RETURN(const auto config, ParseConfig<ModelConfig>(text));
  return BuildModule<Model>(config, data);
}

std::shared_ptr<Model> Make(std::string_view text,
                            const DataSpec& data = Images()) {
  auto model = OrThrow(TryMake(text, data));
  model->eval();
  return model;
}

at::Tensor Logits(Model& model, const TensorDict& batch) {
  return model.forward(batch).at("logits");
}

std::int64_t Parameters(const Model& model) {
  std::int64_t count = 0;
  for (const at::Tensor& parameter : model.parameters()) {
    count += parameter.numel();
  }
  return count;
}

class FamiliesTest : public ::testing::Test {
 public:
  FamiliesTest() { torch::manual_seed(1); }

  // Each with the path of its head.
  const std::vector<std::pair<std::string, std::string>> classifiers = {
      {"[sconce.resnet] { width: 4 layers: [1, 1] }", "fc"},
      {"[sconce.convnext] { channels: [4, 8] layers: [1, 1] }", "classifier.2"},
      {"[sconce.efficientnet] { stages { channels: 8 } }", "classifier.1"},
      {"[sconce.conformer] { input_dim: 8 num_layers: 1 }", "head"},
      {"[sconce.lstm] { hidden_size: 4 }", "decoder"}};
};

TEST_F(FamiliesTest, PresetsHaveTorchvisionsSizes) {
  const DataSpec imagenet = {.num_classes = 1000};
  EXPECT_EQ(Parameters(*Make("[sconce.resnet] {}", imagenet)), 11'689'512);
  EXPECT_EQ(Parameters(*Make("[sconce.efficientnet] { preset: B2 }", imagenet)),
            9'109'994);
}

TEST_F(FamiliesTest, WeightsLoadUnderANewHeadAndWithoutCounters) {
  const std::string path = NewTestFolder() / "weights.safetensors";
  for (const auto& [config, head] : classifiers) {
    TensorDict old;
    for (const auto& [name, tensor] : StateDict(*Make(config, Images(9)))) {
      if (!name.ends_with("num_batches_tracked")) old.Set(name, tensor);
    }
    ASSERT_OK(WriteWeights({.tensors = old}, path));
    const auto model = Make(config);
    ASSERT_OK(LoadWeights(*model, path)) << config;
    for (const auto& [name, parameter] : FindParameters(*model)) {
      EXPECT_EQ(parameter.equal(old.at(name)), !name.starts_with(head)) << name;
    }
  }
}

TEST_F(FamiliesTest, SurgeryReachesTheHeads) {
  for (const auto& [config, head] : classifiers) {
    const auto model = Make(config);
    const std::int64_t features =
        StateDict(*model).at(head + ".weight").size(1);
    ASSERT_OK(ReplaceModule(*model, head, torch::nn::Identity()));
    EXPECT_THAT(Logits(*model, {{"input", at::randn({2, 3, 16, 16})}}).sizes(),
                ElementsAre(2, features));
  }
}

TEST_F(FamiliesTest, ImageBlocksCanBeTappedAndStayChannelsLast) {
  const char* const blocks[] = {"layer?.0", "features.[13].0", "features.?"};
  for (int i = 0; i < 3; ++i) {
    const auto model = Make(classifiers[i].first);
    std::vector<std::int64_t> strides;
    const auto note = [&](std::string_view, at::Tensor& x) {
      strides.push_back(x.stride(1));
    };
    const TapHandle tap =
        OrThrow(Monitor(model.get()).AddTap(blocks[i], {.on_result = note}));
    Logits(*model, {{"input", at::randn({2, 3, 16, 16})}});
    EXPECT_GE(strides.size(), 2);
    EXPECT_THAT(strides, Each(1)) << blocks[i];
  }
}

// Taps must see what the layers give by themselves, and all tokens.
TEST_F(FamiliesTest, FusedOrSparedWorkChangesNeitherGradientsNorTaps) {
  const TensorDict images = {{"input", at::randn({4, 3, 16, 16})},
                             {"target", at::arange(4)}};
  const TensorDict tokens = {
      {"input", at::randint(11, {4, 9}, at::kLong)},
      {"attention_mask", at::arange(9).lt(at::arange(6, 10).unsqueeze(1))},
      {"target", at::arange(4)}};
  const std::string bert =
      "[sconce.bert] { layers: 2 width: 8 heads: 2 dropout: 0 head: "
      "SEQUENCE_CLASSIFICATION ";
  const std::pair<std::string, const char*> cases[] = {
      {"[sconce.resnet] { width: 4 layers: [2, 1] bottleneck: true }",
       "layer1.1.bn3"},
      {"[sconce.efficientnet] { stages { channels: 8 layers: 2 } }",
       "features.0.1"},
      {"[sconce.vit] { layers: 2 width: 8 heads: 2 patch_size: 4 }",
       "vit.encoder"},
      {bert + "pack: true }", "bert.encoder.layer.1"},
      {bert + "pack: false }", "bert.encoder"}};
  for (const auto& [config, path] : cases) {
    const bool is_text = config.starts_with(bert);
    const auto run = [&, text = config, tapped = path](bool is_fast,
                                                       bool taps) {
      torch::manual_seed(1);
      const auto model =
          OrThrow(TryMake(text, is_text ? DataSpec{.input_shape = {9},
                                                   .num_classes = 5,
                                                   .vocabulary_size = 11}
                                        : Images()));
      std::vector<at::Tensor> all;
      TapHandle tap;
      if (taps)
        tap = OrThrow(Monitor(model.get())
                          .AddTap(tapped, {.on_result = [&](std::string_view,
                                                            at::Tensor& x) {
                                    all.push_back(x.detach().flatten().clone());
                                  }}));
      const internal::FastKernels kernels(is_fast);
      const TensorDict& batch = is_text ? tokens : images;
      model->ComputeLoss(batch, model->forward(batch)).value.backward();
      for (const at::Tensor& parameter : model->parameters())
        all.push_back(parameter.grad().flatten());
      return at::cat(all);
    };
    for (const bool taps : {false, true})
      EXPECT_TRUE(run(true, taps).allclose(run(false, taps), 1e-3, 1e-4))
          << config << taps;
  }
}

TEST_F(FamiliesTest, RefuseWhatDoesNotFit) {
  const DataSpec table = {.input_shape = {7}, .num_classes = 2};
  const std::tuple<const char*, DataSpec, const char*> cases[] = {
      {"[sconce.resnet] {}", table, "samples are [7]"},
      {"[sconce.resnet] { groups: 2 }", Images(), "need bottleneck"},
      {"[sconce.convnext] {}", Images(), "need 32 pixels"},
      {"[sconce.convnext] { layers: [1] }", Images(), "same length"},
      {"[sconce.efficientnet] { stages { channels: 8 kernel_size: 2 } }",
       Images(), "odd"},
      {"[sconce.unet] { task: RECONSTRUCTION num_classes: 2 }", Images(),
       "only for task"},
      {"[sconce.conformer] { num_heads: 5 }", table, "multiple of num_heads"},
      {"[sconce.conformer] {}", Tokens(), "tokens"},
      {"[sconce.dlrm] {}", table, "set table_sizes"},
      {"[sconce.lstm] { tie_weights: true }", table, "language model"},
      {"[sconce.lstm] { bidirectional: true }", Tokens(), "its targets"}};
  for (const auto& [config, data, cause] : cases) {
    EXPECT_THAT(TryMake(config, data), FailsWith(HasSubstr(cause))) << config;
  }
}

TEST_F(FamiliesTest, StochasticDepthDropsWholeSamplesAndKeepsTheMean) {
  internal::StochasticDepth layer(0.5);
  ASSERT_OK(layer.SetOwnOption("p", {0.2}));
  EXPECT_FALSE(layer.SetOwnOption("p", {1}).ok());
  const at::Tensor ones = at::ones({4000, 2, 3});
  const at::Tensor kept = layer.forward(ones);
  EXPECT_TRUE(kept.amin({1, 2}).equal(kept.amax({1, 2})));
  EXPECT_FLOAT_EQ(kept.max().item<float>(), 1.25);
  EXPECT_NEAR(kept.mean().item<float>(), 1, 0.03);
  layer.eval();
  EXPECT_TRUE(layer.forward(ones).equal(ones));
}

TEST_F(FamiliesTest, UnetKeepsOddSizesAndCountsOnlyLabelledPixels) {
  const auto model = Make("[sconce.unet] { channels: [2, 4, 8] }");
  TensorDict batch = {{"input", at::randn({1, 3, 11, 13})},
                      {"target", at::full({1, 11, 13}, -100, at::kLong)}};
  const TensorDict outputs = model->forward(batch);
  ASSERT_THAT(outputs.at("logits").sizes(), ElementsAre(1, 5, 11, 13));
  EXPECT_EQ(model->ComputeLoss(batch, outputs).value.item<float>(), 0);

  const at::Tensor corner = outputs.at("logits")[0].select(1, 0).select(1, 0);
  batch.at("target")[0][0][0] = corner.argmax();
  const Loss loss = model->ComputeLoss(batch, outputs);
  EXPECT_TRUE(loss.value.allclose(-corner.log_softmax(0).max()));
  EXPECT_EQ(loss.weight.item<int>(), 1);
  EXPECT_EQ(model->ComputeMetrics(batch, outputs).at("accuracy").item<double>(),
            1);

  batch.Set("target", at::zeros({1}, at::kLong));
  EXPECT_THAT([&] { model->ComputeLoss(batch, outputs); },
              ThrowsWith("RECONSTRUCTION"));
}

TEST_F(FamiliesTest, CtcSumsOverAlignments) {
  const auto model =
      Make("[sconce.conformer] { input_dim: 8 num_layers: 1 ctc: true }");
  // Of the nine paths of two steps, three spell the one label.
  const Loss loss = model->ComputeLoss({{"target", torch::tensor({{2, 0}})}},
                                       {{"logits", at::zeros({1, 2, 3})}});
  EXPECT_NEAR(loss.value.item<double>(), std::log(3), 1e-6);
}

TEST_F(FamiliesTest, DlrmClassifiesTheDotProductsOfAllPairs) {
  const auto model =
      Make("[sconce.dlrm] { bottom: [8] top: [8] table_sizes: [5] buckets: 6 }",
           {.input_shape = {1}, .num_classes = 2});
  const TensorDict state = StateDict(*model);
  const auto linear = [&](const std::string& name, const at::Tensor& x) {
    return at::linear(x, state.at(name + ".weight"), state.at(name + ".bias"));
  };
  const at::Tensor x = torch::tensor({1.5});
  const at::Tensor dense = linear("bot_l.0", x).relu();
  const at::Tensor bag = state.at("emb_l.0.weight").slice(0, 2, 4).sum(0);
  const at::Tensor bucket = state.at("emb_l.1.weight")[4];
  const at::Tensor dots =
      at::stack({bag.dot(dense), bucket.dot(dense), bucket.dot(bag)});
  const at::Tensor click =
      linear("top_l.2", linear("top_l.0", at::cat({dense, dots})).relu());
  const at::Tensor logits = Logits(
      *model,
      {{"input", x.view({1, 1})}, {"sparse", torch::tensor({{{2, 3}}})}});
  EXPECT_TRUE(logits.softmax(1)[0][1].allclose(click.sigmoid()));
  EXPECT_THAT([&] { Logits(*model, {{"input", x}}); },
              ThrowsWith("\"sparse\""));
}

TEST_F(FamiliesTest, LstmGeneratesWhatItsForwardPassPrefers) {
  const auto model = Make(
      "[sconce.lstm] { hidden_size: 16 generate { tokens: 8 temperature: 0 } }",
      Tokens());
  // Large weights, so that the choice depends on the state.
  for (const at::Tensor& weight : model->parameters()) weight.data().normal_();
  const at::Tensor text =
      dynamic_cast<CustomPrediction&>(*model)
          .Predict({{"input", at::randint(11, {3, 4}, at::kLong)}})
          .at("tokens");
  ASSERT_THAT(text.sizes(), ElementsAre(3, 12));
  EXPECT_TRUE(Logits(*model, {{"input", text}})
                  .argmax(2)
                  .slice(1, 3, -1)
                  .equal(text.slice(1, 4)));
}

TEST_F(FamiliesTest, LstmRunsUnderAutocast) {
  const auto model = Make("[sconce.lstm] { hidden_size: 4 }");
  const TensorDict batch = {{"input", at::randn({2, 3, 16, 16})}};
  const at::Tensor expected = Logits(*model, batch);
  for (const at::ScalarType type : {at::kBFloat16, at::kHalf}) {
    const internal::Autocast autocast(at::kCPU, type);
    EXPECT_TRUE(
        Logits(*model, batch).to(at::kFloat).allclose(expected, 0, 0.02));
  }
}

TEST_F(FamiliesTest, TiesSurviveACast) {
  const auto lstm = Make("[sconce.lstm] { tie_weights: true }", Tokens());
  const auto awkward = Make("[sconce.awkward] { kind: TIED_WEIGHTS }");
  lstm->Init(at::kCPU, at::kDouble);
  awkward->Init(at::kCPU, at::kDouble);
  TensorDict state = StateDict(*lstm);
  state.Merge(StateDict(*awkward));
  EXPECT_TRUE(state.at("encoder.weight").is_same(state.at("decoder.weight")));
  EXPECT_TRUE(state.at("own.weight").is_same(state.at("twin.weight")));
}

}  // namespace
}  // namespace sconce::test
