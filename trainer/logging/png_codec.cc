#include "sconce/trainer/logging/png_codec.h"

#include <ATen/ATen.h>
#include <png.h>

#include "absl/cleanup/cleanup.h"
#include "absl/status/status.h"
#include "absl/strings/str_cat.h"

namespace sconce::internal {
namespace {

png_uint_32 FormatOf(std::int64_t channels) {
  if (channels == 1) return PNG_FORMAT_GRAY;
  return channels == 3 ? PNG_FORMAT_RGB : PNG_FORMAT_RGBA;
}

}  // namespace

at::Tensor AsBytePixels(const at::Tensor& image) {
  at::Tensor pixels = image.cpu();
  if (pixels.is_floating_point()) {
    pixels = pixels.to(at::kFloat).nan_to_num().clamp(0, 1).mul(255).round();
  }
  return pixels.to(at::kByte);
}

std::string EncodePng(const at::Tensor& image) {
  const at::Tensor pixels = AsBytePixels(image).permute({1, 2, 0}).contiguous();
  png_image png = {};
  png.version = PNG_IMAGE_VERSION;
  png.height = static_cast<png_uint_32>(pixels.size(0));
  png.width = static_cast<png_uint_32>(pixels.size(1));
  png.format = FormatOf(pixels.size(2));
  png_alloc_size_t size = PNG_IMAGE_PNG_SIZE_MAX(png);
  std::string bytes(size, '\0');
  TORCH_CHECK(png_image_write_to_memory(&png, bytes.data(), &size, 0,
                                        pixels.const_data_ptr(), 0, nullptr),
              "cannot encode an image of shape ", image.sizes(), ": ",
              png.message);
  bytes.resize(size);
  return bytes;
}

absl::StatusOr<at::Tensor> DecodePng(std::string_view bytes) {
  constexpr std::int64_t kMostBytes = std::int64_t{256} << 20;
  png_image png = {};
  png.version = PNG_IMAGE_VERSION;
  const absl::Cleanup release = [&] { png_image_free(&png); };
  const auto damaged = [&] {
    return absl::DataLossError(absl::StrCat("is a damaged PNG: ", png.message));
  };
  if (png_image_begin_read_from_memory(&png, bytes.data(), bytes.size()) == 0) {
    return damaged();
  }
  std::int64_t channels = (png.format & PNG_FORMAT_FLAG_COLOR) != 0 ? 3 : 1;
  if ((png.format & PNG_FORMAT_FLAG_ALPHA) != 0) channels = 4;
  png.format = FormatOf(channels);
  if (channels * png.height * png.width > kMostBytes) {
    return absl::InvalidArgumentError(absl::StrCat(
        "has more than the limit of ", kMostBytes, " bytes of pixels"));
  }
  const at::Tensor pixels =
      at::empty({png.height, png.width, channels}, at::kByte);
  if (png_image_finish_read(&png, nullptr, pixels.mutable_data_ptr(), 0,
                            nullptr) == 0) {
    return damaged();
  }
  return pixels.permute({2, 0, 1});
}

}  // namespace sconce::internal
