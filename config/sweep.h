// Plans a sweep and ranks its results. The caller runs the combinations.

#ifndef SCONCE_CONFIG_SWEEP_H_
#define SCONCE_CONFIG_SWEEP_H_

#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "sconce/config/sweep.pb.h"  // IWYU pragma: export

namespace sconce {

// One combination of a sweep's values.
struct SweepRun {
  // A folder's name, such as "hidden=64_64,lr=0.01-321c3a8e52fe". It depends
  // only on this combination, so a sweep that gains values finds its earlier
  // runs.
  std::string folder;
  // One "path=value" for each axis, in the axes' order.
  std::vector<std::string> overrides;
};

// Which end of the metric is best: `sweep.mode()` if that is set, and else what
// the name of a loss or a built-in metric implies. Any other name is an error.
absl::StatusOr<SweepConfig::Mode> SweepMode(const SweepConfig& sweep);

// Every combination, with the last axis varying fastest. Refuses a repeated
// path or value, more than 10,000 combinations, and what SweepMode refuses.
absl::StatusOr<std::vector<SweepRun>> ExpandSweep(const SweepConfig& sweep);

struct SweepResult {
  SweepRun run;
  // The metrics of the run's result by name, or why it failed.
  absl::StatusOr<std::map<std::string, double>> metrics;
};

// Sorts from best to worst, keeping the order of ties. Runs whose metric is NaN
// follow the others; then come those that lack it, and those that failed.
std::vector<SweepResult> RankSweep(const SweepConfig& sweep,
                                   std::vector<SweepResult> results);

// A header and one line for each run, in RankSweep's order.
std::string RankedSweepTable(const SweepConfig& sweep,
                             const std::vector<SweepResult>& results);

}  // namespace sconce

#endif  // SCONCE_CONFIG_SWEEP_H_
