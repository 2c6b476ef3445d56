#include "sconce/trainer/data/table/statistics.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <string>

#include "sconce/trainer/data/table/words.h"

namespace sconce::internal {
namespace {

// Fewer values than this may well be categories, however rare each is.
constexpr std::int64_t kManyValues = 20;

void AddSamples(const Table& table, const std::vector<bool>& is_training,
                std::vector<ColumnStatistics>& columns) {
  const std::int64_t rows = std::ranges::count(is_training, true);
  const auto wanted =
      std::clamp<std::int64_t>(500'000 / columns.size(), 256, 16'384);
  const double share = static_cast<double>(wanted) / rows;
  // Steps of the golden ratio spread evenly, and follow no period in the rows.
  double position = 0;
  for (std::int64_t row = 0; row < table.cells.rows(); ++row) {
    if (!is_training[row]) continue;
    position += 0.6180339887498949;
    if (position >= 1) position -= 1;
    if (position >= share) continue;
    const float* const values = table.cells.row(row);
    for (std::size_t i = 0; i < columns.size(); ++i) {
      if (table.columns[i].format.kind != ColumnKind::kText &&
          !std::isnan(values[i])) {
        columns[i].sample.push_back(values[i]);
      }
    }
  }
  for (ColumnStatistics& column : columns) std::ranges::sort(column.sample);
}

struct Variety {
  std::int64_t values = 0;
  std::int64_t distinct = 0;
};

Variety VarietyOf(const ColumnStatistics& statistics) {
  const std::vector<float>& sample = statistics.sample;
  Variety variety;
  for (std::size_t i = 0; i < sample.size(); ++i) {
    ++variety.values;
    variety.distinct += i == 0 || sample[i] != sample[i - 1];
  }
  for (const std::int64_t count : statistics.counts) {
    variety.values += count;
    variety.distinct += count > 0;
  }
  return variety;
}

std::string LastWord(const Column& column) {
  const std::vector<std::string> words = WordsOf(column.name);
  return words.empty() ? "" : words.back();
}

}  // namespace

std::vector<ColumnStatistics> Measure(const Table& table,
                                      const std::vector<bool>& is_training) {
  std::vector<ColumnStatistics> columns(table.columns.size());
  for (std::size_t i = 0; i < columns.size(); ++i) {
    columns[i].counts.resize(table.columns[i].spellings.size());
  }
  for (std::int64_t row = 0; row < table.cells.rows(); ++row) {
    if (!is_training[row]) continue;
    const float* value = table.cells.row(row);
    for (ColumnStatistics& column : columns) {
      const float cell = *value++;
      if (std::isnan(cell)) {
        ++column.missing;
        continue;
      }
      column.least = std::min(column.least, cell);
      column.most = std::max(column.most, cell);
      if (!column.counts.empty())
        ++column.counts[static_cast<std::size_t>(cell)];
    }
  }
  AddSamples(table, is_training, columns);
  return columns;
}

bool LooksLikeIdentifier(const Column& column,
                         const ColumnStatistics& statistics,
                         std::int64_t rows) {
  if (column.overflowed) return true;
  const auto [values, distinct] = VarietyOf(statistics);
  if (column.format.kind == ColumnKind::kDate || distinct < kManyValues)
    return false;
  const std::string word = LastWord(column);
  const bool is_varied = distinct * 4 >= values;
  const bool has_the_name =
      IsOneOf(word, {"id", "uuid", "guid", "key", "identifier"});
  if (column.format.kind == ColumnKind::kText) {
    return distinct * 2 > values || (has_the_name && is_varied);
  }
  if (!std::ranges::all_of(statistics.sample,
                           [](float x) { return x == std::floor(x); })) {
    return false;
  }
  if (has_the_name) return is_varied;
  const double range =
      static_cast<double>(statistics.most) - statistics.least + 1;
  if (IsOneOf(word, {"number", "no", "nr", "num"}))
    return is_varied && range <= 2.0 * rows;
  const bool counts_rows =
      distinct == values && std::abs(range - rows) <= 0.1 * rows;
  return counts_rows && !IsOneOf(word, {"year", "month", "week", "day", "hour",
                                        "time", "t", "age", "x"});
}

bool LooksLikeFreeText(const Column& column,
                       const ColumnStatistics& statistics) {
  if (column.format.kind != ColumnKind::kText) return false;
  const auto [values, distinct] = VarietyOf(statistics);
  std::int64_t words = values;
  for (std::size_t i = 0; i < statistics.counts.size(); ++i) {
    words += statistics.counts[i] *
             std::ranges::count(column.spellings[i].text, ' ');
  }
  const bool has_the_name =
      IsOneOf(LastWord(column), {"comment", "comments", "note", "notes",
                                 "remark", "remarks", "description", "text"});
  if (has_the_name) return words >= 2 * values && distinct * 20 > values;
  return words >= 4 * values && distinct >= kManyValues &&
         distinct * 5 > values;
}

}  // namespace sconce::internal
