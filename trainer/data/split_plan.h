#ifndef SCONCE_TRAINER_DATA_SPLIT_PLAN_H_
#define SCONCE_TRAINER_DATA_SPLIT_PLAN_H_

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "sconce/trainer/data/fitted_data.h"

namespace sconce {
namespace internal {

// Stored runs hold these numbers.
enum class Split : std::uint8_t { kTrain = 0, kVal = 1, kTest = 2 };

// Which samples a run trained on, and which it held out.
struct SplitRecord {
  // One of each for every sample, in the data's order.
  std::vector<std::uint64_t> keys;
  std::vector<Split> splits;
  // Samples that the weights trained on, and that are no longer among those;
  // and the groups that they trained on.
  std::vector<std::uint64_t> trained_before;
};

// How a new split follows from the past of the weights that it is for.
struct SplitHistory {
  // Null for new weights.
  std::shared_ptr<const SplitRecord> former;
  // Whether `former` is the same run's, so that every sample keeps its split.
  // Otherwise held-out samples may move, to meet the fractions.
  bool is_own = false;
  // Whether to draw the unstratified split of format version 1, whose runs
  // have no record.
  bool is_version_1 = false;
  // If it is not null, each split that is drawn is added to it.
  std::shared_ptr<SplitRecord> drawn;
};

}  // namespace internal

// The names of the columns or tensors to split by. Either may be empty.
struct SplitBy {
  std::string group;
  std::string time;
};

// How to hold samples out, as DataConfig describes.
struct SplitPlan {
  static constexpr double kDefaultTestFraction = 0.2;

  std::uint64_t seed = 0;
  double val_fraction = 0.1;
  std::optional<double> test_fraction;
  // Set when the model has been trained already. Its scaling and vocabularies
  // must then be used, and not fitted again.
  std::shared_ptr<const FittedData> fitted;
  // Set when a new run starts from the weights of a run on this kind of data.
  // If `fitted` is set too, it is the same, and the data may add new classes,
  // categories and characters to it.
  std::shared_ptr<const FittedData> warm_start;
  SplitBy by;
  // For SplitDataset.
  internal::SplitHistory history;
  // Without `fitted`, it is the folder of the published model that the run
  // starts from, if any. Its tokenizer, preprocessing and classes must then be
  // used.
  std::filesystem::path published = {};

  bool extends_fitted() const {
    return fitted != nullptr && warm_start != nullptr;
  }
};

}  // namespace sconce

#endif  // SCONCE_TRAINER_DATA_SPLIT_PLAN_H_
