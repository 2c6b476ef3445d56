#ifndef SCONCE_TRAINER_DATA_FINGERPRINT_H_
#define SCONCE_TRAINER_DATA_FINGERPRINT_H_

#include <cstdint>
#include <vector>

#include "sconce/trainer/data/data_module.h"

namespace sconce::internal {

// Enough to notice that a resumed run was given other data, without reading it
// all.
struct DataFingerprint {
  // Of the training, validation and test splits, and then of the named sets.
  std::vector<std::int64_t> sizes;
  // Of up to 64 training samples, evenly spaced.
  std::uint32_t crc32c = 0;

  bool operator==(const DataFingerprint&) const = default;
};

// Call it before the data's first UpdateStep.
DataFingerprint FingerprintOf(DataModule& data);

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_DATA_FINGERPRINT_H_
