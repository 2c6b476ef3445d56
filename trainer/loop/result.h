// A run's result, as the run ends. Errors are thrown.

#ifndef SCONCE_TRAINER_LOOP_RESULT_H_
#define SCONCE_TRAINER_LOOP_RESULT_H_

#include <cstdint>
#include <filesystem>
#include <memory>

#include "sconce/base/file_system.h"
#include "sconce/checkpoint/store.h"
#include "sconce/trainer/logging/console.h"
#include "sconce/trainer/loop/recorder.h"
#include "sconce/trainer/state/save_and_resume.h"

namespace sconce::internal {

struct RunResult {
  // Its step, and its weights as the part "model".
  Checkpoint checkpoint;
  // What its step logged.
  Metrics metrics;
  // Null unless it was asked for.
  std::shared_ptr<Model> model;
  // Empty if it is the last step.
  std::filesystem::path path;
};

// The checkpoint of `step`, which rank 0 knows. If that does not load, it is
// the best one that does, or else the last step. With `needs_model`, every rank
// must call it, and gets the result as a model.
RunResult LoadResult(RunState& run, std::int64_t step, bool needs_model,
                     const CheckpointStore& store, FileSystem& files,
                     Console& console);

// Adds its test metrics, and any validation metrics that it lacks. Returns
// whether there was a test.
bool EvaluateResult(RunState& run, Recorder& recorder, RunResult& result);

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_LOOP_RESULT_H_
