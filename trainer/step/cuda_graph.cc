#include "sconce/trainer/step/cuda_graph.h"

#include <algorithm>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "sconce/modules/tree/module_records.h"
#include "sconce/modules/tree/own_tensors.h"
#include "sconce/trainer/device/gpus.h"
#include "sconce/trainer/device/random_state.h"
#include "sconce/trainer/device/vendor.h"

namespace sconce::internal {
namespace {

using Key = std::vector<std::int64_t>;

// These return false for what a graph cannot hold.
bool AddShape(const at::Tensor& tensor, Key& key) {
  if (!tensor.defined()) return true;
  if (!tensor.is_cuda() || tensor.layout() != at::kStrided) return false;
  key.insert(key.end(), {static_cast<std::int64_t>(tensor.scalar_type()),
                         tensor.requires_grad() ? 1 : 0, tensor.dim()});
  key.insert(key.end(), tensor.sizes().begin(), tensor.sizes().end());
  key.insert(key.end(), tensor.strides().begin(), tensor.strides().end());
  return true;
}

bool AddModule(torch::nn::Module& module, Key& key) {
  key.insert(key.end(), {reinterpret_cast<std::intptr_t>(&module),
                         module.is_training() ? 1 : 0});
  std::vector<at::Tensor> tensors = module.buffers(/*recurse=*/false);
  for (const auto& parameter : OwnTensors::Parameters(module))
    tensors.push_back(*parameter);
  for (const at::Tensor& tensor : tensors) {
    if (!AddShape(tensor, key)) return false;
    if (tensor.defined())
      key.push_back(reinterpret_cast<std::intptr_t>(tensor.const_data_ptr()));
  }
  std::vector<std::shared_ptr<torch::nn::Module>> below = module.children();
  if (const ModuleRecords* const records = RecordsOf(&module)) {
    for (const auto& [name, slot] : records->slots) {
      if (!slot->tap_point->idle()) return false;
    }
    for (const auto& [name, point] : records->tap_points) {
      if (!point->idle()) return false;
    }
    for (const auto& [place, surgery] : records->alterations)
      key.push_back(surgery.order);
    for (const auto& [name, other] : records->non_modules)
      below.push_back(other);
  }
  return std::ranges::all_of(below, [&](const auto& child) {
    return child == nullptr || AddModule(*child, key);
  });
}

Key KeyOf(Model& model, std::span<const SizedBatch> batches) {
  Key key;
  for (const SizedBatch& batch : batches) {
    if (batch.fraction != 1) return {};
    key.push_back(batch.samples);
    for (const auto& [name, tensor] : batch.tensors) {
      key.push_back(static_cast<std::int64_t>(std::hash<std::string>()(name)));
      if (!AddShape(tensor, key) ||
          (tensor.defined() && tensor.requires_grad()))
        return {};
    }
  }
  return AddModule(model, key) ? key : Key();
}

at::Tensor CopyOf(const at::Tensor& tensor) {
  return tensor.defined() ? tensor.clone() : tensor;
}

}  // namespace

Loss CudaGraphStep::Run(Model& model, std::span<const SizedBatch> batches,
                        Passes passes) {
  // The first step loads kernels and makes plans, and may wait to do so.
  constexpr int kProbed = 2;
  Key key = KeyOf(model, batches);
  if (key.empty()) return passes(batches);
  if (key == recording_.key) {
    repeats_ = 0;
    return Replay(batches);
  }
  repeats_ = key == candidate_ ? repeats_ + 1 : 1;
  candidate_ = std::move(key);
  if (tries_left_ == 0 || repeats_ < kProbed) return passes(batches);
  if (repeats_ == kProbed) return Probe(batches, passes);
  Record(model, batches, passes);
  return recording_.key.empty() ? passes(batches) : Replay(batches);
}

Loss CudaGraphStep::Probe(std::span<const SizedBatch> batches, Passes passes) {
  const at::Tensor host_random = RandomState();
  Loss loss;
  if (WaitsForDevice([&] { loss = passes(batches); }) ||
      !RandomState().equal(host_random))
    tries_left_ = 0;
  return loss;
}

void CudaGraphStep::Record(Model& model, std::span<const SizedBatch> batches,
                           Passes passes) {
  recording_ = {};
  const int tries = std::exchange(tries_left_, 0);
  // A graph keeps its memory, beside that of the steps that are not replayed.
  if (FreeMemoryOf(model.device()) < 2 * MemoryOf(model.device()).peak) return;
  Recording made = {.key = candidate_,
                    .batches = {batches.begin(), batches.end()}};
  for (SizedBatch& batch : made.batches) {
    batch.tensors.Transform(
        [](const std::string& /*name*/, const at::Tensor& tensor) {
          return CopyOf(tensor);
        });
  }
  made.replay = CaptureGraph([&] { made.loss = passes(made.batches); });
  for (const at::Tensor& parameter : model.parameters()) {
    if (!parameter.grad().defined()) continue;
    made.gradients.emplace_back(parameter,
                                std::exchange(parameter.mutable_grad(), {}));
  }
  if (made.replay == nullptr) return;
  recording_ = std::move(made);
  tries_left_ = tries - 1;
}

Loss CudaGraphStep::Replay(std::span<const SizedBatch> batches) {
  for (std::size_t i = 0; i < batches.size(); ++i) {
    auto given = batches[i].tensors.begin();
    for (const auto& [name, tensor] : recording_.batches[i].tensors) {
      if (tensor.defined()) tensor.copy_(given->second);
      ++given;
    }
  }
  recording_.replay();
  for (const auto& [parameter, gradient] : recording_.gradients)
    parameter.mutable_grad() = gradient;
  // The next replay writes over them, and the trainer reads them later.
  return {.value = CopyOf(recording_.loss.value),
          .weight = CopyOf(recording_.loss.weight)};
}

}  // namespace sconce::internal
