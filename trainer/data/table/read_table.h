// Reads a CSV or TSV file, as people save them, into 32-bit numbers.

#ifndef SCONCE_TRAINER_DATA_TABLE_READ_TABLE_H_
#define SCONCE_TRAINER_DATA_TABLE_READ_TABLE_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "sconce/trainer/data/table/request.h"
#include "sconce/trainer/data/table/text_source.h"

namespace sconce::internal {

// Rows of equal width. It grows by blocks, so that nothing is ever copied.
class Cells {
 public:
  explicit Cells(std::size_t width = 0);

  std::int64_t rows() const { return rows_; }
  const float* row(std::int64_t index) const { return At(index); }

  // Room for a row, which counts once it is committed.
  float* Draft();
  void Commit() { ++rows_; }

 private:
  float* At(std::int64_t index) const {
    return blocks_[index >> shift_].get() +
           (index & ((1 << shift_) - 1)) * width_;
  }

  std::size_t width_;
  int shift_;
  std::int64_t rows_ = 0;
  std::vector<std::unique_ptr<float[]>> blocks_;
};

struct Spelling {
  std::string text;
  // Of its first use.
  std::int64_t line = 0;
};

struct Column {
  std::string name;
  CellFormat format;
  // Whether the request gave its kind.
  bool is_declared = false;
  // A text column's cells are indices of these.
  std::vector<Spelling> spellings;
  // It had too many spellings to keep, and the rest are read as missing.
  bool overflowed = false;
};

struct Table {
  // As SelectColumns orders them.
  std::vector<Column> columns;
  // A number or a date, less its column's origin; NaN where it is missing.
  Cells cells;
  char delimiter = ',';
  // The file's columns, whether they were read or not.
  std::size_t width = 0;
  std::vector<std::string> notes;
  std::vector<std::string> warnings;
};

// Messages name the line, and leave the file to the caller.
absl::StatusOr<Table> ReadTable(const SourceOpener& open_bytes,
                                const TableRequest& request);

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_DATA_TABLE_READ_TABLE_H_
