// Sends a run's numbers and config to an MLflow server, from its own thread.

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cmath>
#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <filesystem>
#include <limits>
#include <map>
#include <memory>
#include <mutex>
#include <nlohmann/json.hpp>
#include <string>
#include <string_view>
#include <thread>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "absl/time/clock.h"
#include "sconce/base/files.h"
#include "sconce/base/logging.h"
#include "sconce/base/status.h"
#include "sconce/base/utf8.h"
#include "sconce/modules/pretrained/http.h"
#include "sconce/trainer/logging/buffered_log.h"
#include "sconce/trainer/logging/file_names.h"
#include "sconce/trainer/logging/mlflow_client.h"
#include "sconce/trainer/logging/run_log.h"
#include "sconce/trainer/logging/tensorboard_values.h"

namespace sconce::internal {
namespace {

using Json = nlohmann::json;
using Path = std::filesystem::path;
using Settings = std::map<std::string, std::string>;

// These are the server's limits.
constexpr std::size_t kMetricsInBatch = 1000;
constexpr std::size_t kSettingsInBatch = 100;
constexpr std::size_t kLongestSetting = 6000;

constexpr std::size_t kMostWaiting = 500'000;

struct Point {
  std::string name;
  double value = 0;
  std::int64_t step = 0;
  // The server drops an exact repeat, so a batch can safely be sent again.
  std::int64_t time = 0;
};

std::int64_t Now() { return absl::ToUnixMillis(absl::Now()); }

Json NumberOf(double value) {
  if (std::isnan(value)) return "NaN";
  if (std::isinf(value)) return value > 0 ? "Infinity" : "-Infinity";
  return value;
}

std::string TextOf(const tensorboard::Hyperparameters::Setting& setting) {
  if (setting.has_text())
    return ValidUtf8(setting.text().substr(0, kLongestSetting - 2));
  if (setting.has_flag()) return setting.flag() ? "true" : "false";
  const double number = setting.number();
  if (!std::isfinite(number)) return absl::StrCat(number);
  return std::string(absl::StripSuffix(Json(number).dump(), ".0"));
}

class MlflowLog : public BufferedLog {
 public:
  MlflowLog(FileSystem& files, Path run_dir, const ExperimentConfig& config,
            std::int64_t step)
      : files_(files), run_dir_(std::move(run_dir)), first_step_(step) {
    const auto all = tensorboard::SettingsOf(config);
    for (const auto& entry : all.entries())
      settings_[MlflowKey(entry.name())] = TextOf(entry.setting());
    sender_ = std::thread([this] { Work(); });
  }

  // It waits for the server no longer than one request may take.
  ~MlflowLog() override {
    std::unique_lock lock(mutex_);
    closing_ = true;
    changed_.notify_all();
    changed_.wait_for(lock, client_.timeout(), [&] { return stopped_; });
    cancelled_ = true;
    lock.unlock();
    sender_.join();
  }

  void Add(const Progress& progress, const Metrics& metrics,
           const LogRecord& /*record*/) override {
    const std::int64_t now = Now();
    const std::scoped_lock lock(mutex_);
    Push({"epoch", static_cast<double>(progress.epoch_of_last_step()),
          progress.step, now});
    for (const auto& [name, value] : metrics) {
      if (!IsPosition(name)) Push({name, value, progress.step, now});
    }
  }

  void AddSpeed(std::int64_t step, const Metrics& speed) override {
    const std::scoped_lock lock(mutex_);
    for (const auto& [name, value] : speed) Push({name, value, step, Now()});
  }

  void AddEnd(const RunSummary& summary) override {
    const std::scoped_lock lock(mutex_);
    ending_ = summary.signal == 0 ? "FINISHED" : "KILLED";
    for (const auto& [name, value] : summary.metrics) {
      if (name.starts_with("test/")) Push({name, value, summary.step, Now()});
    }
  }

 private:
  // It needs `mutex_`.
  void Push(Point point) {
    if (stopped_) return;
    waiting_.push_back(std::move(point));
    if (waiting_.size() <= kMostWaiting) return;
    waiting_.pop_front();
    LOG_IF(WARNING, !std::exchange(has_overflowed_, true))
        << "MLflow is too far behind, and will lack the oldest values.";
  }

  // The methods below run on `sender_`.
  void Work() {
    const absl::Status status = CatchAsStatus([&] {
      SendSettings(JoinRun());
      SendEarlierLines();
      for (bool is_last = false; !is_last;) {
        std::unique_lock lock(mutex_);
        is_last = changed_.wait_for(lock, std::chrono::seconds(2),
                                    [&] { return closing_; });
        const std::deque<Point> points = std::exchange(waiting_, {});
        lock.unlock();
        // The status goes first, since a backlog may outlast the final wait.
        if (is_last) Update({{"status", ending_}, {"end_time", Now()}});
        for (const Point& point : points) Batch(point);
        SendBatch();
      }
    });
    LOG_IF(WARNING, !status.ok())
        << "MLflow gets no more of this run: " << status.message();
    const std::scoped_lock lock(mutex_);
    stopped_ = true;
    waiting_.clear();
    changed_.notify_all();
  }

  // Tries again for as long as the server is unavailable and the run lasts.
  absl::StatusOr<Json> Call(std::string_view method, const Json& body = {}) {
    for (int pause = 1;; pause = std::min(2 * pause, 60)) {
      absl::StatusOr<Json> answer = client_.Call(method, body, cancelled_);
      if (!absl::IsUnavailable(answer.status())) return answer;
      std::unique_lock lock(mutex_);
      if (closing_) throw StatusError(answer.status());
      lock.unlock();
      LOG_IF(WARNING, pause == 1)
          << "MLflow will be tried again: " << answer.status().message();
      lock.lock();
      changed_.wait_for(lock, std::chrono::seconds(pause),
                        [&] { return closing_; });
    }
  }

  void Update(Json change) {
    change["run_id"] = run_id_;
    OrThrow(Call("runs/update", change));
  }

  std::string FindExperiment() {
    if (experiment_name_.empty())
      return experiment_id_.empty() ? "0" : experiment_id_;
    const std::string find = "experiments/get-by-name?experiment_name=" +
                             EscapeForUrl(experiment_name_);
    absl::StatusOr<Json> found = Call(find);
    if (absl::IsNotFound(found.status())) {
      // Another run may make it first.
      const auto made =
          Call("experiments/create", {{"name", experiment_name_}});
      if (!absl::IsAlreadyExists(made.status())) OrThrow(made.status());
      found = Call(find);
    }
    return OrThrow(found).at("experiment").at("experiment_id");
  }

  // Takes up the folder's MLflow run, or makes one. Returns its parameters.
  Json JoinRun() {
    const Path path = run_dir_ / kMlflowRunName;
    const auto stored = ReadFile(files_, path, /*max_bytes=*/1024);
    if (!absl::IsNotFound(stored.status()))
      run_id_ = absl::StripAsciiWhitespace(OrThrow(stored));
    Json run = FindRun();
    if (run.is_null()) {
      const Path folder =
          (std::filesystem::absolute(run_dir_) / "").lexically_normal();
      run =
          OrThrow(Call("runs/create",
                       {{"experiment_id", FindExperiment()},
                        {"run_name", folder.parent_path().filename().string()},
                        {"start_time", Now()}}))
              .at("run");
      run_id_ = run.at("info").at("run_id");
    } else {
      Update({{"status", "RUNNING"}});
    }
    if (stored.value_or("") != run_id_ + "\n")
      OrThrow(WriteFileAtomically(files_, path, run_id_ + "\n"));
    // What a run from MLFLOW_RUN_ID already holds is not from this folder.
    if (stored.ok()) {
      for (const Json& latest : run["data"]["metrics"])
        held_until_[latest.at("key")] = latest.value("step", std::int64_t{0});
    }
    return run["data"]["params"];
  }

  // Returns null unless the server has `run_id_`.
  Json FindRun() {
    if (run_id_.empty()) return nullptr;
    const auto found = Call("runs/get?run_id=" + EscapeForUrl(run_id_));
    if (!absl::IsNotFound(found.status())) {
      Json run = OrThrow(found).at("run");
      if (run["info"]["lifecycle_stage"] != "deleted") return run;
    }
    LOG(WARNING) << "MLflow does not have the run " << run_id_
                 << ", so a new one takes its place.";
    return nullptr;
  }

  // The server refuses to change a parameter, so a new value becomes a tag.
  void SendSettings(const Json& held) {
    Settings changed;
    for (const Json& parameter : held) {
      const auto ours = settings_.extract(parameter.at("key"));
      if (ours.empty() || ours.mapped() == parameter.value("value", ""))
        continue;
      changed[MlflowKey(absl::StrCat("from_step_", first_step_, "/",
                                     ours.key()))] = ours.mapped();
    }
    const auto send = [&](const char* kind, const Settings& settings) {
      for (const auto& [key, value] : settings) {
        batch_.push_back({{"key", key}, {"value", value}});
        if (batch_.size() == kSettingsInBatch) SendBatch(kind);
      }
      SendBatch(kind);
    };
    send("params", settings_);
    send("tags", changed);
  }

  // Sends what an earlier start wrote to metrics.jsonl, but did not get across.
  void SendEarlierLines() {
    if (first_step_ == 0) return;
    const std::string text = ReadFile(files_, run_dir_ / kMetricsName,
                                      std::numeric_limits<std::uint64_t>::max())
                                 .value_or("");
    for (const std::string_view row : absl::StrSplit(text, '\n')) {
      const Json line = Json::parse(row, nullptr, /*allow_exceptions=*/false);
      if (!line.contains("step") || !line["step"].is_number() ||
          line["step"] > first_step_)
        continue;
      for (const auto& [name, value] : line.items()) {
        if (name == "step") continue;
        Batch({name, value.is_number() ? value.get<double>() : std::nan(""),
               line["step"], Now()});
      }
    }
  }

  void Batch(const Point& point) {
    const std::string key = MlflowKey(point.name);
    // The server cannot drop a step, and would show a repeated one twice.
    const auto held = held_until_.find(key);
    if (held != held_until_.end() && point.step <= held->second) return;
    batch_.push_back({{"key", key},
                      {"value", NumberOf(point.value)},
                      {"step", point.step},
                      {"timestamp", point.time}});
    if (batch_.size() == kMetricsInBatch) SendBatch();
  }

  void SendBatch(const char* kind = "metrics") {
    if (batch_.empty()) return;
    const absl::Status sent =
        Call("runs/log-batch",
             {{"run_id", run_id_}, {kind, std::exchange(batch_, {})}})
            .status();
    LOG_IF(WARNING, !sent.ok() && !std::exchange(was_refused_, true))
        << "MLflow refused some values: " << sent.message();
  }

  const MlflowClient client_;
  const std::string experiment_name_ =
      FirstVariable({"MLFLOW_EXPERIMENT_NAME"});
  const std::string experiment_id_ = FirstVariable({"MLFLOW_EXPERIMENT_ID"});
  FileSystem& files_;
  const Path run_dir_;
  const std::int64_t first_step_;

  // Only `sender_` uses these.
  std::string run_id_ = FirstVariable({"MLFLOW_RUN_ID"});
  Settings settings_;
  // It has the last step of each key that the server held at the start.
  std::map<std::string, std::int64_t> held_until_;
  Json batch_;
  bool was_refused_ = false;

  // It guards the members below, and is never held during a request.
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Point> waiting_;
  bool has_overflowed_ = false;
  // It no longer changes once `closing_` is set.
  const char* ending_ = "FAILED";
  bool closing_ = false;
  bool stopped_ = false;
  std::atomic<bool> cancelled_ = false;
  std::thread sender_;
};

[[maybe_unused]] const bool kIsLinked = [] {
  MlflowOpener() = [](FileSystem& files, const Path& run_dir,
                      const ExperimentConfig& config,
                      std::int64_t step) -> std::unique_ptr<BufferedLog> {
    return std::make_unique<MlflowLog>(files, run_dir, config, step);
  };
  return true;
}();

}  // namespace
}  // namespace sconce::internal
