// Runs the example's own configs on the digits, with their steps scaled down.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <filesystem>
#include <string>
#include <vector>

#include "sconce/base/status.h"
#include "sconce/checkpoint/any_weights.h"
#include "sconce/config/load.h"
#include "sconce/trainer/testing/experiment.h"

namespace sconce {
namespace {

using ::testing::Contains;
using ::testing::Each;
using ::testing::Not;
using ::testing::StartsWith;

constexpr int kSurgeryStep = 10;

ExperimentConfig Example(const std::string& name,
                         std::vector<std::string> overrides) {
  overrides.insert(overrides.begin(), {"data=digits", "data.batch_size=128",
                                       "trainer.log_every_n_steps=1"});
  ExperimentConfig config;
  OrThrow(LoadConfig({.files = {"examples/autoencoder/" + name + ".txtpb"},
                      .overrides = overrides},
                     &config));
  return config;
}

class AutoencoderTest : public testing::Test {
 public:
  void SetUp() override {
    ASSERT_OK(
        FitQuietly(Example("teacher", {}), {.run_dir = root / "teacher"}));
    config = Example("autoencoder",
                     {"model.teacher.weights=" + (root / "teacher").string(),
                      "model.encoder.open_share.curve.at=[0,8]",
                      "model.teacher_weight.curve.at=[4,14]",
                      "surgery[0].step=10", "surgery[1].step=10"});
    ASSERT_OK(FitQuietly(config, {.run_dir = root / "unbroken"}));
  }

  const std::filesystem::path root = NewTestFolder();
  ExperimentConfig config;
};

TEST_F(AutoencoderTest, ChangesAsItsConfigSays) {
  const auto lines = ReadMetricLines(root / "unbroken");
  ASSERT_EQ(lines.size(), 20);
  EXPECT_EQ(lines[kSurgeryStep - 1].at("model/code_side"), 2);
  EXPECT_EQ(lines[kSurgeryStep].at("model/code_side"), 4);
  EXPECT_EQ(lines.front().at("model/teacher_weight"), 0);
  EXPECT_DOUBLE_EQ(lines[9].at("model/teacher_weight"), 0.025);
  EXPECT_DOUBLE_EQ(lines.back().at("model/teacher_weight"), 0.05);
  EXPECT_EQ(lines.front().at("model/open_channels"), 1);
  EXPECT_EQ(lines.back().at("model/open_channels"), 4);
  EXPECT_GT(lines.back().at("taps/encoder.conv2/std"), 0);
  EXPECT_GT(lines.back().at("taps/encoder.conv2/grad/std"), 0);

  const auto names = OrThrow(ReadAnyWeights(root / "unbroken")).tensors.names();
  EXPECT_THAT(names, Contains("encoder.conv2.weight"));
  EXPECT_THAT(names, Each(Not(StartsWith("teacher"))));
}

TEST_F(AutoencoderTest, ResumesAroundTheSurgeryWithoutTheTeachersRun) {
  const std::filesystem::path run_dir = root / "broken";
  for (const int step : {kSurgeryStep - 3, kSurgeryStep, kSurgeryStep + 3}) {
    EXPECT_EQ(OrThrow(FitUntilSignal(config, step, {.run_dir = run_dir})).step,
              step);
    std::filesystem::remove_all(root / "teacher");
  }
  ASSERT_OK(FitQuietly(config, {.run_dir = run_dir}));
  ExpectSameResults(run_dir, root / "unbroken");
}

TEST_F(AutoencoderTest, ASecondRunStartsFromItsEncoder) {
  const ExperimentConfig second =
      Example("code_classifier",
              {"model.encoder.weights=" + (root / "unbroken:encoder").string(),
               "model.encoder.open_share.curve.at=[0,8]"});
  ASSERT_OK(FitQuietly(second, {.run_dir = root / "second"}));
  const Metrics first_line = ReadMetricLines(root / "second").front();
  EXPECT_EQ(first_line.at("model/code_side"), 4);
  EXPECT_EQ(first_line.at("model/open_channels"), 4);

  ASSERT_OK(FitUntilSignal(second, 2, {.run_dir = root / "resumed"}));
  std::filesystem::remove_all(root / "unbroken");
  ASSERT_OK(FitQuietly(second, {.run_dir = root / "resumed"}));
  ExpectSameResults(root / "resumed", root / "second");
}

}  // namespace
}  // namespace sconce
