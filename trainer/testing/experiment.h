// A tiny experiment that uses every kind of state, and ways to run it.

#ifndef SCONCE_TRAINER_TESTING_EXPERIMENT_H_
#define SCONCE_TRAINER_TESTING_EXPERIMENT_H_

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "sconce/base/testing/helpers.h"  // IWYU pragma: export
#include "sconce/trainer/trainer.h"       // IWYU pragma: export

namespace sconce {

// Three epochs of batches of 5, 5, 5 and 3, with dropout, batch norm,
// augmentation and a schedule.
ExperimentConfig TestConfig(const std::vector<std::string>& overrides = {});
inline constexpr std::int64_t kTestSteps = 12;

// Create and Fit. Nothing is printed, unless `options` has a stream of its own.
absl::StatusOr<RunSummary> FitQuietly(const ExperimentConfig& config,
                                      RunOptions options);

// The same, with SIGTERM arriving during `step`.
absl::StatusOr<RunSummary> FitUntilSignal(const ExperimentConfig& config,
                                          std::int64_t step,
                                          RunOptions options);

std::shared_ptr<Callback> AfterStep(std::int64_t step,
                                    std::function<void(RunHandle&)> action);

// The lines of metrics.jsonl, with "step" and "epoch" among the values.
std::vector<Metrics> ReadMetricLines(const std::filesystem::path& run_dir);

// The names in the run's checkpoints/.
std::vector<std::string> CheckpointNames(const std::filesystem::path& run_dir);

// Expects the same bytes of weights and logs, and the same summary but for
// time.
void ExpectSameResults(const std::filesystem::path& run_dir,
                       const std::filesystem::path& reference);

}  // namespace sconce

#endif  // SCONCE_TRAINER_TESTING_EXPERIMENT_H_
