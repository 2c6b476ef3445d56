#include "sconce/checkpoint/formats/weights.h"

#include <filesystem>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "sconce/checkpoint/testing/tensor_files.h"

namespace sconce {
namespace {

namespace fs = std::filesystem;
using std::string_literals::operator""s;
using ::testing::ElementsAre;
using ::testing::EndsWith;
using ::testing::HasSubstr;
using ::testing::Pair;
using ::testing::StartsWith;

class WeightsTest : public ::testing::Test {
 protected:
  // Saves tensors under these names, and reads them.
  absl::StatusOr<TensorFile> Reread(const std::vector<std::string>& names,
                                    const ReadOptions& options) const {
    TensorFile content;
    for (const std::string& name : names) content.tensors.Set(name, w_);
    EXPECT_OK(WriteWeights(content, folder_ / "w.safetensors"));
    return ReadWeights(folder_ / "w.safetensors", options);
  }

  std::vector<std::string> NamesFor(const std::vector<std::string>& names,
                                    const ReadOptions& options = {}) const {
    const auto content = Reread(names, options);
    EXPECT_OK(content);
    return content.value_or(TensorFile()).tensors.names();
  }

  const fs::path folder_ = NewTestFolder();
  const at::Tensor w_ = at::arange(3, at::kFloat);
};

TEST_F(WeightsTest, TheExtensionChoosesWhatIsWrittenButNotWhatIsRead) {
  for (const std::string name : {"a.safetensors", "a.pt", "a.PTH", "a.bin"}) {
    const fs::path path = folder_ / "new" / name;
    ASSERT_OK(WriteWeights({{{"w", w_}}, {{"step", "4"}}}, path));
    const std::string bytes = ReadTestFile(path);
    EXPECT_EQ(bytes.starts_with("PK"), name != "a.safetensors");
    const auto content = ReadBytes(bytes);
    ASSERT_OK(content);
    ExpectSameTensors(content->tensors, {{"w", w_}});
    EXPECT_THAT(content->metadata, ElementsAre(Pair("step", "4")));
  }
  EXPECT_THAT(WriteWeights({}, folder_ / "a.onnx"),
              FailsWith(HasSubstr("a.onnx: the name must end in")));
}

TEST_F(WeightsTest, AFailedWriteKeepsTheOldFile) {
  const fs::path path = folder_ / "a.pt";
  WriteTestFile(path, "old");
  EXPECT_THAT(WriteWeights({{{"w", w_.to_sparse()}}}, path),
              FailsWith(StartsWith(path.string() + ": tensor \"w\"")));
  EXPECT_EQ(ReadTestFile(path), "old");
  EXPECT_FALSE(fs::exists(folder_ / "a.pt.partial"));
}

TEST_F(WeightsTest, AFolderGivesItsUsualFileAndPrefersSafetensors) {
  ExpectFileRefused(folder_, "is a folder with no model.safetensors");
  for (const std::string name : {"pytorch_model.bin", "model.safetensors"}) {
    ASSERT_OK(WriteWeights({{{name, w_}}}, folder_ / name));
    const auto content = ReadWeights(folder_);
    ASSERT_OK(content);
    EXPECT_THAT(content->tensors.names(), ElementsAre(name));
  }
  EXPECT_TRUE(absl::IsNotFound(ReadWeights(folder_ / "absent").status()));
}

TEST_F(WeightsTest, RemovesWrappersFromNames) {
  EXPECT_THAT(NamesFor({"module.a", "module.b.c"}), ElementsAre("a", "b.c"));
  EXPECT_THAT(NamesFor({"_orig_mod.module.a"}), ElementsAre("a"));
  EXPECT_THAT(NamesFor({"module._orig_mod.a"}), ElementsAre("a"));
  EXPECT_THAT(NamesFor({"a._orig_mod.b", "c"}), ElementsAre("a.b", "c"));
  EXPECT_THAT(NamesFor({"G.module.a", "D.b"}, {.prefix = "G."}),
              ElementsAre("a"));
}

TEST_F(WeightsTest, KeepsWhatIsNoWrapper) {
  EXPECT_THAT(NamesFor({"module.a", "b"}), ElementsAre("module.a", "b"));
  EXPECT_THAT(NamesFor({"my_orig_mod.a", "b._orig_mod"}),
              ElementsAre("my_orig_mod.a", "b._orig_mod"));
  EXPECT_THAT(NamesFor({"module._orig_mod.a"}, {.verbatim = true}),
              ElementsAre("module._orig_mod.a"));
  EXPECT_THAT(Reread({"_orig_mod.a", "a"}, {}),
              FailsWith(HasSubstr("two tensors are named \"a\"")));
}

TEST_F(WeightsTest, APrefixMayIncludeAWrapperAndAWrongOneListsTheChoices) {
  const std::vector<std::string> names = {"module.net.a.w", "module.net.b.w",
                                          "module.head.w"};
  for (const char* prefix : {"net.", "module.net."}) {
    EXPECT_THAT(NamesFor(names, {.prefix = prefix}), ElementsAre("a.w", "b.w"));
  }
  const auto wrong = Reread(names, {.prefix = "net.c."});
  EXPECT_TRUE(absl::IsNotFound(wrong.status()));
  EXPECT_THAT(wrong, FailsWith(EndsWith(R"(it has "net.a", "net.b")")));
}

TEST(ForeignFileTest, SaysWhatAFileIsInstead) {
  const std::string rest(600, '\x01');
  for (const auto& [bytes, cause] : {
           std::pair<std::string, const char*>{"", "is empty"},
           {"version https://git-lfs.github.com/spec/v1\noid sha256:0\n",
            "is a Git LFS pointer, not the weights; run `git lfs pull`"},
           {"\n<!DOCTYPE html>", "an HTML or XML page"},
           {R"({"error": "not found"})", "is JSON, but not an index"},
           {"\x1f\x8b\x08" + rest, "gzip"},
           {"GGUF" + rest, "GGUF"},
           {"\x89HDF" + rest, "HDF5"},
           {"\x93NUMPY" + rest, "NumPy"},
           {"\xff\xfe{\0"s, "UTF-16"},
           {"\x80\x04}" + rest, "a pickle that torch.save did not write"},
           {std::string(600, '\0'), "nothing but zeros"},
           {"hello", "is not a safetensors file, a torch.save file or"},
       }) {
    ExpectRefused(bytes, cause);
  }
}

class ShardsTest : public WeightsTest {
 protected:
  void SetUp() override {
    ASSERT_OK(WriteWeights({{{"a", w_}, {"c", w_ + 2}}, {{"step", "4"}}},
                           folder_ / "1.safetensors"));
    ASSERT_OK(WriteWeights({{{"b", w_ + 1}}}, folder_ / "2.bin"));
  }

  // Lists "a" and "c" where they are, and then `more`.
  static std::string IndexWith(std::string_view more) {
    return absl::StrCat(R"({"metadata": {"total_size": 36}, "weight_map": {)",
                        R"("c": "1.safetensors", "a": "1.safetensors")", more,
                        "}}");
  }

  void ExpectIndexRefused(std::string_view json, std::string_view cause) const {
    WriteTestFile(index_, json);
    ExpectFileRefused(index_, cause);
  }

  const fs::path index_ = folder_ / "model.safetensors.index.json";
  const std::string whole_ = IndexWith(R"(, "b": "2.bin")");
};

TEST_F(ShardsTest, JoinsShardsOfEitherFormatInTheIndexsOrder) {
  for (const std::string& json :
       {whole_, "\xef\xbb\xbf\r\n" + whole_ + "\r\n"}) {
    WriteTestFile(index_, json);
    for (const fs::path& path : {index_, folder_}) {
      const auto content = ReadWeights(path);
      ASSERT_OK(content);
      ExpectSameTensors(content->tensors,
                        {{"c", w_ + 2}, {"a", w_}, {"b", w_ + 1}});
      EXPECT_THAT(content->metadata, ElementsAre(Pair("step", "4")));
    }
  }
}

TEST_F(ShardsTest, RefusesAnIndexThatDisagreesWithItsShards) {
  ExpectIndexRefused(IndexWith(R"(, "b": "1.safetensors")"),
                     R"(shard "1.safetensors" lacks "b")");
  ExpectIndexRefused(IndexWith(R"(, "x": "2.bin")"),
                     R"(shard "2.bin" holds "b", which the index does not)");
  ExpectIndexRefused(IndexWith(R"(, "a": "1.safetensors")"), "\"a\" twice");
  ASSERT_OK(WriteWeights({{{"a", w_}}}, folder_ / "3.bin"));
  ExpectIndexRefused(IndexWith(R"(, "a": "3.bin")"), "named \"a\"");
  ASSERT_OK(WriteWeights({{{"b", w_}}, {{"step", "5"}}}, folder_ / "2.bin"));
  ExpectIndexRefused(whole_, R"(step "5", but another shard has "4")");
}

TEST_F(ShardsTest, RefusesAMalformedIndex) {
  ExpectIndexRefused(whole_.substr(0, whole_.size() - 1), "truncated JSON");
  ExpectIndexRefused(IndexWith(",\n  "), "not valid JSON at line 2, column 3");
  ExpectIndexRefused("// A\n" + whole_, "not valid JSON at line 1, column 1");
  ExpectIndexRefused(R"({"weight_map": []})", "needs one object");
  for (const char* shard : {R"("../2.bin")", R"("/2.bin")", R"("")", "2"}) {
    ExpectIndexRefused(IndexWith(absl::StrCat(R"(, "b": )", shard)),
                       "not a file in its folder");
  }
  WriteTestFile(index_, "{" + std::string(600, ' '));
  fs::resize_file(index_, 100'000'001);
  ExpectFileRefused(index_, "the limit for an index of shards");
}

TEST_F(ShardsTest, NamesABadShard) {
  const fs::path shard = folder_ / "2.bin";
  fs::resize_file(shard, 100);
  ExpectIndexRefused(whole_, R"(shard "2.bin": is a truncated)");
  WriteTestFile(shard, "version https://git-lfs.github.com/spec/v1\n");
  ExpectIndexRefused(whole_, R"(shard "2.bin": is a Git LFS pointer)");
  WriteTestFile(shard, whole_);
  ExpectIndexRefused(whole_, R"(shard "2.bin": is JSON)");
  fs::remove(shard);
  ExpectIndexRefused(whole_, shard.string());
}

}  // namespace
}  // namespace sconce
