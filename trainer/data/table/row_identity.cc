#include "sconce/trainer/data/table/row_identity.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_cat.h"
#include "sconce/trainer/data/hash.h"
#include "sconce/trainer/data/table/words.h"

namespace sconce::internal {
namespace {

// Hashes a column's cells by their values, and not by how this table holds
// them.
class CellHasher {
 public:
  CellHasher(const Table& table, std::size_t index, bool folds)
      : index_(index),
        origin_(table.columns[index].format.origin),
        name_(Hash(NameKey(table.columns[index].name))) {
    for (const Spelling& spelling : table.columns[index].spellings)
      spellings_.push_back(Hash(folds ? Fold(spelling.text) : spelling.text));
  }

  std::uint64_t operator()(const float* row) const {
    const float cell = row[index_];
    if (std::isnan(cell)) return name_;
    return Mix(name_, spellings_.empty()
                          ? std::bit_cast<std::uint64_t>(origin_ + cell)
                          : spellings_[static_cast<std::size_t>(cell)]);
  }

 private:
  std::size_t index_;
  double origin_;
  std::uint64_t name_;
  std::vector<std::uint64_t> spellings_;
};

// The order of the columns does not matter.
std::vector<std::uint64_t> HashRows(const Table& table,
                                    const std::vector<std::string>& names,
                                    bool folds) {
  absl::flat_hash_set<std::string> wanted;
  for (const std::string& name : names) wanted.insert(NameKey(name));
  std::vector<CellHasher> hashers;
  for (std::size_t i = 0; i < table.columns.size(); ++i) {
    if (wanted.contains(NameKey(table.columns[i].name)))
      hashers.emplace_back(table, i, folds);
  }
  std::vector<std::uint64_t> hashes(table.cells.rows());
  for (std::int64_t row = 0; row < table.cells.rows(); ++row) {
    for (const CellHasher& hasher : hashers)
      hashes[row] += hasher(table.cells.row(row));
  }
  return hashes;
}

std::vector<double> ValuesOf(const Table& table, std::size_t column) {
  std::vector<double> values(table.cells.rows());
  for (std::int64_t row = 0; row < table.cells.rows(); ++row)
    values[row] = table.cells.row(row)[column];
  return values;
}

// Whether the dates only rise, or only fall.
bool IsSeries(const Table& table, std::size_t column) {
  bool rises = true;
  bool falls = true;
  for (std::int64_t row = 1; row < table.cells.rows() && (rises || falls);
       ++row) {
    const float before = table.cells.row(row - 1)[column];
    rises &= before < table.cells.row(row)[column];
    falls &= before > table.cells.row(row)[column];
  }
  return table.columns[column].format.kind == ColumnKind::kDate &&
         (rises || falls);
}

}  // namespace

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
  if (const auto time = FindColumn(table, options.by.time)) {
    if (table.columns[*time].format.kind == ColumnKind::kText) {
      return absl::InvalidArgumentError(
          absl::StrCat("data.split_by_time: column ", Quoted(options.by.time),
                       " holds text, and not dates or numbers"));
    }
    identities.times = ValuesOf(table, *time);
  } else if (options.detect_series && options.by.group.empty()) {
    for (std::size_t i = 0;
         i < table.columns.size() && identities.times.empty(); ++i) {
      if (!IsSeries(table, i)) continue;
      identities.times = ValuesOf(table, i);
      notes.push_back(
          absl::StrCat("has one row for each ", Quoted(table.columns[i].name),
                       ", in order, so its latest rows are held out; "
                       "data.detect_series=false draws them at random"));
    }
  }
  return identities;
}

void AddContent(const Table& table, const FittedTable& fitted,
                DataContent& content) {
  const std::vector<std::string> identifying = IdentifyingColumns(fitted);
  const absl::flat_hash_set<std::string> in_keys(identifying.begin(),
                                                 identifying.end());
  std::vector<std::string> names = {fitted.target().name()};
  for (const FittedColumn& input : fitted.inputs()) {
    if (!input.categories().empty() || !in_keys.contains(input.name()))
      names.push_back(input.name());
  }
  content.digest =
      Hash(HashRows(table, names, /*folds=*/false), content.digest);
}

}  // namespace sconce::internal
