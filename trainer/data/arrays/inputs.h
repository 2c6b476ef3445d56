#ifndef SCONCE_TRAINER_DATA_ARRAYS_INPUTS_H_
#define SCONCE_TRAINER_DATA_ARRAYS_INPUTS_H_

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "sconce/base/tensor_dict.h"
#include "sconce/trainer/data/arrays/array_file.h"
#include "sconce/trainer/data/arrays/arrays.pb.h"
#include "sconce/trainer/data/arrays/sets.h"
#include "sconce/trainer/data/fitted_data.h"

namespace sconce::internal {

// Whether the inputs are token ids, by the config or by what comes with them.
bool HoldsTokens(const ArraySet& set, const ArraysConfig& config);

// The rows of a set's inputs, shaped and scaled into a model's, and those of
// its extra inputs.
class ArrayInputs {
 public:
  // Without `fitted`, they are not scaled until Fit.
  static absl::StatusOr<ArrayInputs> Create(const ArraySet& set,
                                            const ArraysConfig& config,
                                            const FittedData* fitted);

  // Returns what a spec says of the inputs, but for the vocabulary.
  DataSpec Describe() const;
  // Returns one more than the largest id, or 0 without tokens. It may throw.
  std::int64_t VocabularySize() const;

  // Chooses the scaling, from the rows that are trained on. It may throw.
  void Fit(const ArraysConfig& config, const at::Tensor& training_rows);
  const TensorFile& scaling() const { return scaling_; }
  // Applies such a scaling in place.
  static at::Tensor Scaled(at::Tensor rows, const TensorFile& scaling);

  std::int64_t size() const { return array_.rows(); }
  // Whether reading is likely to wait for the disk.
  bool is_large() const { return array_.bytes.size() > std::size_t{1} << 30; }

  TensorDict Gather(const at::Tensor& indices) const;

 private:
  bool is_sequence() const {
    return holds_tokens_ || extras_.contains("attention_mask") ||
           extras_.contains("lengths");
  }
  at::Tensor GatherInput(const at::Tensor& indices) const;
  std::vector<std::string> ExtraNames() const;
  absl::Status CheckAgainst(const DataSpec& trained) const;
  absl::Status ScaleAsTrained(const ArraysConfig& config,
                              const TensorFile& trained);

  SourcedArray array_;
  std::map<std::string, SourcedArray> extras_;
  bool holds_tokens_ = false;
  // Set if the "attention_mask" is made from it.
  std::optional<std::int64_t> padding_token_;
  bool channels_last_ = false;
  std::vector<std::int64_t> shape_;
  TensorFile scaling_;
  // Brings new inputs to the scale of those that were standardised.
  double first_divisor_ = 1;
};

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_DATA_ARRAYS_INPUTS_H_
