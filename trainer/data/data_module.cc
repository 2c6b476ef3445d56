#include "sconce/trainer/data/data_module.h"

#include <algorithm>
#include <array>
#include <iterator>
#include <set>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "sconce/base/logging.h"
#include "sconce/base/status.h"
#include "sconce/trainer/data/drawn_splits.h"

namespace sconce {

absl::StatusOr<DataSplits> SplitDataset(const SplitPlan& plan,
                                        const std::shared_ptr<Dataset>& samples,
                                        std::shared_ptr<Dataset> test) {
  ABSL_ASSIGN_OR_RETURN(
      SampleIdentities identities,
      CatchAsStatus([&]() -> absl::StatusOr<SampleIdentities> {
        return internal::IdentifySamples(*samples, plan.by);
      }));
  const DataContent content = identities.content;
  ABSL_ASSIGN_OR_RETURN(
      const internal::DrawnSplits drawn,
      internal::DrawSplits(plan, samples->size(), std::move(identities),
                           {.test = test != nullptr}));
  return internal::TakeSplits(
      drawn, {.train = samples, .test = std::move(test)}, content);
}

void internal::InheritTargets(const DataSpec& former, DataSpec& spec) {
  if (!spec.target_names.empty() && spec.target_names == former.target_names) {
    spec.target_means = former.target_means;
    spec.target_deviations = former.target_deviations;
  }
  const std::set<std::string> known(former.class_names.begin(),
                                    former.class_names.end());
  std::vector<std::string> names = former.class_names;
  std::ranges::copy_if(
      spec.class_names, std::back_inserter(names),
      [&](const std::string& name) { return !known.contains(name); });
  if (names.size() == known.size() + spec.class_names.size()) {
    LOG_IF(WARNING, !known.empty() && !spec.class_names.empty())
        << "The data has no class in common with the weights' run, so the "
           "head starts afresh";
    return;
  }
  spec.num_classes = std::ssize(names);
  spec.class_names = std::move(names);
}

void internal::CountClasses(DataModule& data) {
  constexpr std::int64_t kSamplesAtOnce = 256;
  DataSpec& spec = data.spec_;
  Dataset* const train = data.splits().train.get();
  const bool is_counted = !spec.class_counts.empty() &&
                          (spec.counted_samples > 0 || !spec.multi_label);
  if (is_counted || spec.num_classes == 0 || train == nullptr) return;
  at::Tensor counts = at::zeros({spec.num_classes}, at::kLong);
  for (const at::Tensor& indices :
       at::arange(train->size()).split(kSamplesAtOnce)) {
    const at::Tensor target =
        train->Gather({.indices = indices}).at("target").cpu();
    counts +=
        spec.multi_label
            ? target.gt(0.5).sum(0)
            : target.masked_select(target >= 0).bincount({}, spec.num_classes);
  }
  const std::int64_t* const first = counts.const_data_ptr<std::int64_t>();
  spec.class_counts.assign(first, first + spec.num_classes);
  spec.counted_samples = train->size();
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
