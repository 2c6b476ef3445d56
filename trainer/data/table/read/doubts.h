// Stops where a table that was read could also mean something else.

#ifndef SCONCE_TRAINER_DATA_TABLE_READ_DOUBTS_H_
#define SCONCE_TRAINER_DATA_TABLE_READ_DOUBTS_H_

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "sconce/trainer/data/table/read/conventions.h"
#include "sconce/trainer/data/table/read/parsed_table.h"
#include "sconce/trainer/data/table/read/table_file.h"

namespace sconce::internal {

// Whether something that occurs `count` times may be a slip of the pen, beside
// what occurs `usual` times.
inline bool IsStray(std::int64_t count, std::int64_t usual) {
  return count == 1 || count * 20 <= usual;
}

// Whether a footer's first row has a target and numbers, none of which is the
// sum or the mean of the rows `above`.
bool MayBeData(std::span<const Column> columns, const float* row, Footer footer,
               std::span<const Summary> above);

// The sums of some rows, to find a total or subtotal under any label.
class RowSums {
 public:
  void Add(std::span<const Column> columns, const float* row);
  // Whether two of the row's numbers, or its only one, are those sums.
  bool AreIn(std::span<const Column> columns, const float* row) const;

 private:
  struct Sum {
    double sum = 0;
    double largest = 0;
    std::int64_t terms = 0;
  };

  std::vector<Sum> sums_;
};

// Fails if a word that was taken for no target is as common as a class.
absl::Status CheckMissingClasses(const Table& table,
                                 const std::map<std::string, Tally>& words);

// Fails if a column's text is quantities or dates in a form that is not read.
absl::Status CheckNotation(const Column& column);

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_DATA_TABLE_READ_DOUBTS_H_
