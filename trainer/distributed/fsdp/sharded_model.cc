#include "sconce/trainer/distributed/fsdp/sharded_model.h"

#include <ATen/ATen.h>
#include <torch/nn/modules/embedding.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_split.h"
#include "sconce/checkpoint/store/shards.h"
#include "sconce/modules/find.h"
#include "sconce/modules/recompute/blocks.h"
#include "sconce/modules/tree/row_changes.h"
#include "sconce/trainer/distributed/fsdp/pager.h"

namespace sconce::internal {
namespace {

using Names = std::vector<std::string>;

// Returns the tensors that look into the same memory as another one does.
std::set<const void*> Aliased(const Model& model) {
  std::map<const void*, std::set<const void*>> by_memory;
  for (const auto& tensors : {model.parameters(), model.buffers()}) {
    for (const at::Tensor& tensor : tensors) {
      if (tensor.has_storage())
        by_memory[tensor.storage().unsafeGetStorageImpl()].insert(
            tensor.unsafeGetTensorImpl());
    }
  }
  std::set<const void*> aliased;
  for (auto& [memory, tensors] : by_memory) {
    if (tensors.size() > 1) aliased.merge(tensors);
  }
  return aliased;
}

// A table is often read from outside its block, as T5's position bias is.
std::set<const void*> Embeddings(const Model& model) {
  std::set<const void*> tables;
  for (const auto& module : model.modules(/*include_self=*/false)) {
    if (const auto* const table = module->as<torch::nn::Embedding>())
      tables.insert(table->weight.unsafeGetTensorImpl());
  }
  return tables;
}

// Returns the path of the block that has all the `names`, or nothing.
std::string BlockOf(const Names& names, const Slots& blocks) {
  for (const auto& block : blocks) {
    const auto is_inside = [prefix =
                                block.first + "."](const std::string& name) {
      return name.starts_with(prefix);
    };
    if (std::ranges::all_of(names, is_inside)) return block.first;
  }
  return "";
}

}  // namespace

ShardedModel::ShardedModel(Model& model, std::shared_ptr<Ranks> ranks,
                           const ShardingOptions& options)
    : ranks_(std::move(ranks)), schedule_(*ranks_, options.bucket_bytes) {
  const Slots blocks =
      FindBlocks(model, options.blocks, "trainer.strategy=fsdp");
  const std::set<const void*> aliased = Aliased(model);
  const std::set<const void*> embeddings = Embeddings(model);
  const TensorDict all = FindParameters(model);
  std::map<const void*, Names> names;
  for (const auto& [name, parameter] : all)
    names[parameter.unsafeGetTensorImpl()].push_back(name);

  std::map<std::string, ParameterUnit*> units = {{"", &schedule_.root()}};
  for (const auto& [name, parameter] : all) {
    const c10::TensorImpl* const key = parameter.unsafeGetTensorImpl();
    if (by_tensor_.contains(key)) continue;
    TORCH_CHECK(!IsGrowable(parameter), name,
                ": trainer.strategy=fsdp cannot divide a parameter that grows");
    const bool divides =
        ShardedParameter::CanDivide(parameter, ranks_->size()) &&
        !aliased.contains(key);
    const std::string block =
        divides && !embeddings.contains(key) ? BlockOf(names[key], blocks) : "";
    if (!units.contains(block)) {
      blocks.at(block)->around_call = [this, index = units.size() -
                                                     1](const BlockCall& call) {
        return schedule_.Call(index, call);
      };
      units[block] = &schedule_.AddBlock();
    }
    if (divides) {
      // Autocast would otherwise keep a copy of every block for the backward
      // pass.
      const bool narrows = !block.empty() &&
                           parameter.scalar_type() == at::kFloat &&
                           at::isReducedFloatingType(options.compute_type);
      Pager::current().Pinning([&, &own_name = name, &own = parameter] {
        parameters_.emplace_back(
            own_name, own, ranks_->rank(), ranks_->size(),
            narrows ? options.compute_type : own.scalar_type());
      });
      for (const std::string& one : names[key])
        by_name_[one] = &parameters_.back();
    } else {
      parameters_.emplace_back(parameter);
    }
    by_tensor_[key] = &parameters_.back();
    units[block]->Add(parameters_.back());
  }
}

const ShardedParameter* ShardedModel::Find(const at::Tensor& parameter) const {
  const auto found = by_tensor_.find(parameter.unsafeGetTensorImpl());
  return found == by_tensor_.end() ? nullptr : found->second;
}

bool ShardedModel::IsDivided(const at::Tensor& parameter) const {
  return Find(parameter) != nullptr && Find(parameter)->is_divided();
}

void ShardedModel::CheckFits(const Model& model) const {
  for (const auto& [name, parameter] : FindParameters(model)) {
    const ShardedParameter* const known = Find(parameter);
    TORCH_CHECK(
        known != nullptr &&
            (known->is_divided() ? parameter.sizes() == known->shard().sizes()
                                 : parameter.numel() == known->room()),
        name,
        ": trainer.strategy=fsdp cannot follow a parameter that is "
        "added or reshaped during the run");
  }
}

void ShardedModel::Run(absl::FunctionRef<void()> passes,
                       const at::Tensor* weight) {
  for (ShardedParameter& parameter : parameters_) parameter.BeginPasses();
  const absl::Cleanup end = [this] {
    for (ShardedParameter& parameter : parameters_) parameter.EndPasses();
  };
  schedule_.Run(passes, weight);
  for (const ShardedParameter& parameter : parameters_)
    parameter.CheckUnchanged();
}

std::int64_t ShardedModel::WholeNumel(const at::Tensor& parameter) const {
  return IsDivided(parameter)
             ? c10::multiply_integers(Find(parameter)->whole_shape())
             : parameter.numel();
}

void ShardedModel::ChangeEach(TensorFile& part, bool are_whole,
                              Change change) const {
  part.tensors.Transform(
      [&](const std::string& name, const at::Tensor& tensor) {
        for (const std::string_view piece :
             absl::StrSplit(name, absl::ByAnyChar("/[]"))) {
          const auto found = by_name_.find(piece);
          if (found == by_name_.end()) continue;
          const ShardedParameter& parameter = *found->second;
          if (tensor.sizes() ==
              (are_whole ? parameter.whole_shape() : parameter.shard().sizes()))
            return change(name, tensor, parameter);
        }
        return tensor;
      });
}

TensorFile ShardedModel::TakeShards(TensorFile& part) const {
  TensorFile shards;
  ChangeEach(part, /*are_whole=*/false,
             [&](const std::string& name, const at::Tensor& shard,
                 const ShardedParameter& parameter) {
               shards.tensors.Set(name, shard);
               return Placeholder(parameter.whole_shape(), shard.scalar_type());
             });
  return shards;
}

void ShardedModel::KeepOwnShards(TensorFile& part) const {
  Pager::current().Pinning([&] {
    ChangeEach(
        part, /*are_whole=*/true,
        [](const std::string& /*name*/, const at::Tensor& whole,
           const ShardedParameter& parameter) { return parameter.Cut(whole); });
  });
}

void ShardedModel::MakeWhole(TensorFile& part) const {
  ChangeEach(part, /*are_whole=*/false,
             [](const std::string& /*name*/, const at::Tensor& shard,
                const ShardedParameter& parameter) {
               return Pager::current().Joined(shard, parameter.room(),
                                              parameter.whole_shape());
             });
}

TensorDict ShardedModel::JoinNorms(const TensorDict& norms, double p) {
  std::vector<std::string> names = norms.names();
  std::erase_if(
      names, [&](const std::string& name) { return !by_name_.contains(name); });
  if (names.empty()) return norms;
  std::vector<at::Tensor> own;
  own.reserve(names.size());
  for (const std::string& name : names) own.push_back(norms.at(name));
  const at::Tensor rows = at::stack(own).repeat({ranks_->size(), 1});
  ranks_->StartGather(rows)();
  const auto whole = at::linalg_vector_norm(rows, p, /*dim=*/0).unbind();
  TensorDict joined = norms;
  for (std::size_t i = 0; i < names.size(); ++i) joined.Set(names[i], whole[i]);
  return joined;
}

void ShardedModel::JoinFlag(const at::Tensor& flag) {
  ranks_->StartSum(flag)();
  flag.clamp_max_(1);
}

}  // namespace sconce::internal
