#ifndef SCONCE_TRAINER_REPORT_RUN_REPORT_H_
#define SCONCE_TRAINER_REPORT_RUN_REPORT_H_

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "sconce/base/file_system.h"
#include "sconce/base/tensor_dict.h"
#include "sconce/trainer/experiment.pb.h"
#include "sconce/trainer/logging/console.h"
#include "sconce/trainer/logging/model_summary.h"
#include "sconce/trainer/progress.h"
#include "sconce/trainer/report/curve.h"
#include "sconce/trainer/report/html.h"
#include "sconce/trainer/report/images.h"
#include "sconce/trainer/run_summary.h"

namespace sconce::internal {

// A run's report.html. Its failures only warn.
class RunReport {
 public:
  // Takes up the curves in metrics.jsonl or metrics.csv, and the images, so
  // make it after RunLog::Open has trimmed them. `files` and `console` must
  // outlive it.
  RunReport(FileSystem& files, const std::filesystem::path& run_dir,
            const ExperimentConfig& config, ModelSummary model,
            std::vector<std::string> class_names, Console& console);

  // Writes the page at the first line, and then at most every ten seconds.
  void Add(const Progress& progress, const Metrics& line);

  // Shows them, in place of earlier ones of their names, from the next writing
  // on.
  void AddImages(std::int64_t step, const TensorDict& images) {
    images_.Add(step, images);
  }

  // Shows square counts, with a row for each target, from the next writing on.
  // `split` is such as "val".
  void SetConfusionMatrix(std::string split, at::Tensor matrix);

  // Shows what WorstSamples::Section gave, likewise.
  void SetWorstSamples(std::string section_html) {
    worst_html_ = std::move(section_html);
  }

  // Both write the page at once.
  void Finish(const RunSummary& summary);
  void Fail(std::string_view error);

 private:
  using Clock = std::chrono::steady_clock;

  void Write();
  Page MakePage();
  PageState State() const;
  std::string Headline() const;
  std::string MetricsSection() const;

  ReportFile file_;
  Console& console_;
  std::string name_;
  std::string subtitle_;
  std::string config_text_;
  ModelSummary model_;
  std::vector<std::string> class_names_;

  Curves curves_;
  LatestImages images_;
  Progress progress_;
  std::map<std::string, at::Tensor> confusion_matrices_;
  std::string worst_html_;
  std::optional<RunSummary> summary_;
  std::optional<std::string> error_;
  Clock::time_point next_write_;
};

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_REPORT_RUN_REPORT_H_
