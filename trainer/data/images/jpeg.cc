// clang-format off
#include <cstdio>  // jpeglib.h uses FILE.
#include <jpeglib.h>
#include <jerror.h>
// clang-format on

#include <algorithm>
#include <csetjmp>
#include <cstdint>
#include <string>

#include "absl/status/status_macros.h"
#include "absl/strings/strip.h"
#include "sconce/trainer/data/images/codec.h"

namespace sconce::internal {
namespace {

// Each scan of a progressive file may cost a pass over all pixels.
constexpr int kMostScans = 500;
// Colour is interpolated from neighbours, so the columns at the edges of a
// partial decoding are not those of a whole one.
constexpr std::int64_t kMargin = 8;

// The inks are stored inverted, as Adobe writes them. Rounds as Pillow does.
Image RgbOfCmyk(const Image& cmyk) {
  Image rgb(cmyk.width(), cmyk.height(), 3);
  for (std::int64_t y = 0; y < rgb.height(); ++y) {
    const std::uint8_t* in = cmyk.row(y);
    std::uint8_t* out = rgb.row(y);
    for (std::int64_t x = 0; x < rgb.width(); ++x, in += 4) {
      for (int c = 0; c < 3; ++c) {
        const int absorbed = (255 - in[c]) * in[3] + 128;
        *out++ = in[3] - ((absorbed + (absorbed >> 8)) >> 8);
      }
    }
  }
  return rgb;
}

class Jpeg final : public Codec {
 public:
  explicit Jpeg(std::string_view bytes) : bytes_(bytes) {
    state_.err = jpeg_std_error(&errors_);
    state_.client_data = this;
    errors_.error_exit = &OnError;
    errors_.emit_message = &OnWarning;
    progress_.progress_monitor = &OnProgress;
  }
  ~Jpeg() override { jpeg_destroy_decompress(&state_); }

  absl::StatusOr<Header> ReadHeader() override {
    ABSL_RETURN_IF_ERROR(Guarded([&] {
      jpeg_create_decompress(&state_);
      state_.progress = &progress_;
      jpeg_mem_src(&state_, reinterpret_cast<const JOCTET*>(bytes_.data()),
                   bytes_.size());
      jpeg_save_markers(&state_, JPEG_APP0 + 1, 0xffff);
      jpeg_read_header(&state_, TRUE);
    }));
    if (state_.out_color_space == JCS_UNKNOWN || state_.data_precision != 8) {
      return absl::InvalidArgumentError(
          "a JPEG must be grey, colour or CMYK, of 8 bits");
    }
    return Header{.shape = {.width = state_.image_width,
                            .height = state_.image_height,
                            .grey = state_.num_components == 1},
                  .orientation = Orientation::FromExif(Exif())};
  }

  absl::StatusOr<Image> Decode(const Region& region) override {
    JDIMENSION left = std::max<std::int64_t>(region.x.begin - kMargin, 0);
    JDIMENSION width =
        std::min<std::int64_t>(region.x.end() + kMargin, state_.image_width) -
        left;
    ABSL_RETURN_IF_ERROR(Guarded([&] {
      jpeg_start_decompress(&state_);
      // It widens the range to whole blocks.
      if (width < state_.image_width) {
        jpeg_crop_scanline(&state_, &left, &width);
      }
      if (region.y.begin > 0) jpeg_skip_scanlines(&state_, region.y.begin);
    }));
    Image image(width, region.y.size, state_.output_components);
    ABSL_RETURN_IF_ERROR(Guarded([&] {
      for (std::int64_t y = 0; y < image.height(); ++y) {
        JSAMPROW row = image.row(y);
        if (jpeg_read_scanlines(&state_, &row, 1) != 1) Fail("it is truncated");
      }
    }));
    image.Crop({{region.x.begin - left, region.x.size}, {0, region.y.size}});
    if (image.channels() == 4) return RgbOfCmyk(image);
    return image;
  }

 private:
  static Jpeg& Of(j_common_ptr state) {
    return *static_cast<Jpeg*>(state->client_data);
  }

  static void OnError(j_common_ptr state) {
    char cause[JMSG_LENGTH_MAX];
    state->err->format_message(state, cause);
    Of(state).Fail(cause);
  }

  // After these libjpeg would make pixels up. Other warnings cost none.
  static void OnWarning(j_common_ptr state, int level) {
    const int code = state->err->msg_code;
    if (level >= 0) return;
    if (code == JWRN_JPEG_EOF) Of(state).Fail("it is truncated");
    if (code == JWRN_HIT_MARKER || code == JWRN_HUFF_BAD_CODE ||
        code == JWRN_ARITH_BAD_CODE || code == JWRN_MUST_RESYNC) {
      OnError(state);
    }
  }

  static void OnProgress(j_common_ptr state) {
    if (Of(state).state_.input_scan_number > kMostScans) {
      Of(state).Fail("it has too many scans");
    }
  }

  // libjpeg's errors must not return, and exceptions may not pass through C. So
  // `calls` may hold nothing that has a destructor.
  // NOLINTBEGIN(modernize-avoid-setjmp-longjmp)
  template <typename Calls>
  absl::Status Guarded(Calls calls) {
    if (setjmp(jump_) != 0) {
      return absl::DataLossError("is a damaged JPEG: " + cause_);
    }
    calls();
    return absl::OkStatus();
  }

  [[noreturn]] void Fail(const char* cause) {
    cause_ = cause;
    std::longjmp(jump_, 1);
  }
  // NOLINTEND(modernize-avoid-setjmp-longjmp)

  std::string_view Exif() const {
    for (const jpeg_marker_struct* marker = state_.marker_list;
         marker != nullptr; marker = marker->next) {
      std::string_view block(reinterpret_cast<const char*>(marker->data),
                             marker->data_length);
      if (absl::ConsumePrefix(&block, {"Exif\0\0", 6})) return block;
    }
    return {};
  }

  std::string_view bytes_;
  jpeg_decompress_struct state_ = {};
  jpeg_error_mgr errors_ = {};
  jpeg_progress_mgr progress_ = {};
  std::jmp_buf jump_ = {};
  std::string cause_;
};

}  // namespace

std::unique_ptr<Codec> JpegCodec(std::string_view bytes) {
  return std::make_unique<Jpeg>(bytes);
}

}  // namespace sconce::internal
