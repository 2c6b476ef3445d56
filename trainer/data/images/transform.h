#ifndef SCONCE_TRAINER_DATA_IMAGES_TRANSFORM_H_
#define SCONCE_TRAINER_DATA_IMAGES_TRANSFORM_H_

#include <array>
#include <cstdint>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "sconce/trainer/data/images/decoder.h"
#include "sconce/trainer/data/images/image.h"
#include "sconce/trainer/data/images/images.pb.h"
#include "sconce/trainer/data/split_mix.h"

namespace sconce::internal {

// From the bytes of a file to the values of a sample. Thread-safe.
class ImageTransform {
 public:
  // `shape`, of channels, height and width, stands in for what `config` leaves
  // unset. Without `shows_alpha`, alpha is dropped.
  static absl::StatusOr<ImageTransform> Create(
      ImagesConfig config, const std::vector<std::int64_t>& shape,
      bool shows_alpha = true);

  std::vector<std::int64_t> shape() const {
    return {config_.channels(), config_.size(0), config_.size(1)};
  }

  // It has the channels and the size filled in.
  const ImagesConfig& config() const { return config_; }

  // Writes a sample of shape() to `out`. It augments if given `random`.
  absl::Status Apply(std::string_view bytes, SplitMix* random,
                     float* out) const;

  // Writes the value of each of that sample's pixels in its mask, or -1 for one
  // beyond the image. `random` must start as the image's did.
  absl::Status ApplyToMask(std::string_view bytes, SplitMix* random,
                           std::int64_t* out) const;

 private:
  // Puts `image` into the sample with its corner at (`left`, `top`).
  void Paint(const Image& image, std::int64_t left, std::int64_t top, bool flip,
             float* out) const;

  ImagesConfig config_;
  Flattening flattening_;
  // The normalised value of each byte, by channel.
  std::vector<std::array<float, 256>> values_;
};

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_DATA_IMAGES_TRANSFORM_H_
