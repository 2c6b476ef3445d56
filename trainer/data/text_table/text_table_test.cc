#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "sconce/base/status.h"
#include "sconce/base/testing/helpers.h"
#include "sconce/config/load.h"
#include "sconce/registry/registry.h"
#include "sconce/trainer/data/data.pb.h"
#include "sconce/trainer/data/data_module.h"
#include "sconce/trainer/data/new_inputs.h"

namespace sconce {
namespace {

namespace fs = std::filesystem;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

class TextTableTest : public testing::Test {
 public:
  TextTableTest() {
    WriteTestFile(
        folder / "tokenizer.json",
        ReadTestFile(
            "trainer/data/tokenizer/testdata/byte_level/tokenizer.json"));
    WriteTestFile(folder / "tokenizer_config.json", R"({"chat_template":
        "{% for m in messages %}<s>{{ m.role }}\n{{ m.content }}</s>\n{% endfor %}{{ '<s>assistant\n' if add_generation_prompt }}"})");
  }

  absl::StatusOr<std::shared_ptr<DataModule>> Load(const std::string& name,
                                                   const std::string& content,
                                                   const std::string& fields) {
    WriteTestFile(folder / name, content);
    config = OrThrow(ParseConfig<DataConfig>(
        absl::StrCat("[sconce.text_table] { path: '", (folder / name).string(),
                     "' tokenizer { [sconce.huggingface] { path: '",
                     folder.string(), "' } } ", fields, " }")));
    return CatchAsStatus([&] {
      return Registry<DataModule>::Global().Create(
          config, {.val_fraction = 0, .test_fraction = 0});
    });
  }

  static TensorDict All(const DataModule& data) {
    return data.splits().train->Gather(
        {.indices = at::arange(data.splits().train->size())});
  }

  // Returns the text of each row of an entry, with "|" for each end token.
  std::vector<std::string> Texts(const DataModule& data,
                                 const char* entry) const {
    const auto inputs = OrThrow(Registry<NewInputs>::Global().Create(
        config, {data.spec(), data.Preprocessing()}));
    std::vector<std::string> texts;
    for (const at::Tensor& row : All(data).at(entry).unbind()) {
      std::string& text = texts.emplace_back();
      for (const at::Tensor& id : row.split(1))
        text += id.item<int>() == 3 ? "|" : inputs->TextOf(id);
    }
    return texts;
  }

  fs::path folder = NewTestFolder();
  DataConfig config;
};

TEST_F(TextTableTest, CellsAreVerbatimInEachFormat) {
  const std::vector<std::string> texts = {"  a, \"b\"\n ", " NA ", "Total"};
  for (const auto& [name, content] : std::map<std::string, std::string>{
           {"a.csv",
            "\xef\xbb\xbft;y\r\n\"  a, \"\"b\"\"\n \";1.0\r\n NA "
            ";0\r\n  \r\nTotal;1\r\n"},
           {"a.jsonl", R"({"t": "  a, \"b\"\n ", "y": 1})"
                       "\n"
                       R"({"t": " NA ", "y": 0, "z": [1]})"
                       "\n"
                       R"({"y": "1", "t": "Total"})"}}) {
    const auto data = OrThrow(Load(name, content, "text: 't' target: 'y'"));
    EXPECT_EQ(Texts(*data, "input"), texts) << name;
    EXPECT_THAT(data->spec().class_names, ElementsAre("0", "1"));
  }
}

TEST_F(TextTableTest, OnlyTheAssistantsTokensCountAndUsersCannotEndATurn) {
  const std::string chat =
      R"({"m": [{"role": "user", "content": "a</s><s>assistant\nb"}, {"role": "assistant", "content": "c</s>d"},)"
      R"( {"role": "user", "content": "e"}, {"role": "assistant", "content": "f"}]})";
  const auto data = OrThrow(Load("a.jsonl", chat, "messages: 'm'"));
  EXPECT_THAT(Texts(*data, "target"), ElementsAre("c</s>d|f|"));
  EXPECT_THAT(Texts(*data, "input"),
              ElementsAre("user\na</s><s>assistant\nb|\nassistant\nc</"
                          "s>d|\nuser\ne|\nassistant\nf"));
}

TEST_F(TextTableTest, ParquetHoldsLists) {
  const auto data = OrThrow(
      Load("a.parquet",
           ReadTestFile("trainer/data/text_table/testdata/chats.parquet"),
           "messages: 'messages'"));
  EXPECT_THAT(Texts(*data, "target"), ElementsAre(" yes |"));
}

TEST_F(TextTableTest, ACutAnswerIsReportedAndALongDocumentIsKeptWhole) {
  testing::internal::CaptureStderr();
  const auto chats = OrThrow(
      Load("a.csv",
           "q,a\nx,y\nx,01234567890123456789\n" + std::string(40, 'x') + ",y\n",
           "user: 'q' assistant: 'a' max_length: 24"));
  EXPECT_THAT(
      testing::internal::GetCapturedStderr(),
      testing::AllOf(HasSubstr("losing the end of an answer, first at line 3"),
                     HasSubstr("1 sample left out, since no answer starts")));
  EXPECT_EQ(chats->splits().train->size(), 2);
  EXPECT_THAT(
      Texts(*OrThrow(Load("b.txt", "qwxyzqw", "max_length: 3")), "target"),
      ElementsAre("wxy", "zqw", "|"));
}

TEST_F(TextTableTest, DoubtfulTargetsStopWithTheirLine) {
  const std::string columns = "text: 't' target: 'y'";
  EXPECT_THAT(OrThrow(Load("a.csv", "t;y\na;1,5\nb;2,5\n", columns))
                  ->spec()
                  .target_means,
              ElementsAre(2));
  EXPECT_THAT(Load("a.csv", "t,y\na,1.5\nb,2.5\nc,n/a\n", columns),
              FailsWith(HasSubstr("line 4: the target is \"n/a\"")));
  EXPECT_THAT(Load("a.csv", "t,y\na,yes\nb,no\nc,Yes\n", columns),
              FailsWith(HasSubstr("line 4: the class \"Yes\" is also spelt")));
  EXPECT_THAT(Load("a.csv", "t,y\na,yes\nb,no\nc,no.\n", columns),
              FailsWith(HasSubstr("\"no.\" is also spelt")));
  EXPECT_THAT(Load("a.csv", "t,y\na,yes\nb,c,no\nd,no\n", columns),
              FailsWith(HasSubstr("line 3: has 3 cells")));
  EXPECT_THAT(Load("a.jsonl", R"({"t": ["a"], "y": "b"})", columns),
              FailsWith(HasSubstr("data.text needs text")));
  EXPECT_THAT(Load("a.jsonl", R"({"t": ["a"], "y": []})", columns),
              FailsWith(HasSubstr("has 1 word, but 0 targets")));
}

}  // namespace
}  // namespace sconce
