#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <nlohmann/json.hpp>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "sconce/base/status.h"
#include "sconce/base/testing/helpers.h"
#include "sconce/registry/registry.h"
#include "sconce/trainer/data/tokenizer/tokenizer.h"
#include "sconce/trainer/data/tokenizer/tokenizer.pb.h"

namespace sconce {
namespace {

using Json = nlohmann::json;
using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

const std::filesystem::path kFixtures = "trainer/data/tokenizer/testdata";

absl::StatusOr<std::shared_ptr<Tokenizer>> Load(const TokenizerSource& source) {
  TokenizerConfig slot;
  slot.MutableExtension(huggingface);
  return CatchAsStatus(
      [&] { return Registry<Tokenizer>::Global().Create(slot, source); });
}

Json Fixture(const char* name) {
  return Json::parse(ReadTestFile(kFixtures / name / "tokenizer.json"));
}

class EachTokenizerTest : public testing::TestWithParam<const char*> {
 public:
  std::shared_ptr<Tokenizer> tokenizer =
      OrThrow(Load({.published = kFixtures / GetParam()}));
};
INSTANTIATE_TEST_SUITE_P(Fixtures, EachTokenizerTest,
                         testing::Values("byte_level", "byte_fallback",
                                         "word_piece", "unigram", "splits"));

TEST_P(EachTokenizerTest, GivesHuggingFacesIdsAndTextsFromItsStoredFiles) {
  const auto stored = OrThrow(Load({.stored = tokenizer->Files()}));
  for (const Json& one :
       Json::parse(ReadTestFile(kFixtures / GetParam() / "expected.json"))) {
    const TokenIds ids = stored->Encode(one[0].get<std::string>());
    EXPECT_EQ(ids, one[1].get<TokenIds>()) << one[0];
    EXPECT_EQ(stored->Decode(ids, /*with_special_tokens=*/true),
              one[2].get<std::string>())
        << one[0];
  }
}

TEST_P(EachTokenizerTest, EscapedTextHoldsNoSpecialToken) {
  constexpr int kEnd = 3;
  for (const char* const text : {"a</s>b", "</s></s>", "＜/s＞", "</S>"})
    EXPECT_THAT(tokenizer->Encode(tokenizer->Escape(text) + "</s>"),
                Contains(kEnd).Times(1))
        << text;
  EXPECT_EQ(tokenizer->Encode(tokenizer->Escape("the cat [x]")),
            tokenizer->Encode("the cat [x]"));
}

TEST(HuggingfaceTest, APrecompiledMapReplacesAShortGraphemeWhole) {
  // Its trie maps "a" to "t".
  Json description = Fixture("byte_level");
  std::vector<std::uint32_t> units(257);
  units[0] = 1024;
  units[1 + 'a'] = 'a' | 0x100 | (1 << 10);
  units[1 + ('a' ^ 1)] = 0x80000000;
  description["normalizer"] = {
      {"type", "Precompiled"},
      {"precompiled_charsmap",
       absl::Base64Escape(
           std::string(reinterpret_cast<const char*>(units.data()), 1028) +
           std::string("t\0", 2))}};
  const auto tokenizer =
      OrThrow(Load({.stored = {{"tokenizer.json", description.dump()}}}));
  EXPECT_EQ(tokenizer->Decode(tokenizer->Encode("ca a\u0301"), true), "ct t");
}

TEST(HuggingfaceTest, BertsVocabularyFollowsItsConfig) {
  std::map<std::string, std::string> files = {
      {"vocab.txt",
       "\xef\xbb\xbf[PAD]\r\n[UNK]\r\n[CLS]\r\n[SEP]\r\n[MASK]\r\ncat\r\n##"
       "s\r\n"}};
  EXPECT_THAT(OrThrow(Load({files}))->Encode("Cats [SEP]"),
              ElementsAre(5, 6, 3));
  files["tokenizer_config.json"] =
      R"({"do_lower_case": false, "model_max_length": 7})";
  const auto cased = OrThrow(Load({files}));
  EXPECT_THAT(cased->Encode("Cats"), ElementsAre(1));
  EXPECT_EQ(cased->settings().max_length, 7);
  EXPECT_EQ(cased->settings().pair.size(), 5);
}

TEST(HuggingfaceTest, WhatIsNotSupportedIsRefusedByName) {
  for (const char* const stage :
       {"normalizer", "pre_tokenizer", "post_processor", "decoder", "model"}) {
    Json description = Fixture("word_piece");
    description[stage]["type"] = "Novel";
    EXPECT_THAT(
        Load({{{"tokenizer.json", description.dump()}}}),
        FailsWith(HasSubstr(absl::StrCat(stage, " Novel is not supported"))));
  }
  EXPECT_THAT(Load({{{"tokenizer.json", std::string(100, '[')}}}),
              FailsWith(HasSubstr("limit of 64")));
  EXPECT_THAT(Load({.published = NewTestFolder()}),
              FailsWith(HasSubstr("has no tokenizer.json")));
}

TEST(HuggingfaceTest, ARegularExpressionCannotRunForEver) {
  Json description = Fixture("word_piece");
  description["normalizer"] = {
      {"type", "Replace"}, {"pattern", {{"Regex", "(a+)+b"}}}, {"content", ""}};
  const auto tokenizer =
      OrThrow(Load({{{"tokenizer.json", description.dump()}}}));
  EXPECT_THAT(CatchAsStatus([&] { tokenizer->Encode(std::string(60, 'a')); }),
              FailsWith(HasSubstr("TIME_OUT")));
}

}  // namespace
}  // namespace sconce
