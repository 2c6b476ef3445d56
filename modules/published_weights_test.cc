#include "sconce/modules/published_weights.h"

#include <torch/torch.h>

#include <filesystem>

#include "sconce/checkpoint/formats/weights.h"
#include "sconce/modules/find.h"
#include "sconce/modules/testing/modules.h"
#include "sconce/modules/weights.h"

namespace sconce::test {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::UnorderedElementsAre;

class Family : public Module, public PublishedWeights {
 public:
  Family() {
    register_module("body", std::make_shared<Module>())
        ->AddChild("norm", torch::nn::LayerNorm(std::vector<std::int64_t>{2}));
    AddChild("head", torch::nn::Linear(2, 3));
  }

  PublishedLayout published_layout() const override {
    return {.renames = {{"*.gamma", "*.weight"}, {"*", "body.*"}},
            .ignored = {"*.mask", "*.bias"},
            .replaceable_heads = {"head"},
            .settings = {{"epsilon", {"eps", "norm.eps"}, {1e-5}},
                         {"activation", {"act"}, {"gelu", "erf"}, "relu"}}};
  }
};

class PublishedWeightsTest : public ::testing::Test {
 public:
  absl::StatusOr<LoadReport> Load(const TensorDict& changes = {}) {
    TensorDict tensors = {{"norm.gamma", at::full({2}, 7.0F)},
                          {"norm.bias", at::full({2}, 8.0F)}};
    tensors.Merge(changes);
    OrThrow(WriteWeights({.tensors = tensors}, folder / "model.safetensors"));
    return LoadWeights(model, folder.string());
  }

  absl::Status LoadBeside(const std::string& config) {
    WriteTestFile(folder / "config.json", config);
    return Load().status();
  }

  static TensorDict Head(std::int64_t outputs, std::int64_t inputs = 2) {
    return {{"head.weight", at::zeros({outputs, inputs})},
            {"head.bias", at::zeros({outputs})}};
  }

  float First(std::string_view name) {
    return StateDict(model).at(name).flatten()[0].item<float>();
  }

  const std::filesystem::path folder = NewTestFolder();
  Family model;
};

TEST_F(PublishedWeightsTest, RenamesCombineAndOnlyLeftoversAreIgnored) {
  TensorDict rest = Head(3);
  rest.Set("norm.mask", at::ones({4}));
  EXPECT_THAT(OrThrow(Load(rest)).skipped, ElementsAre("norm.mask"));
  EXPECT_EQ(First("body.norm.weight"), 7);
  EXPECT_EQ(First("body.norm.bias"), 8);
  EXPECT_EQ(First("head.weight"), 0);
}

TEST_F(PublishedWeightsTest, AnAbsentOrResizedHeadStartsFresh) {
  const float fresh = First("head.weight");
  for (const TensorDict& head : {TensorDict(), Head(10)}) {
    EXPECT_THAT(OrThrow(Load(head)).missed,
                UnorderedElementsAre("head.weight", "head.bias"));
    EXPECT_EQ(First("head.weight"), fresh);
  }
}

TEST_F(PublishedWeightsTest, OtherMisfitsAreErrors) {
  EXPECT_THAT(Load(Head(10, 5)), FailsWith(HasSubstr("head.weight")));
  EXPECT_THAT(Load({{"head.weight", at::zeros({3, 2})}}),
              FailsWith(HasSubstr("missing \"head.bias\"")));
  EXPECT_THAT(Load({{"norm.gamma", at::zeros({3})}}),
              FailsWith(HasSubstr("body.norm.weight")));
  EXPECT_THAT(Load({{"other", at::zeros({3})}}),
              FailsWith(HasSubstr("unexpected \"other\"")));
  EXPECT_THAT(Load({{"norm.weight", at::zeros({2})}}),
              FailsWith(HasSubstr("unexpected")));
  EXPECT_EQ(First("body.norm.weight"), 1);
}

TEST_F(PublishedWeightsTest, RestoringACheckpointIsStrict) {
  TensorFile file = WeightsOf(model, 0, 1);
  file.tensors.Merge(Head(10));
  EXPECT_THAT(internal::RestoreWeights(model, file),
              FailsWith(HasSubstr("head.weight")));
}

TEST_F(PublishedWeightsTest, AContradictingConfigIsAnError) {
  EXPECT_THAT(LoadBeside(R"({"eps": null, "norm": {"eps": 1e-6}, "act": "x"})"),
              FailsWith(AllOf(HasSubstr("config.json: norm.eps is 1e-06"),
                              HasSubstr("(set epsilon)"),
                              HasSubstr("(set activation)"))));
  EXPECT_THAT(LoadWeights(model, (folder / "model.safetensors").string()),
              FailsWith(HasSubstr("config.json")));
  EXPECT_THAT(LoadBeside(R"({"model_type": "family"})"),
              FailsWith(HasSubstr("act, by default, is \"relu\"")));
  EXPECT_THAT(LoadBeside("{"), FailsWith(HasSubstr("not a JSON object")));
  EXPECT_EQ(First("body.norm.weight"), 1);
  ASSERT_OK(LoadBeside(R"({"model_type": "a", "eps": 1e-5, "act": "erf"})"));
}

}  // namespace
}  // namespace sconce::test
