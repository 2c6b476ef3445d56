#include "sconce/config/validate.h"

#include <string>

#include "sconce/base/testing/helpers.h"
#include "sconce/config/testing/loading.h"

namespace sconce {
namespace {

using ::testing::StartsWith;

absl::Status CheckRange(const TestRange& range) {
  return range.low() <= range.high()
             ? absl::OkStatus()
             : absl::InvalidArgumentError("low is above high");
}
[[maybe_unused]] const bool kChecked =
    RegisterConfigCheck<TestRange>(CheckRange);

std::string Check(const std::string& text) {
  return std::string(ValidateConfig(Raw(text)).message());
}

TestConfig Filled(const std::string& text) {
  TestConfig config = Raw(text);
  FillDefaults(&config);
  return config;
}

TEST(ValidateTest, ChecksEachKindOfBound) {
  EXPECT_EQ(Check("model { [sconce.mlp] { hidden: [1, 0] } }"),
            "model.hidden[1]: must be at least 1, not 0");
  EXPECT_EQ(Check("optimizer { [sconce.sgd] { lr: 0 } }"),
            "optimizer.lr: must be greater than 0, not 0");
  EXPECT_EQ(Check("optimizer { [sconce.sgd] { momentum: 1 } }"),
            "optimizer.momentum: must be at least 0 and less than 1, not 1");
  EXPECT_EQ(Check("model { [sconce.mlp] { dropout: 0.2 } }"),
            "model.dropout: must be at least 0 and at most 0.1, not 0.2");
  EXPECT_THAT(Check("kinds { scores { key: 'a' value: 1.5e308 } }"),
              StartsWith("kinds.scores[a]: must be at most"));
}

TEST(ValidateTest, AFloatMayEqualItsBound) {
  EXPECT_EQ(Check("model { [sconce.mlp] { dropout: 0.1 } }"), "");
}

TEST(ValidateTest, RefusesNonFiniteNumbersAndUnknownEnums) {
  EXPECT_EQ(Check("kinds { f64: nan }"),
            "kinds.f64: must be a finite number, not nan");
  EXPECT_EQ(Check("kinds { floats: [1, -inf] }"),
            "kinds.floats[1]: must be a finite number, not -inf");
  EXPECT_EQ(Check("kinds { precision: 5 }"),
            "kinds.precision: must be a value of Precision, not 5");
}

TEST(ValidateTest, ChecksRequiredFields) {
  const std::string slot = "slot { [sconce.sgd] {} } ";
  EXPECT_EQ(Check("needs {}"), "needs.text: is required, and is not set");
  EXPECT_EQ(Check("needs { text: '' }"),
            "needs.text: is required, and is empty");
  EXPECT_EQ(Check("needs { text: 'a' }"),
            "needs.items: is required, and has no items");
  EXPECT_THAT(Check("needs { text: 'a' items: 1 slot {} }"),
              StartsWith("needs.slot: no component is chosen; the linked"));
  EXPECT_EQ(Check("needs { text: 'a' items: 1 " + slot + "}"),
            "needs.number: is required, and is not set");
  EXPECT_EQ(Check("needs { text: 'a' items: 1 number: 0 " + slot + "}"), "");
}

TEST(ValidateTest, ASlotHoldsOneComponentAtMost) {
  EXPECT_EQ(Check("model {} callbacks {}"), "");
  EXPECT_THAT(
      Check("callbacks {} callbacks { [sconce.stop] {} [sconce.twin] {} }"),
      StartsWith("callbacks[1]: holds both"));
}

TEST(ValidateTest, RunsRegisteredChecks) {
  EXPECT_EQ(Check("range { low: 1 high: 1 }"), "");
  EXPECT_EQ(Check("range { low: 2 high: 1 }"), "range: low is above high");
  EXPECT_THAT(ValidateConfig(Raw("range { low: 2 }").range()),
              FailsWith("low is above high"));
  EXPECT_EQ(ErrorOf(Load({"\nrange { low: 2 }"})),
            "a:2: range: low is above high");
  EXPECT_EQ(ErrorOf(Load({"range { low: 2 }", "range { high: 1 }"})),
            "a:1: range: low is above high");
}

TEST(FillDefaultsTest, MakesOnlyPlainMessagesThatHaveDefaults) {
  const TestConfig config = Filled("");
  EXPECT_EQ(Show(config, "trainer"), "{ max_epochs: 10 precision: FP32 }");
  for (const char* field : {"seed", "model", "data", "tree", "needs", "flag"}) {
    EXPECT_EQ(Show(config, field), "unset") << field;
  }
}

TEST(FillDefaultsTest, FillsWhatIsPresentAndKeepsWhatIsSet) {
  const TestConfig config = Filled(R"(
      trainer { max_epochs: 2 } optimizer { [sconce.sgd] {} } tree { left {} }
      callbacks { [sconce.stop] {} } kinds { stops { key: 1 value {} } }
      data { sort_by: "x" })");
  EXPECT_EQ(config.trainer().max_epochs(), 2);
  EXPECT_EQ(Show(config, "optimizer"), "{ [sconce.sgd] { lr: 0.1 } }");
  EXPECT_EQ(Show(config, "tree"), "{ left { value: 1 } value: 1 }");
  EXPECT_EQ(Show(config, "callbacks"), "[{ [sconce.stop] { patience: 3 } }]");
  EXPECT_TRUE(config.kinds().stops().at(1).has_patience());
  EXPECT_EQ(Show(config, "data"), R"({ cache: "cache" sort_by: "x" })");
}

}  // namespace
}  // namespace sconce
