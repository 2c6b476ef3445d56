#include <string>
#include <vector>

#include "sconce/base/testing/helpers.h"
#include "sconce/config/testing/loading.h"

namespace sconce {
namespace {

using ::testing::HasSubstr;

absl::StatusOr<TestConfig> With(const std::vector<std::string>& overrides) {
  return Load({R"(model { [sconce.mlp] { hidden: [8, 4] } }
                  optimizer { clip: 1 [sconce.adamw] { lr: 0.5 } }
                  callbacks { [sconce.stop] {} }
                  weight { ramp {} note: "n" })"},
              overrides);
}

std::string Kinds(const std::string& text) {
  return Show(With({"kinds." + text}), "kinds");
}
std::string Error(const std::string& text) { return ErrorOf(With({text})); }

TEST(OverrideTest, SetsScalars) {
  EXPECT_EQ(Kinds("f64=3e-4"), "{ f64: 0.0003 }");
  EXPECT_EQ(Kinds("i64 = -5 "), "{ i64: -5 }");
  EXPECT_EQ(Kinds("on=TRUE"), "{ on: true }");
  EXPECT_EQ(Kinds("on=False"), "{ on: false }");
  EXPECT_EQ(Kinds("precision=bf16-mixed"), "{ precision: BF16_MIXED }");
  EXPECT_EQ(Kinds("precision=32"), "{ precision: FP32 }");
  EXPECT_EQ(Show(With({"seed=1", "seed=2"}), "seed"), "2");
  EXPECT_EQ(Show(With({"model=null"}), "model"), "unset");
}

TEST(OverrideTest, TakesBareAndQuotedStrings) {
  EXPECT_EQ(Kinds("text=a b=c, #d's"), R"({ text: "a b=c, #d's" })");
  EXPECT_EQ(Kinds("text=[a-z]+"), R"({ text: "[a-z]+" })");
  EXPECT_EQ(Kinds("text=12"), R"({ text: "12" })");
  EXPECT_EQ(Kinds("text="), R"({ text: "" })");
  EXPECT_EQ(Kinds(R"(text=" a\n")"), R"({ text: " a\n" })");
  EXPECT_EQ(Kinds("text='null'"), R"({ text: "null" })");
}

TEST(OverrideTest, SetsListsAndTheirItems) {
  const auto model = [](const std::string& text) {
    return Show(With({text, "model.dropout=0"}), "model");
  };
  EXPECT_EQ(model("model.hidden=[64,64]"),
            "{ [sconce.mlp] { hidden: [64, 64] dropout: 0 } }");
  EXPECT_EQ(model("model.hidden=7"),
            "{ [sconce.mlp] { hidden: [7] dropout: 0 } }");
  EXPECT_EQ(model("model.hidden=[]"), "{ [sconce.mlp] { dropout: 0 } }");
  EXPECT_EQ(model("model.hidden[1]=2"),
            "{ [sconce.mlp] { hidden: [8, 2] dropout: 0 } }");
  EXPECT_EQ(Kinds("texts=[a.pt:x, 'b,c', d e]"),
            R"({ texts: ["a.pt:x", "b,c", "d e"] })");
  EXPECT_EQ(Show(With({"callbacks[0].patience=9"}), "callbacks"),
            "[{ [sconce.stop] { patience: 9 } }]");
}

TEST(OverrideTest, SetsMapEntries) {
  EXPECT_EQ(Kinds("scores[val/a.b]=1"),
            R"({ scores { key: "val/a.b" value: 1 } })");
  EXPECT_EQ(Kinds("stops.2.patience=1"),
            "{ stops { key: 2 value { patience: 1 } } }");
}

TEST(OverrideTest, TheComponentsFieldWins) {
  EXPECT_EQ(Show(With({"model.width=3", "model.hidden=[]"}), "model"),
            "{ [sconce.mlp] { dropout: 0 width: 3 } }");
  EXPECT_EQ(Show(With({"model=cnn", "model.width=3"}), "model"),
            "{ width: 3 [sconce.cnn] {} }");
}

TEST(OverrideTest, ChoosesAComponentByName) {
  for (const char* text :
       {"optimizer=sgd", "optimizer=sconce.sgd", "optimizer.sgd.lr=0.1",
        "optimizer.[sconce.sgd].lr=0.1"}) {
    EXPECT_EQ(Show(With({text}), "optimizer"),
              "{ clip: 1 [sconce.sgd] { lr: 0.1 } }")
        << text;
  }
  EXPECT_EQ(Show(With({"optimizer=adamw"}), "optimizer"),
            "{ clip: 1 [sconce.adamw] { lr: 0.5 } }");
  EXPECT_EQ(Show(With({"callbacks=[sconce.twin,stop]"}), "callbacks"),
            "[{ [sconce.twin] {} }, { [sconce.stop] { patience: 3 } }]");
  EXPECT_THAT(Error("callbacks=twin"), HasSubstr("give the full name"));
  EXPECT_THAT(Error("optimizer=adam"), HasSubstr("did you mean adamw?"));
}

TEST(OverrideTest, MergesAMessage) {
  EXPECT_EQ(Show(With({"optimizer={ [sconce.adamw] { betas: [0.5] } }"}),
                 "optimizer"),
            "{ clip: 1 [sconce.adamw] { lr: 0.5 betas: [0.5] } }");
}

TEST(OverrideTest, AShorthandReplacesItsMessage) {
  EXPECT_EQ(Show(With({"weight=0.5"}), "weight"), "{ constant: 0.5 }");
  EXPECT_EQ(Show(With({"limit=10"}), "limit"), "{ count: 10 }");
  EXPECT_EQ(Show(With({"limit=1e3"}), "limit"), "{ count: 1000 }");
  EXPECT_EQ(Show(With({"limit=0.25"}), "limit"), "{ fraction: 0.25 }");
  EXPECT_THAT(Error("limit=1.0"),
              HasSubstr("write { count: 1 } or { fraction: 1 }"));
}

TEST(OverrideTest, ErrorsNameTheOverride) {
  EXPECT_EQ(Error("seed"), "override seed: expected path=value");
  EXPECT_EQ(
      Error("seed="),
      "override seed=: seed: expected a whole number, not an empty value");
  EXPECT_EQ(Error("model.hiden=1"),
            "override model.hiden=1: model: unknown field \"hiden\" for "
            "[sconce.mlp]; did you mean hidden?");
  EXPECT_THAT(Error("optimizer.momentum=1"),
              HasSubstr("belongs inside [sconce.sgd]"));
  EXPECT_THAT(Error("optimizer.lr=0,5"), HasSubstr("decimal point"));
  EXPECT_THAT(Error("model.hidden=64,64"), HasSubstr("write a list as [1,2]"));
  EXPECT_THAT(Error("model.hidden=[1] 2"),
              HasSubstr("nothing after the value"));
  EXPECT_THAT(Error("model.hidden[2]=1"), HasSubstr("has no item 2; it has 2"));
  EXPECT_THAT(Error("callbacks.patience=1"), HasSubstr("as in callbacks[0]"));
  EXPECT_THAT(Error("trainer[0]=1"), HasSubstr("trainer: is not a list"));
  EXPECT_THAT(Error("seed.x=1"), HasSubstr("nothing inside it"));
  EXPECT_THAT(Error("name=“x”"), HasSubstr("curly quotes"));
  for (const char* text : {"=1", "a..b=1", "seed.=1", "a[0=1", "a[0]b=1"}) {
    EXPECT_THAT(Error(text), HasSubstr("is not a path")) << text;
  }
  std::string deep = "tree";
  for (int i = 0; i < 64; ++i) deep += ".left";
  EXPECT_THAT(Error(deep + ".value=1"), HasSubstr("limit of 64"));
}

}  // namespace
}  // namespace sconce
