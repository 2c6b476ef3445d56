// Chooses the samples to hold out.

#ifndef SCONCE_TRAINER_DATA_HOLD_OUT_H_
#define SCONCE_TRAINER_DATA_HOLD_OUT_H_

#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "sconce/trainer/data/hash.h"
#include "sconce/trainer/data/sample_identities.h"
#include "sconce/trainer/data/split_plan.h"

namespace sconce::internal {

// The sizes to aim for.
struct HeldOutSizes {
  std::int64_t test = 0;
  std::int64_t val = 0;
};

// What stands for a group in SplitRecord::trained_before.
inline std::uint64_t KeyOfGroup(std::uint64_t group) {
  return Mix(/*hash=*/1, group);
}

// Returns the keys of all samples and groups that `record` has as trained on.
std::vector<std::uint64_t> TrainedKeys(const SplitRecord& record);

// Gives each sample a split. `identities` must have keys. The first rule that
// applies decides:
//
//   1. A sample that the weights trained on is never held out.
//   2. A group stays in one split, and so do the samples of one time.
//   3. The latest times are held out, and none before a trained sample.
//   4. Identical samples stay in one split, unless most samples are repeats.
//   5. Each class has its share of each split, and at least one sample.
absl::StatusOr<std::vector<Split>> HoldOut(const SampleIdentities& identities,
                                           HeldOutSizes sizes,
                                           std::uint64_t seed,
                                           const SplitHistory& history);

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_DATA_HOLD_OUT_H_
