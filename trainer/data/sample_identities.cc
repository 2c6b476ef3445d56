#include "sconce/trainer/data/sample_identities.h"

#include <ATen/Context.h>

#include <algorithm>
#include <mutex>
#include <optional>
#include <span>
#include <string_view>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "sconce/base/status.h"
#include "sconce/trainer/data/hash.h"

namespace sconce::internal {
namespace {

constexpr std::int64_t kBatchSize = 256;
// The most samples to gather one by one, or from data that is slow to read.
constexpr std::int64_t kMostSlowSamples = 1 << 16;

// Mixes the hash of each row of `tensor` into the item of `hashes` for it.
void MixRows(const at::Tensor& tensor, std::span<std::uint64_t> hashes) {
  const at::Tensor dense = tensor.to_dense().cpu().contiguous();
  const std::size_t row_bytes = dense.nbytes() / hashes.size();
  const auto* row = static_cast<const char*>(dense.const_data_ptr());
  for (std::uint64_t& hash : hashes) {
    hash = Mix(hash, Hash(std::string_view(row, row_bytes)));
    row += row_bytes;
  }
}

std::span<std::uint64_t> Grow(std::vector<std::uint64_t>& list,
                              std::int64_t count) {
  list.resize(list.size() + count);
  return std::span(list).last(count);
}

void Append(const TensorDict& batch, std::int64_t count, const SplitBy& by,
            SampleIdentities& identities) {
  const std::span<std::uint64_t> keys = Grow(identities.keys, count);
  std::vector<std::uint64_t> targets(count);
  for (const auto& [name, tensor] : batch) {
    if (!tensor.defined()) continue;
    MixRows(tensor, name == "target" ? std::span(targets) : keys);
    if (name == "target" && tensor.numel() == count &&
        at::isIntegralType(tensor.scalar_type(), /*includeBool=*/true)) {
      identities.classes.insert(identities.classes.end(), targets.begin(),
                                targets.end());
    }
    if (name == by.group) MixRows(tensor, Grow(identities.groups, count));
    if (name == by.time && tensor.numel() == count) {
      const at::Tensor times = tensor.to(at::kCPU, at::kDouble).contiguous();
      const double* const first = times.const_data_ptr<double>();
      identities.times.insert(identities.times.end(), first, first + count);
    }
  }
  std::uint64_t& digest = identities.content.digest;
  for (std::int64_t i = 0; i < count; ++i)
    digest = Mix(Mix(digest, keys[i]), targets[i]);
}

TensorDict GatherOne(Dataset& dataset, std::int64_t index) {
  return dataset.Gather({.indices = at::full({1}, index, at::kLong)});
}

std::uint64_t DigestOf(const TensorDict& sample) {
  SampleIdentities one;
  Append(sample, 1, {}, one);
  return one.content.digest;
}

// Whether `batch` is `count` samples like `single`, with no padding.
bool IsStackOf(const TensorDict& batch, std::int64_t count,
               const TensorDict& single) {
  return std::ranges::all_of(batch, [&](const auto& named) {
    const at::Tensor& tensor = named.second;
    const at::Tensor* const one = single.Find(named.first);
    return one != nullptr && tensor.defined() && tensor.dim() > 0 &&
           one->dim() > 0 && tensor.size(0) == count &&
           tensor.sizes().slice(1) == one->sizes().slice(1);
  });
}

// Nothing if the samples cannot be gathered `batch_size` at a time.
std::optional<SampleIdentities> GatherAll(Dataset& dataset,
                                          std::int64_t batch_size,
                                          const TensorDict& single,
                                          const SplitBy& by) {
  SampleIdentities identities;
  const absl::Status status = CatchAsStatus([&] {
    for (std::int64_t first = 0; first < dataset.size(); first += batch_size) {
      const std::int64_t count = std::min(batch_size, dataset.size() - first);
      const TensorDict batch = dataset.Gather(
          {.indices = at::arange(first, first + count, at::kLong)});
      TORCH_CHECK(batch_size == 1 || IsStackOf(batch, count, single));
      Append(batch, count, by, identities);
    }
  });
  if (!status.ok()) return std::nullopt;
  if (identities.classes.size() != identities.keys.size())
    identities.classes.clear();
  return identities;
}

// Nothing if the samples are too many, or too large.
std::optional<SampleIdentities> GatherIfCheap(Dataset& dataset,
                                              const TensorDict& single,
                                              const SplitBy& by) {
  std::uint64_t bytes = 1;
  for (const auto& [name, tensor] : single)
    bytes += tensor.defined() ? tensor.numel() * tensor.element_size() : 0;
  const bool is_asked_for = !by.group.empty() || !by.time.empty();
  const bool is_few = is_asked_for || dataset.size() <= kMostSlowSamples;
  if (!is_asked_for &&
      (std::cmp_greater(dataset.size(), kMostBytesHashedAtStart / bytes) ||
       (dataset.worth_prefetching() && !is_few))) {
    return std::nullopt;
  }
  auto identities = GatherAll(dataset, kBatchSize, single, by);
  return identities.has_value() || !is_few ? identities
                                           : GatherAll(dataset, 1, single, by);
}

}  // namespace

SampleIdentities IdentifySamples(Dataset& dataset, const SplitBy& by) {
  if (auto* const own = dynamic_cast<IdentifiedSamples*>(&dataset))
    return own->Identify(by);
  const std::int64_t size = dataset.size();
  SampleIdentities identities = {.content = {.digest = Mix(0, size)}};
  if (size == 0) return identities;

  // Whatever Gather draws must not move the draws that follow.
  at::Generator generator = at::globalContext().defaultGenerator(at::kCPU);
  std::unique_lock lock(generator.mutex());
  const absl::Cleanup restore = [&, state = generator.get_state()] {
    lock.lock();
    generator.set_state(state);
  };
  lock.unlock();

  const at::NoGradGuard no_grad;
  const TensorDict single = GatherOne(dataset, 0);
  const std::uint64_t first = DigestOf(single);
  const bool is_steady = first == DigestOf(GatherOne(dataset, 0));
  if (auto all = GatherIfCheap(dataset, single, by)) {
    if (is_steady) return *std::move(all);
    // Samples that differ each time that they are gathered have only a
    // position.
    all->keys.clear();
    all->content = identities.content;
    return *std::move(all);
  }
  if (!is_steady) return identities;
  constexpr std::int64_t kProbes = 64;
  const std::int64_t probes = std::min(kProbes, size);
  for (std::int64_t i = 0; i < probes; ++i) {
    identities.content.digest =
        Mix(identities.content.digest,
            DigestOf(GatherOne(dataset, i * (size / probes))));
  }
  identities.keys = PositionKeys(size, first);
  return identities;
}

void AppendRows(const TensorDict& batch, const SplitBy& by,
                SampleIdentities& identities) {
  Append(batch, batch.begin()->second.size(0), by, identities);
}

std::vector<std::uint64_t> PositionKeys(std::int64_t size, std::uint64_t salt) {
  std::vector<std::uint64_t> keys(size);
  for (std::int64_t i = 0; i < size; ++i) keys[i] = Mix(salt, i);
  return keys;
}

}  // namespace sconce::internal
