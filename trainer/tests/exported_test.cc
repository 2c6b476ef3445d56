// Tests a model from torch.export together with the rest of the trainer.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <filesystem>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "sconce/base/status.h"
#include "sconce/checkpoint/formats/weights.h"
#include "sconce/config/load.h"
#include "sconce/trainer/predict/predictor.h"
#include "sconce/trainer/testing/experiment.h"

namespace sconce {
namespace {

namespace fs = std::filesystem;
using ::testing::HasSubstr;

fs::path CopyOfFixture(const std::string& name) {
  fs::path copy = NewTestFolder() / (name + ".pt2");
  WriteTestFile(copy,
                ReadTestFile("modules/exported/testdata/" + name + ".pt2"));
  return copy;
}

ExperimentConfig Config(const fs::path& archive,
                        const std::vector<std::string>& overrides = {}) {
  const std::string text = absl::StrCat("model { [sconce.exported] { path: '",
                                        archive.string(), "' } }", R"(
      data { batch_size: 64  [sconce.digits] {} }
      optimizer { [sconce.adam] { lr: 0.01 } }
      trainer { max_epochs: 3  threads: 1 })");
  ExperimentConfig config;
  OrThrow(
      LoadConfig({.texts = {{"test", text}}, .overrides = overrides}, &config));
  return config;
}

TEST(ExportedTest, ResumesExactlyBranchesAndPredictsAfterItsFileHasGone) {
  const fs::path archive = CopyOfFixture("digits");
  const fs::path whole = NewTestFolder();
  const fs::path parts = NewTestFolder();
  EXPECT_GT(OrThrow(FitQuietly(Config(archive), {.run_dir = whole}))
                .metrics.at("test/accuracy"),
            0.9);
  ASSERT_OK(FitUntilSignal(Config(archive), 25, {.run_dir = parts}));
  WriteTestFile(archive, ReadTestFile(CopyOfFixture("auxiliary")));
  for (const fs::path& run : {whole, parts}) {
    EXPECT_THAT(FitQuietly(Config(archive), {.run_dir = run}),
                FailsWith(HasSubstr("has changed since")));
  }
  fs::remove(archive);
  EXPECT_THAT(FitQuietly(Config(CopyOfFixture("noisy")), {.run_dir = parts}),
              FailsWith(HasSubstr("model.path")));
  ASSERT_OK(FitQuietly(Config(archive), {.run_dir = parts}));
  ExpectSameResults(parts, whole);

  const fs::path branch = NewTestFolder();
  const fs::path last = parts / "checkpoints" / CheckpointNames(parts).back();
  ASSERT_OK(FitQuietly(
      Config(archive, {"trainer.max_epochs=4",
                       "trainer.resume_from_checkpoint=" + last.string()}),
      {.run_dir = branch}));
  fs::remove_all(parts);
  const TensorDict predicted =
      OrThrow(OrThrow(Predictor::Load(branch))
                  ->Predict({{"input", at::zeros({1, 1, 8, 8})}}));
  EXPECT_EQ(predicted.at("probabilities").sizes(), at::IntArrayRef({1, 10}));
}

TEST(ExportedTest, APairResumesWithTheBufferThatItsStateDictLacks) {
  const ExperimentConfig config =
      Config(CopyOfFixture("noisy"),
             {"model.eval_path=" + CopyOfFixture("noisy.eval").string()});
  const fs::path whole = NewTestFolder();
  const fs::path parts = NewTestFolder();
  ASSERT_OK(FitQuietly(config, {.run_dir = whole}));
  ASSERT_OK(FitUntilSignal(config, 7, {.run_dir = parts}));
  ASSERT_OK(FitQuietly(config, {.run_dir = parts}));
  ExpectSameResults(parts, whole);
}

TEST(ExportedTest, TrainsInMixedPrecisionWithTapsAndSwa) {
  const fs::path run = NewTestFolder();
  const ExperimentConfig config =
      Config(CopyOfFixture("digits"),
             {"trainer.precision=bf16_mixed", "model.loss.label_smoothing=0.1",
              "taps=[{path: 'features.1'}]",
              "trainer.callbacks=[{[sconce.swa] { start_epoch: 2 }}]"});
  const RunSummary summary = OrThrow(FitQuietly(config, {.run_dir = run}));
  EXPECT_GT(summary.metrics.at("test/accuracy"), 0.9);
  // SWA counted the statistics anew, over one epoch.
  EXPECT_EQ(OrThrow(ReadWeights(run / "model.safetensors"))
                    .tensors.at("features.1.num_batches_tracked")
                    .item<int>() *
                3,
            summary.step);
}

}  // namespace
}  // namespace sconce
