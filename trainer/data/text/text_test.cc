#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstdint>
#include <filesystem>
#include <numeric>
#include <random>
#include <set>
#include <string>
#include <vector>

#include "sconce/base/status.h"
#include "sconce/base/testing/helpers.h"
#include "sconce/base/utf8.h"
#include "sconce/trainer/data/text/alphabet.h"
#include "sconce/trainer/testing/data.h"

namespace sconce::internal {
namespace {

using std::string_literals::operator""s;
using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

TEST(AlphabetTest, RandomTextsAreRefusedOrDecodeToThemselves) {
  std::mt19937 random(1);
  for (int round = 0; round < 200; ++round) {
    std::string text;
    for (int i = 0; i < 4 * round + 1; ++i) {
      AppendCharacter(' ' + random() % (64 << random() % 10), text);
    }
    if (round % 2 == 1) text[random() % text.size()] |= '\x80';
    const absl::StatusOr<Alphabet> made = Alphabet::Of(text);
    ASSERT_EQ(made.ok(), ValidUtf8(text) == text);
    if (!made.ok()) continue;
    const Alphabet stored = OrThrow(Alphabet::Of(made->ToString()));
    const Array ids = OrThrow(made->Encode(text));
    std::string decoded;
    for (std::int64_t i = 0, id = 0; i < ids.rows(); ++i) {
      ids.CopyRows(i, 1, reinterpret_cast<char*>(&id));
      stored.AppendDecoded(id, decoded);
    }
    ASSERT_EQ(decoded, text);
  }
}

class TextTest : public ::testing::Test {
 public:
  auto Load(std::string_view kind, std::string_view bytes,
            std::string_view fields,
            const SplitPlan& plan = {.val_fraction = 0, .test_fraction = 0}) {
    WriteTestFile(path, bytes);
    return CreateData<DataModule>(kind, path, fields, plan);
  }

  auto Prompts(std::string_view kind, const DataModule& data,
               std::string_view bytes, std::string_view fields = "") {
    WriteTestFile(path, bytes);
    return CreateData<NewInputs>(kind, path, fields, *FittedOf(data));
  }

  // Each byte is its own position.
  static std::string Counting(int size) {
    std::string bytes(size, 0);
    std::iota(bytes.begin(), bytes.end(), 0);
    return bytes;
  }

  static at::Tensor Row(Dataset& dataset, std::int64_t index) {
    return dataset.Gather({.indices = at::tensor({index})}).at("input")[0];
  }

  const std::filesystem::path path = NewTestFolder() / "corpus";
};

TEST_F(TextTest, HoldsOutTheEndInConsecutiveWindows) {
  const auto data = OrThrow(Load(
      "text", Counting(100), "unit: BYTES context: 4", {.val_fraction = 0.1}));
  EXPECT_THAT(data->spec().input_shape, ElementsAre(4));
  EXPECT_EQ(data->spec().vocabulary_size, 256);
  const TensorDict val = GatherAll(*data->splits().val);
  EXPECT_TRUE(val.at("input").equal(at::arange(70, 78).view({2, 4})));
  EXPECT_TRUE(val.at("target").equal(at::arange(71, 79).view({2, 4})));
  EXPECT_TRUE(GatherAll(*data->splits().test)
                  .at("input")
                  .equal(at::arange(80, 96).view({4, 4})));
}

TEST_F(TextTest, TrainingWindowsTakeEveryOffsetBeforeTheCut) {
  const auto data =
      OrThrow(Load("text", Counting(100), "unit: BYTES context: 4",
                   {.val_fraction = 0.1, .test_fraction = 0}));
  Dataset& train = *data->splits().train;
  std::set<std::int64_t> starts;
  for (int epoch = 0; epoch < 60; ++epoch) {
    BatchRequest request = {.training = true, .seed = 3, .epoch = epoch};
    const TensorDict batch = GatherAll(train, request);
    const at::Tensor& input = batch.at("input");
    ASSERT_TRUE(batch.at("target").equal(input + 1));
    request.indices = at::arange(5, 7);
    ASSERT_TRUE(train.Gather(request).at("input").equal(input.slice(0, 5, 7)));
    for (const at::Tensor& start : input.select(1, 0).unbind()) {
      starts.insert(start.item<std::int64_t>());
    }
  }
  // The last target is then token 89.
  EXPECT_EQ(*starts.rbegin(), 85);
  EXPECT_EQ(starts.size(), 86);
}

TEST_F(TextTest, ReadsCharactersHoweverTheFileWasSaved) {
  for (const std::string& bytes : {"bé\na€"s, "\ufeffbé\r\na€"s, "bé\ra€"s,
                                   "\xff\xfe\x62\0\xe9\0\n\0a\0\xac\x20"s}) {
    const auto data = OrThrow(Load("text", bytes, "context: 4"));
    EXPECT_EQ(data->spec().vocabulary_size, 5);
    EXPECT_TRUE(Row(*data->splits().train, 0)
                    .equal(at::tensor({2, 3, 0, 1}, at::kLong)));
  }
}

TEST_F(TextTest, OnlyVersion1DetectsAnotherEncoding) {
  const auto data = OrThrow(
      Load("text", "b\xe9\na\x80", "context: 4 encoding: 'windows-1252'"));
  FittedData fitted = *FittedOf(*data);
  fitted.format_version = 1;
  for (const std::string& bytes :
       {"b\xe9"s, "bé"s, "b\0\xe9\0"s, "\0b\0\xe9"s}) {
    WriteTestFile(path, bytes);
    const auto prompts =
        OrThrow(CreateData<NewInputs>("text", path, "", fitted));
    EXPECT_EQ(prompts->TextOf(Row(*prompts, 0)), "bé");
  }
  EXPECT_THAT(Prompts("text", *data, "b\xe9"),
              FailsWith(HasSubstr("data.encoding")));
}

TEST_F(TextTest, NamesWhatIsWrong) {
  EXPECT_THAT(
      Load("text", "one\ncaf\xe9 au lait", ""),
      FailsWith(HasSubstr("corpus: line 2: the byte 0xE9 is not UTF-8")));
  EXPECT_THAT(Load("text", "a line\nand one with \0 in it"s, ""),
              FailsWith(HasSubstr("corpus: line 2: the byte 0x00")));
  EXPECT_THAT(Load("text", "", ""), FailsWith(HasSubstr("of its 0 tokens")));
  EXPECT_THAT(Load("text", std::string(100, 'a'), "context: 10", {}),
              FailsWith(HasSubstr("10 are for validation")));
  EXPECT_THAT(Load("text", "abc", "prompt: 'a'"),
              FailsWith(HasSubstr("when you predict")));
}

TEST_F(TextTest, KeepsAFittedAlphabet) {
  const auto first = OrThrow(Load("text", "abcd", "context: 2"));
  const SplitPlan plan = {
      .val_fraction = 0, .test_fraction = 0, .fitted = FittedOf(*first)};
  const auto second = OrThrow(Load("text", "dcc", "context: 2", plan));
  EXPECT_EQ(second->spec().vocabulary_size, 4);
  EXPECT_TRUE(
      Row(*second->splits().train, 0).equal(at::tensor({3, 2}, at::kLong)));
  EXPECT_THAT(Load("text", "dcc", "context: 2 unit: BYTES", plan),
              FailsWith(HasSubstr("unit: ")));
}

TEST_F(TextTest, ReadsPromptsFromLinesOrTheConfig) {
  const auto data = OrThrow(Load("text", "ab é\n", "context: 2"));
  const auto lines = OrThrow(Prompts("text", *data, "é a\r\n\r\nb"));
  ASSERT_EQ(lines->size(), 2);
  EXPECT_TRUE(lines->ragged());
  EXPECT_EQ(lines->TextOf(Row(*lines, 0)), "é a");
  EXPECT_EQ(lines->TextOf(Row(*lines, 1)), "b");
  const auto one = OrThrow(Prompts("text", *data, "", "prompt: 'a\\nb'"));
  EXPECT_TRUE(Row(*one, 0).equal(at::tensor({2, 0, 3}, at::kLong)));
  EXPECT_THAT(
      Prompts("text", *data, "a\n\nbü"),
      FailsWith(AllOf(HasSubstr("line 3"), HasSubstr("\"ü\" (U+00FC)"))));
  EXPECT_THAT(Prompts("text", *data, "\n"), FailsWith(HasSubstr("nothing")));
}

TEST_F(TextTest, BytesDecodeToValidText) {
  const auto data = OrThrow(Load("text", "abc", "context: 2 unit: BYTES"));
  const auto prompts = OrThrow(Prompts("text", *data, "aé", "unit: BYTES"));
  EXPECT_EQ(prompts->TextOf(Row(*prompts, 0)), "aé");
  EXPECT_EQ(prompts->TextOf(Row(*prompts, 0).slice(0, 0, 2)), "a\ufffd");
}

TEST_F(TextTest, ReadsTokenIdsInEachFormat) {
  for (const auto& [bytes, fields] :
       {std::pair("\x01\0\xff\xff\x02\0"s, "context: 2 type: UINT16"),
        {"\x01\0\0\0\xff\xff\0\0\x02\0\0\0"s, "context: 2 type: UINT32"},
        {NpyBytes(">u2", "(3,)", "\0\x01\xff\xff\0\x02"s), "context: 2"}}) {
    const auto data = OrThrow(Load("tokens", bytes, fields));
    EXPECT_EQ(data->spec().vocabulary_size, 65536);
    EXPECT_TRUE(GatherAll(*data->splits().train)
                    .at("target")
                    .equal(at::tensor({65535, 2}, at::kLong).view({1, 2})));
    const auto prompts = OrThrow(Prompts("tokens", *data, "[7, 8]\n9 10 11"));
    EXPECT_EQ(prompts->TextOf(Row(*prompts, 0)), "7 8");
    EXPECT_THAT(Prompts("tokens", *data, "1\n65536"),
                FailsWith(HasSubstr("line 2: \"65536\" is not a token id")));
  }
}

TEST_F(TextTest, RefusesBadTokenFiles) {
  EXPECT_THAT(Load("tokens", "abcd", ""), FailsWith(HasSubstr("set type")));
  EXPECT_THAT(Load("tokens", "abc", "type: UINT16"),
              FailsWith(HasSubstr("whole number")));
  EXPECT_THAT(Load("tokens", NpyBytes("<f4", "(1,)", "abcd"), ""),
              FailsWith(HasSubstr("must be integers")));
  EXPECT_THAT(Load("tokens", NpyBytes("|i1", "(2,)", "a\xff"), "context: 1"),
              FailsWith(HasSubstr("corpus: token 1 is -1")));
  EXPECT_THAT(Load("tokens", NpyBytes("|u1", "(3,)", "\1\2\5"),
                   "context: 1 vocabulary_size: 5"),
              FailsWith(HasSubstr("corpus: token 2 is 5")));
}

}  // namespace
}  // namespace sconce::internal
