#include "sconce/trainer/device/random_state.h"

#include <ATen/Context.h>

#include <mutex>

#include "sconce/trainer/device/gpus.h"

namespace sconce::internal {

at::Tensor RandomState() { return DeviceRandomState(at::kCPU); }

void SetRandomState(const at::Tensor& state) {
  SetDeviceRandomState(at::kCPU, state);
}

at::Tensor DeviceRandomState(at::Device device) {
  at::Generator generator = at::globalContext().defaultGenerator(device);
  const std::scoped_lock lock(generator.mutex());
  return generator.get_state();
}

void SetDeviceRandomState(at::Device device, const at::Tensor& state) {
  at::Generator generator = at::globalContext().defaultGenerator(device);
  const std::scoped_lock lock(generator.mutex());
  generator.set_state(state);
}

// A GPU's generator is a seed and a count, which the host holds.
RandomStates::RandomStates() : cpu_(RandomState()), gpus_(CountGpus()) {
  for (int index = 0; at::Tensor& state : gpus_)
    state = DeviceRandomState(Gpu(index++));
}

void RandomStates::Restore() const {
  SetRandomState(cpu_);
  for (int index = 0; const at::Tensor& state : gpus_)
    SetDeviceRandomState(Gpu(index++), state);
}

}  // namespace sconce::internal
