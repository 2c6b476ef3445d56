#ifndef SCONCE_MODULES_DATA_SPEC_H_
#define SCONCE_MODULES_DATA_SPEC_H_

#include <cstdint>
#include <functional>
#include <numeric>
#include <string>
#include <vector>

namespace sconce {

// What a model may learn about its data before it sees a batch.
struct DataSpec {
  // Of one sample of "input"; for images, channels, height and width.
  std::vector<std::int64_t> input_shape;
  // "target" holds classes from 0 to num_classes - 1. 0 if it holds no classes.
  std::int64_t num_classes = 0;
  // One for each class, or none.
  std::vector<std::string> class_names;
  // For regression, "target" is [samples, target_names.size()], in its own
  // units, and a model's "prediction" is too.
  std::vector<std::string> target_names;
  // Of each of those targets, over the training samples.
  std::vector<double> target_means;
  std::vector<double> target_deviations;
  // "input" holds token ids below this, and "target" the token after each. 0 if
  // they hold no tokens.
  std::int64_t vocabulary_size = 0;

  // The number of values in one sample of "input".
  std::int64_t input_size() const {
    return std::reduce(input_shape.begin(), input_shape.end(), std::int64_t{1},
                       std::multiplies());
  }
};

}  // namespace sconce

#endif  // SCONCE_MODULES_DATA_SPEC_H_
