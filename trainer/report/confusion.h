#ifndef SCONCE_TRAINER_REPORT_CONFUSION_H_
#define SCONCE_TRAINER_REPORT_CONFUSION_H_

#include <ATen/core/Tensor.h>

#include <string>
#include <string_view>
#include <vector>

namespace sconce::internal {

// A card for square counts with a row for each target. Up to 100 classes are
// drawn, and beyond 20 the most frequent mistakes are listed. Classes without a
// name show their number.
std::string ConfusionCard(std::string_view title, const at::Tensor& matrix,
                          const std::vector<std::string>& class_names);

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_REPORT_CONFUSION_H_
