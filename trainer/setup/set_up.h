#ifndef SCONCE_TRAINER_SETUP_SET_UP_H_
#define SCONCE_TRAINER_SETUP_SET_UP_H_

#include <optional>

#include "sconce/base/file_system.h"
#include "sconce/trainer/logging/console.h"
#include "sconce/trainer/run/find_start.h"
#include "sconce/trainer/state/save_and_resume.h"

namespace sconce::internal {

// Given `run` with its config, callbacks and user state, builds the rest: at
// step 0, or as it was at `resume`. It fills in the schedule's length, makes
// every check that can be made before training, and writes no file. Errors are
// thrown.
void PrepareRun(const std::optional<ResumePoint>& resume, FileSystem& files,
                Console& console, RunState& run);

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_SETUP_SET_UP_H_
