#ifndef SCONCE_TRAINER_LOGGING_MODEL_SUMMARY_H_
#define SCONCE_TRAINER_LOGGING_MODEL_SUMMARY_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "sconce/modules/model.h"

namespace sconce::internal {

// A tensor with several names counts once in each row and in each total.
struct ModelSummary {
  // A module, or a parameter of the model itself.
  struct Row {
    std::string path;
    std::string type;
    // Of its first call, such as "[64, 10]". Empty if none was seen.
    std::string output_shape;
    // Its own and those below it.
    std::int64_t parameters = 0;
    // 0 for the model's children.
    int depth = 0;
  };

  std::string type;
  std::vector<Row> rows;
  std::int64_t trainable_parameters = 0;
  std::int64_t frozen_parameters = 0;
  // Of parameters and buffers.
  std::int64_t bytes = 0;
};

// Lists every module if `full`; else the model's children, and those of a child
// that is alone. Shapes are tapped while `run_forward` runs, which is left to
// choose the mode and to guard the random state.
ModelSummary SummarizeModel(Model& model, bool full,
                            absl::FunctionRef<void()> run_forward);

// A table and the totals, with no newline at the end.
std::string FormatModelSummary(const ModelSummary& summary);

// Such as "9,610 parameters: 9,610 trainable, 0 frozen; 38.4 kB".
std::string FormatModelTotals(const ModelSummary& summary);

// Such as "1,234,567".
std::string FormatCount(std::int64_t count);

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_LOGGING_MODEL_SUMMARY_H_
