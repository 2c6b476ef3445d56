#include "sconce/modules/layers/sequential.h"

#include <torch/torch.h>

#include "sconce/modules/find.h"
#include "sconce/modules/testing/modules.h"

namespace sconce::test {
namespace {

using ::testing::ElementsAre;

namespace nn = torch::nn;

TEST(SequentialTest, RunsInOrderAndNests) {
  nn::Linear first(2, 3);
  nn::Linear last(3, 1);
  Sequential net(std::make_shared<Sequential>(first, nn::Tanh()));
  net.Append("head", last);
  const at::Tensor x = at::ones({4, 2});
  EXPECT_TRUE(net.forward(x).equal(last(first(x).tanh())));
  EXPECT_THAT(StateDict(net).names(), ElementsAre("0.0.weight", "0.0.bias",
                                                  "head.weight", "head.bias"));
}

}  // namespace
}  // namespace sconce::test
