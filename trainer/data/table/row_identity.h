// What a run knows the rows of a table by.

#ifndef SCONCE_TRAINER_DATA_TABLE_ROW_IDENTITY_H_
#define SCONCE_TRAINER_DATA_TABLE_ROW_IDENTITY_H_

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "sconce/trainer/data/sample_identities.h"
#include "sconce/trainer/data/table/fitted_table.pb.h"
#include "sconce/trainer/data/table/read_table.h"

namespace sconce::internal {

// The column of that name, however it is cased or spaced.
std::optional<std::size_t> FindColumn(const Table& table,
                                      std::string_view name);

std::vector<std::string> IdentifyingColumns(const FittedTable& fitted);

struct RowIdentityOptions {
  std::string target;
  // The columns that make a row's key. Those that the table lacks are ignored.
  std::vector<std::string> identifying;
  SplitBy by;
  bool detect_series = true;
};

// The content covers the identifying columns alone; AddContent adds the rest.
absl::StatusOr<SampleIdentities> IdentifyRows(const Table& table,
                                              const RowIdentityOptions& options,
                                              std::vector<std::string>& notes);

// Adds what the keys leave out: the target, other inputs, and how text is
// cased.
void AddContent(const Table& table, const FittedTable& fitted,
                DataContent& content);

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_DATA_TABLE_ROW_IDENTITY_H_
