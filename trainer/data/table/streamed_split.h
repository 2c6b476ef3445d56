// Splits a table that streams, with no memory for each row. Every row has a
// rank, which comes from its time or from a hash of its group or its inputs,
// and those of the lowest ranks are held out. A run stores the rule, and not
// the rows.

#ifndef SCONCE_TRAINER_DATA_TABLE_STREAMED_SPLIT_H_
#define SCONCE_TRAINER_DATA_TABLE_STREAMED_SPLIT_H_

#include <vector>

#include "absl/status/statusor.h"
#include "sconce/trainer/data/drawn_splits.h"
#include "sconce/trainer/data/table/read/cells.h"
#include "sconce/trainer/data/table/row_identity.h"

namespace sconce::internal {

// Returns a cell for each row, which holds its Split. `rules` are those of the
// runs that the weights come from. Unless the last is this run's own, the one
// that is drawn is added.
absl::StatusOr<Cells> DrawStreamedSplits(const Table& table,
                                         const RowIdentityOptions& options,
                                         const SplitPlan& plan, OwnSplits own,
                                         bool has_own_rule,
                                         std::vector<SplitRule>& rules,
                                         std::vector<std::string>& notes);

// For a table in memory, whose rows have `keys`: returns `plan` with the rows
// that one of the rules may have trained on added to its history.
absl::StatusOr<SplitPlan> WithRowsTrainedUnder(
    const std::vector<SplitRule>& rules, const Table& table,
    const std::vector<std::uint64_t>& keys, SplitPlan plan);

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_DATA_TABLE_STREAMED_SPLIT_H_
