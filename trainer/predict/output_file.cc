#include "sconce/trainer/predict/output_file.h"

#include <string>
#include <string_view>
#include <system_error>
#include <vector>

#include "absl/strings/str_cat.h"
#include "sconce/base/file_system.h"
#include "sconce/config/options.pb.h"
#include "sconce/config/slot.h"
#include "sconce/trainer/run/folder.h"

namespace sconce::internal {
namespace {

namespace fs = std::filesystem;
using ::google::protobuf::FieldDescriptor;
using ::google::protobuf::Message;

void ListPaths(const Message& config, std::vector<fs::path>& paths) {
  const auto& reflection = *config.GetReflection();
  std::vector<const FieldDescriptor*> entries;
  reflection.ListFields(config, &entries);
  for (const FieldDescriptor* entry : entries) {
    const bool is_list = entry->is_repeated();
    const int count = is_list ? reflection.FieldSize(config, entry) : 1;
    for (int i = 0; i < count; ++i) {
      if (entry->message_type() != nullptr) {
        ListPaths(is_list ? reflection.GetRepeatedMessage(config, entry, i)
                          : reflection.GetMessage(config, entry),
                  paths);
      } else if (entry->options().GetExtension(field).path()) {
        paths.emplace_back(is_list
                               ? reflection.GetRepeatedString(config, entry, i)
                               : reflection.GetString(config, entry));
      }
    }
  }
}

bool Exists(const fs::path& path) {
  std::error_code ignored;
  return fs::exists(path, ignored);
}

// The path with its links followed, and then each folder above it.
std::vector<fs::path> PathAndParents(const fs::path& path) {
  std::vector<fs::path> paths = {fs::weakly_canonical(fs::absolute(path))};
  while (paths.back().has_relative_path())
    paths.push_back(paths.back().parent_path());
  return paths;
}

absl::Status Refusal(const fs::path& output, std::string_view cause) {
  return absl::InvalidArgumentError(absl::StrCat(output.string(), ": ", cause));
}

}  // namespace

absl::Status CheckSparesData(const fs::path& output, const DataConfig& data) {
  std::vector<fs::path> inputs;
  ListPaths(data, inputs);
  const bool exists = Exists(output);
  // In a folder of shards, a new table would become one of them.
  const auto kind = SlotChoice(data);
  if (!exists && !(kind.ok() && (*kind)->name().ends_with("table")))
    return absl::OkStatus();
  for (const fs::path& holder : PathAndParents(output)) {
    if (!exists && IsRunFolder(LocalFileSystem(), holder).value_or(false))
      break;
    for (const fs::path& input : inputs) {
      if (std::error_code ignored; !fs::equivalent(holder, input, ignored))
        continue;
      return Refusal(output,
                     absl::StrCat(exists ? "would replace data of "
                                         : "would become part of ",
                                  input.string(), "; choose another output"));
    }
  }
  return absl::OkStatus();
}

absl::Status CheckSparesRuns(const fs::path& output) {
  const std::vector<fs::path> paths = PathAndParents(output);
  for (std::size_t i = 1; i < paths.size(); ++i) {
    if (!IsRunFolder(LocalFileSystem(), paths[i]).value_or(false)) continue;
    const fs::path& entry = paths[i - 1];
    if (entry.filename().string().starts_with("predict")) continue;
    const bool is_reserved =
        entry.stem() == fs::path(kMetricsName).stem() || i > 1;
    if (!is_reserved && !Exists(entry)) continue;
    return Refusal(output,
                   "could be a file of the run; in a run's folder, use a name "
                   "that starts with \"predict\"");
  }
  // The run's file, or its checkpoints/, may be a link that leads out of it.
  return CheckSparesRunFiles(output);
}

}  // namespace sconce::internal
