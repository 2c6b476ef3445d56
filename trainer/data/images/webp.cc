#include <webp/decode.h>

#include <cstddef>
#include <cstdint>
#include <cstring>

#include "absl/strings/strip.h"
#include "sconce/trainer/data/images/codec.h"

namespace sconce::internal {
namespace {

// libwebp leaves the file's other chunks to a second library.
std::string_view FindExif(std::string_view file) {
  constexpr std::size_t kSignatureBytes = 12;
  // A chunk's name and length come before it, and it is padded to an even size.
  constexpr std::size_t kFrameBytes = 8;
  for (std::size_t at = kSignatureBytes; at + kFrameBytes <= file.size();) {
    std::uint32_t length = 0;
    std::memcpy(&length, &file[at + 4], sizeof length);
    if (file.substr(at, 4) == "EXIF") {
      return absl::StripPrefix(file.substr(at + kFrameBytes, length),
                               {"Exif\0\0", 6});
    }
    at += kFrameBytes + length + length % 2;
  }
  return {};
}

absl::Status Damaged(VP8StatusCode code) {
  return absl::DataLossError(code == VP8_STATUS_NOT_ENOUGH_DATA
                                 ? "is a damaged WebP: it is truncated"
                                 : "is a damaged WebP");
}

class Webp final : public Codec {
 public:
  Webp(std::string_view bytes, PixelUse use) : bytes_(bytes), use_(use) {}

  absl::StatusOr<Header> ReadHeader() override {
    if (WebPInitDecoderConfig(&config_) == 0) {
      return absl::InternalError("libwebp has another version than its header");
    }
    const WebPBitstreamFeatures& features = config_.input;
    const VP8StatusCode code =
        WebPGetFeatures(data(), bytes_.size(), &config_.input);
    if (code != VP8_STATUS_OK) return Damaged(code);
    if (features.has_animation != 0) {
      return absl::InvalidArgumentError(
          "is an animated WebP; save one frame of it");
    }
    constexpr int kLossy = 1;
    if (use_ == PixelUse::kMask && features.format == kLossy) {
      return absl::InvalidArgumentError(
          "is a lossy WebP, which blurs a mask's classes; save masks as PNG");
    }
    return Header{.shape = {.width = features.width, .height = features.height},
                  .orientation = Orientation::FromExif(FindExif(bytes_)),
                  .has_alpha = features.has_alpha != 0};
  }

  // Decodes it all, since cropping would change the colours at the edges.
  absl::StatusOr<Image> Decode(const Region& region) override {
    const bool has_alpha = config_.input.has_alpha != 0;
    Image image(config_.input.width, config_.input.height, has_alpha ? 4 : 3);
    config_.output.colorspace = has_alpha ? MODE_RGBA : MODE_RGB;
    config_.output.is_external_memory = 1;
    config_.output.u.RGBA = {
        .rgba = image.row(0),
        .stride = static_cast<int>(image.stride()),
        .size = static_cast<std::size_t>(image.stride() * image.height())};
    const VP8StatusCode code = WebPDecode(data(), bytes_.size(), &config_);
    if (code != VP8_STATUS_OK) return Damaged(code);
    image.Crop(region);
    return image;
  }

 private:
  const std::uint8_t* data() const {
    return reinterpret_cast<const std::uint8_t*>(bytes_.data());
  }

  std::string_view bytes_;
  PixelUse use_;
  WebPDecoderConfig config_ = {};
};

}  // namespace

std::unique_ptr<Codec> WebpCodec(std::string_view bytes, PixelUse use) {
  return std::make_unique<Webp>(bytes, use);
}

}  // namespace sconce::internal
