#ifndef SCONCE_TRAINER_REPORT_WORST_SAMPLES_H_
#define SCONCE_TRAINER_REPORT_WORST_SAMPLES_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "sconce/modules/metric.h"
#include "sconce/trainer/data/dataset.h"

namespace sconce::internal {

// Keeps the samples of an evaluation that were predicted worst: those with the
// highest cross-entropy, or the largest error in standard deviations.
class WorstSamples {
 public:
  // `spec` must outlive it.
  explicit WorstSamples(const DataSpec& spec) : spec_(spec) {}

  // Whether such data has targets to compare predictions with.
  static bool CanRank(const DataSpec& spec) {
    return spec.num_classes > 0 || !spec.target_names.empty();
  }

  // `first` is the index of the batch's first sample. A batch is passed over if
  // its tensors are not what the spec describes.
  void Add(const EvaluatedBatch& evaluated, std::int64_t first);

  // Returns the report's section, which is empty if no sample was ranked.
  // `dataset` is what was evaluated, and `split` is such as "test".
  std::string Section(std::string_view split, const Dataset& dataset) const;

 private:
  struct Sample {
    double badness = 0;
    std::int64_t index = 0;
    // These are on the CPU. The input is undefined unless it is a picture.
    at::Tensor input;
    at::Tensor target;
    // Logits with their classes first, or quantities.
    at::Tensor output;
  };

  const DataSpec& spec_;
  std::int64_t seen_ = 0;
  // The worst comes first.
  std::vector<Sample> worst_;
};

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_REPORT_WORST_SAMPLES_H_
