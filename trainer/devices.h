#ifndef SCONCE_TRAINER_DEVICES_H_
#define SCONCE_TRAINER_DEVICES_H_

#include <ATen/Context.h>
#include <torch/csrc/autograd/anomaly_mode.h>

#include <optional>

#include "sconce/trainer/trainer_options.pb.h"

namespace sconce::internal {

// Throws for devices that the config asks for and cannot have.
inline at::Device ChooseDevice(const TrainerConfig& config) {
  TORCH_CHECK(config.accelerator() != TrainerConfig::GPU,
              "trainer.accelerator: this program has no GPU to train on; use "
              "cpu or auto");
  TORCH_CHECK(config.devices() <= 1 && config.num_nodes() <= 1,
              "trainer.devices and trainer.num_nodes must be 1: this release "
              "trains in one process");
  return at::kCPU;
}

// Turns on those of LibTorch's process-wide switches that the config asks for,
// while it lives.
class ScopedSwitches {
 public:
  explicit ScopedSwitches(const TrainerConfig& config) {
    if (config.deterministic())
      at::globalContext().setDeterministicAlgorithms(true, /*warn_only=*/false);
    if (config.benchmark()) at::globalContext().setBenchmarkCuDNN(true);
    if (config.detect_anomaly())
      torch::autograd::AnomalyMode::set_enabled(true);
  }

  ~ScopedSwitches() {
    at::globalContext().setDeterministicAlgorithms(deterministic_, warn_only_);
    at::globalContext().setBenchmarkCuDNN(benchmark_);
    torch::autograd::AnomalyMode::set_enabled(anomaly_, check_nan_);
  }

  ScopedSwitches(const ScopedSwitches&) = delete;
  ScopedSwitches& operator=(const ScopedSwitches&) = delete;

 private:
  bool deterministic_ = at::globalContext().deterministicAlgorithms();
  bool warn_only_ = at::globalContext().deterministicAlgorithmsWarnOnly();
  bool benchmark_ = at::globalContext().benchmarkCuDNN();
  bool anomaly_ = torch::autograd::AnomalyMode::is_enabled();
  bool check_nan_ = torch::autograd::AnomalyMode::should_check_nan();
};

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_DEVICES_H_
