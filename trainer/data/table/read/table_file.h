// What each format of table provides: its columns' names, and its rows as text.

#ifndef SCONCE_TRAINER_DATA_TABLE_READ_TABLE_FILE_H_
#define SCONCE_TRAINER_DATA_TABLE_READ_TABLE_FILE_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "sconce/trainer/data/table/read/records.h"

namespace sconce::internal {

struct Layout {
  char delimiter = ',';
  // 0 without a header.
  std::int64_t header_line = 0;
  // The last line before the data.
  std::int64_t lines_above = 0;
  std::vector<std::string> names;
  // Cells in a row. A delimiter at the end of each makes it differ from the
  // number of names.
  std::size_t width = 0;
  std::vector<std::string> notes;
  std::vector<std::string> warnings;
};

// What the last rows of a file say that they are.
enum class Footer : std::uint8_t { kNone, kSums, kMeans };

// Consecutive rows of a file. Each chunk may be read by another thread.
class RowChunk {
 public:
  virtual ~RowChunk() = default;

  // Returns null at the end. A row without a problem has a cell for each name,
  // and lasts until the next call.
  virtual absl::StatusOr<const Record*> Next() = 0;

  // A quicker way to a row that has only plain numbers, as many as
  // `conventions` has. Returns its line, or else 0 and leaves the row to Next.
  virtual std::int64_t NextNumbers(std::span<const int> /*conventions*/,
                                   double* /*values*/) {
    return 0;
  }

  virtual Footer footer() const { return Footer::kNone; }
};

class TableFile {
 public:
  virtual ~TableFile() = default;

  virtual const Layout& layout() const = 0;

  // Returns null at the end. Cells that are not `wanted`, which is the same at
  // each call, may be left empty. A chunk may outlive its file.
  virtual absl::StatusOr<std::unique_ptr<RowChunk>> Next(
      const std::vector<bool>& wanted) = 0;
};

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_DATA_TABLE_READ_TABLE_FILE_H_
