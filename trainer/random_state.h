#ifndef SCONCE_TRAINER_RANDOM_STATE_H_
#define SCONCE_TRAINER_RANDOM_STATE_H_

#include <ATen/CPUGeneratorImpl.h>

#include <mutex>

namespace sconce::internal {

// The state of LibTorch's default generator.
inline at::Tensor RandomState() {
  at::Generator generator = at::detail::getDefaultCPUGenerator();
  const std::scoped_lock lock(generator.mutex());
  return generator.get_state();
}

inline void SetRandomState(const at::Tensor& state) {
  at::Generator generator = at::detail::getDefaultCPUGenerator();
  const std::scoped_lock lock(generator.mutex());
  generator.set_state(state);
}

// Undoes the draws made while it lives.
class KeepRandomState {
 public:
  KeepRandomState() = default;
  ~KeepRandomState() { SetRandomState(state_); }

  KeepRandomState(const KeepRandomState&) = delete;
  KeepRandomState& operator=(const KeepRandomState&) = delete;

 private:
  at::Tensor state_ = RandomState();
};

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_RANDOM_STATE_H_
