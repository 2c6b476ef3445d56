#include "sconce/trainer/loop/recorder.h"

#include <algorithm>
#include <filesystem>
#include <string>
#include <string_view>

#include "sconce/base/logging.h"
#include "sconce/base/status.h"

namespace sconce::internal {
namespace {

LoggerChoice LoggersOf(const TrainerConfig& config) {
  const auto lists = [&](TrainerConfig::Logger logger) {
    return std::ranges::count(config.logger(), logger) > 0;
  };
  const bool by_default = config.logger().empty();
  return {.jsonl = by_default || lists(TrainerConfig::JSONL),
          .tensorboard = by_default || lists(TrainerConfig::TENSORBOARD),
          .csv = lists(TrainerConfig::CSV)};
}

}  // namespace

Recorder::Recorder(const RunState& run, FileSystem& files,
                   const std::filesystem::path& run_dir, Console& console)
    : run_(run) {
  const TrainerConfig& config = run.config.trainer();
  if (config.enable_progress_bar()) {
    bar_.emplace(console, run.progress.step, run.plan->TotalSteps(),
                 ProgressBar::Clock::now());
  }
  if (run_dir.empty()) return;
  log_ = OrThrow(RunLog::Open(files, run_dir, LoggersOf(config), run.config,
                              run.progress.step, console));
  report_.emplace(files, run_dir, run.config, run.model_summary,
                  run.data->spec().class_names, console);
}

absl::Status Recorder::Write(const Metrics& line, const LogRecord& record) {
  if (report_.has_value()) report_->Add(run_.progress, line);
  return log_ == nullptr ? absl::OkStatus()
                         : log_->Write(run_.progress, line, record);
}

void Recorder::Show(const Metrics& line) {
  if (!bar_.has_value()) return;
  bar_->Update(run_.progress, line, run_.validated_step == run_.progress.step,
               ProgressBar::Clock::now());
}

void Recorder::NoteTensors(const std::string& split,
                           const TensorDict& tensors) {
  const at::Tensor* const matrix = tensors.Find("confusion_matrix");
  if (matrix != nullptr && report_.has_value())
    report_->SetConfusionMatrix(split, *matrix);
}

void Recorder::NoteWorst(const std::string& split, const WorstSamples& worst,
                         const Dataset& dataset) {
  if (!report_.has_value()) return;
  const absl::Status made = CatchAsStatus(
      [&] { report_->SetWorstSamples(worst.Section(split, dataset)); });
  LOG_IF(WARNING, !made.ok())
      << "The report leaves out the worst predictions: " << made.message();
}

void Recorder::Finish(const RunSummary& summary) {
  if (log_ != nullptr) log_->Finish(summary);
  if (report_.has_value()) report_->Finish(summary);
}

void Recorder::Fail(std::string_view error) {
  if (report_.has_value()) report_->Fail(error);
}

}  // namespace sconce::internal
