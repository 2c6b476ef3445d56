// clang-format off
#include <cstdio>  // jpeglib.h uses FILE.
#include <jpeglib.h>
// clang-format on
#include "sconce/trainer/testing/images.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <random>
#include <set>
#include <string>
#include <vector>

#include "sconce/base/status.h"
#include "sconce/base/testing/helpers.h"
#include "sconce/trainer/data/images/decoder.h"
#include "sconce/trainer/data/images/framing.h"
#include "sconce/trainer/data/images/orientation.h"
#include "sconce/trainer/data/sample_identities.h"
#include "sconce/trainer/testing/data.h"

namespace sconce::internal {
namespace {

using std::string_literals::operator""s;
using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

std::string Exif(char orientation, bool big_endian = false) {
  return big_endian ? "MM\0*\0\0\0\x08\0\1\x01\x12\0\3\0\0\0\1\0"s +
                          orientation + "\0\0"s
                    : "II*\0\x08\0\0\0\1\0\x12\x01\3\0\1\0\0\0"s + orientation +
                          "\0\0\0"s;
}

std::string Jpeg(const at::Tensor& pixels, const std::string& exif = "",
                 bool progressive = false) {
  jpeg_error_mgr errors = {};
  jpeg_compress_struct state = {.err = jpeg_std_error(&errors)};
  jpeg_create_compress(&state);
  unsigned char* buffer = nullptr;
  std::size_t size = 0;
  jpeg_mem_dest(&state, &buffer, &size);
  state.image_height = pixels.size(0);
  state.image_width = pixels.size(1);
  state.input_components = pixels.size(2);
  const J_COLOR_SPACE spaces[] = {JCS_GRAYSCALE, JCS_UNKNOWN, JCS_RGB,
                                  JCS_CMYK};
  state.in_color_space = spaces[pixels.size(2) - 1];
  jpeg_set_defaults(&state);
  if (progressive) jpeg_simple_progression(&state);
  jpeg_start_compress(&state, TRUE);
  const std::string block = "Exif\0\0"s + exif;
  jpeg_write_marker(&state, JPEG_APP0 + 1,
                    reinterpret_cast<const JOCTET*>(block.data()),
                    block.size());
  for (const at::Tensor& row : pixels.unbind()) {
    JSAMPROW start = row.data_ptr<std::uint8_t>();
    jpeg_write_scanlines(&state, &start, 1);
  }
  jpeg_finish_compress(&state);
  jpeg_destroy_compress(&state);
  std::string bytes(buffer, buffer + size);
  std::free(buffer);
  return bytes;
}

absl::StatusOr<at::Tensor> Decode(std::string_view bytes,
                                  std::optional<Region> region = {}) {
  ABSL_ASSIGN_OR_RETURN(Decoder decoder, Decoder::Open(bytes, 1 << 16));
  if (!region.has_value()) region = decoder.shape().whole();
  ABSL_ASSIGN_OR_RETURN(Image image, std::move(decoder).Read(*region, false));
  return TensorOf(image);
}

TEST(FramingTest, ACentreCropRoundsAsTorchvisionOrAsTransformers) {
  ImagesConfig config;
  config.mutable_size()->Resize(2, 4);
  config.add_resize(5);
  const ImageShape image = {.width = 7, .height = 5};
  EXPECT_EQ(Frame(config, image, nullptr).x.window.begin, 2);
  config.set_crop_rounds_down(true);
  EXPECT_EQ(Frame(config, image, nullptr).x.window.begin, 1);
}

TEST(DecoderTest, ConvertsInks) {
  const at::Tensor inks = at::tensor({255, 128, 0, 128}, at::kByte);
  EXPECT_TRUE(OrThrow(Decode(Jpeg(inks.repeat({8, 8, 1}))))[3][3].allclose(
      at::tensor({128, 64, 0}, at::kByte), 0, 1));
}

TEST(DecoderTest, TurnsAllEightOrientationsUpright) {
  const at::Tensor pixels = Noise(9, 14, 3);
  const at::Tensor stored = OrThrow(Decode(Jpeg(pixels)));
  const at::Tensor upright[] = {stored,
                                stored.flip(1),
                                stored.rot90(2),
                                stored.flip(0),
                                stored.transpose(0, 1),
                                stored.rot90(-1),
                                stored.rot90(2).transpose(0, 1),
                                stored.rot90(1)};
  for (char value = 1; value <= 8; ++value) {
    for (const bool big_endian : {false, true}) {
      EXPECT_TRUE(OrThrow(Decode(Jpeg(pixels, Exif(value, big_endian))))
                      .equal(upright[value - 1]))
          << int{value};
    }
  }
}

TEST(DecoderTest, ExifCutShortIsUprightOrAsBefore) {
  const std::string exif = Exif(6);
  for (std::size_t size = 0; size < exif.size(); ++size) {
    EXPECT_EQ(Orientation::FromExif(exif.substr(0, size)).transpose,
              size >= 20);
  }
}

TEST(DecoderTest, AnyRegionEqualsThatOfTheWholeImage) {
  std::mt19937 random(1);
  const auto part = [&](std::int64_t whole) {
    const std::int64_t begin = random() % whole;
    return Extent{begin, 1 + static_cast<int>(random() % (whole - begin))};
  };
  for (int round = 0; round < 300; ++round) {
    const at::Tensor pixels =
        Noise(1 + random() % 90, 1 + random() % 90, round % 5 == 0 ? 1 : 3);
    const std::string bytes = Jpeg(pixels, Exif(random() % 9), round % 3 == 0);
    const at::Tensor whole = OrThrow(Decode(bytes));
    const Region region = {part(whole.size(1)), part(whole.size(0))};
    ASSERT_TRUE(OrThrow(Decode(bytes, region))
                    .equal(whole.narrow(0, region.y.begin, region.y.size)
                               .narrow(1, region.x.begin, region.x.size)))
        << round;
  }
}

TEST(DecoderTest, DamageGivesAnErrorOrTheShapeOfTheHeader) {
  std::mt19937 random(2);
  const at::Tensor pixels = Noise(20, 20, 3);
  for (const std::string& sound : {Png(pixels), Jpeg(pixels, Exif(6)),
                                   Jpeg(pixels, Exif(3, true), true)}) {
    for (std::size_t size = 0; size + 12 < sound.size(); size += 7) {
      ASSERT_FALSE(Decode(sound.substr(0, size)).ok()) << size;
    }
    for (int round = 0; round < 500; ++round) {
      std::string bytes = sound;
      bytes[random() % (round % 2 == 0 ? 60 : bytes.size())] = random();
      const absl::StatusOr<at::Tensor> image = Decode(bytes);
      if (!image.ok()) continue;
      const ImageShape shape = OrThrow(Decoder::Open(bytes, 1 << 16)).shape();
      ASSERT_THAT(image->sizes(),
                  ElementsAre(shape.height, shape.width, shape.grey ? 1 : 3));
    }
  }
}

class ImagesTest : public ::testing::Test {
 public:
  void Write(std::initializer_list<const char*> names,
             const std::string& bytes = Png(Noise(4, 6, 1))) const {
    for (const char* name : names) WriteTestFile(root / name, bytes);
  }

  auto Load(std::string_view fields = "",
            const SplitPlan& plan = {.val_fraction = 0,
                                     .test_fraction = 0}) const {
    return CreateData<DataModule>("images", root, fields, plan);
  }

  // The sample that `pixels` become, from 0 to 255.
  at::Tensor Sample(const at::Tensor& pixels, std::string_view fields,
                    const BatchRequest& request = {}) const {
    Write({"a/0.png", "b/0.png"}, Png(pixels));
    const auto data = OrThrow(Load(fields));
    return (GatherAll(*data->splits().train, request).at("input")[0] * 255)
        .round();
  }

  static at::Tensor Planes(const at::Tensor& pixels) {
    return pixels.permute({2, 0, 1}).to(at::kFloat);
  }

  const std::filesystem::path root = NewTestFolder();
};

TEST_F(ImagesTest, FindsClassesAndKeepsASharedShape) {
  Write({"train/1.PNG", "bus/deep/1.JpEg", "bus/2.png", "loose.png"});
  Write({"bus/._2.png", ".git/x.png", "__MACOSX/x.png", "bus/notes.txt"}, "x");
  const auto data = OrThrow(Load());
  EXPECT_THAT(data->spec().class_names, ElementsAre("bus", "train"));
  EXPECT_THAT(data->spec().input_shape, ElementsAre(1, 4, 6));
  EXPECT_TRUE(data->splits().train->worth_prefetching());
  EXPECT_TRUE(GatherAll(*data->splits().train)
                  .at("target")
                  .equal(at::tensor({0, 0, 1}, at::kLong)));
  Write({"bus/3.jpg"}, Jpeg(Noise(9, 5, 3)));
  EXPECT_THAT(OrThrow(Load())->spec().input_shape, ElementsAre(3, 64, 64));
}

TEST_F(ImagesTest, UsesTheFoldersOfSplits) {
  Write({"Train/a/1.png", "Train/b/1.png", "Train/b/2.png", "valid/b/1.png"});
  const DataSplits splits = OrThrow(Load("", {}))->splits();
  EXPECT_EQ(splits.train->size(), 3);
  EXPECT_EQ(GatherAll(*splits.val).at("target").item<int>(), 1);
  EXPECT_EQ(splits.test, nullptr);
  Write({"test/a/1.png"});
  EXPECT_EQ(OrThrow(Load("", {}))->splits().test->size(), 1);
  Write({"test/c/1.png"});
  EXPECT_THAT(Load("", {}),
              FailsWith(AllOf(HasSubstr("test/c: the training images"),
                              HasSubstr("no labels"))));
}

TEST_F(ImagesTest, AWarmStartRefusesAnotherScaling) {
  Write({"a/1.png", "b/1.png"});
  const auto fitted = FittedOf(*OrThrow(Load("mean: 0.5")));
  const SplitPlan warm = {.val_fraction = 0,
                          .test_fraction = 0,
                          .fitted = fitted,
                          .warm_start = fitted};
  EXPECT_OK(Load("", warm));
  EXPECT_OK(Load("mean: 0.5", warm));
  EXPECT_THAT(Load("mean: 0.1", warm),
              FailsWith(HasSubstr("data.refit_preprocessing")));
}

TEST_F(ImagesTest, DoubtsClassesThatHoldTheSameFolders) {
  Write({"seg_train/cat/1.png", "seg_train/dog/1.png",
         "seg_test/seg_test/cat/1.png", "seg_test/seg_test/dog/1.png"});
  EXPECT_THAT(Load(), FailsWith(HasSubstr("look like splits")));
  std::filesystem::rename(root / "seg_train", root / "indoor");
  std::filesystem::rename(root / "seg_test", root / "outdoor");
  testing::internal::CaptureStderr();
  EXPECT_OK(Load());
  EXPECT_THAT(testing::internal::GetCapturedStderr(),
              AllOf(HasSubstr("both hold a folder cat/"),
                    HasSubstr("(indoor, outdoor)")));
}

TEST_F(ImagesTest, NamesWhatIsWrongWithFoldersAndFields) {
  Write({"train/1.png", "test/1.png"});
  EXPECT_THAT(Load(), FailsWith(HasSubstr("train: has no folders")));
  Write({"train/a/1.png"});
  EXPECT_THAT(Load(), FailsWith(HasSubstr("two or more classes")));
  EXPECT_THAT(Load("channels: 2"), FailsWith(HasSubstr("1 or 3")));
  EXPECT_THAT(Load("mean: [0, 1]"), FailsWith(HasSubstr("mean: has 2")));
  EXPECT_THAT(Load("size: [3, 4, 4]"), FailsWith(HasSubstr("size and resize")));
  std::filesystem::create_directory_symlink(".", root / "train/a/loop");
  EXPECT_THAT(Load(), FailsWith(HasSubstr("loop: links back")));
}

TEST_F(ImagesTest, NamesOrSkipsCorruptFilesAndEmptyClasses) {
  Write({"a/1.png", "b/1.png"});
  EXPECT_THAT(Load("max_pixels: 23"),
              FailsWith(HasSubstr("a/1.png: has 6 x 4 pixels")));
  const std::string jpeg = Jpeg(Noise(40, 40, 3));
  Write({"b/cut.jpg"}, jpeg.substr(0, jpeg.size() - 200));
  EXPECT_THAT(Load(),
              FailsWith(AllOf(HasSubstr("b/cut.jpg"), HasSubstr("truncated"))));
  std::filesystem::remove(root / "b/cut.jpg");
  Write({"c/notes.txt"});
  EXPECT_THAT(Load(), FailsWith(HasSubstr("c: this class has no")));
  Write({"b/cut.jpg"}, jpeg.substr(0, jpeg.size() - 200));
  Write({"a/page.png"}, "<html>");
  EXPECT_THAT(Load(), FailsWith(HasSubstr("a/page.png: holds no JPEG")));
  const auto data = OrThrow(Load("skip_corrupt: true"));
  EXPECT_EQ(data->splits().train->size(), 2);
  EXPECT_THAT(data->spec().class_names, ElementsAre("a", "b"));
}

TEST_F(ImagesTest, ARunAmongTheImagesIsNoClass) {
  Write({"a/1.png", "b/1.png", "own/logged/1.png", "runs/run-1/logged/1.png"});
  Write({"own/format_version", "runs/run-1/format_version", "runs/run-2/lock"},
        "2\n");
  const auto data = OrThrow(Load());
  EXPECT_THAT(data->spec().class_names, ElementsAre("a", "b"));
  EXPECT_EQ(data->splits().train->size(), 2);
}

TEST_F(ImagesTest, ResizesAsLibTorchDoesWithinRounding) {
  for (const int channels : {1, 3}) {
    const at::Tensor pixels = Noise(37, 50, channels);
    for (const int side : {9, 37, 60}) {
      const at::Tensor whole = at::_upsample_bilinear2d_aa(
          Planes(pixels).unsqueeze(0), {side, side * 50 / 37}, false)[0];
      const at::Tensor centre =
          whole.narrow(1, std::lrint((side - 5) / 2.0), 5)
              .narrow(2, std::lrint((whole.size(2) - 5) / 2.0), 5);
      EXPECT_TRUE(Sample(pixels, absl::StrCat("size: 5 resize: ", side))
                      .allclose(centre, 0, 1));
    }
  }
  // Where the filter's lobes meet no edge, a ramp stays one.
  const at::Tensor ramp = (at::arange(16) * 8).to(at::kByte).view({1, 16, 1});
  EXPECT_TRUE(
      Sample(ramp, "resize: [1, 32] size: [1, 4] interpolation: BICUBIC")
          .flatten()
          .equal(at::tensor({54.F, 58.F, 62.F, 66.F})));
}

TEST_F(ImagesTest, ConvertsChannelsAndNormalises) {
  const at::Tensor red = at::tensor({255, 0, 0}, at::kByte).view({1, 1, 3});
  EXPECT_EQ(Sample(red, "channels: 1").item<float>(), 76);
  const at::Tensor white = at::full({1, 1, 1}, 255, at::kByte);
  EXPECT_TRUE(Sample(white, "mean: [1, 0, 0.5] deviation: 0.5")
                  .flatten()
                  .equal(at::tensor({0.F, 510.F, 255.F})));
}

TEST_F(ImagesTest, TrainingTakesEveryPaddedCropAndFlip) {
  const at::Tensor pixels = Noise(4, 5, 3);
  constexpr char kFields[] = "random_crop { padding: 1 } flip: true";
  EXPECT_TRUE(Sample(pixels, kFields).equal(Planes(pixels)));
  const at::Tensor padded = at::constant_pad_nd(Planes(pixels), {1, 1, 1, 1});
  std::set<int> seen;
  for (int epoch = 0; epoch < 150; ++epoch) {
    const at::Tensor sample =
        Sample(pixels, kFields, {.training = true, .epoch = epoch});
    int found = -1;
    for (int i = 0; i < 18; ++i) {
      const at::Tensor crop =
          padded.narrow(1, i % 3, 4).narrow(2, i / 3 % 3, 5);
      if (sample.equal(i < 9 ? crop : crop.flip(2))) found = i;
    }
    ASSERT_GE(found, 0);
    seen.insert(found);
  }
  EXPECT_EQ(seen.size(), 18);
}

TEST_F(ImagesTest, AugmentationDependsOnSeedEpochAndSampleAlone) {
  Write({"a/1.jpg", "a/2.jpg", "b/1.jpg"}, Jpeg(Noise(40, 50, 3)));
  const auto data = OrThrow(Load("size: 8 random_resized_crop {}"));
  Dataset& train = *data->splits().train;
  const auto all = [&](std::uint64_t seed, std::int64_t epoch) {
    return GatherAll(train, {.training = true, .seed = seed, .epoch = epoch})
        .at("input");
  };
  const at::Tensor batch = all(1, 2);
  EXPECT_TRUE(train.Gather({at::arange(2, 3), true, 1, 2})
                  .at("input")[0]
                  .equal(batch[2]));
  EXPECT_FALSE(batch[0].equal(batch[1]));
  EXPECT_FALSE(batch.equal(all(1, 3)));
  EXPECT_FALSE(batch.equal(all(2, 2)));
}

TEST_F(ImagesTest, TheBitDepthIsThatOfAllImagesAndStaysWithTheRun) {
  const auto flat = [](int value) {
    return Png(at::full({1, 1, 1}, value, at::kShort));
  };
  Write({"a/1.png"}, flat(160));
  Write({"b/1.png"}, flat(4080));
  const auto data = OrThrow(Load());
  EXPECT_TRUE(GatherAll(*data->splits().train)
                  .at("input")
                  .flatten()
                  .equal(at::tensor({10.F, 255.F}) / 255));
  const auto read = [&](const FittedData& fitted) {
    return GatherAll(*OrThrow(CreateData<NewInputs>("images", root / "a", "",
                                                    fitted)))
               .at("input")
               .item<float>() *
           255;
  };
  EXPECT_FLOAT_EQ(read(*FittedOf(*data)), 10);
  Write({"a/1.png"}, flat(30000));
  EXPECT_THAT(CatchAsStatus([&] { read(*FittedOf(*data)); }),
              FailsWith(HasSubstr("set bit_depth")));
}

TEST_F(ImagesTest, ARunOfVersion1KeepsItsReading) {
  Write({"a/1.png"}, Png(at::full({1, 1, 1}, 4080, at::kShort)));
  Write({"b/1.png", "b/2.tif"},
        Png(at::tensor({7, 0}, at::kByte).view({1, 1, 2})));
  const auto inputs = [&](const SplitPlan& plan) {
    return (GatherAll(*OrThrow(Load("", plan))->splits().train).at("input") *
            255)
        .round()
        .flatten();
  };
  SplitPlan plan = {.val_fraction = 0, .test_fraction = 0};
  EXPECT_TRUE(inputs(plan).equal(at::full({3}, 255.F)));
  plan.fitted = std::make_shared<FittedData>(
      FittedData{.spec = {.input_shape = {1, 1, 1},
                          .num_classes = 2,
                          .class_names = {"a", "b"}},
                 .format_version = 1});
  EXPECT_TRUE(inputs(plan).equal(at::tensor({15.F, 7.F})));
}

TEST_F(ImagesTest, AMaskFollowsItsImageThroughAugmentation) {
  const at::Tensor mask = Noise(6, 9, 1) % 3 * 100;
  Write({"images/1.png", "masks/1_mask.png"}, Png(mask));
  const auto data = OrThrow(Load("random_crop { padding: 2 } flip: true"));
  EXPECT_THAT(data->spec().class_names, ElementsAre("0", "100", "200"));
  EXPECT_THAT(data->spec().target_shape, ElementsAre(6, 9));
  EXPECT_EQ(data->spec().class_counts[2], mask.eq(200).sum().item<int>());
  std::int64_t padding = 0;
  for (int epoch = 0; epoch < 20; ++epoch) {
    const TensorDict batch =
        GatherAll(*data->splits().train, {.training = true, .epoch = epoch});
    const at::Tensor& target = batch.at("target");
    padding += target.eq(-100).sum().item<int>();
    EXPECT_TRUE((batch.at("input")[0] * 2.55)
                    .round()
                    .equal(target.clamp_min(0).to(at::kFloat)));
  }
  EXPECT_GT(padding, 0);
  const at::Tensor nearest =
      at::_upsample_nearest_exact2d(Planes(mask).unsqueeze(0), {4, 4})[0] / 100;
  EXPECT_TRUE(GatherAll(*OrThrow(Load("size: 4"))->splits().train)
                  .at("target")
                  .equal(nearest.to(at::kLong)));
}

TEST_F(ImagesTest, RefusesMasksThatAreSmoothedOrSavedInTwoWays) {
  Write({"images/1.png", "images/2.png"});
  Write({"masks/1.png", "masks/2.png"},
        Png((at::arange(24) * 10).to(at::kByte).view({4, 6, 1})));
  EXPECT_THAT(Load(), FailsWith(HasSubstr("look smoothed")));
  Write({"masks/1.png"}, Png(Noise(4, 6, 1) % 2, /*palette=*/Noise(1, 3, 3)));
  Write({"masks/2.png"}, Png(Noise(4, 6, 3) % 2));
  EXPECT_THAT(Load(), FailsWith(HasSubstr("all in one way")));
}

TEST_F(ImagesTest, TheDepthOfNewImagesIsNotGuessed) {
  Write({"a/1.png", "b/1.png"});
  const auto fitted = FittedOf(*OrThrow(Load()));
  Write({"a/1.png"}, Png(at::full({4, 6, 1}, 3000, at::kShort)));
  EXPECT_THAT(CreateData<NewInputs>("images", root, "", *fitted),
              FailsWith(HasSubstr("data.bit_depth")));
  EXPECT_OK(CreateData<NewInputs>("images", root, "bit_depth: 12", *fitted));
}

TEST_F(ImagesTest, FindsMasksInEachLayoutAndKnowsThem) {
  const std::string mask = Png(Noise(4, 6, 1) % 2);
  Write({"x/images/train/1.png", "x/images/train/2.png", "x/images/val/1.png",
         "y/train/images/1.png", "y/train/images/2.png", "y/val/images/1.png",
         "z/train/1.png", "z/train/2.png", "z/val/1.png"});
  Write({"x/masks/train/1.png", "x/masks/train/2.png", "x/masks/val/1.png",
         "y/train/masks/1.png", "y/train/masks/2.png", "y/val/masks/1.png",
         "z/truth/train/1.png", "z/truth/train/2.png", "z/truth/val/1.png"},
        mask);
  const std::string apart = "mask_path: '" + (root / "z/truth").string() + "'";
  for (const auto& [folder, fields] :
       {std::pair("x", ""s), {"y", ""}, {"z", apart}}) {
    const auto data =
        OrThrow(CreateData<DataModule>("images", root / folder, fields, {}));
    EXPECT_EQ(data->splits().train->size(), 2) << folder;
    EXPECT_EQ(data->splits().val->size(), 1) << folder;
    EXPECT_EQ(OrThrow(CreateData<NewInputs>("images", root / folder, fields,
                                            *FittedOf(*data)))
                  ->size(),
              3);
  }
  const auto load = [&] {
    return CreateData<DataModule>("images", root / "x", "", {});
  };
  const auto digest = [&] {
    return IdentifySamples(*OrThrow(load())->splits().train).content.digest;
  };
  const std::uint64_t before = digest();
  Write({"x/masks/train/2.png"}, Png(1 - Noise(4, 6, 1) % 2));
  EXPECT_NE(digest(), before);

  for (const auto& [bytes, cause] :
       {std::pair(Png(Noise(4, 5, 1) % 2), "but its image has 6 x 4"),
        {Jpeg(Noise(4, 6, 1)), "save masks as PNG"},
        {Png(at::full({4, 6, 1}, 255, at::kByte)), "set ignore_index"}}) {
    Write({"x/masks/train/2.png"}, bytes);
    EXPECT_THAT(load(), FailsWith(HasSubstr(cause)));
  }
  Write({"x/masks/train/1.png"}, Png(Noise(4, 6, 1) % 2, Noise(1, 2, 3)));
  Write({"x/masks/train/2.png"}, Png(Noise(4, 6, 1) % 2, Noise(1, 3, 3)));
  EXPECT_THAT(load(), FailsWith(HasSubstr("one palette")));
  std::filesystem::remove(root / "x/masks/train/2.png");
  EXPECT_THAT(load(), FailsWith(HasSubstr("2.png: has no mask")));
}

TEST_F(ImagesTest, ReadsOtherImagesAsThoseItWasFittedTo) {
  Write({"a/1.png", "b/1.png"});
  const auto fitted = FittedOf(*OrThrow(Load()));
  std::filesystem::remove_all(root / "a");
  Write({"b/2.jpg"}, Jpeg(Noise(30, 20, 3)));
  const auto data = OrThrow(
      Load("", {.val_fraction = 0, .test_fraction = 0, .fitted = fitted}));
  const TensorDict batch = GatherAll(*data->splits().train);
  EXPECT_THAT(batch.at("input").sizes(), ElementsAre(2, 1, 4, 6));
  EXPECT_TRUE(batch.at("target").equal(at::ones({2}, at::kLong)));

  const auto tree =
      OrThrow(CreateData<NewInputs>("images", root / "", "", *fitted));
  EXPECT_TRUE(GatherAll(*tree).at("input").equal(batch.at("input")));
  EXPECT_EQ(tree->NameOf(1), "b/2.jpg");
  const auto file =
      OrThrow(CreateData<NewInputs>("images", root / "b/2.jpg", "", *fitted));
  EXPECT_EQ(file->NameOf(0), "2.jpg");
}

}  // namespace
}  // namespace sconce::internal
