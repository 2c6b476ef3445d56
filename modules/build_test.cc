#include "sconce/modules/build.h"

#include "sconce/modules/find.h"
#include "sconce/modules/testing/modules.h"

namespace sconce::test {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

TEST(BuildTest, SlotsNestToAnyDepth) {
  const auto root = Build(R"(
    [sconce.test.chain] {
      layers { [sconce.test.grid] { fill: 2 } }
      layers { [sconce.test.chain] {
        layers { [sconce.test.chain] { layers { [sconce.test.grid] { fill: 3 } } } }
        layers { [sconce.test.grid] {} }
      } }
    })");
  EXPECT_THAT(StateDict(*root).names(),
              ElementsAre("0.cells", "1.0.0.cells", "1.1.cells"));
  EXPECT_TRUE(GridAt(*root, "1.1").config().has_fill());
  EXPECT_EQ(root->forward(at::ones({})).item<float>(), 6);
}

TEST(BuildTest, PassesFurtherArguments) {
  const auto root =
      Build("[sconce.test.chain] { layers { [sconce.linear] {} } }",
            {.inputs = 3, .outputs = 5});
  EXPECT_THAT(StateDict(*root).at("0.weight").sizes(), ElementsAre(5, 3));
}

TEST(BuildTest, WhatANestedConstructorThrowsBecomesAnErrorWithoutATrace) {
  EXPECT_THAT(TryBuild("[sconce.test.chain] { layers { [sconce.linear] {} } }"),
              FailsWith("layers[0]: in_features must be set here"));
}

TEST(BuildTest, AnEmptySlotListsTheChoices) {
  EXPECT_THAT(BuildModule<Layer>(ModuleConfig()),
              FailsWith(AllOf(HasSubstr("sconce.linear"),
                              HasSubstr("sconce.test.grid"))));
}

}  // namespace
}  // namespace sconce::test
