// Finds and opens the files of a table.

#ifndef SCONCE_TRAINER_DATA_TABLE_READ_SHARDS_H_
#define SCONCE_TRAINER_DATA_TABLE_READ_SHARDS_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "sconce/base/byte_source.h"
#include "sconce/base/file_system.h"

namespace sconce::internal {

inline constexpr std::size_t kMostShards = 1'000'000;

enum class TableFormat : std::uint8_t { kDelimited, kJsonLines, kParquet };

struct Shard {
  // Its path within the folder, for messages. Empty for a file named alone.
  std::string name;
  TableFormat format = TableFormat::kDelimited;
  std::function<absl::StatusOr<std::shared_ptr<const ReadableFile>>()> open;
};

// Returns the file at `path`, the tables in and below that folder, or the files
// that match that glob, with "part-2" before "part-10". A folder or glob leaves
// out the files that any of `others` stands for.
absl::StatusOr<std::vector<Shard>> ListShards(
    const std::string& path, std::span<const std::string> others = {});

// `bytes` must outlive the shard.
Shard ShardInMemory(std::string_view bytes,
                    TableFormat format = TableFormat::kDelimited);

// Returns `given`, or else 200 times the file's size and at least 256 MiB.
std::uint64_t MostUnpackedBytes(const ReadableFile& file,
                                std::optional<std::uint64_t> given);
absl::Status UnpacksToMoreThan(std::uint64_t most);

// Returns a text file's bytes, unpacked within that limit if they are gzipped.
absl::StatusOr<ByteSource> OpenBytes(const Shard& shard,
                                     std::optional<std::uint64_t> given);

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_DATA_TABLE_READ_SHARDS_H_
