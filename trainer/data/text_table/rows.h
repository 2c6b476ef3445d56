// Reads the cells of a table as they are written. Errors are thrown, and leave
// the path to the caller.

#ifndef SCONCE_TRAINER_DATA_TEXT_TABLE_ROWS_H_
#define SCONCE_TRAINER_DATA_TEXT_TABLE_ROWS_H_

#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "sconce/trainer/data/text_table/text_table.pb.h"

namespace sconce::internal::text_table {

struct Column {
  // The config's field, and the name that it holds. A column without a name has
  // only empty cells.
  std::string field;
  std::string name;
};

struct Cell {
  // It throws unless the cell is plain text.
  const std::string& Text() const;
  // It throws unless the cell is a list, which in a CSV is written as JSON.
  nlohmann::ordered_json List() const;
  bool IsList() const;

  std::string field;
  std::string content;
  // Whether the file had a list or an object here, which `content` has as JSON.
  bool is_nested = false;
};

// Calls `take` with a cell for each column, and the row's place, which it puts
// before what `take` throws. A folder or glob at `path` leaves out the config's
// held-out files.
void ForEachRow(
    const TextTableConfig& config, const std::string& path,
    const std::vector<Column>& columns,
    absl::FunctionRef<void(const std::vector<Cell>&, const std::string&)> take);

}  // namespace sconce::internal::text_table

#endif  // SCONCE_TRAINER_DATA_TEXT_TABLE_ROWS_H_
