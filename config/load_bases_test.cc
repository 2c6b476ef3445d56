#include <filesystem>
#include <string>

#include "absl/strings/str_cat.h"
#include "sconce/base/testing/helpers.h"
#include "sconce/config/testing/loading.h"

namespace sconce {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;

class BaseTest : public ::testing::Test {
 protected:
  void Write(const std::string& name, const std::string& text) const {
    WriteTestFile(folder_ / name, text);
  }
  absl::StatusOr<TestConfig> LoadFile(const std::string& name) const {
    return LoadRequest({.files = {folder_ / name}});
  }

  const std::filesystem::path folder_ = NewTestFolder();
};

TEST_F(BaseTest, AFileBuildsOnItsBasesInOrder) {
  Write("common/one.txtpb",
        "kinds { i32: 1 i64: 1 u32: 1 } model { weights: 'w' }");
  Write("common/two.json",
        R"({"base": "one.txtpb", "kinds": {"i64": 2, "u32": 2}})");
  Write("run/main.txtpb", "kinds { u32: 3 } base: '../common/two.json'");
  const auto config = LoadFile("run/main.txtpb");
  ASSERT_OK(config);
  EXPECT_EQ(Show(config, "kinds"), "{ i32: 1 i64: 2 u32: 3 }");
  EXPECT_EQ(config->model().weights(), folder_ / "common/w");
}

TEST_F(BaseTest, ASharedBaseIsMergedOnce) {
  Write("root", "seed: 1 name: 'root'");
  Write("left", "base: 'root' seed: 2");
  Write("right", "base: './root' name: 'right'");
  Write("main", "base: ['left', 'right']");
  EXPECT_EQ(Show(LoadFile("main"), "seed"), "2");
  EXPECT_EQ(Show(LoadFile("main"), "name"), "\"right\"");
}

TEST_F(BaseTest, DiamondsDoNotMultiply) {
  for (int i = 0; i < 64; ++i) {
    Write(absl::StrCat(i),
          absl::StrCat("base: '", i + 1, "' base: '", i + 1, "'"));
  }
  Write("64", "seed: 5");
  EXPECT_EQ(Show(LoadFile("0"), "seed"), "5");
  Write("more", "base: '0'");
  EXPECT_THAT(LoadFile("more"), FailsWith(HasSubstr("limit of 64 base files")));
}

TEST_F(BaseTest, RefusesCycles) {
  Write("x", "base: 'y'");
  Write("y", "\nbase: 'alias'");
  std::filesystem::create_symlink("x", folder_ / "alias");
  EXPECT_THAT(
      LoadFile("x"),
      FailsWith(HasSubstr("y:2: base files form a cycle: x -> y -> x")));
}

TEST_F(BaseTest, ErrorsNameTheRightFile) {
  Write("main", "\nbase: 'part'");
  EXPECT_THAT(LoadFile("main"),
              FailsWith(AllOf(HasSubstr("main:2: base: "),
                              HasSubstr("part: cannot open"))));
  Write("part", "trainer { max_epochs: 0 }");
  EXPECT_THAT(LoadFile("main"),
              FailsWith(HasSubstr("part:1: trainer.max_epochs")));
  EXPECT_THAT(Load({"base: 1"}),
              FailsWith(HasSubstr("expected a file's name")));
}

}  // namespace
}  // namespace sconce
