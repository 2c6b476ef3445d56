#ifndef SCONCE_TRAINER_REPORT_CHART_H_
#define SCONCE_TRAINER_REPORT_CHART_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "sconce/trainer/report/curve.h"

namespace sconce::internal {

inline constexpr int kChartColors = 10;

struct ChartLine {
  std::string label;
  const Curve* curve = nullptr;
  // From 0 to kChartColors - 1. The style sheet has a class for each: "c0"...
  int color = 0;
};

// A card with the lines over the steps, the first on top, and their last
// values. Values that span powers of ten get a logarithmic axis. One that is
// not finite breaks its line, and is marked. So is the step of the run's
// result.
std::string Chart(std::string_view title, const std::vector<ChartLine>& lines,
                  std::optional<std::int64_t> result_step = {});

// A dot in a line's color.
std::string Swatch(int color);

// Lays cards out side by side. Empty if `cards_html` is.
std::string Grid(std::string_view cards_html);

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_REPORT_CHART_H_
