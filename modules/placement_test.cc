#include "sconce/modules/device/placement.h"

#include "sconce/base/testing/helpers.h"

namespace sconce::test {
namespace {

TEST(PlacementTest, OnlyCopiesToAGpuDoNotBlock) {
  using internal::CanCopyWithoutBlocking;
  EXPECT_TRUE(CanCopyWithoutBlocking(at::kCPU, at::kCUDA));
  EXPECT_TRUE(CanCopyWithoutBlocking({at::kCUDA, 0}, {at::kCUDA, 1}));
  EXPECT_FALSE(CanCopyWithoutBlocking(at::kCUDA, at::kCPU));
  EXPECT_FALSE(CanCopyWithoutBlocking(at::kCPU, at::kMPS));
  EXPECT_FALSE(CanCopyWithoutBlocking(at::kCPU, at::kCPU));
}

}  // namespace
}  // namespace sconce::test
