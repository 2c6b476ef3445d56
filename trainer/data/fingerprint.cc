#include "sconce/trainer/data/fingerprint.h"

#include <algorithm>

#include "absl/crc/crc32c.h"

namespace sconce::internal {

namespace {

absl::crc32c_t ExtendBySamples(absl::crc32c_t crc, Dataset* train) {
  constexpr std::int64_t kSamples = 64;
  const std::int64_t count = std::min(kSamples, train->size());

  // One at a time, since so many of some samples would not fit in memory.
  for (std::int64_t i = 0; i < count; ++i) {
    const at::Tensor index = at::tensor({i * (train->size() / count)});
    for (const auto& [name, tensor] : train->Gather({.indices = index})) {
      const at::Tensor bytes = tensor.to_dense().cpu().contiguous();
      crc = absl::ExtendCrc32c(
          crc,
          {static_cast<const char*>(bytes.const_data_ptr()), bytes.nbytes()});
    }
  }
  return crc;
}

}  // namespace

DataFingerprint FingerprintOf(DataModule& data) {
  const DataSplits& splits = data.splits();
  DataFingerprint fingerprint;
  for (const auto& split : {splits.train, splits.val, splits.test}) {
    fingerprint.sizes.push_back(split == nullptr ? 0 : split->size());
  }
  absl::crc32c_t crc{0};
  if (splits.train != nullptr) crc = ExtendBySamples(crc, splits.train.get());
  for (const auto& [name, dataset] : splits.named_train) {
    fingerprint.sizes.push_back(dataset->size());
    crc = ExtendBySamples(crc, dataset.get());
  }
  fingerprint.crc32c = static_cast<std::uint32_t>(crc);
  return fingerprint;
}

}  // namespace sconce::internal
