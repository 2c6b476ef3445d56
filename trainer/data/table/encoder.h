#ifndef SCONCE_TRAINER_DATA_TABLE_ENCODER_H_
#define SCONCE_TRAINER_DATA_TABLE_ENCODER_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "sconce/base/tensor_dict.h"
#include "sconce/modules/data_spec.h"
#include "sconce/trainer/data/named_samples.h"
#include "sconce/trainer/data/new_inputs.h"
#include "sconce/trainer/data/table/fitted_table.pb.h"
#include "sconce/trainer/data/table/read/read_table.h"
#include "sconce/trainer/data/table/statistics.h"

namespace sconce::internal {

// Turns a table's rows into batches. Doing so on demand keeps a category in
// four bytes, however many inputs it becomes.
class TableEncoder {
 public:
  // Beyond so many standard deviations, a number grows as its logarithm.
  static constexpr double kOrdinary = 3;

  // `table` has all of the fitted inputs, and may have the targets.
  TableEncoder(Table table, const FittedTable& fitted);

  const Cells& cells() const { return table_.cells; }
  std::string NameOf(std::int64_t row) const { return table_.NameOf(row); }
  std::int64_t used_columns() const {
    return std::ssize(inputs_) + std::ssize(targets_);
  }
  std::int64_t input_size() const { return input_size_; }

  // Fails if a row's class is not among the fitted ones.
  absl::Status CheckClasses() const;
  // Sets the spec's counts of the classes in these rows.
  void CountClasses(RowFilter is_training, DataSpec& spec) const;
  // A line for each column that has categories which the model does not know.
  std::vector<std::string> UnknownCategories() const;

  // Returns "input" and, if the table has them, the targets as "target". Those
  // that lie close together and far from 0 take 64 bits. A row's cells need
  // last only until `row_at` is called again.
  TensorDict Encode(std::int64_t count,
                    absl::FunctionRef<const float*(std::int64_t)> row_at) const;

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
  double TargetIn(const float* cells, const Input& target) const;

  Table table_;
  std::vector<Input> inputs_;
  std::vector<Input> targets_;
  bool multi_label_;
  at::ScalarType target_type_ = at::kFloat;
  std::int64_t input_size_ = 0;
};

// All rows of a table, in its order.
class EncodedRows : public NewInputs, public NamedSamples {
 public:
  explicit EncodedRows(std::shared_ptr<const TableEncoder> encoder)
      : encoder_(std::move(encoder)) {}

  std::int64_t size() const override { return encoder_->cells().rows(); }
  TensorDict Gather(const BatchRequest& request) override {
    const auto rows = request.indices.accessor<const std::int64_t, 1>();
    return encoder_->Encode(rows.size(0), [&](std::int64_t i) {
      TORCH_CHECK(rows[i] >= 0 && rows[i] < size(), "the table has no row ",
                  rows[i]);
      return encoder_->cells().row(rows[i]);
    });
  }
  std::string SampleName(std::int64_t index) const override {
    return encoder_->NameOf(index);
  }

 private:
  std::shared_ptr<const TableEncoder> encoder_;
};

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_DATA_TABLE_ENCODER_H_
