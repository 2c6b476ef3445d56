#include "sconce/modules/testing/kernels.h"

#include <ATen/autocast_mode.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <torch/torch.h>

#include <array>
#include <cmath>
#include <stdexcept>
#include <thread>
#include <vector>

#include "sconce/modules/device/autocast.h"
#include "sconce/modules/kernels/activations.h"
#include "sconce/modules/kernels/branch.h"
#include "sconce/modules/kernels/linear.h"
#include "sconce/modules/kernels/mode.h"
#include "sconce/modules/kernels/node.h"
#include "sconce/modules/kernels/packed_attention.h"
#include "sconce/modules/kernels/parallel.h"
#include "sconce/modules/kernels/rotation.h"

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
                                       {1537, 33, 96},
                                       {2305, 17, 21}}) {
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

TEST_F(KernelsTest, ATransposedInputMayChangeInPlaceAfterAProduct) {
  const at::Tensor weight = at::randn({5, 5}).requires_grad_();
  const auto gradient = [&](bool fast) {
    const FastKernels kernels(fast);
    at::Tensor x = at::arange(30.0).view({2, 5, 3}).sin() * weight[0][0];
    x += at::matmul(x.transpose(1, 2), weight).transpose(1, 2);
    return torch::autograd::grad({x.sum()}, {weight}).front();
  };
  EXPECT_TRUE(gradient(true).allclose(gradient(false), 1e-4, 1e-4));
}

TEST_F(KernelsTest, ResultsHaveAtensStrides) {
  const at::Tensor heads = at::randn({4, 6, 16, 8});
  const auto strides = [](const at::Tensor& x, bool fast) {
    const FastKernels kernels(fast);
    return std::pair(at::silu(x).strides().vec(),
                     at::scaled_dot_product_attention(x, x, x).strides().vec());
  };
  for (const at::Tensor& x :
       {heads, heads.view({4, 16, 6, 8}).transpose(1, 2),
        heads.view({4, 16, 6, 8}).transpose(1, 2).slice(1, 0, 3)})
    EXPECT_EQ(strides(x, true), strides(x, false));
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

std::vector<Operation> Activations() {
  return {[](const Tensors& in) { return at::gelu(in[0]); },
          [](const Tensors& in) { return at::gelu(in[0], "tanh"); },
          [](const Tensors& in) { return at::silu(in[0]); }};
}

TEST_F(KernelsTest, ActivationsMatch) {
  for (const Operation& activation : Activations()) {
    ExpectMatchesAten(activation, {at::linspace(-1, 1, 40001)},
                      {.tolerance = 3e-7});
    ExpectMatchesAten(activation, {at::linspace(-12, 12, 1001)},
                      {.tolerance = 1e-6});
    ExpectMatchesAten(
        activation,
        {at::tensor({NAN, INFINITY, -INFINITY, 0.0f, 200.0f, -200.0f})},
        {.second_derivatives = false});
    const at::Tensor images =
        at::randn({2, 3, 5, 7}).contiguous(at::MemoryFormat::ChannelsLast);
    ExpectMatchesAten(activation, {images});
    ExpectMatchesAten(
        [&](const Tensors& in) {
          return activation({in[0].slice(1, 1, 4)}).sum();
        },
        {at::randn({3, 7})});
    const FastKernels kernels;
    EXPECT_EQ(activation({images}).strides(), images.strides());
  }
  ExpectAtensError([] { at::gelu(at::ones({2}), "other"); });
}

TEST_F(KernelsTest, AGradientThatIsHeldElsewhereIsNotOverwritten) {
  const FastKernels kernels;
  const at::Tensor result = at::gelu(Leaf({40}));
  at::Tensor held;
  result.register_hook(
      [&](const at::Tensor& gradient) { held = gradient.detach(); });
  (result * 2).sum().backward();
  EXPECT_TRUE(held.eq(2).all().item<bool>());
}

TEST_F(KernelsTest, GatedSiluMatches) {
  ExpectMatchesAten([](const Tensors& in) { return GatedSilu(in[0], in[1]); },
                    {at::randn({333, 101}), at::randn({101, 333}).t()});
  ExpectMatchesAten([](const Tensors& in) { return GatedSilu(in[0], in[0]); },
                    {at::randn({3})});
}

TEST_F(KernelsTest, ALinearLayerMakesAGatedProductAgainRatherThanKeepIt) {
  const Tensors given = {at::randn({3, 19, 37}), at::randn({3, 19, 37}),
                         at::randn({5, 37})};
  for (const bool is_changed : {false, true}) {
    ExpectMatchesAten(
        [&](const Tensors& in) {
          const at::Tensor product = GatedSilu(in[0], in[1]);
          if (is_changed) product.detach().mul_(2);
          return at::linear(product, in[2]);
        },
        given);
  }
  const FastKernels kernels;
  at::Tensor product = GatedSilu(given[0].clone().requires_grad_(), given[1]);
  const auto memory = product.storage().getWeakStorageImpl();
  const at::Tensor result =
      at::linear(product, given[2].clone().requires_grad_());
  product.reset();
  EXPECT_TRUE(memory.expired());
}

TEST_F(KernelsTest, NormsMatch) {
  for (const auto [rows, width] :
       std::vector<std::array<int, 2>>{{1, 3}, {5, 32}, {700, 77}}) {
    const Tensors in = {at::randn({width, rows}).t() + 2, at::randn({width}),
                        at::randn({width})};
    const auto shape = in[1].sizes();
    ExpectMatchesAten(
        [&](const Tensors& in) {
          return at::layer_norm(in[0], shape, in[1], in[2]);
        },
        in);
    ExpectMatchesAten(
        [&](const Tensors& in) { return at::layer_norm(in[0], shape); },
        {in[0]});
    ExpectMatchesAten(
        [&](const Tensors& in) {
          return at::rms_norm(in[0], shape, in[1], 0.1);
        },
        {in[0], in[1]});
    ExpectMatchesAten(
        [&](const Tensors& in) { return at::rms_norm(in[0], shape); }, {in[0]});
  }
  const auto over_two = [](const Tensors& in) {
    return at::layer_norm(in[0], {3, 7}, in[1]);
  };
  const Tensors in = {at::randn({2, 3, 7}), at::randn({3, 7})};
  ExpectMatchesAten(over_two, in);
  in[0][1][1][1] = INFINITY;
  ExpectMatchesAten(over_two, in, {.second_derivatives = false});
  ExpectAtensError([&] { over_two({at::ones({7, 3}), in[1]}); });
  ExpectAtensError([&] { over_two({in[0], at::ones({21})}); });
}

TEST_F(KernelsTest, EmbeddingMatches) {
  const at::Tensor indices = at::randint(11, {300, 5}, at::kLong).t();
  for (const int padding : {-1, 3}) {
    ExpectMatchesAten(
        [&](const Tensors& in) {
          return at::embedding(in[0], indices, padding);
        },
        {at::randn({13, 37})});
  }
  ExpectAtensError([&] { at::embedding(at::ones({5, 2}), indices); });
}

TEST_F(KernelsTest, RotationMatches) {
  const at::Tensor cosines = at::randn({70, 1, 38});
  const at::Tensor sines = at::randn({70, 1, 38});
  ExpectMatchesAten(
      [&](const Tensors& in) {
        return Rotate(in[0], cosines.to(in[0]), sines.to(in[0]));
      },
      {at::randn({5, 70, 3, 38})});
}

// ATen's own CPU attention has no second derivative.
constexpr Comparison kOnce = {.second_derivatives = false};

TEST_F(KernelsTest, AttentionMatches) {
  for (const auto [queries, keys, width, shared] :
       std::vector<std::array<int, 4>>{{8, 1, 1, 4},
                                       {64, 64, 32, 4},
                                       {19, 45, 7, 2},
                                       {77, 30, 20, 1},
                                       {150, 150, 72, 2}}) {
    const Tensors in = {at::randn({3, queries, 4, width}).transpose(1, 2),
                        at::randn({3, shared, keys, width}),
                        at::randn({3, shared, width, keys}).transpose(2, 3)};
    for (const bool causal : {false, true}) {
      const std::optional<double> scale =
          causal ? std::nullopt : std::optional(0.2);
      ExpectMatchesAten(
          [&](const Tensors& in) {
            return at::scaled_dot_product_attention(
                in[0], in[1], in[2], {}, 0, causal, scale, /*enable_gqa=*/true);
          },
          in, kOnce);
    }
  }
}

TEST_F(KernelsTest, PackedAttentionMatchesEachSequenceAlone) {
  const std::vector<std::int64_t> starts = {0, 1, 20, 23, 100};
  for (const bool causal : {false, true}) {
    ExpectMatchesAten(
        [&](const Tensors& in) {
          if (FastKernels::enabled())
            return PackedAttention(in[0], in[1], in[2],
                                   {.starts = starts, .causal = causal})
                .value();
          Tensors parts;
          for (std::size_t i = 1; i < starts.size(); ++i) {
            const auto of = [&](int input) {
              return in[input].slice(2, starts[i - 1], starts[i]);
            };
            parts.push_back(at::scaled_dot_product_attention(
                of(0), of(1), of(2), {}, 0, causal, {}, /*enable_gqa=*/true));
          }
          return at::cat(parts, 2);
        },
        {at::randn({1, 100, 6, 13}).transpose(1, 2), at::randn({1, 2, 100, 13}),
         at::randn({1, 2, 100, 13})},
        {.second_derivatives = false});
  }
}

TEST_F(KernelsTest, PackedAttentionDropsTheSameWeightsBothWays) {
  const auto attend = [](const Tensors& in) {
    at::manual_seed(5);
    return PackedAttention(in[0], in[1], in[2],
                           {.starts = {0, 37}, .dropout = 0.25})
        .value();
  };
  const Tensors in = {at::randn({1, 3, 37, 37}) / 2, at::randn({1, 3, 37, 37}),
                      at::randn({1, 3, 37, 37})};
  // With the identity as values, the result is the weights that were kept.
  const at::Tensor kept = [&] {
    const FastKernels kernels;
    return attend({in[0], in[1], at::eye(37).repeat({1, 3, 1, 1})}) != 0;
  }();
  EXPECT_NEAR(kept.to(at::kDouble).mean().item<double>(), 0.75, 0.02);
  ExpectMatchesAten(
      [&](const Tensors& in) {
        if (FastKernels::enabled()) return attend(in);
        const at::Tensor scores = in[0].matmul(in[1].mT()) / std::sqrt(37.0);
        return (scores.softmax(3) * kept / 0.75).matmul(in[2]);
      },
      in);
}

TEST_F(KernelsTest, AttentionTakesMasksOfEveryShape) {
  const Tensors in = {at::randn({3, 4, 70, 9}), at::randn({3, 2, 21, 9}),
                      at::randn({3, 2, 21, 9})};
  const at::Tensor blind = at::rand({70, 21}) < 0.7;
  blind[5] = false;
  for (const at::Tensor& mask :
       {blind, at::rand({3, 1, 1, 21}) < 0.7, at::randn({3, 4, 21, 70}).mT(),
        at::randn({1, 4, 70, 1})}) {
    ExpectMatchesAten(
        [&](const Tensors& in) {
          return at::scaled_dot_product_attention(
              in[0], in[1], in[2],
              mask.is_floating_point() ? mask.to(in[0].dtype()) : mask, 0,
              /*is_causal=*/false, 0.4, /*enable_gqa=*/true);
        },
        in, kOnce);
  }
}

TEST_F(KernelsTest, AttentionDropsOtherWeightsInEachHeadUnderAMask) {
  const at::Tensor real =
      at::arange(19).lt(at::tensor({19, 12, 15}).view({3, 1, 1, 1}));
  const auto attend = [&](const Tensors& in) {
    at::manual_seed(5);
    return at::scaled_dot_product_attention(in[0], in[1], in[2], real, 0.25);
  };
  const Tensors in = {at::randn({3, 2, 151, 19}), at::randn({3, 2, 19, 19}),
                      at::randn({3, 2, 19, 19})};
  const at::Tensor kept = [&] {
    const FastKernels kernels;
    return attend({in[0], in[1], at::eye(19).repeat({3, 2, 1, 1})}) != 0;
  }();
  EXPECT_FALSE(kept[0][0].equal(kept[0][1]));
  ExpectMatchesAten(
      [&](const Tensors& in) {
        if (FastKernels::enabled()) return attend(in);
        const at::Tensor scores = in[0].matmul(in[1].mT()) / std::sqrt(19.0);
        return (scores.masked_fill(~real, -INFINITY).softmax(3) * kept / 0.75)
            .matmul(in[2]);
      },
      in);
}

TEST_F(KernelsTest, DropoutDropsIndependentlyAndTheSameBothWays) {
  const auto kept_with = [](int seed) {
    const FastKernels kernels;
    at::manual_seed(seed);
    return at::dropout(at::ones({301, 257}), 0.3, /*train=*/true)
        .ne(0)
        .to(at::kDouble);
  };
  const at::Tensor kept = kept_with(5);
  EXPECT_NEAR(kept.mean().item<double>(), 0.7, 0.01);
  for (const at::Tensor& other :
       {kept_with(6), kept.roll(1, 0), kept.roll(1, 1)})
    EXPECT_NEAR((kept * other).mean().item<double>(), 0.49, 0.01);
  ExpectMatchesAten(
      [&](const Tensors& in) {
        at::manual_seed(5);
        return (FastKernels::enabled() ? at::dropout(in[0], 0.3, /*train=*/true)
                                       : in[0] * kept / 0.7)
            .sin();
      },
      {at::randn({301, 257})});
}

TEST_F(KernelsTest, AWeightsGradientMayHaveRowsThatEvictEachOther) {
  ExpectMatchesAten([](const Tensors& in) { return at::linear(in[0], in[1]); },
                    {at::randn({301, 77}), at::randn({512, 77})});
}

TEST_F(KernelsTest, SkipsOnlyLargeDrawsAndOnlyForAWhile) {
  {
    const SkipLargeDraws skip;
    EXPECT_FALSE(torch::nn::Linear(256, 256)->weight.any().item<bool>());
    EXPECT_TRUE(torch::nn::Linear(255, 256)->weight.any().item<bool>());
  }
  EXPECT_TRUE(torch::nn::Linear(256, 256)->weight.any().item<bool>());
}

// x, and then weight and bias of a norm and of two linear layers, which are
// stored in opposite ways.
Tensors BranchInputs(int width, int wide, int inner) {
  return {at::randn({5, 41, width}), at::randn({width}),
          at::randn({width}),        at::randn({wide, width}) / 8,
          at::randn({wide}),         at::randn({inner, width}) / 8,
          at::randn({width})};
}

Branch BranchOf(const Tensors& in) {
  return {{in[1], in[2], 1e-3}, {in[3], in[4], true}, {in[5], in[6], false}};
}

at::Tensor StockBranch(const Tensors& in, const Operation& inner) {
  const at::Tensor normed =
      at::layer_norm(in[0], in[1].sizes(), in[1], in[2], 1e-3);
  return in[0] + at::linear(inner({at::linear(normed, in[3], in[4])}),
                            in[5].t(), in[6]);
}

TEST_F(KernelsTest, FeedForwardBranchMatches) {
  for (const Curve curve : {Curve::kGelu, Curve::kTanhGelu, Curve::kSilu}) {
    const int wide = curve == Curve::kGelu ? 811 : 20;
    ExpectMatchesAten(
        [&](const Tensors& in) {
          if (FastKernels::enabled())
            return FeedForwardBranch(in[0], BranchOf(in), curve).value();
          return StockBranch(in, Activations()[static_cast<int>(curve)]);
        },
        BranchInputs(37, wide, wide));
  }
}

TEST_F(KernelsTest, BranchWithoutNormAndResidualMatches) {
  const Tensors all = BranchInputs(37, 90, 90);
  ExpectMatchesAten(
      [](const Tensors& in) {
        if (!FastKernels::enabled())
          return at::linear(at::gelu(at::linear(in[0], in[1], in[2])),
                            in[3].t());
        return FeedForwardBranch(in[0],
                                 {{}, {in[1], in[2]}, {in[3], {}, false}},
                                 Curve::kGelu)
            .value();
      },
      {all[0], all[3], all[4], all[5]});
}

TEST_F(KernelsTest, AttentionBranchMatches) {
  ExpectMatchesAten(
      [](const Tensors& in) {
        if (FastKernels::enabled())
          return AttentionBranch(in[0], BranchOf(in), 5, true, {}).value();
        return StockBranch(in, [](const Tensors& joined) {
          const Tensors parts =
              joined[0].unflatten(2, {3, -1, 5}).transpose(1, 3).unbind(2);
          return at::scaled_dot_product_attention(parts[0], parts[1], parts[2],
                                                  {}, 0, true)
              .transpose(1, 2)
              .flatten(2);
        });
      },
      BranchInputs(22, 45, 15), kOnce);
}

TEST_F(KernelsTest, ResultsDoNotDependOnHowThreadsShareTheWork) {
  const FastKernels kernels;
  const Tensors in = BranchInputs(150, 811, 811);
  const auto run = [&](int threads) {
    at::set_num_threads(threads);
    return FeedForwardBranch(in[0], BranchOf(in), Curve::kGelu).value();
  };
  const at::Tensor alone = run(1);
  for (const int threads : {2, 5, 2})
    EXPECT_TRUE(at::equal(run(threads), alone));
}

TEST_F(KernelsTest, AttentionPassesOnNanAndLeavesLearntMasksToAten) {
  const Tensors in = {at::randn({3, 2, 9, 4}), at::randn({3, 2, 9, 4}),
                      at::randn({3, 2, 9, 4})};
  ExpectMatchesAten(
      [&](const Tensors& in) {
        return at::scaled_dot_product_attention(in[0], in[1], in[2], in[3]);
      },
      {in[0], in[1], in[2], at::randn({9, 9})},
      {.replaced = false, .second_derivatives = false});
  const auto attend = [](const Tensors& in) {
    return at::scaled_dot_product_attention(in[0], in[1], in[2]);
  };
  in[1][0][0][3][1] = NAN;
  ExpectMatchesAten(attend, in, kOnce);
  ExpectAtensError([&] { attend({in[0], at::ones({3, 2, 9, 5}), in[2]}); });
}

}  // namespace
}  // namespace sconce::internal::kernels
