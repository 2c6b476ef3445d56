#include "sconce/trainer/data/images/framing.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace sconce::internal {
namespace {

// Halves go to the even side, as in Python.
std::int64_t Round(double value) { return std::llrint(value); }

// The height and the width.
std::pair<std::int64_t, std::int64_t> ResizedSize(const ImagesConfig& config,
                                                  const ImageShape& image) {
  if (config.resize_size() == 2) return {config.resize(0), config.resize(1)};
  const bool is_set = config.resize_size() == 1;
  const std::int64_t height = is_set ? config.resize(0) : config.size(0);
  const std::int64_t width = is_set ? config.resize(0) : config.size(1);
  if (height * image.width >= width * image.height) {
    return {height, height * image.width / image.height};
  }
  return {width * image.height / image.width, width};
}

Extent Centred(std::int64_t size, std::int64_t whole,
               bool rounds_down = false) {
  if (rounds_down && size <= whole) return {(whole - size) / 2, size};
  return {size > whole ? -((size - whole) / 2) : Round((whole - size) / 2.0),
          size};
}

Extent Anywhere(std::int64_t size, std::int64_t whole, std::int64_t padding,
                SplitMix& random) {
  const std::int64_t room = whole + 2 * padding - size;
  if (room < 0) return Centred(size, whole);
  return {static_cast<std::int64_t>(random.Below(room + 1)) - padding, size};
}

Region RandomPart(const ImagesConfig::RandomResizedCrop& config,
                  const ImageShape& image, SplitMix& random) {
  constexpr int kAttempts = 10;
  for (int attempt = 0; attempt < kAttempts; ++attempt) {
    const double area = image.width * image.height *
                        random.Between(config.min_scale(), config.max_scale());
    const double ratio = std::exp(random.Between(std::log(config.min_ratio()),
                                                 std::log(config.max_ratio())));
    const std::int64_t width = Round(std::sqrt(area * ratio));
    const std::int64_t height = Round(std::sqrt(area / ratio));
    if (width > 0 && width <= image.width && height > 0 &&
        height <= image.height) {
      const Extent y = Anywhere(height, image.height, 0, random);
      return {Anywhere(width, image.width, 0, random), y};
    }
  }
  // As much of the middle as has an allowed ratio.
  const auto middle = [](double size, std::int64_t whole) {
    const std::int64_t kept = std::clamp<std::int64_t>(Round(size), 1, whole);
    return Extent{(whole - kept) / 2, kept};
  };
  return {middle(image.height * config.max_ratio(), image.width),
          middle(image.width / config.min_ratio(), image.height)};
}

}  // namespace

Framing Frame(const ImagesConfig& config, const ImageShape& image,
              SplitMix* random) {
  const std::int64_t height = config.size(0);
  const std::int64_t width = config.size(1);
  // Always drawn, so that `flip` does not change the crops.
  const bool flip =
      random != nullptr && random->Between(0, 1) < 0.5 && config.flip();
  if (random != nullptr && config.has_random_resized_crop()) {
    const Region part =
        RandomPart(config.random_resized_crop(), image, *random);
    return {{part.x, width, {0, width}}, {part.y, height, {0, height}}, flip};
  }
  const auto axis = [&](std::int64_t whole, std::int64_t resized,
                        std::int64_t size) -> Framing::Axis {
    return {
        {0, whole},
        resized,
        random != nullptr && config.has_random_crop()
            ? Anywhere(size, resized, config.random_crop().padding(), *random)
            : Centred(size, resized, config.crop_rounds_down())};
  };
  const auto [resized_height, resized_width] = ResizedSize(config, image);
  const Framing::Axis y = axis(image.height, resized_height, height);
  return {axis(image.width, resized_width, width), y, flip};
}

}  // namespace sconce::internal
