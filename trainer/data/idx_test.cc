#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <zlib.h>

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "sconce/base/status.h"
#include "sconce/base/testing/helpers.h"
#include "sconce/config/load.h"
#include "sconce/registry/registry.h"
#include "sconce/trainer/data/data_module.h"
#include "sconce/trainer/data/idx_format.h"
#include "sconce/trainer/data/loader/batches.h"
#include "sconce/trainer/data/new_inputs.h"

namespace sconce {
namespace {

using std::string_literals::operator""s;
using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

std::string Idx(char type, const std::vector<std::uint32_t>& shape,
                const std::string& data) {
  std::string bytes = {0, 0, type, static_cast<char>(shape.size())};
  for (const std::uint32_t size : shape) {
    for (const int shift : {24, 16, 8, 0})
      bytes += static_cast<char>(size >> shift);
  }
  return bytes + data;
}

std::string Gzipped(const std::string& bytes) {
  const std::filesystem::path path = NewTestFolder() / "packed.gz";
  gzFile file = gzopen(path.c_str(), "wb");
  gzwrite(file, bytes.data(), bytes.size());
  gzclose(file);
  return ReadTestFile(path);
}

TEST(IdxFormatTest, ReadsBigEndianValuesPackedOrNot) {
  const std::string shorts = Idx(0x0B, {1, 2}, "\x01\x02\xff\xfe");
  for (const std::string& bytes :
       {shorts, Gzipped(shorts),
        Gzipped(shorts.substr(0, 5)) + Gzipped(shorts.substr(5))}) {
    EXPECT_TRUE(OrThrow(ParseIdx(bytes))
                    .equal(at::tensor({258, -2}, at::kShort).view({1, 2})));
  }
  EXPECT_EQ(OrThrow(ParseIdx(Idx(0x0D, {1}, "\x3f\xc0\0\0"s))).item<float>(),
            1.5);
}

TEST(IdxFormatTest, RefusesEveryTruncation) {
  const std::string plain = Idx(0x08, {2, 3}, "abcdef");
  for (const std::string& whole : {plain, Gzipped(plain)}) {
    for (std::size_t size = 0; size < whole.size(); ++size) {
      EXPECT_THAT(ParseIdx(whole.substr(0, size)),
                  FailsWith(HasSubstr("truncated")))
          << size;
    }
  }
}

TEST(IdxFormatTest, RefusesOtherBadFiles) {
  EXPECT_THAT(ParseIdx("<html>404</html>"), FailsWith(HasSubstr("not an IDX")));
  EXPECT_THAT(ParseIdx(Idx(0x08, {1}, "ab")),
              FailsWith(HasSubstr("more data")));
  EXPECT_THAT(ParseIdx(Idx(0x08, {0}, "")), FailsWith(HasSubstr("are none")));
  EXPECT_THAT(ParseIdx(Idx(0x0E, {~0U, ~0U, ~0U}, "")),
              FailsWith(HasSubstr("cannot hold")));
  std::string altered = Gzipped(Idx(0x08, {2}, "ab"));
  altered[altered.size() - 6] ^= 1;
  EXPECT_THAT(ParseIdx(altered), FailsWith(HasSubstr("damaged gzip")));
}

class IdxDataTest : public testing::Test {
 public:
  IdxDataTest() {
    Write("train-images-idx3-ubyte.gz",
          Gzipped(Idx(0x08, {2, 1, 2}, "\0\xff\x33\x33"s)));
    Write("train-labels-idx1-ubyte", Idx(0x08, {2}, "\x02\x01"));
    Write("t10k-images.idx3-ubyte", Idx(0x08, {1, 1, 2}, "ab"));
    Write("t10k-labels.idx1-ubyte", Idx(0x08, {1}, "\x03"));
  }

  void Write(const std::string& name, const std::string& bytes) {
    WriteTestFile(folder / name, bytes);
  }

  auto Load(const std::string& more = "") {
    return Registry<DataModule>::Global().Create(
        OrThrow(ParseConfig<DataConfig>("idx { path: '" + folder.string() +
                                        "' " + more + "}")),
        {.val_fraction = 0});
  }

  const std::filesystem::path folder = NewTestFolder();
};

TEST_F(IdxDataTest, GivesScaledImagesAndTheirClasses) {
  const auto data = OrThrow(Load());
  EXPECT_THAT(data->spec().input_shape, ElementsAre(1, 1, 2));
  EXPECT_EQ(data->spec().num_classes, 4);
  EXPECT_EQ(data->splits().test->size(), 1);
  const TensorDict batch = GatherRange(*data->splits().train, 0, 2);
  EXPECT_TRUE(
      batch.at("input").flatten().allclose(at::tensor({0.F, 1.F, .2F, .2F})));
  EXPECT_TRUE(batch.at("target").equal(at::tensor({2, 1}, at::kLong)));
}

TEST_F(IdxDataTest, NamesTheFileThatIsWrong) {
  EXPECT_THAT(Load("prefix: 'emnist-'"),
              FailsWith(HasSubstr("emnist-train-images*")));
  Write("t10k-images.idx3-ubyte", Idx(0x08, {1, 2, 1}, "ab"));
  EXPECT_THAT(Load(),
              FailsWith(AllOf(HasSubstr("t10k-images"), HasSubstr("shape"))));
  Write("train-labels-idx1-ubyte", Idx(0x08, {1}, "\x02"));
  EXPECT_THAT(Load(),
              FailsWith(HasSubstr("train-labels-idx1-ubyte: has 1 labels")));
  Write("train-labels-idx1-ubyte", Idx(0x09, {2}, "\xff\x01"));
  EXPECT_THAT(Load(), FailsWith(HasSubstr("labels must lie from 0")));
  Write("train-images-idx3-ubyte.gz", "");
  EXPECT_THAT(Load(),
              FailsWith(HasSubstr("train-images-idx3-ubyte.gz: truncated")));
}

TEST(IdxInputsTest, ReadsAFileOrAFoldersTestImagesWithoutLabels) {
  const std::filesystem::path folder = NewTestFolder();
  WriteTestFile(folder / "t10k-images", Idx(0x08, {2, 1, 1}, "\x00\xff"s));
  const auto open = [](const std::string& path, const DataSpec& spec) {
    const auto config = ParseConfig<DataConfig>("idx { path: '" + path + "' }");
    return CatchAsStatus([&] {
      return Registry<NewInputs>::Global().Create(OrThrow(config),
                                                  {.spec = spec});
    });
  };
  for (const auto& path : {folder, folder / "t10k-images"}) {
    const auto inputs = OrThrow(open(path, {.input_shape = {1, 1, 1}}));
    EXPECT_TRUE(GatherRange(*inputs, 0, 9)
                    .at("input")
                    .equal(at::tensor({0.0F, 1.0F}).view({2, 1, 1, 1})));
  }
  EXPECT_THAT(open(folder, {.input_shape = {1, 8, 8}}),
              FailsWith(HasSubstr("1x8x8")));
}

}  // namespace
}  // namespace sconce
