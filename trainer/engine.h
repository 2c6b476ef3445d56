#ifndef SCONCE_TRAINER_ENGINE_H_
#define SCONCE_TRAINER_ENGINE_H_

#include <cstdint>
#include <filesystem>
#include <iostream>
#include <memory>
#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "sconce/trainer/experiment.pb.h"
#include "sconce/trainer/trainer.h"

namespace sconce {

// Which trained weights to use. They are only read, so their run may be live.
struct SavedWeights {
  // May be empty if `checkpoint` is a path, or the config has model.weights.
  std::filesystem::path run_dir;
  // "best" for the run's result, "last", or the path of a checkpoint or of
  // weights.
  std::string checkpoint = "best";
};

struct Evaluation {
  // Where the weights came from.
  std::string source;
  Metrics metrics;
  // They were trained on other data, or on another split of these.
  bool data_differs = false;
  // How many were evaluated.
  std::int64_t samples = 0;
  // Where it ran, such as "cpu".
  std::string device;
};

struct PredictionOutput {
  // A .csv, .jsonl or .npy file. If it is empty, `out` gets the rows.
  std::filesystem::path file;
  std::ostream* out = &std::cout;
};

struct PredictionSummary {
  // Where the weights came from.
  std::string source;
  std::int64_t rows = 0;
  // This kind of data reads no new inputs, so its test samples were taken.
  bool used_test_samples = false;
  // Where it ran, such as "cpu".
  std::string device;
};

// What `train` runs fit, validate, test and predict through. This class is
// Sconce's own trainer. For another, override what differs, and register it
// with SCONCE_REGISTER(sconce::Engine, ...), for a config that extends
// EngineConfig.
class Engine {
 public:
  // The one that `config.engine` chooses, or this one.
  static absl::StatusOr<std::shared_ptr<Engine>> For(
      const ExperimentConfig& config);

  virtual ~Engine() = default;

  // Does all of a fit that bad config or input can make fail, as
  // Trainer::Create.
  virtual absl::Status PrepareFit(const ExperimentConfig& config,
                                  RunOptions options);
  // Then does the rest, as Trainer::Fit.
  virtual absl::StatusOr<RunSummary> Fit();

  virtual absl::StatusOr<Evaluation> Validate(const ExperimentConfig& config,
                                              const SavedWeights& weights);
  virtual absl::StatusOr<Evaluation> Test(const ExperimentConfig& config,
                                          const SavedWeights& weights);

  // For the inputs that `config.data` names. InvalidArgument blames the config
  // or the input. For predictions in memory, see Predictor.
  virtual absl::StatusOr<PredictionSummary> Predict(
      const ExperimentConfig& config, const SavedWeights& weights,
      const PredictionOutput& output);

 private:
  std::unique_ptr<Trainer> trainer_;
};

}  // namespace sconce

#endif  // SCONCE_TRAINER_ENGINE_H_
