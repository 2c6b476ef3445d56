#include "sconce/trainer/data/table/read/read_table.h"

#include <algorithm>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "sconce/trainer/data/table/read/doubts.h"
#include "sconce/trainer/data/table/read/load.h"
#include "sconce/trainer/data/table/read/shard_reader.h"
#include "sconce/trainer/data/table/read/survey.h"
#include "sconce/trainer/data/table/values/words.h"

namespace sconce::internal {
namespace {

// Adds up to `most_rows` rows to the surveys, and returns whether that was all.
absl::StatusOr<bool> Survey(ShardReader& reader, const TableRequest& request,
                            std::int64_t most_rows,
                            std::vector<ColumnSurvey>& surveys) {
  while (true) {
    ABSL_ASSIGN_OR_RETURN(const ShardChunk chunk, reader.Next());
    if (chunk.rows == nullptr) return true;
    Place place = {.label = chunk.shard->label};
    while (chunk.rows->footer() == Footer::kNone) {
      const absl::StatusOr<const Record*> row = chunk.rows->Next();
      ABSL_RETURN_IF_ERROR(chunk.shard->Blame(row.status()));
      if (*row == nullptr) break;
      if (most_rows-- == 0) return false;
      place.line = (*row)->line;
      for (std::size_t i = 0; i < surveys.size() && (*row)->problem.empty();
           ++i) {
        const std::size_t position = chunk.shard->positions[i];
        if (position != SelectedColumn::kAbsent)
          surveys[i].Add((*row)->cells[position], place, request);
      }
    }
  }
}

void DescribeLayout(const Layout& layout, const TableRequest& request,
                    Table& table) {
  table.delimiter = layout.delimiter;
  table.width = layout.names.size();
  table.notes = layout.notes;
  const auto unnamed = std::ranges::find(layout.names, "");
  const bool is_trailing =
      std::ranges::count(layout.names, "") == layout.names.end() - unnamed;
  if (!request.trained && unnamed != layout.names.end()) {
    (is_trailing ? table.notes : table.warnings)
        .push_back(
            absl::StrCat("left out the columns without a name, first column ",
                         unnamed - layout.names.begin() + 1));
  }
  for (const Column& column : table.columns) {
    if (!column.format.serial_days) continue;
    table.notes.push_back(absl::StrCat("column ", Quoted(column.name),
                                       " is read as a spreadsheet's dates"));
  }
}

// The first rows nearly always show the formats, and then one pass is enough.
// Otherwise more rows decide, and all do once a cell has contradicted those.
absl::StatusOr<Table> SurveyAndLoad(std::span<const Shard> shards,
                                    const TableRequest& request,
                                    const std::vector<std::string>& json_keys) {
  constexpr std::int64_t kAllRows = std::int64_t{1} << 56;
  for (std::int64_t most_rows = 0;; most_rows *= 32) {
    ABSL_ASSIGN_OR_RETURN(ShardReader first,
                          ShardReader::Open(shards, request, json_keys));
    const Layout& layout = first.layout();
    const std::vector<ColumnRequest> columns(first.columns().begin(),
                                             first.columns().end());
    if (most_rows == 0)
      most_rows = std::clamp<std::int64_t>(200'000 / columns.size(), 20, 2000);
    std::vector<ColumnSurvey> surveys(columns.size());
    ABSL_ASSIGN_OR_RETURN(const bool is_whole,
                          Survey(first, request, most_rows, surveys));
    // A file of one column shows no delimiter of its own.
    absl::StatusOr<Formats> formats = ChooseFormats(
        columns, surveys, request,
        request.trained && layout.width == 1 ? request.trained->delimiter
                                             : layout.delimiter);
    surveys.clear();
    if (!is_whole && !(formats.ok() && formats->is_clear)) continue;
    ABSL_RETURN_IF_ERROR(formats.status());
    ABSL_ASSIGN_OR_RETURN(ShardReader second,
                          ShardReader::Open(shards, request, json_keys));
    if (second.columns().size() != columns.size())
      return absl::AbortedError("changed while it was read");
    ABSL_ASSIGN_OR_RETURN(
        std::optional<Table> table,
        LoadTable(second, request, *std::move(formats), !is_whole));
    most_rows = kAllRows;
    if (!table) continue;
    for (std::size_t i = 0; i < columns.size(); ++i) {
      table->columns[i].is_absent =
          second.columns()[i].position == SelectedColumn::kAbsent;
    }
    DescribeLayout(layout, request, *table);
    return *std::move(table);
  }
}

// The first lines of JSON nearly always have every key.
absl::StatusOr<Table> FindKeysAndLoad(std::span<const Shard> shards,
                                      const TableRequest& request) {
  ABSL_ASSIGN_OR_RETURN(std::vector<std::string> keys,
                        JsonKeysOf(shards, request, /*of_all_lines=*/false));
  // Many keys are often new in each line, and may pass the limit.
  if (keys.empty() ||
      (keys.size() < 1000 && ShardReader::Open(shards, request, keys).ok())) {
    absl::StatusOr<Table> table = SurveyAndLoad(shards, request, keys);
    if (!absl::IsAborted(table.status())) return table;
  }
  ABSL_ASSIGN_OR_RETURN(keys,
                        JsonKeysOf(shards, request, /*of_all_lines=*/true));
  return SurveyAndLoad(shards, request, keys);
}

// An input that a model never saw missing is not missing by chance in every
// row.
absl::Status CheckNotEmpty(const Table& table, std::size_t index) {
  const Column& column = table.columns[index];
  const bool is_empty = column.format.kind == ColumnKind::kText
                            ? column.spellings.empty()
                            : column.summary.count == 0;
  if (!is_empty || table.cells.rows() == 1) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat(
      "column ", Quoted(column.name), " has no value in any of the ",
      table.cells.rows(), " rows, but had one in every training row"));
}

}  // namespace

absl::StatusOr<Table> ReadTable(std::span<const Shard> shards,
                                TableRequest request) {
  // The numbers of JSON and Parquet leave nothing to detect.
  if (request.decimal == kUnsettled &&
      std::ranges::any_of(shards, [](const Shard& shard) {
        return shard.format != TableFormat::kDelimited;
      })) {
    request.decimal = kDecimalPoint;
  }
  ABSL_ASSIGN_OR_RETURN(Table table, FindKeysAndLoad(shards, request));
  if (table.cells.rows() == 0) {
    return absl::InvalidArgumentError(table.warnings.empty()
                                          ? "has no rows of data"
                                          : "has no rows to use: " +
                                                table.warnings.back());
  }
  for (std::size_t i = 0; i < table.columns.size(); ++i) {
    ABSL_RETURN_IF_ERROR(CheckNotation(table.columns[i]));
    if (request.keep_every_row && request.columns[i].was_complete)
      ABSL_RETURN_IF_ERROR(CheckNotEmpty(table, i));
  }
  // The cells of a lone target of 0 and 1 are their own spellings' indices.
  Column& target = table.columns[0];
  if (target.is_target && !request.is_version_1 && !target.is_declared &&
      target.is_binary() &&
      std::ranges::count(table.columns, true, &Column::is_target) == 1) {
    target.format.kind = ColumnKind::kText;
    target.spellings = {{.text = "0"}, {.text = "1"}};
  }
  return table;
}

}  // namespace sconce::internal
