#include "sconce/trainer/report/curve.h"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <limits>
#include <nlohmann/json.hpp>
#include <string_view>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "sconce/base/files.h"
#include "sconce/trainer/logging/csv_table.h"
#include "sconce/trainer/run/folder.h"

namespace sconce::internal {
namespace {

constexpr std::size_t kMostStretches = 200;
constexpr std::size_t kMostCurves = 4000;
// So that a flood of other names cannot keep out the first validation.
constexpr std::size_t kRoomForMainCurves = 1000;

absl::StatusOr<std::string> ReadIfThere(FileSystem& files,
                                        const std::filesystem::path& path) {
  auto text = ReadFile(files, path, std::numeric_limits<std::uint64_t>::max());
  if (absl::IsNotFound(text.status())) return "";
  return text;
}

void AddJsonLines(std::string_view text, Curves& curves) {
  for (const std::string_view line : absl::StrSplit(text, '\n')) {
    const auto object =
        nlohmann::json::parse(line, nullptr, /*allow_exceptions=*/false);
    const auto step = object.find("step");
    if (step == object.end() || !step->is_number_integer()) continue;
    Metrics metrics;
    for (const auto& [name, value] : object.items()) {
      if (value.is_number()) metrics[name] = value.get<double>();
      if (value.is_null()) metrics[name] = std::nan("");
    }
    curves.Add(step->get<std::int64_t>(), metrics);
  }
}

void AddCsvRows(const CsvTable& table, Curves& curves) {
  for (const std::string_view row : table.rows) {
    const std::vector<std::string_view> cells = absl::StrSplit(row, ',');
    std::int64_t step = 0;
    if (cells.size() != table.columns.size() ||
        !absl::SimpleAtoi(cells.front(), &step)) {
      continue;
    }
    Metrics metrics;
    for (std::size_t i = 0; i < cells.size(); ++i) {
      double value = 0;
      if (absl::SimpleAtod(cells[i], &value)) metrics[table.columns[i]] = value;
    }
    curves.Add(step, metrics);
  }
}

}  // namespace

void Curve::Stretch::Add(const Point& point) {
  if (!std::isfinite(point.value)) {
    if (!not_finite) not_finite = point;
    return;
  }
  if (!lowest || point.value < lowest->value) lowest = point;
  if (!highest || point.value > highest->value) highest = point;
}

std::vector<Curve::Point> Curve::Stretch::Points() const {
  std::vector<Point> points;
  for (const std::optional<Point>& point : {lowest, highest, not_finite}) {
    if (point) points.push_back(*point);
  }
  return points;
}

void Curve::Add(Point point) {
  if (count_ == 0) first_ = point;
  last_ = point;
  if (count_++ % stretch_length_ == 0) {
    if (stretches_.size() == kMostStretches) Halve();
    stretches_.emplace_back();
  }
  stretches_.back().Add(point);
}

void Curve::Halve() {
  for (std::size_t i = 0; i < stretches_.size(); i += 2) {
    Stretch joined = stretches_[i];
    for (const Point& point : stretches_[i + 1].Points()) joined.Add(point);
    stretches_[i / 2] = joined;
  }
  stretches_.resize(stretches_.size() / 2);
  stretch_length_ *= 2;
}

std::vector<Curve::Point> Curve::Points() const {
  if (count_ == 0) return {};
  std::vector<Point> points = {last_, first_};
  for (const Stretch& stretch : stretches_) {
    for (const Point& point : stretch.Points()) points.push_back(point);
  }
  std::ranges::stable_sort(points, {}, &Point::step);
  const auto repeats = std::ranges::unique(points, {}, &Point::step);
  points.erase(repeats.begin(), repeats.end());
  return points;
}

void Curves::Add(std::int64_t step, const Metrics& line) {
  last_step_ = step;
  for (const auto& [name, value] : line) {
    auto found = by_name_.find(name);
    if (found == by_name_.end()) {
      if (name == "step" || name == "epoch") continue;
      if (by_name_.size() >=
          kMostCurves + (IsMainMetric(name) ? kRoomForMainCurves : 0)) {
        overflowed_ = true;
        continue;
      }
      found = by_name_.try_emplace(name).first;
    }
    found->second.Add({step, value});
  }
}

absl::Status Curves::Read(FileSystem& files,
                          const std::filesystem::path& run_dir) {
  Curves from_csv = *this;
  ABSL_ASSIGN_OR_RETURN(std::string text,
                        ReadIfThere(files, run_dir / kMetricsName));
  AddJsonLines(text, *this);
  ABSL_ASSIGN_OR_RETURN(text, ReadIfThere(files, run_dir / kCsvName));
  if (const auto table = ParseCsvTable(text)) AddCsvRows(*table, from_csv);
  if (from_csv.last_step_ > last_step_) *this = std::move(from_csv);
  return absl::OkStatus();
}

bool IsMainMetric(const std::string& name) {
  return name == "lr" || name.starts_with("train/") ||
         name.starts_with("val/") || name.starts_with("test/");
}

}  // namespace sconce::internal
