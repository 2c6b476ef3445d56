// Training that is not supervised, and trainers and loops that are not ours.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <csignal>
#include <filesystem>
#include <string>
#include <vector>

#include "sconce/base/status.h"
#include "sconce/checkpoint/any_weights.h"
#include "sconce/trainer/engine.h"
#include "sconce/trainer/session.h"
#include "sconce/trainer/testing/components.h"

namespace sconce {
namespace {

namespace fs = std::filesystem;
using Overrides = std::vector<std::string>;
using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

constexpr char kCritic[] =
    "extra_optimizers=[{name: 'critic' match: 'critic' optimizer { adam { lr: "
    "0.1 } } schedule { cosine {} }}]";

fs::path Fitted(const Overrides& overrides) {
  fs::path dir = NewTestFolder();
  EXPECT_OK(FitQuietly(CountingConfig(overrides), {.run_dir = dir}));
  return dir;
}

at::Tensor WeightIn(const fs::path& dir, const std::string& name) {
  return OrThrow(ReadAnyWeights(dir / "model.safetensors")).tensors.at(name);
}

absl::Status ErrorOf(const Overrides& overrides) {
  return FitQuietly(CountingConfig(overrides), {.run_dir = NewTestFolder()})
      .status();
}

void ExpectExactResuming(const Overrides& overrides) {
  const fs::path reference = Fitted(overrides);
  const fs::path dir = NewTestFolder();
  for (std::int64_t step = 1; OrThrow(FitUntilSignal(CountingConfig(overrides),
                                                     step, {.run_dir = dir}))
                                  .signal != 0;)
    ++step;
  ExpectSameResults(dir, reference);
}

TEST(UnusualTrainingTest, ACustomStepUpdatesOnlyTheNamedOptimizersParameters) {
  const fs::path both = Fitted({"model=duel", kCritic, "checkpoint.top_k=0"});
  const fs::path critic_alone =
      Fitted({"model=duel", kCritic, "checkpoint.top_k=0", "optimizer.lr=0"});
  EXPECT_TRUE(at::equal(WeightIn(both, "critic.weight"),
                        WeightIn(critic_alone, "critic.weight")));
  EXPECT_FALSE(at::equal(WeightIn(both, "main.weight"),
                         WeightIn(critic_alone, "main.weight")));
  EXPECT_TRUE(
      at::allclose(WeightIn(both, "critic.weight"), at::ones({1, 3}), 0, 0.5));
  EXPECT_EQ(LoggedValues(both, "lr/critic").front(), 0.1);
  EXPECT_EQ(LoggedSteps(both, "lr").back(), 21);
}

TEST(UnusualTrainingTest, ACustomStepAccumulatesAndResumes) {
  const fs::path joined = Fitted(
      {"model=duel", kCritic, "trainer.precision=64", "data.batch_size=6"});
  const fs::path accumulated =
      Fitted({"model=duel", kCritic, "trainer.precision=64",
              "trainer.accumulate_grad_batches=3"});
  EXPECT_TRUE(at::allclose(WeightIn(joined, "main.weight"),
                           WeightIn(accumulated, "main.weight"), 0, 1e-12));
  ExpectExactResuming({"model=duel", kCritic,
                       "trainer.accumulate_grad_batches=3",
                       "trainer.precision=16"});
}

TEST(UnusualTrainingTest, WithoutACustomStepAllOptimizersFollowTheOneLoss) {
  const fs::path extra =
      Fitted({"extra_optimizers=[{name: 'head' match: 'head' optimizer { sgd { "
              "lr: 0.05 } }}]"});
  const fs::path grouped =
      Fitted({"optimizer.groups=[{match: 'head' lr: 0.05}]"});
  EXPECT_TRUE(at::equal(WeightIn(extra, "head.weight"),
                        WeightIn(grouped, "head.weight")));
}

TEST(UnusualTrainingTest, MistakesInOptimizersAreNamed) {
  EXPECT_THAT(
      ErrorOf({"model=duel"}),
      FailsWith(HasSubstr("no optimizer \"critic\"; the config has main")));
  EXPECT_THAT(ErrorOf({kCritic}),
              FailsWith(HasSubstr("extra_optimizers[0].match")));
  EXPECT_THAT(ErrorOf({"model=duel", kCritic, "extra_optimizers[0].name=main"}),
              FailsWith(HasSubstr("is taken")));
  EXPECT_THAT(
      ErrorOf({"model=duel", kCritic, "extra_optimizers[0].match=['*']"}),
      FailsWith(HasSubstr("leave it no parameter")));
}

TEST(UnusualTrainingTest, AStreamHasNoEpochsUnlessItIsLimited) {
  const Overrides endless = {"data.form=stream", "trainer.max_epochs=-1",
                             "trainer.max_steps=10",
                             "trainer.val_check_interval=4"};
  const fs::path dir = Fitted(endless);
  EXPECT_THAT(LoggedSteps(dir, "val/loss"), ElementsAre(4, 8, 10));
  EXPECT_THAT(LoggedValues(dir, "epoch"), testing::Each(0));
  ExpectExactResuming(endless);
  EXPECT_THAT(ErrorOf({"data.form=stream"}),
              FailsWith(HasSubstr("trainer.max_epochs needs epochs")));
  EXPECT_THAT(LoggedValues(
                  Fitted({"data.form=stream", "trainer.limit_train_batches=2"}),
                  "model/first_id"),
              ElementsAre(0, 2, 4, 6, 8, 10));
}

TEST(UnusualTrainingTest, NamedDataSetsResumeExactly) {
  ExpectExactResuming({"data.form=named", "data.shuffle=true"});
}

TEST(UnusualTrainingTest, WorkersChangeNoBatchAndTheirErrorsEndTheRun) {
  const Overrides prefetched = {"data.form=prefetched", "data.shuffle=true",
                                "data.batch_size=4", "data.workers=3"};
  ExpectExactResuming(prefetched);
  ExpectSameResults(
      Fitted(prefetched),
      Fitted({"data.form=prefetched", "data.shuffle=true", "data.batch_size=4",
              "data.workers=0", "data.prefetch=1"}));
  EXPECT_THAT(
      ErrorOf({"data.form=prefetched", "data.broken=9"}),
      FailsWith(AllOf(HasSubstr("step 5"), HasSubstr("sample 9 is broken"))));
}

TEST(UnusualTrainingTest, AConfigChoosesItsEngine) {
  EXPECT_EQ(
      OrThrow(OrThrow(Engine::For(CountingConfig({"engine=lazy"})))->Fit())
          .stop_reason,
      "lazy");
  const auto ours = OrThrow(Engine::For(CountingConfig()));
  const fs::path dir = NewTestFolder();
  ASSERT_OK(
      ours->PrepareFit(CountingConfig(), {.run_dir = dir, .out = nullptr}));
  const Metrics metrics = OrThrow(ours->Fit()).metrics;
  EXPECT_EQ(
      OrThrow(ours->Test(CountingConfig(), {dir})).metrics.at("test/loss"),
      metrics.at("test/loss"));
  EXPECT_EQ(OrThrow(ours->Validate(CountingConfig(), {dir, "last"}))
                .metrics.at("val/loss"),
            metrics.at("val/loss"));
}

ExperimentConfig OwnLoopConfig(Overrides overrides = {}) {
  overrides.insert(overrides.begin(), {"data=own_loop", "trainer.max_epochs=-1",
                                       "trainer.max_steps=8"});
  return CountingConfig(overrides);
}

// Two updates a step, on random batches, and a score at every other step.
absl::StatusOr<RunSummary> Drive(const ExperimentConfig& config,
                                 const fs::path& dir,
                                 std::int64_t signal_at = -1) {
  Interrupts interrupts;
  std::int64_t updates = 0;
  RunOptions options = {
      .run_dir = dir, .interrupts = &interrupts, .out = nullptr};
  options.state.Add("updates", &updates);
  ABSL_ASSIGN_OR_RETURN(const auto session, Session::Create(config, options));
  while (session->Next()) {
    for (int i = 0; i < 2; ++i, ++updates) {
      const at::Tensor input = at::randn({3, 4, 3});
      session->Learn(
          {{"id", at::arange(3)}, {"input", input}, {"target", input.sum(-1)}});
    }
    Logger("own").Scalar("updates", static_cast<double>(updates));
    const std::int64_t step = session->run().progress().step + 1;
    if (step % 2 == 0)
      session->Report(
          {{"val/score", -std::abs(static_cast<double>(step) - 4)}});
    if (step == signal_at) interrupts.stop_signal = SIGTERM;
  }
  return session->Finish();
}

TEST(SessionTest, AnOwnLoopGetsLogsCheckpointsAndSignals) {
  const ExperimentConfig config =
      OwnLoopConfig({"checkpoint.monitor=val/score", "checkpoint.mode=max"});
  const fs::path reference = NewTestFolder();
  ASSERT_OK(Drive(config, reference));
  EXPECT_THAT(LoggedValues(reference, "own/updates"),
              ElementsAre(2, 4, 6, 8, 10, 12, 14, 16));
  EXPECT_THAT(CheckpointNames(reference),
              ElementsAre("step_000000004", "step_000000008"));

  const fs::path dir = NewTestFolder();
  EXPECT_EQ(OrThrow(Drive(config, dir, 3)).signal, SIGTERM);
  ASSERT_OK(Drive(config, dir));
  ExpectSameResults(dir, reference);
  EXPECT_EQ(OrThrow(Drive(config, dir)).step, 8);
}

TEST(SessionTest, ReportedScoresReachCallbacks) {
  const auto config =
      OwnLoopConfig({"trainer.callbacks=[{early_stopping { monitor: "
                     "'val/score' mode: MAX patience: 1 }}]"});
  EXPECT_EQ(OrThrow(Drive(config, NewTestFolder())).step, 6);
}

TEST(SessionTest, MisuseIsExplained) {
  EXPECT_THAT(Drive(CountingConfig(), NewTestFolder()),
              FailsWith(HasSubstr("needs own_loop")));
  EXPECT_THAT(FitQuietly(OwnLoopConfig(), {.run_dir = NewTestFolder()}),
              FailsWith(HasSubstr("sconce::Session")));
  EXPECT_THAT(Drive(OwnLoopConfig({"optimizer.lr=1e30"}), NewTestFolder()),
              FailsWith(HasSubstr("the loss became")));
  const auto session = OrThrow(Session::Create(
      OwnLoopConfig(), {.run_dir = NewTestFolder(), .out = nullptr}));
  EXPECT_ANY_THROW(session->Learn({}));
  ASSERT_TRUE(session->Next());
  EXPECT_THAT(session->Finish(), FailsWith(HasSubstr("RequestStop")));
}

}  // namespace
}  // namespace sconce
