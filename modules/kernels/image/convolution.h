// Convolution of channels-last images, without groups or dilation. It replaces
// ATen's, which conv2d calls.

#ifndef SCONCE_MODULES_KERNELS_IMAGE_CONVOLUTION_H_
#define SCONCE_MODULES_KERNELS_IMAGE_CONVOLUTION_H_

#include <ATen/core/Tensor.h>

#include <optional>

namespace sconce::internal::kernels {

// A convolution of stride 1, 2x2 max pooling and ReLU in one pass, with the
// result in `format`. Nullopt if the kernels are off or do not take these
// arguments. `bias` may be undefined.
std::optional<at::Tensor> ConvPoolRelu(const at::Tensor& x,
                                       const at::Tensor& weight,
                                       const at::Tensor& bias,
                                       at::IntArrayRef padding,
                                       at::MemoryFormat format);

}  // namespace sconce::internal::kernels

#endif  // SCONCE_MODULES_KERNELS_IMAGE_CONVOLUTION_H_
