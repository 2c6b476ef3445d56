#ifndef SCONCE_TRAINER_DATA_TEXT_WINDOWS_H_
#define SCONCE_TRAINER_DATA_TEXT_WINDOWS_H_

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "sconce/trainer/data/arrays/array.h"
#include "sconce/trainer/data/data_module.h"

namespace sconce::internal {

struct Corpus {
  std::string path;
  // Integers in one dimension.
  Array tokens;
  std::int64_t vocabulary_size = 0;
  // The tokens in a window.
  std::int64_t context = 0;

  DataSpec spec() const {
    return {.input_shape = {context}, .vocabulary_size = vocabulary_size};
  }

  // `count` ids from each of `starts` on. Throws for one beyond the vocabulary.
  at::Tensor Read(const at::Tensor& starts, std::int64_t count) const;
};

// Cuts the corpus into training, validation and test text, in that order. No
// window crosses a cut.
absl::StatusOr<DataSplits> SplitIntoWindows(const Corpus& corpus,
                                            const SplitPlan& plan);

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_DATA_TEXT_WINDOWS_H_
