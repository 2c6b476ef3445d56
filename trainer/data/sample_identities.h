// What a run knows its samples by: to notice that they have changed, and to
// keep each of them in one split.

#ifndef SCONCE_TRAINER_DATA_SAMPLE_IDENTITIES_H_
#define SCONCE_TRAINER_DATA_SAMPLE_IDENTITIES_H_

#include <cstdint>
#include <string>
#include <vector>

#include "sconce/base/tensor_dict.h"
#include "sconce/trainer/data/dataset.h"
#include "sconce/trainer/data/split_plan.h"

namespace sconce {

// All that a data set holds.
struct DataContent {
  // A hash of it, or of its size and some samples if `files` has the rest.
  std::uint64_t digest = 0;
  // Files that the run hashes itself, in the background if they are large.
  std::vector<std::string> files;
};

// Each list is empty, or has an item for every sample.
struct SampleIdentities {
  DataContent content;
  // Hashes of the inputs. Without them, samples are known by their positions.
  std::vector<std::uint64_t> keys;
  // Equal for samples of one class.
  std::vector<std::uint64_t> classes;
  // The values that SplitBy names. A data set may give times unasked.
  std::vector<std::uint64_t> groups;
  std::vector<double> times;
};

// A second base for a Dataset that can identify its samples faster than by
// gathering them.
class IdentifiedSamples {
 public:
  virtual ~IdentifiedSamples() = default;

  // It may throw.
  virtual SampleIdentities Identify(const SplitBy& by) = 0;
};

namespace internal {

// More than this is not hashed before training.
inline constexpr std::uint64_t kMostBytesHashedAtStart = std::uint64_t{1} << 30;

// Asks `dataset`, or else gathers its samples unaugmented. One that is too
// large for that is known by its size and 64 samples. It may throw.
SampleIdentities IdentifySamples(Dataset& dataset, const SplitBy& by = {});

// Appends samples, which are the rows of `batch`. Their keys come from every
// tensor but "target".
void AppendRows(const TensorDict& batch, const SplitBy& by,
                SampleIdentities& identities);

// Keys for samples that are known by their positions. `salt` tells data sets
// apart, and should stay the same as one grows.
std::vector<std::uint64_t> PositionKeys(std::int64_t size, std::uint64_t salt);

}  // namespace internal
}  // namespace sconce

#endif  // SCONCE_TRAINER_DATA_SAMPLE_IDENTITIES_H_
