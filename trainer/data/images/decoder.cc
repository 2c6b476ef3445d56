#include "sconce/trainer/data/images/decoder.h"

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

}  // namespace

absl::StatusOr<Decoder> Decoder::Open(std::string_view bytes,
                                      std::int64_t max_pixels) {
  Decoder decoder;
  if (bytes.starts_with("\xff\xd8")) {
    decoder.codec_ = JpegCodec(bytes);
  } else if (bytes.starts_with("\x89PNG")) {
    decoder.codec_ = PngCodec(bytes);
  } else {
    return absl::InvalidArgumentError(
        bytes.empty() ? "is empty" : "holds neither a JPEG nor a PNG");
  }
  ABSL_ASSIGN_OR_RETURN(const Codec::Header header,
                        decoder.codec_->ReadHeader());
  if (header.shape.width * header.shape.height > max_pixels) {
    return absl::InvalidArgumentError(
        absl::StrCat("has ", header.shape.width, " x ", header.shape.height,
                     " pixels, more than max_pixels, ", max_pixels));
  }
  decoder.stored_ = header.shape;
  decoder.orientation_ = Orientation::FromExif(header.exif);
  return decoder;
}

ImageShape Decoder::shape() const {
  ImageShape upright = stored_;
  if (orientation_.transpose) std::swap(upright.width, upright.height);
  return upright;
}

absl::StatusOr<Image> Decoder::Read(const Region& region, bool as_grey) && {
  ABSL_ASSIGN_OR_RETURN(Image image,
                        codec_->Decode(orientation_.Stored(region, stored_)));
  if (as_grey && image.channels() == 3) image = GreyOfRgb(image);
  return orientation_.Upright(std::move(image));
}

}  // namespace sconce::internal
