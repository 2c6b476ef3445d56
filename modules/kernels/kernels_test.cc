#include <ATen/autocast_mode.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <torch/torch.h>

#include <array>
#include <cmath>
#include <stdexcept>
#include <thread>
#include <vector>

#include "sconce/modules/autocast.h"
#include "sconce/modules/kernels/linear.h"
#include "sconce/modules/kernels/mode.h"
#include "sconce/modules/kernels/node.h"
#include "sconce/modules/kernels/parallel.h"
#include "sconce/modules/kernels/testing.h"

namespace sconce::internal::kernels {
namespace {

using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

class KernelsTest : public testing::Test {
 protected:
  KernelsTest() { torch::manual_seed(1); }
};

bool IsOurs(const at::Tensor& result) {
  return result.grad_fn()->name().starts_with("sconce::");
}

at::Tensor Leaf(at::IntArrayRef shape) {
  return at::randn(shape).requires_grad_();
}

at::Tensor Linear(const Tensors& in) { return at::linear(in[0], in[1], in[2]); }

TEST_F(KernelsTest, TasksRunOnSeveralThreadsAndPassOnErrors) {
  at::set_num_threads(2);
  std::array<std::thread::id, 2> threads;
  RunTasks(2, [&](int task) {
    threads[task] = std::this_thread::get_id();
    EXPECT_EQ(TasksFor(100, 1), 1);
  });
  EXPECT_NE(threads[0], threads[1]);
  EXPECT_THROW(RunTasks(2,
                        [](int task) {
                          if (task == 1) throw std::runtime_error("failed");
                        }),
               std::runtime_error);
}

TEST_F(KernelsTest, OnlyTheGuardReplacesAStockLayer) {
  torch::nn::Linear layer(5, 3);
  const at::Tensor x = at::randn({2, 5});
  EXPECT_FALSE(IsOurs(layer(x)));
  const FastKernels kernels;
  EXPECT_TRUE(IsOurs(layer(x)));
  {
    const FastKernels off(false);
    EXPECT_FALSE(IsOurs(layer(x)));
  }
  {
    const Autocast autocast(at::kCPU, at::kBFloat16);
    EXPECT_EQ(layer(x).scalar_type(), at::kBFloat16);
  }
  EXPECT_TRUE(IsOurs(layer(x)));
  layer->to(at::kDouble);
  EXPECT_FALSE(IsOurs(layer(x.to(at::kDouble))));
}

TEST_F(KernelsTest, ProductsMatchOnOddShapes) {
  for (const auto [rows, inputs, outputs] :
       std::vector<std::array<int, 3>>{{1, 1, 1},
                                       {7, 3, 10},
                                       {32, 64, 48},
                                       {5, 531, 333},
                                       {301, 67, 130},
                                       {1100, 33, 96}}) {
    const Tensors in = {at::randn({rows, inputs}), at::randn({outputs, inputs}),
                        at::randn({outputs})};
    ExpectMatchesAten(Linear, in);
    ExpectMatchesAten(
        [](const Tensors& in) { return at::addmm(in[2], in[0], in[1].t()); },
        in);
    ExpectMatchesAten([](const Tensors& in) { return at::mm(in[0], in[1]); },
                      {in[0], in[1].t().contiguous()});
  }
}

TEST_F(KernelsTest, ProductsTakeAnyStrides) {
  ExpectMatchesAten(
      Linear, {at::randn({19, 21}).t(), at::randn({35, 38}).slice(1, 0, 38, 2),
               at::randn({35})});
  ExpectMatchesAten(Linear, {at::randn({4, 3, 19}).transpose(0, 1),
                             at::randn({19, 35}).t(), at::randn({35})});
  ExpectMatchesAten(
      [](const Tensors& in) {
        return in[0].expand({9, 17}).matmul(in[1]).sum();
      },
      {at::randn({17}), at::randn({17, 5})});
  ExpectMatchesAten([](const Tensors& in) { return in[0].mm(in[0]); },
                    {at::randn({9, 9})});
}

TEST_F(KernelsTest, LinearReluMatches) {
  const auto fused = [](const Tensors& in) {
    return LinearRelu(in[0], in[1], in[2]).value_or(Linear(in).relu());
  };
  ExpectMatchesAten(
      fused, {at::randn({13, 300}), at::randn({70, 300}), at::randn({70})});
}

TEST_F(KernelsTest, ProductsLeaveTheRestToAten) {
  ExpectMatchesAten(Linear,
                    {at::randn({0, 3}), at::randn({2, 3}), at::randn({2})},
                    {.replaced = false});
  ExpectMatchesAten(
      [](const Tensors& in) { return at::addmm(in[0], in[1], in[1], 2, 3); },
      {at::randn({3}), at::randn({3, 3})}, {.replaced = false});
  ExpectAtensError([] { at::linear(at::ones({2, 3}), at::ones({4, 5})); });
  ExpectAtensError(
      [] { at::linear(at::ones({2, 3}), at::ones({4, 3}), at::ones({5})); });
  ExpectAtensError([] { at::mm(at::ones({2, 2, 3}), at::ones({3, 3})); });
}

TEST_F(KernelsTest, ForwardModeGetsItsTangent) {
  const FastKernels kernels;
  const std::uint64_t level = torch::autograd::forward_ad::enter_dual_level();
  const at::Tensor weight = at::randn({4, 3});
  const at::Tensor tangent = at::randn({2, 3});
  const at::Tensor result =
      at::linear(at::_make_dual(at::randn({2, 3}), tangent, 0), weight);
  EXPECT_TRUE(at::allclose(result._fw_grad(level), at::linear(tangent, weight),
                           1e-5, 1e-6));
  torch::autograd::forward_ad::exit_dual_level(level);
}

TEST_F(KernelsTest, SavedTensorsAreCheckedAsInAten) {
  const FastKernels kernels;
  const at::Tensor x = Leaf({2, 3}) * 1;
  const at::Tensor trained = at::linear(x, Leaf({4, 3})).sum();
  const at::Tensor frozen = at::linear(x, at::randn({4, 3})).sum();
  x.add_(1);
  EXPECT_THAT([&] { trained.backward(); },
              ThrowsMessage<c10::Error>(HasSubstr("modified by an inplace")));
  frozen.backward();
  EXPECT_THAT([&] { frozen.backward(); },
              ThrowsMessage<c10::Error>(HasSubstr("a second time")));
}

TEST_F(KernelsTest, AnomalyModeNamesTheNode) {
  const FastKernels kernels;
  const torch::autograd::DetectAnomalyGuard detect;
  const at::Tensor loss = at::linear(at::full({2, 3}, NAN), Leaf({4, 3})).sum();
  EXPECT_THAT([&] { loss.backward(); },
              ThrowsMessage<std::exception>(HasSubstr("LinearBackward")));
}

TEST_F(KernelsTest, CrossEntropyMatches) {
  for (const auto [rows, classes] :
       std::vector<std::array<int, 2>>{{2, 1}, {32, 10}, {700, 77}}) {
    const at::Tensor target =
        at::randint(classes, {rows, 2}, at::kLong).select(1, 0);
    target[0] = -100;
    for (const int reduction : {at::Reduction::Mean, at::Reduction::Sum}) {
      ExpectMatchesAten(
          [&](const Tensors& in) {
            return at::cross_entropy_loss(in[0], target, {}, reduction);
          },
          {10 * at::randn({classes, rows}).t()});
    }
  }
}

TEST_F(KernelsTest, CrossEntropyTreatsOddValuesAsAten) {
  const auto loss = [](const Tensors& in) {
    return at::cross_entropy_loss(in[0], in[1]);
  };
  for (const float odd : {NAN, INFINITY, -INFINITY, 1e30f}) {
    const at::Tensor logits = at::randn({3, 5});
    logits[1][2] = odd;
    ExpectMatchesAten(loss, {logits, at::ones({3}, at::kLong)},
                      {.second_derivatives = false});
  }
  ExpectMatchesAten(loss, {at::randn({3, 5}), at::full({3}, -100, at::kLong)},
                    {.replaced = false, .second_derivatives = false});
  ExpectAtensError(
      [&] { loss({at::ones({3, 5}), at::full({3}, 5, at::kLong)}); });
  ExpectAtensError([&] { loss({at::ones({3, 5}), at::ones({4}, at::kLong)}); });
}

}  // namespace
}  // namespace sconce::internal::kernels
