#ifndef SCONCE_TRAINER_DATA_TABLE_READ_SHARD_READER_H_
#define SCONCE_TRAINER_DATA_TABLE_READ_SHARD_READER_H_

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "sconce/trainer/data/table/read/columns.h"
#include "sconce/trainer/data/table/read/shards.h"
#include "sconce/trainer/data/table/read/table_file.h"

namespace sconce::internal {

// What the chunks of one file share.
struct ShardInfo {
  // Puts the file's name before an error, if the table has several.
  absl::Status Blame(const absl::Status& status) const;

  // Empty, or such as "part-2.csv: ".
  std::string prefix;
  // For the Place of a row.
  std::shared_ptr<const std::string> label;
  // Of the table's columns among a row's cells. May be kAbsent.
  std::vector<std::size_t> positions;
  // The number of the file's columns.
  std::size_t width = 0;
};

struct ShardChunk {
  std::unique_ptr<RowChunk> rows;
  std::shared_ptr<const ShardInfo> shard;
};

// Makes one pass over a table's files. The first that has rows or a header
// decides the columns, which the others may have in any order.
class ShardReader {
 public:
  // `shards` must outlive the reader, and so must `json_keys`, which are the
  // columns of the files in JSON Lines.
  static absl::StatusOr<ShardReader> Open(
      std::span<const Shard> shards, const TableRequest& request,
      const std::vector<std::string>& json_keys);

  // Of the first file.
  const Layout& layout() const { return layout_; }
  const std::vector<SelectedColumn>& columns() const { return columns_; }

  // Its `rows` are null at the end.
  absl::StatusOr<ShardChunk> Next();

  // What the files that were opened so far have to report.
  const std::vector<std::string>& warnings() const { return warnings_; }

 private:
  ShardReader(std::span<const Shard> shards, TableRequest request,
              const std::vector<std::string>& json_keys)
      : rest_(shards),
        has_several_(shards.size() > 1),
        request_(std::move(request)),
        json_keys_(json_keys) {}

  absl::Status OpenNext();
  absl::Status OpenFile(const Shard& shard, ShardInfo& info);

  std::span<const Shard> rest_;
  bool has_several_;
  // After the first file, it names all of the columns.
  TableRequest request_;
  const std::vector<std::string>& json_keys_;
  Layout layout_;
  std::vector<SelectedColumn> columns_;
  std::unique_ptr<TableFile> file_;
  std::shared_ptr<const ShardInfo> info_;
  std::vector<bool> wanted_;
  std::vector<std::string> warnings_;
};

// Returns the keys in the first lines of the files in JSON Lines, or in all.
absl::StatusOr<std::vector<std::string>> JsonKeysOf(
    std::span<const Shard> shards, const TableRequest& request,
    bool of_all_lines);

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_DATA_TABLE_READ_SHARD_READER_H_
