// The sections of a run's page. Each is empty if it has nothing to show.

#ifndef SCONCE_TRAINER_REPORT_RUN_SECTIONS_H_
#define SCONCE_TRAINER_REPORT_RUN_SECTIONS_H_

#include <string>

#include "sconce/trainer/logging/model_summary.h"
#include "sconce/trainer/progress.h"
#include "sconce/trainer/report/curve.h"

namespace sconce::internal {

// A row for each of the splits' metrics, and a column for each split.
std::string MetricsTable(const Metrics& metrics);

// One metric's splits share a chart. Where there are too many charts, the rest
// show their last values.
std::string CurveSections(const Curves& curves);

std::string ModelSection(const ModelSummary& model);

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_REPORT_RUN_SECTIONS_H_
