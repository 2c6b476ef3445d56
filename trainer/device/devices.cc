#include "sconce/trainer/device/devices.h"

#include <ATen/Context.h>
#include <ATen/DeviceAccelerator.h>
#include <torch/csrc/autograd/anomaly_mode.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "sconce/trainer/device/gpus.h"

namespace sconce::internal {
namespace {

std::atomic<int> local_rank = 0;

// The GPUs that the config may use. With none, it runs on the CPU.
int UsableGpus(const TrainerConfig& config) {
  if (config.accelerator() == TrainerConfig::CPU) return 0;
  const int count = CountGpus();
  TORCH_CHECK(count > 0 || config.accelerator() != TrainerConfig::GPU,
              "trainer.accelerator: there is no GPU to train on, since ",
              WhyNoGpu(), "; use cpu or auto");
  if (count == 0) return 0;
  for (const int id : config.device_ids()) {
    TORCH_CHECK(id < count, "trainer.device_ids: there is no GPU ", id,
                "; this process sees ", count, ", numbered from 0");
    TORCH_CHECK(std::ranges::count(config.device_ids(), id) == 1,
                "trainer.device_ids: GPU ", id,
                " is listed twice, and each process needs its own");
  }
  return count;
}

std::vector<int>& GpuOrder() {
  static auto* const kOrder = new std::vector<int>();
  return *kOrder;
}

// Collects the names in LibTorch's warnings of operations that are not
// deterministic.
struct NondeterminismWatcher : c10::WarningHandler {
  void process(const c10::Warning& warning) override {
    const std::size_t end =
        warning.msg().find(" does not have a deterministic implementation");
    if (end != std::string::npos) names.insert(warning.msg().substr(0, end));
  }

  std::set<std::string> names;
};

int IndexOfOwnGpu(const TrainerConfig& config, int gpus) {
  const int rank = local_rank;
  if (!config.device_ids().empty()) {
    TORCH_CHECK(rank < config.device_ids_size(), "trainer.device_ids lists ",
                config.device_ids_size(), ", and so none for local rank ",
                rank);
    return config.device_ids(rank);
  }
  // A launcher may show each process only its own.
  if (gpus == 1 &&
      (rank == 0 || std::getenv("CUDA_VISIBLE_DEVICES") != nullptr))
    return 0;
  TORCH_CHECK(rank < gpus, "local rank ", rank,
              " has no GPU of its own, since this machine has ", gpus,
              "; start fewer processes, or set trainer.accelerator to cpu");
  return config.auto_select_gpus() ? LeastUsedGpus().at(rank) : rank;
}

}  // namespace

int LocalProcessCount(const TrainerConfig& config) {
  const int gpus = UsableGpus(config);
  if (gpus > 0 && !config.device_ids().empty()) return config.device_ids_size();
  if (!config.has_devices()) return 1;
  if (config.devices() == -1) return std::max(gpus, 1);
  TORCH_CHECK(gpus == 0 || config.devices() <= gpus,
              "trainer.devices: ", config.devices(),
              " processes need a GPU each, and there ",
              gpus == 1 ? "is " : "are ", gpus,
              "; ask for fewer, or set trainer.accelerator to cpu");
  return config.devices();
}

void SetLocalRank(int rank) {
  TORCH_CHECK(rank >= 0, "a local rank must be at least 0, not ", rank);
  local_rank = rank;
}

const std::vector<int>& LeastUsedGpus() {
  std::vector<int>& order = GpuOrder();
  if (!order.empty()) return order;
  // In tenths, the lower number wins among GPUs that are all but idle.
  std::vector<int> tenths;
  for (int index = 0; index < CountGpus(); ++index) {
    order.push_back(index);
    tenths.push_back(static_cast<int>(10 * ShareInUse(Gpu(index))));
  }
  std::ranges::stable_sort(order, {}, [&](int index) { return tenths[index]; });
  return order;
}

void SetLeastUsedGpus(std::vector<int> order) { GpuOrder() = std::move(order); }

void CheckHasDevice(const TrainerConfig& config) {
  if (const int gpus = UsableGpus(config); gpus > 0)
    IndexOfOwnGpu(config, gpus);
}

std::set<std::string> NondeterministicOperations(
    absl::FunctionRef<void()> work) {
  at::Context& context = at::globalContext();
  const absl::Cleanup restore =
      [&context, was = context.deterministicAlgorithms(),
       warned = context.deterministicAlgorithmsWarnOnly()] {
        context.setDeterministicAlgorithms(was, warned);
      };
  context.setDeterministicAlgorithms(true, /*warn_only=*/true);
  NondeterminismWatcher watcher;
  const c10::WarningUtils::WarningHandlerGuard watch(&watcher);
  work();
  return watcher.names;
}

at::Device ChooseDevice(const TrainerConfig& config) {
  const int gpus = UsableGpus(config);
  if (gpus == 0) return at::kCPU;
  // cuBLAS reads it at the first product, which comes before ScopedSwitches.
  if (config.deterministic())
    setenv("CUBLAS_WORKSPACE_CONFIG", ":4096:8", /*replace=*/0);
  const at::Device gpu = Gpu(IndexOfOwnGpu(config, gpus));
  at::globalContext().lazyInitDevice(gpu.type());
  at::accelerator::setDeviceIndex(gpu.index());
  return gpu;
}

std::vector<std::string> DescribeGpus() {
  std::vector<std::string> lines(CountGpus());
  for (int index = 0; std::string& line : lines)
    line = DescribeDevice(Gpu(index++));
  return lines;
}

ScopedSwitches::ScopedSwitches(const TrainerConfig& config)
    : deterministic_(at::globalContext().deterministicAlgorithms()),
      warn_only_(at::globalContext().deterministicAlgorithmsWarnOnly()),
      benchmark_(at::globalContext().benchmarkCuDNN()),
      anomaly_(torch::autograd::AnomalyMode::is_enabled()),
      check_nan_(torch::autograd::AnomalyMode::should_check_nan()) {
  at::Context& context = at::globalContext();
  // These setters keep LibTorch's older and newer flags in step.
  if (config.has_tf32()) {
    tf32_ = {context.allowTF32CuBLAS(), context.allowTF32CuDNN()};
    context.setAllowTF32CuBLAS(config.tf32());
    context.setAllowTF32CuDNN(config.tf32());
  }
  if (config.deterministic())
    context.setDeterministicAlgorithms(true, /*warn_only=*/false);
  if (config.benchmark()) context.setBenchmarkCuDNN(true);
  if (config.detect_anomaly()) torch::autograd::AnomalyMode::set_enabled(true);
}

ScopedSwitches::~ScopedSwitches() {
  at::Context& context = at::globalContext();
  if (tf32_.has_value()) {
    context.setAllowTF32CuBLAS(tf32_->products);
    context.setAllowTF32CuDNN(tf32_->convolutions);
  }
  context.setDeterministicAlgorithms(deterministic_, warn_only_);
  context.setBenchmarkCuDNN(benchmark_);
  torch::autograd::AnomalyMode::set_enabled(anomaly_, check_nan_);
}

}  // namespace sconce::internal
