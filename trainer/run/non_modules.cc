#include "sconce/trainer/run/non_modules.h"

#include <algorithm>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/numbers.h"
#include "sconce/base/status.h"
#include "sconce/checkpoint/checkpoint.h"
#include "sconce/checkpoint/formats/assign.h"
#include "sconce/modules/find.h"
#include "sconce/modules/tree/module_records.h"
#include "sconce/modules/tree/tree.h"
#include "sconce/modules/weights.h"

namespace sconce::internal {
namespace {

// A non-module, or a part of one whose config has `weights`.
struct Stored {
  std::string folder_name;
  torch::nn::Module* module = nullptr;
  // Null if its config has none; its tensors are then stored as they are.
  std::string* weights = nullptr;
};

// Children first, as they were built.
std::vector<Stored> ListStored(Model& model) {
  std::vector<Stored> list;
  std::set<const torch::nn::Module*> non_modules;
  for (NamedNode& member : ListTree(AsTreeNode(model))) {
    ModuleRecords* const records = RecordsOf(member.node.module);
    if (records != nullptr) {
      for (const auto& [name, held] : records->non_modules) {
        non_modules.insert(held.get());
      }
    }
    const bool has_weights = records != nullptr && !records->weights.empty();
    if (member.in_non_module &&
        (has_weights || non_modules.contains(member.node.module))) {
      std::ranges::replace(member.path, '/', '_');
      list.push_back({member.path, member.node.module,
                      has_weights ? &records->weights : nullptr});
    }
  }
  return list;
}

std::int64_t NumberIn(TensorFile& file, const std::string& key) {
  std::int64_t number = 0;
  const auto entry = file.metadata.extract(key);
  return entry && absl::SimpleAtoi(entry.mapped(), &number)
             ? std::max<std::int64_t>(number, 0)
             : 0;
}

}  // namespace

void SaveNonModules(FileSystem& files, const std::filesystem::path& folder,
                    Model& model) {
  for (const auto& [name, module, weights] : ListStored(model)) {
    // A copy of the file itself, so that loading it replays the same step.
    TensorFile file = weights != nullptr
                          ? OrThrow(ReadNamedWeights(*weights))
                          : TensorFile{.tensors = StateDict(*module)};
    Checkpoint copy = {.step = NumberIn(file, "step"),
                       .epoch = NumberIn(file, "epoch")};
    copy.parts[kModelPart] = std::move(file);
    OrThrow(WriteCheckpoint(files, folder / name, copy));
  }
}

void LoadNonModules(FileSystem& files, const std::filesystem::path& folder,
                    Model& model) {
  for (const auto& [name, module, weights] : ListStored(model)) {
    const bool is_stored =
        OrThrow(files.KindOf(folder / name)) != FileKind::kMissing;
    if (weights != nullptr) {
      if (is_stored) *weights = folder / name;
      OrThrow(WithContext(LoadWeights(*module, *weights).status(), name));
    } else if (is_stored) {
      const Checkpoint copy = OrThrow(ReadCheckpoint(files, folder / name));
      OrThrow(WithContext(
          AssignTensors(copy.parts.at(kModelPart).tensors, StateDict(*module))
              .status(),
          name));
    }
  }
}

}  // namespace sconce::internal
