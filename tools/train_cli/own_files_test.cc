// `train` on files as a user has them, through all of its built-in components.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <filesystem>
#include <sstream>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "sconce/base/testing/helpers.h"
#include "sconce/checkpoint/formats/weights.h"
#include "sconce/tools/train_cli/run.h"

namespace sconce::train_cli {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::MatchesRegex;

class OwnFilesTest : public testing::Test {
 public:
  // Returns the output, or the errors if there are to be some.
  static std::string Train(const std::vector<std::string>& arguments,
                           int status = kDone) {
    std::ostringstream out;
    std::ostringstream errors;
    EXPECT_EQ(train_cli::Run(arguments, {out, errors}), status) << errors.str();
    return status == kDone ? out.str() : errors.str();
  }

  std::string Table(const std::string& name, int rows) const {
    std::string text = "x,y\n";
    for (int i = 0; i < rows; ++i)
      absl::StrAppend(&text, i * 7 % 13 + 0.5, ",", i % 9 + 0.25, "\n");
    WriteTestFile(folder / name, text);
    return (folder / name).string();
  }

  std::filesystem::path folder = NewTestFolder();
  std::string run = "--run_dir=" + (folder / "run").string();
};

TEST_F(OwnFilesTest, TheTestOfAnotherFileScoresAllOfIt) {
  Train({run, "data={table { target: 'y' path: '" + Table("a.csv", 50) + "' }}",
         "trainer.max_steps=1"});
  EXPECT_THAT(Train({"test", run}),
              AllOf(HasSubstr("Samples: 10\n"), HasSubstr("test/rmse")));
  EXPECT_THAT(Train({"test", run, "data.path=" + Table("moved.csv", 50)}),
              HasSubstr("Samples: 10\n"));
  EXPECT_THAT(Train({"test", run, "data.path=" + Table("b.csv", 4)}),
              HasSubstr("Samples: 4\n"));
  EXPECT_THAT(Train({"validate", run, "data.path=" + Table("c.csv", 40)}),
              HasSubstr("Samples: 40\n"));
  EXPECT_THAT(Train({"test", run, "data.path=" + Table("d.csv", 200),
                     "data.test_fraction=0.5"}),
              HasSubstr("Samples: 100\n"));
}

TEST_F(OwnFilesTest, ASweepOnChangedDataIsRefusedBeforeItTrains) {
  const auto sweep = [&](int rows, const std::string& seeds, int status) {
    return Train(
        {run,
         "data={table { target: 'y' path: '" + Table("a.csv", rows) + "' }}",
         "trainer.max_steps=1",
         "sweep={axis { path: 'seed' values: " + seeds + " }}"},
        status);
  };
  sweep(50, "['2']", kDone);
  const std::string ranking = ReadTestFile(folder / "run/ranking.txt");
  EXPECT_THAT(sweep(60, "['1', '2']", kBadInput), HasSubstr("other samples"));
  EXPECT_EQ(ReadTestFile(folder / "run/ranking.txt"), ranking);
}

TEST_F(OwnFilesTest, AClassifierRefusesQuantities) {
  EXPECT_THAT(
      Train({run, "model={lstm { num_classes: 1 }}",
             "data={table { target: 'y' path: '" + Table("a.csv", 50) + "' }}"},
            kBadInput),
      HasSubstr("targets are not classes"));
}

TEST_F(OwnFilesTest, ArraysOfIdsTrainASequenceClassifier) {
  const std::filesystem::path path = folder / "ids.safetensors";
  ASSERT_OK(WriteWeights({.tensors = {{"x", at::arange(160).view({20, 8}) % 50},
                                      {"y", at::arange(20) % 2}}},
                         path));
  EXPECT_THAT(
      Train({run, "data={arrays { path: '" + path.string() + "' }}",
             "trainer.max_steps=1",
             "model={bert { head: SEQUENCE_CLASSIFICATION vocabulary_size: 50 "
             "context: 8 layers: 1 width: 16 heads: 2 }}"}),
      HasSubstr("test/accuracy"));
}

TEST_F(OwnFilesTest, GeneratesOnlyKnownIdsAndNeedsNoRunOrCorpus) {
  std::string text;
  for (int i = 0; i < 100; ++i) text += "abc";
  WriteTestFile(folder / "text.txt", text);
  const std::string model =
      "model={gpt2 { vocabulary_size: 300 context: 4 layers: 1 width: 8 heads: "
      "2 generate { tokens: 30 } }}";
  Train({run, model,
         "data={text { context: 4 path: '" + (folder / "text.txt").string() +
             "' }}",
         "trainer.max_steps=1"});
  EXPECT_THAT(Train({"predict", run, "data.prompt=ab"}),
              MatchesRegex("ab[abc]{30}\n+"));

  std::filesystem::create_directory(folder / "published");
  std::filesystem::copy(folder / "run/model.safetensors", folder / "published");
  EXPECT_THAT(Train({"predict", model,
                     "model.weights=" + (folder / "published").string(),
                     "data={tokens { vocabulary_size: 300 context: 4 prompt: "
                     "'7 299' }}"}),
              MatchesRegex("7 299( [0-9]+){30}\n+"));
}

}  // namespace
}  // namespace sconce::train_cli
