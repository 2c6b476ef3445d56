#include <gtest/gtest.h>
#include <torch/torch.h>

#include <cmath>
#include <functional>
#include <vector>

#include "sconce/modules/kernels/linear.h"
#include "sconce/modules/kernels/mode.h"
#include "sconce/modules/kernels/simd.h"
#include "sconce/modules/kernels/step/backward.h"
#include "sconce/modules/kernels/step/update.h"

namespace sconce::internal::kernels {
namespace {

using Tensors = std::vector<at::Tensor>;

Tensors Random(int seed) {
  at::manual_seed(seed);
  return {at::randn({}), at::randn({37}), at::randn({301, 173}).t(),
          at::randn({8, 5, 3, 3}).clone(at::MemoryFormat::ChannelsLast)};
}

Tensors Positive(int seed) {
  Tensors all = Random(seed);
  for (at::Tensor& tensor : all) tensor.abs_().add_(0.1);
  return all;
}

void ExpectClose(const Tensors& actual, const Tensors& expected) {
  for (std::size_t i = 0; i < expected.size(); ++i)
    EXPECT_TRUE(at::allclose(actual[i], expected[i], 2e-6, 2e-6)) << i;
}

void ForEachMachine(const std::function<void()>& check) {
  for (const int threads : {3, 1}) {
    at::set_num_threads(threads);
    for (const InstructionSet set :
         {InstructionSet::kBaseline, InstructionSet::kAvx2,
          InstructionSet::kAvx512}) {
      LimitInstructionSet(set);
      check();
    }
  }
}

void CompareAdam(bool decoupled) {
  const Tensors gradients = Random(1);
  const Tensors steps = {at::full({}, 1.0), at::full({}, 2.0),
                         at::full({}, 7.0), at::full({}, 5000.0)};
  const std::vector<Tensors> ours = {Random(2), Random(3), Positive(4)};
  const std::vector<Tensors> stock = {Random(2), Random(3), Positive(4)};
  ASSERT_TRUE(TryAdam({ours[0], gradients, ours[1], ours[2], steps, 0.1, 0.8,
                       0.99, 1e-3, 0.2, decoupled}));
  if (decoupled) {
    at::_fused_adamw_(stock[0], gradients, stock[1], stock[2], {}, steps, 0.1,
                      0.8, 0.99, 0.2, 1e-3, false, false);
  } else {
    at::_fused_adam_(stock[0], gradients, stock[1], stock[2], {}, steps, 0.1,
                     0.8, 0.99, 0.2, 1e-3, false, false);
  }
  for (int i = 0; i < 3; ++i) ExpectClose(ours[i], stock[i]);
}

TEST(UpdateTest, AdamAndAdamWMatchAten) {
  ForEachMachine([] {
    CompareAdam(/*decoupled=*/false);
    CompareAdam(/*decoupled=*/true);
  });
}

TEST(UpdateTest, AdamWOnlyShrinksALargeTableWhereAllIsZero) {
  at::manual_seed(1);
  const auto sparse = [] {
    return Tensors{at::rand({40000, 107}) * at::rand({40000, 1}).lt(0.3)};
  };
  const Tensors gradients = sparse();
  const Tensors steps = {at::full({}, 3.0)};
  const std::vector<Tensors> start = {
      {at::randn({40000, 107})}, sparse(), sparse()};
  const auto copy = [&] {
    std::vector<Tensors> all = start;
    for (Tensors& one : all) one[0] = one[0].clone();
    return all;
  };
  const std::vector<Tensors> stock = copy();
  at::_fused_adamw_(stock[0], gradients, stock[1], stock[2], {}, steps, 0.001,
                    0.8, 0.99, 0.2, 1e-3, false, false);
  ForEachMachine([&] {
    const std::vector<Tensors> ours = copy();
    ASSERT_TRUE(TryAdam({ours[0], gradients, ours[1], ours[2], steps, 0.001,
                         0.8, 0.99, 1e-3, 0.2, /*decoupled=*/true}));
    for (int i = 0; i < 3; ++i) ExpectClose(ours[i], stock[i]);
  });
}

void CompareSgd(double momentum, bool nesterov) {
  const Tensors gradients = Random(1);
  const auto state = [&] { return momentum > 0 ? Random(3) : Tensors(); };
  const std::vector<Tensors> ours = {Random(2), state()};
  const std::vector<Tensors> stock = {Random(2), state()};
  ASSERT_TRUE(
      TrySgd({ours[0], gradients, ours[1], 0.1, momentum, 0.2, nesterov}));
  at::_fused_sgd_(stock[0], gradients, stock[1], 0.2, momentum, 0.1, 0,
                  nesterov, false, false);
  for (int i = 0; i < 2; ++i) ExpectClose(ours[i], stock[i]);
}

TEST(UpdateTest, SgdMatchesAten) {
  ForEachMachine([] {
    CompareSgd(0, /*nesterov=*/false);
    CompareSgd(0.9, /*nesterov=*/false);
    CompareSgd(0.9, /*nesterov=*/true);
  });
}

TEST(UpdateTest, ClipsOnlyLargeGradientsAndSpreadsNan) {
  ForEachMachine([] {
    const Tensors ours = Random(1);
    const Tensors stock = Random(1);
    ASSERT_TRUE(TryClipByNorm(ours, 1e4));
    EXPECT_TRUE(ours[2].equal(stock[2]));
    ASSERT_TRUE(TryClipByNorm(ours, 100));
    at::_foreach_mul_(stock,
                      100 / at::stack(at::_foreach_norm(stock, 2, at::kDouble))
                                .norm()
                                .item<double>());
    ExpectClose(ours, stock);
    ours[0].fill_(NAN);
    ASSERT_TRUE(TryClipByNorm(ours, 100));
    EXPECT_TRUE(ours[1].isnan().all().item<bool>());
  });
}

TEST(UpdateTest, LeavesTheRestToAten) {
  const at::Tensor plain = at::ones({4, 4});
  for (const at::Tensor& odd :
       {at::ones({4}, at::kDouble), at::ones({4, 4}).select(1, 0),
        at::ones({4}, at::kMeta), at::ones({0})}) {
    EXPECT_FALSE(TryClipByNorm({plain, odd}, 1));
  }
  EXPECT_EQ(plain.sum().item<float>(), 16);
}

class ChainTest : public testing::Test {
 public:
  void SetUp() override {
    at::manual_seed(1);
    x = at::randn({5, 7});
    weight = at::randn({7, 7}).requires_grad_();
    bias = at::randn({7}).requires_grad_();
  }

  at::Tensor Hidden() const { return *LinearRelu(x, weight, bias); }

  // It uses the weight again.
  at::Tensor LossOf(const at::Tensor& hidden) const {
    return at::cross_entropy_loss(at::linear(hidden, weight), at::arange(5));
  }

  FastKernels kernels;
  at::Tensor x;
  at::Tensor weight;
  at::Tensor bias;
};

TEST_F(ChainTest, AccumulatesTheEnginesGradientsAndFreesTheGraph) {
  const Tensors once =
      torch::autograd::grad({LossOf(Hidden())}, {weight, bias});
  ASSERT_TRUE(TryBackwardAlongChain(LossOf(Hidden())));
  const at::Tensor loss = LossOf(Hidden());
  ASSERT_TRUE(TryBackwardAlongChain(loss));
  ExpectClose({weight.grad(), bias.grad()}, {2 * once[0], 2 * once[1]});
  EXPECT_THROW(TryBackwardAlongChain(loss), c10::Error);
}

TEST_F(ChainTest, LeavesHooksBranchesAndStockNodesToTheEngine) {
  const auto nothing = [](const at::Tensor& /*gradient*/) {};
  EXPECT_FALSE(TryBackwardAlongChain(LossOf(Hidden().sin())));
  const at::Tensor hidden = Hidden();
  EXPECT_FALSE(TryBackwardAlongChain(
      at::cross_entropy_loss(at::linear(hidden, hidden), at::arange(5))));
  hidden.register_hook(nothing);
  EXPECT_FALSE(TryBackwardAlongChain(LossOf(hidden)));
  const at::Tensor kept = Hidden();
  kept.retain_grad();
  EXPECT_FALSE(TryBackwardAlongChain(LossOf(kept)));
  bias.register_hook(nothing);
  EXPECT_FALSE(TryBackwardAlongChain(LossOf(Hidden())));
  EXPECT_FALSE(weight.grad().defined());
}

TEST_F(ChainTest, AGraphOutlivesAFusedUpdateButNoOtherChangeOfWhatItSaved) {
  const at::Tensor first = LossOf(Hidden());
  const at::Tensor second = LossOf(Hidden());
  ASSERT_TRUE(
      TrySgd({.parameters = {weight}, .gradients = {at::ones({7, 7})}}));
  EXPECT_TRUE(TryBackwardAlongChain(first));
  weight.detach().add_(1);
  EXPECT_THROW(TryBackwardAlongChain(second), c10::Error);
}

}  // namespace
}  // namespace sconce::internal::kernels
