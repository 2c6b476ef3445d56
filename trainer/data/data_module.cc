#include "sconce/trainer/data/data_module.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "sconce/trainer/data/gather_rows.h"
#include "sconce/trainer/data/permutation.h"

namespace sconce {
namespace {

constexpr double kDefaultTestFraction = 0.2;
// Clear of the epochs, which are the other streams of a seed.
constexpr std::uint64_t kSplitStream =
    std::numeric_limits<std::uint64_t>::max();

class Subset : public Dataset {
 public:
  Subset(std::shared_ptr<Dataset> source, at::Tensor indices)
      : source_(AddObject("source", std::move(source))),
        indices_(std::move(indices)) {}

  std::int64_t size() const override { return indices_.size(0); }

  bool worth_prefetching() const override {
    return source_->worth_prefetching();
  }

  TensorDict Gather(const BatchRequest& request) override {
    BatchRequest mapped = request;
    mapped.indices = internal::GatherRows(indices_, request.indices);
    return source_->Gather(mapped);
  }

 private:
  std::shared_ptr<Dataset> source_;
  at::Tensor indices_;
};

absl::StatusOr<std::int64_t> HeldOut(const char* field, double fraction,
                                     std::int64_t size) {
  const std::int64_t count = std::llround(fraction * size);
  if (fraction == 0 || count > 0) return count;
  return absl::InvalidArgumentError(
      absl::StrCat(field, ": ", fraction, " of ", size,
                   " samples is none; raise it, or set 0"));
}

// For distinct indices below `limit`: in linear time, with a bit for each.
at::Tensor SortInPlace(at::Tensor indices, std::int64_t limit) {
  auto* next = indices.mutable_data_ptr<std::int64_t>();
  std::vector<bool> present(limit);
  std::for_each_n(next, indices.numel(),
                  [&](std::int64_t index) { present[index] = true; });
  for (std::int64_t index = 0; index < limit; ++index) {
    if (present[index]) *next++ = index;
  }
  return indices;
}

}  // namespace

absl::StatusOr<DataSplits> SplitDataset(const SplitPlan& plan,
                                        const std::shared_ptr<Dataset>& samples,
                                        std::shared_ptr<Dataset> test) {
  if (test != nullptr && plan.test_fraction.has_value()) {
    return absl::InvalidArgumentError(
        "test_fraction: this data has a test set of its own");
  }
  const std::int64_t size = samples->size();
  const double test_fraction =
      test != nullptr ? 0 : plan.test_fraction.value_or(kDefaultTestFraction);
  ABSL_ASSIGN_OR_RETURN(const std::int64_t tests,
                        HeldOut("test_fraction", test_fraction, size));
  ABSL_ASSIGN_OR_RETURN(const std::int64_t vals,
                        HeldOut("val_fraction", plan.val_fraction, size));
  if (tests + vals >= size) {
    return absl::InvalidArgumentError(
        absl::StrCat("val_fraction and test_fraction leave none of the ", size,
                     " samples to train on"));
  }
  const at::Tensor order = Permutation(size, plan.seed, kSplitStream);
  const auto part = [&](std::int64_t begin, std::int64_t end) {
    if (begin == end) return std::shared_ptr<Subset>();
    // Sorted, so that an unshuffled epoch keeps the source's order.
    return std::make_shared<Subset>(
        samples, SortInPlace(order.slice(0, begin, end), size));
  };
  // The test's samples come first, so that val_fraction does not change them.
  return DataSplits{.train = part(tests + vals, size),
                    .val = part(tests, tests + vals),
                    .test = test != nullptr ? std::move(test) : part(0, tests)};
}

DataModule::DataModule(DataSpec spec, DataSplits splits)
    : spec_(std::move(spec)), splits_(std::move(splits)) {
  for (const auto& [name, split] : {std::pair("train", &splits_.train),
                                    {"val", &splits_.val},
                                    {"test", &splits_.test}}) {
    if (*split != nullptr && (*split)->size() == 0) split->reset();
    if (*split != nullptr) AddObject(name, *split);
  }
  for (const auto& [name, dataset] : splits_.named_train) {
    TORCH_CHECK(dataset != nullptr && dataset->size() > 0, "the data set \"",
                name, "\" has no samples");
    AddObject("train_" + name, dataset);
  }
  if (splits_.stream != nullptr) AddObject("stream", splits_.stream);
  const std::array<bool, 3> given = {splits_.train != nullptr,
                                     !splits_.named_train.empty(),
                                     splits_.stream != nullptr};
  const auto kinds = std::ranges::count(given, true);
  TORCH_CHECK(kinds > 0, "there are no training samples");
  TORCH_CHECK(kinds == 1, "give only one of train, named_train and stream");
}

}  // namespace sconce
