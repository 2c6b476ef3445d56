// Alpha, 16 bits, WebP, TIFF and masks. tools/reference/check_images.py
// compares files that Pillow writes.

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <tiffio.h>
#include <webp/encode.h>

#include <cstdint>
#include <filesystem>
#include <functional>
#include <random>
#include <string>
#include <vector>

#include "sconce/base/status.h"
#include "sconce/base/testing/helpers.h"
#include "sconce/trainer/data/images/decoder.h"
#include "sconce/trainer/testing/images.h"

namespace sconce::internal {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

std::string Webp(const at::Tensor& pixels) {
  std::uint8_t* buffer = nullptr;
  const auto encode =
      pixels.size(2) == 4 ? WebPEncodeLosslessRGBA : WebPEncodeLosslessRGB;
  const std::size_t size =
      encode(pixels.data_ptr<std::uint8_t>(), pixels.size(1), pixels.size(0),
             pixels.stride(0), &buffer);
  std::string bytes(buffer, buffer + size);
  WebPFree(buffer);
  return bytes;
}

struct TiffOptions {
  const char* mode = "w";
  bool tiled = false;
  bool in_planes = false;
  int pages = 1;
  std::function<void(TIFF*)> set_more = [](TIFF*) {};
};

void WriteBlocks(TIFF* tiff, const at::Tensor& pixels,
                 const TiffOptions& options) {
  const std::int64_t width = options.tiled ? 16 : pixels.size(1);
  const auto write =
      options.tiled ? TIFFWriteEncodedTile : TIFFWriteEncodedStrip;
  int index = 0;
  for (const at::Tensor& plane :
       pixels.split(options.in_planes ? 1 : pixels.size(2), 2)) {
    for (const at::Tensor& strip : plane.split(16, 0)) {
      const std::int64_t spare_rows = options.tiled ? 16 - strip.size(0) : 0;
      for (const at::Tensor& part : strip.split(width, 1)) {
        const at::Tensor block =
            at::constant_pad_nd(part,
                                {0, 0, 0, width - part.size(1), 0, spare_rows})
                .contiguous();
        write(tiff, index++, block.data_ptr(), block.nbytes());
      }
    }
  }
}

std::string Tiff(const at::Tensor& pixels, const TiffOptions& options = {}) {
  const std::filesystem::path path = NewTestFolder() / "image.tif";
  TIFF* const tiff = TIFFOpen(path.c_str(), options.mode);
  const int height = pixels.size(0);
  const int width = pixels.size(1);
  const int samples = pixels.size(2);
  for (int page = 0; page < options.pages; ++page) {
    TIFFSetField(tiff, TIFFTAG_IMAGEWIDTH, width);
    TIFFSetField(tiff, TIFFTAG_IMAGELENGTH, height);
    TIFFSetField(tiff, TIFFTAG_SAMPLESPERPIXEL, samples);
    TIFFSetField(tiff, TIFFTAG_BITSPERSAMPLE,
                 static_cast<int>(8 * pixels.element_size()));
    TIFFSetField(tiff, TIFFTAG_PHOTOMETRIC,
                 samples < 3 ? PHOTOMETRIC_MINISBLACK : PHOTOMETRIC_RGB);
    TIFFSetField(tiff, TIFFTAG_COMPRESSION, COMPRESSION_LZW);
    TIFFSetField(
        tiff, TIFFTAG_PLANARCONFIG,
        options.in_planes ? PLANARCONFIG_SEPARATE : PLANARCONFIG_CONTIG);
    if (options.tiled) TIFFSetField(tiff, TIFFTAG_TILEWIDTH, 16);
    TIFFSetField(tiff,
                 options.tiled ? TIFFTAG_TILELENGTH : TIFFTAG_ROWSPERSTRIP, 16);
    options.set_more(tiff);
    WriteBlocks(tiff, pixels, options);
    TIFFWriteDirectory(tiff);
  }
  TIFFClose(tiff);
  return ReadTestFile(path);
}

void SetAlpha(TIFF* tiff) {
  const std::uint16_t meaning = EXTRASAMPLE_UNASSALPHA;
  TIFFSetField(tiff, TIFFTAG_EXTRASAMPLES, 1, &meaning);
}

absl::StatusOr<at::Tensor> Decode(std::string_view bytes,
                                  const Flattening& flattening = {}) {
  ABSL_ASSIGN_OR_RETURN(Decoder decoder, Decoder::Open(bytes, 1 << 16));
  const Region whole = decoder.shape().whole();
  ABSL_ASSIGN_OR_RETURN(Image image,
                        std::move(decoder).Read(whole, false, flattening));
  return TensorOf(image);
}

TEST(FormatsTest, LaysAlphaOverWhite) {
  for (const int channels : {2, 4}) {
    const at::Tensor pixels = Noise(5, 7, channels);
    const at::Tensor colours = pixels.slice(2, 0, -1);
    const at::Tensor alpha = pixels.slice(2, -1) / 255.;
    const at::Tensor shown =
        (colours * alpha + 255 * (1 - alpha)).round().to(at::kByte);
    EXPECT_TRUE(OrThrow(Decode(Png(pixels))).equal(shown));
    EXPECT_TRUE(
        OrThrow(Decode(Tiff(pixels, {.set_more = SetAlpha}))).equal(shown));
    if (channels == 4) EXPECT_TRUE(OrThrow(Decode(Webp(pixels))).equal(shown));
    EXPECT_TRUE(
        OrThrow(Decode(Png(pixels), {.shows_alpha = false})).equal(colours));
  }
}

TEST(FormatsTest, ADrawingInBlackOrInWhiteStaysVisible) {
  for (const int ink : {0, 255}) {
    const at::Tensor pixels =
        at::tensor({ink, 0, ink, 255}, at::kByte).view({1, 2, 2});
    EXPECT_TRUE(OrThrow(Decode(Png(pixels)))
                    .flatten()
                    .equal(at::tensor({255 - ink, ink}, at::kByte)));
  }
}

TEST(FormatsTest, ADarkDetailDoesNotHideAWhiteDrawing) {
  const at::Tensor pixels =
      at::tensor({255, 0, 255, 255, 255, 255, 0, 255}, at::kByte)
          .view({1, 4, 2});
  EXPECT_TRUE(OrThrow(Decode(Png(pixels)))
                  .flatten()
                  .equal(at::tensor({0, 255, 255, 0}, at::kByte)));
}

TEST(FormatsTest, SixteenBitsKeepTheUpperEightOfThoseInUse) {
  const at::Tensor bytes = Noise(5, 7, 1);
  const at::Tensor deep = bytes.to(at::kShort) * 16 + 9;
  for (const std::string& file :
       {Png(deep), Tiff(deep), Tiff(deep, {.mode = "wb"})}) {
    EXPECT_EQ(OrThrow(OrThrow(Decoder::Open(file, 99)).ReadBitDepth()), 12);
    EXPECT_TRUE(OrThrow(Decode(file, {.bit_depth = 12})).equal(bytes));
    EXPECT_TRUE(OrThrow(Decode(file)).equal(bytes.floor_divide(16)));
    EXPECT_THAT(Decode(file, {.bit_depth = 10}),
                FailsWith(HasSubstr("set bit_depth")));
  }
}

TEST(FormatsTest, EveryLayoutGivesThePixels) {
  const at::Tensor pixels = Noise(21, 37, 3);
  for (const std::string& file :
       {Webp(pixels), Tiff(pixels), Tiff(pixels, {.mode = "w8"}),
        Tiff(pixels, {.tiled = true}), Tiff(pixels, {.in_planes = true}),
        Tiff(pixels, {.tiled = true, .in_planes = true})}) {
    EXPECT_TRUE(OrThrow(Decode(file)).equal(pixels));
  }
  const auto with = [](int tag, int value) {
    return TiffOptions{
        .set_more = [=](TIFF* tiff) { TIFFSetField(tiff, tag, value); }};
  };
  EXPECT_TRUE(OrThrow(Decode(Tiff(pixels, with(TIFFTAG_ORIENTATION, 6))))
                  .equal(pixels.rot90(-1)));
  const at::Tensor grey = Noise(4, 5, 1);
  EXPECT_TRUE(OrThrow(Decode(Tiff(grey, with(TIFFTAG_PHOTOMETRIC,
                                             PHOTOMETRIC_MINISWHITE))))
                  .equal(255 - grey));
  const at::Tensor inks = at::constant_pad_nd(255 - pixels, {0, 1});
  EXPECT_TRUE(OrThrow(Decode(Tiff(inks, with(TIFFTAG_PHOTOMETRIC,
                                             PHOTOMETRIC_SEPARATED))))
                  .equal(pixels));
}

TEST(FormatsTest, RefusesWhatIsNotOnePicture) {
  EXPECT_THAT(Decode(Tiff(Noise(4, 4, 1), {.pages = 2})),
              FailsWith(HasSubstr("several pages")));
  EXPECT_THAT(Decode(Tiff(Noise(4, 4, 6))), FailsWith(HasSubstr("6 channels")));
  EXPECT_THAT(Decode(Tiff(at::ones({4, 4, 1}))),
              FailsWith(HasSubstr("up to 16 bits")));
  for (const std::string& file : {Tiff(Noise(4, 4, 3)), Webp(Noise(4, 4, 3))}) {
    EXPECT_THAT(Decoder::Open(file, 15), FailsWith(HasSubstr("max_pixels")));
  }
}

TEST(FormatsTest, DamageGivesAnErrorOrTheShapeOfTheHeader) {
  std::mt19937 random(3);
  const at::Tensor pixels = Noise(20, 20, 3);
  for (const std::string& sound :
       {Webp(pixels), Tiff(pixels), Tiff(pixels, {.tiled = true})}) {
    EXPECT_FALSE(Decode(sound.substr(0, sound.size() / 2)).ok());
    for (int round = 0; round < 600; ++round) {
      std::string bytes = sound;
      // A WebP's header comes first, and libtiff writes its tags last.
      const std::size_t place = random() % 180;
      bytes[round % 2 == 0 ? place : bytes.size() - 1 - place] = random();
      const absl::StatusOr<at::Tensor> image = Decode(bytes);
      if (!image.ok()) continue;
      const ImageShape shape = OrThrow(Decoder::Open(bytes, 1 << 16)).shape();
      ASSERT_THAT(image->sizes(),
                  ElementsAre(shape.height, shape.width, shape.grey ? 1 : 3));
    }
  }
}

std::vector<std::int32_t> MaskValues(const std::string& file) {
  return OrThrow(OrThrow(Decoder::Open(file, 99, PixelUse::kMask)).ReadMask())
      .values;
}

TEST(FormatsTest, ALossyWebpIsNoMask) {
  const at::Tensor pixels = Noise(4, 4, 3);
  std::uint8_t* buffer = nullptr;
  const std::size_t size =
      WebPEncodeRGB(pixels.data_ptr<std::uint8_t>(), 4, 4, 12, 80, &buffer);
  const std::string lossy(buffer, buffer + size);
  WebPFree(buffer);
  EXPECT_THAT(Decoder::Open(lossy, 99, PixelUse::kMask).status(),
              FailsWith(HasSubstr("lossy")));
  EXPECT_EQ(MaskValues(Webp(pixels)).size(), 16);
}

TEST(FormatsTest, AMaskHoldsValuesIndicesOrColours) {
  EXPECT_THAT(MaskValues(Png(at::tensor({0, 300}, at::kShort).view({1, 2, 1}))),
              ElementsAre(0, 300));
  EXPECT_THAT(MaskValues(Png(at::tensor({2, 1}, at::kByte).view({1, 2, 1}),
                             /*palette=*/Noise(1, 3, 3))),
              ElementsAre(2, 1));
  EXPECT_THAT(
      MaskValues(
          Png(at::tensor({7, 7, 7, 255, 1, 2, 3, 255, 9, 8, 7, 0}, at::kByte)
                  .view({1, 3, 4}))),
      ElementsAre(7, Mask::kColour | 0x010203, 0));
}

}  // namespace
}  // namespace sconce::internal
