// Finds a table's columns by name.

#ifndef SCONCE_TRAINER_DATA_TABLE_READ_COLUMNS_H_
#define SCONCE_TRAINER_DATA_TABLE_READ_COLUMNS_H_

#include <cstddef>
#include <vector>

#include "absl/status/statusor.h"
#include "sconce/trainer/data/table/read/request.h"
#include "sconce/trainer/data/table/read/table_file.h"

namespace sconce::internal {

struct SelectedColumn : ColumnRequest {
  // The position of a column that is not required, and that the file lacks.
  static constexpr std::size_t kAbsent = -1;

  // Among a row's cells.
  std::size_t position = 0;
};

// Names the columns of a file without a header. Inputs to predict for may lack
// the targets' columns.
absl::Status NumberColumns(const TableRequest& request, Layout& layout);

// Returns the requested columns in their order, and then any others in the
// file's. One shard among several may lack a column that is to be dropped.
absl::StatusOr<std::vector<SelectedColumn>> SelectColumns(
    const Layout& layout, const TableRequest& request, bool is_shard);

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_DATA_TABLE_READ_COLUMNS_H_
