#include "sconce/trainer/distributed/launch/cluster.h"

#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <fstream>
#include <functional>
#include <initializer_list>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "sconce/base/context.h"
#include "sconce/base/status.h"
#include "sconce/registry/registry.h"

namespace sconce::internal {
namespace {

using Names = std::initializer_list<const char*>;

// The first that is set, or empty.
std::string Text(Names names) {
  for (const char* const name : names) {
    const char* const value = std::getenv(name);
    if (value != nullptr && *value != '\0') return value;
  }
  return "";
}

int NumberOr(Names names, int otherwise) {
  for (const char* const name : names) {
    if (!Text({name}).empty()) return NumberInEnvironment(name);
  }
  return otherwise;
}

std::optional<RankPlace> FromPlugins(const TrainerConfig& config) {
  std::optional<RankPlace> place;
  for (int i = 0; i < config.plugins_size(); ++i) {
    InContext(absl::StrCat("trainer.plugins[", i, "]"), [&] {
      const auto cluster = std::dynamic_pointer_cast<ClusterEnvironment>(
          OrThrow(Registry<Plugin>::Global().Create(config.plugins(i))));
      if (cluster == nullptr) return;
      TORCH_CHECK(!place.has_value(),
                  "an earlier plugin already is the cluster environment");
      place = cluster->Locate();
    });
  }
  return place;
}

std::optional<RankPlace> FromTorchrun() {
  if (Text({"RANK"}).empty() || Text({"WORLD_SIZE"}).empty())
    return std::nullopt;
  // Some job systems set -1 for the ranks of a job that has none.
  if (Text({"WORLD_SIZE"}) == "1" || Text({"RANK"}) == "-1") return RankPlace();
  return RankPlace{
      .rank = NumberInEnvironment("RANK"),
      .size = NumberInEnvironment("WORLD_SIZE"),
      .local_rank = NumberOr({"LOCAL_RANK"}, 0),
      .local_size = NumberOr({"LOCAL_WORLD_SIZE"}, 1),
      .store_file = Text({kStoreFileVariable}),
      .host = Text({"MASTER_ADDR"}),
      .port = NumberOr({"MASTER_PORT"}, 0),
      .launcher_hosts_store = Text({"TORCHELASTIC_USE_AGENT_STORE"}) == "True"};
}

// Below the ports that Linux hands out, and apart for jobs that share a node.
int PortOf(std::uint64_t job) {
  constexpr int kFirstPort = 15000;
  constexpr int kPorts = 15000;
  return NumberOr({"MASTER_PORT"}, kFirstPort + static_cast<int>(job % kPorts));
}

std::optional<RankPlace> FromOpenMpi() {
  if (Text({"OMPI_COMM_WORLD_SIZE"}).empty()) return std::nullopt;
  const int size = NumberInEnvironment("OMPI_COMM_WORLD_SIZE");
  if (size == 1) return RankPlace();
  const int local_size = NumberInEnvironment("OMPI_COMM_WORLD_LOCAL_SIZE");
  return RankPlace{
      .rank = NumberInEnvironment("OMPI_COMM_WORLD_RANK"),
      .size = size,
      .local_rank = NumberInEnvironment("OMPI_COMM_WORLD_LOCAL_RANK"),
      .local_size = local_size,
      .host = local_size == size ? "127.0.0.1" : Text({"MASTER_ADDR"}),
      .port = PortOf(std::hash<std::string>()(Text({"PMIX_NAMESPACE"})))};
}

// Whether the shell of `srun --pty` started this process. The tasks of an srun
// in that shell inherit its variables, but not its terminal.
bool IsOnSrunsTerminal() {
  return !Text({"SLURM_PTY_PORT"}).empty() &&
         Text({"SLURM_TASK_PID"}) != absl::StrCat(getpid()) &&
         std::ifstream("/dev/tty").is_open();
}

// A batch script and an interactive shell have a task's variables too.
bool IsSlurmTask() {
  const bool is_script =
      Text({"ENVIRONMENT"}) == "BATCH" && Text({"SLURM_STEP_ID"}).empty();
  return !Text({"SLURM_PROCID"}).empty() && !is_script && !IsOnSrunsTerminal();
}

RankPlace FromSlurm() {
  constexpr std::uint64_t kPortsPerJob = 7;
  const int size = NumberOr({"SLURM_STEP_NUM_TASKS", "SLURM_NTASKS"}, 1);
  if (size == 1) return {};
  const int nodes =
      std::max(NumberOr({"SLURM_STEP_NUM_NODES", "SLURM_NNODES"}, 1), 1);
  const std::string host = Text({"MASTER_ADDR"});
  return {.rank = NumberInEnvironment("SLURM_PROCID"),
          .size = size,
          .local_rank = NumberOr({"SLURM_LOCALID"}, 0),
          .local_size = (size - 1) / nodes + 1,
          .host = !host.empty() ? host
                                : FirstSlurmHost(Text({"SLURM_STEP_NODELIST",
                                                       "SLURM_JOB_NODELIST",
                                                       "SLURM_NODELIST"})),
          .port = PortOf(NumberOr({"SLURM_JOB_ID"}, 0) * kPortsPerJob +
                         NumberOr({"SLURM_STEP_ID"}, 0))};
}

void Check(const RankPlace& place) {
  constexpr int kLastPort = 65535;
  TORCH_CHECK(place.rank >= 0 && place.rank < place.size,
              "the launcher calls this process rank ", place.rank, " of ",
              place.size, "; ranks count from 0");
  TORCH_CHECK(place.local_rank >= 0 && place.local_size >= 1 &&
                  place.local_size <= place.size,
              "the launcher calls this process local rank ", place.local_rank,
              " of ", place.local_size, ", in a job of ", place.size);
  TORCH_CHECK(
      place.size == 1 || !place.store_file.empty() ||
          (!place.host.empty() && place.port > 0 && place.port <= kLastPort),
      "the ranks have no place to meet; set MASTER_ADDR to the machine of rank "
      "0, and MASTER_PORT to a free port on it");
}

// With one process on each machine, `devices: 1` describes the job.
bool AsksToBeAlone(const TrainerConfig& config, const RankPlace& place) {
  return config.devices() == 1 &&
         (config.has_num_nodes() ? config.num_nodes() == 1
                                 : place.local_size > 1);
}

}  // namespace

RankPlace LocateRank(const TrainerConfig& config) {
  std::optional<RankPlace> place = FromPlugins(config);
  if (!place.has_value()) place = FromTorchrun();
  // Inside a SLURM job, mpirun's ranks inherit the variables of its daemons.
  if (!place.has_value()) place = FromOpenMpi();
  if (!place.has_value()) place = IsSlurmTask() ? FromSlurm() : RankPlace();
  if (AsksToBeAlone(config, *place)) return {};
  Check(*place);
  return *place;
}

int NumberInEnvironment(const char* name) {
  const std::string text = Text({name});
  int number = 0;
  TORCH_CHECK(absl::SimpleAtoi(text, &number) && number >= 0,
              "the environment variable ", name, " is \"", text,
              "\", but should be a whole number");
  return number;
}

std::string FirstSlurmHost(std::string_view list) {
  std::string host;
  bool in_brackets = false;
  bool past_first_number = false;
  for (const char letter : list) {
    if (letter == '[' || letter == ']') {
      in_brackets = letter == '[';
      past_first_number = false;
    } else if (letter == ',' && !in_brackets) {
      break;
    } else if (in_brackets && (letter == ',' || letter == '-')) {
      past_first_number = true;
    } else if (!past_first_number) {
      host += letter;
    }
  }
  return host;
}

}  // namespace sconce::internal
