#include "sconce/trainer/logging/metrics_log.h"

#include <limits>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_split.h"
#include "sconce/base/files.h"
#include "sconce/checkpoint/formats/safetensors.h"
#include "sconce/trainer/logging/file_names.h"
#include "sconce/trainer/logging/image_files.h"
#include "sconce/trainer/logging/step_files.h"

namespace sconce::internal {
namespace {

using Json = nlohmann::ordered_json;
using Path = std::filesystem::path;

constexpr std::string_view kTensorsSuffix = ".safetensors";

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

// It is not worth a sync, so the base class is not given the file.
class SpeedLog : public BufferedLog {
 public:
  explicit SpeedLog(std::unique_ptr<WritableFile> lines)
      : lines_(std::move(lines)) {}

  void Add(const Progress&, const Metrics&, const LogRecord&) override {}

  void AddSpeed(std::int64_t step, const Metrics& speed) override {
    Json line = {{"step", step}};
    for (const auto& [name, value] : speed) line[name] = value;
    buffer_ += line.dump() + "\n";
  }

  absl::Status Flush() override {
    return buffer_.empty() ? absl::OkStatus()
                           : lines_->Append(std::exchange(buffer_, ""));
  }

 private:
  std::unique_ptr<WritableFile> lines_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<BufferedLog>> OpenSpeedLog(FileSystem& files,
                                                          const Path& path,
                                                          std::int64_t step) {
  ABSL_RETURN_IF_ERROR(TrimLines(files, path, step));
  ABSL_ASSIGN_OR_RETURN(auto lines, files.OpenForAppending(path));
  return std::make_unique<SpeedLog>(std::move(lines));
}

absl::StatusOr<MetricsLog> MetricsLog::Open(FileSystem& files,
                                            const Path& run_dir,
                                            std::int64_t step,
                                            bool with_lines) {
  ABSL_RETURN_IF_ERROR(
      RemoveStepFilesAfter(files, run_dir / kLoggedName, kTensorsSuffix, step));
  ABSL_RETURN_IF_ERROR(RemoveImageFilesAfter(files, run_dir, step));
  if (!with_lines) return MetricsLog(files, run_dir, nullptr);
  ABSL_RETURN_IF_ERROR(TrimLines(files, run_dir / kMetricsName, step));
  ABSL_ASSIGN_OR_RETURN(auto lines,
                        files.OpenForAppending(run_dir / kMetricsName));
  return MetricsLog(files, run_dir, std::move(lines));
}

MetricsLog::MetricsLog(FileSystem& files, Path run_dir,
                       std::unique_ptr<WritableFile> lines)
    : files_(&files), run_dir_(std::move(run_dir)), lines_(std::move(lines)) {}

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
  const Path logged = run_dir_ / kLoggedName;
  ABSL_RETURN_IF_ERROR(MakeFolders(*files_, logged));
  ABSL_RETURN_IF_ERROR(WriteFileAtomically(
      *files_, logged / StepFileName(step, kTensorsSuffix),
      [&](WritableFile& out) { return WriteSafetensors(file, out); }));
  return WriteImageFiles(*files_, run_dir_, step, record.images);
}

}  // namespace sconce::internal
