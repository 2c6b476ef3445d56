#ifndef SCONCE_TRAINER_DEVICE_RANDOM_STATE_H_
#define SCONCE_TRAINER_DEVICE_RANDOM_STATE_H_

#include <ATen/core/Tensor.h>

#include <vector>

namespace sconce::internal {

// The state of LibTorch's default generator for the CPU.
at::Tensor RandomState();
void SetRandomState(const at::Tensor& state);

// The same for any device. The state itself is on the CPU, and fits every
// device of that kind.
at::Tensor DeviceRandomState(at::Device device);
void SetDeviceRandomState(at::Device device, const at::Tensor& state);

// The default generators of the CPU and of every GPU, as they were when it was
// made.
class RandomStates {
 public:
  RandomStates();

  void Restore() const;

 private:
  at::Tensor cpu_;
  std::vector<at::Tensor> gpus_;
};

// Undoes the draws made while it lives.
class KeepRandomState {
 public:
  KeepRandomState() = default;
  ~KeepRandomState() { states_.Restore(); }

  KeepRandomState(const KeepRandomState&) = delete;
  KeepRandomState& operator=(const KeepRandomState&) = delete;

 private:
  RandomStates states_;
};

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_DEVICE_RANDOM_STATE_H_
