#include <optional>
#include <string>

#include "sconce/trainer/device/collectives.h"
#include "sconce/trainer/device/vendor.h"

namespace sconce::internal {

std::string ProductName(at::Device /*device*/) { return ""; }

std::optional<double> ShareInUseWithoutContext(at::Device /*gpu*/) {
  return std::nullopt;
}

c10::intrusive_ptr<c10d::Backend> NewDeviceBackend(
    at::Device device, const c10::intrusive_ptr<c10d::Store>& /*store*/,
    int /*rank*/, int /*size*/, std::chrono::milliseconds /*timeout*/) {
  TORCH_CHECK(false, "processes on ", device,
              " cannot train together: that needs NCCL, and this program was "
              "built without --config=cuda");
}

}  // namespace sconce::internal
