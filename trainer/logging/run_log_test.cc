#include "sconce/trainer/logging/run_log.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <png.h>

#include <cmath>
#include <map>
#include <sstream>
#include <string>
#include <thread>
#include <vector>

#include "absl/strings/str_split.h"
#include "sconce/base/csv.h"
#include "sconce/base/status.h"
#include "sconce/base/testing/faulty_file_system.h"
#include "sconce/base/testing/helpers.h"
#include "sconce/trainer/logging/csv_table.h"
#include "sconce/trainer/logging/event_records.h"
#include "sconce/trainer/logging/file_names.h"
#include "sconce/trainer/logging/tensorboard.pb.h"
#include "sconce/trainer/logging/tensorboard_values.h"

namespace sconce::internal {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::SizeIs;

using Path = std::filesystem::path;

constexpr LoggerChoice kAll = {.jsonl = true, .tensorboard = true, .csv = true};

class RunLogTest : public ::testing::Test {
 public:
  std::unique_ptr<RunLog> Open(std::int64_t step, LoggerChoice choice = kAll) {
    return OrThrow(RunLog::Open(files, folder, choice, {}, step, console));
  }

  static absl::Status Write(RunLog& log, std::int64_t step,
                            const Metrics& metrics = {{"loss", 0.5}},
                            const LogRecord& record = {}) {
    return log.Write({.step = step, .position = 1}, metrics, record);
  }

  std::map<std::string, std::vector<std::int64_t>> StepsByTag() const {
    std::map<std::string, std::vector<std::int64_t>> steps;
    const auto add = [&](std::string_view payload) {
      tensorboard::Event event;
      EXPECT_TRUE(event.ParseFromString(payload));
      for (const tensorboard::Value& value : event.summary().value()) {
        steps[value.tag()].push_back(event.step());
      }
      return absl::OkStatus();
    };
    for (const auto& entry :
         std::filesystem::directory_iterator(folder / "tensorboard")) {
      OrThrow(
          ReadRecords(*OrThrow(LocalFileSystem().OpenForReading(entry)), add));
    }
    return steps;
  }

  std::string Csv() const { return ReadTestFile(folder / kCsvName); }

  std::vector<std::string> Warnings() const {
    return absl::StrSplit(out.str(), '\n', absl::SkipEmpty());
  }

  Path folder = NewTestFolder();
  FaultyFileSystem files;
  std::ostringstream out;
  Console console{&out};
};

TEST_F(RunLogTest, WritesEveryKindOfValue) {
  const auto log = Open(0);
  ASSERT_OK(Write(*log, 1, {{"x", 1}, {"bad\xff", 2}},
                  {.histograms = {{"x", at::ones(3)}},
                   .images = {{"picture", at::ones({3, 2, 2})}},
                   .texts = {{"note", "hello"}}}));
  log->Finish({.step = 1, .metrics = {{"test/loss", 1}, {"x", 1}}});
  auto steps = StepsByTag();
  for (const char* tag : {"epoch", "x", "bad\uFFFD", "x/histogram", "picture",
                          "note", "test/loss", "_hparams_/session_end_info"}) {
    EXPECT_THAT(steps[tag], ElementsAre(1)) << tag;
  }
  EXPECT_TRUE(exists(folder / "logged/step_000000001.safetensors"));
  EXPECT_THAT(Warnings(), IsEmpty());
}

TEST_F(RunLogTest, WritesOnlyWhatIsChosen) {
  ASSERT_OK(Write(*Open(0, {}), 1));
  EXPECT_TRUE(is_empty(folder));
  ASSERT_OK(Write(*Open(0, {.csv = true}), 1));
  EXPECT_THAT(OrThrow(files.List(folder)), ElementsAre(kCsvName));
}

TEST_F(RunLogTest, KeepsTheSpeedApartAndTrimsItOnResuming) {
  auto log = Open(0);
  for (const int step : {1, 2}) {
    log->WriteSpeed(step, {{"pace", 8}});
    ASSERT_OK(Write(*log, step));
  }
  log.reset();
  Open(1);
  EXPECT_EQ(ReadTestFile(folder / kSpeedName), "{\"step\":1,\"pace\":8.0}\n");
  EXPECT_THAT(StepsByTag()["pace"], ElementsAre(1));
  EXPECT_THAT(Csv() + ReadTestFile(folder / kMetricsName),
              testing::Not(HasSubstr("pace")));
}

TEST_F(RunLogTest, SaysThatMlflowIsNotLinked) {
  ASSERT_OK(Write(*Open(0, {.mlflow = true}), 1));
  EXPECT_THAT(Warnings(), ElementsAre(HasSubstr("//trainer/logging:mlflow")));
}

TEST_F(RunLogTest, BuffersUntilSync) {
  const auto log = Open(0, {.tensorboard = true, .csv = true});
  ASSERT_OK(Write(*log, 1));
  const std::int64_t before = files.operations();
  for (int step = 2; step <= 100; ++step) ASSERT_OK(Write(*log, step));
  EXPECT_LT(files.operations() - before, 10);
  ASSERT_OK(log->Sync());
  files.CutPowerNow();
  EXPECT_THAT(StepsByTag()["loss"], SizeIs(100));
  EXPECT_THAT(ParseCsvTable(Csv())->rows, SizeIs(100));
}

TEST_F(RunLogTest, CsvGainsColumns) {
  auto log = Open(0);
  ASSERT_OK(Write(*log, 1, {{"b", 0.1}, {"step", 9}}));
  ASSERT_OK(Write(*log, 2, {{"b", -NAN}}));
  ASSERT_OK(Write(*log, 3, {{"a", 1e-30}}));
  log.reset();
  EXPECT_EQ(Csv(), "step,epoch,b,a\n1,0,0.1,\n2,0,nan,\n3,0,,1e-30\n");
  Open(2);
  EXPECT_EQ(Csv(), "step,epoch,b\n1,0,0.1\n2,0,nan\n");
}

TEST(CsvTableTest, NamesStayTextAndReadBack) {
  const std::vector<std::string> names = {
      "step", "epoch", "=1+1", " @x", "a;-b", "'=q", "l\n\"m\",n", "lr-adam"};
  const std::string header = CsvRow(names);
  EXPECT_EQ(
      header,
      "step,epoch,'=1+1,' @x,\"a;'-b\",''=q,\"l\n\"\"m\"\",n\",lr-adam\n");
  EXPECT_EQ(ParseCsvTable(header)->columns, names);
}

TEST_F(RunLogTest, LeavesAnotherTableAlone) {
  WriteTestFile(folder / kCsvName, "mine\n");
  ASSERT_OK(Write(*Open(0), 1));
  EXPECT_EQ(Csv(), "mine\n");
  EXPECT_THAT(Warnings(), ElementsAre(HasSubstr("without its CSV logger")));
}

TEST_F(RunLogTest, AResumedRunHasOneEnding) {
  ASSERT_OK(Write(*Open(0), 1));
  for (int i = 0; i < 2; ++i) {
    Open(1)->Finish({.step = 1, .metrics = {{"test/loss", 1}}});
  }
  auto steps = StepsByTag();
  EXPECT_THAT(steps["loss"], ElementsAre(1));
  EXPECT_THAT(steps["test/loss"], ElementsAre(1));
  EXPECT_THAT(steps["_hparams_/session_start_info"], SizeIs(1));
}

TEST_F(RunLogTest, EachStepAppearsOnceAfterAnyPowerCut) {
  const auto go_on = [&] {
    const auto log = Open(1);
    OrThrow(Write(*log, 2));
    OrThrow(Write(*log, 3, {{"val", 1}}));
    OrThrow(log->Sync());
  };
  for (const Survives survives : kEveryPowerCut) {
    bool was_cut = true;
    for (int n = 1; was_cut; ++n) {
      folder = NewTestFolder();
      auto first = Open(0);
      ASSERT_OK(Write(*first, 1));
      ASSERT_OK(Write(*first, 2, {{"lost", 1}}));
      ASSERT_OK(first->Sync());
      first.reset();
      files.CutPowerAt(n, survives);
      CatchAsStatus(go_on).IgnoreError();
      was_cut = files.triggered();
      files.Heal();
      go_on();
      ASSERT_THAT(StepsByTag()["epoch"], ElementsAre(1, 2, 3)) << n;
      ASSERT_EQ(Csv(), "step,epoch,loss,val\n1,0,0.5,\n2,0,0.5,\n3,0,,1\n");
      ASSERT_EQ(
          std::ranges::count(ReadTestFile(folder / "metrics.jsonl"), '\n'), 3);
    }
  }
}

TEST_F(RunLogTest, AFailedExtraLoggerIsWarnedOfOnce) {
  const auto log = Open(0, {.tensorboard = true, .csv = true});
  ASSERT_OK(Write(*log, 1));
  files.FailFrom(1);
  for (int step = 2; step < 5; ++step) {
    EXPECT_OK(Write(*log, step));
    EXPECT_OK(log->Sync());
  }
  EXPECT_THAT(Warnings(),
              ElementsAre(HasSubstr("TensorBoard"), HasSubstr("CSV")));
}

TEST_F(RunLogTest, AFailureOfTheLinesComesFromWriteAndNeverFromSync) {
  auto log = Open(0, {.jsonl = true});
  files.FailOnceAt(1);
  EXPECT_THAT(Write(*log, 1), FailsWith(HasSubstr("metrics.jsonl")));
  EXPECT_OK(log->Sync());

  log = Open(0, {.jsonl = true});
  files.FailOnceAt(1);
  std::thread([&] { EXPECT_OK(log->Sync()); }).join();
  EXPECT_THAT(Warnings(), IsEmpty());
  EXPECT_THAT(Write(*log, 1), FailsWith(HasSubstr("metrics.jsonl")));
  EXPECT_THAT(Warnings(), ElementsAre(HasSubstr("may be lost")));
}

TEST_F(RunLogTest, SyncsWhileAnotherThreadWrites) {
  const auto log = Open(0);
  std::thread syncer([&] {
    for (int i = 0; i < 20; ++i) EXPECT_OK(log->Sync());
  });
  for (int step = 1; step <= 300; ++step) {
    EXPECT_OK(Write(*log, step, {{std::to_string(step / 50), 1}}));
  }
  syncer.join();
  ASSERT_OK(log->Sync());
  EXPECT_THAT(StepsByTag()["epoch"], SizeIs(300));
  EXPECT_THAT(ParseCsvTable(Csv())->rows, SizeIs(300));
}

TEST(TensorBoardValuesTest, AHistogramCountsTheFiniteValues) {
  const auto histogram =
      tensorboard::HistogramOf(torch::tensor({0.F, 1.5F, 30.F, NAN, INFINITY}));
  EXPECT_EQ(histogram->count(), 3);
  EXPECT_EQ(histogram->sum(), 31.5);
  EXPECT_EQ(histogram->bucket_limit(1), 2);
  for (const int i : {0, 1, 29}) EXPECT_EQ(histogram->bucket(i), 1);
  EXPECT_THAT(tensorboard::HistogramOf(at::ones(4))->bucket(), ElementsAre(4));
  EXPECT_FALSE(tensorboard::HistogramOf(at::full({2}, NAN)).has_value());
}

TEST(TensorBoardValuesTest, AnImageDecodesToItsPixels) {
  const tensorboard::Image image = tensorboard::ImageOf(
      torch::tensor({0.F, 1.F, 0.2F, 7.F, NAN, -1.F}).view({3, 1, 2}));
  png_image png = {.version = PNG_IMAGE_VERSION};
  ASSERT_TRUE(png_image_begin_read_from_memory(&png, image.png().data(),
                                               image.png().size()));
  std::vector<std::uint8_t> pixels(PNG_IMAGE_SIZE(png));
  ASSERT_TRUE(png_image_finish_read(&png, nullptr, pixels.data(), 0, nullptr));
  EXPECT_THAT(pixels, ElementsAre(0, 51, 0, 255, 255, 0));
}

TEST(TensorBoardValuesTest, SettingsHaveTheOverridesPaths) {
  ExperimentConfig config;
  config.set_seed(~std::uint64_t{0});
  config.mutable_trainer()->set_max_epochs(7);
  config.add_taps()->set_path("layers");
  std::map<std::string, tensorboard::Hyperparameters::Setting> settings;
  const auto start = tensorboard::SettingsOf(config);
  for (const auto& entry : start.entries()) {
    settings[entry.name()] = entry.setting();
  }
  EXPECT_EQ(settings["name"].text(), "run");
  EXPECT_EQ(settings["seed"].text(), "18446744073709551615");
  EXPECT_EQ(settings["trainer.max_epochs"].number(), 7);
  EXPECT_TRUE(settings["trainer.enable_progress_bar"].flag());
  EXPECT_EQ(settings["taps[0].path"].text(), "layers");
}

}  // namespace
}  // namespace sconce::internal
