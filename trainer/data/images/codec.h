#ifndef SCONCE_TRAINER_DATA_IMAGES_CODEC_H_
#define SCONCE_TRAINER_DATA_IMAGES_CODEC_H_

#include <memory>
#include <string_view>

#include "absl/status/statusor.h"
#include "sconce/trainer/data/images/image.h"

namespace sconce::internal {

// Decodes one file, whose bytes must outlive it. Call each method at most once,
// in order, and none after an error.
class Codec {
 public:
  struct Header {
    // As stored.
    ImageShape shape;
    // Empty if there is none. It lasts until Decode.
    std::string_view exif;
  };

  Codec() = default;
  Codec(const Codec&) = delete;
  Codec& operator=(const Codec&) = delete;
  virtual ~Codec() = default;

  virtual absl::StatusOr<Header> ReadHeader() = 0;
  // Gives grey or RGB.
  virtual absl::StatusOr<Image> Decode(const Region& region) = 0;
};

std::unique_ptr<Codec> JpegCodec(std::string_view bytes);
std::unique_ptr<Codec> PngCodec(std::string_view bytes);

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_DATA_IMAGES_CODEC_H_
