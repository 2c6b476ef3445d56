// Stopping, resuming and failing, on several ranks.

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "sconce/base/status.h"
#include "sconce/trainer/distributed/launch/cluster.h"
#include "sconce/trainer/run/summary_file.h"
#include "sconce/trainer/testing/ranks.h"

namespace sconce {
namespace {

using Path = std::filesystem::path;
using ::testing::Contains;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

// Nine steps on two ranks, with dropout, augmentation and batch norm.
ExperimentConfig BusyConfig(std::vector<std::string> overrides = {}) {
  overrides.insert(overrides.begin(),
                   {"data.batch_size=3", "trainer.rank_timeout_seconds=60"});
  return TestConfig(overrides);
}

RunSummary SummaryIn(const Path& run_dir) {
  return OrThrow(
      internal::ReadSummary(LocalFileSystem(), run_dir / "summary.json"));
}

// Only `whom` has a callback.
auto DoAfter(std::int64_t step, int whom,
             const std::function<void(RunHandle&)>& action) {
  return [=](int rank, RunOptions& options) {
    if (rank == whom) options.callbacks = {AfterStep(step, action)};
  };
}

Interrupts& Signals() {
  static Interrupts interrupts;
  return interrupts;
}

auto SignalAfter(std::int64_t step, int whom) {
  return [=](int rank, RunOptions& options) {
    options.interrupts = &Signals();
    DoAfter(step, whom, [](RunHandle&) { Signals().stop_signal = SIGTERM; })(
        rank, options);
  };
}

std::vector<absl::Status> FitWith(
    int size, const ExperimentConfig& config, const Path& run_dir, int whom,
    const std::function<void(RunHandle&)>& action) {
  return OnRanks(size, [&](int rank) {
    RunOptions options = {.run_dir = run_dir};
    DoAfter(4, whom, action)(rank, options);
    return FitQuietly(config, options).status();
  });
}

TEST(ResumeTest, IsExactAfterASignalToOneRankAtAnyStep) {
  const Path folder = NewTestFolder();
  const ExperimentConfig config =
      BusyConfig({"surgery=[{step: 5 path: 'body.3' replace { linear {} }}]"});
  FitOnRanks(2, config, folder / "whole");
  for (int step = 1; step < 9; ++step) {
    FitOnRanks(2, config, folder / "broken", SignalAfter(step, step % 2));
    EXPECT_EQ(SummaryIn(folder / "broken").step, step);
    EXPECT_EQ(SummaryIn(folder / "broken").signal, SIGTERM);
  }
  FitOnRanks(2, config, folder / "broken");
  ExpectSameResults(folder / "broken", folder / "whole");
  FitOnRanks(2, config, folder / "broken");
  EXPECT_THAT(ReadTestFile(folder / "broken.out"),
              HasSubstr("already finished"));
}

// As //trainer:stored_run_test. The outputs get the run as it is written now.
TEST(ResumeTest, AStoredRunOfTwoRanksEndsAsAnUnbrokenOneDoes) {
  // Batch norm leaves this bias a gradient of mere rounding.
  const ExperimentConfig config =
      BusyConfig({R"(optimizer.groups=[{match: "body.0.bias" lr: 0}])"});
  const Path folder = NewTestFolder();
  const char* const outputs = std::getenv("TEST_UNDECLARED_OUTPUTS_DIR");
  const Path reference = (outputs != nullptr ? outputs : folder) / "run";
  FitOnRanks(2, config, reference, SignalAfter(4, 0));
  FitOnRanks(2,
             BusyConfig({R"(optimizer.groups=[{match: "body.0.bias" lr: 0}])",
                         "data.version_1_split=true"}),
             folder / "whole");

  const Path stored = "trainer/tests/testdata/run_v1_two_ranks";
  for (const auto& entry :
       std::filesystem::recursive_directory_iterator(stored)) {
    if (entry.is_directory()) continue;
    WriteTestFile(folder / "stored" / entry.path().lexically_relative(stored),
                  ReadTestFile(entry));
  }
  FitOnRanks(2, config, folder / "stored");
  EXPECT_THAT(ReadTestFile(folder / "stored.out"),
              HasSubstr("Resuming at step 4"));
  EXPECT_THAT(LoggedValues(folder / "stored", "train/loss"),
              testing::Pointwise(testing::DoubleNear(1e-3),
                                 LoggedValues(folder / "whole", "train/loss")));
}

class SignalInside : public Callback {
 public:
  explicit SignalInside(bool in_save) : in_save_(in_save) {}

  void OnStepEnd(RunHandle& run) override { step_ = run.progress().step; }
  void OnEvaluationStart(RunHandle& /*run*/) override {
    if (!in_save_) Signals().stop_signal = SIGTERM;
  }
  void DeclareState(StateRegistry& /*state*/) override {
    if (in_save_ && step_ == 3) Signals().stop_signal = SIGTERM;
  }

 private:
  bool in_save_;
  std::int64_t step_ = 0;
};

TEST(ResumeTest, ASignalInAValidationOrASaveStopsAllAtOneStep) {
  const Path folder = NewTestFolder();
  FitOnRanks(3, BusyConfig({"data.batch_size=2"}), folder / "whole");
  for (const bool in_save : {false, true}) {
    const Path run = folder / absl::StrCat(in_save);
    const int step = in_save ? 4 : 3;
    const auto fit = [&](int rank) -> absl::Status {
      RunOptions options = {.run_dir = run, .interrupts = &Signals()};
      if (rank == 2)
        options.callbacks = {std::make_shared<SignalInside>(in_save)};
      ABSL_ASSIGN_OR_RETURN(
          const RunSummary summary,
          FitQuietly(BusyConfig({"data.batch_size=2"}), options));
      return absl::AbortedError(
          absl::StrCat(summary.signal, " ", summary.step));
    };
    EXPECT_THAT(OnRanks(3, fit),
                Each(FailsWith(absl::StrCat(SIGTERM, " ", step))));
    EXPECT_THAT(CheckpointNames(run),
                Contains(testing::EndsWith(absl::StrCat(0, step))));
    FitOnRanks(3, BusyConfig({"data.batch_size=2"}), run);
    ExpectSameResults(run, folder / "whole");
  }
}

TEST(ResumeTest, OnAnotherNumberOfRanksGoesOnFromTheSameSample) {
  const Path run = NewTestFolder() / "run";
  const ExperimentConfig config = CountingConfig({"trainer.max_epochs=2"});
  FitOnRanks(2, config, run, SignalAfter(1, 0));
  FitOnRanks(3, config, run, SignalAfter(4, 0));
  FitOnRanks(1, config, run);
  EXPECT_THAT(LoggedValues(run, "model/first_id"),
              ElementsAre(0, 4, 10, 0, 6, 8, 10, 12));
  EXPECT_THAT(LoggedSteps(run, "val/loss"), ElementsAre(3, 8));
  EXPECT_THAT(ReadTestFile(run.string() + ".out"),
              HasSubstr("global batch goes from 4 to 6 samples"));
}

TEST(ResumeTest, AScheduleOfEpochsKeepsItsPaceOnOtherRanks) {
  const Path run = NewTestFolder() / "run";
  const ExperimentConfig config =
      CountingConfig({"data.samples=12", "trainer.max_epochs=4",
                      "schedule=cosine", "schedule.interval=EPOCH"});
  FitOnRanks(1, config, run, SignalAfter(6, 0));
  FitOnRanks(3, config, run, SignalAfter(8, 0));
  FitOnRanks(2, config, run);
  std::vector<double> rates = LoggedValues(run, "lr");
  rates.erase(std::ranges::unique(rates).begin(), rates.end());
  EXPECT_THAT(rates, testing::Pointwise(testing::DoubleNear(1e-5),
                                        {0.02, 0.01707, 0.01, 0.00293}));
}

TEST(ResumeTest, AStreamGoesOnFromTheSameSampleOnOtherRanks) {
  const Path run = NewTestFolder() / "run";
  const ExperimentConfig config =
      CountingConfig({"data=positions", "trainer.limit_train_batches=2"});
  FitOnRanks(2, config, run, SignalAfter(3, 0));
  FitOnRanks(1, config, run, SignalAfter(4, 0));
  FitOnRanks(1, config, run);
  EXPECT_THAT(LoggedValues(run, "model/first_id"),
              ElementsAre(0, 4, 8, 12, 14));
}

TEST(RequestTest, OneRanksRequestsAreEveryRanks) {
  const Path run = NewTestFolder() / "run";
  FitOnRanks(2, BusyConfig(), run,
             DoAfter(2, 1, [](RunHandle& handle) { handle.RequestStop(); }));
  EXPECT_EQ(SummaryIn(run).step, 2);
  EXPECT_EQ(SummaryIn(run).stop_reason, "requested");
}

TEST(FailureTest, ARankThatFailsIsNamedToAll) {
  const auto results =
      FitWith(3, BusyConfig({"data.batch_size=2"}), NewTestFolder() / "run", 1,
              [](RunHandle&) { TORCH_CHECK(false, "the simulator broke"); });
  EXPECT_THAT(
      results,
      Each(FailsWith("rank 1: RunOptions::callbacks[0]: the simulator broke")));
  EXPECT_THAT(results, Contains(testing::Truly(absl::IsCancelled)).Times(2));
}

TEST(FailureTest, ARankThatDiesIsNamedAndTheRunResumes) {
  const Path folder = NewTestFolder();
  const ExperimentConfig config = BusyConfig({"data.batch_size=2"});
  EXPECT_THAT(FitWith(3, config, folder / "broken", 2,
                      [](RunHandle&) { raise(SIGKILL); }),
              ElementsAre(FailsWith("rank 2 has died"),
                          FailsWith("rank 2 has died"), FailsWith("killed")));
  FitOnRanks(3, config, folder / "broken");
  FitOnRanks(3, config, folder / "whole");
  ExpectSameResults(folder / "broken", folder / "whole");
}

TEST(FailureTest, ARankThatHangsIsNamed) {
  EXPECT_THAT(
      FitWith(2, BusyConfig({"trainer.rank_timeout_seconds=5"}),
              NewTestFolder() / "run", 0, [](RunHandle&) { raise(SIGSTOP); }),
      ElementsAre(FailsWith("killed"),
                  FailsWith(HasSubstr("rank 0 did not answer within"))));
}

TEST(FailureTest, RanksThatDifferAreRefusedBeforeAFolderIsMade) {
  const Path run = NewTestFolder() / "run";
  EXPECT_THAT(
      OnRanks(2,
              [&](int rank) {
                return FitQuietly(BusyConfig({absl::StrCat("seed=", rank + 1)}),
                                  {.run_dir = run})
                    .status();
              }),
      Each(FailsWith(HasSubstr("from rank 0 to rank 1: seed: 1 -> 2"))));
  EXPECT_THAT(OnRanks(2,
                      [&](int /*rank*/) {
                        return FitQuietly(BusyConfig({"trainer.devices=3"}),
                                          {.run_dir = run})
                            .status();
                      }),
              Each(FailsWith(HasSubstr("the launcher started 2 processes"))));
  EXPECT_FALSE(std::filesystem::exists(run));
}

TEST(ClusterTest, APluginPlacesTheRanksAndAStoreServesAgain) {
  const Path folder = NewTestFolder();
  const ExperimentConfig config = BusyConfig(
      {absl::StrCat("trainer.plugins=[{test_cluster {size: 2 store_file: '",
                    (folder / "store").string(), "'}}]")});
  for (const char* const run : {"first", "second"}) {
    const auto fit = [&](int rank) {
      setenv("TEST_RANK", std::to_string(1 - rank).c_str(), 1);
      return FitQuietly(config, {.run_dir = folder / run}).status();
    };
    EXPECT_THAT(OnRanks(2, fit), Each(absl::OkStatus()));
  }
  EXPECT_EQ(SummaryIn(folder / "second").step, 9);
  ExpectSameResults(folder / "second", folder / "first");
}

TEST(ClusterTest, AConfigOfOneProcessKeepsEachAlone) {
  const Path folder = NewTestFolder();
  const auto fit = [&](int rank) {
    return FitQuietly(BusyConfig({"trainer.devices=1",
                                  absl::StrCat("seed=", rank + 1)}),
                      {.run_dir = folder / std::to_string(rank)})
        .status();
  };
  EXPECT_THAT(OnRanks(2, fit), Each(absl::OkStatus()));
  EXPECT_NE(LoggedValues(folder / "0", "train/loss"),
            LoggedValues(folder / "1", "train/loss"));
}

TEST(ClusterTest, WarnsThatOnlyOneFolderIsUsed) {
  const Path run = NewTestFolder() / "run";
  FitOnRanks(2, BusyConfig(), run);
  EXPECT_THAT(ReadTestFile(run.string() + ".out"),
              HasSubstr("were given different folders"));
}

TEST(ClusterTest, ReadsSlurmsVariables) {
  const auto locate = [](int rank) {
    unsetenv("RANK");
    for (const auto& [name, value] :
         {std::pair("SLURM_PROCID", "5"),
          {"SLURM_NTASKS", "8"},
          {"SLURM_LOCALID", "1"},
          {"SLURM_NNODES", "2"},
          {"SLURM_JOB_ID", "3"},
          {"SLURM_NODELIST", "r[2-3]n[07-09,12],big"},
          {"ENVIRONMENT", "BATCH"}}) {
      setenv(name, value, 1);
    }
    if (rank == 1) setenv("SLURM_STEP_ID", "0", 1);
    if (rank == 2) setenv("SLURM_STEP_ID", "first", 1);
    const RankPlace place = internal::LocateRank({});
    return absl::AbortedError(
        absl::StrCat(place.rank, "/", place.size, " ", place.local_rank, "/",
                     place.local_size, " ", place.host, ":", place.port));
  };
  EXPECT_THAT(
      OnRanks(3, locate),
      ElementsAre(FailsWith("0/1 0/1 :0"), FailsWith("5/8 1/4 r2n07:15021"),
                  FailsWith(HasSubstr("SLURM_STEP_ID is \"first\""))));
}

}  // namespace
}  // namespace sconce
