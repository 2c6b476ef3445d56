#include "sconce/trainer/logging/metrics_log.h"

#include <limits>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "sconce/base/files.h"
#include "sconce/checkpoint/formats/safetensors.h"
#include "sconce/trainer/logging/file_names.h"

namespace sconce::internal {
namespace {

using Json = nlohmann::ordered_json;
using Path = std::filesystem::path;

std::optional<double> StepOf(std::string_view line) {
  const Json object = Json::parse(line, nullptr, /*allow_exceptions=*/false);
  const auto found = object.find("step");
  if (found == object.end() || !found->is_number()) return std::nullopt;
  return found->get<double>();
}

absl::Status TrimLines(FileSystem& files, const Path& path, std::int64_t step) {
  const auto text =
      ReadFile(files, path, std::numeric_limits<std::uint64_t>::max());
  if (absl::IsNotFound(text.status())) {
    return WriteFileAtomically(files, path, "");
  }
  ABSL_RETURN_IF_ERROR(text.status());
  std::string kept;
  std::size_t end_of_last_step = 0;
  for (const std::string_view line : absl::StrSplit(*text, '\n')) {
    const std::optional<double> its_step = StepOf(line);
    if (its_step > static_cast<double>(step)) continue;
    kept.append(line).push_back('\n');
    if (its_step.has_value()) end_of_last_step = kept.size();
  }
  // A line that is not ours is torn if it is at the end, and else someone's
  // edit.
  kept.resize(end_of_last_step);
  if (kept == *text) return absl::OkStatus();
  return WriteFileAtomically(files, path, kept);
}

absl::Status TrimTensors(FileSystem& files, const Path& folder,
                         std::int64_t step) {
  const auto names = files.List(folder);
  if (absl::IsNotFound(names.status())) return absl::OkStatus();
  ABSL_RETURN_IF_ERROR(names.status());
  for (const std::string& name : *names) {
    std::string_view digits = name;
    absl::ConsumeSuffix(&digits, ".partial");
    std::int64_t its_step = 0;
    if (absl::ConsumePrefix(&digits, "step_") &&
        absl::ConsumeSuffix(&digits, ".safetensors") &&
        absl::SimpleAtoi(digits, &its_step) && its_step > step) {
      ABSL_RETURN_IF_ERROR(files.Remove(folder / name));
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<MetricsLog> MetricsLog::Open(FileSystem& files,
                                            const Path& run_dir,
                                            std::int64_t step,
                                            bool with_lines) {
  ABSL_RETURN_IF_ERROR(TrimTensors(files, run_dir / kLoggedName, step));
  if (!with_lines) return MetricsLog(files, run_dir / kLoggedName, nullptr);
  ABSL_RETURN_IF_ERROR(TrimLines(files, run_dir / kMetricsName, step));
  ABSL_ASSIGN_OR_RETURN(auto lines,
                        files.OpenForAppending(run_dir / kMetricsName));
  return MetricsLog(files, run_dir / kLoggedName, std::move(lines));
}

MetricsLog::MetricsLog(FileSystem& files, Path logged,
                       std::unique_ptr<WritableFile> lines)
    : files_(&files), logged_(std::move(logged)), lines_(std::move(lines)) {}

absl::Status MetricsLog::Write(const Progress& progress, const Metrics& metrics,
                               const LogRecord& record) {
  if (lines_ == nullptr) return WriteTensors(progress.step, record);
  Json line = {{"step", progress.step},
               {"epoch", progress.epoch_of_last_step()}};
  // `emplace` keeps a module's own "step" from replacing ours.
  for (const auto& [name, value] : metrics) line.emplace(name, value);
  ABSL_RETURN_IF_ERROR(lines_->Append(
      line.dump(-1, ' ', false, Json::error_handler_t::replace) + "\n"));
  return WriteTensors(progress.step, record);
}

absl::Status MetricsLog::WriteTensors(std::int64_t step,
                                      const LogRecord& record) {
  TensorFile file;
  file.tensors.Merge(record.tensors);
  file.tensors.Merge(record.histograms, "histograms/");
  file.tensors.Merge(record.images, "images/");
  for (const auto& [name, text] : record.texts) {
    file.metadata["texts/" + name] = text;
  }
  if (file.tensors.empty() && file.metadata.empty()) return absl::OkStatus();
  ABSL_RETURN_IF_ERROR(MakeFolders(*files_, logged_));
  return WriteFileAtomically(
      *files_, logged_ / absl::StrFormat("step_%09d.safetensors", step),
      [&](WritableFile& out) { return WriteSafetensors(file, out); });
}

}  // namespace sconce::internal
