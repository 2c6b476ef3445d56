#include "sconce/trainer/testing/experiment.h"

#include <gtest/gtest.h>

#include <csignal>
#include <limits>
#include <nlohmann/json.hpp>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_split.h"
#include "sconce/base/status.h"
#include "sconce/config/load.h"
#include "sconce/modules/build.h"
#include "sconce/modules/classifier.h"
#include "sconce/modules/layer.h"
#include "sconce/modules/layers/sequential.h"
#include "sconce/modules/scheduled_value.h"
#include "sconce/registry/registry.h"
#include "sconce/trainer/data/data_module.h"
#include "sconce/trainer/data/tensor_dataset.h"
#include "sconce/trainer/testing/experiment.pb.h"

namespace sconce {
namespace {

namespace nn = torch::nn;

constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

class BusyModel : public Classifier {
 public:
  using Config = test::BusyModelConfig;

  explicit BusyModel(Config config)
      : config_(std::move(config)),
        body_(AddChild("body", std::make_shared<Sequential>(
                                   nn::Linear(4, 6), nn::BatchNorm1d(6),
                                   nn::Dropout(0.3), nn::Linear(6, 3)))) {
    if (config_.has_teacher()) {
      teacher_ = AddNonModule(
          "teacher", OrThrow(BuildModule<Layer>(config_.teacher(), {4, 3})));
    }
  }

  void UpdateStep(std::int64_t epoch, std::int64_t global_step, bool) override {
    step_ = global_step + 1;
    gain_ = ValueAt(config_.gain(), epoch, global_step, 1);
  }

  void UpdateStepEnd(std::int64_t, std::int64_t) override {
    ++updates_;
    if (step_ == config_.nan_weight_at()) parameters()[1].data().fill_(kNan);
  }

  void DeclareState(StateRegistry& state) override {
    state.Add("updates", &updates_);
  }

  at::Tensor Logits(const at::Tensor& input) override {
    TORCH_CHECK(step_ != config_.throw_at(), "the model broke");
    logger().Scalar("gain", gain_);
    logger().Scalar("updates", updates_);
    // A draw in evaluation too, which must not reach training.
    at::rand({1});
    at::Tensor logits = body_(input) * gain_;
    if (teacher_ != nullptr)
      logits = logits + teacher_->forward(input).detach();
    return step_ == config_.nan_loss_at() ? logits * kNan : logits;
  }

 private:
  Config config_;
  Child<Sequential> body_;
  std::shared_ptr<Layer> teacher_;
  std::int64_t step_ = -1;
  std::int64_t updates_ = 0;
  double gain_ = 0;
};

class NoisyPoints : public TensorDataset {
 public:
  explicit NoisyPoints(const test::NoisyDataConfig& config)
      : TensorDataset(Points(config.samples(), config.path().back())) {}

  void UpdateStep(std::int64_t, std::int64_t global_step, bool) override {
    shift_ = 0.01 * static_cast<double>(global_step);
  }

  void DeclareState(StateRegistry& state) override {
    state.Add("served", &served_);
  }

  TensorDict Gather(const BatchRequest& request) override {
    TensorDict batch = TensorDataset::Gather(request);
    at::Tensor input = batch.at("input") + shift_;
    if (request.training) {
      input += at::randn_like(input) / static_cast<double>(++served_ + 5);
    }
    batch.Set("input", input);
    return batch;
  }

 private:
  // Whole numbers and their quarters, which every processor computes alike.
  static TensorDict Points(std::int64_t count, char flavor) {
    const at::Tensor target = at::arange(count) % 3;
    const at::Tensor jitter = (at::arange(count * 4) * 7 + flavor) % 5 / 4.0;
    return {{"input", jitter.view({count, 4}) + at::one_hot(target, 4)},
            {"target", target}};
  }

  double shift_ = 0;
  std::int64_t served_ = 0;
};

class NoisyData : public DataModule {
 public:
  using Config = test::NoisyDataConfig;

  NoisyData(const Config& config, const SplitPlan& plan)
      : DataModule({.input_shape = {4}, .num_classes = 3},
                   Split(config, plan)) {}

 private:
  static DataSplits Split(const Config& config, SplitPlan plan) {
    plan.history.is_version_1 |= config.version_1_split();
    return OrThrow(SplitDataset(plan, std::make_shared<NoisyPoints>(config)));
  }
};

SCONCE_REGISTER(Model, BusyModel);
SCONCE_REGISTER(DataModule, NoisyData);

class StepAction : public Callback {
 public:
  StepAction(std::int64_t step, std::function<void(RunHandle&)> action)
      : step_(step), action_(std::move(action)) {}

  void OnStepEnd(RunHandle& run) override {
    if (run.progress().step == step_) action_(run);
  }

 private:
  std::int64_t step_;
  std::function<void(RunHandle&)> action_;
};

nlohmann::json TimelessSummary(const std::filesystem::path& run_dir) {
  auto summary = nlohmann::json::parse(ReadTestFile(run_dir / "summary.json"));
  summary.erase("train_seconds");
  return summary;
}

}  // namespace

ExperimentConfig TestConfig(const std::vector<std::string>& overrides) {
  constexpr char kText[] = R"(
    seed: 7
    model { [sconce.test.busy] { gain { curve { at: [0, 10] value: [1, 2] } } } }
    data { batch_size: 5  val_fraction: 0.2  [sconce.test.noisy] {} }
    optimizer { [sconce.adamw] { lr: 0.05 } }
    schedule { warmup_steps: 2  [sconce.cosine] { floor: 0.1 } }
    trainer { max_epochs: 3  log_every_n_steps: 3  default_root_dir: "/runs" }
  )";
  ExperimentConfig config;
  OrThrow(LoadConfig({.texts = {{"test", kText}}, .overrides = overrides},
                     &config));
  // It validates on six samples, and its tests need them to choose the result.
  if (config.trainer().enable_checkpointing() &&
      !config.checkpoint().has_min_val_samples())
    config.mutable_checkpoint()->set_min_val_samples(0);
  return config;
}

absl::StatusOr<RunSummary> FitQuietly(const ExperimentConfig& config,
                                      RunOptions options) {
  if (options.out == &std::cout) options.out = nullptr;
  ABSL_ASSIGN_OR_RETURN(const auto trainer,
                        Trainer::Create(config, std::move(options)));
  return trainer->Fit();
}

absl::StatusOr<RunSummary> FitUntilSignal(const ExperimentConfig& config,
                                          std::int64_t step,
                                          RunOptions options) {
  Interrupts interrupts;
  options.interrupts = &interrupts;
  options.callbacks.push_back(
      AfterStep(step, [&](RunHandle&) { interrupts.stop_signal = SIGTERM; }));
  return FitQuietly(config, std::move(options));
}

std::shared_ptr<Callback> AfterStep(std::int64_t step,
                                    std::function<void(RunHandle&)> action) {
  return std::make_shared<StepAction>(step, std::move(action));
}

std::vector<Metrics> ReadMetricLines(const std::filesystem::path& run_dir) {
  std::vector<Metrics> lines;
  for (const std::string_view text : absl::StrSplit(
           ReadTestFile(run_dir / "metrics.jsonl"), '\n', absl::SkipEmpty())) {
    const auto object = nlohmann::json::parse(text);
    Metrics& line = lines.emplace_back();
    for (const auto& [name, value] : object.items()) {
      line[name] = value.is_null() ? kNan : value.get<double>();
    }
  }
  return lines;
}

std::vector<std::string> CheckpointNames(const std::filesystem::path& run_dir) {
  return LocalFileSystem()
      .List(run_dir / "checkpoints")
      .value_or(std::vector<std::string>());
}

void ExpectSameResults(const std::filesystem::path& run_dir,
                       const std::filesystem::path& reference) {
  EXPECT_TRUE(ReadTestFile(run_dir / "model.safetensors") ==
              ReadTestFile(reference / "model.safetensors"));
  EXPECT_EQ(ReadTestFile(run_dir / "metrics.jsonl"),
            ReadTestFile(reference / "metrics.jsonl"));
  EXPECT_EQ(TimelessSummary(run_dir), TimelessSummary(reference));
}

}  // namespace sconce
