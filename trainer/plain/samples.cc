#include "sconce/trainer/plain/samples.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "sconce/base/logging.h"
#include "sconce/base/tensor_dict.h"
#include "sconce/trainer/data/sample_identities.h"
#include "sconce/trainer/data/split_mix.h"
#include "sconce/trainer/data/split_plan.h"
#include "sconce/trainer/data/tensor_dataset.h"
#include "sconce/trainer/device/random_state.h"

namespace sconce::internal {
namespace {

void SeedCpu(std::uint64_t seed) {
  at::Generator generator = at::globalContext().defaultGenerator(at::kCPU);
  const std::scoped_lock lock(generator.mutex());
  generator.set_current_seed(seed);
}

class TorchDataset : public Dataset {
 public:
  explicit TorchDataset(Samples samples) : samples_(std::move(samples)) {}

  std::int64_t size() const override {
    return static_cast<std::int64_t>(samples_.size);
  }

  TensorDict Gather(const BatchRequest& request) override {
    const at::Tensor list = request.indices.contiguous();
    const auto* const first = list.const_data_ptr<std::int64_t>();
    const std::vector<std::size_t> indices(first, first + list.numel());
    const at::Tensor state = RandomState();
    const absl::Cleanup restore = [&] { SetRandomState(state); };
    if (!is_random_) {
      const Samples::Batch batch = samples_.get_batch(indices);
      is_random_ = !RandomState().equal(state);
      if (!is_random_) return {{"input", batch.data}, {"target", batch.target}};
    }
    std::vector<at::Tensor> inputs;
    std::vector<at::Tensor> targets;
    for (const std::size_t index : indices) {
      SeedCpu(request.training
                  ? SplitMix(request.seed, request.epoch, index)
                        .Below(std::numeric_limits<std::uint64_t>::max())
                  : index);
      const Samples::Batch one = samples_.get_batch(index);
      inputs.push_back(one.data);
      targets.push_back(one.target);
    }
    return {{"input", at::cat(inputs)}, {"target", at::cat(targets)}};
  }

 private:
  Samples samples_;
  // Whether a sample has drawn from the generator yet.
  bool is_random_ = false;
};

// Its samples differ each time, so a run can know them only by their number.
class UnrepeatableDataset : public TorchDataset, public IdentifiedSamples {
 public:
  using TorchDataset::TorchDataset;

  SampleIdentities Identify(const SplitBy& by) override {
    TORCH_CHECK(by.group.empty() && by.time.empty(),
                "its samples have no group and no time");
    return {.content = {.digest = static_cast<std::uint64_t>(size())}};
  }
};

}  // namespace

std::shared_ptr<Dataset> DatasetOf(const Samples& samples) {
  if (samples.empty()) return nullptr;
  if (!samples.get_batch) {
    return std::make_shared<TensorDataset>(
        TensorDict{{"input", samples.whole.data.detach().cpu()},
                   {"target", samples.whole.target.defined()
                                  ? samples.whole.target.detach().cpu()
                                  : at::Tensor()}});
  }
  TORCH_CHECK(samples.size > 0,
              "has no samples, or its size() does not say how many");
  auto dataset = std::make_shared<TorchDataset>(samples);
  const BatchRequest some = {
      .indices = at::arange(std::min<std::int64_t>(dataset->size(), 32))};
  const auto bytes = [&] {
    return dataset->Gather(some).at("input").contiguous().flatten().view(
        at::kByte);
  };
  if (bytes().equal(bytes())) return dataset;
  LOG(WARNING) << "The data set draws random numbers, but not from LibTorch, "
                  "so the run cannot be repeated "
                  "or resumed exactly, and cannot notice changed samples";
  return std::make_shared<UnrepeatableDataset>(samples);
}

}  // namespace sconce::internal
