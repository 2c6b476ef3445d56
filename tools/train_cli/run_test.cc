#include "sconce/tools/train_cli/run.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <csignal>
#include <filesystem>
#include <sstream>
#include <string>
#include <vector>

#include "sconce/base/status.h"
#include "sconce/base/testing/helpers.h"
#include "sconce/trainer/logging/console.h"
#include "sconce/trainer/run/folder.h"
#include "sconce/trainer/run/summary_file.h"

namespace sconce::train_cli {
namespace {

namespace fs = std::filesystem;
using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;
using Arguments = std::vector<std::string>;

Interrupts& Terminated() {
  static Interrupts interrupts = {.stop_signal = SIGTERM};
  return interrupts;
}

class TrainCommandTest : public testing::Test {
 public:
  TrainCommandTest() { fs::current_path(NewTestFolder()); }

  int Train(const Arguments& arguments, Interrupts& (*listen)() = nullptr) {
    std::ostringstream out_stream;
    std::ostringstream error_stream;
    const int status =
        train_cli::Run(arguments, {out_stream, error_stream, listen});
    out = out_stream.str();
    errors = error_stream.str();
    return status;
  }

  static RunSummary SummaryOf(const fs::path& run_dir) {
    return OrThrow(
        internal::ReadSummary(LocalFileSystem(), run_dir / "summary.json"));
  }

  std::string out;
  std::string errors;
};

TEST_F(TrainCommandTest, LearnsTheDigitsAndEvaluatesThemAgain) {
  ASSERT_EQ(Train({}), 0) << errors;
  const Metrics metrics = SummaryOf("runs/digits-1").metrics;
  EXPECT_GE(metrics.at("test/accuracy"), 0.96);

  const auto shown = [&](const std::string& name) {
    return HasSubstr(internal::FormatMetrics({{name, metrics.at(name)}}));
  };
  ASSERT_EQ(Train({"test", "--run_dir", "runs/digits-1"}), 0) << errors;
  EXPECT_THAT(out, shown("test/loss"));
  ASSERT_EQ(Train({"validate", "--run_dir=runs/digits-1"}), 0);
  EXPECT_THAT(out, shown("val/loss"));
  ASSERT_EQ(Train({"validate", "model.weights=runs/digits-1"}), 0) << errors;
  EXPECT_THAT(out, shown("val/loss"));
}

TEST_F(TrainCommandTest, WeightsInARunAreEvaluatedWithItsConfig) {
  ASSERT_EQ(Train({"--run_dir=run", "seed=5", "model=cnn", "model.channels=4",
                   "trainer.max_steps=3"}),
            0)
      << errors;
  const std::string expected = internal::FormatMetrics(
      {{"val/loss", SummaryOf("run").metrics.at("val/loss")}});
  fs::copy("run/checkpoints/step_000000003", "copy");
  for (const std::string path : {"run", "run/model.safetensors",
                                 "run/checkpoints/step_000000003/", "copy"}) {
    ASSERT_EQ(Train({"validate", "--checkpoint=" + path}), 0) << errors;
    EXPECT_THAT(out, HasSubstr(expected));
    EXPECT_EQ(errors, "");
  }
  ASSERT_EQ(Train({"test", "--run_dir=run", "seed=6"}), 0);
  EXPECT_THAT(out,
              HasSubstr(internal::FormatMetrics(
                  {{"test/loss", SummaryOf("run").metrics.at("test/loss")}})));
  // Away from its run, a checkpoint does not say which samples it trained on.
  ASSERT_EQ(Train({"test", "--checkpoint=copy", "seed=6"}), 0);
  EXPECT_THAT(errors, HasSubstr("another split"));
}

TEST_F(TrainCommandTest, PredictsToTheConsoleOrAFile) {
  ASSERT_EQ(Train({"--run_dir=run", "trainer.max_steps=3"}), 0) << errors;
  ASSERT_EQ(Train({"predict", "--run_dir=run"}), 0) << errors;
  const std::string printed = out;
  EXPECT_THAT(printed, testing::StartsWith("class,probability_0,"));
  EXPECT_EQ(std::ranges::count(printed, '\n'), 1 + 359);
  EXPECT_THAT(errors, HasSubstr("its test samples"));
  ASSERT_EQ(Train({"predict", "--checkpoint=run/model.safetensors", "--output",
                   "out.csv"}),
            0)
      << errors;
  EXPECT_EQ(ReadTestFile("out.csv"), printed);
  EXPECT_EQ(out, "");
  EXPECT_EQ(Train({"predict", "--run_dir=run", "--output=run/metrics.jsonl"}),
            2);
  EXPECT_EQ(
      Train({"predict", "--run_dir=run", "data=idx", "data.path=nowhere"}), 2);
  EXPECT_THAT(errors, HasSubstr("nowhere"));
}

TEST_F(TrainCommandTest, PrintsAConfigThatLoadsBack) {
  ASSERT_EQ(Train({"--print_config", "optimizer.lr=3e-4"}), 0);
  const std::string printed = out;
  EXPECT_THAT(printed, HasSubstr("lr: 0.0003"));
  WriteTestFile("./printed.txtpb", printed);
  ASSERT_EQ(Train({"--config=printed.txtpb", "--print-config"}), 0);
  EXPECT_EQ(out, printed);
  EXPECT_FALSE(fs::exists("runs"));
}

TEST_F(TrainCommandTest, Helps) {
  ASSERT_EQ(Train({"--help"}), 0);
  EXPECT_LE(std::ranges::count(out, '\n'), 24);
  ASSERT_EQ(Train({"--help=trainer"}), 0);
  EXPECT_THAT(out, HasSubstr("Stops after this many updates"));
  ASSERT_EQ(Train({"--help=model.cnn", "typo=1"}), 0);
  EXPECT_THAT(out, HasSubstr("kernel_size"));
  ASSERT_EQ(Train({"--help=."}), 0);
  EXPECT_THAT(out, HasSubstr("surgery"));
}

TEST_F(TrainCommandTest, BadInputExitsWith2AndMakesNoRun) {
  WriteTestFile("./typo.txtpb", "seed: 1\ntrainer { max_epoch: 3 }");
  const std::vector<std::pair<Arguments, std::string>> cases = {
      {{"--config=typo.txtpb"}, "typo.txtpb:2"},
      {{"--config=missing.txtpb"}, "missing.txtpb"},
      {{"--config"}, "--config needs a value"},
      {{"typo.txtpb"}, "--config=typo.txtpb"},
      {{"--seed=1"}, "without dashes"},
      {{"fit", "test"}, "more than one command"},
      {{"--checkpoint=best"}, "model.weights"},
      {{"--help=modle"}, "model"},
      {{"trainer.max_epoch=3"}, "did you mean max_epochs"},
      {{"optimizer.lr=nan"}, "optimizer.lr"},
      {{"data.batch_size=0"}, "data.batch_size"},
      {{"data.batch_size=99999999999"}, "data.batch_size"},
      {{"model.in_features=10"}, "in_features is 10"},
      {{"data=idx", "data.path=nowhere"}, "nowhere"},
      {{"checkpoint.monitor=val/accuracy"}, "set mode to MIN or MAX"},
      {{"test"}, "no weights to evaluate"},
      {{"predict"}, "give --run_dir"},
      {{"predict", "--output=out.txt"}, ".csv, .jsonl or .npy"},
      {{"test", "--output=out.csv"}, "--output is for predict"},
      {{"test", "--run_dir=nowhere"}, "not a run's folder"},
      {{R"(sweep.axis=[{path: "optimizer.lr" values: ["1", "-1"]}])"},
       "optimizer.lr"}};
  for (const auto& [arguments, message] : cases) {
    EXPECT_EQ(Train(arguments), 2) << message;
    EXPECT_THAT(errors, HasSubstr(message));
    EXPECT_LE(std::ranges::count(errors, '\n'), 2) << errors;
  }
  EXPECT_FALSE(fs::exists("runs"));
  EXPECT_EQ(Train({"model.in_features=3",
                   R"(sweep.axis=[{path: "seed" values: "1"}])"}),
            2);
  EXPECT_FALSE(fs::exists("runs"));
}

TEST_F(TrainCommandTest, AFailureExitsWith1AndASignalWithItsNumber) {
  EXPECT_EQ(Train({"optimizer=sgd", "optimizer.lr=1e30"}), 1);
  EXPECT_THAT(errors, HasSubstr("the loss became"));
  EXPECT_EQ(Train({}, Terminated), 128 + SIGTERM);
}

TEST_F(TrainCommandTest, ASweepRanksItsRunsAndResumes) {
  const auto sweep = [](const std::string& rates) {
    return Arguments{
        "--run_dir=sweep", "optimizer=sgd", "trainer.max_steps=30",
        R"(sweep.axis=[{path: "optimizer.lr" values: [)" + rates + "]}]"};
  };
  EXPECT_EQ(Train(sweep("'0.001', '0.3'"), Terminated), 128 + SIGTERM);
  ASSERT_EQ(Train(sweep("'0.001', '0.3'")), 0) << errors;
  const std::string ranking = ReadTestFile("sweep/ranking.txt");
  EXPECT_THAT(out,
              AllOf(HasSubstr(ranking), Not(HasSubstr("already finished"))));
  EXPECT_LT(ranking.find("lr=0.3"), ranking.find("lr=0.001"));

  EXPECT_EQ(Train(sweep("'1e30', '0.001', '0.3'")), 1);
  EXPECT_THAT(out, HasSubstr("already finished"));
  EXPECT_THAT(ReadTestFile("sweep/ranking.txt"), HasSubstr("1e30"));
  EXPECT_THAT(ReadTestFile("sweep/report.html"),
              AllOf(HasSubstr("3 of 3"), HasSubstr("Failed: "),
                    HasSubstr("0.001 <b>")));

  Arguments misspelt = sweep("'0.3'");
  misspelt.emplace_back("sweep={metric: 'val/los' mode: MIN}");
  EXPECT_EQ(Train(misspelt), 1);
  EXPECT_THAT(errors, HasSubstr("val/loss"));

  EXPECT_EQ(Train({"--run_dir=sweep"}), 2);
  EXPECT_THAT(errors, HasSubstr(".sweep"));
}

constexpr char kTwoRates[] =
    "sweep={axis { path: 'optimizer.lr' values: ['1e-7', '0.01'] }}";

TEST_F(TrainCommandTest, ASweepPutsTheHighestAccuracyFirst) {
  ASSERT_EQ(Train({"--run_dir=sweep", "trainer.max_steps=30", kTwoRates,
                   "sweep.metric=val/accuracy"}),
            0)
      << errors;
  const std::string ranking = ReadTestFile("sweep/ranking.txt");
  EXPECT_LT(ranking.find("lr=0.01"), ranking.find("lr=1e-7"));
  EXPECT_EQ(Train({"--run_dir=other", kTwoRates, "sweep.metric=val/score"}), 2);
  EXPECT_THAT(errors, HasSubstr("sweep.mode"));
  EXPECT_FALSE(fs::exists("other"));
}

TEST_F(TrainCommandTest, ASweepDoesNotRankDifferentLossesByTheLoss) {
  for (const std::string axis :
       {"path: 'model.loss.label_smoothing' values: ['0.1', '0.2']",
        "path: 'model' values: ['{}', '{loss {label_smoothing: 0.1}}']"}) {
    Arguments arguments = {"sweep={axis {" + axis + "}}",
                           "trainer.max_steps=1"};
    EXPECT_EQ(Train(arguments), 2);
    EXPECT_THAT(errors, AllOf(HasSubstr("differ in model.loss.label_smoothing"),
                              HasSubstr("set sweep.metric")));
    arguments.emplace_back("sweep.metric=val/accuracy");
    EXPECT_EQ(Train(arguments), 0) << errors;
  }
}

TEST_F(TrainCommandTest, ASweepSparesAUsersFilesAndAnotherSweep) {
  for (const char* name : {"report.html", "ranking.txt"}) {
    const fs::path folder = NewTestFolder();
    WriteTestFile(folder / name, "mine");
    EXPECT_EQ(Train({"--run_dir=" + folder.string(), kTwoRates}), 2);
    EXPECT_THAT(errors, HasSubstr(name));
    EXPECT_EQ(ReadTestFile(folder / name), "mine");
    EXPECT_THAT(*LocalFileSystem().List(folder), testing::ElementsAre(name));
  }
  const auto held =
      OrThrow(internal::RunFolder::OpenForSweep(LocalFileSystem(), "busy"));
  EXPECT_EQ(Train({"--run_dir=busy", kTwoRates}), 2);
  EXPECT_THAT(errors, HasSubstr("another process"));
}

TEST_F(TrainCommandTest, LostOutputIsAFailureButLosesNoWork) {
  for (const Arguments& arguments :
       {Arguments{"--run_dir=run", "trainer.max_steps=2"},
        Arguments{"test", "--run_dir=run"},
        Arguments{"predict", "--run_dir=run"}, Arguments{"--print_config"},
        Arguments{"--help"}}) {
    std::ostream closed(nullptr);
    std::ostringstream said;
    EXPECT_EQ(train_cli::Run(arguments, {closed, said}), 1) << arguments[0];
    EXPECT_THAT(said.str(), HasSubstr("standard output cannot be written"));
  }
  EXPECT_EQ(SummaryOf("run").step, 2);
}

TEST_F(TrainCommandTest, RunsInAFolderWithAnyNameAndPrintsItEscaped) {
  const std::string name = "caf\xe9 \"'\\\n\x1b[31m";
  fs::create_directory(name);
  fs::current_path(name);
  const std::string run = "--run_dir=" + fs::absolute("run").string();
  for (const Arguments& arguments :
       {Arguments{run, "trainer.max_epochs=1"},
        Arguments{run, "trainer.max_epochs=2"}, Arguments{"test", run},
        Arguments{"predict", run},
        Arguments{run + "2", kTwoRates, "trainer.max_steps=1"}}) {
    ASSERT_EQ(Train(arguments), 0) << errors;
    EXPECT_THAT(out + errors,
                AllOf(HasSubstr("\\033[31m"), Not(HasSubstr("\x1b"))));
  }
  EXPECT_EQ(Train({"--config=missing"}), 2);
  EXPECT_THAT(errors, HasSubstr("caf\\351"));
}

}  // namespace
}  // namespace sconce::train_cli
