#include <filesystem>
#include <string>

#include "sconce/base/testing/helpers.h"
#include "sconce/config/testing/loading.h"

namespace sconce {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using namespace std::string_literals;

std::string Error(const std::string& text) { return ErrorOf(Load({text})); }

std::string Nested(int depth) {
  std::string text = "tree {";
  for (int i = 1; i < depth; ++i) text += "left {";
  return text + std::string(depth, '}');
}

TEST(LoadErrorsTest, SuggestsSpellings) {
  EXPECT_EQ(
      Error("\ntrainer {\n max_epoch: 1 }"),
      "a:3: trainer: unknown field \"max_epoch\"; did you mean max_epochs?");
  EXPECT_THAT(Error("sede: 1"), HasSubstr("did you mean seed?"));
  EXPECT_THAT(Error("trainer { steps: 1 }"),
              HasSubstr("did you mean max_steps?"));
  EXPECT_THAT(Error("range { middle: 1 }"),
              HasSubstr("the fields are low, high"));
  EXPECT_EQ(
      Error("model { [sconce.mpl] {} }"),
      "a:1: model: unknown component \"sconce.mpl\"; the linked components are "
      "[sconce.cnn], [sconce.mlp]; did you mean sconce.mlp?");
  EXPECT_EQ(Error("trainer { precision: BF16 }"),
            "a:1: trainer.precision: expected one of FP64, FP32, BF16_MIXED, "
            "not BF16; did you mean BF16_MIXED?");
  EXPECT_THAT(Error("optimizer { momentum: 1 }"),
              HasSubstr("it belongs inside [sconce.sgd]"));
}

TEST(LoadErrorsTest, SuggestsAnOverridesFullPath) {
  const auto error = [](const std::string& text) {
    return ErrorOf(Load({"optimizer { [sconce.adamw] {} }"}, {text}));
  };
  EXPECT_THAT(error("lr=0.1"), HasSubstr("did you mean optimizer.lr?"));
  EXPECT_THAT(error("trainer.lr=0.1"), HasSubstr("did you mean optimizer.lr?"));
  EXPECT_THAT(error("betas[1]=0.9"), HasSubstr("mean optimizer.betas[1]?"));
  EXPECT_THAT(error("max_epochs=3"), HasSubstr("mean trainer.max_epochs?"));
  EXPECT_THAT(error("weights=a"),
              HasSubstr("model.weights or teacher.weights?"));
  EXPECT_THAT(error("optimizer.momentum=0.9"),
              HasSubstr("it belongs inside [sconce.sgd]"));
}

TEST(LoadErrorsTest, RecognisesYaml) {
  for (const char* text :
       {"seed: 1\ntrainer:  # How long.\n\n  max_epochs: 3\n",
        "---\nseed: 1\n"}) {
    EXPECT_THAT(Error(text), HasSubstr("a: looks like YAML"));
  }
  EXPECT_THAT(Error("trainer:\n  { max_epochs: 3"),
              ::testing::Not(HasSubstr("YAML")));
}

TEST(LoadErrorsTest, RefusesWrongTypes) {
  EXPECT_EQ(Error("seed: 1.5"), "a:1: seed: expected a whole number, not 1.5");
  EXPECT_EQ(Error("seed: '1'"),
            "a:1: seed: expected a whole number, not \"1\"");
  EXPECT_EQ(Error("seed: [1]"),
            "a:1: seed: expected a whole number, not a list");
  EXPECT_EQ(Error("seed {}"),
            "a:1: seed: expected a whole number, not a message");
  EXPECT_EQ(Error("name: x"), "a:1: name: expected a string in quotes, not x");
  EXPECT_EQ(Error("trainer: 1"),
            "a:1: trainer: expected a message in braces, not 1");
  EXPECT_EQ(Error("kinds { on: 2 }"),
            "a:1: kinds.on: expected true or false, not 2");
  EXPECT_EQ(Error("kinds { f64: 1x }"),
            "a:1: kinds.f64: expected a number, not 1x");
  EXPECT_THAT(Error("kinds { scores { key: 'a' } }"),
              HasSubstr("expected { key: ... value: ... }"));
  EXPECT_THAT(Error("kinds { doubles: [null] }"),
              HasSubstr("an item cannot be null"));
}

TEST(LoadErrorsTest, RefusesNumbersThatDoNotFit) {
  EXPECT_EQ(Error("kinds { i32: 2147483648 }"),
            "a:1: kinds.i32: 2147483648 is out of range for int32 (-2147483648 "
            "to 2147483647)");
  for (const char* field :
       {"u32: -1", "u64: 18446744073709551616", "i64: 1e19", "i64: 1e99999",
        "i64: 9999999999999999999999999999999999999999999", "f64: 1e999",
        "f64: 1e-999", "f32: 1e60"}) {
    EXPECT_THAT(Error("kinds { "s + field + " }"), HasSubstr("is out of range"))
        << field;
  }
  EXPECT_EQ(Error("kinds {\nf64: nan }"),
            "a:2: kinds.f64: expected a finite number, not nan");
  EXPECT_THAT(Error("kinds { f32: -inf }"), HasSubstr("a finite number"));
}

TEST(LoadErrorsTest, RefusesAmbiguousNumbers) {
  EXPECT_THAT(Error("seed: 010"), HasSubstr("drop the leading zero"));
  EXPECT_THAT(Error("seed: 1.000"), HasSubstr("without a point"));
  EXPECT_THAT(Error("kinds { f64: 0,5 }"), HasSubstr("decimal point"));
  EXPECT_THAT(Error("kinds { doubles: [0,9, 0,999] }"),
              HasSubstr("decimal commas"));
  EXPECT_EQ(Error("kinds { doubles: [1,2] floats: [0.5,1, 2] }"), "loaded");
}

TEST(LoadErrorsTest, ARangeErrorNamesWhatSetTheValueLast) {
  const std::string good = "model { [sconce.mlp] { hidden: 1 } }";
  const std::string bad = "model { [sconce.mlp] {\nhidden: [1,\n0] } }";
  EXPECT_EQ(ErrorOf(Load({good, bad, "model { width: 1 }"})),
            "b:3: model.hidden[1]: must be at least 1, not 0");
  EXPECT_EQ(ErrorOf(Load({bad, good})), "loaded");
  EXPECT_EQ(
      ErrorOf(Load({good}, {"model.hidden=[0]", "seed=1"})),
      "override model.hidden=[0]: model.hidden[0]: must be at least 1, not 0");
  EXPECT_EQ(Error("\nneeds {}"),
            "a:2: needs.text: is required, and is not set");
}

TEST(LoadErrorsTest, RefusesTwoValuesInOneFile) {
  EXPECT_EQ(Error("seed: 1\nseed: 2"), "a:2: seed is already set on line 1");
  EXPECT_EQ(Error("model { [sconce.mlp] {}\n[sconce.cnn] {} }"),
            "a:2: model: [sconce.cnn] cannot be set together with [sconce.mlp] "
            "on line 1");
  EXPECT_THAT(Error("weight { constant: 1 ramp {} }"),
              HasSubstr("cannot be set together"));
}

TEST(LoadErrorsTest, ExplainsBadSyntax) {
  EXPECT_EQ(Error("seed = 1"),
            "a:1: expected ':' or '{' after seed, not '= 1'");
  EXPECT_EQ(Error("seed: 1 }"), "a:1: expected a field's name, not '}'");
  EXPECT_THAT(Error("name: “x”"), HasSubstr("curly quotes"));
  EXPECT_THAT(Error("name: \"x”"), HasSubstr("curly quotes"));
  EXPECT_THAT(Error("// x"), HasSubstr("a comment starts with #"));
  EXPECT_THAT(Error(R"(name: "C:\data")"), HasSubstr("unknown escape"));
  EXPECT_THAT(
      Error(R"(data { path: "data\train" })"),
      AllOf(HasSubstr("a:1: data.path: "), HasSubstr("folders with /")));
  EXPECT_THAT(
      Error("\nname: '\xE9'"),
      AllOf(HasSubstr("a: line 2: "), HasSubstr("save the file as UTF-8")));
  EXPECT_THAT(Error("kinds { doubles: [1 2] }"),
              HasSubstr("expected ',' or ']'"));
  EXPECT_THAT(Error("kinds { doubles: [[1]] }"), HasSubstr("expected a value"));
}

TEST(LoadErrorsTest, RefusesEveryCutOfAMessage) {
  const std::string text =
      "model {\n weights: 'w' [sconce.mlp] { hidden: [1, 2] width: ${seed} } }";
  for (size_t size = 1; size < text.size(); ++size) {
    EXPECT_THAT(Error(text.substr(0, size)), ::testing::StartsWith("a:"))
        << size;
  }
  EXPECT_EQ(Error("\nmodel {\n"),
            "a:2: this '{' is never closed; is the text cut short?");
}

TEST(LoadErrorsTest, NamesAFileThatCannotBeRead) {
  const std::filesystem::path folder = NewTestFolder();
  WriteTestFile(folder / "binary", "PK\3\4\0\0"s);
  WriteTestFile(folder / "large", std::string((1 << 20) + 1, ' '));
  const auto error = [&](const char* name) {
    return ErrorOf(LoadRequest({.files = {folder / name}}));
  };
  EXPECT_THAT(error("missing"), HasSubstr("missing: cannot open"));
  EXPECT_THAT(error("binary"), HasSubstr("binary: is binary"));
  EXPECT_THAT(error("large"), HasSubstr("limit of 1048576"));
  EXPECT_THAT(error("."), HasSubstr("not a regular file"));
}

TEST(LoadErrorsTest, HoldsToItsLimits) {
  EXPECT_EQ(Error(Nested(64)), "loaded");
  EXPECT_EQ(Error(Nested(65)),
            "a:1: messages nest deeper than the limit of 64");
  EXPECT_THAT(Error(Nested(100'000)), HasSubstr("limit of 64"));
  EXPECT_EQ(Error(std::string(1 << 20, ' ')), "loaded");
  EXPECT_THAT(Error(std::string((1 << 20) + 1, ' ')),
              HasSubstr("limit of 1048576"));
  std::string entries;
  for (int i = 0; i <= 1000; ++i) {
    entries += "stops { key: " + std::to_string(i) + " value {} }";
  }
  EXPECT_THAT(Error("kinds {" + entries + "}"),
              HasSubstr("limit is 1000 keys"));
  EXPECT_LT(Error(std::string(100'000, 'x') + ": 1").size(), 200);
}

}  // namespace
}  // namespace sconce
