// A run knows its data, and hands what it learnt of it to a warm start.

#include <array>
#include <filesystem>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "sconce/base/status.h"
#include "sconce/checkpoint/any_weights.h"
#include "sconce/trainer/run/fitted_file.h"
#include "sconce/trainer/testing/experiment.h"
#include "sconce/trainer/testing/table_runs.h"

namespace sconce {
namespace {

namespace fs = std::filesystem;
using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;

class RunDataTest : public TableRunTest {
 public:
  // Each class lies in a band of "a" of its own.
  void WriteClasses(const std::vector<std::string>& names,
                    int rows = 400) const {
    WriteTestFile(data, CsvOf("a,y", 0, rows, [&](int i) {
                    const int band = i % std::ssize(names);
                    return absl::StrCat(3 * band + Noise(i), ",", names[band]);
                  }));
  }

  std::shared_ptr<const FittedData> Fitted(const std::string& run) const {
    return internal::ReadFittedData(LocalFileSystem(), root / run);
  }

  Overrides Text(const std::string& file, Overrides more = {}) const {
    more.insert(
        more.begin(),
        {"model={gpt2 { layers: 1 width: 8 heads: 1 }}", "trainer.max_steps=2",
         "data={text { context: 16 path: '" + (root / file).string() + "' }}"});
    return more;
  }
};

std::string Letters(int seed, int count,
                    const std::string& alphabet = "bcdefghi") {
  std::string text;
  for (int i = 0; i < count; ++i)
    text += alphabet[static_cast<int>((Noise(i, seed) + 1) * 4)];
  return text;
}

TEST_F(RunDataTest, AnyEditIsRefusedWithTheCommandForANewRun) {
  WriteClasses({"no", "yes"});
  const std::string original = ReadTestFile(data);
  ASSERT_OK(Fit("run", {"trainer.max_epochs=1"}));
  const auto refusal =
      FailsWith(AllOf(HasSubstr("data.csv"),
                      HasSubstr("model.weights=" + (root / "run").string())));
  for (std::size_t from = 0; from < original.size();
       from += original.size() / 7) {
    WriteTestFile(data, std::string(original).replace(
                            original.find("yes", from), 3, "no"));
    EXPECT_THAT(Fit("run", {"trainer.max_epochs=1"}), refusal);
    EXPECT_THAT(Fit("run"), refusal);
    if (from > original.size() * 3 / 4) break;
  }
  WriteClasses({"rejected", "approved"});
  EXPECT_THAT(Fit("run"), refusal);

  WriteTestFile(root / "moved.csv",
                absl::StrReplaceAll(original, {{"\n", "\r\n"}}));
  EXPECT_OK(Fit("run", {"data.path=" + (root / "moved.csv").string()}));
}

TEST_F(RunDataTest, AWarmStartKeepsTheScalingUnlessItRefits) {
  const auto write = [&](int begin, double shift) {
    WriteTestFile(data, CsvOf("a,y", begin, begin + 400, [&](int i) {
                    const double a =
                        shift == 0 ? 2 * Noise(i) : shift + Noise(i) / 2;
                    return absl::StrCat(a, ",", 100 + 10 * a);
                  }));
  };
  write(0, 0);
  ASSERT_OK(Fit("first"));
  write(400, 1);
  const Overrides idle = {From("first"), "optimizer.lr=0",
                          "trainer.max_epochs=1"};
  EXPECT_GT(OrThrow(Fit("second", idle)).metrics.at("test/r2"), 0.95);
  EXPECT_EQ(Predict("second", "a\n1.5\n"), Predict("first", "a\n1.5\n"));

  ASSERT_OK(Fit("refitted", {From("first"), "data.refit_preprocessing=true"}));
  EXPECT_EQ(Predict("refitted", "a\n1.5\n", root / "first/model.safetensors"),
            Predict("first", "a\n1.5\n"));
  EXPECT_NEAR(Fitted("refitted")->spec.target_means[0], 110, 1);
  EXPECT_NEAR(OrThrow(ReadAnyWeights(root / "refitted"))
                  .tensors.at("target_mean")
                  .item<double>(),
              110, 1);
}

TEST_F(RunDataTest, HeadRowsFollowClassNames) {
  WriteClasses({"cat", "dog", "eel"});
  ASSERT_OK(Fit("first"));
  const at::Tensor head =
      OrThrow(ReadAnyWeights(root / "first")).tensors.at("layers.1.weight");
  WriteClasses({"cat", "dog", "eel", "ant"});
  const Overrides idle = {From("first"), "optimizer.lr=0",
                          "trainer.max_epochs=1"};
  ASSERT_OK(Fit("kept", idle));
  EXPECT_THAT(Fitted("kept")->spec.class_names,
              ElementsAre("cat", "dog", "eel", "ant"));
  EXPECT_TRUE(OrThrow(ReadAnyWeights(root / "kept"))
                  .tensors.at("layers.1.weight")
                  .slice(0, 0, 3)
                  .equal(head));

  Overrides refit = idle;
  refit.emplace_back("data.refit_preprocessing=true");
  ASSERT_OK(Fit("sorted", refit));
  EXPECT_TRUE(OrThrow(ReadAnyWeights(root / "sorted"))
                  .tensors.at("layers.1.weight")
                  .slice(0, 1)
                  .equal(head));
  EXPECT_GT(OrThrow(Fit("learnt", {From("first")})).metrics.at("test/accuracy"),
            0.95);

  WriteClasses({"rose", "tulip"}, 800);
  ASSERT_OK(Fit("other", {From("first")}));
  EXPECT_THAT(Fitted("other")->spec.class_names, ElementsAre("rose", "tulip"));
}

TEST_F(RunDataTest, ANewCategoryGetsAnInputThatChangesNothingYet) {
  const auto write = [&](int colours) {
    WriteTestFile(data, CsvOf("colour,z,y", 0, 100 * colours, [&](int i) {
                    return absl::StrCat(
                        std::array{"red", "green", "blue"}[i / 100], ",",
                        Noise(i), ",", (i - i % 100) / 100.0 + Noise(i));
                  }));
  };
  write(2);
  ASSERT_OK(Fit("first"));
  write(3);
  ASSERT_OK(
      Fit("second", {From("first"), "optimizer.lr=0", "trainer.max_epochs=1"}));
  const auto inputs = [&](const char* run) {
    return OrThrow(ReadAnyWeights(root / run)).tensors.at("layers.0.weight");
  };
  const at::Tensor before = inputs("first");
  EXPECT_TRUE(inputs("second").equal(at::cat(
      {before.slice(1, 0, 2), at::zeros({16, 1}), before.slice(1, 2)}, 1)));
  EXPECT_THAT(Fit("third", {From("first"), "data.drop=[z]"}),
              FailsWith(HasSubstr("data.refit_preprocessing")));
}

TEST_F(RunDataTest, NewCharactersGetFreshRowsAndTrainedTextIsNotHeldOut) {
  const std::string old = Letters(1, 4000);
  WriteTestFile(root / "old.txt", old);
  ASSERT_OK(Fit("first", Text("old.txt")));
  WriteTestFile(root / "more.txt", old + Letters(2, 4000, "abcdefgh"));
  ASSERT_OK(Fit("second", Text("more.txt", {From("first"), "optimizer.lr=0"})));
  const auto embedding = [&](const char* run) {
    return OrThrow(ReadAnyWeights(root / run))
        .tensors.at("transformer.wte.weight");
  };
  EXPECT_TRUE(embedding("second").slice(0, 1).equal(embedding("first")));

  WriteTestFile(root / "trained.txt", old.substr(0, 2500));
  EXPECT_THAT(Fit("third", Text("trained.txt", {From("first")})),
              FailsWith(HasSubstr("trained on all of the text")));
  // Half of the 1,600 characters at the end were trained on.
  WriteTestFile(root / "mixed.txt", Letters(3, 7200) + old.substr(0, 800));
  const Overrides mixed = Text("mixed.txt", {From("first")});
  ASSERT_OK(Fit("fourth", mixed));
  EXPECT_NEAR(OrThrow(Engine().Test(Config(mixed), {root / "fourth"})).samples,
              47, 4);
}

TEST_F(RunDataTest, ReloadedDataRanksAfreshAndTheScheduleFollowsItsSize) {
  const auto write = [&](int rows) {
    WriteTestFile(data, CsvOf("a,y", 0, rows, [](int i) {
                    return absl::StrCat(Noise(i), ",",
                                        Noise(i) + (i < 400 ? 0 : Noise(i, 1)));
                  }));
  };
  const ExperimentConfig config = Config(
      {"schedule=linear", "trainer.reload_dataloaders_every_n_epochs=1"});
  for (const bool stops : {false, true}) {
    write(400);
    const fs::path run_dir = NewTestFolder();
    const auto grow = AfterStep(36, [&](RunHandle&) { write(1200); });
    if (stops)
      ASSERT_OK(FitUntilSignal(config, 36,
                               {.run_dir = run_dir, .callbacks = {grow}}));
    const RunSummary summary =
        OrThrow(FitQuietly(config, {.run_dir = run_dir, .callbacks = {grow}}));
    // Four epochs of 9 steps, and four of 27.
    EXPECT_EQ(summary.step, 144);
    EXPECT_NEAR(ReadMetricLines(run_dir).back().at("lr"), 0.03 / 144, 1e-12);
    EXPECT_GT(summary.result_step, 36);
    EXPECT_EQ(
        OrThrow(Engine().Validate(config, {run_dir})).metrics.at("val/loss"),
        summary.metrics.at("val/loss"));
  }
}

TEST_F(RunDataTest, ACheckpointAwayFromItsRunHoldsOutNoTrainedRow) {
  WriteTestFile(data, CsvOf("a,y", 0, 200, [](int i) {
                  return absl::StrCat(Noise(i), ",", i);
                }));
  ASSERT_OK(
      Fit("first", {"model=witness", "trainer.max_epochs=1",
                    "trainer.weights_save_path=" + (root / "far").string()}));
  fs::copy(root / "far/first-1/step_000000005", root / "copy");
  for (const std::string weights : {"far/first-1/step_000000005", "copy"}) {
    fs::remove_all(root / "second");
    EXPECT_EQ(OrThrow(Fit("second", {"model=witness", From(weights), "seed=2"}))
                  .metrics.at("test/seen"),
              0);
  }
}

TEST_F(RunDataTest, ATrainedGroupStaysOutOfTheTestWithAllNewRows) {
  const auto write = [&](int begin) {
    WriteTestFile(data, CsvOf("patient,a,y", begin, begin + 200, [](int i) {
                    return absl::StrCat("p", i % 20, ",", Noise(i), ",",
                                        i % 20);
                  }));
  };
  const Overrides by_group = {"model=witness", "trainer.max_epochs=1",
                              "data.split_by_group=patient",
                              "data.task=regression"};
  write(0);
  ASSERT_OK(Fit("first", by_group));
  write(200);
  Overrides warm = by_group;
  warm.insert(warm.end(), {From("first"), "seed=2"});
  const Metrics metrics = OrThrow(Fit("second", warm)).metrics;
  EXPECT_EQ(metrics.at("test/seen") + metrics.at("val/seen"), 0);
  std::erase(warm, "data.split_by_group=patient");
  EXPECT_EQ(OrThrow(Fit("inherited", warm)).metrics.at("test/seen"), 0);
  warm.emplace_back("trainer.max_epochs=2");
  EXPECT_EQ(OrThrow(Fit("inherited", warm)).metrics.at("test/seen"), 0);
}

TEST_F(RunDataTest, TrainedRowsAreRecognisedWhenColumnsAreReadAnotherWay) {
  const auto write = [&](const std::string& header) {
    WriteTestFile(data, CsvOf(header, 0, 200, [](int i) {
                    return absl::StrCat(Noise(i), ",", Noise(i, 1), ",", i % 3,
                                        ",", i);
                  }));
  };
  write("a,b,zone,y");
  ASSERT_OK(Fit("first", {"model=witness", "trainer.max_epochs=1"}));
  const auto warm = [&](const std::string& run, const std::string& option,
                        const std::string& epochs = "1") {
    return Fit(
        run, {"model=witness", From("first"), "seed=2", option,
              "data.refit_preprocessing=true", "trainer.max_epochs=" + epochs});
  };
  EXPECT_EQ(OrThrow(warm("dropped", "data.drop=[b]")).metrics.at("test/seen"),
            0);
  EXPECT_THAT(Fitted("dropped")->spec.input_shape, ElementsAre(2));
  EXPECT_EQ(
      OrThrow(warm("dropped", "data.drop=[b]", "2")).metrics.at("test/seen"),
      0);
  EXPECT_EQ(
      OrThrow(warm("coded", "data.categorical=[zone]")).metrics.at("test/seen"),
      0);
  write("a,renamed,zone,y");
  EXPECT_THAT(warm("renamed", "seed=3"),
              FailsWith(HasSubstr("cannot be recognised without \"b\"")));
}

TEST_F(RunDataTest, TestScoresTheFileThatIsNamedInPlaceOfTheHeldOutOne) {
  const auto write = [&](const char* name, int begin, int rows) {
    WriteTestFile(root / name, CsvOf("a,y", begin, begin + rows, [](int i) {
                    return absl::StrCat(Noise(i), ",", Noise(i, 1));
                  }));
    return (root / name).string();
  };
  write("data.csv", 0, 100);
  const std::string held_out = "data.test_path=" + write("test.csv", 100, 20);
  ASSERT_OK(Fit("run", {held_out}));
  const auto scored = [&](const Overrides& overrides) {
    return OrThrow(Engine().Test(Config(overrides), {root / "run"})).samples;
  };
  const std::string other = write("other.csv", 200, 33);
  EXPECT_EQ(scored({held_out}), 20);
  EXPECT_EQ(scored({held_out, "data.path=" + other}), 33);
  EXPECT_EQ(scored({"data.test_path=" + other}), 33);
  EXPECT_EQ(scored({held_out, "data.path=" + write("moved.csv", 0, 100)}), 20);
  EXPECT_THAT(Fit("run", {"data.test_path=" + other}),
              FailsWith(HasSubstr("data.test_path=" + other)));
}

TEST_F(RunDataTest, AFolderOfShardsGainsNoPredictions) {
  WriteClasses({"no", "yes"});
  const Overrides folder = {"data.path=" + root.string()};
  ASSERT_OK(Fit("run", folder));
  const auto predict = [&](const char* output) {
    return Engine().Predict(Config(folder), {root / "run"},
                            {.file = root / output});
  };
  EXPECT_THAT(predict("new.csv"), FailsWith(HasSubstr("would become part of")));
  EXPECT_OK(predict("run/predictions.csv"));
}

TEST_F(RunDataTest, ARegressorStartsAClassifier) {
  WriteTestFile(data, CsvOf("a,y", 0, 400, [](int i) {
                  return absl::StrCat(3 * (i % 3) + Noise(i), ",", 5 + i % 3);
                }));
  ASSERT_OK(Fit("first"));
  EXPECT_GT(OrThrow(Fit("second", {From("first"), "data.task=classification"}))
                .metrics.at("test/accuracy"),
            0.9);
}

TEST_F(RunDataTest, ASeriesIsHeldOutFromItsEnd) {
  WriteTestFile(data, CsvOf("day,y", 0, 280, [](int i) {
                  if (i == 50) return std::string(",50");
                  const int day = i == 9 ? 8 : i;
                  return absl::StrFormat("2024-%02d-%02d,%d", 1 + day / 28,
                                         1 + day % 28, i);
                }));
  const auto trained = [&](const std::string& run, const std::string& option) {
    OrThrow(Fit(run, {"model=witness", "trainer.max_epochs=1", option}));
    return OrThrow(ReadAnyWeights(root / run)).tensors.at("seen");
  };
  EXPECT_EQ(trained("series", "seed=1").slice(0, 0, 196).sum().item<int>(),
            196);
  EXPECT_LT(trained("random", "data.detect_series=false")
                .slice(0, 0, 196)
                .sum()
                .item<int>(),
            160);
}

TEST_F(RunDataTest, SplitsByAColumnOfGroupsOrTimes) {
  WriteTestFile(data, CsvOf("patient,visit,a,y", 0, 200, [](int i) {
                  return absl::StrCat("p", i / 10, ",", i % 10, ",", Noise(i),
                                      ",", i);
                }));
  const auto trained = [&](const std::string& run, Overrides options) {
    options.insert(options.begin(), {"model=witness", "trainer.max_epochs=1"});
    OrThrow(Fit(run, options));
    options.emplace_back("trainer.max_epochs=2");
    OrThrow(Fit(run, options));
    return OrThrow(ReadAnyWeights(root / run))
        .tensors.at("seen")
        .slice(0, 0, 200)
        .view({20, 10});
  };
  const at::Tensor by_group =
      trained("groups", {"data.split_by_group=Patient"});
  EXPECT_EQ(by_group.sum(1).eq(10).sum().item<int>(), 14);
  EXPECT_EQ(by_group.sum(1).eq(0).sum().item<int>(), 6);
  EXPECT_THAT(Predict("groups", "visit,a\n1,0.5\n"), Not(testing::IsEmpty()));
  const at::Tensor by_time =
      trained("times", {"data.split_by_time=visit", "data.drop=[visit]"});
  EXPECT_TRUE(by_time.sum(0).equal(at::arange(10).lt(7).to(at::kFloat) * 20));
  EXPECT_THAT(Fit("bad", {"data.split_by_group=ward"}),
              FailsWith(HasSubstr("data.split_by_group")));
}

}  // namespace
}  // namespace sconce
