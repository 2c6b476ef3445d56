#ifndef SCONCE_TRAINER_RUN_EVALUATE_SAVED_H_
#define SCONCE_TRAINER_RUN_EVALUATE_SAVED_H_

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "sconce/trainer/experiment.pb.h"
#include "sconce/trainer/progress.h"

namespace sconce::internal {

struct SavedEvaluation {
  enum class Split : std::uint8_t { kValidation, kTest };

  Split split = Split::kTest;
  // May be empty. It is only read, so its run may be live.
  std::filesystem::path run_dir;
  // "best", "last" or a path, as TrainedModel takes it.
  std::string checkpoint = "best";
};

struct SavedMetrics {
  // Where the weights came from.
  std::string source;
  Metrics metrics;
  // The checkpoint was trained on other data, or on another split of these.
  bool data_differs = false;
};

// The config, as text, of the run that saved the checkpoint at `path`. Nothing
// if it is not one of the trainer's checkpoints; it throws for a damaged one.
std::optional<std::string> ConfigOfCheckpoint(
    const std::filesystem::path& path);

absl::StatusOr<SavedMetrics> EvaluateSaved(const ExperimentConfig& config,
                                           const SavedEvaluation& request);

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_RUN_EVALUATE_SAVED_H_
