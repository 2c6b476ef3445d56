// Recognises text that weights have trained on, wherever it now stands. A
// landmark is a run of 32 tokens whose hash is among a sixteenth of all values,
// so the same text has the same landmarks in any file.

#ifndef SCONCE_TRAINER_DATA_TEXT_LANDMARKS_H_
#define SCONCE_TRAINER_DATA_TEXT_LANDMARKS_H_

#include <cstdint>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "sconce/trainer/data/split_plan.h"
#include "sconce/trainer/data/text/corpus.h"

namespace sconce::internal {

// A longer corpus is not searched for landmarks.
inline constexpr std::int64_t kMostTokensSearched = 1 << 26;

class Landmarks {
 public:
  // Both must outlive this.
  Landmarks(const Corpus& corpus, const SplitHistory& history);

  // Records the tokens from `begin` up to `end` as a part of `split`. If that
  // is held out, it returns which of their consecutive windows the weights have
  // not trained on; otherwise, or if they all are new, an undefined tensor. It
  // throws as Corpus::Read does.
  at::Tensor Record(Split split, std::int64_t begin, std::int64_t end);

 private:
  const Corpus& corpus_;
  const SplitHistory& history_;
  absl::flat_hash_set<std::uint64_t> trained_;
};

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_DATA_TEXT_LANDMARKS_H_
