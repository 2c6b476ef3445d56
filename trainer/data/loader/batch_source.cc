#include "sconce/trainer/data/loader/batch_source.h"

#include <algorithm>
#include <cstdint>
#include <limits>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "sconce/modules/tree/batch_norms.h"
#include "sconce/trainer/options/option_checks.h"
#include "sconce/trainer/options/rank_counts.h"
#include "sconce/trainer/profiling/sections.h"

namespace sconce::internal {
namespace {

void CheckNeedsNoEpochs(const ExperimentConfig& config) {
  const TrainerConfig& trainer = config.trainer();
  const std::pair<bool, const char*> needs[] = {
      {trainer.has_max_epochs() && trainer.max_epochs() >= 0,
       "trainer.max_epochs"},
      {trainer.min_epochs() > 0, "trainer.min_epochs"},
      {trainer.limit_train_batches().has_fraction(),
       "a fraction in trainer.limit_train_batches"},
      {trainer.val_check_interval().has_fraction(),
       "a fraction in trainer.val_check_interval"},
      {trainer.check_val_every_n_epoch() > 1,
       "trainer.check_val_every_n_epoch"},
      {!trainer.accumulate_by_epoch().empty(), "trainer.accumulate_by_epoch"},
      {trainer.reload_dataloaders_every_n_epochs() > 0,
       "trainer.reload_dataloaders_every_n_epochs"},
      {config.checkpoint().has_every_n_epochs(), "checkpoint.every_n_epochs"}};
  for (const auto& [is_set, setting] : needs) {
    TORCH_CHECK(!is_set, setting,
                " needs epochs, and the data is an endless stream; count "
                "steps, or give it epochs with a count in "
                "trainer.limit_train_batches");
  }
}

BatchShare ShareOf(const ExperimentConfig& config, int rank) {
  const TrainerConfig& trainer = config.trainer();
  const bool synchronised = trainer.sync_batchnorm() && RankCount(trainer) > 1;
  return {.index = ShareCount(trainer) > 1 ? rank : 0,
          .size = config.data().batch_size(),
          .never_empty = synchronised,
          .never_single = synchronised};
}

}  // namespace

BatchSource::BatchSource(std::shared_ptr<DataModule> data,
                         const ExperimentConfig& config, int rank)
    : BatchSource(std::move(data), config, ShareCount(config.trainer()),
                  ShareOf(config, rank)) {}

BatchSource::BatchSource(std::shared_ptr<DataModule> data,
                         const ExperimentConfig& config)
    : BatchSource(std::move(data), config, 1,
                  {.size = config.data().batch_size()}) {}

BatchSource::BatchSource(std::shared_ptr<DataModule> data,
                         const ExperimentConfig& config, std::int64_t shares,
                         BatchShare share)
    : data_(std::move(data)),
      seed_(config.seed()),
      share_(share),
      epoch_{.batch_size = shares * share.size} {
  TORCH_CHECK(epoch_.batch_size <= std::numeric_limits<std::int32_t>::max(),
              "data.batch_size: is too large for ", shares, " ranks");
  const DataSplits& splits = data_->splits();
  const TrainerConfig& trainer = config.trainer();
  TORCH_CHECK(splits.train != nullptr || !Overfits(trainer),
              "trainer.overfit_batches needs a single training data set");
  if (splits.stream != nullptr) {
    share_.never_single = false;
    if (trainer.limit_train_batches().has_count()) {
      constexpr std::int64_t kMostBatches = std::int64_t{1} << 31;
      epoch_.samples =
          std::min(trainer.limit_train_batches().count(), kMostBatches) *
          epoch_.batch_size;
    } else {
      CheckNeedsNoEpochs(config);
    }
    return;
  }
  if (splits.train != nullptr) AddSource("", *splits.train, config);
  for (const auto& [name, dataset] : splits.named_train)
    AddSource(name + "/", *dataset, config);
  const auto size = [](const Source& source) {
    return source.batches.samples_per_epoch();
  };
  const auto [shortest, longest] =
      std::ranges::minmax_element(sources_, {}, size);
  epoch_.samples =
      size(trainer.multiple_trainloader_mode() == TrainerConfig::MIN_SIZE
               ? *shortest
               : *longest);
}

void BatchSource::AddSource(std::string prefix, Dataset& dataset,
                            const ExperimentConfig& config) {
  // Data sets of one size must not come in one order.
  constexpr std::uint64_t kSeedSpacing = 0x9e3779b97f4a7c15;
  DataConfig joined = config.data();
  joined.set_batch_size(static_cast<std::int32_t>(epoch_.batch_size));
  TrainingBatches batches(dataset, std::move(joined),
                          seed_ + kSeedSpacing * sources_.size());
  batches.TakeOnly(ShareFor(prefix));
  const TrainerConfig& trainer = config.trainer();
  const std::int64_t all = batches.batches_per_epoch();
  if (Overfits(trainer)) {
    batches.TurnOffRandomness();
    batches.LimitTo(
        LimitBatches(all, trainer.overfit_batches(), "overfit_batches"));
  } else {
    batches.LimitTo(LimitBatches(all, trainer.limit_train_batches(),
                                 "limit_train_batches"));
  }
  sources_.push_back({std::move(prefix), std::move(batches)});
}

BatchShare BatchSource::ShareFor(const std::string& prefix) const {
  BatchShare share = share_;
  // A model needs a batch of each, wherever their passes end.
  share.never_empty |= !prefix.empty();
  return share;
}

void BatchSource::FitBatchesTo(torch::nn::Module& model) {
  if (sources_.empty()) return;
  ForEachBatchNorm(model, [&](const auto& /*norm*/) {
    share_.single_fills_to = share_.size;
  });
  for (auto& [prefix, batches] : sources_) batches.TakeOnly(ShareFor(prefix));
}

StateRegistry BatchSource::State() {
  StateRegistry state;
  state.Add("offset", &stream_offset_);
  return state;
}

void BatchSource::FollowChangeOfRanks(const Progress& progress,
                                      std::int64_t former_shares) {
  if (data_->splits().stream == nullptr) return;
  const std::int64_t samples = epoch_.samples.value_or(0);
  const std::int64_t shares = epoch_.batch_size / share_.size;
  stream_offset_ +=
      progress.epoch * (samples / shares * former_shares - samples);
  // Such a position starts the next epoch.
  if (samples > 0 && progress.position >= samples)
    stream_offset_ += progress.position - samples;
}

std::vector<SizedBatch> BatchSource::Batches(const Progress& progress,
                                             std::int64_t count) {
  const TimedSection section("data");
  std::vector<SizedBatch> group;
  group.reserve(count);
  for (std::int64_t i = 0; i < count; ++i) {
    const std::int64_t position = progress.position + i * epoch_.batch_size;
    const std::int64_t left = epoch_.samples.has_value()
                                  ? *epoch_.samples - position
                                  : epoch_.batch_size;
    const std::int64_t samples = std::min(epoch_.batch_size, left);
    BatchShare share = share_;
    // Its samples of the other data sets count, beside rank 0's of this one.
    if (share.OwnOf(samples) == 0 && OwnsNamedSamples(position))
      share.index = 0;
    const std::int64_t rows = share.RowsOf(samples);
    group.push_back(rows == 0
                        ? SizedBatch{.samples = 0}
                        : SizedBatch{At(progress.epoch, position), rows,
                                     static_cast<double>(share.OwnOf(samples)) /
                                         static_cast<double>(rows)});
  }
  return group;
}

std::int64_t BatchSource::PositionIn(const TrainingBatches& batches,
                                     std::int64_t position) const {
  if (position < batches.samples_per_epoch()) return position;
  return position / epoch_.batch_size % batches.batches_per_epoch() *
         epoch_.batch_size;
}

bool BatchSource::OwnsNamedSamples(std::int64_t position) const {
  return std::ranges::any_of(sources_, [&](const Source& source) {
    return share_.OwnOf(
               source.batches.SizeAt(PositionIn(source.batches, position))) > 0;
  });
}

TensorDict BatchSource::At(std::int64_t epoch, std::int64_t position) {
  const DataSplits& splits = data_->splits();
  if (splits.train != nullptr)
    return sources_.front().batches.At(epoch, position);
  if (splits.stream != nullptr) {
    const std::int64_t samples = std::min(
        epoch_.batch_size,
        epoch_.samples.value_or(position + epoch_.batch_size) - position);
    return Placed(
        *splits.stream,
        splits.stream->Next(
            {.batch_size = share_.RowsOf(samples),
             .seed = seed_,
             .position = stream_offset_ + epoch * epoch_.samples.value_or(0) +
                         position + share_.index * share_.size}));
  }
  const std::int64_t index = position / epoch_.batch_size;
  TensorDict joined;
  for (auto& [prefix, batches] : sources_) {
    // Each pass over a shorter data set is an epoch of its own.
    const std::int64_t length = batches.batches_per_epoch();
    const std::int64_t passes =
        (epoch_.batches().value_or(0) + length - 1) / length;
    joined.Merge(batches.At(epoch * passes + index / length,
                            PositionIn(batches, position)),
                 prefix);
  }
  return joined;
}

}  // namespace sconce::internal
