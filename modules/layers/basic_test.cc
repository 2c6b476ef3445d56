#include "sconce/modules/find.h"
#include "sconce/modules/testing/modules.h"

namespace sconce::test {
namespace {

using ::testing::ElementsAre;

TEST(BasicLayersTest, LinearHasPythonsNamesAndFollowsInit) {
  const auto linear =
      Build("[sconce.linear] { in_features: 2 }", {.inputs = 9, .outputs = 3});
  linear->Init(at::kCPU, at::kDouble);
  const TensorDict state = StateDict(*linear);
  EXPECT_THAT(state.names(), ElementsAre("weight", "bias"));
  const at::Tensor x = at::ones({4, 2}, at::kDouble);
  EXPECT_TRUE(linear->forward(x).equal(
      at::linear(x, state.at("weight"), state.at("bias"))));
}

TEST(BasicLayersTest, Conv2dPadsByHalfItsKernel) {
  const auto conv = Build("[sconce.conv2d] { kernel_size: 5 stride: 2 }",
                          {.inputs = 1, .outputs = 3});
  EXPECT_THAT(conv->forward(at::ones({1, 1, 8, 8})).sizes(),
              ElementsAre(1, 3, 4, 4));
}

}  // namespace
}  // namespace sconce::test
