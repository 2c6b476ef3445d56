// The options that save memory leave the results as they were.

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <torch/nn/modules/linear.h>

#include "absl/strings/str_cat.h"
#include "sconce/base/status.h"
#include "sconce/base/testing/helpers.h"
#include "sconce/config/load.h"
#include "sconce/modules/build.h"
#include "sconce/modules/find.h"
#include "sconce/modules/loss/without_logits.h"
#include "sconce/trainer/learner.h"
#include "sconce/trainer/load/build.h"

namespace sconce {
namespace {

using ::testing::HasSubstr;

struct Case {
  std::string model;
  DataSpec spec;
  TensorDict batch;
};

Case OnTokens(const std::string& family, const std::string& fields,
              int vocabulary = 20, int length = 9) {
  at::manual_seed(0);
  const at::Tensor real = at::arange(length) <
                          at::tensor({length, length - 3, length}).view({3, 1});
  return {absl::StrCat("[sconce.", family, "] { layers: 2 width: 8 heads: 2 ",
                       fields, " }"),
          {.input_shape = {length}, .vocabulary_size = vocabulary},
          {{"input", at::randint(vocabulary, {3, length}, at::kLong)},
           {"attention_mask", real.to(at::kLong)},
           {"target", at::randint(vocabulary, {3, length}, at::kLong)
                          .masked_fill(~real, -100)}}};
}

std::vector<Case> LanguageModels(int vocabulary, int length) {
  return {
      OnTokens("gpt2", "dropout: 0.2", vocabulary, length),
      OnTokens("llama", "pack: true tie_embeddings: true", vocabulary, length),
      OnTokens("mixtral", "balance_weight: 0.5", vocabulary, length),
      OnTokens("bert", "dropout: 0.2 pack: true", vocabulary, length),
      OnTokens("t5", "dropout: 0.2 prefix_fraction: 0", vocabulary, length)};
}

std::vector<Case> AllCases() {
  std::vector<Case> cases = LanguageModels(20, 9);
  cases.push_back({"lora { rank: 2 dropout: 0.3 } " + cases[1].model,
                   cases[1].spec, cases[1].batch});
  for (const char* const model :
       {"[sconce.resnet] { layers: [1, 2, 1, 1] width: 4 }",
        "[sconce.vit] { layers: 2 width: 8 heads: 2 patch_size: 16 }"})
    cases.push_back({model,
                     {.input_shape = {3, 32, 32}, .num_classes = 3},
                     {{"input", at::randn({4, 3, 32, 32})},
                      {"target", at::arange(4) % 3}}});
  return cases;
}

// Returns the weights and buffers after the steps, with the next random number.
TensorDict Train(const Case& one, const std::string& trainer, int steps = 2) {
  ExperimentConfig config;
  *config.mutable_model() = OrThrow(ParseConfig<ModelConfig>(one.model));
  *config.mutable_trainer() = OrThrow(ParseConfig<TrainerConfig>(trainer));
  *config.mutable_optimizer() =
      OrThrow(ParseConfig<OptimizerConfig>("[sconce.sgd] { lr: 0.1 }"));
  const auto model = internal::BuildModel(config, one.spec);
  const auto learner =
      OrThrow(Learner::Create(model, internal::LearnerOptionsOf(config)));
  TensorDict batch = one.batch;
  batch.Set("input", model->Object::TensorTo(batch.at("input")));
  for (int step = 0; step < steps; ++step) learner->Step(batch, 0, step);
  TensorDict state = StateDict(*model);
  state.Set("next", at::rand({}));
  return state;
}

double Gap(const TensorDict& a, const TensorDict& b) {
  at::Tensor gap = at::zeros({}, at::kDouble);
  for (const auto& [name, tensor] : a)
    gap = gap.maximum((tensor.to(at::kDouble) - b.at(name)).abs().max());
  return gap.item<double>();
}

TEST(ActivationCheckpointingTest, KeepsGradientsDropoutAndBatchStatistics) {
  for (const Case& one : AllCases()) {
    for (const auto& [precision, tolerance] :
         {std::pair("FP64", 1e-12), {"FP32", 1e-5}, {"BF16_MIXED", 0.02}}) {
      const std::string trainer = absl::StrCat("precision: ", precision);
      EXPECT_LE(Gap(Train(one, trainer),
                    Train(one, trainer + " activation_checkpointing: true")),
                tolerance)
          << one.model << " " << precision;
    }
  }
}

// It shows how often it ran, and whether its activation is still held.
struct Watched : Module {
  at::Tensor forward(const at::Tensor& x) {
    ++calls;
    const at::Tensor hidden = linear(x).tanh();
    activation = hidden.storage().getWeakStorageImpl();
    return hidden * x;
  }
  at::Tensor forward(const at::Tensor& x, const double* scale) {
    return forward(x) * *scale;
  }

  Child<torch::nn::LinearImpl> linear =
      AddChild("linear", torch::nn::Linear(2, 2));
  int calls = 0;
  std::optional<c10::weak_intrusive_ptr<c10::StorageImpl>> activation;
};

struct Own : Model {
  TensorDict forward(const TensorDict& batch) override {
    const at::Tensor x = batch.at("input").clone();
    const double scale = 2;
    const at::Tensor y = by_pointer ? block(x, &scale) : block(x);
    was_held = !block->activation->expired();
    if (overwrites) x.add_(1);
    return {{"y", y}};
  }
  Loss ComputeLoss(const TensorDict&, const TensorDict& outputs) override {
    return {outputs.at("y").sum()};
  }

  Child<Watched> block = AddChild("block", std::make_shared<Watched>());
  bool was_held = true;
  bool by_pointer = false;
  bool overwrites = false;
};

TEST(ActivationCheckpointingTest, FreesAUsersBlockOrSaysWhyNot) {
  const auto model = std::make_shared<Own>();
  LearnerOptions options = {
      .optimizer =
          OrThrow(ParseConfig<OptimizerConfig>("[sconce.sgd] { lr: 0.1 }")),
      .activation_checkpointing = true};
  EXPECT_THAT(Learner::Create(model, options),
              FailsWith(HasSubstr("trainer.blocks")));
  options.blocks = {"blok"};
  EXPECT_THAT(Learner::Create(model, options), FailsWith(HasSubstr("blok")));
  options.blocks = {"block"};
  const auto learner = OrThrow(Learner::Create(model, options));
  const auto step = [&] {
    return CatchAsStatus(
        [&] { learner->Step({{"input", at::randn({3, 2})}}, 0, 0); });
  };
  ASSERT_OK(step());
  EXPECT_FALSE(model->was_held);
  EXPECT_EQ(model->block->calls, 2);
  model->overwrites = true;
  EXPECT_THAT(step(), FailsWith(HasSubstr("block: its input was changed")));
  model->by_pointer = true;
  EXPECT_THAT(step(), FailsWith(HasSubstr("cannot keep its arguments")));
}

TEST(ChunkedLossTest, EqualsTheLossOfAllLogits) {
  for (const Case& one :
       LanguageModels(/*vocabulary=*/1 << 15, /*length=*/180)) {
    const auto model = OrThrow(BuildModule<Model>(
        OrThrow(ParseConfig<ModelConfig>(one.model)), one.spec));
    const auto results = [&](bool in_chunks) {
      const internal::WithoutLogits unread(*model, in_chunks);
      model->eval();
      model->zero_grad();
      const TensorDict outputs = model->forward(one.batch);
      EXPECT_NE(outputs.contains("logits"), in_chunks) << one.model;
      const Loss loss = model->ComputeLoss(one.batch, outputs);
      (loss.value * 3).backward();
      TensorDict all = model->ComputeMetrics(one.batch, outputs);
      all.Merge({{"loss", loss.value.detach()}, {"weight", loss.weight}});
      for (const auto& named : model->named_parameters())
        all.Set(named.key(), named.value().grad().to_dense().clone());
      return all;
    };
    EXPECT_LE(Gap(results(true), results(false)), 1e-4) << one.model;
  }
}

TEST(Bfloat16Test, HoldsMatricesButNotNormsOrAdapters) {
  for (const Case& one : AllCases()) {
    const TensorDict narrow = Train(one, "precision: BF16_TRUE", 1);
    const TensorDict wide = Train(one, "precision: BF16_MIXED", 1);
    for (const auto& [name, tensor] : narrow) {
      EXPECT_LE(Gap({{name, tensor}}, wide),
                0.05 * wide.at(name).abs().max().item<double>() + 1e-3)
          << one.model << name;
      if (name.find(".lora.") != std::string::npos ||
          name.find("norm.") != std::string::npos ||
          name.ends_with("running_var")) {
        EXPECT_EQ(tensor.scalar_type(), at::kFloat) << name;
      } else if (tensor.dim() > 1) {
        EXPECT_EQ(tensor.scalar_type(), at::kBFloat16) << name;
      }
    }
  }
}

}  // namespace
}  // namespace sconce
