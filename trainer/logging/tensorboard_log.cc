#include "sconce/trainer/logging/tensorboard_log.h"

#include <algorithm>
#include <map>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/strings/strip.h"
#include "absl/time/clock.h"
#include "sconce/base/files.h"
#include "sconce/base/utf8.h"
#include "sconce/trainer/logging/event_records.h"
#include "sconce/trainer/logging/tensorboard.pb.h"
#include "sconce/trainer/logging/tensorboard_values.h"

namespace sconce::internal {
namespace {

using Path = std::filesystem::path;
using tensorboard::Event;
using tensorboard::Hyperparameters;
using tensorboard::SessionLog;

constexpr std::string_view kPrefix = "events.out.tfevents.";
constexpr std::string_view kSuffix = ".sconce";
constexpr std::string_view kHyperparameterPlugin = "hparams";

double Now() { return absl::ToDoubleSeconds(absl::Now() - absl::UnixEpoch()); }

// Our own event files, by the time in their names.
absl::StatusOr<std::map<std::int64_t, Path>> ListEventFiles(
    FileSystem& files, const Path& folder) {
  ABSL_ASSIGN_OR_RETURN(const auto names, files.List(folder));
  std::map<std::int64_t, Path> found;
  for (const std::string& name : names) {
    std::string_view digits = name;
    std::int64_t time = 0;
    if (absl::ConsumePrefix(&digits, kPrefix) &&
        absl::ConsumeSuffix(&digits, kSuffix) &&
        absl::SimpleAtoi(digits, &time)) {
      found[time] = folder / name;
    }
  }
  return found;
}

bool HoldsLoggedValues(const Event& event) {
  return !event.summary().value().empty() &&
         event.summary().value(0).metadata().plugin().name() !=
             kHyperparameterPlugin;
}

class TensorBoardLog : public BufferedLog {
 public:
  absl::Status Open(FileSystem& files, const Path& folder,
                    const google::protobuf::Message& config,
                    std::int64_t step) {
    ABSL_RETURN_IF_ERROR(MakeFolders(files, folder));
    ABSL_ASSIGN_OR_RETURN(const auto earlier, ListEventFiles(files, folder));
    auto time = static_cast<std::int64_t>(Now());
    if (!earlier.empty()) time = std::max(time, earlier.rbegin()->first + 1);
    const Path path =
        folder / absl::StrFormat("%s%010d%s", kPrefix, time, kSuffix);
    AddHeader(config);
    if (!earlier.empty()) {
      // The newest has taken over all the others.
      ABSL_RETURN_IF_ERROR(
          TakeOver(files, earlier.rbegin()->second, step, path));
    }
    // Emptied, since a TensorBoard never moves on from a file that is removed.
    for (const auto& [its_time, old] : earlier) {
      ABSL_RETURN_IF_ERROR(files.Create(old).status());
    }
    ABSL_ASSIGN_OR_RETURN(file_, files.OpenForAppending(path));
    ABSL_RETURN_IF_ERROR(Flush());
    return files.SyncFolder(folder);
  }

  void Add(const Progress& progress, const Metrics& metrics,
           const LogRecord& record) override {
    AddScalar("epoch", static_cast<double>(progress.epoch_of_last_step()));
    for (const auto& [name, value] : metrics) {
      if (!IsPosition(name)) AddScalar(name, value);
    }
    // TensorBoard shows only one kind of value under a tag.
    const auto add = [&](const std::string& name, const char* kind,
                         bool taken) -> tensorboard::Value& {
      taken = taken || metrics.contains(name) || IsPosition(name);
      return AddValue(taken ? name + kind : name);
    };
    for (const auto& [name, values] : record.histograms) {
      if (auto histogram = tensorboard::HistogramOf(values)) {
        *add(name, "/histogram", false).mutable_histogram() =
            *std::move(histogram);
      }
    }
    for (const auto& [name, image] : record.images) {
      *add(name, "/image", record.histograms.contains(name)).mutable_image() =
          tensorboard::ImageOf(image);
    }
    for (const auto& [name, text] : record.texts) {
      tensorboard::Value& value =
          add(name, "/text",
              record.histograms.contains(name) || record.images.contains(name));
      value.mutable_metadata()->mutable_plugin()->set_name("text");
      *value.mutable_tensor() = tensorboard::TextOf(text);
    }
    EndEvent(progress.step);
  }

  void AddSpeed(std::int64_t step, const Metrics& speed) override {
    for (const auto& [name, value] : speed) AddScalar(name, value);
    EndEvent(step);
  }

  // A resume drops all from STOP on, so a run has one ending.
  void AddEnd(const RunSummary& summary) override {
    if (summary.signal != 0) return;
    event_.mutable_session_log()->set_status(SessionLog::STOP);
    EndEvent(summary.step);
    for (const auto& [name, value] : summary.metrics) {
      if (name.starts_with("test/")) AddScalar(name, value);
    }
    Hyperparameters end;
    end.mutable_end()->set_status(Hyperparameters::End::SUCCESS);
    end.mutable_end()->set_time(Now());
    AddHyperparameters("_hparams_/session_end_info", end);
    EndEvent(summary.step);
  }

 private:
  void AddHeader(const google::protobuf::Message& config) {
    event_.set_file_version("brain.Event:2");
    EndEvent(0);
    event_.mutable_session_log()->set_status(SessionLog::START);
    EndEvent(0);
    Hyperparameters start;
    *start.mutable_start() = tensorboard::SettingsOf(config);
    start.mutable_start()->set_time(Now());
    AddHyperparameters("_hparams_/session_start_info", start);
    EndEvent(0);
  }

  // Makes `to` of the buffer and of what `from` logged up to `step`.
  absl::Status TakeOver(FileSystem& files, const Path& from, std::int64_t step,
                        const Path& to) {
    constexpr std::size_t kPiece = 1 << 20;
    // TensorBoard would read any name with "tfevents" in it.
    const Path draft = to.parent_path() / "resumed.partial";
    ABSL_ASSIGN_OR_RETURN(const auto old, files.OpenForReading(from));
    ABSL_ASSIGN_OR_RETURN(file_, files.Create(draft));
    Event event;
    bool ended = false;
    ABSL_RETURN_IF_ERROR(ReadRecords(*old, [&](std::string_view payload) {
      ended = ended || !event.ParseFromString(payload) ||
              event.session_log().status() == SessionLog::STOP;
      if (!ended && event.step() <= step && HoldsLoggedValues(event)) {
        AppendRecord(payload, buffer_);
      }
      return buffer_.size() < kPiece ? absl::OkStatus() : Flush();
    }));
    ABSL_RETURN_IF_ERROR(Flush());
    ABSL_RETURN_IF_ERROR(file_->Sync());
    ABSL_RETURN_IF_ERROR(file_->Close());
    ABSL_RETURN_IF_ERROR(files.Rename(draft, to));
    return files.SyncFolder(to.parent_path());
  }

  tensorboard::Value& AddValue(std::string_view tag) {
    tensorboard::Value& value = *event_.mutable_summary()->add_value();
    value.set_tag(ValidUtf8(tag));
    return value;
  }

  void AddScalar(std::string_view tag, double value) {
    AddValue(tag).set_simple_value(static_cast<float>(value));
  }

  void AddHyperparameters(std::string_view tag, const Hyperparameters& data) {
    auto& plugin = *AddValue(tag).mutable_metadata()->mutable_plugin();
    plugin.set_name(kHyperparameterPlugin);
    plugin.set_content(data.SerializeAsString());
  }

  void EndEvent(std::int64_t step) {
    event_.set_wall_time(Now());
    event_.set_step(step);
    TORCH_CHECK(event_.SerializeToString(&payload_), "the values of step ",
                step, " take more than 2 GB");
    AppendRecord(payload_, buffer_);
    // This keeps the values' memory for the next event.
    event_.mutable_summary()->Clear();
  }

  Event event_;
  std::string payload_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<BufferedLog>> OpenTensorBoardLog(
    FileSystem& files, const Path& folder,
    const google::protobuf::Message& config, std::int64_t step) {
  auto log = std::make_unique<TensorBoardLog>();
  ABSL_RETURN_IF_ERROR(log->Open(files, folder, config, step));
  return log;
}

}  // namespace sconce::internal
