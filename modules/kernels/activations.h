// Smooth activations. They replace gelu and silu.

#ifndef SCONCE_MODULES_KERNELS_ACTIVATIONS_H_
#define SCONCE_MODULES_KERNELS_ACTIVATIONS_H_

#include <ATen/core/Tensor.h>

#include <array>
#include <cstdint>
#include <optional>

#include "sconce/modules/kernels/parallel.h"

namespace sconce::internal::kernels {

enum class Curve : std::uint8_t { kGelu, kTanhGelu, kSilu };

// ATen's operation of that name.
at::Tensor ApplyCurve(Curve curve, const at::Tensor& x);

// For a part of two matrices whose rows are `stride` apart. It writes the
// curve's values to `values`, and its slopes over `x` unless that is `values`.
void TraceCurve(Curve curve, float* x, float* values, std::int64_t stride,
                Range rows, Range columns);

// silu(gate) * x for any tensors, in one pass where the kernels apply.
at::Tensor GatedSilu(const at::Tensor& gate, const at::Tensor& x);

// If the kernel of GatedSilu made `product`, which is unchanged, returns its
// arguments. Autograd keeps those anyway, so whoever saves them in its place
// saves memory.
std::optional<std::array<at::Tensor, 2>> GatedSiluArguments(
    const at::Tensor& product);

}  // namespace sconce::internal::kernels

#endif  // SCONCE_MODULES_KERNELS_ACTIVATIONS_H_
