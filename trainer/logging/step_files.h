// What is not a number is logged in files that are named after their step.

#ifndef SCONCE_TRAINER_LOGGING_STEP_FILES_H_
#define SCONCE_TRAINER_LOGGING_STEP_FILES_H_

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "sconce/base/file_system.h"

namespace sconce::internal {

// Returns a name such as "step_000000012.png". `suffix` has its dot.
std::string StepFileName(std::int64_t step, std::string_view suffix);

// Returns nothing for a name of another form.
std::optional<std::int64_t> StepOfFile(std::string_view name,
                                       std::string_view suffix);

// Removes the files of the steps after `step`. The folder may be missing.
absl::Status RemoveStepFilesAfter(FileSystem& files,
                                  const std::filesystem::path& folder,
                                  std::string_view suffix, std::int64_t step);

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_LOGGING_STEP_FILES_H_
