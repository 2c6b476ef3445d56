// What the tests of the table readers share.

#ifndef SCONCE_TRAINER_TESTING_TABLES_H_
#define SCONCE_TRAINER_TESTING_TABLES_H_

#include <cmath>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "sconce/trainer/data/table/read/read_table.h"

namespace sconce::internal {

// Reads with the target "y", unless the request has columns.
inline absl::StatusOr<Table> Read(const std::vector<Shard>& shards,
                                  TableRequest request = {}) {
  if (request.columns.empty())
    request.columns = {
        {.name = "y", .field = "data.target", .is_target = true}};
  return ReadTable(shards, request);
}

inline absl::StatusOr<Table> Read(std::string_view text,
                                  const TableRequest& request = {}) {
  return Read(std::vector{ShardInMemory(text)}, request);
}

inline std::string ShowCell(const Column& column, const float* row,
                            std::size_t index) {
  if (std::isnan(row[index])) return "_";
  if (column.format.kind != ColumnKind::kText)
    return absl::StrFormat("%.10g", column.ValueIn(row, index));
  return "'" + column.spellings[static_cast<std::size_t>(row[index])].text +
         "'";
}

// Returns the cells, with the target first and " / " between rows; or the
// error.
inline std::string Show(const absl::StatusOr<Table>& table) {
  if (!table.ok()) return std::string(table.status().message());
  std::string shown;
  for (std::int64_t row = 0; row < table->cells.rows(); ++row) {
    for (std::size_t i = 0; i < table->columns.size(); ++i) {
      absl::StrAppend(&shown, row > 0 && i == 0 ? " /" : "",
                      shown.empty() ? "" : " ",
                      ShowCell(table->columns[i], table->cells.row(row), i));
    }
  }
  return shown;
}

inline std::string Repeat(std::string_view text, int count) {
  return absl::StrJoin(std::vector(count, text), "");
}

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_TESTING_TABLES_H_
