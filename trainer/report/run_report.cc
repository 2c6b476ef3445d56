#include "sconce/trainer/report/run_report.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <ranges>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "sconce/config/print.h"
#include "sconce/config/slot.h"
#include "sconce/trainer/report/chart.h"
#include "sconce/trainer/report/confusion.h"
#include "sconce/trainer/report/run_sections.h"

namespace sconce::internal {
namespace {

constexpr std::chrono::seconds kWritePeriod(10);

// Such as "runs/digits-1 · mlp · digits · adamw".
std::string Subtitle(const std::filesystem::path& run_dir,
                     const ExperimentConfig& config) {
  std::vector<std::string> parts = {run_dir.string()};
  for (const auto& choice :
       {SlotChoice(config.model()), SlotChoice(config.data()),
        SlotChoice(config.optimizer())}) {
    if (choice.ok()) parts.emplace_back((*choice)->name());
  }
  return absl::StrJoin(parts, " · ");
}

std::string FormatSeconds(double seconds) {
  if (!(seconds >= 60)) return absl::StrFormat("%.1f s", seconds);
  const std::int64_t whole = std::llround(seconds);
  if (whole < 3600)
    return absl::StrFormat("%d min %d s", whole / 60, whole % 60);
  return absl::StrFormat("%d h %d min", whole / 3600, whole / 60 % 60);
}

}  // namespace

RunReport::RunReport(FileSystem& files, const std::filesystem::path& run_dir,
                     const ExperimentConfig& config, ModelSummary model,
                     std::vector<std::string> class_names, Console& console)
    : file_(files, run_dir, console),
      console_(console),
      name_(config.name()),
      subtitle_(Subtitle(run_dir, config)),
      config_text_(PrintConfig(config)),
      model_(std::move(model)),
      class_names_(std::move(class_names)) {
  if (const absl::Status read = curves_.Read(files, run_dir); !read.ok()) {
    console.Warn(
        absl::StrCat("The report may lack earlier curves: ", read.message()));
  }
  if (const absl::Status read = images_.Read(files, run_dir); !read.ok()) {
    console.Warn(
        absl::StrCat("The report may lack earlier images: ", read.message()));
  }
}

void RunReport::Add(const Progress& progress, const Metrics& line) {
  progress_ = progress;
  if (line.empty()) return;
  curves_.Add(progress.step, line);
  if (Clock::now() >= next_write_) Write();
}

void RunReport::SetConfusionMatrix(std::string split, at::Tensor matrix) {
  if (!matrix.defined() || matrix.dim() != 2 ||
      matrix.size(0) != matrix.size(1)) {
    // The empty entry keeps it from being warned of again.
    if (confusion_matrices_.try_emplace(std::move(split)).second) {
      console_.Warn(
          "The report leaves out a confusion matrix: it is not square");
    }
    return;
  }
  // The page must still be written once a GPU has failed.
  confusion_matrices_[std::move(split)] = std::move(matrix).cpu();
}

void RunReport::Finish(const RunSummary& summary) {
  summary_ = summary;
  progress_ = {.step = summary.step, .epoch = summary.epoch};
  Write();
}

void RunReport::Fail(std::string_view error) {
  error_ = error;
  Write();
}

void RunReport::Write() {
  file_.Write([&] { return MakePage(); });
  next_write_ = Clock::now() + kWritePeriod;
}

Page RunReport::MakePage() {
  std::string matrices;
  for (const auto& [split, matrix] :
       confusion_matrices_ | std::views::reverse) {
    if (matrix.defined())
      matrices += ConfusionCard(split, matrix, class_names_);
  }
  if (!matrices.empty()) matrices = Element("div", matrices, R"(class="pair")");
  return {.title = name_,
          .subtitle = subtitle_,
          .state = State(),
          .html = absl::StrCat(
              error_ ? Element("pre", Escaped(*error_), R"(class="card error")")
                     : "",
              Headline(), WarningsSection(console_.warnings()),
              CurveSections(curves_,
                            summary_ ? summary_->result_step : std::nullopt),
              images_.Section(), MetricsSection(),
              Section("Confusion matrix", matrices), worst_html_,
              ModelSection(model_), Section("Config", Code(config_text_)))};
}

PageState RunReport::State() const {
  if (error_) return PageState::kFailed;
  if (!summary_) return PageState::kRunning;
  return summary_->signal != 0 ? PageState::kStopped : PageState::kFinished;
}

std::string RunReport::Headline() const {
  std::vector<std::pair<std::string, std::string>> tiles;
  // A resumed run may fail before its first line.
  if (progress_.step > 0 || curves_.by_name().empty()) {
    tiles = {{"Steps", FormatCount(progress_.step)},
             {"Epochs", FormatCount(progress_.epoch)}};
  }
  if (!summary_) return Tiles(tiles);
  tiles.emplace_back("Training time", FormatSeconds(summary_->train_seconds));
  tiles.emplace_back("Ended by", summary_->stop_reason);
  if (summary_->result_step.has_value())
    tiles.emplace_back("Result's step", FormatCount(*summary_->result_step));
  for (const char* name : {"test/accuracy", "test/rmse", "test/perplexity",
                           "test/loss", "val/loss"}) {
    const auto found = summary_->metrics.find(name);
    if (found == summary_->metrics.end()) continue;
    tiles.emplace_back(name, FormatValue(found->second));
    break;
  }
  return Tiles(tiles);
}

std::string RunReport::MetricsSection() const {
  if (State() == PageState::kFinished) {
    const std::int64_t result = summary_->result_step.value_or(summary_->step);
    return Section("Final metrics",
                   MetricsTable(summary_->metrics) +
                       Note(absl::StrCat("These are of the run's result: the ",
                                         result == summary_->step
                                             ? "last step, "
                                             : "best checkpoint, of step ",
                                         FormatCount(result), ".")));
  }
  Metrics latest;
  for (const auto& [name, curve] : curves_.by_name()) {
    if (IsMainMetric(name) && name != "lr") latest[name] = curve.last().value;
  }
  return Section("Latest metrics", MetricsTable(latest));
}

}  // namespace sconce::internal
