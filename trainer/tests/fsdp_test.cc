// Sharded ranks against one process, and against ranks that hold the whole
// model.

#include <csignal>
#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "sconce/base/status.h"
#include "sconce/base/testing/helpers.h"
#include "sconce/checkpoint/any_weights.h"
#include "sconce/checkpoint/checkpoint.h"
#include "sconce/config/load.h"
#include "sconce/modules/find.h"
#include "sconce/registry/registry.h"
#include "sconce/trainer/distributed/distributed.h"
#include "sconce/trainer/testing/experiment.h"
#include "sconce/trainer/testing/ranks.h"
#include "sconce/trainer/testing/ranks.pb.h"

namespace sconce {
namespace {

using Path = std::filesystem::path;
using Words = std::vector<std::string>;
using ::testing::Each;
using ::testing::HasSubstr;

constexpr char kFsdp[] = "trainer.strategy=fsdp";
// No size divides by 3 or 4, and the larger tensors are paged.
constexpr char kLlama[] =
    "model={llama { layers: 3 width: 22 heads: 1 feed_forward_width: 103 "
    "vocabulary_size: 101 tie_embeddings: true }}";

Words operator+(Words a, const Words& b) {
  a.insert(a.end(), b.begin(), b.end());
  return a;
}

Path WriteText(const Path& folder) {
  std::string text;
  for (int i = 0; i < 200; ++i) text += static_cast<char>('a' + i * i % 23);
  WriteTestFile(folder / "text.txt", text);
  return folder / "text.txt";
}

// The joined batch is 12 samples, and an epoch's last leaves some ranks none.
ExperimentConfig Config(int ranks, const Words& overrides) {
  static const Path text = WriteText(NewTestFolder());
  const std::string base = absl::StrCat(R"(
    seed: 3
    data { val_fraction: 0.15  test_fraction: 0.1  eval_batch_size: 2
           batch_size: )",
                                        12 / ranks, R"(
           [sconce.text] { context: 5  path: ")",
                                        text.string(), R"(" } }
    optimizer { [sconce.adamw] { lr: 0.01  eps: 1e-4 } }
    checkpoint { every_n_steps: 2  min_val_samples: 0 }
    trainer { max_steps: 7  log_every_n_steps: 2  precision: FP64
              rank_timeout_seconds: 60 })");
  ExperimentConfig config;
  OrThrow(LoadConfig(
      {.texts = {{"test", base}}, .overrides = Words{kLlama} + overrides},
      &config));
  return config;
}

void ExpectClose(const Path& run, const Path& reference, double tolerance) {
  const TensorDict weights = OrThrow(ReadAnyWeights(run)).tensors;
  const TensorDict expected = OrThrow(ReadAnyWeights(reference)).tensors;
  ASSERT_EQ(weights.names(), expected.names());
  for (const auto& [name, value] : expected) {
    ASSERT_EQ(weights.at(name).sizes(), value.sizes()) << name;
    EXPECT_LE((weights.at(name) - value).abs().max().item<double>(), tolerance)
        << name;
  }
  const std::vector<Metrics> lines = ReadMetricLines(run);
  const std::vector<Metrics> expected_lines = ReadMetricLines(reference);
  ASSERT_EQ(lines.size(), expected_lines.size());
  for (std::size_t i = 0; i < lines.size(); ++i) {
    for (const auto& [name, value] : expected_lines[i])
      EXPECT_NEAR(lines[i].at(name), value, 100 * tolerance) << name;
  }
}

auto StopAfter(std::int64_t step) {
  return [step](int /*rank*/, RunOptions& options) {
    static Interrupts interrupts;
    options.interrupts = &interrupts;
    options.callbacks = {
        AfterStep(step, [](RunHandle&) { interrupts.stop_signal = SIGTERM; })};
  };
}

class EqualsOneProcessTest : public testing::TestWithParam<Words> {};

TEST_P(EqualsOneProcessTest, OnTwoThreeAndFourRanks) {
  const Path folder = NewTestFolder();
  FitOnRanks(1, Config(1, GetParam()), folder / "1");
  for (const int size : {2, 3, 4}) {
    SCOPED_TRACE(size);
    const Path run = folder / std::to_string(size);
    FitOnRanks(size, Config(size, GetParam() + Words{kFsdp}), run);
    ExpectClose(run, folder / "1", 1e-9);
  }
}

INSTANTIATE_TEST_SUITE_P(
    Options, EqualsOneProcessTest,
    testing::Values(
        Words{"trainer.gradient_clip_val=0.3", "trainer.track_grad_norm=2"},
        Words{"trainer.accumulate_grad_batches=2",
              "trainer.activation_checkpointing=true",
              "trainer.gradient_bucket_mib=0.001",
              "trainer.callbacks=[{ema {}}]"},
        Words{"model.lora={rank: 3}", "trainer.gradient_clip_val=0.3"},
        Words{"surgery=[{path: 'model.layers.0' freeze: true}, "
              "{step: 3 path: 'model.layers.0.mlp' freeze: false}]",
              "optimizer={sgd { lr: 0.1 momentum: 0.9 }}",
              "trainer.stochastic_weight_avg=true"}));

// These draw random numbers, keep batch statistics or round on each rank.
TEST(FsdpTest, EqualsRanksWithTheWholeModel) {
  const auto model = [](const std::string& family, const std::string& fields) {
    return absl::StrCat("model={", family, " { layers: 2 width: 10 heads: 1 ",
                        fields, " }}");
  };
  const std::string sgd = "optimizer={sgd { lr: 0.01 }}";
  const std::pair<Words, double> cases[] = {
      {{model("gpt2", "dropout: 0.2")}, 1e-9},
      {{model("mixtral", "balance_weight: 0.5")}, 1e-9},
      {{model("bert", "dropout: 0.2"), "trainer.activation_checkpointing=true"},
       1e-9},
      {{model("t5", "dropout: 0.2")}, 1e-9},
      {{"model={resnet { layers: [1, 1, 1, 1] width: 3 }}", sgd,
        "data={batch_size: 6 val_fraction: 0.01 test_fraction: 0.01 digits "
        "{}}"},
       1e-9},
      {{model("gpt2", "dropout: 0"), sgd, "trainer.precision=32"}, 1e-6},
      {{sgd, "trainer.precision=bf16_mixed"}, 1e-3},
      {{sgd, "trainer.precision=fp16_mixed"}, 1e-3},
      {{sgd, "trainer.precision=bf16_true"}, 2e-3},
      {{sgd, "trainer.precision=bf16_mixed", "model.lora={rank: 3}"}, 1e-3}};
  for (const auto& [overrides, tolerance] : cases) {
    SCOPED_TRACE(testing::PrintToString(overrides));
    const Path folder = NewTestFolder();
    FitOnRanks(2, Config(2, overrides), folder / "ddp");
    FitOnRanks(2, Config(2, overrides + Words{kFsdp}), folder / "fsdp");
    ExpectClose(folder / "fsdp", folder / "ddp", tolerance);
  }
}

TEST(FsdpTest, EachRankHoldsAndWritesItsShare) {
  const Path run = NewTestFolder() / "run";
  const auto check = [](RunHandle& handle) {
    const at::Tensor weight =
        FindParameters(handle.model()).at("model.layers.1.mlp.up_proj.weight");
    TORCH_CHECK(weight.storage().nbytes() <=
                (22 * 103 / 3 + 1) * sizeof(double));
    TORCH_CHECK(weight.grad().sizes() == weight.sizes());
    handle.RequestCheckpoint("named");
  };
  FitOnRanks(3, Config(3, {kFsdp}), run, [&](int, RunOptions& options) {
    options.callbacks = {AfterStep(3, check)};
  });
  FitOnRanks(3, Config(3, {}), run.parent_path() / "ddp",
             [&](int, RunOptions& options) {
               options.callbacks = {AfterStep(3, [](RunHandle& handle) {
                 handle.RequestCheckpoint("named");
               })};
             });
  const Path named = run / "checkpoints/named";
  EXPECT_TRUE(std::filesystem::exists(named / "optimizer.shard-2.safetensors"));
  std::filesystem::copy(named / "model.safetensors", run / "lone.safetensors");
  EXPECT_THAT(ReadAnyWeights(run / "lone.safetensors").status(),
              FailsWith(HasSubstr("sharded checkpoint")));
  const Checkpoint joined = OrThrow(ReadCheckpoint(LocalFileSystem(), named));
  const Checkpoint whole = OrThrow(ReadCheckpoint(
      LocalFileSystem(), run.parent_path() / "ddp/checkpoints/named"));
  EXPECT_EQ(joined.parts.size(), whole.parts.size());
  for (const char* const part : {"model", "optimizer"}) {
    for (const auto& [name, tensor] : whole.parts.at(part).tensors)
      EXPECT_TRUE(
          joined.parts.at(part).tensors.at(name).allclose(tensor, 0, 1e-9))
          << name;
  }
  EXPECT_EQ(OrThrow(ReadAnyWeights(named, {.prefix = "model.layers.1.mlp."}))
                .tensors.at("up_proj.weight")
                .size(0),
            103);
}

TEST(FsdpResumeTest, IsExactAfterASignalAtAnyStep) {
  const Path folder = NewTestFolder();
  const ExperimentConfig config = Config(
      3, {kFsdp, "model={gpt2 { layers: 2 width: 26 heads: 1 dropout: 0.2 }}",
          "trainer.callbacks=[{ema {}}]", "trainer.precision=32"});
  FitOnRanks(3, config, folder / "whole");
  for (int step = 1; step < 7; ++step)
    FitOnRanks(3, config, folder / "broken", StopAfter(step));
  FitOnRanks(3, config, folder / "broken");
  ExpectSameResults(folder / "broken", folder / "whole");
  // Each stop wrote weights that its checkpoint has too.
  EXPECT_FALSE(
      std::filesystem::exists(folder / "broken/model_step_6.safetensors"));
}

TEST(FsdpResumeTest, GoesOnWithOtherRanksAndStrategies) {
  const Path folder = NewTestFolder();
  const Words whole = {"trainer.callbacks=[{ema {}}]", "data.batch_size=3"};
  // Each has a number of ranks, and whether they are sharded.
  const std::pair<int, bool> legs[] = {{2, true}, {3, true},  {3, false},
                                       {4, true}, {1, false}, {2, true}};
  int step = 0;
  for (const auto& [size, is_sharded] : legs) {
    const auto stop = StopAfter(++step < 6 ? step : 100);
    FitOnRanks(size, Config(size, whole), folder / "ddp", stop);
    FitOnRanks(size, Config(size, is_sharded ? whole + Words{kFsdp} : whole),
               folder / "mixed", stop);
  }
  ExpectClose(folder / "mixed", folder / "ddp", 1e-9);
}

TEST(FsdpResumeTest, PassesOverACheckpointWithADamagedShard) {
  const Path folder = NewTestFolder();
  const ExperimentConfig config = Config(2, {kFsdp});
  FitOnRanks(2, config, folder / "whole");
  FitOnRanks(2, config, folder / "broken", StopAfter(5));
  const Path shard =
      folder /
      "broken/checkpoints/step_000000005/optimizer.shard-1.safetensors";
  std::string bytes = ReadTestFile(shard);
  ++bytes.back();
  WriteTestFile(shard, bytes);
  EXPECT_THAT(ReadCheckpoint(LocalFileSystem(), shard.parent_path()).status(),
              FailsWith(HasSubstr("optimizer.shard-1.safetensors: altered")));
  FitOnRanks(2, config, folder / "broken");
  EXPECT_THAT(ReadTestFile(folder / "broken.out"),
              HasSubstr("Resuming at step 4"));
  ExpectSameResults(folder / "broken", folder / "whole");
}

TEST(FsdpTest, AnEarlierStepIsTheResultAndTheBaseOfAdapters) {
  const Path folder = NewTestFolder();
  const Words worst = {"checkpoint.mode=MAX", "trainer.max_steps=9"};
  FitOnRanks(1, Config(1, worst), folder / "1");
  FitOnRanks(3, Config(3, worst + Words{kFsdp}), folder / "3");
  EXPECT_NE(OrThrow(ReadAnyWeights(folder / "3")).metadata.at("step"), "9");
  ExpectClose(folder / "3", folder / "1", 1e-9);

  const Words tuned = {"model.lora={rank: 3}",
                       "model.weights=" + (folder / "3").string()};
  FitOnRanks(1, Config(1, tuned), folder / "lora_1");
  FitOnRanks(2, Config(2, tuned + Words{kFsdp}), folder / "lora_2",
             StopAfter(4));
  FitOnRanks(2, Config(2, tuned + Words{kFsdp}), folder / "lora_2");
  ExpectClose(folder / "lora_2", folder / "lora_1", 1e-9);
}

// The outputs get the checkpoint as it is written now.
TEST(FsdpResumeTest, AStoredRunEndsAsAnUnbrokenOneDoes) {
  const Words tiny = {
      kFsdp,
      "model={vit { layers: 1 width: 4 heads: 1 patch_size: 4 }}",
      "data={batch_size: 6 val_fraction: 0.01 test_fraction: 0.98 digits {}}",
      "trainer.precision=32",
      "trainer.limit_test_batches={count: 0}",
      "checkpoint={every_n_steps: 100 top_k: 0 every_n_epochs: 100}",
      "trainer.default_root_dir=/runs"};
  const Path folder = NewTestFolder();
  const char* const outputs = std::getenv("TEST_UNDECLARED_OUTPUTS_DIR");
  FitOnRanks(2, Config(2, tiny),
             (outputs != nullptr ? outputs : folder) / "run", StopAfter(4));
  FitOnRanks(2, Config(2, tiny), folder / "whole");
  const Path stored = "trainer/tests/testdata/run_sharded";
  for (const auto& entry :
       std::filesystem::recursive_directory_iterator(stored)) {
    if (!entry.is_directory())
      WriteTestFile(folder / "stored" / entry.path().lexically_relative(stored),
                    ReadTestFile(entry));
  }
  FitOnRanks(2, Config(2, tiny), folder / "stored");
  EXPECT_THAT(ReadTestFile(folder / "stored.out"),
              HasSubstr("Resuming at step 4"));
  ExpectClose(folder / "stored", folder / "whole", 1e-3);
}

TEST(FsdpTest, RefusesWhatNeedsWholeParametersBeforeMakingAFolder) {
  const std::pair<Words, std::string> cases[] = {
      {{"optimizer={muon {}}"}, "needs whole tensors"},
      {{"trainer.auto_lr_find=true"}, "auto_lr_find"},
      {{"trainer.sync_batchnorm=true"}, "sync_batchnorm"},
      {{"taps=[{path: 'trainer/backward'}]"}, "taps"},
      {{"trainer.blocks=[nothing]"}, "trainer.blocks"},
      {{"surgery=[{step: 2 path: 'lm_head' replace { linear {} }}]"},
       "surgery"}};
  for (const auto& [overrides, cause] : cases) {
    const Path run = NewTestFolder() / "run";
    const ExperimentConfig config = Config(2, Words{kFsdp} + overrides);
    EXPECT_THAT(OnRanks(2,
                        [&](int) {
                          return FitQuietly(config, {.run_dir = run}).status();
                        }),
                Each(FailsWith(HasSubstr(cause))));
    EXPECT_FALSE(std::filesystem::exists(run));
  }
}

// Its second block is skipped for some samples, and so on some ranks.
class Choosy : public Model {
 public:
  using Config = test::ChoosyConfig;
  explicit Choosy(const Config& config) : peeks_(config.peeks()) {
    for (const char* const name : {"first", "second"})
      blocks_.push_back(AddChild(name, torch::nn::Linear(101, 101)));
    const at::Tensor own = at::full({1 << 14}, ThisRank().rank);
    // It reads tensors that were made long before.
    const at::NoGradGuard no_grad;
    for (int i = 0; i < 6; ++i) at::zeros({1 << 14});
    TORCH_CHECK(own.sum().item<std::int64_t>() == ThisRank().rank << 14);
    blocks_[1]->weight.copy_(blocks_[0]->weight.t() /
                             blocks_[0]->weight.norm());
  }
  TensorDict forward(const TensorDict& batch) override {
    const at::Tensor& tokens = batch.at("input");
    at::Tensor x = blocks_[0](at::one_hot(tokens, 101).to(dtype()));
    if (peeks_) x = x + blocks_[0]->weight.sum();
    const at::Tensor chosen = tokens.select(1, 0).lt(2).view({-1, 1, 1});
    if (chosen.any().item<bool>()) x = x + chosen * blocks_[1](x.tanh());
    return {{"logits", x}};
  }
  Loss ComputeLoss(const TensorDict& batch,
                   const TensorDict& outputs) override {
    return {at::cross_entropy_loss(outputs.at("logits").flatten(0, 1),
                                   batch.at("target").flatten())};
  }

 private:
  bool peeks_;
  std::vector<Child<torch::nn::LinearImpl>> blocks_;
};
SCONCE_REGISTER(Model, Choosy);

TEST(FsdpTest, RanksMayCallDifferentBlocksButNotReadOneFromOutside) {
  const Path folder = NewTestFolder();
  const Words choosy = {kFsdp, "model={choosy {}}",
                        "trainer.blocks=[first, second]"};
  FitOnRanks(1, Config(1, choosy), folder / "1");
  FitOnRanks(4, Config(4, choosy), folder / "4");
  ExpectClose(folder / "4", folder / "1", 1e-9);
  const ExperimentConfig peeks = Config(2, choosy + Words{"model.peeks=true"});
  EXPECT_THAT(
      OnRanks(2,
              [&](int) {
                return FitQuietly(peeks, {.run_dir = folder / "2"}).status();
              }),
      Each(FailsWith(HasSubstr("first.weight: under trainer.strategy=fsdp"))));
}

}  // namespace
}  // namespace sconce
