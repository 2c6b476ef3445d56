#include "sconce/trainer/data/loader/batches.h"

#include <ATen/DeviceAccelerator.h>

#include <algorithm>
#include <cstdint>
#include <memory>
#include <string>
#include <utility>

#include "sconce/base/cgroup.h"
#include "sconce/modules/device/placement.h"
#include "sconce/trainer/data/loader/own_order.h"
#include "sconce/trainer/data/permutation.h"
#include "sconce/trainer/device/upload.h"

namespace sconce {
namespace {

// Even without workers, so that their number cannot change how a batch is made.
std::unique_ptr<internal::Prefetcher> NewPrefetcher(Dataset& dataset,
                                                    const DataConfig& config) {
  constexpr int kMostByDefault = 8;
  const int workers =
      config.has_workers()
          ? config.workers()
          : std::min(internal::UsableProcessors(), kMostByDefault);
  return std::make_unique<internal::Prefetcher>(
      dataset, workers,
      config.has_prefetch() ? config.prefetch() : 2 * workers + 1);
}

BatchRequest RangeRequest(std::int64_t begin, std::int64_t end) {
  return {.indices = at::arange(begin, end, at::kLong)};
}

}  // namespace

TensorDict Placed(const Object& data, TensorDict batch) {
  const at::Device device = data.device();
  if (at::isAccelerator(device.type())) internal::Upload(batch, device);
  if (const at::Tensor* const target = batch.Find("target");
      target != nullptr && target->defined() &&
      target->scalar_type() == at::kDouble && data.dtype() != at::kDouble) {
    batch.Set(std::string(internal::kFloat64Target), *target);
  }
  batch.Transform([&](const std::string& name, const at::Tensor& tensor) {
    return name == internal::kFloat64Target ? internal::Move(tensor, device)
                                            : data.TensorTo(tensor);
  });
  return batch;
}

TensorDict GatherPlaced(Dataset& dataset, const BatchRequest& request) {
  return Placed(dataset, dataset.Gather(request));
}

TensorDict GatherRange(Dataset& dataset, std::int64_t begin,
                       std::int64_t count) {
  return GatherPlaced(
      dataset, RangeRequest(begin, std::min(begin + count, dataset.size())));
}

void ForEachBatch(
    Dataset& dataset, std::int64_t first, std::int64_t end,
    const DataConfig& config,
    absl::FunctionRef<void(const TensorDict&, std::int64_t, std::int64_t)>
        visit) {
  const std::int64_t batch_size = EvalBatchSize(config);
  const auto prefetcher =
      dataset.worth_prefetching() ? NewPrefetcher(dataset, config) : nullptr;
  std::int64_t ahead = first;
  for (std::int64_t begin = first; begin < end; begin += batch_size) {
    const std::int64_t samples = std::min(batch_size, end - begin);
    for (; prefetcher != nullptr && ahead < end && !prefetcher->full();
         ahead += batch_size) {
      prefetcher->Push(RangeRequest(ahead, std::min(ahead + batch_size, end)));
    }
    visit(prefetcher != nullptr ? Placed(dataset, prefetcher->Pop())
                                : GatherRange(dataset, begin, samples),
          begin, samples);
  }
}

TrainingBatches::TrainingBatches(Dataset& dataset, DataConfig config,
                                 std::uint64_t seed)
    : dataset_(dataset),
      config_(std::move(config)),
      seed_(seed),
      size_(dataset.size()),
      samples_per_epoch_(
          size_ - (config_.drop_last() ? size_ % config_.batch_size() : 0)) {
  TORCH_CHECK(samples_per_epoch_ > 0,
              "data.drop_last leaves nothing: a batch has ",
              config_.batch_size(), " samples, and the training data ", size_);
}

void TrainingBatches::LimitTo(std::int64_t batches) {
  if (batches < batches_per_epoch())
    samples_per_epoch_ = batches * config_.batch_size();
}

void TrainingBatches::TurnOffRandomness() {
  config_.set_shuffle(false);
  augment_ = false;
}

std::int64_t TrainingBatches::SizeAt(std::int64_t position) const {
  return std::min<std::int64_t>(config_.batch_size(),
                                samples_per_epoch_ - position);
}

TensorDict TrainingBatches::At(std::int64_t epoch, std::int64_t position) {
  if (share_.RowsOf(SizeAt(position)) == 0) return {};
  const Place place = {epoch, position};
  if (!dataset_.worth_prefetching())
    return GatherPlaced(dataset_, RequestAt(place));
  if (prefetcher_ == nullptr) prefetcher_ = NewPrefetcher(dataset_, config_);
  if (place != oldest_) {
    prefetcher_->Clear();
    ahead_ = place;
  }
  for (; !prefetcher_->full(); ahead_ = After(ahead_))
    prefetcher_->Push(RequestAt(ahead_));
  oldest_ = After(place);
  return Placed(dataset_, prefetcher_->Pop());
}

TrainingBatches::Place TrainingBatches::After(Place place) const {
  place.position += SizeAt(place.position);
  return place.position < samples_per_epoch_ &&
                 share_.RowsOf(SizeAt(place.position)) > 0
             ? place
             : Place{place.epoch + 1, 0};
}

BatchRequest TrainingBatches::RequestAt(Place place) {
  auto* const own_order = dynamic_cast<internal::OwnOrder*>(&dataset_);
  if (own_order == nullptr && place.epoch != epoch_of_order_) {
    order_ = config_.shuffle() ? Permutation(size_, seed_, place.epoch)
                               : at::arange(size_, at::kLong);
    epoch_of_order_ = place.epoch;
  }
  const std::int64_t samples = SizeAt(place.position);
  const std::int64_t own = share_.OwnOf(samples);
  const std::int64_t first =
      place.position + (own > 0 ? share_.index * share_.size : 0);
  const std::int64_t count = own > 0 ? own : std::min(samples, share_.size);
  const std::int64_t rows = share_.RowsOf(samples);
  const auto samples_at = [&](const at::Tensor& positions) {
    if (own_order == nullptr) return order_.index_select(0, positions);
    return config_.shuffle()
               ? own_order->SamplesAt(positions, seed_, place.epoch)
               : positions;
  };
  at::Tensor indices = own_order == nullptr
                           ? order_.narrow(0, first, count)
                           : samples_at(at::arange(first, first + count));
  if (rows > count) {
    indices =
        share_.never_single
            ? indices.repeat(2)
            : samples_at(
                  at::arange(first + 1 - rows, first + 1).remainder(size_));
  }
  return {.indices = std::move(indices),
          .training = augment_,
          .seed = seed_,
          .epoch = place.epoch};
}

}  // namespace sconce
