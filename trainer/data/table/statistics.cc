#include "sconce/trainer/data/table/statistics.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <string>

#include "absl/strings/ascii.h"
#include "sconce/trainer/data/table/values/words.h"

namespace sconce::internal {
namespace {

// Fewer values than this may well be categories, however rare each is.
constexpr std::int64_t kFewValues = 20;

void AddCells(const std::vector<const float*>& rows, std::size_t index,
              ColumnStatistics& column) {
  float least = column.least;
  float most = column.most;
  for (const float* const row : rows) {
    const float cell = row[index];
    if (std::isnan(cell)) {
      ++column.missing;
      continue;
    }
    least = std::min(least, cell);
    most = std::max(most, cell);
    if (!column.counts.empty()) ++column.counts[static_cast<std::size_t>(cell)];
  }
  column.least = least;
  column.most = most;
}

void AddSamples(const Table& table, RowFilter is_training, std::int64_t rows,
                std::vector<ColumnStatistics>& columns) {
  RowSampler sampler(
      std::clamp<std::int64_t>(500'000 / columns.size(), 256, 16'384), rows);
  for (std::int64_t row = 0; row < table.cells.rows(); ++row) {
    if (!sampler.TakesNext() || !is_training(row)) continue;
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
                                      RowFilter is_training) {
  std::vector<ColumnStatistics> columns(table.columns.size());
  for (std::size_t i = 0; i < columns.size(); ++i) {
    columns[i].counts.resize(table.columns[i].spellings.size());
  }
  // Sums of the distances from a target's first value do not cancel.
  std::vector<double> firsts(
      std::ranges::count(table.columns, true, &Column::is_target));
  const std::size_t width = table.cells.width();
  const std::int64_t run = 16'384 / width + 16;
  std::vector<float> cells(run * width);
  std::vector<const float*> chosen;
  std::int64_t rows = 0;
  for (std::int64_t first = 0; first < table.cells.rows(); first += run) {
    chosen.resize(std::min(run, table.cells.rows() - first));
    table.cells.CopyRows(first, std::ssize(chosen), cells.data());
    // Without a branch, which would often be mispredicted.
    std::size_t count = 0;
    for (std::size_t i = 0; i < chosen.size(); ++i) {
      chosen[count] = &cells[i * width];
      count += static_cast<std::size_t>(is_training(first + i));
    }
    chosen.resize(count);
    for (std::size_t i = 0; i < columns.size(); ++i)
      AddCells(chosen, i, columns[i]);
    for (std::size_t i = 0; i < firsts.size() && count > 0; ++i) {
      if (rows == 0) firsts[i] = table.columns[i].ValueIn(chosen[0], i);
      double sum = 0;
      double squares = 0;
      for (const float* const row : chosen) {
        const double distance = table.columns[i].ValueIn(row, i) - firsts[i];
        sum += distance;
        squares += distance * distance;
      }
      columns[i].mean += sum;
      columns[i].variance += squares;
    }
    rows += std::ssize(chosen);
  }
  for (std::size_t i = 0; i < firsts.size(); ++i) {
    const double shift = columns[i].mean / rows;
    columns[i].mean = firsts[i] + shift;
    columns[i].variance = columns[i].variance / rows - shift * shift;
  }
  AddSamples(table, is_training, rows, columns);
  return columns;
}

std::vector<ColumnStatistics> MeasureAll(const Table& table) {
  const auto every_row = [](std::int64_t /*row*/) { return true; };
  std::vector<ColumnStatistics> columns;
  for (const Column& column : table.columns) {
    if (!column.spellings.empty()) return Measure(table, every_row);
    columns.push_back(
        {.least = column.summary.least, .most = column.summary.most});
  }
  AddSamples(table, every_row, table.cells.rows(), columns);
  return columns;
}

bool LooksLikeIdentifier(const Column& column,
                         const ColumnStatistics& statistics,
                         std::int64_t rows) {
  if (column.overflowed) return true;
  const auto [values, distinct] = VarietyOf(statistics);
  if (column.format.kind == ColumnKind::kDate || distinct < kFewValues)
    return false;
  const std::string word = LastWord(column);
  const bool is_varied = distinct * 4 >= values;
  const bool has_the_name = NamesIdentifiers(column.name);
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
  // A name without a word, such as "#" or pandas' "Unnamed: 0", is none.
  return counts_rows &&
         (NameKey(column.name).starts_with("unnamed") ||
          std::ranges::none_of(column.name,
                               [](char c) {
                                 return absl::ascii_isalpha(c) ||
                                        !absl::ascii_isascii(c);
                               }) ||
          IsOneOf(word, {"index", "idx", "row", "rowid", "rownames", "rownum",
                         "obs", "record", "serial", "sno"}));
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
  return words >= 4 * values && distinct >= kFewValues && distinct * 5 > values;
}

}  // namespace sconce::internal
