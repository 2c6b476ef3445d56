// Several ranks against one process with their joined batch.

#include <cmath>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "sconce/base/status.h"
#include "sconce/checkpoint/formats/weights.h"
#include "sconce/trainer/data/loader/batch_source.h"
#include "sconce/trainer/distributed/distributed.h"
#include "sconce/trainer/load/build.h"
#include "sconce/trainer/run/summary_file.h"
#include "sconce/trainer/session.h"
#include "sconce/trainer/testing/ranks.h"

namespace sconce {
namespace {

using Path = std::filesystem::path;
using Words = std::vector<std::string>;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

TensorDict WeightsIn(const Path& run_dir) {
  return OrThrow(ReadWeights(run_dir / "model.safetensors")).tensors;
}

Metrics FinalMetrics(const Path& run_dir) {
  return OrThrow(
             internal::ReadSummary(LocalFileSystem(), run_dir / "summary.json"))
      .metrics;
}

// What modules log in training is rank 0's alone.
void ExpectClose(const Metrics& actual, const Metrics& expected,
                 double tolerance) {
  EXPECT_EQ(actual.size(), expected.size());
  for (const auto& [name, value] : expected) {
    if (name.find("model/") != std::string::npos) continue;
    ASSERT_TRUE(actual.contains(name)) << name;
    EXPECT_NEAR(actual.at(name), value, tolerance) << name;
  }
}

void ExpectCloseWeights(const Path& actual, const Path& expected,
                        double tolerance) {
  const TensorDict weights = WeightsIn(actual);
  for (const auto& [name, value] : WeightsIn(expected)) {
    EXPECT_LE((weights.at(name) - value).abs().max().item<double>(), tolerance)
        << name;
  }
}

// Returns the folder of the run on three ranks.
Path ExpectRanksEqualOne(ExperimentConfig config, int joined_batch,
                         double tolerance) {
  const Path folder = NewTestFolder();
  for (const int size : {1, 2, 3}) {
    SCOPED_TRACE(absl::StrCat(size, " ranks"));
    const Path run = folder / std::to_string(size);
    config.mutable_data()->set_batch_size(joined_batch / size);
    FitOnRanks(size, config, run);
    if (size == 1) continue;
    ExpectCloseWeights(run, folder / "1", tolerance);
    ExpectClose(FinalMetrics(run), FinalMetrics(folder / "1"), tolerance);
    const std::vector<Metrics> lines = ReadMetricLines(run);
    const std::vector<Metrics> expected = ReadMetricLines(folder / "1");
    EXPECT_EQ(lines.size(), expected.size());
    for (std::size_t i = 0; i < std::min(lines.size(), expected.size()); ++i)
      ExpectClose(lines[i], expected[i], tolerance);
  }
  return folder / "3";
}

class EqualityTest : public testing::TestWithParam<Words> {};

// An epoch's last batch has 5 samples, which three ranks share as 4, 1 and 0.
TEST_P(EqualityTest, HoldsAfterFiftySteps) {
  for (const bool wide : {true, false}) {
    Words overrides = GetParam();
    overrides.emplace_back(wide ? "trainer.precision=64"
                                : "trainer.precision=32");
    const Path run = ExpectRanksEqualOne(BranchingExperiment(overrides), 12,
                                         wide ? 1e-9 : 1e-4);
    EXPECT_THAT(ReadTestFile(run.string() + ".out"), HasSubstr(" 53 training"));
    // Weight decay would have moved it, had it been given a gradient of zero.
    EXPECT_TRUE(WeightsIn(run).at("unused").eq(1).all().item<bool>());
  }
}

INSTANTIATE_TEST_SUITE_P(
    Options, EqualityTest,
    testing::Values(
        Words{},
        Words{"trainer.accumulate_grad_batches=3",
              "trainer.gradient_clip_val=0.3",
              "trainer.gradient_bucket_mib=0.0001"},
        Words{"model.batch_norm=true", "trainer.sync_batchnorm=true"},
        Words{"model.batch_norm=true", "trainer.sync_batchnorm=true",
              "trainer.accumulate_grad_batches=2",
              "trainer.gradient_clip_val=0.3",
              "trainer.gradient_bucket_mib=0.0001",
              "trainer.stochastic_weight_avg=true"}));

TEST(RanksTest, EqualOneWithACustomStepPrefetchingOrAStream) {
  for (Words overrides :
       {Words{"model=duel",
              "extra_optimizers=[{name: 'critic' match: 'critic' optimizer { "
              "sgd { lr: 0.01 } }}]"},
        Words{"data.form=prefetched", "data.shuffle=true"},
        Words{"data.form=named", "data.samples=12"},
        Words{"data=positions", "trainer.limit_train_batches=3"}}) {
    SCOPED_TRACE(overrides.front());
    overrides.emplace_back("trainer.precision=64");
    ExpectRanksEqualOne(CountingConfig(overrides), 6, 1e-9);
  }
}

TEST(RanksTest, ARankKeepsItsPartOfOneDataSetWhenAnotherHasNoneLeft) {
  const ExperimentConfig config = CountingConfig(
      {"data.form=named", "data.samples=10", "trainer.devices=2"});
  internal::BatchSource source(internal::BuildData(config), config, /*rank=*/1);
  const SizedBatch last = source.Batches({.position = 8}, 1).front();
  EXPECT_EQ(last.fraction, 1);
  EXPECT_TRUE(last.tensors.at("short/id").equal(at::arange(2, 4)));
  EXPECT_TRUE(last.tensors.at("long/id").equal(at::arange(8, 10)));
}

TEST(RanksTest, MetricsDependOnNeitherBatchNorRanks) {
  const Path folder = NewTestFolder();
  Metrics first;
  for (const int size : {1, 2, 3}) {
    for (const int batch : {1, 7, 36}) {
      const Path run = folder / absl::StrCat(size, "_", batch);
      FitOnRanks(
          size,
          BranchingExperiment({"trainer.max_steps=0", "trainer.precision=64",
                               "trainer.limit_val_batches=0",
                               absl::StrCat("data.batch_size=", batch)}),
          run);
      if (first.empty()) first = FinalMetrics(run);
      ExpectClose(FinalMetrics(run), first, 1e-12);
    }
  }
  EXPECT_TRUE(first.contains("test/auroc"));
}

TEST(RanksTest, WithoutShardingEachTakesAllOfItsData) {
  const Path folder = NewTestFolder();
  const ExperimentConfig config = CountingConfig(
      {"trainer.replace_sampler_ddp=false", "trainer.precision=64"});
  FitOnRanks(1, config, folder / "one");
  FitOnRanks(2, config, folder / "two");
  EXPECT_EQ(LoggedSteps(folder / "two", "train/loss").size(), 21);
  ExpectCloseWeights(folder / "two", folder / "one", 1e-9);
}

TEST(RanksTest, SessionsLearnFromAllAndAverageTheirReports) {
  const Path folder = NewTestFolder();
  const ExperimentConfig config = CountingConfig(
      {"data=own_loop", "trainer.max_epochs=-1", "trainer.max_steps=4"});
  const auto play = [&](int /*rank*/) -> absl::Status {
    ABSL_ASSIGN_OR_RETURN(
        const auto session,
        Session::Create(config, {.run_dir = folder / std::getenv("WORLD_SIZE"),
                                 .out = nullptr}));
    const RankPlace& place = ThisRank();
    while (session->Next()) {
      const at::Tensor ids = at::arange(6).chunk(place.size)[place.rank];
      const at::Tensor input = ids.view({-1, 1, 1}).expand({-1, 4, 3}) / 9.0;
      session->Learn(
          {{"id", ids}, {"input", input}, {"target", input.sum(-1)}});
      session->Report({{"val/loss", place.rank}});
    }
    return session->Finish().status();
  };
  EXPECT_THAT(OnRanks(1, play), Each(absl::OkStatus()));
  EXPECT_THAT(OnRanks(2, play), Each(absl::OkStatus()));
  ExpectCloseWeights(folder / "2", folder / "1", 1e-6);
  EXPECT_THAT(LoggedValues(folder / "2", "val/loss"),
              ElementsAre(0.5, 0.5, 0.5, 0.5));
}

}  // namespace
}  // namespace sconce
