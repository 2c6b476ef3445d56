// Covers the EXIF reader, the four codecs, masks and resizing. Seed it with a
// small file of each format.

#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <string_view>
#include <utility>

#include "sconce/trainer/data/images/decoder.h"
#include "sconce/trainer/data/images/orientation.h"
#include "sconce/trainer/data/images/resize.h"
#include "sconce/trainer/data/split_mix.h"

namespace sconce::internal {
namespace {

Extent PartOf(std::int64_t whole, SplitMix& random) {
  const std::int64_t begin = random.Below(whole);
  return {begin, 1 + static_cast<std::int64_t>(random.Below(whole - begin))};
}

Weights AnyWeights(std::int64_t whole, SplitMix& random) {
  const Extent crop = PartOf(whole, random);
  const std::int64_t resized = 1 + random.Below(40);
  const Extent kept = PartOf(resized, random);
  return {crop, resized, kept, static_cast<Filter>(random.Below(2))};
}

void Fuzz(std::string_view bytes) {
  Orientation::FromExif(bytes);
  constexpr std::int64_t kMostPixels = 1 << 18;
  if (auto decoder = Decoder::Open(bytes, kMostPixels, PixelUse::kMask);
      decoder.ok()) {
    const absl::StatusOr<Mask> mask = std::move(*decoder).ReadMask();
    if (mask.ok() &&
        std::ssize(mask->values) != mask->shape.width * mask->shape.height) {
      std::abort();
    }
  }
  absl::StatusOr<Decoder> decoder = Decoder::Open(bytes, kMostPixels);
  if (!decoder.ok()) return;
  SplitMix random(bytes.size(), 0);
  const Weights across = AnyWeights(decoder->shape().width, random);
  const Weights down = AnyWeights(decoder->shape().height, random);
  absl::StatusOr<Image> image = std::move(*decoder).Read(
      {across.needed(), down.needed()}, random.Below(2) == 0,
      {.bit_depth = 8 + static_cast<int>(random.Below(9))});
  if (!image.ok()) return;
  const Image resized = Resize(*std::move(image), across, down);
  if (resized.width() != across.outputs() ||
      resized.height() != down.outputs()) {
    std::abort();
  }
}

}  // namespace
}  // namespace sconce::internal

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data,
                                      std::size_t size) {
  sconce::internal::Fuzz({reinterpret_cast<const char*>(data), size});
  return 0;
}
