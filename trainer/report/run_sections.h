// The sections of a run's page. Each is empty if it has nothing to show.

#ifndef SCONCE_TRAINER_REPORT_RUN_SECTIONS_H_
#define SCONCE_TRAINER_REPORT_RUN_SECTIONS_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "sconce/trainer/logging/model_summary.h"
#include "sconce/trainer/progress.h"
#include "sconce/trainer/report/curve.h"

namespace sconce::internal {

// A row for each of the splits' metrics, and a column for each split.
std::string MetricsTable(const Metrics& metrics);

// One metric's splits share a chart. Where there are too many charts, the rest
// show their last values.
std::string CurveSections(const Curves& curves,
                          std::optional<std::int64_t> result_step);

std::string WarningsSection(const std::vector<std::string>& warnings);

std::string ModelSection(const ModelSummary& model);

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_REPORT_RUN_SECTIONS_H_
