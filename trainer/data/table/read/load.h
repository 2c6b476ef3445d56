#ifndef SCONCE_TRAINER_DATA_TABLE_READ_LOAD_H_
#define SCONCE_TRAINER_DATA_TABLE_READ_LOAD_H_

#include <optional>

#include "absl/status/statusor.h"
#include "sconce/trainer/data/table/read/parsed_table.h"
#include "sconce/trainer/data/table/read/shard_reader.h"
#include "sconce/trainer/data/table/read/survey.h"

namespace sconce::internal {

// Converts the chunks on all cores, and joins them in order. With tentative
// formats, it returns nothing once a cell contradicts them.
absl::StatusOr<std::optional<Table>> LoadTable(ShardReader& reader,
                                               const TableRequest& request,
                                               Formats formats,
                                               bool is_tentative);

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_DATA_TABLE_READ_LOAD_H_
