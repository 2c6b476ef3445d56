#include "sconce/trainer/data/text/windows.h"

#include <cmath>
#include <memory>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "sconce/base/status.h"
#include "sconce/trainer/data/drawn_splits.h"
#include "sconce/trainer/data/hash.h"
#include "sconce/trainer/data/split_mix.h"
#include "sconce/trainer/data/text/landmarks.h"

namespace sconce::internal {
namespace {

// The windows of `length` tokens from `begin` on.
class Windows : public Dataset {
 public:
  Windows(Corpus corpus, std::int64_t begin, std::int64_t length)
      : corpus_(std::move(corpus)), begin_(begin), length_(length) {}

  std::int64_t size() const override { return (length_ - 1) / corpus_.context; }

  TensorDict Gather(const BatchRequest& request) override {
    const at::Tensor starts = request.indices.clone();
    auto items = starts.accessor<std::int64_t, 1>();
    for (std::int64_t i = 0; i < items.size(0); ++i) {
      TORCH_CHECK(items[i] >= 0 && items[i] < size(), "there is no window ",
                  items[i], " among ", size());
      items[i] = begin_ + OffsetOf(items[i], request);
    }
    const at::Tensor ids = corpus_.Read(starts, corpus_.context + 1);
    const auto from = [&](std::int64_t first) {
      return ids.narrow(1, first, corpus_.context)
          .clone(at::MemoryFormat::Contiguous);
    };
    return {{"input", from(0)}, {"target", from(1)}};
  }

 private:
  // In training, each window draws from its own share of all the offsets.
  std::int64_t OffsetOf(std::int64_t index, const BatchRequest& request) const {
    if (!request.training) return index * corpus_.context;
    const auto share_start = [&](std::int64_t share) {
      return static_cast<std::int64_t>(absl::int128(share) *
                                       (length_ - corpus_.context) / size());
    };
    const std::int64_t first = share_start(index);
    return first + SplitMix(request.seed, request.epoch, index)
                       .Below(share_start(index + 1) - first);
  }

  Corpus corpus_;
  std::int64_t begin_;
  std::int64_t length_;
};

DataContent ContentOf(const Corpus& corpus) {
  const std::string_view bytes = corpus.tokens.bytes;
  if (bytes.size() <= kMostBytesHashedAtStart) return {.digest = Hash(bytes)};
  constexpr std::size_t kProbes = 64;
  constexpr std::size_t kProbeBytes = 4096;
  DataContent content = {.digest = bytes.size(), .files = {corpus.path}};
  for (std::size_t i = 0; i < kProbes; ++i)
    content.digest =
        Hash(bytes.substr(i * (bytes.size() / kProbes), kProbeBytes),
             content.digest);
  return content;
}

}  // namespace

absl::StatusOr<DataSplits> SplitIntoWindows(const Corpus& corpus,
                                            const SplitPlan& plan) {
  const std::int64_t total = corpus.tokens.rows();
  std::int64_t end = total;
  if (!plan.by.group.empty() || !plan.by.time.empty())
    return absl::InvalidArgumentError(
        "split_by_group, split_by_time: text is always held out from its end");
  const DataContent content = ContentOf(corpus);
  Landmarks landmarks(corpus, plan.history);
  const auto cut =
      [&](Split split, std::int64_t length,
          const char* purpose) -> absl::StatusOr<std::shared_ptr<Dataset>> {
    if (length <= corpus.context || length > end) {
      return absl::InvalidArgumentError(absl::StrCat(
          corpus.path, ": of its ", total, " tokens, ", std::min(length, end),
          " are for ", purpose, ", but a window needs ", corpus.context + 1,
          "; lower context, or change val_fraction or test_fraction"));
    }
    end -= length;
    at::Tensor untrained;
    ABSL_RETURN_IF_ERROR(CatchAsStatus(
        [&] { untrained = landmarks.Record(split, end, end + length); }));
    if (auto windows = SubsetOf(std::make_shared<Windows>(corpus, end, length),
                                content, untrained))
      return windows;
    return absl::InvalidArgumentError(absl::StrCat(
        corpus.path, ": the weights have trained on all of the text for ",
        purpose,
        "; add new text at its end, or change val_fraction or test_fraction"));
  };
  DataSplits splits;
  if (const double share =
          plan.test_fraction.value_or(SplitPlan::kDefaultTestFraction);
      share > 0) {
    ABSL_ASSIGN_OR_RETURN(
        splits.test,
        cut(Split::kTest, std::llround(share * total), "the test"));
  }
  if (plan.val_fraction > 0) {
    ABSL_ASSIGN_OR_RETURN(
        splits.val, cut(Split::kVal, std::llround(plan.val_fraction * total),
                        "validation"));
  }
  ABSL_ASSIGN_OR_RETURN(splits.train, cut(Split::kTrain, end, "training"));
  return splits;
}

}  // namespace sconce::internal
