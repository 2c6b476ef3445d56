#include "sconce/trainer/data/batches.h"

#include <ATen/ops/arange.h>

#include <algorithm>

#include "sconce/trainer/data/permutation.h"

namespace sconce {

TensorDict GatherPlaced(Dataset& dataset, const BatchRequest& request) {
  TensorDict batch = dataset.Gather(request);
  batch.Transform([&](const std::string& /*name*/, const at::Tensor& tensor) {
    return dataset.TensorTo(tensor);
  });
  return batch;
}

TensorDict GatherRange(Dataset& dataset, std::int64_t begin,
                       std::int64_t count) {
  const std::int64_t end = std::min(begin + count, dataset.size());
  return GatherPlaced(dataset, {.indices = at::arange(begin, end, at::kLong)});
}

TrainingBatches::TrainingBatches(Dataset& dataset, const DataConfig& config,
                                 std::uint64_t seed)
    : dataset_(dataset),
      seed_(seed),
      shuffle_(config.shuffle()),
      batch_size_(config.batch_size()),
      size_(dataset.size()),
      samples_per_epoch_(size_ -
                         (config.drop_last() ? size_ % batch_size_ : 0)) {
  TORCH_CHECK(samples_per_epoch_ > 0,
              "data.drop_last leaves nothing: a batch has ", batch_size_,
              " samples, and the training data ", size_);
}

std::int64_t TrainingBatches::SizeAt(std::int64_t position) const {
  return std::min(batch_size_, samples_per_epoch_ - position);
}

TensorDict TrainingBatches::At(std::int64_t epoch, std::int64_t position) {
  if (epoch != epoch_of_order_) {
    order_ = shuffle_ ? Permutation(size_, seed_, epoch)
                      : at::arange(size_, at::kLong);
    epoch_of_order_ = epoch;
  }
  return GatherPlaced(dataset_,
                      {.indices = order_.narrow(0, position, SizeAt(position)),
                       .training = true,
                       .seed = seed_,
                       .epoch = epoch});
}

}  // namespace sconce
