#include "sconce/modules/adapters/lora.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "sconce/base/testing/helpers.h"
#include "sconce/config/load.h"
#include "sconce/modules/build.h"
#include "sconce/modules/find.h"
#include "sconce/modules/kernels/mode.h"
#include "sconce/modules/model.h"
#include "sconce/modules/surgery.h"
#include "sconce/modules/weights.h"

namespace sconce::internal {
namespace {

using ::testing::Contains;
using ::testing::HasSubstr;
using ::testing::UnorderedElementsAre;

constexpr char kGpt2[] =
    "[sconce.gpt2] { layers: 1 width: 16 heads: 2 dropout: 0 }";
const DataSpec kTokens = {.input_shape = {12}, .vocabulary_size = 9};

absl::StatusOr<std::shared_ptr<Model>> Build(const std::string& config,
                                             const DataSpec& data = kTokens,
                                             int seed = 0) {
  at::manual_seed(seed);
  return BuildModule<Model>(OrThrow(ParseConfig<ModelConfig>(config)), data);
}

TEST(LoraTest, AnAdapterActsAsItsChangeOfTheWeightInEveryKindOfLayer) {
  const DataSpec images = {.input_shape = {1, 8, 8}, .num_classes = 10};
  const std::vector<std::tuple<std::string, DataSpec, at::Tensor>> cases = {
      {kGpt2, kTokens, at::randint(9, {3, 12}, at::kLong)},
      {"[sconce.mlp] { hidden: [16] }", images, at::randn({3, 1, 8, 8})},
      {"[sconce.exported] { path: 'modules/exported/testdata/digits.pt2' }",
       images, at::randn({3, 1, 8, 8})}};
  const FastKernels fast;
  for (const auto& [config, data, input] : cases) {
    const auto plain = OrThrow(Build(config, data));
    const auto adapted =
        OrThrow(Build(config + " lora { rank: 2 alpha: 6 }", data));
    const auto logits = [&batch = input](Model& model) {
      model.eval();
      return model.forward({{"input", batch}}).at("logits");
    };
    const at::Tensor before = logits(*plain);
    EXPECT_TRUE(logits(*adapted).allclose(before, 1e-4, 1e-5)) << config;
    for (const auto& [path, lora] : LorasOf(*adapted)) {
      lora->b().detach().normal_(0, 0.1);
      OrThrow(FindTensor(*plain, path + ".weight")).detach() += lora->Delta();
    }
    EXPECT_FALSE(logits(*plain).allclose(before, 1e-3, 1e-3)) << config;
    EXPECT_TRUE(logits(*adapted).allclose(logits(*plain), 1e-4, 1e-4))
        << config;
  }
}

TEST(LoraTest, WeightsHoldWhatTrainsAndNeedTheirBase) {
  const std::string config =
      std::string(kGpt2) +
      " lora { rank: 2 targets: 'c_attn' also_train: '*.ln_f.bias' }";
  const auto model = OrThrow(Build(config));
  const TensorFile file = WeightsOf(*model, 0, 1);
  EXPECT_THAT(file.tensors.names(),
              UnorderedElementsAre("transformer.h.0.attn.c_attn.lora.A",
                                   "transformer.h.0.attn.c_attn.lora.B",
                                   "transformer.ln_f.bias"));
  EXPECT_OK(RestoreWeights(*OrThrow(Build(config)), file));
  EXPECT_THAT(RestoreWeights(*OrThrow(Build(config, kTokens, 1)), file),
              FailsWith(HasSubstr("is another or has changed")));
  EXPECT_THAT(RestoreWeights(*OrThrow(Build(kGpt2)), file),
              FailsWith(HasSubstr("holds only adapters")));

  // What was once thawed may have changed, and so is kept from then on.
  ASSERT_OK(Unfreeze(*model, "*.wpe"));
  ASSERT_OK(Freeze(*model, "*.wpe"));
  const auto resumed = OrThrow(Build(config));
  ASSERT_OK(RestoreWeights(*resumed, WeightsOf(*model, 0, 2)));
  EXPECT_THAT(WeightsOf(*resumed, 0, 3).tensors.names(),
              Contains("transformer.wpe.weight"));
}

TEST(LoraTest, RefusesWhatItCannotAdapt) {
  EXPECT_THAT(Build(std::string(kGpt2) + " lora { rank: 2 targets: 'q_proj' }"),
              FailsWith(HasSubstr("q_proj")));
  Module plain;
  plain.register_module("fc", torch::nn::Linear(2, 2));
  EXPECT_THAT(CatchAsStatus([&] {
                AddLora(plain, OrThrow(ParseConfig<LoraConfig>("rank: 1")), "");
              }),
              FailsWith(HasSubstr("AddChild")));
}

}  // namespace
}  // namespace sconce::internal
