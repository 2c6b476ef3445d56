#include "sconce/modules/configurable.h"

#include <type_traits>

#include "sconce/config/load.h"
#include "sconce/modules/testing/modules.h"

namespace sconce::test {
namespace {

struct Plain : Configurable<GridConfig> {
  using Configurable::Configurable;
};

TEST(ConfigurableTest, FillsInDefaults) {
  const Plain plain{GridConfig()};
  EXPECT_TRUE(plain.config().has_fill());
  EXPECT_EQ(plain.config().fill(), 1);
}

TEST(ConfigurableTest, StartsFromText) {
  EXPECT_EQ(
      Plain(OrThrow(ParseConfig<Plain::Config>("fill: 3"))).config().fill(), 3);
}

TEST(ConfigurableTest, KeepsAReadOnlyCopy) {
  GridConfig config;
  config.set_fill(2);
  Plain plain(config);
  config.set_fill(5);
  static_assert(std::is_same_v<decltype(plain.config()), const GridConfig&>);
  EXPECT_EQ(plain.config().fill(), 2);
}

TEST(ConfigurableTest, RefusesAnInvalidValueInANestedSlot) {
  ChainConfig config;
  config.add_layers()
      ->MutableExtension(chain)
      ->add_layers()
      ->MutableExtension(grid)
      ->set_fill(-1);
  EXPECT_THAT([&] { return Configurable<ChainConfig>(config); },
              ThrowsWith("layers[0].layers[0].fill"));
}

}  // namespace
}  // namespace sconce::test
