// Turns a config, and what a run has fitted, into the reading of a table.

#ifndef SCONCE_TRAINER_DATA_TABLE_REQUESTS_H_
#define SCONCE_TRAINER_DATA_TABLE_REQUESTS_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "sconce/trainer/data/split_plan.h"
#include "sconce/trainer/data/table/fitted_table.pb.h"
#include "sconce/trainer/data/table/read/read_table.h"
#include "sconce/trainer/data/table/table.pb.h"

namespace sconce::internal {

// Whether `names` has `name`, however that is cased or spaced.
bool Lists(const google::protobuf::RepeatedPtrField<std::string>& names,
           const std::string& name);

// For a new run.
TableRequest FirstRequest(const TableConfig& config);

// Reads the columns as they were fitted.
TableRequest LaterRequest(const FittedTable& fitted, bool with_targets);

// Reads the inputs as `former` did, and the targets that the config names.
absl::StatusOr<TableRequest> WarmRequest(const TableConfig& config,
                                         const FittedTable& former);

// Makes `request` read the columns to split by, even if they are dropped.
TableRequest WithColumnsOf(const SplitBy& by, TableRequest request);

// Makes `request` read the dropped columns that `former` knew its rows by.
TableRequest WithIdentifyingColumns(const FittedTable& former,
                                    TableRequest request);

struct TableSource {
  // A file, folder or glob.
  std::string path;
  // The paths of the files that it leaves out.
  std::vector<std::string> others;
  // Whether it may stream, if it is too large for its share of memory.
  bool may_stream = true;
  bool is_version_1 = false;
};

// Reads with the config's options added to `request`, and logs what the reader
// has to report. Errors leave the path to the caller.
absl::StatusOr<Table> Read(const TableConfig& config, const TableSource& source,
                           TableRequest request);

// Calls `work`, and puts `path` before the error that it returns or throws.
absl::Status InFile(const std::string& path,
                    absl::FunctionRef<absl::Status()> work);

// Both log each line after `path`.
void Warn(const std::string& path, const std::vector<std::string>& warnings);
void Note(const std::string& path, const std::vector<std::string>& notes);

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_DATA_TABLE_REQUESTS_H_
