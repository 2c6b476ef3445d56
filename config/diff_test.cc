#include "sconce/config/diff.h"

#include <string>

#include "sconce/base/testing/helpers.h"
#include "sconce/config/testing/loading.h"

namespace sconce {
namespace {

std::string Diff(const std::string& before, const std::string& after) {
  std::string text;
  for (const ConfigChange& change : DiffConfigs(Raw(before), Raw(after))) {
    text += change.path + ": " + change.before + " -> " + change.after + "; ";
  }
  return text;
}

TEST(DiffTest, NamesFieldsAsOverridesDo) {
  EXPECT_EQ(Diff("seed: 1 model { [sconce.mlp] { hidden: [1, 2] } } data { "
                 "path: 'a' }",
                 "seed: 1 model { [sconce.mlp] {} } data { path: 'b' }"),
            R"(model.hidden: [1, 2] -> []; data.path: "a" -> "b"; )");
}

TEST(DiffTest, AnUnsetFieldEqualsItsDefault) {
  EXPECT_EQ(Diff("", "trainer { max_epochs: 10 }"), "");
  EXPECT_EQ(Diff("", "trainer { max_epochs: 20 }"),
            "trainer.max_epochs: 10 -> 20; ");
  EXPECT_EQ(Diff("", "trainer { max_steps: 0 }"),
            "trainer.max_steps: unset -> 0; ");
}

TEST(DiffTest, AnotherComponentIsOneChange) {
  EXPECT_EQ(
      Diff("optimizer { [sconce.sgd] { lr: 1 } }",
           "optimizer { clip: 1 [sconce.adamw] { lr: 2 } }"),
      "optimizer: sconce.sgd -> sconce.adamw; optimizer.clip: unset -> 1; ");
  EXPECT_EQ(Diff("", "model { [sconce.cnn] {} }"),
            "model: unset -> sconce.cnn; ");
  EXPECT_EQ(Diff("", "model {}"), "");
}

TEST(DiffTest, SeesOneofsAndPresence) {
  EXPECT_EQ(Diff("weight { constant: 0 }", "weight { ramp { to: 1 } }"),
            "weight.constant: 0 -> unset; weight.ramp: unset -> { to: 1 }; ");
  EXPECT_EQ(Diff("flag {}", ""), "flag: {} -> unset; ");
}

TEST(DiffTest, ComparesListsOfMessagesAndMaps) {
  const std::string one = "callbacks { [sconce.stop] {} }";
  EXPECT_EQ(Diff(one, "callbacks { [sconce.stop] { patience: 1 } }"),
            "callbacks[0].patience: 3 -> 1; ");
  EXPECT_EQ(Diff(one, ""), "callbacks: [{ [sconce.stop] {} }] -> []; ");
  EXPECT_EQ(
      Diff("kinds { scores { key: 'a' value: 1 } stops { key: 1 value {} } }",
           "kinds { stops { key: 1 value { patience: 2 } } }"),
      "kinds.scores[a]: 1 -> unset; kinds.stops[1].patience: 3 -> 2; ");
}

TEST(DiffTest, ConfigsOfTwoTypesDifferAtTheRoot) {
  EXPECT_THAT(DiffConfigs(TestSgd(), TestAdamw()),
              ::testing::ElementsAre(
                  ConfigChange{"", "sconce.TestSgd", "sconce.TestAdamw"}));
}

}  // namespace
}  // namespace sconce
