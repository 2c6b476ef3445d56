#include "sconce/modules/kernels/bf16.h"

#include <gtest/gtest.h>
#include <torch/torch.h>

#include <array>
#include <cmath>
#include <vector>

#include "sconce/modules/device/autocast.h"
#include "sconce/modules/kernels/branch.h"
#include "sconce/modules/kernels/gemm.h"
#include "sconce/modules/kernels/mode.h"
#include "sconce/modules/kernels/node.h"
#include "sconce/modules/kernels/simd.h"

namespace sconce::internal::kernels {
namespace {

class Bf16Test : public testing::Test {
 protected:
  void SetUp() override {
    if (!Bf16ProductsPay())
      GTEST_SKIP() << "this processor leaves bf16 to ATen";
    torch::manual_seed(1);
  }
};

double ErrorOf(const at::Tensor& actual, const at::Tensor& expected) {
  return ((actual - expected).abs().max() / expected.abs().max())
      .item<double>();
}

at::Tensor RoundedProduct(const at::Tensor& a, const at::Tensor& b,
                          void (*multiply)(const Product&)) {
  const auto matrix = [](const at::Tensor& tensor) {
    return Matrix{tensor.data_ptr<float>(), tensor.stride(0), tensor.stride(1)};
  };
  at::Tensor c = at::empty({a.size(0), b.size(1)});
  multiply({.rows = a.size(0),
            .columns = b.size(1),
            .depth = a.size(1),
            .a = matrix(a),
            .b = matrix(b),
            .c = c.data_ptr<float>(),
            .c_stride = b.size(1),
            .terms = Terms::kRounded});
  return c;
}

// Contiguous, transposed, and with gaps both ways.
Tensors Layouts(int rows, int columns) {
  return {at::randn({rows, columns}), at::randn({columns, rows}).t(),
          at::randn({rows, columns, 2}).select(2, 1)};
}

TEST_F(Bf16Test, ProductsAreThoseOfAtensRoundedOperands) {
  const auto rounded = [](const at::Tensor& tensor) {
    return tensor.to(at::kBFloat16).to(at::kDouble);
  };
  for (const auto [rows, depth, columns] :
       std::vector<std::array<int, 3>>{{1, 1, 1},
                                       {7, 3, 10},
                                       {32, 64, 48},
                                       {5, 531, 333},
                                       {301, 67, 130},
                                       {33, 2307, 49}}) {
    for (const at::Tensor& a : Layouts(rows, depth)) {
      for (const at::Tensor& b : Layouts(depth, columns)) {
        const at::Tensor expected = rounded(a).mm(rounded(b));
        for (const int threads : {1, 3}) {
          at::set_num_threads(threads);
          EXPECT_LT(ErrorOf(RoundedProduct(a, b, Multiply), expected), 3e-6);
          EXPECT_LT(ErrorOf(RoundedProduct(a, b, MultiplyDeep), expected),
                    3e-6);
        }
      }
    }
  }
}

TEST_F(Bf16Test, NanReachesOnlyItsOwnRowAndColumn) {
  for (const at::Tensor& a : Layouts(9, 7)) {
    for (const at::Tensor& b : Layouts(7, 21)) {
      a[4][0] = NAN;
      b[6][17] = NAN;
      EXPECT_TRUE(
          at::equal(RoundedProduct(a, b, Multiply).isnan(), a.mm(b).isnan()));
    }
  }
}

Tensors BranchInputs(int wide, int inner) {
  Tensors in = {at::randn({5, 41, 22}), at::randn({22}),
                at::randn({22}),        at::randn({wide, 22}) / 8,
                at::randn({wide}),      at::randn({22, inner}) / 8,
                at::randn({22})};
  for (at::Tensor& tensor : in) tensor.requires_grad_();
  return in;
}

Branch BranchOf(const Tensors& in) {
  return {{in[1], in[2], 1e-3}, {in[3], in[4]}, {in[5], in[6]}};
}

TEST_F(Bf16Test, BranchesRoundUnderAutocastInBothPasses) {
  at::set_num_threads(2);
  const FastKernels kernels;
  for (const bool attends : {false, true}) {
    const Tensors in = BranchInputs(45, attends ? 15 : 45);
    const at::Tensor incoming = at::randn(in[0].sizes());
    const auto run = [&](at::ScalarType type) {
      const Autocast autocast(at::kCPU, type);
      const at::Tensor y =
          (attends ? AttentionBranch(in[0], BranchOf(in), 5, true, {})
                   : FeedForwardBranch(in[0], BranchOf(in), Curve::kGelu))
              .value();
      // The last bias's gradient comes from no product.
      Tensors results =
          torch::autograd::grad({y}, {in.begin(), in.end() - 1}, {incoming});
      results.push_back(y);
      return results;
    };
    const Tensors exact = run(at::kFloat);
    const Tensors mixed = run(at::kBFloat16);
    for (std::size_t i = 0; i < exact.size(); ++i) {
      EXPECT_EQ(mixed[i].scalar_type(), at::kFloat);
      EXPECT_GT(ErrorOf(mixed[i], exact[i]), 1e-4) << i;
      EXPECT_LT(ErrorOf(mixed[i], exact[i]), 1e-2) << i;
    }
  }
}

TEST_F(Bf16Test, BranchesDeclineFp16AndOlderInstructions) {
  const Tensors in = BranchInputs(45, 45);
  const auto is_taken = [&](at::ScalarType type) {
    const Autocast autocast(at::kCPU, type);
    return FeedForwardBranch(in[0], BranchOf(in), Curve::kGelu).has_value();
  };
  EXPECT_FALSE(is_taken(at::kBFloat16));
  const FastKernels kernels;
  EXPECT_FALSE(is_taken(at::kHalf));
  LimitInstructionSet(InstructionSet::kAvx2);
  EXPECT_FALSE(is_taken(at::kBFloat16));
  LimitInstructionSet(InstructionSet::kAvx512);
  EXPECT_TRUE(is_taken(at::kBFloat16));
}

}  // namespace
}  // namespace sconce::internal::kernels
