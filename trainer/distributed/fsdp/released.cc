#include "sconce/trainer/distributed/fsdp/released.h"

#include <string>
#include <utility>

namespace sconce::internal {
namespace {

using Flag = bool c10::StorageImpl::*;
Flag ThrowsOnAccess();

// LibTorch 2.11 has no call that clears this private flag, but an explicit
// instantiation may name it.
template <Flag kFlag>
struct Expose {
  friend Flag ThrowsOnAccess() { return kFlag; }
};
template struct Expose<&c10::StorageImpl::throw_on_immutable_data_ptr_>;

}  // namespace

void Release(c10::StorageImpl& storage, std::string error) {
  storage.set_data_ptr_noswap({nullptr, storage.device()});
  storage.release_data_and_set_meta_custom_data_ptr_error_msg_(
      std::move(error));
}

void Refill(c10::StorageImpl& storage, const at::Tensor& donor) {
  storage.*ThrowsOnAccess() = false;
  storage.set_data_ptr_noswap(
      donor.storage().set_data_ptr({nullptr, donor.device()}));
}

}  // namespace sconce::internal
