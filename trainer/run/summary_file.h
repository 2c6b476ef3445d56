#ifndef SCONCE_TRAINER_RUN_SUMMARY_FILE_H_
#define SCONCE_TRAINER_RUN_SUMMARY_FILE_H_

#include <cstdint>
#include <filesystem>

#include "absl/status/statusor.h"
#include "sconce/base/file_system.h"
#include "sconce/trainer/run_summary.h"

namespace sconce::internal {

// JSON has no NaN or infinity, so they are written as null and read as NaN.
absl::Status WriteSummary(FileSystem& files, const std::filesystem::path& path,
                          const RunSummary& summary,
                          std::uint32_t weights_crc32c);

// NotFound if there is no such file, and DataLoss if it is not a summary.
absl::StatusOr<RunSummary> ReadSummary(FileSystem& files,
                                       const std::filesystem::path& path);

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_RUN_SUMMARY_FILE_H_
