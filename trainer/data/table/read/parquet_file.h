#ifndef SCONCE_TRAINER_DATA_TABLE_READ_PARQUET_FILE_H_
#define SCONCE_TRAINER_DATA_TABLE_READ_PARQUET_FILE_H_

#include <memory>

#include "absl/status/statusor.h"
#include "sconce/trainer/data/table/read/request.h"
#include "sconce/trainer/data/table/read/shards.h"
#include "sconce/trainer/data/table/read/table_file.h"

namespace sconce::internal {

// Opens a Parquet file, whose rows are numbered from 1 as if they were lines.
// The first call loads Arrow.
absl::StatusOr<std::unique_ptr<TableFile>> OpenParquetFile(
    const Shard& shard, const TableRequest& request);

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_DATA_TABLE_READ_PARQUET_FILE_H_
