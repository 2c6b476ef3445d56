#include "sconce/trainer/logging/step_files.h"

#include "absl/status/status_macros.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/strings/strip.h"

namespace sconce::internal {

std::string StepFileName(std::int64_t step, std::string_view suffix) {
  return absl::StrFormat("step_%09d%s", step, suffix);
}

std::optional<std::int64_t> StepOfFile(std::string_view name,
                                       std::string_view suffix) {
  std::int64_t step = 0;
  if (absl::ConsumePrefix(&name, "step_") &&
      absl::ConsumeSuffix(&name, suffix) && absl::SimpleAtoi(name, &step)) {
    return step;
  }
  return std::nullopt;
}

absl::Status RemoveStepFilesAfter(FileSystem& files,
                                  const std::filesystem::path& folder,
                                  std::string_view suffix, std::int64_t step) {
  const auto names = files.List(folder);
  if (absl::IsNotFound(names.status())) return absl::OkStatus();
  ABSL_RETURN_IF_ERROR(names.status());
  bool has_removed = false;
  for (const std::string& name : *names) {
    if (StepOfFile(absl::StripSuffix(name, ".partial"), suffix) > step) {
      ABSL_RETURN_IF_ERROR(files.Remove(folder / name));
      has_removed = true;
    }
  }
  return has_removed ? files.SyncFolder(folder) : absl::OkStatus();
}

}  // namespace sconce::internal
