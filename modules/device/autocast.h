#ifndef SCONCE_MODULES_DEVICE_AUTOCAST_H_
#define SCONCE_MODULES_DEVICE_AUTOCAST_H_

#include <ATen/autocast_mode.h>

namespace sconce::internal {

// While it lives, this thread's products and convolutions on a kind of device
// run in `type`, as under Python's torch.autocast. A type wider than 16 bits
// changes nothing. Run the backward pass and the update outside it.
class Autocast {
 public:
  Autocast(at::DeviceType device, at::ScalarType type)
      : device_(device), active_(type == at::kBFloat16 || type == at::kHalf) {
    if (!active_) return;
    was_enabled_ = at::autocast::is_autocast_enabled(device);
    former_type_ = at::autocast::get_autocast_dtype(device);
    at::autocast::set_autocast_enabled(device, true);
    at::autocast::set_autocast_dtype(device, type);
    at::autocast::increment_nesting();
  }

  ~Autocast() {
    if (!active_) return;
    // The cache holds casts of weights that are about to change.
    if (at::autocast::decrement_nesting() == 0) at::autocast::clear_cache();
    at::autocast::set_autocast_enabled(device_, was_enabled_);
    at::autocast::set_autocast_dtype(device_, former_type_);
  }

  Autocast(const Autocast&) = delete;
  Autocast& operator=(const Autocast&) = delete;

 private:
  at::DeviceType device_;
  bool active_;
  bool was_enabled_ = false;
  at::ScalarType former_type_ = at::kFloat;
};

}  // namespace sconce::internal

#endif  // SCONCE_MODULES_DEVICE_AUTOCAST_H_
