#include "sconce/trainer/optim/torch_optimizer.h"

#include <ATen/ATen.h>
#include <torch/optim/lbfgs.h>
#include <torch/serialize/archive.h>

#include <cstddef>
#include <memory>
#include <span>
#include <sstream>
#include <string>
#include <utility>
#include <vector>

#include "sconce/base/status.h"

namespace sconce {
namespace {

// A group's state goes by its first parameter.
std::string StateName(const TensorDict& parameters) {
  return parameters.begin()->first + "/torch_archive";
}

at::Tensor Save(const torch::optim::Optimizer& optimizer) {
  // LibTorch cannot save the unused places of this scratch list, which the next
  // step makes again.
  for (const auto& [parameter, state] : optimizer.state()) {
    if (auto* lbfgs = dynamic_cast<torch::optim::LBFGSParamState*>(state.get()))
      lbfgs->al().reset();
  }
  torch::serialize::OutputArchive archive;
  optimizer.save(archive);
  std::ostringstream stream;
  archive.save_to(stream);
  std::string bytes = std::move(stream).str();
  return at::from_blob(bytes.data(), {std::ssize(bytes)}, at::kByte).clone();
}

torch::serialize::InputArchive Open(const at::Tensor& saved,
                                    at::Device device) {
  const at::Tensor bytes = saved.contiguous();
  torch::serialize::InputArchive archive;
  archive.load_from(static_cast<const char*>(bytes.const_data_ptr()),
                    bytes.nbytes(), device);
  return archive;
}

// Loading would also bring back the options, which a branch may have changed.
void LoadStateAlone(const at::Tensor& saved, at::Device device,
                    torch::optim::Optimizer& optimizer) {
  const std::vector<torch::optim::OptimizerParamGroup> configured =
      optimizer.param_groups();
  torch::serialize::InputArchive archive = Open(saved, device);
  optimizer.load(archive);
  for (std::size_t i = 0; i < configured.size(); ++i)
    optimizer.param_groups().at(i).set_options(configured[i].options().clone());
}

}  // namespace

TensorDict TorchOptimizer::State() const {
  RefreshGroups();
  TensorDict state;
  for (std::size_t i = 0; i < groups_.size(); ++i) {
    if (groups_[i].optimizer != nullptr)
      state.Set(StateName(ParametersOfGroup(i)), Save(*groups_[i].optimizer));
  }
  return state;
}

absl::Status TorchOptimizer::Restore(const TensorDict& state) {
  return CatchAsStatus([&] {
    std::vector<Group> restored;
    std::size_t used = 0;
    for (std::size_t i = 0; i < rates().size(); ++i) {
      restored.push_back(MakeGroup(i));
      const TensorDict parameters = ParametersOfGroup(i);
      if (parameters.empty() || state.empty()) continue;
      LoadStateAlone(state.at(StateName(parameters)),
                     parameters.begin()->second.device(),
                     *restored.back().optimizer);
      ++used;
    }
    TORCH_CHECK(used == state.size(),
                "it is the state of another optimizer, or of other groups");
    groups_ = std::move(restored);
  });
}

void TorchOptimizer::UpdateJointly(std::span<const double> rates,
                                   const Closure& closure) {
  RefreshGroups();
  for (std::size_t i = 0; i < groups_.size(); ++i) {
    if (groups_[i].optimizer == nullptr) continue;
    torch::optim::Optimizer& optimizer = *groups_[i].optimizer;
    for (auto& group : optimizer.param_groups())
      group.options().set_lr(rates[i]);
    optimizer.step(needs_closure() ? closure : Closure());
    // The inherited `save` writes nothing, and says nothing of it.
    if (!optimizer.state().empty() &&
        !std::exchange(groups_[i].save_was_tried, true)) {
      TORCH_CHECK(!Open(Save(optimizer), at::kCPU).keys().empty(),
                  "the optimizer has state that no checkpoint would keep; "
                  "override its save and load");
    }
  }
}

TorchOptimizer::Group TorchOptimizer::MakeGroup(std::size_t index) const {
  const TensorDict parameters = ParametersOfGroup(index);
  Group group = {.parameters = internal::WatchedParameters(parameters)};
  if (parameters.empty()) return group;
  std::vector<at::Tensor> list;
  for (const auto& [name, value] : parameters) list.push_back(value);
  group.optimizer = dynamic_cast<const TorchOptimizer&>(InstanceFor(index))
                        .MakeOptimizer(list);
  TORCH_CHECK(group.optimizer != nullptr, "MakeOptimizer returned null");
  return group;
}

void TorchOptimizer::RefreshGroups() const {
  groups_.resize(rates().size());
  for (std::size_t i = 0; i < groups_.size(); ++i) {
    const TensorDict parameters = ParametersOfGroup(i);
    if (groups_[i].parameters.Are(parameters)) continue;
    const Group former = std::exchange(groups_[i], MakeGroup(i));
    // State that is found through a closure belongs to all parameters at once.
    if (former.optimizer == nullptr || needs_closure()) continue;
    for (const auto& [name, value] : parameters) {
      const auto kept =
          former.optimizer->state().find(value.unsafeGetTensorImpl());
      if (kept != former.optimizer->state().end() &&
          former.parameters.Has(value)) {
        groups_[i].optimizer->state()[kept->first] = std::move(kept->second);
      }
    }
  }
}

}  // namespace sconce
