#include <string>

#include "absl/strings/str_cat.h"
#include "sconce/base/testing/helpers.h"
#include "sconce/config/testing/loading.h"

namespace sconce {
namespace {

using ::testing::HasSubstr;

std::string Error(const std::string& text) { return ErrorOf(Load({text})); }

TEST(LinkTest, HasOneSyntaxEverywhere) {
  const std::string first = "kinds { i32: 4 }";
  for (const char* text : {"seed: ${kinds.i32}", "seed: '${ kinds.i32 }'",
                           R"({"seed": "${kinds.i32}"})"}) {
    EXPECT_EQ(Show(Load({first, text}), "seed"), "4") << text;
  }
  EXPECT_EQ(Show(Load({first}, {"seed=${kinds.i32}"}), "seed"), "4");
}

TEST(LinkTest, OnlyAWholeStringIsALink) {
  EXPECT_EQ(Load({"name: '$${seed}'"})->name(), "${seed}");
  EXPECT_EQ(Load({"name: 'run_${seed}'"})->name(), "run_${seed}");
}

TEST(LinkTest, FollowsLaterChanges) {
  const std::string text =
      "kinds { f64: ${optimizer.lr} } optimizer { [sconce.sgd] { lr: 1 } }";
  EXPECT_EQ(Show(Load({text, "optimizer { [sconce.sgd] { lr: 2 } }"}), "kinds"),
            "{ f64: 2 }");
  EXPECT_EQ(Show(Load({text}, {"optimizer.lr=3"}), "kinds"), "{ f64: 3 }");
  EXPECT_EQ(Show(Load({text}, {"optimizer=adamw"}), "kinds"), "{ f64: 0.001 }");
}

TEST(LinkTest, SettingTheFieldDropsTheLink) {
  EXPECT_EQ(Show(Load({"seed: ${nowhere}"}, {"seed=2"}), "seed"), "2");
  EXPECT_EQ(Show(Load({"seed: 2"}, {"seed=${trainer.max_epochs}"}), "seed"),
            "10");
  EXPECT_EQ(Show(Load({"teacher: ${model}"}, {"teacher=null"}), "teacher"),
            "unset");
}

TEST(LinkTest, ReplacingWhatHoldsItDropsTheLink) {
  EXPECT_EQ(
      Show(Load({"model { [sconce.mlp] { width: ${x} } }"}, {"model=cnn"}),
           "model"),
      "{ [sconce.cnn] {} }");
  EXPECT_EQ(
      Show(Load({"weight { constant: ${x} }"}, {"weight.ramp.to=1"}), "weight"),
      "{ ramp { to: 1 } }");
  EXPECT_EQ(Show(Load({"kinds { doubles: [1, ${x}] }"}, {"kinds.doubles=2"}),
                 "kinds"),
            "{ doubles: [2] }");
}

TEST(LinkTest, ChainsInAnyOrder) {
  EXPECT_EQ(Show(Load({"kinds { i32: ${kinds.u32} u32: ${kinds.i64} i64: 5 "
                       "f32: ${kinds.i32} }"}),
                 "kinds"),
            "{ i32: 5 i64: 5 u32: 5 f32: 5 }");
  EXPECT_EQ(
      Show(Load({"seed: ${model.channels[1]} model: ${teacher} teacher { cnn { "
                 "channels: [1, ${flag.level}] } } flag { level: 6 }"}),
           "seed"),
      "6");
}

TEST(LinkTest, CopiesListsMapsAndMessages) {
  const auto config = Load({R"(
      kinds { doubles: ${model.channels} scores { key: "a" value: ${weight.constant} }
              other_scores: ${kinds.scores} }
      model { cnn { channels: [1, 2] } } teacher { cnn: ${model.cnn} }
      weight: ${model.channels[1]})"});
  EXPECT_EQ(
      Show(config, "kinds"),
      R"({ doubles: [1, 2] scores { key: "a" value: 2 } other_scores { key: "a" value: 2 } })");
  EXPECT_EQ(Show(config, "teacher"), "{ [sconce.cnn] { channels: [1, 2] } }");
}

TEST(LinkTest, AChangeInsideALinkedValueAppliesOnTopOfIt) {
  const auto config =
      Load({"model { cnn { channels: [1, 2] } } teacher: ${model}",
            "teacher { width: ${seed} } seed: 7"},
           {"teacher.channels[0]=5", "model.channels[1]=3"});
  EXPECT_EQ(Show(config, "model"), "{ [sconce.cnn] { channels: [1, 3] } }");
  EXPECT_EQ(Show(config, "teacher"),
            "{ width: 7 [sconce.cnn] { channels: [5, 3] } }");
  EXPECT_THAT(ErrorOf(Load({"model {} teacher: ${model}"}, {"teacher.x=1"})),
              HasSubstr("override teacher.x=1: teacher: unknown field"));
}

TEST(LinkTest, ALinkedPathIsAbsolute) {
  EXPECT_EQ(Show(Load({"name: ${data.cache}"}), "name"), R"("/project/cache")");
}

TEST(LinkTest, RefusesCycles) {
  EXPECT_EQ(Error("seed: ${flag.level}\nflag { level: ${seed} }"),
            "a:1: seed: ${flag.level}: links form a cycle: seed -> flag.level "
            "-> seed");
  for (const char* text :
       {"seed: ${seed}", "tree { left: ${tree} }", "tree: ${tree.left}"}) {
    EXPECT_THAT(Error(text), HasSubstr("cycle")) << text;
  }
}

TEST(LinkTest, RefusesDanglingLinks) {
  EXPECT_EQ(Error("\nseed: ${trainer.max_step}"),
            "a:2: seed: ${trainer.max_step}: trainer: unknown field "
            "\"max_step\"; did you mean max_steps?");
  EXPECT_THAT(Error("seed: ${trainer.max_steps}"),
              HasSubstr("is not set and has no default"));
  EXPECT_THAT(Error("seed: ${kinds.doubles[0]}"), HasSubstr("has no item 0"));
  EXPECT_THAT(Error("seed: ${model.mlp.width}"),
              HasSubstr("does not hold [sconce.mlp]"));
  EXPECT_THAT(Error("seed: ${name.x}"), HasSubstr("nothing inside it"));
  EXPECT_THAT(Error("seed: ${}"), HasSubstr("is not a path"));
}

TEST(LinkTest, RefusesMismatchedTypes) {
  EXPECT_EQ(Error("seed: ${name} name: '1'"),
            "a:1: seed: ${name}: has type string, not int64");
  EXPECT_THAT(Error("seed: ${kinds.f64} kinds { f64: 1 }"),
              HasSubstr("has type double, not int64"));
  EXPECT_THAT(Error("kinds { f64: ${kinds.doubles} }"),
              HasSubstr("has type list of double, not double"));
  EXPECT_THAT(Error("model: ${trainer}"),
              HasSubstr("has type TestTrainer, not TestModel"));
  EXPECT_THAT(Error("seed: 5000000000 flag { level: ${seed} }"),
              HasSubstr("out of range"));
}

TEST(LinkTest, TheLinkedValueMeetsItsNewFieldsRules) {
  EXPECT_EQ(Error("seed: 0\ntrainer { max_epochs: ${seed} }"),
            "a:2: trainer.max_epochs: must be at least 1, not 0");
}

TEST(LinkTest, HoldsToItsLimits) {
  std::string chain;
  std::string doubling = "children {}";
  std::string deepening = "children {}";
  for (int i = 0; i < 100; ++i) {
    absl::StrAppend(&chain, "${kinds.doubles[", i + 1, "]}, ");
    const std::string link = absl::StrCat("${tree.children[", i, "]}");
    absl::StrAppend(&doubling, "children { left: ", link, " right: ", link,
                    " }");
    absl::StrAppend(&deepening, "children { left: ", link, " }");
  }
  EXPECT_THAT(Error("kinds { doubles: [" + chain + "1] }"),
              HasSubstr("limit of 64 links"));
  EXPECT_THAT(Error("tree {" + doubling + "}"),
              HasSubstr("links copy more than the limit"));
  EXPECT_THAT(Error("tree {" + deepening + "}"),
              HasSubstr("nest deeper than the limit"));
}

}  // namespace
}  // namespace sconce
