#include "sconce/tools/flags/flags.h"

#include "sconce/base/testing/helpers.h"

namespace sconce::internal {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using Arguments = std::vector<std::string>;

class FlagsTest : public ::testing::Test {
 public:
  absl::StatusOr<Arguments> Parse(const Arguments& arguments) {
    return ParseFlags(arguments, {{"--force", &force},
                                  {"--help", &help},
                                  {"--run_dir", &run_dir},
                                  {"--config", &configs}});
  }

  bool force = false;
  std::optional<std::string> help;
  std::string run_dir;
  Arguments configs;
};

TEST_F(FlagsTest, TakesFlagsAnywhereInEitherSpelling) {
  const auto others =
      Parse({"--config", "a", "fit", "--run_dir=old", "--force", "x=1", "--",
             "--run-dir", "-new", "--config=b", "--force", "y=2"});
  ASSERT_OK(others);
  EXPECT_THAT(*others, ElementsAre("fit", "x=1", "y=2"));
  EXPECT_THAT(configs, ElementsAre("a", "b"));
  EXPECT_EQ(run_dir, "-new");
  EXPECT_TRUE(force);
  EXPECT_EQ(help, std::nullopt);
}

TEST_F(FlagsTest, LeavesTextAsItWasTyped) {
  for (const std::string text :
       {"x=[1,2]", "[1,2]", "[[aa]]", "[]", "{}", "a,b", "x=", "'a'", "\"a b\"",
        " a ", "%%", "++", "true", "a\nb", "caf\xe9"}) {
    configs.clear();
    const auto others = Parse({"--config=" + text, "--config", text, text});
    ASSERT_OK(others);
    EXPECT_THAT(*others, ElementsAre(text));
    EXPECT_THAT(configs, ElementsAre(text, text));
  }
  ASSERT_OK(Parse({"--run_dir=--force"}));
  EXPECT_EQ(run_dir, "--force");
}

TEST_F(FlagsTest, NamesAnUnknownFlag) {
  for (const std::string flag : {"--seed", "--run", "-hx", "-1", "-", "---"}) {
    for (const std::string& argument : {flag, flag + "=1"}) {
      EXPECT_THAT(Parse({argument}),
                  FailsWith(HasSubstr("unknown flag " + flag + ";")));
    }
  }
}

TEST_F(FlagsTest, AnOptionalValueNeedsAnEqualsSign) {
  EXPECT_THAT(Parse({"-h", "fit"}).value_or(Arguments()), ElementsAre("fit"));
  EXPECT_EQ(help, "");
  ASSERT_OK(Parse({"--help=true"}));
  EXPECT_EQ(help, "true");
}

TEST_F(FlagsTest, AMissingValueNeverTakesAnotherArgument) {
  for (const Arguments& arguments :
       std::vector<Arguments>{{"--run_dir"},
                              {"--run_dir="},
                              {"--run_dir=", "x=1"},
                              {"--run_dir", ""},
                              {"--run_dir", "--force"},
                              {"--run_dir", "--config=a"}}) {
    EXPECT_THAT(Parse(arguments),
                FailsWith(HasSubstr("--run_dir needs a value")));
  }
}

TEST_F(FlagsTest, ASwitchRefusesAnyValue) {
  for (const char* argument : {"--force=", "--force=true", "--force=false"}) {
    EXPECT_THAT(Parse({argument}),
                FailsWith(HasSubstr("--force takes no value")));
  }
}

}  // namespace
}  // namespace sconce::internal
