#ifndef SCONCE_TRAINER_DATA_TABLE_READ_DELIMITED_FILE_H_
#define SCONCE_TRAINER_DATA_TABLE_READ_DELIMITED_FILE_H_

#include <memory>

#include "absl/status/statusor.h"
#include "sconce/trainer/data/table/read/request.h"
#include "sconce/trainer/data/table/read/shards.h"
#include "sconce/trainer/data/table/read/table_file.h"

namespace sconce::internal {

// Opens a CSV or TSV file. Summaries at its end come as a chunk of their own.
absl::StatusOr<std::unique_ptr<TableFile>> OpenDelimitedFile(
    const Shard& shard, const TableRequest& request);

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_DATA_TABLE_READ_DELIMITED_FILE_H_
