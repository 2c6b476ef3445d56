// Which part of an image makes a sample, by torchvision's rules.

#ifndef SCONCE_TRAINER_DATA_IMAGES_FRAMING_H_
#define SCONCE_TRAINER_DATA_IMAGES_FRAMING_H_

#include <cstdint>

#include "sconce/trainer/data/images/image.h"
#include "sconce/trainer/data/images/images.pb.h"
#include "sconce/trainer/data/split_mix.h"

namespace sconce::internal {

struct Framing {
  // `crop` of the image is resized to `resized` pixels, and the sample is
  // `window` of those. It is black where the window reaches beyond them.
  struct Axis {
    Extent crop;
    std::int64_t resized = 0;
    Extent window;
  };

  Axis x;
  Axis y;
  bool flip = false;
};

// `config` must have both numbers of its size. It augments if given `random`.
Framing Frame(const ImagesConfig& config, const ImageShape& image,
              SplitMix* random);

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_DATA_IMAGES_FRAMING_H_
