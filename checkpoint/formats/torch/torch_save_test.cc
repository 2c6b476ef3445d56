// Reading and writing the files of `torch.save`.

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "sconce/checkpoint/formats/tensors/little_endian.h"
#include "sconce/checkpoint/formats/tensors/memory_file.h"
#include "sconce/checkpoint/formats/torch/pickle.h"
#include "sconce/checkpoint/formats/torch/torch_writer.h"
#include "sconce/checkpoint/formats/torch/zip_writer.h"
#include "sconce/checkpoint/testing/pickler.h"
#include "sconce/checkpoint/testing/tensor_files.h"

namespace sconce {
namespace {

using absl::StrCat;
using std::string_literals::operator""s;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Pair;

at::Tensor Counting() { return at::arange(6, at::kFloat); }

// Runs for each protocol in each container.
class TorchSaveTest : public ::testing::TestWithParam<std::tuple<int, bool>>,
                      protected TestPickler {
 protected:
  TorchSaveTest() : TestPickler(protocol(), is_legacy()) {}

  static int protocol() { return std::get<0>(GetParam()); }
  static bool is_legacy() { return std::get<1>(GetParam()); }

  // A file whose one storage holds Counting().
  std::string FileOf(std::string_view value) const {
    return File(value, {{CountingFloats(6)}});
  }
  std::string FileOfW(const std::string& tensor) const {
    return FileOf(Dict({{"w", tensor}}));
  }

  TensorFile Read(std::string_view value,
                  const ReadOptions& options = {}) const {
    const auto content = ReadBytes(FileOf(value), options);
    EXPECT_OK(content);
    return content.value_or(TensorFile());
  }

  const std::string storage_ = Storage(0, 6);
  const std::string w_ = Tensor(storage_, 0, {6}, {1});
};

INSTANTIATE_TEST_SUITE_P(Forms, TorchSaveTest,
                         ::testing::Combine(::testing::Range(2, 6),
                                            ::testing::Bool()),
                         [](const auto& info) {
                           return StrCat(
                               std::get<1>(info.param) ? "Legacy" : "Zip",
                               std::get<0>(info.param));
                         });

TEST_P(TorchSaveTest, ReadsAStateDictOfSeveralTypesSavedFromAGpu) {
  const auto one = [&](int key, std::string_view type) {
    return Tensor(Storage(key, 1, type, "cuda:1"), 0, {}, {});
  };
  const std::string parameter =
      Call("torch._utils", "_rebuild_parameter", w_ + "\x88" + OrderedDict({}));
  const std::string untyped =
      Call("torch._utils", "_rebuild_tensor_v3",
           StrCat(Storage(4, 2, "UntypedStorage"), Int(0), "))\x89",
                  OrderedDict({}), Global("torch", "uint16")));
  const auto content = ReadBytes(
      File(StrCat(OrderedDict({{"w", parameter},
                               {"fp16", one(1, "HalfStorage")},
                               {"bf16", one(2, "BFloat16Storage")},
                               {"count", one(3, "LongStorage")},
                               {"untyped", untyped}}),
                  Dict({{"_metadata", OrderedDict({{"", Dict({})}})}}), "b"),
           {{CountingFloats(6)},
            {LittleEndian(0x3e00, 2), 2},
            {LittleEndian(0xc020, 2), 2},
            {LittleEndian(9, 8), 8},
            {LittleEndian(300, 2), 1}}));
  ASSERT_OK(content);
  ExpectSameTensors(content->tensors,
                    {{"w", Counting()},
                     {"fp16", at::full({}, 1.5, at::kHalf)},
                     {"bf16", at::full({}, -2.5, at::kBFloat16)},
                     {"count", at::full({}, 9, at::kLong)},
                     {"untyped", at::full({}, 300, at::kUInt16)}});
  EXPECT_TRUE(content->tensors.at("fp16").is_cpu());
}

TEST_P(TorchSaveTest, KeepsStridesAndSharedStorageThroughACast) {
  const std::string remember = protocol() >= 4 ? "\x94" : "q\0"s;
  const TensorDict tensors =
      Read(Dict({{"w", w_ + remember},
                 {"tied", "h\0"s},
                 {"t", Tensor(storage_, 0, {3, 2}, {1, 3})},
                 {"odd", Tensor(storage_, 1, {3}, {2})},
                 {"expanded", Tensor(storage_, 5, {4}, {0})},
                 {"empty", Tensor(storage_, 6, {0, 2}, {2, 1})}}),
           {.dtype = at::kDouble})
          .tensors;
  const at::Tensor w = Counting().to(at::kDouble);
  ExpectSameTensors(tensors, {{"w", w},
                              {"tied", w},
                              {"t", w.view({2, 3}).t()},
                              {"odd", w.slice(0, 1, 6, 2)},
                              {"expanded", w[5].expand({4})},
                              {"empty", at::zeros({0, 2}, at::kDouble)}});
  for (const char* name : {"tied", "t", "odd", "expanded"}) {
    EXPECT_TRUE(tensors.at(name).is_alias_of(tensors.at("w"))) << name;
  }
}

TEST_P(TorchSaveTest, GivesALightningCheckpointsWeightsEpochAndStep) {
  const std::string adam =
      Dict({{"state", StrCat("}", Int(0), Dict({{"exp_avg", w_}}), "s")}});
  const std::string checkpoint =
      Dict({{"epoch", Int(300)},
            {"global_step", Int(5'000'000'000)},
            {"state_dict", OrderedDict({{"net.w", w_}, {"head.w", w_}})},
            {"optimizer_states", List(adam)}});
  const TensorFile content = Read(checkpoint);
  EXPECT_THAT(content.tensors.names(), ElementsAre("net.w", "head.w"));
  EXPECT_THAT(content.metadata,
              ElementsAre(Pair("epoch", "300"), Pair("step", "5000000000")));
  EXPECT_THAT(Read(checkpoint, {.prefix = "net."}).tensors.names(),
              ElementsAre("w"));
  EXPECT_THAT(Read(checkpoint, {.prefix = "optimizer_states."}).tensors.names(),
              ElementsAre("0.state.0.exp_avg"));
  EXPECT_THAT(Read(checkpoint, {.verbatim = true}).tensors.names(),
              ElementsAre("state_dict.net.w", "state_dict.head.w",
                          "optimizer_states.0.state.0.exp_avg"));
}

TEST_P(TorchSaveTest, FindsTheWeightsUnderTheUsualKeysOnly) {
  const std::string weights = Dict({{"module._orig_mod.w", w_}});
  for (const char* key : {"model", "model_state_dict", "state_dict"}) {
    EXPECT_THAT(Read(Dict({{"rng", w_}, {key, weights}})).tensors.names(),
                ElementsAre("w"));
  }
  EXPECT_THAT(Read(Dict({{"model", w_}, {"G", weights}})).tensors.names(),
              ElementsAre("model", "G.module.w"));
  EXPECT_THAT(Read(w_).tensors.names(), ElementsAre("tensor"));
}

TEST_P(TorchSaveTest, ReadsAWholeModuleAsItsStateDict) {
  const std::string child = Object(
      "torch.nn", "Linear",
      {{"_parameters", Dict({{"weight", w_}, {"bias", "N"}})},
       {"_buffers", Dict({{"mean", w_}, {"mask", w_}})},
       {"_non_persistent_buffers_set",
        protocol() >= 4 ? StrCat("\x8f(", Text("mask"), "\x90")
                        : Call("__builtin__", "set", List(Text("mask")))}});
  const std::string net = Object(
      "__main__", "Net", {{"cache", w_}, {"_modules", Dict({{"fc", child}})}});
  EXPECT_THAT(Read(net).tensors.names(), ElementsAre("fc.weight", "fc.mean"));
}

TEST_P(TorchSaveTest, UnknownClassesAndOtherValuesAreInert) {
  const std::filesystem::path folder = NewTestFolder() / "made";
  std::string others = StrCat("N\x88G12345678", "\x8a\x09", "123456789",
                              Text(std::string(100'000, 'x')));
  if (protocol() >= 3) others += "C\x01xB" + LittleEndian(1, 4) + "x";
  if (protocol() >= 4) others += StrCat("(\x91", Global("a", "B"), ")}\x92");
  if (protocol() >= 5) others += "\x96" + LittleEndian(1, 8) + "x";
  const TensorFile content =
      Read(Dict({{"call", Call("os", "mkdir", Text(folder.string()))},
                 {"object", Object("argparse", "Namespace", {{"hidden", w_}})},
                 {"others", List(others)},
                 {"cycle", "]q\x07h\x07"s + "a"},
                 {"w", w_}}));
  ExpectSameTensors(content.tensors, {{"w", Counting()}});
  EXPECT_FALSE(std::filesystem::exists(folder));
}

TEST_P(TorchSaveTest, AnUnsupportedTensorMattersOnlyIfItIsWanted) {
  const std::string sparse = Call("torch._utils", "_rebuild_sparse_tensor", w_);
  ExpectRefused(FileOfW(sparse), "tensor \"w\": it is sparse");
  EXPECT_THAT(
      Read(Dict({{"model", Dict({{"w", w_}})}, {"x", sparse}})).tensors.names(),
      ElementsAre("w"));
}

TEST_P(TorchSaveTest, EveryTruncationIsRefused) {
  const std::string bytes = FileOfW(w_);
  for (std::size_t size = 0; size < bytes.size(); ++size) {
    // The first few bytes do not tell the format.
    ExpectRefused(bytes.substr(0, size), size < 24 ? "is " : "truncated");
  }
}

TEST_P(TorchSaveTest, AViewOutsideItsStorageIsRefused) {
  constexpr std::int64_t kHuge = std::int64_t{1} << 62;
  for (const std::string& tensor :
       {Tensor(storage_, 1, {6}, {1}), Tensor(storage_, 0, {2, 3}, {4, 1}),
        Tensor(storage_, 6, {}, {}), Tensor(storage_, 0, {5}, {kHuge}),
        Tensor(storage_, 0, {kHuge, 4}, {0, 0})}) {
    ExpectRefused(FileOfW(tensor), "do not fit its storage of 24 bytes");
  }
  for (const std::string& tensor :
       {Tensor(storage_, -1, {1}, {1}), Tensor(storage_, 5, {2}, {-1}),
        Tensor(storage_, 0, {2, 3}, {1})}) {
    ExpectRefused(FileOfW(tensor), "malformed");
  }
}

TEST_P(TorchSaveTest, AFileThatContradictsItselfIsRefused) {
  const auto with = [&](const std::string& storage) {
    return FileOf(Dict({{"w", w_}, {"x", Tensor(storage, 0, {1}, {1})}}));
  };
  ExpectRefused(with(Storage(1, 6)), "\"x\": its storage \"1\" is missing");
  ExpectRefused(with(Storage(0, 5)), "claims 20 bytes");
  ExpectRefused(with(Storage(0, 6, "IntStorage")), "another type");
  ExpectRefused(FileOf(Dict({{"a.b", w_}, {"a", Dict({{"b", w_}})}})),
                "two tensors are named \"a.b\"");
  ExpectRefused(File(Int(1), {}), "holds no dictionary");
}

TEST_P(TorchSaveTest, HugeClaimsAllocateNothing) {
  constexpr std::int64_t kCount = 50'000'000;
  ExpectRefused(FileOfW(Tensor(Storage(0, kCount), 0, {kCount}, {1})),
                is_legacy() ? "needs 200000008" : "claims 200000000");
  ExpectRefused(FileOfW(Tensor(storage_, 0, {kCount, kCount}, {0, 0})),
                "more than the limit");
  for (const char* opcode : {"X", "B", "\x8b", "\x8d", "\x8e", "\x96"}) {
    ExpectRefused(FileOf(opcode + LittleEndian(2'000'000'000, 8)), "truncated");
  }
  // The memo is no array.
  EXPECT_EQ(Read(w_ + "r\xff\xff\xff\xff").tensors.size(), 1);
}

TEST_P(TorchSaveTest, SharedPartsCannotMultiplyTheWork) {
  const auto doubled = [](std::string value) {
    for (int i = 0; i < 80; ++i) value += "2\x86";
    return value;
  };
  EXPECT_EQ(Read(Dict({{"w", w_}, {"x", doubled("N")}})).tensors.size(), 1);
  ExpectRefused(FileOf(doubled(w_)), "repeats shared parts");
}

TEST_P(TorchSaveTest, DeepNestingNeedsNoStack) {
  EXPECT_EQ(Read(w_ + std::string(100'000, '\x85')).tensors.size(), 1);
}

TEST(PickleTest, RefusesBadInstructions) {
  for (const auto& [bytes, cause] : {
           std::pair<std::string, const char*>{"\x80\x06N.", "6 is newer"},
           {"N\xff", "at byte 1: 0xff is no instruction"},
           {".", "lacks its operands"},
           {"N(\x85.", "lacks its operands"},
           {"}(Nu.", "lacks its operands"},
           {"NNa.", "cannot hold them"},
           {"h\x01.", "never stored"},
           {"Ix\n.", "integer is malformed"},
           {"c" + std::string(5000, 'x'), "has no end"},
           {std::string(kMostPickleValues + 2, '('), "limit of 4000000"},
       }) {
    EXPECT_THAT(ReadPickle(MemoryFile(bytes)), FailsWith(HasSubstr(cause)));
  }
}

TEST(TorchLegacyTest, RefusesAnotherVersionAndAWrongCount) {
  const TestPickler python(2, /*is_legacy=*/true);
  const std::string w = python.Tensor(python.Storage(0, 6), 0, {6}, {1});
  ExpectRefused(
      absl::StrReplaceAll(python.File(w, {{CountingFloats(6)}}),
                          {{TestPickler::Int(1001), TestPickler::Int(1002)}}),
      "format version 1002");
  ExpectRefused(python.File(w, {{CountingFloats(6), 2}}), "two different");
}

class TorchZipTest : public ::testing::Test {
 protected:
  // With the storage last.
  std::string ArchiveWith(TestPickler::Entries entries) const {
    entries.emplace_back("m/data.pkl", pickle_);
    entries.emplace_back("m/data/0", CountingFloats(6));
    return TestPickler::Zip(entries);
  }

  // Sets a field of the storage's entry in the archive's directory.
  static std::string Patched(std::string archive, std::size_t field,
                             const std::string& value) {
    return archive.replace(archive.rfind("PK\x01\x02") + field, value.size(),
                           value);
  }
  static constexpr std::size_t kMethod = 10;
  static constexpr std::size_t kStoredSize = 20;
  static constexpr std::size_t kSize = 24;

  const TestPickler python_ = {2, /*is_legacy=*/false};
  const std::string pickle_ =
      python_.Pickle(python_.Tensor(python_.Storage(0, 6), 0, {6}, {1}));
};

TEST_F(TorchZipTest, NoticesAChangeInAnyRecord) {
  const std::string archive = ArchiveWith({{"m/data/1", "unused"}});
  ASSERT_OK(ReadBytes(archive));
  for (const std::string& record : {pickle_, CountingFloats(6), "unused"s}) {
    std::string changed = archive;
    changed[archive.find(record) + 5] ^= 1;
    ExpectRefused(changed, "its CRC does not match");
  }
}

TEST_F(TorchZipTest, RefusesOtherArchivesAndNewerVersions) {
  ExpectRefused(ArchiveWith({{"m/version", "11\n"}}), "\"11\", newer than 10");
  ExpectRefused(ArchiveWith({{"m/byteorder", "big"}}), "byte order \"big\"");
  ExpectRefused(ArchiveWith({{"n/data.pkl", ""}}), "comes twice");
  ExpectRefused(TestPickler::Zip({{"w.npy", ""}}), "it has no data.pkl");
  ExpectRefused(Patched(ArchiveWith({}), kMethod, LittleEndian(12, 2)),
                "compression method 12");
}

TEST_F(TorchZipTest, RefusesARecordThatClaimsMoreThanTheFileHolds) {
  const std::string huge = LittleEndian(200'000'000, 4);
  const std::string claiming = Patched(ArchiveWith({}), kSize, huge);
  for (const std::string& archive :
       {claiming, Patched(claiming, kStoredSize, huge),
        Patched(claiming, kMethod, /*deflate*/ LittleEndian(8, 2))}) {
    ExpectRefused(archive, "claims bytes that the file does not hold");
  }
}

TEST_F(TorchZipTest, ReadsAndWritesZip64) {
  MemoryFile file;
  ZipWriter zip(file, /*zip64_from=*/1);
  ASSERT_OK(zip.Add("m/data.pkl", pickle_));
  ASSERT_OK(zip.Add("m/data/0", CountingFloats(6)));
  ASSERT_OK(zip.Finish());
  EXPECT_THAT(file.bytes(), HasSubstr("PK\x06\x06"));
  const auto content = ReadBytes(file.bytes());
  ASSERT_OK(content);
  ExpectSameTensors(content->tensors, {{"tensor", Counting()}});
}

TEST(TorchWriterTest, RoundTripsEveryTypeAndTheMetadata) {
  TensorFile content = {EveryType(), {{"step", "7"}, {"ü", ""}}};
  content.tensors.Merge({{"strided", Counting().view({2, 3}).t()},
                         {"empty", at::zeros({0, 3})},
                         {"scalar", at::ones({})}});
  MemoryFile file;
  ASSERT_OK(WriteTorchZip(content, file));
  const auto again = ReadBytes(file.bytes());
  ASSERT_OK(again);
  ExpectSameTensors(again->tensors, content.tensors);
  EXPECT_EQ(again->metadata, content.metadata);
}

TEST(TorchWriterTest, StoresATiedTensorOnceAndAligned) {
  const at::Tensor w = Counting();
  MemoryFile file;
  ASSERT_OK(WriteTorchZip({{{"a", w}, {"b", w.detach()}}}, file));
  const std::size_t offset = file.bytes().find(CountingFloats(6));
  EXPECT_EQ(offset % 64, 0);
  EXPECT_EQ(offset, file.bytes().rfind(CountingFloats(6)));
  const auto again = ReadBytes(file.bytes());
  ASSERT_OK(again);
  EXPECT_TRUE(again->tensors.at("a").is_alias_of(again->tensors.at("b")));
}

// `torch.load(weights_only=True)` refuses a pickle that names anything else.
TEST(TorchWriterTest, NamesOnlyWhatPyTorchTrusts) {
  MemoryFile file;
  ASSERT_OK(WriteTorchZip({EveryType()}, file));
  const auto pickle = ReadPickle(file, file.bytes().find("\x80\x02"s + "c"));
  ASSERT_OK(pickle);
  EXPECT_EQ(pickle->root->items.size(), 2 * EveryType().size());
  for (const PickleValue& value : *pickle->values) {
    if (value.kind != PickleValue::Kind::kGlobal) continue;
    EXPECT_THAT(value.text,
                ::testing::MatchesRegex(
                    R"(collections\.OrderedDict|torch\.(\w+Storage|)"
                    R"(storage\.UntypedStorage|_utils\._rebuild_tensor_v[23]|)"
                    R"((uint|complex|float)[0-9]\w*))"));
  }
}

TEST(TorchWriterTest, RefusesWhatItCannotHoldBeforeTheFirstByte) {
  const at::Tensor w = Counting();
  MemoryFile file;
  EXPECT_THAT(WriteTorchZip({{{"w", w}, {"s", w.to_sparse()}}}, file),
              FailsWith(HasSubstr("\"s\" is not dense")));
  EXPECT_THAT(WriteTorchZip({{{"\xff", w}}}, file),
              FailsWith(HasSubstr("not UTF-8")));
  EXPECT_THAT(WriteTorchZip({{}, {{"a", std::string(70'000, 'x')}}}, file),
              FailsWith(HasSubstr("longer than the limit")));
  EXPECT_EQ(file.size(), 0);
}

}  // namespace
}  // namespace sconce
