#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <filesystem>
#include <string>
#include <vector>

#include "sconce/base/status.h"
#include "sconce/config/load.h"
#include "sconce/trainer/testing/experiment.h"

namespace sconce {
namespace {

namespace fs = std::filesystem;

ExperimentConfig Small(const std::vector<fs::path>& files,
                       std::vector<std::string> overrides) {
  overrides.insert(
      overrides.end(),
      {"data.side=16", "data.views=16", "data.batch_size=128",
       "model.geometry.width=32", "model.renderer.samples=16",
       "model.geometry.open={curve { at: [0, 200] value: [0, 4] }}"});
  ExperimentConfig config;
  OrThrow(LoadConfig({.files = files, .overrides = overrides}, &config));
  return config;
}

TEST(NerfTest, LearnsTheSceneAndASecondStageGoesOnFromItsStep) {
  const fs::path first = NewTestFolder();
  const double psnr = OrThrow(FitQuietly(Small({"examples/nerf/nerf.txtpb"},
                                               {"trainer.max_epochs=15"}),
                                         {.run_dir = first}))
                          .metrics.at("test/psnr");
  EXPECT_GT(psnr, 18);
  EXPECT_LT(ReadMetricLines(first).front().at("model/open_frequencies"), 1);

  const ExperimentConfig second =
      Small({"examples/nerf/nerf.txtpb", "examples/nerf/glossy.txtpb"},
            {"model.geometry.weights=" + first.string() + ":geometry",
             "trainer.max_epochs=5"});
  const fs::path whole = NewTestFolder();
  EXPECT_GT(
      OrThrow(FitQuietly(second, {.run_dir = whole})).metrics.at("test/psnr"),
      psnr - 1);
  EXPECT_EQ(ReadMetricLines(whole).front().at("model/open_frequencies"), 4);
}

TEST(NerfTest, ResumesExactlyWhileItsFrequenciesOpen) {
  const ExperimentConfig config =
      Small({"examples/nerf/nerf.txtpb"},
            {"trainer.max_steps=40", "trainer.check_val_every_n_epoch=1"});
  const fs::path whole = NewTestFolder();
  const fs::path parts = NewTestFolder();
  ASSERT_OK(FitQuietly(config, {.run_dir = whole}));
  ASSERT_OK(FitUntilSignal(config, 13, {.run_dir = parts}));
  ASSERT_OK(FitQuietly(config, {.run_dir = parts}));
  ExpectSameResults(parts, whole);
}

}  // namespace
}  // namespace sconce
