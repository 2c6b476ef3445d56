// Channels-last tensors, for the kernels of this package.

#ifndef SCONCE_MODULES_KERNELS_IMAGE_TENSORS_H_
#define SCONCE_MODULES_KERNELS_IMAGE_TENSORS_H_

#include <ATen/EmptyTensor.h>
#include <ATen/core/Tensor.h>

#include <array>
#include <cstdint>
#include <optional>

namespace sconce::internal::kernels {

inline constexpr at::MemoryFormat kChannelsLast =
    at::MemoryFormat::ChannelsLast;

// Whether ATen would give a result with its channels last for it.
inline bool WantsChannelsLast(const at::Tensor& images) {
  return images.dim() == 4 && images.suggest_memory_format() == kChannelsLast;
}

inline at::Tensor NewImages(at::IntArrayRef shape,
                            at::MemoryFormat format = kChannelsLast) {
  return at::detail::empty_cpu(shape, at::kFloat, /*pin_memory=*/false, format);
}

// The tensor or a channels-last copy, for reading its memory.
inline at::Tensor DenseImages(const at::Tensor& images) {
  if (!images.defined() || images.is_contiguous(kChannelsLast)) return images;
  return images.detach().contiguous(kChannelsLast);
}

// An argument for the height and the width, which may be given once for both.
inline std::optional<std::array<std::int64_t, 2>> Pair(at::IntArrayRef values) {
  if (values.empty() || values.size() > 2) return std::nullopt;
  return std::array{values.front(), values.back()};
}

}  // namespace sconce::internal::kernels

#endif  // SCONCE_MODULES_KERNELS_IMAGE_TENSORS_H_
