#include "sconce/config/load.h"

#include <cstdlib>
#include <filesystem>
#include <string>

#include "sconce/base/testing/helpers.h"
#include "sconce/config/testing/loading.h"

namespace sconce {
namespace {

using ::testing::HasSubstr;
using namespace std::string_literals;

TEST(LoadTest, ParseConfigFillsDefaultsAndValidates) {
  const auto config = ParseConfig<TestSgd>("momentum: 0.9");
  ASSERT_OK(config);
  EXPECT_TRUE(config->has_lr());
  EXPECT_EQ(config->momentum(), 0.9);
  EXPECT_THAT(ParseConfig<TestSgd>("lr: -1"),
              FailsWith("config:1: lr: must be greater than 0, not -1"));
}

TEST(LoadTest, ReadsAllOfTextFormat) {
  EXPECT_EQ(
      Show(Load({R"(# A comment.
      kinds: < i32: -0x10; u64: 18446744073709551615, f32: 1.5f f64: .5e1
        on: True text: 'a"' "\tb\u00e9\101" texts: "x" texts: ["y", "z",] >)"}),
           "kinds"),
      R"({ i32: -16 u64: 18446744073709551615 f32: 1.5 f64: 5 on: true text: "a\"\tbéA" texts: ["x", "y", "z"] })");
  EXPECT_EQ(Show(Load({"callbacks [{}, { [ sconce.twin ] {} }]"}), "callbacks"),
            "[{}, { [sconce.twin] {} }]");
}

TEST(LoadTest, TakesShortForms) {
  const auto config =
      Load({"model { cnn {} } teacher { [cnn] {} } optimizer: sgd weight: 2 "
            "trainer { precision: bf16_Mixed max_steps: 1e5 }"});
  EXPECT_EQ(Show(config, "model"), "{ [sconce.cnn] {} }");
  EXPECT_EQ(Show(config, "teacher"), "{ [sconce.cnn] {} }");
  EXPECT_EQ(Show(config, "optimizer"), "{ [sconce.sgd] { lr: 0.1 } }");
  EXPECT_EQ(Show(config, "weight"), "{ constant: 2 }");
  EXPECT_EQ(Show(config, "trainer"),
            "{ max_epochs: 10 max_steps: 100000 precision: BF16_MIXED }");
}

TEST(LoadTest, MergesTextsThenFilesThenOverrides) {
  const std::filesystem::path folder = NewTestFolder();
  WriteTestFile(folder / "f.txtpb", "kinds { i64: 2 u32: 2 }");
  EXPECT_EQ(
      Show(LoadRequest({.texts = {{"t", "kinds { i32: 1 i64: 1 u32: 1 }"}},
                        .files = {"f.txtpb"},
                        .overrides = {"kinds.u32=3"},
                        .working_folder = folder}),
           "kinds"),
      "{ i32: 1 i64: 2 u32: 3 }");
}

TEST(LoadTest, ReplacesTheConfigOnlyOnSuccess) {
  TestConfig config = Raw("seed: 1");
  EXPECT_FALSE(LoadConfig({.overrides = {"seed=2", "x=1"}}, &config).ok());
  EXPECT_EQ(config.seed(), 1);
  EXPECT_OK(LoadConfig({}, &config));
  EXPECT_FALSE(config.has_seed());
}

TEST(MergeTest, ListsReplace) {
  const std::string first = "model { [sconce.cnn] { channels: [1, 2] } }";
  EXPECT_EQ(
      Show(Load({first, "model { [sconce.cnn] { channels: 3 channels: 4 } }"}),
           "model"),
      "{ [sconce.cnn] { channels: [3, 4] } }");
  EXPECT_EQ(
      Show(Load({first, "model { [sconce.cnn] { channels: [] } }"}), "model"),
      "{ [sconce.cnn] {} }");
  EXPECT_EQ(Show(Load({first, "model { [sconce.cnn] {} }"}), "model"),
            "{ [sconce.cnn] { channels: [1, 2] } }");
  EXPECT_EQ(Show(Load({"callbacks {} callbacks {}",
                       "callbacks { [sconce.twin] {} }"}),
                 "callbacks"),
            "[{ [sconce.twin] {} }]");
}

TEST(MergeTest, MapsMergeByKey) {
  const std::string first =
      "kinds { scores { key: 'b' value: 1 } scores { key: 'a' value: 2 } }";
  EXPECT_EQ(
      Show(Load({first, "kinds { scores { key: 'b' value: 3 } }"}), "kinds"),
      R"({ scores { key: "a" value: 2 } scores { key: "b" value: 3 } })");
  EXPECT_EQ(Show(Load({first, "kinds { scores: [] }"}), "kinds"), "{}");
}

TEST(MergeTest, AnotherMemberReplacesAOneof) {
  EXPECT_EQ(Show(Load({"weight { ramp { from: 1 } note: 'n' }",
                       "weight { constant: 2 }"}),
                 "weight"),
            R"({ constant: 2 note: "n" })");
  EXPECT_EQ(
      Show(Load({"weight { ramp { from: 1 } }", "weight { ramp { to: 2 } }"}),
           "weight"),
      "{ ramp { from: 1 to: 2 } }");
}

TEST(MergeTest, AnotherComponentKeepsTheSlotsOwnFields) {
  EXPECT_EQ(Show(Load({"optimizer { clip: 1 [sconce.sgd] { lr: 5 } }",
                       "optimizer { [sconce.adamw] {} }"}),
                 "optimizer"),
            "{ clip: 1 [sconce.adamw] { lr: 0.001 } }");
}

TEST(MergeTest, NullUnsets) {
  const auto config =
      Load({"seed: 1 trainer { max_epochs: 2 } flag {}",
            "seed: null trainer { max_epochs: null } flag: null"});
  EXPECT_EQ(Show(config, "seed"), "unset");
  EXPECT_EQ(Show(config, "flag"), "unset");
  EXPECT_EQ(Show(config, "trainer"), "{ max_epochs: 10 precision: FP32 }");
}

TEST(PathTest, StartFromTheFileThatSetsThem) {
  const std::filesystem::path folder = NewTestFolder();
  WriteTestFile(folder / "x/f.txtpb", R"(
      data { path: "../a/./b/" more: ["c", "/d//e", ""] named { key: "k" value: "." } }
      model { weights: "run/model.safetensors:net.encoder" })");
  const auto config = LoadRequest({.files = {folder / "x/f.txtpb"},
                                   .overrides = {"teacher.weights=t.pt"},
                                   .working_folder = "/typed"});
  ASSERT_OK(config);
  EXPECT_EQ(config->data().path(), folder / "a/b");
  EXPECT_THAT(config->data().more(),
              ::testing::ElementsAre((folder / "x/c").string(), "/d/e", ""));
  EXPECT_EQ(config->data().named().at("k"), (folder / "x").string());
  EXPECT_EQ(config->model().weights(),
            folder / "x/run/model.safetensors:net.encoder");
  EXPECT_EQ(config->teacher().weights(), "/typed/t.pt");
  EXPECT_EQ(config->data().cache(), "/typed/cache");
}

TEST(PathTest, ExpandsTheHomeFolder) {
  ASSERT_EQ(setenv("HOME", "/home/u", 1), 0);
  EXPECT_EQ(Show(Load({"model { weights: '~/w' }"}), "model"),
            R"({ weights: "/home/u/w" })");
  EXPECT_EQ(Show(Load({}, {"model.weights=~w"}), "model"),
            R"({ weights: "/project/~w" })");
}

TEST(EncodingTest, ReadsWhatEditorsSave) {
  const std::u16string text = u"# é\r\nname: 'é€😀'\r\n";
  std::string little;
  std::string big;
  for (const char16_t unit : text) {
    little += {static_cast<char>(unit), static_cast<char>(unit >> 8)};
    big += {static_cast<char>(unit >> 8), static_cast<char>(unit)};
  }
  for (const std::string& bytes :
       {"\xFF\xFE" + little, "\xFE\xFF" + big, "\uFEFFname: 'é€😀'"s,
        "# é\rname:\u00A0'é€😀'\x1A"s}) {
    EXPECT_EQ(Show(Load({bytes}), "name"), "\"é€😀\"");
  }
  EXPECT_THAT(ErrorOf(Load({"\r\n\r\nx: 1"})), HasSubstr("a:3: "));
  EXPECT_THAT(ErrorOf(Load({"\xFF\xFE" + little + "x"})),
              HasSubstr("a: line 3: the byte 0x78 is not UTF-16LE"));
  EXPECT_THAT(ErrorOf(Load({"x\0"s})), HasSubstr("without a byte-order mark"));
}

}  // namespace
}  // namespace sconce
