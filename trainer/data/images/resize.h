// Antialiased resizing in Pillow's arithmetic, of only the pixels wanted.

#ifndef SCONCE_TRAINER_DATA_IMAGES_RESIZE_H_
#define SCONCE_TRAINER_DATA_IMAGES_RESIZE_H_

#include <cstdint>
#include <span>
#include <vector>

#include "sconce/trainer/data/images/image.h"

namespace sconce::internal {

enum class Filter : std::uint8_t { kBilinear, kBicubic };

// For one axis: the weights with which source pixels make each output pixel.
class Weights {
 public:
  static constexpr int kFractionBits = 22;

  // `crop` of the source is resized to `resized` pixels, of which `kept` are
  // wanted. Neither may be empty.
  Weights(Extent crop, std::int64_t resized, Extent kept, Filter filter);

  // The source pixels that have a part in the output.
  Extent needed() const { return needed_; }
  std::int64_t outputs() const { return outputs_; }
  // Whether the output is just those pixels. The rest may then not be called.
  bool is_identity() const { return taps_.empty(); }

  // The first of an output's source pixels, counted from needed().begin.
  std::int64_t first(std::int64_t output) const { return taps_[output].first; }
  std::span<const std::int32_t> of(std::int64_t output) const {
    return {&weights_[taps_[output].offset], taps_[output].count};
  }

 private:
  struct Taps {
    std::int64_t first;
    std::size_t offset;
    std::size_t count;
  };

  Extent needed_;
  std::int64_t outputs_;
  std::vector<Taps> taps_;
  std::vector<std::int32_t> weights_;
};

// `needed` holds the pixels that the weights need, in one channel or three.
Image Resize(Image needed, const Weights& across, const Weights& down);

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_DATA_IMAGES_RESIZE_H_
