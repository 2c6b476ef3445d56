#include "sconce/trainer/data/files/fingerprint.h"

#include <algorithm>

#include "sconce/checkpoint/store/crc32c.h"
#include "sconce/trainer/data/hash.h"
#include "sconce/trainer/data/sample_identities.h"

namespace sconce::internal {

namespace {

std::uint32_t ExtendBySamples(std::uint32_t crc, Dataset* train) {
  constexpr std::int64_t kSamples = 64;
  const std::int64_t count = std::min(kSamples, train->size());

  // One at a time, since so many of some samples would not fit in memory.
  for (std::int64_t i = 0; i < count; ++i) {
    const at::Tensor index = at::tensor({i * (train->size() / count)});
    for (const auto& [name, tensor] : train->Gather({.indices = index})) {
      const at::Tensor bytes = tensor.to_dense().cpu().contiguous();
      crc = Crc32c(
          {static_cast<const char*>(bytes.const_data_ptr()), bytes.nbytes()},
          crc);
    }
  }
  return crc;
}

// Splits that were drawn from one data set all have its content.
void AddContent(const DataSplits& splits, DataFingerprint& fingerprint) {
  std::vector<std::shared_ptr<Dataset>> all = {splits.train, splits.val,
                                               splits.test};
  for (const auto& [name, dataset] : splits.named_train) all.push_back(dataset);
  std::vector<std::uint64_t> digests;
  for (const std::shared_ptr<Dataset>& dataset : all) {
    if (dataset == nullptr) continue;
    const DataContent content = IdentifySamples(*dataset).content;
    if (std::ranges::count(digests, content.digest) > 0) continue;
    digests.push_back(content.digest);
    if (dataset == splits.val) fingerprint.val_digest = content.digest;
    fingerprint.files.insert(fingerprint.files.end(), content.files.begin(),
                             content.files.end());
  }
  fingerprint.digest = Hash(digests) | 1;
  fingerprint.hashed = StartHashing(fingerprint.files);
}

}  // namespace

void DataFingerprint::DeclareState(StateRegistry state) {
  state.Add("sizes", &sizes);
  state.Add("crc32c", &crc32c);
  state.Add("digest", &digest);
  state.Add("val_digest", &val_digest);
  state.Add("files/stamp", &hashed.stamp);
  state.Add("files/digest", &hashed.digest);
  state.Add("files/bytes", &hashed.bytes);
  state.Add("files/total_bytes", &hashed.total_bytes);
}

bool HasSameSamples(const DataFingerprint& former, DataFingerprint& now) {
  if (former.digest == 0) return former.SplitsAlike(now);
  return former.digest == now.digest &&
         CatchUp(now.files, former.hashed, now.hashed);
}

DataFingerprint FingerprintOf(DataModule& data) {
  const DataSplits& splits = data.splits();
  DataFingerprint fingerprint;
  for (const auto& split : {splits.train, splits.val, splits.test}) {
    fingerprint.sizes.push_back(split == nullptr ? 0 : split->size());
  }
  std::uint32_t& crc = fingerprint.crc32c;
  if (splits.train != nullptr) crc = ExtendBySamples(crc, splits.train.get());
  for (const auto& [name, dataset] : splits.named_train) {
    fingerprint.sizes.push_back(dataset->size());
    crc = ExtendBySamples(crc, dataset.get());
  }
  AddContent(splits, fingerprint);
  return fingerprint;
}

}  // namespace sconce::internal
