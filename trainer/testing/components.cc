#include "sconce/trainer/testing/components.h"

#include <cstdint>
#include <filesystem>
#include <fstream>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "sconce/base/status.h"
#include "sconce/config/load.h"
#include "sconce/registry/registry.h"
#include "sconce/trainer/custom_step.h"
#include "sconce/trainer/data/data_module.h"
#include "sconce/trainer/engine.h"
#include "sconce/trainer/plugin.h"
#include "sconce/trainer/testing/components.pb.h"

namespace sconce {
namespace {

constexpr std::int64_t kMostTokens = 4;

class TokenModel : public Model {
 public:
  using Config = test::TokenModelConfig;

  explicit TokenModel(Config config) : config_(std::move(config)) {
    if (config_.count_calls()) register_buffer("calls", at::zeros({}));
  }

  TensorDict forward(const TensorDict& whole) override {
    if (config_.count_calls()) named_buffers()["calls"] += 1;
    if (const at::Tensor* const id = whole.Find("short/id"))
      logger().Scalar("short_id", (*id)[0]);
    const TensorDict batch = Own(whole);
    logger().Scalar("first_id", batch.at("id")[0]);
    logger().Scalar("last_id", batch.at("id")[-1]);
    logger().Scalar("deterministic",
                    at::globalContext().deterministicAlgorithms() ? 1 : 0);
    const at::Tensor output = head_(body_(batch.at("input")));
    logger().Scalar("bytes", static_cast<double>(output.element_size()));
    return {{"output", output.squeeze(-1)}};
  }

  Loss ComputeLoss(const TensorDict& whole,
                   const TensorDict& outputs) override {
    const TensorDict batch = Own(whole);
    const at::Tensor mask =
        at::arange(kMostTokens) <= (batch.at("id") % kMostTokens).unsqueeze(1);
    at::Tensor loss =
        ((outputs.at("output") - batch.at("target")).square() * mask).sum() /
        mask.sum();
    if (config_.nan_gradient()) loss = loss + (loss * 0).sqrt();
    return {.value = loss * config_.gain(), .weight = mask.sum()};
  }

 private:
  static TensorDict Own(const TensorDict& batch) {
    return batch.contains("id") ? batch : batch.Under("long/");
  }

  Config config_;
  Child<torch::nn::LinearImpl> body_ =
      AddChild("body", torch::nn::Linear(3, 5));
  Child<torch::nn::LinearImpl> head_ =
      AddChild("head", torch::nn::Linear(5, 1));
};

// The critic fits the targets, and the main layer fits the critic.
class Duel : public Model, public CustomStep {
 public:
  using Config = test::DuelConfig;

  explicit Duel(const Config& /*config*/) {}

  TensorDict forward(const TensorDict& batch) override {
    return {{"gap", main_(batch.at("input")) - critic_(batch.at("input"))}};
  }

  Loss ComputeLoss(const TensorDict& /*batch*/,
                   const TensorDict& outputs) override {
    return {.value = outputs.at("gap").square().mean()};
  }

  Loss TrainStep(Updater& updater) override {
    updater.Minimize("critic", [&](const TensorDict& batch) -> Loss {
      return {.value = at::mse_loss(critic_(batch.at("input")).squeeze(-1),
                                    batch.at("target"))};
    });
    return updater.Minimize(kMainOptimizer, [&](const TensorDict& batch) {
      return ComputeLoss(batch, forward(batch));
    });
  }

 private:
  Child<torch::nn::LinearImpl> main_ =
      AddChild("main", torch::nn::Linear(3, 1));
  Child<torch::nn::LinearImpl> critic_ =
      AddChild("critic", torch::nn::Linear(3, 1));
};

TensorDict Samples(const at::Tensor& ids) {
  const at::Tensor cells =
      ids.view({-1, 1, 1}) * 12 + at::arange(12).view({kMostTokens, 3});
  const at::Tensor input = (cells * 7 % 11 - 5) / 4.0;
  return {{"id", ids},
          {"input", input},
          {"target", input.sum(-1) + (ids % 3).unsqueeze(1) / 4.0}};
}

class Counting : public Dataset {
 public:
  Counting(std::int64_t size, test::CountingDataConfig config)
      : size_(size), config_(std::move(config)) {}

  std::int64_t size() const override { return size_; }
  bool worth_prefetching() const override {
    return config_.form() == test::CountingDataConfig::PREFETCHED;
  }

  TensorDict Gather(const BatchRequest& request) override {
    TORCH_CHECK(!request.training ||
                    !request.indices.eq(config_.broken()).any().item<bool>(),
                "sample ", config_.broken(), " is broken");
    TensorDict batch = Samples(request.indices);
    if (request.training && worth_prefetching()) {
      batch.Set(
          "input",
          batch.at("input") +
              (request.indices + request.epoch).view({-1, 1, 1}) % 5 / 16.0);
    }
    return batch;
  }

 private:
  std::int64_t size_;
  test::CountingDataConfig config_;
};

class CountingStream : public Stream {
 public:
  TensorDict Next(const StreamRequest& request) override {
    TORCH_CHECK(request.position == served_++ * request.batch_size,
                "a batch was repeated or skipped");
    return Samples(at::arange(request.batch_size) + request.position);
  }

  void DeclareState(StateRegistry& state) override {
    state.Add("served", &served_);
  }

 private:
  std::int64_t served_ = 0;
};

class CountingData : public DataModule {
 public:
  using Config = test::CountingDataConfig;

  explicit CountingData(const Config& config)
      : DataModule({.input_shape = {kMostTokens, 3}}, SplitsOf(config)) {}

 private:
  static DataSplits SplitsOf(const Config& config) {
    std::int64_t more = 0;
    std::ifstream(config.more_from()) >> more;
    const auto held_out = std::make_shared<Counting>(9, config);
    const auto train =
        std::make_shared<Counting>(config.samples() + more, config);
    DataSplits splits = {.val = held_out, .test = held_out};
    if (config.form() == Config::NAMED) {
      splits.named_train = {{"long", train},
                            {"short", std::make_shared<Counting>(6, config)}};
    } else if (config.form() == Config::STREAM) {
      splits.stream = std::make_shared<CountingStream>();
    } else {
      splits.train = train;
    }
    return splits;
  }
};

class Relocated : public CheckpointStorage, private FileSystem {
 public:
  using Config = test::RelocatedConfig;

  explicit Relocated(const Config& config) : root_(config.root()) {}

  FileSystem& files() override { return *this; }

 private:
  Path To(const Path& path) const {
    Path moved = root_ / path.lexically_normal().relative_path();
    if (moved.filename() == "checkpoints")
      std::filesystem::create_directories(moved.parent_path());
    return moved;
  }

  absl::StatusOr<FileKind> KindOf(const Path& path) override {
    return disk_.KindOf(To(path));
  }
  absl::StatusOr<std::vector<std::string>> List(const Path& path) override {
    return disk_.List(To(path));
  }
  absl::StatusOr<std::unique_ptr<ReadableFile>> OpenForReading(
      const Path& path) override {
    return disk_.OpenForReading(To(path));
  }
  absl::StatusOr<std::unique_ptr<WritableFile>> Create(
      const Path& path) override {
    return disk_.Create(To(path));
  }
  absl::StatusOr<std::unique_ptr<WritableFile>> OpenForAppending(
      const Path& path) override {
    return disk_.OpenForAppending(To(path));
  }
  absl::Status MakeFolder(const Path& path) override {
    return disk_.MakeFolder(To(path));
  }
  absl::Status Rename(const Path& from, const Path& to) override {
    return disk_.Rename(To(from), To(to));
  }
  absl::Status Remove(const Path& path) override {
    return disk_.Remove(To(path));
  }
  absl::Status SyncFolder(const Path& path) override {
    return disk_.SyncFolder(To(path));
  }

  Path root_;
  FileSystem& disk_ = LocalFileSystem();
};

class LazyEngine : public Engine {
 public:
  using Config = test::LazyEngineConfig;

  explicit LazyEngine(const Config& /*config*/) {}

  absl::StatusOr<RunSummary> Fit() override {
    return RunSummary{.stop_reason = "lazy"};
  }
};

SCONCE_REGISTER(Model, TokenModel);
SCONCE_REGISTER(Model, Duel);
SCONCE_REGISTER(DataModule, CountingData);
SCONCE_REGISTER(Plugin, Relocated);
SCONCE_REGISTER(Engine, LazyEngine);

std::vector<double> Column(const std::filesystem::path& run_dir,
                           const std::string& needed,
                           const std::string& wanted) {
  std::vector<double> values;
  for (const Metrics& line : ReadMetricLines(run_dir)) {
    if (line.contains(needed)) values.push_back(line.at(wanted));
  }
  return values;
}

}  // namespace

ExperimentConfig CountingConfig(const std::vector<std::string>& overrides) {
  constexpr char kText[] = R"(
    model { token_model {} }
    data { batch_size: 2  shuffle: false  counting {} }
    optimizer { sgd { lr: 0.02 } }
    trainer { max_epochs: 3  log_every_n_steps: 1 }
  )";
  ExperimentConfig config;
  OrThrow(LoadConfig({.texts = {{"test", kText}}, .overrides = overrides},
                     &config));
  return config;
}

std::vector<double> LoggedValues(const std::filesystem::path& run_dir,
                                 const std::string& name) {
  return Column(run_dir, name, name);
}

std::vector<double> LoggedSteps(const std::filesystem::path& run_dir,
                                const std::string& name) {
  return Column(run_dir, name, "step");
}

}  // namespace sconce
