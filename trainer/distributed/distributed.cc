#include "sconce/trainer/distributed/distributed.h"

#include <ATen/Parallel.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <string>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "sconce/base/context.h"
#include "sconce/base/status.h"
#include "sconce/trainer/device/devices.h"
#include "sconce/trainer/device/gpus.h"
#include "sconce/trainer/distributed/launch/cluster.h"
#include "sconce/trainer/distributed/launch/cores.h"
#include "sconce/trainer/distributed/launch/supervisor.h"
#include "sconce/trainer/options/rank_counts.h"

namespace sconce {
namespace {

RankPlace& Place() {
  static auto* const kPlace = new RankPlace();
  return *kPlace;
}

int NodeRank(const TrainerConfig& config) {
  if (config.num_nodes() <= 1) return 0;
  for (const char* const name : {"NODE_RANK", "MASTER_ADDR", "MASTER_PORT"}) {
    TORCH_CHECK(
        std::getenv(name) != nullptr, "trainer.num_nodes is ",
        config.num_nodes(),
        ", which needs torchrun, SLURM or mpirun, or NODE_RANK, MASTER_ADDR "
        "and MASTER_PORT on each machine");
  }
  const int node = internal::NumberInEnvironment("NODE_RANK");
  TORCH_CHECK(node < config.num_nodes(), "NODE_RANK is ", node,
              ", but trainer.num_nodes is ", config.num_nodes(),
              "; it counts from 0");
  return node;
}

// What differs from this process's environment, for each local rank.
std::vector<internal::Variables> VariablesOfRanks(const TrainerConfig& config,
                                                  int store_file) {
  constexpr int kMostProcesses = 1024;
  const int count = internal::LocalProcessCount(config);
  TORCH_CHECK(count <= kMostProcesses, "trainer.devices is ", count,
              ", but one machine takes at most ", kMostProcesses);
  const std::int64_t nodes = std::max(config.num_nodes(), 1);
  internal::Variables shared = {
      {"WORLD_SIZE", absl::StrCat(nodes * count)},
      {"LOCAL_WORLD_SIZE", absl::StrCat(count)},
      {"TORCHELASTIC_USE_AGENT_STORE", "False"},
      {internal::kStoreFileVariable,
       nodes == 1 ? absl::StrCat("/proc/self/fd/", store_file) : ""}};
  if (std::getenv("OMP_NUM_THREADS") == nullptr) {
    shared["OMP_NUM_THREADS"] =
        absl::StrCat(std::max(at::get_num_threads() / count, 1));
  }
  const std::int64_t first = std::int64_t{NodeRank(config)} * count;
  std::vector<internal::Variables> ranks(count, shared);
  for (int i = 0; i < count; ++i) {
    ranks[i]["RANK"] = absl::StrCat(first + i);
    ranks[i]["LOCAL_RANK"] = absl::StrCat(i);
  }
  return ranks;
}

// Otherwise the kernel at times puts two ranks on one core, and all wait.
std::vector<cpu_set_t> ProcessorsOfRanks(const TrainerConfig& config) {
  const bool uses_gpus =
      config.accelerator() != TrainerConfig::CPU && internal::CountGpus() > 0;
  if (uses_gpus || std::getenv("OMP_NUM_THREADS") != nullptr) return {};
  return internal::ShareOutProcessors(internal::LocalProcessCount(config));
}

}  // namespace

absl::StatusOr<bool> MustLaunchRanks(const TrainerConfig& config) {
  return CatchAsStatus([&]() -> absl::StatusOr<bool> {
    if (internal::LocateRank(config).size > 1) return false;
    NodeRank(config);
    return internal::LocalProcessCount(config) > 1 || config.num_nodes() > 1;
  });
}

absl::StatusOr<int> LaunchRanks(const TrainerConfig& config,
                                const std::vector<std::string>& arguments,
                                Interrupts* interrupts) {
  // The ranks inherit it, and with no name it cannot be left behind.
  const int store_file = memfd_create("sconce-store", 0);
  if (store_file < 0) return absl::ErrnoToStatus(errno, "memfd_create");
  const absl::Cleanup close_file = [store_file] { close(store_file); };
  return CatchAsStatus([&] {
    const auto variables = VariablesOfRanks(config, store_file);
    return internal::Supervise(arguments, variables, ProcessorsOfRanks(config),
                               internal::RankTimeout(config), interrupts);
  });
}

const RankPlace& ThisRank() { return Place(); }

void internal::SetThisRank(const RankPlace& place) {
  Place() = place;
  SetLocalRank(place.local_rank);
}

}  // namespace sconce
