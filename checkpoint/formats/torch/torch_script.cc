#include "sconce/checkpoint/formats/torch/torch_script.h"

#include <algorithm>
#include <cstddef>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/status/status.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "sconce/base/status.h"
#include "sconce/checkpoint/formats/tensors/names.h"
#include "sconce/checkpoint/formats/torch/pickle_paths.h"
#include "sconce/checkpoint/formats/torch/pickled_tensor.h"

namespace sconce {
namespace {

using Kind = PickleValue::Kind;
using Items = std::vector<const PickleValue*>;

// Classes that are written in C++ have no code in the archive.
constexpr std::string_view kNativeClasses = "__torch__.torch.classes.";

std::string_view ClassNameOf(const PickleValue& value) {
  if (value.callable == nullptr) return "";
  return value.callable->text;
}

// These hold the weights of quantized layers, in a layout of their own.
bool IsPackedWeights(std::string_view name) {
  return name.starts_with("__torch__.torch.classes.quantized.") ||
         name.starts_with("__torch__.torch.classes.sparse.") ||
         name == "__torch__.torch.classes.rnn.CellParamsBase";
}

absl::Status WhyUnreadable(const PickleValue& value) {
  // A long name would be searched once for each path to it.
  const std::string_view name = ClassNameOf(value).substr(0, 200);
  if (IsPackedWeights(name) || absl::StrContains(name, ".quantized.")) {
    return absl::InvalidArgumentError(
        "it is quantized; save the module from before its quantization");
  }
  return absl::InvalidArgumentError(absl::StrCat(
      "its class ", Quoted(name),
      " has a __setstate__, which would have to be run; save a state_dict()"));
}

// `torch::optim` saves exactly these attributes.
bool IsOptimizerAttribute(std::string_view name) {
  return name == "pytorch_version" || name == "state" || name == "param_groups";
}

bool HasOptimizer(const PickleValue& attributes) {
  return attributes.Find("pytorch_version") != nullptr &&
         attributes.Find("param_groups") != nullptr;
}

// Turns each module of a pickle into a dictionary of its parameters, buffers
// and submodules, in that order. It follows no nesting, so depth costs nothing.
class ModuleRewriter {
 public:
  explicit ModuleRewriter(ScriptArchive& archive)
      : archive_(archive),
        most_work_(kFreeWork + (kWorkPerByte *
                                (archive.pickle.end - archive.pickle.begin))) {}

  absl::Status Run() {
    for (const PickleValue& value : *archive_.pickle.values) {
      if (value.kind == Kind::kObject) ABSL_RETURN_IF_ERROR(Classify(value));
    }
    const PickleValue* root = archive_.pickle.root;
    if (is_unreadable(*root)) return WhyUnreadable(*root);
    if (!modules_.contains(root)) {
      return absl::DataLossError("is a TorchScript archive without a module");
    }
    for (PickleValue& value : *archive_.pickle.values) {
      if (is_unreadable(value)) {
        value.items.clear();
        value.state = nullptr;
      } else if (modules_.contains(&value)) {
        ABSL_ASSIGN_OR_RETURN(value.items, MembersOf(value));
        value.kind = Kind::kDict;
        value.has_keys = true;
      }
    }
    return absl::OkStatus();
  }

  bool is_unreadable(const PickleValue& value) const {
    return unreadable_.contains(&value);
  }
  bool is_optimizer(const PickleValue& value) const {
    return optimizers_.contains(&value);
  }

 private:
  // Many objects can share one long name, or one dictionary of attributes.
  static constexpr std::uint64_t kFreeWork = std::uint64_t{16} << 20;
  static constexpr std::uint64_t kWorkPerByte = 32;
  static constexpr std::uint64_t kWorkPerName = 16;

  absl::Status CountWork(std::string_view name) {
    work_ += name.size() + kWorkPerName;
    if (work_ <= most_work_) return absl::OkStatus();
    return absl::InvalidArgumentError(
        "its pickle repeats shared parts so often that their names pass the "
        "limit");
  }

  absl::Status Classify(const PickleValue& object) {
    const std::string_view name = ClassNameOf(object);
    ABSL_RETURN_IF_ERROR(CountWork(name));
    const auto found = archive_.classes.find(name);
    if (found == archive_.classes.end()) {
      if (IsPackedWeights(name)) unreadable_.insert(&object);
      if (!name.starts_with("__torch__.") || name.starts_with(kNativeClasses)) {
        return absl::OkStatus();
      }
      return absl::DataLossError(
          absl::StrCat("the code of its class ", Quoted(name), " is missing"));
    }
    const ScriptClass& type = found->second;
    if (!type.is_module) return absl::OkStatus();
    if (type.has_own_state) {
      unreadable_.insert(&object);
    } else if (object.state != nullptr && object.state->kind == Kind::kDict) {
      modules_.insert(&object);
    } else {
      return Mismatch(object);
    }
    return absl::OkStatus();
  }

  static absl::Status Mismatch(const PickleValue& module) {
    return absl::DataLossError(absl::StrCat(
        "a module does not match its class ", Quoted(ClassNameOf(module))));
  }

  absl::StatusOr<Items> MembersOf(const PickleValue& module) {
    const ScriptClass& type = archive_.classes.at(ClassNameOf(module));
    const Items& attributes = module.state->items;
    const bool has_optimizer = HasOptimizer(*module.state);
    if (has_optimizer) optimizers_.insert(&module);
    Items parameters;
    Items buffers;
    Items children;
    std::size_t listed = 0;
    for (std::size_t i = 0; i < attributes.size(); i += 2) {
      const std::string& name = attributes[i]->text;
      const PickleValue& value = *attributes[i + 1];
      ABSL_RETURN_IF_ERROR(CountWork(name));
      const bool is_parameter = type.parameters.contains(name);
      const bool is_listed = is_parameter || type.buffers.contains(name);
      const bool is_tensor = IsPickledTensor(value);
      if (is_listed && (is_tensor || value.kind == Kind::kNone)) ++listed;
      Items* group = nullptr;
      if (is_tensor && (is_listed || !type.lists_buffers)) {
        group = is_parameter ? &parameters : &buffers;
      } else if (modules_.contains(&value) || is_unreadable(value)) {
        if (!has_optimizer || !IsOptimizerAttribute(name)) group = &children;
      }
      if (group != nullptr)
        group->insert(group->end(), {attributes[i], &value});
    }
    if (listed != type.parameters.size() + type.buffers.size()) {
      return Mismatch(module);
    }
    parameters.insert(parameters.end(), buffers.begin(), buffers.end());
    parameters.insert(parameters.end(), children.begin(), children.end());
    return parameters;
  }

  ScriptArchive& archive_;
  std::uint64_t most_work_;
  std::uint64_t work_ = 0;
  absl::flat_hash_set<const PickleValue*> modules_;
  absl::flat_hash_set<const PickleValue*> unreadable_;
  absl::flat_hash_set<const PickleValue*> optimizers_;
};

}  // namespace

absl::StatusOr<Catalog> CatalogTorchScript(ScriptArchive archive,
                                           StorageRecords& records,
                                           std::uint64_t file_bytes) {
  ModuleRewriter modules(archive);
  ABSL_RETURN_IF_ERROR(modules.Run());
  ABSL_ASSIGN_OR_RETURN(Catalog catalog,
                        CatalogPickle(archive.pickle, records, file_bytes));
  ABSL_ASSIGN_OR_RETURN(
      std::vector<PicklePath> unreadable,
      FindPaths(archive.pickle, [&](const PickleValue& value) {
        return modules.is_unreadable(value);
      }));
  for (PicklePath& path : unreadable) {
    catalog.tensors.push_back(
        {.name = std::move(path.name),
         .read = [error = WhyUnreadable(*path.value)](const ReadOptions&) {
           return error;
         }});
  }

  const PickleValue& root = *archive.pickle.root;
  // Freezing removes `training`, even if it is told to keep some weights.
  if (archive.has_constant_tensors &&
      (catalog.tensors.empty() || root.state->Find("training") == nullptr)) {
    return absl::InvalidArgumentError(
        "is a frozen TorchScript module or a traced function, whose weights "
        "are constants without names; save the module without freezing it");
  }
  const bool is_checkpoint = std::ranges::any_of(
      root.items,
      [&](const PickleValue* member) { return modules.is_optimizer(*member); });
  if (catalog.tensors.empty() &&
      (is_checkpoint || modules.is_optimizer(root))) {
    return absl::InvalidArgumentError(
        "holds the state of a torch::optim optimizer, and no weights; "
        "torch::save the module");
  }
  // Any other root's child "model" is a submodule like the rest.
  if (!is_checkpoint) catalog.weights_prefix.clear();
  return catalog;
}

}  // namespace sconce
