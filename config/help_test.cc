#include "sconce/config/help.h"

#include <string>
#include <string_view>

#include "sconce/base/testing/helpers.h"
#include "sconce/config/testing/loading.h"

namespace sconce {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::StartsWith;

std::string Help(std::string_view path) {
  const auto help = ConfigHelp(
      Raw("model { [sconce.cnn] {} } optimizer { [sconce.sgd] { lr: 5 } }"),
      path);
  return help.ok() ? *help : "error: " + std::string(help.status().message());
}

TEST(HelpTest, DescribesAMessage) {
  EXPECT_EQ(Help("trainer"), R"(trainer: TestTrainer
    How long and how precisely to train.

Fields:
  max_epochs: int32, default 10, at least 1
  max_steps: int64
      Unlimited if unset.
  precision: Precision, default FP32
      - FP64
      - FP32
      - BF16_MIXED
          Mixed precision.
  verbose: bool
)");
}

TEST(HelpTest, DescribesASlot) {
  EXPECT_EQ(Help("model"), R"(model: TestModel, takes a component
    What to train.

Fields:
  weights: path
  width: int32
      Hidden from overrides by the MLP's field of this name.

Fields of the chosen [sconce.cnn]:
  channels: list of int32

Components:
  [sconce.cnn]
  [sconce.mlp]
      Dense layers.
)");
}

TEST(HelpTest, DescribesAComponentThatIsNotChosen) {
  EXPECT_THAT(Help("model.mlp"),
              AllOf(HasSubstr("More about them."),
                    HasSubstr("hidden: list of int32, each at least 1\n      "
                              "The width of each layer.")));
  EXPECT_THAT(Help("callbacks.stop.patience"), HasSubstr("default 3"));
  EXPECT_THAT(Help("callbacks[0].stop"), HasSubstr("patience"));
}

TEST(HelpTest, DescribesOneField) {
  EXPECT_EQ(Help("optimizer.lr"),
            "optimizer.lr: double, default 0.1, greater than 0\n    The "
            "learning rate,\n    over two lines.\n");
  EXPECT_THAT(Help("needs.text"), HasSubstr("string, required"));
  EXPECT_THAT(
      Help("kinds.stops"),
      AllOf(HasSubstr("map from int32 to TestStop"), HasSubstr("patience")));
  EXPECT_THAT(Help("weight"), AllOf(HasSubstr("a plain value sets constant"),
                                    HasSubstr("one choice of kind")));
}

TEST(HelpTest, DescribesTheRoot) {
  EXPECT_THAT(
      Help(""),
      StartsWith(
          "TestConfig\n    A whole test run.\n\nFields:\n  seed: int64\n"));
}

TEST(HelpTest, RefusesAnUnknownPath) {
  EXPECT_EQ(Help("trainr"),
            "error: unknown field \"trainr\"; did you mean trainer?");
  EXPECT_THAT(Help("model.mpl"), HasSubstr("did you mean mlp?"));
  EXPECT_EQ(Help("seed.x"), "error: seed: has no fields");
}

}  // namespace
}  // namespace sconce
