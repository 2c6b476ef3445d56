#ifndef SCONCE_TRAINER_DATA_TABLE_ENCODER_H_
#define SCONCE_TRAINER_DATA_TABLE_ENCODER_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "sconce/base/tensor_dict.h"
#include "sconce/trainer/data/table/fitted_table.pb.h"
#include "sconce/trainer/data/table/read_table.h"

namespace sconce::internal {

// Turns a table's rows into batches. Doing so on demand keeps a category in
// four bytes, however many inputs it becomes.
class TableEncoder {
 public:
  // `table` has all of the fitted inputs, and may have the target.
  TableEncoder(Table table, const FittedTable& fitted);

  std::int64_t rows() const { return table_.cells.rows(); }
  std::int64_t input_size() const { return input_size_; }

  // Fails if a row's class is not among the fitted ones.
  absl::Status CheckClasses() const;
  // A line for each column that has categories which the model does not know.
  std::vector<std::string> UnknownCategories() const;

  // "input" and, if the table has it, "target".
  TensorDict Encode(const at::Tensor& rows) const;

 private:
  struct Input {
    std::size_t column = 0;
    ColumnKind kind = ColumnKind::kNumber;
    // Its values in "input", the last of which may mark a missing one.
    std::int64_t size = 0;
    bool marks_missing = false;
    double center = 0;
    double scale = 1;
    std::vector<double> periods;
    std::vector<int> places;
  };

  Input Prepare(const FittedColumn& fitted, std::size_t column) const;
  void EncodeCell(const Input& input, float cell, float* out) const;
  at::Tensor EncodeTargets(std::span<const std::int64_t> rows) const;

  Table table_;
  std::vector<Input> inputs_;
  std::optional<Input> target_;
  std::int64_t input_size_ = 0;
};

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_DATA_TABLE_ENCODER_H_
