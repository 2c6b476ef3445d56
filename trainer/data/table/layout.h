// Finds a table's delimiter and header, and its columns by name.

#ifndef SCONCE_TRAINER_DATA_TABLE_LAYOUT_H_
#define SCONCE_TRAINER_DATA_TABLE_LAYOUT_H_

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "sconce/trainer/data/table/request.h"
#include "sconce/trainer/data/table/text_source.h"

namespace sconce::internal {

struct Layout {
  char delimiter = ',';
  // 0 without a header.
  std::int64_t header_line = 0;
  // Whether anything stands above the header.
  bool has_title = false;
  std::vector<std::string> names;
  // Cells in a row. A delimiter at the end of each makes it differ from the
  // number of names.
  std::size_t width = 0;
};

// The header is the row near the top that has most of the requested names.
absl::StatusOr<Layout> FindLayout(const SourceOpener& open_text,
                                  const TableRequest& request);

struct SelectedColumn : ColumnRequest {
  // Among a row's cells.
  std::size_t position = 0;
};

// The requested columns in their order, and then any others in the file's.
absl::StatusOr<std::vector<SelectedColumn>> SelectColumns(
    const Layout& layout, const TableRequest& request);

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_DATA_TABLE_LAYOUT_H_
