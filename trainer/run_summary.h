#ifndef SCONCE_TRAINER_RUN_SUMMARY_H_
#define SCONCE_TRAINER_RUN_SUMMARY_H_

#include <cstdint>
#include <optional>
#include <string>

#include "sconce/trainer/progress.h"

namespace sconce {

// How a run ended: the content of summary.json.
struct RunSummary {
  // Finished steps and finished epochs.
  std::int64_t step = 0;
  std::int64_t epoch = 0;
  // "max_epochs", "max_steps", "max_time", "requested", "signal", or
  // "limit_train_batches" if that is 0.
  std::string stop_reason;
  // The signal's number, or 0.
  int signal = 0;
  // Over all of the run's starts, less validation.
  double train_seconds = 0;
  // The "train/loss", "val/..." and "test/..." values of the run's result.
  Metrics metrics;
  // The same as `result_step`, if the run was tested.
  std::optional<std::int64_t> tested_step;
  // The step of the run's result: the weights that every command takes.
  std::optional<std::int64_t> result_step;
};

}  // namespace sconce

#endif  // SCONCE_TRAINER_RUN_SUMMARY_H_
