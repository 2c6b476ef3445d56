// Each kind of target, from its files through training to a prediction.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <filesystem>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "sconce/base/status.h"
#include "sconce/base/testing/helpers.h"
#include "sconce/checkpoint/formats/weights.h"
#include "sconce/config/load.h"
#include "sconce/trainer/engine.h"
#include "sconce/trainer/predict/predictor.h"
#include "sconce/trainer/testing/experiment.h"
#include "sconce/trainer/testing/images.h"

namespace sconce {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;

class TasksTest : public ::testing::Test {
 public:
  TasksTest() { at::manual_seed(1); }

  void Write(const TensorDict& arrays) const {
    OrThrow(WriteWeights({.tensors = arrays}, file));
  }

  absl::StatusOr<RunSummary> TryFit(
      const std::string& run, const std::string& model,
      std::vector<std::string> overrides = {}) const {
    const std::string text = absl::StrCat(
        "seed: 1 optimizer { [sconce.adam] { lr: 0.01 } } "
        "trainer { max_epochs: 12 logger: JSONL threads: 1 } model { ",
        model, " } data { batch_size: 16 ", data, " }");
    ExperimentConfig config;
    OrThrow(LoadConfig(
        {.texts = {{"test", text}}, .overrides = std::move(overrides)},
        &config));
    return FitQuietly(config, {.run_dir = root / run});
  }

  Metrics Fit(const std::string& run, const std::string& model,
              std::vector<std::string> overrides = {}) const {
    return OrThrow(TryFit(run, model, std::move(overrides))).metrics;
  }

  // What the run gives for its own data.
  at::Tensor Predict(const std::string& run, const std::string& name) const {
    std::vector<at::Tensor> rows;
    for (const Prediction& row :
         OrThrow(OrThrow(Predictor::Load(root / run))->PredictFrom("")))
      rows.push_back(row.values.at(name));
    return at::stack(rows);
  }

  std::string From(const std::string& run) const {
    return "model.weights=" + (root / run).string();
  }

  const std::filesystem::path root = NewTestFolder();
  const std::filesystem::path file = root / "data.safetensors";
  std::string data = "[sconce.arrays] { path: '" + file.string() + "' }";
};

double ShareEqual(const at::Tensor& a, const at::Tensor& b) {
  return a.eq(b).mean(at::kDouble).item<double>();
}

TEST_F(TasksTest, TargetsNearAUnixTimeKeepTheirDigits) {
  const at::Tensor x = at::randn({300, 2}, at::kDouble);
  const at::Tensor signal = 1.7e9 + 40 + 10 * x.slice(1, 0, 1);
  Write({{"x", x}, {"y", signal + at::randn_like(signal)}});
  EXPECT_NEAR(Fit("a", "[sconce.mlp] {}").at("test/rmse"), 1, 0.3);
  EXPECT_TRUE(Predict("a", "prediction").allclose(signal, 0, 1.5));
  EXPECT_NEAR(Fit("b", "[sconce.mlp] {} loss { kind: HUBER }",
                  {From("a"), "trainer.max_epochs=1"})
                  .at("test/rmse"),
              1, 0.3);
}

TEST_F(TasksTest, AWeightedLossIsThatOfAllSamplesAtOnce) {
  const at::Tensor x = at::randn({200, 2});
  const at::Tensor y = (x.select(1, 0) + at::randn({200}) > 1).to(at::kLong);
  Write({{"x", x}, {"y", y}, {"x_test", x}, {"y_test", y}});
  const Metrics metrics =
      Fit("a", "[sconce.mlp] {} loss { balanced: true label_smoothing: 0.1 }",
          {"data.val_fraction=0"});
  const at::Tensor logs = Predict("a", "probabilities").log();
  EXPECT_NEAR(metrics.at("test/loss"),
              at::cross_entropy_loss(logs, y, 100 / y.bincount().to(at::kFloat),
                                     at::Reduction::Mean, -100, 0.1)
                  .item<double>(),
              1e-5);
  EXPECT_DOUBLE_EQ(metrics.at("test/accuracy"), ShareEqual(logs.argmax(1), y));
  EXPECT_THAT(TryFit("b", "[sconce.mlp] {} loss { kind: L1 }"),
              FailsWith(HasSubstr("model.loss.kind is L1")));
  EXPECT_FALSE(std::filesystem::exists(root / "b"));

  data = "[sconce.digits] {}";
  EXPECT_OK(TryFit("c", "[sconce.mlp] {} loss { balanced: true }",
                   {"trainer.max_steps=2"}));
}

TEST_F(TasksTest, SeveralLabelsAreLearnt) {
  const at::Tensor x = at::randn({300, 3});
  Write({{"x", x}, {"y", x > 0}});
  EXPECT_GT(Fit("a", "[sconce.mlp] {}").at("test/f1"), 0.9);
  EXPECT_GT(ShareEqual(Predict("a", "probabilities") > 0.5, x > 0), 0.9);
}

TEST_F(TasksTest, BertLearnsAClassForEachTokenAndGoesOnToMore) {
  const std::string bert =
      "[sconce.bert] { layers: 1 width: 16 heads: 2 head: TOKEN_CLASSIFICATION "
      "}";
  const auto write = [&](std::int64_t tokens) {
    const at::Tensor ids = at::randint(tokens, {100, 6}, at::kLong);
    const at::Tensor types = at::randint(2, {100, 6}, at::kLong);
    const at::Tensor mask = at::arange(6) < at::randint(2, 7, {100, 1});
    at::Tensor tags = (ids.floor_divide(3) + types).masked_fill(~mask, -100);
    Write({{"input_ids", ids},
           {"attention_mask", mask},
           {"token_type_ids", types},
           {"labels", tags}});
    return tags;
  };
  const at::Tensor tags = write(6);
  EXPECT_GT(Fit("a", bert).at("test/accuracy"), 0.95);
  EXPECT_GT(ShareEqual(Predict("a", "class"), tags), 0.95);
  write(9);
  EXPECT_GT(Fit("b", bert, {From("a")}).at("test/accuracy"), 0.95);
}

TEST_F(TasksTest, AUnetLearnsMasksWhichAreAPartOfItsRun) {
  data = "[sconce.images] { path: '" + (root / "pictures").string() + "' }";
  const std::string unet = "[sconce.unet] { channels: [8] }";
  const auto write = [&](const std::string& folder, int i,
                         const at::Tensor& pixels) {
    WriteTestFile(root / "pictures" / folder / absl::StrCat(100 + i, ".png"),
                  internal::Png(pixels.to(at::kByte)));
  };
  const at::Tensor masks = at::randint(2, {80, 4, 5, 1}, at::kLong) * 255;
  for (int i = 0; i < 80; ++i) {
    write("images", i, masks[i] / 2 + at::randint(60, {4, 5, 1}));
    write("masks", i, masks[i]);
  }
  EXPECT_GT(Fit("a", unet).at("test/iou"), 0.9);
  EXPECT_GT(ShareEqual(Predict("a", "class"), masks.squeeze(3)), 0.95);
  EXPECT_THAT(ReadTestFile(root / "a/report.html"),
              AllOf(HasSubstr("<figcaption>images/1"), HasSubstr("<img ")));

  write("masks", 7, masks[7].masked_fill(masks[7] > 0, 128));
  EXPECT_THAT(TryFit("a", unet, {"trainer.max_epochs=13"}),
              FailsWith(HasSubstr("only with the data that it had")));
  EXPECT_GT(
      Fit("b", unet, {From("a"), "trainer.max_epochs=1"}).at("test/accuracy"),
      0.85);
}

}  // namespace
}  // namespace sconce
