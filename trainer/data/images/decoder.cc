#include "sconce/trainer/data/images/decoder.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"

namespace sconce::internal {
namespace {

// ITU-R 601 luma, rounded as Pillow does.
Image GreyOfRgb(const Image& rgb) {
  Image grey(rgb.width(), rgb.height(), 1);
  for (std::int64_t y = 0; y < grey.height(); ++y) {
    const std::uint8_t* in = rgb.row(y);
    std::uint8_t* const out = grey.row(y);
    for (std::int64_t x = 0; x < grey.width(); ++x, in += 3) {
      out[x] = (in[0] * 19595 + in[1] * 38470 + in[2] * 7471 + 0x8000) >> 16;
    }
  }
  return grey;
}

// The samples of an image as its codec gave it.
class Samples {
 public:
  Samples(const Image& image, const Codec::Header& header)
      : image_(image), header_(header) {}

  int colours() const { return header_.shape.grey ? 1 : 3; }

  int At(std::int64_t x, std::int64_t y, int sample) const {
    const std::uint8_t* const pixel = image_.row(y) + x * image_.channels();
    if (!header_.has_16_bits) return pixel[sample];
    std::uint16_t value = 0;
    std::memcpy(&value, pixel + sample * sizeof value, sizeof value);
    return value;
  }

  // Returns 0 to 255.
  int AlphaAt(std::int64_t x, std::int64_t y) const {
    if (!header_.has_alpha) return 255;
    return At(x, y, colours()) >> (header_.has_16_bits ? 8 : 0);
  }

  // Returns the greatest colour sample of the pixels that show.
  int Peak() const {
    int peak = 0;
    for (std::int64_t y = 0; y < image_.height(); ++y) {
      for (std::int64_t x = 0; x < image_.width(); ++x) {
        if (AlphaAt(x, y) == 0) continue;
        for (int c = 0; c < colours(); ++c) peak = std::max(peak, At(x, y, c));
      }
    }
    return peak;
  }

  // Whether most of what shows is that bright in every colour.
  bool IsMostlyAtLeast(int value) const {
    std::int64_t lead = 0;
    for (std::int64_t y = 0; y < image_.height(); ++y) {
      for (std::int64_t x = 0; x < image_.width(); ++x) {
        bool is_bright = true;
        for (int c = 0; c < colours(); ++c) is_bright &= At(x, y, c) >= value;
        lead += is_bright ? AlphaAt(x, y) : -AlphaAt(x, y);
      }
    }
    return lead > 0;
  }

 private:
  const Image& image_;
  const Codec::Header& header_;
};

int GroundFor(const Samples& samples, int shift) {
  constexpr int kLight = 208;
  return samples.IsMostlyAtLeast(kLight << shift) ? 0 : 255;
}

absl::StatusOr<Image> Flatten(const Image& whole, const Codec::Header& header,
                              const Region& region,
                              const Flattening& flattening) {
  const Samples samples(whole, header);
  const int shift = header.has_16_bits ? flattening.bit_depth - 8 : 0;
  if (header.has_16_bits && flattening.bit_depth < 16) {
    if (const int peak = samples.Peak(); peak >> shift > 511) {
      return absl::OutOfRangeError(absl::StrCat(
          "has values up to ", peak, ", but 16-bit images are read as having ",
          flattening.bit_depth, " bits; rescale it, or set bit_depth"));
    }
  }
  const bool blends = header.has_alpha && flattening.shows_alpha;
  const int ground = blends ? GroundFor(samples, shift) : 0;
  Image flat(region.x.size, region.y.size, samples.colours());
  for (std::int64_t y = region.y.begin; y < region.y.end(); ++y) {
    std::uint8_t* out = flat.row(y - region.y.begin);
    for (std::int64_t x = region.x.begin; x < region.x.end(); ++x) {
      const int alpha = blends ? samples.AlphaAt(x, y) : 255;
      const int share = header.premultiplied ? 255 : alpha;
      for (int c = 0; c < flat.channels(); ++c) {
        const int value = std::min(samples.At(x, y, c) >> shift, 255);
        *out++ =
            std::min((value * share + ground * (255 - alpha) + 127) / 255, 255);
      }
    }
  }
  return flat;
}

std::int32_t MaskValueAt(const Samples& samples, std::int64_t x, std::int64_t y,
                         bool has_16_bits) {
  if (samples.AlphaAt(x, y) < 128) return 0;
  const int red = samples.At(x, y, 0);
  if (samples.colours() == 1) return red;
  const int green = samples.At(x, y, 1);
  const int blue = samples.At(x, y, 2);
  if (red == green && green == blue) return red;
  const int shift = has_16_bits ? 8 : 0;
  return Mask::kColour | (red >> shift) << 16 | (green >> shift) << 8 |
         blue >> shift;
}

absl::StatusOr<std::unique_ptr<Codec>> CodecFor(std::string_view bytes,
                                                PixelUse use) {
  using std::string_view_literals::operator""sv;
  if (bytes.starts_with("\xff\xd8")) {
    if (use == PixelUse::kPicture) return JpegCodec(bytes);
    return absl::InvalidArgumentError(
        "is a JPEG, which blurs a mask's classes; save masks as PNG");
  }
  if (bytes.starts_with("\x89PNG")) return PngCodec(bytes, use);
  if (bytes.size() >= 12 && bytes.starts_with("RIFF") &&
      bytes.substr(8, 4) == "WEBP") {
    return WebpCodec(bytes, use);
  }
  for (const auto magic : {"II*\0"sv, "MM\0*"sv, "II+\0"sv, "MM\0+"sv}) {
    if (bytes.starts_with(magic)) return TiffCodec(bytes, use);
  }
  return absl::InvalidArgumentError(
      bytes.empty() ? "is empty" : "holds no JPEG, PNG, WebP or TIFF");
}

}  // namespace

absl::StatusOr<Decoder> Decoder::Open(std::string_view bytes,
                                      std::int64_t max_pixels, PixelUse use) {
  Decoder decoder;
  ABSL_ASSIGN_OR_RETURN(decoder.codec_, CodecFor(bytes, use));
  ABSL_ASSIGN_OR_RETURN(decoder.header_, decoder.codec_->ReadHeader());
  const ImageShape& shape = decoder.header_.shape;
  if (shape.width * shape.height > max_pixels) {
    return absl::InvalidArgumentError(
        absl::StrCat("has ", shape.width, " x ", shape.height,
                     " pixels, more than max_pixels, ", max_pixels));
  }
  return decoder;
}

ImageShape Decoder::shape() const {
  ImageShape upright = header_.shape;
  if (header_.orientation.transpose) std::swap(upright.width, upright.height);
  return upright;
}

absl::StatusOr<Image> Decoder::Read(const Region& region, bool as_grey,
                                    const Flattening& flattening) && {
  const Region stored = header_.orientation.Stored(region, header_.shape);
  // The ground and the range are those of the whole picture.
  const bool is_flat = !header_.has_alpha && !header_.has_16_bits;
  ABSL_ASSIGN_OR_RETURN(
      Image image, codec_->Decode(is_flat ? stored : header_.shape.whole()));
  if (!is_flat) {
    ABSL_ASSIGN_OR_RETURN(image, Flatten(image, header_, stored, flattening));
  }
  if (as_grey && image.channels() == 3) image = GreyOfRgb(image);
  return header_.orientation.Upright(std::move(image));
}

absl::StatusOr<int> Decoder::ReadBitDepth() && {
  ABSL_ASSIGN_OR_RETURN(const Image image,
                        codec_->Decode(header_.shape.whole()));
  const unsigned peak = Samples(image, header_).Peak();
  return std::max<int>(std::bit_width(peak), 8);
}

absl::StatusOr<Mask> Decoder::ReadMask() && {
  ABSL_ASSIGN_OR_RETURN(Image stored, codec_->Decode(header_.shape.whole()));
  const Image image = header_.orientation.Upright(std::move(stored));
  const Samples samples(image, header_);
  Mask mask = {.shape = shape()};
  mask.values.reserve(image.width() * image.height());
  for (std::int64_t y = 0; y < image.height(); ++y) {
    for (std::int64_t x = 0; x < image.width(); ++x) {
      mask.values.push_back(MaskValueAt(samples, x, y, header_.has_16_bits));
    }
  }
  return mask;
}

}  // namespace sconce::internal
