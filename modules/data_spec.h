#ifndef SCONCE_MODULES_DATA_SPEC_H_
#define SCONCE_MODULES_DATA_SPEC_H_

#include <cstdint>
#include <functional>
#include <numeric>
#include <string>
#include <vector>

namespace sconce {

// Stored runs hold these numbers.
enum class InputKind : std::uint8_t {
  kUnknown = 0,
  kFeatures = 1,
  kImage = 2,
  kTokens = 3,
};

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
  // "input" holds token ids below this, and unless has_labelled_tokens(),
  // "target" holds the token after each. 0 if they hold no tokens.
  std::int64_t vocabulary_size = 0;
  // What the values of "input" are, so that a model can refuse other data.
  InputKind input_kind = InputKind::kUnknown;
  // "target" is [samples, num_classes], with a 1 for each class that applies.
  bool multi_label = false;
  // Of one sample of "target", if it holds a class for each pixel or token.
  std::vector<std::int64_t> target_shape;
  // How often each class occurs in the training samples. Empty if not known.
  std::vector<std::int64_t> class_counts;
  // The number of samples that were counted for it, or 0 if that is not known.
  std::int64_t counted_samples = 0;
  // The batch's entries beside "input" and "target", such as "attention_mask".
  std::vector<std::string> extra_inputs;
  // A Regressor centres in 32 bits even where that loses digits. It is set for
  // runs of format version 1, which were trained that way.
  bool float32_targets = false;
  // Whether ids beyond the vocabulary can be written out too. It is not stored.
  bool shows_any_token = false;

  // Whether "input" holds tokens, and "target" something else than the next.
  bool has_labelled_tokens() const {
    return input_kind == InputKind::kTokens &&
           (num_classes > 0 || !target_names.empty());
  }

  // The number of values in one sample of "input".
  std::int64_t input_size() const {
    return std::reduce(input_shape.begin(), input_shape.end(), std::int64_t{1},
                       std::multiplies());
  }
};

}  // namespace sconce

#endif  // SCONCE_MODULES_DATA_SPEC_H_
