#include "sconce/trainer/data/table/row_identity.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>

#include "absl/container/flat_hash_set.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "sconce/base/status.h"
#include "sconce/trainer/data/hash.h"
#include "sconce/trainer/data/table/values/numbers.h"
#include "sconce/trainer/data/table/values/words.h"

namespace sconce::internal {
namespace {

std::vector<std::uint64_t> HashRows(const Table& table,
                                    const std::vector<std::string>& names,
                                    bool folds) {
  const RowHasher hasher(table, names, folds);
  std::vector<std::uint64_t> hashes(table.cells.rows());
  for (std::int64_t row = 0; row < table.cells.rows(); ++row)
    hashes[row] = hasher(table.cells.row(row));
  return hashes;
}

std::vector<double> ValuesOf(const Table& table, std::size_t column) {
  std::vector<double> values(table.cells.rows());
  for (std::int64_t row = 0; row < table.cells.rows(); ++row)
    values[row] = table.cells.row(row)[column];
  return values;
}

std::uint64_t HashSpelling(const std::string& text, const Column& column,
                           bool folds) {
  if (!folds && !column.is_target) return Hash(text);
  const std::optional<double> number =
      Pick(ParseQuantity(text).readings, column.format.convention);
  // A number has one key, whether a run reads it as an amount or a category.
  if (folds && number)
    return std::bit_cast<std::uint64_t>(
        std::abs(*number) < 0x1p24 ? static_cast<float>(*number) : *number);
  // A target of 0 and 1 is first read as numbers, and later as text.
  if (number == 0 || number == 1) return Hash(number == 0 ? "0" : "1");
  return Hash(folds ? Fold(text) : text);
}

bool HoldsTimes(const Column& column) {
  if (column.format.kind != ColumnKind::kNumber || column.is_target)
    return column.format.kind == ColumnKind::kDate;
  return IsOneOf(NameKey(column.name), {"timestamp", "time", "date", "year"});
}

// Whether nearly all times differ, and rise or fall. Real series have gaps, an
// hour that comes twice, or shards that are out of order.
bool IsSeries(const Table& table, std::size_t column) {
  if (!HoldsTimes(table.columns[column]) ||
      (table.cells.is_on_disk() &&
       table.columns[column].summary.count < table.cells.rows())) {
    return false;
  }
  const std::int64_t rows = std::min<std::int64_t>(table.cells.rows(), 1 << 16);
  absl::flat_hash_set<float> distinct;
  std::int64_t rises = 0;
  std::int64_t falls = 0;
  float before = std::numeric_limits<float>::quiet_NaN();
  for (std::int64_t row = 0; row < rows; ++row) {
    const float time = table.cells.row(row)[column];
    if (std::isnan(time)) continue;
    distinct.insert(time);
    rises += before < time;
    falls += before > time;
    before = time;
  }
  return 10 * std::min(std::max(rises, falls) + 1, std::ssize(distinct)) >=
         9 * rows;
}

// A row of a series that lacks its time takes that of the row before it.
void FillGaps(std::vector<double>& times) {
  double last = *std::ranges::find_if(
      times, [](double time) { return !std::isnan(time); });
  for (double& time : times) time = last = std::isnan(time) ? last : time;
}

}  // namespace

RowHasher::RowHasher(const Table& table, const std::vector<std::string>& names,
                     bool folds) {
  absl::flat_hash_set<std::string> wanted;
  for (const std::string& name : names) wanted.insert(NameKey(name));
  for (std::size_t i = 0; i < table.columns.size(); ++i) {
    const Column& column = table.columns[i];
    if (!wanted.contains(NameKey(column.name))) continue;
    Part& part = parts_.emplace_back(Part{.index = i,
                                          .origin = column.format.origin,
                                          .name = Hash(NameKey(column.name))});
    for (const Spelling& spelling : column.spellings)
      part.spellings.push_back(HashSpelling(spelling.text, column, folds));
  }
}

std::optional<std::size_t> FindColumn(const Table& table,
                                      std::string_view name) {
  auto found = std::ranges::find(table.columns, name, &Column::name);
  if (found == table.columns.end())
    found = std::ranges::find(
        table.columns, NameKey(name),
        [](const Column& column) { return NameKey(column.name); });
  if (name.empty() || found == table.columns.end()) return std::nullopt;
  return found - table.columns.begin();
}

std::vector<std::string> IdentifyingColumns(const FittedTable& fitted) {
  std::vector<std::string> names(fitted.identifying().begin(),
                                 fitted.identifying().end());
  if (names.empty()) {
    for (const FittedColumn& input : fitted.inputs())
      names.push_back(input.name());
  }
  return names;
}

const FittedColumn* FindFitted(const FittedTable& fitted,
                               std::string_view name) {
  for (const auto* const columns : {&fitted.inputs(), &fitted.unused()}) {
    const auto found = std::ranges::find(*columns, name, &FittedColumn::name);
    if (found != columns->end()) return &*found;
  }
  return nullptr;
}

std::vector<std::string> LostIdentifyingColumns(const FittedTable& former,
                                                const Table& table) {
  std::vector<std::string> names = IdentifyingColumns(former);
  std::erase_if(names, [&](const std::string& name) {
    const std::optional<std::size_t> index = FindColumn(table, name);
    if (!index || table.columns[*index].is_absent) return false;
    const FittedColumn* const fitted = FindFitted(former, name);
    return fitted == nullptr ||
           (fitted->kind() == static_cast<int>(ColumnKind::kDate)) ==
               (table.columns[*index].format.kind == ColumnKind::kDate);
  });
  return names;
}

absl::StatusOr<std::optional<std::size_t>> TimeColumn(
    const Table& table, const RowIdentityOptions& options,
    std::vector<std::string>& notes) {
  if (const auto time = FindColumn(table, options.by.time)) {
    if (table.columns[*time].format.kind != ColumnKind::kText) return time;
    return absl::InvalidArgumentError(
        absl::StrCat("data.split_by_time: column ", Quoted(options.by.time),
                     " holds text, and not dates or numbers"));
  }
  if (!options.detect_series || !options.by.group.empty()) return std::nullopt;
  for (std::size_t i = 0; i < table.columns.size(); ++i) {
    if (!IsSeries(table, i)) continue;
    notes.push_back(
        absl::StrCat("has one row for each ", Quoted(table.columns[i].name),
                     ", in order, so its latest rows are held out; "
                     "data.detect_series=false draws them at random"));
    return i;
  }
  return std::nullopt;
}

absl::StatusOr<SampleIdentities> IdentifyRows(const Table& table,
                                              const RowIdentityOptions& options,
                                              std::vector<std::string>& notes) {
  SampleIdentities identities = {
      .keys = HashRows(table, options.identifying, /*folds=*/true)};
  identities.content.digest = Hash(identities.keys);
  const std::optional<std::size_t> target = FindColumn(table, options.target);
  if (target && table.columns[*target].format.kind == ColumnKind::kText)
    identities.classes = HashRows(table, {options.target}, /*folds=*/true);
  if (const auto group = FindColumn(table, options.by.group)) {
    identities.groups = HashRows(table, {options.by.group}, /*folds=*/true);
    // A row without a group is one of its own.
    for (std::int64_t row = 0; row < table.cells.rows(); ++row) {
      if (std::isnan(table.cells.row(row)[*group]))
        identities.groups[row] = identities.keys[row];
    }
  }
  ABSL_ASSIGN_OR_RETURN(const auto time, TimeColumn(table, options, notes));
  if (time) identities.times = ValuesOf(table, *time);
  if (time && options.by.time.empty()) FillGaps(identities.times);
  return identities;
}

void AddContent(const Table& table, const FittedTable& fitted,
                DataContent& content) {
  const std::vector<std::string> identifying = IdentifyingColumns(fitted);
  const absl::flat_hash_set<std::string> in_keys(identifying.begin(),
                                                 identifying.end());
  std::vector<std::string> names = {fitted.target().name()};
  for (const FittedColumn& target : fitted.extra_targets())
    names.push_back(target.name());
  for (const FittedColumn& input : fitted.inputs()) {
    if (!input.categories().empty() || !in_keys.contains(input.name()))
      names.push_back(input.name());
  }
  content.digest =
      Hash(HashRows(table, names, /*folds=*/false), content.digest);
}

DataContent ContentOf(const Table& table, const FittedTable& fitted) {
  std::vector<std::string> names = IdentifyingColumns(fitted);
  names.push_back(fitted.target().name());
  for (const auto* const columns :
       {&fitted.extra_targets(), &fitted.inputs()}) {
    for (const FittedColumn& column : *columns) names.push_back(column.name());
  }
  if (fitted.streams() && !fitted.split_rules().empty())
    names.push_back(fitted.split_rules().rbegin()->column());
  const RowHasher hasher(table, names, /*folds=*/false);
  DataContent content;
  OrThrow(table.cells.ForEachRun(
      [&](std::int64_t first, std::int64_t count, const float* cells) {
        std::uint64_t sum = 0;
        for (std::int64_t i = 0; i < count; ++i)
          sum += Mix(first + i, hasher(cells + i * table.cells.width()));
        return SerialPart([&content, sum] {
          content.digest += sum;
          return absl::OkStatus();
        });
      }));
  return content;
}

}  // namespace sconce::internal
