#ifndef SCONCE_TRAINER_DATA_IMAGES_ORIENTATION_H_
#define SCONCE_TRAINER_DATA_IMAGES_ORIENTATION_H_

#include <cstdint>
#include <string_view>

#include "sconce/trainer/data/images/image.h"

namespace sconce::internal {

// How stored pixels are turned upright: mirrored, and then transposed.
struct Orientation {
  bool mirror_x = false;
  bool mirror_y = false;
  bool transpose = false;

  // Reads an EXIF block, from its "II" or "MM" on. Like viewers, it takes a
  // damaged one for upright.
  static Orientation FromExif(std::string_view exif);
  // Takes the value of that block's or a TIFF's tag, from 1 to 8.
  static Orientation FromTag(std::uint64_t value);

  bool operator==(const Orientation&) const = default;

  // Where a region of the upright image is stored.
  Region Stored(Region upright, const ImageShape& stored) const;
  Image Upright(Image stored) const;
};

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_DATA_IMAGES_ORIENTATION_H_
