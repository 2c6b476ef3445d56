#include "sconce/trainer/distributed/fsdp/parameter_unit.h"

#include <ATen/ATen.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <utility>
#include <vector>

namespace sconce::internal {
namespace {

std::vector<std::int64_t> RoomsOf(
    const std::vector<ShardedParameter*>& bucket) {
  std::vector<std::int64_t> rooms(bucket.size());
  std::ranges::transform(bucket, rooms.begin(), &ShardedParameter::room);
  return rooms;
}

}  // namespace

bool ParameterUnit::trains() const {
  return std::ranges::any_of(parameters_, [](const ShardedParameter* one) {
    return one->parameter().requires_grad();
  });
}

bool ParameterUnit::Holds(const at::Tensor& tensor) const {
  return tensor.has_storage() &&
         std::ranges::any_of(parameters_, [&](const ShardedParameter* one) {
           return tensor.is_alias_of(one->parameter());
         });
}

std::vector<ParameterUnit::Bucket> ParameterUnit::Buckets(
    const Bucket& parameters, bool of_gradients) const {
  std::vector<Bucket> buckets;
  // For each type, it has the open bucket's place and bytes.
  std::map<at::ScalarType, std::pair<std::size_t, std::size_t>> open;
  for (ShardedParameter* const one : parameters) {
    if (!of_gradients && !one->is_divided()) continue;
    const at::ScalarType type =
        of_gradients ? one->shard().scalar_type() : one->type_in_passes();
    const std::size_t bytes =
        c10::elementSize(type) * one->room() * ranks_.size();
    if (!open.contains(type) || open[type].second + bytes > bucket_bytes_) {
      open[type] = {buckets.size(), 0};
      buckets.emplace_back();
    }
    buckets[open[type].first].push_back(one);
    open[type].second += bytes;
  }
  return buckets;
}

void ParameterUnit::StartGather() {
  DropGather();
  for (Bucket& bucket : Buckets(parameters_, /*of_gradients=*/false)) {
    const std::vector<std::int64_t> rooms = RoomsOf(bucket);
    const at::Tensor rows = at::empty({ranks_.size(), c10::sum_integers(rooms)},
                                      bucket.front()->shard().options().dtype(
                                          bucket.front()->type_in_passes()));
    const auto own = rows[ranks_.rank()].split_with_sizes(rooms);
    for (std::size_t i = 0; i < bucket.size(); ++i)
      own[i].slice(0, 0, bucket[i]->shard().numel()).copy_(bucket[i]->shard());
    gathers_.push_back({std::move(bucket), rows, ranks_.StartGather(rows)});
  }
}

void ParameterUnit::FinishGather() {
  for (Gather& started : std::exchange(gathers_, {})) {
    const Gather gather = std::move(started);
    gather.wait();
    const auto columns =
        gather.rows.split_with_sizes(RoomsOf(gather.bucket), 1);
    for (std::size_t i = 0; i < gather.bucket.size(); ++i)
      gather.bucket[i]->Fill(columns[i]);
  }
}

void ParameterUnit::DropGather() {
  for (const Gather& gather : std::exchange(gathers_, {})) gather.wait();
}

void ParameterUnit::Free() {
  for (ShardedParameter* const one : parameters_) {
    if (one->is_divided()) one->Free();
  }
}

void ParameterUnit::Reduce(const at::Tensor& weight,
                           std::function<void()>& finish) {
  // A parameter that no rank has used gets no gradient.
  std::vector<std::int64_t> used(parameters_.size());
  std::ranges::transform(parameters_, used.begin(),
                         [](const ShardedParameter* one) {
                           return one->parameter().grad().defined() ? 1 : 0;
                         });
  if (used.empty()) return;
  used = ranks_.Max(std::move(used));
  Bucket trained;
  for (std::size_t i = 0; i < used.size(); ++i) {
    if (used[i] != 0) trained.push_back(parameters_[i]);
  }
  for (Bucket& bucket : Buckets(trained, /*of_gradients=*/true)) {
    if (finish) std::exchange(finish, nullptr)();
    const std::vector<std::int64_t> rooms = RoomsOf(bucket);
    const at::Tensor rows = bucket.front()->shard().new_empty(
        {ranks_.size(), c10::sum_integers(rooms)});
    const auto columns = rows.split_with_sizes(rooms, 1);
    for (std::size_t i = 0; i < bucket.size(); ++i)
      bucket[i]->SendGradient(columns[i], weight);
    const at::Tensor received = at::empty_like(rows);
    finish = [wait = ranks_.StartScatter(rows, received),
              arrived = received.split_with_sizes(rooms, 1),
              bucket = std::move(bucket)] {
      wait();
      for (std::size_t i = 0; i < bucket.size(); ++i)
        bucket[i]->ReceiveGradient(arrived[i]);
    };
  }
}

}  // namespace sconce::internal
