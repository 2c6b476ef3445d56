#include "sconce/trainer/logging/run_log.h"

#include <cstddef>
#include <utility>

#include "absl/memory/memory.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "sconce/base/status.h"
#include "sconce/trainer/logging/csv_log.h"
#include "sconce/trainer/logging/csv_table.h"
#include "sconce/trainer/logging/file_names.h"
#include "sconce/trainer/logging/tensorboard_log.h"

namespace sconce::internal {
namespace {

constexpr std::chrono::seconds kFlushPeriod(2);
constexpr std::size_t kMostBufferedBytes = 4 << 20;

}  // namespace

LogOpener& MlflowOpener() {
  static LogOpener opener = nullptr;
  return opener;
}

absl::StatusOr<std::unique_ptr<RunLog>> RunLog::Open(
    FileSystem& files, const std::filesystem::path& run_dir,
    LoggerChoice choice, const ExperimentConfig& config, std::int64_t step,
    Console& console) {
  auto log = absl::WrapUnique(new RunLog(console));
  if (choice.jsonl || choice.tensorboard || choice.csv || choice.mlflow) {
    ABSL_ASSIGN_OR_RETURN(log->lines_,
                          MetricsLog::Open(files, run_dir, step, choice.jsonl));
  }
  if (choice.tensorboard) {
    log->OpenExtra("TensorBoard", [&] {
      return OpenTensorBoardLog(files, run_dir / kTensorBoardName, config,
                                step);
    });
  }
  if (choice.csv) {
    log->OpenExtra("CSV",
                   [&] { return OpenCsvLog(files, run_dir / kCsvName, step); });
  }
  if (choice.jsonl) {
    log->OpenExtra("speed", [&] {
      return OpenSpeedLog(files, run_dir / kSpeedName, step);
    });
  }
  if (choice.mlflow) {
    log->OpenExtra("MLflow", [&] {
      TORCH_CHECK(MlflowOpener() != nullptr,
                  "this program does not link //trainer/logging:mlflow");
      return MlflowOpener()(files, run_dir, config, step);
    });
  }
  return log;
}

void RunLog::OpenExtra(
    std::string name,
    absl::FunctionRef<absl::StatusOr<std::unique_ptr<BufferedLog>>()> open) {
  const std::scoped_lock lock(mutex_);
  Extra& extra = extras_.emplace_back(Extra{.name = std::move(name)});
  auto opened = CatchAsStatus(open);
  if (opened.ok()) {
    extra.log = *std::move(opened);
  } else {
    Drop(extra, opened.status());
  }
  ShowWarnings();
}

RunLog::~RunLog() {
  const std::scoped_lock lock(mutex_);
  Flush();
  ShowWarnings();
}

absl::Status RunLog::Write(const Progress& progress, const Metrics& metrics,
                           const LogRecord& record) {
  const std::scoped_lock lock(mutex_);
  if (lines_.has_value() && lines_status_.ok()) {
    lines_status_ = lines_->Write(progress, metrics, record);
  }
  std::size_t buffered = 0;
  ForEachExtra([&](BufferedLog& log) {
    log.Add(progress, metrics, record);
    buffered += log.buffered_bytes();
  });
  if (buffered > kMostBufferedBytes || Clock::now() >= next_flush_) {
    Flush();
    next_flush_ = Clock::now() + kFlushPeriod;
  }
  ShowWarnings();
  return lines_status_;
}

void RunLog::WriteSpeed(std::int64_t step, const Metrics& speed) {
  const std::scoped_lock lock(mutex_);
  ForEachExtra([&](BufferedLog& log) { log.AddSpeed(step, speed); });
}

absl::Status RunLog::Sync() {
  std::unique_lock lock(mutex_);
  Flush();
  for (Extra& extra : extras_) {
    const auto file = extra.log != nullptr ? extra.log->file() : nullptr;
    if (file == nullptr) continue;
    lock.unlock();
    const absl::Status synced = file->Sync();
    lock.lock();
    if (!synced.ok() && extra.log != nullptr) Drop(extra, synced);
  }
  lock.unlock();
  const absl::Status synced =
      lines_.has_value() ? lines_->Sync() : absl::OkStatus();
  lock.lock();
  if (!synced.ok() && lines_status_.ok()) {
    lines_status_ = synced;
    warnings_.push_back(
        absl::StrCat("The last metrics may be lost: ", synced.message()));
  }
  ShowWarnings();
  return absl::OkStatus();
}

void RunLog::Finish(const RunSummary& summary) {
  const std::scoped_lock lock(mutex_);
  ForEachExtra([&](BufferedLog& log) { log.AddEnd(summary); });
  Flush();
  ShowWarnings();
}

void RunLog::ForEachExtra(absl::FunctionRef<void(BufferedLog&)> action) {
  for (Extra& extra : extras_) {
    if (extra.log == nullptr) continue;
    const absl::Status done = CatchAsStatus([&] { action(*extra.log); });
    if (!done.ok()) Drop(extra, done);
  }
}

void RunLog::Flush() {
  ForEachExtra([](BufferedLog& log) { OrThrow(log.Flush()); });
}

void RunLog::Drop(Extra& extra, const absl::Status& cause) {
  extra.log = nullptr;
  warnings_.push_back(absl::StrCat("The run goes on without its ", extra.name,
                                   " logger: ", cause.message()));
}

void RunLog::ShowWarnings() {
  if (warnings_.empty() || std::this_thread::get_id() != console_thread_)
    return;
  for (const std::string& warning : std::exchange(warnings_, {})) {
    console_.Warn(warning);
  }
}

}  // namespace sconce::internal
