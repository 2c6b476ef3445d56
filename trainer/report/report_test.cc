#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <limits>
#include <sstream>
#include <string>
#include <vector>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "sconce/base/logging.h"
#include "sconce/base/status.h"
#include "sconce/base/testing/faulty_file_system.h"
#include "sconce/base/testing/helpers.h"
#include "sconce/trainer/data/tensor_dataset.h"
#include "sconce/trainer/logging/image_files.h"
#include "sconce/trainer/logging/png_codec.h"
#include "sconce/trainer/report/chart.h"
#include "sconce/trainer/report/confusion.h"
#include "sconce/trainer/report/curve.h"
#include "sconce/trainer/report/run_report.h"
#include "sconce/trainer/report/sweep_report.h"
#include "sconce/trainer/report/worst_samples.h"
#include "sconce/trainer/run/folder.h"

namespace sconce::internal {
namespace {

using ::testing::AllOf;
using ::testing::Contains;
using ::testing::ContainsRegex;
using ::testing::ElementsAre;
using ::testing::Field;
using ::testing::FieldsAre;
using ::testing::HasSubstr;
using ::testing::IsNan;
using ::testing::Not;

constexpr char kMarkup[] = "<em a=\"b\">&";
constexpr char kEscaped[] = "&lt;em a=&quot;b&quot;&gt;&amp;";

class ReportTest : public ::testing::Test {
 public:
  RunReport Start(const ModelSummary& model = {},
                  const std::vector<std::string>& classes = {}) {
    return {files, folder, config, model, classes, console};
  }

  std::string Html() const { return ReadTestFile(folder / kReportName); }

  std::filesystem::path folder = NewTestFolder();
  FaultyFileSystem files;
  ExperimentConfig config;
  std::ostringstream out;
  Console console{&out};
};

TEST(CurveTest, ThinsButKeepsItsEndsAndSpikes) {
  Curve curve;
  for (int step = 1; step <= 100'000; ++step) {
    const double usual = step == 777 ? NAN : std::sin(step);
    curve.Add({step, step == 54'321 ? 9 : usual});
  }
  const std::vector<Curve::Point> points = curve.Points();
  EXPECT_LT(points.size(), 410);
  EXPECT_GT(points.size(), 200);
  EXPECT_EQ(points.front().step, 1);
  EXPECT_EQ(points.back().step, 100'000);
  EXPECT_THAT(points, Contains(FieldsAre(54'321, 9)));
  EXPECT_THAT(points, Contains(Field(&Curve::Point::value, IsNan())));
}

TEST(ChartTest, PlacesAnyValuesInsideThePicture) {
  constexpr double kMax = std::numeric_limits<double>::max();
  const std::vector<std::vector<double>> cases = {
      {0},           {NAN},           {5, 5},         {1, NAN, INFINITY, 2},
      {-kMax, kMax}, {5e-324, 1e300}, {0, 5e-324},    {1, 1 + 1e-15},
      {kMax},        {-3, -3},        {1e-9, 1, 1e9}, {0, 1e-299}};
  for (const std::vector<double>& values : cases) {
    Curve curve;
    for (int i = 0; i < std::ssize(values); ++i) curve.Add({i + 1, values[i]});
    const std::string html = Chart("x", {{"x", &curve}});
    EXPECT_THAT(html, Not(ContainsRegex(" (d|x|y)=\"[^\"]*(nan|inf|[ML ]-)")));
    EXPECT_EQ(std::isfinite(values[0]), html.find("h0") != std::string::npos);
  }
}

TEST(ConfusionTest, ListsTheMistakesOfManyClasses) {
  for (const int classes : {21, 500}) {
    const at::Tensor counts = at::eye(classes, at::kLong) * 50;
    counts[1][20] = 7;
    EXPECT_THAT(ConfusionCard("val", counts, {"cat", "dog"}),
                HasSubstr("<td>dog</td><td>20</td><td class=\"number\">7<"));
  }
}

TEST_F(ReportTest, IsWrittenAtTheFirstLineAndAtTheEnd) {
  RunReport report = Start();
  report.Add({.step = 1}, {{"train/loss", 0.125}});
  EXPECT_THAT(Html(), AllOf(HasSubstr(">Running<"), HasSubstr("0.125")));
  const std::int64_t before = files.operations();
  report.Add({.step = 2}, {{"train/loss", 0.375}});
  EXPECT_EQ(files.operations(), before);
  report.SetConfusionMatrix("test", torch::tensor({{4321, 0}, {1, 2}}));
  report.Finish({.step = 2, .metrics = {{"test/f1", 0.625}}, .result_step = 1});
  EXPECT_THAT(Html(), AllOf(HasSubstr(">Finished<"), HasSubstr("0.375"),
                            HasSubstr("0.625"), HasSubstr(">4321<"),
                            HasSubstr("of step 1."), Not(HasSubstr("refresh")),
                            Not(HasSubstr("://"))));
}

TEST_F(ReportTest, ShowsEachWarningOnceAndMarksTheResult) {
  console.Warn(kMarkup);
  RunReport report = Start();
  report.Add({.step = 1}, {{"train/loss", 0.5}});
  EXPECT_THAT(Html(),
              AllOf(HasSubstr(absl::StrCat("<li>", kEscaped, "</li></ul>")),
                    Not(HasSubstr(">result<"))));
  for (int i = 0; i < 2; ++i) LOG(WARNING) << "leaks";
  report.Add({.step = 9}, {{"train/loss", 0.25}});
  report.Finish({.step = 9, .result_step = 9});
  EXPECT_THAT(Html(),
              AllOf(HasSubstr("&amp;</li><li>leaks</li></ul>"),
                    HasSubstr(R"(<g class="result"><path d="M386.0 )")));
}

std::string WorstOf(const DataSpec& spec, const EvaluatedBatch& evaluated) {
  WorstSamples worst(spec);
  worst.Add(evaluated, 100);
  return worst.Section("test", TensorDataset(evaluated.batch));
}

TEST(WorstSamplesTest, ListsTheWorstFirstInWordsThatFitTheTask) {
  const at::Tensor logits =
      at::stack({at::arange(20.F) / 10, at::zeros({20})}, 1);
  const std::string classes =
      WorstOf({.num_classes = 2, .class_names = {kMarkup, "dog"}},
              {.batch = {{"target", at::ones({20}, at::kLong)}},
               .outputs = {{"logits", logits}}});
  EXPECT_THAT(classes,
              AllOf(HasSubstr(absl::StrCat(
                        "<tbody><tr><td>sample 119</td><td>dog (13%)</td><td>",
                        kEscaped, " (87%)")),
                    HasSubstr("sample 108"), Not(HasSubstr("sample 107"))));
  EXPECT_THAT(
      WorstOf(
          {.num_classes = 2, .class_names = {"a", "b"}, .multi_label = true},
          {.batch = {{"target", at::ones({20, 2})}},
           .outputs = {{"logits", logits}}}),
      HasSubstr("<tbody><tr><td>sample 100</td><td>a, b</td><td>none</td>"));
  const at::Tensor times = at::tensor({1.7e9 + 1, 1.7e9 - 25.5}, at::kDouble);
  EXPECT_THAT(
      WorstOf(
          {.target_names = {"t"}, .target_deviations = {10}},
          {.batch = {{"target", times}},
           .outputs = {{"prediction", at::full({2, 1}, 1.7e9, at::kDouble)}}}),
      HasSubstr("<tbody><tr><td>sample "
                "101</td><td>1699999974.5</td><td>1700000000</td>"));
  EXPECT_EQ(WorstOf({.num_classes = 2}, {.batch = {{"target", times}}}), "");
}

TEST(WorstSamplesTest, ShowsPicturesAndMasks) {
  const EvaluatedBatch evaluated = {
      .batch = {{"input", at::ones({1, 3, 200, 2})},
                {"target", at::ones({1, 200, 2}, at::kLong)}},
      .outputs = {{"logits", at::zeros({1, 2, 200, 2})}}};
  EXPECT_THAT(
      WorstOf({.num_classes = 2, .target_shape = {200, 2}}, evaluated),
      AllOf(HasSubstr(R"(title="input" src="data:image/png;base64,iVBOR)"),
            HasSubstr(R"(title="predicted")"), HasSubstr("400 wrong")));
}

TEST_F(ReportTest, UsersTextStaysText) {
  config.set_name(kMarkup);
  folder /= kMarkup;
  create_directory(folder);
  RunReport report =
      Start({.rows = {{kMarkup, kMarkup, kMarkup}}}, {kMarkup, "\xff"});
  report.Add({.step = 1}, {{kMarkup, 1}, {absl::StrCat("val/", kMarkup), 1}});
  report.SetConfusionMatrix(kMarkup, at::eye(2));
  report.AddImages(
      1, {{kMarkup, at::ones({1, 1, 1})}, {"\xff", at::ones({1, 1, 1})}});
  report.Finish({.stop_reason = kMarkup, .metrics = {{kMarkup, 1}}});
  EXPECT_THAT(Html(), AllOf(HasSubstr(kEscaped), Not(HasSubstr("<em")),
                            Not(HasSubstr("a=\"b")), Not(HasSubstr("\xff"))));
  report.Fail(kMarkup);
  EXPECT_THAT(Html(), AllOf(HasSubstr(">Failed<"), Not(HasSubstr("<em"))));
}

std::string Embedded(const at::Tensor& image) {
  return absl::StrCat("base64,", absl::Base64Escape(EncodePng(image)), "\"");
}

TEST_F(ReportTest, ShowsTheLatestImageOfEachNameAlsoFromBeforeResuming) {
  const at::Tensor images = at::rand({4, 3, 2, 5});
  ASSERT_OK(WriteImageFiles(files, folder, 1, {{"val/a", images[0]}}));
  ASSERT_OK(WriteImageFiles(files, folder, 2,
                            {{"val/a", images[1]}, {"b", images[2]}}));
  WriteTestFile(folder / "logged/images/cut/step_000000002.png", "\x89PNG");
  RunReport report = Start();
  EXPECT_THAT(out.str(), HasSubstr("cut/step_000000002.png: is a damaged PNG"));
  report.Add({.step = 3}, {{"train/loss", 1}});
  EXPECT_THAT(Html(), HasSubstr(Embedded(images[2])));
  report.AddImages(4, {{"b", images[3]}});
  report.Finish({});
  EXPECT_THAT(Html(), AllOf(HasSubstr(">val/a<"), HasSubstr("step 2 · 5 × 2"),
                            HasSubstr(Embedded(images[1])),
                            HasSubstr(Embedded(images[3])),
                            Not(HasSubstr(Embedded(images[0]))),
                            Not(HasSubstr(Embedded(images[2])))));
}

TEST_F(ReportTest, ImagesTakeABoundedPartOfThePage) {
  RunReport report = Start();
  report.AddImages(1, {{"noise", at::rand({4, 600, 700})}});
  report.Finish({});
  EXPECT_THAT(Html(), HasSubstr("700 × 600"));
  EXPECT_LT(Html().size(), 280 << 10);

  for (int step = 2; step <= 100; ++step) {
    report.AddImages(step, {{absl::StrCat("view", step, std::string(9000, '<')),
                             at::ones({1, 1, 1})}});
  }
  report.Finish({});
  EXPECT_THAT(Html(),
              AllOf(HasSubstr(">view77&"), HasSubstr(">view100&"),
                    Not(HasSubstr(">view76&")), HasSubstr("Further images")));
  EXPECT_LT(Html().size(), 64 << 10);
}

TEST_F(ReportTest, TakesUpTheLongerLog) {
  const auto points = [&] {
    Curves curves;
    OrThrow(curves.Read(files, folder));
    EXPECT_EQ(curves.by_name().size(), 1);
    return curves.by_name().at("=x").Points();
  };
  WriteTestFile(folder / "metrics.csv", "step,epoch,'=x\n1,0,7\n2,0,\n3,0,8");
  EXPECT_THAT(points(), ElementsAre(FieldsAre(1, 7)));
  WriteTestFile(folder / "metrics.jsonl",
                "{\"step\":1,\"=x\":0.875}\n[\n{\"step\":4,\"=x\":null}\n");
  EXPECT_THAT(points(),
              ElementsAre(FieldsAre(1, 0.875), FieldsAre(4, IsNan())));
  Start().Finish({.signal = 15});
  EXPECT_THAT(Html(), AllOf(HasSubstr(">Stopped<"), HasSubstr("=x <b>NaN")));
}

TEST_F(ReportTest, ThousandsOfSeriesLeaveRoomForValidation) {
  Metrics line;
  for (int i = 0; i < 6000; ++i) line[absl::StrCat("norm/", i)] = i;
  RunReport report = Start();
  for (int step = 1; step <= 20; ++step) report.Add({.step = step}, line);
  report.Add({.step = 21}, {{"val/loss", 1}});
  report.Finish({});
  EXPECT_THAT(Html(), AllOf(HasSubstr("val/loss"), HasSubstr("Further names")));
  EXPECT_LT(Html().size(), 1 << 20);
}

TEST_F(ReportTest, AFailureWarnsOnceAndLeavesTheOldPage) {
  RunReport report = Start();
  report.Add({.step = 1}, {{"train/loss", 1}});
  const std::string old = Html();
  for (int n = 1; n <= 5; ++n) {
    files.FailOnceAt(n);
    report.Finish({});
    EXPECT_EQ(Html(), old);
  }
  EXPECT_EQ(std::ranges::count(out.str(), '\n'), 1) << out.str();
  EXPECT_THAT(OrThrow(files.List(folder)), ElementsAre(kReportName));
}

TEST_F(ReportTest, ASweepRanksLinksAndOverlaysItsRuns) {
  config.mutable_sweep()->add_axis()->set_path("seed");
  std::vector<SweepResult> results = {
      {{"failed", {absl::StrCat("seed=", kMarkup)}},
       absl::InternalError(kMarkup)}};
  SweepReport report(files, folder, config, 20, console);
  for (int i = 0; i < 12; ++i) {
    const SweepRun run = {absl::StrCat("r", i), {absl::StrCat("seed=s", i)}};
    report.Write(results, &run, PageState::kRunning);
    WriteTestFile(folder / run.folder / kReportName, "");
    WriteTestFile(folder / run.folder / "metrics.jsonl",
                  "{\"step\":1,\"val/loss\":3}\n");
    results.push_back({run, Metrics{{"val/loss", 20.0 - i}}});
  }
  EXPECT_THAT(Html(), AllOf(HasSubstr(">Running<"), HasSubstr("12 of 20")));
  report.Write(results, nullptr, PageState::kFinished);
  const std::string html = Html();
  EXPECT_LT(html.find("./r11/report.html"), html.find("./r0/report.html"));
  EXPECT_THAT(html, AllOf(HasSubstr("s11 <b>3"), HasSubstr("s2 <b>3"),
                          Not(HasSubstr("s1 <b>3")), HasSubstr(kEscaped),
                          Not(HasSubstr("<em")), Not(HasSubstr("./failed"))));
}

}  // namespace
}  // namespace sconce::internal
