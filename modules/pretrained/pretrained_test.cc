#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <nlohmann/json.hpp>

#include "sconce/base/testing/helpers.h"
#include "sconce/checkpoint/formats/weights.h"
#include "sconce/config/load.h"
#include "sconce/modules/build.h"
#include "sconce/modules/custom_prediction.h"
#include "sconce/modules/find.h"
#include "sconce/modules/kernels/mode.h"
#include "sconce/modules/model.h"
#include "sconce/modules/pretrained/published_folder.h"

namespace sconce {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::json;
using ::testing::DoubleNear;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

const fs::path kFixtures = "modules/pretrained/testdata";

absl::StatusOr<std::shared_ptr<Model>> Build(
    const fs::path& folder, const std::string& fields = "",
    const std::optional<DataSpec>& data = {}) {
  auto model = BuildModule<Model>(
      OrThrow(ParseConfig<ModelConfig>(
          absl::StrCat("[sconce.pretrained] { name: '", folder.string(), "' ",
                       fields, " }"))),
      data.value_or(internal::DescribePublished(folder).spec));
  if (model.ok()) (*model)->eval();
  return model;
}

// A null in `changes` removes a key.
fs::path Changed(const char* name, const Json& changes) {
  fs::path folder = NewTestFolder();
  Json config = Json::parse(ReadTestFile(kFixtures / name / "config.json"));
  config.merge_patch(changes);
  WriteTestFile(folder / "config.json", config.dump());
  for (const char* file : {"model.safetensors", "vocab.txt"}) {
    if (fs::exists(kFixtures / name / file))
      WriteTestFile(folder / file, ReadTestFile(kFixtures / name / file));
  }
  return folder;
}

class PretrainedTest : public testing::Test {
 public:
  TensorDict expected =
      OrThrow(ReadWeights(kFixtures / "expected.safetensors")).tensors;
  TensorDict batch = {{"input", expected.at("input")},
                      {"attention_mask", expected.at("attention_mask")},
                      {"decoder_input", expected.at("input")}};
};

TEST_F(PretrainedTest, EachArchitectureGivesTransformersLogits) {
  for (const auto& [name, logits] : expected) {
    if (!logits.is_floating_point()) continue;
    at::Tensor gap =
        OrThrow(Build(kFixtures / name))->forward(batch).at("logits") - logits;
    if (gap.dim() == 3) gap = gap * batch.at("attention_mask").unsqueeze(2);
    EXPECT_LT(gap.abs().max().item<double>(), 2e-5) << name;
  }
}

TEST_F(PretrainedTest, APackedBatchHasThePaddedOnesLossAndGradients) {
  const at::Tensor next = batch.at("input").roll(-1, 1).masked_fill(
      batch.at("attention_mask") == 0, -100);
  // Both samples start with one prompt, which a causal model computes once.
  next.slice(1, 0, 2).fill_(-100);
  batch.at("input")[1].slice(0, 0, 3).copy_(
      batch.at("input")[0].slice(0, 0, 3));
  ASSERT_TRUE(batch.at("attention_mask").slice(1, 0, 2).all().item<bool>());
  const DataSpec classes = {.num_classes = 3};
  const std::vector<std::tuple<const char*, DataSpec, at::Tensor>> cases = {
      {"Qwen3ForCausalLM", {}, next},
      {"MistralForCausalLM", {}, next},
      {"GPT2LMHeadModel", {}, next},
      {"LlamaForSequenceClassification", classes, at::arange(2)},
      {"RobertaForMaskedLM", classes, at::arange(2)},
      {"BertForMaskedLM", {.num_classes = 12, .target_shape = {8}}, next}};
  const internal::FastKernels fast;
  for (const auto& [name, data, target] : cases) {
    for (const auto& [type, tolerance] :
         {std::pair(at::kFloat, 1e-4), {at::kDouble, 1e-12}}) {
      batch.Set("target", target);
      const auto results = [&, name = name, data = data,
                            type = type](const char* fields) {
        at::manual_seed(0);
        const auto model = OrThrow(Build(kFixtures / name, fields, data));
        model->Init(at::kCPU, type);
        std::vector<at::Tensor> all = {
            model->ComputeLoss(batch, model->forward(batch)).value.flatten()};
        all[0].backward();
        for (const at::Tensor& parameter : model->parameters())
          all.push_back(parameter.grad().to_dense().flatten());
        return at::cat(all);
      };
      EXPECT_LT((results("pack: true") - results("pack: false"))
                    .abs()
                    .max()
                    .item<double>(),
                tolerance)
          << name;
    }
  }
}

TEST_F(PretrainedTest, ASettingIsObeyedOrRefused) {
  const std::vector<std::tuple<const char*, Json, const char*>> cases = {
      {"BertForMaskedLM", {{"model_type", "mpnet"}}, "[sconce.exported]"},
      {"BertForMaskedLM",
       {{"model_type", nullptr}, {"architecture", "resnetblur50"}},
       "resnetblur50"},
      {"BertForMaskedLM",
       {{"position_embedding_type", "relative_key"}},
       "position_embedding_type"},
      {"BertForMaskedLM", {{"hidden_act", "mish"}}, "mish is not supported"},
      {"Qwen2ForCausalLM",
       {{"use_sliding_window", true}},
       "use_sliding_window"},
      {"Qwen2ForCausalLM",
       {{"rope_parameters", {{"rope_type", "yarn"}}}},
       "yarn"},
      {"Qwen2ForCausalLM",
       {{"quantization_config", {{"bits", 4}}}},
       "quantization_config"},
      {"Qwen2ForCausalLM", {{"num_beams", 4}}, "num_beams"},
      {"T5ForConditionalGeneration",
       {{"dense_act_fn", "silu"}},
       "dense_act_fn"}};
  for (const auto& [name, changes, message] : cases)
    EXPECT_THAT(Build(Changed(name, changes)), FailsWith(HasSubstr(message)));
}

TEST_F(PretrainedTest, AFamilysWeightsRefuseWhatItsConfigLeavesOut) {
  const auto build = [](const fs::path& folder, const std::string& family,
                        const DataSpec& data) {
    return BuildModule<Model>(
        OrThrow(ParseConfig<ModelConfig>(
            absl::StrCat("weights: '", folder.string(), "' ", family))),
        data);
  };
  const std::string llama =
      "[sconce.llama] { layers: 1 width: 8 heads: 2 key_value_heads: 1 "
      "feed_forward_width: 8 context: 8 ";
  EXPECT_THAT(
      build(Changed("MistralForCausalLM", {{"sliding_window", nullptr}}),
            llama + "}", {.vocabulary_size = 12}),
      FailsWith(HasSubstr("4096")));
  EXPECT_THAT(build(kFixtures / "LlamaForSequenceClassification",
                    llama + "head: SEQUENCE_CLASSIFICATION }",
                    {.num_classes = 3, .vocabulary_size = 12}),
              FailsWith(HasSubstr("set padding_token")));
  EXPECT_THAT(build(kFixtures / "MT5ForConditionalGeneration",
                    "[sconce.t5] { feed_forward: GATED_GELU }",
                    {.vocabulary_size = 12}),
              FailsWith(HasSubstr("set scale_outputs")));
  EXPECT_THAT(
      build(Changed("BertForMaskedLM",
                    {{"hidden_act", nullptr}, {"architecture", "resnetaa50"}}),
            "[sconce.resnet] {}", {.input_shape = {3, 8, 8}, .num_classes = 2}),
      FailsWith(HasSubstr("resnetaa50")));
}

TEST_F(PretrainedTest, ACausalClassifierPassesOverPaddingWithoutAMask) {
  const at::Tensor logits =
      OrThrow(Build(kFixtures / "LlamaForSequenceClassification"))
          ->forward({{"input", batch.at("input")}})
          .at("logits");
  EXPECT_TRUE(logits.allclose(expected.at("LlamaForSequenceClassification"),
                              1e-4, 1e-5));
}

TEST_F(PretrainedTest, AHeadForOtherClassesStartsFresh) {
  const fs::path folder =
      Changed("DistilBertForSequenceClassification",
              {{"id2label", {{"0", "NO"}, {"1", "YES"}, {"2", "MAYBE"}}}});
  const auto keeps_head = [&](const std::vector<std::string>& names) {
    DataSpec data = {.num_classes = std::ssize(names), .class_names = names};
    internal::TakePublishedTargets(internal::DescribePublished(folder), data);
    return OrThrow(Build(folder, "", data))
        ->forward(batch)
        .at("logits")
        .allclose(expected.at("DistilBertForSequenceClassification"), 1e-4,
                  1e-5);
  };
  EXPECT_TRUE(keeps_head({"maybe", "yes"}));
  EXPECT_FALSE(keeps_head({"cat", "dog", "yak"}));
}

TEST_F(PretrainedTest, ALargeNewHeadIsStillDrawn) {
  const auto model = OrThrow(Build(kFixtures / "RobertaForMaskedLM", "",
                                   DataSpec{.num_classes = 1 << 14}));
  const at::Tensor head =
      model->named_parameters()["classifier.out_proj.weight"];
  ASSERT_GE(head.numel(), internal::SkipLargeDraws::kFewestElements);
  EXPECT_NEAR(head.std().item<double>(), 0.02, 0.001);
}

TEST_F(PretrainedTest, GenerationStopsAndSamplesWithinTopP) {
  const auto write = [&](const fs::path& folder, const std::string& fields) {
    const auto model =
        OrThrow(Build(folder, "generate { tokens: 9 " + fields + " }"));
    return dynamic_cast<CustomPrediction&>(*model)
        .Predict({{"input", batch.at("input").slice(0, 0, 1)}})
        .at("tokens")[0]
        .slice(0, 8);
  };
  const fs::path endless =
      Changed("Qwen3ForCausalLM", {{"eos_token_id", nullptr}});
  const at::Tensor greedy = write(endless, "");
  EXPECT_EQ(greedy.numel(), 9);
  EXPECT_TRUE(write(endless, "temperature: 50 top_p: 0.01").equal(greedy));
  EXPECT_FALSE(write(endless, "temperature: 50 top_p: 0.9").equal(greedy));
  EXPECT_TRUE(write(Changed("Qwen3ForCausalLM",
                            {{"eos_token_id", {greedy[0].item<int>()}}}),
                    "")
                  .equal(greedy.slice(0, 0, 1)));
}

TEST(ImagePreprocessingTest, FollowsTransformersAndTimm) {
  const auto read = [](const Json& config, const Json& processor) {
    const fs::path folder = NewTestFolder();
    WriteTestFile(folder / "config.json", config.dump());
    WriteTestFile(folder / "preprocessor_config.json", processor.dump());
    return *internal::ReadImagePreprocessing(folder);
  };
  const auto vit = read({{"model_type", "vit"}}, {{"size", 224}});
  EXPECT_THAT(vit.resize, ElementsAre(224, 224));
  EXPECT_THAT(vit.deviation, ElementsAre(DoubleNear(0.5, 1e-12)));
  EXPECT_THAT(read({{"model_type", "resnet"}}, {{"size", 224}}).resize,
              ElementsAre(256));
  const auto timm = read(
      {{"architecture", "resnet18"}, {"pretrained_cfg", {{"crop_pct", 0.95}}}},
      Json::object());
  EXPECT_THAT(timm.resize, ElementsAre(235));
  EXPECT_TRUE(timm.is_bicubic);
  EXPECT_TRUE(vit.crop_rounds_down && !timm.crop_rounds_down);
  EXPECT_THAT(
      CatchAsStatus([&] { read({{"model_type", "vit"}}, {{"do_pad", true}}); }),
      FailsWith(HasSubstr("do_pad")));
}

}  // namespace
}  // namespace sconce
