// The tests in tools/gpu cover the rest, on a fake GPU.

#include "sconce/trainer/device/devices.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "sconce/base/status.h"
#include "sconce/trainer/device/gpus.h"
#include "sconce/trainer/distributed/join_ranks.h"
#include "sconce/trainer/testing/fake_gpu.h"
#include "sconce/trainer/testing/ranks.h"

namespace sconce::internal {
namespace {

TEST(DevicesTest, RanksThatSawOtherLoadsStillTakeAGpuEach) {
  EXPECT_THAT(OnRanks(2,
                      [](int rank) {
                        fake_gpu::Install();
                        SetLeastUsedGpus({1 - rank, rank});
                        TrainerConfig config;
                        config.set_auto_select_gpus(true);
                        const std::shared_ptr<Strategy> strategy =
                            JoinRanks(config);
                        TORCH_CHECK(ChooseDevice(config) == Gpu(1 - rank));
                        return absl::OkStatus();
                      }),
              testing::Each(absl::OkStatus()));
}

TEST(DevicesTest, NamesEveryOperationThatIsNotDeterministic) {
  const at::Tensor values = at::ones({1, 1, 2, 2});
  const at::Tensor places = at::zeros({1, 1, 2, 2}, at::kLong);
  EXPECT_THAT(NondeterministicOperations([&] {
                values.clone().put_(places, values);
                at::max_unpool2d(values, places, {4, 4});
                values.sum();
              }),
              testing::ElementsAre(testing::HasSubstr("max_unpool"), "put_"));
  EXPECT_FALSE(at::globalContext().deterministicAlgorithms());
}

}  // namespace
}  // namespace sconce::internal
