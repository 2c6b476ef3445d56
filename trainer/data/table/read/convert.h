// Turns a chunk of rows into numbers, on any thread.

#ifndef SCONCE_TRAINER_DATA_TABLE_READ_CONVERT_H_
#define SCONCE_TRAINER_DATA_TABLE_READ_CONVERT_H_

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "sconce/trainer/data/table/read/parsed_table.h"
#include "sconce/trainer/data/table/read/shard_reader.h"

namespace sconce::internal {

// What is the same for every chunk.
struct Conversion {
  const TableRequest& request;
  std::span<const SelectedColumn> requested;
  // Only their names, formats and remainders are read.
  std::vector<Column> columns;
  std::size_t row_width = 0;
  // Whether a cell that contradicts the formats means that they are wrong.
  bool is_tentative = false;
  // As in Formats.
  std::vector<std::size_t> possible_codes;
};

struct ConvertedChunk {
  struct Word {
    std::string text;
    std::int64_t line = 0;
  };

  // Rows as in Table, but a text column's cells are indices of its `words`.
  std::vector<float> values;
  std::vector<std::int64_t> lines;
  std::vector<std::vector<Word>> words;
  std::vector<Summary> summaries;

  // Of the first row, whether that is kept or not.
  std::int64_t first_line = 0;

  // Unless the request skips bad rows, the first ends the chunk.
  std::int64_t bad_rows = 0;
  std::int64_t first_bad_line = 0;
  std::string cause;
  // Each starts with ", ".
  std::string remedies;
  // Whether a cell contradicted tentative formats, which also ends it.
  bool contradicts = false;
  absl::Status error;
};

ConvertedChunk Convert(const ShardChunk& chunk, const Conversion& conversion);

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_DATA_TABLE_READ_CONVERT_H_
