// These functions turn images, as a LogRecord holds them, into PNG and back.

#ifndef SCONCE_TRAINER_LOGGING_PNG_CODEC_H_
#define SCONCE_TRAINER_LOGGING_PNG_CODEC_H_

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace sconce::internal {

// libpng refuses an image with a longer side.
inline constexpr std::int64_t kLongestPngSide = 1'000'000;

// Returns the image on the CPU, as bytes. Floating values are clamped to the
// range from 0 to 1, and NaN is 0.
at::Tensor AsBytePixels(const at::Tensor& image);

// Throws if the image cannot be encoded.
std::string EncodePng(const at::Tensor& image);

// Returns bytes of shape [1, 3 or 4, height, width], up to 256 MiB of them.
absl::StatusOr<at::Tensor> DecodePng(std::string_view bytes);

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_LOGGING_PNG_CODEC_H_
