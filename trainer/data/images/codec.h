#ifndef SCONCE_TRAINER_DATA_IMAGES_CODEC_H_
#define SCONCE_TRAINER_DATA_IMAGES_CODEC_H_

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "sconce/trainer/data/images/image.h"
#include "sconce/trainer/data/images/orientation.h"

namespace sconce::internal {

// A mask's pixels are numbers: a palette's indices are not turned into colours,
// and samples of fewer than 8 bits are not scaled.
enum class PixelUse : std::uint8_t { kPicture, kMask };

// Decodes one file, whose bytes must outlive it. Call each method at most once,
// in order, and none after an error.
class Codec {
 public:
  struct Header {
    // As stored.
    ImageShape shape;
    Orientation orientation;
    // Whether a pixel ends in a sample of opacity.
    bool has_alpha = false;
    // Whether its colours have been multiplied by that already.
    bool premultiplied = false;
    // Whether each sample is two bytes, in the host's order, and not one.
    bool has_16_bits = false;
    // Red, green and blue of each index, if a pixel is an index.
    std::string palette;

    int samples() const { return (shape.grey ? 1 : 3) + (has_alpha ? 1 : 0); }
    int pixel_bytes() const { return samples() * (has_16_bits ? 2 : 1); }
  };

  Codec() = default;
  Codec(const Codec&) = delete;
  Codec& operator=(const Codec&) = delete;
  virtual ~Codec() = default;

  virtual absl::StatusOr<Header> ReadHeader() = 0;
  // Gives pixels as the header describes them, with a channel for each byte.
  virtual absl::StatusOr<Image> Decode(const Region& region) = 0;
};

std::unique_ptr<Codec> JpegCodec(std::string_view bytes);
std::unique_ptr<Codec> PngCodec(std::string_view bytes, PixelUse use);
std::unique_ptr<Codec> TiffCodec(std::string_view bytes, PixelUse use);
std::unique_ptr<Codec> WebpCodec(std::string_view bytes, PixelUse use);

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_DATA_IMAGES_CODEC_H_
