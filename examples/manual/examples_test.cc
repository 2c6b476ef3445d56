// Runs this folder's components, and the library calls that the manual quotes.

#include <gtest/gtest.h>

#include <complex>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "sconce/base/status.h"
#include "sconce/base/testing/helpers.h"
#include "sconce/checkpoint/formats/assign.h"
#include "sconce/checkpoint/formats/weights.h"
#include "sconce/checkpoint/state.h"
#include "sconce/config/load.h"
#include "sconce/modules/build.h"
#include "sconce/modules/find.h"
#include "sconce/modules/layer.h"
#include "sconce/modules/monitor.h"
#include "sconce/trainer/data/data_module.h"
#include "sconce/trainer/predict/predictor.h"
#include "sconce/trainer/trainer.h"

namespace {

using sconce::OrThrow;

// Each test works in a new folder, where points.safetensors has a class on
// each side of an axis.
class ManualTest : public testing::Test {
 protected:
  void SetUp() override {
    std::filesystem::current_path(sconce::NewTestFolder());
    at::manual_seed(1);
    const at::Tensor points = at::randn({400, 2});
    const at::Tensor classes = (points.select(1, 0) > 0).to(at::kLong);
    ASSERT_OK(sconce::WriteWeights(
        {.tensors = {{"points", points}, {"classes", classes}}},
        "points.safetensors"));
  }

  void TearDown() override { std::filesystem::current_path(runfiles_); }

  const std::filesystem::path runfiles_ = std::filesystem::current_path();
};

std::shared_ptr<sconce::Layer> MakeResidual() {
  const auto config = OrThrow(sconce::ParseConfig<sconce::ModuleConfig>(R"(
      [acme.residual] {
        branch { [sconce.linear] {} }
        gain { curve { at: [0, 1000]  value: [0, 1] } }
      })"));
  return OrThrow(sconce::BuildModule<sconce::Layer>(config, {2, 2}));
}

TEST_F(ManualTest, TheTutorialsConfigTrainsAndPredicts) {
  sconce::ExperimentConfig config;
  ASSERT_OK(sconce::LoadConfig(
      {.files = {runfiles_ / "examples/manual/net.txtpb"},
       .overrides = {"data.points.path=points.safetensors",
                     "schedule=inverse_root",
                     "metrics=[{accuracy {}}, {margin {}}]"}},
      &config));
  const sconce::RunSummary summary =
      OrThrow(OrThrow(sconce::Trainer::Create(
                          config, {.run_dir = "runs/points", .out = nullptr}))
                  ->Fit());
  EXPECT_GT(summary.metrics.at("test/accuracy"), 0.9);
  EXPECT_GT(summary.metrics.at("test/margin"), 0);

  ASSERT_OK(sconce::WriteWeights(
      {.tensors = {{"points", at::tensor({-2.F, 0.F, 2.F, 0.F}).view({2, 2})}}},
      "new.safetensors"));
  const auto predictor = OrThrow(sconce::Predictor::Load("runs/points"));
  const std::vector<sconce::Prediction> rows =
      OrThrow(predictor->PredictFrom("new.safetensors"));
  ASSERT_EQ(rows.size(), 2);
  EXPECT_EQ(rows[0].text, "0");
  EXPECT_EQ(rows[1].text, "1");
}

TEST_F(ManualTest, DataWorksWithoutTheTrainer) {
  const auto config = OrThrow(sconce::ParseConfig<sconce::DataConfig>(
      "[acme.points] { path: 'points.safetensors' }"));
  const auto& registry = sconce::Registry<sconce::DataModule>::Global();
  const auto data = OrThrow(registry.Create(config, {.seed = 1}));
  const auto batch = data->splits().train->Gather({.indices = at::arange(8)});
  EXPECT_EQ(batch.at("input").sizes(), at::IntArrayRef({8, 2}));
}

TEST_F(ManualTest, TheResidualsGainFollowsTheStep) {
  const auto model = MakeResidual();
  std::vector<at::Tensor> seen;
  sconce::Monitor monitor(model.get());
  const auto keep = [&](std::string_view, at::Tensor& x) { seen.push_back(x); };
  const auto tap = OrThrow(monitor.AddTap("branch", {.on_result = keep}));

  sconce::UpdateTree(model, 0, 500);
  const at::Tensor input = at::ones({1, 2});
  const at::Tensor output = model->forward(input);
  ASSERT_EQ(seen.size(), 1);
  EXPECT_TRUE(output.allclose(input + 0.5 * seen[0]));
}

TEST_F(ManualTest, PartOfAFileLoadsIntoAModule) {
  const sconce::TensorDict saved = sconce::StateDict(*MakeResidual());
  sconce::TensorFile whole;
  whole.tensors.Merge(saved, "encoder.");
  ASSERT_OK(sconce::WriteWeights(whole, "model.pt"));
  const auto encoder = MakeResidual();

  const sconce::TensorFile file =
      OrThrow(sconce::ReadWeights("model.pt", {.prefix = "encoder."}));
  OrThrow(sconce::AssignTensors(file.tensors, sconce::StateDict(*encoder)));
  EXPECT_TRUE(sconce::StateDict(*encoder)
                  .at("branch.weight")
                  .equal(saved.at("branch.weight")));
}

const bool kRegistered = sconce::RegisterStateConverters<std::complex<double>>(
    [](std::complex<double> z) { return std::vector{z.real(), z.imag()}; },
    [](const std::vector<double>& v) {
      return std::complex(v.at(0), v.at(1));
    });

TEST_F(ManualTest, ConvertersMakeAnyTypeState) {
  ASSERT_TRUE(kRegistered);
  std::complex<double> phase(1, 2);
  sconce::RunOptions options;
  options.state.Add("phase", &phase);
  const sconce::TensorFile saved = OrThrow(options.state.Capture());
  phase = 0;
  ASSERT_OK(options.state.Restore(saved));
  EXPECT_EQ(phase, std::complex<double>(1, 2));
}

}  // namespace
