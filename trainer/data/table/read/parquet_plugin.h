// The border between Sconce and Arrow. Loading Arrow's libraries would slow the
// start of every program, so the code that uses them is a shared object, which
// parquet_file.cc loads when it is needed. Failures are thrown across the
// border as std::exception.

#ifndef SCONCE_TRAINER_DATA_TABLE_READ_PARQUET_PLUGIN_H_
#define SCONCE_TRAINER_DATA_TABLE_READ_PARQUET_PLUGIN_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace sconce::internal {

struct ParquetColumn {
  std::string name;
  bool is_nested = false;
  // Whether its values may have a decimal point.
  bool has_fractions = false;
};

// Consecutive rows of the selected columns. It may outlive its reader.
class ParquetBatch {
 public:
  virtual ~ParquetBatch() = default;

  virtual std::int64_t rows() const = 0;
  // Returns a column's values as text, which is empty for a null and lasts as
  // long as the batch. Lists and structs are written as JSON.
  virtual std::vector<std::string_view> Spell(int column) = 0;
};

class ParquetReader {
 public:
  virtual ~ParquetReader() = default;

  virtual const std::vector<ParquetColumn>& columns() const = 0;
  // Chooses the columns to read: in rising order.
  virtual void Select(const std::vector<int>& columns,
                      std::int64_t batch_rows) = 0;
  virtual std::int64_t rows() const = 0;
  // Returns null at the end.
  virtual std::unique_ptr<ParquetBatch> Next() = 0;
};

struct ParquetInput {
  std::int64_t size = 0;
  // Fills the span from an offset, and returns an error or an empty text.
  std::function<std::string(std::int64_t, std::span<char>)> read;
  // The most memory that the reader and its batches may hold at once.
  std::int64_t most_bytes = 0;
};

// The caller owns the result.
extern "C" ParquetReader* SconceOpenParquet(const ParquetInput& input);

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_DATA_TABLE_READ_PARQUET_PLUGIN_H_
