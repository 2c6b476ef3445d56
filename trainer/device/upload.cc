#include "sconce/trainer/device/upload.h"

#include <c10/core/Event.h>
#include <c10/core/StreamGuard.h>
#include <c10/core/impl/VirtualGuardImpl.h>

#include <optional>
#include <string>

namespace sconce::internal {
namespace {

// Always the same one, since freed memory is reused only on its own stream.
c10::Stream SideStream(const c10::impl::VirtualGuardImpl& streams,
                       at::Device gpu) {
  thread_local std::optional<c10::Stream> side;
  if (!side.has_value() || side->device() != gpu)
    side = streams.getStreamFromGlobalPool(gpu);
  return *side;
}

bool CanBePinned(const at::Tensor& tensor) {
  return tensor.defined() && tensor.is_cpu() &&
         tensor.layout() == at::kStrided && !tensor.is_nested() &&
         !tensor.is_quantized() && !tensor.requires_grad() &&
         tensor.numel() > 0;
}

}  // namespace

void Upload(TensorDict& batch, at::Device gpu) {
  const c10::impl::VirtualGuardImpl streams(gpu.type());
  const c10::Stream compute = streams.getStream(gpu);
  const c10::Stream side = SideStream(streams, compute.device());
  const c10::StreamGuard on_side(side);
  batch.Transform([&](const std::string& /*name*/, const at::Tensor& tensor) {
    if (!CanBePinned(tensor)) return tensor;
    // LibTorch keeps a pinned block from reuse until its copy is done.
    const at::Tensor pinned =
        at::empty_like(tensor, tensor.options().pinned_memory(true));
    pinned.copy_(tensor);
    at::Tensor moved = at::empty_like(pinned, tensor.options().device(gpu));
    moved.copy_(pinned, /*non_blocking=*/true);
    // Or the next upload could overwrite it while a queued step reads it.
    streams.recordDataPtrOnStream(moved.storage().data_ptr(), compute);
    return moved;
  });
  c10::Event copied(gpu.type());
  copied.record(side);
  copied.block(compute);
}

}  // namespace sconce::internal
