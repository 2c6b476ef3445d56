// Finds the delimiter, header and footer of a table in text.

#ifndef SCONCE_TRAINER_DATA_TABLE_READ_LAYOUT_H_
#define SCONCE_TRAINER_DATA_TABLE_READ_LAYOUT_H_

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "absl/status/statusor.h"
#include "sconce/trainer/data/table/read/request.h"
#include "sconce/trainer/data/table/read/table_file.h"

namespace sconce::internal {

// The header is the row of `head` that has most of the requested names.
absl::StatusOr<Layout> FindLayout(std::string_view head,
                                  const TableRequest& request);

// Offsets in a file's last chunk. The footer lies between them.
struct Ending {
  std::size_t data_end = 0;
  std::size_t rows_end = 0;
  Footer footer = Footer::kNone;
};

absl::StatusOr<Ending> FindEnding(std::string_view text,
                                  std::int64_t first_line,
                                  const Layout& layout);

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_DATA_TABLE_READ_LAYOUT_H_
