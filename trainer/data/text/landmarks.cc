#include "sconce/trainer/data/text/landmarks.h"

#include <algorithm>
#include <utility>

#include "absl/functional/function_ref.h"
#include "sconce/trainer/data/hash.h"
#include "sconce/trainer/data/hold_out.h"

namespace sconce::internal {
namespace {

constexpr std::int64_t kLength = 32;

// Gives `visit` each landmark's hash, and the position after its last token.
void ForEachLandmark(
    const Corpus& corpus, std::int64_t begin, std::int64_t end,
    absl::FunctionRef<void(std::uint64_t, std::int64_t)> visit) {
  constexpr std::int64_t kPiece = 1 << 14;
  std::uint64_t hash = 0;
  for (std::int64_t start = begin; start < end; start += kPiece) {
    const at::Tensor piece = corpus.Read(at::full({1}, start, at::kLong),
                                         std::min(kPiece, end - start));
    std::int64_t position = start;
    for (const std::int64_t id :
         at::IntArrayRef(piece.const_data_ptr<std::int64_t>(), piece.numel())) {
      // The shift pushes a token out of the hash after kLength others.
      hash = (hash << (64 / kLength)) +
             (corpus.symbols.empty() ? Mix(0, id) : corpus.symbols[id]);
      if (++position - begin >= kLength && hash * 0x9e3779b97f4a7c15 >> 60 == 0)
        visit(hash, position);
    }
  }
}

}  // namespace

Landmarks::Landmarks(const Corpus& corpus, const SplitHistory& history)
    : corpus_(corpus), history_(history) {
  if (history.former == nullptr) return;
  const SplitRecord& former = *history.former;
  for (const std::uint64_t key : TrainedKeys(former)) trained_.insert(key);
  // A phrase that stood on both sides of a cut is one that the text repeats.
  for (std::size_t i = 0; i < former.keys.size(); ++i) {
    if (former.splits[i] != Split::kTrain) trained_.erase(former.keys[i]);
  }
}

at::Tensor Landmarks::Record(Split split, std::int64_t begin,
                             std::int64_t end) {
  if (corpus_.tokens.rows() > kMostTokensSearched) return {};
  const std::int64_t windows = (end - begin - 1) / corpus_.context;
  at::Tensor is_new = at::ones({windows}, at::kBool);
  // Trained text may reach from one new landmark up to the next.
  std::int64_t last_new = begin;
  bool has_trained = false;
  const auto close = [&](std::int64_t position) {
    if (std::exchange(has_trained, false))
      is_new
          .slice(0, (last_new - begin) / corpus_.context,
                 (position - begin - 1) / corpus_.context + 1)
          .fill_(false);
    last_new = position;
  };
  ForEachLandmark(corpus_, begin, end,
                  [&](std::uint64_t key, std::int64_t position) {
                    if (split != Split::kTrain && trained_.contains(key)) {
                      has_trained = true;
                      last_new = std::min(last_new, position - kLength);
                      return;
                    }
                    close(position);
                    if (history_.drawn == nullptr) return;
                    history_.drawn->keys.push_back(key);
                    history_.drawn->splits.push_back(split);
                  });
  close(end);
  return is_new.all().item<bool>() ? at::Tensor() : is_new.nonzero().flatten();
}

}  // namespace sconce::internal
