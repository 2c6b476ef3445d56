#include "sconce/trainer/logging/speed.h"

#include <ATen/autocast_mode.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <vector>

namespace sconce::internal {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;
using ::testing::Pair;

at::Tensor Trained(at::IntArrayRef shape) {
  return at::ones(shape).requires_grad_();
}

TEST(CountFlopsTest, CountsOnlyTheGradientsThatAreWanted) {
  constexpr int kProduct = 2 * 6 * 4 * 5;
  const auto count = [](const at::Tensor& weight) {
    return CountFlops([&] {
      at::linear(Trained({2, 3, 4}), weight, at::ones(5)).sum().backward();
    });
  };
  EXPECT_EQ(count(Trained({5, 4})), 3 * kProduct);
  EXPECT_EQ(count(at::ones({5, 4})), 2 * kProduct);
}

TEST(CountFlopsTest, CountsOnceUnderAutocast) {
  at::autocast::set_autocast_enabled(at::kCPU, true);
  EXPECT_EQ(CountFlops([] { at::mm(at::ones({3, 4}), at::ones({4, 5})); }),
            120);
  at::autocast::set_autocast_enabled(at::kCPU, false);
}

TEST(CountFlopsTest, CountsConvolutionsAndAttention) {
  EXPECT_EQ(CountFlops([] {
              at::conv2d(at::ones({1, 2, 5, 5}), Trained({4, 2, 3, 3}))
                  .sum()
                  .backward();
            }),
            2 * 2 * (4 * 3 * 3) * (2 * 3 * 3));
  EXPECT_EQ(CountFlops([] {
              at::conv_transpose2d(Trained({1, 2, 5, 5}), Trained({2, 4, 3, 3}))
                  .sum()
                  .backward();
            }),
            3 * 2 * (2 * 5 * 5) * (4 * 3 * 3));
  const at::Tensor keys = Trained({1, 2, 7, 8});
  EXPECT_EQ(CountFlops([&] {
              at::scaled_dot_product_attention(Trained({1, 2, 5, 8}), keys,
                                               keys)
                  .sum()
                  .backward();
            }),
            3 * 2 * (2 * 5 * 7) * (8 + 8));
}

TEST(PeakFlopsTest, KnowsOnlyWholeGpusOfItsList) {
  EXPECT_EQ(PeakFlops("cuda:0 (NVIDIA H100 80GB HBM3, 79.2 GiB)"), 989e12);
  EXPECT_EQ(PeakFlops("cuda:0 (NVIDIA H100 PCIe, 79.2 GiB)"), 756e12);
  for (const char* const device :
       {"cpu", "cuda:0 (NVIDIA RTX A1000, 8.0 GiB)",
        "cuda:0 (NVIDIA A100-SXM4-40GB MIG 1g.5gb, 4.8 GiB)"})
    EXPECT_EQ(PeakFlops(device), 0) << device;
}

TEST(SpeedMeterTest, GivesTheRatesOfAllRanksOverASecondOrMore) {
  SpeedMeter meter({.ranks = 2, .has_tokens = true, .peak_flops = 100}, 10);
  const auto learn = [&](int tokens) {
    const std::vector<SizedBatch> batches = {
        {{{"input", at::ones({2, tokens})}}, 2}};
    meter.Measure(batches,
                  [&] { at::mm(at::ones({2 * tokens, 1}), at::ones({1, 5})); });
  };
  learn(3);
  EXPECT_THAT(meter.Take(10.5, /*is_last=*/false), IsEmpty());
  learn(7);
  EXPECT_THAT(meter.Take(14, /*is_last=*/false),
              ElementsAre(Pair(kSampleRateName, 2), Pair(kShareOfPeakName, 0.5),
                          Pair(kTokenRateName, 10)));
  EXPECT_THAT(meter.Take(14.25, /*is_last=*/true), IsEmpty());
  learn(1);
  EXPECT_EQ(meter.Take(14.5, /*is_last=*/true).at(kSampleRateName), 8);
}

}  // namespace
}  // namespace sconce::internal
