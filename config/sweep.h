// These functions plan a sweep and rank its results. The caller runs it.

#ifndef SCONCE_CONFIG_SWEEP_H_
#define SCONCE_CONFIG_SWEEP_H_

#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "sconce/config/sweep.pb.h"  // IWYU pragma: export

namespace sconce {

// This is one combination of a sweep's values.
struct SweepRun {
  // The folder has a name such as "hidden=64_64,lr=0.01-321c3a8e52fe". It
  // depends only on this combination, so a sweep that gains values finds its
  // earlier runs.
  std::string folder;
  // There is one "path=value" for each axis, in the axes' order.
  std::vector<std::string> overrides;
};

// Returns which end of the metric is best: `sweep.mode()` if that is set, and
// else what the name of a loss or a built-in metric implies. Any other name is
// an error.
absl::StatusOr<SweepConfig::Mode> SweepMode(const SweepConfig& sweep);

// Returns every combination, with the last axis varying fastest. Refuses a
// repeated path or value, more than 10,000 combinations, and what SweepMode
// refuses.
absl::StatusOr<std::vector<SweepRun>> ExpandSweep(const SweepConfig& sweep);

struct SweepResult {
  SweepRun run;
  // This holds the metrics of the run's result by name, or why it failed.
  absl::StatusOr<std::map<std::string, double>> metrics;
};

// Sorts from best to worst, keeping the order of ties. Runs whose metric is NaN
// follow the others; then come those that lack it, and those that failed.
std::vector<SweepResult> RankSweep(const SweepConfig& sweep,
                                   std::vector<SweepResult> results);

// Returns a header and one line for each run, in RankSweep's order.
std::string RankedSweepTable(const SweepConfig& sweep,
                             const std::vector<SweepResult>& results);

}  // namespace sconce

#endif  // SCONCE_CONFIG_SWEEP_H_
