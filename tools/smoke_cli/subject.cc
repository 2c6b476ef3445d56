#include "sconce/tools/smoke_cli/subject.h"

#include <ATen/ATen.h>
#include <torch/utils.h>

#include <string>
#include <utility>

#include "sconce/base/file_system.h"
#include "sconce/base/status.h"
#include "sconce/checkpoint/checkpoint.h"
#include "sconce/checkpoint/state.h"
#include "sconce/modules/device/autocast.h"
#include "sconce/modules/weights.h"
#include "sconce/trainer/load/saved_model.h"
#include "sconce/trainer/run/checkpoint_parts.h"

namespace sconce::internal::smoke {
namespace {

// Not a distance from zero, which is constant for normalised outputs.
at::Tensor DefaultLoss(const TensorDict& outputs) {
  at::Tensor sum;
  for (const auto& [name, output] : outputs) {
    at::Tensor values =
        output.is_complex() ? at::view_as_real(output.resolve_conj()) : output;
    if (!values.is_floating_point() || values.numel() == 0) continue;
    values = values.flatten().to(
        at::promote_types(values.scalar_type(), at::kFloat));
    const at::Tensor distance = at::mse_loss(
        values, at::arange(values.numel(), values.options()).cos());
    sum = sum.defined() ? sum + distance : distance;
  }
  TORCH_CHECK(sum.defined(),
              "no output is floating, so the entry needs a loss of its own");
  return sum;
}

}  // namespace

Subject::Subject(const ZooEntry& entry, TensorDict batch, Placement placement,
                 std::uint64_t seed)
    : entry_(entry), placement_(placement), batch_(std::move(batch)) {
  torch::manual_seed(seed);
  model_ = entry.build();
  TORCH_CHECK(model_ != nullptr, "build returned null");
  root_ = std::dynamic_pointer_cast<Module>(model_);
  if (root_ == nullptr) {
    root_ = std::make_shared<Module>();
    root_->register_module("model", model_);
  }
  root_->Init(placement.device,
              placement.mixed() ? at::kFloat : placement.precision);
  batch_.Transform([&](const std::string& /*name*/, const at::Tensor& tensor) {
    return root_->TensorTo(tensor);
  });
}

std::any Subject::Forward() const {
  const Autocast autocast(placement_.device.type(), placement_.precision);
  return entry_.forward(*model_, batch_);
}

TensorDict Subject::Transform(const std::any& output) const {
  const Autocast autocast(placement_.device.type(), placement_.precision);
  return entry_.transform(output);
}

at::Tensor Subject::Loss(const TensorDict& outputs) const {
  const Autocast autocast(placement_.device.type(), placement_.precision);
  return entry_.loss ? entry_.loss(*model_, batch_, outputs)
                     : DefaultLoss(outputs);
}

TensorDict Subject::Evaluate() const {
  const at::NoGradGuard no_gradients;
  model_->eval();
  TensorDict outputs = Transform(Forward());
  outputs.Transform([](const std::string& /*name*/, const at::Tensor& output) {
    return output.to(at::kCPU, output.scalar_type(), /*non_blocking=*/false,
                     /*copy=*/true);
  });
  return outputs;
}

void Subject::Save(const std::filesystem::path& folder,
                   std::int64_t step) const {
  Checkpoint checkpoint = {.step = step};
  checkpoint.parts[kModelPart] = WeightsOf(*model_, 0, step);
  const StateRegistry state;
  DeclareTreeState(*root_, state);
  CapturePart(state, kModelStatePart, checkpoint);
  OrThrow(WriteCheckpoint(LocalFileSystem(), folder, checkpoint));
}

void Subject::Restore(const std::filesystem::path& folder) const {
  const auto checkpoint = OrThrow(ReadCheckpoint(LocalFileSystem(), folder));
  OrThrow(RestoreWeights(*model_, checkpoint.parts.at(kModelPart)));
  const StateRegistry state;
  DeclareTreeState(*root_, state);
  RestorePart(checkpoint, kModelStatePart, state);
}

}  // namespace sconce::internal::smoke
