#ifndef SCONCE_TRAINER_PREDICT_OUTPUT_FILE_H_
#define SCONCE_TRAINER_PREDICT_OUTPUT_FILE_H_

#include <filesystem>

#include "absl/status/status.h"
#include "sconce/trainer/data/data.pb.h"

namespace sconce::internal {

// Refuses an `output` that would replace a file that `data` names, or one in a
// folder that it names.
absl::Status CheckSparesData(const std::filesystem::path& output,
                             const DataConfig& data);

// Refuses an `output` that would replace a run's file, or that a run could
// later take for one of its own.
absl::Status CheckSparesRuns(const std::filesystem::path& output);

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_PREDICT_OUTPUT_FILE_H_
