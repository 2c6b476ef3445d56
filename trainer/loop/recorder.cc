#include "sconce/trainer/loop/recorder.h"

#include <algorithm>
#include <string>
#include <string_view>

#include "sconce/base/logging.h"
#include "sconce/base/status.h"
#include "sconce/trainer/device/gpus.h"
#include "sconce/trainer/device/precision.h"
#include "sconce/trainer/state/components.h"
#include "sconce/trainer/trainer_options.pb.h"

namespace sconce::internal {
namespace {

LoggerChoice LoggersOf(const TrainerConfig& config) {
  const auto lists = [&](TrainerConfig::Logger logger) {
    return std::ranges::count(config.logger(), logger) > 0;
  };
  const bool by_default = config.logger().empty();
  return {.jsonl = by_default || lists(TrainerConfig::JSONL),
          .tensorboard = by_default || lists(TrainerConfig::TENSORBOARD),
          .csv = lists(TrainerConfig::CSV),
          .mlflow = lists(TrainerConfig::MLFLOW)};
}

SpeedMeter::Options SpeedOptionsOf(const Components& run) {
  const DataSpec& spec = run.data->module().spec();
  const bool has_16_bits =
      c10::elementSize(ComputeType(run.config.trainer().precision())) == 2;
  return {.ranks = run.strategy->size(),
          .has_tokens =
              spec.input_kind == InputKind::kTokens || spec.vocabulary_size > 0,
          .peak_flops = has_16_bits && run.strategy->is_rank_zero()
                            ? PeakFlops(DescribeDevice(run.model->device()))
                            : 0};
}

}  // namespace

Recorder::Recorder(PreparedRun& prepared)
    : state_(prepared.built.state),
      speed_(SpeedOptionsOf(*prepared.built.components), state_.train_seconds) {
  const Components& run = *prepared.built.components;
  const TrainerConfig& config = run.config.trainer();
  auto& [files, console, dir, folder] = prepared.outputs;
  if (config.enable_progress_bar()) {
    bar_.emplace(console, state_.progress.step, run.data->plan().TotalSteps(),
                 ProgressBar::Clock::now());
  }
  if (folder == nullptr) return;
  log_ = OrThrow(RunLog::Open(files, dir, LoggersOf(config), run.config,
                              state_.progress.step, console));
  report_.emplace(files, dir, run.config, prepared.built.notes.model_summary,
                  run.data->module().spec().class_names, console);
}

absl::Status Recorder::Write(const Metrics& logged, const LogRecord& record,
                             bool is_last) {
  if (const Metrics speed = speed_.Take(state_.train_seconds, is_last);
      !speed.empty()) {
    if (bar_.has_value()) bar_->SetSpeed(speed);
    if (log_ != nullptr) log_->WriteSpeed(state_.progress.step, speed);
  }
  if (report_.has_value()) {
    report_->AddImages(state_.progress.step, record.images);
    report_->Add(state_.progress, logged);
  }
  return log_ == nullptr ? absl::OkStatus()
                         : log_->Write(state_.progress, logged, record);
}

void Recorder::Show(const Metrics& logged) {
  if (!bar_.has_value()) return;
  bar_->Update(state_.progress, logged,
               state_.latest.validated_step == state_.progress.step,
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
