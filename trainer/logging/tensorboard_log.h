#ifndef SCONCE_TRAINER_LOGGING_TENSORBOARD_LOG_H_
#define SCONCE_TRAINER_LOGGING_TENSORBOARD_LOG_H_

#include <google/protobuf/message.h>

#include <cstdint>
#include <filesystem>
#include <memory>

#include "absl/status/statusor.h"
#include "sconce/base/file_system.h"
#include "sconce/trainer/logging/buffered_log.h"

namespace sconce::internal {

// Starts an event file in `folder`, with `config` as its hyperparameters. It
// takes over the values up to `step` from the run's earlier file, and empties
// that. A TensorBoard that is watching then reads the run anew.
absl::StatusOr<std::unique_ptr<BufferedLog>> OpenTensorBoardLog(
    FileSystem& files, const std::filesystem::path& folder,
    const google::protobuf::Message& config, std::int64_t step);

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_LOGGING_TENSORBOARD_LOG_H_
