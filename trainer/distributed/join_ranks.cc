#include "sconce/trainer/distributed/join_ranks.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <memory>
#include <string>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/string_view.h"
#include "sconce/trainer/device/devices.h"
#include "sconce/trainer/distributed/data_parallel.h"
#include "sconce/trainer/distributed/distributed.h"
#include "sconce/trainer/distributed/fsdp/fully_sharded.h"
#include "sconce/trainer/distributed/launch/cluster.h"
#include "sconce/trainer/distributed/ranks.h"
#include "sconce/trainer/options/rank_counts.h"

namespace sconce::internal {
namespace {

// Each rank measures how busy the GPUs are at another moment, so those of one
// machine take the order of its first.
void AgreeOnGpuOrder(Ranks& ranks) {
  std::array<char, 256> host = {};
  gethostname(host.data(), host.size() - 1);
  const std::vector<std::string> machines = ranks.AllGather(absl::StrCat(
      host.data(), " ",
      absl::NullSafeStringView(std::getenv("CUDA_VISIBLE_DEVICES"))));
  const std::vector<std::string> orders = ranks.AllGather(
      std::string(LeastUsedGpus().begin(), LeastUsedGpus().end()));
  const std::string& order =
      orders[std::ranges::find(machines, machines[ranks.rank()]) -
             machines.begin()];
  SetLeastUsedGpus({order.begin(), order.end()});
}

}  // namespace

std::shared_ptr<Strategy> JoinRanks(const TrainerConfig& config) {
  const RankPlace place = LocateRank(config);
  SetThisRank(place);
  if (place.size == 1) {
    TORCH_CHECK(LocalProcessCount(config) == 1 && config.num_nodes() <= 1,
                "trainer.devices or trainer.num_nodes asks for several ranks, "
                "but this is one process; start it with a launcher, or "
                "call LaunchRanks in its main");
    return Strategy::SingleProcess();
  }
  // This comes first, so that an absent GPU is this rank's error, and no
  // mystery to all.
  CheckHasDevice(config);
  const std::shared_ptr<DataParallel> strategy =
      absl::EqualsIgnoreCase(config.strategy(), "fsdp")
          ? std::make_shared<FullySharded>(place, config)
          : std::make_shared<DataParallel>(place, config);
  if (strategy->Any(config.auto_select_gpus()))
    AgreeOnGpuOrder(*strategy->ranks());
  return strategy;
}

}  // namespace sconce::internal
