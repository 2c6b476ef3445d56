#include <string>

#include "sconce/base/testing/helpers.h"
#include "sconce/config/testing/loading.h"

namespace sconce {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::StartsWith;

std::string Error(const std::string& text) { return ErrorOf(Load({text})); }

TEST(JsonTest, ReadsEveryKindOfField) {
  const auto config = Load({R"({ // A comment.
      "model": {"[sconce.mlp]": {"hidden": [8, 4.0]}}, "optimizer": "sgd",
      "trainer": {"maxEpochs": 2, "precision": "bf16_mixed"},
      "callbacks": [{"stop": {}}],
      "kinds": {"i64": "-9007199254740993", "u64": 18446744073709551615,
                "f32": 0.1, "on": true, "text": "\u00e9", "blob": "AP8=",
                "scores": {"a": 1}, "stops": {"2": {"patience": 0}}}})"});
  EXPECT_EQ(Show(config, "model"),
            "{ [sconce.mlp] { hidden: [8, 4] dropout: 0 } }");
  EXPECT_EQ(Show(config, "optimizer"), "{ [sconce.sgd] { lr: 0.1 } }");
  EXPECT_EQ(Show(config, "trainer"), "{ max_epochs: 2 precision: BF16_MIXED }");
  EXPECT_EQ(Show(config, "callbacks"), "[{ [sconce.stop] { patience: 3 } }]");
  EXPECT_EQ(
      Show(config, "kinds"),
      R"({ i64: -9007199254740993 u64: 18446744073709551615 f32: 0.1 on: true )"
      R"(text: "é" blob: "\000\377" scores { key: "a" value: 1 } )"
      R"(stops { key: 2 value { patience: 0 } } })");
}

TEST(JsonTest, MergesAsTextDoes) {
  const auto config =
      Load({"seed: 1 model { width: 1 cnn { channels: 2 } } optimizer: sgd",
            R"({"seed": null, "model": {"cnn": {"channels": []}},
          "optimizer": {"[sconce.adamw]": {}}})"});
  EXPECT_EQ(Show(config, "seed"), "unset");
  EXPECT_EQ(Show(config, "model"), "{ width: 1 [sconce.cnn] {} }");
  EXPECT_EQ(Show(config, "optimizer"), "{ [sconce.adamw] { lr: 0.001 } }");
}

TEST(JsonTest, ErrorsHaveTheirLines) {
  EXPECT_EQ(Error("{\n\"sed\": 1\n}"),
            "a:2: unknown field \"sed\"; did you mean seed?");
  EXPECT_EQ(Error("{\"model\": {\"mlp\": {\"hidden\": [\n1,\n0\n]}}}"),
            "a:3: model.hidden[1]: must be at least 1, not 0");
  EXPECT_EQ(Error("{\n\"name\": 1}"),
            "a:2: name: expected a string in quotes, not 1");
  EXPECT_EQ(Error("{\"seed\": 1,\n\"seed\": 2}"),
            "a:2: seed is already set on line 1");
  EXPECT_THAT(Error("{\n\"seed\": 1e999}"),
              AllOf(StartsWith("a:2: "), HasSubstr("overflow")));
  EXPECT_THAT(Error("{\n\"seed\": NaN}"),
              AllOf(StartsWith("a:2: not valid JSON"), HasSubstr("NaN")));
  EXPECT_THAT(Error(R"({"kinds": {"f64": "NaN"}})"),
              HasSubstr("a finite number"));
}

TEST(JsonTest, ExplainsBadSyntax) {
  EXPECT_THAT(Error(R"({"seed": 1)"), HasSubstr("unexpected end of input"));
  EXPECT_THAT(Error(R"({"seed": 1,})"), HasSubstr("a comma too many"));
  EXPECT_THAT(Error(R"({"seed": 0,5})"), HasSubstr("decimal"));
  EXPECT_THAT(Error("{“seed”: 1}"), HasSubstr("curly quotes"));
  EXPECT_THAT(Error("{} {}"), HasSubstr("not valid JSON"));
  EXPECT_THAT(Error(R"({"seed": [[1]]})"), HasSubstr("cannot hold a list"));
  EXPECT_THAT(LoadRequest({.texts = {{"x.json", "[]"}}}),
              FailsWith("x.json:1: a JSON config is one object, {...}"));
  EXPECT_THAT(LoadRequest({.texts = {{"x.json", "\n"}}}),
              FailsWith(StartsWith("x.json:1: is empty")));
  std::string deep;
  for (int i = 0; i < 100'000; ++i) deep += R"({"left":)";
  EXPECT_THAT(Error(deep), HasSubstr("limit of 64"));
}

}  // namespace
}  // namespace sconce
