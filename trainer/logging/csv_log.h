#ifndef SCONCE_TRAINER_LOGGING_CSV_LOG_H_
#define SCONCE_TRAINER_LOGGING_CSV_LOG_H_

#include <cstdint>
#include <filesystem>
#include <memory>

#include "absl/status/statusor.h"
#include "sconce/base/file_system.h"
#include "sconce/trainer/logging/buffered_log.h"

namespace sconce::internal {

// Goes on with the table at `path`, less its rows after `step`. Columns are in
// the order of their first values; a new one makes it write the file again.
absl::StatusOr<std::unique_ptr<BufferedLog>> OpenCsvLog(
    FileSystem& files, const std::filesystem::path& path, std::int64_t step);

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_LOGGING_CSV_LOG_H_
