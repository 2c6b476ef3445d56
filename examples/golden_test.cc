// Compares each example's resolved config with its copy under golden/, so that
// a changed default shows in review. To accept a change:
//
//   UPDATE_GOLDEN=1 ./bazelw run //examples:golden_test

#include <gtest/gtest.h>

#include <cstdlib>
#include <filesystem>
#include <string>

#include "absl/strings/str_replace.h"
#include "sconce/base/testing/helpers.h"
#include "sconce/config/load.h"
#include "sconce/config/print.h"
#include "sconce/trainer/experiment.pb.h"

namespace sconce {
namespace {

namespace fs = std::filesystem;

// Its paths start from the repository's root.
std::string Resolve(const fs::path& example) {
  ExperimentConfig config;
  EXPECT_OK(LoadConfig({.files = {example}}, &config));
  const fs::path sources = fs::canonical("examples/digits.txtpb").parent_path();
  return absl::StrReplaceAll(PrintConfig(config),
                             {{fs::current_path().string() + "/", ""},
                              {sources.parent_path().string() + "/", ""}});
}

TEST(GoldenTest, EachExampleResolvesAsBefore) {
  int examples = 0;
  for (const auto& entry : fs::recursive_directory_iterator("examples")) {
    const fs::path name = entry.path().lexically_relative("examples");
    if (name.extension() != ".txtpb" || *name.begin() == "golden") continue;
    ++examples;
    const fs::path golden = "examples/golden" / name;
    const char* const workspace = std::getenv("BUILD_WORKSPACE_DIRECTORY");
    if (workspace != nullptr && std::getenv("UPDATE_GOLDEN") != nullptr) {
      WriteTestFile(workspace / golden, Resolve(entry.path()));
    } else {
      EXPECT_EQ(Resolve(entry.path()), ReadTestFile(golden)) << name;
    }
  }
  EXPECT_GE(examples, 7);
}

}  // namespace
}  // namespace sconce
