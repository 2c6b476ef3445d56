#include "sconce/modules/layers/sequential.h"

#include <torch/torch.h>

#include "sconce/modules/find.h"
#include "sconce/modules/kernels/mode.h"
#include "sconce/modules/monitor.h"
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

TEST(SequentialTest, FusesAFeedForwardBlockUnlessItIsTapped) {
  torch::manual_seed(1);
  Sequential net(nn::Tanh(), nn::Linear(5, 19), nn::GELU(), nn::Linear(19, 5));
  const at::Tensor x = at::randn({2, 3, 7, 5});
  const at::Tensor stock = net.forward(x);
  const internal::FastKernels kernels;
  const at::Tensor fused = net.forward(x);
  EXPECT_EQ(fused.grad_fn()->name(), "sconce::FeedForwardBranchBackward");
  EXPECT_TRUE(fused.allclose(stock, 1e-5, 1e-6));
  Monitor monitor(&net);
  const TapHandle tap = OrThrow(monitor.AddTap(
      "2", {.on_result = [](std::string_view, at::Tensor& result) {
        result = 0 * result;
      }}));
  EXPECT_TRUE(net.forward(x).allclose(net.parameters().back()));
}

}  // namespace
}  // namespace sconce::test
