#include "sconce/modules/device/placement.h"

namespace sconce::internal {
namespace {

at::Tensor Convert(const at::Tensor& tensor, at::Device device,
                   at::ScalarType dtype) {
  if (tensor.is_meta()) return tensor;
  if (tensor.device() == device && tensor.scalar_type() == dtype) return tensor;
  return tensor.to(device, dtype,
                   CanCopyWithoutBlocking(tensor.device(), device));
}

}  // namespace

at::Tensor Place(const at::Tensor& tensor, at::Device device,
                 at::ScalarType dtype) {
  if (!tensor.defined()) return tensor;
  if (tensor.is_floating_point()) return Convert(tensor, device, dtype);
  if (!tensor.is_complex()) return Move(tensor, device);
  // Few kernels take complex numbers of half precision.
  return Convert(tensor, device,
                 dtype == at::kDouble ? at::kComplexDouble : at::kComplexFloat);
}

at::Tensor Move(const at::Tensor& tensor, at::Device device) {
  if (!tensor.defined()) return tensor;
  return Convert(tensor, device, tensor.scalar_type());
}

bool CanCopyWithoutBlocking(at::Device from, at::Device to) {
  return to.is_cuda() && (from.is_cpu() || from.is_cuda());
}

}  // namespace sconce::internal
