// A GoogleTest case for each linked entry of the zoo. SCONCE_SMOKE_DEVICE,
// SCONCE_SMOKE_PRECISION and SCONCE_SMOKE_TIMEOUT stand for `smoke`'s flags.

#include <gtest/gtest.h>

#include <algorithm>
#include <cstdlib>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "sconce/base/status.h"
#include "sconce/tools/smoke_cli/command_line.h"
#include "sconce/tools/smoke_cli/process.h"
#include "sconce/tools/smoke_cli/run.h"

namespace sconce::internal::smoke {
namespace {

Settings SettingsFromEnvironment() {
  std::vector<std::string> arguments;
  for (const char* const flag : {"device", "precision", "timeout"}) {
    const std::string variable = "SCONCE_SMOKE_" + absl::AsciiStrToUpper(flag);
    if (const char* const value = std::getenv(variable.c_str())) {
      arguments.push_back(absl::StrCat("--", flag, "=", value));
    }
  }
  return OrThrow(
      WithDeviceFound(OrThrow(ParseCommandLine(arguments)).settings));
}

// Starts before any test of the program, since those may use tensors.
class Runner : public ::testing::Environment {
 public:
  void SetUp() override {
    const Settings settings = SettingsFromEnvironment();
    server_.emplace([&](const std::string& index) {
      const Zoo& zoo = Zoo::Global();
      return Dump(
          TryEntry(**zoo.Find(zoo.names()[std::stoi(index)]), settings));
    });
  }

  void TearDown() override { server_.reset(); }

  Result Try(const std::string& name) const {
    const std::vector<std::string> names = Zoo::Global().names();
    return nlohmann::json::parse(server_.value().Ask(
        std::to_string(std::ranges::find(names, name) - names.begin())));
  }

 private:
  std::optional<ForkServer> server_;
};

const auto* const kRunner =
    static_cast<Runner*>(::testing::AddGlobalTestEnvironment(new Runner()));

TEST(ZooRegistrationTest, NoEntryWasRefused) {
  EXPECT_EQ(Zoo::Global().status(), absl::OkStatus());
  EXPECT_FALSE(Zoo::Global().names().empty());
}

class SmokeTest : public ::testing::TestWithParam<std::string> {};

TEST_P(SmokeTest, Passes) {
  const Result result = kRunner->Try(GetParam());
  EXPECT_TRUE(result.passed()) << result.failed_check << ": " << result.error;
}

// GoogleTest takes only letters, digits and underscores, and no name twice.
std::string CaseName(const ::testing::TestParamInfo<std::string>& info) {
  std::string name = info.param;
  std::ranges::replace_if(
      name, [](char c) { return !absl::ascii_isalnum(c); }, '_');
  return name == info.param ? name : absl::StrCat(name, "__", info.index);
}

INSTANTIATE_TEST_SUITE_P(Zoo, SmokeTest,
                         ::testing::ValuesIn(Zoo::Global().names()), CaseName);

}  // namespace
}  // namespace sconce::internal::smoke
