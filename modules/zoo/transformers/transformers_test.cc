// Agreement with Transformers is checked by
// tools/reference/check_transformers.py.

#include <torch/torch.h>

#include <filesystem>
#include <string>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "sconce/checkpoint/formats/weights.h"
#include "sconce/config/load.h"
#include "sconce/modules/build.h"
#include "sconce/modules/custom_prediction.h"
#include "sconce/modules/find.h"
#include "sconce/modules/kernels/mode.h"
#include "sconce/modules/model.h"
#include "sconce/modules/monitor.h"
#include "sconce/modules/surgery.h"
#include "sconce/modules/testing/modules.h"
#include "sconce/modules/weights.h"

namespace sconce::test {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

constexpr std::int64_t kVocabulary = 11;
constexpr std::int64_t kContext = 8;

DataSpec Text() {
  return {.input_shape = {kContext}, .vocabulary_size = kVocabulary};
}

absl::StatusOr<std::shared_ptr<Model>> TryMake(const std::string& family,
                                               const std::string& fields,
                                               const DataSpec& data = Text()) {
  torch::manual_seed(1);
  // More threads only wait for each other at these sizes.
  at::set_num_threads(1);
  return BuildModule<Model>(
      OrThrow(ParseConfig<ModelConfig>(absl::StrCat(
          "[sconce.", family, "] { layers: 2 width: 16 ", fields, " }"))),
      data);
}

// With large weights, so that each token matters, and in 64 bits, so that
// rounding decides nothing.
std::shared_ptr<Model> Make(const std::string& family,
                            const std::string& fields = "",
                            const DataSpec& data = Text()) {
  std::shared_ptr<Model> model = OrThrow(TryMake(family, fields, data));
  model->Init(at::kCPU, at::kDouble);
  for (const at::Tensor& parameter : model->parameters()) {
    parameter.detach().add_(at::randn_like(parameter),
                            parameter.dim() == 1 ? 0.05 : 0.4);
  }
  model->eval();
  return model;
}

at::Tensor Tokens(std::int64_t samples, std::int64_t length) {
  return at::randint(kVocabulary, {samples, length}, at::kLong);
}

at::Tensor Logits(Model& model, const TensorDict& batch) {
  return model.forward(batch).at("logits");
}

at::Tensor Predict(Model& model, const TensorDict& batch) {
  return dynamic_cast<CustomPrediction&>(model).Predict(batch).at("tokens");
}

struct Family {
  const char* name;
  const char* fields;
};

class CausalTest : public ::testing::TestWithParam<Family> {
 public:
  static std::shared_ptr<Model> With(const std::string& fields) {
    return Make(GetParam().name, absl::StrCat(GetParam().fields, " ", fields));
  }
};

INSTANTIATE_TEST_SUITE_P(
    Each, CausalTest,
    ::testing::Values(Family{"gpt2", ""}, Family{"llama", "key_value_heads: 2"},
                      Family{"llama", "sliding_window: 3"},
                      Family{"mixtral", ""}));

TEST_P(CausalTest, CachedGenerationEqualsUncachedAndSlidesPastTheContext) {
  const auto model = With("generate { tokens: 14 temperature: 0 }");
  for (const std::int64_t length : {1, 3, 10}) {
    const at::Tensor prompts = Tokens(6, length);
    at::Tensor expected = prompts;
    for (int i = 0; i < 14; ++i) {
      const at::Tensor logits =
          Logits(*model, {{"input", expected.slice(1, -kContext)}});
      expected = at::cat({expected, logits.slice(1, -1).argmax(2)}, 1);
    }
    EXPECT_TRUE(Predict(*model, {{"input", prompts}}).equal(expected))
        << length;
    EXPECT_GT(std::get<0>(at::_unique(expected.slice(1, length))).numel(), 1);
  }
}

TEST_P(CausalTest, TheCacheSparesReadingATokenTwice) {
  const auto model = With("generate { tokens: 7 }");
  std::vector<std::int64_t> lengths;
  Monitor monitor(model.get());
  const TapHandle handle = OrThrow(monitor.AddTap(
      "*.[hl]*.1",
      {.on_result = [&](std::string_view name, at::Tensor& result) {
        if (name.find("experts") == std::string_view::npos)
          lengths.push_back(result.size(1));
      }}));
  Predict(*model, {{"input", Tokens(1, 3)}});
  EXPECT_THAT(lengths, ElementsAre(3, 1, 1, 1, 1, 1, kContext));
}

TEST_P(CausalTest, NoTokenSeesALaterOne) {
  const auto model = With("");
  const at::Tensor tokens = Tokens(2, kContext);
  EXPECT_TRUE(
      Logits(*model, {{"input", tokens}})
          .slice(1, 0, 5)
          .allclose(Logits(*model, {{"input", tokens.slice(1, 0, 5)}})));
}

TEST_P(CausalTest, APromptsTextDependsOnTheSeedButNotOnItsBatch) {
  const auto model = With("generate { tokens: 12 temperature: 3 }");
  const at::Tensor prompts = Tokens(3, 4);
  const at::Tensor all = Predict(*model, {{"input", prompts}});
  EXPECT_TRUE(
      all.slice(0, 2).equal(Predict(*model, {{"input", prompts.slice(0, 2)}})));
  EXPECT_FALSE(
      all.equal(Predict(*With("generate { tokens: 12 temperature: 3 seed: 1 }"),
                        {{"input", prompts}})));

  const at::Tensor padded = at::constant_pad_nd(prompts, {2, 0});
  const at::Tensor real = at::constant_pad_nd(at::ones_like(prompts), {2, 0});
  EXPECT_TRUE(Predict(*model, {{"input", padded}, {"attention_mask", real}})
                  .slice(1, 2)
                  .equal(all));
}

TEST(GenerateTest, SamplesFollowTheTemperatureAmongTheTopK) {
  const auto model =
      Make("gpt2", "generate { tokens: 1 temperature: 0.25 top_k: 3 }");
  const at::Tensor prompts = Tokens(1000, 4);
  const auto [top, candidates] =
      Logits(*model, {{"input", prompts}}).select(1, -1).topk(3);
  const at::Tensor ranks =
      candidates.eq(Predict(*model, {{"input", prompts}}).slice(1, -1));
  EXPECT_TRUE(ranks.any(1).all().item<bool>());
  EXPECT_TRUE(ranks.mean(0, false, at::kDouble)
                  .allclose((top * 4).softmax(1).mean(0), 0, 0.04));
}

TEST(TokenLossTest, ItIsTheMeanOverTargetsThatAreNotIgnored) {
  const auto model = Make("gpt2");
  const at::Tensor target = Tokens(2, kContext);
  target.slice(1, 3).fill_(-100);
  const TensorDict batch = {{"input", Tokens(2, kContext)}, {"target", target}};
  const TensorDict outputs = model->forward(batch);
  const Loss loss = model->ComputeLoss(batch, outputs);
  EXPECT_EQ(loss.weight.item<int>(), 6);
  EXPECT_TRUE(loss.value.allclose(
      at::cross_entropy_loss(outputs.at("logits").transpose(1, 2), target)));
  target.slice(1, 0, 3).copy_(outputs.at("logits").argmax(2).slice(1, 0, 3));
  EXPECT_EQ(model->ComputeMetrics(batch, outputs).at("accuracy").item<double>(),
            1);
  target.fill_(-100);
  EXPECT_EQ(model->ComputeLoss(batch, outputs).value.item<double>(), 0);
}

TEST(PaddingTest, PaddedRowsGiveWhatTheyWouldAlone) {
  const DataSpec data = {.input_shape = {kContext}, .num_classes = 3};
  const std::string classifier =
      "vocabulary_size: 11 head: SEQUENCE_CLASSIFICATION";
  for (const auto& model :
       {Make("gpt2", classifier, data), Make("mixtral", classifier, data),
        Make("bert", classifier, data), Make("t5")}) {
    const at::Tensor tokens = Tokens(2, kContext);
    const at::Tensor real = (at::arange(kContext) < 5).expand({2, -1});
    EXPECT_TRUE(
        Logits(*model, {{"input", tokens}, {"attention_mask", real}})
            .allclose(Logits(*model, {{"input", tokens.slice(1, 0, 5)}})))
        << model->name();
  }
}

TEST(T5Test, CachedGenerationEqualsUncached) {
  const auto model = Make(
      "t5", "tie_embeddings: false generate { tokens: 20 temperature: 0 }");
  const at::Tensor input = Tokens(4, 5);
  at::Tensor written = at::zeros({4, 1}, at::kLong);
  for (int i = 0; i < 20; ++i) {
    const at::Tensor logits =
        Logits(*model, {{"input", input}, {"decoder_input", written}});
    written = at::cat({written, logits.slice(1, -1).argmax(2)}, 1);
  }
  EXPECT_TRUE(Predict(*model, {{"input", input}}).equal(written.slice(1, 1)));
}

TEST(T5Test, OnTextItWritesWhatFollowsTheEncodersHalf) {
  const auto model = Make("t5");
  const at::Tensor text = Tokens(2, kContext + 1);
  const TensorDict outputs = model->forward(
      {{"input", text.slice(1, 0, -1)}, {"target", text.slice(1, 1)}});
  EXPECT_TRUE(outputs.at("target").equal(text.slice(1, 4)));
  EXPECT_TRUE(outputs.at("logits").allclose(
      Logits(*Make("t5", "prefix_fraction: 0"),
             {{"input", text.slice(1, 0, 4)}, {"target", text.slice(1, 4)}})));
}

TEST(BertTest, OnTextItHidesTokensAndPredictsThem) {
  const auto model = Make("bert");
  const at::Tensor table =
      StateDict(*model).at("bert.embeddings.word_embeddings.weight");
  at::Tensor is_masked;
  Monitor monitor(model.get());
  const TapHandle handle = OrThrow(
      monitor.AddTap("*.word_embeddings",
                     {.on_result = [&](std::string_view, at::Tensor& result) {
                       is_masked = result.eq(table[kVocabulary]).all(2);
                     }}));
  const at::Tensor tokens = Tokens(500, kContext);
  const auto target_of = [&](const at::Tensor& rows) {
    return model->forward({{"input", rows}, {"target", rows.roll(-1, 1)}})
        .at("target");
  };
  const at::Tensor target = target_of(tokens);
  const at::Tensor chosen = target.ne(-100);
  EXPECT_TRUE(target.index({chosen}).equal(tokens.index({chosen})));
  EXPECT_NEAR(chosen.mean(at::kDouble).item<double>(), 0.15, 0.02);
  EXPECT_NEAR(is_masked.index({chosen}).mean(at::kDouble).item<double>(), 0.82,
              0.06);
  EXPECT_FALSE(is_masked.index({~chosen}).any().item<bool>());
  EXPECT_TRUE(target_of(tokens.slice(0, 490)).equal(target.slice(0, 490)));
  model->train();
  EXPECT_FALSE(target_of(tokens).equal(target_of(tokens)));
}

std::shared_ptr<Model> MakeInFloat(const std::string& family,
                                   const std::string& fields = "",
                                   const DataSpec& data = Text()) {
  std::shared_ptr<Model> model = Make(family, fields, data);
  model->Init(at::kCPU, at::kFloat);
  return model;
}

// The logits and all gradients, in one vector.
at::Tensor Outcome(Model& model, const TensorDict& batch, bool fast) {
  const internal::FastKernels kernels(fast);
  torch::manual_seed(2);
  model.zero_grad();
  const at::Tensor logits = Logits(model, batch);
  logits.sin().mean().backward();
  std::vector<at::Tensor> all = {logits.detach().flatten()};
  for (const at::Tensor& parameter : model.parameters()) {
    if (parameter.grad().defined()) all.push_back(parameter.grad().flatten());
  }
  return at::cat(all);
}

void ExpectKernelsChangeOnlyRounding(Model& model, const TensorDict& batch) {
  const at::Tensor stock = Outcome(model, batch, false);
  const at::Tensor fast = Outcome(model, batch, true);
  EXPECT_FALSE(fast.equal(stock));
  EXPECT_TRUE(fast.allclose(stock, 1e-4, 1e-4));
}

TEST(KernelsTest, EachFamilyGivesWhatItDoesWithout) {
  const TensorDict batch = {{"input", Tokens(3, kContext)}};
  for (const Family& family : {Family{"gpt2", ""},
                               {"gpt2", "dropout: 0 bias: false"},
                               {"llama", "key_value_heads: 2"},
                               {"mixtral", ""},
                               {"bert", ""},
                               {"t5", ""}}) {
    SCOPED_TRACE(family.name);
    const auto model = MakeInFloat(family.name, family.fields);
    ExpectKernelsChangeOnlyRounding(*model, batch);
    model->train();
    ExpectKernelsChangeOnlyRounding(*model, batch);
  }
  const auto vit = MakeInFloat("vit", "patch_size: 2",
                               {.input_shape = {1, 6, 6}, .num_classes = 3});
  ExpectKernelsChangeOnlyRounding(*vit, {{"input", at::randn({2, 1, 6, 6})}});
}

TEST(KernelsTest, BertsClassifierNeedsOnlyTheFirstTokensLastQuery) {
  const at::Tensor mask =
      at::arange(kContext).lt(at::tensor({8, 3, 5}).unsqueeze(1));
  for (const std::string pack : {"true", "false"}) {
    DataSpec data = Text();
    data.num_classes = 3;
    const auto model = MakeInFloat(
        "bert", "head: SEQUENCE_CLASSIFICATION pack: " + pack, data);
    ExpectKernelsChangeOnlyRounding(
        *model, {{"input", Tokens(3, kContext)}, {"attention_mask", mask}});
  }
}

TEST(KernelsTest, FusedBranchesGiveWayToTapsSurgeryAndFreezing) {
  const auto model = MakeInFloat("gpt2");
  const TensorDict batch = {{"input", Tokens(3, kContext)}};
  Monitor monitor(model.get());
  {
    std::string node;
    const TapHandle outside = OrThrow(
        monitor.AddTap("transformer.h.0",
                       {.on_result = [&](std::string_view, at::Tensor& result) {
                         node = result.grad_fn()->name();
                       }}));
    Outcome(*model, batch, true);
    EXPECT_THAT(node, HasSubstr("Branch"));
    const TapHandle inside = OrThrow(monitor.AddTap(
        "*.c_fc", {.on_result = [](std::string_view, at::Tensor& result) {
          result = 2 * result;
        }}));
    ExpectKernelsChangeOnlyRounding(*model, batch);
  }
  ASSERT_OK(ReplaceModule(*model, "transformer.h.1.attn.c_proj",
                          torch::nn::Identity()));
  for (const auto& parameter : model->named_parameters()) {
    parameter->requires_grad_(parameter.key().ends_with("bias"));
  }
  ExpectKernelsChangeOnlyRounding(*model, batch);
}

TEST(SurgeryTest, ItReachesEveryDropoutAndReplacesParts) {
  for (const char* family : {"gpt2", "bert", "t5"}) {
    const auto model = Make(family);
    const TensorDict batch = {{"input", Tokens(2, kContext)}};
    const at::Tensor plain = Logits(*model, batch);
    model->train();
    EXPECT_FALSE(Logits(*model, batch).allclose(plain)) << family;
    ASSERT_OK(SetOption(*model, "*", "p", {0}));
    EXPECT_TRUE(Logits(*model, batch).allclose(plain)) << family;
  }
  const auto model = Make("llama");
  const TensorDict batch = {{"input", Tokens(2, kContext)}};
  const at::Tensor before = Logits(*model, batch);
  ASSERT_OK(ReplaceModule(*model, "model.layers.0.mlp", torch::nn::Identity()));
  EXPECT_FALSE(Logits(*model, batch).allclose(before));
}

TEST(PublishedTest, Gpt2LoadsWithoutItsPrefixAndChecksItsHeads) {
  const std::filesystem::path folder = NewTestFolder();
  const auto source = Make("gpt2");
  TensorDict tensors = StateDict(*source).Under("transformer.");
  tensors.Set("h.0.attn.bias", at::ones({1, 1, kContext, kContext}));
  OrThrow(WriteWeights({.tensors = tensors}, folder / "model.safetensors"));
  WriteTestFile(folder / "config.json",
                R"({"model_type": "gpt2", "n_head": 4})");
  const auto model = Make("gpt2");
  for (const at::Tensor& parameter : model->parameters())
    parameter.detach().zero_();
  ASSERT_OK(LoadWeights(*model, folder.string()).status());
  EXPECT_TRUE(SameState(*model, *source));
  EXPECT_THAT(
      LoadWeights(*Make("gpt2", "heads: 2"), folder.string()),
      FailsWith(HasSubstr("n_head is 4, but the model has 2 (set heads)")));
}

TEST(PublishedTest, BertLoadsOldNamesUnderANewHead) {
  const std::filesystem::path path = NewTestFolder() / "bert.safetensors";
  TensorDict tensors;
  for (const auto& [name, tensor] :
       StateDict(*Make("bert", "mask_probability: 0"))) {
    tensors.Set(absl::StrReplaceAll(name, {{"Norm.weight", "Norm.gamma"},
                                           {"Norm.bias", "Norm.beta"}}),
                tensor);
  }
  OrThrow(WriteWeights({.tensors = tensors}, path));
  const auto model =
      Make("bert", "head: SEQUENCE_CLASSIFICATION num_classes: 3");
  EXPECT_THAT(OrThrow(LoadWeights(*model, path.string())).missed,
              ElementsAre("bert.pooler.dense.weight", "bert.pooler.dense.bias",
                          "classifier.weight", "classifier.bias"));
}

TEST(ErrorTest, ABadConfigNamesItsField) {
  const auto expect = [](const char* family, const char* fields,
                         const char* text) {
    EXPECT_THAT(TryMake(family, fields), FailsWith(HasSubstr(text))) << fields;
  };
  expect("gpt2", "heads: 3", "heads is 3");
  expect("gpt2", "context: 4", "context is 4");
  expect("gpt2", "vocabulary_size: 5", "vocabulary_size is 5");
  expect("gpt2", "num_classes: 2", "set head");
  expect("llama", "key_value_heads: 3", "key_value_heads is 3");
  expect("llama", "head_width: 3", "even head_width");
  expect("mixtral", "experts: 1", "experts_per_token is 2");
  expect("bert", "vocabulary_size: 11", "mask_token is 11");
  expect("t5", "max_distance: 8", "max_distance is 8");
  expect("vit", "num_classes: 2", "needs images");
}

TEST(ErrorTest, ABadBatchNamesItsEntry) {
  const auto model = Make("gpt2");
  const auto loss = [&](const TensorDict& batch) {
    return
        [&model, batch] { model->ComputeLoss(batch, model->forward(batch)); };
  };
  const at::Tensor tokens = Tokens(2, 4);
  EXPECT_THAT(loss({{"input", at::full({2, 4}, 0.5)}}),
              ThrowsWith("int64 token ids"));
  EXPECT_THAT(loss({{"input", Tokens(2, 9)}}), ThrowsWith("context is 8"));
  EXPECT_THAT(loss({{"input", tokens}, {"attention_mask", at::ones({2})}}),
              ThrowsWith("attention_mask"));
  EXPECT_THAT(loss({{"input", tokens}, {"target", Tokens(4, 2)}}),
              ThrowsWith("target"));
}

}  // namespace
}  // namespace sconce::test
