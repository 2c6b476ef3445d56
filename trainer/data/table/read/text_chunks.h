#ifndef SCONCE_TRAINER_DATA_TABLE_READ_TEXT_CHUNKS_H_
#define SCONCE_TRAINER_DATA_TABLE_READ_TEXT_CHUNKS_H_

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "sconce/base/byte_source.h"
#include "sconce/trainer/data/table/read/request.h"
#include "sconce/trainer/data/table/read/shards.h"

namespace sconce::internal {

// Whole rows of a text file, in UTF-8.
struct TextChunk {
  std::string text;
  std::int64_t first_line = 1;
  bool is_last = false;
};

// Cuts a text file into chunks, which threads can then parse at the same time.
class TextChunks {
 public:
  static absl::StatusOr<TextChunks> Open(const Shard& shard,
                                         const TableRequest& request);

  // Returns the next whole lines without taking them: about a chunk's worth,
  // and at least `lines` if there are so many within the limit on a row.
  absl::StatusOr<std::string_view> Peek(std::int64_t lines);

  // Takes the next chunk. `rows_end` says where the last whole row of a text
  // ends. The last chunk has the file's last rows that hold anything other than
  // `blanks`.
  absl::StatusOr<TextChunk> Take(
      absl::FunctionRef<std::size_t(std::string_view)> rows_end,
      std::string_view blanks);

  // Whether the last chunk has been taken.
  bool is_done() const { return is_done_; }

 private:
  TextChunks(ByteSource text, std::size_t chunk_bytes);

  absl::Status FillTo(std::size_t size);

  ByteSource text_;
  std::size_t chunk_bytes_;
  std::string buffer_;
  std::int64_t line_ = 1;
  bool ended_ = false;
  bool is_done_ = false;
};

// Returns where the last line of `text` ends that is sure to be whole.
std::size_t LinesEnd(std::string_view text);

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_DATA_TABLE_READ_TEXT_CHUNKS_H_
