// Chooses the device of a config's run. Errors are thrown.

#ifndef SCONCE_TRAINER_DEVICE_DEVICES_H_
#define SCONCE_TRAINER_DEVICE_DEVICES_H_

#include <c10/core/Device.h>

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "sconce/trainer/trainer_options.pb.h"

namespace sconce::internal {

// Counts the processes that `devices` and `device_ids` ask for on this machine.
// Throws for GPUs that are absent or too few. It creates no context on a GPU.
int LocalProcessCount(const TrainerConfig& config);

// Sets this process's place among those on its machine. It is 0 until it is
// set.
void SetLocalRank(int rank);

// Returns the order in which auto_select_gpus takes the GPUs. A process
// measures it once, unless it was given one. An empty one makes it measure
// again.
const std::vector<int>& LeastUsedGpus();
void SetLeastUsedGpus(std::vector<int> order);

// Throws as ChooseDevice would, but creates no context on a GPU.
void CheckHasDevice(const TrainerConfig& config);

// Runs `work`, and names its operations that `deterministic` would refuse.
std::set<std::string> NondeterministicOperations(
    absl::FunctionRef<void()> work);

// Returns the CPU, or this local rank's GPU, which becomes the thread's current
// one. The same options give the same device for the life of the process.
at::Device ChooseDevice(const TrainerConfig& config);

// Returns a line for each GPU that this process can use, such as "cuda:0
// (NVIDIA L4, 22.0 GiB)". It creates no context on a GPU.
std::vector<std::string> DescribeGpus();

// Sets those of LibTorch's process-wide switches that the config asks for,
// while it lives.
class ScopedSwitches {
 public:
  explicit ScopedSwitches(const TrainerConfig& config);
  ~ScopedSwitches();

  ScopedSwitches(const ScopedSwitches&) = delete;
  ScopedSwitches& operator=(const ScopedSwitches&) = delete;

 private:
  struct Tf32 {
    bool products = false;
    bool convolutions = false;
  };

  // As they were before.
  bool deterministic_;
  bool warn_only_;
  bool benchmark_;
  bool anomaly_;
  bool check_nan_;
  std::optional<Tf32> tf32_;
};

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_DEVICE_DEVICES_H_
