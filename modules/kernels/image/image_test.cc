#include <gtest/gtest.h>
#include <torch/torch.h>

#include <cmath>
#include <cstdint>
#include <utility>
#include <vector>

#include "sconce/modules/kernels/epilogue.h"
#include "sconce/modules/kernels/image/convolution.h"
#include "sconce/modules/kernels/mode.h"
#include "sconce/modules/testing/kernels.h"

namespace sconce::internal::kernels {
namespace {

using Tensors = std::vector<at::Tensor>;
using Sizes = std::vector<std::int64_t>;
constexpr at::MemoryFormat kLast = at::MemoryFormat::ChannelsLast;
constexpr at::MemoryFormat kFirst = at::MemoryFormat::Contiguous;

at::Tensor Images(const Sizes& shape, at::MemoryFormat format = kLast) {
  return at::randn(shape).clone(format);
}

// Sums of their products are exact, and often tie.
at::Tensor Integers(const Sizes& shape, at::MemoryFormat format = kLast) {
  return at::randint(-2, 3, shape, at::kFloat).clone(format);
}

class ImageTest : public testing::Test {
 protected:
  void SetUp() override { at::manual_seed(1); }
};

struct Conv {
  Sizes input;
  Sizes weight;
  Sizes padding = {0};
  Sizes stride = {1};
};

TEST_F(ImageTest, ConvolutionMatchesAten) {
  const Conv cases[] = {
      {{3, 5, 9, 7}, {7, 5, 3, 3}, {1}},
      {{2, 2, 6, 5}, {1, 2, 1, 1}},
      {{2, 1, 6, 5}, {3, 1, 3, 2}},
      {{4, 3, 33, 31}, {37, 3, 7, 7}, {3}, {2}},
      {{3, 19, 11, 10}, {83, 19, 2, 5}, {0, 4}, {3, 2}},
      // Pixels that no tap reaches, and taps that reach no pixel.
      {{5, 70, 6, 7}, {33, 70, 1, 1}, {0}, {2}},
      {{9, 70, 31, 14}, {13, 70, 1, 1}, {0}, {3, 1}},
      {{2, 9, 11, 12}, {33, 9, 2, 1}, {0}, {3, 2}},
      {{7, 130, 1, 2}, {121, 130, 3, 3}, {1}},
      // Winograd's, with ragged tiles in one slice or several, and many rounds.
      {{2, 67, 23, 26}, {65, 67, 3, 3}, {1}},
      {{3, 64, 61, 50}, {69, 64, 3, 3}, {2, 0}},
      // A matrix product, with few outputs and with many pixels.
      {{5, 37, 21, 19}, {9, 37, 1, 1}},
      // Tasks with pixels of their own.
      {{5, 4, 29, 30}, {17, 4, 3, 3}, {1}}};
  for (const Conv& conv : cases) {
    ExpectMatchesAten(
        [&](const Tensors& in) {
          return at::conv2d(in[0], in[1], in[2], conv.stride, conv.padding);
        },
        {Images(conv.input), Images(conv.weight), at::randn(conv.weight[0])},
        {.tolerance = 1e-5});
  }
}

TEST_F(ImageTest, DepthwiseConvolutionMatchesAten) {
  const Conv cases[] = {{{3, 5, 9, 7}, {5, 1, 3, 3}, {1}},
                        {{2, 215, 14, 13}, {215, 1, 5, 5}, {2}, {2}},
                        {{5, 48, 2, 17}, {48, 1, 7, 2}, {3, 0}, {1, 3}},
                        {{3, 19, 40, 33}, {19, 1, 3, 4}, {0, 3}}};
  for (const Conv& conv : cases) {
    ExpectMatchesAten(
        [&](const Tensors& in) {
          return at::conv2d(in[0], in[1], in[2], conv.stride, conv.padding, 1,
                            conv.input[1]);
        },
        {Images(conv.input), Images(conv.weight), at::randn(conv.weight[0])},
        {.tolerance = 1e-5});
  }
  ExpectMatchesAten(
      [](const Tensors& in) {
        return at::conv2d(in[0], in[1], {}, 1, Sizes{0}, 1, /*groups=*/3);
      },
      {Images({2, 3, 5, 5}), Images({6, 1, 2, 2})}, {.replaced = false});
}

TEST_F(ImageTest, SqueezeAndExcitationMatchAten) {
  for (const bool pools : {true, false}) {
    ExpectMatchesAten(
        [&](const Tensors& in) {
          const at::Tensor x = in[0].sin();
          return pools ? x * at::adaptive_avg_pool2d(x, {1, 1}).sigmoid()
                       : (x.mean({-1, 2}, /*keepdim=*/true).sigmoid() * x) +
                             in[0];
        },
        {Images({5, 37, 19, 17})});
  }
  // Here the gradient has its channels last too.
  ExpectMatchesAten(
      [](const Tensors& in) { return at::conv2d(in[0] * in[1], in[2]); },
      {Images({5, 37, 19, 17}), at::randn({5, 37, 1, 1}),
       Images({3, 37, 1, 1})},
      {.tolerance = 1e-5});
}

TEST_F(ImageTest, ConvolutionKeepsAtensLayoutsAndErrors) {
  const Operation plain = [](const Tensors& in) {
    return at::conv2d(in[0], in[1]);
  };
  ExpectMatchesAten(plain,
                    {Images({2, 3, 5, 5}, kFirst), Images({4, 3, 2, 2})});
  ExpectMatchesAten(plain,
                    {Images({2, 3, 5, 5}), Images({4, 3, 2, 2}, kFirst)});
  ExpectMatchesAten(
      plain, {Images({2, 3, 5, 5}, kFirst), Images({4, 3, 2, 2}, kFirst)},
      {.replaced = false});
  ExpectMatchesAten(
      [](const Tensors& in) {
        return at::conv2d(in[0], in[1], {}, 1, Sizes{0}, /*dilation=*/2);
      },
      {Images({2, 3, 5, 5}), Images({4, 3, 2, 2})}, {.replaced = false});
  ExpectAtensError(
      [&] { plain({Images({2, 3, 5, 5}), Images({4, 2, 2, 2})}); });
  ExpectAtensError(
      [&] { plain({Images({2, 3, 5, 5}), Images({4, 3, 6, 2})}); });
}

Operation Pooled(const Sizes& padding, at::MemoryFormat format) {
  return [=](const Tensors& in) {
    const at::Tensor bias = in.size() > 2 ? in[2] : at::Tensor();
    if (auto fused = ConvPoolRelu(in[0], in[1], bias, padding, format))
      return *fused;
    return at::max_pool2d(at::conv2d(in[0], in[1], bias, 1, padding), 2).relu();
  };
}

TEST_F(ImageTest, ConvPoolReluMatchesAtenWithTies) {
  const Conv cases[] = {{{5, 1, 23, 21}, {7, 1, 3, 3}, {1}},
                        {{7, 3, 20, 19}, {70, 3, 5, 3}, {2, 0}},
                        {{37, 13, 5, 4}, {33, 13, 3, 3}, {1}},
                        {{4, 48, 7, 6}, {64, 48, 3, 3}, {1}},
                        {{1, 35, 2, 2}, {1, 35, 1, 1}}};
  for (const Conv& conv : cases) {
    for (const at::MemoryFormat format : {kFirst, kLast}) {
      Tensors inputs = {Integers(conv.input, format),
                        Integers(conv.weight, format)};
      if (format == kLast) inputs.push_back(Integers({conv.weight[0]}, kFirst));
      ExpectMatchesAten(Pooled(conv.padding, format), inputs,
                        {.tolerance = 1e-5});
    }
  }
}

TEST_F(ImageTest, ConvPoolReluPassesNanOnAndTakesFrozenInputs) {
  const at::Tensor x = Integers({2, 16, 6, 6});
  const at::Tensor weight = Integers({5, 16, 3, 3});
  const Operation pooled = Pooled({1}, kLast);
  ExpectMatchesAten(
      [&](const Tensors& in) { return pooled({x.to(in[0].dtype()), in[0]}); },
      {weight});
  ExpectMatchesAten(
      [&](const Tensors& in) {
        return pooled({in[0], weight.to(in[0].dtype())});
      },
      {x});
  x[1][3][2][2] = NAN;
  const at::Tensor expected = pooled({x, weight});
  const FastKernels kernels;
  EXPECT_TRUE(
      at::allclose(pooled({x, weight}), expected, 0, 0, /*equal_nan=*/true));
  EXPECT_TRUE(expected.isnan().any().item<bool>());
}

TEST_F(ImageTest, MaxPoolMatchesAtenWithTiesNanAndInfinities) {
  struct Pool {
    Sizes input, kernel, stride, padding;
  };
  const Pool cases[] = {{{3, 5, 9, 7}, {2}, {}, {0}},
                        {{5, 37, 21, 22}, {3}, {2}, {1}},
                        {{2, 16, 5, 18}, {2, 16}, {3, 1}, {1, 8}}};
  for (const Pool& pool : cases) {
    const Operation operation = [&](const Tensors& in) {
      return at::max_pool2d(in[0], pool.kernel, pool.stride, pool.padding);
    };
    const at::Tensor x = Integers(pool.input);
    ExpectMatchesAten([&](const Tensors& in) { return operation(in).square(); },
                      {x});
    x.masked_fill_(at::rand(pool.input) < 0.1, NAN);
    x[0][1] = -INFINITY;
    ExpectMatchesAten(operation, {x}, {.second_derivatives = false});
  }
  ExpectMatchesAten([](const Tensors& in) { return at::max_pool2d(in[0], 2); },
                    {Images({2, 3, 5, 5}, kFirst)}, {.replaced = false});
  ExpectAtensError(
      [] { at::max_pool2d(Images({2, 3, 5, 5}), 2, 2, /*padding=*/2); });
  ExpectAtensError([] { at::max_pool2d(Images({2, 3, 5, 5}), 6); });
}

at::Tensor Normalize(const Tensors& in, const at::Tensor& mean = {},
                     const at::Tensor& variance = {}) {
  const bool affine = in.size() > 1;
  return at::batch_norm(in[0], affine ? in[1] : at::Tensor(),
                        affine ? in[2] : at::Tensor(), mean, variance,
                        /*training=*/true, 0.3, 1e-5, false);
}

TEST_F(ImageTest, BatchNormMatchesAten) {
  const Operation operation = [](const Tensors& in) { return Normalize(in); };
  for (const at::Tensor& x :
       {Images({3, 5, 3, 7}), Images({5, 37, 19, 17}) * 3 + 7,
        at::randn({19, 33}).t()}) {
    ExpectMatchesAten(operation,
                      {x, at::randn(x.size(1)), at::randn(x.size(1))},
                      {.tolerance = 2e-5});
    ExpectMatchesAten(operation, {x}, {.tolerance = 2e-5});
  }
  ExpectAtensError(
      [] { Normalize({Images({3, 5, 3, 7}), at::ones(4), at::ones(5)}); });
}

TEST_F(ImageTest, BatchNormDoesAnEpilogue) {
  using Activation = Epilogue::Activation;
  for (const auto& [activation, adds] : {std::pair(Activation::kRelu, false),
                                         {Activation::kRelu, true},
                                         {Activation::kSilu, false}}) {
    // The convolution gives it a gradient with its channels last.
    for (const bool is_last : {false, true}) {
      const Operation operation = [&, kind = activation,
                                   has_residual = adds](const Tensors& in) {
        const at::Tensor residual = has_residual ? in[0].cos() : at::Tensor();
        const Epilogue epilogue(kind, residual);
        at::Tensor y = Normalize(in);
        EXPECT_EQ(epilogue.is_done(), FastKernels::enabled());
        if (!epilogue.is_done() && has_residual) y = y + residual;
        if (!epilogue.is_done())
          y = kind == Activation::kRelu ? y.relu() : at::silu(y);
        return is_last ? y : at::conv2d(y, in[1].view({1, -1, 1, 1}));
      };
      ExpectMatchesAten(
          operation,
          {Images({5, 37, 11, 17}) * 3 + 1, at::randn(37), at::randn(37)},
          {.tolerance = 2e-5});
    }
  }
}

TEST_F(ImageTest, BatchNormTracksStatisticsFarFromZero) {
  const at::Tensor x = Images({9, 21, 13, 20}) + 1000;
  const Tensors expected = {at::ones(21, at::kDouble),
                            at::ones(21, at::kDouble)};
  Normalize({x.to(at::kDouble)}, expected[0], expected[1]);
  const FastKernels kernels;
  const Tensors actual = {at::ones(21), at::ones(21)};
  Normalize({x}, actual[0], actual[1]);
  for (int i = 0; i < 2; ++i)
    EXPECT_TRUE(at::allclose(actual[i].to(at::kDouble), expected[i], 2e-5, 0));
}

}  // namespace
}  // namespace sconce::internal::kernels
