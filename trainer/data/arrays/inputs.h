#ifndef SCONCE_TRAINER_DATA_ARRAYS_INPUTS_H_
#define SCONCE_TRAINER_DATA_ARRAYS_INPUTS_H_

#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "sconce/trainer/data/arrays/array_file.h"
#include "sconce/trainer/data/arrays/arrays.pb.h"
#include "sconce/trainer/data/fitted_data.h"

namespace sconce::internal {

// The rows of an array, shaped and scaled into a model's inputs.
class ArrayInputs {
 public:
  // Without `fitted`, they are not scaled until Fit.
  static absl::StatusOr<ArrayInputs> Create(SourcedArray array,
                                            const ArraysConfig& config,
                                            const FittedData* fitted);

  // Chooses the scaling, from the rows that are trained on. It may throw.
  void Fit(const ArraysConfig& config, const at::Tensor& training_rows);
  const TensorFile& scaling() const { return scaling_; }

  std::int64_t size() const { return array_.rows(); }
  const std::vector<std::int64_t>& shape() const { return shape_; }
  // Whether reading is likely to wait for the disk.
  bool is_large() const { return array_.bytes.size() > std::size_t{1} << 30; }

  at::Tensor Gather(const at::Tensor& indices) const;

 private:
  absl::Status ScaleAsTrained(const ArraysConfig& config,
                              const TensorFile& trained);

  SourcedArray array_;
  bool channels_last_ = false;
  std::vector<std::int64_t> shape_;
  TensorFile scaling_;
  // Brings new inputs to the scale of those that were standardised.
  double first_divisor_ = 1;
};

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_DATA_ARRAYS_INPUTS_H_
