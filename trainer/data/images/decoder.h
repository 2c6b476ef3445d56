#ifndef SCONCE_TRAINER_DATA_IMAGES_DECODER_H_
#define SCONCE_TRAINER_DATA_IMAGES_DECODER_H_

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "sconce/trainer/data/images/codec.h"
#include "sconce/trainer/data/images/image.h"

namespace sconce::internal {

// How pixels with alpha or 16 bits become bytes of grey or RGB.
struct Flattening {
  // Lays the picture over white, or over black if all of it is so light that it
  // would vanish there. Otherwise alpha is dropped.
  bool shows_alpha = true;
  // How many bits of a 16-bit sample are in use, from 8 to 16. The upper 8 of
  // them are kept. A sample that needs one bit more is clipped, and one beyond
  // that is an error.
  int bit_depth = 16;
};

// The number at each pixel of a mask, row by row.
struct Mask {
  // Marks a number as a colour, whose red, green and blue are its other bits.
  static constexpr std::int32_t kColour = 1 << 24;

  ImageShape shape;
  std::vector<std::int32_t> values;
};

// Reads a JPEG, PNG, WebP or TIFF, turned upright as its tags say. Call one of
// the methods that read pixels, once.
class Decoder {
 public:
  // Reads the header. `bytes` must outlive the decoder.
  static absl::StatusOr<Decoder> Open(std::string_view bytes,
                                      std::int64_t max_pixels,
                                      PixelUse use = PixelUse::kPicture);

  ImageShape shape() const;
  bool has_16_bits() const { return header_.has_16_bits; }
  // The colours of a mask's numbers, in three bytes each, if it is a PNG with a
  // palette.
  const std::string& palette() const { return header_.palette; }

  // Gives RGB, or one channel if the image is grey or `as_grey` is set. The
  // region may not be empty. Damage outside it may go unnoticed.
  absl::StatusOr<Image> Read(const Region& region, bool as_grey,
                             const Flattening& flattening = {}) &&;

  // Returns the bits that its largest sample needs, and at least 8.
  absl::StatusOr<int> ReadBitDepth() &&;

  // A grey pixel gives its value, another its colour, and a transparent one 0.
  // It must have been opened as a mask.
  absl::StatusOr<Mask> ReadMask() &&;

 private:
  std::unique_ptr<Codec> codec_;
  Codec::Header header_;
};

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_DATA_IMAGES_DECODER_H_
