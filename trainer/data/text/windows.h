#ifndef SCONCE_TRAINER_DATA_TEXT_WINDOWS_H_
#define SCONCE_TRAINER_DATA_TEXT_WINDOWS_H_

#include "absl/status/statusor.h"
#include "sconce/trainer/data/data_module.h"
#include "sconce/trainer/data/text/corpus.h"

namespace sconce::internal {

// Cuts the corpus into training, validation and test text, in that order. No
// window crosses a cut.
absl::StatusOr<DataSplits> SplitIntoWindows(const Corpus& corpus,
                                            const SplitPlan& plan);

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_DATA_TEXT_WINDOWS_H_
