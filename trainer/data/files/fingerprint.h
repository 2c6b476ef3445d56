#ifndef SCONCE_TRAINER_DATA_FILES_FINGERPRINT_H_
#define SCONCE_TRAINER_DATA_FILES_FINGERPRINT_H_

#include <cstdint>
#include <string>
#include <vector>

#include "sconce/checkpoint/state.h"
#include "sconce/trainer/data/data_module.h"
#include "sconce/trainer/data/files/file_hasher.h"

namespace sconce::internal {

// What a run knows its data by.
struct DataFingerprint {
  // Of the training, validation and test splits, and then of the named sets.
  std::vector<std::int64_t> sizes;
  // Of up to 64 training samples, evenly spaced, as the model gets them.
  std::uint32_t crc32c = 0;
  // Of all samples, however they are split. It is 0 in format version 1.
  std::uint64_t digest = 0;
  // Of the validation samples alone.
  std::uint64_t val_digest = 0;
  // The files that `digest` does not wholly cover. Their paths are not stored.
  HashedFiles hashed;
  std::vector<std::string> files;

  bool SplitsAlike(const DataFingerprint& other) const {
    return sizes == other.sizes && crc32c == other.crc32c;
  }

  void DeclareState(StateRegistry state);
};

// Whether `now` is of the samples that `former` was. It may read their files,
// and then brings `now.hashed` as far as `former`'s.
bool HasSameSamples(const DataFingerprint& former, DataFingerprint& now);

// Call it before the data's first UpdateStep.
DataFingerprint FingerprintOf(DataModule& data);

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_DATA_FILES_FINGERPRINT_H_
