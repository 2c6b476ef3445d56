#ifndef SCONCE_TRAINER_REPORT_SWEEP_REPORT_H_
#define SCONCE_TRAINER_REPORT_SWEEP_REPORT_H_

#include <cstddef>
#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "sconce/base/file_system.h"
#include "sconce/config/sweep.h"
#include "sconce/trainer/experiment.pb.h"
#include "sconce/trainer/logging/console.h"
#include "sconce/trainer/report/curve.h"
#include "sconce/trainer/report/html.h"

namespace sconce::internal {

// A sweep's report.html: its runs ranked and linked, and the curves of the best
// ten. Its failures only warn.
class SweepReport {
 public:
  // `config` has the sweep. `files` and `console` must outlive the report.
  SweepReport(FileSystem& files, std::filesystem::path folder,
              ExperimentConfig config, std::size_t planned_runs,
              Console& console);

  // `results` are of the runs that have ended. `current`, which may be null, is
  // the run that `state` is about.
  void Write(const std::vector<SweepResult>& results, const SweepRun* current,
             PageState state);

 private:
  std::string Ranking(const std::vector<SweepResult>& ranked,
                      const SweepRun* current, PageState state) const;
  std::string Link(const SweepRun& run, bool is_certain) const;
  void ReadBestCurves(const std::vector<SweepResult>& ranked);
  std::string Charts(const std::vector<SweepResult>& ranked) const;

  FileSystem& files_;
  std::filesystem::path folder_;
  ExperimentConfig config_;
  std::size_t planned_runs_;
  Console& console_;
  ReportFile file_;
  // By the run's folder.
  std::map<std::string, Curves> best_curves_;
};

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_REPORT_SWEEP_REPORT_H_
