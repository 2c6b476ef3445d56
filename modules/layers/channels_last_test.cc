#include "sconce/modules/layers/channels_last.h"

#include "sconce/modules/testing/modules.h"

namespace sconce::test {
namespace {

using ::testing::ElementsAre;

TEST(ChannelsLastTest, OutputsHaveTheChannelsInnermostAlsoAfterInit) {
  for (const int channels : {1, 3}) {
    Sequential net(ChannelsLastConv2d({channels, 4, 3}));
    for (const at::ScalarType dtype : {at::kFloat, at::kDouble}) {
      net.Init(at::kCPU, dtype);
      EXPECT_THAT(net.forward(at::ones({2, channels, 5, 5}, dtype)).strides(),
                  ElementsAre(36, 1, 12, 4));
    }
  }
}

}  // namespace
}  // namespace sconce::test
