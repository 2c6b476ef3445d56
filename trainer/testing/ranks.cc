#include "sconce/trainer/testing/ranks.h"

#include <sys/wait.h>
#include <torch/torch.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <fstream>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "sconce/base/status.h"
#include "sconce/config/load.h"
#include "sconce/registry/registry.h"
#include "sconce/trainer/data/data_module.h"
#include "sconce/trainer/distributed/launch/cluster.h"
#include "sconce/trainer/testing/ranks.pb.h"

namespace sconce {
namespace {

namespace nn = torch::nn;

class Branching : public Model {
 public:
  using Config = test::BranchingConfig;

  explicit Branching(const Config& config) {
    if (config.batch_norm()) {
      image_norm_ = AddChild("image_norm", nn::BatchNorm2d(2));
      norm_ = AddChild("norm", nn::BatchNorm1d(8));
    }
    register_parameter("tied", mix_->weight);
    register_parameter("unused", at::ones({3}));
  }

  TensorDict forward(const TensorDict& batch) override {
    at::Tensor x = conv_(batch.at("input").reshape({-1, 1, 8, 8}));
    if (norm_) x = image_norm_(x).tanh() + instance_norm_(x);
    x = in_(x.flatten(1));
    if (norm_) x = norm_(x);
    x = at::linear(mix_(x.tanh()).tanh(), mix_->weight.t());
    const at::Tensor zeros = batch.at("target").eq(0);
    if (zeros.any().item<bool>()) x = x + zeros.unsqueeze(1) * rare_;
    return {{"logits", out_(x)}};
  }

  Loss ComputeLoss(const TensorDict& batch,
                   const TensorDict& outputs) override {
    const at::Tensor count = batch.at("target").ne(1).sum();
    return {at::cross_entropy_loss(outputs.at("logits"), batch.at("target"), {},
                                   at::Reduction::Sum, /*ignore_index=*/1) /
                count.clamp_min(1),
            count};
  }

 private:
  Child<nn::Conv2dImpl> conv_ = AddChild("conv", nn::Conv2d(1, 2, 3));
  Child<nn::BatchNorm2dImpl> image_norm_;
  Child<nn::InstanceNorm2dImpl> instance_norm_ =
      AddChild("instance_norm", nn::InstanceNorm2d(2));
  Child<nn::LinearImpl> in_ = AddChild("in", nn::Linear(72, 8));
  Child<nn::BatchNorm1dImpl> norm_;
  Child<nn::LinearImpl> mix_ = AddChild("mix", nn::Linear(8, 8));
  Child<nn::LinearImpl> out_ = AddChild("out", nn::Linear(8, 10));
  at::Tensor rare_ = register_parameter("rare", at::ones({8}));
};

class PositionStream : public Stream {
 public:
  TensorDict Next(const StreamRequest& request) override {
    const at::Tensor ids = at::arange(request.batch_size) + request.position;
    const at::Tensor input =
        (ids.view({-1, 1, 1}) + at::arange(12).view({4, 3})).sin();
    return {{"id", ids}, {"input", input}, {"target", input.sum(-1)}};
  }
};

class Positions : public DataModule {
 public:
  using Config = test::PositionsConfig;

  explicit Positions(const Config& /*config*/)
      : DataModule({.input_shape = {4, 3}},
                   {.stream = std::make_shared<PositionStream>()}) {}
};

class TestCluster : public ClusterEnvironment {
 public:
  using Config = test::TestClusterConfig;

  explicit TestCluster(Config config) : config_(std::move(config)) {}

  RankPlace Locate() override {
    return {.rank = internal::NumberInEnvironment("TEST_RANK"),
            .size = config_.size(),
            .local_size = config_.size(),
            .store_file = config_.store_file()};
  }

 private:
  Config config_;
};

SCONCE_REGISTER(Model, Branching);
SCONCE_REGISTER(DataModule, Positions);
SCONCE_REGISTER(Plugin, TestCluster);

[[noreturn]] void BeRank(int rank, int size,
                         const std::filesystem::path& folder,
                         const std::function<absl::Status(int)>& work) {
  for (const char* const name : {"RANK", "LOCAL_RANK"})
    setenv(name, std::to_string(rank).c_str(), 1);
  for (const char* const name : {"WORLD_SIZE", "LOCAL_WORLD_SIZE"})
    setenv(name, std::to_string(size).c_str(), 1);
  setenv(internal::kStoreFileVariable, (folder / "store").c_str(), 1);
  const absl::Status status = CatchAsStatus([&] { return work(rank); });
  std::ofstream(folder / std::to_string(rank)) << status.message();
  _exit(status.raw_code());
}

}  // namespace

std::vector<absl::Status> OnRanks(
    int size, const std::function<absl::Status(int)>& work) {
  const std::filesystem::path folder = NewTestFolder();
  std::vector<pid_t> pids;
  for (int rank = 0; rank < size; ++rank) {
    pids.push_back(fork());
    if (pids.back() == 0) BeRank(rank, size, folder, work);
  }
  std::vector<absl::Status> results;
  std::vector<pid_t> stopped;
  for (int rank = 0; rank < size; ++rank) {
    int status = 0;
    waitpid(pids[rank], &status, WUNTRACED);
    if (WIFSTOPPED(status)) stopped.push_back(pids[rank]);
    results.push_back(
        WIFEXITED(status)
            ? absl::Status(static_cast<absl::StatusCode>(WEXITSTATUS(status)),
                           ReadTestFile(folder / std::to_string(rank)))
            : absl::DataLossError("killed"));
  }
  for (const pid_t pid : stopped) {
    kill(pid, SIGKILL);
    waitpid(pid, nullptr, 0);
  }
  return results;
}

void FitOnRanks(int size, const ExperimentConfig& config,
                const std::filesystem::path& run_dir,
                const std::function<void(int, RunOptions&)>& adjust) {
  const auto fit = [&](int rank) {
    std::ofstream out(run_dir.string() + ".out", std::ios::app);
    // The other ranks need not reach the folder.
    RunOptions options = {.run_dir = rank == 0 ? run_dir : "/nowhere",
                          .out = &out};
    if (adjust) adjust(rank, options);
    return FitQuietly(config, options).status();
  };
  EXPECT_THAT(OnRanks(size, fit), testing::Each(absl::OkStatus()));
}

ExperimentConfig BranchingExperiment(
    const std::vector<std::string>& overrides) {
  constexpr char kText[] = R"(
    seed: 3
    model { [sconce.test.branching] {} }
    data { test_fraction: 0.02  val_fraction: 0.9505  [sconce.digits] {} }
    optimizer { [sconce.sgd] { lr: 0.05  momentum: 0.5  weight_decay: 0.01 } }
    metrics { [sconce.auroc] {} }
    metrics { [sconce.f1] {} }
    checkpoint { every_n_steps: 1000 }
    trainer {
      max_steps: 50  log_every_n_steps: 7  check_val_every_n_epoch: 4
      limit_val_batches { count: 5 }  default_root_dir: "/runs"
    }
  )";
  ExperimentConfig config;
  OrThrow(LoadConfig({.texts = {{"test", kText}}, .overrides = overrides},
                     &config));
  return config;
}

}  // namespace sconce
