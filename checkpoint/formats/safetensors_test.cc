#include "sconce/checkpoint/formats/safetensors.h"

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "absl/strings/str_cat.h"
#include "sconce/checkpoint/formats/tensors/little_endian.h"
#include "sconce/checkpoint/formats/tensors/memory_file.h"
#include "sconce/checkpoint/testing/tensor_files.h"

namespace sconce {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Pair;
using ::testing::StartsWith;

std::string Written(const TensorFile& content) {
  MemoryFile file;
  EXPECT_OK(WriteSafetensors(content, file));
  return file.bytes();
}

absl::StatusOr<TensorFile> Read(std::string bytes,
                                const ReadOptions& options = {}) {
  return ReadSafetensors(MemoryFile(std::move(bytes)), "name", options);
}

std::string Floats(std::string_view name, std::string_view shape,
                   std::string_view offsets) {
  return absl::StrCat("\"", name, R"(":{"dtype":"F32","shape":[)", shape,
                      R"(],"data_offsets":[)", offsets, "]}");
}

// A file of four floats.
std::string FileWith(std::string_view members) {
  return SafetensorsBytes(absl::StrCat("{", members, "}"), CountingFloats(4));
}

TEST(SafetensorsTest, ReadsTheHeadersOrderAndIgnoresUnknownFields) {
  const auto content = Read(FileWith(R"(
      "z": {"data_offsets": [4, 16], "x": [{}], "shape": [3, 1], "dtype": "F32"},
      "__metadata__": {"format": "pt", "step": "7"},
      "\u00fc": {"dtype": "F32", "shape": [], "data_offsets": [0, 4]})"));
  ASSERT_OK(content);
  ExpectSameTensors(
      content->tensors,
      {{"z", at::arange(1, 4, at::kFloat).view({3, 1})}, {"ü", at::zeros({})}});
  EXPECT_THAT(content->metadata, ElementsAre(Pair("step", "7")));
}

TEST(SafetensorsTest, WritesAlignedDataWithTheWidestTypeFirst) {
  const std::string json =
      R"({"__metadata__":{"format":"pt"},)"
      R"("b":{"dtype":"U8","shape":[1],"data_offsets":[8,9]},)"
      R"("f":{"dtype":"F32","shape":[2],"data_offsets":[0,8]}}       )";
  ASSERT_EQ(json.size() % 8, 0);
  EXPECT_EQ(Written({{{"b", at::full({1}, 'x', at::kByte)},
                      {"f", at::arange(2, at::kFloat)}}}),
            SafetensorsBytes(json, CountingFloats(2) + "x"));
}

TEST(SafetensorsTest, RoundTripsEveryTypeAndLayout) {
  TensorFile content = {.metadata = {{"a \"b\"", "\n"}, {"format", "np"}}};
  for (const auto& [name, tensor] : EveryType()) {
    if (name != "complex32" && name != "complex128") {
      content.tensors.Set(name, tensor);
    }
  }
  // Larger than a huge page, and than the pieces of reading and writing.
  const at::Tensor large = at::randn({700, 800});
  content.tensors.Merge(
      {{"large", large},
       {"tied", large},
       {"strided", large.t().slice(0, 3, 9, 2)},
       {"expanded", at::ones({1}).expand({2, 3})},
       {"conjugated", at::randn({2}, at::kComplexFloat).conj()},
       {"parameter", at::ones({2}).requires_grad_()},
       {"empty", at::zeros({0, 3})},
       {"", at::ones({})}});
  const auto again = Read(Written(content));
  ASSERT_OK(again);
  ExpectSameTensors(again->tensors, content.tensors);
  EXPECT_EQ(again->metadata, content.metadata);
}

TEST(SafetensorsTest, RoundTripsNoTensors) {
  const auto content = Read(Written({}));
  ASSERT_OK(content);
  EXPECT_TRUE(content->tensors.empty());
  EXPECT_THAT(content->metadata, IsEmpty());
}

TEST(SafetensorsTest, AppliesThePrefixTypeAndDevice) {
  const std::string bytes = Written({{{"a.w", at::ones({2})},
                                      {"a.n", at::ones({2}, at::kLong)},
                                      {"b.w", at::ones({2})}}});
  const auto content = Read(bytes, {.prefix = "a.", .dtype = at::kHalf});
  ASSERT_OK(content);
  ExpectSameTensors(content->tensors, {{"w", at::ones({2}, at::kHalf)},
                                       {"n", at::ones({2}, at::kLong)}});
  EXPECT_TRUE(Read(bytes, {.device = at::kMeta})->tensors.at("b.w").is_meta());
  EXPECT_TRUE(Read(bytes, {.prefix = "c."})->tensors.empty());
  EXPECT_THAT(Read(bytes, {.dtype = at::kInt}),
              FailsWith(HasSubstr("int32, which is no floating type")));
}

TEST(SafetensorsTest, MakesEveryBoolZeroOrOne) {
  const auto content = Read(SafetensorsBytes(
      R"({"b":{"dtype":"BOOL","shape":[1],"data_offsets":[0,1]}})", "\x07"));
  ASSERT_OK(content);
  EXPECT_EQ(content->tensors.at("b").view(at::kByte).item<int>(), 1);
}

// The store relies on this to checksum a file as it loads it.
TEST(SafetensorsTest, ReadsEveryByteOnceAndInOrder) {
  struct Sequential final : ReadableFile {
    std::uint64_t size() const override { return file.size(); }
    absl::Status ReadAt(std::uint64_t offset,
                        std::span<char> out) const override {
      EXPECT_EQ(offset, std::exchange(next, offset + out.size()));
      return file.ReadAt(offset, out);
    }
    MemoryFile file;
    mutable std::uint64_t next = 0;
  } input;
  ASSERT_OK(WriteSafetensors(
      {{{"narrow", at::ones({3}, at::kByte)}, {"wide", at::ones({100'000})}}},
      input.file));
  ASSERT_OK(ReadSafetensors(input, "name"));
  EXPECT_EQ(input.next, input.size());
}

TEST(SafetensorsTest, RefusesWhatItCannotHoldBeforeTheFirstByte) {
  const at::Tensor one = at::ones({1});
  const auto expect_refused = [&](const std::string& name,
                                  const at::Tensor& tensor,
                                  std::string_view cause) {
    MemoryFile file;
    EXPECT_THAT(WriteSafetensors({{{"good", one}, {name, tensor}}}, file),
                FailsWith(HasSubstr(cause)));
    EXPECT_EQ(file.size(), 0);
  };
  expect_refused("w", {}, "\"w\" is undefined");
  expect_refused("w", one.to_sparse(), "not dense");
  expect_refused("w", one.to(at::kMeta), "meta device");
  expect_refused("w", one.to(at::kComplexDouble), "cannot hold a complex128");
  expect_refused("__metadata__", one, "named \"__metadata__\"");
  expect_refused("\xff", one, "not UTF-8");
}

TEST(BadSafetensorsTest, EveryTruncationIsRefused) {
  const std::string bytes = FileWith(Floats("w", "4", "0,16"));
  ASSERT_OK(Read(bytes));
  for (std::size_t size = 2; size < bytes.size(); ++size) {
    ExpectRefused(bytes.substr(0, size), "truncated");
    EXPECT_THAT(Read(bytes.substr(0, size)),
                FailsWith(StartsWith("name: is truncated")));
  }
}

TEST(BadSafetensorsTest, AHeaderThatContradictsItselfIsRefused) {
  const std::string first = Floats("a", "2", "0,8") + ",";
  for (const auto& [members, cause] : {
           std::pair<std::string, const char*>{Floats("a", "3", "0,16"),
                                               "does not match"},
           {Floats("a", "4", "16,0"), "does not match"},
           {Floats("a", "4", "0,16,16"), "two data_offsets"},
           {Floats("a", "-4", "0,16"), "whole numbers"},
           {Floats("a", "4.0", "0,16"), "whole numbers"},
           {Floats("a", "[4]", "0,16"), "whole numbers"},
           {Floats("a", "2", "0,8"), "left over"},
           {first + Floats("b", "3", "4,16"), "\"b\" overlaps"},
           {first + Floats("b", "1", "12,16"), "\"b\" has a gap"},
           {first + Floats("a", "2", "8,16"), "\"a\" comes twice"},
           {first, "not valid JSON"},
           {R"("a":{"dtype":"F33"})", "unknown type \"F33\""},
           {R"("a":{"dtype":"F32","dtype":"I32"})", "two types"},
           {R"("a":{"dtype":"F4","shape":[3],"data_offsets":[0,2]})", "odd"},
           {R"("a":{})", "needs a dtype"},
           {R"("a":4)", "not described by an object"},
           {R"("__metadata__":{"step":4})", "\"step\" is not one string"},
       }) {
    ExpectRefused(FileWith(members), cause);
  }
}

TEST(BadSafetensorsTest, HugeClaimsAllocateNothing) {
  for (const std::uint64_t length : {90'000'000UL, 1UL << 40, ~0UL}) {
    ExpectRefused(LittleEndian(length, 8) + R"({"a":{}})",
                  absl::StrCat("claims ", length, " bytes, but only 8 follow"));
  }
  ExpectRefused(FileWith(Floats("a", "268435456", "0,1073741824")),
                "describes 1073741824 bytes of tensors, but it holds 16");
  // The product of the sizes is 4 again, modulo 2 to the 64th.
  ExpectRefused(FileWith(Floats("a", "4611686018427387905,4", "0,16")),
                "does not match");
  ExpectRefused(FileWith(R"("a":{"x":)" + std::string(100'000, '[')),
                "deeper than the limit of 64");
}

TEST(BadSafetensorsTest, AHeaderBeyondTheLimitIsNotRead) {
  const std::filesystem::path path = NewTestFolder() / "sparse";
  WriteTestFile(path, LittleEndian(100'000'001, 8) + "{\"");
  std::filesystem::resize_file(path, 100'000'100);
  ExpectFileRefused(path, "more than the limit of 100000000");
}

TEST(BadSafetensorsTest, NamesAGitLfsPointer) {
  EXPECT_THAT(Read("version https://git-lfs.github.com/spec/v1\nsize 9\n"),
              FailsWith(StartsWith("name: is a Git LFS pointer")));
}

}  // namespace
}  // namespace sconce
