#ifndef SCONCE_TRAINER_DATA_TABLE_FIT_H_
#define SCONCE_TRAINER_DATA_TABLE_FIT_H_

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "sconce/modules/data_spec.h"
#include "sconce/trainer/data/table/fitted_table.pb.h"
#include "sconce/trainer/data/table/read/read_table.h"
#include "sconce/trainer/data/table/statistics.h"

namespace sconce::internal {

enum class LeftOut : std::uint8_t { kIdentifier, kFreeText, kOnlyToSplitBy };

struct FitOptions {
  int max_categories = 0;
  bool exact_categories = false;
  bool merge_spellings = false;
  // Whether the config asks for classification, or for regression.
  bool needs_classes = false;
  bool needs_quantities = false;
  // The columns, by index, that are no inputs whatever the training rows hold.
  std::map<std::size_t, LeftOut> left_out;
};

// The columns that are identifiers or free text, judged by all rows.
std::map<std::size_t, LeftOut> ColumnsToLeaveOut(const Table& table);

struct Fit {
  FittedTable table;
  // All but the inputs' shape.
  DataSpec spec;
  std::vector<std::string> notes;
  std::vector<std::string> warnings;
};

// Chooses the inputs, and their scaling and vocabularies, by the training rows.
// The targets are the first columns.
absl::StatusOr<Fit> FitTable(const Table& table, RowFilter is_training,
                             const FitOptions& options);

// Returns how a column was read, and nothing that is fitted yet.
FittedColumn Describe(const Column& column);

// The request that reads a column again as it was fitted.
ColumnRequest RequestFor(const FittedColumn& column);

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_DATA_TABLE_FIT_H_
