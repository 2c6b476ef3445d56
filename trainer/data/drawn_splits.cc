#include "sconce/trainer/data/drawn_splits.h"

#include <algorithm>
#include <cmath>
#include <set>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "sconce/trainer/data/gather_rows.h"
#include "sconce/trainer/data/hold_out.h"
#include "sconce/trainer/data/named_samples.h"

namespace sconce::internal {
namespace {

class Subset : public Dataset, public IdentifiedSamples, public NamedSamples {
 public:
  Subset(std::shared_ptr<Dataset> source, DataContent content,
         at::Tensor indices)
      : source_(AddObject("source", std::move(source))),
        content_(std::move(content)),
        indices_(std::move(indices)) {}

  std::int64_t size() const override {
    return indices_.defined() ? indices_.size(0) : source_->size();
  }
  bool worth_prefetching() const override {
    return source_->worth_prefetching();
  }

  TensorDict Gather(const BatchRequest& request) override {
    BatchRequest mapped = request;
    if (indices_.defined())
      mapped.indices = GatherRows(indices_, request.indices);
    return source_->Gather(mapped);
  }

  SampleIdentities Identify(const SplitBy& /*by*/) override {
    return {.content = content_};
  }

  std::string SampleName(std::int64_t index) const override {
    if (indices_.defined()) index = indices_[index].item<std::int64_t>();
    const auto* const named = dynamic_cast<const NamedSamples*>(source_.get());
    return named != nullptr ? named->SampleName(index)
                            : absl::StrCat("sample ", index);
  }

 private:
  std::shared_ptr<Dataset> source_;
  DataContent content_;
  at::Tensor indices_;
};

absl::StatusOr<std::int64_t> ShareOf(const char* field, double fraction,
                                     std::int64_t size) {
  const std::int64_t count = std::llround(fraction * size);
  if (fraction == 0 || count > 0) return count;
  return absl::InvalidArgumentError(
      absl::StrCat(field, ": ", fraction, " of ", size,
                   " samples is none; raise it, or set 0"));
}

absl::Status CheckIdentities(const SampleIdentities& identities,
                             const SplitBy& by, std::size_t size) {
  if (!by.group.empty() && identities.groups.empty())
    return absl::InvalidArgumentError(
        absl::StrCat("split_by_group: the samples have no \"", by.group, "\""));
  if (!by.time.empty() && identities.times.empty())
    return absl::InvalidArgumentError(absl::StrCat(
        "split_by_time: the samples have no number \"", by.time, "\""));
  if (std::ranges::any_of(identities.times,
                          [](double time) { return std::isnan(time); }))
    return absl::InvalidArgumentError(
        absl::StrCat("split_by_time: a sample lacks its \"", by.time, "\""));
  for (const std::size_t count :
       {identities.keys.size(), identities.classes.size(),
        identities.groups.size(), identities.times.size()}) {
    if (count != 0 && count != size)
      return absl::InvalidArgumentError(
          absl::StrCat(count, " of the ", size, " samples were identified"));
  }
  return absl::OkStatus();
}

at::Tensor PositionsOf(const std::vector<Split>& splits, Split split) {
  at::Tensor positions =
      at::empty({std::ranges::count(splits, split)}, at::kLong);
  auto* next = positions.mutable_data_ptr<std::int64_t>();
  for (std::int64_t i = 0; i < std::ssize(splits); ++i) {
    if (splits[i] == split) *next++ = i;
  }
  return positions;
}

}  // namespace

absl::StatusOr<HeldOutSizes> SizesFor(const SplitPlan& plan, std::int64_t size,
                                      OwnSplits own) {
  if (own.test && plan.test_fraction.has_value())
    return absl::InvalidArgumentError(
        "test_fraction: this data has a test set of its own");
  const double usual =
      own.test || own.val ? 0 : SplitPlan::kDefaultTestFraction;
  HeldOutSizes sizes;
  ABSL_ASSIGN_OR_RETURN(
      sizes.test,
      ShareOf("test_fraction", plan.test_fraction.value_or(usual), size));
  ABSL_ASSIGN_OR_RETURN(
      sizes.val,
      ShareOf("val_fraction", own.val ? 0 : plan.val_fraction, size));
  if (sizes.test + sizes.val < size) return sizes;
  return absl::InvalidArgumentError(
      absl::StrCat("val_fraction and test_fraction leave none of the ", size,
                   " samples to train on"));
}

absl::StatusOr<DrawnSplits> DrawSplits(const SplitPlan& plan, std::int64_t size,
                                       SampleIdentities identities,
                                       OwnSplits own) {
  ABSL_ASSIGN_OR_RETURN(const HeldOutSizes sizes, SizesFor(plan, size, own));
  ABSL_RETURN_IF_ERROR(CheckIdentities(identities, plan.by, size));
  if (identities.keys.empty()) identities.keys = PositionKeys(size, 0);
  ABSL_ASSIGN_OR_RETURN(const std::vector<Split> splits,
                        HoldOut(identities, sizes, plan.seed, plan.history));
  if (SplitRecord* const record = plan.history.drawn.get()) {
    record->keys.insert(record->keys.end(), identities.keys.begin(),
                        identities.keys.end());
    record->splits.insert(record->splits.end(), splits.begin(), splits.end());
    std::set<std::uint64_t> groups;
    for (std::size_t i = 0; i < identities.groups.size(); ++i) {
      if (splits[i] == Split::kTrain)
        groups.insert(KeyOfGroup(identities.groups[i]));
    }
    record->trained_before.insert(record->trained_before.end(), groups.begin(),
                                  groups.end());
  }
  identities = {};
  return DrawnSplits{.train = PositionsOf(splits, Split::kTrain),
                     .val = PositionsOf(splits, Split::kVal),
                     .test = PositionsOf(splits, Split::kTest),
                     .validates = plan.val_fraction > 0};
}

DataSplits TakeSplits(const DrawnSplits& drawn, const DataSplits& given,
                      const DataContent& content) {
  const auto part = [&](const at::Tensor& indices) {
    return SubsetOf(given.train, content, indices);
  };
  return {.train = part(drawn.train),
          .val = given.val != nullptr && drawn.validates ? given.val
                                                         : part(drawn.val),
          .test = given.test != nullptr ? given.test : part(drawn.test)};
}

std::shared_ptr<Dataset> SubsetOf(std::shared_ptr<Dataset> source,
                                  DataContent content, at::Tensor indices) {
  if (source == nullptr || (indices.defined() && indices.numel() == 0))
    return nullptr;
  return std::make_shared<Subset>(std::move(source), std::move(content),
                                  std::move(indices));
}

}  // namespace sconce::internal
