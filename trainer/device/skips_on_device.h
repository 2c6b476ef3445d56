#ifndef SCONCE_TRAINER_DEVICE_SKIPS_ON_DEVICE_H_
#define SCONCE_TRAINER_DEVICE_SKIPS_ON_DEVICE_H_

#include <ATen/core/Tensor.h>

#include <optional>
#include <utility>

namespace sconce::internal {

// An optimizer whose kernel can skip an update by itself, so that the host need
// not wait to learn whether float16 gradients overflowed.
class SkipsOnDevice {
 public:
  virtual ~SkipsOnDevice() = default;

  // While `flag`, a float on the parameters' device, is 1, updates change
  // nothing.
  void set_skip_flag(std::optional<at::Tensor> flag) {
    skip_flag_ = std::move(flag);
  }

 protected:
  const std::optional<at::Tensor>& skip_flag() const { return skip_flag_; }

 private:
  std::optional<at::Tensor> skip_flag_;
};

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_DEVICE_SKIPS_ON_DEVICE_H_
