#include <tiffio.h>

#include <algorithm>
#include <array>
#include <cstdarg>
#include <cstdint>
#include <cstdio>
#include <cstring>
#include <string>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "sconce/trainer/data/images/codec.h"

namespace sconce::internal {
namespace {

constexpr std::uint32_t kLongestSide = 1 << 20;
// A tile may reach beyond the image, but not hold more than this beyond it.
constexpr std::int64_t kMostSpareTilePixels = 1 << 22;
// Of libtiff's own, for tables and buffers.
constexpr tmsize_t kMostMemory = tmsize_t{1} << 30;

class Tiff final : public Codec {
 public:
  Tiff(std::string_view bytes, PixelUse use) : bytes_(bytes), use_(use) {}
  ~Tiff() override {
    if (tiff_ != nullptr) TIFFClose(tiff_);
  }

  absl::StatusOr<Header> ReadHeader() override {
    ABSL_RETURN_IF_ERROR(Open());
    const auto width = Field<std::uint32_t>(TIFFTAG_IMAGEWIDTH);
    const auto height = Field<std::uint32_t>(TIFFTAG_IMAGELENGTH);
    if (std::min(width, height) == 0 ||
        std::max(width, height) > kLongestSide) {
      return absl::InvalidArgumentError(absl::StrCat(
          "a TIFF's sides must have 1 to ", kLongestSide, " pixels"));
    }
    // Smaller pages are previews.
    if (TIFFLastDirectory(tiff_) == 0) {
      if (TIFFReadDirectory(tiff_) != 0 &&
          Field<std::uint32_t>(TIFFTAG_IMAGEWIDTH) >= width &&
          Field<std::uint32_t>(TIFFTAG_IMAGELENGTH) >= height) {
        return absl::InvalidArgumentError(
            "is a TIFF of several pages; save each as a file, or the stacks "
            "as arrays");
      }
      if (TIFFSetDirectory(tiff_, 0) == 0) return Damaged();
    }
    header_.shape = {.width = width, .height = height};
    header_.orientation =
        Orientation::FromTag(Field<std::uint16_t>(TIFFTAG_ORIENTATION));
    ABSL_RETURN_IF_ERROR(DescribeBlocks());
    ABSL_RETURN_IF_ERROR(DescribePixels());
    cause_.clear();
    return header_;
  }

  absl::StatusOr<Image> Decode(const Region& region) override {
    Image image(header_.shape.width, header_.shape.height,
                header_.pixel_bytes());
    ABSL_RETURN_IF_ERROR(is_direct_ ? ReadSamples(image) : ReadColours(image));
    image.Crop(region);
    return image;
  }

 private:
  static Tiff& Of(thandle_t handle) { return *static_cast<Tiff*>(handle); }

  static int OnError(TIFF* /*tiff*/, void* self, const char* /*module*/,
                     const char* format, va_list arguments) {
    std::array<char, 200> cause = {};
    std::vsnprintf(cause.data(), cause.size(), format, arguments);
    if (Of(self).cause_.empty()) Of(self).cause_ = cause.data();
    return 1;
  }

  static tmsize_t OnRead(thandle_t handle, void* out, tmsize_t size) {
    Tiff& self = Of(handle);
    if (self.position_ > self.bytes_.size()) return 0;
    const std::size_t count =
        self.bytes_.copy(static_cast<char*>(out), size, self.position_);
    self.position_ += count;
    return static_cast<tmsize_t>(count);
  }

  static toff_t OnSeek(thandle_t handle, toff_t offset, int whence) {
    Tiff& self = Of(handle);
    if (whence == SEEK_CUR) offset += self.position_;
    if (whence == SEEK_END) offset += self.bytes_.size();
    return self.position_ = offset;
  }

  absl::Status Open() {
    TIFFOpenOptions* const options = TIFFOpenOptionsAlloc();
    if (options == nullptr)
      return absl::ResourceExhaustedError("out of memory");
    TIFFOpenOptionsSetMaxCumulatedMemAlloc(options, kMostMemory);
    TIFFOpenOptionsSetErrorHandlerExtR(options, &OnError, this);
    TIFFOpenOptionsSetWarningHandlerExtR(
        options,
        [](TIFF*, void*, const char*, const char*, va_list) { return 1; },
        nullptr);
    tiff_ = TIFFClientOpenExt(
        "it", "rm", this, &OnRead,
        [](thandle_t, void*, tmsize_t) -> tmsize_t { return -1; }, &OnSeek,
        [](thandle_t) { return 0; },
        [](thandle_t handle) -> toff_t { return Of(handle).bytes_.size(); },
        nullptr, nullptr, options);
    TIFFOpenOptionsFree(options);
    return tiff_ != nullptr ? absl::OkStatus() : Damaged();
  }

  absl::Status Damaged() const {
    return absl::DataLossError("is a damaged TIFF: " +
                               (cause_.empty() ? "it is truncated" : cause_));
  }

  // Returns the tag's value, or its default, or else 0.
  template <typename T>
  T Field(std::uint32_t tag) const {
    T value = 0;
    TIFFGetFieldDefaulted(tiff_, tag, &value);
    return value;
  }

  // A block is a tile, or a strip of whole rows.
  absl::Status DescribeBlocks() {
    const ImageShape& shape = header_.shape;
    block_ = {.width = shape.width,
              .height = std::min<std::int64_t>(
                  Field<std::uint32_t>(TIFFTAG_ROWSPERSTRIP), shape.height)};
    if (TIFFIsTiled(tiff_) != 0) {
      block_ = {.width = Field<std::uint32_t>(TIFFTAG_TILEWIDTH),
                .height = Field<std::uint32_t>(TIFFTAG_TILELENGTH)};
    }
    if (std::min(block_.width, block_.height) > 0 &&
        std::max(block_.width, block_.height) <= kLongestSide &&
        block_.width * block_.height <=
            shape.width * shape.height + kMostSpareTilePixels) {
      return absl::OkStatus();
    }
    return absl::DataLossError(
        "is a damaged TIFF: its tiles or strips do not fit its size");
  }

  absl::Status DescribePixels() {
    const int bits = Field<std::uint16_t>(TIFFTAG_BITSPERSAMPLE);
    const int kind = Field<std::uint16_t>(TIFFTAG_PHOTOMETRIC);
    samples_ = Field<std::uint16_t>(TIFFTAG_SAMPLESPERPIXEL);
    if (bits > 16 ||
        Field<std::uint16_t>(TIFFTAG_SAMPLEFORMAT) != SAMPLEFORMAT_UINT) {
      return absl::InvalidArgumentError(
          "a TIFF must hold unsigned integers of up to 16 bits; save other "
          "numbers as arrays");
    }
    std::uint16_t extras = 0;
    const std::uint16_t* meanings = nullptr;
    TIFFGetFieldDefaulted(tiff_, TIFFTAG_EXTRASAMPLES, &extras, &meanings);
    const bool is_grey =
        kind == PHOTOMETRIC_MINISBLACK || kind == PHOTOMETRIC_MINISWHITE;
    const bool holds_indices =
        kind == PHOTOMETRIC_PALETTE && use_ == PixelUse::kMask && bits == 8;
    header_.shape.grey = is_grey || holds_indices;
    header_.has_alpha = extras == 1 && meanings[0] != EXTRASAMPLE_UNSPECIFIED;
    header_.premultiplied =
        header_.has_alpha && meanings[0] == EXTRASAMPLE_ASSOCALPHA;
    int expected = header_.samples();
    if (kind == PHOTOMETRIC_SEPARATED) expected = 4;
    if (kind == PHOTOMETRIC_PALETTE) expected = 1;
    // Only grey and RGB may have alpha.
    if (samples_ != expected ||
        (header_.has_alpha && !is_grey && kind != PHOTOMETRIC_RGB)) {
      return absl::InvalidArgumentError(absl::StrCat(
          "is a TIFF of ", samples_,
          " channels that are not grey, colour or alpha; save it as an array"));
    }
    inverted_ = kind == PHOTOMETRIC_MINISWHITE;
    is_direct_ = (bits == 8 || bits == 16) &&
                 (header_.shape.grey || kind == PHOTOMETRIC_RGB);
    header_.has_16_bits = is_direct_ && bits == 16;
    if (is_direct_) return absl::OkStatus();
    header_.premultiplied = header_.has_alpha;
    if (std::array<char, 1024> cause = {};
        TIFFRGBAImageOK(tiff_, cause.data()) == 0) {
      return absl::InvalidArgumentError(absl::StrCat(
          "is a kind of TIFF that cannot be read: ", cause.data()));
    }
    return absl::OkStatus();
  }

  // Takes the samples as they are stored, so that 16 bits keep their range.
  absl::Status ReadSamples(Image& image) {
    const bool in_planes =
        Field<std::uint16_t>(TIFFTAG_PLANARCONFIG) == PLANARCONFIG_SEPARATE;
    const int planes = in_planes ? samples_ : 1;
    // The bytes that one block holds of a pixel.
    const std::int64_t part = image.channels() / planes;
    std::vector<std::uint8_t> block(block_.width * block_.height * part);
    for (int plane = 0; plane < planes; ++plane) {
      for (std::int64_t y = 0; y < image.height(); y += block_.height) {
        for (std::int64_t x = 0; x < image.width(); x += block_.width) {
          const Region region = {
              {x, std::min(block_.width, image.width() - x)},
              {y, std::min(block_.height, image.height() - y)}};
          const tmsize_t size = region.y.size * block_.width * part;
          const tmsize_t read =
              TIFFIsTiled(tiff_) != 0
                  ? TIFFReadEncodedTile(tiff_,
                                        TIFFComputeTile(tiff_, x, y, 0, plane),
                                        block.data(), std::ssize(block))
                  : TIFFReadEncodedStrip(tiff_,
                                         TIFFComputeStrip(tiff_, y, plane),
                                         block.data(), size);
          if (read < size) return Damaged();
          Place(block.data(), region, plane * part, part, image);
        }
      }
    }
    if (inverted_) InvertGrey(image);
    return absl::OkStatus();
  }

  // Copies `part` bytes to each pixel of `region`, from its byte `first` on.
  void Place(const std::uint8_t* block, const Region& region,
             std::int64_t first, std::int64_t part, Image& image) const {
    for (std::int64_t y = 0; y < region.y.size; ++y) {
      const std::uint8_t* const from = block + y * block_.width * part;
      std::uint8_t* const to = image.row(region.y.begin + y) +
                               region.x.begin * image.channels() + first;
      if (part == image.channels()) {
        std::memcpy(to, from, region.x.size * part);
        continue;
      }
      for (std::int64_t x = 0; x < region.x.size; ++x) {
        std::memcpy(to + x * image.channels(), from + x * part, part);
      }
    }
  }

  void InvertGrey(Image& image) const {
    const int sample_bytes = header_.has_16_bits ? 2 : 1;
    std::uint8_t* const bytes = image.row(0);
    for (std::int64_t i = 0; i < image.stride() * image.height(); ++i) {
      if (i % image.channels() < sample_bytes) bytes[i] = ~bytes[i];
    }
  }

  // libtiff converts palettes, inks, YCbCr and samples of a few bits.
  absl::Status ReadColours(Image& image) {
    std::vector<std::uint32_t> pixels(image.width() * image.height());
    // Asked for the file's own orientation, it turns nothing. The 1 makes it
    // stop at an error.
    if (TIFFReadRGBAImageOriented(
            tiff_, image.width(), image.height(), pixels.data(),
            Field<std::uint16_t>(TIFFTAG_ORIENTATION), 1) == 0) {
      return Damaged();
    }
    std::uint8_t* out = image.row(0);
    for (const std::uint32_t pixel : pixels) {
      *out++ = TIFFGetR(pixel);
      if (!header_.shape.grey) {
        *out++ = TIFFGetG(pixel);
        *out++ = TIFFGetB(pixel);
      }
      if (header_.has_alpha) *out++ = TIFFGetA(pixel);
    }
    return absl::OkStatus();
  }

  std::string_view bytes_;
  PixelUse use_;
  toff_t position_ = 0;
  // libtiff's first error.
  std::string cause_;
  TIFF* tiff_ = nullptr;
  Header header_;
  ImageShape block_;
  int samples_ = 0;
  bool is_direct_ = false;
  bool inverted_ = false;
};

}  // namespace

std::unique_ptr<Codec> TiffCodec(std::string_view bytes, PixelUse use) {
  return std::make_unique<Tiff>(bytes, use);
}

}  // namespace sconce::internal
