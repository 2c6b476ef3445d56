#include "sconce/modules/surgery.h"

#include <atomic>
#include <map>
#include <string>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "sconce/base/status.h"
#include "sconce/modules/find.h"
#include "sconce/modules/tree/history.pb.h"
#include "sconce/modules/tree/patterns.h"
#include "sconce/modules/tree/stock_options.h"

namespace sconce {
namespace {

std::int64_t NextOrder() {
  static std::atomic<std::int64_t> count = 0;
  return ++count;
}

// Keeps the record in the nearest Module, so that the weights of any part of
// the tree carry their own history. A replacement is the parent's.
void Remember(Module& root, internal::AlterationRecord record,
              std::int64_t order) {
  std::vector<std::string> rest =
      absl::StrSplit(record.path(), '.', absl::SkipEmpty());
  const std::size_t depth = rest.size() - (record.option().empty() ? 1 : 0);
  internal::ModuleRecords* keeper = internal::RecordsOf(&root);
  std::size_t keeper_depth = 0;
  torch::nn::Module* module = &root;
  for (std::size_t i = 0; i < depth; ++i) {
    module = module->named_children()[rest[i]].get();
    if (internal::ModuleRecords* const records = internal::RecordsOf(module)) {
      keeper = records;
      keeper_depth = i + 1;
    }
  }
  rest.erase(rest.begin(), rest.begin() + keeper_depth);
  record.set_path(absl::StrJoin(rest, "."));
  keeper->alterations[{record.path(), record.option()}] = {
      .order = order, .serialized = record.SerializeAsString()};
}

// What was done to a replacement before it went in must be redone after that.
void MakeHistoryRecent(torch::nn::Module& module) {
  std::map<std::int64_t, std::int64_t*> orders;
  for (const NamedModule& member : FindModules(module, "*")) {
    internal::ModuleRecords* const records = internal::RecordsOf(member.module);
    if (records == nullptr) continue;
    for (auto& [key, alteration] : records->alterations) {
      orders[alteration.order] = &alteration.order;
    }
  }
  for (const auto& [old, order] : orders) *order = NextOrder();
}

absl::Status SetOneOption(Module& root, const std::string& path,
                          std::string_view option,
                          const std::vector<double>& values) {
  // Looked up afresh, since another module's option may have replaced it.
  ABSL_ASSIGN_OR_RETURN(torch::nn::Module* const module,
                        FindModule(root, path));
  // Before any surgery that SetOwnOption does in turn.
  const std::int64_t order = NextOrder();
  auto* const ours = dynamic_cast<Module*>(module);
  ABSL_RETURN_IF_ERROR(WithContext(
      CatchAsStatus([&] {
        return ours != nullptr
                   ? ours->SetOwnOption(option, values)
                   : internal::SetStockOption(*module, option, values);
      }),
      path.empty() ? "the root module" : path));
  internal::AlterationRecord record;
  record.set_path(path);
  record.set_option(option);
  record.mutable_value()->Assign(values.begin(), values.end());
  Remember(root, std::move(record), order);
  return absl::OkStatus();
}

absl::Status SetTrainable(torch::nn::Module& root, std::string_view pattern,
                          bool trainable) {
  const TensorDict parameters = FindParameters(root, pattern);
  if (parameters.empty()) {
    return internal::NoMatchError("parameter", pattern,
                                  FindParameters(root).names());
  }
  for (const auto& [name, parameter] : parameters) {
    if (!parameter.is_floating_point() && !parameter.is_complex()) continue;
    parameter.set_requires_grad(trainable);
    if (!trainable) parameter.mutable_grad().reset();
    // It may change from now on, so checkpoints must hold it.
    if (auto* const records = internal::RecordsOf(&root);
        trainable && records != nullptr && records->base)
      records->base->parameters.erase(parameter.unsafeGetTensorImpl());
  }
  return absl::OkStatus();
}

// Init belongs to our modules, so a stock one is placed through a parent.
void PlaceLike(const Module& root,
               const std::shared_ptr<torch::nn::Module>& module) {
  Module parent;
  parent.register_module("replacement", module);
  parent.Init(root.device(), root.dtype());
}

}  // namespace

absl::Status SetOption(Module& root, std::string_view pattern,
                       std::string_view option,
                       const std::vector<double>& values) {
  const std::vector<NamedModule> modules = FindModules(root, pattern);
  if (modules.empty()) return FindModule(root, pattern).status();
  if (option.empty()) return absl::InvalidArgumentError("no option is named");
  std::vector<absl::Status> lacking;
  for (const NamedModule& match : modules) {
    absl::Status status = SetOneOption(root, match.path, option, values);
    if (absl::IsNotFound(status)) {
      lacking.push_back(std::move(status));
    } else if (!status.ok()) {
      return status;
    }
  }
  if (lacking.size() < modules.size()) return absl::OkStatus();
  if (modules.size() == 1) return lacking.front();
  return absl::NotFoundError(
      absl::StrCat("none of the ", modules.size(), " modules that match \"",
                   pattern, "\" has the option \"", option, "\""));
}

absl::Status Freeze(torch::nn::Module& root, std::string_view pattern) {
  return SetTrainable(root, pattern, false);
}

absl::Status Unfreeze(torch::nn::Module& root, std::string_view pattern) {
  return SetTrainable(root, pattern, true);
}

absl::Status internal::Replace(Module& root, std::string_view path,
                               std::shared_ptr<torch::nn::Module> module,
                               TensorFunction forward,
                               const AlterationRecord* record) {
  if (module == nullptr) {
    return absl::InvalidArgumentError("a null replacement");
  }
  ABSL_RETURN_IF_ERROR(FindModule(root, path).status());
  const std::size_t dot = path.rfind('.');
  const std::string name(path.substr(dot + 1));
  ABSL_ASSIGN_OR_RETURN(
      torch::nn::Module* const parent,
      FindModule(root,
                 dot == std::string_view::npos ? "" : path.substr(0, dot)));
  ModuleRecords* const records = RecordsOf(parent);
  if (records == nullptr || !records->slots.contains(name)) {
    return absl::FailedPreconditionError(
        absl::StrCat("\"", path,
                     "\" cannot be replaced: its parent must add it with "
                     "AddChild, or be a sconce::Sequential"));
  }
  ChildSlot& slot = *records->slots[name];
  void* const typed = slot.cast(*module);
  if (typed == nullptr && (!slot.maps_tensor || !forward)) {
    return absl::InvalidArgumentError(absl::StrCat(
        path, ": ", module->name(), " cannot stand in for ",
        slot.module->name(),
        "; only modules from one tensor to one may differ in type"));
  }
  ABSL_RETURN_IF_ERROR(CatchAsStatus([&] { PlaceLike(root, module); }));
  module->train(parent->is_training());
  parent->replace_module(name, module);

  AlterationRecord made = record != nullptr ? *record : AlterationRecord();
  made.set_path(path);
  if (record == nullptr) made.set_type(module->name());
  Remember(root, made, NextOrder());
  MakeHistoryRecent(*module);

  slot.typed = typed;
  slot.stand_in = std::move(forward);
  slot.module = std::move(module);
  return CatchAsStatus([&] { JoinRunningUpdate(AsTreeNode(slot.module)); });
}

}  // namespace sconce
