#include "sconce/config/slot.h"

#include "sconce/base/testing/helpers.h"
#include "sconce/config/testing/loading.h"

namespace sconce {
namespace {

TEST(SlotTest, GivesTheOneComponent) {
  const TestConfig config = Raw("model { width: 1 [sconce.cnn] {} }");
  EXPECT_TRUE(HasSlotChoice(config.model()));
  const auto choice = SlotChoice(config.model());
  ASSERT_OK(choice);
  EXPECT_EQ((*choice)->message_type(), TestCnn::descriptor());
}

TEST(SlotTest, AnEmptySlotListsWhatIsLinked) {
  const TestConfig config = Raw("model { width: 1 }");
  EXPECT_FALSE(HasSlotChoice(config.model()));
  EXPECT_THAT(SlotChoice(config.model()),
              FailsWith("no component is chosen; the linked components are "
                        "[sconce.cnn], [sconce.mlp]"));
}

TEST(SlotTest, RefusesTwoComponents) {
  EXPECT_THAT(
      SlotChoice(Raw("model { [sconce.cnn] {} [sconce.mlp] {} }").model()),
      FailsWith(
          "holds both [sconce.mlp] and [sconce.cnn], but takes one component"));
}

}  // namespace
}  // namespace sconce
