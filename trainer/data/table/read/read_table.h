// Reads CSV, TSV, JSON Lines and Parquet files, as people save them, into
// 32-bit numbers.

#ifndef SCONCE_TRAINER_DATA_TABLE_READ_READ_TABLE_H_
#define SCONCE_TRAINER_DATA_TABLE_READ_READ_TABLE_H_

#include <span>

#include "absl/status/statusor.h"
#include "sconce/trainer/data/table/read/parsed_table.h"  // IWYU pragma: export
#include "sconce/trainer/data/table/read/request.h"
#include "sconce/trainer/data/table/read/shards.h"

namespace sconce::internal {

// Messages name the shard and the line, and leave the path to the caller.
absl::StatusOr<Table> ReadTable(std::span<const Shard> shards,
                                TableRequest request);

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_DATA_TABLE_READ_READ_TABLE_H_
