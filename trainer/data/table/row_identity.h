// What a run knows the rows of a table by.

#ifndef SCONCE_TRAINER_DATA_TABLE_ROW_IDENTITY_H_
#define SCONCE_TRAINER_DATA_TABLE_ROW_IDENTITY_H_

#include <bit>
#include <cmath>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/numeric/int128.h"
#include "absl/status/statusor.h"
#include "sconce/trainer/data/sample_identities.h"
#include "sconce/trainer/data/table/fitted_table.pb.h"
#include "sconce/trainer/data/table/read/read_table.h"

namespace sconce::internal {

// The column of that name, however it is cased or spaced.
std::optional<std::size_t> FindColumn(const Table& table,
                                      std::string_view name);

// The input or unused column of that name, or null.
const FittedColumn* FindFitted(const FittedTable& fitted,
                               std::string_view name);

std::vector<std::string> IdentifyingColumns(const FittedTable& fitted);

// Returns the columns that `former` knew its rows by and that `table` cannot
// give, as it lacks them or reads their dates as something else.
std::vector<std::string> LostIdentifyingColumns(const FittedTable& former,
                                                const Table& table);

// Hashes a row's cells in the named columns, by their values and not by how
// this table holds or orders them. Names that the table lacks are ignored.
class RowHasher {
 public:
  RowHasher(const Table& table, const std::vector<std::string>& names,
            bool folds);

  std::uint64_t operator()(const float* row) const {
    std::uint64_t hash = 0;
    for (const Part& part : parts_) {
      const float cell = row[part.index];
      std::uint64_t value = std::bit_cast<std::uint64_t>(part.origin + cell);
      if (std::isnan(cell)) {
        value = UINT64_MAX;
      } else if (!part.spellings.empty()) {
        value = part.spellings[static_cast<std::size_t>(cell)];
      }
      // One wide multiplication by the column's own factor mixes enough.
      const absl::uint128 product =
          absl::uint128(value ^ 0x9e3779b97f4a7c15) * part.name;
      hash += absl::Uint128High64(product) ^ absl::Uint128Low64(product);
    }
    return hash;
  }

 private:
  struct Part {
    std::size_t index = 0;
    double origin = 0;
    std::uint64_t name = 0;
    std::vector<std::uint64_t> spellings;
  };

  std::vector<Part> parts_;
};

struct RowIdentityOptions {
  std::string target;
  // The columns that make a row's key. Those that the table lacks are ignored.
  std::vector<std::string> identifying;
  SplitBy by;
  bool detect_series = true;
};

// Returns the column whose latest rows are held out, if there is one.
absl::StatusOr<std::optional<std::size_t>> TimeColumn(
    const Table& table, const RowIdentityOptions& options,
    std::vector<std::string>& notes);

// The content covers the identifying columns alone; AddContent adds the rest.
absl::StatusOr<SampleIdentities> IdentifyRows(const Table& table,
                                              const RowIdentityOptions& options,
                                              std::vector<std::string>& notes);

// Adds what the keys leave out: the target, other inputs, and how text is
// cased.
void AddContent(const Table& table, const FittedTable& fitted,
                DataContent& content);

// Returns all that the rows hold for `fitted`, with no memory for each row.
DataContent ContentOf(const Table& table, const FittedTable& fitted);

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_DATA_TABLE_ROW_IDENTITY_H_
