// Splits delimited text into records of cells.

#ifndef SCONCE_TRAINER_DATA_TABLE_READ_RECORDS_H_
#define SCONCE_TRAINER_DATA_TABLE_READ_RECORDS_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace sconce::internal {

inline constexpr std::size_t kMostCellBytes = 1 << 20;
inline constexpr std::size_t kMostRecordBytes = 64 << 20;
inline constexpr std::size_t kMostColumns = 100'000;
// The room that a reader adds to its text, so that scans can take many bytes at
// once.
inline constexpr std::size_t kSlack = 48;

struct Record {
  // Without quotes and padding. They last until the reader's next call.
  std::vector<std::string_view> cells;
  // Where it starts, from 1.
  std::int64_t line = 0;
  // Why the cells cannot be trusted; empty if they can.
  std::string problem;
  // The positions of the cells that hold a list or an object, in a verbatim
  // reading.
  // NOLINTNEXTLINE(readability-redundant-member-init): it may be left out.
  std::vector<std::size_t> nested = {};
};

// Reads RFC 4180 with any line ends, and with spaces around cells.
class RecordReader {
 public:
  // Unless `is_whole`, the text may end within a record, which is then not
  // read.
  RecordReader(std::string text, char delimiter, std::int64_t first_line = 1,
               bool is_whole = true);

  // Moves to the next record, which may be blank. Returns false at the end.
  absl::StatusOr<bool> Next();
  // Takes the next record, and returns its line, if ParsePlainRow can read it.
  // Otherwise it returns 0. The text must be whole.
  std::int64_t NextNumbers(std::string_view marks, double* values);
  // Leaves the spaces around each cell's text.
  void KeepPadding() { keeps_padding_ = true; }

  Record& record() { return record_; }
  bool IsBlank() const;

  // Where the next record starts.
  std::size_t offset() const { return begin_; }
  std::int64_t line() const { return line_; }

 private:
  enum class Outcome : std::uint8_t { kDone, kNeedsMore, kNotQuoted };

  const char* FindStop(const char* at) const;
  bool Split();
  Outcome SplitQuoted(const char*& at, std::int64_t& breaks);
  absl::Status CheckLimits(std::size_t bytes) const;

  char delimiter_;
  std::array<bool, 256> stops_ = {};
  std::array<bool, 256> pads_ = {};
  // A line feed stands at `end_`, so that scans need no bounds.
  std::string buffer_;
  std::size_t begin_ = 0;
  std::size_t end_;
  bool is_whole_;
  std::int64_t line_;
  Record record_;
  bool quoted_ = false;
  bool keeps_padding_ = false;
  std::deque<std::string> unescaped_;
};

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_DATA_TABLE_READ_RECORDS_H_
