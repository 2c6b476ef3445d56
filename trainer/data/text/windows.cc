#include "sconce/trainer/data/text/windows.h"

#include <cmath>
#include <memory>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "sconce/trainer/data/arrays/rows.h"
#include "sconce/trainer/data/split_mix.h"

namespace sconce::internal {
namespace {

constexpr double kDefaultTestFraction = 0.2;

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

}  // namespace

at::Tensor Corpus::Read(const at::Tensor& starts, std::int64_t count) const {
  at::Tensor ids = ReadRuns(tokens, starts, count).to(at::kLong);
  const std::int64_t* const values = ids.const_data_ptr<std::int64_t>();
  for (std::int64_t i = 0, total = ids.numel(); i < total; ++i) {
    TORCH_CHECK(values[i] >= 0 && values[i] < vocabulary_size, path, ": token ",
                starts[i / count].item<std::int64_t>() + i % count, " is ",
                values[i], ", but ids must lie from 0 to ", vocabulary_size - 1,
                "; check vocabulary_size and type");
  }
  return ids;
}

absl::StatusOr<DataSplits> SplitIntoWindows(const Corpus& corpus,
                                            const SplitPlan& plan) {
  const std::int64_t total = corpus.tokens.rows();
  std::int64_t end = total;
  const auto cut =
      [&](std::int64_t length,
          const char* purpose) -> absl::StatusOr<std::shared_ptr<Dataset>> {
    if (length <= corpus.context || length > end) {
      return absl::InvalidArgumentError(absl::StrCat(
          corpus.path, ": of its ", total, " tokens, ", std::min(length, end),
          " are for ", purpose, ", but a window needs ", corpus.context + 1,
          "; lower context, or change val_fraction or test_fraction"));
    }
    end -= length;
    return std::make_shared<Windows>(corpus, end, length);
  };
  DataSplits splits;
  if (const double share = plan.test_fraction.value_or(kDefaultTestFraction);
      share > 0) {
    ABSL_ASSIGN_OR_RETURN(splits.test,
                          cut(std::llround(share * total), "the test"));
  }
  if (plan.val_fraction > 0) {
    ABSL_ASSIGN_OR_RETURN(
        splits.val, cut(std::llround(plan.val_fraction * total), "validation"));
  }
  ABSL_ASSIGN_OR_RETURN(splits.train, cut(end, "training"));
  return splits;
}

}  // namespace sconce::internal
