#ifndef SCONCE_TRAINER_DATA_IMAGES_DECODER_H_
#define SCONCE_TRAINER_DATA_IMAGES_DECODER_H_

#include <cstdint>
#include <memory>
#include <string_view>

#include "absl/status/statusor.h"
#include "sconce/trainer/data/images/codec.h"
#include "sconce/trainer/data/images/image.h"
#include "sconce/trainer/data/images/orientation.h"

namespace sconce::internal {

// Reads a JPEG or a PNG, turned upright as its EXIF block says. Alpha is
// dropped, and 16 bits give their upper 8.
class Decoder {
 public:
  // Reads the header. `bytes` must outlive the decoder.
  static absl::StatusOr<Decoder> Open(std::string_view bytes,
                                      std::int64_t max_pixels);

  ImageShape shape() const;

  // Gives RGB, or one channel if the image is grey or `as_grey` is set. The
  // region may not be empty. Damage outside it may go unnoticed.
  absl::StatusOr<Image> Read(const Region& region, bool as_grey) &&;

 private:
  std::unique_ptr<Codec> codec_;
  ImageShape stored_;
  Orientation orientation_;
};

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_DATA_IMAGES_DECODER_H_
