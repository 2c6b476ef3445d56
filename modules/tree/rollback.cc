#include "sconce/modules/tree/rollback.h"

#include <map>
#include <string>

#include "sconce/modules/module.h"
#include "sconce/modules/tree/history.pb.h"
#include "sconce/modules/tree/stock_options.h"
#include "sconce/modules/updateable.h"

namespace sconce::internal {
namespace {

using Slots = std::map<std::string, ChildSlot>;

AlterationRecord Parsed(const ModuleRecords::Alteration& alteration) {
  AlterationRecord record;
  TORCH_INTERNAL_ASSERT(record.ParseFromString(alteration.serialized));
  return record;
}

// What cannot be undone keeps its record, so that saved weights stay truthful.
void UndoSurgery(Module& module, const ModuleRecords& former,
                 const Slots& slots) {
  ModuleRecords& records = *RecordsOf(&module);
  auto alterations = former.alterations;
  for (const auto& [key, now] : decltype(alterations)(records.alterations)) {
    const auto& [path, option] = key;
    const auto before = former.alterations.find(key);
    const bool had_one = before != former.alterations.end();
    if (had_one && before->second.order == now.order) continue;
    bool undone = true;
    if (option.empty()) {
      undone = !Parsed(now).has_type() && slots.contains(path);
      if (undone) {
        module.replace_module(path, slots.at(path).module);
        *records.slots.at(path) = slots.at(path);
      }
    } else if (path.empty()) {
      const AlterationRecord record =
          had_one ? Parsed(before->second) : AlterationRecord();
      undone = had_one && module
                              .SetOwnOption(option, {record.value().begin(),
                                                     record.value().end()})
                              .ok();
    }
    if (!undone) alterations[key] = now;
  }
  records.alterations = alterations;
  records.replayed = former.replayed;
}

std::function<void()> SaveTensor(const at::Tensor& tensor, bool with_values) {
  const at::Tensor memory = tensor.detach();
  const at::Tensor values =
      with_values ? memory.to(at::kCPU, memory.scalar_type(),
                              /*non_blocking=*/false, /*copy=*/true)
                  : at::Tensor();
  return [tensor, memory, values, trains = tensor.requires_grad()] {
    if (values.defined() && !memory.cpu().equal(values)) memory.copy_(values);
    tensor.set_data(memory);
    if (tensor.is_leaf()) tensor.set_requires_grad(trains);
  };
}

}  // namespace

Rollback::Rollback(torch::nn::Module& root, bool with_values) : root_(root) {
  if (const ModuleRecords* const records = RecordsOf(&root)) {
    point_ = records->replayed.value_or(StepPoint());
  }
  Save(root, with_values);
}

void Rollback::Restore() const {
  for (const auto& undo : undo_surgery_) undo();
  UpdateTree(root_, point_.epoch, point_.step, /*on_load_weights=*/true);
  for (const auto& undo : undo_tensors_) undo();
}

void Rollback::Save(torch::nn::Module& module, bool with_values) {
  if (auto* const ours = dynamic_cast<Module*>(&module)) {
    const ModuleRecords& records = *RecordsOf(ours);
    Slots slots;
    for (const auto& [name, slot] : records.slots) slots[name] = *slot;
    undo_surgery_.emplace_back(
        [ours, records, slots] { UndoSurgery(*ours, records, slots); });
  } else {
    undo_surgery_.push_back(SaveStockOptions(module));
  }
  for (const auto& tensors :
       {module.parameters(false), module.buffers(false)}) {
    for (const at::Tensor& tensor : tensors) {
      if (tensor.defined() && !tensor.is_meta() &&
          tensor.layout() == at::kStrided) {
        undo_tensors_.push_back(SaveTensor(tensor, with_values));
      }
    }
  }
  for (const auto& child : module.children()) {
    if (child == nullptr) continue;
    members_.push_back(child);
    Save(*child, with_values);
  }
}

}  // namespace sconce::internal
