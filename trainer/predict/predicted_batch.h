#ifndef SCONCE_TRAINER_PREDICT_PREDICTED_BATCH_H_
#define SCONCE_TRAINER_PREDICT_PREDICTED_BATCH_H_

#include <cstdint>
#include <string>
#include <vector>

#include "sconce/base/tensor_dict.h"
#include "sconce/modules/data_spec.h"
#include "sconce/trainer/data/new_inputs.h"

namespace sconce::internal {

// What a model's outputs for some inputs mean to a reader.
struct PredictedBatch {
  enum class Kind : std::uint8_t {
    kClasses,
    kLabels,
    kTargets,
    kText,
    kNumbers
  };

  // It holds the inputs from `first` to `first + size`, of `total` in all.
  std::int64_t first = 0;
  std::int64_t size = 0;
  std::int64_t total = 0;
  // Empty if none of all the inputs has a name.
  std::vector<std::string> names;

  Kind kind = Kind::kNumbers;
  // Each input's class or generated text. Probabilities of NaN give no class.
  // Several labels have semicolons between them.
  std::vector<std::string> texts;
  // The probabilities, the targets, the token ids or each position's class;
  // otherwise every output
  // with a row for each input. They are contiguous, on the CPU, and of float32,
  // float64 or int64.
  TensorDict numbers;
  // The classes or the targets: one for each column of the numbers.
  std::vector<std::string> labels;
};

// Adds "probabilities" and "class" to a classifier's outputs. For multi-label
// data "class" says of each whether it applies. With a class for each pixel or
// token, both are laid out as the logits are, and padding has the class -100.
void AddClasses(const DataSpec& spec, const TensorDict& batch,
                TensorDict& outputs);

// Fills `batch` from its kind on. `outputs` has been through AddClasses.
void Interpret(const TensorDict& outputs, const DataSpec& spec,
               const NewInputs& inputs, PredictedBatch& batch);

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_PREDICT_PREDICTED_BATCH_H_
