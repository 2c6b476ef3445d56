#ifndef SCONCE_MODULES_LAYERS_RESIZE_H_
#define SCONCE_MODULES_LAYERS_RESIZE_H_

#include <ATen/ATen.h>

#include <array>
#include <cstdint>

namespace sconce::internal {

enum class Interpolation : std::uint8_t { kBilinear, kBicubic };

// Resizes [samples, channels, rows, columns], without align_corners. CUDA's
// backward pass adds in no fixed order, so where LibTorch must be deterministic
// this multiplies by a matrix for each direction.
inline at::Tensor Resize(const at::Tensor& x, std::array<std::int64_t, 2> size,
                         Interpolation kind) {
  const auto resize = [kind](const at::Tensor& planes, at::IntArrayRef to) {
    return kind == Interpolation::kBilinear
               ? at::upsample_bilinear2d(planes, to, /*align_corners=*/false)
               : at::upsample_bicubic2d(planes, to, /*align_corners=*/false);
  };
  if (x.is_cpu() || !at::globalContext().deterministicAlgorithms())
    return resize(x, size);
  // It is [from, to].
  const auto matrix = [&](std::int64_t from, std::int64_t to) {
    return resize(at::eye(from, x.options()).view({1, 1, from, from}),
                  {from, to})
        .view({from, to});
  };
  return matrix(x.size(2), size[0])
      .t()
      .matmul(x.matmul(matrix(x.size(3), size[1])));
}

}  // namespace sconce::internal

#endif  // SCONCE_MODULES_LAYERS_RESIZE_H_
