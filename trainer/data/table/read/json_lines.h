// Reads a table with a JSON object in each line, whose keys are the columns.

#ifndef SCONCE_TRAINER_DATA_TABLE_READ_JSON_LINES_H_
#define SCONCE_TRAINER_DATA_TABLE_READ_JSON_LINES_H_

#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "sconce/trainer/data/table/read/request.h"
#include "sconce/trainer/data/table/read/shards.h"
#include "sconce/trainer/data/table/read/table_file.h"

namespace sconce::internal {

// Adds the keys that are new to `keys`: those of the first lines, or of all.
absl::Status CollectJsonKeys(const Shard& shard, const TableRequest& request,
                             bool of_all_lines, std::vector<std::string>& keys);

// A key that a line lacks gives an empty cell. One that is not among `keys`
// makes its chunk fail as Aborted.
absl::StatusOr<std::unique_ptr<TableFile>> OpenJsonLines(
    const Shard& shard, const TableRequest& request,
    const std::vector<std::string>& keys);

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_DATA_TABLE_READ_JSON_LINES_H_
