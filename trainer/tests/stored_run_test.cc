// Every released format must keep opening. Each folder in testdata/ is a run of
// a config below that its release stopped. Never change one; for a new format,
// or new parts in a checkpoint, add the folder that WritesTheCurrentFormat
// leaves in its outputs, less its log, report and lock.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstdlib>
#include <filesystem>
#include <string>
#include <vector>

#include "absl/strings/ascii.h"
#include "sconce/base/status.h"
#include "sconce/checkpoint/any_weights.h"
#include "sconce/config/load.h"
#include "sconce/config/validate.h"
#include "sconce/modules/find.h"
#include "sconce/trainer/options/resolve.h"
#include "sconce/trainer/testing/experiment.h"
#include "sconce/trainer/testing/experiment.pb.h"

namespace sconce {
namespace {

namespace fs = std::filesystem;

ExperimentConfig StoredConfig() {
  return TestConfig(
      {"model.teacher=linear", R"(taps=[{path: "body.0" save: true}])",
       R"(surgery=[{step: 2 path: "body.2" set { option: "p" value: 0.5 }},
                                 {step: 3 path: "body.3" replace { linear {} }},
                                 {step: 6 path: "body.1" freeze: true}])",
       // Batch norm leaves this bias a gradient of mere rounding.
       R"(optimizer.groups=[{match: "body.0.bias" lr: 0}])"});
}

// Gives a checkpoint every optional part.
ExperimentConfig ConfigWithAllParts() {
  return TestConfig(
      {"schedule={plateau { patience: 0 threshold: 0.9 factor: 0.5 }}",
       "trainer.max_time=24h", "trainer.logger=[jsonl, csv, tensorboard]",
       "checkpoint.top_k=0",
       R"(optimizer.groups=[{match: "body.0.bias" lr: 0}])",
       R"(extra_optimizers=[{name: "head" match: "body.3" optimizer { rmsprop {} }}])",
       R"(trainer.callbacks=[{early_stopping {}}, {swa { start_epoch: 3 }}, {ema { decay: 0.5 }}, {freeze { match: "body.0.weight" from_step: 7 until_step: 10 }}])"});
}

RunOptions WithNotes(const fs::path& run_dir, std::vector<std::string>* notes) {
  RunOptions options = {.run_dir = run_dir};
  options.state.Add("notes", notes);
  return options;
}

// The release that stored run_v1 left its frozen batch norm on batch statistics
// in step 7. These make an unbroken run take that one step in the same way.
std::vector<std::shared_ptr<Callback>> AsInVersion1() {
  const auto tap = std::make_shared<TapHandle>();
  const auto attach = [tap](RunHandle& run) {
    auto* const norm = OrThrow(FindModule(run.model(), "body.1"));
    *tap = OrThrow(run.monitor().AddTap(
        "body.0", {.on_result = [norm](std::string_view, at::Tensor&) {
          norm->train();
        }}));
  };
  return {AfterStep(6, attach),
          AfterStep(7, [tap](RunHandle&) { tap->Remove(); })};
}

TEST(StoredRunTest, WritesTheCurrentFormat) {
  const char* const outputs = std::getenv("TEST_UNDECLARED_OUTPUTS_DIR");
  const fs::path folder = outputs != nullptr ? outputs : NewTestFolder();
  const fs::path run_dir = folder / "run";
  std::vector<std::string> notes = {"kept"};
  ASSERT_OK(FitUntilSignal(StoredConfig(), 7, WithNotes(run_dir, &notes)));
  ASSERT_OK(FitUntilSignal(ConfigWithAllParts(), 8,
                           WithNotes(folder / "run_all_parts", &notes)));
  const std::string version = ReadTestFile(run_dir / "format_version");
  EXPECT_TRUE(
      fs::exists(fs::path("trainer/tests/testdata/runs") /
                 ("run_v" + std::string(absl::StripAsciiWhitespace(version)))));
}

TEST(StoredRunTest, EachStoredRunEndsAsAnUnbrokenOneDoes) {
  for (const auto& stored :
       fs::directory_iterator("trainer/tests/testdata/runs")) {
    SCOPED_TRACE(stored.path());
    const fs::path run_dir = NewTestFolder();
    for (const auto& entry : fs::recursive_directory_iterator(stored)) {
      if (entry.is_directory()) continue;
      WriteTestFile(run_dir / entry.path().lexically_relative(stored),
                    ReadTestFile(entry));
    }
    const bool has_all_parts = stored.path().string().ends_with("all_parts");
    const bool is_version_1 = ReadTestFile(run_dir / "format_version") == "1\n";
    EXPECT_EQ(OrThrow(ReadAnyWeights(run_dir)).metadata.at("step"),
              has_all_parts ? "8" : "4");
    const fs::path reference = NewTestFolder();
    ExperimentConfig unbroken =
        has_all_parts ? ConfigWithAllParts() : StoredConfig();
    if (is_version_1) {
      unbroken.mutable_data()
          ->MutableExtension(test::noisy)
          ->set_version_1_split(true);
      FillDefaults(&unbroken);
      unbroken = internal::Migrated(unbroken);
    }
    RunOptions options = {.run_dir = reference};
    if (is_version_1 && !has_all_parts) options.callbacks = AsInVersion1();
    ASSERT_OK(FitQuietly(unbroken, options));
    const std::vector<Metrics> expected = ReadMetricLines(reference);
    ExperimentConfig config;
    ASSERT_OK(LoadConfig({.files = {run_dir / "config.txtpb"}}, &config));
    std::vector<std::string> notes;
    ASSERT_OK(FitQuietly(config, WithNotes(run_dir, &notes)));

    EXPECT_THAT(notes, testing::ElementsAre("kept"));
    const std::vector<Metrics> lines = ReadMetricLines(run_dir);
    ASSERT_EQ(lines.size(), expected.size());
    for (std::size_t i = 0; i < lines.size(); ++i) {
      // Another processor took the first steps.
      for (const auto& [name, value] : lines[i]) {
        EXPECT_NEAR(value, expected[i].at(name), 1e-3)
            << name << " in line " << i;
      }
    }
  }
}

}  // namespace
}  // namespace sconce
