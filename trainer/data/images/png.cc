#include <png.h>

#include <algorithm>
#include <bit>
#include <csetjmp>
#include <cstdint>
#include <string>

#include "absl/status/status_macros.h"
#include "sconce/trainer/data/images/codec.h"

namespace sconce::internal {
namespace {

// libpng would find a block after the pixels only once it had decoded them.
std::string_view FindExif(std::string_view file) {
  constexpr std::size_t kSignatureBytes = 8;
  // A chunk's length and name come before it, and its CRC after.
  constexpr std::size_t kFrameBytes = 12;
  for (std::size_t at = kSignatureBytes; at + kFrameBytes <= file.size();) {
    const std::size_t length =
        png_get_uint_32(reinterpret_cast<png_const_bytep>(&file[at]));
    if (file.substr(at + 4, 4) == "eXIf") return file.substr(at + 8, length);
    at += kFrameBytes + length;
  }
  return {};
}

class Png final : public Codec {
 public:
  Png(std::string_view bytes, PixelUse use)
      : rest_(bytes),
        use_(use),
        header_{.orientation = Orientation::FromExif(FindExif(bytes))},
        png_(png_create_read_struct(PNG_LIBPNG_VER_STRING, this, &OnError,
                                    [](png_structp, png_const_charp) {})),
        info_(png_create_info_struct(png_)) {}
  ~Png() override { png_destroy_read_struct(&png_, &info_, nullptr); }

  absl::StatusOr<Header> ReadHeader() override {
    if (info_ == nullptr) return absl::ResourceExhaustedError("out of memory");
    ABSL_RETURN_IF_ERROR(Guarded([&] {
      png_set_read_fn(png_, this, &OnRead);
      // Text and profiles are not needed, and may unpack to any size.
      png_set_keep_unknown_chunks(png_, PNG_HANDLE_CHUNK_NEVER, nullptr, -1);
      png_read_info(png_, info_);
    }));
    const int type = png_get_color_type(png_, info_);
    keeps_numbers_ =
        use_ == PixelUse::kMask &&
        (type == PNG_COLOR_TYPE_GRAY || type == PNG_COLOR_TYPE_PALETTE);
    header_.shape = {
        .width = png_get_image_width(png_, info_),
        .height = png_get_image_height(png_, info_),
        .grey = keeps_numbers_ || (type & PNG_COLOR_MASK_COLOR) == 0};
    header_.has_alpha =
        !keeps_numbers_ && ((type & PNG_COLOR_MASK_ALPHA) != 0 ||
                            png_get_valid(png_, info_, PNG_INFO_tRNS) != 0);
    header_.has_16_bits = png_get_bit_depth(png_, info_) == 16;
    png_colorp colours = nullptr;
    if (int count = 0; keeps_numbers_ && type == PNG_COLOR_TYPE_PALETTE &&
                       png_get_PLTE(png_, info_, &colours, &count) != 0) {
      header_.palette.assign(reinterpret_cast<const char*>(colours),
                             count * sizeof(png_color));
    }
    return header_;
  }

  // Decodes it all, since checksums come last.
  absl::StatusOr<Image> Decode(const Region& region) override {
    Image image(header_.shape.width, header_.shape.height,
                header_.pixel_bytes());
    ABSL_RETURN_IF_ERROR(Guarded([&] {
      if (keeps_numbers_) {
        png_set_packing(png_);
      } else {
        png_set_expand(png_);
      }
      if (std::endian::native == std::endian::little) png_set_swap(png_);
      const int passes = png_set_interlace_handling(png_);
      png_read_update_info(png_, info_);
      if (static_cast<std::ptrdiff_t>(png_get_rowbytes(png_, info_)) !=
          image.stride()) {
        png_error(png_, "its kind of pixel is unknown");
      }
      for (std::int64_t i = 0; i < passes * image.height(); ++i) {
        png_read_row(png_, image.row(i % image.height()), nullptr);
      }
    }));
    image.Crop(region);
    return image;
  }

 private:
  static void OnError(png_structp png, png_const_charp cause) {
    static_cast<Png*>(png_get_error_ptr(png))->cause_ = cause;
    png_longjmp(png, 1);
  }

  static void OnRead(png_structp png, png_bytep out, std::size_t size) {
    std::string_view& rest = static_cast<Png*>(png_get_io_ptr(png))->rest_;
    if (size > rest.size()) png_error(png, "it is truncated");
    std::ranges::copy(rest.substr(0, size), out);
    rest.remove_prefix(size);
  }

  // An error jumps out of `calls`, so they may hold nothing with a destructor.
  template <typename Calls>
  absl::Status Guarded(Calls calls) {
    // NOLINTNEXTLINE(modernize-avoid-setjmp-longjmp): libpng has no other way.
    if (setjmp(png_jmpbuf(png_)) != 0) {
      return absl::DataLossError("is a damaged PNG: " + cause_);
    }
    calls();
    return absl::OkStatus();
  }

  std::string_view rest_;
  PixelUse use_;
  bool keeps_numbers_ = false;
  Header header_;
  std::string cause_;
  png_structp png_;
  png_infop info_;
};

}  // namespace

std::unique_ptr<Codec> PngCodec(std::string_view bytes, PixelUse use) {
  return std::make_unique<Png>(bytes, use);
}

}  // namespace sconce::internal
