// What the families do with each kind of target, loss setting and padding.

#include <torch/torch.h>

#include <functional>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "sconce/base/logging.h"
#include "sconce/config/load.h"
#include "sconce/modules/build.h"
#include "sconce/modules/device/placement.h"
#include "sconce/modules/find.h"
#include "sconce/modules/loss/criterion.h"
#include "sconce/modules/model.h"
#include "sconce/modules/testing/modules.h"
#include "sconce/modules/weights.h"

namespace sconce::test {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

absl::StatusOr<std::shared_ptr<Model>> TryMake(const std::string& text,
                                               const DataSpec& data) {
  torch::manual_seed(1);
  ABSL_ASSIGN_OR_RETURN(const auto config, ParseConfig<ModelConfig>(text));
  return BuildModule<Model>(config, data);
}

std::shared_ptr<Model> Make(const std::string& text, const DataSpec& data) {
  return OrThrow(TryMake(text, data));
}

class Warnings : public google::LogSink {
 public:
  Warnings() { google::AddLogSink(this); }
  ~Warnings() override { google::RemoveLogSink(this); }

  void send(google::LogSeverity, const char*, const char*, int,
            const google::LogMessageTime&, const char* text,
            std::size_t size) override {
    lines.emplace_back(text, size);
  }

  std::vector<std::string> lines;
};

DataSpec Classes() {
  return {.input_shape = {2}, .num_classes = 3, .class_counts = {60, 30, 10}};
}

DataSpec Labels() {
  DataSpec data = Classes();
  data.multi_label = true;
  data.counted_samples = 80;
  return data;
}

DataSpec Quantities() {
  return {.input_shape = {2},
          .target_names = {"a", "b", "c"},
          .target_deviations = {1, 2, 0.5}};
}

at::Tensor Scores() {
  return torch::tensor(
      {{2.0, -1.0, 0.5}, {0.1, 0.2, 0.3}, {-1.5, 3.0, 0.0}, {1.0, 1.0, -2.0}});
}

Loss LossOf(const std::string& settings, const DataSpec& data,
            const at::Tensor& target) {
  return Make(absl::StrCat("[sconce.mlp] {} loss { ", settings, " }"), data)
      ->ComputeLoss({{"target", target}},
                    {{"logits", Scores()}, {"prediction", Scores()}});
}

// The numbers are those of torch.nn.functional in Python.
TEST(LossTest, GivesPyTorchsNumbers) {
  const at::Tensor classes = torch::tensor({0, 2, 2, 1});
  const at::Tensor labels =
      torch::tensor({{1, 0, 1}, {0, 0, 0}, {1, 1, 0}, {0, 1, 1}});
  const std::tuple<const char*, DataSpec, at::Tensor, double> cases[] = {
      {"", Classes(), classes, 1.2550260},
      {"class_weights: [1, 2, 5]", Classes(), classes, 1.6909282},
      {"balanced: true", Classes(), classes, 1.7362082},
      {"label_smoothing: 0.1", Classes(), classes, 1.3075260},
      {"label_smoothing: 0.1 class_weights: [1, 2, 5]", Classes(), classes,
       1.6873760},
      {"", Labels(), labels, 0.7923131},
      {"class_weights: [1, 2, 5]", Labels(), labels, 1.6894688},
      {"balanced: true", Labels(), labels, 2.0113438},
      {"label_smoothing: 0.2", Labels(), labels, 0.8123131},
      {"", Quantities(), labels, 3.9066667},
      {"kind: L1", Quantities(), labels, 1.1500000},
      {"kind: HUBER", Quantities(), labels, 0.8179167},
      {"kind: HUBER huber_delta: 0.3", Quantities(), labels, 0.3108333}};
  for (const auto& [settings, data, target, expected] : cases) {
    EXPECT_NEAR(LossOf(settings, data, target).value.item<double>(), expected,
                2e-6)
        << settings;
  }
}

TEST(LossTest, ClassWeightsWeighTheLossButNotTheMetrics) {
  const at::NoGradGuard evaluating;
  const at::Tensor target = torch::tensor({0, 2, -100, 1});
  const Loss loss = LossOf("class_weights: [1, 2, 5]", Classes(), target);
  EXPECT_EQ(loss.weight.item<double>(), 8);
  EXPECT_EQ(loss.count.item<double>(), 3);
  EXPECT_TRUE(
      loss.cross_entropy.allclose(at::cross_entropy_loss(Scores(), target)));
}

TEST(LossTest, RefusesSettingsThatWouldHaveNoEffect) {
  const std::tuple<const char*, DataSpec, const char*> cases[] = {
      {"kind: L1", Classes(), "need CROSS_ENTROPY"},
      {"kind: BINARY_CROSS_ENTROPY", Classes(), "one class each"},
      {"kind: CROSS_ENTROPY", Labels(), "multi-label"},
      {"kind: CROSS_ENTROPY", Quantities(), "need MSE, L1 or HUBER"},
      {"label_smoothing: 0.1", Quantities(), "are for classes"},
      {"balanced: true", Quantities(), "quantities"},
      {"huber_delta: 2", Quantities(), "only for kind: HUBER"},
      {"class_weights: [1, 2]", Classes(), "the data has 3 classes"},
      {"class_weights: [1, 2, 3, 4]", Classes(), "the model gives 3"},
      {"class_weights: [0, 0, 0]", Classes(), "all 0"},
      {"class_weights: [1, 2, 3] balanced: true", Classes(), "not both"},
      {"balanced: true", {.num_classes = 3}, "counts its classes"}};
  for (const auto& [settings, data, cause] : cases) {
    const at::Tensor target = data.target_names.empty() && !data.multi_label
                                  ? at::zeros({4}, at::kLong)
                                  : at::zeros({4, 3});
    EXPECT_THAT(std::bind_front(LossOf, settings, data, target),
                ThrowsWith(cause));
  }
  const auto ctc = Make(
      "[sconce.conformer] { input_dim: 8 num_layers: 1 ctc: true } "
      "loss { label_smoothing: 0.1 }",
      Classes());
  ctc->ComputeLoss({{"target", torch::tensor({{2}})}},
                   {{"logits", at::zeros({1, 2, 3})}});
  EXPECT_THAT([&] { internal::CheckLossSettingsWereUsed(*ctc); },
              ThrowsWith("a loss of its own"));
}

TEST(LossTest, MultiLabelAccuracyNeedsAllLabelsRight) {
  const at::Tensor target =
      torch::tensor({{1, 0, 1}, {1, 1, 0}, {0, 1, 0}, {1, 1, 0}});
  EXPECT_EQ(Make("[sconce.mlp] {}", Labels())
                ->ComputeMetrics({{"target", target}}, {{"logits", Scores()}})
                .at("accuracy")
                .item<double>(),
            0.75);
}

TEST(RegressionTest, AnOffsetCostsNoDigits) {
  DataSpec data = {.input_shape = {2},
                   .target_names = {"time"},
                   .target_means = {1.7e9 + 33.25},
                   .target_deviations = {10}};
  const auto model = Make("[sconce.mlp] {}", data);
  model->Init(at::kCPU, at::kFloat);
  for (const at::Tensor& weight : model->parameters()) weight.data().zero_();
  const at::Tensor exact = at::full({1, 1}, 1.7e9 + 3.25, at::kDouble);
  const TensorDict batch = {{"input", at::ones({1, 2})},
                            {"target", exact.to(at::kFloat)},
                            {std::string(internal::kFloat64Target), exact}};
  const TensorDict outputs = model->forward(batch);
  EXPECT_EQ(outputs.at("prediction").item<double>(), 1.7e9 + 33.25);
  const at::Tensor loss = model->ComputeLoss(batch, outputs).value;
  EXPECT_EQ(loss.item<float>(), 9);
  loss.backward();
  EXPECT_FLOAT_EQ(model->parameters().back().grad().item<float>(), 6);

  data.float32_targets = true;
  EXPECT_EQ(
      Make("[sconce.mlp] {}", data)->forward(batch).at("prediction").dtype(),
      at::kFloat);
}

constexpr const char* kSmall = "layers: 2 width: 16 ";

std::vector<std::string> TokenHeads() {
  std::vector<std::string> configs = {
      "[sconce.lstm] { hidden_size: 6 }",
      "[sconce.lstm] { hidden_size: 6 bidirectional: true }"};
  for (const char* family : {"gpt2", "llama", "mixtral", "bert"}) {
    configs.push_back(absl::StrCat("[sconce.", family, "] { ", kSmall,
                                   "head: SEQUENCE_CLASSIFICATION }"));
  }
  return configs;
}

DataSpec OfTokens(DataSpec data) {
  data.input_shape = {9};
  data.vocabulary_size = 11;
  data.input_kind = InputKind::kTokens;
  return data;
}

TEST(TasksTest, SequenceAndImageModelsRegressAndTakeSeveralLabels) {
  const auto check = [](const std::string& config, const DataSpec& data,
                        const at::Tensor& input) {
    const auto model = Make(config, data);
    const TensorDict batch = {{"input", input}, {"target", at::ones({4, 3})}};
    const TensorDict outputs = model->forward(batch);
    const at::Tensor& result =
        outputs.at(data.multi_label ? "logits" : "prediction");
    const at::Tensor expected =
        data.multi_label
            ? at::softplus(-result)
            : ((result - 1) / torch::tensor({1.0, 2.0, 0.5})).square();
    // Mixtral adds a small penalty.
    EXPECT_NEAR(model->ComputeLoss(batch, outputs).value.item<double>(),
                expected.mean().item<double>(),
                outputs.contains("router_logits") ? 0.05 : 1e-5)
        << config;
  };
  for (DataSpec data : {Quantities(), Labels()}) {
    for (const std::string& config : TokenHeads()) {
      check(config, OfTokens(data), at::randint(11, {4, 9}, at::kLong));
    }
    data.input_shape = {1, 8, 8};
    for (const char* config :
         {"[sconce.conformer] { input_dim: 8 num_layers: 1 }",
          "[sconce.cnn] { channels: [2] }",
          "[sconce.resnet] { width: 4 layers: [1] }",
          "[sconce.vit] { layers: 1 width: 8 }"}) {
      check(config, data, at::randn({4, 1, 8, 8}));
    }
  }
}

TEST(TasksTest, AClassifiersWeightsLoadUnderARegressionHead) {
  const std::string config = "[sconce.lstm] { hidden_size: 4 }";
  const auto model = Make(config, Quantities());
  const auto source = Make(config, {.input_shape = {2}, .num_classes = 7});
  ASSERT_OK(internal::LoadWeightsFrom(*model, WeightsOf(*source, 0, 0),
                                      Strictness::kStrict));
  EXPECT_EQ(StateDict(*model).at("target_deviation")[1].item<float>(), 2);
}

// In 64 bits and with large weights, so that each step matters.
std::shared_ptr<Model> Sensitive(const std::string& config,
                                 const DataSpec& data) {
  auto model = Make(config, data);
  model->Init(at::kCPU, at::kDouble);
  for (const at::Tensor& weight : model->parameters()) {
    weight.data().add_(at::randn_like(weight), 0.3);
  }
  model->eval();
  return model;
}

at::Tensor Logits(Model& model, const TensorDict& batch) {
  return model.forward(batch).at("logits");
}

void ExpectPaddingChangesNothing(Model& model, const at::Tensor& input) {
  const at::Tensor lengths = torch::tensor({4, 9, 1});
  const at::Tensor mask = at::arange(9) < lengths.unsqueeze(1);
  std::vector<at::Tensor> alone;
  std::vector<at::Tensor> shifted;
  for (int i = 0; i < 3; ++i) {
    const auto length = lengths[i].item<std::int64_t>();
    alone.push_back(Logits(
        model, {{"input", input.slice(0, i, i + 1).slice(1, 0, length)}}));
    shifted.push_back(input[i].roll(9 - length, 0));
  }
  const at::Tensor expected = at::cat(alone);
  EXPECT_FALSE(Logits(model, {{"input", input}}).allclose(expected));
  EXPECT_TRUE(Logits(model, {{"input", input}, {"lengths", lengths}})
                  .allclose(expected));
  EXPECT_TRUE(Logits(model, {{"input", input}, {"attention_mask", mask}})
                  .allclose(expected));
  EXPECT_TRUE(Logits(model, {{"input", at::stack(shifted)},
                             {"attention_mask", mask.flip(1)}})
                  .allclose(expected));
}

TEST(PaddingTest, ASequenceGivesWhatItWouldAlone) {
  for (const std::string& config : TokenHeads()) {
    SCOPED_TRACE(config);
    ExpectPaddingChangesNothing(*Sensitive(config, OfTokens(Classes())),
                                at::randint(11, {3, 9}, at::kLong));
  }
  for (const char* config :
       {"[sconce.lstm] { hidden_size: 6 bidirectional: true }",
        "[sconce.conformer] { input_dim: 8 num_layers: 2 }",
        "[sconce.conformer] { input_dim: 8 num_layers: 2 use_group_norm: true "
        "convolution_first: true }"}) {
    SCOPED_TRACE(config);
    ExpectPaddingChangesNothing(
        *Sensitive(config, {.input_shape = {9, 5}, .num_classes = 3}),
        at::randn({3, 9, 5}, at::kDouble));
  }
}

TEST(PaddingTest, TheConformersBatchNormLearnsNothingFromIt) {
  const auto trained_on = [](const TensorDict& batch) {
    auto model = Sensitive(
        "[sconce.conformer] { input_dim: 8 num_layers: 2 dropout: 0 }",
        {.input_shape = {9, 5}, .num_classes = 3});
    model->train();
    TensorDict state = StateDict(*model);
    state.Set("logits", Logits(*model, batch));
    return state;
  };
  const at::Tensor input = at::randn({2, 9, 5}, at::kDouble);
  const TensorDict unpadded = trained_on({{"input", input.slice(1, 0, 6)}});
  for (const auto& [name, value] :
       trained_on({{"input", input}, {"lengths", torch::tensor({6, 6})}})) {
    EXPECT_TRUE(value.allclose(unpadded.at(name))) << name;
  }
}

TEST(PaddingTest, AnLstmLanguageModelSkipsIt) {
  const auto model = Sensitive("[sconce.lstm] { hidden_size: 6 }",
                               {.input_shape = {9}, .vocabulary_size = 11});
  const at::Tensor tokens = at::randint(11, {1, 9}, at::kLong);
  EXPECT_TRUE(
      Logits(*model, {{"input", tokens},
                      {"attention_mask", at::arange(9).ge(3).unsqueeze(0)}})
          .slice(1, 3)
          .allclose(Logits(*model, {{"input", tokens.slice(1, 3)}})));
}

TEST(TasksTest, AModelRefusesDataOfAnotherKind) {
  DataSpec table = Classes();
  table.input_kind = InputKind::kFeatures;
  for (const char* family : {"bert", "gpt2", "llama", "mixtral", "t5"}) {
    EXPECT_THAT(
        TryMake(absl::StrCat("[sconce.", family, "] { vocabulary_size: 9 }"),
                table),
        FailsWith(HasSubstr("the data holds features")));
  }
  EXPECT_THAT(TryMake("[sconce.mlp] {}", OfTokens(Classes())),
              FailsWith(HasSubstr("the data holds token ids")));
  EXPECT_THAT(TryMake("[sconce.bert] {}", OfTokens(Classes())),
              FailsWith(HasSubstr("set head: SEQUENCE_CLASSIFICATION")));
  EXPECT_THAT(
      TryMake("[sconce.mlp] {}", {.num_classes = 2, .target_shape = {4, 4}}),
      FailsWith(HasSubstr("use unet")));
}

TEST(TasksTest, WarnsOfSpareClassesAndUnreadInputs) {
  Warnings warnings;
  DataSpec data = Classes();
  Make("[sconce.mlp] { num_classes: 3 }", data);
  EXPECT_THAT(warnings.lines, IsEmpty());
  data.extra_inputs = {"lengths", "token_type_ids"};
  Make("[sconce.lstm] { num_classes: 10 }", data);
  EXPECT_THAT(warnings.lines,
              ElementsAre(HasSubstr("\"token_type_ids\", which this model"),
                          HasSubstr("is 10, but the data has only 3 classes")));
}

}  // namespace
}  // namespace sconce::test
