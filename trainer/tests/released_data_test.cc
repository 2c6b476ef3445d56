// A run that a release wrote keeps the split, encoding, task and preprocessing
// that it had. testdata/v1 holds runs of format version 1, their data, and what
// that release predicted and logged when it resumed them. Never change them.

#include <cstdlib>
#include <filesystem>
#include <regex>
#include <string>
#include <vector>

#include "absl/strings/str_replace.h"
#include "sconce/base/status.h"
#include "sconce/base/testing/helpers.h"
#include "sconce/config/load.h"
#include "sconce/trainer/engine.h"
#include "sconce/trainer/testing/experiment.h"

namespace sconce {
namespace {

namespace fs = std::filesystem;

// The texts must be the same, but for the rounding of another processor.
void ExpectAlike(const std::string& actual, const std::string& expected) {
  const std::regex number(R"(-?\d+(\.\d+)?(e[-+]?\d+)?)");
  ASSERT_EQ(std::regex_replace(actual, number, "#"),
            std::regex_replace(expected, number, "#"));
  std::sregex_iterator ours(actual.begin(), actual.end(), number);
  std::sregex_iterator theirs(expected.begin(), expected.end(), number);
  for (; ours != std::sregex_iterator(); ++ours, ++theirs)
    ASSERT_NEAR(std::stod(ours->str()), std::stod(theirs->str()), 1e-4);
}

class ReleasedDataTest : public testing::TestWithParam<std::string> {
 protected:
  ReleasedDataTest() {
    const fs::path stored = "trainer/tests/testdata/v1";
    for (const auto& entry : fs::recursive_directory_iterator(stored)) {
      if (entry.is_directory()) continue;
      WriteTestFile(root_ / entry.path().lexically_relative(stored),
                    ReadTestFile(entry));
    }
    text_ =
        absl::StrReplaceAll(ReadTestFile(run_dir_ / "config.txtpb"),
                            {{"\"/data/", "\"" + root_.string() + "/data/"}});
  }

  ExperimentConfig Config(std::vector<std::string> overrides) const {
    ExperimentConfig config;
    OrThrow(LoadConfig(
        {.texts = {{"stored", text_}}, .overrides = std::move(overrides)},
        &config));
    return config;
  }

  std::string Expected(const std::string& kind) const {
    return ReadTestFile(root_ / (GetParam() + "." + kind + ".jsonl"));
  }

  const fs::path root_ = NewTestFolder();
  const fs::path run_dir_ = root_ / GetParam();
  std::string text_;
};

TEST_P(ReleasedDataTest, PredictsTheSame) {
  std::vector<std::string> overrides;
  if (GetParam() == "text") overrides = {"data.prompt=tea"};
  ASSERT_OK(Engine().Predict(Config(overrides), {.run_dir = run_dir_},
                             {.file = root_ / "out.jsonl"}));
  ExpectAlike(ReadTestFile(root_ / "out.jsonl"), Expected("predicted"));
}

TEST_P(ReleasedDataTest, ResumesAsItsReleaseDid) {
  // The second start goes on from what the first has migrated.
  for (const std::string limit : {"3", "4"}) {
    ASSERT_OK(FitQuietly(Config({"trainer.max_epochs=" + limit}),
                         {.run_dir = run_dir_}));
  }
  ExpectAlike(ReadTestFile(run_dir_ / "metrics.jsonl"), Expected("resumed"));
}

INSTANTIATE_TEST_SUITE_P(Version1, ReleasedDataTest,
                         testing::Values("grades", "binary", "images", "arrays",
                                         "text"),
                         [](const auto& info) { return info.param; });

}  // namespace
}  // namespace sconce
