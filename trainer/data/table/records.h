// Splits delimited text into records of cells.

#ifndef SCONCE_TRAINER_DATA_TABLE_RECORDS_H_
#define SCONCE_TRAINER_DATA_TABLE_RECORDS_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "sconce/trainer/data/table/text_source.h"

namespace sconce::internal {

inline constexpr std::size_t kMostCellBytes = 1 << 20;
inline constexpr std::size_t kMostRecordBytes = 64 << 20;
inline constexpr std::size_t kMostColumns = 100'000;

struct Record {
  // Without quotes and padding. They last until the reader's next call.
  std::vector<std::string_view> cells;
  // Where it starts, from 1.
  std::int64_t line = 0;
  // Why the cells cannot be trusted; empty if they can.
  std::string problem;
};

// Records of several cells, all of them empty.
struct EmptyRows {
  std::int64_t count = 0;
  std::int64_t first_line = 0;
};

// "line N: CAUSE".
absl::Status ErrorAt(std::int64_t line, std::string_view cause);

// Reads RFC 4180 with any line ends, and with spaces around cells.
class RecordReader {
 public:
  RecordReader(ByteSource text, char delimiter,
               std::size_t buffer_size = 1 << 16);

  // Moves to the next record that is not blank; false at the end.
  absl::StatusOr<bool> Next();
  Record& record() { return record_; }

  // Those that Next passed over as blank.
  EmptyRows& empty_rows() { return empty_rows_; }

 private:
  enum class Outcome { kDone, kNeedsMore, kNotQuoted };

  const char* FindStop(const char* at) const;
  bool Split();
  Outcome SplitQuoted(const char*& at, std::int64_t& breaks);
  bool IsBlank() const;
  absl::Status CheckLimits(std::size_t bytes) const;
  absl::Status Refill();

  ByteSource text_;
  char delimiter_;
  std::array<bool, 256> stops_ = {};
  std::array<bool, 256> pads_ = {};
  // A line feed stands at `end_`, so that scans need no bounds.
  std::string buffer_;
  std::size_t begin_ = 0;
  std::size_t end_ = 0;
  bool ended_ = false;
  absl::Status error_;
  std::int64_t line_ = 1;
  Record record_;
  EmptyRows empty_rows_;
  bool quoted_ = false;
  std::deque<std::string> unescaped_;
};

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_DATA_TABLE_RECORDS_H_
